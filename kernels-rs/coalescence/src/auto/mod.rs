//! The time-parallel algorithm.
//!
//! Each lineage has a free walk that is a function of the seed, its id and its step. Live lineages
//! in one slot merge into the lowest id. Within a window of time all walks are laid out as stays,
//! overlapping stays give meetings, and each lineage works out alone which meeting ends it.

pub mod kernels;
mod meeting;
mod step;
pub mod sweep;

pub use meeting::{
    LONGEST_CHAIN, LONGEST_WINDOW, Meeting, Meetings, Stamp, Stay, TooTangled, Window, fatal_meeting,
};
pub use step::{Draw, Step, TICK_BITS, Walk};
