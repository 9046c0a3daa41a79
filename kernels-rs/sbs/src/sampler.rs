//! Seeded spikes, drawn straight from a layer's input.
//!
//! A table of S entries for each population would be far larger than the input, since patches
//! overlap. So a draw has two levels. A population's own table picks a *cell*, one group of
//! channels under one tap. That pixel's table, which all populations over it share, picks the
//! channel.

use bytemuck::{Pod, Zeroable};
use simt::rng::philox;
use simt::{Ptr, unroll};

use crate::alias::Alias;
use crate::divisor::Divisor;
use crate::memory::Memory;
use crate::window::Geometry;

/// Which images of a data set a batch holds. Random numbers are counted by these indices.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Order {
    /// The data set's indices in a shuffled order, or null for their own order.
    pub shuffled: Ptr<u32>,
    /// Where in that order the batch starts.
    pub first: u32,
}

impl Order {
    /// The index in the data set of the batch's `image`.
    #[inline(always)]
    pub fn index(self, memory: impl Memory, image: u32) -> u32 {
        let at = self.first + image;
        if self.shuffled.is_null() { at } else { memory.get(self.shuffled, at) }
    }
}

/// How a layer's input neurons divide into cells.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Cells {
    /// The layer's window.
    pub geometry: Geometry,
    /// Groups of channels.
    pub groups: Divisor,
    /// Channels in each group but the last.
    pub group_size: u32,
    /// Cells of a population: groups times taps.
    pub count: u32,
    /// The format of a population's table.
    pub cell_format: Alias,
    /// The format of a pixel's table.
    pub channel_format: Alias,
}

impl Cells {
    /// One thread builds a table, so neither level may be long.
    pub fn new(geometry: Geometry) -> Self {
        let channels = geometry.channels.get();
        let groups = channels.div_ceil(geometry.inputs().isqrt().max(64));
        let group_size = channels.div_ceil(groups);
        let count = groups * geometry.taps.get();
        Self {
            geometry,
            groups: Divisor::new(groups),
            group_size,
            count,
            cell_format: Alias::new(count),
            channel_format: Alias::new(group_size),
        }
    }

    /// Whether a cell can hold several input neurons.
    #[inline(always)]
    pub fn has_channels(&self) -> bool {
        self.group_size > 1
    }

    /// The first channel of a group, and how many it has.
    #[inline(always)]
    pub fn channels(&self, group: u32) -> (u32, u32) {
        let first = group * self.group_size;
        (first, self.group_size.min(self.geometry.channels.get() - first))
    }
}

/// A population, as the sampler knows it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Site {
    /// Its number in the batch.
    pub population: u32,
    /// Its image's number in the batch.
    pub image: u32,
    /// Its image's index in the data set.
    pub index: u32,
    /// Its position in the image.
    pub position: u32,
    /// Whether its patch is all zero, so that it has no table and gets no spikes.
    pub silent: bool,
}

/// The tables of a batch, and the key of its random numbers.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Sampler {
    /// Stands for the seed, the epoch and the layer.
    pub key: u64,
    /// `[cells, populations]`.
    pub cell_tables: Ptr<u32>,
    /// Laid out as the input is.
    pub channel_tables: Ptr<u32>,
    /// The sum of each population's patch.
    pub totals: Ptr<f32>,
    /// The batch's images.
    pub order: Order,
    /// Populations in the batch.
    pub populations: u32,
    /// The layer's cells.
    pub cells: Cells,
}

impl Sampler {
    /// Looks up a population.
    #[inline(always)]
    pub fn site(&self, memory: impl Memory, population: u32) -> Site {
        let (image, position) = self.cells.geometry.positions.split(population);
        let silent = memory.get(self.totals, population) == 0.0;
        Site { population, image, index: self.order.index(memory, image), position, silent }
    }

    /// The random words of slots `4 * quad..4 * quad + 4`: level 0 for cells, 1 for channels.
    #[inline(always)]
    pub fn words(&self, site: &Site, quad: u32, level: u32) -> [u32; 4] {
        // With the key in the counter, Philox's own round keys are constants and take no registers.
        let (low, high) = (self.key as u32, (self.key >> 32) as u32);
        philox(0, [site.index, 2 * quad + level, site.position.wrapping_add(high), low])
    }

    /// An entry of a population's table.
    #[inline(always)]
    pub fn cell_entry(&self, memory: impl Memory, site: &Site, cell: u32) -> u32 {
        memory.get(self.cell_tables, cell * self.populations + site.population)
    }

    /// Draws a cell from a population's table, wherever that is kept.
    #[inline(always)]
    pub fn cell(&self, word: u32, entry: impl FnOnce(u32) -> u32) -> u32 {
        self.cells.cell_format.draw(word, self.cells.count, entry)
    }

    /// Starts to draw an input neuron of `cell`.
    #[inline(always)]
    pub fn start(&self, memory: impl Memory, site: &Site, cell: u32, word: u32) -> Pending {
        let (geometry, format) = (&self.cells.geometry, self.cells.channel_format);
        let (group, tap) = geometry.taps.split(cell);
        let (first, len) = self.cells.channels(group);
        let ticket = format.ticket(word, len);
        let plane = site.image * geometry.channels.get() + first + format.bucket(ticket);
        let entry = memory.get(
            self.channel_tables,
            plane * geometry.pixels.get() + geometry.inner_pixel(site.position, tap),
        );
        Pending { first: first * geometry.taps.get() + tap, ticket, entry }
    }

    /// The input neuron.
    #[inline(always)]
    pub fn finish(&self, Pending { first, ticket, entry }: Pending) -> u32 {
        first + self.cells.channel_format.redeem(ticket, entry) * self.cells.geometry.taps.get()
    }

    /// Starts the draws of slots `4 * quad..4 * quad + 4`, for a population that is not silent.
    #[inline(always)]
    pub fn quad(
        &self,
        memory: impl Memory,
        site: &Site,
        quad: u32,
        entry: impl Fn(u32) -> u32,
    ) -> [Pending; 4] {
        let (words, mut draws) = (self.words(site, quad, 0), [Pending::default(); 4]);
        unroll!(for k in 0..4 {
            draws[k].first = self.cell(words[k], &entry)
        });
        if self.cells.has_channels() {
            let words = self.words(site, quad, 1);
            unroll!(for k in 0..4 {
                draws[k] = self.start(memory, site, draws[k].first, words[k])
            });
        }
        draws
    }
}

/// A draw whose last load may still be on its way.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pending {
    /// The first input neuron of its cell, which is the spike if cells have no channels.
    pub first: u32,
    ticket: u32,
    entry: u32,
}
