//! What can go wrong.

use std::path::{Path, PathBuf};

use bytemuck::Zeroable;
use quadriga_common::host_memory;
use quadriga_common::npy::unravel;

/// The result of an operation of this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// Why an operation failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A tensor's shape does not fit.
    #[error("{tensor} has the shape {actual:?}, but needs {expected}")]
    Shape {
        /// Its name.
        tensor: &'static str,
        /// What would fit.
        expected: String,
        /// What it has.
        actual: Vec<usize>,
    },
    /// An element of a tensor is out of range.
    #[error("{tensor}{index:?} {cause}")]
    Element {
        /// The tensor's name.
        tensor: &'static str,
        /// The first such element.
        index: Vec<usize>,
        /// What is wrong with it.
        cause: String,
    },
    /// A setting, or a field of a file, cannot be used.
    #[error("{name}: {cause}")]
    Setting {
        /// Its name.
        name: String,
        /// What is wrong with it.
        cause: String,
    },
    /// Something is wrong with one layer of a network.
    #[error("layer {layer}: {error}")]
    InLayer {
        /// Its number, which counts pooling layers too.
        layer: usize,
        /// What is wrong.
        error: Box<Error>,
    },
    /// Something is wrong with what a file holds.
    #[error("{}: {error}", path.display())]
    InFile {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong.
        error: Box<Error>,
    },
    /// A file cannot be read or written.
    #[error(transparent)]
    File(#[from] quadriga_common::FileError),
    /// The host has too little memory.
    #[error("out of memory: {bytes} bytes wanted")]
    OutOfMemory {
        /// What was asked for.
        bytes: usize,
    },
    /// The GPU failed.
    #[error(transparent)]
    Device(#[from] quadriga_device::Error),
    /// The progress callback asked to stop.
    #[error(transparent)]
    Cancelled(#[from] quadriga_common::Cancelled),
}

impl Error {
    /// Whether the cause lies in what the caller gave, and not in the run.
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::Shape { .. } | Self::Element { .. } | Self::Setting { .. } => true,
            Self::InLayer { error, .. } | Self::InFile { error, .. } => error.is_bad_input(),
            Self::File(error) => error.is_bad_input(),
            Self::OutOfMemory { .. } | Self::Device(_) | Self::Cancelled(_) => false,
        }
    }

    /// Names the file that bad input came from, unless the error already has one.
    #[must_use]
    pub fn in_file(self, path: &Path) -> Self {
        if !self.is_bad_input() || matches!(self, Self::InFile { .. } | Self::File(_)) {
            return self;
        }
        Self::InFile { path: path.to_owned(), error: Box::new(self) }
    }

    pub(crate) fn in_layer(self, layer: usize) -> Self {
        Self::InLayer { layer, error: Box::new(self) }
    }

    pub(crate) fn shape(tensor: &'static str, expected: String, actual: &[usize]) -> Self {
        Self::Shape { tensor, expected, actual: actual.to_vec() }
    }

    pub(crate) fn setting(name: impl Into<String>, cause: impl ToString) -> Self {
        Self::Setting { name: name.into(), cause: cause.to_string() }
    }

    /// For the element at `flat` in row-major order. A vector need not give its shape.
    pub(crate) fn element(
        tensor: &'static str,
        shape: &[usize],
        flat: usize,
        cause: impl Into<String>,
    ) -> Self {
        let index = if shape.is_empty() { vec![flat] } else { unravel(flat, shape) };
        Self::Element { tensor, index, cause: cause.into() }
    }
}

/// `len` zeros, or an error where a failed allocation would end the process.
pub(crate) fn zeros<T: Zeroable>(len: usize) -> Result<Vec<T>> {
    let bytes = len.saturating_mul(size_of::<T>());
    // The system may promise more than it has.
    let fits = bytes < 1 << 28 || bytes as u64 <= host_memory();
    fits.then(|| bytemuck::try_zeroed_vec(len).ok()).flatten().ok_or(Error::OutOfMemory { bytes })
}

/// Fails unless a setting lies in its range.
pub(crate) fn in_range<T: PartialOrd + std::fmt::Debug>(
    name: &str,
    value: T,
    range: std::ops::RangeInclusive<T>,
) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(Error::setting(name, format!("{value:?} is outside {:?} to {:?}", range.start(), range.end())))
}
