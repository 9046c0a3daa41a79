//! The unit of work that the host plans and the transforms carry out.

use bytemuck::{Pod, Zeroable};

/// Transforms of evenly spaced samples, all added to the same spectrum.
///
/// A *unit* is a frame, or several short ones side by side. A transform takes two units, as its
/// real and imaginary parts, or one if the samples are complex.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Run {
    /// The time at which each part's first unit starts.
    pub starts: [u32; 2],
    /// How many transforms.
    pub count: u32,
    /// Any of the constants of this type.
    pub flags: u32,
    /// The times that belong to the record. Samples outside count as zero.
    pub window: [u32; 2],
    /// The partial spectrum to write, with [`Self::FLUSH`].
    pub slot: u32,
    /// After passes through device memory, the row that this run finishes in each transform there.
    pub row: u32,
}

impl Run {
    /// The spectrum is gate 1's.
    pub const GATE: u32 = 1;
    /// The samples are polarisation 1's.
    pub const POLARISATION: u32 = 1 << 1;
    /// For each part: its units hold heaps that the fill value replaces.
    pub const MIXED: [u32; 2] = [1 << 2, 1 << 3];
    /// There is no second unit. Its start repeats the first's.
    pub const LONE: u32 = 1 << 4;
    /// Samples are fetched one at a time, which suits any layout and a unit that leaves the window.
    pub const IRREGULAR: u32 = 1 << 5;
    /// The sums so far go to `slot` after this run.
    pub const FLUSH: u32 = 1 << 6;
    /// They are added to what the slot holds.
    pub const ADD: u32 = 1 << 7;

    /// Whether any of `flags` is set.
    #[inline(always)]
    pub const fn has(&self, flags: u32) -> bool {
        self.flags & flags != 0
    }

    /// 0 or 1.
    #[inline(always)]
    pub const fn gate(&self) -> u32 {
        self.has(Self::GATE) as u32
    }

    /// 0 or 1.
    #[inline(always)]
    pub const fn polarisation(&self) -> u32 {
        self.has(Self::POLARISATION) as u32
    }
}
