//! A closed loop: a controller holds a population at a rate, one step at a time.

use quadriga_snn::{Connector, Device, Network, Result, Simulation};

fn main() -> Result<()> {
    let mut network = Network::new(1);
    network.add_input("control", 1);
    network.add_population("plant", "lif_delta", 1000);
    network.add_poisson_drive("plant", 2000.0, 0.3);
    network.connect("control", "plant", Connector::AllToAll).set("weight", 0.1);

    let mut simulation = Simulation::new(network, &Device::Cpu)?;
    // 20 Hz is two spikes a step from 1000 neurons.
    let mut owed = 0;
    for _ in 0..20_000 {
        if owed > 0 {
            simulation.send("control", &[0])?;
        }
        simulation.step()?;
        owed += 2 - simulation.fired("plant")?.len() as i64;
    }
    println!("the plant fires at {:.1} Hz", simulation.recording().rate("plant")?);
    Ok(())
}
