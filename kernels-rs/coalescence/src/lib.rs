//! The steps of a lineage, which the CPU and the GPU share, and the kernels that schedule them.
//!
//! ```
//! use quadriga_coalescence_kernels::world::shifted;
//!
//! // A place is a row above a column. One cell on from the last column is the first, in the same row.
//! assert_eq!(shifted(7 << 32 | 0xffff_ffff, (1, 0)), 7 << 32);
//! ```
#![no_std]
#![cfg_attr(target_arch = "nvptx64", feature(abi_ptx))]

pub mod auto;
pub mod census;
pub mod independent;
pub mod lineage;
pub mod noise;
pub mod raster;
pub mod world;

/// The index that stands for none.
pub const NONE: u32 = u32::MAX;
/// Threads in a block, for every kernel.
pub const BLOCK: u32 = 256;
