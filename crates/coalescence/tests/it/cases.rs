//! Models and checks that several tests share.

use std::path::Path;

use proptest::test_runner::{Config as Cases, RngSeed, TestRunner};
use quadriga_coalescence::config::Config;
use quadriga_coalescence::*;

pub const BOTH: [Algorithm; 2] = [Algorithm::Auto, Algorithm::INDEPENDENT];

pub fn runner(cases: u32) -> TestRunner {
    TestRunner::new(Cases {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 20,
        ..Cases::default()
    })
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: Result<T>, words: &[&str]) {
    let error = result.unwrap_err();
    assert!(
        error.is_bad_input() && words.iter().all(|word| error.to_string().contains(word)),
        "expected {words:?} in: {error}"
    );
}

pub fn model(scenario: &str, percentage: f64) -> Model {
    model_in(Path::new(""), scenario, percentage)
}

pub fn model_in(folder: &Path, scenario: &str, percentage: f64) -> Model {
    let text = format!("(speciation: 1.0, sample: Sample(percentage: {percentage}), scenario: {scenario})");
    Config::parse(&text, folder).unwrap().model().unwrap()
}

pub fn raster(width: u32, height: u32, value: impl Fn(u32, u32) -> f64) -> Raster {
    Raster::new(width, height, (0..width * height).map(|cell| value(cell % width, cell / width)).collect())
        .unwrap()
}

/// A ring of cells with uneven demes, which disperse more one way than the other.
pub fn ring(cells: u32, deme: u32, weight: f64, turnover: Turnover) -> Scenario {
    let row = |cell| {
        [
            (cell, cell, 1.0),
            (cell, (cell + 1) % cells, weight),
            (cell, (cell + cells - 1) % cells, weight / 3.0),
        ]
    };
    let dispersal = Matrix::new(cells, (0..cells).flat_map(row).collect()).unwrap();
    Scenario::SpatiallyExplicit {
        habitat: raster(cells, 1, |x, _| f64::from(deme * (1 + x % 3))),
        dispersal,
        turnover,
        mode: MapMode::Strict,
    }
}

pub fn uneven(cells: u32, scale: f64) -> Turnover {
    Turnover::Map(raster(cells, 1, |x, _| scale * (0.1 + 0.3 * f64::from(x % 4))))
}

pub const KINDS: usize = 12;

/// A model of each kind, with some `size` squared individuals.
pub fn assorted(kind: usize, size: u32) -> Model {
    let plane = |kernel: &str| {
        model(
            &format!(
                "AlmostInfinite(sample: Circle(centre: (x: 2, y: 4294967295), radius: {}), dispersal: {kernel})",
                size / 2
            ),
            1.0,
        )
    };
    let density = || raster(size, size, |x, y| f64::from((x + 2 * y + 1) % 4));
    let whole = |scenario| Model::new(scenario, &Sampling::ALL).unwrap();
    match kind {
        0 => model(&format!("NonSpatial(area: ({size}, {size}), deme: 4)"), 0.6),
        1 => model(
            &format!(
                "SpatiallyImplicit(local_area: ({size}, 2), local_deme: {size}, meta_area: (9, 9), meta_deme: 5, migration: 0.02)"
            ),
            1.0,
        ),
        2 => plane("Normal(sigma: 1.5)"),
        3 => plane("Normal(sigma: 0.2)"),
        4 => plane("Clark2Dt(shape_u: 0.1, tail_p: 0.4)"),
        5 => plane("NormUniform(sigma: 1.0, m_prob: 0.1, cutoff: 20.0)"),
        6 => model(
            &format!(
                "WrappingNoise(seed: -3, coverage: 0.8, scale: 0.2, persistence: 0.5, octaves: 2, sigma: 1.0, \
                 sample: Rectangle(origin: (x: 4294967290, y: 7), width: {}, height: {size}))",
                size + 8
            ),
            1.0,
        ),
        7 => whole(ring(size + 2, size, 1.0, uneven(size + 2, 1.0))),
        8 => whole(ring(size + 2, size, 0.01, Turnover::Uniform(0.5))),
        9 => whole(Scenario::Raster {
            density: density(),
            deme: 1.0,
            dispersal: Kernel::Normal { sigma: 1.0 },
            edges: Edges::Closed,
        }),
        11 => whole(Scenario::Raster {
            density: density(),
            deme: 2.0,
            dispersal: Kernel::Normal { sigma: 0.18 },
            edges: Edges::Infinite,
        }),
        _ => whole(Scenario::Raster {
            density: density(),
            deme: 1.5,
            dispersal: Kernel::FatTail { sigma: 1.0, tau: 2.0 },
            edges: Edges::Infinite,
        }),
    }
}

/// A mean with its standard error.
#[derive(Clone, Copy, Debug)]
pub struct Estimate(pub f64, pub f64);

impl Estimate {
    pub fn of(values: impl IntoIterator<Item = u64>) -> Self {
        let values: Vec<f64> = values.into_iter().map(|value| value as f64).collect();
        let (count, mean) = (values.len() as f64, values.iter().sum::<f64>() / values.len() as f64);
        Self(
            mean,
            (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count * (count - 1.0))).sqrt(),
        )
    }

    /// Agrees within four standard errors, and is sharp enough that a bias of 1% would be four of its own.
    #[track_caller]
    pub fn assert_is(self, expected: Self, what: impl std::fmt::Debug) {
        assert!(
            (self.0 - expected.0).abs() <= 4.0 * self.1.hypot(expected.1),
            "{what:?}: {self:?} is not {expected:?}"
        );
        assert!(4.0 * self.1 <= 0.01 * self.0, "{what:?}: {self:?} is too vague");
    }
}

/// `runs` replicates on the CPU, and ten times as many on a GPU.
pub fn summaries(
    device: &Device,
    model: &Model,
    parameters: Parameters,
    algorithm: Algorithm,
    runs: u64,
) -> Vec<Summary> {
    let runs: Vec<_> =
        parameters.replicates(if matches!(device, Device::Cpu) { runs } else { 10 * runs }).collect();
    let outcomes = Engine::new(device).unwrap().batch(
        model,
        &runs,
        &Options { algorithm, keep: Keep::Richness },
        Progress::NONE,
    );
    outcomes.unwrap().into_iter().map(|outcome| outcome.summary).collect()
}

pub fn richness(
    device: &Device,
    model: &Model,
    parameters: Parameters,
    algorithm: Algorithm,
    runs: u64,
) -> Estimate {
    Estimate::of(summaries(device, model, parameters, algorithm, runs).iter().map(|summary| summary.richness))
}

/// Statistics are too slow for the emulator, which the parity tests hold to the CPU instead.
macro_rules! test_on_hardware {
    ($($name:ident),+) => {$(
        mod $name {
            use quadriga_device::{Device, Gpu};

            #[test]
            fn cpu() {
                super::$name(&Device::Cpu)
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn cuda() {
                super::$name(&Device::Gpu(Gpu::open(0).expect("a GPU")))
            }
        }
    )+};
}
pub(crate) use test_on_hardware;
