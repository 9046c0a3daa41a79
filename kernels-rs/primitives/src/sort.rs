//! One stable pass of a radix sort of 64-bit keys with 32-bit values.

use simt::{Ptr, PtrMut, Shared, block, warp};

use crate::{ITEMS, THREADS, TILE, WARPS, place, span};

/// Bits sorted by one pass: a digit for each thread.
pub const DIGIT_BITS: u32 = THREADS.ilog2();
/// Values that a digit can take.
pub const DIGITS: u32 = THREADS;

const VALUES_AT: u32 = TILE as u32 * 8;
const COUNTS_AT: u32 = VALUES_AT + TILE as u32 * 4;
const SHIFTS_AT: u32 = COUNTS_AT + WARPS * DIGITS * 4;
const SCRATCH_AT: u32 = SHIFTS_AT + DIGITS * 4;
/// Shared memory for either kernel.
pub const SHARED_BYTES: u32 = SCRATCH_AT + WARPS * 4;

/// Where this thread's digit and this block meet in the table of counts. Digits come first, so a
/// prefix sum of the table gives each block's first output for each digit.
#[inline(always)]
fn table_index() -> usize {
    (block::thread() * block::count() + block::index()) as usize
}

#[inline(always)]
fn count(keys: Ptr<u64>, len: usize, digit: impl Fn(u64) -> u32, table: PtrMut<u32>) {
    let counts = Shared::<u32>::at(0);
    counts.store(block::thread(), 0);
    block::sync();
    let span = span(len);
    for i in span.skip(block::thread() as usize).step_by(THREADS as usize) {
        counts.atomic_add(digit(keys.load_read_only(i)), 1);
    }
    block::sync();
    table.store(table_index(), counts.load(block::thread()));
}

/// How many keys of the same digit this warp has had before this one. `counts` are the warp's.
#[inline(always)]
fn rank_in_warp(digit: u32, counts: Shared<u32>) -> u32 {
    let peers = warp::match_any(digit);
    let (earlier, below) = (counts.load(digit), (peers & warp::lanes_below()).count_ones());
    warp::sync();
    if below == 0 {
        counts.store(digit, earlier + peers.count_ones());
    }
    warp::sync();
    earlier + below
}

/// Sorts each tile in shared memory first, so that runs of one digit are written coalesced.
#[inline(always)]
fn scatter(
    (keys, values): (Ptr<u64>, Ptr<u32>),
    len: usize,
    digit: impl Fn(u64) -> u32,
    table: Ptr<u32>,
    (sorted_keys, sorted_values): (PtrMut<u64>, PtrMut<u32>),
) {
    let (tile_keys, tile_values) = (Shared::<u64>::at(0), Shared::<u32>::at(VALUES_AT));
    let (counts, shifts) = (Shared::<u32>::at(COUNTS_AT), Shared::<u32>::at(SHIFTS_AT));
    let (of_my_warp, of_my_digit) = (counts.add(warp::index() * DIGITS), counts.add(block::thread()));
    let mut next_output = table.load(table_index());
    let span = span(len);
    for tile in span.clone().step_by(TILE) {
        let filled = (span.end - tile).min(TILE);
        // Padding has the greatest digit and comes last, so it sorts past the end of the tile.
        let (mut held, mut ranks) = ([(u64::MAX, 0); ITEMS], [0; ITEMS]);
        for (item, pair) in held.iter_mut().enumerate() {
            if place(item) < filled {
                *pair = (keys.load_read_only(tile + place(item)), values.load_read_only(tile + place(item)));
            }
        }
        (0..WARPS).for_each(|warp| of_my_digit.store(warp * DIGITS, 0));
        block::sync();
        for item in 0..ITEMS {
            ranks[item] = rank_in_warp(digit(held[item].0), of_my_warp);
        }
        block::sync();

        let with_digit = (0..WARPS).map(|warp| of_my_digit.load(warp * DIGITS)).sum();
        let (mut start, _) = block::exclusive_sum(with_digit, Shared::at(SCRATCH_AT));
        shifts.store(block::thread(), next_output.wrapping_sub(start));
        next_output = next_output.wrapping_add(with_digit);
        for warp in 0..WARPS {
            let in_warp = of_my_digit.load(warp * DIGITS);
            of_my_digit.store(warp * DIGITS, start);
            start += in_warp;
        }
        block::sync();

        for item in 0..ITEMS {
            let (key, value) = held[item];
            let at = of_my_warp.load(digit(key)) + ranks[item];
            tile_keys.store(at, key);
            tile_values.store(at, value);
        }
        block::sync();
        for at in block::stride(filled as u32) {
            let key = tile_keys.load(at);
            // The bound matters only if another stream changes the keys or the table meanwhile.
            let output = (shifts.load(digit(key)).wrapping_add(at) as usize).min(len - 1);
            sorted_keys.store(output, key);
            sorted_values.store(output, tile_values.load(at));
        }
    }
}

simt::kernel! {
    /// Counts each block's keys by their digit, `key >> shift & mask`.
    #[launch(module = "sort", max_threads = THREADS)]
    pub CountDigits = fn count_digits(keys: Ptr<u64>, len: usize, shift: u32, mask: u32, table: PtrMut<u32>) {
        count(keys, len, |key| (key >> shift) as u32 & mask, table)
    }

    /// Moves each pair to its place, given the prefix sum of [`CountDigits`]'s table.
    #[launch(module = "sort", max_threads = THREADS)]
    pub Scatter = fn scatter_by_digit(
        keys: Ptr<u64>, values: Ptr<u32>, len: usize, shift: u32, mask: u32, table: Ptr<u32>,
        sorted_keys: PtrMut<u64>, sorted_values: PtrMut<u32>,
    ) {
        scatter((keys, values), len, |key| (key >> shift) as u32 & mask, table, (sorted_keys, sorted_values))
    }
}
