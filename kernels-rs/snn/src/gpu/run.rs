//! The step kernel's loop over windows.

use crate::tier::Tier;
use core::marker::PhantomData;

use simt::{PtrMut, Shared, block, warp};

use super::deliver::deliver;
use super::exchange::Exchange;
use super::neurons::Update;
use super::queues::Queues;
use super::scratch::{self, Counter, SCRATCH_WORDS, SPIKE_LIST, Threads, by_warp};
use super::{Job, learn};
use crate::drive::Feed;
use crate::handler::Contest;
use crate::impact::Partition;
use crate::layout::{Clock, Layout, Spike, Table};
use crate::memory::Memory;
use crate::plasticity::trace;

/// A block's partition.
pub type Block<'a, H> = Partition<'a, H, PtrMut<u32>>;

#[inline(always)]
fn own(arenas: PtrMut<u32>, words: u32) -> PtrMut<u32> {
    arenas.add(block::index() as usize * words as usize)
}

/// Runs a job with the hot arena in shared memory.
#[inline(always)]
pub fn on_chip<T: Tier>(job: &Job) {
    let (home, hot) = (own(job.hot, job.hot_words), Shared::<u32>::at(4 * SCRATCH_WORDS));
    block::stride(job.hot_words / 4).for_each(|i| hot.set_quad(4 * i, home.get_quad(4 * i)));
    run::<T, _>(job, hot, None);
    block::stride(job.hot_words / 4).for_each(|i| home.set_quad(4 * i, hot.get_quad(4 * i)));
}

/// Runs a job with the hot arena where it is.
#[inline(always)]
pub fn off_chip<T: Tier>(job: &Job) {
    run::<T, _>(job, own(job.hot, job.hot_words), Queues::new(job));
}

#[inline(always)]
pub fn report_stall(job: &Job) {
    job.outcome.cast().store_relaxed(0, 1u32);
}

/// It starts and ends with a barrier.
#[inline(always)]
fn run<T: Tier, H: Memory>(job: &Job, hot: H, queues: Option<Queues>) {
    let layout = &job.layout;
    let partition = &Partition { layout, hot, cold: own(job.cold, job.cold_words) };
    scratch::reset_counters();
    block::sync();
    let (mut exchange, mut clock) = (Exchange::new(job), job.clock);
    let mut learners = Counter { before: 0 };
    let mut window = clock.window::<T>(layout, job.steps);
    drive::<T, H>(partition, &clock, window);
    block::sync();

    while window > 0 {
        let (mut first_input, mut inputs) = (0, 0);
        if !job.input_starts.is_null() {
            let starts = job.input_starts.add(clock.done as usize);
            (first_input, inputs) = (starts.load_read_only(0), starts.load_read_only(window as usize));
        }

        // Learning needs the whole block at each step. Without it a thread runs through the window.
        let steps = if T::LEARNS && layout.has(Layout::LEARNERS) { 1 } else { window };
        let mut next = clock;
        let own_spikes = loop {
            let now = next;
            next = now.after(layout, steps);
            if T::LEARNS && layout.has(Layout::TRACE) {
                trace::arrivals::<T, _, _>(partition, &Threads { whole_block: true }, &now);
            }
            Update::<T, H> {
                partition,
                exchange: &exchange,
                learners: &learners,
                clock: &now,
                steps,
                tier: PhantomData,
            }
            .all(&partition.header().runs);
            if T::ALL {
                decide(partition, &partition.header().contests, &exchange, &now);
            }
            block::sync();
            let own_spikes = (!T::LEARNS || next.done == clock.done + window).then(|| exchange.post());
            if T::LEARNS {
                let count = learners.close();
                learn::train::<T, H>(job, partition, count, &now);
                // No learner of the next step may be counted before every thread has read this count.
                if count == 0 && own_spikes.is_none() {
                    block::sync();
                }
            }
            if let Some(count) = own_spikes {
                break count;
            }
        };
        if T::ALL && next.samples != clock.samples {
            sample(job, partition, clock.samples);
        }

        // While the notices travel: the inputs, and the next window's drive.
        let input = |i: u32, _| Some(job.inputs.load_read_only((first_input + i) as usize));
        deliver::<T, H>(job, (partition, queues), &clock, inputs - first_input, input);
        let logged = exchange.gathered();
        window = if logged > job.log_limit { 0 } else { next.window::<T>(layout, job.steps) };
        drive::<T, H>(partition, &next, window);
        let Some((spikes, heard)) = exchange.gather(own_spikes) else {
            return report_stall(job);
        };

        let mut round = 0;
        loop {
            deliver::<T, H>(
                job,
                (partition, queues),
                &clock,
                (spikes - round).min(SPIKE_LIST),
                |i, leads| {
                    let spike = exchange.spike(i)?;
                    if leads && block::index() == 0 {
                        job.log.store((logged + round + i) as usize, spike.logged(&clock));
                    }
                    Some(spike)
                },
            );
            block::sync();
            round += SPIKE_LIST;
            if round >= spikes {
                break;
            }
            exchange.list(&heard, round);
            block::sync();
        }
        if let Some(queues) = queues {
            queues.settle(hot, next.slot, if window == 0 { layout.slots } else { window });
        }
        if T::ALL && layout.has(Layout::ADDITIVE) {
            learn::add_up(job, partition, &clock);
        }
        exchange.epoch = exchange.epoch.wrapping_add(1);
        clock = next;
    }
    if block::index() == 0 && block::thread() == 0 {
        let outcome = job.outcome.cast::<u32>();
        outcome.store(1, clock.done);
        outcome.cast().store(1, [exchange.gathered(), exchange.epoch]);
    }
}

