//! Our own files: postcard in the workspace's frame.
//!
//! `tests/data` holds files of each version, which every later one must still open.

use std::io::{self, BufWriter};
use std::path::Path;

use bytemuck::Pod;
use quadriga_common::{Checksummed, StoredFormat};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};

use crate::{Error, Result};

/// Its version rises whenever a stored type, or what a seed leads to, changes.
pub(crate) const CHECKPOINT: StoredFormat = StoredFormat { kind: "coalescence checkpoint", version: 1 };
/// Likewise.
pub(crate) const PART: StoredFormat = StoredFormat { kind: "coalescence part", version: 1 };

pub(crate) fn save(path: &Path, format: StoredFormat, value: &impl Serialize) -> Result<()> {
    let body = postcard::to_stdvec(value).map_err(|error| Error::output(path, error))?;
    Ok(format.write(path, |file| file.write_all(&body))?)
}

pub(crate) fn load<T: DeserializeOwned>(path: &Path, format: StoredFormat) -> Result<T> {
    postcard::from_bytes(&format.read(path)?.body)
        .map_err(|_| Error::input(path, format!("the {} is damaged", format.kind)))
}

/// The CRC-32 of a value as it would be stored.
pub(crate) fn checksum(value: &impl Serialize) -> u32 {
    let writer = postcard::to_io(value, BufWriter::new(Checksummed::new(io::sink()))).ok();
    writer
        .and_then(|writer| writer.into_inner().ok())
        .expect("numbers serialise, and a sink takes all")
        .checksum()
}

/// An array, stored as its bytes.
#[derive(Deserialize)]
pub(crate) struct Bytes<'a>(&'a [u8]);

impl Serialize for Bytes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

impl<'a> Bytes<'a> {
    pub fn of<T: Pod>(array: &'a [T]) -> Self {
        Self(bytemuck::cast_slice(array))
    }

    pub fn to_vec<T: Pod>(&self) -> Vec<T> {
        bytemuck::pod_collect_to_vec(self.0)
    }
}
