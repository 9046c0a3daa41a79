//! NumPy's `.npy` and `.npz` files.
//!
//! Booleans, integers, `f32` and `f64` are read in either byte order and either element order. The
//! size that a header claims is checked against the file before anything is allocated.

mod array;

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};

pub use array::{Array, ConversionError, Data, Element, unravel};
use npyz::{DType, Endianness, NpyHeader, Order, WriterBuilder};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::{FileError, OutputFile};

/// What an `.npy` file starts with.
pub const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own limit.
const MAX_HEADER_BYTES: usize = 10_000;
/// The most that deflate can expand its input.
const MAX_DEFLATE_RATIO: u64 = 1032;

fn read_header(reader: &mut impl Read) -> Result<(NpyHeader, usize), String> {
    let mut bytes = Vec::new();
    let mut more = |bytes: &mut Vec<u8>, count: usize| match reader.take(count as u64).read_to_end(bytes) {
        Err(error) => Err(error.to_string()),
        Ok(_) if bytes.is_empty() => Err("the file is empty".to_owned()),
        Ok(_) if !bytes.starts_with(&MAGIC[..bytes.len().min(6)]) => {
            Err("this is not an .npy file".to_owned())
        }
        Ok(got) if got < count => Err("the file is cut off in its header".to_owned()),
        Ok(_) => Ok(()),
    };
    more(&mut bytes, 8)?;
    let length_bytes = if bytes[6] == 1 { 2 } else { 4 };
    more(&mut bytes, length_bytes)?;
    let length = bytes[8..].iter().rev().fold(0, |length, &byte| length << 8 | usize::from(byte));
    if length > MAX_HEADER_BYTES {
        return Err(format!("its header of {length} bytes is past the limit of {MAX_HEADER_BYTES}"));
    }
    more(&mut bytes, length)?;
    // A plain array's has two brackets. The parser's time is exponential in their depth.
    if bytes[8 + length_bytes..].iter().filter(|byte| b"([{".contains(byte)).count() > 2 {
        return Err("it is not an array of plain numbers".to_owned());
    }
    let header = NpyHeader::from_reader(&*bytes).map_err(|error| format!("bad header: {error}"))?;
    Ok((header, bytes.len()))
}

/// Reads an `.npy` stream of at most `max_bytes`. The error is the cause, without a file's name.
pub fn read_from(mut reader: impl Read, max_bytes: u64) -> Result<Array, String> {
    let (header, header_bytes) = read_header(&mut reader)?;
    let unsupported =
        || format!("its type {} is not a boolean, an integer, f32 or f64", header.dtype().descr());
    let DType::Plain(dtype) = header.dtype() else { return Err(unsupported()) };
    let kind = dtype.type_char().to_str().replace('b', "u").parse().map_err(|_| unsupported())?;
    let size = dtype.size_field() as usize;
    Data::zeros(kind, size, 0).ok_or_else(unsupported)?;

    let shape: Vec<usize> = header.shape().iter().map(|&len| len as usize).collect();
    let cut_off = || format!("the file is too short for its shape {shape:?}");
    let room = max_bytes.saturating_sub(header_bytes as u64) / size as u64;
    let len = shape.iter().try_fold(1usize, |len, &axis| len.checked_mul(axis));
    let len = len.filter(|&len| len as u64 <= room).ok_or_else(cut_off)?;
    let mut data =
        Data::zeros(kind, size, len).ok_or_else(|| format!("its shape {shape:?} does not fit in memory"))?;
    reader.read_exact(data.bytes_mut()).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => cut_off(),
        _ => error.to_string(),
    })?;
    // An archive compares its checksum only on reaching the end.
    reader.read(&mut [0]).map_err(|error| error.to_string())?;
    if size > 1 && dtype.endianness() != Endianness::of_machine() {
        data.bytes_mut().chunks_exact_mut(size).for_each(<[u8]>::reverse);
    }
    if header.order() == Order::Fortran {
        data.reorder_from_fortran(&shape);
    }
    Ok(Array { shape, data })
}

/// Reads an `.npy` file.
pub fn read(path: &Path) -> Result<Array, FileError> {
    let file = File::open(path).map_err(FileError::reading(path))?;
    let bytes = file.metadata().map_err(FileError::reading(path))?.len();
    read_from(file, bytes).map_err(|reason| FileError::invalid(path, reason))
}

