//! What the tests share.

use std::fmt::Debug;
use std::ops::Range;

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use quadriga_device::{Device, Limits};
use quadriga_sbs::{Draw, Engine, Layer, Result, Tensor, TensorMut, Update};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

/// A GPU with one multiprocessor, on which a hundred populations are plenty.
pub fn narrowed(device: &Device) -> Device {
    match device {
        Device::Cpu => Device::Cpu,
        Device::Gpu(gpu) => Device::Gpu(gpu.with_limits(Limits { multiprocessors: 1, ..*gpu.limits() })),
    }
}

pub fn for_all<S: Strategy>(cases: u32, strategy: S, test: impl FnMut(S::Value)) {
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 100,
        ..Config::default()
    };
    let test = std::cell::RefCell::new(test);
    let outcome = TestRunner::new(config).run(&strategy, |value| {
        test.borrow_mut()(value);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

pub struct Random(pub StdRng);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(StdRng::seed_from_u64(seed))
    }

    pub fn floats(&mut self, len: usize, range: Range<f32>) -> Vec<f32> {
        (0..len).map(|_| self.0.random_range(range.clone())).collect()
    }

    /// Values below 1, of which about a third are zero.
    pub fn sparse(&mut self, len: usize) -> Vec<f32> {
        self.floats(len, -0.5..1.0).into_iter().map(|value| value.max(0.0)).collect()
    }

    pub fn integers(&mut self, len: usize, range: Range<i64>) -> Vec<i64> {
        (0..len).map(|_| self.0.random_range(range.clone())).collect()
    }
}

pub fn wide(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}

#[track_caller]
pub fn assert_within(actual: &[f32], expected: &[f64], tolerance: impl Fn(f64) -> f64) {
    assert_eq!(actual.len(), expected.len());
    for (i, (&actual, &expected)) in actual.iter().zip(expected).enumerate() {
        assert!(
            (f64::from(actual) - expected).abs() <= tolerance(expected),
            "[{i}] is {actual:e}, not {expected:e}"
        );
    }
}

#[track_caller]
pub fn assert_h(actual: &[f32], expected: &[f64]) {
    assert_within(actual, expected, |h| 1e-7 + 5e-5 * h.abs());
}

#[track_caller]
pub fn assert_gradient(actual: &[f32], expected: &[f64]) {
    let greatest = expected.iter().fold(0.0, |greatest: f64, value| greatest.max(value.abs()));
    assert_within(actual, expected, |_| 1e-6 + 1e-5 * greatest);
}

#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T>, words: &[&str]) {
    let error = result.unwrap_err();
    assert!(error.is_bad_input(), "{error}");
    assert!(words.iter().all(|word| error.to_string().contains(word)), "expected {words:?} in: {error}");
}

/// An output that shows any element left unwritten.
pub fn poisoned(shape: &[usize]) -> Vec<f32> {
    vec![f32::NAN; shape.iter().product()]
}

pub fn update(engine: &mut Engine, update: &Update) -> Result<Vec<f32>> {
    let shape = update.output_shape()?;
    let mut h = poisoned(&shape);
    engine.update(update, TensorMut::host(&mut h, &shape)).map(|()| h)
}

pub fn forward(
    engine: &mut Engine,
    layer: &Layer,
    input: &Tensor,
    weights: &[f32],
    draw: Draw,
) -> Result<Vec<f32>> {
    let shape = layer.output_shape(input.shape().try_into().unwrap())?;
    let (mut h, weights) = (poisoned(&shape), Tensor::host(weights, &layer.weights_shape()));
    engine.forward(layer, input, &weights, draw, TensorMut::host(&mut h, &shape)).map(|()| h)
}

pub fn draw_spikes(engine: &mut Engine, layer: &Layer, slots: usize, input: &Tensor, draw: Draw) -> Vec<i64> {
    let [images, _, rows, columns] = layer.output_shape(input.shape().try_into().unwrap()).unwrap();
    let mut spikes = vec![i32::MAX; images * slots * rows * columns];
    engine
        .draw_spikes(layer, input, draw, TensorMut::host(&mut spikes, &[images, slots, rows, columns]))
        .unwrap();
    spikes.into_iter().map(i64::from).collect()
}
