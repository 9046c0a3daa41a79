//! Background input, added to the ring just before its step.
//!
//! The number of events is found by inverting a table of the distribution, which is exact to 2^-32
//! and the same on every device. A constant drive is a distribution with one outcome.

use simt::math::round_to_i64;
use simt::rng::philox;

use crate::layout::{Extent, padded};
use crate::memory::Memory;
use crate::record;
use crate::tier::Tier;

/// The neurons that share one call of the random generator.
pub const QUAD: u32 = 4;
/// A table's thresholds come in groups of this many, and the last of all is `u32::MAX`.
pub const THRESHOLDS: u32 = 8;

record! {
    /// One drive of some tiles of a population.
    pub struct Feed {
        /// The population's.
        extent: Extent,
        /// The first tile's first cell of the sum that it adds to.
        cell: u32,
        /// The index of the first neuron.
        index: u32,
        /// The number of quads, counting a tile of fewer neurons as one.
        quads: u32,
        /// A tile has `1 << quad_shift` of them.
        quad_shift: u32,
        /// The random key.
        key: u64,
        /// The address of the first neuron's [`Odds`].
        odds: u32,
        /// The step from one neuron's to the next: 0 if they share it.
        odds_step: u32,
        /// Whether the sum has 64 bits.
        wide: bool,
    }

    /// The start of a table. Thresholds follow: each that a random word is above adds an event.
    pub struct Odds {
        /// The weight of an event.
        payload: u32,
        /// The fewest events.
        least: u32,
    }
}

impl Feed {
    /// The lane of the first neuron of `quad`, its tile, and its index in the population.
    #[inline(always)]
    fn seat(&self, quad: u32) -> (u32, u32, u32) {
        let tile = quad >> self.quad_shift;
        let lane = (quad - (tile << self.quad_shift)) * QUAD;
        (lane, tile, self.index + tile * self.extent.index_step + lane)
    }

    /// The random words of `quad` in `step`.
    #[inline(always)]
    pub fn random(&self, quad: u32, step: u64) -> [u32; 4] {
        philox(self.key, [self.seat(quad).2 / QUAD, step as u32, (step >> 32) as u32, 0])
    }

    /// Adds the events that `random` gives `quad` to the slot that starts at word `slot_start`.
    #[inline(always)]
    pub fn add<T: Tier>(&self, hot: impl Memory, quad: u32, slot_start: u32, random: [u32; 4]) {
        let (lane, tile, index) = self.seat(quad);
        let cells = hot.skip(slot_start + self.cell + tile * self.extent.cell_step);
        let neurons = self.extent.neurons_from(index.min(self.extent.size));
        let shared = Table::at(hot, self.odds);
        simt::unroll!(for word in 0..4 {
            let after = (word as u32).wrapping_sub(index % QUAD);
            if after < neurons {
                let lane = lane + after;
                let own = self.odds + (tile * self.extent.fill + lane) * self.odds_step;
                let table = if T::ALL && self.odds_step != 0 { Table::at(hot, own) } else { shared };
                let (payload, events) = (table.odds.payload, table.events(hot, random[word]));
                if T::ALL && self.wide {
                    let weight = round_to_i64(f32::from_bits(payload)) as u64;
                    cells.add_long(2 * lane, weight.wrapping_mul(events.into()));
                } else {
                    cells.fetch_add(lane, payload.wrapping_mul(events));
                }
            }
        });
    }
}

/// The start of a table, which is all that most draws need.
#[derive(Clone, Copy)]
struct Table {
    odds: Odds,
    first: [[u32; 4]; 2],
    /// The address of the thresholds.
    thresholds: u32,
}

impl Table {
    #[inline(always)]
    fn at(hot: impl Memory, at: u32) -> Self {
        let thresholds = at + padded::<Odds>();
        Self { odds: hot.record(at), first: Self::group(hot, thresholds), thresholds }
    }

    #[inline(always)]
    fn group(hot: impl Memory, at: u32) -> [[u32; 4]; 2] {
        [hot.get_quad(at), hot.get_quad(at + 4)]
    }

    #[inline(always)]
    fn events(&self, hot: impl Memory, word: u32) -> u32 {
        let (mut group, mut passed) = (self.first, 0);
        while group[1][3] < word {
            passed += THRESHOLDS;
            group = Self::group(hot, self.thresholds + passed);
        }
        let ([a, b, c, d], [e, f, g, _]) = (group[0], group[1]);
        let below = |threshold: u32| u32::from(threshold < word);
        self.odds.least + passed + below(a) + below(b) + below(c) + below(d) + below(e) + below(f) + below(g)
    }
}
