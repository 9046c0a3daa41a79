//! Drives the `quadriga` program as a user would.
#![cfg_attr(
    not(all(feature = "snn", feature = "sbs", feature = "spectrometer", feature = "coalescence")),
    allow(dead_code)
)]

mod program;
mod whole;

#[cfg(feature = "coalescence")]
mod coalescence;
#[cfg(all(feature = "spectrometer", target_os = "linux"))]
mod ring;
#[cfg(feature = "sbs")]
mod sbs;
#[cfg(feature = "snn")]
mod snn;
#[cfg(feature = "snn")]
mod sonata;
#[cfg(feature = "spectrometer")]
mod spectrometer;
