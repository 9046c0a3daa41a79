//! How blocks tell each other their spikes, without a barrier or a fence.
//!
//! After each window a block posts a *notice*: the number of its spikes and the first three. All
//! go to its *outbox*. Every 64-bit word of either carries the window's number, so a reader
//! polls until it sees that, and no word needs ordering against another. Two sets are used in turn:
//! a block can only be one window ahead of the slowest, whose notice it needs.

use simt::{block, spin};

use super::Job;
use super::scratch::{self, Counter, SPIKE_LIST};
use crate::layout::Spike;

/// The first epoch whose tags differ from zeroed memory.
pub const FIRST_EPOCH: u32 = 2;
const IN_NOTICE: u32 = 3;
const SPIKE_MASK: u32 = u32::MAX >> 1;
/// Marks an element of the spike list as the place of a spike in the outboxes.
const IN_OUTBOX: u32 = 1 << 31;

/// One block's side of the exchange.
pub struct Exchange<'a> {
    job: &'a Job,
    /// The present window's number.
    pub epoch: u32,
    own: Counter<0>,
    all: Counter<1>,
}

/// The places of one block's spikes among those of all, as the thread that polls it knows them.
#[derive(Default)]
pub struct Heard {
    first: u32,
    count: u32,
}

impl<'a> Exchange<'a> {
    #[inline(always)]
    pub fn new(job: &'a Job) -> Self {
        Self { job, epoch: job.epoch, own: Counter { before: 0 }, all: Counter { before: 0 } }
    }

    #[inline(always)]
    fn is_alone(&self) -> bool {
        self.job.layout.partitions == 1
    }

    /// The spikes of the windows that have been gathered.
    #[inline(always)]
    pub fn gathered(&self) -> u32 {
        self.all.before
    }

    #[inline(always)]
    fn set_of(&self, partition: u32) -> u32 {
        self.epoch % 2 * self.job.layout.partitions + partition
    }

    #[inline(always)]
    fn tag(&self) -> u64 {
        u64::from(self.epoch / 2) << 62
    }

    /// Adds a spike to this block's.
    #[inline(always)]
    pub fn emit(&self, spike: Spike) {
        let place = self.own.claim(1);
        let (list, room) =
            if self.is_alone() { (scratch::spikes(), SPIKE_LIST) } else { (scratch::notice(), IN_NOTICE) };
        if place < room {
            list.store(place, spike.0);
        }
        let at = self.set_of(block::index()) * self.job.outbox_len + place;
        self.job.outboxes.store_relaxed(at as usize, u64::from(self.epoch) << 32 | u64::from(spike.0));
    }

    /// Posts the notice, after the barrier that follows the last spike. Gives this block's count.
    #[inline(always)]
    pub fn post(&mut self) -> u32 {
        let count = self.own.close();
        if !self.is_alone() && block::thread() == 0 {
            let spike = |i| if i < count { u64::from(scratch::notice().load(i)) } else { 0 };
            let notice =
                [self.tag() | u64::from(count) << 31 | spike(0), self.tag() | spike(2) << 31 | spike(1)];
            self.job.notices.store_relaxed(self.set_of(block::index()) as usize, notice);
        }
        count
    }

    /// Waits for every notice and lists the first round of spikes. Gives the number of all, or
    /// nothing if a block never posted. `own` is this block's count.
    #[inline(always)]
    pub fn gather(&mut self, own: u32) -> Option<(u32, Heard)> {
        let mut heard = Heard::default();
        if self.is_alone() {
            self.all.before += own;
            heard.count = if block::thread() == 0 { own } else { 0 };
            return Some((own, heard));
        }
        let mut met = true;
        if block::thread() < self.job.layout.partitions {
            let (mut notice, from) = ([0; 2], self.job.notices.add(self.set_of(block::thread()) as usize));
            met = spin::until(|| {
                notice = from.load_relaxed(0);
                ((notice[0] ^ self.tag()) | (notice[1] ^ self.tag())) >> 62 == 0
            });
            let half = |word: u64| word as u32 & SPIKE_MASK;
            let count = half(notice[0] >> 31);
            if met && count > 0 {
                heard = Heard { first: self.all.claim(count), count };
                let spikes = [half(notice[0]), half(notice[1]), half(notice[1] >> 31)];
                simt::unroll!(for i in 0..3 {
                    let place = heard.first + i as u32;
                    if (i as u32) < count && place < SPIKE_LIST {
                        scratch::spikes().store(place, spikes[i]);
                    }
                });
                self.refer(&heard, heard.first + IN_NOTICE, 0);
            }
        }
        (!block::sync_any(!met)).then(|| (self.all.close(), heard))
    }

    /// Lists this thread's part of a later round, which starts with spike number `round`.
    #[inline(always)]
    pub fn list(&self, heard: &Heard, round: u32) {
        self.refer(heard, heard.first.max(round), round)
    }

    /// Lists where in their outbox the spikes from number `place` on are.
    #[inline(always)]
    fn refer(&self, heard: &Heard, mut place: u32, round: u32) {
        while place < (heard.first + heard.count).min(round + SPIKE_LIST) {
            let at = self.set_of(block::thread()) * self.job.outbox_len + place - heard.first;
            scratch::spikes().store(place - round, IN_OUTBOX | at);
            place += 1;
        }
    }

    /// Spike `i` of the round, or nothing if it never came.
    #[inline(always)]
    pub fn spike(&self, i: u32) -> Option<Spike> {
        let element = scratch::spikes().load(i);
        if element < IN_OUTBOX {
            return Some(Spike(element));
        }
        let mut word = 0;
        let came = spin::until(|| {
            word = self.job.outboxes.load_relaxed((element - IN_OUTBOX) as usize);
            (word >> 32) as u32 == self.epoch
        });
        came.then_some(Spike(word as u32))
    }
}
