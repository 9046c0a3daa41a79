//! The GPU back end: each function is a PTX instruction.
//!
//! Barriers and warp exchanges are LLVM intrinsics, not `asm!`, because only those are marked
//! convergent and so are never duplicated into the arms of a branch.

mod atomic;
pub(crate) mod math;
mod memory;

use core::arch::asm;

pub(crate) use atomic::{Operand, add_release, swap_global, swap_shared, update_global, update_shared};
pub(crate) use memory::{
    load_global, load_shared, load_widened, prefetch_l2, shared_base, store_global, store_shared,
};

use crate::access::Shuffle;

const WHOLE_WARP: u32 = u32::MAX;

unsafe extern "C" {
    #[link_name = "llvm.nvvm.read.ptx.sreg.tid.x"]
    pub(crate) safe fn thread() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.ntid.x"]
    pub(crate) safe fn threads() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.ctaid.x"]
    pub(crate) safe fn block() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.nctaid.x"]
    pub(crate) safe fn blocks() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.smid"]
    pub(crate) safe fn multiprocessor() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.clock64"]
    pub(crate) safe fn clock() -> u64;
    #[link_name = "llvm.nvvm.nanosleep"]
    pub(crate) safe fn sleep(nanoseconds: u32);
    #[link_name = "llvm.nvvm.barrier.cta.sync.all"]
    safe fn barrier(id: u32);
    #[link_name = "llvm.nvvm.barrier.cta.red.popc.all"]
    safe fn barrier_count(id: u32, predicate: bool) -> u32;
    #[link_name = "llvm.nvvm.barrier.cta.sync.count"]
    pub(crate) safe fn sync_group(id: u32, threads: u32);
    #[link_name = "llvm.nvvm.barrier.cta.arrive.count"]
    pub(crate) safe fn arrive_group(id: u32, threads: u32);
    #[link_name = "llvm.nvvm.bar.warp.sync"]
    safe fn warp_barrier(lanes: u32);
    #[link_name = "llvm.nvvm.shfl.sync.idx.i32"]
    safe fn shuffle_index(lanes: u32, value: u32, operand: u32, clamp: u32) -> u32;
    #[link_name = "llvm.nvvm.shfl.sync.bfly.i32"]
    safe fn shuffle_xor(lanes: u32, value: u32, operand: u32, clamp: u32) -> u32;
    #[link_name = "llvm.nvvm.shfl.sync.up.i32"]
    safe fn shuffle_up(lanes: u32, value: u32, operand: u32, clamp: u32) -> u32;
    #[link_name = "llvm.nvvm.shfl.sync.down.i32"]
    safe fn shuffle_down(lanes: u32, value: u32, operand: u32, clamp: u32) -> u32;
    #[link_name = "llvm.nvvm.vote.ballot.sync"]
    safe fn vote_ballot(lanes: u32, predicate: bool) -> u32;
    #[link_name = "llvm.nvvm.vote.any.sync"]
    safe fn vote_any(lanes: u32, predicate: bool) -> bool;
    #[link_name = "llvm.nvvm.match.any.sync.i32"]
    safe fn match_equal(lanes: u32, value: u32) -> u32;
    #[link_name = "llvm.trap"]
    safe fn trap() -> !;
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    trap()
}

/// Leaves a comment that `cargo xtask build-kernels` turns into the entry's `.maxntid` and
/// `.minnctapersm`, for which Rust has no attribute.
#[inline(always)]
pub fn mark_launch_bounds<const MAX_THREADS: u32, const MIN_BLOCKS: u32>() {
    // SAFETY: a comment does nothing.
    unsafe { asm!("// launch_bounds {} {}", const MAX_THREADS, const MIN_BLOCKS, options(nomem, nostack)) }
}

#[inline(always)]
pub(crate) fn sync_block() {
    barrier(0)
}

#[inline(always)]
pub(crate) fn sync_count(predicate: bool) -> u32 {
    barrier_count(0, predicate)
}

#[inline(always)]
pub(crate) fn sync_warp() {
    warp_barrier(WHOLE_WARP)
}

#[inline(always)]
pub(crate) fn shuffle(kind: Shuffle, value: u32, operand: u32) -> u32 {
    match kind {
        Shuffle::Index => shuffle_index(WHOLE_WARP, value, operand, 31),
        Shuffle::Xor => shuffle_xor(WHOLE_WARP, value, operand, 31),
        Shuffle::Up => shuffle_up(WHOLE_WARP, value, operand, 0),
        Shuffle::Down => shuffle_down(WHOLE_WARP, value, operand, 31),
    }
}

#[inline(always)]
pub(crate) fn ballot(predicate: bool) -> u32 {
    vote_ballot(WHOLE_WARP, predicate)
}

#[inline(always)]
pub(crate) fn any(predicate: bool) -> bool {
    vote_any(WHOLE_WARP, predicate)
}

#[inline(always)]
pub(crate) fn match_any(value: u32) -> u32 {
    match_equal(WHOLE_WARP, value)
}

/// Allows 2^22 polls.
#[inline(always)]
pub(crate) fn poll_cost() -> u32 {
    16
}

macro_rules! fences {
    ($($name:ident = $instruction:literal),*) => {$(
        #[inline(always)]
        pub(crate) fn $name() {
            // SAFETY: a fence touches no memory.
            unsafe { asm!($instruction, options(nostack)) }
        }
    )*};
}
fences!(
    fence_block = "fence.acq_rel.cta;",
    fence_gpu = "fence.acq_rel.gpu;",
    fence_system = "fence.acq_rel.sys;"
);

#[inline(always)]
pub(crate) fn thread_afresh() -> u32 {
    let thread;
    // SAFETY: reads a special register. It is not marked pure, so that it stays where it is.
    unsafe { asm!("mov.u32 {}, %tid.x;", out(reg32) thread, options(nomem, nostack)) };
    thread
}
