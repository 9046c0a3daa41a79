//! One layer with weights: what it is, and its two passes.

mod backward;
mod forward;
mod nnmf;
mod spikes;

use quadriga_sbs_kernels::map::layout::Schedule;
use quadriga_sbs_kernels::sampler::Order;
use quadriga_sbs_kernels::window::Geometry;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use simt::Ptr;
use simt::rng::{philox, uniform};

pub use backward::{Backward, Rule};
pub(crate) use backward::{MatrixScratch, RawBackward, RawRule};
pub(crate) use spikes::SamplerScratch;

use crate::error::{Error, Result, in_range};
use crate::tensor::Tensor;
use crate::update::{MOST_SLOTS, check_forgetting};
use crate::window::{Sizes, Window, within_limit};

/// A population may go through them all in one launch.
const MOST_WHOLE_LAYER_SPIKES: usize = 1 << 22;

/// A map of populations that share their weights.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layer {
    /// C, the channels of its input.
    pub channels: usize,
    /// H, the neurons of each population and so the channels of its output.
    pub neurons: usize,
    /// Each population's patch of the input.
    pub window: Window,
    /// How a population finds its `h`.
    pub dynamics: Dynamics,
}

/// How a population finds its `h`, starting from 1/H.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Dynamics {
    /// Spike by spike.
    Spiking(Spiking),
    /// By rounds of non-negative matrix factorisation, without spikes.
    Nnmf {
        /// How many.
        rounds: usize,
        /// The step size; 0 for the plain multiplicative rule.
        epsilon: f32,
    },
}

/// A layer's spikes and step sizes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spiking {
    /// T.
    pub spikes: usize,
    /// Slot `t` has the step size `epsilon_0 / sqrt(t + 1)`.
    pub epsilon_0: f32,
    /// Smaller steps for the later slots.
    pub cooldown: Option<Cooldown>,
    /// The forgetting offset. If it is not positive, nothing is forgotten.
    pub forgetting: f32,
    /// Whether the T spikes are drawn from the whole input, and each goes to the populations whose
    /// patch holds it. Otherwise each population draws T from its patch.
    pub whole_layer: bool,
}

/// From slot `after` on, step sizes are divided by `reduction`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cooldown {
    /// The first such slot.
    pub after: usize,
    /// The divisor.
    pub reduction: f32,
}

impl Spiking {
    /// `spikes` for each population, with `epsilon_0` = 1 and neither cooldown nor forgetting.
    pub const fn new(spikes: usize) -> Self {
        Self { spikes, epsilon_0: 1.0, cooldown: None, forgetting: 0.0, whole_layer: false }
    }

    fn schedule(&self, first: usize) -> Schedule {
        let Cooldown { after, reduction } = self.cooldown.unwrap_or(Cooldown { after: 0, reduction: 1.0 });
        Schedule {
            epsilon_0: self.epsilon_0,
            cooldown: after.min(MOST_SLOTS) as u32,
            reduction,
            first: first as u32,
        }
    }
}

/// What a layer's spikes depend on, apart from its input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Draw {
    /// The run's seed.
    pub seed: u64,
    /// The pass over the data.
    pub epoch: u32,
    /// The layer's number in its network.
    pub layer: u32,
    /// The index in its data set of the batch's first image. The others follow it.
    pub first_image: u32,
}

/// The uses of random numbers, each of which has keys of its own.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Spikes,
    Weights,
    Shuffle,
    Augmentation,
    Patterns,
}

impl Purpose {
    pub fn key(self, seed: u64, epoch: u32, layer: u32) -> u64 {
        let [low, high, ..] = philox(seed, [self as u32, epoch, layer, 0]);
        u64::from(high) << 32 | u64::from(low)
    }
}

pub(crate) fn check_weight_range([low, high]: [f32; 2]) -> Result<()> {
    in_range("the low end of weight_noise_range", low, 0.0..=1e30)?;
    in_range("the high end of weight_noise_range", high, low.max(1e-30)..=1e30)
}

impl Layer {
    /// A spiking layer with a square window that moves by one pixel.
    pub const fn spiking(channels: usize, neurons: usize, kernel: usize, spikes: usize) -> Self {
        Self {
            channels,
            neurons,
            window: Window::square(kernel, 1),
            dynamics: Dynamics::Spiking(Spiking::new(spikes)),
        }
    }

    /// `[S, H]`, where S is the channels times the window's taps.
    pub const fn weights_shape(&self) -> [usize; 2] {
        [self.channels.saturating_mul(self.window.taps()), self.neurons]
    }

    /// `[B, H, X, Y]` for an input of `[B, C, rows, columns]`.
    pub fn output_shape(&self, [images, channels, rows, columns]: [usize; 4]) -> Result<[usize; 4]> {
        let [rows, columns] = self.on([channels, rows, columns])?.geometry.output_size();
        Ok([images, self.neurons, rows, columns])
    }

