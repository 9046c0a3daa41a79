//! Checked loads, stores and atomics for emulated threads.

use std::panic::Location;

use bytemuck::Pod;

use super::state::{SHARED_BASE, Site, Wait, with_thread};
use crate::access::{Mode, Op, width};

pub trait Operand: Pod + PartialEq {
    fn apply(self, op: Op, value: Self) -> Self;
}

macro_rules! operands {
    ($($integer:ty),*; $($float:ty),*) => {
        $(impl Operand for $integer {
            fn apply(self, op: Op, value: Self) -> Self {
                match op {
                    Op::Add => self.wrapping_add(value),
                    Op::Min => self.min(value),
                    Op::Max => self.max(value),
                    Op::And => self & value,
                    Op::Or => self | value,
                    Op::Xor => self ^ value,
                    Op::Exchange => value,
                }
            }
        })*
        $(impl Operand for $float {
            fn apply(self, _only_add: Op, value: Self) -> Self {
                self + value
            }
        })*
    };
}
operands!(u32, i32, u64, i64; f32, f64);

/// What is being done to memory. Before an atomic access other threads get a turn.
#[derive(Clone, Copy)]
struct Request {
    len: usize,
    width: usize,
    write: bool,
    atomic: bool,
    site: Site,
}

impl Request {
    #[track_caller]
    fn of<T>(write: bool, atomic: bool) -> Self {
        Self { len: size_of::<T>(), width: width::<T>(), write, atomic, site: Location::caller() }
    }

    fn verb(self) -> &'static str {
        if self.write { "write" } else { "read" }
    }

    /// The host address, once it is known to lie in an allocation.
    #[inline(never)]
    fn global(self, address: u64) -> *mut u8 {
        with_thread(|thread| {
            if self.atomic {
                thread.wait(Wait::Turn);
            }
            let allocations = thread.grid.allocations;
            let before = &allocations[..allocations.partition_point(|range| range.start <= address)];
            let (verb, len) = (self.verb(), self.len);
            if before.last().is_none_or(|range| address.saturating_add(len as u64) > range.end) {
                let place = before.last().map_or(format!("address {address:#x}"), |range| {
                    format!("offset {} of a buffer of {}", address - range.start, range.end - range.start)
                });
                thread.fault(self.site, format_args!("global {verb} of {len} bytes out of bounds ({place})"));
            }
            if address & (self.width as u64 - 1) != 0 {
                thread.fault(self.site, format_args!("misaligned global {verb} of {len} bytes"));
            }
            std::ptr::with_exposed_provenance_mut(address as usize)
        })
    }

    /// The host address, once it is known to lie in shared memory and to race with nothing.
    #[inline(never)]
    fn shared(self, address: u32) -> *mut u8 {
        with_thread(|thread| {
            if self.atomic {
                thread.wait(Wait::Turn);
            }
            let offset = address.wrapping_sub(SHARED_BASE) as usize;
            let (verb, len, size) = (self.verb(), self.len, thread.block.shared.borrow().len());
            if offset + len > size {
                let what =
                    format_args!("shared {verb} of {len} bytes out of bounds (offset {offset} of {size})");
                thread.fault(self.site, what);
            }
            if offset & (self.width - 1) != 0 {
                thread.fault(self.site, format_args!("misaligned shared {verb} of {len} bytes"));
            }
            let rival =
                thread.block.races.borrow_mut().record(thread.index, offset, len, self.write, self.atomic);
            if let Some(rival) = rival {
                let what = format_args!("shared {verb} at offset {offset} races with thread {rival}");
                thread.fault(self.site, what);
            }
            thread.block.shared.borrow_mut().as_mut_ptr().wrapping_add(offset)
        })
    }
}

#[inline]
fn read<T: Pod>(checked: *mut u8) -> T {
    // SAFETY: the address has just passed a `Request` for a `T`, and any bits are a valid one.
    unsafe { checked.cast::<T>().read_unaligned() }
}

#[inline]
fn write<T: Pod>(checked: *mut u8, value: T) {
    // SAFETY: the address has just passed a `Request` for a `T`.
    unsafe { checked.cast::<T>().write_unaligned(value) }
}

#[inline]
fn modify<T: Pod>(checked: *mut u8, change: impl FnOnce(T) -> T) -> T {
    let old = read(checked);
    write(checked, change(old));
    old
}

#[track_caller]
pub(crate) fn load_global<T: Pod>(mode: Mode, address: u64) -> T {
    read(Request::of::<T>(false, matches!(mode, Mode::Relaxed | Mode::Ordered)).global(address))
}

#[track_caller]
pub(crate) fn store_global<T: Pod>(mode: Mode, address: u64, value: T) {
    write(Request::of::<T>(true, matches!(mode, Mode::Relaxed | Mode::Ordered)).global(address), value)
}

#[track_caller]
pub(crate) fn load_shared<T: Pod>(relaxed: bool, address: u32) -> T {
    read(Request::of::<T>(false, relaxed).shared(address))
}

#[track_caller]
pub(crate) fn store_shared<T: Pod>(relaxed: bool, address: u32, value: T) {
    write(Request::of::<T>(true, relaxed).shared(address), value)
}

#[track_caller]
pub(crate) fn update_global<T: Operand>(op: Op, address: u64, value: T) -> T {
    modify(Request::of::<T>(true, true).global(address), |old: T| old.apply(op, value))
}

#[track_caller]
pub(crate) fn update_shared<T: Operand>(op: Op, address: u32, value: T) -> T {
    modify(Request::of::<T>(true, true).shared(address), |old: T| old.apply(op, value))
}

#[track_caller]
pub(crate) fn swap_global<T: Operand>(address: u64, expected: T, new: T) -> T {
    modify(Request::of::<T>(true, true).global(address), |old| if old == expected { new } else { old })
}

#[track_caller]
pub(crate) fn swap_shared<T: Operand>(address: u32, expected: T, new: T) -> T {
    modify(Request::of::<T>(true, true).shared(address), |old| if old == expected { new } else { old })
}

#[track_caller]
pub(crate) fn add_release(address: u64, value: u32) {
    update_global(Op::Add, address, value);
}
