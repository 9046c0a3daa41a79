//! Write GPU kernels in Rust, and run them on a host emulator.
//!
//! A kernel crate is `no_std` and builds twice: for `nvptx64`, where the calls here become PTX
//! instructions, and for the host, where [`kernel!`] yields a type to launch and the same calls
//! talk to the emulator. [`math`] and [`rng`] are ordinary functions that CPU code may call too.
//!
//! # Safety model
//!
//! Memory is reached only through [`Ptr`], [`PtrMut`] and [`Shared`], and only inside a launch.
//! The GPU checks no access, so it is the *launch* that is `unsafe`: its caller vouches that the
//! kernel stays within its buffers. On the host every access is checked, and one made outside a
//! launch panics.
//!
//! ```
//! use simt::{Ptr, PtrMut, grid};
//!
//! simt::kernel! {
//!     /// Writes twice each input.
//!     #[launch(module = "double", max_threads = 256)]
//!     pub Double = fn double(input: Ptr<f32>, output: PtrMut<f32>, len: usize) {
//!         for i in grid::stride(len) {
//!             output.store(i, 2.0 * input.load(i));
//!         }
//!     }
//! }
//! assert_eq!(<Double as simt::Kernel>::NAME, "double");
//! ```
#![cfg_attr(target_arch = "nvptx64", no_std)]
#![cfg_attr(target_arch = "nvptx64", allow(internal_features))]
#![cfg_attr(target_arch = "nvptx64", feature(asm_experimental_arch, link_llvm_intrinsics))]

mod access;
mod atomic;
pub mod block;
#[cfg(all(feature = "emulator", not(target_arch = "nvptx64")))]
pub mod emulator;
pub mod fence;
mod global;
pub mod grid;
#[cfg(not(target_arch = "nvptx64"))]
#[cfg_attr(not(feature = "emulator"), allow(dead_code))]
mod host;
mod kernel;
pub mod math;
#[cfg(target_arch = "nvptx64")]
mod ptx;
pub mod rng;
mod shared;
pub mod spin;
mod unroll;
pub mod warp;

#[cfg(not(target_arch = "nvptx64"))]
use host as backend;
#[cfg(target_arch = "nvptx64")]
use ptx as backend;

pub use access::width;
pub use atomic::{Atomic, AtomicInteger};
pub use bytemuck::Pod;
pub use global::{Ptr, PtrMut};
pub use kernel::{Args, Kernel};
#[cfg(target_arch = "nvptx64")]
#[doc(hidden)]
pub use ptx::mark_launch_bounds;
pub use shared::Shared;
pub use unroll::unrolled;
