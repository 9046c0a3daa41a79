//! The frame of our own binary files, such as checkpoints.
//!
//! A file is the line `quadriga KIND, version N`, the body, and a trailer of two little-endian
//! numbers: the length (`u64`) and the CRC-32 (`u32`) of all that comes before it. With these at the
//! end a body can be streamed, and a file that was cut off is known without reading it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;

use crate::{FileError, host_memory, write_file};

const TRAILER_BYTES: usize = 12;
const MAX_HEADING_BYTES: u64 = 100;

/// A kind of stored file. How its body is encoded is the caller's business.
///
/// ```
/// use quadriga_common::StoredFormat;
///
/// const NOTES: StoredFormat = StoredFormat { kind: "example notes", version: 1 };
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("notes");
/// NOTES.write(&path, |body| body.write_all(b"42"))?;
/// assert_eq!(NOTES.read(&path)?.body, b"42");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct StoredFormat {
    /// What the file is, as its first line and messages name it: `snn checkpoint`.
    pub kind: &'static str,
    /// The version that is written. All from 1 up to it are read.
    pub version: u32,
}

/// The checked contents of a stored file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    /// The version that it was written in.
    pub version: u32,
    /// What the writer gave.
    pub body: Vec<u8>,
}

impl StoredFormat {
    /// Makes the file at `path` around what `body` writes, whole or not at all.
    pub fn write(
        &self,
        path: &Path,
        body: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), FileError> {
        write_file(path, |file| {
            // Serializers write a few bytes at a time, and the checksum is quick only on long runs.
            let mut buffered = BufWriter::with_capacity(1 << 16, Checksummed::new(&mut *file));
            writeln!(buffered, "quadriga {}, version {}", self.kind, self.version)?;
            body(&mut buffered)?;
            let summed = buffered.into_inner()?;
            let (len, sum) = (summed.bytes(), summed.checksum());
            file.write_all(&len.to_le_bytes()).and_then(|()| file.write_all(&sum.to_le_bytes()))
        })
    }

    /// Whether `path` is a plain file that starts as one of this kind does. A pipe is left unread.
    pub fn is_file(&self, path: &Path) -> bool {
        let heading = || File::open(path).and_then(|file| read_heading(&mut BufReader::new(file)));
        path.is_file()
            && heading().is_ok_and(|line| parse_heading(&line).is_some_and(|(kind, _)| kind == self.kind))
    }

    /// Reads a file of this kind. One of another kind, of a later version, cut off, damaged or too
    /// large for the memory is an error.
    pub fn read(&self, path: &Path) -> Result<Stored, FileError> {
        let failed = FileError::reading(path);
        let damaged = || FileError::invalid(path, format!("the {} is cut off or damaged", self.kind));
        let too_large = || FileError::invalid(path, format!("the {} does not fit in memory", self.kind));
        let mut file = BufReader::new(File::open(path).map_err(failed)?);
        let heading = read_heading(&mut file).map_err(failed)?;
        let version = self.version_in(&heading).map_err(|reason| FileError::invalid(path, reason))?;

        let (mut body, most) = (Vec::new(), host_memory());
        // A pipe has no end to look at first.
        if let Some(found) = file.get_ref().metadata().ok().filter(|found| found.is_file()) {
            if !ends_with_its_length(&mut file, heading.len() as u64, found.len()).map_err(failed)? {
                return Err(damaged());
            }
            if found.len() > most || body.try_reserve_exact(found.len() as usize).is_err() {
                return Err(too_large());
            }
        }
        if file.take(most).read_to_end(&mut body).map_err(failed)? as u64 == most {
            return Err(too_large());
        }

        let (rest, trailer) = body.split_last_chunk::<TRAILER_BYTES>().ok_or_else(damaged)?;
        let mut summed = Checksummed::new(io::sink());
        summed.write_all(&heading).and_then(|()| summed.write_all(rest)).map_err(failed)?;
        if trailer[..8] != summed.bytes().to_le_bytes() || trailer[8..] != summed.checksum().to_le_bytes() {
            return Err(damaged());
        }
        body.truncate(rest.len());
        Ok(Stored { version, body })
    }

