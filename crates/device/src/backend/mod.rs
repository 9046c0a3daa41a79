//! What the typed layer needs of a GPU, real or emulated.

pub(crate) mod cuda;
#[cfg(feature = "emulator")]
pub(crate) mod emulator;

use std::ffi::c_void;
use std::ptr::NonNull;
use std::time::Duration;

use crate::{Launch, Result};

/// A stream, event or function, as its back end knows it.
pub(crate) type Handle = usize;

/// A kernel with its arguments, in the form that each back end wants.
#[cfg_attr(not(feature = "emulator"), allow(dead_code))]
pub(crate) struct Call<'a> {
    pub function: Handle,
    pub addresses: &'a mut [*mut c_void],
    pub name: &'static str,
    pub body: &'a dyn Fn(),
}

/// Handles must be live ones that the same back end gave out. Host and device addresses share one
/// space. Releasing memory first waits for all queued work.
pub(crate) trait Backend: Send + Sync {
    fn synchronize(&self) -> Result<()>;

    fn free_memory(&self) -> Result<u64>;
    /// `None` when there is not enough.
    fn allocate(&self, bytes: usize) -> Result<Option<u64>>;
    unsafe fn free(&self, address: u64);
    fn holds(&self, address: u64) -> bool;
    fn allocate_pinned(&self, bytes: usize) -> Result<NonNull<u8>>;
    unsafe fn free_pinned(&self, start: NonNull<u8>);
    unsafe fn register(&self, start: NonNull<u8>, bytes: usize) -> Result<()>;
    fn unregister(&self, address: u64);
    unsafe fn copy(&self, target: u64, source: u64, bytes: usize, stream: Handle) -> Result<()>;
    unsafe fn fill(&self, target: u64, byte: u8, bytes: usize, stream: Handle) -> Result<()>;

    fn create_stream(&self) -> Result<Handle>;
    fn destroy_stream(&self, stream: Handle);
    fn synchronize_stream(&self, stream: Handle) -> Result<()>;
    fn create_event(&self) -> Result<Handle>;
    fn destroy_event(&self, event: Handle);
    fn record(&self, event: Handle, stream: Handle) -> Result<()>;
    fn wait(&self, stream: Handle, event: Handle) -> Result<()>;
    fn synchronize_event(&self, event: Handle) -> Result<()>;
    fn is_done(&self, event: Handle) -> Result<bool>;
    fn elapsed(&self, start: Handle, end: Handle) -> Result<Duration>;

    /// `None` when `ptx` has no such entry.
    fn function(&self, ptx: &'static str, name: &'static str) -> Result<Option<Handle>>;
    /// Blocks that fit on one multiprocessor.
    fn occupancy(&self, function: Handle, threads: u32, shared_bytes: u32) -> Result<u32>;
    unsafe fn launch(&self, call: Call, launch: Launch, stream: Handle) -> Result<()>;
}
