//! The spectrometer against reference cases and an oracle, on every device.

mod cards;
mod faults;
mod headers;
mod oracle;
mod parity;
mod reference;
mod streaming;
mod support;
