//! What can go wrong.

use std::fmt::Display;
use std::path::{Path, PathBuf};

/// The result of anything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What can go wrong.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Something in a network, or an argument, is wrong.
    #[error("{place}: {cause}")]
    Invalid {
        /// Where, as in `projection "e_to_i", field "delay"`.
        place: String,
        /// What is wrong there.
        cause: String,
    },
    /// A file cannot be read, or holds something wrong.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// A file cannot be written.
    #[error("cannot write {}: {cause}", path.display())]
    Write {
        /// The file.
        path: PathBuf,
        /// Why not.
        cause: String,
    },
}

impl Error {
    /// Whether the fault is in what was given, as opposed to a failure while running.
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Self::Invalid { .. } | Self::File { .. })
    }

    pub(crate) fn invalid(place: impl Display, cause: impl Display) -> Self {
        Self::Invalid { place: place.to_string(), cause: cause.to_string() }
    }

    pub(crate) fn file(path: &Path, cause: impl Display) -> Self {
        Self::File { path: path.into(), cause: cause.to_string() }
    }

    pub(crate) fn write(path: &Path, cause: impl Display) -> Self {
        Self::Write { path: path.into(), cause: cause.to_string() }
    }
}

/// Returns [`Error::Invalid`] at `$place`, with a formatted cause, unless `$holds`.
macro_rules! ensure {
    ($holds:expr, $place:expr, $($cause:tt)+) => {
        match $holds {
            true => {}
            false => return Err($crate::Error::invalid($place, format_args!($($cause)+))),
        }
    };
}
pub(crate) use ensure;
