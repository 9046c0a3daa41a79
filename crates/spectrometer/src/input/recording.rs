//! DADA files, or standard input, as one stream of data.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use quadriga_common::FileError;

use super::Header;
use crate::error::{Error, Result};

/// Keys on which the files of a stream must agree.
const SHARED_KEYS: [&str; 11] = [
    "NBIT",
    "NPOL",
    "NDIM",
    "NCHAN",
    "FREQ",
    "BW",
    "TSAMP",
    "HEAP_SIZE",
    "HEAP_NBYTES",
    "BLOCK_BYTES",
    "UTC_START",
];

enum Data {
    /// A regular file from `position` on. It is opened when its turn comes, as there may be thousands.
    File {
        file: Option<File>,
        position: u64,
    },
    Pipe(Box<dyn Read + Send>),
}

struct Part {
    name: PathBuf,
    data: Data,
}

/// The data of one or more DADA files, without their headers. A file's own length counts, not its
/// FILE_SIZE.
pub struct Recording {
    header: Header,
    parts: VecDeque<Part>,
    bytes: Option<u64>,
}

/// Also gives the length of the data, if it is known.
fn open(path: &Path) -> Result<(Header, Part, Option<u64>)> {
    let pipe = |name: &Path, mut reader: Box<dyn Read + Send>| {
        let (header, start) = Header::read(name, &mut reader)?;
        let data = Data::Pipe(Box::new(Cursor::new(start).chain(reader)));
        Ok((header, Part { name: name.to_owned(), data }, None))
    };
    if path == Path::new("-") {
        return pipe(Path::new("standard input"), Box::new(io::stdin()));
    }
    let mut file = File::open(path).map_err(FileError::reading(path))?;
    let metadata = file.metadata().map_err(FileError::reading(path))?;
    if !metadata.is_file() {
        return pipe(path, Box::new(file));
    }
    let (header, _) = Header::read(path, &mut file)?;
    let position = header.size() as u64;
    let part = Part { name: path.to_owned(), data: Data::File { file: None, position } };
    Ok((header, part, Some(metadata.len().saturating_sub(position))))
}

/// Checks that `next` follows `previous`, which has `bytes` of data, and gives how many they share.
fn overlap(previous: &Header, bytes: Option<u64>, next: &Header) -> Result<u64> {
    let name = previous.name().display();
    for key in SHARED_KEYS {
        let (theirs, ours) = (previous.get(key), next.get(key));
        if theirs != ours && !matches!((previous.number(key), next.number(key)), (Ok(a), Ok(b)) if a == b) {
            let [theirs, ours] = [theirs, ours].map(|value| value.unwrap_or_else(|| "unset".into()));
            return Err(next.invalid(format!(
                "its {key} is {ours}, but that of {name} is {theirs}: they are not one stream"
            )));
        }
    }
    // Where the offset never changes, whatever wrote the files did not keep it.
    let (Some(before), Some(bytes), Some(offset)) =
        (previous.integer("OBS_OFFSET")?, bytes, next.integer("OBS_OFFSET")?)
    else {
        return Ok(0);
    };
    let (end, shared) = (before.saturating_add(bytes), next.integer("OBS_OVERLAP")?.unwrap_or(0));
    match offset {
        _ if offset == before || offset == end => Ok(0),
        _ if offset.checked_add(shared) == Some(end) => Ok(shared),
        _ => Err(next.invalid(format!(
            "its OBS_OFFSET is {offset}, but {name} ends at {end}: a file is missing, cut short or out of order"
        ))),
    }
}

impl Recording {
    /// Reads every header, and checks that the files follow each other. `-` is standard input.
    pub fn open(paths: &[impl AsRef<Path>]) -> Result<Self> {
        let (first, others) =
            paths.split_first().ok_or_else(|| Error::Settings("there is no input file".into()))?;
        let (header, part, bytes) = open(first.as_ref())?;
        let mut previous = (header.clone(), bytes);
        let mut recording = Self { header, parts: [part].into(), bytes };
        for path in others {
            let (header, mut part, bytes) = open(path.as_ref())?;
            let shared = overlap(&previous.0, previous.1, &header)?;
            match &mut part.data {
                Data::File { position, .. } => *position += shared,
                Data::Pipe(pipe) => {
                    io::copy(&mut pipe.take(shared), &mut io::sink())
                        .map_err(FileError::reading(&part.name))?;
                }
            }
            recording.bytes =
                recording.bytes.zip(bytes).map(|(total, bytes)| total + bytes.saturating_sub(shared));
            recording.parts.push_back(part);
            previous = (header, bytes);
        }
        Ok(recording)
    }

    /// The first file's header.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Bytes of data in all, unless some come through a pipe.
    pub fn data_bytes(&self) -> Option<u64> {
        self.bytes
    }
}

impl Part {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.data {
            Data::Pipe(pipe) => pipe.read(buffer),
            Data::File { file, position } => {
                let file = match file {
                    Some(file) => file,
                    None => file.insert(File::open(&self.name)?),
                };
                let len = file.metadata()?.len().saturating_sub(*position).min(buffer.len() as u64);
                read_at(file, *position, &mut buffer[..len as usize])?;
                *position += len;
                Ok(len as usize)
            }
        }
    }
}

/// With all threads, because one copies from the page cache at a tenth of a GPU's pace.
#[cfg(unix)]
fn read_at(file: &File, position: u64, buffer: &mut [u8]) -> io::Result<()> {
    use std::os::unix::fs::FileExt;

    use rayon::prelude::*;

    use crate::stream::SHARE_BYTES;

    let shares = buffer.par_chunks_mut(SHARE_BYTES).enumerate();
    shares.try_for_each(|(i, share)| file.read_exact_at(share, position + (i * SHARE_BYTES) as u64))
}

#[cfg(not(unix))]
fn read_at(mut file: &File, position: u64, buffer: &mut [u8]) -> io::Result<()> {
    io::Seek::seek(&mut file, io::SeekFrom::Start(position))?;
    file.read_exact(buffer)
}

impl Read for Recording {
    /// An error holds an [`Error`] that names the file.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(part) = self.parts.front_mut().filter(|_| !buffer.is_empty()) {
            match part
                .read(buffer)
                .map_err(|cause| io::Error::new(cause.kind(), Error::read(&part.name, cause)))?
            {
                0 => self.parts.pop_front(),
                len => return Ok(len),
            };
        }
        Ok(0)
    }
}
