//! The IDX format of MNIST: a type, the length of each axis, and the values, all big-endian.

use std::io::{ErrorKind, Read};

use quadriga_common::host_memory;
use quadriga_common::npy::{Array, Data};

/// Reads a stream of at most `max_bytes`. The error is the cause, without a file's name.
pub(super) fn read(mut reader: impl Read, max_bytes: u64) -> Result<Array, String> {
    let mut word = || {
        let mut bytes = [0; 4];
        reader.read_exact(&mut bytes).map(|()| bytes).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => "the file ends within its header".to_owned(),
            _ => error.to_string(),
        })
    };
    let (size, axes, decode): (u64, u8, fn(Vec<u8>) -> Data) = match word()? {
        [0, 0, 0x08, axes] => (1, axes, Data::U8),
        [0, 0, 0x09, axes] => (1, axes, |bytes| Data::I8(values(&bytes, i8::from_be_bytes))),
        [0, 0, 0x0B, axes] => (2, axes, |bytes| Data::I16(values(&bytes, i16::from_be_bytes))),
        [0, 0, 0x0C, axes] => (4, axes, |bytes| Data::I32(values(&bytes, i32::from_be_bytes))),
        [0, 0, 0x0D, axes] => (4, axes, |bytes| Data::F32(values(&bytes, f32::from_be_bytes))),
        [0, 0, 0x0E, axes] => (8, axes, |bytes| Data::F64(values(&bytes, f64::from_be_bytes))),
        _ => return Err("it is neither an IDX nor a .npy file".to_owned()),
    };
    let shape: Vec<usize> =
        (0..axes).map(|_| Ok(u32::from_be_bytes(word()?) as usize)).collect::<Result<_, String>>()?;
    let wanted = shape.iter().fold(size, |bytes, &side| bytes.saturating_mul(side as u64));
    if wanted > max_bytes {
        return Err(format!(
            "the shape {shape:?} needs {wanted} bytes, and there can be no more than {max_bytes}"
        ));
    }
    // Wider values are decoded into a second vector.
    if wanted.saturating_mul(size.min(2)) > host_memory() {
        return Err(format!("its shape {shape:?} does not fit in memory"));
    }
    // The vector grows with what is there, not with what the header claims.
    let mut bytes = Vec::new();
    reader.take(wanted + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    if bytes.len() as u64 != wanted {
        let found = if bytes.len() as u64 > wanted { "more".to_owned() } else { bytes.len().to_string() };
        return Err(format!("the shape {shape:?} needs {wanted} bytes, and there are {found}"));
    }
    Ok(Array { shape, data: decode(bytes) })
}

fn values<T, const N: usize>(bytes: &[u8], decode: fn([u8; N]) -> T) -> Vec<T> {
    bytes.as_chunks().0.iter().copied().map(decode).collect()
}
