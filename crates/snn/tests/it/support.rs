//! What the tests share.

use quadriga_device::{Gpu, Limits};
use quadriga_snn::{Device, Network, Simulation};

/// A simulation after `steps`.
pub fn run(network: &Network, device: &Device, steps: u64) -> Simulation {
    let mut simulation = Simulation::new(network.clone(), device).unwrap();
    simulation.run(steps).unwrap();
    simulation
}

/// The steps in which neuron `index` of `name` spiked.
pub fn times(simulation: &Simulation, name: &str, index: u32) -> Vec<u64> {
    let spikes = simulation.recording().spikes(name).unwrap();
    spikes
        .steps
        .iter()
        .zip(&spikes.neurons)
        .filter(|(_, other)| **other == index)
        .map(|(step, _)| *step)
        .collect()
}

pub fn neuron_values(simulation: &Simulation, population: &str, field: &str) -> Vec<f64> {
    simulation.neuron_values(population, field).unwrap().to_f64()
}

pub fn synapse_values(simulation: &Simulation, projection: &str, field: &str) -> Vec<f64> {
    simulation.synapse_values(projection, field).unwrap().to_f64()
}

/// The lists of an input whose channel 0 spikes in `steps`.
pub fn spiking_at(steps: &[usize]) -> Vec<Vec<u32>> {
    let last = steps.iter().max().map_or(0, |last| last + 1);
    (0..last).map(|step| vec![0; steps.iter().filter(|&&other| other == step).count()]).collect()
}

#[track_caller]
pub fn assert_same(a: &Simulation, b: &Simulation) {
    assert_eq!(a.compare(b).unwrap().mismatch, None, "{:?} and {:?}", a.summary(), b.summary());
}

/// The same GPU with no cache, and shared memory for only `words` of a network.
pub fn cramped(gpu: &Gpu, words: u32) -> Device {
    let shared_per_block = 4 * (quadriga_snn_kernels::gpu::SCRATCH_WORDS + words);
    Device::Gpu(gpu.with_limits(Limits { shared_per_block, l2_bytes: 0, ..*gpu.limits() }))
}

/// Runs `work` where the CPU engine may use `threads`.
pub fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}
