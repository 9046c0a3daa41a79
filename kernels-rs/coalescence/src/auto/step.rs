//! The free walk of a lineage.

use simt::math::{fma, mul_hi_u64, round_to_i32, sqrt, trunc_to_u32};
use simt::rng::{direction, exponential, philox, uniform};

use super::meeting::{Stamp, Stay, Window};
use crate::NONE;
use crate::lineage::{Ending, Lineage, Rates};
use crate::world::{MIXED, Pool, Shape, Source, Tables, World};

/// The mean time between a lineage's events, at the greatest turnover, is 2 to this many ticks.
pub const TICK_BITS: u32 = 24;
const TICKS: f32 = (1u32 << TICK_BITS) as f32;

/// Blocks of random numbers, beside those that a step counts up from 0.
const TIE_BLOCK: u32 = u32::MAX;
const RETIREMENT_BLOCK: u32 = u32::MAX - 1;

#[inline(always)]
fn block(key: u64, id: u32, step: u64, block: u32) -> [u32; 4] {
    philox(key, [id, step as u32, (step >> 32) as u32, block])
}

#[inline(always)]
fn join(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// The first random numbers of a step. Free of branches, so that a CPU computes many at once.
#[derive(Clone, Copy, Debug, Default)]
pub struct Draw {
    /// Exponential: the time until the event, in mean gaps.
    pub gap: f32,
    /// The high half of the bits that decide on speciation.
    pub speciation: u32,
    /// The first bits of the dispersal.
    pub bits: [u32; 2],
    /// The same bits as an exponential number, a cosine and a sine.
    pub polar: [f32; 3],
}

impl Draw {
    /// The numbers of step `step` of lineage `id`.
    #[inline(always)]
    pub fn new(key: u64, id: u32, step: u64) -> Self {
        let [gap, speciation, low, high] = block(key, id, step, 0);
        Self { gap: exponential(gap), speciation, bits: [low, high], polar: polar(low, high) }
    }

    /// The gap in ticks, at the greatest turnover.
    #[inline(always)]
    pub fn ticks(&self) -> u64 {
        u64::from(trunc_to_u32(self.gap * TICKS) + 1)
    }
}

#[inline(always)]
fn polar(radius: u32, angle: u32) -> [f32; 3] {
    let (cos, sin) = direction(angle);
    [exponential(radius), cos, sin]
}

/// All the random numbers of a step's dispersal: those of its [`Draw`], then further blocks.
pub(super) struct Supply<'a> {
    draw: &'a Draw,
    key: u64,
    id: u32,
    step: u64,
    drawn: u32,
    spare: u64,
}

impl<'a> Supply<'a> {
    #[inline(always)]
    pub fn new(draw: &'a Draw, key: u64, id: u32, step: u64) -> Self {
        Self { draw, key, id, step, drawn: 0, spare: join(draw.bits[0], draw.bits[1]) }
    }
}

impl Source for Supply<'_> {
    const PATIENCE: u32 = 256;

    #[inline(always)]
    fn bits(&mut self) -> u64 {
        self.drawn += 1;
        if self.drawn % 2 == 1 {
            return self.spare;
        }
        let [a, b, c, d] = block(self.key, self.id, self.step, self.drawn / 2);
        self.spare = join(c, d);
        join(a, b)
    }

    #[inline(always)]
    fn slot(&mut self, pool: &Pool) -> u64 {
        mul_hi_u64(self.bits(), pool.slots())
    }

    #[inline(always)]
    fn jump(&mut self, shape: &Shape, rates: &Rates) -> (u32, u32) {
        let (is_first, bits) = (self.drawn == 0, self.bits());
        let [exponent, cos, sin] =
            if is_first { self.draw.polar } else { polar(bits as u32, (bits >> 32) as u32) };
        let growth = if shape.inverse_tail == 0.0 {
            exponent
        } else {
            libm::expm1f(exponent * shape.inverse_tail as f32)
        };
        let distance = sqrt(fma(rates.scale, growth, rates.floor));
        if distance < (1 << 20) as f32 {
            return (round_to_i32(distance * cos) as u32, round_to_i32(distance * sin) as u32);
        }
        // Single precision no longer tells cells apart, so fresh bits stand in for those it lacks.
        let (distance, bits) = (distance.min((1u64 << 54) as f32), self.bits());
        let width = (distance * (1.0 / (1 << 23) as f32)) as i64;
        let blurred = |along: f32, word: u32| {
            ((distance * along) as i64 + ((i64::from(word as i32) * width) >> 31)) as u32
        };
        (blurred(cos, bits as u32), blurred(sin, (bits >> 32) as u32))
    }
}

