//! The kernels of a window, in the order in which they run.

use bytemuck::Zeroable;
use simt::{PtrMut, grid, warp};

use super::meeting::{LONGEST_CHAIN, Meeting, Stamp, Stay, fatal_meeting};
use super::step::{Draw, Step, Walk};
use super::sweep::{FIRST_MEETING, Half, ID, LAST, Record, Sweep, status};
use crate::census::{Forest, Setting, reserve};
use crate::lineage::{Ending, Lineage, Tally};
use crate::world::{DeviceTables, MIXED, NORMAL, PLANE, TERRAIN, shifted};
use crate::{BLOCK, NONE};

/// Sets the records and the heads, which are adjacent, to all ones, and the status to zero.
#[inline(always)]
fn clear(sweep: &Sweep) {
    for i in grid::stride(sweep.len as usize + sweep.buckets.div_ceil(4) as usize) {
        sweep.records.cast::<[u32; 4]>().store(i, [NONE; 4]);
    }
    for i in grid::stride(status::LEN) {
        sweep.status.store(i, 0);
    }
}

/// Adds up the gaps and jumps of each chunk. In a well-mixed world a jump is a migration or none.
#[inline(always)]
fn sum_chunks<const FAMILY: u32>(setting: &Setting, sweep: &Sweep) {
    let (at, all) = (grid::thread() as u32, sweep.len * sweep.chunks);
    if at >= all {
        return;
    }
    let lineage = sweep.live.load((at / sweep.chunks.max(1)) as usize);
    let rates = setting.rates.load_read_only(lineage.run as usize);
    let walk = Walk::<_, FAMILY> { world: &setting.world, tables: setting.tables, rates: &rates };
    let first = lineage.step + u64::from(at % sweep.chunks.max(1) * sweep.chunk_steps);
    let (mut ticks, mut moved) = (0, 0);
    for step in first..first + u64::from(sweep.chunk_steps) {
        let draw = Draw::new(rates.key, lineage.id, step);
        ticks += draw.ticks();
        if FAMILY != MIXED {
            moved = walk.disperse(moved, lineage.id, step, &draw).unwrap_or(0);
        } else if setting.world.local.slots() != 0 {
            moved |=
                u64::from(walk.disperse(0, lineage.id, step, &draw) >= Some(setting.world.local.slots()));
        }
    }
    for (row, sum) in [ticks, moved & 0xffff_ffff, moved >> 32].into_iter().enumerate() {
        sweep.sums.store(row * all as usize + at as usize, sum);
    }
}

/// Moves a lineage to the start of one of its chunks.
#[inline(always)]
fn leap<const FAMILY: u32>(
    walk: &Walk<DeviceTables, FAMILY>,
    sweep: &Sweep,
    lineage: &mut Lineage,
    at: u32,
    chunk: u32,
) {
    let sum = |row: usize| {
        let row = sweep.sums.add(row * (sweep.len * sweep.chunks) as usize);
        row.load(at as usize).wrapping_sub(row.load((at - chunk) as usize))
    };
    lineage.time += sum(0);
    lineage.step += u64::from(chunk * sweep.chunk_steps);
    lineage.place = if FAMILY != MIXED {
        shifted(lineage.place, (sum(1) as u32, sum(2) as u32))
    } else {
        let from = if sum(1) != 0 { walk.world.local.slots() } else { lineage.place };
        walk.disperse(
            from,
            lineage.id,
            lineage.step - 1,
            &Draw::new(walk.rates.key, lineage.id, lineage.step - 1),
        )
        .unwrap_or(0)
    };
}

/// A thread for each chunk; the last of a walk runs on to the end of the window.
#[inline(always)]
fn lay_stays<const FAMILY: u32>(setting: &Setting, sweep: &Sweep) {
    let at = (grid::thread() as u32).min(sweep.len * sweep.chunks - 1);
    let (index, chunk) =
        if FAMILY == TERRAIN || sweep.chunks <= 1 { (at, 0) } else { (at / sweep.chunks, at % sweep.chunks) };
    let mut lineage = sweep.live.load(index as usize);
    let rates = setting.rates.load_read_only(lineage.run as usize);
    let walk = Walk::<_, FAMILY> { world: &setting.world, tables: setting.tables, rates: &rates };
    let first_step = lineage.step;
    if chunk > 0 {
        leap(&walk, sweep, &mut lineage, at, chunk);
    }
    let is_due = at as usize == grid::thread()
        && lineage.time < sweep.window.end
        && !(sweep.retires(index, lineage.run) && rates.lone_gap > 0.0);
    let mut left = match (is_due, chunk + 1 == sweep.chunks) {
        (false, _) => 0,
        (true, false) => sweep.chunk_steps,
        (true, true) => u32::MAX,
    };
    // A stay is stored a round late, when the exchange that gives its link has long returned.
    let (mut held, mut held_at) = (Stay::zeroed(), NONE);
    loop {
        let entry = sweep.entry(reserve(sweep.counter(status::STAY_COUNTERS), left > 0));
        if held_at != NONE {
            let [link, times]: [Half; 2] = bytemuck::cast(held);
            sweep.stays.store_streaming(held_at as usize, link);
            sweep.times().store_streaming(held_at as usize, times);
            held_at = NONE;
        }
        if left > 0 && entry >= u64::from(sweep.stay_capacity) {
            sweep.void();
            left = 0;
        }
        if !warp::any(left > 0) {
            return;
        }
        if left == 0 {
            continue;
        }
        let next = sweep.heads.atomic_exchange(sweep.bucket(lineage.place, lineage.run), entry as u32);
        // Read again from the cache, since keeping these and the round keys of Philox takes thirty registers.
        let rates = setting.rates.load(lineage.run as usize);
        let draw = Draw::new(rates.key, lineage.id, lineage.step);
        let (stay, step) =
            Walk { rates: &rates, ..walk }.step(&sweep.window, &mut lineage, index, first_step, &draw);
        (held, held_at) = (Stay { next, ..stay }, entry as u32);
        left = if step == Step::Moved { left - 1 } else { 0 };
        match step {
            Step::Moved => {}
            Step::Waiting => sweep.words_of_record(index).store(LAST, entry as u32),
            Step::Speciated(stamp) => {
                _ = sweep.records.add(index as usize).cast::<u64>().atomic_min(0, stamp.0)
            }
            Step::Stranded => {
                sweep.status.atomic_max(status::STRANDED, index + 1);
                sweep.void();
            }
        }
    }
}

