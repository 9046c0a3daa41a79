//! The `quadriga` program, as a function that another program can host.
//!
//! ```
//! let status = quadriga_cli::main(["quadriga", "devices", "--json"].map(Into::into));
//! assert_eq!(status, 0);
//! ```
#![cfg_attr(
    not(all(feature = "snn", feature = "sbs", feature = "spectrometer", feature = "coalescence")),
    allow(unused)
)]

mod bench;
mod demo;
mod devices;
mod failure;
mod plot;
mod session;

#[cfg(feature = "coalescence")]
mod coalescence;
#[cfg(feature = "sbs")]
mod sbs;
#[cfg(feature = "snn")]
mod snn;
#[cfg(feature = "spectrometer")]
mod spectrometer;

use std::ffi::OsString;
use std::io::Write;

use clap::{Parser, Subcommand};
use quadriga_device::Device;

use crate::failure::{Failure, Result};
use crate::session::Session;

/// Four scientific engines for the GPU, and for the CPU where there is none.
#[derive(Parser)]
#[command(name = "quadriga", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: session::Options,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant)]
enum Command {
    /// Run every engine on built-in inputs and write a report with a plot of each
    Demo(demo::Command),
    /// List the devices, or say why no GPU is usable
    Devices,
    /// Time the standard workloads
    Bench(bench::Command),
    /// Spiking neural networks
    #[cfg(feature = "snn")]
    #[command(subcommand)]
    Snn(snn::Command),
    /// Spike-by-Spike convolutional networks
    #[cfg(feature = "sbs")]
    #[command(subcommand)]
    Sbs(sbs::Command),
    /// The gated radio spectrometer
    #[cfg(feature = "spectrometer")]
    #[command(subcommand)]
    Spectrometer(spectrometer::Command),
    /// Neutral-biodiversity coalescence
    #[cfg(feature = "coalescence")]
    #[command(subcommand)]
    Coalescence(coalescence::Command),
}

/// What an engine gives to the commands that span all of them.
struct Engine {
    name: &'static str,
    demo: fn(&Device) -> Result<demo::Exhibit>,
    workloads: fn() -> Vec<bench::Workload>,
}

const ENGINES: &[Engine] = &[
    #[cfg(feature = "snn")]
    Engine { name: "snn", demo: snn::demo, workloads: snn::workloads },
    #[cfg(feature = "sbs")]
    Engine { name: "sbs", demo: sbs::demo, workloads: sbs::workloads },
    #[cfg(feature = "spectrometer")]
    Engine { name: "spectrometer", demo: spectrometer::demo, workloads: spectrometer::workloads },
    #[cfg(feature = "coalescence")]
    Engine { name: "coalescence", demo: coalescence::demo, workloads: coalescence::workloads },
];

fn run(Arguments { command, options }: Arguments) -> Result<()> {
    let session = &Session::new(options)?;
    match command {
        Command::Demo(command) => demo::run(command, session),
        Command::Devices => devices::run(session),
        Command::Bench(command) => bench::run(command, session),
        #[cfg(feature = "snn")]
        Command::Snn(command) => snn::run(command, session),
        #[cfg(feature = "sbs")]
        Command::Sbs(command) => sbs::run(command, session),
        #[cfg(feature = "spectrometer")]
        Command::Spectrometer(command) => spectrometer::run(command, session),
        #[cfg(feature = "coalescence")]
        Command::Coalescence(command) => coalescence::run(command, session),
    }
}

/// Runs a command line, the program's name first. Gives the exit status: 0, 2 for bad input, or 1
/// for a failure while running. Call it once in a process: it sets up the threads and the signals.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let outcome = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => run(arguments),
        Err(usage) if usage.use_stderr() => {
            let _ = usage.print();
            return 2;
        }
        Err(help) => help.print().map_err(session::unprintable),
    };
    let Err(failure) = outcome else { return 0 };
    // If standard error is gone, the status is all that is left to give.
    let _ = writeln!(std::io::stderr(), "error: {failure}");
    failure.status()
}
