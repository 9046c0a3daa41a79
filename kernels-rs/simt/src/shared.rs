//! A block's shared memory.
//!
//! There is one region, sized by the launch, which a kernel carves up by byte offset. It starts
//! on a multiple of 1024 and is not initialised. Widths and alignment are as for global memory.
//! Two threads may touch the same bytes only if both read, both use atomics or the relaxed
//! methods, or a barrier lies between them; a shuffle is no barrier. The emulator checks all this.

use core::marker::PhantomData;

use bytemuck::Pod;

use crate::atomic::atomic_methods;
use crate::backend;

/// A 32-bit pointer into the block's shared memory.
#[derive(Clone, Copy, Debug)]
pub struct Shared<T>(u32, PhantomData<T>);

impl<T: Pod> Shared<T> {
    /// The array that starts `byte_offset` bytes into the region.
    #[inline(always)]
    pub fn at(byte_offset: u32) -> Self {
        Self::from_address(backend::shared_base()).byte_add(byte_offset)
    }

    /// The pointer that [`Self::address`] came from, for swizzling addresses by hand.
    #[inline(always)]
    pub const fn from_address(address: u32) -> Self {
        Self(address, PhantomData)
    }

    /// The address in the shared window. The region need not start at 0.
    #[inline(always)]
    pub const fn address(self) -> u32 {
        self.0
    }

    /// The pointer `count` elements on.
    #[inline(always)]
    pub const fn add(self, count: u32) -> Self {
        self.byte_add(count.wrapping_mul(size_of::<T>() as u32))
    }

    /// The pointer `bytes` bytes on.
    #[inline(always)]
    pub const fn byte_add(self, bytes: u32) -> Self {
        Self::from_address(self.0.wrapping_add(bytes))
    }

    /// The same address as another element type.
    #[inline(always)]
    pub const fn cast<U: Pod>(self) -> Shared<U> {
        Shared::from_address(self.0)
    }

    /// Element `i`.
    #[inline(always)]
    #[track_caller]
    pub fn load(self, i: u32) -> T {
        backend::load_shared(false, self.add(i).0)
    }

    /// Writes element `i`.
    #[inline(always)]
    #[track_caller]
    pub fn store(self, i: u32, value: T) {
        backend::store_shared(false, self.add(i).0, value)
    }

    /// Element `i`, which another thread may be writing.
    #[inline(always)]
    #[track_caller]
    pub fn load_relaxed(self, i: u32) -> T {
        backend::load_shared(true, self.add(i).0)
    }

    /// Writes element `i`, which another thread may be reading or writing.
    #[inline(always)]
    #[track_caller]
    pub fn store_relaxed(self, i: u32, value: T) {
        backend::store_shared(true, self.add(i).0, value)
    }
}

atomic_methods!(Shared, u32, update_shared, swap_shared);
