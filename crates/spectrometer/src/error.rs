//! What can go wrong.

use std::fmt::Display;
use std::io;
use std::path::Path;

use quadriga_common::{Cancelled, FileError, host_memory};

/// The result of anything in this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a spectrometer could not start or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The settings do not hold together, or do not fit the data.
    #[error("{0}")]
    Settings(String),
    /// A file could not be read, understood or written.
    #[error(transparent)]
    File(#[from] FileError),
    /// An output could not be finished, but its records are safe.
    #[error("{cause}; {kept}")]
    Unfinished {
        /// What went wrong.
        cause: FileError,
        /// Where the records are.
        kept: String,
    },
    /// A ring could not be opened, read or written.
    #[error(transparent)]
    Ring(#[from] crate::ring::Error),
    /// The GPU failed.
    #[error(transparent)]
    Device(#[from] quadriga_device::Error),
    /// Blocks of a kernel gave up waiting for each other.
    #[error("a GPU kernel stalled: some of its blocks never ran")]
    Stalled,
    /// The caller asked to stop.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

impl Error {
    /// Whether the user's input is at fault, as opposed to a failure while running.
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::Settings(_) => true,
            Self::File(error) => error.is_bad_input(),
            Self::Ring(error) => error.is_bad_input(),
            Self::Unfinished { .. } | Self::Device(_) | Self::Stalled | Self::Cancelled(_) => false,
        }
    }

    pub(crate) fn read(name: impl AsRef<Path>, cause: io::Error) -> Self {
        FileError::reading(name.as_ref())(cause).into()
    }

    /// Names the input that settings do not fit.
    pub(crate) fn about(self, name: &Path) -> Self {
        if let Self::Settings(reason) = self { FileError::invalid(name, reason).into() } else { self }
    }
}

/// Refuses what the host's memory cannot hold, since an allocation that fails ends the process.
pub(crate) fn check_memory(what: impl Display, bytes: usize) -> Result<()> {
    // Asking takes longer than a small job.
    if bytes > 1 << 27 && bytes as u64 > host_memory() {
        let reason = format!("{what} needs {bytes} bytes of memory, and there are {}", host_memory());
        return Err(Error::Settings(reason));
    }
    Ok(())
}

/// Returns [`Error::Settings`] with a formatted message unless a condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Settings(format!($($message)+)));
        }
    };
}
pub(crate) use require;
