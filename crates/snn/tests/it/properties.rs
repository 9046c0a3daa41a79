//! Random networks of mixed models and rules: against the oracle, across devices, and through checkpoints.

use proptest::prelude::{ProptestConfig, TestCaseError, prop_assert, prop_assert_eq, prop_assume, proptest};
use proptest::test_runner::RngSeed;
use quadriga_device::{Gpu, test_on_gpus};
use quadriga_snn::network::{ModelInfo, StdpSource};
use quadriga_snn::{Checkpoint, Connector, Device, Distribution, HandlerKind, Network, Rule, Semantics};
use quadriga_snn::{Simulation, benchmarks};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::oracle::{Fields, Oracle};
use crate::support::{assert_same, cramped, on_threads, run};

const STEPS: u64 = 50;
const LEAN: &[&str] = &["lif", "lif_delta", "lif_current"];
const ALL: &[&str] = &[
    "blifat",
    "altai",
    "lif",
    "resource_blifat",
    "resource_blifat",
    "resource_altai",
    "lif_delta",
    "lif_current",
];

/// The ranges from which a field is drawn, in any model that has it.
const RANGES: &[(&str, f64, f64)] = &[
    ("potential_decay", 0.5, 0.95),
    ("threshold_decay", 0.5, 0.9),
    ("threshold_increment", 0.0, 1.0),
    ("postsynaptic_trace_decay", 0.5, 0.9),
    ("postsynaptic_trace_increment", 0.0, 1.0),
    ("inhibitory_conductance_decay", 0.1, 0.6),
    ("reflexive_weight", 0.0, 1.0),
    ("bursting_period", 0.0, 3.0),
    ("absolute_refractory_period", 0.0, 3.0),
    ("activation_threshold", 1.0, 4.0),
    ("negative_activation_threshold", 2.0, 6.0),
    ("potential_leak", -1.0, 1.0),
    ("is_diff", 0.0, 1.0),
    ("is_reset", 0.0, 1.0),
    ("saturate", 0.0, 1.0),
    ("leak_coefficient", 0.5, 1.0),
    ("refract_period", 0.0, 3.0),
    ("tau_membrane", 1.0, 2.0),
    ("tau_excitatory", 0.3, 0.8),
    ("threshold", 1.0, 3.0),
    ("refractory_period", 0.0, 0.3),
    ("d_h", -0.1, 0.1),
    ("isi_max", 2.0, 6.0),
    ("stability_change_parameter", 0.0, 0.3),
    ("stability_change_at_isi", 0.0, 0.02),
    ("synapse_sum_threshold_coefficient", 0.0, 0.1),
    ("synaptic_resource_threshold", 1.1, 2.0),
    ("dopamine_plasticity_time", 1.0, 6.0),
    ("resource_drain_coefficient", 1.0, 4.0),
];

/// A network that the oracle can run. With `lean`, so can the lean kernels.
fn random_network(seed: u64, lean: bool) -> Network {
    let (mut network, rng) = (Network::new(seed), &mut StdRng::seed_from_u64(seed));
    network.semantics = *[Semantics::Knp, Semantics::Corrected].choose(rng).unwrap();
    network.stop_learning_at = rng.random_bool(0.3).then(|| rng.random_range(0..STEPS));
    let spikes = (0..STEPS).map(|_| (0..12).filter(|_| rng.random_bool(0.25)).collect());
    network.add_input("x", 12).spikes = spikes.collect();
    let names = &["a", "b", "c"][..rng.random_range(1..=3)];
    for name in names {
        let model = ModelInfo::named(if lean { LEAN } else { ALL }.choose(rng).unwrap()).unwrap();
        let population = network.add_population(name, model.name, rng.random_range(1..70));
        for &(name, min, max) in
            RANGES.iter().filter(|range| model.fields.iter().any(|field| field.name == range.0))
        {
            let each = !lean && rng.random_bool(0.4);
            if each {
                population.set(name, Distribution::uniform(min, max))
            } else {
                population.set(name, max)
            };
        }
    }
    let (shortest, rules) = (rng.random_range(1..6), rng.random_range(0..4));
    for number in 0..names.len() + rng.random_range(0..5) {
        let post = names[number % names.len()];
        let pre = if number < names.len() {
            "x"
        } else {
            [names.choose(rng).unwrap(), "x"].choose(rng).copied().unwrap()
        };
        let (population, degree) = (network.population(post).unwrap(), rng.random_range(1..6));
        let (accepts, size) = (population.model_info().unwrap().accepts, population.size);
        let connectors = [
            Connector::FixedInDegree(degree),
            Connector::FixedOutDegree(degree),
            Connector::FixedTotal((degree * size).into()),
            Connector::FixedProbability(0.1),
        ];
        let mut projection = network.connect(pre, post, *connectors.choose(rng).unwrap()).clone();
        let len = network.pairs(&projection).unwrap().len();
        let output = if number < names.len() { 0 } else { *accepts.choose(rng).unwrap() as i32 };
        let (min, max) = [(0.0, 2.0), (0.0, 1.0), (0.0, 0.4), (-0.3, 0.4), (-5.0, 9.0)][output as usize];
        projection.set("output_type", output).set("weight", Distribution::uniform(min, max));
        projection.set(
            "delay",
            Distribution::uniform(shortest.into(), f64::from(shortest + rng.random_range(0..9))),
        );
        if output == 0 && rng.random_bool(0.3) {
            projection.set(
                "output_type",
                (0..len).map(|_| *accepts.choose(rng).unwrap() as i32 % 4).collect::<Vec<_>>(),
            );
        }
        let may_learn = u32::from(!lean && output < 2);
        match rules & (rng.random_range(0..3) * may_learn) {
            1 => {
                projection
                    .learn(Rule::Resource)
                    .set("w_min", -0.1)
                    .set("w_max", Distribution::uniform(2.0, 3.0));
                projection.set("synaptic_resource", Distribution::uniform(0.0, 3.0)).set("d_u", 0.004);
                projection.set("dopamine_plasticity_period", Distribution::uniform(0.0, 6.0));
            }
            2 => {
                projection
                    .learn(Rule::Trace)
                    .set("w_max", 2.0)
                    .set("learning_rate", 0.05)
                    .set("asymmetry", 1.2);
                projection.set("tau_plus", Distribution::uniform(0.3, 1.0)).set("tau_minus", 0.6);
            }
            _ => {}
        }
        projection.locked |= rng.random_bool(0.15);
        *network.projections.last_mut().unwrap() = projection;
    }
    network
}

