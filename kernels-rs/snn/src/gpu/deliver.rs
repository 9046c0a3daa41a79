//! Carrying out the entries of a window's spikes, a group of threads for each spike.

use simt::block;

use super::Job;
use super::exchange::Exchange;
use super::run::{Block, report_stall};
use crate::generate::row;
use crate::impact::Entry;
use crate::layout::{Clock, NONE};
use crate::memory::Memory;
use crate::plasticity::Rows;

/// The entries that a thread loads before it uses the first: their latency is the step's.
const IN_FLIGHT: usize = 4;

/// The spikes of one round.
pub struct Round {
    /// How many are in the block's list.
    pub listed: u32,
    /// The place in the log of the first of those.
    pub logged: u32,
    /// The range of the job's inputs.
    pub inputs: [u32; 2],
}

#[inline(always)]
pub fn deliver<const FULL: bool, H: Memory>(
    job: &Job,
    partition: &Block<H>,
    exchange: &Exchange,
    clock: &Clock,
    round: Round,
) {
    let spikes = round.listed + round.inputs[1] - round.inputs[0];
    if spikes == 0 {
        return;
    }
    // The largest groups of which there are enough for all spikes at once.
    let widest = block::threads().ilog2();
    let shift = widest.saturating_sub(32 - (spikes - 1).leading_zeros()).max(job.group_shift).min(widest);
    let (group, member) = (1 << shift, block::thread() & ((1 << shift) - 1));
    let mut i = block::thread() >> shift;
    while i < spikes {
        let spike = if i >= round.listed {
            job.inputs.load_read_only((round.inputs[0] + i - round.listed) as usize)
        } else if let Some(spike) = exchange.spike(i) {
            spike
        } else {
            return report_stall(job);
        };
        let bounds = job.rows.add(row(&job.layout, spike.source(), block::index()));
        let (mut next, end) = (bounds.load_read_only(0) + member, bounds.load_read_only(1));
        if block::index() == 0 && member == 0 && i < round.listed {
            job.log.store((round.logged + i) as usize, spike.logged(clock));
        }
        let offset = spike.offset(clock);
        let (slot, step) = (job.layout.slot_after(clock.slot, offset), clock.step() + u64::from(offset));
        while next < end {
            let mut entries = [Entry { place: NONE, payload: 0 }; IN_FLIGHT];
            simt::unroll!(for k in 0..IN_FLIGHT {
                if next < end {
                    entries[k] = job.entries.load(next as usize);
                }
                next += group;
            });
            simt::unroll!(for k in 0..IN_FLIGHT {
                if entries[k].place != NONE {
                    partition.apply::<FULL>(entries[k], slot, step);
                }
            });
        }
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
