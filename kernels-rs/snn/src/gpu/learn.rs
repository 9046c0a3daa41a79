//! How a block shares out learning.

use simt::{block, warp};

use super::Job;
use super::run::Block;
use super::scratch::{self, Counter, DUE_LIST, Threads, by_warp};
use crate::layout::{Clock, Run, Shape};
use crate::memory::Memory;
use crate::plasticity::{Incoming, Learner, additive, trace};
use crate::record::Record;

/// Delivers the spikes that reach trace synapses in this step. It ends with a barrier.
#[inline(always)]
pub fn arrivals<H: Memory>(partition: &Block<H>, found: &mut Counter<3>, clock: &Clock) {
    let header = partition.header();
    let arrive = |number| trace::on_arrival(partition, header.synapses, number, clock.slot, clock.step());
    let marks = partition.cold.skip(header.due.at + clock.slot * header.due.len);
    for quad in block::stride(header.due.len / 4) {
        let [a, b, c, d] = marks.get_quad(4 * quad).map(u64::from);
        let (mut low, mut high) = (a | b << 32, c | d << 32);
        if low | high == 0 {
            continue;
        }
        marks.set_quad(4 * quad, [0; 4]);
        let mut place = found.claim(low.count_ones() + high.count_ones());
        while low | high != 0 {
            let bit = if low != 0 { low.trailing_zeros() } else { 64 + high.trailing_zeros() };
            (low, high) = if low != 0 { (low & (low - 1), high) } else { (0, high & (high - 1)) };
            if place < DUE_LIST {
                scratch::due().store(place, 128 * quad + bit);
            } else {
                arrive(128 * quad + bit);
            }
            place += 1;
        }
    }
    block::sync();
    for i in block::stride(found.close().min(DUE_LIST)) {
        arrive(scratch::due().load(i));
    }
    block::sync();
}

/// Trains the `count` neurons in the queue. Unless there are none, it ends with a barrier.
#[inline(always)]
pub fn train<H: Memory>(job: &Job, partition: &Block<H>, count: u32, clock: &Clock) {
    if count == 0 {
        return;
    }
    let (queue, warps) = (partition.header().queue, block::threads() / warp::SIZE);
    let team = Threads { whole_block: count <= warps.div_ceil(4) };
    let (mut i, stride) = if team.whole_block { (0, 1) } else { (warp::index(), warps) };
    while i < count {
        let learner: Learner = partition.hot.record(queue + i * Learner::WORDS);
        learner.train(partition, job, &team, clock.step());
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
