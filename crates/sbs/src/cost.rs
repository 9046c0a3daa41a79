//! Rough times of a job on both devices, so that `auto` can choose between them.
//!
//! The figures are those of a server's core and of a large card, and are good to a factor of two.

use std::ops::Add;

use crate::error::Result;
use crate::layer::{Dynamics, Layer, Placed};
use crate::network::{Architecture, Stage, Step};
use crate::train::Settings;
use crate::update::Update;
use crate::window::Sizes;

const NANOSECOND: f64 = 1e-9;
/// A GPU's time for one neuron and spike, when there are populations enough to fill it.
const GPU_UPDATE: f64 = 5e-13;
/// Its time for one slot of a train, however few there are.
const GPU_SLOT: f64 = 1e-7;
/// How many cores a GPU is worth in the maps and the matrix products.
const GPU_CORES: f64 = 500.0;
/// The time to queue the few launches of one operation.
const GPU_LAUNCHES: f64 = 2e-5;
/// The time to copy a byte from ordinary host memory.
const GPU_BYTE: f64 = 1e-10;

/// Seconds on the current `rayon` pool, and on a GPU that has started.
#[derive(Clone, Copy, Default)]
struct Times {
    cpu: f64,
    gpu: f64,
}

impl Add for Times {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { cpu: self.cpu + other.cpu, gpu: self.gpu + other.gpu }
    }
}

fn cores() -> f64 {
    rayon::current_num_threads() as f64
}

impl Times {
    /// Work that spreads over any number of threads.
    fn spread(nanoseconds: f64) -> Self {
        let seconds = nanoseconds * NANOSECOND;
        Self { cpu: seconds / cores(), gpu: seconds / GPU_CORES + GPU_LAUNCHES }
    }

    /// Spike trains, whose slots must be taken one after the other.
    fn trains(populations: f64, slots: f64, neurons: f64) -> Self {
        let slot = (populations / cores() * (3.0 + 0.16 * neurons)).max(30.0 + 0.16 * neurons);
        Self {
            cpu: slots * slot * NANOSECOND,
            gpu: slots * (populations * neurons.max(32.0) * GPU_UPDATE).max(GPU_SLOT) + GPU_LAUNCHES,
        }
    }

    fn copy(bytes: usize) -> Self {
        Self { cpu: 0.0, gpu: bytes as f64 * GPU_BYTE }
    }

    fn repeated(self, count: usize) -> Self {
        Self { cpu: self.cpu * count as f64, gpu: self.gpu * count as f64 }
    }

    /// What a GPU saves, as seconds of one core.
    fn core_seconds(self) -> f64 {
        (self.cpu - self.gpu).max(0.0) * cores()
    }
}

impl Placed {
    /// `[populations, S, H]`.
    fn sizes(&self, images: usize) -> [f64; 3] {
        let [inputs, neurons] = self.layer.weights_shape();
        [images as f64 * self.geometry.positions() as f64, inputs as f64, neurons as f64]
    }

    fn forward(&self, images: usize) -> Times {
        let [populations, inputs, neurons] = self.sizes(images);
        let spiking = match self.layer.dynamics {
            Dynamics::Spiking(spiking) => spiking,
            Dynamics::Nnmf { rounds, .. } => {
                return Times::spread(populations * inputs * (1.5 + 0.1 * neurons)).repeated(rounds);
            }
        };
        let (spikes, taps) = (spiking.spikes as f64, f64::from(self.geometry.taps.get()));
        let tables = 20.0 * (populations * taps + images as f64 * self.geometry.input_len() as f64);
        if !spiking.whole_layer {
            return Times::spread(tables + 3.0 * populations * spikes)
                + Times::trains(populations, spikes, neurons);
        }
        // All populations run for as long as the one over the brightest patch.
        let share = taps / f64::from(self.geometry.pixels.get());
        Times::spread(tables + spikes * (15.0 * images as f64 + 4.0 * populations * share))
            + Times::trains(populations, spikes * (3.0 * share).min(1.0), neurons)
    }

    /// With the update of the weights.
    fn backward(&self, images: usize) -> Times {
        let [populations, inputs, neurons] = self.sizes(images);
        let products = Times::spread(populations * (inputs * (3.0 + 0.2 * neurons) + 5.0 * neurons));
        products + Times::spread(50.0 * inputs * neurons)
    }
}

