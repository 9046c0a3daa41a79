//! Measures a system temperature from a stream in which a noise diode switches on and off.
//!
//! `cargo run --release -p quadriga-spectrometer --example diode`

use quadriga_device::DeviceChoice;
use quadriga_spectrometer::output::{Summary, system_temperature};
use quadriga_spectrometer::{Record, Result, Simulation, Spectrometer};

const DIODE_KELVIN: f64 = 5.0;
const SYSTEM_KELVIN: f64 = 25.0;

fn main() -> Result<()> {
    let simulation =
        Simulation { diode_power: DIODE_KELVIN / SYSTEM_KELVIN, tones: Vec::new(), ..Simulation::default() };
    let config = simulation.config(1024, 4096);
    let mut spectrometer = Spectrometer::new(config, &DeviceChoice::Auto.open()?)?;

    let mut summary = Summary::new(&config);
    let mut keep = |record: Record<'_>| {
        println!("record {}: samples off and on {:?}", record.counts.index, record.counts.samples);
        summary.add(&record);
        Ok(())
    };
    for index in 0..4 {
        spectrometer.push(&simulation.block(index)?, &mut keep)?;
    }
    spectrometer.finish(&mut keep)?;

    let [off, on] = [0, 1].map(|gate| summary.mean(0, gate).skip(1).sum());
    let measured = system_temperature(DIODE_KELVIN, off, on);
    println!(
        "system temperature {measured:.2} K on {}; {SYSTEM_KELVIN} K was simulated",
        spectrometer.device()
    );
    Ok(())
}
