//! The types that have atomic operations, and the methods that both address spaces share.
//!
//! All atomics are relaxed: of GPU scope in global memory and of block scope in shared memory.
//! They return the old value, and cost less when it is not used.

use crate::backend::Operand;

/// A type with an atomic add. In shared memory only the 32-bit integers have one in hardware; the
/// others loop on a compare-and-swap.
pub trait Atomic: Operand {}

/// A type with all atomic operations.
pub trait AtomicInteger: Atomic {}

impl Atomic for f32 {}
impl Atomic for f64 {}
impl Atomic for u32 {}
impl Atomic for i32 {}
impl Atomic for u64 {}
impl Atomic for i64 {}
impl AtomicInteger for u32 {}
impl AtomicInteger for i32 {}
impl AtomicInteger for u64 {}
impl AtomicInteger for i64 {}

macro_rules! atomic_methods {
    ($pointer:ident, $index:ty, $update:ident, $swap:ident) => {
        impl<T: $crate::Atomic> $pointer<T> {
            atomic_methods!(@one $index, $update, atomic_add, Add, "Adds `value` to");
        }

        impl<T: $crate::AtomicInteger> $pointer<T> {
            atomic_methods!(@one $index, $update, atomic_min, Min, "Keeps the lesser of `value` and");
            atomic_methods!(@one $index, $update, atomic_max, Max, "Keeps the greater of `value` and");
            atomic_methods!(@one $index, $update, atomic_and, And, "Ands `value` into");
            atomic_methods!(@one $index, $update, atomic_or, Or, "Ors `value` into");
            atomic_methods!(@one $index, $update, atomic_xor, Xor, "Xors `value` into");
            atomic_methods!(@one $index, $update, atomic_exchange, Exchange, "Puts `value` in");

            /// Puts `new` in element `i` if it holds `expected`, and returns what it held.
            #[inline(always)]
            #[track_caller]
            pub fn compare_exchange(self, i: $index, expected: T, new: T) -> T {
                $crate::backend::$swap(self.add(i).address(), expected, new)
            }
        }
    };
    (@one $index:ty, $update:ident, $name:ident, $op:ident, $doc:literal) => {
        #[doc = concat!($doc, " element `i`, atomically, and returns what it held.")]
        #[inline(always)]
        #[track_caller]
        pub fn $name(self, i: $index, value: T) -> T {
            $crate::backend::$update($crate::access::Op::$op, self.add(i).address(), value)
        }
    };
}
pub(crate) use atomic_methods;