fn bytes_of<'a, T: Element>(shape: &[usize], values: &'a [T]) -> &'a [u8] {
    assert_eq!(shape.iter().product::<usize>(), values.len(), "the shape {shape:?} does not fit the values");
    bytemuck::cast_slice(values)
}

fn write_header<T: Element>(writer: &mut impl Write, shape: &[usize]) -> io::Result<()> {
    let dtype = format!("{}{}{}", Endianness::of_machine().to_str(), T::KIND, size_of::<T>());
    let shape: Vec<u64> = shape.iter().map(|&len| len as u64).collect();
    let dtype = DType::Plain(dtype.parse().map_err(io::Error::other)?);
    npyz::WriteOptions::new_header_only()
        .dtype(dtype)
        .shape(&shape)
        .writer(&mut *writer)
        .write_header_only()?;
    Ok(())
}

/// Writes C-order `values` as an `.npy` file, whole or not at all. Panics if `shape` does not fit.
pub fn write<T: Element>(path: &Path, shape: &[usize], values: &[T]) -> Result<(), FileError> {
    crate::write_file(path, |file| {
        write_header::<T>(file, shape).and_then(|()| file.write_all(bytes_of(shape, values)))
    })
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
        let file = File::open(path).map_err(FileError::reading(path))?;
        let bytes = file.metadata().map_err(FileError::reading(path))?.len();
        let archive = ZipArchive::new(BufReader::new(file)).map_err(|error| match bytes {
            0 => FileError::invalid(path, "the file is empty"),
            _ => FileError::invalid(path, format!("this is not an .npz file, or it is cut off ({error})")),
        })?;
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
        let read = self.archive.by_name(&format!("{name}.npy")).map_err(|error| error.to_string()).and_then(
            |entry| {
                let max_bytes = entry.size().min(self.bytes.saturating_mul(MAX_DEFLATE_RATIO));
                read_from(entry, max_bytes)
            },
        );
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

/// An uncompressed `.npz` file, being written. It appears in [`Self::finish`].
pub struct NpzWriter {
    path: PathBuf,
    archive: ZipWriter<OutputFile>,
}

impl NpzWriter {
    /// Starts the file.
    pub fn create(path: &Path) -> Result<Self, FileError> {
        let mut file = OutputFile::create(path)?;
        // An archive goes back to fill in sizes, which a pipe does not allow.
        file.stream_position().map_err(FileError::writing(path))?;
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
            .map_err(FileError::writing(&self.path))
    }

    /// Ends the file and gives it its name.
    pub fn finish(self) -> Result<(), FileError> {
        self.archive.finish().map_err(|error| FileError::writing(&self.path)(error.into()))?.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(header: &str, data: &[u8]) -> Result<Array, String> {
        let bytes = [MAGIC, &[1, 0], &(header.len() as u16).to_le_bytes(), header.as_bytes(), data].concat();
        read_from(&*bytes, bytes.len() as u64)
    }

    #[test]
    fn fortran_order_and_big_endian_read_as_a_clean_file() {
        let data: Vec<u8> =
            [0i16, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11].iter().flat_map(|x| x.to_be_bytes()).collect();
        let array = parse("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3, 2), }\n", &data).unwrap();
        assert_eq!(array.shape, [2, 3, 2]);
        assert_eq!(array.into_vec::<f32>().unwrap(), Vec::from_iter((0..12).map(|x| x as f32)));
    }

    #[test]
    fn an_inexact_integer_is_refused_with_its_index() {
        let array = Array { shape: vec![2, 2], data: Data::F64(vec![1.0, 2.0, 2.5, 300.0]) };
        let message = array.into_vec::<u8>().unwrap_err().to_string();
        assert_eq!(message, "element [1, 0] is 2.5, which is not a valid u8");
    }

    #[test]
    fn bad_files_name_the_cause() {
        let with = |descr: &str, shape: &str| {
            parse(&format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}"), &[0; 8])
                .unwrap_err()
        };
        assert!(with("'<f4'", "(3,)").contains("too short"));
        assert!(with("'<f4'", "(4294967296, 4294967296, 2)").contains("too short"));
        assert!(with("'<c8'", "(1,)").contains("<c8"));
        assert!(with(&"[".repeat(200), "()").contains("plain numbers"));
        assert!(read_from(&b""[..], 0).unwrap_err().contains("empty"));
        assert!(read_from(&MAGIC[..4], 4).unwrap_err().contains("cut off"));
        assert!(read_from(&b"a,b\n1,2\n3,4"[..], 11).unwrap_err().contains("not an .npy"));
    }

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
}
