//! Our own files: a line that names the kind and the version, a postcard body, and its CRC-32.

use std::io::{Read, Write};
use std::path::Path;

use quadriga_common::{FileError, write_file};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// Raised whenever a stored type, or what a seed leads to, changes.
const VERSION: u32 = 1;

fn heading(kind: &str) -> String {
    format!("quadriga coalescence {kind}, version ")
}

pub(crate) fn save(path: &Path, kind: &str, value: &impl Serialize) -> Result<()> {
    let body = postcard::to_stdvec(value).map_err(|error| Error::output(path, error))?;
    Ok(write_file(path, |file| {
        writeln!(file, "{}{VERSION}", heading(kind))?;
        file.write_all(&body)?;
        file.write_all(&crc32fast::hash(&body).to_le_bytes())
    })?)
}

pub(crate) fn load<T: DeserializeOwned>(path: &Path, kind: &str) -> Result<T> {
    let (failed, heading) = (FileError::reading(path), heading(kind));
    let (mut file, mut bytes) = (std::fs::File::open(path).map_err(failed)?, vec![]);
    (&mut file).take(heading.len() as u64).read_to_end(&mut bytes).map_err(failed)?;
    if bytes != heading.as_bytes() {
        return Err(Error::input(path, format!("it is not a {kind} file")));
    }
    bytes.clear();
    file.read_to_end(&mut bytes).map_err(failed)?;
    let other_version = || {
        Error::input(path, format!("it is not of version {VERSION}, the only one that this program reads"))
    };
    let rest = bytes.strip_prefix(format!("{VERSION}\n").as_bytes()).ok_or_else(other_version)?;
    let body = rest.split_last_chunk().filter(|(body, sum)| crc32fast::hash(body).to_le_bytes() == **sum);
    body.and_then(|(body, _)| postcard::from_bytes(body).ok())
        .ok_or_else(|| Error::input(path, "it is cut off or damaged"))
}
