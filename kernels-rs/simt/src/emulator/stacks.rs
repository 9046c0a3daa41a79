//! The stacks of emulated threads, shared by all launches in the process.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use corosensei::stack::DefaultStack;

/// Room for a panic's backtrace. Only the pages in use cost memory.
const STACK_BYTES: usize = 256 << 10;
/// A stack is two mappings, and Linux allows a process 65,530 unless told otherwise. Tests that
/// run side by side on many cores would pass that, so launches wait their turn.
const MOST_AT_ONCE: usize = 20_000;

struct Pool {
    /// Mapping stacks anew would cost ten times what a small launch does.
    spare: Vec<DefaultStack>,
    promised: usize,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { spare: Vec::new(), promised: 0 });
static RELEASED: Condvar = Condvar::new();

fn pool() -> MutexGuard<'static, Pool> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A launch's right to hold some stacks at once.
pub(super) struct Stacks(usize);

impl Stacks {
    /// Waits until there is room for `count`, or until no other launch runs.
    pub fn reserve(count: usize) -> Self {
        let is_full = |pool: &mut Pool| pool.promised > 0 && pool.promised + count > MOST_AT_ONCE;
        RELEASED.wait_while(pool(), is_full).unwrap_or_else(PoisonError::into_inner).promised += count;
        Self(count)
    }

    pub fn take(&self) -> DefaultStack {
        let spare = pool().spare.pop();
        spare.unwrap_or_else(|| DefaultStack::new(STACK_BYTES).expect("a thread's stack"))
    }

    pub fn give_back(&self, stack: DefaultStack) {
        pool().spare.push(stack);
    }
}

impl Drop for Stacks {
    fn drop(&mut self) {
        pool().promised -= self.0;
        RELEASED.notify_all();
    }
}
