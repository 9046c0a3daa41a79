//! A layer's backward pass, around its two matrix products. N counts populations.
//!
//! With `d` the gradient of `h`, [`Gather`] lays `h` and `h d` side by side. The weights times that
//! give `R` and `Q`. [`Residual`] turns those into the input's gradient and into two coefficients,
//! whose product with the gathered matrix is the weights' gradient.

use bytemuck::{Pod, Zeroable};
use simt::{Ptr, PtrMut, unroll};

use super::nnmf::Shares;
use super::{Map, TINY};
use crate::divisor::Divisor;
use crate::memory::{Fault, Memory};
use crate::sampler::Order;
use crate::window::Geometry;

/// Over populations. It takes from `d` its mean under `h`, which the weights' gradient does not
/// depend on and which would cancel there at a loss of digits.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Gather {
    /// `[B, H, positions]`.
    pub h: Ptr<f32>,
    /// `[B, H, positions]`.
    pub grad_h: Ptr<f32>,
    /// The one number that `grad_h` is divided by if it is positive; or null.
    pub scale: Ptr<f32>,
    /// `[H, 2 N]`.
    pub gathered: PtrMut<f32>,
    /// `[N]`.
    pub means: PtrMut<f32>,
    /// Populations to an image.
    pub positions: Divisor,
    /// N.
    pub populations: u32,
    /// H.
    pub neurons: u32,
}

impl Map for Gather {
    #[inline(always)]
    fn apply(&self, memory: impl Memory, i: u32) {
        let (image, position) = self.positions.split(i);
        let scale = if self.scale.is_null() { 0.0 } else { memory.get(self.scale, 0) };
        let inverse = if scale > 0.0 { 1.0 / scale } else { 1.0 };
        let get = |neuron| {
            let at = (image * self.neurons + neuron) * self.positions.get() + position;
            (memory.get(self.h, at), memory.get(self.grad_h, at) * inverse)
        };
        let (total, weighted) = (0..self.neurons)
            .map(get)
            .fold((TINY, 0.0), |(total, weighted), (h, d)| (total + h, weighted + h * d));
        let mean = weighted / total;
        memory.set(self.means, i, mean);
        for neuron in 0..self.neurons {
            let ((h, d), at) = (get(neuron), 2 * neuron * self.populations + i);
            memory.set(self.gathered, at, h);
            memory.set(self.gathered, at + self.populations, h * (d - mean));
        }
    }
}

/// Over `[S, N]`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Residual {
    /// The layer's input.
    pub shares: Shares,
    /// `[S, 2 N]`: `R` and `Q`, which become the coefficients of `h` and `h d`.
    pub products: PtrMut<f32>,
    /// From [`Gather`].
    pub means: Ptr<f32>,
    /// `[S, N]`, or null.
    pub grad_patches: PtrMut<f32>,
    /// Not 0 for the local rule, which has a coefficient of `h` only.
    pub local: u32,
}

impl Residual {
    /// The gradient of a patch's value.
    #[inline(always)]
    pub fn of_patch(r: f32, q: f32, mean: f32) -> f32 {
        (q + mean * r) / (r + TINY)
    }

    /// The local rule's coefficient of `h`.
    #[inline(always)]
    pub fn of_local_rule(r: f32, share: f32) -> f32 {
        2.0 * (r - share)
    }

    /// The other rule's coefficients of `h` and `h d` are this times `-Q` and `R`.
    #[inline(always)]
    pub fn factor(r: f32, share: f32) -> f32 {
        share / (r * r + TINY)
    }
}

impl Map for Residual {
    #[inline(always)]
    fn apply(&self, memory: impl Memory, i: u32) {
        let populations = self.shares.populations;
        let (s, population) = populations.split(i);
        let (r_at, q_at) = (i + s * populations.get(), i + (s + 1) * populations.get());
        let (r, q) = (memory.get(self.products.as_const(), r_at), memory.get(self.products.as_const(), q_at));
        let (share, mean) = (self.shares.get(memory, population, s), memory.get(self.means, population));
        if !self.grad_patches.is_null() {
            memory.set(self.grad_patches, i, Self::of_patch(r, q, mean));
        }
        if self.local != 0 {
            memory.set(self.products, r_at, Self::of_local_rule(r, share));
        } else {
            let factor = Self::factor(r, share);
            memory.set(self.products, r_at, -factor * q);
            memory.set(self.products, q_at, factor * r);
        }
    }
}

/// Puts each image's label in the place of its gathered `h`; over `[H, N]`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct OneHot {
    /// The data set's labels.
    pub labels: Ptr<u32>,
    /// The batch's images.
    pub order: Order,
    /// `[H, 2 N]`.
    pub gathered: PtrMut<f32>,
    /// See [`Fault`].
    pub status: PtrMut<u64>,
    /// Populations to an image.
    pub positions: Divisor,
    /// N.
    pub populations: Divisor,
    /// H.
    pub neurons: u32,
}

impl Map for OneHot {
    #[inline(always)]
    fn apply(&self, memory: impl Memory, i: u32) {
        let (neuron, population) = self.populations.split(i);
        let index = self.order.index(memory, self.positions.split(population).0);
        let label = memory.get(self.labels, index);
        if label >= self.neurons {
            memory.report(self.status, Fault::Labels as u32, index.into());
        }
        memory.set(self.gathered, i + neuron * self.populations.get(), f32::from(label == neuron));
    }
}

/// Adds up, for each input value, the gradients of the patches that hold it; over `[B, C, pixels]`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Fold {
    /// `[S, N]`.
    pub grad_patches: Ptr<f32>,
    /// `[B, C, pixels]`.
    pub grad_input: PtrMut<f32>,
    /// The layer's window.
    pub geometry: Geometry,
    /// N.
    pub populations: u32,
}

impl Map for Fold {
    #[inline(always)]
    fn apply(&self, memory: impl Memory, i: u32) {
        let geometry = &self.geometry;
        let (plane, pixel) = geometry.pixels.split(i);
        let (image, channel) = geometry.channels.split(plane);
        let sum = geometry.sum_over(pixel, |position, tap| {
            let s = channel * geometry.taps.get() + tap;
            memory.get(self.grad_patches, s * self.populations + image * geometry.positions.get() + position)
        });
        memory.set(self.grad_input, i, sum);
    }
}

/// Adds a product's parts to `total`, always in the same order; over `total`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct AddParts {
    /// `[count, len]`.
    pub parts: Ptr<f32>,
    /// `[len]`.
    pub total: PtrMut<f32>,
    /// How many parts there are.
    pub count: u32,
    /// Elements in each.
    pub len: u32,
}

impl Map for AddParts {
    #[inline(always)]
    fn apply(&self, memory: impl Memory, i: u32) {
        let mut sum = 0.0;
        for eight in 0..self.count.div_ceil(8) {
            // Eight loads are in flight at a time.
            let mut values = [0.0; 8];
            unroll!(for k in 0..8 {
                let part = 8 * eight + k as u32;
                if part < self.count {
                    values[k] = memory.get(self.parts, part * self.len + i);
                }
            });
            unroll!(for k in 0..8 {
                sum += values[k]
            });
        }
        memory.set(self.total, i, memory.get(self.total.as_const(), i) + sum);
    }
}