/// Also what the oracle lacks: drives, the other models and, unless `lean`, probes, handlers and additive STDP.
pub fn rich_network(seed: u64, lean: bool) -> Network {
    let mut network = random_network(seed, lean);
    network.add_population("noise", "poisson", 20).set("rate", 800.0);
    network.add_population("driven", "izhikevich", 45);
    network.add_population("shunted", "lif_conductance", 33);
    network.add_poisson_drive("driven", 70_000.0, 1.0);
    network.add_constant_drive("shunted", 0.2);
    network.connect("noise", "shunted", Connector::AllToAll).set("weight", 0.3).set("delay", 4);
    network.connect("driven", "a", Connector::FixedInDegree(3)).set("weight", 0.5).set("delay", 6);
    if lean {
        if seed % 2 == 1 {
            network
                .connect("noise", "a", Connector::FixedInDegree(4))
                .learn(Rule::Trace)
                .set("weight", 0.3)
                .set("delay", 3);
        }
        return network;
    }
    network.add_poisson_drive("driven", Distribution::uniform(0.0, 20_000.0), Distribution::normal(0.2, 0.1));
    // This cannot share 32 bits with the drives.
    network.connect("x", "driven", Connector::FixedInDegree(2)).set("weight", 1e-7).set("delay", 5);
    network.add_probe("a", "potential").every = 6;
    network.add_probe("driven", "recovery").every = 9;
    if seed.is_multiple_of(2) {
        network.add_handler("few", HandlerKind::KWtaPerGroup { k: 1, borders: vec![10, 30] }, &["driven"]);
        network.add_handler("busy", HandlerKind::GroupWta { k: 2, borders: vec![3, 6, 9] }, &["x"]);
        network.add_handler("both", HandlerKind::Union, &["few", "busy"]);
        network.connect("both", "a", Connector::FixedOutDegree(2)).set("weight", 0.5);
        network.semantics = Semantics::Knp;
        let additive = network.connect("x", "a", Connector::FixedInDegree(2)).learn(Rule::Additive);
        additive.set("tau_plus", 1.5).set("tau_minus", 1.0).set("weight", 0.1);
        additive.stdp_sources =
            [("x".into(), StdpSource::StdpAndSpike), ("a".into(), StdpSource::StdpOnly)].into();
    }
    network
}

fn check_field(ours: Vec<f64>, oracle: &[&Fields], field: &str) -> Result<(), TestCaseError> {
    for (i, (a, fields)) in ours.into_iter().zip(oracle).enumerate() {
        let b = fields[field];
        prop_assert!((a - b).abs() <= 2e-4 + 1e-5 * b.abs(), "{field}[{i}] is {a}, and the oracle has {b}");
    }
    Ok(())
}

