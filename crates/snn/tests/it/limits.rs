//! Extremes: bursts, full buffers, long delays, and weights far apart.

use quadriga_device::{Gpu, Limits, test_on_devices};
use quadriga_snn::{Connector, Device, HandlerKind, Network, OutputType, Rule, Simulation, benchmarks};

use crate::support::{assert_same, neuron_values, run, spiking_at, times};

/// Neurons that all fire in every step, and as many that count their spikes.
fn burst(size: u32, delay: u32, rule: Rule) -> Network {
    let mut network = Network::new(0);
    network.add_population("all", "lif", size).set("activation_threshold", -1.0);
    network.add_population("counters", "lif", size).set("activation_threshold", 1e9);
    network
        .connect("all", "counters", Connector::OneToOne)
        .learn(rule)
        .set("weight", 1.0)
        .set("delay", delay);
    network
}

fn a_small_burst_of_every_neuron_loses_no_spike(device: &Device) {
    for (partitions, delay, rule) in [(1, 1, Rule::Static), (3, 2, Rule::Static), (2, 1, Rule::Trace)] {
        let mut simulation =
            Simulation::with_partitions(burst(2500, delay, rule), device, partitions).unwrap();
        simulation.run(4).unwrap();
        assert_eq!(simulation.recording().spikes("all").unwrap().counts, [4; 2500]);
        assert_eq!(neuron_values(&simulation, "counters", "potential"), [f64::from(4 - delay); 2500]);
    }
}

fn a_full_log_loses_no_spike(device: &Device) {
    // The first batch of 64 steps has more spikes than the log's limit.
    let mut network = Network::new(0);
    network.add_population("all", "lif", 70_000).set("activation_threshold", -1.0);
    network.record.spikes = Some(Vec::new());
    assert_eq!(run(&network, device, 52).recording().spikes("all").unwrap().counts, vec![52; 70_000]);
}

fn long_delays_arrive_on_their_step(device: &Device) {
    let mut network = Network::new(0);
    network.add_input("x", 1).spikes = spiking_at(&[0, 700]);
    network.add_population("n", "blifat", 2);
    network.connect_list("x", "n", vec![0, 0], vec![0, 0]).set("weight", 1.0).set("delay", vec![20, 1500]);
    network
        .connect_list("x", "n", vec![0], vec![1])
        .learn(Rule::Trace)
        .set("weight", 1.0)
        .set("delay", 1499)
        .locked = true;
    let simulation = run(&network, device, 2300);
    assert_eq!(times(&simulation, "n", 0), [20, 720, 1500, 2200]);
    assert_eq!(times(&simulation, "n", 1), [1499, 2199]);
}

fn a_millionth_and_a_million_share_a_sum(device: &Device) {
    let mut network = Network::new(0);
    network.add_input("x", 200).spikes = vec![(0..200).collect()];
    network.add_population("n", "blifat", 1).set("activation_threshold", 1e12).set("potential_decay", 1.0);
    network.connect("x", "n", Connector::AllToAll).set("weight", 1e-6);
    network.connect("x", "n", Connector::AllToAll).set("weight", 1e6).set("delay", 2);
    let mut simulation = run(&network, device, 2);
    assert_eq!(simulation.summary().wide_sums, 1);
    assert!((neuron_values(&simulation, "n", "potential")[0] / 200e-6 - 1.0).abs() <= 1e-4);
    simulation.step().unwrap();
    assert!((neuron_values(&simulation, "n", "potential")[0] - 200e6 - 200e-6).abs() < 1e-7);
}

fn given_weights_meet_a_threshold_as_in_knp(device: &Device) {
    // Ten weights of 0.1 as an `f32` add up to just over 1, however many others are silent.
    for inputs in [100, 200, 400, 1000] {
        let mut network = Network::new(0);
        network.add_input("x", inputs).spikes = vec![(0..10).collect()];
        network.add_population("n", "blifat", 1);
        network.connect("x", "n", Connector::AllToAll).set("weight", 0.1);
        assert_eq!(times(&run(&network, device, 2), "n", 0), [1], "{inputs}");
    }
}

#[test]
fn a_long_delay_elsewhere_costs_blocking_synapses_and_handlers_nothing() {
    let mut network = Network::new(0);
    network.add_population("n", "blifat", 320);
    network.connect_list("n", "n", vec![0], vec![1]).set("weight", 1.0).set("delay", 1000);
    let plain = run(&network, &Device::Cpu, 1).summary().bytes;
    network.connect("n", "n", Connector::AllButSelf).set("output_type", OutputType::Blocking);
    network.add_handler("h", HandlerKind::KWta { k: 1 }, &["n"]);
    assert!(run(&network, &Device::Cpu, 1).summary().bytes - plain < 21 * 320 * 320);
}

#[test]
fn samples_that_cannot_fit_are_refused_before_the_run() {
    let mut network = burst(100_000, 1, Rule::Static);
    network.add_probe("all", "potential");
    let mut simulation = run(&network, &Device::Cpu, 0);
    assert!(simulation.run(1 << 40).unwrap_err().to_string().starts_with("record.state: it is too large"));
    assert_eq!(simulation.steps(), 0);
}

fn blocking_impacts_come_by_projection_then_by_sending_step(device: &Device) {
    let blocked = |projections: &[(u32, f64)]| {
        let mut network = Network::new(0);
        network.add_input("x", 1).spikes = spiking_at(&[0, 1]);
        network.add_population("n", "blifat", 1);
        for &(late, weight) in projections {
            let projection = network
                .connect_list("x", "n", vec![0, 0], vec![0, 0])
                .set("output_type", OutputType::Blocking);
            projection.set("delay", vec![late, 3]).set("weight", vec![weight, weight + 10.0]);
        }
        neuron_values(&run(&network, device, 4), "n", "total_blocking_period")[0] + 1.0
    };
    assert_eq!(blocked(&[(2, 20.0)]), 20.0, "the one sent later");
    assert_eq!(blocked(&[(3, 20.0)]), 30.0, "the later synapse");
    assert_eq!(blocked(&[(2, 40.0), (3, 5.0)]), 15.0, "the later projection");
}

test_on_devices!(
    a_small_burst_of_every_neuron_loses_no_spike,
    a_full_log_loses_no_spike,
    long_delays_arrive_on_their_step,
    a_millionth_and_a_million_share_a_sum,
    given_weights_meet_a_threshold_as_in_knp,
    blocking_impacts_come_by_projection_then_by_sending_step,
);

#[test]
fn a_network_too_large_for_its_device_is_refused_at_once() {
    let gpu = Device::Gpu(Gpu::emulated_with(Limits { memory_bytes: 1 << 30, ..Limits::EMULATED }, 1));
    let error = Simulation::new(benchmarks::microcircuit(1), &gpu).err().unwrap();
    assert!(error.is_bad_input() && error.to_string().contains("too large: it needs 2.4"), "{error}");
}

#[test]
#[ignore = "needs a GPU"]
fn a_lesser_cuda_card_gives_the_same_result() {
    let (gpu, network) = (Gpu::open(0).expect("a GPU"), benchmarks::balanced(40_000, 1));
    let on_t4 = run(&network, &Device::Gpu(gpu.with_limits(Limits::T4)), 2000);
    assert!(on_t4.summary().queued && on_t4.recording().rate("E").unwrap() > 1.0);
    assert_same(&on_t4, &run(&network, &Device::Gpu(gpu), 2000));
}
