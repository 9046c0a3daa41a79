//! Runs a launch on the host, for tests.
//!
//! Each thread is a coroutine. They run one at a time and switch, in a seeded order, at barriers,
//! warp exchanges, atomics and polling loads. A launch fails on an access that is out of bounds
//! or misaligned, a race in shared memory, lanes that meet at different exchanges, and deadlock.
//! Shared memory starts as all ones: NaN, or an index far out of range.
//!
//! It cannot show a missing fence. Races in global memory and reads of shared memory that nothing
//! wrote show only through a wrong result, so try several seeds.

mod meeting;
mod stacks;

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use corosensei::{Coroutine, CoroutineResult};

use self::meeting::Meetings;
use self::stacks::Stacks;
use crate::host::race::Races;
use crate::host::state::{Block, Grid, Thread, Wait};
use crate::{math, rng, warp};

/// The shape of a launch, and the card that it runs on.
pub struct Launch<'a> {
    /// Blocks in all.
    pub blocks: u32,
    /// Threads in each block, at most 1024.
    pub threads: u32,
    /// Shared memory for each block.
    pub shared_bytes: u32,
    /// Blocks that run at the same time.
    pub resident_blocks: u32,
    /// Multiprocessors that the blocks are said to run on.
    pub multiprocessors: u32,
    /// Fixes the order of blocks and of threads.
    pub seed: u64,
    /// The host addresses that stand for global memory, sorted and disjoint.
    pub allocations: &'a [Range<u64>],
}

/// What a kernel did wrong, and where in its source.
#[derive(Debug)]
pub struct Fault(String);

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Fault {}

/// A block that is running.
struct Resident {
    meetings: Meetings,
    threads: Vec<Option<Coroutine<(), Wait, ()>>>,
}

impl Resident {
    /// # Safety
    ///
    /// The result must be dropped before `grid` and `body` are.
    unsafe fn start(index: u32, launch: &Launch, grid: &Grid, stacks: &Stacks, body: &dyn Fn()) -> Self {
        let (warps, bytes) = (launch.threads.div_ceil(warp::SIZE) as usize, launch.shared_bytes as usize);
        let block = Rc::new(Block {
            index,
            shared: RefCell::new(vec![0xFF; bytes]),
            races: RefCell::new(Races::new(warps, bytes)),
            votes: Cell::new(0),
            offers: RefCell::new(vec![[None; 32]; warps]),
        });
        let threads = (0..launch.threads).map(|index| {
            let block = Rc::clone(&block);
            let main = move |yielder: &corosensei::Yielder<(), Wait>, ()| {
                Thread { grid, block: &block, index, suspend: &|wait| yielder.suspend(wait) }.run(body)
            };
            // SAFETY: the caller keeps what `main` borrows alive.
            Some(unsafe { Coroutine::with_stack_unchecked(stacks.take(), main) })
        });
        Self { threads: threads.collect(), meetings: Meetings::new(block, launch.threads) }
    }
}

/// Runs `body` once for each thread of `launch`.
///
/// # Safety
///
/// `launch.allocations` must stay allocated, and what the kernel touches of them must not be in
/// use elsewhere, until this returns.
///
/// # Panics
///
/// If the kernel does.
pub unsafe fn run(launch: &Launch, body: &dyn Fn()) -> Result<(), Fault> {
    let grid = Grid {
        blocks: launch.blocks,
        threads: launch.threads,
        multiprocessors: launch.multiprocessors,
        allocations: launch.allocations,
        switches: Cell::new(0),
        runnable: Cell::new(0),
    };
    let below = |len: usize| {
        let count = grid.switches.replace(grid.switches.get() + 1);
        let [word, ..] = rng::philox_rounds::<7>(launch.seed, [count as u32, (count >> 32) as u32, 0, 0]);
        math::mul_hi(word, len as u32) as usize
    };
    let mut unstarted: Vec<u32> = (0..launch.blocks).collect();
    let resident = launch.resident_blocks.min(launch.blocks) as usize;
    let stacks = Stacks::reserve(resident * launch.threads as usize);
    let mut slots: Vec<Option<Resident>> = (0..resident).map(|_| None).collect();
    let mut free_slots: Vec<usize> = (0..slots.len()).collect();
    let mut runnable: Vec<(usize, u32)> = Vec::new();
    loop {
        while !unstarted.is_empty()
            && let Some(slot) = free_slots.pop()
        {
            let index = unstarted.swap_remove(below(unstarted.len()));
            // SAFETY: `slots` is dropped before `grid`, and before this function returns.
            slots[slot] = Some(unsafe { Resident::start(index, launch, &grid, &stacks, body) });
            runnable.extend((0..launch.threads).map(|thread| (slot, thread)));
        }
        if runnable.is_empty() {
            return slots
                .iter()
                .flatten()
                .next()
                .map_or(Ok(()), |stuck| Err(Fault(stuck.meetings.deadlock())));
        }
        grid.runnable.set(runnable.len() as u32);
        let (slot, thread) = runnable.swap_remove(below(runnable.len()));
        let Resident { meetings, threads } = slots[slot].as_mut().expect("a runnable thread has a block");
        let coroutine = &mut threads[thread as usize];
        let mut wake = |thread| runnable.push((slot, thread));
        match coroutine.as_mut().expect("a runnable thread has not returned").resume(()) {
            CoroutineResult::Yield(wait) => meetings.wait(thread, wait, &mut wake).map_err(Fault)?,
            CoroutineResult::Return(()) => {
                stacks.give_back(coroutine.take().expect("it has just run").into_stack());
                if meetings.retire(thread, &mut wake) == 0 {
                    slots[slot] = None;
                    free_slots.push(slot);
                }
            }
        }
    }
}
