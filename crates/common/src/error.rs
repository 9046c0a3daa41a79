//! Errors that name their file.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

/// A file could not be read, understood or written.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum FileError {
    /// An input could not be opened or read.
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    /// An input is not what it should be.
    #[error("{}: {reason}", path.display())]
    Invalid { path: PathBuf, reason: String },
    /// An output could not be made or written.
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
}

impl FileError {
    /// For `map_err` on a read of `path`.
    pub fn reading(path: &Path) -> impl Fn(io::Error) -> Self + Copy {
        move |cause| Self::Read { path: path.to_owned(), cause }
    }

    /// For `map_err` on a write to `path`.
    pub fn writing(path: &Path) -> impl Fn(io::Error) -> Self + Copy {
        move |cause| Self::Write { path: path.to_owned(), cause }
    }

    /// `path` holds something wrong. `reason` names the field and the cause.
    pub fn invalid(path: &Path, reason: impl Display) -> Self {
        Self::Invalid { path: path.to_owned(), reason: reason.to_string() }
    }

    /// Whether the user's input is at fault, as opposed to a failure while running. An output
    /// whose name cannot be used is bad input; a full disk is not.
    pub fn is_bad_input(&self) -> bool {
        use io::ErrorKind::*;
        let Self::Write { cause, .. } = self else { return true };
        matches!(
            cause.kind(),
            NotFound
                | NotADirectory
                | IsADirectory
                | AlreadyExists
                | InvalidFilename
                | PermissionDenied
                | ReadOnlyFilesystem
        )
    }
}
