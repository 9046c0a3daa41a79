//! Networks that a target has read.

use quadriga_snn::{Connector, Device, Network, Simulation};

use crate::accepted;

/// One of most things that a network file can hold.
pub const VARIED: &str = r#"{
  "schema": "quadriga-snn/1", "seed": 1, "dt": 0.1, "steps": 20, "stop_learning_at": 6,
  "inputs": [{ "name": "cue", "size": 2, "start": 1, "spikes": [[0], [], [0, 1], [1], [1], [0]] },
    { "name": "eye", "size": 2, "images": { "pixels": [0, 255, 90, 9], "steps_per_image": 3, "active_steps": 2 } }],
  "populations": [
    { "name": "e", "model": "lif_delta", "size": 8,
      "params": { "threshold": 2, "potential": { "uniform": { "min": 0, "max": 2 } } } },
    { "name": "b", "model": "blifat", "size": 4 }
  ],
  "handlers": [{ "name": "best", "kind": { "k_wta": { "k": 1 } }, "sources": ["b"] }],
  "drives": [{ "target": "e", "rate": 12000, "weight": 0.5 }],
  "projections": [
    { "pre": "cue", "post": "e", "source": [0, 1], "target": [5, 7], "params": { "weight": [4, 8] } },
    { "pre": "eye", "post": "b", "connector": "aligned", "params": { "weight": 1.5, "delay": 2 } },
    { "pre": "best", "post": "e", "connector": { "fixed_probability": 0.5 } },
    { "pre": "e", "post": "e", "connector": { "fixed_in_degree": 3 }, "rule": "trace", "locked": false,
      "params": { "weight": 0.05, "w_max": 0.1, "delay": { "normal": { "mean": 3, "sd": 1, "min": 1 } } } }
  ],
  "record": { "state": [{ "population": "e", "field": "potential", "neurons": [5, 7], "every": 2 }] }
}"#;

/// Whether building it takes next to no time.
pub fn is_small(network: &Network) -> bool {
    let inputs = network.inputs.iter().map(|input| u64::from(input.size));
    let neurons = network.populations.iter().map(|population| u64::from(population.size));
    let draws = network.projections.iter().map(|projection| match projection.connector {
        Connector::FixedInDegree(degree) | Connector::FixedOutDegree(degree) => degree.into(),
        Connector::FixedTotal(total) => total,
        _ => 0,
    });
    inputs.chain(neurons).chain(draws).all(|count| count <= 100)
}

/// Checks a network, and runs it if it is small.
pub fn run(network: Network) -> Option<()> {
    accepted(|| network.check())?;
    let network = Some(network).filter(is_small)?;
    accepted(|| Simulation::new(network, &Device::Cpu))?.run(8).ok()
}
