//! GPU devices, memory, streams and typed kernel launches: the one layer under Quadriga's engines.
//!
//! The CUDA driver is loaded at run time, so a program built with this crate starts on any machine.
//! With the `emulator` feature a [`Gpu`] can also be one emulated on the host, so the code that
//! plans and launches kernels is tested where there is no GPU.
//!
//! ```
//! use quadriga_device::primitives::Primitives;
//! use quadriga_device::{Device, DeviceChoice};
//!
//! if let Device::Gpu(gpu) = DeviceChoice::Auto.open()? {
//!     let stream = gpu.stream()?;
//!     let mut numbers = stream.upload(&[3u32, 4, 5])?;
//!     Primitives::new(&gpu)?.exclusive_sum(&stream, &mut numbers)?;
//!     assert_eq!(stream.download(&numbers)?, [0, 3, 7]);
//! }
//! # Ok::<(), quadriga_device::Error>(())
//! ```

mod backend;
mod buffer;
mod choice;
mod error;
mod gpu;
mod launch;
mod pinned;
pub mod primitives;
mod stream;
#[cfg(feature = "emulator")]
pub mod testing;

pub use buffer::{Buffer, View, ViewMut};
pub use choice::{Chosen, Device, DeviceChoice, GPU_START_SECONDS, WhyCpu};
pub use error::{Error, Result};
pub use gpu::{Gpu, GpuInfo, Limits};
pub use launch::{Function, Launch, Ptx};
pub use pinned::{Pinned, Registration};
pub use stream::{Event, Stream};
