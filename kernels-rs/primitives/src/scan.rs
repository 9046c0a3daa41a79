//! Exclusive prefix sums, and compaction as a prefix sum of flags.

use simt::warp::Summand;
use simt::{Ptr, PtrMut, Shared, block, warp};

use crate::{ITEMS, THREADS, TILE, WARPS, place, span};

/// Shared memory for any kernel of this module.
pub const SHARED_BYTES: u32 = WARPS * 8;

/// Writes the sum of this block's span to `sums`.
#[inline(always)]
fn sum_span<T: Summand>(len: usize, sums: PtrMut<T>, load: impl Fn(usize) -> T) {
    let span = span(len);
    let mut sum = T::zeroed();
    for tile in span.clone().step_by(TILE) {
        for item in 0..ITEMS {
            if tile + place(item) < span.end {
                sum = sum.plus(load(tile + place(item)));
            }
        }
    }
    let (_, total) = block::exclusive_sum(sum, Shared::at(0));
    if block::thread() == 0 {
        sums.store(block::index() as usize, total);
    }
}

/// Calls `emit(index, value, sum of those before)` for this block's span.
#[inline(always)]
fn scan_span<T: Summand>(
    len: usize,
    sums: Ptr<T>,
    total: PtrMut<T>,
    load: impl Fn(usize) -> T,
    emit: impl Fn(usize, T, T),
) {
    let scratch = Shared::at(0);
    let earlier = block::stride(block::index()).fold(T::zeroed(), |sum, i| sum.plus(sums.load(i as usize)));
    let (_, mut carry) = block::exclusive_sum(earlier, scratch);
    let span = span(len);
    for tile in span.clone().step_by(TILE) {
        let (mut values, mut before, mut of_warp) = ([T::zeroed(); ITEMS], [T::zeroed(); ITEMS], T::zeroed());
        for (item, value) in values.iter_mut().enumerate() {
            if tile + place(item) < span.end {
                *value = load(tile + place(item));
            }
        }
        simt::unroll!(for item in 0..ITEMS {
            let through = of_warp.plus(warp::inclusive_sum(values[item]));
            before[item] = through.minus(values[item]);
            of_warp = warp::shuffle(through, warp::SIZE - 1);
        });
        let last_lane_only = if warp::lane() == warp::SIZE - 1 { of_warp } else { T::zeroed() };
        let (before_warp, of_tile) = block::exclusive_sum(last_lane_only, scratch);
        for item in 0..ITEMS {
            if tile + place(item) < span.end {
                emit(tile + place(item), values[item], carry.plus(before_warp).plus(before[item]));
            }
        }
        carry = carry.plus(of_tile);
    }
    if block::index() == block::count() - 1 && block::thread() == 0 {
        total.store(0, carry);
    }
}

#[inline(always)]
fn scan_in_place<T: Summand>(data: PtrMut<T>, len: usize, sums: Ptr<T>, total: PtrMut<T>) {
    scan_span(len, sums, total, |i| data.load(i), |i, _, before| data.store(i, before))
}

#[inline(always)]
fn compact(flags: Ptr<u8>, len: usize, sums: Ptr<u32>, total: PtrMut<u32>, indices: PtrMut<u32>) {
    let keep = |i: usize, flag: u32, before: u32| {
        // The bound matters only if another stream changes the flags or the sums meanwhile.
        if flag != 0 && (before as usize) < len {
            indices.store(before as usize, i as u32);
        }
    };
    scan_span(len, sums, total, |i| u32::from(flags.load(i) != 0), keep)
}

simt::kernel! {
    /// Sums each block's span.
    #[launch(module = "scan", max_threads = THREADS)]
    pub SumU32 = fn sum_u32(data: Ptr<u32>, len: usize, sums: PtrMut<u32>) {
        sum_span(len, sums, |i| data.load(i))
    }

    /// Sums each block's span.
    #[launch(module = "scan", max_threads = THREADS)]
    pub SumU64 = fn sum_u64(data: Ptr<u64>, len: usize, sums: PtrMut<u64>) {
        sum_span(len, sums, |i| data.load(i))
    }

    /// Counts the flags set in each block's span.
    #[launch(module = "scan", max_threads = THREADS)]
    pub CountFlags = fn count_flags(flags: Ptr<u8>, len: usize, sums: PtrMut<u32>) {
        sum_span(len, sums, |i| u32::from(flags.load(i) != 0))
    }

    /// Replaces each element by the sum of those before it, given [`SumU32`]'s sums.
    #[launch(module = "scan", max_threads = THREADS)]
    pub ScanU32 = fn scan_u32(data: PtrMut<u32>, len: usize, sums: Ptr<u32>, total: PtrMut<u32>) {
        scan_in_place(data, len, sums, total)
    }

    /// Replaces each element by the sum of those before it, given [`SumU64`]'s sums.
    #[launch(module = "scan", max_threads = THREADS)]
    pub ScanU64 = fn scan_u64(data: PtrMut<u64>, len: usize, sums: Ptr<u64>, total: PtrMut<u64>) {
        scan_in_place(data, len, sums, total)
    }

    /// Lists the indices of the flags that are set, given [`CountFlags`]'s sums.
    #[launch(module = "scan", max_threads = THREADS)]
    pub Compact = fn compact_flags(flags: Ptr<u8>, len: usize, sums: Ptr<u32>, total: PtrMut<u32>, indices: PtrMut<u32>) {
        compact(flags, len, sums, total, indices)
    }
}
