//! The three ways a transform is shared out: within a block, within a group of blocks, and through
//! device memory.

use bytemuck::{Pod, Zeroable};
use simt::{Ptr, PtrMut, block, spin, warp};

use crate::butterfly::{Complex, Points};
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
    /// Makes the size a multiple of the alignment.
    pub padding: u32,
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
/// stay in L2, because each block writes its next tile over the one that it has just read.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Exchange {
    /// For each group and buffer, a tile for each block.
    pub points: PtrMut<Complex>,
    /// For each group, a counter for each buffer. Zero at the start.
    pub arrivals: PtrMut<u32>,
    /// Set if a block gave up waiting for the others.
    pub status: PtrMut<u32>,
    /// 1 for two buffers, which let columns run a step ahead of rows; otherwise 0.
    pub lead: u32,
    /// Makes the size a multiple of the alignment.
    pub padding: u32,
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
        Self {
            starts: [run.starts[0] + offset, run.starts[1] + offset],
            flags: run.flags,
            count: run.count << step_levels,
        }
    }

    #[inline(always)]
    fn polarisation(self) -> u32 {
        u32::from(self.flags & Run::POLARISATION != 0)
    }

    #[inline(always)]
    fn get(self, input: &Input, run: Ptr<Run>, i: u32, step_levels: u32) -> Step {
        let later = (i >> step_levels) * input.advance;
        let starts = [self.starts[0] + later, self.starts[1] + later];
        Step { run, flags: self.flags, polarisation: self.polarisation() | (i & step_levels), starts }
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
        if i + 1 < steps.count {
            input.prefetch(steps.get(input, run, i + 1, STOKES.into()));
        }
        let (points, sum) = input.load(tile, steps.get(input, run, i, STOKES.into()));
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
        input.gates.add_to_sum(steps.polarisation(), steps.flags & Run::GATE, sums[0].into());
        if STOKES {
            input.gates.add_to_sum(1, steps.flags & Run::GATE, sums[1].into());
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
    tile.prepare_rows(Progress::default(), work.middle_levels);
    let mut detector = Detector::<STOKES>::new();
    for run in work.runs_of(block::index()) {
        let run = work.runs.add(run as usize);
        tile.note().store(0, Steps::new(input, run.load(0), 0, STOKES.into()));
        let (mut i, mut sums) = (0u32, [0; 2]);
        while i < Steps::count(tile) {
            let mut points = Steps::load::<STOKES>(input, tile, run, i, &mut sums);
            tile.wide::<true>(&mut points, Pass::Rows, tile.wide_levels);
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

    /// Where this block writes, or reads, its tile in the launch's step `step`. The buffer is a
    /// square of pieces, one from each block to each, and is transposed at every use.
    #[inline(always)]
    fn place(self, step: u32, reading: bool) -> Strided {
        let Exchange { points, lead, .. } = self.exchange;
        let buffer = ((self.group() << lead) + (step & lead)) << (self.levels + self.tile.levels());
        let (piece, tile) = (self.tile.levels() - self.levels, self.tile.levels());
        let across = (step >> lead) & 1 != u32::from(reading);
        let (mine, theirs) = if across { (piece, tile) } else { (tile, piece) };
        Strided {
            base: points.add((buffer + (self.rank() << mine)) as usize),
            shift: piece,
            stride: 1 << theirs,
        }
    }

    #[inline(always)]
    fn counter(self, step: u32) -> PtrMut<u32> {
        self.exchange
            .arrivals
            .add(self.group() as usize * ARRIVAL_STRIDE + (step & self.exchange.lead) as usize)
    }

    #[inline(always)]
    fn arrive(self, step: u32) {
        block::sync();
        if block::thread_afresh() == 0 {
            self.counter(step).add_release(0, 1);
        }
    }

    /// Waits until the whole group has written `step`. False if it never did.
    #[inline(always)]
    fn wait(self, step: u32) -> bool {
        let expected = ((step >> self.exchange.lead) + 1) << self.levels;
        let failed =
            block::thread_afresh() == 0 && !spin::until(|| self.counter(step).load_acquire(0) >= expected);
        if failed {
            self.exchange.status.store_relaxed(0, 1);
        }
        !block::sync_any(failed)
    }
}

/// Each block transforms some columns and then one row, which it keeps from step to step.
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
    let before_columns = |row| Progress::default().then(row, columns.done);
    let before_rows = |row| before_columns(row).then(member.rank(), columns.levels);
    let prepare = |row| {
        tile.prepare(Pass::Columns, before_columns(row));
        tile.prepare_rows(before_rows(row), STAGE_LEVELS);
    };
    let in_memory = |i| {
        let Steps { starts: [row, _], .. } = tile.note().load(0);
        columns.tile(work, i, row, member.rank())
    };
    if !from_memory {
        prepare(0);
    }
    let mut detector = Detector::<STOKES>::new();
    let mut written = 0;
    for run in work.runs_of(member.group()) {
        let run = work.runs.add(run as usize);
        let fields = run.load(0);
        let mut steps =
            Steps::new(input, fields, member.rank() << (tile.levels() - columns.levels), STOKES.into());
        if from_memory {
            prepare(fields.row);
            steps.starts[0] = fields.row;
        }
        tile.note().store(0, steps);
        let (mut i, mut sums) = (0u32, [0; 2]);
        while i < Steps::count(tile) + exchange.lead {
            if i < Steps::count(tile) {
                let mut points;
                if from_memory {
                    points = tile.load::<true>(in_memory(i));
                    tile.wide::<false>(&mut points, Pass::Columns, wide_levels);
                } else {
                    points = Steps::load::<STOKES>(input, tile, run, i, &mut sums);
                    tile.wide::<true>(&mut points, Pass::Columns, wide_levels);
                }
                tile.finish_columns(points, columns.levels, member.place(written + i, false));
                member.arrive(written + i);
                if from_memory && i + 1 < Steps::count(tile) {
                    tile.prefetch(in_memory(i + 1));
                }
            }
            if let Some(i) = i.checked_sub(exchange.lead) {
                if !member.wait(written + i) {
                    return;
                }
                let mut points = tile.load::<false>(member.place(written + i, true));
                tile.wide::<false>(&mut points, Pass::Rows, tile.wide_levels);
                tile.middle::<false>(&mut points, Pass::Rows, STAGE_LEVELS);
                tile.last(&mut points);
                detector.add(tile, &points, i % 2 == 1);
            }
            i += 1;
        }
        written += i - exchange.lead;
        if !from_memory {
            Steps::report::<STOKES>(input, tile, sums);
        }
        work.flush(run, before_rows(run.load(0).row), &mut detector);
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
        let step = Steps::new(input, run.load(0), index << place.shift, step_levels).get(
            input,
            run,
            step & step_levels,
            step_levels,
        );
        let sum;
        (points, sum) = input.load(tile, step);
        input.gates.add_to_sum(step.polarisation, step.flags & Run::GATE, sum.into());
        tile.wide::<true>(&mut points, Pass::Columns, wide_levels);
    } else {
        points = tile.load::<true>(place);
        tile.wide::<false>(&mut points, Pass::Columns, wide_levels);
    }
    tile.finish_columns(points, columns.levels, place);
}
