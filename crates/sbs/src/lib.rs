//! Spike-by-Spike (SbS) convolutional networks, on the GPU and the CPU.
//!
//! - [`Classifier`] and [`Trainer`] run a whole [`Network`].
//! - [`Engine`] runs one operation on borrowed host or device tensors: the h-update with given
//!   spikes, or one [`Layer`]'s forward or backward pass.
//! - [`formats`] reads and writes the files of pytorch-sbs, and IDX.
//!
//! ```
//! use quadriga_sbs::{Architecture, Dataset, Device, Layer, Network, Progress, Settings, Stage, Trainer};
//!
//! // Two layers learn to tell three generated patterns of 8 by 8 pixels apart.
//! let stages = [Layer::spiking(1, 12, 8, 100), Layer::spiking(12, 3, 1, 100)].map(Stage::learning);
//! let network = Network::random(Architecture { crop: 0, stages: stages.into() }, 1)?;
//! let settings = Settings { batch_size: 20, batches_per_update: 1, learning_rate: 0.3, ..Settings::default() };
//! let mut trainer = Trainer::new(&Device::Cpu, &network, &Dataset::patterns(600, 8, 3, 1), None, settings)?;
//! trainer.epoch(Progress::NONE)?;
//! assert!(trainer.epoch(Progress::NONE)?.train_accuracy > 0.9);
//! # Ok::<(), quadriga_sbs::Error>(())
//! ```

mod backend;
mod cost;
mod cpu;
mod cuda;
mod dataset;
mod engine;
mod error;
pub mod formats;
mod layer;
mod network;
mod tensor;
mod train;
mod update;
mod window;

pub use dataset::{Dataset, Images};
pub use engine::Engine;
pub use error::{Error, Result};
pub use layer::{Backward, Cooldown, Draw, Dynamics, Layer, Rule, Spiking};
pub use network::{Architecture, Classifier, Inference, Learning, Network, Predictions, Stage};
pub use quadriga_common::Progress;
pub use quadriga_device::{Device, DeviceChoice};
pub use tensor::{Spikes, Tensor, TensorMut};
pub use train::{Augmentation, Epoch, Loss, Plateau, Settings, Trainer};
pub use update::{MOST_SLOTS, Negative, Start, State, Update};
pub use window::{MOST_ELEMENTS, Window};
