//! Why a command ended badly, and so its exit status.

use std::fmt::{self, Display};
use std::path::Path;

use quadriga_common::{Cancelled, FileError};

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Debug)]
pub struct Failure {
    message: String,
    is_bad_input: bool,
}

impl Failure {
    pub fn new(message: impl Display, is_bad_input: bool) -> Self {
        Self { message: message.to_string(), is_bad_input }
    }

    pub fn bad_input(message: impl Display) -> Self {
        Self::new(message, true)
    }

    pub fn running(message: impl Display) -> Self {
        Self::new(message, false)
    }

    /// Names the file that bad input came from, for errors of code that never saw the file.
    pub fn in_file(self, path: &Path) -> Self {
        if self.is_bad_input {
            Self::bad_input(format!("{}: {}", path.display(), self.message))
        } else {
            self
        }
    }

    pub fn status(&self) -> u8 {
        if self.is_bad_input { 2 } else { 1 }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<FileError> for Failure {
    fn from(error: FileError) -> Self {
        Self::new(&error, error.is_bad_input())
    }
}

impl From<quadriga_device::Error> for Failure {
    fn from(error: quadriga_device::Error) -> Self {
        Self::running(error)
    }
}

impl From<Cancelled> for Failure {
    fn from(error: Cancelled) -> Self {
        Self::running(error)
    }
}
