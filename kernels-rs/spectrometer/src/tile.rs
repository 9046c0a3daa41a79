//! A block's share of a transform: 1024 points for each of its 1, 2, 4 or 8 warps.
//!
//! | stage | bits of the position that a thread's 32 points span | levels |
//! |---|---|---|
//! | wide | the top three and the low two | one for each doubling of the warps |
//! | middle | 9 to 5 | up to five |
//! | last | 4 to 0 | five |
//!
//! The wide stage holds four neighbours so that samples come straight from device memory, a word at
//! a time. After it each warp works alone. Wherever points are stored, in shared or device memory,
//! each row of 32 has the first pair of every four in its first half and the second pair in its
//! second, so that 16-byte accesses by neighbouring threads are contiguous.

use simt::{Pod, PtrMut, Shared, block, unroll, warp};

use crate::butterfly::{Complex, Points, levels, reverse};

/// Levels in the transform of one warp's points.
pub const WARP_LEVELS: u32 = 10;
/// Levels in the wide stage of the largest block.
pub const MAX_WIDE_LEVELS: u32 = 3;
/// Levels in the middle stage, and in the last.
pub const STAGE_LEVELS: u32 = 5;

/// A row of 32 points and 16 bytes, which keep the last stage's reads free of bank conflicts.
const ROW_BYTES: u32 = 272;
const POINT_BYTES: u32 = 32 * ROW_BYTES;
/// Eight twiddles for the whole warp in each of two passes, and five for each lane.
const TWIDDLE_BYTES: u32 = 8 * (16 + 5 * 32);
/// Each lane's notes on the run under way.
const NOTE_BYTES: u32 = 16 * 32;
const HELD_BYTES: u32 = 8 << WARP_LEVELS;

/// Shared memory for each warp of a block.
pub const fn shared_bytes_per_warp(stokes: bool) -> u32 {
    POINT_BYTES + TWIDDLE_BYTES + NOTE_BYTES + if stokes { HELD_BYTES } else { 0 }
}

/// How far a transform has come: `index` is the output index modulo `2^levels`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Progress {
    pub index: u32,
    pub levels: u32,
}

impl Progress {
    /// After `levels` more, in the part that they leave at position `part`.
    #[inline(always)]
    pub fn then(self, part: u32, levels: u32) -> Self {
        Self { index: self.index + (reverse(part, levels) << self.levels), levels: self.levels + levels }
    }

    #[inline(always)]
    fn turn(self, level: u32) -> Complex {
        Complex::root(self.index, self.levels + level + 1)
    }
}

/// Which set of twiddles a stage uses.
#[derive(Clone, Copy)]
pub(crate) enum Pass {
    Columns,
    Rows,
}

/// A tile in device memory: runs of `2^shift` points, `stride` points apart.
#[derive(Clone, Copy)]
pub(crate) struct Strided {
    pub base: PtrMut<Complex>,
    pub shift: u32,
    pub stride: u32,
}

impl Strided {
    /// Each bit of the position adds its own share, so offsets of disjoint bits can be summed.
    #[inline(always)]
    pub fn offset(self, position: u32) -> u32 {
        (position >> self.shift) * self.stride + (position & ((1 << self.shift) - 1))
    }

