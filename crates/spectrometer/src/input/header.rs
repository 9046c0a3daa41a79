//! The text at the start of a DADA stream: lines of `KEY value # comment`, padded with NULs.

use std::fmt::Display;
use std::io::Read;
use std::path::{Path, PathBuf};

use quadriga_common::FileError;

use crate::error::{Error, Result};

/// The longest header.
pub const MAX_HEADER_BYTES: usize = 1 << 20;
const USUAL_BYTES: usize = 4096;

/// A DADA header. Keys are case-sensitive, the first of a name counts, and `unset` is as if absent.
#[derive(Clone, Debug)]
pub struct Header {
    name: PathBuf,
    /// Without padding. Bytes, so that comments in any encoding pass through to the output.
    text: Vec<u8>,
    size: usize,
}

/// The key and the value of a line.
fn fields(line: &[u8]) -> (&[u8], &[u8]) {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let line = line.split(|&byte| byte == b'#').next().unwrap_or_default().trim_ascii();
    let (key, value) = line.split_at(line.iter().position(u8::is_ascii_whitespace).unwrap_or(line.len()));
    (key, value.trim_ascii())
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n' || byte == b'\r')
}

fn line(key: &str, value: impl Display) -> Vec<u8> {
    format!("{key:24} {value}\n").into_bytes()
}

impl Header {
    /// The header in `bytes`, all of which are header. Errors will call it `name`.
    pub fn new(name: impl Into<PathBuf>, bytes: &[u8]) -> Self {
        let text = bytes.split(|&byte| byte == 0).next().unwrap_or_default().to_vec();
        Self { name: name.into(), text, size: bytes.len() }
    }

    /// Reads a header, and returns it with the data that were read past its end.
    pub fn read(name: &Path, reader: &mut impl Read) -> Result<(Self, Vec<u8>)> {
        let mut bytes = Vec::new();
        let mut read_to = |bytes: &mut Vec<u8>, size: usize| {
            let more = size.saturating_sub(bytes.len()) as u64;
            reader.take(more).read_to_end(bytes).map_err(FileError::reading(name))
        };
        read_to(&mut bytes, USUAL_BYTES)?;
        let mut start = Self::new(name, &bytes);
        if bytes.is_empty() {
            return Err(start.invalid("the file is empty"));
        }
        if !["HEADER", "HDR_VERSION", "HDR_SIZE", "NBIT"].iter().any(|key| start.get(key).is_some()) {
            return Err(start.invalid(
                "this is not a DADA file: it does not start with a text header that has HDR_SIZE or NBIT",
            ));
        }
        if start.text.len() == bytes.len() && start.get("HDR_SIZE").is_none() {
            read_to(&mut bytes, MAX_HEADER_BYTES)?;
            start = Self::new(name, &bytes);
        }
        let size = match start.integer("HDR_SIZE")? {
            Some(size) if size > MAX_HEADER_BYTES as u64 => {
                return Err(start.invalid(format!("HDR_SIZE {size} is over the limit of {MAX_HEADER_BYTES}")));
            }
            Some(size) => size as usize,
            None if start.text.len() < USUAL_BYTES => USUAL_BYTES,
            None => {
                return Err(start.invalid(
                    "the header has no end: it has no HDR_SIZE, and no NUL in its first 4096 bytes",
                ));
            }
        };
        read_to(&mut bytes, size)?;
        if bytes.len() < size {
            let len = bytes.len();
            return Err(start.invalid(format!(
                "the header has no end: the file is cut off after {len} of its {size} bytes (HDR_SIZE)"
            )));
        }
        let data = bytes.split_off(size);
        let header = Self::new(name, &bytes);
        if start.get("HDR_SIZE") != header.get("HDR_SIZE") {
            return Err(start.invalid(format!("HDR_SIZE {size} ends before the line that states it")));
        }
        Ok((header, data))
    }

    /// What errors call the stream.
    pub fn name(&self) -> &Path {
        &self.name
    }

    /// Its length with padding.
    pub fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn invalid(&self, reason: impl Display) -> Error {
        FileError::invalid(&self.name, reason).into()
    }

