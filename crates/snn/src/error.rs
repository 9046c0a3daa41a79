//! What can go wrong.

use std::fmt::Display;
use std::path::Path;

use quadriga_common::{Cancelled, FileError};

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
    /// A file cannot be read or written, or holds something wrong.
    #[error(transparent)]
    File(#[from] FileError),
    /// The GPU failed.
    #[error(transparent)]
    Device(#[from] quadriga_device::Error),
    /// The network needs more memory than the GPU has free.
    #[error(
        "the network: it is too large: it needs {:.3} GB of memory, with {:.3} GB free on {gpu}",
        *needs as f64 * 1e-9, *free as f64 * 1e-9
    )]
    TooLargeForGpu {
        /// The bytes that it needs.
        needs: u64,
        /// The bytes that are free.
        free: u64,
        /// The GPU's name.
        gpu: String,
    },
    /// The blocks of a launch lost each other. The simulation's state is lost with them.
    #[error("the GPU's blocks stopped hearing from each other")]
    Stalled,
    /// Some neuron's state is no longer a finite number.
    #[error("the run diverged: {0}")]
    Diverged(String),
    /// The kept spikes would soon not fit in memory. Nothing is lost: the run can go on once they are taken.
    #[error(
        "stopped at step {0}: the kept spikes would outgrow the memory, so name fewer populations in record.spikes"
    )]
    RecordingFull(u64),
    /// The CPU's threads cannot be started.
    #[error("cannot start threads: {0}")]
    Threads(String),
    /// The progress callback asked to stop.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

impl Error {
    /// Whether the fault is in what was given, as opposed to a failure while running.
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Self::Invalid { .. } | Self::TooLargeForGpu { .. })
            || matches!(self, Self::File(error) if error.is_bad_input())
    }

    /// Whether a GPU had too little memory, so that the CPU may still do the job.
    pub fn is_out_of_gpu_memory(&self) -> bool {
        matches!(self, Self::TooLargeForGpu { .. } | Self::Device(quadriga_device::Error::OutOfMemory { .. }))
    }

    pub(crate) fn invalid(place: impl Display, cause: impl Display) -> Self {
        Self::Invalid { place: place.to_string(), cause: cause.to_string() }
    }

    pub(crate) fn file(path: &Path, cause: impl Display) -> Self {
        FileError::invalid(path, cause).into()
    }

    #[cfg(feature = "sonata")]
    pub(crate) fn write(path: &Path, cause: impl Display) -> Self {
        FileError::writing(path)(std::io::Error::other(cause.to_string())).into()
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

/// An error unless the host has `bytes` of memory: an allocation that fails would end the process.
pub(crate) fn require_host(bytes: f64, place: impl Display) -> Result<()> {
    // Asking the system takes longer than a step.
    const SURELY: f64 = 1e8;
    if bytes <= SURELY {
        return Ok(());
    }
    let (needs, has) = (bytes * 1e-9, quadriga_common::host_memory() as f64 * 1e-9);
    ensure!(
        needs <= has,
        place,
        "it is too large: it needs {needs:.3} GB of memory, with {has:.3} GB on the host"
    );
    Ok(())
}
