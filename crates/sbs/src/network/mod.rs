//! Whole networks: their stages and their weights.

mod classifier;
mod pass;

use serde::{Deserialize, Serialize};

pub use classifier::{Classifier, Inference, Predictions};
pub(crate) use pass::{Pass, Source, Step};

use crate::error::{Result, in_range};
use crate::layer::{Dynamics, Layer};
use crate::window::{MOST_ELEMENTS, Sizes, Window};

/// The most stages in a network.
pub(crate) const MOST_STAGES: usize = 1000;

/// One stage of a network. A stage's number is its place in the network, from 0.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    /// A layer with weights.
    Layer(Layer, Learning),
    /// The mean of each window, padding included.
    AveragePooling(Window),
    /// The maximum of each window.
    MaxPooling(Window),
    /// Doubles the channels: each value's excess over one half, then each one's shortfall.
    OnOff,
}

/// What training does to a layer's weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Learning {
    /// They follow the gradient of the loss.
    Backprop,
    /// They follow the error with which the layer reconstructs its input.
    Local,
    /// Nothing.
    Frozen,
    /// Nothing, and they are [`Layer::pooling_weights`].
    Pooling,
}

impl Stage {
    /// A layer that follows the gradient of the loss.
    pub const fn learning(layer: Layer) -> Self {
        Self::Layer(layer, Learning::Backprop)
    }

    /// The layer, if its weights are worth storing.
    pub(crate) fn stored(&self) -> Option<&Layer> {
        match self {
            Self::Layer(layer, learning) if *learning != Learning::Pooling => Some(layer),
            _ => None,
        }
    }

    pub(crate) fn learns(&self) -> bool {
        matches!(self, Self::Layer(_, Learning::Backprop | Learning::Local))
    }
}

/// A network without its weights. The values of the last stage are the scores of the classes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Architecture {
    /// Pixels cut from each side of an image.
    pub crop: usize,
    /// From the image to the scores.
    pub stages: Vec<Stage>,
}

impl Architecture {
    /// The network of pytorch-sbs for MNIST and Fashion-MNIST.
    pub fn mnist() -> Self {
        Self::standard(1, 3, 1600)
    }

    /// The network of pytorch-sbs for CIFAR-10.
    pub fn cifar10() -> Self {
        Self::standard(3, 4, 4800)
    }

    fn standard(channels: usize, last_kernel: usize, spikes: usize) -> Self {
        let layer =
            |channels, neurons, kernel| Stage::learning(Layer::spiking(channels, neurons, kernel, spikes));
        let pooling = Stage::AveragePooling(Window::square(2, 2));
        let stages = [
            layer(channels, 32, 5),
            pooling,
            layer(32, 64, 5),
            pooling,
            layer(64, 96, last_kernel),
            layer(96, 10, 1),
        ];
        Self { crop: 2, stages: stages.into() }
    }

    /// The same with `spikes`, if any are given, for every spiking layer.
    #[must_use]
    pub fn with_spikes(&self, spikes: Option<usize>) -> Self {
        let mut changed = self.clone();
        for stage in &mut changed.stages {
            if let Stage::Layer(Layer { dynamics: Dynamics::Spiking(spiking), .. }, _) = stage {
                spiking.spikes = spikes.unwrap_or(spiking.spikes);
            }
        }
        changed
    }

    /// The most spikes that a layer has; 0 if none has any.
    pub fn most_spikes(&self) -> usize {
        let spikes = |stage: &Stage| match stage {
            Stage::Layer(Layer { dynamics: Dynamics::Spiking(spiking), .. }, _) => spiking.spikes,
            _ => 0,
        };
        self.stages.iter().map(spikes).max().unwrap_or(0)
    }

    /// Checks that the stages fit an image of `[channels, rows, columns]`, and counts the classes.
    pub fn classes(&self, image: [usize; 3]) -> Result<usize> {
        Ok(Step::plan(self, image)?.last().map_or(0, |step| step.output_len))
    }

    pub(crate) fn check(&self) -> Result<()> {
        in_range("the number of layers", self.stages.len(), 1..=MOST_STAGES)?;
        self.stages.iter().enumerate().try_for_each(|(number, stage)| {
            let checked = match stage {
                Stage::Layer(layer, _) => layer.check(),
                Stage::AveragePooling(window) | Stage::MaxPooling(window) => window.check(),
                Stage::OnOff => Ok(()),
            };
            checked.map_err(|error| error.in_layer(number))
        })?;
        let weights = |stage: &Stage| match stage {
            Stage::Layer(layer, _) => layer.weights_shape().iter().product(),
            _ => 0,
        };
        in_range(
            "the number of weights in all layers",
            self.stages.iter().map(weights).sum(),
            0..=MOST_ELEMENTS,
        )
    }
}

impl Step {
    /// About how many times a neuron is updated for one image.
    pub(crate) fn work(&self) -> f64 {
        let each = match self.stage {
            Stage::Layer(Layer { dynamics: Dynamics::Spiking(spiking), .. }, _) => spiking.spikes,
            Stage::Layer(Layer { dynamics: Dynamics::Nnmf { rounds, .. }, .. }, _) => {
                rounds * self.geometry.patches_len() / self.geometry.positions()
            }
            _ => self.geometry.taps.get() as usize,
        };
        self.output_len as f64 * each.max(1) as f64
    }
}

/// An architecture with its weights, on the host.
#[derive(Clone, Debug, PartialEq)]
pub struct Network {
    architecture: Architecture,
    weights: Vec<Vec<f32>>,
}

impl Network {
    /// A network with what `weights` gives for each numbered layer, SbS pooling apart. Each column
    /// is scaled to sum to 1.
    pub fn new(
        architecture: Architecture,
        mut weights: impl FnMut(usize, &Layer) -> Result<Vec<f32>>,
    ) -> Result<Self> {
        architecture.check()?;
        let mut of_stage = |number, stage: &Stage| match stage {
            Stage::Layer(layer, Learning::Pooling) => layer.pooling_weights(),
            Stage::Layer(layer, _) => {
                let mut weights = weights(number, layer)?;
                layer.normalise(&mut weights).map(|()| weights)
            }
            _ => Ok(Vec::new()),
        };
        let stages = architecture.stages.iter().enumerate();
        let weights =
            stages.map(|(number, stage)| of_stage(number, stage).map_err(|error| error.in_layer(number)));
        Ok(Self { weights: weights.collect::<Result<_>>()?, architecture })
    }

    /// A network to start training from, with weights drawn from 1 to 1.1 before they are scaled.
    pub fn random(architecture: Architecture, seed: u64) -> Result<Self> {
        Self::random_in(architecture, [1.0, 1.1], seed)
    }

    /// As [`Self::random`], with another range.
    pub fn random_in(architecture: Architecture, range: [f32; 2], seed: u64) -> Result<Self> {
        Self::new(architecture, |number, layer| layer.random_weights(range, seed, number as u32))
    }

    /// Its stages.
    pub fn architecture(&self) -> &Architecture {
        &self.architecture
    }

    /// Each stage's row-major `[S, H]` weights, which are empty if it is no layer.
    pub fn weights(&self) -> &[Vec<f32>] {
        &self.weights
    }
}
