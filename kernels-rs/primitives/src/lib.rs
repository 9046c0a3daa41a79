//! Scan, compaction and sort kernels that Quadriga's engines share. `quadriga-device` launches them.
//!
//! Each block owns one contiguous span of the input. A first launch counts each span, and a second
//! does the work knowing what came before it, so no block ever waits for another.
//!
//! ```
//! use quadriga_primitives::scan::SumU32;
//! use simt::Kernel;
//!
//! // A launcher finds a kernel by its PTX file and its entry.
//! assert_eq!((SumU32::MODULE, SumU32::NAME), ("scan", "sum_u32"));
//! ```
#![no_std]
#![cfg_attr(target_arch = "nvptx64", feature(abi_ptx))]

pub mod scan;
pub mod sort;

use core::ops::Range;

use simt::{block, warp};

/// Threads in a block of any kernel here.
pub const THREADS: u32 = 256;
const WARPS: u32 = THREADS / warp::SIZE;
/// Elements that a thread holds at once.
const ITEMS: usize = 8;
/// Elements that a block holds at once.
pub const TILE: usize = THREADS as usize * ITEMS;

/// The elements of `0..len` that this block owns: whole tiles, but for the last.
#[inline(always)]
fn span(len: usize) -> Range<usize> {
    let each = len.div_ceil(TILE).div_ceil((block::count() as usize).max(1)) * TILE;
    let start = block::index() as usize * each;
    start..len.min(start + each)
}

/// The place in a tile of this thread's `item`. A warp's items are contiguous and load coalesced.
#[inline(always)]
fn place(item: usize) -> usize {
    (warp::index() as usize * ITEMS + item) * warp::SIZE as usize + warp::lane() as usize
}
