//! Connectors, distributions, inputs and files.

use quadriga_device::{GPU_START_SECONDS, test_on_devices};
use quadriga_snn::network::{Images, Input, TextForm};
use quadriga_snn::{Connector, Device, Distribution, Network, Simulation, benchmarks};

use crate::support::{assert_same, neuron_values, on_threads, run};

fn joined(sources: u32, targets: u32, connector: Connector) -> Network {
    let mut network = Network::new(7);
    network.add_input("x", sources).spikes = vec![(0..sources).collect()];
    network.add_population("n", "lif", targets).set("activation_threshold", 1e9);
    network.connect("x", "n", connector);
    network
}

fn pairs(sources: u32, targets: u32, connector: Connector) -> Vec<(u32, u32)> {
    let network = joined(sources, targets, connector);
    let pairs = network.pairs(&network.projections[0]).unwrap();
    pairs.source.into_iter().zip(pairs.target).collect()
}

fn histogram(indices: impl Iterator<Item = u32>, size: usize) -> Vec<f64> {
    let mut counts = vec![0.0; size];
    indices.for_each(|index| counts[index as usize] += 1.0);
    counts
}

fn moments(values: &[f64]) -> (f64, f64) {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    (mean, values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64)
}

#[test]
fn regular_connectors_make_their_pairs() {
    assert_eq!(pairs(2, 2, Connector::AllToAll), [(0, 0), (0, 1), (1, 0), (1, 1)]);
    assert_eq!(pairs(2, 3, Connector::AllButSelf), [(0, 1), (0, 2), (1, 0), (1, 2)]);
    assert_eq!(pairs(2, 2, Connector::OneToOne), [(0, 0), (1, 1)]);
    assert_eq!(pairs(2, 4, Connector::Aligned), [(0, 0), (0, 1), (1, 2), (1, 3)]);
    assert_eq!(pairs(4, 2, Connector::Aligned), [(0, 0), (1, 0), (2, 1), (3, 1)]);
    assert_eq!(pairs(3, 70, Connector::FixedProbability(1.0)), pairs(3, 70, Connector::AllToAll));
    assert_eq!(pairs(3, 70, Connector::FixedProbability(0.0)), []);
}

#[test]
fn random_connectors_have_their_degrees() {
    // The variances of the out-degree and the in-degree; every mean is 100.
    for (connector, variances) in [
        (Connector::FixedProbability(0.1), [90.0, 90.0]),
        (Connector::FixedInDegree(100), [100.0, 0.0]),
        (Connector::FixedOutDegree(100), [0.0, 100.0]),
        (Connector::FixedTotal(100_000), [100.0, 100.0]),
    ] {
        let pairs = pairs(1000, 1000, connector);
        let degrees =
            [histogram(pairs.iter().map(|p| p.0), 1000), histogram(pairs.iter().map(|p| p.1), 1000)];
        for ((mean, variance), expected) in degrees.iter().map(|degrees| moments(degrees)).zip(variances) {
            assert!(
                (mean - 100.0).abs() < 1.2 && (variance - expected).abs() <= 0.2 * expected,
                "{connector:?}"
            );
        }
    }
    assert!(pairs(100, 1000, Connector::FixedProbability(0.1)).is_sorted_by(|a, b| a < b));
}

#[test]
fn distributions_have_their_moments_and_bounds() {
    let draws = |field, distribution: Distribution| {
        let mut network = joined(1, 40_000, Connector::AllToAll);
        let population = network.populations[0].set(field, distribution).clone();
        network.neuron_column(&population, field).unwrap().to_f64()
    };
    let (mean, variance) = moments(&draws("potential", Distribution::normal(-58.0, 10.0)));
    assert!((mean + 58.0).abs() < 0.2 && (variance - 100.0).abs() < 3.0);
    let half = draws("potential", Distribution::normal_above(0.0, 1.0, 0.0));
    assert!(half.iter().all(|&x| x > 0.0) && (moments(&half).0 - 0.7979).abs() < 0.012);
    let whole =
        histogram(draws("refract_period", Distribution::uniform(1.0, 4.0)).iter().map(|&x| x as u32), 5);
    assert!(whole[0] == 0.0 && whole[1..].iter().all(|count| (count - 10_000.0).abs() < 400.0), "{whole:?}");
}

/// What the device draws for itself is what the description says it has.
fn generated_synapses_are_the_listed_ones(device: &Device) {
    for connector in [Connector::FixedProbability(0.2), Connector::FixedTotal(2000), Connector::AllButSelf] {
        let mut generated = joined(30, 150, connector);
        let projection = generated.projections[0].set("weight", Distribution::normal(0.0, 1.0));
        let projection = projection.set("delay", Distribution::normal_above(4.0, 2.0, 0.5)).clone();
        let pairs = generated.pairs(&projection).unwrap();
        let column = |field| generated.synapse_column(&projection, &pairs, field).unwrap().to_f64();
        let mut expected = vec![0.0; 150];
        for ((target, weight), delay) in pairs.target.iter().zip(column("weight")).zip(column("delay")) {
            expected[*target as usize] += if delay < 5.0 { weight } else { 0.0 };
        }
        let mut simulation = Simulation::with_partitions(generated, device, 3).unwrap();
        simulation.run(5).unwrap();
        let potentials = neuron_values(&simulation, "n", "potential");
        assert!(potentials.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4), "{connector:?}");
    }
}

test_on_devices!(generated_synapses_are_the_listed_ones);

