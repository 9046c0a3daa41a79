//! What Quadriga's engines share on the host: files that are written whole, errors that name the
//! file, the frame of checkpoints, NumPy arrays (feature `npy`), and progress reports that can
//! cancel.
//!
//! ```
//! use std::io::Write;
//!
//! # let folder = tempfile::tempdir()?;
//! let path = folder.path().join("result.txt");
//! quadriga_common::write_file(&path, |file| writeln!(file, "42"))?;
//! assert_eq!(quadriga_common::read_text(&path, 1024)?, "42\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod memory;
#[cfg(feature = "npy")]
pub mod npy;
mod output;
mod progress;
mod stored;
mod text;

pub use error::FileError;
pub use memory::{host_memory, max_unpacked_bytes, prefer_huge_pages};
pub use output::{OutputFile, check_not_an_input, write_file};
pub use progress::{Cancelled, Progress, Update};
pub use stored::{Checksummed, Stored, StoredFormat};
pub use text::read_text;
