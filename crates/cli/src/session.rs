//! The options of every command, and the device, output and progress bar that follow from them.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use quadriga_common::{Progress, Update};
use quadriga_device::{Chosen, Device, DeviceChoice};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::{Failure, Result};

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Options {
    /// Where to run: auto, cpu, cuda or cuda:N
    #[arg(long, global = true, default_value = "auto")]
    device: DeviceChoice,
    /// CPU threads [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    threads: Option<u16>,
    /// Print the result as one JSON value; all else goes to standard error
    #[arg(long, global = true)]
    json: bool,
    /// Print no notes, progress or summary; errors and --json still print
    #[arg(long, short, global = true)]
    quiet: bool,
}

pub struct Session {
    options: Options,
    interrupted: Arc<AtomicBool>,
}

/// For `map_err` on a write to standard output.
pub fn unprintable(error: io::Error) -> Failure {
    Failure::running(format!("cannot write to standard output: {error}"))
}

fn write_line(line: impl Display) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    writeln!(out, "{line}").and_then(|()| out.flush()).map_err(unprintable)
}

/// Starts the pool, by default only if there is none yet. At its first use `rayon` would do so
/// too, but panic if it could not.
pub fn start_threads(threads: Option<u16>) -> Result<()> {
    match rayon::ThreadPoolBuilder::new().num_threads(threads.map_or(0, usize::from)).build_global() {
        // An error without a cause says that there is a pool already.
        Err(error) if threads.is_some() || std::error::Error::source(&error).is_some() => {
            Err(Failure::running(format!("cannot start the threads: {error}; ask for fewer with --threads")))
        }
        _ => Ok(()),
    }
}

impl Session {
    pub fn new(options: Options) -> Result<Self> {
        if options.threads.is_some() {
            start_threads(options.threads)?;
        }
        // With a handler, a write past `ulimit -f` fails as on a full disk and does not kill the process.
        #[cfg(unix)]
        flag::register(signal_hook::consts::SIGXFSZ, Arc::default()).map_err(Failure::running)?;
        Ok(Self { options, interrupted: Arc::default() })
    }

    /// What `--device` says.
    pub fn choice(&self) -> DeviceChoice {
        self.options.device
    }

    /// Opens the device. `auto` takes a GPU if there is one, and says what it chose.
    pub fn device(&self) -> Result<Device> {
        self.device_for(f64::INFINITY)
    }

    /// As [`Self::device`], but `auto` keeps a job on the CPU if it ends there before a GPU could
    /// start. `core_seconds` is a rough estimate of its time on one core.
    pub fn device_for(&self, core_seconds: f64) -> Result<Device> {
        // Not sooner, since a command may take the number from its configuration.
        start_threads(None)?;
        let Chosen { device, why_cpu } = self.choice().open_for(core_seconds)?;
        match (&device, why_cpu) {
            (_, Some(reason)) => return Ok(self.cpu_because(reason)),
            (Device::Gpu(gpu), _) if self.choice() == DeviceChoice::Auto => {
                self.note(format_args!("running on {gpu:?}"))
            }
            _ => {}
        }
        Ok(device)
    }

    /// The CPU, with a note of why `auto` chose it.
    pub fn cpu_because(&self, reason: impl Display) -> Device {
        self.note(format_args!("running on the cpu: {reason}"));
        Device::Cpu
    }

    /// Tells the user something that is not the result, on standard error.
    pub fn note(&self, message: impl Display) {
        if !self.options.quiet {
            // A note that nobody can read is no reason to lose the result.
            let _ = writeln!(io::stderr(), "{message}");
        }
    }

    /// Whether the result goes out as JSON.
    pub fn is_json(&self) -> bool {
        self.options.json
    }

    /// Prints the command's result, once: `json` under `--json`, and otherwise `summary`.
    pub fn report(&self, json: serde_json::Value, summary: impl Display) -> Result<()> {
        if self.options.json { write_line(json) } else { self.print(summary) }
    }

    /// Prints a line of a result that is not JSON.
    pub fn print(&self, line: impl Display) -> Result<()> {
        if self.options.quiet { Ok(()) } else { write_line(line) }
    }

    /// From now on Ctrl-C or SIGTERM cancels through [`Self::with_progress`] and sets the flag
    /// returned, so that the job can end in good order. A second Ctrl-C ends the process. A second
    /// SIGTERM does not, since a batch system and `mpirun` each send one.
    pub fn catch_interrupts(&self) -> Result<Arc<AtomicBool>> {
        let had_ctrl_c = Arc::default();
        flag::register_conditional_default(SIGINT, Arc::clone(&had_ctrl_c))
            .and_then(|_| flag::register(SIGINT, had_ctrl_c))
            .and_then(|_| flag::register(SIGINT, Arc::clone(&self.interrupted)))
            .and_then(|_| flag::register(SIGTERM, Arc::clone(&self.interrupted)))
            .map_err(Failure::running)?;
        Ok(Arc::clone(&self.interrupted))
    }

    /// Runs `job` with a progress bar, if standard error is a terminal. An update without a total
    /// shows its stage alone, as a status line.
    pub fn with_progress<R>(&self, job: impl FnOnce(Progress) -> R) -> R {
        let bar = if self.options.quiet { ProgressBar::hidden() } else { ProgressBar::no_length() };
        let bar = bar.with_finish(ProgressFinish::AndClear);
        let show = |Update { stage, done, total }: Update| {
            if !bar.is_hidden() {
                if bar.length() != Some(total) {
                    let template =
                        if total == 0 { "{wide_msg}" } else { "{msg} {wide_bar} {percent}%, {eta} left" };
                    bar.set_style(ProgressStyle::with_template(template).expect("a valid template"));
                    bar.set_length(total);
                    bar.reset_eta();
                }
                bar.set_position(done);
                bar.set_message(stage.to_owned());
            }
            if self.interrupted.load(Ordering::Relaxed) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        job(Progress::new(&show))
    }
}
