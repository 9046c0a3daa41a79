//! A thread's place in the whole launch, and the barrier across it.

use crate::{PtrMut, block, spin};

/// This thread's index in the launch.
#[inline(always)]
pub fn thread() -> usize {
    block::index() as usize * block::threads() as usize + block::thread() as usize
}

/// Threads in the launch.
#[inline(always)]
pub fn threads() -> usize {
    block::count() as usize * block::threads() as usize
}

/// Shares `0..len` among the launch's threads, neighbours taking neighbouring indices.
#[inline(always)]
pub fn stride(len: usize) -> impl Iterator<Item = usize> {
    let (mut next, step) = (thread(), threads());
    core::iter::from_fn(move || {
        let i = next;
        next += step;
        (i < len).then_some(i)
    })
}

/// A barrier for all threads of a cooperative launch, which also orders their global accesses.
pub struct Barrier {
    arrivals: PtrMut<u32>,
    expected: u32,
}

impl Barrier {
    /// `arrivals` is one word, zero at the start of the launch.
    #[inline(always)]
    pub fn new(arrivals: PtrMut<u32>) -> Self {
        Self { arrivals, expected: 0 }
    }

    /// Waits for every thread. False, for the whole block, if the others never came: the kernel
    /// should then set its status word and return.
    #[inline(always)]
    #[must_use]
    #[track_caller]
    pub fn sync(&mut self) -> bool {
        self.expected = self.expected.wrapping_add(block::count());
        block::sync();
        let mut met = true;
        if block::thread() == 0 {
            self.arrivals.add_release(0, 1);
            met = spin::until(|| self.arrivals.load_acquire(0).wrapping_sub(self.expected) as i32 >= 0);
        }
        !block::sync_any(!met)
    }
}
