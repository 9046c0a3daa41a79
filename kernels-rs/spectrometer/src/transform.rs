//! The three ways a transform is shared out: within a block, within a group of blocks, and through
//! device memory.

use bytemuck::{Pod, Zeroable};
use simt::{Ptr, PtrMut, block, spin, warp};

use crate::butterfly::{Complex, Points, levels};
use crate::detect::Detector;
use crate::input::{Input, Step};
use crate::run::Run;
use crate::tile::{Pass, Progress, STAGE_LEVELS, Strided, Tile, WARP_LEVELS};

/// Words between the arrival counters of two groups, so that they do not share a cache line.
pub const ARRIVAL_STRIDE: usize = 32;

/// What a launch has to do.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Work {
    /// The runs.
    pub runs: Ptr<Run>,
    /// For each worker (a block or a group) the index of its first run, and then the end.
    pub first_runs: Ptr<u32>,
    /// The slots for partial spectra: one plane each, or four for Stokes.
    pub partials: PtrMut<f32>,
    /// The logarithm of the values in a plane: of the transform's length, and at least 10.
    pub plane_levels: u32,
    /// The logarithm of the warps in a block.
    pub wide_levels: u32,
    /// Levels in the middle stage: five, or fewer for frames shorter than 1024.
    pub middle_levels: u32,
    /// Blocks that are resident at once: how far ahead a pass through device memory prefetches.
    pub resident: u32,
}

/// A pass over the columns of transforms, each seen as a matrix of `2^levels` rows.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ColumnPass {
    /// The transforms under way in device memory, one after another.
    pub points: PtrMut<Complex>,
    /// Levels that earlier passes did. With none, this one reads the samples.
    pub done: u32,
    /// Levels that this pass does.
    pub levels: u32,
}

/// The memory through which the blocks of each group turn columns into rows. It is small enough to
/// stay in L2, because each block writes its next tile over the one that it is reading.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Exchange {
    /// A tile for each block.
    pub points: PtrMut<Complex>,
    /// For each group, how many tiles its blocks have written. Zero at the start.
    pub arrivals: PtrMut<u32>,
    /// Set if a block gave up waiting for the others.
    pub status: PtrMut<u32>,
}

/// A thread's view of a run. For Stokes a transform is two steps, one for each polarisation, and
/// `step_levels` is 1.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Steps {
    starts: [u32; 2],
    flags: u32,
    count: u32,
}

impl Steps {
    /// `offset` is the time of the block's first column.
    #[inline(always)]
    fn new(input: &Input, run: Run, offset: u32, step_levels: u32) -> Self {
        let offset = offset + input.spread.time(4 * block::thread_afresh());
        let (flags, count) = (run.flags, run.count << step_levels);
        Self { starts: [run.starts[0] + offset, run.starts[1] + offset], flags, count }
    }

    #[inline(always)]
    fn flag(self, flag: u32) -> u32 {
        u32::from(self.flags & flag != 0)
    }

    #[inline(always)]
    fn get(self, input: &Input, run: Ptr<Run>, i: u32, step_levels: u32) -> Step {
        let later = (i >> step_levels) * input.advance;
        let starts = [self.starts[0] + later, self.starts[1] + later];
        Step {
            run,
            flags: self.flags,
            polarisation: self.flag(Run::POLARISATION) | (i & step_levels),
            starts,
        }
    }

    /// The points of step `i`. Adds to the sum of the first or second polarisation.
    #[inline(always)]
    fn load<const STOKES: bool>(
        input: &Input,
        tile: Tile,
        run: Ptr<Run>,
        i: u32,
        sums: &mut [i32; 2],
    ) -> Points {
        let steps: Self = tile.note().load(0);
        let (points, sum) = input.load(tile, steps.get(input, run, i, STOKES.into()), None);
        *sums = if STOKES && i % 2 == 1 { [sums[0], sums[1] + sum] } else { [sums[0] + sum, sums[1]] };
        points
    }

    /// The steps of the run under way.
    #[inline(always)]
    fn count(tile: Tile) -> u32 {
        tile.note().load(3)
    }

    #[inline(always)]
    fn report<const STOKES: bool>(input: &Input, tile: Tile, sums: [i32; 2]) {
        let steps: Self = tile.note().load(0);
        input.gates.add_to_sum(steps.flag(Run::POLARISATION), steps.flag(Run::GATE), sums[0].into());
        if STOKES {
            input.gates.add_to_sum(1, steps.flag(Run::GATE), sums[1].into());
        }
    }
}

impl Work {
    /// With the levels of whole tiles as constants, which spares the kernel branches and moves.
    #[inline(always)]
    pub(crate) fn fixed(self, wide_levels: u32) -> Self {
        Self { wide_levels, middle_levels: STAGE_LEVELS, ..self }
    }

    #[inline(always)]
    fn runs_of(self, worker: u32) -> core::ops::Range<u32> {
        self.first_runs.load(worker as usize)..self.first_runs.load(worker as usize + 1)
    }

