//! Shows the decoder a one-band image as plain grey.
//!
//! A map means the values that are stored. The decoder would invert an image marked min-is-white and
//! refuse one with a colour table, so the tag that says so is replaced as the file is read. The
//! same look at the directory refuses a tag that claims more values than the file has bytes.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

const PHOTOMETRIC_INTERPRETATION: u64 = 262;
const SHORT: u64 = 3;
const MIN_IS_WHITE: u64 = 0;
const MIN_IS_BLACK: u8 = 1;
const PALETTE: u64 = 3;
const BIG_TIFF: u64 = 43;

pub(super) struct Grey {
    file: File,
    position: u64,
    /// Where the low byte of the tag's value is, if it has to change.
    patch: Option<u64>,
}

impl Grey {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut file = File::open(path)?;
        let patch = match find_patch(&mut BufReader::new(&file), file.metadata()?.len()) {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => return Err(error),
            // What else is wrong with a file is for the decoder to say.
            found => found.unwrap_or(None),
        };
        file.rewind()?;
        Ok(Self { file, position: 0, patch })
    }
}

fn find_patch(file: &mut (impl Read + Seek), len: u64) -> io::Result<Option<u64>> {
    let mut start = [0; 16];
    file.read_exact(&mut start)?;
    let is_big_endian = match &start[..2] {
        b"MM" => true,
        b"II" => false,
        _ => return Ok(None),
    };
    let number = |bytes: &[u8]| {
        let append = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
        if is_big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rev().fold(0, append) }
    };
    let (word, count_bytes) = if number(&start[2..4]) == BIG_TIFF { (8, 8) } else { (4, 2) };
    let (mut count, mut entry, mut patch) = (vec![0; count_bytes], vec![0; 4 + 2 * word], None);
    let mut at = file.seek(SeekFrom::Start(number(&start[word..2 * word])))? + count_bytes as u64;
    file.read_exact(&mut count)?;
    for _ in 0..number(&count) {
        file.read_exact(&mut entry)?;
        let [tag, kind, values, value] =
            [0..2, 2..4, 4..4 + word, 4 + word..6 + word].map(|part| number(&entry[part]));
        let damaged = |reason: String| Err(io::Error::new(io::ErrorKind::InvalidData, reason));
        if values > len {
            return damaged(format!("tag {tag} claims {values} values"));
        }
        // The decoder skips too few bytes of such an entry, and then misreads all later ones.
        if word == 8 && tiff::tags::Type::from_u16(kind as u16).is_none() {
            return damaged(format!("tag {tag} has the unknown type {kind}"));
        }
        if (tag, kind) == (PHOTOMETRIC_INTERPRETATION, SHORT) && [MIN_IS_WHITE, PALETTE].contains(&value) {
            patch = Some(at + 4 + word as u64 + u64::from(is_big_endian));
        }
        at += entry.len() as u64;
    }
    Ok(patch)
}

impl Read for Grey {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let len = self.file.read(bytes)?;
        if let Some(at) = self.patch.filter(|at| (self.position..self.position + len as u64).contains(at)) {
            bytes[(at - self.position) as usize] = MIN_IS_BLACK;
        }
        self.position += len as u64;
        Ok(len)
    }
}

impl Seek for Grey {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = self.file.seek(to)?;
        Ok(self.position)
    }
}
