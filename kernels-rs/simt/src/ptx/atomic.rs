//! Atomics with their scope spelt out. Those of `core` lose their ordering on this target.

use core::arch::asm;

use bytemuck::Pod;

use crate::access::Op;

pub trait Operand: Pod {
    fn update_global(op: Op, address: u64, value: Self) -> Self;
    fn update_shared(op: Op, address: u32, value: Self) -> Self;
    fn swap_global(address: u64, expected: Self, new: Self) -> Self;
    fn swap_shared(address: u32, expected: Self, new: Self) -> Self;
}

macro_rules! atom {
    ([$($part:literal)*], $space:ident $address:ident, $class:ident $($value:ident)+) => {{
        let old;
        // SAFETY: the launch vouches for the address.
        unsafe {
            asm!(
                concat!("atom.relaxed", $($part,)* " {old}, [{at}]", $(", {", stringify!($value), "}",)+ ";"),
                old = out($class) old,
                at = in($space) $address,
                $($value = in($class) $value,)+
                options(nostack)
            )
        };
        old
    }};
}

macro_rules! in_space {
    ($update:ident $swap:ident $address:ty, $scope:literal $space:ident, $class:ident $add:literal $order:literal $bits:literal) => {
        #[inline(always)]
        fn $update(op: Op, address: $address, value: Self) -> Self {
            match op {
                Op::Add => atom!([$scope ".add" $add], $space address, $class value),
                Op::Min => atom!([$scope ".min" $order], $space address, $class value),
                Op::Max => atom!([$scope ".max" $order], $space address, $class value),
                Op::And => atom!([$scope ".and" $bits], $space address, $class value),
                Op::Or => atom!([$scope ".or" $bits], $space address, $class value),
                Op::Xor => atom!([$scope ".xor" $bits], $space address, $class value),
                Op::Exchange => atom!([$scope ".exch" $bits], $space address, $class value),
            }
        }

        #[inline(always)]
        fn $swap(address: $address, expected: Self, new: Self) -> Self {
            atom!([$scope ".cas" $bits], $space address, $class expected new)
        }
    };
}

macro_rules! operands {
    ($($number:ty: $class:ident $add:literal $order:literal $bits:literal;)*) => {$(
        impl Operand for $number {
            in_space!(update_global swap_global u64, ".gpu.global" reg64, $class $add $order $bits);
            in_space!(update_shared swap_shared u32, ".cta.shared" reg32, $class $add $order $bits);
        }
    )*};
}

operands! {
    u32: reg32 ".u32" ".u32" ".b32";
    i32: reg32 ".s32" ".s32" ".b32";
    f32: reg32 ".f32" ".f32" ".b32";
    u64: reg64 ".u64" ".u64" ".b64";
    i64: reg64 ".u64" ".s64" ".b64";
    f64: reg64 ".f64" ".f64" ".b64";
}

#[inline(always)]
pub(crate) fn update_global<T: Operand>(op: Op, address: u64, value: T) -> T {
    T::update_global(op, address, value)
}

#[inline(always)]
pub(crate) fn update_shared<T: Operand>(op: Op, address: u32, value: T) -> T {
    T::update_shared(op, address, value)
}

#[inline(always)]
pub(crate) fn swap_global<T: Operand>(address: u64, expected: T, new: T) -> T {
    T::swap_global(address, expected, new)
}

#[inline(always)]
pub(crate) fn swap_shared<T: Operand>(address: u32, expected: T, new: T) -> T {
    T::swap_shared(address, expected, new)
}

#[inline(always)]
pub(crate) fn add_release(address: u64, value: u32) {
    // SAFETY: the launch vouches for the address.
    unsafe {
        asm!("red.release.gpu.global.add.u32 [{}], {};", in(reg64) address, in(reg32) value, options(nostack))
    }
}
