//! The engines' errors as Python's built-in exceptions.

use std::fmt::Display;

use pyo3::exceptions::{PyMemoryError, PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use quadriga_common::{Cancelled, FileError};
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

    fn memory(message: impl Display) -> Self {
        Self(PyMemoryError::new_err(message.to_string()))
    }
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
    ($($engine:ident $($too_large:ident)?),*) => {$(
        impl From<$engine::Error> for Error {
            fn from(error: $engine::Error) -> Self {
                match error {
                    $engine::Error::File(error) => error.into(),
                    $engine::Error::Device(error) => error.into(),
                    $($engine::Error::$too_large { .. } => Self::memory(error),)?
                    _ => Self::new(&error, error.is_bad_input()),
                }
            }
        }
    )*};
}

engine_errors!(quadriga_snn, quadriga_sbs OutOfMemory, quadriga_spectrometer, quadriga_coalescence TooLarge);
