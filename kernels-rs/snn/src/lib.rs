//! The maths and the GPU kernels of Quadriga's spiking-network engine.
//!
//! Everything that decides a result is written here once, and both the kernels and the CPU path
//! of `quadriga-snn` call it.
//!
//! ```
//! use quadriga_snn_kernels::model::flushed;
//!
//! // A decaying trace reaches zero, at the same step on every device.
//! assert_eq!((0..100).fold(1.0, |trace, _| flushed(0.5 * trace)), 0.0);
//! ```
#![no_std]
#![cfg_attr(target_arch = "nvptx64", feature(abi_ptx))]

pub mod connect;
pub mod drive;
pub mod generate;
pub mod gpu;
pub mod handler;
pub mod impact;
pub mod layout;
pub mod memory;
pub mod model;
pub mod models;
pub mod plasticity;
pub mod random;
pub mod record;
pub mod team;
pub mod tier;
