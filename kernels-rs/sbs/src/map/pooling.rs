//! The layers without weights, forward and backward.

use bytemuck::{Pod, Zeroable};
use simt::{Ptr, PtrMut};

use super::Map;
use crate::divisor::Divisor;
use crate::memory::Memory;
use crate::window::Geometry;

/// The tap with the first greatest value of a window, and that value. Padding never wins.
#[inline(always)]
pub fn winner(
    memory: impl Memory,
    input: Ptr<f32>,
    geometry: &Geometry,
    plane: u32,
    position: u32,
) -> (u32, f32) {
    let mut best = (u32::MAX, 0.0);
    for tap in 0..geometry.taps.get() {
        if let Some(pixel) = geometry.pixel(position, tap) {
            let value = memory.get(input, plane * geometry.pixels.get() + pixel);
            if best.0 == u32::MAX || value > best.1 {
                best = (tap, value);
            }
        }
    }
    best
}

/// The mean of each window, padding included, or its maximum; over `[B, C, positions]`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Pool {
    /// `[B, C, pixels]`.
    pub input: Ptr<f32>,
    /// `[B, C, positions]`.
    pub output: PtrMut<f32>,
    /// The window.
    pub geometry: Geometry,
    /// Not 0 for the maximum.
    pub maximum: u32,
}

impl Map for Pool {
    #[inline(always)]
    fn apply(&self, memory: impl Memory, i: u32) {
        let geometry = &self.geometry;
        let (plane, position) = geometry.positions.split(i);
        let value = if self.maximum != 0 {
            winner(memory, self.input, geometry, plane, position).1
        } else {
            let pixels = (0..geometry.taps.get()).filter_map(|tap| geometry.pixel(position, tap));
            let sum = pixels
                .fold(0.0, |sum, pixel| sum + memory.get(self.input, plane * geometry.pixels.get() + pixel));
            sum / geometry.taps.get() as f32
        };
        memory.set(self.output, i, value);
    }
}

/// The gradient of [`Pool`]; over `[B, C, pixels]`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Unpool {
    /// `[B, C, pixels]`.
    pub input: Ptr<f32>,
    /// `[B, C, positions]`.
    pub grad_output: Ptr<f32>,
    /// `[B, C, pixels]`.
    pub grad_input: PtrMut<f32>,
    /// The window.
    pub geometry: Geometry,
    /// Not 0 for the maximum.
    pub maximum: u32,
}

impl Map for Unpool {
    #[inline(always)]
    fn apply(&self, memory: impl Memory, i: u32) {
        let geometry = &self.geometry;
        let (plane, pixel) = geometry.pixels.split(i);
        let sum = geometry.sum_over(pixel, |position, tap| {
            let counts = self.maximum == 0 || winner(memory, self.input, geometry, plane, position).0 == tap;
            if counts {
                memory.get(self.grad_output, plane * geometry.positions.get() + position)
            } else {
                0.0
            }
        });
        memory.set(
            self.grad_input,
            i,
            if self.maximum != 0 { sum } else { sum / geometry.taps.get() as f32 },
        );
    }
}

/// The level that on and off channels measure from.
const MIDDLE: f32 = 0.5;

/// Splits each value into its excess over one half and its shortfall; over the input.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct OnOff {
    /// `[B, C, pixels]`.
    pub input: Ptr<f32>,
    /// `[B, 2 C, pixels]`.
    pub output: PtrMut<f32>,
    /// Values in one image of the input.
    pub per_image: Divisor,
}

impl Map for OnOff {
    #[inline(always)]
    fn apply(&self, memory: impl Memory, i: u32) {
        let on = i + self.per_image.split(i).0 * self.per_image.get();
        let excess = memory.get(self.input, i) - MIDDLE;
        memory.set(self.output, on, excess.max(0.0));
        memory.set(self.output, on + self.per_image.get(), (-excess).max(0.0));
    }
}

/// The gradient of [`OnOff`]; over the input.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct OnOffGradient {
    /// `[B, C, pixels]`.
    pub input: Ptr<f32>,
    /// `[B, 2 C, pixels]`.
    pub grad_output: Ptr<f32>,
    /// `[B, C, pixels]`.
    pub grad_input: PtrMut<f32>,
    /// Values in one image of the input.
    pub per_image: Divisor,
}

impl Map for OnOffGradient {
    #[inline(always)]
    fn apply(&self, memory: impl Memory, i: u32) {
        let on = i + self.per_image.split(i).0 * self.per_image.get();
        let gradient = match memory.get(self.input, i) {
            value if value > MIDDLE => memory.get(self.grad_output, on),
            value if value < MIDDLE => -memory.get(self.grad_output, on + self.per_image.get()),
            _ => 0.0,
        };
        memory.set(self.grad_input, i, gradient);
    }
}