/// Each stay looks for overlaps down its hash chain. The grid holds the same number of warps for each counter.
#[inline(always)]
fn find_meetings(sweep: &Sweep) {
    if sweep.is_void() {
        return;
    }
    let count = sweep.counter(status::STAY_COUNTERS).load(0);
    let mut position = ((grid::thread() as u32 / warp::SIZE) >> sweep.shard_bits) * warp::SIZE + warp::lane();
    if position == 0 {
        sweep.status.atomic_add(status::STAYS, count);
    }
    let mut longest = 0;
    while position < count {
        let entry = sweep.entry(position) as u32;
        let stay = sweep.link(entry);
        let (mut next, mut links) = (stay.next, 0);
        while next != NONE && links < LONGEST_CHAIN {
            let other = sweep.link(next);
            if other.place == stay.place
                && other.lineage != stay.lineage
                && let Some((lineage, meeting, partner_steps)) =
                    sweep.with_times(stay, entry).meet(&sweep.with_times(other, next))
            {
                add_meeting(sweep, lineage, meeting, partner_steps);
            }
            (next, links) = (other.next, links + 1);
        }
        longest = longest.max(links);
        if next != NONE {
            sweep.void();
            break;
        }
        position += grid::threads() as u32 >> sweep.shard_bits;
    }
    if longest >= 32 {
        sweep.status.atomic_max(status::CHAIN, longest);
    }
}

#[inline(always)]
fn add_meeting(sweep: &Sweep, lineage: u32, meeting: Meeting, partner_steps: u32) {
    let entry = sweep.entry(sweep.counter(status::MEETING_COUNTERS).atomic_add(0, 1));
    if entry >= u64::from(sweep.meeting_capacity) {
        return sweep.void();
    }
    let next = sweep.words_of_record(lineage).atomic_exchange(FIRST_MEETING, entry as u32);
    sweep.meetings.store(entry as usize, Meeting { next, ..meeting });
    if !sweep.partner_steps.is_null() {
        sweep
            .partner_steps
            .store(entry as usize, sweep.live.load(meeting.partner as usize).step + u64::from(partner_steps));
    }
}

/// Decides who survives. Whoever does not is left with its fatal meeting, or none, as `last`.
#[inline(always)]
fn resolve(sweep: &Sweep) {
    let i = grid::thread() as u32;
    if i > sweep.len {
        return;
    }
    let mut survives = false;
    if i < sweep.len && !sweep.is_void() {
        let record = sweep.records.load_relaxed(i as usize);
        let Ok(fatal) = fatal_meeting(sweep, i) else { return sweep.void() };
        survives = fatal == NONE && record.speciation == Stamp::NEVER && record.last != NONE;
        if !survives {
            sweep.words_of_record(i).store_relaxed(LAST, fatal);
        }
    }
    sweep.survivors.store(i as usize, survives.into());
}

/// Records the lineages that ended, and moves the others to the end of the window.
#[inline(always)]
fn settle(sweep: &Sweep, setting: &Setting, forest: &Forest) {
    if sweep.is_void() {
        return;
    }
    let i = grid::thread();
    let (mut run, mut tally) = (NONE, Tally::default());
    if i < sweep.len as usize {
        let (record, lineage) = (sweep.records.load(i), sweep.live.load(i));
        if sweep.survivors.load(i) != sweep.survivors.load(i + 1) {
            let Stay { place, from, .. } = sweep.with_times(sweep.link(record.last), record.last);
            if from.steps() != 0 {
                let (time, step) = (sweep.window.start + from.time(), lineage.step + u64::from(from.steps()));
                // Others read its id meanwhile, which stays the same.
                sweep.live.store_relaxed(i, Lineage { place, time, step, ..lineage });
            }
        } else {
            let (parent, ending) = fate(sweep, setting, &lineage, &record);
            forest.end(&lineage, parent, ending);
            (run, tally) = (lineage.run, Tally::of_ending(parent == lineage.id, &ending));
        }
    }
    forest.count(run, tally);
}

