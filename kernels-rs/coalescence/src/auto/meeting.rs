//! Stays, the meetings between them, and which meeting ends a lineage.

use bytemuck::{Pod, Zeroable};

use super::step::TICK_BITS;
use crate::NONE;
use crate::lineage::{Ending, Lineage};

const STEP_BITS: u32 = 20;
/// A hash chain longer than this voids the window.
pub const LONGEST_CHAIN: u32 = 2048;
/// The most ticks in a window: a [`Stamp`] then holds its times and twice its mean count of steps.
pub const LONGEST_WINDOW: u64 = 1 << (TICK_BITS + STEP_BITS - 1);

/// The ticks from `start` up to, but without, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Window {
    /// The first tick.
    pub start: u64,
    /// The tick after the last.
    pub end: u64,
}

impl Window {
    /// Whether a lineage that is the last of its replicate ends here without being walked.
    ///
    /// No window crosses these times, so the outcome does not depend on how time is cut.
    #[inline(always)]
    pub fn retires(&self) -> bool {
        self.start >= Self::FIRST_RETIREMENT && self.start.is_power_of_two()
    }

    /// The first time after `start` at which a lineage may retire.
    pub fn next_retirement(start: u64) -> u64 {
        (start + 1).next_power_of_two().max(Self::FIRST_RETIREMENT)
    }

    const FIRST_RETIREMENT: u64 = 1 << (TICK_BITS + 12);

    /// How a lineage ended at `stamp`, if its parent had then had `parent_steps` events.
    #[inline(always)]
    pub fn ending(&self, lineage: &Lineage, stamp: Stamp, parent_steps: u64) -> Ending {
        Ending {
            time: self.start + stamp.time(),
            own: lineage.step + u64::from(stamp.steps()),
            parent: parent_steps,
        }
    }
}

/// A time and a lineage's count of events, both since the window began. Stamps order by time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub struct Stamp(pub u64);

impl Stamp {
    /// Later than the window.
    pub const NEVER: Self = Self(u64::MAX);

    /// Packs the two.
    #[inline(always)]
    pub fn new(time: u64, steps: u32) -> Self {
        Self(time << STEP_BITS | u64::from(steps))
    }

    /// Ticks since the window began.
    #[inline(always)]
    pub fn time(self) -> u64 {
        self.0 >> STEP_BITS
    }

    /// Events since the window began.
    #[inline(always)]
    pub fn steps(self) -> u32 {
        self.0 as u32 & ((1 << STEP_BITS) - 1)
    }
}

/// The time that a walk spends in one slot between two events, cut to the window.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Stay {
    /// The slot.
    pub place: u64,
    /// The lineage's position among the live ones, which are in the order of their ids.
    pub lineage: u32,
    /// The next stay in its hash chain.
    pub next: u32,
    /// The arrival.
    pub from: Stamp,
    /// The departure, in ticks since the window began.
    pub to: u64,
}

/// A lineage sharing a slot with the walk of a lower one.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Meeting {
    /// The later of the two arrivals, with the higher lineage's events.
    pub when: Stamp,
    /// The lower lineage.
    pub partner: u32,
    /// The higher lineage's next meeting, in no order.
    pub next: u32,
}

impl Stay {
    /// If the two overlap: the higher lineage, its meeting, and the partner's events by then.
    #[inline(always)]
    pub fn meet(&self, other: &Self) -> Option<(u32, Meeting, u32)> {
        let time = self.from.time().max(other.from.time());
        if self.place != other.place || time >= self.to.min(other.to) {
            return None;
        }
        let (low, high) = if self.lineage < other.lineage { (*self, *other) } else { (*other, *self) };
        Some((
            high.lineage,
            Meeting { when: Stamp::new(time, high.from.steps()), partner: low.lineage, next: NONE },
            low.from.steps(),
        ))
    }
}

/// The meetings of a window, on the host or on the device.
pub trait Meetings {
    /// When a lineage's free walk speciates, and its first meeting.
    fn of(&self, lineage: u32) -> (Stamp, u32);
    /// A meeting.
    fn meeting(&self, i: u32) -> Meeting;
}

/// The meetings of a window depend on each other too much; a shorter window will do.
#[derive(Clone, Copy, Debug)]
pub struct TooTangled;

const DEEPEST: usize = 24;
const MOST_VISITS: u32 = 1 << 14;

/// The lineage's first meeting with a partner that is still alive, or [`NONE`] if it speciates before or has none.
#[inline(always)]
pub fn fatal_meeting(meetings: &impl Meetings, lineage: u32) -> Result<u32, TooTangled> {
    let (speciation, mut at) = meetings.of(lineage);
    let (mut fatal, mut end, mut visits) = (NONE, speciation.time(), 0);
    while at != NONE {
        let meeting = meetings.meeting(at);
        if meeting.when.time() < end && partner_is_alive(meetings, at, meeting, &mut visits)? {
            (fatal, end) = (at, meeting.when.time());
        }
        at = meeting.next;
    }
    Ok(fatal)
}

/// A lineage is alive at a time unless it has speciated or met a live partner by then. Ids fall
/// at each level of that recursion, so it ends.
#[inline(always)]
fn partner_is_alive(
    meetings: &impl Meetings,
    root: u32,
    meeting: Meeting,
    visits: &mut u32,
) -> Result<bool, TooTangled> {
    let mut time = meeting.when.time();
    let (speciation, mut at) = meetings.of(meeting.partner);
    if speciation.time() <= time || at == NONE {
        return Ok(speciation.time() > time);
    }
    // The meetings whose partners are in question; `at` runs through those of the last one's.
    let (mut open, mut depth) = ([root; DEEPEST], 0);
    loop {
        *visits += 1;
        if *visits > MOST_VISITS {
            return Err(TooTangled);
        }
        if at == NONE {
            // The last partner is alive, so the one before it is dead, and that one's meeting is void.
            if depth < 2 {
                return Ok(depth == 0);
            }
            depth -= 2;
            at = meetings.meeting(open[(depth + 1) % DEEPEST]).next;
            time = meetings.meeting(open[depth % DEEPEST]).when.time();
            continue;
        }
        let meeting = meetings.meeting(at);
        if meeting.when.time() <= time {
            let (speciation, first) = meetings.of(meeting.partner);
            if speciation.time() > meeting.when.time() {
                depth += 1;
                *open.get_mut(depth).ok_or(TooTangled)? = at;
                (at, time) = (first, meeting.when.time());
                continue;
            }
        }
        at = meeting.next;
    }
}
