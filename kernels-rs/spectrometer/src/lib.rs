//! The spectrometer's kernels, and the per-sample maths that its CPU path shares with them.
//!
//! Two real frames travel through every transform as the real and imaginary parts of one complex
//! one. Their summed power is recovered once per record, by [`fold`].
//!
//! ```
//! use quadriga_spectrometer_kernels::samples::extract;
//!
//! // The first two 12-bit samples of a word.
//! assert_eq!([0, 12].map(|offset| extract(0x7ff_ffe_00, offset, 12)), [2047, -2]);
//! ```
#![no_std]
#![cfg_attr(target_arch = "nvptx64", feature(abi_ptx))]

mod butterfly;
mod detect;
pub mod fold;
pub mod gates;
pub mod input;
pub mod run;
pub mod samples;
pub mod tile;
pub mod transform;

pub use butterfly::Complex;
use fold::Folding;
use gates::{Gates, SideChannel};
use input::Input;
use simt::{Ptr, PtrMut};
use transform::{ColumnPass, Exchange, Work};

simt::kernel! {
    /// Turns side-channel words into one state byte per heap, or pair of heaps, in each of two places.
    #[launch(module = "support", max_threads = 256)]
    pub Classify = fn spectrometer_classify(words: Ptr<u8>, side: SideChannel, states: [PtrMut<u8>; 2], len: usize) {
        gates::classify(words, side, states, len)
    }

    /// Sums the samples of every heap that is not lost.
    #[launch(module = "support", max_threads = 256)]
    pub SumHeaps = fn spectrometer_sum_heaps(data: Ptr<u8>, packing: samples::Packing, gates: Gates, heaps: u32) {
        gates::sum_heaps(data, packing, gates, heaps)
    }

    /// Turns the sums into fill values, and clears them. One warp.
    #[launch(module = "support", max_threads = 32)]
    pub UpdateFills = fn spectrometer_update_fills(gates: Gates, kept: [u64; 2], pooled: u32) {
        gates::update_fills(gates, kept, pooled != 0)
    }

    /// Adds each listed range of partial spectra into its first.
    #[launch(module = "support", max_threads = fold::THREADS)]
    pub Reduce = fn spectrometer_reduce(partials: PtrMut<f32>, slot_len: u32, ranges: Ptr<[u32; 2]>) {
        fold::reduce(partials, slot_len, ranges)
    }

    /// Turns partial spectra into records.
    #[launch(module = "support", max_threads = fold::THREADS, min_blocks = 2)]
    pub Fold = fn spectrometer_fold(folding: Folding) {
        fold::fold(folding)
    }

    /// Power spectra of fewer than 1024 samples, several to a warp.
    #[launch(module = "power_short", max_threads = 32, min_blocks = 12)]
    pub PowerShort = fn spectrometer_power_short(input: Input, work: Work) {
        transform::within_block::<true, false>(&input, Work { wide_levels: 0, ..work })
    }

    /// Power spectra of 1024 samples.
    #[launch(module = "power_1024", max_threads = 32, min_blocks = 16)]
    pub Power1024 = fn spectrometer_power_1024(input: Input, work: Work) {
        transform::within_block::<true, false>(&input, work.fixed(0))
    }

    /// Power spectra of 2048 samples.
    #[launch(module = "power_2048", max_threads = 64, min_blocks = 8)]
    pub Power2048 = fn spectrometer_power_2048(input: Input, work: Work) {
        transform::within_block::<false, false>(&input, work.fixed(1))
    }

    /// Power spectra of 4096 samples.
    #[launch(module = "power_4096", max_threads = 128, min_blocks = 4)]
    pub Power4096 = fn spectrometer_power_4096(input: Input, work: Work) {
        transform::within_block::<false, false>(&input, work.fixed(2))
    }

    /// Power spectra of 8192 samples.
    #[launch(module = "power_8192", max_threads = 256, min_blocks = 2)]
    pub Power8192 = fn spectrometer_power_8192(input: Input, work: Work) {
        transform::within_block::<false, false>(&input, work.fixed(3))
    }

    /// Stokes spectra that fit one block.
    #[launch(module = "stokes", max_threads = 256, min_blocks = 1)]
    pub Stokes = fn spectrometer_stokes(input: Input, work: Work) {
        transform::within_block::<false, true>(&input, work)
    }

    /// Power spectra that a group of the largest blocks makes from samples. Cooperative.
    #[launch(module = "group_samples", max_threads = 256, min_blocks = 2)]
    pub GroupSamples = fn spectrometer_group_samples(input: Input, work: Work, columns: ColumnPass, exchange: Exchange) {
        transform::within_group::<false>(&input, work.fixed(3), ColumnPass { done: 0, ..columns }, exchange, false)
    }

    /// Power spectra that a group of the largest blocks finishes from device memory. Cooperative.
    #[launch(module = "group_memory", max_threads = 256, min_blocks = 2)]
    pub GroupMemory = fn spectrometer_group_memory(input: Input, work: Work, columns: ColumnPass, exchange: Exchange) {
        transform::within_group::<false>(&input, work.fixed(3), columns, exchange, true)
    }

    /// Either of those, for GPUs whose shared memory holds only smaller blocks. Cooperative.
    #[launch(module = "group_small", max_threads = 128, min_blocks = 2)]
    pub GroupSmall = fn spectrometer_group_small(input: Input, work: Work, columns: ColumnPass, exchange: Exchange) {
        transform::within_group::<false>(&input, work, columns, exchange, columns.done != 0)
    }

    /// Stokes spectra that a group of blocks shares. Cooperative.
    #[launch(module = "group_stokes", max_threads = 256, min_blocks = 1)]
    pub GroupStokes = fn spectrometer_group_stokes(input: Input, work: Work, columns: ColumnPass, exchange: Exchange) {
        transform::within_group::<true>(&input, work, columns, exchange, columns.done != 0)
    }

    /// The first levels of transforms that are too long for a group, through device memory.
    #[launch(module = "columns", max_threads = 256, min_blocks = 2)]
    pub Columns = fn spectrometer_columns(input: Input, work: Work, columns: ColumnPass, step_levels: u32) {
        transform::through_memory(&input, work, columns, step_levels)
    }
}