#[test]
fn a_shared_parameter_costs_no_memory_for_each_neuron() {
    let mut network = Network::new(0);
    network.add_population("n", "blifat", 32_000).set("potential_decay", vec![0.5; 32_000]);
    let bytes = |network: &Network| {
        Simulation::with_partitions(network.clone(), &Device::Cpu, 1).unwrap().summary().bytes
    };
    let shared = bytes(&network);
    network.populations[0].set("potential_decay", Distribution::uniform(0.0, 1.0));
    assert_eq!(bytes(&network) - shared, 8 * 32_000);
}

#[test]
fn both_text_forms_are_read_as_people_save_them() {
    let mut input = Input::new("x", 3);
    input.parse("0,2\r\n\r\n 1, 1,\r\n", TextForm::Indices).unwrap();
    assert_eq!(input.spikes, [vec![0, 2], vec![], vec![1, 1]]);
    input.parse("2.000000000000000000e+00 0.0\n", TextForm::Indices).unwrap();
    assert_eq!(input.spikes, [vec![2, 0]]);
    assert!(["1.5", "-1", "nan"].iter().all(|word| input.parse(word, TextForm::Indices).is_err()));
    input.parse("0\r\r2\r", TextForm::Indices).unwrap();
    assert_eq!(input.spikes, [vec![0], vec![], vec![2]]);
    input.parse("0.9 0\t0.6\n0,0\n0\n", TextForm::ValuesAbove(0.5)).unwrap();
    assert_eq!(input.spikes, [vec![0, 2], vec![]]);
    assert!(input.parse("1\n3", TextForm::Indices).unwrap_err().to_string().contains("line 2: \"3\""));
    assert!(
        input.parse("1 1", TextForm::ValuesAbove(0.0)).unwrap_err().to_string().contains("2 values, not 3")
    );
}

#[test]
fn the_rate_code_carries_its_charge_from_image_to_image() {
    let mut network = joined(3, 3, Connector::OneToOne);
    network.projections[0].set("weight", 1.0);
    network.inputs[0].spikes.clear();
    network.inputs[0].images = Some(Images { pixels: [255.0, 63.75, 0.0].repeat(2), ..Images::default() });
    let mut simulation = run(&network, &Device::Cpu, 15);
    assert_eq!(neuron_values(&simulation, "n", "potential"), [10.0, 2.0, 0.0]);
    simulation = Simulation::resume(simulation.checkpoint().unwrap(), &Device::Cpu).unwrap();
    simulation.run(40).unwrap();
    assert_eq!(neuron_values(&simulation, "n", "potential"), [20.0, 5.0, 0.0]);
}

#[test]
fn a_network_file_holds_the_whole_description() {
    let (pixels, labels) = benchmarks::mnist::generated(5, 1);
    let mnist = benchmarks::mnist::network(pixels, &labels, quadriga_snn::Semantics::Knp, 4);
    for network in [benchmarks::cuba(3), mnist] {
        let read = Network::from_json(&network.to_json()).unwrap();
        assert_same(&run(&read, &Device::Cpu, 75), &run(&network, &Device::Cpu, 75));
    }
    let seeded = |seed| run(&benchmarks::cuba(seed), &Device::Cpu, 50).take_recording();
    assert_ne!(seeded(1), seeded(2));
}

#[test]
fn projections_of_one_pair_are_numbered() {
    let mut network = joined(1, 1, Connector::AllToAll);
    network.connect("x", "n", Connector::AllToAll).named("x_to_n_3");
    for _ in 0..2 {
        network.connect("x", "n", Connector::AllToAll);
    }
    let names = |network: &Network| network.projections.iter().map(|p| p.name.clone()).collect::<Vec<_>>();
    assert_eq!(names(&network), ["x_to_n", "x_to_n_3", "x_to_n_2", "x_to_n_4"]);
    let mut unnamed = network.clone();
    [0, 2, 3].into_iter().for_each(|i| unnamed.projections[i].name.clear());
    assert_eq!(names(&Network::from_json(&unnamed.to_json()).unwrap()), names(&network));
}

#[test]
fn only_a_large_job_is_worth_a_gpu() {
    let seconds = |network: Network, steps| on_threads(1, || network.core_seconds(steps));
    assert_eq!(seconds(joined(10, 100, Connector::AllToAll), 1 << 30), 0.0, "a GPU's steps are longer");
    assert_eq!(seconds(joined(100, 100, Connector::AllToAll), 1 << 20), 0.0, "a cue is over after its step");
    assert!(seconds(benchmarks::cuba(1), 10_000) < GPU_START_SECONDS);
    assert!(seconds(benchmarks::brunel(1), 10_000) > GPU_START_SECONDS);
    assert!(seconds(benchmarks::microcircuit(1), 0) > GPU_START_SECONDS);
    assert!(seconds(benchmarks::brunel_stdp(1), 10) < GPU_START_SECONDS, "the host lists plastic synapses");
}

#[test]
fn a_probe_and_a_population_never_share_a_name_in_an_npz_file() {
    let mut network = Network::new(0);
    network.add_population("trace0", "lif", 2).set("activation_threshold", -1.0);
    network.add_probe("trace0", "potential").neurons = Some(vec![1]);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.npz");
    run(&network, &Device::Cpu, 2).recording().write_npz(&path).unwrap();
    let mut file = quadriga_common::npy::Npz::open(&path).unwrap();
    assert_eq!(file.values::<u32>("trace0.neurons").unwrap().1, [0, 1, 0, 1]);
    assert_eq!(file.values::<u32>("trace0_.neurons").unwrap().1, [1]);
}