/// The parent of a lineage that does not survive, and how it ends.
#[inline(always)]
fn fate(sweep: &Sweep, setting: &Setting, lineage: &Lineage, record: &Record) -> (u32, Ending) {
    if record.last != NONE {
        let meeting = sweep.meetings.load(record.last as usize);
        let parent = sweep.live.add(meeting.partner as usize).cast::<u32>().load_relaxed(ID);
        let steps =
            if sweep.partner_steps.is_null() { 0 } else { sweep.partner_steps.load(record.last as usize) };
        (parent, sweep.window.ending(lineage, meeting.when, steps))
    } else if record.speciation != Stamp::NEVER {
        (lineage.id, sweep.window.ending(lineage, record.speciation, 0))
    } else {
        (
            lineage.id,
            setting.rates.load(lineage.run as usize).retire(&setting.world, lineage, sweep.window.start),
        )
    }
}

#[inline(always)]
fn compact(sweep: &Sweep, target: PtrMut<Lineage>, backwards: bool) {
    let i = grid::thread();
    if i >= sweep.len as usize || sweep.is_void() {
        return;
    }
    let (before, all) = (sweep.survivors.load(i), sweep.survivors.load(sweep.len as usize));
    if i == 0 {
        sweep.status.store(status::SURVIVORS, all);
    }
    if before != sweep.survivors.load(i + 1) {
        target.store(
            (before as usize).wrapping_sub(if backwards { all as usize } else { 0 }),
            sweep.live.load(i),
        );
    }
}

simt::kernel! {
    /// Prepares a window.
    #[launch(module = "auto", max_threads = BLOCK)]
    pub Clear = fn auto_clear(sweep: Sweep) { clear(&sweep) }

    /// Sums the chunks of walks in well-mixed communities.
    #[launch(module = "auto_mixed", max_threads = BLOCK)]
    pub SumMixed = fn auto_sum_mixed(setting: Setting, sweep: Sweep) { sum_chunks::<MIXED>(&setting, &sweep) }

    /// Sums the chunks of walks on the plane, with the normal kernel.
    #[launch(module = "auto_normal", max_threads = BLOCK)]
    pub SumNormal = fn auto_sum_normal(setting: Setting, sweep: Sweep) { sum_chunks::<NORMAL>(&setting, &sweep) }

    /// Sums the chunks of walks on the plane.
    #[launch(module = "auto_plane", max_threads = BLOCK)]
    pub SumPlane = fn auto_sum_plane(setting: Setting, sweep: Sweep) { sum_chunks::<PLANE>(&setting, &sweep) }

    /// Lays out the stays in well-mixed communities.
    #[launch(module = "auto_mixed", max_threads = BLOCK, min_blocks = 3)]
    pub LayMixed = fn auto_lay_mixed(setting: Setting, sweep: Sweep) { lay_stays::<MIXED>(&setting, &sweep) }

    /// Lays out the stays on the plane, with the normal kernel.
    #[launch(module = "auto_normal", max_threads = BLOCK, min_blocks = 3)]
    pub LayNormal = fn auto_lay_normal(setting: Setting, sweep: Sweep) { lay_stays::<NORMAL>(&setting, &sweep) }

    /// Lays out the stays on the plane.
    #[launch(module = "auto_plane", max_threads = BLOCK, min_blocks = 3)]
    pub LayPlane = fn auto_lay_plane(setting: Setting, sweep: Sweep) { lay_stays::<PLANE>(&setting, &sweep) }

    /// Lays out the stays on noise, maps and rasters.
    #[launch(module = "auto_terrain", max_threads = BLOCK, min_blocks = 2)]
    pub LayTerrain = fn auto_lay_terrain(setting: Setting, sweep: Sweep) { lay_stays::<TERRAIN>(&setting, &sweep) }

    /// Finds the meetings.
    #[launch(module = "auto", max_threads = BLOCK, min_blocks = 6)]
    pub FindMeetings = fn auto_find_meetings(sweep: Sweep) { find_meetings(&sweep) }

    /// Decides who survives, with a thread for each lineage and one more.
    #[launch(module = "auto", max_threads = BLOCK, min_blocks = 5)]
    pub Resolve = fn auto_resolve(sweep: Sweep) { resolve(&sweep) }

    /// Records the lineages that ended.
    #[launch(module = "auto", max_threads = BLOCK, min_blocks = 4)]
    pub Settle = fn auto_settle(sweep: Sweep, setting: Setting, forest: Forest) { settle(&sweep, &setting, &forest) }

    /// Copies the survivors to `target`, or to just before it if `backwards` is not zero.
    #[launch(module = "auto", max_threads = BLOCK)]
    pub Compact = fn auto_compact(sweep: Sweep, target: PtrMut<Lineage>, backwards: u32) { compact(&sweep, target, backwards != 0) }
}
