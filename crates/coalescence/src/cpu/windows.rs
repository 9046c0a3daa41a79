//! `Auto` on the host. Stays are partitioned by place, so no two threads share a hash table.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use quadriga_coalescence_kernels::NONE;
use quadriga_coalescence_kernels::auto::{
    Draw, Meeting, Meetings, Stamp, Step, TooTangled, Walk, Window, fatal_meeting,
};
use quadriga_coalescence_kernels::lineage::{Ending, Lineage, Tally};
use rayon::prelude::*;

use super::join::{Bins, Join, Partitions};
use super::{Watch, split, tasks, vectorised};
use crate::Result;
use crate::job::{Job, Run};
use crate::landscape::Landscape;
use crate::memory::{prefetch, zeroed};
use crate::pace::Windows;
use crate::state::State;

/// Stays in a window for each thread, while there are few enough lineages for that.
const STAYS: f64 = 24576.0;
/// Steps whose random numbers are drawn at once.
const LANES: usize = 32;
/// How many items early a scattered read is asked for.
const AHEAD: usize = 24;

/// What a window finds out about a live lineage.
#[repr(C)]
struct Record {
    /// Where its free walk ends up, since when, and after how many events.
    place: u64,
    time: u64,
    steps: u32,
    first_meeting: AtomicU32,
    speciation: Stamp,
}

// SAFETY: every field is an integer.
unsafe impl bytemuck::Zeroable for Record {}

/// Buffers that last from one window to the next.
#[derive(Default)]
struct Sweep {
    records: Vec<Record>,
    stays: Partitions,
    joins: Vec<Join>,
    /// Each with its partner's events.
    meetings: Vec<(Meeting, u32)>,
    fatal: Vec<u32>,
    survivors: Vec<Lineage>,
}

/// The records and the meetings, once they are complete.
struct Found<'a>(&'a [Record], &'a [(Meeting, u32)]);

impl Found<'_> {
    /// Starts fetching the first meeting of a later lineage, and the partner of one in between.
    #[inline(always)]
    fn prefetch(&self, lineage: usize) {
        let first = |ahead: usize| {
            self.0.get(lineage + ahead).map_or(NONE, |record| record.first_meeting.load(Relaxed)) as usize
        };
        prefetch(self.1, first(2 * AHEAD));
        // Without a meeting any will do, which is cheaper than a branch.
        prefetch(self.0, self.1[first(AHEAD).min(self.1.len() - 1)].0.partner as usize);
    }
}

impl Meetings for Found<'_> {
    #[inline(always)]
    fn of(&self, lineage: u32) -> (Stamp, u32) {
        let record = &self.0[lineage as usize];
        (record.speciation, record.first_meeting.load(Relaxed))
    }

    #[inline(always)]
    fn meeting(&self, i: u32) -> Meeting {
        self.1[i as usize].0
    }
}

pub(super) fn advance<const FAMILY: u32>(
    job: &Job,
    run: &Run,
    state: &mut State,
    watch: Watch,
) -> Result<()> {
    let landscape = &*job.model.landscape;
    let walk = Walk::<_, FAMILY> { world: &landscape.world, tables: landscape, rates: &run.rates };
    let len = state.live.len();
    let mut sweep =
        Sweep { records: zeroed(len), fatal: zeroed(len), survivors: zeroed(len), ..Sweep::default() };
    let mut windows = Windows::new(job);
    while !state.live.is_empty() && state.clock < job.stop {
        let len = state.live.len();
        let window =
            windows.next(state.clock, (STAYS * rayon::current_num_threads() as f64 / len as f64).max(4.0))?;
        if let ([last], true) = (&state.live[..], window.retires() && run.rates.lone_gap > 0.0) {
            let ending = run.rates.retire(&landscape.world, last, window.start);
            if ending.time >= job.stop && job.stop != u64::MAX {
                // The run pauses here, and draws the same again when it resumes.
                break;
            }
            state.end(last.id, last.id, ending);
            state.tally = state.tally.join(Tally::of_ending(true, &ending));
            state.live.clear();
            break;
        }
        let expected = len as f64 * (1.0 + windows.steps(&window));
        let share = len.div_ceil(tasks(expected));
        let stays = sweep
            .lay(&walk, &window, &state.live, share, expected)
            .map_err(|place| landscape.stranded(place))?;
        match sweep.meet(tasks(expected)).and_then(|chain| Ok((chain, sweep.resolve(share)?))) {
            Ok((chain, survivors)) => {
                sweep.settle(&window, state, share, &survivors);
                windows.succeeded(&window, len, stays, chain);
            }
            Err(TooTangled) => windows.failed(&window)?,
        }
        if !watch(state.live.len()) {
            break;
        }
    }
    Ok(())
}