/// The warps' numbers from the last down, for work beside that of the first warps.
#[inline(always)]
fn warp_from_last() -> u32 {
    block::threads() / warp::SIZE - 1 - warp::index()
}

/// Adds the drive of `steps` steps to the ring: a warp for each feed and step.
#[inline(always)]
fn drive<T: Tier, H: Memory>(partition: &Block<H>, clock: &Clock, steps: u32) {
    let feeds = partition.header().feeds;
    // Each feed has a power of two of jobs, some of them empty, which spares a division.
    let shift = 32 - (steps.max(1) - 1).leading_zeros();
    for job in by_warp(warp_from_last(), feeds.len << shift) {
        let (i, offset) = (job >> shift, job & ((1 << shift) - 1));
        let feed: Feed = partition.hot.record(feeds.address::<Feed>(i));
        if warp::lane() < feed.quads && offset < steps {
            let slot_start = partition.layout.slot_after(clock.slot, offset) * partition.layout.slot_words;
            let random = feed.random(warp::lane(), clock.step() + u64::from(offset));
            feed.add::<T>(partition.hot, warp::lane(), slot_start, random);
        }
    }
}

/// Runs the handlers: a warp for each contest.
#[inline(always)]
fn decide<H: Memory>(partition: &Block<H>, contests: &Table, exchange: &Exchange, clock: &Clock) {
    for i in by_warp(warp_from_last(), contests.len) {
        let contest: Contest = partition.hot.record(contests.address::<Contest>(i));
        let emit = |source| exchange.emit(Spike::new(source, clock.done));
        contest.decide(partition, &Threads { whole_block: false }, clock.step(), emit);
    }
}

#[inline(always)]
fn sample<H: Memory>(job: &Job, partition: &Block<H>, number: u32) {
    let probes = partition.header().probes;
    let sample = job.samples.add(number as usize * job.layout.sample_words as usize);
    for i in block::stride(probes.len) {
        let probe = partition.cold.get_long(probes.at + 2 * i);
        sample.store((probe >> 32) as usize, partition.hot.get(probe as u32));
    }
}
