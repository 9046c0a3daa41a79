//! Both algorithms against what theory says.

use std::f64::consts::{PI, SQRT_2, TAU};

use quadriga_coalescence::*;

use crate::cases::*;

fn ewens(community: f64, sampled: u64, nu: f64) -> (f64, f64) {
    let theta = nu * community / (1.0 - nu);
    (0..sampled)
        .map(|i| theta / (theta + i as f64))
        .fold((0.0, 0.0), |(mean, variance), p| (mean + p, variance + p * (1.0 - p)))
}

fn richness_follows_ewens(device: &Device) {
    let (model, runs) = (model("NonSpatial(area: (10, 5), deme: 4)", 0.3), 6000);
    let (mean, variance) = ewens(200.0, model.individuals(), 0.05);
    for algorithm in BOTH {
        let summaries = summaries(device, &model, Parameters::new(0.05, 1), algorithm, runs);
        let estimate = Estimate::of(summaries.iter().map(|run| run.richness));
        estimate.assert_is(Estimate(mean, 0.0), algorithm);
        assert!((estimate.1.powi(2) * summaries.len() as f64 / variance - 1.0).abs() < 0.08);
        if algorithm == Algorithm::Auto {
            let steps = Estimate::of(summaries.iter().map(|run| run.steps));
            assert!((steps.0 - mean / 0.05).abs() < 4.0 * steps.1, "{steps:?}");
        }
    }
}

fn spatially_implicit_follows_its_recursion(device: &Device) {
    let (local, meta, m, nu) = (40usize, 100.0, 0.1, 0.05);
    let mut f = vec![vec![0.0; local + 2]; local + 1];
    for (k, j) in (0..=local).flat_map(|k| (0..=local - k).map(move |j| (k, j))).skip(1) {
        let (kf, jf) = (k as f64, j as f64);
        let (a, b) =
            (kf * m * (1.0 - jf / meta), kf * m * jf / meta + kf * (1.0 - m) * (kf - 1.0) / local as f64);
        let c = jf * nu + jf * (1.0 - nu) * (jf - 1.0) / meta;
        let (fewer, same) = (&f[k.saturating_sub(1)], &f[k]);
        f[k][j] = (a * fewer[j + 1] + b * fewer[j] + c * same[j.saturating_sub(1)] + jf * nu) / (a + b + c);
    }
    let model = model(
        "SpatiallyImplicit(local_area: (2, 1), local_deme: 20, meta_area: (5, 5), meta_deme: 4, migration: 0.1)",
        1.0,
    );
    for algorithm in BOTH {
        richness(device, &model, Parameters::new(nu, 1), algorithm, 15_000)
            .assert_is(Estimate(f[local][0], 0.0), algorithm);
    }
}

/// The narrow kernel is one whose self-dispersals `Auto` skips.
fn neighbours_follow_the_lattice_green_function(device: &Device) {
    for (sigma, nu) in [(0.7, 0.05), (0.22, 0.01)] {
        let below = |x: f64| 0.5 * libm::erf(x / (sigma * SQRT_2));
        let angles = || (0..200).map(|k| TAU * f64::from(k) / 200.0);
        let transform = |angle: f64| {
            (-9..=9)
                .map(f64::from)
                .map(|d| (below(d + 0.5) - below(d - 0.5)) * (angle * d).cos())
                .sum::<f64>()
        };
        let axis: Vec<_> = angles().map(|angle| (angle, transform(angle))).collect();
        let green = |x: f64| {
            axis.iter()
                .flat_map(|a| axis.iter().map(move |b| (a.0 * x).cos() / (1.0 - (1.0 - nu) * a.1 * b.1)))
                .sum::<f64>()
        };
        let model = model(
            &format!(
                "AlmostInfinite(sample: Rectangle(origin: (x: 0, y: 0), width: 2, height: 1), dispersal: Normal(sigma: {sigma}))"
            ),
            1.0,
        );
        for algorithm in BOTH {
            richness(device, &model, Parameters::new(nu, 1), algorithm, 16_000)
                .assert_is(Estimate(2.0 - green(1.0) / green(0.0), 0.0), (sigma, algorithm));
        }
    }
}

