//! Writes between runs that are made in place.

use quadriga_device::test_on_devices;
use quadriga_snn::network::Drive;
use quadriga_snn::{Connector, Device, Distribution, Network, Rule, Simulation, Values};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::{assert_same, neuron_values, on_threads};

const SIZE: usize = 70;

fn network() -> Network {
    let mut network = Network::new(3);
    network.add_population("noise", "poisson", SIZE as u32).set("rate", 1500.0);
    network
        .add_population("a", "lif_current", SIZE as u32)
        .set("threshold", 0.3)
        .set("refractory_period", 0.2);
    network.add_population("b", "resource_blifat", SIZE as u32).set("potential_decay", 0.8).set("d_h", 0.05);
    network.add_poisson_drive("a", 9000.0, 0.5);
    network.add_constant_drive("b", 0.125);
    for (name, post, rule) in [
        ("plain", "a", Rule::Static),
        ("forcing", "b", Rule::Static),
        ("trace", "a", Rule::Trace),
        ("resource", "b", Rule::Resource),
    ] {
        let projection = network.connect("noise", post, Connector::FixedInDegree(2)).learn(rule).named(name);
        projection.set("weight", 0.5).set("delay", Distribution::uniform(1.0, 6.0));
    }
    network.projections[3].set("dopamine_plasticity_period", 3);
    network
}

/// What is written to, the field, and the most that a value is.
const WRITES: [(&str, &str, f64); 12] = [
    ("noise", "rate", 3000.0),
    ("a", "tau_membrane", 30.0),
    ("b", "potential_decay", 0.9),
    ("drive", "rate", 30_000.0),
    ("drive", "weight", 1.0),
    ("plain", "weight", 1.0),
    ("forcing", "weight", 0.5),
    ("trace", "weight", 1.0),
    ("trace", "learning_rate", 0.2),
    ("trace", "presynaptic_trace", 2.0),
    ("resource", "weight", 1.0),
    ("resource", "synaptic_resource", 3.0),
];

/// Values in eighths of `most`, at least half of it.
fn values(rng: &mut StdRng, (name, field, most): (&str, &str, f64), each: bool) -> Values {
    let mut value = || most * f64::from(rng.random_range(4..=8)) / 8.0;
    let len = if ["noise", "a", "b", "drive"].contains(&name) { SIZE } else { 2 * SIZE };
    if each && field != "learning_rate" {
        (0..len).map(|_| value()).collect::<Vec<_>>().into()
    } else {
        value().into()
    }
}

fn write(simulation: &mut Simulation, (name, field, _): (&str, &str, f64), values: Values) {
    let drive = simulation.description().drives[0].clone();
    match (name, field) {
        ("drive", "rate") => simulation.set_drive(0, Drive { rate: Some(values), ..drive }),
        ("drive", _) => simulation.set_drive(0, Drive { weight: values, ..drive }),
        ("noise" | "a" | "b", _) => simulation.set_neuron_values(name, field, values),
        _ => simulation.set_synapse_values(name, field, values),
    }
    .unwrap()
}

/// The twin is built anew from each write's description, on one thread, so it shares no layout and no history.
fn a_small_closed_loop_is_not_built_again_and_sees_what_it_writes(device: &Device) {
    let rng = &mut StdRng::seed_from_u64(1);
    let mut simulation = on_threads(2, || Simulation::with_partitions(network(), device, 2).unwrap());
    let mut twin = Simulation::new(network(), &Device::Cpu).unwrap();
    let mut builds = Vec::new();
    for each in [true, true, false, true] {
        for what in WRITES {
            let values = values(rng, what, each);
            write(&mut simulation, what, values.clone());
            write(&mut twin, what, values.clone());
            if let Ok(projection) = simulation.description().projection(what.0) {
                let (described, mut wanted) = (simulation.description(), projection.clone());
                let pairs = described.pairs(projection).unwrap();
                let wanted = described.synapse_column(wanted.set(what.1, values), &pairs, what.1).unwrap();
                assert_eq!(simulation.synapse_values(what.0, what.1).unwrap(), wanted);
            }
            twin = Simulation::resume(twin.checkpoint().unwrap(), &Device::Cpu).unwrap();
            simulation.run(2).and_then(|()| twin.run(2)).unwrap();
            assert_same(&simulation, &twin);
        }
        builds.push(simulation.summary().builds);
    }
    assert!(builds[0] > 1 && builds[3] <= builds[0] + 1, "{builds:?}");
    assert!(simulation.recording().spikes.iter().all(|spikes| spikes.total() > 100));
}

fn a_sum_has_room_for_old_weights_in_flight_beside_new_ones(device: &Device) {
    let mut network = Network::new(0);
    network.add_input("x", 1).spikes = vec![vec![0]; 3];
    network.add_population("n", "lif", 1).set("activation_threshold", 1e9);
    let projection = network.connect_list("x", "n", vec![0; 3], vec![0; 3]).set("delay", vec![3, 2, 1]);
    projection.set("weight", vec![1.75, 0.0, 0.0]);
    let mut simulation = Simulation::new(network, device).unwrap();
    // Each set of weights fits the first scale, and all three land in one step.
    for weights in [vec![0.0, 1.75, 0.0], vec![0.0, 0.0, 1.75], vec![0.0; 3]] {
        simulation.step().unwrap();
        simulation.set_synapse_values("x_to_n", "weight", weights).unwrap();
    }
    simulation.step().unwrap();
    assert_eq!(neuron_values(&simulation, "n", "potential"), [5.25]);
}

test_on_devices!(
    a_small_closed_loop_is_not_built_again_and_sees_what_it_writes,
    a_sum_has_room_for_old_weights_in_flight_beside_new_ones,
);

#[test]
fn a_write_that_is_refused_changes_nothing() {
    let (mut simulation, mut twin) =
        [(); 2].map(|()| Simulation::new(network(), &Device::Cpu).unwrap()).into();
    let drive = simulation.description().drives[0].clone();
    let refusals = [
        simulation.set_neuron_values("a", "tau_membrane", 0.0),
        simulation.set_neuron_values("a", "threshold", vec![1.0]),
        simulation.set_drive(0, Drive { rate: Some((-1.0).into()), ..drive }),
        simulation.set_synapse_values("plain", "weight", 1e30),
        simulation.set_synapse_values("trace", "tau_plus", 0.0),
        simulation.set_synapse_values("trace", "w_min", 2.0),
        simulation.set_synapse_values("resource", "weight", f64::NAN),
        simulation.set_synapse_values("resource", "synaptic_resource", vec![1.0]),
    ];
    assert!(
        refusals.iter().all(|refusal| refusal.as_ref().is_err_and(|error| error.is_bad_input())),
        "{refusals:?}"
    );
    assert_eq!(simulation.description(), twin.description());
    simulation.run(20).and_then(|()| twin.run(20)).unwrap();
    assert_same(&simulation, &twin);
}
