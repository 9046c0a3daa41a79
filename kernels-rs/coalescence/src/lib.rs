//! The steps of a lineage, which the CPU and the GPU share, and the kernels that schedule them.
#![no_std]
#![cfg_attr(target_arch = "nvptx64", feature(abi_ptx))]

pub mod auto;
pub mod census;
pub mod independent;
pub mod lineage;
pub mod noise;
pub mod world;

/// The index that stands for none.
pub const NONE: u32 = u32::MAX;
/// Threads in a block, for every kernel.
pub const BLOCK: u32 = 256;
