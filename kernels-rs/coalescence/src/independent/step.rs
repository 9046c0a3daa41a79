//! From one event of a lineage to the next.

use bytemuck::{Pod, Zeroable};
use simt::math::sqrt_f64;
use simt::rng::uniform_f64;

use super::hash::{output, prime, slot_hash};
use super::stream::Stream;
use crate::lineage::{Lineage, Rates};
use crate::world::{Source, Tables, World};

const PHI: u64 = 0x9e37_79b9_7f4a_7c15;

/// The `step` of a lineage whose last event was its speciation.
pub const SPECIATED: u64 = u64::MAX;
/// Counts of events in a bin below this come from a table.
pub const TABULATED: usize = 8;

/// How time is cut into bins.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Clock {
    /// The length of a bin.
    pub delta_t: f64,
    /// The mean count of a slot's events in a bin, at the greatest turnover.
    pub mean: f64,
    /// The chance of none.
    pub none: f64,
    /// A bin has more than `j` events if 53 random bits exceed entry `j`.
    pub thresholds: [u64; TABULATED],
}

impl Clock {
    /// Bins of length `delta_t` for slots that die at rate `turnover`.
    pub fn new(delta_t: f64, turnover: f64) -> Self {
        let mean = turnover * delta_t;
        let none = libm::exp(-mean);
        let (mut term, mut sum, mut count) = (none, none, 0.0);
        let thresholds = [(); TABULATED].map(|()| {
            let threshold =
                if term > 0.0 || none == 0.0 { (sum * (1u64 << 53) as f64) as u64 } else { u64::MAX };
            count += 1.0;
            term *= mean / count;
            sum += term;
            threshold
        });
        Self { delta_t, mean, none, thresholds }
    }

    /// The time that random bits give in a bin.
    #[inline(always)]
    pub fn time(&self, bin: u64, bits: u64) -> u64 {
        ((bin as f64 + uniform_f64(bits)) * self.delta_t).to_bits()
    }
}

/// An event of one lineage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Event {
    /// The bits of its time.
    pub time: u64,
    /// Where it happened.
    pub origin: u64,
    /// Where the lineage went; the origin at a speciation.
    pub target: u64,
    /// The bits of the time of the lineage's event before.
    pub prior: u64,
    /// The lineage.
    pub id: u32,
    /// 1 for a speciation, 0 for a dispersal.
    pub speciation: u32,
}

/// What came of looking through one bin.
pub enum Turn {
    /// It holds no further event; the lineage has moved on to the next bin.
    Empty,
    /// The next event is not before the level.
    Waiting,
    /// The lineage had this event.
    Event(Event),
    /// The lineage found no habitat to disperse to.
    Stranded,
}

/// All that a lineage's steps depend on.
#[derive(Clone, Copy)]
pub struct Walk<'a, T, const FAMILY: u32> {
    /// The landscape.
    pub world: &'a World,
    /// Its arrays.
    pub tables: T,
    /// The replicate.
    pub rates: &'a Rates,
    /// The time bins.
    pub clock: &'a Clock,
    /// The bits of the time before which events happen.
    pub level: u64,
}

impl<T: Tables, const FAMILY: u32> Walk<'_, T, FAMILY> {
    /// Looks through the lineage's present bin, and applies the next event in it.
    #[inline(always)]
    pub fn turn(&self, lineage: &mut Lineage) -> Turn {
        if self.is_past_level(lineage.step) {
            return Turn::Waiting;
        }
        let slot = slot_hash(self.rates.key, lineage.place);
        let mut stream = Stream { state: prime(slot, lineage.step), drawn: 0 };
        let (mut time, mut index) = (u64::MAX, 0);
        for j in 0..self.count(lineage.place, &mut stream) {
            let candidate = self.clock.time(lineage.step, stream.bits());
            if candidate > lineage.time && candidate < time {
                (time, index) = (candidate, j);
            }
        }
        if time == u64::MAX {
            lineage.step += 1;
            return Turn::Empty;
        }
        if time >= self.level {
            return Turn::Waiting;
        }
        let (by_chance, mut stream) = self.open(slot, lineage.step, index);
        if self.speciates(lineage.place, time, by_chance) {
            return Turn::Event(apply(lineage, time, None));
        }
        match self.world.disperse::<FAMILY, _>(self.tables, self.rates, lineage.place, &mut stream) {
            Some(target) => Turn::Event(apply(lineage, time, Some(target))),
            None => Turn::Stranded,
        }
    }

    /// Whether a bin starts at the level or later.
    #[inline(always)]
    pub(super) fn is_past_level(&self, bin: u64) -> bool {
        (bin as f64 * self.clock.delta_t).to_bits() >= self.level
    }

    #[inline(always)]
    pub(super) fn speciates(&self, place: u64, time: u64, by_chance: bool) -> bool {
        self.rates.speciates(time, by_chance) && self.world.allows_speciation::<FAMILY>(place)
    }

    /// Whether event `index` of a bin draws a speciation, and the stream for its dispersal.
    #[inline(always)]
    pub(super) fn open(&self, slot: u64, bin: u64, index: u32) -> (bool, Stream) {
        let state = prime(slot, bin.wrapping_add(PHI.wrapping_mul(u64::from(index) + 1)));
        (output(state, 1) >> 11 < self.rates.speciation, Stream { state, drawn: 1 })
    }

    /// The number of events in the bin whose stream this is.
    #[inline(always)]
    fn count(&self, place: u64, stream: &mut Stream) -> u32 {
        let bits = output(stream.state, 1);
        let (mean, none) = match self.world.own_turnover::<FAMILY>(self.tables, place) {
            Some(turnover) => (turnover * self.clock.delta_t, libm::exp(-turnover * self.clock.delta_t)),
            None if bits >> 11 > self.clock.thresholds[TABULATED - 1] || self.clock.none == 0.0 => {
                (self.clock.mean, self.clock.none)
            }
            None => {
                stream.drawn = 1;
                return self
                    .clock
                    .thresholds
                    .iter()
                    .map(|&threshold| u32::from(bits >> 11 > threshold))
                    .sum();
            }
        };
        if none == 0.0 {
            return (stream.normal() * sqrt_f64(mean) + mean) as u32;
        }
        stream.drawn = 1;
        let (mut count, mut term, mut sum) = (0, none, none);
        while uniform_f64(bits) > sum && term > 0.0 {
            count += 1;
            term *= mean / f64::from(count);
            sum += term;
        }
        count
    }
}

/// Moves a lineage to `target` at `time`, or ends it there.
#[inline(always)]
pub(super) fn apply(lineage: &mut Lineage, time: u64, target: Option<u64>) -> Event {
    let (origin, prior) = (lineage.place, lineage.time);
    (lineage.place, lineage.time) = (target.unwrap_or(origin), time);
    if target.is_none() {
        lineage.step = SPECIATED;
    }
    Event { time, origin, target: lineage.place, prior, id: lineage.id, speciation: target.is_none().into() }
}
