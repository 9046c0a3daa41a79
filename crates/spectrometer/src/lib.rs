//! A gated radio spectrometer for the CPU and NVIDIA GPUs.
//!
//! Voltages arrive in heaps that are tagged with the state of a noise diode: gate 0 for off, gate 1
//! for on. Each gate gets its own integrated spectrum. A [`Spectrometer`] takes blocks one by one
//! and hands back [`Record`]s; [`input`] and [`output`] connect it to DADA, SIGPROC and NumPy files
//! and to psrdada's [`ring`]s.
//!
//! ```
//! use quadriga_device::DeviceChoice;
//! use quadriga_spectrometer::{Simulation, Spectrometer};
//!
//! let simulation = Simulation { block_samples: 1 << 16, diode_hz: 1e5, ..Simulation::default() };
//! let mut spectrometer = Spectrometer::new(simulation.config(1024, 64), &DeviceChoice::Auto.open()?)?;
//! let mut powers = Vec::new();
//! let mut keep = |record: quadriga_spectrometer::Record<'_>| {
//!     let mean = |gate| record.spectrum(0, gate).iter().sum::<f32>() / record.counts.samples[gate] as f32;
//!     powers.push([mean(0), mean(1)]);
//!     Ok(())
//! };
//! spectrometer.push(&simulation.block(0)?, &mut keep)?;
//! spectrometer.finish(&mut keep)?;
//! assert!(powers[0][1] > powers[0][0], "the diode adds power");
//! # Ok::<(), quadriga_spectrometer::Error>(())
//! ```

mod config;
mod cpu;
mod cuda;
mod error;
pub mod input;
pub mod output;
mod placement;
mod plan;
mod record;
pub mod ring;
mod run;
mod simulate;
mod stream;
mod vector;

pub use config::{Config, Detection, Fill, Heaps, Layout, MAX_BLOCK_BYTES, MAX_FFT_LENGTH};
pub use error::{Error, Result};
pub use placement::{Placement, WhyCpu};
pub use plan::Totals;
pub use record::{Counts, Levels, Record};
pub use run::{Ending, Pace, run_recording, run_ring};
pub use simulate::{Simulation, Tone};
pub use stream::{Sink, Spectrometer};
