//! Host memory that the GPU reaches directly: copies from it run at the bus's speed and overlap
//! with kernels.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use simt::{Pod, PtrMut};

use crate::{Error, Gpu, Result};

/// A page-locked array on the host. Allocating one is slow, so keep it.
pub struct Pinned<T> {
    gpu: Gpu,
    start: NonNull<T>,
    len: usize,
}

// SAFETY: it owns its elements, as a `Box<[T]>` does.
unsafe impl<T: Send> Send for Pinned<T> {}
// SAFETY: likewise.
unsafe impl<T: Sync> Sync for Pinned<T> {}

/// Keeps someone else's host memory page-locked until it is dropped.
pub struct Registration {
    gpu: Gpu,
    address: u64,
}

impl Gpu {
    /// A page-locked array of `len` zeros.
    pub fn pinned<T: Pod>(&self, len: usize) -> Result<Pinned<T>> {
        const { assert!(align_of::<T>() <= 256) };
        let limit = isize::MAX as usize / size_of::<T>().max(1);
        if len > limit {
            return Err(Error::TooLong { len, limit });
        }
        let start = self.backend().allocate_pinned((len * size_of::<T>()).max(1))?.cast::<T>();
        // SAFETY: the allocation has room for `len` elements.
        unsafe { start.write_bytes(0, len) };
        Ok(Pinned { gpu: self.clone(), start, len })
    }

    /// Page-locks memory that already exists, such as a block of a shared ring. This takes about
    /// 50 microseconds a megabyte, so do it once.
    ///
    /// # Safety
    ///
    /// The memory must be writable and stay mapped until the registration is dropped.
    pub unsafe fn register(&self, start: NonNull<u8>, bytes: usize) -> Result<Registration> {
        // SAFETY: the caller's promise.
        unsafe { self.backend().register(start, bytes) }?;
        Ok(Registration { gpu: self.clone(), address: start.as_ptr().expose_provenance() as u64 })
    }
}

impl<T: Pod> Pinned<T> {
    /// The kernel argument for reading and writing it over the bus. The host must leave it alone
    /// until that launch has finished.
    pub fn ptr_mut(&mut self) -> PtrMut<T> {
        PtrMut::from_address(self.start.as_ptr().expose_provenance() as u64)
    }
}

impl<T> Deref for Pinned<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: it owns `len` initialised elements.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T> DerefMut for Pinned<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: it owns `len` initialised elements.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl<T> Drop for Pinned<T> {
    fn drop(&mut self) {
        // SAFETY: it came from `allocate_pinned`, and its borrows have ended.
        unsafe { self.gpu.backend().free_pinned(self.start.cast()) }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.gpu.backend().unregister(self.address)
    }
}
