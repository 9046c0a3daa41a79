//! Columns as HDF5 datasets, typed as KNP and h5py type them.

use std::path::Path;

use rust_hdf5::{DatatypeMessage, H5Dataset, H5File, H5Group, H5Type};

use crate::Column;

/// The library's errors and ours, on their way to one that names the file.
pub type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// Deflate packs at most this many bytes into one.
const MAX_COMPRESSION: u64 = 1032;

/// A file being read.
pub struct Source {
    pub file: H5File,
    bytes: u64,
}

impl Source {
    pub fn open(path: &Path) -> Outcome<Self> {
        let bytes = path.metadata()?.len();
        // Clusters' file systems often have no locks.
        let file = H5File::options().best_effort_locking().open(path);
        Ok(Self { file: file.map_err(|cause| format!("not HDF5, or damaged: {cause}"))?, bytes })
    }

    /// The dataset at `path`, in the widest type of its kind. It must have `len` values, if that is given.
    pub fn column(&self, path: &str, len: Option<usize>) -> Outcome<Column> {
        self.read(path, len).map_err(|cause| format!("{path}: {cause}").into())
    }

    fn read(&self, path: &str, len: Option<usize>) -> Outcome<Column> {
        let dataset = self.file.dataset(path)?;
        let shape = dataset.shape()?;
        let [found] = shape[..] else { return Err(format!("its shape is {shape:?}, not a list").into()) };
        if let Some(len) = len.filter(|&len| len as u64 != found) {
            return Err(format!("it has {found} values, not {len}").into());
        }
        let room = self.bytes.saturating_mul(if dataset.is_chunked() { MAX_COMPRESSION } else { 1 });
        if found.saturating_mul(dataset.element_size().max(1) as u64) > room {
            return Err(format!("its {found} values cannot be in a file of {} bytes", self.bytes).into());
        }
        Ok(match dataset.datatype()? {
            DatatypeMessage::FloatingPoint { size: ..=4, .. } => Column::F32(dataset.read_numeric_as()?),
            DatatypeMessage::FloatingPoint { .. } => Column::F64(dataset.read_numeric_as()?),
            DatatypeMessage::FixedPoint { signed: false, .. } => Column::U64(dataset.read_numeric_as()?),
            _ => Column::I64(dataset.read_numeric_as()?),
        })
    }
}

/// An enum over `i8`, where the library's own flag is one over `u8`.
fn flag_type() -> DatatypeMessage {
    let mut flag = DatatypeMessage::bool_type();
    if let DatatypeMessage::Enum { base, .. } = &mut flag {
        **base = i8::hdf5_type();
    }
    flag
}

pub fn set_flag(group: &H5Group, name: &str, flag: bool) -> Outcome<()> {
    Ok(group.set_attr_typed(name, flag_type(), vec![flag.into()])?)
}

pub fn write_list<T: H5Type>(group: &H5Group, name: &str, values: &[T]) -> Outcome<H5Dataset> {
    let dataset = group.new_dataset::<T>().shape([values.len() as u64]).create(name)?;
    dataset.write_raw(values)?;
    Ok(dataset)
}

pub fn write_column(group: &H5Group, name: &str, column: &Column) -> Outcome<()> {
    match column {
        Column::Bool(flags) => {
            let dataset = group.new_dataset::<i8>().datatype(flag_type()).shape([flags.len() as u64]);
            return Ok(dataset.create(name)?.write_raw_bytes(bytemuck::cast_slice(flags))?);
        }
        Column::I16(values) => write_list(group, name, values),
        Column::U16(values) => write_list(group, name, values),
        Column::I32(values) => write_list(group, name, values),
        Column::U32(values) => write_list(group, name, values),
        Column::I64(values) => write_list(group, name, values),
        Column::U64(values) => write_list(group, name, values),
        Column::F32(values) => write_list(group, name, values),
        Column::F64(values) => write_list(group, name, values),
    }
    .map(drop)
}