/// How a stay ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// The lineage moved on.
    Moved,
    /// It outlasts the window.
    Waiting,
    /// The lineage speciated.
    Speciated(Stamp),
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
}

impl<T: Tables, const FAMILY: u32> Walk<'_, T, FAMILY> {
    /// The lineage's present stay, and the event that ends it, applied if it falls in the window.
    ///
    /// `index` is the lineage's position among the live ones, and `first_step` its step when the window began.
    #[inline(always)]
    pub fn step(
        &self,
        window: &Window,
        lineage: &mut Lineage,
        index: u32,
        first_step: u64,
        draw: &Draw,
    ) -> (Stay, Step) {
        let gap = match self.world.own_turnover::<FAMILY>(self.tables, lineage.place) {
            Some(turnover) => {
                (f64::from(draw.gap * TICKS) * (self.world.turnover / turnover)).min((1u64 << 62) as f64)
                    as u64
                    + 1
            }
            None => draw.ticks(),
        };
        let (mut due, steps) = (lineage.time + gap, (lineage.step - first_step) as u32);
        if due > self.rates.latest && self.rates.simulated < 1.0 {
            // From then on the skipped events are speciations too, so the wait is that much shorter.
            let forced = self.rates.latest.max(lineage.time);
            due = forced + 1 + ((due - forced - 1) as f32 * self.rates.simulated) as u64;
        }
        let from = Stamp::new(lineage.time.saturating_sub(window.start), steps);
        let stay = Stay {
            place: lineage.place,
            from,
            to: due.min(window.end) - window.start,
            lineage: index,
            next: NONE,
        };
        if due >= window.end {
            return (stay, Step::Waiting);
        }
        if self.rates.speciates(due, self.draws_speciation(lineage, draw))
            && self.world.allows_speciation::<FAMILY>(lineage.place)
        {
            return (stay, Step::Speciated(Stamp::new(stay.to, steps + 1)));
        }
        let Some(place) = self.disperse(lineage.place, lineage.id, lineage.step, draw) else {
            return (stay, Step::Stranded);
        };
        (lineage.place, lineage.time, lineage.step) = (place, due, lineage.step + 1);
        (stay, Step::Moved)
    }

    /// Where step `step` of lineage `id` leads from `place`.
    #[inline(always)]
    pub fn disperse(&self, place: u64, id: u32, step: u64, draw: &Draw) -> Option<u64> {
        if FAMILY != MIXED && draw.speciation < self.rates.idle {
            return Some(place);
        }
        self.world.disperse::<FAMILY, _>(
            self.tables,
            self.rates,
            place,
            &mut Supply::new(draw, self.rates.key, id, step),
        )
    }

    #[inline(always)]
    fn draws_speciation(&self, lineage: &Lineage, draw: &Draw) -> bool {
        let threshold = (self.rates.speciation >> 32) as u32;
        if draw.speciation != threshold {
            return draw.speciation < threshold;
        }
        block(self.rates.key, lineage.id, lineage.step, TIE_BLOCK)[0] <= self.rates.speciation as u32
    }
}

impl Rates {
    /// The speciation of a lineage that has nobody left to meet at time `now`, drawn in one go.
    #[inline(always)]
    pub fn retire(&self, world: &World, lineage: &Lineage, now: u64) -> Ending {
        let [wait, forced, low, high] = block(self.key, lineage.id, lineage.step, RETIREMENT_BLOCK);
        let after = |time: u64, word: u32, gaps: f64| {
            time.saturating_add((f64::from(exponential(word) * TICKS) * gaps * self.lone_gap) as u64)
        };
        let arrival =
            if lineage.place < world.local.slots() { after(now, low, 1.0 / world.migration) } else { now };
        let by_chance = after(arrival.max(self.earliest), wait, 1.0 / self.chance);
        let time = by_chance.min(after(arrival.max(self.latest), forced, self.simulated.into()));
        let dispersals = (time - now) as f64 / (f64::from(TICKS) * self.lone_gap) * (1.0 - self.chance)
            + f64::from(uniform(high));
        Ending { time, own: lineage.step + dispersals as u64 + 1, parent: 0 }
    }
}
