//! The h-update: all of a population's spikes in one launch, with its neurons in registers.
//!
//! Neurons come in *chunks* of four. A *team* of lanes shares a population, and each lane holds a
//! few chunks. There are three kinds of kernel:
//!
//! - staged: the weights sit in shared memory and teams are as small as registers allow. This has
//!   the best throughput.
//! - streamed: teams of 8 to 32 read rows from global memory two steps ahead. This has the
//!   shortest step, and takes any S.
//! - wide: a block to a population, for any H.
//!
//! The first two add in the same order, so the choice between them changes no bit of the result.

mod feed;
mod population;
mod team;
mod wide;

use bytemuck::{Pod, Zeroable};
use simt::{Ptr, PtrMut};

use crate::divisor::Divisor;
use crate::dynamics::Forgetting;
use crate::sampler::Sampler;

/// Four neighbouring neurons, or their weights.
pub type Chunk = [f32; 4];

/// The most threads in a staged block.
pub const STAGED_THREADS: u32 = 640;
/// Chunks in a staged row of weights.
pub const STAGED_PITCH: u32 = 16;
/// The most threads in a streamed block.
pub const STREAMED_THREADS: u32 = 128;
/// The most threads in a wide block.
pub const WIDE_THREADS: u32 = 512;
/// The chunks that each thread of a wide block keeps in registers.
pub const WIDE_CHUNKS: usize = 4;
/// The shared memory of a wide block.
pub const WIDE_SHARED_BYTES: u32 = 2 * 32 * 4;

/// One launch's work. It has fewer than 2^31 populations.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Job {
    /// `[S + 1, pitch]`, padded with zeros. The last row is zero: it stands for "no spike".
    pub weights: Ptr<Chunk>,
    /// The step sizes, followed by at least four zeros.
    pub eps_t: Ptr<[f32; 4]>,
    /// `[S, positions]` for given spikes, or null.
    pub eps_xy: Ptr<f32>,
    /// `[H]`, or null to go on from `h` and `scale`.
    pub h_init: Ptr<f32>,
    /// `[B, H, positions]`.
    pub h: PtrMut<f32>,
    /// Each population's scale, negated once its train has ended; or null.
    pub scale: PtrMut<f32>,
    /// `[B, T, positions]`.
    pub spikes: Ptr<u8>,
    /// A wide block's chunks that its registers do not hold: `[blocks, pitch]`.
    pub overflow: PtrMut<Chunk>,
    /// See [`crate::memory::Fault`].
    pub status: PtrMut<u64>,
    /// The caller's images before this launch's, for the index of a fault.
    pub first_image: u64,
    /// Draws the spikes if `spike_bytes` is 0.
    pub sampler: Sampler,
    /// Populations to an image, fewer than 2^29.
    pub positions: Divisor,
    /// The forgetting offset.
    pub forgetting: Forgetting,
    /// Populations in all.
    pub populations: u32,
    /// S.
    pub inputs: u32,
    /// H.
    pub neurons: u32,
    /// T.
    pub slots: u32,
    /// Chunks in a row of `weights`.
    pub pitch: u32,
    /// The size of a spike: 8 and 4 are signed, 2 and 1 unsigned.
    pub spike_bytes: u32,
    /// Not 0 if a negative spike ends its train.
    pub negative_ends: u32,
    /// How many warps' worth of populations a block of teams works through.
    pub tiles_per_block: u32,
    /// The chunks that a thread of this kernel keeps in registers.
    pub registers: u32,
}

/// Each kernel comes in two forms, for given and for drawn spikes, and has a file to itself, since a
/// job needs few of them.
macro_rules! kernels {
    ($(
        $threads:ident $blocks:literal $($run:ident)::+ <$($size:literal),*>:
        $given:ident $given_entry:ident $given_module:literal, $drawn:ident $drawn_entry:ident $drawn_module:literal;
    )*) => {
        simt::kernel! {$(
            /// An update with given spikes.
            #[launch(module = $given_module, max_threads = $threads, min_blocks = $blocks)]
            pub $given = fn $given_entry(job: Job) { $($run)::+::<$($size,)* false>(&job) }

            /// An update that draws its spikes.
            #[launch(module = $drawn_module, max_threads = $threads, min_blocks = $blocks)]
            pub $drawn = fn $drawn_entry(job: Job) { $($run)::+::<$($size,)* true>(&job) }
        )*}
    };
}

// Threads, resident blocks, and a team's lanes and chunks. Names end in the most neurons.
kernels! {
    STAGED_THREADS 1 team::run<1, 4>:
        Staged16 sbs_staged16 "staged16", Staged16Drawn sbs_staged16_drawn "staged16_drawn";
    STAGED_THREADS 1 team::run<1, 8>:
        Staged32 sbs_staged32 "staged32", Staged32Drawn sbs_staged32_drawn "staged32_drawn";
    STAGED_THREADS 1 team::run<2, 8>:
        Staged64 sbs_staged64 "staged64", Staged64Drawn sbs_staged64_drawn "staged64_drawn";
    STREAMED_THREADS 5 team::run<8, 1>:
        Streamed32 sbs_streamed32 "streamed32", Streamed32Drawn sbs_streamed32_drawn "streamed32_drawn";
    STREAMED_THREADS 4 team::run<8, 2>:
        Streamed64 sbs_streamed64 "streamed64", Streamed64Drawn sbs_streamed64_drawn "streamed64_drawn";
    STREAMED_THREADS 3 team::run<8, 3>:
        Streamed96 sbs_streamed96 "streamed96", Streamed96Drawn sbs_streamed96_drawn "streamed96_drawn";
    STREAMED_THREADS 3 team::run<8, 4>:
        Streamed128 sbs_streamed128 "streamed128", Streamed128Drawn sbs_streamed128_drawn "streamed128_drawn";
    STREAMED_THREADS 3 team::run<16, 4>:
        Streamed256 sbs_streamed256 "streamed256", Streamed256Drawn sbs_streamed256_drawn "streamed256_drawn";
    STREAMED_THREADS 3 team::run<32, 4>:
        Streamed512 sbs_streamed512 "streamed512", Streamed512Drawn sbs_streamed512_drawn "streamed512_drawn";
    STREAMED_THREADS 2 team::run<32, 8>:
        Streamed1024 sbs_streamed1024 "streamed1024", Streamed1024Drawn sbs_streamed1024_drawn "streamed1024_drawn";
    WIDE_THREADS 1 wide::run<>:
        Wide sbs_wide "wide", WideDrawn sbs_wide_drawn "wide_drawn";
}
