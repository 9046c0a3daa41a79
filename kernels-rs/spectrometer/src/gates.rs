//! Which gate a heap belongs to, and the value that stands in for it in the other.

use bytemuck::{Pod, Zeroable};
use simt::{Ptr, PtrMut, block, grid, unroll, warp};

use crate::samples::{Packing, Quad, sample};

/// The bits of a heap's state that hold its gate (0 or 1) or [`LOST`].
pub const GATE: u8 = 3;
/// The state of a heap that never arrived.
pub const LOST: u8 = 2;
/// Added to the gate of a heap in which the digitiser saturated.
pub const SATURATED: u8 = 4;
/// Copies of the sums, so that atomic additions do not all queue at one address.
pub const SUM_COPIES: usize = warp::SIZE as usize;

/// Where the gate is among a block's side-channel words.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct SideChannel {
    /// Words for each heap.
    pub words: u32,
    /// The word that is read.
    pub word: u32,
    /// Its bit that holds the gate.
    pub bit: u32,
    /// Heaps for each time, whose words are merged.
    pub polarisations: u32,
}

impl SideChannel {
    /// The state of the heaps in time slot `slot`. The words may be unaligned, hence `byte`.
    #[inline(always)]
    pub fn state(self, byte: impl Fn(usize) -> u8, slot: usize) -> u8 {
        let stride = 8 * self.words as usize;
        let first = slot * self.polarisations as usize * stride + 8 * self.word as usize;
        let last = first + (self.polarisations as usize - 1) * stride;
        let bit =
            |bit: u32| (byte(first + bit as usize / 8) | byte(last + bit as usize / 8)) >> (bit % 8) & 1;
        let arrived = bit(self.bit) | (bit(1) * SATURATED);
        if bit(63) == 1 { LOST } else { arrived }
    }
}

/// One polarisation's fill values after a block whose gates `kept` samples with these `sums`.
/// `pooled` gives both gates the mean of all.
#[inline(always)]
pub fn next_fills(previous: [f64; 2], sums: [i64; 2], kept: [u64; 2], pooled: bool) -> [f64; 2] {
    let mean =
        |sum: i64, count: u64, otherwise| if count == 0 { otherwise } else { sum as f64 / count as f64 };
    if pooled {
        [mean(sums[0] + sums[1], kept[0] + kept[1], 0.0); 2]
    } else {
        [mean(sums[0], kept[0], previous[0]), mean(sums[1], kept[1], previous[1])]
    }
}

/// A block's gating, on the device.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Gates {
    /// A state for each time slot; null in a plain recording.
    pub states: Ptr<u8>,
    /// Fill values, by polarisation and gate.
    pub fills: PtrMut<f64>,
    /// Sums of kept samples, by copy, polarisation and gate; null if they are not wanted.
    pub sums: PtrMut<i64>,
}

impl Gates {
    #[inline(always)]
    pub(crate) fn fill(self, polarisation: u32, gate: u32) -> f64 {
        self.fills.load((2 * polarisation + gate) as usize)
    }

    /// Adds every lane's `sum`.
    #[inline(always)]
    pub(crate) fn add_to_sum(self, polarisation: u32, gate: u32, sum: i64) {
        let sum = warp::sum(sum);
        if warp::lane() == 0 && !self.sums.is_null() {
            let copy = block::index() as usize % SUM_COPIES;
            self.sums.atomic_add(4 * copy + (2 * polarisation + gate) as usize, sum);
        }
    }
}

#[inline(always)]
pub(crate) fn classify(words: Ptr<u8>, side: SideChannel, states: [PtrMut<u8>; 2], len: usize) {
    for slot in grid::stride(len) {
        let state = side.state(|i| words.load_read_only(i), slot);
        states[0].store(slot, state);
        states[1].store(slot, state);
    }
}

/// A warp takes a heap.
#[inline(always)]
pub(crate) fn sum_heaps(data: Ptr<u8>, packing: Packing, gates: Gates, heaps: u32) {
    let Packing { bits, polarisations, turn, .. } = packing;
    let heap = (grid::thread() / 32) as u32;
    if heap >= heaps {
        return;
    }
    let gate = gates.states.load((heap / polarisations) as usize) & GATE;
    if gate == LOST {
        return;
    }
    let data = data.add(heap as usize * turn as usize * bits as usize / 8);
    let mut total = 0;
    if turn.is_multiple_of(512) && data.address().is_multiple_of(4) {
        for round in 0..turn / 512 {
            let mut sum = 0;
            unroll!(for i in 0..4 {
                let byte = (128 * round + 32 * i as u32 + warp::lane()) * (bits / 2);
                let words = data.add(byte as usize & !3).cast();
                if bits == 8 {
                    Quad::load::<false>(words).decode::<false>(bits, 0, &mut sum);
                } else {
                    Quad::load::<true>(words).decode::<true>(bits, byte % 4, &mut sum);
                }
            });
            total += i64::from(sum);
        }
    } else {
        let mut index = warp::lane();
        while index < turn {
            total += i64::from(sample(|i| data.load_read_only(i), index as usize, bits));
            index += warp::SIZE;
        }
    }
    gates.add_to_sum(heap % polarisations, gate.into(), total);
}

#[inline(always)]
pub(crate) fn update_fills(gates: Gates, kept: [u64; 2], pooled: bool) {
    let (sums, fills) = (gates.sums.cast::<[i64; 2]>(), gates.fills.cast::<[f64; 2]>());
    unroll!(for polarisation in 0..2 {
        let mine = 2 * warp::lane() as usize + polarisation;
        let [off, on] = sums.load(mine);
        sums.store(mine, [0; 2]);
        let totals = [warp::sum(off), warp::sum(on)];
        if warp::lane() == 0 {
            fills.store(polarisation, next_fills(fills.load(polarisation), totals, kept, pooled));
        }
    });
}
