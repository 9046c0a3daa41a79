//! What can go wrong.

use std::path::Path;

use quadriga_common::{Cancelled, FileError};

/// The result of anything in this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a simulation was refused, or failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A setting or a map is out of range, or does not fit another.
    #[error("{key}: {reason}")]
    Invalid {
        /// The configuration key.
        key: String,
        /// What is wrong with it.
        reason: String,
    },
    /// A file cannot be read or written, or is not what it should be.
    #[error(transparent)]
    File(#[from] FileError),
    /// The sample does not fit into memory.
    #[error(
        "sample: {individuals} individuals need {wanted} bytes of {memory} memory, and there are {available}"
    )]
    TooLarge {
        /// Individuals in the sample.
        individuals: u64,
        /// Bytes needed.
        wanted: u64,
        /// Bytes to be had.
        available: u64,
        /// `host` or `GPU`.
        memory: &'static str,
    },
    /// A lineage's jumps never land on habitat, so the run could not end.
    #[error("scenario: a lineage in cell ({x}, {y}) finds no habitat within reach of the dispersal kernel")]
    Stranded {
        /// The cell's column.
        x: u32,
        /// The cell's row.
        y: u32,
    },
    /// Lineages would be left after the longest time that the clock holds.
    #[error(
        "speciation: the rate is too small for the run to end: a lineage would have more than 2^38 events"
    )]
    Endless,
    /// A run that cannot be paused was cancelled.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
    /// A user's [`Sink`](crate::Sink) failed.
    #[error(transparent)]
    Sink(Box<dyn std::error::Error + Send + Sync>),
    /// The GPU failed.
    #[error(transparent)]
    Device(#[from] quadriga_device::Error),
}

impl Error {
    /// Whether the input is at fault, rather than the machine.
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::Invalid { .. } | Self::TooLarge { .. } | Self::Stranded { .. } | Self::Endless => true,
            Self::File(error) => error.is_bad_input(),
            Self::Cancelled(_) | Self::Sink(_) | Self::Device(_) => false,
        }
    }

    pub(crate) fn invalid(key: &str, reason: impl ToString) -> Self {
        Self::Invalid { key: key.to_owned(), reason: reason.to_string() }
    }

    pub(crate) fn input(path: &Path, reason: impl ToString) -> Self {
        FileError::invalid(path, reason.to_string()).into()
    }

    pub(crate) fn output(path: &Path, reason: impl ToString) -> Self {
        FileError::writing(path)(std::io::Error::other(reason.to_string())).into()
    }
}

/// The ranges that settings come in. NaN and the infinities are in none.
#[derive(Clone, Copy)]
pub(crate) enum Range {
    Positive,
    NonNegative,
    Unit,
    PositiveUnit,
}

impl Range {
    pub fn check(self, key: &str, value: f64) -> Result<f64> {
        let (holds, range) = match self {
            Self::Positive => (value > 0.0, "a finite number above 0"),
            Self::NonNegative => (value >= 0.0, "a finite number of at least 0"),
            Self::Unit => ((0.0..=1.0).contains(&value), "in [0, 1]"),
            Self::PositiveUnit => (value > 0.0 && value <= 1.0, "in (0, 1]"),
        };
        // Adding zero turns -0 into 0, whose bits order as times must.
        if holds && value.is_finite() {
            Ok(value + 0.0)
        } else {
            Err(Error::invalid(key, format!("{value} is not {range}")))
        }
    }
}
