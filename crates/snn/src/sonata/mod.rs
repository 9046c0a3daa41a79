//! The SONATA folders that KNP saves and loads (feature `sonata`).
//!
//! ```
//! use quadriga_snn::{Connector, Network, sonata};
//!
//! # let scratch = tempfile::tempdir()?;
//! # let folder = scratch.path().join("net");
//! let mut network = Network::new(1);
//! network.add_population("cortex", "blifat", 20).set("potential_decay", 0.9);
//! network.connect("cortex", "cortex", Connector::AllButSelf).set("weight", 0.1);
//! sonata::save(&network, &folder)?;
//! assert_eq!(sonata::load(&folder)?.projections[0].source.len(), 380);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod config;
mod folder;
mod hdf5;
mod read;
mod types;
mod write;

pub use folder::{files, locate};
pub use read::load;
pub use write::{losses, save, save_lossy};
