//! Impacts: from a spike, through the ring, to a neuron.
//!
//! A source's *row* in a partition lists an [`Entry`] for everything that its spike does there.
//! All of them commute, so no result depends on the order of delivery.

use bytemuck::{Pod, Zeroable};
use simt::math::{round_to_i32, round_to_i64};

use crate::layout::{Header, Layout, NONE, Shape, Sum, wrapped};
use crate::memory::{Memory, TILE};
use crate::model::{Impacts, Model, OutputType, Real, accepted};
use crate::plasticity::trace;
use crate::tier::Tier;

/// The bits of a place that hold an offset; those above say what to do there.
pub const OFFSET_BITS: u32 = 29;
const OFFSET_MASK: u32 = (1 << OFFSET_BITS) - 1;

/// Add the payload to a 32-bit sum.
pub const ADD: u32 = 0;
/// Add the payload, an `f32`, to a 64-bit sum.
pub const ADD_WIDE: u32 = 1 << OFFSET_BITS;
/// Leave the payload in the mail ring: a weight with its bits inverted, or 1 for a flag.
pub const POST: u32 = 2 << OFFSET_BITS;
/// Note the step in the cold arena, at the payload.
pub const STAMP: u32 = 3 << OFFSET_BITS;
/// Mark the plastic synapse that the payload numbers as due, the offset being a number of slots.
pub const MARK_DUE: u32 = 4 << OFFSET_BITS;

/// One thing that a spike does.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(8))]
pub struct Entry {
    /// What to do, and where in the ring, counted from the slot of the spike.
    pub place: u32,
    /// What with.
    pub payload: u32,
}

/// The payload that carries `weight` to `place`, where sums are in units of `1 / scale`.
#[inline(always)]
pub fn payload(place: u32, weight: f32, scale: f32) -> u32 {
    match place & !OFFSET_MASK {
        ADD => round_to_i32(weight * scale) as u32,
        ADD_WIDE => (weight * scale).to_bits(),
        _ => !weight.to_bits(),
    }
}

/// The offset in the ring of `cell`, `delay` steps on.
#[inline(always)]
pub fn delayed(layout: &Layout, cell: u32, delay: u32) -> u32 {
    wrapped(delay, layout.slots) * layout.slot_words + cell
}

/// The place that does `action` at `cell`, `delay` steps on, in whichever ring that action is for.
pub fn place(layout: &Layout, action: u32, cell: u32, delay: u32) -> u32 {
    action
        | if action == POST {
            delay % layout.mail_slots * layout.mail_words + cell
        } else {
            delayed(layout, cell, delay)
        }
}

/// A partition's memory.
#[derive(Clone, Copy)]
pub struct Partition<'a, H, C> {
    /// What all partitions share.
    pub layout: &'a Layout,
    /// The hot arena.
    pub hot: H,
    /// The cold arena.
    pub cold: C,
}

impl<H: Memory, C: Memory> Partition<'_, H, C> {
    /// Its tables.
    #[inline(always)]
    pub fn header(&self) -> Header {
        self.hot.record(self.layout.ring_words)
    }

    /// Carries out an entry that ends in a ring, of a spike in `step`, whose slot is `slot`.
    #[inline(always)]
    pub fn land<T: Tier>(&self, Entry { place, payload }: Entry, slot: u32, step: u64) {
        let at = |offset| wrapped(slot * self.layout.slot_words + offset, self.layout.ring_words);
        if !T::ALL || place < ADD_WIDE {
            self.hot.fetch_add(at(place), payload);
        } else if place < POST {
            self.hot.add_long(at(place & OFFSET_MASK), round_to_i64(f32::from_bits(payload)) as u64);
        } else {
            self.hot.or(self.layout.mail(step, place & OFFSET_MASK), payload);
        }
    }

    /// Carries out an entry of a spike in `step`, whose slot is `slot`.
    #[inline(always)]
    pub fn apply<T: Tier>(&self, entry: Entry, slot: u32, step: u64) {
        if !T::LEARNS || entry.place < STAMP {
            self.land::<T>(entry, slot, step);
        } else if T::ALL && entry.place < MARK_DUE {
            self.cold.set_long(entry.payload, step + 1);
        } else {
            trace::mark_due(self, entry.payload, self.layout.slot_after(slot, entry.place & OFFSET_MASK));
        }
    }
}

impl Sum {
    /// Its value for neuron `lane` of the tile whose cells these are, leaving 0.
    #[inline(always)]
    pub fn take<R: Real, T: Tier>(&self, cells: impl Memory, lane: u32) -> R {
        if T::ALL && self.is_wide() {
            let sum = cells.get_long(self.row + 2 * lane);
            cells.set_long(self.row + 2 * lane, 0);
            return self.wide(sum);
        }
        self.narrow(if self.unit == 0.0 { 0 } else { cells.take(self.row + lane) })
    }

    /// What a 32-bit cell is worth.
    #[inline(always)]
    pub fn narrow<R: Real>(&self, cell: u32) -> R {
        R::from_i32(cell as i32) * R::from(self.unit)
    }

    /// What a 64-bit cell is worth.
    #[inline(always)]
    pub fn wide<R: Real>(&self, cell: u64) -> R {
        R::from_i64(cell as i64) * R::from(-self.unit)
    }
}

/// Whether `M` accepts `output`.
#[inline(always)]
pub fn takes<M: Model>(output: OutputType) -> bool {
    (const { accepted::<M>() }) >> output as u32 & 1 != 0
}

impl Shape {
    /// Empties the sums of neuron `lane` of the tile whose cells these are.
    #[inline(always)]
    pub fn take_impacts<M: Model, T: Tier>(&self, cells: impl Memory, lane: u32) -> Impacts<M::Real> {
        let take = |output, sum: &Sum| {
            if takes::<M>(output) { sum.take::<_, T>(cells, lane) } else { Default::default() }
        };
        Impacts {
            excitatory: take(OutputType::Excitatory, &self.excitatory),
            inhibitory: take(OutputType::InhibitoryCurrent, &self.inhibitory),
            conductance: take(OutputType::InhibitoryConductance, &self.conductance),
            dopamine: take(OutputType::Dopamine, &self.dopamine),
            forced: M::LEARNS && self.forced != NONE && cells.take(self.forced + lane) != 0,
        }
    }

    /// Empties its mailboxes in order, and passes each weight to `block`.
    #[inline(always)]
    pub fn take_blocking(&self, mail: impl Memory, lane: u32, mut block: impl FnMut(f32)) {
        if mail.take(lane) != 0 {
            for row in 1..self.mail_step / TILE {
                let posted = mail.take(row * TILE + lane);
                if posted != 0 {
                    block(f32::from_bits(!posted));
                }
            }
        }
    }

    /// Whether blocking synapses end on it.
    #[inline(always)]
    pub fn has_mail<M: Model>(&self) -> bool {
        takes::<M>(OutputType::Blocking) && self.mail_step != 0
    }
}
