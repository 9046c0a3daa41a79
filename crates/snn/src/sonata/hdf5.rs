//! Columns as HDF5 datasets, typed as KNP and h5py type them.

use std::cell::Cell;
use std::path::Path;

use rust_hdf5::{DatatypeMessage, H5Dataset, H5File, H5Group, H5Type, StorageLayout};

use crate::Column;
use crate::error::require_host;

/// The library's errors and ours, on their way to one that names the file.
pub type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// Deflate packs at most this many bytes into one.
const MAX_COMPRESSION: u64 = 1032;

/// A file being read.
pub struct Source {
    pub file: H5File,
    bytes: u64,
    /// The bytes that datasets have not yet claimed. Many can claim the same ones.
    unclaimed: Cell<u64>,
    /// The values that have been read.
    values: Cell<u64>,
}

impl Source {
    pub fn open(path: &Path) -> Outcome<Self> {
        let bytes = path.metadata()?.len();
        // Clusters' file systems often have no locks.
        let file = H5File::options().best_effort_locking().open(path);
        let file = file.map_err(|cause| format!("not HDF5, or damaged: {cause}"))?;
        Ok(Self { file, bytes, unclaimed: bytes.into(), values: 0.into() })
    }

    /// The number of values that the dataset at `path` claims. It must be `len`, if that is given.
    pub fn len(&self, path: &str, len: Option<usize>) -> Outcome<u64> {
        let found = || claimed_len(&self.file.dataset(path)?, len);
        found().map_err(|cause| format!("{path}: {cause}").into())
    }

    /// The dataset at `path`, in the widest type of its kind. It must have `len` values, if that is given.
    pub fn column(&self, path: &str, len: Option<usize>) -> Outcome<Column> {
        self.read(path, len).map_err(|cause| format!("{path}: {cause}").into())
    }

    fn read(&self, path: &str, len: Option<usize>) -> Outcome<Column> {
        let dataset = self.file.dataset(path)?;
        self.claim(&dataset, claimed_len(&dataset, len)?)?;
        Ok(match dataset.datatype()? {
            DatatypeMessage::FloatingPoint { size: ..=4, .. } => Column::F32(dataset.read_numeric_as()?),
            DatatypeMessage::FloatingPoint { .. } => Column::F64(dataset.read_numeric_as()?),
            DatatypeMessage::FixedPoint { signed: false, .. } => Column::U64(dataset.read_numeric_as()?),
            _ => Column::I64(dataset.read_numeric_as()?),
        })
    }

    /// Refuses `len` values that the rest of the file cannot hold or the memory cannot take, before any is read.
    fn claim(&self, dataset: &H5Dataset, len: u64) -> Outcome<()> {
        if matches!(dataset.storage_layout()?, StorageLayout::Virtual)
            || !dataset.external_files()?.is_empty()
        {
            return Err("its values are in another file".into());
        }
        let packing = if dataset.filters()?.is_empty() { 1 } else { MAX_COMPRESSION };
        let chunk = dataset.chunk_dims().unwrap_or_default().into_iter().fold(1, u64::saturating_mul);
        let stored = if len == 0 { 0 } else { len.max(chunk) };
        let least = stored.saturating_mul(dataset.element_size().max(1) as u64) / packing;
        let Some(unclaimed) = self.unclaimed.get().checked_sub(least) else {
            return Err(format!("its {stored} values cannot be in a file of {} bytes", self.bytes).into());
        };
        self.unclaimed.set(unclaimed);
        self.values.update(|values| values.saturating_add(len));
        // What is kept of the earlier ones, and this one as it is read, widened and cast.
        Ok(require_host(4.0 * self.values.get() as f64 + 20.0 * len as f64, "reading it")?)
    }
}

fn claimed_len(dataset: &H5Dataset, wanted: Option<usize>) -> Outcome<u64> {
    match (&dataset.shape()?[..], wanted) {
        (&[found], Some(len)) if found != len as u64 => {
            Err(format!("it has {found} values, not {len}").into())
        }
        (&[found], _) => Ok(found),
        (shape, _) => Err(format!("its shape is {shape:?}, not a list").into()),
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