impl Sweep {
    /// Walks every lineage through the window. Gives the count of stays, or the place of a stranded lineage.
    fn lay<const FAMILY: u32>(
        &mut self,
        walk: &Walk<&Landscape, FAMILY>,
        window: &Window,
        live: &[Lineage],
        share: usize,
        expected: f64,
    ) -> std::result::Result<usize, u64> {
        self.records.truncate(live.len());
        let bins = self.stays.reset(live.len().div_ceil(share), expected);
        let tasks = live.par_chunks(share).zip(self.records.par_chunks_mut(share)).zip(bins).enumerate();
        let counts = tasks.map(|(task, ((live, records), mut bins))| {
            vectorised(
                #[inline(always)]
                || walk_all(walk, window, live, (task * share) as u32, records, &mut bins),
            )?;
            Ok(bins.stays())
        });
        counts.sum()
    }

    /// Gives each lineage its list of meetings, and says how long the longest hash chain was.
    fn meet(&mut self, tasks: usize) -> std::result::Result<u32, TooTangled> {
        let tasks = tasks.min(self.stays.count());
        self.joins.resize_with(tasks, Join::default);
        self.joins.par_iter_mut().enumerate().try_for_each(|(task, join)| {
            join.meetings.clear();
            join.longest_chain = 0;
            (task..self.stays.count()).step_by(tasks).try_for_each(|at| join.add_partition(&self.stays, at))
        })?;

        let lengths = || self.joins.iter().map(|join| join.meetings.len());
        let total: usize = lengths().sum();
        if total >= NONE as usize {
            return Err(TooTangled);
        }
        if self.meetings.len() <= total {
            self.meetings = zeroed(2 * total + 1);
        }
        split(&mut self.meetings, lengths()).into_par_iter().zip(&self.joins).enumerate().for_each(
            |(task, (meetings, join))| {
                let first: usize = lengths().take(task).sum();
                for (at, (slot, &(lineage, meeting, steps))) in
                    meetings.iter_mut().zip(&join.meetings).enumerate()
                {
                    prefetch(
                        &self.records,
                        join.meetings.get(at + AHEAD).map_or(0, |later| later.0 as usize),
                    );
                    let next =
                        self.records[lineage as usize].first_meeting.swap((first + at) as u32, Relaxed);
                    *slot = (Meeting { next, ..meeting }, steps);
                }
            },
        );
        Ok(self.joins.iter().map(|join| join.longest_chain).max().unwrap_or(0))
    }

    /// Finds each lineage's fatal meeting, and counts the survivors of each share.
    fn resolve(&mut self, share: usize) -> std::result::Result<Vec<usize>, TooTangled> {
        let found = Found(&self.records, &self.meetings);
        let shares = self.fatal[..self.records.len()].par_chunks_mut(share).enumerate();
        let resolve_share = |(task, fatal): (usize, &mut [u32])| {
            ((task * share) as u32..).zip(fatal).try_fold(0, |survivors, (lineage, fatal)| {
                found.prefetch(lineage as usize);
                *fatal = fatal_meeting(&found, lineage)?;
                Ok(survivors + usize::from(*fatal == NONE && found.of(lineage).0 == Stamp::NEVER))
            })
        };
        shares.map(resolve_share).collect()
    }

    /// Records the lineages that ended, and moves the others to the end of the window.
    fn settle(&mut self, window: &Window, state: &mut State, share: usize, survivors: &[usize]) {
        // Ids ascend, so each share of the live lineages owns a range of the individuals.
        let live = &state.live;
        let first_id = |task: usize| {
            if task == 0 {
                0
            } else {
                live.get(task * share).map_or(usize::MAX, |lineage| lineage.id as usize)
            }
        };
        let ranges = || (0..survivors.len()).map(|task| first_id(task + 1) - first_id(task));
        self.survivors.truncate(survivors.iter().sum());
        let targets = (
            split(&mut self.survivors, survivors.iter().copied()),
            split(&mut state.parents, ranges()),
            split(&mut state.endings, ranges()),
        );
        let tallies = targets.into_par_iter().enumerate().map(|(task, (survivors, parents, endings))| {
            let (mut tally, mut kept) = (Tally::default(), 0);
            for at in task * share..live.len().min((task + 1) * share) {
                let fatal = |ahead: usize| {
                    self.fatal.get(at + ahead).map_or(0, |&fatal| fatal as usize).min(self.meetings.len() - 1)
                };
                prefetch(&self.meetings, fatal(2 * AHEAD));
                prefetch(live, self.meetings[fatal(AHEAD)].0.partner as usize);
                let (lineage, record) = (&live[at], &self.records[at]);
                let (parent, ending): (u32, Ending) =
                    if let Some(&(meeting, steps)) = self.meetings.get(self.fatal[at] as usize) {
                        let partner = &live[meeting.partner as usize];
                        (partner.id, window.ending(lineage, meeting.when, partner.step + u64::from(steps)))
                    } else if record.speciation != Stamp::NEVER {
                        (lineage.id, window.ending(lineage, record.speciation, 0))
                    } else {
                        survivors[kept] = Lineage {
                            place: record.place,
                            time: record.time,
                            step: lineage.step + u64::from(record.steps),
                            ..*lineage
                        };
                        kept += 1;
                        continue;
                    };
                let own = lineage.id as usize - first_id(task);
                parents[own] = parent;
                if let Some(slot) = endings.get_mut(own) {
                    *slot = ending;
                }
                tally = tally.join(Tally::of_ending(parent == lineage.id, &ending));
            }
            tally
        });
        state.tally = state.tally.join(tallies.reduce(Tally::default, Tally::join));
        state.clock = window.end;
        std::mem::swap(&mut state.live, &mut self.survivors);
    }
}

