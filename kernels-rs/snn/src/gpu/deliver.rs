//! Carrying out the entries of a window's spikes, a group of threads for each spike.

use crate::tier::Tier;
use core::ops::Range;

use simt::{PtrMut, block};

use super::Job;
use super::queues::Queues;
use super::run::Block;
use crate::generate::row;
use crate::impact::Entry;
use crate::layout::{Clock, NONE, Spike};
use crate::memory::Memory;
use crate::plasticity::Rows;

/// The entries that a thread loads before it uses the first: their latency is the step's.
const IN_FLIGHT: usize = 4;

/// Visits every `stride`th of the entries in `range`. `spare_l1` is for where the hot arena needs that cache.
#[inline(always)]
pub fn for_each_entry(
    all: PtrMut<Entry>,
    mut range: Range<u32>,
    stride: u32,
    spare_l1: bool,
    visit: impl Fn(Entry),
) {
    while range.start < range.end {
        let mut entries = [Entry { place: NONE, payload: 0 }; IN_FLIGHT];
        simt::unroll!(for k in 0..IN_FLIGHT {
            if range.start < range.end {
                let at = range.start as usize;
                entries[k] = if spare_l1 { all.load_l2(at) } else { all.load(at) };
            }
            range.start += stride;
        });
        simt::unroll!(for k in 0..IN_FLIGHT {
            if entries[k].place != NONE {
                visit(entries[k]);
            }
        });
    }
}

/// Delivers `count` spikes. `spike` gives each by its number, and is told whether this thread leads its group.
#[inline(always)]
pub fn deliver<T: Tier, H: Memory>(
    job: &Job,
    (partition, queues): (&Block<H>, Option<Queues>),
    clock: &Clock,
    count: u32,
    spike: impl Fn(u32, bool) -> Option<Spike>,
) {
    if count == 0 {
        return;
    }
    // The largest groups of which there are enough for all spikes at once.
    let fitting = (count - 1).leading_zeros().saturating_sub(block::threads().leading_zeros() + 1);
    let shift = fitting.max(job.group_shifts[0]).min(job.group_shifts[1]);
    let (group, member) = (1 << shift, block::thread() & ((1 << shift) - 1));
    let mut i = block::thread() >> shift;
    while i < count {
        let Some(spike) = spike(i, member == 0) else {
            return super::run::report_stall(job);
        };
        let bounds = job.rows.add(row(&job.layout, spike.source(), block::index()));
        let (next, end) = (bounds.load_read_only(0) + member, bounds.load_read_only(1));
        let offset = spike.offset(clock);
        let (slot, step) = (job.layout.slot_after(clock.slot, offset), clock.step() + u64::from(offset));
        // What a second pass will want, so that it does not wait as long again.
        let later = next + IN_FLIGHT as u32 * group + 3 * member;
        if later < end {
            job.entries.prefetch_l2(later as usize);
        }
        for_each_entry(
            job.entries,
            next..end,
            group,
            !H::IS_SHARED,
            #[inline(always)]
            |entry| {
                if !queues.is_some_and(|queues| queues.push(entry, slot)) {
                    partition.apply::<T>(entry, slot, step);
                }
            },
        );
        i += block::threads() >> shift;
    }
}

impl Rows for Job {
    #[inline(always)]
    fn set_payload(&self, source: u32, rank: u32, payload: u32) {
        let first = self.rows.load_read_only(row(&self.layout, source, block::index()));
        self.entries.add((first + rank) as usize).cast().store(1, payload);
    }
}
