//! The maths and the GPU kernels of `quadriga-sbs`.
//!
//! [`update`] and [`gemm`] are scheduled for the GPU. Everything else is a [`map::Map`], one
//! function of an element's index, which the CPU path calls as it is.
//!
//! ```
//! use quadriga_sbs_kernels::divisor::Divisor;
//!
//! // Population 47 of a map that is 20 wide is in row 2 and column 7.
//! assert_eq!(Divisor::new(20).split(47), (2, 7));
//! ```
#![no_std]
#![cfg_attr(target_arch = "nvptx64", feature(abi_ptx))]

pub mod alias;
pub mod divisor;
pub mod dynamics;
pub mod gemm;
pub mod map;
pub mod memory;
pub mod sampler;
pub mod update;
pub mod window;
