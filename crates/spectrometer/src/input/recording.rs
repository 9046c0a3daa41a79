//! DADA files, or standard input, as one stream of data.

use std::collections::{HashSet, VecDeque};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use quadriga_common::FileError;

use super::pipe::Pipe;
use super::{Header, Options};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::ring::Stop;

/// Keys on which the files of a stream must agree.
const SHARED_KEYS: [&str; 16] = [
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
    "SOURCE",
    "UTC_START",
    "MJD_START",
    "SYNC_TIME",
    "SAMPLE_CLOCK",
    "SAMPLE_CLOCK_START",
];

enum Data {
    /// A regular file from `position` on. It is opened when its turn comes, as there may be thousands.
    File {
        file: Option<File>,
        position: u64,
    },
    Pipe(Pipe),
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
    skipped: u64,
    stop: Stop,
}

/// Also gives the length of the data, if it is known.
fn open(path: &Path) -> Result<(Header, Part, Option<u64>)> {
    let pipe = |name: &Path, mut reader: Box<dyn Read + Send>| {
        let (header, start) = Header::read(name, &mut reader)?;
        let data = Data::Pipe(Pipe::new(start, reader));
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
    let (Some(before), Some(offset)) = (previous.integer("OBS_OFFSET")?, next.integer("OBS_OFFSET")?) else {
        return Ok(0);
    };
    let shared = next.integer("OBS_OVERLAP")?.unwrap_or(0);
    // Of a pipe, only the order can be checked.
    let end = bytes.map_or(offset.saturating_add(shared).max(before), |bytes| before.saturating_add(bytes));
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
        let mut seen = HashSet::new();
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if let Some(again) = paths.iter().map(AsRef::as_ref).find(|path| !seen.insert(real(path))) {
            return Err(FileError::invalid(again, "this file is named twice in one stream").into());
        }
        let (header, part, bytes) = open(first.as_ref())?;
        let mut previous = (header.clone(), bytes);
        let mut recording = Self { header, parts: [part].into(), bytes, skipped: 0, stop: Stop::default() };
        for path in others {
            let (header, mut part, bytes) = open(path.as_ref())?;
            let shared = overlap(&previous.0, previous.1, &header)?;
            part.skip(shared, &recording.stop)?;
            recording.bytes =
                recording.bytes.zip(bytes).map(|(total, bytes)| total + bytes.saturating_sub(shared));
            recording.parts.push_back(part);
            previous = (header, bytes);
        }
        Ok(recording)
    }

    /// Settles the settings, and moves on to the first whole block: a later file of a gated recording
    /// starts inside one if its OBS_OFFSET is not whole blocks. The header then says where the data
    /// start. Call it once, before reading.
    pub fn start(&mut self, options: &Options) -> Result<Config> {
        let config = options.resolve(&self.header)?;
        let offset = if config.is_gated() { self.header.integer("OBS_OFFSET")?.unwrap_or(0) } else { 0 };
        let block = config.block_bytes() as u64;
        self.skipped = (block - offset % block) % block;
        if self.skipped > 0 {
            let mut left = self.skipped;
            for part in &mut self.parts {
                left -= part.skip(left, &self.stop)?;
            }
            self.header = self.header.with_value("OBS_OFFSET", offset.saturating_add(self.skipped));
            self.bytes = self.bytes.map(|bytes| bytes.saturating_sub(self.skipped));
        }
        match self.bytes {
            Some(bytes) if config.usable_bytes(bytes as usize) == 0 => {
                Err(self.too_short(&config, bytes as usize))
            }
            _ => Ok(config),
        }
    }

    /// The bytes that [`Self::start`] moved past.
    pub fn skipped_bytes(&self) -> u64 {
        self.skipped
    }

    pub(crate) fn too_short(&self, config: &Config, bytes: usize) -> Error {
        let piece = match config.is_gated() {
            true => format!("block of {} bytes", config.block_bytes()),
            false => format!("frame of {} samples (fft_length)", config.fft_length),
        };
        self.header.invalid(format!("its {bytes} bytes of data do not hold one whole {piece}"))
    }

    /// Once `stop` is set, a pipe that is silent counts as ended.
    pub fn stop_on(&mut self, stop: Stop) {
        self.stop = stop;
    }

    /// The first file's header.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Bytes of data in all, unless some come through a pipe.
    pub fn data_bytes(&self) -> Option<u64> {
        self.bytes
    }

    /// [`Config::core_seconds`] for all of it. A pipe is given a moment to end, and otherwise counts as endless.
    pub fn core_seconds(&mut self, config: &Config) -> Result<f64> {
        let bytes = match self.parts.make_contiguous() {
            [Part { name, data: Data::Pipe(pipe) }] => {
                pipe.short_length().map_err(|cause| Error::read(name, cause))?
            }
            _ => self.bytes,
        };
        Ok(bytes.map_or(f64::INFINITY, |bytes| config.core_seconds(bytes)))
    }
}

impl Part {
    /// Moves past up to `bytes`, and counts them.
    fn skip(&mut self, bytes: u64, stop: &Stop) -> Result<u64> {
        let (mut buffer, mut left) = (vec![0; bytes.min(1 << 24) as usize], bytes);
        while left > 0 {
            let wanted = left.min(buffer.len() as u64) as usize;
            match self.read(&mut buffer[..wanted], stop).map_err(|cause| Error::read(&self.name, cause))? {
                0 => break,
                len => left -= len as u64,
            }
        }
        if let Data::File { file, .. } = &mut self.data {
            *file = None;
        }
        Ok(bytes - left)
    }

    fn read(&mut self, buffer: &mut [u8], stop: &Stop) -> io::Result<usize> {
        match &mut self.data {
            Data::Pipe(pipe) => pipe.read(buffer, stop),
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
                .read(buffer, &self.stop)
                .map_err(|cause| io::Error::new(cause.kind(), Error::read(&part.name, cause)))?
            {
                0 => self.parts.pop_front(),
                len => return Ok(len),
            };
        }
        Ok(0)
    }
}
