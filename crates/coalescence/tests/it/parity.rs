//! A seed fixes the result, whatever the device, the threads, the batch and the pauses.

use std::cell::RefCell;
use std::ops::ControlFlow;

use proptest::prelude::*;
use quadriga_coalescence::*;
use quadriga_device::{Gpu, Limits};

use crate::cases::*;

fn on_cpu(model: &Model, parameters: &Parameters, options: &Options) -> Outcome {
    Engine::new(&Device::Cpu).unwrap().run(model, parameters, options).unwrap()
}

/// The work of `Independent`, and when it notices a coalescence, depend on its levels.
#[track_caller]
fn assert_same(found: &Outcome, expected: &Outcome, algorithm: Algorithm) {
    assert_eq!(found.species, expected.species);
    if algorithm == Algorithm::Auto {
        assert_eq!(found, expected);
    }
    assert_eq!(Summary { steps: 0, ..found.summary }, Summary { steps: 0, ..expected.summary });
}

fn a_gpu_gives_the_cpus_species(gpu: &Gpu) {
    let device = Device::Gpu(gpu.clone());
    let (cases, size, rarity) = if gpu.is_emulated() { (2, 14, 2.0) } else { (5, 90, 3.0) };
    let engine = RefCell::new(Engine::new(&device).unwrap());
    let mut runner = runner(cases * KINDS as u32);
    let kinds = RefCell::new((0..KINDS).cycle());
    let check = |(seed, size, rarity, is_protracted, keeps_all): (u64, u32, f64, bool, bool)| {
        let model = assorted(kinds.borrow_mut().next().unwrap_or(0), size);
        let protracted =
            is_protracted.then_some(Protracted { min_speciation_gen: 3.0, max_speciation_gen: Some(300.0) });
        let parameters = Parameters { protracted, ..Parameters::new(0.1f64.powf(rarity), seed) };
        for algorithm in BOTH {
            let options =
                Options { algorithm, keep: if keeps_all { Keep::Genealogy } else { Keep::Species } };
            assert_same(
                &engine.borrow_mut().run(&model, &parameters, &options)?,
                &on_cpu(&model, &parameters, &options),
                algorithm,
            );
        }
        Ok(())
    };
    runner
        .run(&(any::<u64>(), 1u32..size, 0.5..rarity, proptest::bool::weighted(0.2), any::<bool>()), check)
        .unwrap();
}

fn bounded_speciation_with_skipping_gives_the_cpus_times(gpu: &Gpu) {
    let protracted = Some(Protracted { min_speciation_gen: 3e3, max_speciation_gen: Some(9e3) });
    let (model, parameters) = (assorted(3, 10), Parameters { protracted, ..Parameters::new(1e-4, 1) });
    let options = Options { algorithm: Algorithm::Auto, keep: Keep::Genealogy };
    let found = Engine::new(&Device::Gpu(gpu.clone())).unwrap().run(&model, &parameters, &options).unwrap();
    assert_same(&found, &on_cpu(&model, &parameters, &options), Algorithm::Auto);
}

/// Long enough for chunked windows and for the last lineage to retire.
fn small_runs_reach_every_kernel(gpu: &Gpu) {
    let mut engine = Engine::new(&Device::Gpu(gpu.clone())).unwrap();
    let crowd = if gpu.is_emulated() { 12 } else { 72 };
    let long = [(0, 6, 1e-6), (1, 5, 1e-4), (2, 6, 1e-3), (5, 4, 3e-3), (7, 3, 1e-2), (9, 5, 1e-5)]
        .map(|case| (case, Algorithm::Auto));
    let wide = [(0, crowd, 0.3), (2, crowd, 0.3), (4, crowd, 0.5), (6, 4, 0.2)]
        .map(|case| (case, Algorithm::INDEPENDENT));
    for ((kind, size, nu), algorithm) in long.into_iter().chain(wide) {
        let (model, parameters, options) =
            (assorted(kind, size), Parameters::new(nu, 3), Options { algorithm, keep: Keep::Species });
        assert_same(
            &engine.run(&model, &parameters, &options).unwrap(),
            &on_cpu(&model, &parameters, &options),
            algorithm,
        );
    }
}

