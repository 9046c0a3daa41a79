//! Impacts that wait in a list for their step, where the ring is too large for the L2 cache.
//!
//! Adding at random places of such a ring costs two trips to memory each. Appending to a list for
//! each slot streams instead, and a list is summed in shared memory just before its step. A launch
//! leaves the lists empty, so nothing else knows of them. A full list falls back on the ring.

use simt::{PtrMut, Shared, block};

use super::Job;
use super::deliver::for_each_entry;
use super::scratch::SCRATCH_WORDS;
use crate::impact::{ADD_WIDE, Entry};
use crate::layout::{Layout, wrapped};
use crate::memory::Memory;

/// The words of shared memory that queues take after the scratch: a slot of sums, and each list's length.
pub const fn queue_words(layout: &Layout) -> u32 {
    layout.slot_words + layout.slots
}

/// A block's lists.
#[derive(Clone, Copy)]
pub struct Queues<'a>(&'a Job);

impl<'a> Queues<'a> {
    /// Empty lists, if the job has any, once a barrier has followed.
    #[inline(always)]
    pub fn new(job: &'a Job) -> Option<Self> {
        let queues = (job.queue_len > 0).then_some(Self(job))?;
        block::stride(queue_words(&job.layout)).for_each(|word| queues.sums().store(word, 0));
        Some(queues)
    }

    #[inline(always)]
    fn sums(self) -> Shared<u32> {
        Shared::at(4 * SCRATCH_WORDS)
    }

    #[inline(always)]
    fn lengths(self) -> Shared<u32> {
        self.sums().add(self.0.layout.slot_words)
    }

    #[inline(always)]
    fn list(self, slot: u32) -> PtrMut<Entry> {
        self.0.queues.add((block::index() * self.0.layout.slots + slot) as usize * self.0.queue_len as usize)
    }

    /// Lists an entry of a spike whose slot is `slot`, and tells whether it could.
    #[inline(always)]
    pub fn push(self, Entry { place, payload }: Entry, slot: u32) -> bool {
        if place >= ADD_WIDE {
            return false;
        }
        let layout = &self.0.layout;
        let ahead = place / layout.slot_words;
        let slot = wrapped(slot + ahead, layout.slots);
        let at = self.lengths().atomic_add(slot, 1);
        if at < self.0.queue_len {
            self.list(slot).store(at as usize, Entry { place: place - ahead * layout.slot_words, payload });
        }
        at < self.0.queue_len
    }

    /// Adds the lists of `count` slots from `slot` on to the ring. It comes after a barrier, and
    /// ends with one unless they are empty.
    #[inline(always)]
    pub fn settle(self, ring: impl Memory, mut slot: u32, count: u32) {
        let layout = &self.0.layout;
        for _ in 0..count {
            let length = self.lengths().load(slot).min(self.0.queue_len);
            if length > 0 {
                let add = |entry: Entry| _ = self.sums().atomic_add(entry.place, entry.payload);
                for_each_entry(self.list(slot), block::thread()..length, block::threads(), true, add);
                block::sync();
                if block::thread() == 0 {
                    self.lengths().store(slot, 0);
                }
                for cell in block::stride(layout.slot_words) {
                    let sum = self.sums().take(cell);
                    if sum != 0 {
                        ring.fetch_add(slot * layout.slot_words + cell, sum);
                    }
                }
                block::sync();
            }
            slot = layout.slot_after(slot, 1);
        }
    }
}
