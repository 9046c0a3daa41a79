//! Checking and rearranging tensors.

use bytemuck::{Pod, Zeroable};
use simt::math::sqrt;
use simt::{Ptr, PtrMut, unroll};

use super::Map;
use crate::divisor::Divisor;
use crate::memory::{Fault, Memory, is_amount};
use crate::update::Chunk;
use crate::window::Geometry;

/// Element `i`, which is reported if it is negative or not finite.
#[inline(always)]
fn checked(memory: impl Memory, status: PtrMut<u64>, fault: Fault, values: Ptr<f32>, i: u32) -> f32 {
    let value = memory.get(values, i);
    if !is_amount(value) {
        memory.report(status, fault as u32, i.into());
    }
    value
}

/// A layer's step sizes.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Schedule {
    /// The step size of slot 0.
    pub epsilon_0: f32,
    /// The first slot of the cooldown.
    pub cooldown: u32,
    /// What the cooldown divides by.
    pub reduction: f32,
    /// The slot at which this update starts.
    pub first: u32,
}

impl Schedule {
    #[inline(always)]
    fn get(self, i: u32) -> f32 {
        let slot = self.first + i;
        self.epsilon_0 / sqrt((slot + 1) as f32) / if slot >= self.cooldown { self.reduction } else { 1.0 }
    }
}

/// Pads an update's weights and step sizes, and checks its small tensors on the way. It runs over
/// the longest of them.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Prepare {
    /// `[S, H]`.
    pub weights: Ptr<f32>,
    /// `[T]`, or null for `schedule`.
    pub eps_t: Ptr<f32>,
    /// Stands in for `eps_t`.
    pub schedule: Schedule,
    /// Null if `eps_xy_len` is 0.
    pub eps_xy: Ptr<f32>,
    /// `[H]`, or null for 1/H.
    pub h_init: Ptr<f32>,
    /// `[H]`: what `h_init` stands for.
    pub start: PtrMut<f32>,
    /// `[S + 1, pitch]`, or null to leave the weights alone.
    pub padded_weights: PtrMut<Chunk>,
    /// `[padded_slots]`.
    pub padded_eps_t: PtrMut<f32>,
    /// See [`Fault`].
    pub status: PtrMut<u64>,
    /// Chunks in a padded row.
    pub pitch: Divisor,
    /// A padded row repeats after this many chunks.
    pub period: Divisor,
    /// S.
    pub inputs: u32,
    /// H.
    pub neurons: u32,
    /// T.
    pub slots: u32,
    /// T and its padding.
    pub padded_slots: u32,
    /// Elements of `eps_xy`.
    pub eps_xy_len: u32,
}

impl Map for Prepare {
    #[inline(always)]
    fn apply(&self, memory: impl Memory, i: u32) {
        let get = |fault, values, i| checked(memory, self.status, fault, values, i);
        let (row, chunk) = self.pitch.split(i);
        if row <= self.inputs && !self.padded_weights.is_null() {
            let (column, mut weights) = (4 * self.period.split(chunk).1, [0.0; 4]);
            unroll!(for k in 0..4 {
                if row < self.inputs && column + (k as u32) < self.neurons {
                    weights[k] = get(Fault::Weights, self.weights, row * self.neurons + column + k as u32);
                }
            });
            memory.set(self.padded_weights, i, weights);
        }
        if i < self.padded_slots {
            let eps = match (i < self.slots, self.eps_t.is_null()) {
                (false, _) => 0.0,
                (true, true) => self.schedule.get(i),
                (true, false) => get(Fault::EpsT, self.eps_t, i),
            };
            memory.set(self.padded_eps_t, i, eps);
        }
        if i < self.eps_xy_len {
            get(Fault::EpsXy, self.eps_xy, i);
        }
        if i < self.neurons {
            let even = 1.0 / self.neurons as f32;
            memory.set(
                self.start,
                i,
                if self.h_init.is_null() { even } else { get(Fault::HInit, self.h_init, i) },
            );
        }
    }
}

/// Reports elements that are negative or not finite.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Check {
    /// A stretch of the tensor.
    pub values: Ptr<f32>,
    /// See [`Fault`].
    pub status: PtrMut<u64>,
    /// The tensor's elements before the stretch.
    pub first: u64,
    /// Which tensor it is.
    pub fault: u32,
}

impl Map for Check {
    #[inline(always)]
    fn apply(&self, memory: impl Memory, i: u32) {
        if !is_amount(memory.get(self.values, i)) {
            memory.report(self.status, self.fault, self.first + u64::from(i));
        }
    }
}

/// Sets every word.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Fill {
    /// The array.
    pub words: PtrMut<u32>,
    /// What each becomes.
    pub value: u32,
}

impl Map for Fill {
    #[inline(always)]
    fn apply(&self, memory: impl Memory, i: u32) {
        memory.set(self.words, i, self.value);
    }
}

/// A layer's input, seen as patches.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Patches {
    /// `[B, C, pixels]`.
    pub input: Ptr<f32>,
    /// The layer's window.
    pub geometry: Geometry,
}

impl Patches {
    /// Input neuron `s` of a population.
    #[inline(always)]
    pub fn get(&self, memory: impl Memory, population: u32, s: u32) -> f32 {
        let (image, position) = self.geometry.positions.split(population);
        self.geometry.source(image, position, s).map_or(0.0, |at| memory.get(self.input, at))
    }
}

/// Writes out every patch; over `[B, S, positions]`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Unfold {
    /// What is read.
    pub patches: Patches,
    /// `[B, S, positions]`.
    pub output: PtrMut<f32>,
    /// S.
    pub inputs: Divisor,
}

impl Map for Unfold {
    #[inline(always)]
    fn apply(&self, memory: impl Memory, i: u32) {
        let positions = self.patches.geometry.positions;
        let (plane, position) = positions.split(i);
        let (image, s) = self.inputs.split(plane);
        memory.set(self.output, i, self.patches.get(memory, image * positions.get() + position, s));
    }
}
