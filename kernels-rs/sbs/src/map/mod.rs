//! Operations in which each element is worked out by itself.
//!
//! Each is a struct of arguments, and its [`Map::apply`] is both the body of a kernel and the CPU
//! path. A map has fewer than 2^31 elements, and so have its arrays.

pub mod gradient;
pub mod image;
pub mod layout;
pub mod nnmf;
pub mod optimiser;
pub mod pooling;
pub mod spikes;

use bytemuck::Pod;
use simt::{Kernel, grid};

use crate::memory::{Global, Memory};

/// The most threads in a map's block.
pub const THREADS: u32 = 256;

/// Keeps a quotient finite when its divisor is zero.
const TINY: f32 = 1e-20;

/// An operation on element `i`, which writes nothing that another element reads or writes.
pub trait Map: Pod + Send + Sync {
    /// Works out element `i`.
    fn apply(&self, memory: impl Memory, i: u32);
}

/// A map's kernel, which takes the map and its number of elements.
pub trait MapKernel: Map {
    /// The kernel.
    type Kernel: Kernel<Args = (Self, u32)>;
}

#[inline(always)]
fn run(map: impl Map, len: u32) {
    let i = grid::thread() as u32;
    if i < len {
        map.apply(Global, i);
    }
}

macro_rules! kernels {
    ($($module:literal: $($map:ty => $kernel:ident $entry:ident),+;)+) => {$($(
        simt::kernel! {
            #[doc = concat!("Runs [`", stringify!($map), "`].")]
            #[launch(module = $module, max_threads = THREADS)]
            pub $kernel = fn $entry(map: $map, len: u32) { run(map, len) }
        }

        impl MapKernel for $map {
            type Kernel = $kernel;
        }
    )+)+};
}

kernels! {
    "layout":
        layout::Prepare => PrepareKernel sbs_prepare,
        layout::Check => CheckKernel sbs_check,
        layout::Fill => FillKernel sbs_fill;
    "forward":
        image::Crop => CropKernel sbs_crop,
        spikes::ChannelTables => ChannelTablesKernel sbs_channel_tables,
        spikes::CellTables => CellTablesKernel sbs_cell_tables,
        pooling::Pool => PoolKernel sbs_pool,
        pooling::OnOff => OnOffKernel sbs_on_off;
    "spikes":
        layout::Unfold => UnfoldKernel sbs_unfold,
        spikes::Cumulate => CumulateKernel sbs_cumulate,
        spikes::Search => SearchKernel sbs_search,
        spikes::Trains => TrainsKernel sbs_trains;
    "matrix":
        nnmf::Ratio => RatioKernel sbs_ratio,
        nnmf::Renew => RenewKernel sbs_renew;
    "backward":
        gradient::Gather => GatherKernel sbs_gather,
        gradient::Residual => ResidualKernel sbs_residual,
        gradient::OneHot => OneHotKernel sbs_one_hot,
        gradient::Fold => FoldKernel sbs_fold,
        gradient::AddParts => AddPartsKernel sbs_add_parts,
        pooling::Unpool => UnpoolKernel sbs_unpool,
        pooling::OnOffGradient => OnOffGradientKernel sbs_on_off_gradient;
    "train":
        image::Augment => AugmentKernel sbs_augment,
        image::Jitter => JitterKernel sbs_jitter,
        optimiser::Loss => LossKernel sbs_loss,
        optimiser::Greatest => GreatestKernel sbs_greatest,
        optimiser::Adam => AdamKernel sbs_adam,
        optimiser::ColumnSums => ColumnSumsKernel sbs_column_sums,
        optimiser::Normalise => NormaliseKernel sbs_normalise;
}
