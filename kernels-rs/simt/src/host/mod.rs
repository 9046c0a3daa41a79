//! The host back end: what a kernel's calls do when the emulator runs it.

mod memory;
pub(crate) mod race;
pub(crate) mod state;

pub(crate) use memory::{
    Operand, add_release, load_global, load_shared, store_global, store_shared, swap_global, swap_shared,
    update_global, update_shared,
};

use self::state::{Wait, with_thread};
use crate::access::Shuffle;
use crate::warp;

pub(crate) fn thread() -> u32 {
    with_thread(|thread| thread.index)
}

pub(crate) fn threads() -> u32 {
    with_thread(|thread| thread.grid.threads)
}

pub(crate) fn block() -> u32 {
    with_thread(|thread| thread.block.index)
}

pub(crate) fn blocks() -> u32 {
    with_thread(|thread| thread.grid.blocks)
}

pub(crate) fn multiprocessor() -> u32 {
    with_thread(|thread| thread.block.index % thread.grid.multiprocessors)
}

pub(crate) fn clock() -> u64 {
    with_thread(|thread| thread.grid.switches.get())
}

/// A poll lets every runnable thread run about once, so this bounds a wait in switches.
pub(crate) fn poll_cost() -> u32 {
    with_thread(|thread| thread.grid.runnable.get())
}

pub(crate) fn sleep(_nanoseconds: u32) {
    with_thread(|thread| thread.wait(Wait::Turn))
}

pub(crate) fn shared_base() -> u32 {
    state::SHARED_BASE
}

pub(crate) fn prefetch_l2(_address: u64) {}
pub(crate) fn fence_block() {}
pub(crate) fn fence_gpu() {}
pub(crate) fn fence_system() {}

#[track_caller]
pub(crate) fn sync_block() {
    sync_count(false);
}

#[track_caller]
pub(crate) fn sync_count(predicate: bool) -> u32 {
    let site = std::panic::Location::caller();
    with_thread(|thread| {
        thread.wait(Wait::Block { predicate, site });
        thread.block.votes.get()
    })
}

#[track_caller]
pub(crate) fn sync_group(id: u32, threads: u32) {
    let site = std::panic::Location::caller();
    with_thread(|thread| thread.wait(Wait::Group { id, threads, stay: true, site }))
}

#[track_caller]
pub(crate) fn arrive_group(id: u32, threads: u32) {
    let site = std::panic::Location::caller();
    with_thread(|thread| thread.wait(Wait::Group { id, threads, stay: false, site }))
}

/// Offers `value` to the warp, and lets `read` see what each lane offered.
#[track_caller]
fn meet_warp<R>(value: u32, barrier: bool, read: impl FnOnce(&[Option<u32>; 32], u32) -> R) -> R {
    let site = std::panic::Location::caller();
    with_thread(|thread| {
        thread.wait(Wait::Warp { value, barrier, site });
        read(&thread.block.offers.borrow()[(thread.index / warp::SIZE) as usize], thread.index % warp::SIZE)
    })
}

#[track_caller]
pub(crate) fn sync_warp() {
    meet_warp(0, true, |_, _| ())
}

#[track_caller]
pub(crate) fn shuffle(kind: Shuffle, value: u32, operand: u32) -> u32 {
    let operand = operand % warp::SIZE;
    meet_warp(value, false, |offers, lane| {
        let source = match kind {
            Shuffle::Index => operand,
            Shuffle::Xor => lane ^ operand,
            Shuffle::Up => lane.wrapping_sub(operand),
            Shuffle::Down => lane + operand,
        };
        offers.get(source as usize).map_or(value, |offer| offer.unwrap_or(u32::MAX))
    })
}

fn lanes_offering(offers: &[Option<u32>; 32], value: u32) -> u32 {
    offers.iter().rev().fold(0, |lanes, &offer| lanes << 1 | u32::from(offer == Some(value)))
}

#[track_caller]
pub(crate) fn ballot(predicate: bool) -> u32 {
    meet_warp(predicate.into(), false, |offers, _| lanes_offering(offers, 1))
}

#[track_caller]
pub(crate) fn any(predicate: bool) -> bool {
    ballot(predicate) != 0
}

#[track_caller]
pub(crate) fn match_any(value: u32) -> u32 {
    meet_warp(value, false, |offers, _| lanes_offering(offers, value))
}
