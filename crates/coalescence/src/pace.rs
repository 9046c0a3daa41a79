//! How far each window or level reaches. Neither changes a result.

use quadriga_coalescence_kernels::auto::{LONGEST_WINDOW, Window};
use quadriga_coalescence_kernels::independent::Clock;
use quadriga_coalescence_kernels::world::TERRAIN;

use crate::job::{GAP, Job, Run};
use crate::{Error, Result};

/// The latest tick at which a window may start.
const LAST_TICK: u64 = 1 << 62;
/// The longest hash chain that windows aim for.
const CHAIN: f64 = 96.0;
/// The most events of `Independent` in a round: of all lineages, and of each. A desktop ends a launch after 2 s, and an
/// H100 takes about 7 ms over the first and 25 ms over the second, which leaves room for a card 30 times slower.
const ROUND: f64 = (1u32 << 27) as f64;
const WALK: f64 = 8192.0;

/// The lineages on terrain that a GPU leaves to the host, whose cores take a step some twenty times sooner than its threads.
pub(crate) fn handed_to_host() -> usize {
    32 * rayon::current_num_threads()
}

/// Chooses the windows of `Auto`.
pub(crate) struct Windows {
    stop: u64,
    is_uneven: bool,
    /// A lineage's events in a mean gap at the greatest turnover, lately.
    pace: f64,
    /// The most gaps in the next window.
    limit: f64,
}

impl Windows {
    pub fn new(job: &Job) -> Self {
        Self {
            stop: job.stop,
            is_uneven: job.model.landscape.world.uneven != 0,
            pace: 1.0,
            limit: f64::INFINITY,
        }
    }

    /// A window in which a lineage has at most about `steps` events.
    ///
    /// It is no longer than half the time gone by, so few of its walks go on after they have merged.
    pub fn next(&self, start: u64, steps: f64) -> Result<Window> {
        if start > LAST_TICK {
            return Err(Error::Endless);
        }
        let gaps = (steps / self.pace).min((start as f64 / GAP + 1.0) / 2.0).min(self.limit);
        let end = start + ((gaps * GAP) as u64).clamp(1, LONGEST_WINDOW);
        Ok(Window { start, end: end.min(self.stop).min(Window::next_retirement(start)) })
    }

    /// The events that a lineage is expected to have in a window.
    pub fn steps(&self, window: &Window) -> f64 {
        gaps(window) * self.pace
    }

    pub fn succeeded(&mut self, window: &Window, lineages: usize, stays: usize, longest_chain: u32) {
        self.limit = if longest_chain >= 32 {
            gaps(window) * CHAIN / f64::from(longest_chain)
        } else {
            self.limit * 1.5
        };
        if self.is_uneven {
            let seen = (stays.saturating_sub(lineages) + 16) as f64 / (lineages as f64 * gaps(window));
            self.pace = seen.clamp(self.pace / 4.0, 1.0);
        }
    }

    pub fn failed(&mut self, window: &Window) -> Result<()> {
        self.limit = gaps(window) / 2.0;
        if window.end - window.start > 1 {
            Ok(())
        } else {
            Err(Error::invalid("sample", "too many lineages meet within one tick of the clock"))
        }
    }
}

fn gaps(window: &Window) -> f64 {
    (window.end - window.start) as f64 / GAP
}

/// Chooses the levels of `Independent`.
pub(crate) struct Levels {
    stop: u64,
    delta_t: f64,
    /// The mean time between a lineage's events.
    gap: f64,
    /// The most gaps in a round, however few lineages are left.
    longest: f64,
    /// The most gaps in a round, over all lineages.
    work: f64,
    /// The speed of events, as a share of that with bins of the best length.
    speed: f64,
    /// Events to report in a gap, for each lineage.
    reported: f64,
}

impl Levels {
    /// `reported` is the share of events that a sink takes.
    pub fn new(job: &Job, clock: &Clock, runs: &[Run], reported: f64) -> Self {
        let landscape = &job.model.landscape;
        let turnover = match landscape.slots_before.last() {
            Some(&slots) if landscape.world.uneven != 0 => {
                landscape.cells.iter().map(|cell| f64::from(cell.deme) * cell.turnover).sum::<f64>()
                    / slots as f64
            }
            _ => landscape.world.turnover,
        };
        let lifetime = runs.iter().map(|run| 1.0 / run.parameters.speciation).fold(0.0, f64::max);
        // An event costs more where most bins are empty, or very full.
        let mean = turnover * clock.delta_t;
        let speed = mean.min(4.0 / mean).min(1.0);
        let longest = (lifetime / 2.0).max(8.0).min(WALK * speed);
        let work = if landscape.family() == TERRAIN { ROUND / 4.0 } else { ROUND };
        Self { stop: job.stop, delta_t: clock.delta_t, gap: 1.0 / turnover, longest, work, speed, reported }
    }

    /// The level after `clock`, such that there are about `events` to report at most.
    pub fn next(&self, clock: u64, lineages: usize, events: f64) -> Result<u64> {
        let (now, lineages) = (f64::from_bits(clock), lineages as f64);
        let gaps = (now / self.gap / 2.0)
            .max(2.0)
            .min(self.longest)
            // More lineages than that need a card with the memory for them, which is faster too.
            .min((self.work / lineages).max(2.0) * self.speed)
            .min(events / (lineages * self.reported));
        let level = now + gaps * self.gap;
        // A level between two bins spares looking through a bin twice.
        let edge = (level / self.delta_t).floor() * self.delta_t;
        let level = if edge - now > gaps * self.gap / 2.0 { edge } else { level };
        if level <= now || level / self.delta_t > (1u64 << 50) as f64 {
            return Err(Error::Endless);
        }
        Ok(level.to_bits().min(self.stop))
    }
}
