//! How a block shares out learning.

use crate::tier::Tier;
use simt::{block, warp};

use super::Job;
use super::run::Block;
use super::scratch::{Threads, by_warp};
use crate::layout::{Clock, Run};
use crate::memory::Memory;
use crate::plasticity::{Learner, additive};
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
    let (runs, team) = (partition.header().runs, Threads { whole_block: false });
    for i in by_warp(warp::index(), runs.len) {
        additive::learn(partition, job, &team, runs.address::<Run>(i), clock);
    }
    block::sync();
}
