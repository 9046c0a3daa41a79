//! The start of a block's shared memory, which holds what does not outlast a window.

use simt::{Shared, block, warp};

use crate::team::Team;

/// The spikes that are delivered in one round.
pub const SPIKE_LIST: u32 = 2048;

const COUNTERS: u32 = 4;
const NOTICE_AT: u32 = COUNTERS;
const SUMS_AT: u32 = NOTICE_AT + 4;
const SPIKES_AT: u32 = SUMS_AT + 2 * 3 * warp::SIZE;

/// The words before the hot arena.
pub const SCRATCH_WORDS: u32 = (SPIKES_AT + SPIKE_LIST).next_multiple_of(32);

/// The spikes that go in the block's notice.
#[inline(always)]
pub fn notice() -> Shared<u32> {
    Shared::at(4 * NOTICE_AT)
}

/// The spikes to deliver.
#[inline(always)]
pub fn spikes() -> Shared<u32> {
    Shared::at(4 * SPIKES_AT)
}

/// Hands out places in a list. It is never reset, which would take a barrier: each thread
/// remembers where the present list began.
pub struct Counter<const ID: u32> {
    /// The places in all earlier lists.
    pub before: u32,
}

/// Starts all counters at 0, once a barrier has followed.
#[inline(always)]
pub fn reset_counters() {
    if block::thread() < COUNTERS {
        Shared::at(0).store(block::thread(), 0u32);
    }
}

impl<const ID: u32> Counter<ID> {
    /// The first of `count` places.
    #[inline(always)]
    pub fn claim(&self, count: u32) -> u32 {
        Shared::<u32>::at(0).atomic_add(ID, count).wrapping_sub(self.before)
    }

    /// Ends the list and gives its length. Every thread calls it, between barriers.
    #[inline(always)]
    pub fn close(&mut self) -> u32 {
        let now = Shared::<u32>::at(0).load(ID);
        now.wrapping_sub(core::mem::replace(&mut self.before, now))
    }
}

/// A warp, or the whole block.
pub struct Threads {
    /// Whether it is the block.
    pub whole_block: bool,
}

impl Team for Threads {
    #[inline(always)]
    fn rank(&self) -> u32 {
        if self.whole_block { block::thread() } else { warp::lane() }
    }

    #[inline(always)]
    fn size(&self) -> u32 {
        if self.whole_block { block::threads() } else { warp::SIZE }
    }

    #[inline(always)]
    fn sum<const N: usize>(&self, mut values: [i64; N]) -> [i64; N] {
        const { assert!(N <= 3) };
        for value in &mut values {
            *value = warp::sum(*value);
        }
        if self.whole_block {
            let sums = Shared::<i64>::at(4 * SUMS_AT);
            block::sync();
            for (value, row) in values.iter().zip(0..) {
                if warp::lane() == 0 {
                    sums.store(row * warp::SIZE + warp::index(), *value);
                }
            }
            block::sync();
            for (value, row) in values.iter_mut().zip(0..) {
                let present = warp::lane() < block::threads() / warp::SIZE;
                *value = warp::sum(if present { sums.load(row * warp::SIZE + warp::lane()) } else { 0 });
            }
        }
        values
    }

    #[inline(always)]
    fn count(&self, count: u32) -> u32 {
        warp::sum(count)
    }

    #[inline(always)]
    fn sync(&self) {
        if self.whole_block { block::sync() } else { warp::sync() }
    }
}

/// This warp's share of `0..len`.
#[inline(always)]
pub fn by_warp(first: u32, len: u32) -> impl Iterator<Item = u32> {
    let (mut next, step) = (first, block::threads() / warp::SIZE);
    core::iter::from_fn(move || {
        let i = next;
        next += step;
        (i < len).then_some(i)
    })
}
