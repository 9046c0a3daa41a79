//! Typed device memory: owned, or borrowed from a buffer or from another library.

use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

use simt::{Pod, Ptr, PtrMut};

use crate::{Error, Gpu, Result};

/// An array in device memory, aligned to 256 bytes.
///
/// Allocating one takes microseconds once the GPU's pool has grown. Dropping one waits for all work
/// on the GPU, so no kernel outlives its memory; keep buffers between steps that should overlap.
#[derive(Debug)]
pub struct Buffer<T> {
    gpu: Gpu,
    address: u64,
    len: usize,
    element: PhantomData<T>,
}

/// Device memory borrowed for reading.
#[derive(Clone, Copy, Debug)]
pub struct View<'a, T> {
    gpu: &'a Gpu,
    address: u64,
    len: usize,
    element: PhantomData<&'a [T]>,
}

/// Device memory borrowed for writing.
#[derive(Debug)]
pub struct ViewMut<'a, T>(View<'a, T>);

impl Gpu {
    /// A buffer of `len` elements whose values are unspecified.
    pub fn alloc<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let bytes = (len as u64).saturating_mul(size_of::<T>() as u64);
        let address = if bytes == 0 { 0 } else { self.allocate_bytes(bytes)? };
        Ok(Buffer { gpu: self.clone(), address, len, element: PhantomData })
    }

    /// Borrows device memory that someone else owns, such as `cust`, PyTorch or CuPy. Fails if it
    /// is not on this GPU or not aligned for a `T`.
    ///
    /// # Safety
    ///
    /// `len` elements at `address` must stay allocated, and not be written by their owner, until
    /// all work that is given the view has finished. Their owner's earlier writes must have
    /// finished, or be on the stream that does that work.
    pub unsafe fn borrow<T: Pod>(&self, address: u64, len: usize) -> Result<View<'_, T>> {
        let alignment = simt::width::<T>();
        if !address.is_multiple_of(alignment as u64) {
            return Err(Error::Misaligned { address, alignment });
        }
        let bytes = (len as u64).saturating_mul(size_of::<T>() as u64);
        if bytes > 0
            && ![address, address.saturating_add(bytes - 1)].iter().all(|&end| self.backend().holds(end))
        {
            return Err(Error::NotOnThisGpu(format!("the memory at {address:#x} ({bytes} bytes)")));
        }
        Ok(View { gpu: self, address, len, element: PhantomData })
    }

    /// As [`Self::borrow`], for writing.
    ///
    /// # Safety
    ///
    /// As for [`Self::borrow`], and the owner must not read the memory meanwhile either.
    pub unsafe fn borrow_mut<T: Pod>(&self, address: u64, len: usize) -> Result<ViewMut<'_, T>> {
        // SAFETY: the caller's promise.
        unsafe { self.borrow(address, len) }.map(ViewMut)
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        if self.address != 0 {
            // SAFETY: this buffer owns the allocation, and its views have ended.
            unsafe { self.gpu.free_bytes(self.address, (self.len * size_of::<T>()) as u64) }
        }
    }
}

impl<'a, T: Pod> View<'a, T> {
    /// The GPU that holds it.
    pub fn gpu(self) -> &'a Gpu {
        self.gpu
    }

    /// Elements in it.
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// The kernel argument for reading it.
    pub fn ptr(self) -> Ptr<T> {
        Ptr::from_address(self.address)
    }

    /// A part of it.
    ///
    /// # Panics
    ///
    /// If `range` is out of bounds.
    #[track_caller]
    pub fn slice(self, range: impl RangeBounds<usize>) -> Self {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len,
        };
        assert!(start <= end && end <= self.len, "{start}..{end} is not within {} elements", self.len);
        Self { address: self.ptr().add(start).address(), len: end - start, ..self }
    }

    /// The same bytes as another type.
    ///
    /// # Panics
    ///
    /// If they are not a whole number of aligned `U`s.
    #[track_caller]
    pub fn cast<U: Pod>(self) -> View<'a, U> {
        let bytes = self.len * size_of::<T>();
        assert!(bytes.is_multiple_of(size_of::<U>()) && self.address.is_multiple_of(align_of::<U>() as u64));
        View { gpu: self.gpu, address: self.address, len: bytes / size_of::<U>(), element: PhantomData }
    }
}

impl<T: Pod> Buffer<T> {
    /// All of it, for reading.
    pub fn view(&self) -> View<'_, T> {
        View { gpu: &self.gpu, address: self.address, len: self.len, element: PhantomData }
    }
}

impl<'a, T: Pod> ViewMut<'a, T> {
    /// All of it, for reading.
    pub fn view(&self) -> View<'_, T> {
        self.0
    }

    /// The elements before `middle`, and the rest. Panics as [`View::slice`] does.
    #[track_caller]
    pub fn split_at(self, middle: usize) -> (Self, Self) {
        (Self(self.0.slice(..middle)), Self(self.0.slice(middle..)))
    }

    /// The same bytes as another type. Panics as [`View::cast`] does.
    #[track_caller]
    pub fn cast<U: Pod>(self) -> ViewMut<'a, U> {
        ViewMut(self.0.cast())
    }
}

macro_rules! writable {
    ($($owner:ty),*) => {$(
        impl<T: Pod> $owner {
            /// The GPU that holds it.
            pub fn gpu(&self) -> &Gpu {
                self.view().gpu()
            }

            /// Elements in it.
            pub fn len(&self) -> usize {
                self.view().len()
            }

            /// Whether it has no elements.
            pub fn is_empty(&self) -> bool {
                self.view().is_empty()
            }

            /// The kernel argument for reading it.
            pub fn ptr(&self) -> Ptr<T> {
                self.view().ptr()
            }

            /// The kernel argument for reading and writing it.
            pub fn ptr_mut(&mut self) -> PtrMut<T> {
                PtrMut::from_address(self.view().address)
            }

            /// All of it, for writing.
            pub fn view_mut(&mut self) -> ViewMut<'_, T> {
                ViewMut(self.view())
            }

            /// A part of it, for reading. Panics as [`View::slice`] does.
            #[track_caller]
            pub fn slice(&self, range: impl RangeBounds<usize>) -> View<'_, T> {
                self.view().slice(range)
            }

            /// A part of it, for writing. Panics as [`View::slice`] does.
            #[track_caller]
            pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> ViewMut<'_, T> {
                ViewMut(self.slice(range))
            }
        }

        impl<'a, T: Pod> From<&'a $owner> for View<'a, T> {
            fn from(owner: &'a $owner) -> Self {
                owner.view()
            }
        }

        impl<'a, T: Pod> From<&'a mut $owner> for ViewMut<'a, T> {
            fn from(owner: &'a mut $owner) -> Self {
                owner.view_mut()
            }
        }
    )*};
}
writable!(Buffer<T>, ViewMut<'_, T>);
