//! The native part of a pickle: the line `quadriga pickle, version N`, and a body.
//!
//! Bodies are CBOR with named fields, so a later version may add one that has a default.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

const HEADING: &str = "quadriga pickle, version ";
/// Raised when a body changes in another way. Every earlier one must still be read.
const VERSION: u32 = 1;

pub fn heading() -> Vec<u8> {
    format!("{HEADING}{VERSION}\n").into_bytes()
}

/// What follows the heading.
pub fn body(state: &[u8]) -> Result<&[u8]> {
    state.strip_prefix(&*heading()).ok_or_else(|| match state.starts_with(HEADING.as_bytes()) {
        true => Error::value("the pickle is from a later version of quadriga"),
        false => damaged("it has no heading"),
    })
}

pub fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::value(format_args!("the pickle is damaged: {cause}"))
}

pub fn write(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut state = heading();
    ciborium::into_writer(value, &mut state).map_err(|error| Error::new(error, false))?;
    Ok(state)
}

pub fn read<T: DeserializeOwned>(state: &[u8]) -> Result<T> {
    ciborium::from_reader(body(state)?).map_err(damaged)
}