fn a_disc_is_near_the_preston_function(device: &Device) {
    let integral = |end: f64, f: &dyn Fn(f64) -> f64| {
        (0..4000).map(|k| f((f64::from(k) + 0.5) * end / 4000.0)).sum::<f64>() * end / 4000.0
    };
    let i = |n: f64, x: f64| integral(PI, &|t| (x * t.cos()).exp() * (n * t).cos()) / PI;
    let k = |n: f64, x: f64| integral(12.0, &|t| (-x * t.cosh()).exp() * (n * t).cosh());
    let (model, nu, sigma) = (
        model("AlmostInfinite(sample: Circle(radius: 30), dispersal: Normal(sigma: 2.0))", 1.0),
        0.01f64,
        2.0,
    );
    let (area, e) = (model.individuals() as f64, nu * (1.0 / nu).ln() / (1.0 - nu));
    let a = (area / (PI * sigma * sigma)).sqrt();
    let preston = e * area
        + TAU * sigma * sigma * a * (1.0 - e) * i(1.0, a)
            / (i(0.0, a) + i(1.0, a) * k(0.0, a * e.sqrt()) / (e.sqrt() * k(1.0, a * e.sqrt())));
    for algorithm in BOTH {
        assert!(
            (richness(device, &model, Parameters::new(nu, 1), algorithm, 20).0 / preston - 1.0).abs() < 0.1
        );
    }
}

fn nobody_coalesces_without_dispersal(device: &Device) {
    let still = model("AlmostInfinite(sample: Circle(radius: 5), dispersal: Normal(sigma: 0.0))", 1.0);
    for (model, nu) in
        (0..KINDS).filter(|&kind| kind != 1).map(|kind| (assorted(kind, 6), 1.0)).chain([(still, 0.01)])
    {
        for algorithm in BOTH {
            assert_eq!(
                richness(device, &model, Parameters::new(nu, 1), algorithm, 2).0,
                model.individuals() as f64
            );
        }
    }
}

/// Each takes other ways through `Auto` than through `Independent`: skipping on maps, on noise and in Clark's kernel, and uneven turnover.
fn the_algorithms_agree(device: &Device) {
    let map = |weight, scale| Model::new(ring(5, 6, weight, uneven(5, scale)), &Sampling::ALL).unwrap();
    let clark = || {
        model(
            "AlmostInfinite(sample: Circle(radius: 4), dispersal: Clark2Dt(shape_u: 0.1, tail_p: 1.5))",
            1.0,
        )
    };
    let noise = || {
        model(
            "WrappingNoise(seed: 1, coverage: 0.8, scale: 0.3, persistence: 0.5, octaves: 1, sigma: 0.35, sample: Circle(radius: 4))",
            1.0,
        )
    };
    for (at, (auto, independent, runs)) in [
        (map(0.05, 40.0), map(0.05, 1.0), 6000),
        (map(1.0, 0.01), map(1.0, 1.0), 7000),
        (clark(), clark(), 4000),
        (noise(), noise(), 5000),
    ]
    .into_iter()
    .enumerate()
    {
        let expected = richness(device, &independent, Parameters::new(0.1, 1), Algorithm::INDEPENDENT, runs);
        richness(device, &auto, Parameters::new(0.1, 1), Algorithm::Auto, runs).assert_is(expected, at);
    }
}

