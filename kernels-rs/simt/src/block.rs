//! A thread's place in its block, and the block's barriers.
//!
//! Launches are one-dimensional. A barrier orders all memory accesses of the threads that meet at
//! it; threads that have returned count as arrived at [`sync`].

use crate::{Shared, backend, warp};

/// This thread's index in its block.
#[inline(always)]
pub fn thread() -> u32 {
    backend::thread()
}

/// As [`thread`], but read again at each call. What is computed from it is then not hoisted out of
/// loops, which in a kernel that is short of registers costs more than it saves.
#[inline(always)]
pub fn thread_afresh() -> u32 {
    #[cfg(target_arch = "nvptx64")]
    return backend::thread_afresh();
    #[cfg(not(target_arch = "nvptx64"))]
    return backend::thread();
}

/// Threads in each block.
#[inline(always)]
pub fn threads() -> u32 {
    backend::threads()
}

/// This block's index in the launch.
#[inline(always)]
pub fn index() -> u32 {
    backend::block()
}

/// Blocks in the launch.
#[inline(always)]
pub fn count() -> u32 {
    backend::blocks()
}

/// The multiprocessor that this block runs on. The numbers may have gaps.
#[inline(always)]
pub fn multiprocessor() -> u32 {
    backend::multiprocessor()
}

/// Shares `0..len` among the block's threads, neighbours taking neighbouring indices.
#[inline(always)]
pub fn stride(len: u32) -> impl Iterator<Item = u32> {
    let (mut next, step) = (thread(), threads());
    core::iter::from_fn(move || {
        let i = next;
        next += step;
        (i < len).then_some(i)
    })
}

/// Waits for every thread of the block.
#[inline(always)]
#[track_caller]
pub fn sync() {
    backend::sync_block()
}

/// As [`sync`], and counts the threads whose `predicate` holds.
#[inline(always)]
#[track_caller]
pub fn sync_count(predicate: bool) -> u32 {
    backend::sync_count(predicate)
}

/// As [`sync`], and tells whether any thread's `predicate` holds.
#[inline(always)]
#[track_caller]
pub fn sync_any(predicate: bool) -> bool {
    sync_count(predicate) != 0
}

/// Waits at barrier `id` (1 to 15) until `threads` threads, in whole warps, have reached it.
#[inline(always)]
#[track_caller]
pub fn sync_group(id: u32, threads: u32) {
    backend::sync_group(id, threads)
}

/// Counts towards [`sync_group`] with the same arguments, without waiting.
#[inline(always)]
#[track_caller]
pub fn arrive_group(id: u32, threads: u32) {
    backend::arrive_group(id, threads)
}

/// The sum of `value` over the threads before this one, and over all. Every thread of a block of
/// whole warps calls it. `scratch` has an element for each warp, and is free again on return.
#[inline(always)]
#[track_caller]
pub fn exclusive_sum<T: warp::Summand>(value: T, scratch: Shared<T>) -> (T, T) {
    let through = warp::inclusive_sum(value);
    if warp::lane() == warp::SIZE - 1 {
        scratch.store(warp::index(), through);
    }
    sync();
    let of_warp =
        if warp::lane() < threads() / warp::SIZE { scratch.load(warp::lane()) } else { T::zeroed() };
    sync();
    let through_warp = warp::inclusive_sum(of_warp);
    let before_warp = warp::shuffle(through_warp.minus(of_warp), warp::index());
    (before_warp.plus(through.minus(value)), warp::shuffle(through_warp, warp::SIZE - 1))
}
