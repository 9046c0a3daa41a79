//! The h-update: all of a population's spikes in one launch, with its neurons in registers.
//!
//! Neurons come in *chunks* of four. A *team* of lanes shares a population, and each lane holds a
//! few chunks. There are three kinds of kernel:
//!
//! - dense: teams are as small as registers allow, and the weights are *staged* in shared memory.
//!   This has the best throughput.
//! - spread: teams of 4 to 32 read the weights from shared or global memory. This has the shortest
//!   step, and takes any S.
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

/// The most threads in a dense block with given spikes.
pub const DENSE_THREADS: u32 = 640;
/// The most with drawn spikes, which take more registers.
pub const DENSE_DRAWN_THREADS: u32 = 512;
/// Chunks in a row of weights for teams of one.
pub const SOLO_PITCH: u32 = 16;
/// The most threads in a spread block.
pub const SPREAD_THREADS: u32 = 128;
/// The shared memory of a spread block, besides any weights.
pub const MAILBOX_BYTES: u32 = 32 * SPREAD_THREADS;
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
    /// The step sizes, followed by four to seven zeros.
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
    /// Not 0 if a block of teams copies the weights to shared memory.
    pub is_staged: u32,
    /// The chunks that a thread of this kernel keeps in registers.
    pub registers: u32,
}

/// Each kernel comes in two forms, for given and for drawn spikes, and has a file to itself, since a
/// job needs few of them.
macro_rules! kernels {
    ($(
        $given_threads:ident $drawn_threads:ident $blocks:literal $($run:ident)::+ <$($size:literal),*>:
        $given:ident $given_entry:ident $given_module:literal, $drawn:ident $drawn_entry:ident $drawn_module:literal;
    )*) => {
        simt::kernel! {$(
            /// An update with given spikes.
            #[launch(module = $given_module, max_threads = $given_threads, min_blocks = $blocks)]
            pub $given = fn $given_entry(job: Job) { $($run)::+::<$($size,)* false>(&job) }

            /// An update that draws its spikes.
            #[launch(module = $drawn_module, max_threads = $drawn_threads, min_blocks = $blocks)]
            pub $drawn = fn $drawn_entry(job: Job) { $($run)::+::<$($size,)* true>(&job) }
        )*}
    };
}

// Threads of each form, resident blocks, and a team's lanes and chunks. Names end in the most neurons.
kernels! {
    DENSE_THREADS DENSE_DRAWN_THREADS 1 team::run<1, 4>:
        Dense16 sbs_dense16 "dense16", Dense16Drawn sbs_dense16_drawn "dense16_drawn";
    DENSE_THREADS DENSE_DRAWN_THREADS 1 team::run<1, 8>:
        Dense32 sbs_dense32 "dense32", Dense32Drawn sbs_dense32_drawn "dense32_drawn";
    DENSE_THREADS DENSE_DRAWN_THREADS 1 team::run<2, 8>:
        Dense64 sbs_dense64 "dense64", Dense64Drawn sbs_dense64_drawn "dense64_drawn";
    SPREAD_THREADS SPREAD_THREADS 3 team::run<4, 2>:
        Spread32 sbs_spread32 "spread32", Spread32Drawn sbs_spread32_drawn "spread32_drawn";
    SPREAD_THREADS SPREAD_THREADS 3 team::run<8, 2>:
        Spread64 sbs_spread64 "spread64", Spread64Drawn sbs_spread64_drawn "spread64_drawn";
    SPREAD_THREADS SPREAD_THREADS 3 team::run<8, 3>:
        Spread96 sbs_spread96 "spread96", Spread96Drawn sbs_spread96_drawn "spread96_drawn";
    SPREAD_THREADS SPREAD_THREADS 3 team::run<8, 4>:
        Spread128 sbs_spread128 "spread128", Spread128Drawn sbs_spread128_drawn "spread128_drawn";
    SPREAD_THREADS SPREAD_THREADS 3 team::run<16, 4>:
        Spread256 sbs_spread256 "spread256", Spread256Drawn sbs_spread256_drawn "spread256_drawn";
    SPREAD_THREADS SPREAD_THREADS 3 team::run<32, 4>:
        Spread512 sbs_spread512 "spread512", Spread512Drawn sbs_spread512_drawn "spread512_drawn";
    SPREAD_THREADS SPREAD_THREADS 2 team::run<32, 8>:
        Spread1024 sbs_spread1024 "spread1024", Spread1024Drawn sbs_spread1024_drawn "spread1024_drawn";
    WIDE_THREADS WIDE_THREADS 1 wide::run<>:
        Wide sbs_wide "wide", WideDrawn sbs_wide_drawn "wide_drawn";
}
