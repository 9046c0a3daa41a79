//! Walker's alias tables: a draw from any distribution costs one random word and one load.
//!
//! An entry holds its alias in as few low bits as the table's length needs, and above them the
//! chance of keeping the entry's own index.

use bytemuck::{Pod, Zeroable};

/// The format of tables with at most some number of entries.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Alias {
    mask: u32,
}

impl Alias {
    /// For tables of up to `longest` entries.
    pub const fn new(longest: u32) -> Self {
        Self { mask: longest.next_power_of_two() - 1 }
    }

    /// Starts a draw from `len` entries with a random `word`. The ticket holds a bucket in its low
    /// bits and a fraction above them.
    #[inline(always)]
    pub fn ticket(self, word: u32, len: u32) -> u32 {
        let product = u64::from(word) * u64::from(len);
        product as u32 & !self.mask | (product >> 32) as u32
    }

    /// The entry that a ticket needs.
    #[inline(always)]
    pub fn bucket(self, ticket: u32) -> u32 {
        ticket & self.mask
    }

    /// The index drawn.
    #[inline(always)]
    pub fn redeem(self, ticket: u32, entry: u32) -> u32 {
        self.mask & if (ticket | self.mask) < entry { ticket } else { entry }
    }

    /// A whole draw.
    #[inline(always)]
    pub fn draw(self, word: u32, len: u32, entry: impl FnOnce(u32) -> u32) -> u32 {
        let product = u64::from(word) * u64::from(len);
        let bucket = (product >> 32) as u32;
        let entry = entry(bucket);
        if (product as u32 | self.mask) < entry { bucket } else { entry & self.mask }
    }

    /// Writes the table for `len` weights whose sum, `total`, is positive. A weight of zero is
    /// never drawn.
    ///
    /// Two cursors sweep the weights, so no work list is needed: one finds the buckets that are
    /// short, the other the next one with a surplus to fill them.
    #[inline(always)]
    pub fn build(self, len: u32, total: f64, weight: impl Fn(u32) -> f32, store: impl Fn(u32, u32)) {
        const NONE: u32 = u32::MAX;
        for i in 0..len {
            store(i, i);
        }
        let per_bucket = f64::from(len) / total;
        let (mut short, mut next_donor, mut donor, mut left) = (0, 0, NONE, 1.0);
        loop {
            let giving = left > 1.0;
            let i = if giving { short } else { next_donor };
            if i >= len {
                // Whatever remains is a whole bucket, but for rounding.
                return;
            }
            short += u32::from(giving);
            next_donor += u32::from(!giving);
            let share = f64::from(weight(i)) * per_bucket;
            if giving != (share > 1.0) {
                let (bucket, own, alias) = if giving { (i, share, donor) } else { (donor, left, i) };
                if bucket != NONE {
                    store(bucket, (own * 4_294_967_296.0) as u32 & !self.mask | alias);
                }
                (donor, left) = (alias, left + share - 1.0);
            }
        }
    }
}
