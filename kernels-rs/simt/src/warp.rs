//! Exchanges between the 32 lanes of a warp.
//!
//! Every lane that has not returned must make the same call: keep these out of branches and loops
//! on which lanes differ. A value read from a lane that has returned is garbage. Only [`sync`]
//! orders memory.

use bytemuck::Pod;

use crate::access::Shuffle;
use crate::backend;

/// Lanes in a warp.
pub const SIZE: u32 = 32;

/// This thread's index in its warp.
#[inline(always)]
pub fn lane() -> u32 {
    backend::thread() % SIZE
}

/// This warp's index in its block.
#[inline(always)]
pub fn index() -> u32 {
    backend::thread() / SIZE
}

/// The ballot bits of the lanes before this one.
#[inline(always)]
pub fn lanes_below() -> u32 {
    (1 << lane()) - 1
}

/// Waits for the warp, and orders its lanes' memory accesses.
#[inline(always)]
#[track_caller]
pub fn sync() {
    backend::sync_warp()
}

#[inline(always)]
#[track_caller]
fn exchange<T: Pod>(mut value: T, kind: Shuffle, operand: u32) -> T {
    const { assert!(size_of::<T>().is_multiple_of(4), "shuffles move whole 32-bit words") };
    let words = (&raw mut value).cast::<u32>();
    for i in 0..size_of::<T>() / 4 {
        // SAFETY: word `i` lies within `value`, and any bits are a valid `T`.
        unsafe {
            words.add(i).write_unaligned(backend::shuffle(kind, words.add(i).read_unaligned(), operand))
        };
    }
    value
}

/// The `value` of lane `source` (modulo 32).
#[inline(always)]
#[track_caller]
pub fn shuffle<T: Pod>(value: T, source: u32) -> T {
    exchange(value, Shuffle::Index, source)
}

/// The `value` of lane `lane() ^ mask`.
#[inline(always)]
#[track_caller]
pub fn shuffle_xor<T: Pod>(value: T, mask: u32) -> T {
    exchange(value, Shuffle::Xor, mask)
}

/// The `value` of lane `lane() - distance`, or this lane's where there is none.
#[inline(always)]
#[track_caller]
pub fn shuffle_up<T: Pod>(value: T, distance: u32) -> T {
    exchange(value, Shuffle::Up, distance)
}

/// The `value` of lane `lane() + distance`, or this lane's where there is none.
#[inline(always)]
#[track_caller]
pub fn shuffle_down<T: Pod>(value: T, distance: u32) -> T {
    exchange(value, Shuffle::Down, distance)
}

/// A bit for each lane whose `predicate` holds.
#[inline(always)]
#[track_caller]
pub fn ballot(predicate: bool) -> u32 {
    backend::ballot(predicate)
}

/// Whether any lane's `predicate` holds.
#[inline(always)]
#[track_caller]
pub fn any(predicate: bool) -> bool {
    backend::any(predicate)
}

/// Whether every lane's `predicate` holds.
#[inline(always)]
#[track_caller]
pub fn all(predicate: bool) -> bool {
    !any(!predicate)
}

/// A bit for each lane that has the same `value` as this one.
#[inline(always)]
#[track_caller]
pub fn match_any(value: u32) -> u32 {
    backend::match_any(value)
}

/// Folds `value` over each aligned group of `lanes` lanes, a power of two, with a commutative
/// `combine`. All lanes of a group get the same bits.
#[inline(always)]
#[track_caller]
pub fn reduce<T: Pod>(mut value: T, lanes: u32, combine: impl Fn(T, T) -> T) -> T {
    for level in 0..lanes.trailing_zeros() {
        value = combine(value, shuffle_xor(value, 1 << level));
    }
    value
}

/// The sum of `value` over the warp, in every lane.
#[inline(always)]
#[track_caller]
pub fn sum<T: Summand>(value: T) -> T {
    reduce(value, SIZE, T::plus)
}

/// The sum of `value` over this lane and those before it.
#[inline(always)]
#[track_caller]
pub fn inclusive_sum<T: Summand>(mut value: T) -> T {
    for level in 0..SIZE.ilog2() {
        let earlier = shuffle_up(value, 1 << level);
        if lane() >= 1 << level {
            value = value.plus(earlier);
        }
    }
    value
}

/// A number that lanes can sum. Integers wrap.
pub trait Summand: Pod {
    /// `self + other`.
    fn plus(self, other: Self) -> Self;
    /// `self - other`.
    fn minus(self, other: Self) -> Self;
}

macro_rules! summands {
    ($plus:path, $minus:path: $($number:ty),*) => {$(
        impl Summand for $number {
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                $minus(self, other)
            }
        }
    )*};
}
summands!(Self::wrapping_add, Self::wrapping_sub: u32, i32, u64, i64);
summands!(core::ops::Add::add, core::ops::Sub::sub: f32, f64);