    /// Ends a run whose rows started `from`.
    #[inline(always)]
    fn flush<const STOKES: bool>(self, run: Ptr<Run>, from: Progress, detector: &mut Detector<STOKES>) {
        let run = run.load(0);
        if run.has(Run::FLUSH) {
            let plane_len = 1 << self.plane_levels;
            let slot = self.partials.add(run.slot as usize * plane_len * if STOKES { 4 } else { 1 });
            let row = slot.add((from.then(warp::index(), self.wide_levels).index as usize) << WARP_LEVELS);
            detector.flush(row, plane_len, run.has(Run::ADD));
        }
    }
}

impl ColumnPass {
    /// Tile `index` of a row of transform `transform`, after the passes so far.
    #[inline(always)]
    fn tile(self, work: Work, transform: u32, row: u32, index: u32) -> Strided {
        let row_levels = work.plane_levels - self.done;
        let shift = WARP_LEVELS + work.wide_levels - self.levels;
        let start =
            ((transform as usize) << work.plane_levels) + ((row << row_levels) + (index << shift)) as usize;
        Strided { base: self.points.add(start), shift, stride: 1 << (row_levels - self.levels) }
    }
}

/// `ALONE`: the block is one warp.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(crate) fn within_block<const ALONE: bool, const STOKES: bool>(input: &Input, work: Work) {
    let tile = Tile { wide_levels: work.wide_levels };
    let sync = || if ALONE { warp::sync() } else { block::sync() };
    tile.prepare_rows(Progress::default(), work.middle_levels);
    let mut detector = Detector::<STOKES>::new();
    for run in work.runs_of(block::index()) {
        let run = work.runs.add(run as usize);
        tile.note().store(0, Steps::new(input, run.load(0), 0, STOKES.into()));
        let (mut i, mut sums) = (0u32, [0; 2]);
        while i < Steps::count(tile) {
            let mut points = Steps::load::<STOKES>(input, tile, run, i, &mut sums);
            if STOKES {
                tile.wide::<true>(&mut points, Pass::Rows, tile.wide_levels);
            } else {
                levels::<3>(&mut points, tile.wide_levels, |_| None);
            }
            sync();
            tile.hand_over(&points);
            sync();
            tile.middle::<ALONE>(&mut points, Pass::Rows, work.middle_levels);
            tile.last(&mut points);
            detector.add(tile, &points, i % 2 == 1);
            i += 1;
        }
        Steps::report::<STOKES>(input, tile, sums);
        work.flush(run, Progress::default(), &mut detector);
    }
}

/// One block's view of its group's [`Exchange`].
#[derive(Clone, Copy)]
struct Member {
    exchange: Exchange,
    tile: Tile,
    /// The logarithm of the blocks in a group.
    levels: u32,
}

impl Member {
    #[inline(always)]
    fn group(self) -> u32 {
        block::index() >> self.levels
    }

    #[inline(always)]
    fn rank(self) -> u32 {
        block::index() & ((1 << self.levels) - 1)
    }

    /// Where this block writes its columns of `step`, and finds its row of the step before. The
    /// group's memory is a square of pieces, one from each block to each, transposed at every step.
    #[inline(always)]
    fn place(self, step: u32) -> Strided {
        let (piece, tile) = (self.tile.levels() - self.levels, self.tile.levels());
        let (mine, theirs) = if step % 2 == 1 { (piece, tile) } else { (tile, piece) };
        let start = (self.group() << (self.levels + tile)) + (self.rank() << mine);
        Strided { base: self.exchange.points.add(start as usize), shift: piece, stride: 1 << theirs }
    }

    #[inline(always)]
    fn arrivals(self) -> PtrMut<u32> {
        self.exchange.arrivals.add(self.group() as usize * ARRIVAL_STRIDE)
    }

    /// Publishes the block's tile. A barrier must lie between its stores and this.
    #[inline(always)]
    fn arrive(self) {
        if block::thread_afresh() == 0 {
            self.arrivals().add_release(0, 1);
        }
    }

    /// A barrier that also waits until the whole group has written `steps` steps. False if it never did.
    #[inline(always)]
    fn wait(self, steps: u32) -> bool {
        // A whole warp polls: a lone lane would reach the barrier apart from the others.
        let polls = block::thread_afresh() / 32 == (1 << self.tile.wide_levels) - 1;
        let failed = polls && !spin::until(|| self.arrivals().load_acquire(0) >= steps << self.levels);
        if failed {
            self.exchange.status.store_relaxed(0, 1);
        }
        !block::sync_any(failed)
    }
}

