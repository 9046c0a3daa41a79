//! The independent algorithm, bit for bit as rustcoalescence runs it on a CPU.
//!
//! All randomness is a function of the seed, the slot and the time bin, so lineages that share a
//! slot share their future without knowing of each other.

mod hash;
pub mod kernels;
mod step;
mod stream;

pub use hash::{key, mix, output};
pub use step::{Clock, Event, SPECIATED, TABULATED, Turn, Walk};
pub(crate) use stream::round_polar;
