//! One second of the cortical microcircuit, beside NEST's rates. It needs 2.6 GB of memory.

use quadriga_snn::{DeviceChoice, Result, Simulation, benchmarks};

fn main() -> Result<()> {
    let mut simulation = Simulation::new(benchmarks::microcircuit(1), &DeviceChoice::Auto.open()?)?;
    // The first half second is a transient.
    simulation.run(5000)?;
    simulation.take_recording();
    simulation.run(10_000)?;
    for (name, .., nest) in benchmarks::LAYERS {
        println!("{name:>3}: {:.3} Hz (NEST: {nest})", simulation.recording().rate(name)?);
    }
    Ok(())
}
