//! Neutral-biodiversity coalescence, on CPUs and GPUs.
//!
//! A [`Model`] is a landscape with a sample. An [`Engine`] traces the sample's lineages back in time
//! until each has speciated or coalesced with another; a seed gives the same species on any device.
//!
//! ```
//! use quadriga_coalescence::{Device, Engine, Model, Options, Parameters, Sampling, Scenario};
//!
//! let model = Model::new(Scenario::NonSpatial { area: (10, 10), deme: 100 }, &Sampling::ALL)?;
//! let outcome = Engine::new(&Device::Cpu)?.run(&model, &Parameters::new(0.01, 7), &Options::default())?;
//! assert_eq!(outcome.species.len(), 10_000);
//! assert!((400..530).contains(&outcome.summary.richness));
//! # Ok::<(), quadriga_coalescence::Error>(())
//! ```

mod checkpoint;
mod community;
pub mod config;
mod cost;
mod cpu;
mod cuda;
mod engine;
mod error;
mod events;
mod genealogy;
mod geo;
mod job;
mod landscape;
mod memory;
mod model;
mod outcome;
mod pace;
pub mod report;
mod sample;
mod scenario;
mod settings;
mod species;
mod state;
mod stored;
pub mod study;

pub use checkpoint::Checkpoint;
pub use community::{AreaPoint, Community, DecayPoint, Diversity, Fragment};
pub use engine::{Control, Engine};
pub use error::{Error, Result};
pub use events::{Event, Interest, Sink};
pub use genealogy::{Genealogy, LineageCount, Timeline};
pub use geo::{Matrix, Raster, Transform};
pub use model::{Cut, Frame, Model, Partition};
pub use outcome::{Outcome, Summary};
pub use quadriga_common::Progress;
pub use quadriga_device::{Device, DeviceChoice};
pub use sample::{Lineage, MOST_INDIVIDUALS, Sampling};
pub use scenario::{Edges, Kernel, Location, MapMode, Noise, Region, Scenario, Slot, Turnover};
pub use settings::{Algorithm, Keep, Options, Parameters, Protracted};
pub use species::{Founder, SpeciesTable};
