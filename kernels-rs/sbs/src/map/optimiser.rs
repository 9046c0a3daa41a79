//! The losses and the update of the weights.

use bytemuck::{Pod, Zeroable};
use simt::math::sqrt;
use simt::{Ptr, PtrMut};

use super::{Map, TINY};
use crate::divisor::Divisor;
use crate::memory::Memory;
use crate::sampler::Order;

/// The index of the first greatest of `len` scores.
#[inline(always)]
pub fn best_class(len: u32, score: impl Fn(u32) -> f32) -> u32 {
    (1..len).fold(0, |best, class| if score(class) > score(best) { class } else { best })
}

/// Each image's loss and its gradient; over images.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Loss {
    /// `[B, classes]`.
    pub h: Ptr<f32>,
    /// The data set's labels, all below `classes`.
    pub labels: Ptr<u32>,
    /// The batch's images.
    pub order: Order,
    /// `[B, classes]`.
    pub grad_h: PtrMut<f32>,
    /// `[B, 2]`: the loss, and 1 if the class is right or else 0.
    pub outcomes: PtrMut<[f32; 2]>,
    /// Neurons of the last layer.
    pub classes: u32,
    /// The factor of the squared error.
    pub squared: f32,
    /// The factor of the Kullback-Leibler divergence.
    pub divergence: f32,
    /// If positive, the loss is the softmax cross-entropy, and this is the factor of its gradient.
    pub entropy: f32,
}

impl Map for Loss {
    #[inline(always)]
    fn apply(&self, memory: impl Memory, i: u32) {
        let label = memory.get(self.labels, self.order.index(memory, i));
        let h = |class| memory.get(self.h, i * self.classes + class);
        let best = best_class(self.classes, h);
        let odds = |class| libm::expf(h(class) - h(best));
        let all_odds = (0..self.classes).fold(0.0, |sum, class| sum + odds(class));
        let mut loss = 0.0;
        for class in 0..self.classes {
            let (h, y) = (h(class), f32::from(class == label));
            let gradient = if self.entropy > 0.0 {
                let softmax = odds(class) / all_odds;
                loss -= y * libm::logf(softmax.max(TINY));
                self.entropy * (softmax - y)
            } else {
                let ratio = (y + TINY) / (h + TINY);
                loss += self.squared * (h - y) * (h - y) + self.divergence * (y + TINY) * libm::logf(ratio);
                2.0 * self.squared * (h - y) - self.divergence * ratio
            };
            memory.set(self.grad_h, i * self.classes + class, gradient);
        }
        memory.set(self.outcomes, i, [loss, f32::from(best == label)]);
    }
}

/// Raises `greatest[i]` to the greatest magnitude of values `i`, `i + stride` and so on.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Greatest {
    /// `[len]`.
    pub values: Ptr<f32>,
    /// `[stride]`.
    pub greatest: PtrMut<f32>,
    /// Elements of `values`.
    pub len: u32,
    /// Elements of `greatest`.
    pub stride: u32,
}

impl Map for Greatest {
    #[inline(always)]
    fn apply(&self, memory: impl Memory, i: u32) {
        let (mut greatest, mut at) = (memory.get(self.greatest.as_const(), i), i);
        while at < self.len {
            greatest = greatest.max(memory.get(self.values, at).abs());
            at += self.stride;
        }
        memory.set(self.greatest, i, greatest);
    }
}

/// How much of Adam's mean of the gradient is new at each update.
pub const MEAN_RATE: f32 = 0.1;
/// How much of Adam's mean of the squared gradient is new at each update.
pub const SQUARE_RATE: f32 = 0.001;

/// The multiplicative Adam step, which also clears the gradient; over weights.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Adam {
    /// The weights.
    pub weights: PtrMut<f32>,
    /// Their gradient, summed over populations.
    pub gradient: PtrMut<f32>,
    /// The running means of the gradient and of its square.
    pub moments: PtrMut<[f32; 2]>,
    /// How many populations the gradient sums.
    pub populations: f32,
    /// The learning rate, over the first moment's bias correction.
    pub rate: f32,
    /// The second moment's bias correction.
    pub square_correction: f32,
}

impl Map for Adam {
    #[inline(always)]
    fn apply(&self, memory: impl Memory, i: u32) {
        let gradient = memory.get(self.gradient.as_const(), i) / self.populations;
        let [mean, square] = memory.get(self.moments.as_const(), i);
        let mean = (1.0 - MEAN_RATE) * mean + MEAN_RATE * gradient;
        let square = (1.0 - SQUARE_RATE) * square + SQUARE_RATE * gradient * gradient;
        let z = self.rate * mean / (sqrt(square / self.square_correction) + 1e-8);
        memory.set(self.weights, i, memory.get(self.weights.as_const(), i) * (1.0 - 0.5 * libm::tanhf(z)));
        memory.set(self.moments, i, [mean, square]);
        memory.set(self.gradient, i, 0.0);
    }
}

/// How many partial sums a column has.
pub const COLUMN_PARTS: u32 = 32;

/// Over `[COLUMN_PARTS, H]`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct ColumnSums {
    /// `[S, H]`.
    pub weights: Ptr<f32>,
    /// `[COLUMN_PARTS, H]`.
    pub sums: PtrMut<f32>,
    /// H.
    pub neurons: u32,
    /// S times H.
    pub len: u32,
}

impl Map for ColumnSums {
    #[inline(always)]
    fn apply(&self, memory: impl Memory, i: u32) {
        let (mut sum, mut at) = (0.0, i);
        while at < self.len {
            sum += memory.get(self.weights, at);
            at += COLUMN_PARTS * self.neurons;
        }
        memory.set(self.sums, i, sum);
    }
}

/// Divides each weight by its column's sum, then raises it to a floor; over weights.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Normalise {
    /// `[S, H]`.
    pub weights: PtrMut<f32>,
    /// From [`ColumnSums`].
    pub sums: Ptr<f32>,
    /// H.
    pub neurons: Divisor,
    /// The least weight.
    pub floor: f32,
}

impl Normalise {
    /// The sum of a column.
    #[inline(always)]
    pub fn sum(&self, memory: impl Memory, column: u32) -> f32 {
        (0..COLUMN_PARTS)
            .fold(0.0, |sum, part| sum + memory.get(self.sums, part * self.neurons.get() + column))
    }

    /// What a weight becomes in a column with this sum.
    #[inline(always)]
    pub fn scaled(&self, weight: f32, sum: f32) -> f32 {
        (weight / sum).max(self.floor)
    }
}

impl Map for Normalise {
    #[inline(always)]
    fn apply(&self, memory: impl Memory, i: u32) {
        let sum = self.sum(memory, self.neurons.split(i).1);
        memory.set(self.weights, i, self.scaled(memory.get(self.weights.as_const(), i), sum));
    }
}
