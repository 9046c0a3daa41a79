//! The engine against an oracle, exact formulas, its peers, and itself on other devices.

mod cards;
mod cases;
mod community;
mod geotiff;
mod input;
mod laws;
mod oracle;
mod parity;
mod peers;
mod ranks;
mod study;
mod versions;
