//! What the CPU's inner loops stand on: reused, aligned memory and the widest vector instructions.

use std::ops::{Deref, DerefMut};
use std::sync::Mutex;

use bytemuck::Zeroable;
use pulp::{Arch, Simd, WithSimd};

/// Runs `work`, an `#[inline(always)]` closure, compiled for the vector instructions that this CPU has.
#[inline(always)]
pub(super) fn vectorised<R>(work: impl FnMut() -> R) -> R {
    // Given to `dispatch` itself, a closure is called through a shim that is not inlined.
    struct Work<F>(F);

    impl<R, F: FnMut() -> R> WithSimd for Work<F> {
        type Output = R;

        #[inline(always)]
        fn with_simd<S: Simd>(mut self, _: S) -> R {
            (self.0)()
        }
    }

    Arch::new().dispatch(Work(work))
}

/// Values that start on a cache line, so that no vector straddles two.
pub(super) struct Aligned<T> {
    values: Vec<T>,
    range: std::ops::Range<usize>,
}

impl<T: Zeroable> Aligned<T> {
    pub fn zeros(len: usize) -> Self {
        const LINE: usize = 64;
        let values: Vec<T> = bytemuck::zeroed_vec(len + LINE);
        let start = values.as_ptr().addr().wrapping_neg() % LINE / size_of::<T>();
        Self { values, range: start..start + len }
    }
}

impl<T> Deref for Aligned<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.values[self.range.clone()]
    }
}

impl<T> DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.values[self.range.clone()]
    }
}

/// Buffers that tasks borrow. Fresh ones would cost more in page faults than the transforms do.
pub(super) struct Pool<T>(Mutex<Vec<T>>);

impl<T> Pool<T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn with<R>(&self, make: impl FnOnce() -> T, task: impl FnOnce(&mut T) -> R) -> R {
        let idle = || self.0.lock().expect("nothing panics while it holds the lock");
        let spare = idle().pop();
        let mut item = spare.unwrap_or_else(make);
        let result = task(&mut item);
        idle().push(item);
        result
    }
}
