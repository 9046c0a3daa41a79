//! How a network is trained.

use serde::{Deserialize, Serialize};

use crate::error::{Result, in_range};

/// How a network is trained. The default is what pytorch-sbs ships for MNIST.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// Fixes the order of the images, their augmentation and the spikes.
    pub seed: u64,
    /// Images in a batch.
    pub batch_size: usize,
    /// Batches whose gradients make one update.
    pub batches_per_update: usize,
    /// The first learning rate.
    pub learning_rate: f64,
    /// After an update no weight is below this over the layer's input channels, until the columns
    /// are scaled once more.
    pub weight_threshold: f32,
    /// What is minimised.
    pub loss: Loss,
    /// Whether each layer divides the gradient of its `h` by the greatest magnitude that it had in
    /// the batches of the first update and the one after.
    pub scale_gradients: bool,
    /// When the learning rate falls.
    pub plateau: Option<Plateau>,
    /// How images vary. Without it they are cropped at the centre and otherwise left alone.
    pub augmentation: Option<Augmentation>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            seed: 0,
            batch_size: 24,
            batches_per_update: 20,
            learning_rate: 0.01,
            weight_threshold: 0.001,
            loss: Loss::Mixed { squared: 0.5, divergence: 1.0 },
            scale_gradients: true,
            plateau: Some(Plateau::default()),
            augmentation: Some(Augmentation::CROP),
        }
    }
}

/// A loss, of the last stage's values against a one-hot label.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Loss {
    /// A weighted mean of the squared error and the Kullback-Leibler divergence, summed over a batch.
    Mixed {
        /// The weight of the squared error.
        squared: f32,
        /// The weight of the divergence.
        divergence: f32,
    },
    /// The softmax cross-entropy, averaged over a batch.
    CrossEntropy,
}

/// Lowers the learning rate when an epoch's mean loss has stopped falling.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plateau {
    /// What the rate is multiplied by.
    pub factor: f64,
    /// How many epochs may pass without a relative gain of 1e-4.
    pub patience: u32,
    /// Watch the error rate instead of the loss.
    pub on_errors: bool,
    /// Watch only the epoch's last update, as pytorch-sbs does. Its few images make the loss so noisy
    /// that the rate may fall while the network is still learning.
    #[serde(default)]
    pub last_update_only: bool,
    /// Count updates instead of epochs.
    pub each_update: bool,
}

impl Default for Plateau {
    fn default() -> Self {
        Self { factor: 0.1, patience: 10, on_errors: false, last_update_only: false, each_update: false }
    }
}

/// Each image is cropped at a random place, perhaps flipped, and has its colours changed in a random
/// order, as by torchvision's `ColorJitter`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Augmentation {
    /// The chance of a flip from left to right.
    pub flip: f32,
    /// How far the factor of the brightness may be from 1.
    pub brightness: f32,
    /// Likewise for the contrast.
    pub contrast: f32,
    /// Likewise for the saturation of images with three channels.
    pub saturation: f32,
    /// How far their hue may turn, as a fraction of the circle.
    pub hue: f32,
}

impl Augmentation {
    /// The random crop alone, as pytorch-sbs has it for MNIST.
    pub const CROP: Self = Self { flip: 0.0, brightness: 0.0, contrast: 0.0, saturation: 0.0, hue: 0.0 };
    /// What it has for Fashion-MNIST and CIFAR-10.
    pub const FULL: Self = Self { flip: 0.5, brightness: 0.5, contrast: 0.1, saturation: 0.1, hue: 0.15 };
}

impl Settings {
    pub(crate) fn check(&self) -> Result<()> {
        in_range("batch_size", self.batch_size, 1..=1 << 24)?;
        in_range("number_of_batches_for_one_update", self.batches_per_update, 1..=1 << 24)?;
        in_range("learning_rate_gamma_w", self.learning_rate, 0.0..=1e6)?;
        in_range("learning_rate_threshold_w", self.weight_threshold, 0.0..=1e6)?;
        if let Loss::Mixed { squared, divergence } = self.loss {
            in_range("loss_coeffs_mse", squared, 0.0..=1e9)?;
            in_range("loss_coeffs_kldiv", divergence, if squared > 0.0 { 0.0 } else { 1e-9 }..=1e9)?;
        }
        if let Some(plateau) = self.plateau {
            in_range("lr_scheduler_factor_w", plateau.factor, 0.0..=1.0)?;
        }
        let Augmentation { flip, brightness, contrast, saturation, hue } =
            self.augmentation.unwrap_or(Augmentation::CROP);
        in_range("flip_p", flip, 0.0..=1.0)?;
        in_range("jitter_brightness", brightness, 0.0..=1e6)?;
        in_range("jitter_contrast", contrast, 0.0..=1e6)?;
        in_range("jitter_saturation", saturation, 0.0..=1e6)?;
        in_range("jitter_hue", hue, 0.0..=0.5)
    }
}

/// The learning rate, and what the plateau rule remembers.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Rate {
    pub value: f64,
    best: Option<f64>,
    waited: u32,
}

impl Rate {
    pub fn new(value: f64) -> Self {
        Self { value, best: None, waited: 0 }
    }

    pub fn observe(&mut self, plateau: &Plateau, loss: f64) {
        if self.best.is_none_or(|best| loss < best * (1.0 - 1e-4)) {
            (self.best, self.waited) = (Some(loss), 0);
        } else if self.waited < plateau.patience {
            self.waited += 1;
        } else {
            (self.value, self.waited) = (self.value * plateau.factor, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_falls_once_patience_has_run_out() {
        let (plateau, mut rate) =
            (Plateau { patience: 2, factor: 0.5, ..Plateau::default() }, Rate::new(8.0));
        let losses = [1.0, 0.99995, 1.2, 1.0, 1.0, 0.9, 1.0, 1.0, 1.0];
        let rates = losses.map(|loss| {
            rate.observe(&plateau, loss);
            rate.value
        });
        assert_eq!(rates, [8.0, 8.0, 8.0, 4.0, 4.0, 4.0, 4.0, 4.0, 2.0]);
    }
}
