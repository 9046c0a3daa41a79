//! Dispersal on a density raster.
//!
//! A jump is accepted in proportion to the deme where it lands. Against the largest deme of all,
//! one city would have nearly every jump in the countryside rejected. So the slots up to the largest
//! deme nearby are proposed with any jump, and those above it only with the rare jumps that go further.

use bytemuck::{Pod, Zeroable};
use simt::rng::uniform_f64;

use crate::lineage::Rates;
use crate::world::{Shape, Source, Tables};

/// A raster of deme sizes, which are the first words of the tables.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Grid {
    /// Columns.
    pub width: u32,
    /// Rows.
    pub height: u32,
    /// The deme of every cell beyond the edges.
    pub outside: u32,
    /// The largest deme.
    pub fullest: u32,
    /// Bits of a place that hold the index in the deme.
    pub deme_bits: u32,
    /// Bits of a place that hold each coordinate.
    pub side_bits: u32,
}

impl Grid {
    /// The place of a slot.
    #[inline(always)]
    pub fn pack(&self, x: u32, y: u32, i: u32) -> u64 {
        let side = (1u64 << self.side_bits) - 1;
        ((u64::from(y) & side) << self.side_bits | u64::from(x) & side) << self.deme_bits | u64::from(i)
    }

    /// The slot of a place. Cells left of the raster and above it count down from 2^32.
    #[inline(always)]
    pub fn unpack(&self, place: u64) -> (u32, u32, u32) {
        let spare = 32 - self.side_bits;
        let extend = |bits: u64| (((bits as u32) << spare) as i32 >> spare) as u32;
        let cell = place >> self.deme_bits;
        (extend(cell), extend(cell >> self.side_bits), (place & ((1 << self.deme_bits) - 1)) as u32)
    }
}

/// How far a replicate's jumps nearly always stay, and the table of the largest demes within that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Reach {
    /// The chance that a jump is `2^bits` cells or longer.
    pub beyond: f64,
    /// The table has an entry for each tile of `2^bits` cells a side, which covers the eight around it too. With 0 there is none.
    pub bits: u32,
    /// The word where the table starts.
    pub table: u32,
}

impl Grid {
    /// A deme that no jump within reach of a cell can exceed.
    #[inline(always)]
    fn fullest_near(&self, tables: impl Tables, reach: &Reach, x: u32, y: u32) -> u32 {
        if reach.bits == 0 {
            return self.fullest;
        }
        let (column, row) = (x as i32 >> reach.bits, y as i32 >> reach.bits);
        let (last_column, last_row) =
            (((self.width - 1) >> reach.bits) as i32, ((self.height - 1) >> reach.bits) as i32);
        if column < -1 || row < -1 || column > last_column + 1 || row > last_row + 1 {
            return self.outside;
        }
        let tile = row.min(last_row).max(0) * (last_column + 1) + column.min(last_column).max(0);
        tables.word(reach.table + tile as u32).max(self.outside)
    }

    /// One attempt at a dispersal from `place`.
    #[inline(always)]
    pub(crate) fn attempt(
        &self,
        tables: impl Tables,
        shape: &Shape,
        rates: &Rates,
        place: u64,
        mut by: (u32, u32),
        source: &mut impl Source,
    ) -> Option<u64> {
        let (x, y, _) = self.unpack(place);
        let near = self.fullest_near(tables, &rates.reach, x, y);
        let above = f64::from(self.fullest - near);
        // One draw both accepts the cell in proportion to its deme and picks the slot.
        let mut i = (uniform_f64(source.bits()) * (f64::from(near) + above * rates.reach.beyond)) as u32;
        if i >= near {
            i = near + (uniform_f64(source.bits()) * above) as u32;
            by = shape.jump_beyond((1u64 << (2 * rates.reach.bits)) as f64, rates, source);
        }
        let (mut x, mut y) = (x.wrapping_add(by.0), y.wrapping_add(by.1));
        if self.outside != 0 {
            (x, y, _) = self.unpack(self.pack(x, y, 0));
        }
        let deme =
            if x < self.width && y < self.height { tables.word(y * self.width + x) } else { self.outside };
        (i < deme).then(|| self.pack(x, y, i))
    }
}
