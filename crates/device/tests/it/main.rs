//! The device layer and `simt`, on the emulator and on a GPU.

mod faults;
mod kernels;
mod memory;
mod primitives;

use quadriga_device::Ptx;

static PTX: Ptx = Ptx(include!("../ptx/index.rs"));
