//! NumPy's `.npy` and `.npz` files.
//!
//! Booleans, integers and floats of 16 to 64 bits are read in either byte order and either element
//! order. The size that a header claims is checked against the file and the host's memory before
//! anything is allocated.

mod archive;
mod array;

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

pub use archive::{Npz, NpzWriter};
pub use array::{Array, ConversionError, Data, Element, unravel};
use npyz::{DType, Endianness, NpyHeader, Order, WriterBuilder};

use crate::{FileError, host_memory};

/// What an `.npy` file starts with.
pub const MAGIC: &[u8] = b"\x93NUMPY";
// NumPy's own limits.
const MAX_HEADER_BYTES: usize = 10_000;
const MAX_AXES: usize = 64;

fn read_header(reader: &mut impl Read) -> Result<(NpyHeader, usize), String> {
    let mut bytes = Vec::new();
    let mut more = |bytes: &mut Vec<u8>, count: usize| match reader.take(count as u64).read_to_end(bytes) {
        Err(error) => Err(error.to_string()),
        Ok(_) if bytes.is_empty() => Err("the file is empty".to_owned()),
        Ok(_) if bytes.starts_with(b"PK") => Err("this is an .npz archive, not an .npy file".to_owned()),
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

/// The lengths of the axes, within NumPy's limits: so no product of them overflows, even beside a 0.
fn checked_shape(header: &NpyHeader) -> Result<Vec<usize>, String> {
    let shape = header.shape();
    if shape.len() > MAX_AXES {
        return Err(format!("its {} axes are past the limit of {MAX_AXES}", shape.len()));
    }
    match shape.iter().try_fold(8isize, |bytes, &len| bytes.checked_mul(len.max(1).try_into().ok()?)) {
        Some(_) => Ok(shape.iter().map(|&len| len as usize).collect()),
        None => Err(format!("the file is too short for its shape {shape:?}")),
    }
}

/// Reads an `.npy` stream of at most `max_bytes`. The error is the cause, without a file's name.
pub fn read_from(mut reader: impl Read, max_bytes: u64) -> Result<Array, String> {
    let (header, header_bytes) = read_header(&mut reader)?;
    let unsupported = || {
        format!(
            "its type {} is not a boolean, an integer or a float of 16 to 64 bits",
            header.dtype().descr()
        )
    };
    let DType::Plain(dtype) = header.dtype() else { return Err(unsupported()) };
    let (kind, size) = (dtype.type_char().to_str(), dtype.size_field() as usize);
    let is_half = (kind, size) == ("f", 2);
    let kind = if kind == "b" || is_half { 'u' } else { kind.parse().map_err(|_| unsupported())? };
    Data::zeros(kind, size, 0).ok_or_else(unsupported)?;

    let shape = checked_shape(&header)?;
    let cut_off = || format!("the file is too short for its shape {shape:?}");
    let too_large = || format!("its shape {shape:?} does not fit in memory");
    let len = shape.iter().product::<usize>();
    let bytes = (len * size) as u64;
    if bytes > max_bytes.saturating_sub(header_bytes as u64) {
        return Err(cut_off());
    }
    let needs_copy = header.order() == Order::Fortran && shape.len() > 1;
    let held = bytes.saturating_mul(if is_half { 3 } else { 1 + u64::from(needs_copy) });
    let mut data =
        (held <= host_memory()).then(|| Data::zeros(kind, size, len)).flatten().ok_or_else(too_large)?;
    reader.read_exact(data.bytes_mut()).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => cut_off(),
        _ => error.to_string(),
    })?;
    // An archive compares its checksum only on reaching the end.
    reader.read(&mut [0]).map_err(|error| error.to_string())?;
    if size > 1 && dtype.endianness() != Endianness::of_machine() {
        data.bytes_mut().chunks_exact_mut(size).for_each(<[u8]>::reverse);
    }
    if needs_copy {
        data.reorder_from_fortran(&shape);
    }
    if is_half && let Data::U16(bits) = &data {
        data = Data::F32(bits.iter().map(|&bits| half::f16::from_bits(bits).to_f32()).collect());
    }
    Ok(Array { shape, data })
}

/// Reads an `.npy` file.
pub fn read(path: &Path) -> Result<Array, FileError> {
    let file = File::open(path).map_err(FileError::reading(path))?;
    let found = file.metadata().map_err(FileError::reading(path))?;
    // A pipe has no length to ask for.
    let bytes = if found.is_file() { found.len() } else { u64::MAX };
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
    fn half_floats_widen_exactly() {
        let data = [0x3C00u16, 0xC100, 0x0001, 0x7BFF].map(u16::to_le_bytes);
        let array =
            parse("{'descr': '<f2', 'fortran_order': False, 'shape': (4,)}", data.as_flattened()).unwrap();
        assert_eq!(array.data, Data::F32(vec![1.0, -2.5, 1.0 / 16_777_216.0, 65504.0]));
    }

    #[test]
    fn a_stream_cannot_claim_more_than_the_memory() {
        let mut header = Vec::new();
        write_header::<u8>(&mut header, &[1 << 50]).unwrap();
        assert!(read_from(&*header, u64::MAX).unwrap_err().contains("does not fit in memory"));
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
        assert!(with("'<f4'", "(0, 4294967296, 4294967296)").contains("too short"));
        assert!(with("'<f4'", &format!("({})", "1,".repeat(65))).contains("65 axes"));
        assert!(with("'<c8'", "(1,)").contains("<c8"));
        assert!(with(&"[".repeat(200), "()").contains("plain numbers"));
        assert!(read_from(&b""[..], 0).unwrap_err().contains("empty"));
        assert!(read_from(&MAGIC[..4], 4).unwrap_err().contains("cut off"));
        assert!(read_from(&b"a,b\n1,2\n3,4"[..], 11).unwrap_err().contains("not an .npy"));
    }
}