    /// The value of `key`.
    pub fn get(&self, key: &str) -> Option<String> {
        let (_, value) = lines(&self.text).map(fields).find(|(found, _)| *found == key.as_bytes())?;
        let is_set = !value.is_empty() && !value.eq_ignore_ascii_case(b"unset");
        is_set.then(|| String::from_utf8_lossy(value).into_owned())
    }

    /// Fails if `key` is absent but a line seems to mean it, as `npol 2` and `NPOL=2` do.
    pub(crate) fn check_spelling(&self, key: &str) -> Result<()> {
        let keys = || lines(&self.text).map(|line| fields(line).0);
        let means_it = |found: &&[u8]| {
            let word = found.split(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_').next();
            word.is_some_and(|word| word.eq_ignore_ascii_case(key.as_bytes()))
        };
        match keys().find(means_it).filter(|_| keys().all(|found| found != key.as_bytes())) {
            Some(found) => Err(self.invalid(format!(
                "the header has {:?} but no {key}: a key is in capitals, and a space or a tab follows it",
                String::from_utf8_lossy(found)
            ))),
            None => Ok(()),
        }
    }

    /// The first word of the value of `key`, as `parse` reads it. The error says it is not `wanted`.
    pub(crate) fn parsed<T>(
        &self,
        key: &str,
        wanted: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let parse = |value: String| {
            let parsed = value.split_whitespace().next().and_then(parse);
            parsed.ok_or_else(|| {
                self.invalid(format!("the header's {key} is {value:?}, which is not {wanted}"))
            })
        };
        self.get(key).map(parse).transpose()
    }

    /// The value of `key` as a finite number.
    pub fn number(&self, key: &str) -> Result<Option<f64>> {
        self.parsed(key, "a number", |text| text.parse().ok().filter(|number: &f64| number.is_finite()))
    }

    /// The value of `key` as a whole number, which may be written as `8.0`.
    pub fn integer(&self, key: &str) -> Result<Option<u64>> {
        self.parsed(key, "a whole number", |text| {
            let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
            whole.parse().ok().filter(|_| fraction.bytes().all(|digit| digit == b'0'))
        })
    }

    /// The padded header with `keys` appended, in place of any that it had by those names. If they
    /// do not fit, it grows by multiples of 4096 bytes and HDR_SIZE says so.
    pub fn with_keys(&self, keys: &[(&str, String)]) -> Vec<u8> {
        let is_replaced = |line: &[u8]| keys.iter().any(|(key, _)| fields(line).0 == key.as_bytes());
        let mut text: Vec<u8> =
            lines(self.text.trim_ascii_end()).filter(|line| !is_replaced(line)).flatten().copied().collect();
        text.extend(b"\n\n# Gated spectrometer parameters:\n");
        text.extend(keys.iter().flat_map(|(key, value)| line(key, value)));
        let mut header = Self { text, ..self.clone() };
        header.make_room();
        header.to_bytes()
    }

    fn make_room(&mut self) {
        let stated = self.integer("HDR_SIZE").ok().flatten().unwrap_or(USUAL_BYTES as u64);
        if self.text.len() >= self.size || stated != self.size as u64 {
            self.size = self.size.max((self.text.len() + 64).next_multiple_of(USUAL_BYTES));
            let others = lines(&self.text).filter(|line| fields(line).0 != b"HDR_SIZE").flatten().copied();
            self.text = line("HDR_SIZE", self.size).into_iter().chain(others).collect();
        }
    }

    /// The same header with another value for `key`.
    pub(crate) fn with_value(&self, key: &str, value: impl Display) -> Self {
        let others = lines(self.text.trim_ascii_end()).filter(|line| fields(line).0 != key.as_bytes());
        let text = others.flatten().copied().chain([b'\n']).chain(line(key, value)).collect();
        let mut header = Self { text, ..self.clone() };
        header.make_room();
        header
    }

    /// A header of the usual size with these keys, whose values must be single lines.
    pub(crate) fn from_keys(name: &str, keys: &[(&str, String)]) -> Self {
        let text = keys.iter().flat_map(|(key, value)| line(key, value)).collect();
        Self { name: name.into(), text, size: USUAL_BYTES }
    }

    /// The header as it is stored.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = self.text.clone();
        bytes.resize(self.size, 0);
        bytes
    }
}