    /// Weights drawn evenly from `range`, with each column then scaled to sum to 1.
    pub fn random_weights(&self, range: [f32; 2], seed: u64, layer: u32) -> Result<Vec<f32>> {
        self.check()?;
        check_weight_range(range)?;
        let (key, [inputs, neurons]) = (Purpose::Weights.key(seed, 0, layer), self.weights_shape());
        let weight = |i| range[0] + (range[1] - range[0]) * uniform(philox(key, [i as u32, 0, 0, 0])[0]);
        let mut weights: Vec<f32> =
            (0..inputs * neurons).into_par_iter().with_min_len(1 << 14).map(weight).collect();
        self.normalise(&mut weights)?;
        Ok(weights)
    }

    /// The weights of SbS pooling: neuron `i` listens evenly to channel `i` alone.
    pub fn pooling_weights(&self) -> Result<Vec<f32>> {
        self.check()?;
        if self.neurons != self.channels {
            let cause =
                format!("it needs as many neurons as channels, not {} and {}", self.neurons, self.channels);
            return Err(Error::setting("SbS pooling", cause));
        }
        let ([inputs, neurons], taps) = (self.weights_shape(), self.window.taps());
        Ok((0..inputs * neurons)
            .map(|i| f32::from(i / neurons / taps == i % neurons) / taps as f32)
            .collect())
    }

    /// Checks weights, and scales each column to sum to 1. One that does so but for rounding is left
    /// as it is, so that saving and loading changes no bit.
    pub(crate) fn normalise(&self, weights: &mut [f32]) -> Result<()> {
        let shape = self.weights_shape();
        Tensor::host(weights, &shape).require("weights", &shape)?;
        if let Some(bad) = weights.iter().position(|weight| !(0.0..=f32::MAX).contains(weight)) {
            return Err(Error::element("weights", &shape, bad, "is negative or not finite"));
        }
        let mut sums = vec![0.0; self.neurons];
        for row in weights.chunks_exact(self.neurons) {
            sums.iter_mut().zip(row).for_each(|(sum, &weight)| *sum += f64::from(weight));
        }
        if let Some(column) = sums.iter().position(|&sum| sum == 0.0) {
            return Err(Error::setting("weights", format!("column {column} is all zero")));
        }
        for row in weights.chunks_exact_mut(self.neurons) {
            for (weight, sum) in row.iter_mut().zip(&sums).filter(|(_, sum)| (*sum - 1.0).abs() > 2e-6) {
                *weight = (f64::from(*weight) / sum) as f32;
            }
        }
        Ok(())
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.window.check()?;
        within_limit("weights", &self.weights_shape())?;
        let (count, epsilon) = match self.dynamics {
            Dynamics::Nnmf { rounds, epsilon } => (rounds, epsilon),
            Dynamics::Spiking(spiking) => {
                check_forgetting(spiking.forgetting)?;
                in_range("reduction_cooldown", spiking.schedule(0).reduction, 1e-9..=f32::MAX)?;
                if spiking.whole_layer {
                    in_range(
                        "number_of_spikes of a whole layer",
                        spiking.spikes,
                        0..=MOST_WHOLE_LAYER_SPIKES,
                    )?;
                }
                (spiking.spikes, spiking.epsilon_0)
            }
        };
        in_range("number_of_spikes", count, 0..=MOST_SLOTS)?;
        in_range("epsilon_0", epsilon, 0.0..=1e9)
    }

    /// The layer on a `[channels, rows, columns]` input.
    pub(crate) fn on(&self, input: [usize; 3]) -> Result<Placed> {
        self.check()?;
        if input[0] != self.channels {
            return Err(Error::shape("one image's input", format!("{} channels", self.channels), &input));
        }
        let geometry = self.window.on(input)?;
        within_limit("one image's output", &[self.neurons, geometry.positions()])?;
        Ok(Placed { layer: *self, geometry })
    }
}

/// A layer whose input has a known size.
#[derive(Clone, Copy)]
pub(crate) struct Placed {
    pub layer: Layer,
    pub geometry: Geometry,
}

impl Placed {
    pub fn output_len(&self) -> usize {
        self.layer.neurons * self.geometry.positions()
    }

    /// The most elements that one image has in any of the layer's tensors.
    fn longest(&self) -> usize {
        self.geometry.patches_len().max(self.geometry.input_len()).max(self.output_len())
    }
}

/// A layer's input on the device.
#[derive(Clone, Copy)]
pub(crate) struct Batch {
    pub input: Ptr<f32>,
    pub images: usize,
    pub order: Order,
}

impl Batch {
    /// Images that follow each other in their data set, from `first` on.
    pub fn in_order(input: Ptr<f32>, images: usize, first: u32) -> Result<Self> {
        in_range("the number of images", images, 0..=(u32::MAX - first) as usize)?;
        Ok(Self { input, images, order: Order { shuffled: Ptr::NULL, first } })
    }

    fn piece(self, geometry: &Geometry, first: usize, images: usize) -> Self {
        let order = Order { first: self.order.first + first as u32, ..self.order };
        Self { input: self.input.add(first * geometry.input_len()), images, order }
    }
}
