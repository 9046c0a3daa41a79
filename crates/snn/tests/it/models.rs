//! Models, drives and whole networks against theory and published rates.

use quadriga_snn::benchmarks::{self, mnist};
use quadriga_snn::{Connector, Device, Network, OutputType, Rule, Semantics};

use crate::support::{neuron_values, run, spiking_at, synapse_values, times};

#[test]
fn a_conductance_follows_a_fine_integration_and_never_overshoots() {
    let potential = |weight: f64, output: OutputType| {
        let mut network = Network::new(0);
        let neuron = network.add_population("n", "lif_conductance", 1);
        neuron.set("resting_potential", -60.0).set("potential", -60.0).set("threshold", 100.0);
        neuron.set("excitatory_reversal", 0.0).set("inhibitory_reversal", -80.0);
        network.add_input("x", 1).spikes = spiking_at(&[0]);
        network.connect("x", "n", Connector::OneToOne).set("weight", weight).set("output_type", output);
        network.add_probe("n", "potential");
        run(&network, &Device::Cpu, 102).recording().traces[0].values().to_f64()
    };
    let (mut v, mut g, h) = (-60.0, 3.0, 1e-5);
    for _ in 0..1_000_000 {
        (v, g) = (v + h * (-60.0 - v + g * (0.0 - v)) / 20.0, g - h * g / 5.0);
    }
    assert!((potential(3.0, OutputType::Excitatory)[101] - v).abs() < 2e-3);
    let shunted = potential(1e5, OutputType::InhibitoryConductance);
    assert!(shunted.iter().all(|v| (-80.001..=-60.0).contains(v)) && shunted[100] < -79.9);
}

#[test]
fn a_current_is_exact_when_the_time_constants_are_equal() {
    let mut network = Network::new(0);
    network.add_population("n", "lif_current", 1).set("tau_excitatory", 20.0).set("excitatory_current", 5.0);
    let v = neuron_values(&run(&network, &Device::Cpu, 200), "n", "potential")[0];
    assert!((v - 5.0 * (-1.0f64).exp()).abs() < 1e-4, "{v}");
}

#[test]
fn izhikevich_neurons_follow_eulers_method_and_adapt() {
    let mut network = Network::new(0);
    network.add_population("n", "izhikevich", 1).set("current", 10.0);
    let (mut v, mut u, mut expected) = (-65.0, -13.0, Vec::new());
    for step in 0..1500 {
        (v, u) = (v + 0.1 * (0.04 * v * v + 5.0 * v + 140.0 - u + 10.0), u + 0.1 * 0.02 * (0.2 * v - u));
        if v >= 30.0 {
            (v, u) = (-65.0, u + 8.0);
            expected.push(step);
        }
    }
    assert_eq!(times(&run(&network, &Device::Cpu, 1500), "n", 0), expected);
    assert!(expected[1] - expected[0] < expected[3] - expected[2]);
}

#[test]
fn drives_and_poisson_sources_have_their_means_and_variances() {
    for events in [0.0, 0.01, 2.3, 400.0] {
        let mut network = Network::new(3);
        network.add_population("n", "lif", 4000).set("activation_threshold", 1e9);
        network.add_poisson_drive("n", events * 10_000.0, 1.0);
        network.add_constant_drive("n", 0.5).output_type = 1;
        let counts: Vec<_> = neuron_values(&run(&network, &Device::Cpu, 50), "n", "potential");
        let (expected, mean) = (50.0 * events, counts.iter().sum::<f64>() / 4000.0);
        let variance = counts.iter().map(|count| (count - mean).powi(2)).sum::<f64>() / 4000.0;
        assert!((mean + 25.0 - expected).abs() <= 4.0 * (expected / 4000.0).sqrt(), "{events}: {mean}");
        assert!((variance - expected).abs() <= 0.12 * expected, "{events}: {variance}");
    }
    let mut network = Network::new(3);
    network.add_population("n", "poisson", 500).set("rate", 40.0);
    assert!((run(&network, &Device::Cpu, 5000).recording().rate("n").unwrap() - 40.0).abs() < 1.6);
}

#[test]
fn trace_stdp_counts_a_spike_when_it_arrives() {
    // The target fires at step 50; the delays put one arrival 4 ms before that and one 4 ms after.
    let mut network = Network::new(0);
    network.add_population("n", "lif", 1).set("activation_threshold", 5.0);
    network.add_input("x", 1).spikes = spiking_at(&[0]);
    network.connect("x", "n", Connector::OneToOne).set("weight", 10.0).set("delay", 50);
    let plastic = network.connect_list("x", "n", vec![0, 0], vec![0, 0]).learn(Rule::Trace).named("plastic");
    plastic.set("weight", 0.25).set("delay", vec![10, 90]).set("learning_rate", 0.1).set("asymmetry", 2.0);
    let (weights, trace) =
        (synapse_values(&run(&network, &Device::Cpu, 100), "plastic", "weight"), (-0.2f64).exp());
    assert!((weights[0] - (0.25 + 0.1 * 0.75 * trace)).abs() < 1e-6, "{weights:?}");
    assert!((weights[1] - (0.25 - 0.2 * 0.25 * trace)).abs() < 1e-6, "{weights:?}");
}

#[test]
fn cuba_and_coba_fire_at_their_published_rates() {
    for (network, rates) in [(benchmarks::cuba(2), 5.0..6.5), (benchmarks::coba(2), 14.0..20.0)] {
        let simulation = run(&network, &Device::Cpu, 3000);
        let rate = simulation.recording().rate("E").unwrap();
        assert!(rates.contains(&rate), "{rate}");
    }
}

#[test]
fn the_mnist_network_learns_generated_classes() {
    let (pixels, labels) = mnist::generated(700, 1);
    assert!((pixels.iter().sum::<f32>() / 255.0 / pixels.len() as f32 - 0.13).abs() < 0.005);
    let network = mnist::network(pixels, &labels[..600], Semantics::Corrected, 1);
    let simulation = run(&network, &Device::Cpu, network.steps);
    let accuracy = mnist::accuracy(simulation.recording(), 600, &labels[600..]).unwrap();
    assert!(accuracy > 0.6, "{accuracy}");
}
