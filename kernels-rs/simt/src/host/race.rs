//! Finds races in shared memory, even if the threads happened to run in a harmless order.
//!
//! Each warp has a vector clock, which barriers advance and join. Each 32-bit word remembers its
//! last write and its last two readers. An access races with one of those if another thread made it, their
//! bytes overlap, one of them writes, not both are atomic, and no barrier lies between them.

use crate::warp;

const MAX_WARPS: usize = 32;

/// For each warp, the latest of its epochs that is known to have ended.
pub(crate) type Clock = [u32; MAX_WARPS];

#[derive(Clone, Copy, Default)]
struct Access {
    epoch: u32,
    thread: u16,
    bytes: u8,
    atomic: bool,
}

pub(crate) struct Races {
    clocks: Vec<Clock>,
    /// Each word's last write, its last read, and the last read by another thread than that.
    words: Vec<[Access; 3]>,
}

impl Races {
    pub fn new(warps: usize, bytes: usize) -> Self {
        Self { clocks: vec![[0; MAX_WARPS]; warps], words: vec![Default::default(); bytes.div_ceil(4)] }
    }

    /// Ends the epoch of `warp`, and adds what it knows to `barrier`.
    pub fn arrive(&mut self, warp: usize, barrier: &mut Clock) {
        self.clocks[warp][warp] += 1;
        join(barrier, &self.clocks[warp]);
    }

    /// Lets `warp` know what all who arrived at `barrier` knew.
    pub fn leave(&mut self, warp: usize, barrier: &Clock) {
        join(&mut self.clocks[warp], barrier);
    }

    /// Records an access, or returns the thread that it races with.
    pub fn record(
        &mut self,
        thread: u32,
        offset: usize,
        len: usize,
        write: bool,
        atomic: bool,
    ) -> Option<u32> {
        let warp_of = |thread: u32| (thread / warp::SIZE) as usize;
        let clock = &self.clocks[warp_of(thread)];
        let bytes = ((1 << len.min(4)) - 1) << (offset % 4);
        let access = Access { epoch: clock[warp_of(thread)] + 1, thread: thread as u16, bytes, atomic };
        for word in &mut self.words[offset / 4..(offset + len).div_ceil(4)] {
            for earlier in &word[..if write { 3 } else { 1 }] {
                let other = u32::from(earlier.thread);
                let unordered = other != thread && earlier.epoch > clock[warp_of(other)];
                if unordered && earlier.bytes & bytes != 0 && !(atomic && earlier.atomic) {
                    return Some(other);
                }
            }
            if !write && word[1].thread != access.thread {
                word[2] = word[1];
            }
            word[usize::from(!write)] = access;
        }
        None
    }
}

fn join(into: &mut Clock, from: &Clock) {
    for (mine, &theirs) in into.iter_mut().zip(from) {
        *mine = theirs.max(*mine);
    }
}
