//! Aligned memory that the CPU's tasks reuse.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};
use std::sync::Mutex;

use bytemuck::Pod;
use quadriga_common::prefer_huge_pages;

/// Values that start on a cache line, so that no vector straddles two.
pub(crate) struct Aligned<T> {
    bytes: Vec<u8>,
    range: Range<usize>,
    element: PhantomData<T>,
}

impl<T> Aligned<T> {
    pub fn zeros(len: usize) -> Self {
        const LINE: usize = 64;
        let bytes = vec![0; len * size_of::<T>() + LINE];
        prefer_huge_pages(&bytes);
        let start = bytes.as_ptr().addr().wrapping_neg() % LINE;
        Self { bytes, range: start..start + len * size_of::<T>(), element: PhantomData }
    }
}

impl<T> Default for Aligned<T> {
    fn default() -> Self {
        Self::zeros(0)
    }
}

impl<T: Pod> Deref for Aligned<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.bytes[self.range.clone()])
    }
}

impl<T: Pod> DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.bytes[self.range.clone()])
    }
}

/// On cache lines of its own.
#[repr(align(128))]
struct Shelf<T>(Mutex<Vec<T>>);

/// Buffers that tasks borrow. Fresh ones would cost more in page faults than the transforms do.
pub(super) struct Pool<T>(Vec<Shelf<T>>);

impl<T> Pool<T> {
    /// Each thread keeps its own small buffers, which thus stay in its cache. Large ones are shared.
    pub fn new(item_bytes: usize) -> Self {
        let shelves = if item_bytes <= 4 << 20 { rayon::current_num_threads() } else { 1 };
        Self((0..shelves).map(|_| Shelf(Mutex::default())).collect())
    }

    pub fn with<R>(&self, make: impl FnOnce() -> T, task: impl FnOnce(&mut T) -> R) -> R {
        let Shelf(shelf) = &self.0[rayon::current_thread_index().unwrap_or(0) % self.0.len()];
        let idle = || shelf.lock().expect("nothing panics while it holds the lock");
        let spare = idle().pop();
        let mut item = spare.unwrap_or_else(make);
        let result = task(&mut item);
        idle().push(item);
        result
    }
}