/// Until the earliest speciation only coalescence happens; from the latest on, everybody speciates.
fn protracted_speciation_keeps_its_bounds(device: &Device) {
    let sampling = Sampling::Habitat { fraction: 1.0, mask: Some(raster(10, 1, |x, _| f64::from(x < 2))) };
    let pair = Model::new(Scenario::NonSpatial { area: (10, 1), deme: 1 }, &sampling);
    let (pair, nu, earliest) = (pair.unwrap(), 0.1, 6.0f64);
    let meets = (1.0 - nu) / 10.0 / (nu + (1.0 - nu) / 10.0);
    let meets_before = |time: f64| meets * (1.0 - (-(nu + (1.0 - nu) / 10.0) * time).exp());
    for (latest, later) in [(None, meets), (Some(9.0), meets_before(3.0))] {
        let parameters = Parameters {
            protracted: Some(Protracted { min_speciation_gen: earliest, max_speciation_gen: latest }),
            ..Parameters::new(nu, 1)
        };
        for algorithm in BOTH {
            richness(device, &pair, parameters, algorithm, 24_000).assert_is(
                Estimate(1.0 + (-earliest / 10.0).exp() * (1.0 - later), 0.0),
                (latest, algorithm),
            );
        }
    }
}

test_on_hardware!(
    richness_follows_ewens,
    spatially_implicit_follows_its_recursion,
    neighbours_follow_the_lattice_green_function,
    a_disc_is_near_the_preston_function,
    nobody_coalesces_without_dispersal,
    the_algorithms_agree,
    protracted_speciation_keeps_its_bounds
);

#[test]
fn distinct_events_are_richness_over_the_rate() {
    let (model, mut engine) =
        (model("NonSpatial(area: (100, 10), deme: 1)", 1.0), Engine::new(&Device::Cpu).unwrap());
    let count = |parameters: Parameters| {
        let (mut events, options) =
            (Vec::<Event>::new(), Options { algorithm: Algorithm::INDEPENDENT, keep: Keep::Richness });
        engine
            .run_with(
                &model,
                &parameters,
                &options,
                Control { sink: Some(&mut events), ..Control::default() },
            )
            .unwrap();
        events.len() as u64
    };
    Estimate::of(Parameters::new(0.2, 1).replicates(300).map(count))
        .assert_is(Estimate(ewens(1000.0, 1000, 0.2).0 / 0.2, 0.0), "events");
}

#[test]
fn further_rates_have_the_law_of_their_own_runs() {
    let narrow = model("AlmostInfinite(sample: Circle(radius: 5), dispersal: Normal(sigma: 0.25))", 1.0);
    let protracted = Some(Protracted { min_speciation_gen: 5.0, max_speciation_gen: Some(60.0) });
    let mut engine = Engine::new(&Device::Cpu).unwrap();
    for (model, protracted, runs) in
        [(narrow, None, 2500), (assorted(0, 10), protracted, 2500), (assorted(8, 4), None, 5000)]
    {
        let (rates, first) = ([0.03, 0.15, 1.0], Parameters { protracted, ..Parameters::new(0.03, 1) });
        let all: Vec<_> = first
            .replicates(runs)
            .map(|run| engine.rates(&model, &run, &rates, Progress::NONE).unwrap())
            .collect();
        for at in [1, 2] {
            let alone = richness(
                &Device::Cpu,
                &model,
                Parameters { speciation: rates[at], seed: 1 << 32, ..first },
                Algorithm::Auto,
                runs,
            );
            Estimate::of(all.iter().map(|run| run[at].summary.richness)).assert_is(alone, (protracted, at));
        }
        let [coarse, fine] = [0, 1].map(|at| &all[0][at].species);
        assert!(
            (0..fine.len()).all(|a| (0..a).all(|b| fine[a] != fine[b] || coarse[a] == coarse[b])),
            "a higher rate only splits species"
        );
    }
}