    /// The addresses of `first + (i << shift)`, for each `i` below `COUNT`.
    #[inline(always)]
    fn addresses<const COUNT: usize>(self, first: u32, shift: u32) -> [PtrMut<Complex>; COUNT] {
        let mut addresses = [self.base.add(self.offset(first) as usize); COUNT];
        unroll!(for i in 0..COUNT {
            if i > 0 {
                addresses[i] =
                    addresses[i & (i - 1)].add(self.offset(1 << shift << i.trailing_zeros()) as usize);
            }
        });
        addresses
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Tile {
    pub wide_levels: u32,
}

impl Tile {
    /// Levels in a transform of the whole tile.
    #[inline(always)]
    pub fn levels(self) -> u32 {
        WARP_LEVELS + self.wide_levels
    }

    #[inline(always)]
    fn twiddles(self, thread: u32) -> Shared<Complex> {
        Shared::at((POINT_BYTES << self.wide_levels) + thread / 32 * TWIDDLE_BYTES)
    }

    /// Room for 16 bytes that this thread would otherwise keep in registers through the transform.
    #[inline(always)]
    pub fn note<T: Pod>(self) -> Shared<T> {
        Shared::at(((POINT_BYTES + TWIDDLE_BYTES) << self.wide_levels) + 16 * block::thread_afresh())
    }

    /// Room for this thread's points, as pairs that are 32 elements apart.
    #[inline(always)]
    pub fn held(self) -> Shared<[Complex; 2]> {
        let start = (POINT_BYTES + TWIDDLE_BYTES + NOTE_BYTES) << self.wide_levels;
        Shared::at(start + warp::index() * HELD_BYTES).add(warp::lane())
    }

    /// Computes the twiddles of the wide and middle stages, for a pass that starts `from`.
    #[inline(always)]
    pub fn prepare(self, pass: Pass, from: Progress) {
        let lane = warp::lane();
        let (from, level) = match lane.checked_sub(MAX_WIDE_LEVELS) {
            None => (from, lane),
            Some(level) => (from.then(warp::index(), self.wide_levels), level),
        };
        warp::sync();
        if lane < 8 {
            self.twiddles(block::thread()).store(8 * pass as u32 + lane, from.turn(level));
        }
        warp::sync();
    }

    /// Computes the twiddles of all stages of a pass over rows.
    #[inline(always)]
    pub fn prepare_rows(self, from: Progress, middle_levels: u32) {
        self.prepare(Pass::Rows, from);
        let part = reverse(warp::lane(), middle_levels);
        let from = from.then(warp::index(), self.wide_levels).then(part, middle_levels);
        for level in 0..STAGE_LEVELS {
            self.twiddles(block::thread()).store(16 + 32 * level + warp::lane(), from.turn(level));
        }
    }

    /// The wide stage, or its first `count` levels. `START`: these are the transform's first.
    #[inline(always)]
    pub fn wide<const START: bool>(self, points: &mut Points, pass: Pass, count: u32) {
        let twiddles = self.twiddles(block::thread_afresh()).add(8 * pass as u32);
        // Butterflies without twiddles do not work in place, so a branch between them costs registers.
        if START && count == MAX_WIDE_LEVELS {
            levels::<3>(points, MAX_WIDE_LEVELS, |_| None);
        } else {
            levels::<3>(points, count, |i| Some(twiddles.load(i)));
        }
    }

    /// Where a thread's point `i` of the wide stage lies in shared memory.
    #[inline(always)]
    pub fn wide_slot(self, thread: u32, i: u32) -> Shared<Complex> {
        let row = Shared::at(thread / 8 * ROW_BYTES + thread % 8 * 16);
        row.byte_add(i / 4 * ((4 * ROW_BYTES) << self.wide_levels)).add(i / 2 % 2 * 16 + i % 2)
    }

    /// Puts the points of a wide stage in shared memory, for the warps.
    #[inline(always)]
    pub fn hand_over(self, points: &Points) {
        let thread = block::thread_afresh();
        unroll!(for i in 0..16 {
            self.wide_slot(thread, 2 * i as u32).cast().store(0, [points[2 * i], points[2 * i + 1]]);
        });
    }

    /// Takes the warp's points from shared memory, and runs `count` levels of the middle stage.
    /// `START`: these are the transform's first.
    #[inline(always)]
    pub fn middle<const START: bool>(self, points: &mut Points, pass: Pass, count: u32) {
        let thread = block::thread_afresh();
        unroll!(for i in 0..32 {
            points[i] = middle_slot(thread, i as u32).load(0);
        });
        let first = 8 * pass as u32 + MAX_WIDE_LEVELS;
        levels::<5>(points, count, |i| (!START).then(|| self.twiddles(thread).load(first + i)));
    }

    /// The last stage. Point `i` is then the bin whose top five bits are those of `i` in reverse;
    /// below them come the lane's, and then the warp's in reverse.
    #[inline(always)]
    pub fn last(self, points: &mut Points) {
        let thread = block::thread_afresh();
        unroll!(for i in 0..32 {
            middle_slot(thread, reverse(i as u32, 5)).store(0, points[i]);
        });
        warp::sync();
        let row = Shared::<[Complex; 2]>::at(thread * ROW_BYTES);
        unroll!(for i in 0..16 {
            [points[2 * i], points[2 * i + 1]] = row.load((i / 2 + i % 2 * 8) as u32);
        });
        levels::<5>(points, STAGE_LEVELS, |i| Some(self.twiddles(thread).add(thread % 32).load(16 + 32 * i)));
    }

    /// Calls `each` with the index and the address of each of a thread's pairs in the wide stage.
    #[inline(always)]
    fn pairs(self, tile: Strided, thread: u32, mut each: impl FnMut(usize, PtrMut<[Complex; 2]>)) {
        let rows = tile.addresses::<8>(thread / 8 * 32 + thread % 8 * 2, self.levels() - 3);
        unroll!(for i in 0..16 {
            each(2 * i, rows[i / 2].add(i % 2 * 16).cast());
        });
    }

    /// Loads the points of a wide stage. `ONCE`: the caches need not keep them.
    #[inline(always)]
    pub fn load<const ONCE: bool>(self, from: Strided) -> Points {
        let mut points = [Complex::ZERO; 32];
        self.pairs(
            from,
            block::thread_afresh(),
            #[inline(always)]
            |i, pair| {
                [points[i], points[i + 1]] = if ONCE { pair.load_streaming(0) } else { pair.load_l2(0) }
            },
        );
        points
    }

    /// Puts the points of a middle stage back where they came from.
    #[inline(always)]
    pub fn hand_back(self, points: &Points) {
        let thread = block::thread_afresh();
        unroll!(for i in 0..32 {
            middle_slot(thread, i as u32).store(0, points[i]);
        });
    }

    /// As [`Self::hand_over`], and sends what shared memory held to `place`.
    ///
    /// The points were loaded from `place`, each address by the thread that now writes it. A store
    /// to a line that is still being loaded holds up the whole multiprocessor's memory accesses.
    #[inline(always)]
    pub fn trade(self, points: &Points, place: Strided) {
        // Never NaN. These two depend on all the loads, so this keeps the stores behind them.
        let thread = block::thread_afresh() & !u32::from((points[0].re + points[2].re).is_nan());
        self.pairs(
            place,
            thread,
            #[inline(always)]
            |i, pair| {
                let slot = self.wide_slot(thread, i as u32).cast();
                let held = slot.load(0);
                slot.store(0, [points[i], points[i + 1]]);
                pair.store_l2(0, held);
            },
        );
    }

    /// Finishes a pass of `count` levels over columns whose wide stage is done, and stores it.
    #[inline(always)]
    pub fn finish_columns(self, mut points: Points, count: u32, to: Strided) {
        if count <= self.wide_levels {
            self.pairs(
                to,
                block::thread_afresh(),
                #[inline(always)]
                |i, pair| pair.store_streaming(0, [points[i], points[i + 1]]),
            );
        } else {
            self.hand_over(&points);
            block::sync();
            self.middle::<false>(&mut points, Pass::Columns, count - self.wide_levels);
            let thread = block::thread_afresh();
            let rows = to.addresses::<32>(((thread / 32) << WARP_LEVELS) + thread % 32, STAGE_LEVELS);
            unroll!(for i in 0..32 {
                rows[i].store_streaming(0, points[i]);
            });
        }
    }
}

#[inline(always)]
fn middle_slot(thread: u32, i: u32) -> Shared<Complex> {
    Shared::at(thread / 32 * POINT_BYTES).add(thread % 32).byte_add(i * ROW_BYTES)
}
