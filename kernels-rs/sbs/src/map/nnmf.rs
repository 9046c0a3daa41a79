//! A round of the spike-free layer, between its two matrix products. N counts populations.

use bytemuck::{Pod, Zeroable};
use simt::{Ptr, PtrMut};

use super::layout::Patches;
use super::{Map, TINY};
use crate::divisor::Divisor;
use crate::memory::Memory;

/// Patches that sum to 1.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Shares {
    /// The patches as they are.
    pub patches: Patches,
    /// The sum of each.
    pub totals: Ptr<f32>,
    /// N.
    pub populations: Divisor,
}

impl Shares {
    /// The share of a value in a patch that sums to `total`.
    #[inline(always)]
    pub fn of(value: f32, total: f32) -> f32 {
        value / (total + TINY)
    }

    /// Input neuron `s` of a population.
    #[inline(always)]
    pub fn get(&self, memory: impl Memory, population: u32, s: u32) -> f32 {
        Self::of(self.patches.get(memory, population, s), memory.get(self.totals, population))
    }
}

/// Replaces the reconstruction `W h` by the input's ratio to it; over `[S, N]`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Ratio {
    /// The input.
    pub shares: Shares,
    /// `[S, N]`.
    pub values: PtrMut<f32>,
}

impl Ratio {
    /// One element.
    #[inline(always)]
    pub fn of(share: f32, reconstruction: f32) -> f32 {
        share / (reconstruction + TINY)
    }
}

impl Map for Ratio {
    #[inline(always)]
    fn apply(&self, memory: impl Memory, i: u32) {
        let (s, population) = self.shares.populations.split(i);
        let reconstruction = memory.get(self.values.as_const(), i);
        memory.set(self.values, i, Self::of(self.shares.get(memory, population, s), reconstruction));
    }
}

/// Multiplies `h` by `keep + gain * support` and normalises it; over populations.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Renew {
    /// `[H, N]`.
    pub h: PtrMut<f32>,
    /// `[H, N]`: the ratios, summed through the weights.
    pub support: Ptr<f32>,
    /// `[B, H, positions]` for a copy of the result, or null.
    pub output: PtrMut<f32>,
    /// Populations to an image.
    pub positions: Divisor,
    /// N.
    pub populations: u32,
    /// H.
    pub neurons: u32,
    /// 1, or 0 for the plain multiplicative rule.
    pub keep: f32,
    /// The step size.
    pub gain: f32,
}

impl Map for Renew {
    #[inline(always)]
    fn apply(&self, memory: impl Memory, i: u32) {
        let at = |neuron| neuron * self.populations + i;
        let grown = |neuron| {
            memory.get(self.h.as_const(), at(neuron))
                * (self.keep + self.gain * memory.get(self.support, at(neuron)))
        };
        let inverse = 1.0 / (0..self.neurons).fold(TINY, |sum, neuron| sum + grown(neuron));
        let (image, position) = self.positions.split(i);
        for neuron in 0..self.neurons {
            let h = grown(neuron) * inverse;
            memory.set(self.h, at(neuron), h);
            if !self.output.is_null() {
                memory.set(self.output, (image * self.neurons + neuron) * self.positions.get() + position, h);
            }
        }
    }
}
