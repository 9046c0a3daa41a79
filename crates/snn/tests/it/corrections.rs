//! Each of KNP's faults, as it executes and as it is corrected.

use quadriga_snn::{Connector, Device, Network, OutputType, Rule, Semantics, Simulation};

use crate::support::{neuron_values, run, spiking_at, synapse_values, times};

/// What `observe` sees after `steps`, under KNP's semantics and then under ours.
fn both<T>(mut network: Network, steps: u64, observe: impl Fn(&Simulation) -> T) -> [T; 2] {
    [Semantics::Knp, Semantics::Corrected].map(|semantics| {
        network.semantics = semantics;
        observe(&run(&network, &Device::Cpu, steps))
    })
}

/// One neuron, which a resource synapse makes fire in the step after each of `kicks`.
fn kicked(model: &str, kicks: &[usize]) -> Network {
    let mut network = Network::new(0);
    network.add_population("n", model, 1);
    network.add_input("kick", 1).spikes = spiking_at(kicks);
    let projection = network.connect("kick", "n", Connector::OneToOne).learn(Rule::Resource);
    projection.set("weight", 5.0).set("w_min", 4.0).set("w_max", 6.0);
    network
}

fn with_dopamine(mut network: Network, weight: f64, step: usize) -> Network {
    network.add_input("dopamine", 1).spikes = spiking_at(&[step - 1]);
    network
        .connect("dopamine", "n", Connector::OneToOne)
        .set("weight", weight)
        .set("output_type", OutputType::Dopamine);
    network.populations[0].set("stability", 1.0).set("stability_change_parameter", 0.5).set("isi_max", 4);
    network
}

#[test]
fn a_neuron_that_never_fired_is_not_refractory() {
    let mut network = kicked("blifat", &[1, 7]);
    network.populations[0].set("absolute_refractory_period", 3);
    assert_eq!(both(network, 10, |s| times(s, "n", 0)), [vec![8], vec![2, 8]]);
}

#[test]
fn a_burst_comes_once_after_its_period() {
    let mut network = kicked("blifat", &[0]);
    network.populations[0].set("bursting_period", 3).set("reflexive_weight", 2.0);
    assert_eq!(both(network, 9, |s| times(s, "n", 0)), [vec![1], vec![1, 4, 7]]);

    let mut network = kicked("resource_blifat", &[0]);
    network.populations[0]
        .set("bursting_period", 1)
        .set("reflexive_weight", 0.125)
        .set("potential_decay", 1.0);
    assert_eq!(both(network, 6, |s| neuron_values(s, "n", "potential")[0]), [0.5, 0.125]);
}

#[test]
fn close_spikes_continue_a_period_and_a_pause_restarts_it() {
    let mut network = kicked("resource_blifat", &[2, 4]);
    network.populations[0].set("isi_max", 5);
    assert_eq!(both(network.clone(), 20, |s| neuron_values(s, "n", "isi_status")[0]), [1.0, 2.0]);
    network.inputs[0].spikes = spiking_at(&[2, 12]);
    assert_eq!(both(network, 20, |s| neuron_values(s, "n", "first_isi_spike")[0]), [3.0, 13.0]);
}

#[test]
fn a_synapse_contributes_if_it_arrived_within_its_period() {
    let contributed = |kick: usize, other: &[usize], period: u32| {
        let mut network = kicked("resource_blifat", &[kick]);
        network.add_input("other", 1).spikes = spiking_at(other);
        let projection = network.connect("other", "n", Connector::OneToOne).learn(Rule::Resource);
        projection.set("delay", 2).set("dopamine_plasticity_period", period);
        both(network, 20, |s| synapse_values(s, "other_to_n", "has_contributed")[0])
    };
    assert_eq!(contributed(2, &[0], 10), [0.0, 1.0], "a spike earlier than the period is long");
    assert_eq!(contributed(4, &[], 5), [1.0, 0.0], "a synapse that never fired");
    assert_eq!(contributed(9, &[9], 5), [1.0, 0.0], "a spike still on its way");
}

#[test]
fn punishment_lowers_stability_and_an_early_reward_raises_it() {
    let stability = |weight| {
        both(with_dopamine(kicked("resource_blifat", &[2]), weight, 5), 9, |s| {
            neuron_values(s, "n", "stability")[0]
        })
    };
    assert_eq!(stability(-1.0), [1.5, 0.5]);
    assert_eq!(stability(1.0), [0.5, 1.75]);

    let mut network = kicked("resource_blifat", &[]);
    network.populations[0].set("isi_max", 0);
    assert!(Simulation::new(network.clone(), &Device::Cpu).err().unwrap().to_string().contains("isi_max"));
    network.semantics = Semantics::Knp;
    assert!(Simulation::new(network, &Device::Cpu).is_ok());
}

#[test]
fn locking_keeps_the_learned_threshold() {
    let mut network = kicked("resource_blifat", &[1, 7]);
    network.populations[0].set("synapse_sum_threshold_coefficient", 0.25);
    network.stop_learning_at = Some(5);
    assert_eq!(both(network, 10, |s| neuron_values(s, "n", "additional_threshold")[0]), [0.0, 1.25]);
}

#[test]
fn additive_stdp_runs_only_as_knp_has_it() {
    let mut network = kicked("blifat", &[]);
    network.connect("kick", "n", Connector::OneToOne).learn(Rule::Additive);
    assert!(network.check().unwrap_err().to_string().contains("use the trace rule"));
    network.semantics = Semantics::Knp;
    network.check().unwrap();
}
