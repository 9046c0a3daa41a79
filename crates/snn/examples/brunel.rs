//! One second of Brunel's network, without and with STDP.

use quadriga_snn::{DeviceChoice, Result, Simulation, benchmarks};

fn main() -> Result<()> {
    let device = DeviceChoice::Auto.open()?;
    for (name, network) in [("static", benchmarks::brunel(1)), ("with STDP", benchmarks::brunel_stdp(1))] {
        let mut simulation = Simulation::new(network, &device)?;
        simulation.run(10_000)?;
        let weights = simulation.synapse_values("E_to_E", "weight")?.to_f64();
        let mean = weights.iter().sum::<f64>() / weights.len() as f64;
        let variance =
            weights.iter().map(|weight| (weight - mean).powi(2)).sum::<f64>() / weights.len() as f64;
        let rate = simulation.recording().rate("E")?;
        println!("{name}: E fires at {rate:.1} Hz; its weights are {mean:.4} ± {:.4} mV", variance.sqrt());
    }
    Ok(())
}
