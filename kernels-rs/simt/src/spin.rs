//! Waiting for another block, with a way out: a kernel that spins for ever takes the GPU with it.
//!
//! Poll with a relaxed or acquiring load. A plain one may be read once and for all.

use crate::backend;

/// Counts polls, and gives up after about a second's worth of loads from L2. Polls, not time, so
/// that a launch which is preempted or runs under a sanitizer does not give up early.
#[derive(Default)]
pub struct Patience(u32);

impl Patience {
    /// Records one failed poll, and tells whether to give up.
    #[inline(always)]
    pub fn exhausted(&mut self) -> bool {
        self.0 += backend::poll_cost();
        self.0 >= 1 << 26
    }
}

/// Polls until `ready` holds. False if [`Patience`] ran out first.
#[inline(always)]
#[must_use]
pub fn until(mut ready: impl FnMut() -> bool) -> bool {
    let mut patience = Patience::default();
    while !ready() {
        if patience.exhausted() {
            return false;
        }
    }
    true
}

/// Lets other warps run for about `nanoseconds`.
#[inline(always)]
pub fn sleep(nanoseconds: u32) {
    backend::sleep(nanoseconds)
}

/// The multiprocessor's cycle counter, for profiling.
#[inline(always)]
pub fn clock() -> u64 {
    backend::clock()
}
