//! GPUs as they are met: used again and again, shared, small, or full.

use quadriga_device::testing::{assert_from_two_threads, assert_repeats, smaller_cards};
use quadriga_device::{Gpu, Limits, test_on_gpus};
use quadriga_snn::{Connector, Device, Network, Recording, Simulation, benchmarks};

use crate::properties::rich_network;
use crate::support::{assert_same, cramped, run};

/// Between them they need every step kernel. A real card also gets some that fill it.
fn networks(gpu: &Gpu) -> Vec<(Network, u64)> {
    let mut all =
        vec![(rich_network(0, false), 20), (rich_network(0, true), 20), (rich_network(1, true), 20)];
    if !gpu.is_emulated() {
        all.extend([(benchmarks::coba(1), 2000), (benchmarks::balanced(5000, 1), 500)]);
    }
    all
}

fn outcome(network: &Network, device: &Device, steps: u64) -> (Recording, Network) {
    let mut simulation = Simulation::with_partitions(network.clone(), device, u32::MAX).unwrap();
    simulation.run(steps).unwrap();
    (simulation.take_recording(), simulation.network().unwrap())
}

fn every_repeat_gives_the_same_result(gpu: &Gpu) {
    for (network, steps) in networks(gpu) {
        let expected = outcome(&network, &Device::Cpu, steps);
        for device in [Device::Gpu(gpu.clone()), cramped(gpu, 1500)] {
            assert_repeats(gpu, &expected, || outcome(&network, &device, steps));
        }
    }
}

fn two_threads_share_a_gpu(gpu: &Gpu) {
    for (network, steps) in networks(gpu) {
        let expected = outcome(&network, &Device::Cpu, steps);
        assert_from_two_threads(gpu, &expected, || outcome(&network, &Device::Gpu(gpu.clone()), steps));
    }
}

fn lesser_cards_give_the_same_result(gpu: &Gpu) {
    let large = [benchmarks::brunel_stdp(1), benchmarks::balanced(40_000, 1)].map(|network| (network, 500));
    for (network, steps) in networks(gpu).into_iter().chain(large.into_iter().filter(|_| !gpu.is_emulated()))
    {
        let expected = outcome(&network, &Device::Cpu, steps);
        for card in smaller_cards(gpu) {
            assert!(outcome(&network, &Device::Gpu(card), steps) == expected);
        }
    }
}

fn a_gpu_that_runs_out_of_memory_loses_nothing(gpu: &Gpu) {
    let with = |memory_bytes| Device::Gpu(gpu.with_limits(Limits { memory_bytes, ..*gpu.limits() }));
    let network = rich_network(1, false);
    let needs = run(&network, &Device::Gpu(gpu.clone()), 0).summary().bytes;
    let mut simulation = run(&network, &Device::Cpu, 7);
    // The planner refuses the first, and an allocation the second.
    for memory in [1000, needs - 1] {
        assert!(simulation.move_to(&with(memory)).unwrap_err().is_out_of_gpu_memory());
    }
    simulation.move_to(&with(needs * 3 / 2)).unwrap();
    simulation.run(7).unwrap();
    // There is no room to build it again beside itself.
    let error =
        simulation.set_neuron_values("shunted", "threshold", (1..34).collect::<Vec<i32>>()).unwrap_err();
    assert!(error.is_out_of_gpu_memory(), "{error}");
    simulation.run(7).unwrap();
    assert_same(&simulation, &run(&network, &Device::Cpu, 21));
    assert_eq!(simulation.description().populations.last().unwrap().params.get("threshold"), None);
}

test_on_gpus!(
    every_repeat_gives_the_same_result,
    two_threads_share_a_gpu,
    lesser_cards_give_the_same_result,
    a_gpu_that_runs_out_of_memory_loses_nothing,
);

#[test]
fn batches_that_are_cut_short_for_their_work_lose_nothing() {
    // Each step delivers a million impacts from the input and as many from the neurons.
    let mut network = Network::new(0);
    network.add_input("x", 1000).spikes = vec![(0..1000).collect(); 30];
    network.add_population("all", "lif", 1000).set("activation_threshold", -1.0);
    network.add_population("counters", "lif", 1000).set("activation_threshold", 1e9);
    for source in ["x", "all"] {
        network.connect(source, "counters", Connector::AllToAll).set("weight", 1.0);
    }
    let mut simulation = Simulation::with_partitions(network, &Device::Cpu, 1).unwrap();
    let longest = std::sync::Mutex::new((0, 0));
    let note = |update: quadriga_common::Update| {
        let (done, most) = &mut *longest.lock().unwrap();
        (*done, *most) = (update.done, (update.done - *done).max(*most));
        std::ops::ControlFlow::Continue(())
    };
    simulation.run_with(60, quadriga_snn::Progress::new(&note)).unwrap();
    assert!(longest.lock().unwrap().1 <= 18);
    assert_eq!(crate::support::neuron_values(&simulation, "counters", "potential"), [89_000.0; 1000]);
}
