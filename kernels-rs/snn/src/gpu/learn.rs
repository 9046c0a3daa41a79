//! How a block shares out learning.

use crate::tier::Tier;
use simt::{block, warp};

use super::Job;
use super::run::Block;
use super::scratch::{Threads, by_warp};
use crate::layout::{Clock, Run, Shape};
use crate::memory::Memory;
use crate::plasticity::{Incoming, Learner, additive};
use crate::record::Record;

/// Trains the `count` neurons in the queue. Unless there are none, it ends with a barrier.
#[inline(always)]
pub fn train<T: Tier, H: Memory>(job: &Job, partition: &Block<H>, count: u32, clock: &Clock) {
    if count == 0 {
        return;
    }
    let (queue, warps) = (partition.header().queue, block::threads() / warp::SIZE);
    let team = Threads { whole_block: count <= warps.div_ceil(4) };
    let (mut i, stride) = if team.whole_block { (0, 1) } else { (warp::index(), warps) };
    while i < count {
        let learner: Learner = partition.hot.record(queue + i * Learner::WORDS);
        learner.train::<T, _, _>(partition, job, &team, clock.step());
        i += stride;
    }
    block::sync();
}

/// Runs additive STDP, once the spikes of this step are delivered. It ends with a barrier.
#[inline(always)]
pub fn add_up<H: Memory>(job: &Job, partition: &Block<H>, clock: &Clock) {
    let (runs, layout, lane) = (partition.header().runs, partition.layout, warp::lane());
    let next_slot = partition.hot.skip(layout.slot_after(clock.slot, 1) * layout.slot_words);
    for i in by_warp(warp::index(), runs.len) {
        let mut run: Run = partition.hot.record(runs.address::<Run>(i));
        let shape: Shape = partition.hot.record(run.shape);
        while run.tiles > 0 && lane < shape.extent.neurons_from(run.index) {
            let neuron = (&shape, run.incoming + lane * Incoming::WORDS);
            additive::learn((partition.cold, job), neuron, (next_slot.skip(run.cell), lane), clock.step());
            run = run.next(&shape);
        }
    }
    block::sync();
}
