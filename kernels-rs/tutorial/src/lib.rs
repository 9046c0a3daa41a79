//! A histogram: the kernel of `docs/writing-kernels.md`.
#![no_std]
#![cfg_attr(target_arch = "nvptx64", feature(abi_ptx))]

use simt::{Ptr, PtrMut, Shared, block, grid};

/// The bin of a value in `[0, 1)`. All others, NaN too, go to the first or the last.
#[inline(always)]
pub fn bin_of(value: f32, bins: u32) -> u32 {
    ((value * bins as f32) as u32).min(bins - 1)
}

#[inline(always)]
fn count(values: Ptr<f32>, len: usize, counts: PtrMut<u32>, bins: u32) {
    let of_block = Shared::<u32>::at(0);
    for bin in block::stride(bins) {
        of_block.store(bin, 0);
    }
    block::sync();
    for i in grid::stride(len) {
        of_block.atomic_add(bin_of(values.load(i), bins), 1);
    }
    block::sync();
    for bin in block::stride(bins) {
        counts.atomic_add(bin as usize, of_block.load(bin));
    }
}

simt::kernel! {
    /// Adds the histogram of `values` to `counts`. Needs four bytes of shared memory a bin.
    #[launch(module = "histogram", max_threads = 256)]
    pub Histogram = fn histogram(values: Ptr<f32>, len: usize, counts: PtrMut<u32>, bins: u32) {
        count(values, len, counts, bins)
    }
}
