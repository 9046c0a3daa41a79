//! `.npz` files: zip archives of `.npy` files.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{Array, Element, bytes_of, read_from, write_header};
use crate::{FileError, OutputFile, max_unpacked_bytes};

/// Whether the record that ends an archive is where it must be. Where it is not, `zip` would
/// search the whole file.
fn ends_as_an_archive(file: &mut File, bytes: u64) -> io::Result<bool> {
    const RECORD_AND_COMMENT: u64 = 22 + u16::MAX as u64;
    let mut end = Vec::new();
    file.seek(SeekFrom::Start(bytes.saturating_sub(RECORD_AND_COMMENT)))?;
    file.take(RECORD_AND_COMMENT).read_to_end(&mut end)?;
    Ok(end.windows(4).any(|start| start == b"PK\x05\x06"))
}

/// An `.npz` file, open for reading.
pub struct Npz {
    path: PathBuf,
    bytes: u64,
    archive: ZipArchive<BufReader<File>>,
}

impl Npz {
    /// Opens the file and reads its table of contents.
    pub fn open(path: &Path) -> Result<Self, FileError> {
        let (failed, wrong) = (FileError::reading(path), "this is not an .npz file, or it is cut off");
        let mut file = File::open(path).map_err(failed)?;
        let bytes = file.metadata().map_err(failed)?.len();
        if !ends_as_an_archive(&mut file, bytes).map_err(failed)? {
            return Err(FileError::invalid(path, if bytes == 0 { "the file is empty" } else { wrong }));
        }
        let archive = ZipArchive::new(BufReader::new(file))
            .map_err(|error| FileError::invalid(path, format!("{wrong} ({error})")))?;
        Ok(Self { path: path.to_owned(), bytes, archive })
    }

    /// Whether it has an array called `name`.
    pub fn contains(&self, name: &str) -> bool {
        self.archive.index_for_name(&format!("{name}.npy")).is_some()
    }

    /// The array called `name`.
    pub fn array(&mut self, name: &str) -> Result<Array, FileError> {
        if !self.contains(name) {
            return Err(FileError::invalid(&self.path, format!("it has no array called `{name}`")));
        }
        let entry = self.archive.by_name(&format!("{name}.npy")).map_err(|error| error.to_string());
        let read = entry.and_then(|entry| match (entry.size(), max_unpacked_bytes(self.bytes)) {
            (size, limit) if size <= limit => read_from(entry, size),
            (size, limit) => Err(format!(
                "it unpacks to {size} bytes, past the limit of {limit} for a file of this size: save it uncompressed"
            )),
        });
        read.map_err(|reason| FileError::invalid(&self.path, format!("array `{name}`: {reason}")))
    }

    /// The shape of the array called `name`, and its elements as `T`s.
    pub fn values<T: Element>(&mut self, name: &str) -> Result<(Vec<usize>, Vec<T>), FileError> {
        let array = self.array(name)?;
        let shape = array.shape.clone();
        let values = array
            .into_vec()
            .map_err(|error| FileError::invalid(&self.path, format!("array `{name}`: {error}")));
        Ok((shape, values?))
    }
}

/// Keeps its first error from `zip`, which would try again as it is dropped and print that failure.
struct Muffled {
    file: OutputFile,
    error: Option<io::Error>,
    position: u64,
    len: u64,
}

impl Muffled {
    fn attempt(&mut self, step: impl FnOnce(&mut OutputFile) -> io::Result<()>) {
        if self.error.is_none() {
            self.error = step(&mut self.file).err();
        }
    }

    fn check(&self) -> io::Result<()> {
        let Some(error) = &self.error else { return Ok(()) };
        Err(error.raw_os_error().map_or(error.kind().into(), io::Error::from_raw_os_error))
    }
}

impl Write for Muffled {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|file| file.write_all(bytes));
        self.position += bytes.len() as u64;
        self.len = self.len.max(self.position);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Muffled {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(offset) => self.position.saturating_add_signed(offset),
            SeekFrom::End(offset) => self.len.saturating_add_signed(offset),
        };
        if std::mem::replace(&mut self.position, position) != position {
            self.attempt(|file| file.seek(SeekFrom::Start(position)).map(drop));
        }
        Ok(position)
    }
}

