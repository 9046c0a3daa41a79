//! `quadriga spectrometer`.

mod bench;
mod figure;
mod flags;
mod ring;
mod run;
mod simulate;

use clap::Subcommand;
use quadriga_device::Device;
use quadriga_spectrometer::output::{Summary, system_temperature};
use quadriga_spectrometer::{Error, Record, Simulation, Spectrometer};

pub use self::bench::workloads;
use crate::demo::Exhibit;
use crate::{Failure, Result, Session};

#[derive(Subcommand)]
pub enum Command {
    /// Make spectra of a DADA recording or a live psrdada ring
    Run(flags::Flags),
    /// Create, fill, drain, inspect or destroy a psrdada ring
    Ring(ring::Command),
    /// Write a gated test stream with noise, tones, a diode and lost heaps
    Simulate(simulate::Command),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(&error, error.is_bad_input())
    }
}

pub fn run(command: Command, session: &Session) -> Result<()> {
    match command {
        Command::Run(flags) => run::run(&flags, session),
        Command::Ring(command) => ring::run(command, session),
        Command::Simulate(command) => simulate::run(command, session),
    }
}

pub fn demo(device: &Device) -> Result<Exhibit> {
    const BLOCKS: u64 = 8;
    const DIODE_KELVIN: f64 = 5.0;
    let simulation = Simulation { diode_hz: 1000.0, ..Simulation::default() };
    let config = simulation.config(1024, 256);
    let mut spectrometer = Spectrometer::new(config, device)?;
    let mut summary = Summary::new(&config);
    let mut keep = |record: Record<'_>| {
        summary.add(&record);
        Ok(())
    };
    for index in 0..BLOCKS {
        spectrometer.push(&simulation.block(index)?, &mut keep)?;
    }
    spectrometer.finish(&mut keep)?;

    let totals = spectrometer.totals();
    let mut temperatures: Vec<f64> = summary
        .mean(0, 0)
        .zip(summary.mean(0, 1))
        .map(|(off, on)| system_temperature(DIODE_KELVIN, off, on))
        .collect();
    temperatures.sort_by(f64::total_cmp);
    Ok(Exhibit {
        title: "Gated radio spectrometer",
        description: format!(
            "{} million simulated 8-bit voltages at 3.2 Gsamples/s, with two spectral lines and a {DIODE_KELVIN} K noise \
             diode that switches at 1 kHz. Each state of the diode gets its own spectrum, and their difference calibrates the band.",
            totals.samples / 1_000_000
        ),
        summary: format!(
            "system temperature {:.1} K ({:.1} K simulated); {} of {} heaps lost",
            temperatures[temperatures.len() / 2],
            DIODE_KELVIN / simulation.diode_power,
            totals.lost_heaps,
            totals.heaps
        ),
        figure: figure::figure(&summary, &simulation.header(), Some(DIODE_KELVIN)),
    })
}
