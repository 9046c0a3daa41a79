//! Which threads a job runs on, after `set_threads` and after a fork.
//!
//! Rayon's global pool can neither be resized nor started again, so then each Python thread gets a
//! pool of its own. A shared one would let a job that waits for a ring keep out the job that feeds it.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Error, Result};
use crate::fork::{self, PerProcess};

// The GIL orders every use of these.
/// 0 for rayon's choice.
static COUNT: AtomicUsize = AtomicUsize::new(0);
static MAY_HAVE_GLOBAL_POOL: AtomicBool = AtomicBool::new(false);
static NEEDS_OWN_POOLS: AtomicBool = AtomicBool::new(false);

#[pyfunction]
pub fn after_fork() {
    fork::count();
    NEEDS_OWN_POOLS.fetch_or(MAY_HAVE_GLOBAL_POOL.load(Relaxed), Relaxed);
}

#[pyfunction]
pub fn set_threads(count: usize) {
    let is_changed = COUNT.swap(count, Relaxed) != count;
    let needs_own = match MAY_HAVE_GLOBAL_POOL.swap(true, Relaxed) {
        true => is_changed,
        false => ThreadPoolBuilder::new().num_threads(count).build_global().is_err(),
    };
    NEEDS_OWN_POOLS.fetch_or(needs_own, Relaxed);
}

type Pool = Rc<PerProcess<ThreadPool>>;

/// The calling thread's pool, or `None` for the global one. Whatever may use rayon asks first.
pub fn own_pool(_: Python<'_>) -> Result<Option<Pool>> {
    thread_local!(static OWN: RefCell<Option<(usize, Pool)>> = const { RefCell::new(None) });
    MAY_HAVE_GLOBAL_POOL.store(true, Relaxed);
    if !NEEDS_OWN_POOLS.load(Relaxed) {
        return Ok(None);
    }
    let count = COUNT.load(Relaxed);
    OWN.with_borrow_mut(|own| {
        if own.as_ref().is_none_or(|(size, pool)| *size != count || pool.is_inherited()) {
            let built = ThreadPoolBuilder::new().num_threads(count).build();
            *own = Some((count, PerProcess::new(built.map_err(|error| Error::new(error, false))?).into()));
        }
        Ok(own.as_ref().map(|(_, pool)| pool.clone()))
    })
}
