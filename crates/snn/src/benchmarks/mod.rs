//! The field's standard networks, which are also examples of the builder. All take steps of 0.1 ms.

pub mod mnist;

use crate::Connector::{FixedInDegree, FixedProbability, FixedTotal};
use crate::OutputType::{InhibitoryConductance, InhibitoryCurrent};
use crate::{Distribution, Network, Rule};

/// The current-based network of Brette et al. (2007), as Brian2 ships it. It fires at 5 to 6 Hz.
pub fn cuba(seed: u64) -> Network {
    let mut network = Network::new(seed);
    for (name, size) in [("E", 3200), ("I", 800)] {
        network
            .add_population(name, "lif_current", size)
            .set("resting_potential", -49.0)
            .set("threshold", -50.0)
            .set("reset_potential", -60.0)
            .set("refractory_period", 5.0)
            .set("potential", Distribution::uniform(-60.0, -50.0));
        network.connect("E", name, FixedProbability(0.02)).set("weight", 1.62);
        network
            .connect("I", name, FixedProbability(0.02))
            .set("weight", 9.0)
            .set("output_type", InhibitoryCurrent);
    }
    network
}

/// The conductance-based network of Vogels and Abbott, with a constant drive. It fires at about 17 Hz.
pub fn coba(seed: u64) -> Network {
    let mut network = Network::new(seed);
    for (name, size) in [("E", 3200), ("I", 800)] {
        network
            .add_population(name, "lif_conductance", size)
            .set("resting_potential", -60.0)
            .set("drive", 20.0)
            .set("excitatory_reversal", 0.0)
            .set("inhibitory_reversal", -80.0)
            .set("threshold", -50.0)
            .set("reset_potential", -60.0)
            .set("refractory_period", 5.0)
            .set("potential", Distribution::uniform(-60.0, -50.0));
        network.connect("E", name, FixedProbability(0.02)).set("weight", 0.4).set("delay", 8);
        let inhibition = network.connect("I", name, FixedProbability(0.02));
        inhibition.set("weight", 5.1).set("delay", 8).set("output_type", InhibitoryConductance);
    }
    network
}

/// Brunel's (2000) balanced network, as NEST ships it. It fires at about 32 Hz.
pub fn brunel(seed: u64) -> Network {
    let mut network = Network::new(seed);
    for (name, size) in [("E", 10_000), ("I", 2500)] {
        network.add_population(name, "lif_delta", size).set("threshold", 20.0).set("refractory_period", 2.0);
        network.add_poisson_drive(name, 20_000.0, 0.1);
        network.connect("E", name, FixedInDegree(1000)).set("weight", 0.1).set("delay", 15);
        network.connect("I", name, FixedInDegree(250)).set("weight", -0.5).set("delay", 15);
    }
    network
}

/// [`brunel`] with trace STDP on `E_to_E`. It fires at about 30 Hz.
pub fn brunel_stdp(seed: u64) -> Network {
    let mut network = brunel(seed);
    network.projections[0]
        .learn(Rule::Trace)
        .set("learning_rate", 0.01)
        .set("asymmetry", 2.02)
        .set("w_max", 0.3);
    network
}

/// A Brunel-like network of any size: 2000 synapses a neuron, delays of 1 to 20 steps, about 5 Hz.
pub fn balanced(neurons: u32, seed: u64) -> Network {
    let (mut network, delays) = (Network::new(seed), Distribution::uniform(1.0, 20.0));
    for (name, size) in [("E", neurons - neurons / 5), ("I", neurons / 5)] {
        network.add_population(name, "lif_delta", size).set("potential", Distribution::uniform(0.0, 20.0));
        network.add_poisson_drive(name, 12_000.0, 0.1);
        network.connect("E", name, FixedInDegree(1600)).set("weight", 0.1).set("delay", delays);
        network.connect("I", name, FixedInDegree(400)).set("weight", -0.6).set("delay", delays);
    }
    network
}

/// The populations of [`microcircuit`]: name, size, external in-degree, and NEST's rate in Hz.
pub const LAYERS: [(&str, u32, u32, f64); 8] = [
    ("23E", 20683, 1600, 0.903),
    ("23I", 5834, 1500, 2.965),
    ("4E", 21915, 2100, 4.414),
    ("4I", 5479, 1900, 5.876),
    ("5E", 4850, 2000, 7.569),
    ("5I", 1065, 1900, 8.633),
    ("6E", 14395, 2900, 1.105),
    ("6I", 2948, 2100, 7.829),
];

/// The chance that a pair is joined, by target and then by source.
const CHANCES: [[f64; 8]; 8] = [
    [0.1009, 0.1689, 0.0437, 0.0818, 0.0323, 0.0, 0.0076, 0.0],
    [0.1346, 0.1371, 0.0316, 0.0515, 0.0755, 0.0, 0.0042, 0.0],
    [0.0077, 0.0059, 0.0497, 0.135, 0.0067, 0.0003, 0.0453, 0.0],
    [0.0691, 0.0029, 0.0794, 0.1597, 0.0033, 0.0, 0.1057, 0.0],
    [0.1004, 0.0622, 0.0505, 0.0057, 0.0831, 0.3726, 0.0204, 0.0],
    [0.0548, 0.0269, 0.0257, 0.0022, 0.06, 0.3158, 0.0086, 0.0],
    [0.0156, 0.0066, 0.0211, 0.0166, 0.0572, 0.0197, 0.0396, 0.2252],
    [0.0364, 0.001, 0.0034, 0.0005, 0.0277, 0.008, 0.0658, 0.1443],
];

/// The cortical microcircuit of Potjans and Diesmann (2014) with Poisson drive: 77,169 neurons and
/// 299 million synapses. Discard its first 0.5 s.
pub fn microcircuit(seed: u64) -> Network {
    // 87.8 pA, as the potential that it would hold across 10 ms / 250 pF.
    const WEIGHT: f64 = 87.8 * 10.0 / 250.0;
    let mut network = Network::new(seed);
    for ((post, targets, external, _), chances) in LAYERS.into_iter().zip(CHANCES) {
        network
            .add_population(post, "lif_current", targets)
            .set("tau_membrane", 10.0)
            .set("tau_excitatory", 0.5)
            .set("resting_potential", -65.0)
            .set("reset_potential", -65.0)
            .set("threshold", -50.0)
            .set("potential", Distribution::normal(-58.0, 10.0));
        network.add_poisson_drive(post, 8 * external, WEIGHT);
        for ((pre, sources, ..), chance) in
            LAYERS.into_iter().zip(chances).filter(|(_, chance)| *chance > 0.0)
        {
            let total = libm::log1p(-chance) / libm::log1p(-1.0 / (f64::from(sources) * f64::from(targets)));
            // Both currents have one time constant, so inhibition is a negative weight in the same sum.
            let (weight, delay) = match (pre, post) {
                ("4E", "23E") => (2.0 * WEIGHT, 15.0),
                _ if pre.ends_with('E') => (WEIGHT, 15.0),
                _ => (-4.0 * WEIGHT, 7.5),
            };
            network
                .connect(pre, post, FixedTotal(total.round() as u64))
                .set("weight", Distribution::normal(weight, 0.1 * weight.abs()))
                .set("delay", Distribution::normal_above(delay, 0.5 * delay, 0.5));
        }
    }
    network
}