/// Each block transforms some columns of one step, trades them for its row of the step before, and
/// transforms that. The others thus have a whole step's time to write what it will wait for.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(crate) fn within_group<const STOKES: bool>(
    input: &Input,
    work: Work,
    columns: ColumnPass,
    exchange: Exchange,
    from_memory: bool,
) {
    let tile = Tile { wide_levels: work.wide_levels };
    let member = Member { exchange, tile, levels: columns.levels };
    let wide_levels = columns.levels.min(tile.wide_levels);
    let run = |index: u32| work.runs.add(index as usize);
    let is_mine = |index: u32| index < work.runs_of(member.group()).end;
    let before_columns = |row| Progress::default().then(row, columns.done);
    let before_rows = |index| before_columns(run(index).load(0).row).then(member.rank(), columns.levels);
    // Notes a run, or that there are no more.
    let begin = |index: u32| {
        let mut steps = Steps::zeroed();
        if is_mine(index) {
            let run = run(index).load(0);
            steps = Steps::new(input, run, member.rank() << (tile.levels() - columns.levels), STOKES.into());
            if from_memory {
                steps.starts[0] = run.row;
            }
            if from_memory || index == work.runs_of(member.group()).start {
                tile.prepare(Pass::Columns, before_columns(run.row));
            }
        }
        tile.note().store(0, steps);
    };

    let mut detector = Detector::<STOKES>::new();
    let (mut index, mut i, mut written, mut sums) = (work.runs_of(member.group()).start, 0, 0, [0; 2]);
    tile.prepare_rows(before_rows(index), STAGE_LEVELS);
    begin(index);
    loop {
        let mut points = [Complex::ZERO; 32];
        if Steps::count(tile) > 0 {
            if from_memory {
                let Steps { starts: [row, _], .. } = tile.note().load(0);
                points = tile.load::<true>(columns.tile(work, i, row, member.rank()));
                tile.wide::<false>(&mut points, Pass::Columns, wide_levels);
            } else {
                points = Steps::load::<STOKES>(input, tile, run(index), i, &mut sums);
                tile.wide::<true>(&mut points, Pass::Columns, wide_levels);
            }
        }
        // The tile waits in shared memory while the registers take the row that it will replace.
        if columns.levels > wide_levels {
            block::sync();
            tile.hand_over(&points);
            block::sync();
            tile.middle::<false>(&mut points, Pass::Columns, columns.levels - wide_levels);
            tile.hand_back(&points);
            if !member.wait(written) {
                return;
            }
        } else {
            if !member.wait(written) {
                return;
            }
            tile.hand_over(&points);
        }
        points = tile.load::<false>(member.place(written));
        tile.wide::<false>(&mut points, Pass::Rows, tile.wide_levels);
        tile.trade(&points, member.place(written));
        block::sync();
        member.arrive();

        if written > 0 {
            tile.middle::<false>(&mut points, Pass::Rows, STAGE_LEVELS);
            tile.last(&mut points);
            detector.add(tile, &points, written % 2 == 0);
            if i == 0 {
                work.flush(run(index - 1), before_rows(index - 1), &mut detector);
                if Steps::count(tile) == 0 {
                    return;
                }
                if from_memory {
                    tile.prepare_rows(before_rows(index), STAGE_LEVELS);
                }
            }
        }
        (i, written) = (i + 1, written + 1);
        if i == Steps::count(tile) {
            if !from_memory {
                Steps::report::<STOKES>(input, tile, core::mem::take(&mut sums));
            }
            (index, i) = (index + 1, 0);
            begin(index);
        }
    }
}

/// A block takes one tile of one step. Each run is one transform.
#[inline(always)]
pub(crate) fn through_memory(input: &Input, work: Work, columns: ColumnPass, step_levels: u32) {
    let tile = Tile { wide_levels: work.wide_levels };
    let row_tile_levels = work.plane_levels - columns.done - tile.levels();
    let index = block::index() & ((1 << row_tile_levels) - 1);
    let row = (block::index() >> row_tile_levels) & ((1 << columns.done) - 1);
    let step = block::index() >> (work.plane_levels - tile.levels());
    let place = columns.tile(work, step, row, index);
    let wide_levels = columns.levels.min(tile.wide_levels);
    tile.prepare(Pass::Columns, Progress::default().then(row, columns.done));
    let mut points;
    if columns.done == 0 {
        let run = work.runs.add((step >> step_levels) as usize);
        let steps = Steps::new(input, run.load(0), index << place.shift, step_levels);
        let step = steps.get(input, run, step & step_levels, step_levels);
        // For the block that will take this one's place.
        let has_heir = (index + work.resident) >> row_tile_levels == 0;
        let later = if has_heir { work.resident << place.shift } else { 0 };
        let sum;
        (points, sum) = input.load(tile, step, Some(later));
        input.gates.add_to_sum(step.polarisation, step.flags & Run::GATE, sum.into());
        tile.wide::<true>(&mut points, Pass::Columns, wide_levels);
    } else {
        points = tile.load::<true>(place);
        tile.wide::<false>(&mut points, Pass::Columns, wide_levels);
    }
    tile.finish_columns(points, columns.levels, place);
}