impl Step {
    fn times(&self, images: usize, is_training: bool) -> Times {
        let Stage::Layer(layer, _) = self.stage else {
            let pass = Times::spread(3.0 * images as f64 * self.geometry.patches_len() as f64);
            return pass.repeated(1 + usize::from(is_training));
        };
        let placed = Placed { layer, geometry: self.geometry };
        placed.forward(images) + placed.backward(images).repeated(is_training.into())
    }
}

impl Update<'_> {
    /// About how many seconds of one core a GPU saves on this update of host tensors, which is what
    /// [`DeviceChoice::open_for`](crate::DeviceChoice::open_for) takes.
    pub fn core_seconds(&self) -> Result<f64> {
        let [images, neurons, rows, columns] = self.output_shape()?;
        let (populations, slots) = (images.saturating_mul(rows * columns), self.spikes.shape()?[1]);
        let bytes = self.spikes.bytes().0.len().saturating_add(populations.saturating_mul(4 * neurons));
        let trains = Times::trains(populations as f64, slots as f64, neurons as f64);
        Ok((trains + Times::copy(bytes)).core_seconds())
    }
}

impl Layer {
    /// As [`Update::core_seconds`], for the forward pass of an input of `[B, C, rows, columns]`.
    pub fn core_seconds(&self, [images, channels, rows, columns]: [usize; 4]) -> Result<f64> {
        let placed = self.on([channels, rows, columns])?;
        let bytes = images.saturating_mul(4 * (placed.geometry.input_len() + placed.output_len()));
        Ok((placed.forward(images) + Times::copy(bytes)).core_seconds())
    }
}

impl Architecture {
    /// As [`Update::core_seconds`], for classifying images of `[N, channels, rows, columns]`.
    pub fn core_seconds(&self, [count, channels, rows, columns]: [usize; 4]) -> Result<f64> {
        let pass = self.times([channels, rows, columns], count, false)?;
        Ok((pass + Times::copy(count.saturating_mul(4 * channels * rows * columns))).core_seconds())
    }

    /// Likewise for one epoch of training on them.
    pub fn training_core_seconds(
        &self,
        [count, channels, rows, columns]: [usize; 4],
        settings: &Settings,
    ) -> Result<f64> {
        let together = settings.batch_size.saturating_mul(settings.batches_per_update).min(count).max(1);
        let update = self.times([channels, rows, columns], together, true)?;
        let augmentation = Times::spread(30.0 * (together as f64) * (channels * rows * columns) as f64);
        Ok((update + augmentation).repeated(count / together).core_seconds())
    }

    fn times(&self, image: [usize; 3], images: usize, is_training: bool) -> Result<Times> {
        let steps = Step::plan(self, image)?;
        Ok(steps.iter().fold(Times::default(), |times, step| times + step.times(images, is_training)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Spikes, Tensor};

    /// The seconds that a GPU saves beside 16 cores. It takes half a second to start.
    fn saved(estimate: impl FnOnce() -> Result<f64> + Send) -> f64 {
        rayon::ThreadPoolBuilder::new().num_threads(16).build().unwrap().install(estimate).unwrap() / 16.0
    }

    #[test]
    fn a_gpu_pays_for_data_sets_and_not_for_a_few_images() {
        let (mnist, settings) = (Architecture::mnist(), Settings::default());
        let infer = |count| saved(|| mnist.core_seconds([count, 1, 28, 28]));
        assert!(infer(500) < 0.5 && (3.0..6.0).contains(&infer(10_000)), "{}", infer(10_000));
        let epoch = |count| saved(|| mnist.training_core_seconds([count, 1, 28, 28], &settings));
        assert!(epoch(480) < 0.5 && epoch(4800) > 0.5);
    }

    #[test]
    fn a_gpu_saves_nothing_on_one_long_train_or_on_spikes_that_it_must_copy() {
        let (weights, eps_t, spikes) = ([1.0; 1024], vec![1.0; 1 << 16], vec![0; 1 << 16]);
        let update = |neurons: usize, shape: [usize; 4]| {
            let spikes = Spikes::I64(Tensor::host(&spikes, &shape));
            let weights = Tensor::host(&weights[..neurons], &[1, neurons]);
            saved(|| Update::new(weights, spikes, Tensor::host(&eps_t, &[1 << 16])).core_seconds())
        };
        assert_eq!([update(32, [1, 1 << 16, 1, 1]), update(32, [1024, 64, 1, 1])], [0.0; 2]);
        assert!(update(1024, [64, 1024, 1, 1]) > 0.0);
    }
}