/// An uncompressed `.npz` file, being written. It appears in [`Self::finish`].
pub struct NpzWriter {
    path: PathBuf,
    archive: ZipWriter<Muffled>,
}

impl NpzWriter {
    /// Starts the file.
    pub fn create(path: &Path) -> Result<Self, FileError> {
        let mut file = OutputFile::create(path)?;
        // An archive goes back to fill in sizes, which a pipe does not allow.
        file.stream_position().map_err(FileError::writing(path))?;
        let file = Muffled { file, error: None, position: 0, len: 0 };
        Ok(Self { path: path.to_owned(), archive: ZipWriter::new(file) })
    }

    /// Adds C-order `values` under `name`. Panics if `shape` does not fit.
    pub fn add<T: Element>(&mut self, name: &str, shape: &[usize], values: &[T]) -> Result<(), FileError> {
        self.add_streamed::<T>(name, shape, |out| out.write_all(bytes_of(shape, values)))
    }

    /// As [`Self::add`], for an array that is not in memory: `write` gives the bytes of all its `T`s.
    pub fn add_streamed<T: Element>(
        &mut self,
        name: &str,
        shape: &[usize],
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), FileError> {
        let options =
            SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
        let started = self.archive.start_file(format!("{name}.npy"), options).map_err(io::Error::from);
        started
            .and_then(|()| write_header::<T>(&mut self.archive, shape))
            .and_then(|()| write(&mut self.archive))
            .and_then(|()| self.archive.get_ref().map_or(Ok(()), Muffled::check))
            .map_err(FileError::writing(&self.path))
    }

    /// Ends the file and gives it its name.
    pub fn finish(self) -> Result<(), FileError> {
        let ended =
            self.archive.finish().map_err(io::Error::from).and_then(|ended| ended.check().map(|()| ended));
        ended.map_err(FileError::writing(&self.path))?.file.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_archive_reads_back_and_notices_damage() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.npz");
        let mut writer = NpzWriter::create(&path).unwrap();
        writer.add("scalar", &[], &[0.5f64]).unwrap();
        writer.add("table", &[2, 2], b"WXYZ").unwrap();
        writer.finish().unwrap();
        let mut npz = Npz::open(&path).unwrap();
        assert_eq!(npz.values::<f32>("scalar").unwrap(), (vec![], vec![0.5]));
        assert_eq!(npz.values::<i64>("table").unwrap(), (vec![2, 2], vec![87, 88, 89, 90]));
        assert!(npz.array("other").unwrap_err().to_string().contains("no array called `other`"));

        let mut bytes = std::fs::read(&path).unwrap();
        let at = bytes.windows(4).position(|window| window == b"WXYZ").unwrap();
        bytes[at] = b'V';
        std::fs::write(&path, bytes).unwrap();
        assert!(Npz::open(&path).unwrap().array("table").unwrap_err().to_string().contains("checksum"));
    }

    #[test]
    fn an_array_that_unpacks_beyond_reason_is_refused_unread() {
        let (file, len) = (tempfile::NamedTempFile::new().unwrap(), 96 << 20);
        let mut archive = ZipWriter::new(file.as_file());
        archive.start_file("zeros.npy", SimpleFileOptions::default().compression_level(Some(3))).unwrap();
        write_header::<u8>(&mut archive, &[len]).unwrap();
        archive.write_all(&vec![0; len]).unwrap();
        archive.finish().unwrap();
        assert!(
            Npz::open(file.path()).unwrap().array("zeros").unwrap_err().to_string().contains("unpacks to")
        );
    }

    #[test]
    #[cfg(unix)]
    fn a_huge_file_of_another_kind_is_refused_unread() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(1 << 36).unwrap();
        assert!(Npz::open(file.path()).err().unwrap().to_string().contains("not an .npz"));
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_full_disk_is_an_error_even_if_the_first_was_ignored() {
        let mut writer = NpzWriter::create(Path::new("/dev/full")).unwrap();
        assert!(writer.add("a", &[1 << 17], &[0u8; 1 << 17]).unwrap_err().to_string().contains("No space"));
        assert!(writer.finish().unwrap_err().to_string().contains("No space"));
    }
}
