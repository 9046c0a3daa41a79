//! The files of pytorch-sbs, and IDX files as they are downloaded.

mod case;
mod config;
mod data;
mod idx;
mod together;
mod weights;

pub use case::Case;
pub use config::Config;
pub use data::{Split, find_split, read_dataset, read_images, read_labels, write_split, write_splits};
pub use weights::{WEIGHTS_FOLDER, find_weights, read_weights, read_weights_or, write_weights};
