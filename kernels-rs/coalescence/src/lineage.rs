//! Records that both algorithms keep.
//!
//! A time is a `u64` that orders like the time itself: ticks for `auto`, and the bits of an `f64`
//! for `independent`.

use bytemuck::{Pod, Zeroable};

use crate::raster::Reach;

/// A lineage that has not ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Lineage {
    /// Its slot, packed as [`crate::world`] describes.
    pub place: u64,
    /// When it had its last event.
    pub time: u64,
    /// Events so far (`auto`), or the time bin in which to seek the next (`independent`).
    pub step: u64,
    /// The first individual of the sample that descends from it.
    pub id: u32,
    /// Its replicate within the batch.
    pub run: u32,
}

/// How a lineage ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Ending {
    /// When it speciated or merged; zero while it lives.
    pub time: u64,
    /// Its events until then (`auto`), or the place where it speciated (`independent`).
    pub own: u64,
    /// Its parent's events until then (`auto`).
    pub parent: u64,
}

/// What a replicate has added up to so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Tally {
    /// Speciations.
    pub species: u64,
    /// Events simulated.
    pub steps: u64,
    /// The latest time at which a lineage ended.
    pub last: u64,
}

impl Tally {
    /// What the end of a lineage adds under `auto`.
    #[inline(always)]
    pub fn of_ending(is_speciation: bool, ending: &Ending) -> Self {
        Self { species: is_speciation.into(), steps: ending.own, last: ending.time }
    }

    /// Both tallies together.
    #[inline(always)]
    pub fn join(self, other: Self) -> Self {
        Self {
            species: self.species + other.species,
            steps: self.steps + other.steps,
            last: self.last.max(other.last),
        }
    }
}

/// The parameters that may differ between the replicates of a batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Rates {
    /// The key of the random numbers.
    pub key: u64,
    /// An event is a speciation if its random bits are below this.
    pub speciation: u64,
    /// No speciation happens before this time.
    pub earliest: u64,
    /// Every event from this time on is a speciation.
    pub latest: u64,
    /// The kernel's sigma, or Clark's u.
    pub spread: f64,
    /// The chance that a dispersal on noise stays where it is.
    pub stay: f64,
    /// The chance that a simulated event is a speciation (`auto`).
    pub chance: f64,
    /// The square of the shortest jump that is simulated (`auto`).
    pub floor: f32,
    /// The factor in the square of a jump (`auto`).
    pub scale: f32,
    /// The share of all events that is simulated (`auto`).
    pub simulated: f32,
    /// An event that is no speciation goes nowhere if the high half of its bits is below this (`auto`).
    pub idle: u32,
    /// The mean time between events of the last lineage, in mean gaps, or 0 if it is followed to its end (`auto`).
    pub lone_gap: f64,
    /// How far jumps on a raster go.
    pub reach: Reach,
}

impl Rates {
    /// Whether an event at `time` is a speciation, given what its random bits say.
    #[inline(always)]
    pub fn speciates(&self, time: u64, by_chance: bool) -> bool {
        (by_chance || time >= self.latest) && time >= self.earliest
    }
}
