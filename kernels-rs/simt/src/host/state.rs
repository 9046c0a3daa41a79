//! What an emulated thread can see of its launch, and how it hands control back.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::panic::Location;

use super::race::Races;

/// Not 0, as on recent GPUs, so that a kernel which assumes so fails here too.
pub(crate) const SHARED_BASE: u32 = 1024;

/// A place in a kernel's source.
pub(crate) type Site = &'static Location<'static>;

/// Why a thread stops running.
pub(crate) enum Wait {
    /// It can go on, but others may go first.
    Turn,
    Block {
        predicate: bool,
        site: Site,
    },
    Group {
        id: u32,
        threads: u32,
        stay: bool,
        site: Site,
    },
    Warp {
        value: u32,
        barrier: bool,
        site: Site,
    },
    Fault(Box<str>),
}

pub(crate) struct Grid<'a> {
    pub blocks: u32,
    pub threads: u32,
    pub multiprocessors: u32,
    /// Sorted and disjoint.
    pub allocations: &'a [Range<u64>],
    pub switches: Cell<u64>,
    pub runnable: Cell<u32>,
}

pub(crate) struct Block {
    pub index: u32,
    pub shared: RefCell<Vec<u8>>,
    pub races: RefCell<Races>,
    /// The count of the last block barrier. It stands until every thread has reached the next.
    pub votes: Cell<u32>,
    /// For each warp, what its lanes brought to their last exchange. It stands likewise.
    pub offers: RefCell<Vec<[Option<u32>; 32]>>,
}

pub(crate) struct Thread<'a> {
    pub grid: &'a Grid<'a>,
    pub block: &'a Block,
    pub index: u32,
    pub suspend: &'a dyn Fn(Wait),
}

thread_local! {
    /// The thread that is running now, and null whenever none is.
    static RUNNING: Cell<*const ()> = const { Cell::new(std::ptr::null()) };
}

impl Thread<'_> {
    /// Runs `body` as this thread.
    pub fn run(&self, body: &dyn Fn()) {
        struct Leave;
        impl Drop for Leave {
            fn drop(&mut self) {
                RUNNING.set(std::ptr::null());
            }
        }
        let _leave = Leave;
        RUNNING.set(std::ptr::from_ref(self).cast());
        body();
    }

    pub fn wait(&self, wait: Wait) {
        let this = RUNNING.replace(std::ptr::null());
        (self.suspend)(wait);
        RUNNING.set(this);
    }

    /// Ends the launch with an error.
    #[cold]
    pub fn fault(&self, site: Site, what: std::fmt::Arguments) -> ! {
        self.wait(Wait::Fault(format!("{what} at {site}").into()));
        unreachable!("a thread that faulted is not resumed")
    }
}

#[inline]
pub(crate) fn with_thread<R>(action: impl FnOnce(&Thread) -> R) -> R {
    // SAFETY: the pointer is set only while `Thread::run` borrows its target and is the code running.
    let thread = unsafe { RUNNING.get().cast::<Thread>().as_ref() };
    action(thread.expect("kernel code was called outside a launch"))
}