fn check_against_oracle(network: &Network, device: &Device) -> Result<(), TestCaseError> {
    let oracle = Oracle::run(network, STEPS);
    prop_assume!(oracle.margin > 2e-5, "a threshold is within rounding");
    let mut simulation = Simulation::with_partitions(network.clone(), device, 2).unwrap();
    simulation.run(STEPS).unwrap();
    for ((population, neurons), expected) in
        network.populations.iter().zip(&oracle.neurons).zip(&oracle.spikes)
    {
        let spikes = simulation.recording().spikes(&population.name).unwrap();
        prop_assert_eq!(
            &spikes.steps.iter().copied().zip(spikes.neurons.clone()).collect::<Vec<_>>(),
            expected
        );
        for field in population.model_info().unwrap().fields.iter().filter(|field| field.is_state) {
            let ours = simulation.neuron_values(&population.name, field.name).unwrap().to_f64();
            check_field(ours, &neurons.iter().collect::<Vec<_>>(), field.name)?;
        }
    }
    for (projection, synapses) in network.projections.iter().zip(&oracle.synapses) {
        let fields = projection.rule.fields().iter();
        for field in fields.filter(|field| field.is_state && field.name != "transmitted_at_zero") {
            let ours = simulation.synapse_values(&projection.name, field.name).unwrap().to_f64();
            check_field(
                ours,
                &synapses.iter().map(|synapse| &synapse.fields).collect::<Vec<_>>(),
                field.name,
            )?;
        }
    }
    Ok(())
}

fn cases(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, max_shrink_iters: 0, ..Default::default() }
}

proptest! {
    #![proptest_config(cases(100))]

    #[test]
    fn the_cpu_follows_the_oracle(seed: u64) {
        check_against_oracle(&random_network(seed, false), &Device::Cpu)?;
    }
}

proptest! {
    #![proptest_config(cases(16))]

    #[test]
    fn the_kernels_follow_the_oracle(seed: u64, lean: bool) {
        check_against_oracle(&random_network(seed, lean), &Device::Gpu(Gpu::emulated(seed)))?;
    }

    #[test]
    fn threads_and_the_lengths_of_runs_change_nothing(seed: u64, lean: bool, first in 0..STEPS) {
        let network = rich_network(seed, lean);
        let mut split = on_threads(3, || Simulation::with_partitions(network.clone(), &Device::Cpu, 3).unwrap());
        split.run(first).unwrap();
        (first..STEPS).for_each(|_| split.step().unwrap());
        assert_same(&split, &run(&network, &Device::Cpu, STEPS));
    }
}

fn check_gpu_equals_cpu(gpu: &Gpu, seeds: std::ops::Range<u64>, steps: u64) {
    let mut paths = std::collections::BTreeSet::new();
    for (seed, lean) in seeds.flat_map(|seed| [(seed, false), (seed, true)]) {
        let network = rich_network(seed, lean);
        let expected = run(&network, &Device::Cpu, steps);
        assert!(
            (expected.summary().wide_sums == 0) == lean
                && expected.recording().spikes("driven").unwrap().total() > 0
        );
        let roomy = (Device::Gpu(gpu.clone()), 1 + 2 * (seed % 2));
        for (device, partitions) in [roomy, (cramped(gpu, 0), 3 - seed % 3), (cramped(gpu, 1500), 2)] {
            let mut simulation =
                Simulation::with_partitions(network.clone(), &device, partitions as u32).unwrap();
            simulation.run(steps).unwrap();
            assert_same(&simulation, &expected);
            let summary = simulation.summary();
            paths.insert((lean, summary.on_chip, summary.queued));
        }
    }
    assert_eq!(paths.len(), 6, "{paths:?}");
}

/// Reaches all five step kernels, in one block and in several.
fn small_networks_equal_the_cpu(gpu: &Gpu) {
    check_gpu_equals_cpu(gpu, 0..2, 20)
}

fn networks_equal_the_cpu(gpu: &Gpu) {
    check_gpu_equals_cpu(gpu, 2..if gpu.info().ordinal.is_some() { 40 } else { 8 }, STEPS)
}

fn a_resumed_run_equals_the_unbroken_one(gpu: &Gpu) {
    let folder = tempfile::tempdir().unwrap();
    for seed in 10..22 {
        let (network, path) = (rich_network(seed, false), folder.path().join("state"));
        let mut simulation = Simulation::new(network.clone(), &Device::Cpu).unwrap();
        for (steps, device) in [(1, Device::Cpu), (seed, Device::Gpu(gpu.clone())), (9, Device::Cpu)] {
            simulation.run(steps).unwrap();
            simulation.checkpoint().unwrap().save(&path).unwrap();
            simulation = Simulation::resume(Checkpoint::load(&path).unwrap(), &device).unwrap();
        }
        simulation.run(STEPS - simulation.steps()).unwrap();
        assert_same(&simulation, &run(&network, &Device::Cpu, STEPS));
    }
}

test_on_gpus!(small_networks_equal_the_cpu, networks_equal_the_cpu, a_resumed_run_equals_the_unbroken_one);

#[test]
#[ignore = "needs a GPU"]
fn the_standard_networks_on_cuda_equal_the_cpu() {
    let gpu = Gpu::open(0).expect("a GPU");
    let (pixels, labels) = benchmarks::mnist::generated(100, 1);
    let mnist = benchmarks::mnist::network(pixels, &labels[..80], Semantics::Knp, 1);
    for network in [benchmarks::cuba(1), benchmarks::coba(1), benchmarks::brunel_stdp(1), mnist] {
        let expected = run(&network, &Device::Cpu, 1500);
        assert_same(&run(&network, &Device::Gpu(gpu.clone()), 1500), &expected);
    }
}
