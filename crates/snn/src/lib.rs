//! Spiking neural networks with plasticity, on the CPU and the GPU.
//!
//! Describe a [`Network`] with its builder methods or a JSON file, build a [`Simulation`] of it on
//! a device, run that, and read its [`Recording`]. A seed gives the same spikes and weights on every
//! device and at any number of threads.
//!
//! ```
//! use quadriga_snn::{Connector, Device, Network, Simulation};
//!
//! let mut network = Network::new(1);
//! network.add_population("cortex", "lif_delta", 500);
//! network.add_poisson_drive("cortex", 12_000.0, 0.1);
//! network.connect("cortex", "cortex", Connector::FixedInDegree(50)).set("weight", -0.2).set("delay", 15);
//!
//! let mut simulation = Simulation::new(network, &Device::Cpu)?;
//! simulation.run(2000)?;
//! assert!((10.0..30.0).contains(&simulation.recording().rate("cortex")?));
//! # Ok::<(), quadriga_snn::Error>(())
//! ```

pub mod benchmarks;
mod cpu;
mod cuda;
mod engine;
mod error;
mod estimate;
mod export;
pub mod network;
mod packed;
mod plan;
mod recording;
mod simulation;
#[cfg(feature = "sonata")]
pub mod sonata;
mod verify;

pub use error::{Error, Result};
pub use network::resolve::Pairs;
pub use network::{
    Column, Connector, Distribution, HandlerKind, Network, OutputType, Rule, Semantics, Values,
};
pub use quadriga_common::Progress;
pub use quadriga_device::{Device, DeviceChoice};
pub use recording::{Recording, Spikes, Trace};
pub use simulation::{Checkpoint, Simulation, Summary};
pub use verify::Comparison;