/// Lineages far from a city take other ways to it than those near it. Each way has to give the kernel times the deme.
#[test]
fn jumps_on_a_raster_follow_the_demes() {
    let (side, start) = (40, (3i32, 20i32));
    let is_city = |(x, y): (i32, i32)| (12..40).contains(&x) && (0..40).contains(&y);
    let deme = |cell| if is_city(cell) { 3000.0 } else { 1.0 };
    let density = || raster(side, side, |x, y| deme((x as i32, y as i32)));
    let mask = Some(raster(side, side, |x, y| f64::from((x as i32, y as i32) == start)));
    for (edges, shape_u, tail_p) in [(Edges::Closed, 8.0, 4.0), (Edges::Infinite, 8.0, 3.0)] {
        let chance = |(x, y): (i32, i32)| {
            let within = |k: i32| f64::from(k) / 8.0 - 0.4375;
            let square = |k: i32| {
                (f64::from(x - start.0) + within(k % 8)).powi(2)
                    + (f64::from(y - start.1) + within(k / 8)).powi(2)
            };
            (0..64).map(|k| (1.0 + square(k) / shape_u).powf(-tail_p - 1.0)).sum::<f64>()
        };
        let range = if edges == Edges::Closed { 0..40 } else { -40..80 };
        let cells = || range.clone().flat_map(|y| range.clone().map(move |x| (x, y)));
        let weight = |holds: &dyn Fn((i32, i32)) -> bool| {
            cells().filter(|&cell| holds(cell)).map(|cell| deme(cell) * chance(cell)).sum::<f64>()
        };
        let scenario = Scenario::Raster {
            density: density(),
            deme: 1.0,
            dispersal: Kernel::Clark2Dt { shape_u, tail_p },
            edges,
        };
        let model = Model::new(scenario, &Sampling::Habitat { fraction: 1.0, mask: mask.clone() }).unwrap();
        let (mut engine, runs) = (Engine::new(&Device::Cpu).unwrap(), 20_000);
        let first_target = |parameters: Parameters| {
            let (mut events, options) =
                (Vec::<Event>::new(), Options { algorithm: Algorithm::INDEPENDENT, keep: Keep::Richness });
            engine
                .run_with(
                    &model,
                    &parameters,
                    &options,
                    Control { sink: Some(&mut events), ..Control::default() },
                )
                .unwrap();
            events[0].target.map(|slot| (slot.x as i32, slot.y as i32))
        };
        let targets: Vec<_> = Parameters::new(0.3, 1).replicates(runs).filter_map(first_target).collect();
        for holds in [&is_city as &dyn Fn((i32, i32)) -> bool, &|cell| cell == start, &|cell| cell.0 >= 14] {
            let expected = targets.len() as f64 * weight(holds) / weight(&|_| true);
            let found = targets.iter().filter(|&&target| holds(target)).count() as f64;
            assert!(
                expected > 100.0 && (found - expected).abs() <= 4.0 * expected.sqrt(),
                "{edges:?}: {found} is not {expected}"
            );
        }
    }
}

/// On sparse noise many jumps start from the nearest habitat, which `Independent` only does after a million plain ones.
#[test]
fn jumps_from_isolated_cells_keep_their_law() {
    let sparse = |sigma: f64| {
        let noise = "seed: 3, coverage: 0.12, scale: 0.9, persistence: 0.5, octaves: 1";
        model(&format!("WrappingNoise({noise}, sigma: {sigma}, sample: Circle(radius: 12))"), 1.0)
    };
    let [auto, independent] =
        BOTH.map(|algorithm| richness(&Device::Cpu, &sparse(0.9), Parameters::new(0.3, 1), algorithm, 1500));
    auto.assert_is(independent, "sparse");
    assert!(
        richness(&Device::Cpu, &sparse(0.2), Parameters::new(0.01, 1), Algorithm::Auto, 2).0
            < sparse(0.2).individuals() as f64
    );
}

