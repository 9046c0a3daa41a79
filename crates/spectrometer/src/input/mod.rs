//! DADA headers, recordings and live rings, and the settings and axes that follow from them.

mod axes;
mod header;
mod live;
mod options;
mod pipe;
mod recording;

pub use axes::{Band, Clock};
pub use header::{Header, MAX_HEADER_BYTES};
pub use live::LiveRing;
pub use options::Options;
pub use recording::Recording;
