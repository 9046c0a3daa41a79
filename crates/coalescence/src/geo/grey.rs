//! Shows the decoder a one-band image as plain grey.
//!
//! A map means the values that are stored. The decoder would invert an image marked min-is-white and
//! refuse one with a colour table, so the tag that says so is replaced as the file is read.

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
        // What is wrong with a file is for the decoder to say.
        let patch = find_patch(&mut BufReader::new(&file)).unwrap_or(None);
        file.rewind()?;
        Ok(Self { file, position: 0, patch })
    }
}

fn find_patch(file: &mut (impl Read + Seek)) -> io::Result<Option<u64>> {
    let mut order = [0; 2];
    file.read_exact(&mut order)?;
    let is_big_endian = &order == b"MM";
    let mut number = |at: u64, len: u64| {
        let bytes = &mut [0; 8][..len as usize];
        file.seek(SeekFrom::Start(at))?;
        file.read_exact(bytes)?;
        if !is_big_endian {
            bytes.reverse();
        }
        io::Result::Ok(bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    };
    let (word, count_bytes) = if number(2, 2)? == BIG_TIFF { (8, 8) } else { (4, 2) };
    let directory = number(word, word)?;
    // Tags ascend, so the search is short.
    for entry in 0..number(directory, count_bytes)?.min(PHOTOMETRIC_INTERPRETATION) {
        let at = directory + count_bytes + entry * (4 + 2 * word);
        if number(at, 2)? == PHOTOMETRIC_INTERPRETATION && number(at + 2, 2)? == SHORT {
            let value = at + 4 + word;
            return Ok([MIN_IS_WHITE, PALETTE]
                .contains(&number(value, 2)?)
                .then_some(value + u64::from(is_big_endian)));
        }
    }
    Ok(None)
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