/// Walks lineages in turns, drawing for [`LANES`] steps at once: of as many lineages, or further ahead for fewer.
#[inline(always)]
fn walk_all<const FAMILY: u32>(
    walk: &Walk<&Landscape, FAMILY>,
    window: &Window,
    live: &[Lineage],
    first: u32,
    records: &mut [Record],
    bins: &mut Bins,
) -> std::result::Result<(), u64> {
    let mut waiting = live.iter().copied().enumerate();
    let mut walkers = Vec::with_capacity(LANES);
    let (mut ids, mut steps, mut draws) = ([0; LANES], [0; LANES], Draws::default());
    // Long walks go one at a time, which makes the branch that ends them easy to predict.
    let at_once =
        if (window.end - window.start) as f64 > 4.0 * LANES as f64 * crate::job::GAP { 1 } else { LANES };
    loop {
        walkers.extend(waiting.by_ref().take(at_once - walkers.len()));
        let Some(depth) = LANES.checked_div(walkers.len()) else { return Ok(()) };
        for (walker, (_, lineage)) in walkers.iter().enumerate() {
            for ahead in 0..depth {
                (ids[walker * depth + ahead], steps[walker * depth + ahead]) =
                    (lineage.id, lineage.step + ahead as u64);
            }
        }
        draws.fill(walk.rates.key, &ids, &steps);
        let mut kept = 0;
        for walker in 0..walkers.len() {
            let (at, mut lineage) = walkers[walker];
            let (first_step, mut step) = (live[at].step, Step::Moved);
            for lane in walker * depth..(walker + 1) * depth {
                let stay;
                (stay, step) =
                    walk.step(window, &mut lineage, first + at as u32, first_step, &draws.get(lane));
                bins.push(stay);
                if step != Step::Moved {
                    break;
                }
            }
            let speciation = match step {
                Step::Moved => {
                    walkers[kept] = (at, lineage);
                    kept += 1;
                    continue;
                }
                Step::Waiting => Stamp::NEVER,
                Step::Speciated(stamp) => stamp,
                Step::Stranded => return Err(lineage.place),
            };
            let steps = (lineage.step - first_step) as u32;
            records[at] = Record {
                place: lineage.place,
                time: lineage.time,
                steps,
                first_meeting: NONE.into(),
                speciation,
            };
        }
        walkers.truncate(kept);
    }
}

/// [`Draw`]s field by field, which is how the compiler vectorises them.
#[derive(Default)]
struct Draws {
    words: [[u32; LANES]; 3],
    reals: [[f32; LANES]; 4],
}

impl Draws {
    #[inline(always)]
    fn fill(&mut self, key: u64, ids: &[u32; LANES], steps: &[u64; LANES]) {
        let ([speciation, low, high], [gap, radius, cos, sin]) = (&mut self.words, &mut self.reals);
        for lane in 0..LANES {
            let draw = Draw::new(key, ids[lane], steps[lane]);
            (gap[lane], speciation[lane]) = (draw.gap, draw.speciation);
            [low[lane], high[lane]] = draw.bits;
            [radius[lane], cos[lane], sin[lane]] = draw.polar;
        }
    }

    #[inline(always)]
    fn get(&self, lane: usize) -> Draw {
        let ([speciation, low, high], [gap, radius, cos, sin], lane) =
            (&self.words, &self.reals, lane % LANES);
        Draw {
            gap: gap[lane],
            speciation: speciation[lane],
            bits: [low[lane], high[lane]],
            polar: [radius[lane], cos[lane], sin[lane]],
        }
    }
}
