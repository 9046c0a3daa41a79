//! The engines' errors as Python's built-in exceptions.

use std::fmt::Display;

use pyo3::exceptions::{PyMemoryError, PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use quadriga_common::{Cancelled, FileError, host_memory};
use quadriga_spectrometer::ring;

pub type Result<T> = std::result::Result<T, Error>;

pub struct Error(PyErr);

impl Error {
    pub fn value(message: impl Display) -> Self {
        Self::new(message, true)
    }

    pub fn new(message: impl Display, is_bad_input: bool) -> Self {
        let raise = if is_bad_input { PyValueError::new_err::<String> } else { PyRuntimeError::new_err };
        Self(raise(message.to_string()))
    }

    /// With a line for its traceback, from Python 3.11 on.
    pub fn noted(self, py: Python<'_>, note: String) -> Self {
        _ = self.0.value(py).call_method1("add_note", (note,));
        self
    }

    fn memory(message: impl Display) -> Self {
        Self(PyMemoryError::new_err(message.to_string()))
    }
}

/// Refuses a result of this shape that the host cannot hold: a failed allocation ends the process.
pub fn check_room(what: &str, shape: &[usize], element_bytes: usize) -> Result<()> {
    let bytes = shape.iter().fold(element_bytes as f64, |bytes, &side| bytes * side as f64);
    if bytes > host_memory() as f64 || Vec::<u8>::new().try_reserve_exact(bytes as usize).is_err() {
        let needed = bytes / 1e9;
        return Err(Error::memory(format_args!("{what} of the shape {shape:?} would need {needed:.1} GB")));
    }
    Ok(())
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        error.0
    }
}

impl From<PyErr> for Error {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<Cancelled> for Error {
    fn from(error: Cancelled) -> Self {
        Self::new(error, false)
    }
}

impl From<FileError> for Error {
    fn from(error: FileError) -> Self {
        match &error {
            FileError::Invalid { .. } => Self::value(error),
            // Python chooses the subclass, such as FileNotFoundError, by the number.
            FileError::Read { cause, .. } | FileError::Write { cause, .. } => match cause.raw_os_error() {
                Some(number) => Self(PyOSError::new_err((number, error.to_string()))),
                None => Self(std::io::Error::new(cause.kind(), error.to_string()).into()),
            },
        }
    }
}

impl From<quadriga_device::Error> for Error {
    fn from(error: quadriga_device::Error) -> Self {
        use quadriga_device::Error::{Misaligned, NotOnThisGpu, OutOfMemory, UnknownDevice};
        match error {
            OutOfMemory { .. } => Self::memory(error),
            UnknownDevice(_) | NotOnThisGpu(_) | Misaligned { .. } => Self::value(error),
            _ => Self::new(error, false),
        }
    }
}

impl From<ring::Error> for Error {
    fn from(error: ring::Error) -> Self {
        Self::new(&error, error.is_bad_input())
    }
}

macro_rules! engine_errors {
    ($($engine:ident: $($special:ident => $raise:expr),*;)*) => {$(
        impl From<$engine::Error> for Error {
            fn from(error: $engine::Error) -> Self {
                match error {
                    $engine::Error::File(error) => error.into(),
                    $engine::Error::Device(error) => error.into(),
                    $($engine::Error::$special { .. } => Self($raise(error.to_string())),)*
                    _ => Self::new(&error, error.is_bad_input()),
                }
            }
        }
    )*};
}

engine_errors! {
    quadriga_snn: TooLargeForGpu => PyMemoryError::new_err;
    quadriga_sbs: OutOfMemory => PyMemoryError::new_err;
    quadriga_spectrometer: Unfinished => PyOSError::new_err;
    quadriga_coalescence: TooLarge => PyMemoryError::new_err;
}