fn small_runs_give_the_cpus_events(gpu: &Gpu) {
    #[derive(Default, Debug, PartialEq)]
    struct Everything(Interest, Vec<(Event, Option<u64>)>);

    impl Sink for Everything {
        fn interest(&self) -> Interest {
            self.0
        }

        fn event(&mut self, event: &Event) -> Result<()> {
            self.1.push((*event, None));
            Ok(())
        }

        fn coalescence(&mut self, event: &Event, parent: u64) -> Result<()> {
            self.1.push((*event, Some(parent)));
            Ok(())
        }
    }

    // With little memory there is little room for events, so rounds overflow and are repeated.
    let cramped = gpu.with_limits(Limits { memory_bytes: 1 << 20, ..*gpu.limits() });
    let gpu = if gpu.is_emulated() { &cramped } else { gpu };
    for (kind, dispersals, duplicates) in
        [(0, true, false), (2, false, false), (7, true, true), (0, true, true)]
    {
        let [found, expected] = [Device::Gpu(gpu.clone()), Device::Cpu].map(|device| {
            let (mut sink, options) = (
                Everything(Interest { dispersals, duplicates }, vec![]),
                Options { algorithm: Algorithm::INDEPENDENT, keep: Keep::Richness },
            );
            let control = Control { sink: Some(&mut sink), ..Control::default() };
            Engine::new(&device)
                .unwrap()
                .run_with(&assorted(kind, 16), &Parameters::new(0.05, 9), &options, control)
                .unwrap();
            sink
        });
        assert!(
            found == expected && found.1.is_sorted_by(|a, b| a.0.time <= b.0.time) && !found.1.is_empty(),
            "{kind}"
        );
    }
}

/// Lineages on one diagonal, listed for a small region, all fall into one bucket until the hash is changed.
fn a_list_that_defeats_the_hash_still_runs(gpu: &Gpu) {
    let lineages = (0..2100).map(|at| Lineage {
        reference: at.into(),
        time: 0.0,
        slot: Slot { x: 5000 - at, y: at, i: 0 },
    });
    let still = model("AlmostInfinite(sample: Circle(radius: 0), dispersal: Normal(sigma: 0.0))", 1.0);
    let model = still.resampled(&Sampling::List(lineages.collect())).unwrap();
    let outcome = Engine::new(&Device::Gpu(gpu.clone())).unwrap().run(
        &model,
        &Parameters::new(0.5, 1),
        &Options::default(),
    );
    assert_eq!(outcome.unwrap().summary.richness, 2100);
}

fn a_sample_too_large_says_what_it_needs(gpu: &Gpu) {
    let small = Device::Gpu(gpu.with_limits(Limits { memory_bytes: 1 << 30, ..*gpu.limits() }));
    let error = Engine::new(&small).unwrap().run(
        &model("NonSpatial(area: (10000, 1000), deme: 1)", 1.0),
        &Parameters::new(0.1, 1),
        &Options::default(),
    );
    assert!(
        matches!(error, Err(Error::TooLarge { wanted: 1_200_000_000..1_280_000_000, memory: "GPU", .. })),
        "{error:?}"
    );
}

quadriga_device::test_on_gpus!(
    a_gpu_gives_the_cpus_species,
    small_runs_reach_every_kernel,
    small_runs_give_the_cpus_events,
    a_list_that_defeats_the_hash_still_runs,
    bounded_speciation_with_skipping_gives_the_cpus_times,
    a_sample_too_large_says_what_it_needs
);

fn a_batch_gives_what_its_runs_give_alone(device: &Device) {
    let mut engine = Engine::new(device).unwrap();
    for (kind, rarest) in [(0, 1e-5), (2, 3e-3), (8, 1e-2), (9, 1e-4)] {
        let model = assorted(kind, 5);
        for algorithm in BOTH {
            let rates = if algorithm == Algorithm::Auto { [0.5, rarest, 0.02] } else { [0.5, 0.02, 0.1] };
            let sigma = |at: u64| [2, 9].contains(&kind).then_some([0.2, 1.0, 3.0][at as usize / 3]);
            let runs: Vec<_> = (0..9)
                .map(|at| Parameters { sigma: sigma(at), ..Parameters::new(rates[at as usize % 3], at / 2) })
                .collect();
            let options =
                Options { algorithm, keep: if kind == 2 { Keep::Genealogy } else { Keep::Species } };
            let outcomes = engine.batch(&model, &runs, &options, Progress::NONE).unwrap();
            assert_eq!(outcomes.len(), runs.len());
            outcomes
                .iter()
                .zip(&runs)
                .for_each(|(outcome, run)| assert_same(outcome, &on_cpu(&model, run, &options), algorithm));
        }
    }
}

