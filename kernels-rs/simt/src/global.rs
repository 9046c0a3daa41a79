//! Pointers to global memory.
//!
//! They are plain 64-bit addresses, so they can be kernel arguments, fields of a parameter struct
//! or entries of a table on the device, and still compile to `ld.global` and `st.global`. An
//! element moves in the widest pieces that divide its size, up to 16 bytes, and its address must
//! be a multiple of that width; any array of them that starts a buffer is. Bounds are the launch's
//! promise.

use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use crate::access::Mode;
use crate::atomic::atomic_methods;
use crate::backend;

macro_rules! load_method {
    ($(#[$doc:meta])* $name:ident, $mode:ident) => {
        $(#[$doc])*
        #[inline(always)]
        #[track_caller]
        pub fn $name(self, i: usize) -> T {
            backend::load_global(Mode::$mode, self.add(i).0)
        }
    };
}

macro_rules! store_method {
    ($(#[$doc:meta])* $name:ident, $mode:ident) => {
        $(#[$doc])*
        #[inline(always)]
        #[track_caller]
        pub fn $name(self, i: usize, value: T) {
            backend::store_global(Mode::$mode, self.add(i).0, value)
        }
    };
}

macro_rules! pointer {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(transparent)]
        pub struct $name<T>(u64, PhantomData<T>);

        // SAFETY: it is a `u64`.
        unsafe impl<T: Pod> Zeroable for $name<T> {}
        // SAFETY: it is a `u64`, and no value of it is dereferenced outside an `unsafe` launch.
        unsafe impl<T: Pod> Pod for $name<T> {}

        impl<T: Pod> $name<T> {
            /// No memory: stands for an argument that is absent.
            pub const NULL: Self = Self::from_address(0);

            /// A pointer to a device address.
            #[inline(always)]
            pub const fn from_address(address: u64) -> Self {
                Self(address, PhantomData)
            }

            /// The device address.
            #[inline(always)]
            pub const fn address(self) -> u64 {
                self.0
            }

            /// Whether this is [`Self::NULL`].
            #[inline(always)]
            pub const fn is_null(self) -> bool {
                self.0 == 0
            }

            /// The pointer `count` elements on. Constant indices from it cost no arithmetic.
            #[inline(always)]
            pub const fn add(self, count: usize) -> Self {
                self.byte_add(count.wrapping_mul(size_of::<T>()))
            }

            /// The pointer `bytes` bytes on.
            #[inline(always)]
            pub const fn byte_add(self, bytes: usize) -> Self {
                Self::from_address(self.0.wrapping_add(bytes as u64))
            }

            /// The same address as another element type.
            #[inline(always)]
            pub const fn cast<U: Pod>(self) -> $name<U> {
                $name::from_address(self.0)
            }

            load_method!(
                /// Element `i`.
                load, Plain
            );
            load_method!(
                /// Element `i`, which nothing writes during this launch, so the load can be moved early.
                load_read_only, ReadOnly
            );
            load_method!(
                /// Element `i`, cached in L2 but not in L1.
                load_l2, L2
            );
            load_method!(
                /// Element `i`, read once, and so the first to leave the caches.
                load_streaming, Streaming
            );
            load_method!(
                /// Element `i`, which another block may be writing. Each scalar in it is read whole.
                load_relaxed, Relaxed
            );
            load_method!(
                /// As [`Self::load_relaxed`]; later accesses see what preceded the release that it read.
                load_acquire, Ordered
            );

            /// Starts fetching the cache line of element `i` into L2.
            #[inline(always)]
            pub fn prefetch_l2(self, i: usize) {
                backend::prefetch_l2(self.add(i).0)
            }
        }
    };
}

pointer!(
    /// Global memory that a kernel reads.
    Ptr
);
pointer!(
    /// Global memory that a kernel reads and writes.
    PtrMut
);

impl<T: Pod> PtrMut<T> {
    /// The same memory, for reading only.
    #[inline(always)]
    pub const fn as_const(self) -> Ptr<T> {
        Ptr::from_address(self.0)
    }

    store_method!(
        /// Writes element `i`.
        store, Plain
    );
    store_method!(
        /// Writes element `i`, cached in L2 but not in L1.
        store_l2, L2
    );
    store_method!(
        /// Writes element `i`, which will not be read soon.
        store_streaming, Streaming
    );
    store_method!(
        /// Writes element `i`, which another block may be reading. Each scalar in it is written whole.
        store_relaxed, Relaxed
    );
    store_method!(
        /// As [`Self::store_relaxed`], and publishes what this thread did or observed before.
        store_release, Ordered
    );
}

macro_rules! widening_load {
    ($($narrow:ty),*) => {$(
        impl Ptr<$narrow> {
            /// Element `i`, widened by the load itself. A conversion would wait for the value, and
            /// so could not be part of a prefetch.
            #[inline(always)]
            #[track_caller]
            pub fn load_widened(self, i: usize) -> u32 {
                #[cfg(target_arch = "nvptx64")]
                return backend::load_widened::<$narrow>(self.add(i).0);
                #[cfg(not(target_arch = "nvptx64"))]
                return self.load(i).into();
            }
        }
    )*};
}
widening_load!(u8, u16);

impl PtrMut<u32> {
    /// Adds to element `i` and publishes what this thread did or observed before.
    #[inline(always)]
    #[track_caller]
    pub fn add_release(self, i: usize, value: u32) {
        backend::add_release(self.add(i).0, value)
    }
}

atomic_methods!(PtrMut, usize, update_global, swap_global);
