//! Building the sampler's tables, and writing spikes out.

use bytemuck::{Pod, Zeroable};
use simt::{Ptr, PtrMut, unroll};

use super::Map;
use crate::alias::Alias;
use crate::divisor::Divisor;
use crate::memory::{Fault, Memory, is_amount};
use crate::sampler::{Cells, Sampler};
use crate::window::Geometry;

/// Returns the sum of `len` weights, and stores their table unless `table` is null.
#[inline(always)]
fn tabulate(
    memory: impl Memory,
    format: Alias,
    len: u32,
    weight: impl Fn(u32) -> f32,
    (table, first, stride): (PtrMut<u32>, u32, u32),
) -> f32 {
    // Bad input is reported elsewhere; here it must only not lead a draw out of bounds.
    let weight = |i| Some(weight(i)).filter(|&value| is_amount(value)).unwrap_or(0.0);
    let total = (0..len).fold(0.0, |sum, i| sum + f64::from(weight(i)));
    if total > 0.0 && !table.is_null() {
        format.build(len, total, weight, |i, entry| memory.set(table, first + i * stride, entry));
    }
    (total as f32).min(f32::MAX)
}

/// The sampler's second level; over `[B, groups, pixels]`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct ChannelTables {
    /// `[B, C, pixels]`.
    pub input: Ptr<f32>,
    /// `[B, C, pixels]`, or null if only the sums are wanted.
    pub tables: PtrMut<u32>,
    /// `[B, groups, pixels]`: the sum of each group.
    pub masses: PtrMut<f32>,
    /// The layer's cells.
    pub cells: Cells,
}

impl Map for ChannelTables {
    #[inline(always)]
    fn apply(&self, memory: impl Memory, i: u32) {
        let Geometry { pixels, channels, .. } = self.cells.geometry;
        let (plane, pixel) = pixels.split(i);
        let (image, group) = self.cells.groups.split(plane);
        let (channel, len) = self.cells.channels(group);
        let first = (image * channels.get() + channel) * pixels.get() + pixel;
        let weight = |channel| memory.get(self.input, first + channel * pixels.get());
        let mass =
            tabulate(memory, self.cells.channel_format, len, weight, (self.tables, first, pixels.get()));
        memory.set(self.masses, i, mass);
    }
}

/// The sampler's first level; over populations.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct CellTables {
    /// `[B, groups, pixels]`.
    pub masses: Ptr<f32>,
    /// `[cells, populations]`, or null if only the sums are wanted.
    pub tables: PtrMut<u32>,
    /// The sum of each patch.
    pub totals: PtrMut<f32>,
    /// Populations in the batch.
    pub populations: u32,
    /// The layer's cells.
    pub cells: Cells,
}

impl Map for CellTables {
    #[inline(always)]
    fn apply(&self, memory: impl Memory, i: u32) {
        // Cells are to groups what input neurons are to channels.
        let geometry = Geometry { channels: self.cells.groups, ..self.cells.geometry };
        let (image, position) = geometry.positions.split(i);
        let weight =
            |cell| geometry.source(image, position, cell).map_or(0.0, |at| memory.get(self.masses, at));
        let table = (self.tables, i, self.populations);
        memory.set(self.totals, i, tabulate(memory, self.cells.cell_format, self.cells.count, weight, table));
    }
}

/// Writes the next `slots` spikes of each seeded train, and -1 once it has no more; over populations.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Trains {
    /// Draws for each population, or once for each image.
    pub sampler: Sampler,
    /// The layer's window.
    pub geometry: Geometry,
    /// Not 0 if the sampler draws for images. A population then keeps the draws that fall in its patch.
    pub whole_layer: u32,
    /// `[B, slots, positions]`.
    pub spikes: PtrMut<i32>,
    /// How many draws each population has used.
    pub cursors: PtrMut<u32>,
    /// The least number of draws that a population has used and that is not all of them, in a status word.
    pub unfinished: PtrMut<u64>,
    /// Slots in `spikes`.
    pub slots: u32,
    /// T.
    pub draws: u32,
}