    fn version_in(&self, heading: &[u8]) -> Result<u32, String> {
        let Self { kind, version: newest } = *self;
        match parse_heading(heading) {
            _ if heading.is_empty() => Err("the file is empty".to_owned()),
            None => Err(format!("it is not a Quadriga {kind}")),
            Some((other, _)) if other != kind => Err(format!("it is not a Quadriga {kind}, but {other:?}")),
            Some((_, version)) if !(1..=newest).contains(&version) => Err(format!(
                "the {kind} has version {version}, and this program reads up to version {newest}"
            )),
            Some((_, version)) => Ok(version),
        }
    }
}

fn read_heading(file: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    file.take(MAX_HEADING_BYTES).read_until(b'\n', &mut line)?;
    Ok(line)
}

/// The kind and the version. A transfer as text adds a `\r`, which the checksum then shows as damage.
fn parse_heading(line: &[u8]) -> Option<(&str, u32)> {
    let (kind, version) = str::from_utf8(line).ok()?.strip_prefix("quadriga ")?.split_once(", version ")?;
    Some((kind, version.trim_end().parse().ok()?))
}

/// Whether the trailer fits a file of `len` bytes. Leaves the file at `body_start` if so.
fn ends_with_its_length(file: &mut (impl Read + Seek), body_start: u64, len: u64) -> io::Result<bool> {
    let Some(end) = len.checked_sub(TRAILER_BYTES as u64) else { return Ok(false) };
    let mut claimed = [0; 8];
    file.seek(SeekFrom::Start(end))?;
    file.read_exact(&mut claimed)?;
    file.seek(SeekFrom::Start(body_start))?;
    Ok(u64::from_le_bytes(claimed) == end)
}

/// A writer that counts the bytes that pass through it, and takes their CRC-32.
pub struct Checksummed<W> {
    /// Where the bytes go.
    pub writer: W,
    bytes: u64,
    sum: crc32fast::Hasher,
}

impl<W> Checksummed<W> {
    /// Starts at no bytes.
    pub fn new(writer: W) -> Self {
        Self { writer, bytes: 0, sum: crc32fast::Hasher::new() }
    }

    /// How many bytes have passed.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Their CRC-32.
    pub fn checksum(&self) -> u32 {
        self.sum.clone().finalize()
    }
}

impl<W: Write> Write for Checksummed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.writer.write(bytes)?;
        self.sum.update(&bytes[..written]);
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT: StoredFormat = StoredFormat { kind: "test note", version: 2 };
    /// Files of this layout exist, so it must stay readable.
    const FILE: &[u8] = b"quadriga test note, version 2\nbody\x22\0\0\0\0\0\0\0\x6D\x0E\x58\xF9";

    fn read(format: StoredFormat, bytes: &[u8]) -> Result<Stored, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        format.read(file.path()).map_err(|error| error.to_string())
    }

    #[test]
    fn the_layout_is_fixed() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("note");
        FORMAT.write(&path, |body| body.write_all(b"body")).unwrap();
        assert_eq!(std::fs::read(&path).unwrap(), FILE);
        assert!(FORMAT.is_file(&path) && !StoredFormat { kind: "test", ..FORMAT }.is_file(&path));
    }

    #[test]
    fn earlier_versions_are_read_and_later_ones_are_not() {
        let stored = read(StoredFormat { version: 3, ..FORMAT }, FILE).unwrap();
        assert_eq!(stored, Stored { version: 2, body: b"body".into() });
        assert!(read(StoredFormat { version: 1, ..FORMAT }, FILE).unwrap_err().contains("has version 2"));
        assert!(read(StoredFormat { kind: "part", ..FORMAT }, FILE).unwrap_err().contains("\"test note\""));
    }

    #[test]
    fn every_cut_and_every_changed_bit_is_refused() {
        for len in 0..FILE.len() {
            read(FORMAT, &FILE[..len]).unwrap_err();
        }
        for bit in 0..FILE.len() * 8 {
            let mut bytes = FILE.to_vec();
            bytes[bit / 8] ^= 1 << (bit % 8);
            read(StoredFormat { version: 9, ..FORMAT }, &bytes).unwrap_err();
        }
    }

    #[test]
    #[cfg(unix)]
    fn a_huge_file_is_refused_unread() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(FILE).and_then(|()| file.as_file().set_len(1 << 36)).unwrap();
        assert!(FORMAT.read(file.path()).unwrap_err().to_string().contains("cut off or damaged"));
    }
}
