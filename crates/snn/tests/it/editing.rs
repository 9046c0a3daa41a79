//! Reading and writing between runs, closed loops, and recording.

use std::ops::ControlFlow;

use quadriga_device::test_on_devices;
use quadriga_snn::network::Input;
use quadriga_snn::{Connector, Device, Error, Network, Progress, Rule, Simulation, benchmarks};

use crate::support::{assert_same, neuron_values, run, spiking_at, synapse_values, times};

/// Two neurons that sum what one input sends them, three steps late.
fn adders() -> Network {
    let mut network = Network::new(0);
    network.add_input("x", 1);
    network.add_population("n", "lif", 2).set("activation_threshold", 1e9);
    network.connect("x", "n", Connector::AllToAll).set("weight", 0.25).set("delay", 3);
    network
}

fn written_weights_are_seen_and_impacts_in_flight_keep_theirs(device: &Device) {
    let mut simulation = Simulation::new(adders(), device).unwrap();
    simulation.send("x", &[0]).unwrap();
    simulation.step().unwrap();
    // The new weights need another scale.
    simulation.set_synapse_values("x_to_n", "weight", vec![4096.0, -1.0]).unwrap();
    assert_eq!(synapse_values(&simulation, "x_to_n", "weight"), [4096.0, -1.0]);
    simulation.send("x", &[0; 100]).unwrap();
    simulation.run(3).unwrap();
    assert_eq!(neuron_values(&simulation, "n", "potential"), [0.25, 0.25]);
    simulation.step().unwrap();
    assert_eq!(neuron_values(&simulation, "n", "potential"), [409_600.25, -99.75]);
}

fn written_state_and_parameters_are_seen(device: &Device) {
    let mut simulation = Simulation::new(adders(), device).unwrap();
    simulation.set_neuron_values("n", "potential", vec![1.0, 3.0]).unwrap();
    simulation.set_neuron_values("n", "activation_threshold", 2.0).unwrap();
    assert!(simulation.set_neuron_values("n", "potential", f64::NAN).is_err());
    assert!(simulation.set_synapse_values("x_to_n", "weight", vec![1.0]).is_err());
    assert!(simulation.set_synapse_values("x_to_n", "delay", 2).is_err());
    simulation.step().unwrap();
    assert_eq!(simulation.fired("n").unwrap(), [1]);

    simulation.set_input(Input { spikes: vec![vec![], vec![0; 5]], ..Input::new("x", 1) }).unwrap();
    simulation.run(9).unwrap();
    assert_eq!(times(&simulation, "n", 0), [5]);
    assert!(simulation.fired("n").unwrap().is_empty());
}

fn projections_lock_and_unlock_and_take_written_resources(device: &Device) {
    let mut network = Network::new(0);
    network.add_input("x", 1).spikes = spiking_at(&[5, 15, 25, 35]);
    network.add_population("n", "resource_blifat", 1).set("activation_threshold", 0.1);
    for (name, rule) in [("trace", Rule::Trace), ("resource", Rule::Resource)] {
        network.connect("x", "n", Connector::OneToOne).learn(rule).named(name).set("weight", 0.25);
    }
    network.projections[1].set("dopamine_plasticity_period", 2);
    let mut simulation = Simulation::new(network, device).unwrap();
    let mut changes = |edit: &dyn Fn(&mut Simulation)| {
        edit(&mut simulation);
        let weights = |s: &Simulation| ["trace", "resource"].map(|name| synapse_values(s, name, "weight")[0]);
        let before = weights(&simulation);
        simulation.run(10).unwrap();
        [0, 1].map(|i| weights(&simulation)[i] != before[i])
    };
    assert_eq!(changes(&|_| ()), [true, true]);
    assert_eq!(changes(&|s| s.set_learning(false).unwrap()), [false, false]);
    assert_eq!(changes(&|s| s.set_locked("resource", false).unwrap()), [false, true]);
    changes(&|s| s.set_synapse_values("resource", "synaptic_resource", 2.0).unwrap());
    assert_eq!(synapse_values(&simulation, "resource", "weight"), [0.75]);
}

fn probes_sample_what_a_read_would_see(device: &Device) {
    let mut network = Network::new(1);
    network.add_population("n", "blifat", 70).set("potential_decay", 0.9);
    network.add_poisson_drive("n", 3000.0, 0.4);
    network.add_probe("n", "potential").every = 4;
    network.add_probe("n", "n_time_steps_since_last_firing").neurons = Some(vec![69, 3]);
    network.record.state[1].every = 6;
    let mut probed = Simulation::with_partitions(network.clone(), device, 2).unwrap();
    probed.run(7).and_then(|()| probed.run(6)).unwrap();
    let [potential, silence] = &probed.recording().traces[..] else { panic!("two probes") };
    assert_eq!((&potential.steps[..], &silence.steps[..]), (&[0, 4, 8, 12][..], &[0, 6, 12][..]));
    let read = |steps, field| neuron_values(&run(&network, &Device::Cpu, steps), "n", field);
    assert_eq!(potential.values().to_f64()[140..210], read(9, "potential"));
    let last = read(13, "n_time_steps_since_last_firing");
    assert_eq!(silence.values().to_f64()[4..], [last[69], last[3]]);
}

test_on_devices!(
    written_weights_are_seen_and_impacts_in_flight_keep_theirs,
    written_state_and_parameters_are_seen,
    projections_lock_and_unlock_and_take_written_resources,
    probes_sample_what_a_read_would_see,
);

#[test]
fn a_drive_can_be_changed() {
    let mut network = adders();
    let mut drive = network.add_constant_drive("n", 0.5).clone();
    let mut simulation = run(&network, &Device::Cpu, 3);
    drive.weight = 1000.0.into();
    assert!(simulation.set_drive(1, drive.clone()).is_err());
    simulation.set_drive(0, drive).and_then(|()| simulation.run(2)).unwrap();
    assert_eq!(neuron_values(&simulation, "n", "potential"), [2001.5; 2]);
}

#[test]
fn a_cancelled_run_can_go_on() {
    let mut simulation = Simulation::new(benchmarks::cuba(1), &Device::Cpu).unwrap();
    let stopped = simulation.run_with(300, Progress::new(&|_| ControlFlow::Break(())));
    assert!(matches!(stopped, Err(Error::Cancelled(_))) && (1..300).contains(&simulation.steps()));
    simulation.run(300 - simulation.steps()).unwrap();
    assert_same(&simulation, &run(&benchmarks::cuba(1), &Device::Cpu, 300));
}

#[test]
fn a_checkpoint_keeps_what_was_sent_for_the_next_step() {
    let mut simulation = Simulation::new(adders(), &Device::Cpu).unwrap();
    simulation.send("x", &[0, 0]).unwrap();
    let mut resumed = Simulation::resume(simulation.checkpoint().unwrap(), &Device::Cpu).unwrap();
    resumed.run(4).unwrap();
    assert_eq!(neuron_values(&resumed, "n", "potential"), [0.5, 0.5]);
}
