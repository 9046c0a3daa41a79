//! The maths and the GPU kernels of `quadriga-sbs`.
//!
//! [`update`] and [`gemm`] are scheduled for the GPU. Everything else is a [`map::Map`], one
//! function of an element's index, which the CPU path calls as it is.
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