impl Map for Trains {
    #[inline(always)]
    fn apply(&self, memory: impl Memory, i: u32) {
        let geometry = &self.geometry;
        let (image, position) = geometry.positions.split(i);
        let site = self.sampler.site(memory, if self.whole_layer == 0 { i } else { image });
        let local = |spike| {
            if self.whole_layer == 0 {
                return Some(spike);
            }
            let (channel, pixel) = geometry.pixels.split(spike);
            Some(channel * geometry.taps.get() + geometry.tap(position, pixel)?)
        };
        let at = |slot| (image * self.slots + slot) * geometry.positions.get() + position;
        let mut cursor = if site.silent { self.draws } else { memory.get(self.cursors.as_const(), i) };
        let mut slot = 0;
        while cursor < self.draws && slot < self.slots {
            let quad = self
                .sampler
                .quad(memory, &site, cursor / 4, |cell| self.sampler.cell_entry(memory, &site, cell));
            unroll!(for k in 0..4 {
                if cursor % 4 == k as u32 && cursor < self.draws && slot < self.slots {
                    cursor += 1;
                    if let Some(s) = local(self.sampler.finish(quad[k])) {
                        memory.set(self.spikes, at(slot), s.cast_signed());
                        slot += 1;
                    }
                }
            });
        }
        for slot in slot..self.slots {
            memory.set(self.spikes, at(slot), -1);
        }
        memory.set(self.cursors, i, cursor);
        if cursor < self.draws {
            memory.report(self.unfinished, 0, cursor.into());
        }
    }
}

/// Each population's prefix sums, added in f64 and kept in f32; over populations.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Cumulate {
    /// `[B, S, positions]`.
    pub patches: Ptr<f32>,
    /// `[B, S, positions]`.
    pub sums: PtrMut<f32>,
    /// Populations to an image.
    pub positions: Divisor,
    /// S.
    pub inputs: u32,
}

impl Map for Cumulate {
    #[inline(always)]
    fn apply(&self, memory: impl Memory, i: u32) {
        let (image, position) = self.positions.split(i);
        let mut sum = 0.0;
        for s in 0..self.inputs {
            let at = (image * self.inputs + s) * self.positions.get() + position;
            sum += f64::from(memory.get(self.patches, at));
            memory.set(self.sums, at, (sum as f32).min(f32::MAX));
        }
    }
}

/// The first input neuron whose share of the prefix sum is positive and reaches a given random
/// number, or -1 in a patch of zeros; over `[B, T, positions]`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Search {
    /// From [`Cumulate`].
    pub sums: Ptr<f32>,
    /// `[B, T, positions]`.
    pub uniform: Ptr<f32>,
    /// `[B, T, positions]`.
    pub spikes: PtrMut<i64>,
    /// See [`Fault`].
    pub status: PtrMut<u64>,
    /// The caller's random numbers before these.
    pub first: u64,
    /// Populations to an image.
    pub positions: Divisor,
    /// T.
    pub slots: Divisor,
    /// S.
    pub inputs: u32,
}

impl Map for Search {
    #[inline(always)]
    fn apply(&self, memory: impl Memory, i: u32) {
        let (plane, position) = self.positions.split(i);
        let image = self.slots.split(plane).0;
        let sum = |s| memory.get(self.sums, (image * self.inputs + s) * self.positions.get() + position);
        let (total, uniform) = (sum(self.inputs - 1), memory.get(self.uniform, i));
        if !(0.0..1.0).contains(&uniform) {
            memory.report(self.status, Fault::Uniform as u32, self.first + u64::from(i));
        }
        let (mut low, mut high) = (0, self.inputs - 1);
        while low < high {
            let middle = low.midpoint(high);
            let reached = sum(middle);
            (low, high) =
                if reached > 0.0 && reached / total >= uniform { (low, middle) } else { (middle + 1, high) };
        }
        memory.set(self.spikes, i, if total > 0.0 { low.into() } else { -1 });
    }
}
