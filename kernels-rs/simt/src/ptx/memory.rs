//! Loads and stores that name their address space and width. Through a Rust pointer they would be
//! generic, and a 16-byte struct would move in halves.

use core::arch::{asm, global_asm};

use bytemuck::Pod;

use crate::access::{Mode, width};

global_asm!(".extern .shared .align 1024 .b8 simt_shared[];");

#[inline(always)]
pub(crate) fn shared_base() -> u32 {
    let address;
    // SAFETY: takes an address and reads nothing.
    unsafe { asm!("mov.u32 {}, simt_shared;", out(reg32) address, options(pure, nomem, nostack)) };
    address
}

/// One instruction, moving `$scalar`s between the registers `$r` and the bytes at `$piece`.
macro_rules! instruction {
    (load $op:expr, $operands:literal, $space:ident, $at:ident, $piece:ident, $scalar:ty, $class:ident, $($r:ident)+) => {{
        $(let $r: $scalar;)+
        asm!(concat!($op, " ", $operands, ", [{at}];"), $($r = out($class) $r,)+ at = in($space) $at, options(readonly, nostack));
        $piece.cast::<[$scalar; _]>().write_unaligned([$($r),+]);
    }};
    (store $op:expr, $operands:literal, $space:ident, $at:ident, $piece:ident, $scalar:ty, $class:ident, $($r:ident)+) => {{
        let [$($r),+] = $piece.cast::<[$scalar; _]>().read_unaligned();
        asm!(concat!($op, " [{at}], ", $operands, ";"), $($r = in($class) $r,)+ at = in($space) $at, options(nostack));
    }};
}

/// Moves `$value`, a `T`, in its widest pieces.
macro_rules! transfer {
    ($way:ident $op:literal, $space:ident, $address:ident, $value:ident) => {
        for i in 0..size_of::<T>() / width::<T>() {
            let at = $address.wrapping_add((i * width::<T>()) as _);
            // SAFETY: the piece lies within the value, for which any bits are valid, and the
            // launch vouches for the address.
            unsafe {
                let p = (&raw mut $value).cast::<u8>().add(i * width::<T>());
                match (width::<T>(), align_of::<T>() == 8) {
                    (1, _) => instruction!($way concat!($op, ".u8"), "{a}", $space, at, p, u8, reg32, a),
                    (2, _) => instruction!($way concat!($op, ".u16"), "{a}", $space, at, p, u16, reg16, a),
                    (4, _) => instruction!($way concat!($op, ".b32"), "{a}", $space, at, p, u32, reg32, a),
                    (8, true) => instruction!($way concat!($op, ".b64"), "{a}", $space, at, p, u64, reg64, a),
                    (8, false) => instruction!($way concat!($op, ".v2.b32"), "{{{a}, {b}}}", $space, at, p, u32, reg32, a b),
                    (_, true) => instruction!($way concat!($op, ".v2.b64"), "{{{a}, {b}}}", $space, at, p, u64, reg64, a b),
                    (_, false) => instruction!($way concat!($op, ".v4.b32"), "{{{a}, {b}, {c}, {d}}}", $space, at, p, u32, reg32, a b c d),
                }
            }
        }
    };
}

#[inline(always)]
pub(crate) fn load_global<T: Pod>(mode: Mode, address: u64) -> T {
    let mut value = T::zeroed();
    match mode {
        Mode::Plain => transfer!(load "ld.global", reg64, address, value),
        Mode::ReadOnly => transfer!(load "ld.global.nc", reg64, address, value),
        Mode::L2 => transfer!(load "ld.global.cg", reg64, address, value),
        Mode::Streaming => transfer!(load "ld.global.cs", reg64, address, value),
        Mode::Relaxed => transfer!(load "ld.relaxed.gpu.global", reg64, address, value),
        Mode::Ordered => transfer!(load "ld.acquire.gpu.global", reg64, address, value),
    }
    value
}

#[inline(always)]
pub(crate) fn load_widened<T>(address: u64) -> u32 {
    let value;
    // SAFETY: the launch vouches for the address.
    unsafe {
        asm!(
            "ld.global.u{bits} {}, [{}];",
            out(reg32) value,
            in(reg64) address,
            bits = const 8 * size_of::<T>(),
            options(readonly, nostack),
        );
    }
    value
}

#[inline(always)]
pub(crate) fn store_global<T: Pod>(mode: Mode, address: u64, mut value: T) {
    match mode {
        Mode::Plain | Mode::ReadOnly => transfer!(store "st.global", reg64, address, value),
        Mode::L2 => transfer!(store "st.global.cg", reg64, address, value),
        Mode::Streaming => transfer!(store "st.global.cs", reg64, address, value),
        Mode::Relaxed => transfer!(store "st.relaxed.gpu.global", reg64, address, value),
        Mode::Ordered => transfer!(store "st.release.gpu.global", reg64, address, value),
    }
}

#[inline(always)]
pub(crate) fn load_shared<T: Pod>(relaxed: bool, address: u32) -> T {
    let mut value = T::zeroed();
    match relaxed {
        false => transfer!(load "ld.shared", reg32, address, value),
        true => transfer!(load "ld.relaxed.cta.shared", reg32, address, value),
    }
    value
}

#[inline(always)]
pub(crate) fn store_shared<T: Pod>(relaxed: bool, address: u32, mut value: T) {
    match relaxed {
        false => transfer!(store "st.shared", reg32, address, value),
        true => transfer!(store "st.relaxed.cta.shared", reg32, address, value),
    }
}

#[inline(always)]
pub(crate) fn prefetch_l2(address: u64) {
    // SAFETY: a prefetch changes nothing.
    unsafe { asm!("prefetch.global.L2 [{}];", in(reg64) address, options(readonly, nostack)) }
}