fn a_resumed_run_is_the_unbroken_one(device: &Device) {
    let (mut engine, mut other) = (Engine::new(device).unwrap(), Engine::new(&Device::Cpu).unwrap());
    let cancel = |_: quadriga_common::Update| ControlFlow::Break(());
    for (kind, algorithm) in
        [1, 3, 7, 8, 10, 11].into_iter().flat_map(|kind| BOTH.map(|algorithm| (kind, algorithm)))
    {
        let (model, parameters, options) =
            (assorted(kind, 8), Parameters::new(0.03, 5), Options { algorithm, keep: Keep::Genealogy });
        let unbroken = on_cpu(&model, &parameters, &options);
        let paused = engine
            .run_with(
                &model,
                &parameters,
                &options,
                Control { pause_before: Some(7.3), ..Control::default() },
            )
            .unwrap();
        let Summary { finished, last_time, lineages_left, richness, .. } = paused.summary;
        assert_eq!((finished, last_time, lineages_left), (false, 7.3, paused.lineages.len() as u64));
        if algorithm != Algorithm::Auto {
            let rest = engine
                .run(&model.resampled(&Sampling::List(paused.lineages)).unwrap(), &parameters, &options)
                .unwrap()
                .summary;
            assert_eq!(
                (richness + rest.richness, rest.last_time),
                (unbroken.summary.richness, unbroken.summary.last_time)
            );
        }
        let control =
            Control { resume: paused.checkpoint, progress: Progress::new(&cancel), ..Control::default() };
        let mut outcome = other.run_with(&model, &parameters, &options, control).unwrap();
        if let Some(checkpoint) = outcome.checkpoint {
            let wrong = engine.run_with(
                &model,
                &Parameters::new(0.03, 6),
                &options,
                Control { resume: Some(checkpoint.clone()), ..Control::default() },
            );
            assert!(wrong.unwrap_err().to_string().contains("another seed"));
            outcome = engine
                .run_with(
                    &model,
                    &parameters,
                    &options,
                    Control { resume: Some(checkpoint), ..Control::default() },
                )
                .unwrap();
        }
        assert_same(&outcome, &unbroken, algorithm);
    }
}

fn the_last_lineage_waits_at_a_pause(device: &Device) {
    let (model, parameters, options) = (assorted(0, 3), Parameters::new(1e-8, 1), Options::default());
    let mut engine = Engine::new(device).unwrap();
    let paused = engine
        .run_with(&model, &parameters, &options, Control { pause_before: Some(1e5), ..Control::default() })
        .unwrap();
    assert_eq!((paused.summary.lineages_left, paused.summary.last_time), (1, 1e5));
    let resumed = engine.run_with(
        &model,
        &parameters,
        &options,
        Control { resume: paused.checkpoint, ..Control::default() },
    );
    assert_eq!(resumed.unwrap(), on_cpu(&model, &parameters, &options));
}

quadriga_device::test_on_devices!(
    the_last_lineage_waits_at_a_pause,
    a_batch_gives_what_its_runs_give_alone,
    a_resumed_run_is_the_unbroken_one
);

#[test]
fn threads_change_nothing() {
    for (kind, algorithm) in [0, 2, 7].into_iter().flat_map(|kind| BOTH.map(|algorithm| (kind, algorithm))) {
        let (model, options) = (assorted(kind, 120), Options { algorithm, keep: Keep::Genealogy });
        let [one, five] = [1, 5].map(|threads| {
            rayon::ThreadPoolBuilder::new()
                .num_threads(threads)
                .build()
                .unwrap()
                .install(|| on_cpu(&model, &Parameters::new(0.01, 2), &options))
        });
        assert_same(&one, &five, algorithm);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn large_runs_give_the_cpus_species_cuda() {
    let mut engine = Engine::new(&Device::Gpu(Gpu::open(0).unwrap())).unwrap();
    for (kind, algorithm) in [0, 2, 9].into_iter().flat_map(|kind| BOTH.map(|algorithm| (kind, algorithm))) {
        let (model, parameters, options) =
            (assorted(kind, 700), Parameters::new(1e-3, 4), Options { algorithm, keep: Keep::Species });
        assert!(
            engine.run(&model, &parameters, &options).unwrap().species
                == on_cpu(&model, &parameters, &options).species,
            "{kind}"
        );
    }
}
