//! One second of the conductance-based benchmark network.

use quadriga_snn::{DeviceChoice, Result, Simulation, benchmarks};

fn main() -> Result<()> {
    let mut simulation = Simulation::new(benchmarks::coba(1), &DeviceChoice::Auto.open()?)?;
    simulation.run(10_000)?;
    for name in ["E", "I"] {
        println!("{name} fires at {:.2} Hz", simulation.recording().rate(name)?);
    }
    Ok(())
}