/// Every way of skipping self-dispersals, with and without bounds on speciation, in richness and in the time of the end.
#[test]
fn skipping_keeps_the_law() {
    let density = raster(4, 3, |x, y| f64::from((1 + x + 2 * y) % 4 * 3));
    let narrow = Scenario::Raster {
        density,
        deme: 1.0,
        dispersal: Kernel::Normal { sigma: 0.18 },
        edges: Edges::Closed,
    };
    let plane = model("AlmostInfinite(sample: Circle(radius: 4), dispersal: Normal(sigma: 0.25))", 1.0);
    let bounds = Some(Protracted { min_speciation_gen: 12.0, max_speciation_gen: Some(20.0) });
    let narrow = Model::new(narrow, &Sampling::ALL).unwrap();
    // Rare enough for most lineages to leave, and to meet beyond the edges.
    let open = Scenario::Raster {
        density: raster(3, 2, |x, _| f64::from(x)),
        deme: 4.0,
        dispersal: Kernel::Normal { sigma: 0.18 },
        edges: Edges::Infinite,
    };
    let open = Model::new(open, &Sampling::ALL).unwrap();
    for (at, (model, nu, protracted, runs)) in [
        (&narrow, 0.1, None, 4000),
        (&narrow, 0.1, bounds, 4000),
        (&plane, 0.1, bounds, 2000),
        (&open, 0.01, None, 16_000),
    ]
    .into_iter()
    .enumerate()
    {
        let [auto, independent] = BOTH.map(|algorithm| {
            summaries(
                &Device::Cpu,
                model,
                Parameters { protracted, ..Parameters::new(nu, 1) },
                algorithm,
                runs,
            )
        });
        let estimate = |runs: &[Summary], of: fn(&Summary) -> u64| Estimate::of(runs.iter().map(of));
        estimate(&auto, |run| run.richness).assert_is(estimate(&independent, |run| run.richness), at);
        let [found, expected] =
            [auto, independent].map(|runs| estimate(&runs, |run| (run.last_time * 1e3) as u64));
        assert!(
            (found.0 - expected.0).abs() < 4.0 * found.1.hypot(expected.1),
            "{at}: {found:?} is not {expected:?}"
        );
    }
}

#[test]
fn the_last_lineage_ends_when_it_should() {
    let secluded = model(
        "SpatiallyImplicit(local_area: (2, 2), local_deme: 1, meta_area: (2, 2), meta_deme: 1, migration: 1e-6)",
        1.0,
    );
    let end = |model: &Model, nu, algorithm| {
        Estimate::of(
            summaries(&Device::Cpu, model, Parameters::new(nu, 1), algorithm, 200)
                .iter()
                .map(|run| run.last_time as u64),
        )
    };
    let found = end(&secluded, 0.1, Algorithm::Auto);
    assert!((found.0 - 2e6).abs() < 4.0 * found.1, "{found:?}");

    let turnover = Turnover::Map(raster(3, 1, |x, _| if x == 0 { 30.0 } else { 1.0 }));
    let uneven = Model::new(ring(3, 1, 1.0, turnover), &Sampling::ALL).unwrap();
    let [found, expected] = [Algorithm::Auto, Algorithm::Independent { delta_t: 0.3 }]
        .map(|algorithm| end(&uneven, 1e-3, algorithm));
    assert!((found.0 - expected.0).abs() < 4.0 * found.1.hypot(expected.1), "{found:?} is not {expected:?}");
}

#[test]
fn the_last_lineage_is_not_waited_for() {
    for model in [assorted(0, 4), assorted(8, 2), assorted(9, 3)] {
        let runs = summaries(&Device::Cpu, &model, Parameters::new(1e-10, 1), Algorithm::Auto, 50);
        assert!(runs.iter().all(|run| run.richness == 1 && run.finished));
        assert!((1e10..4e10).contains(&Estimate::of(runs.iter().map(|run| run.last_time as u64)).0));
    }
}

#[test]
fn a_bare_list_resumes_auto_in_law() {
    let (model, mut engine) =
        (model("NonSpatial(area: (10, 5), deme: 4)", 1.0), Engine::new(&Device::Cpu).unwrap());
    let halves = |first: Parameters| {
        let paused = engine
            .run_with(
                &model,
                &first,
                &Options::default(),
                Control { pause_before: Some(3.0), ..Control::default() },
            )
            .unwrap();
        let rest = model.resampled(&Sampling::List(paused.lineages)).unwrap();
        paused.summary.richness + engine.run(&rest, &first, &Options::default()).unwrap().summary.richness
    };
    Estimate::of(Parameters::new(0.05, 1).replicates(6000).map(halves))
        .assert_is(Estimate(ewens(200.0, 200, 0.05).0, 0.0), "resumed");
}
