//! The species tables as Arrow IPC files.

use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, FixedSizeBinaryArray, RecordBatch, UInt32Array, UInt64Array};
use arrow_ipc::writer::FileWriter;
use arrow_schema::{ArrowError, DataType, Field, Schema};
use quadriga_common::OutputFile;
use rayon::prelude::*;

use crate::{Error, Result, SpeciesTable};

/// Rows in a record batch.
const BATCH: usize = 1 << 20;
const NAME: DataType = DataType::FixedSizeBinary(24);

type Columns = std::result::Result<Vec<ArrayRef>, ArrowError>;

fn write(path: &Path, fields: Vec<Field>, batches: impl Iterator<Item = Columns>) -> Result<()> {
    let (mut file, schema) = (OutputFile::create(path)?, Arc::new(Schema::new(fields)));
    let write = || {
        let mut writer = FileWriter::try_new(&mut file, &schema)?;
        for columns in batches {
            writer.write(&RecordBatch::try_new(schema.clone(), columns?)?)?;
        }
        writer.finish()
    };
    write().map_err(|error| Error::output(path, error))?;
    Ok(file.finish()?)
}

fn narrow(values: impl Iterator<Item = u32>) -> ArrayRef {
    Arc::new(UInt32Array::from_iter_values(values))
}

fn wide(values: impl Iterator<Item = u64>) -> ArrayRef {
    Arc::new(UInt64Array::from_iter_values(values))
}

fn binary(values: impl Iterator<Item = Option<[u8; 24]>>) -> std::result::Result<ArrayRef, ArrowError> {
    Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(values, 24)?))
}

pub(super) fn individuals(path: &Path, table: &SpeciesTable) -> Result<()> {
    let whole = [
        ("id", DataType::UInt64),
        ("x", DataType::UInt32),
        ("y", DataType::UInt32),
        ("i", DataType::UInt32),
        ("parent", DataType::UInt64),
    ];
    let fields = whole
        .into_iter()
        .map(|(name, kind)| Field::new(name, kind, false))
        .chain([Field::new("species", NAME, true)]);
    let (names, mut parents) = (super::names(table), super::parents(table));
    let batches = table.individuals().chunks(BATCH).map(|rows| {
        Ok(vec![
            wide(rows.iter().map(|row| row.0)),
            narrow(rows.iter().map(|row| row.1.x)),
            narrow(rows.iter().map(|row| row.1.y)),
            narrow(rows.iter().map(|row| row.1.i)),
            wide(parents.by_ref().take(rows.len())),
            binary(rows.iter().map(|row| names[row.2 as usize]))?,
        ])
    });
    write(path, fields.collect(), batches)
}

pub(super) fn locations(path: &Path, table: &SpeciesTable) -> Result<()> {
    let fields =
        [("x", DataType::UInt32), ("y", DataType::UInt32), ("species", NAME), ("count", DataType::UInt64)];
    let mut keys: Vec<_> =
        table.individuals().iter().map(|&(_, slot, species)| (slot.y, slot.x, species)).collect();
    keys.par_sort_unstable();
    let stands: Vec<_> = keys.chunk_by(|a, b| a == b).map(|alike| (alike[0], alike.len() as u64)).collect();
    let names: Vec<_> = table.founders().iter().map(|founder| founder.id()).collect();
    let batches = stands.chunks(BATCH).map(|rows| {
        Ok(vec![
            narrow(rows.iter().map(|((_, x, _), _)| *x)),
            narrow(rows.iter().map(|((y, ..), _)| *y)),
            binary(rows.iter().map(|((.., species), _)| Some(names[*species as usize])))?,
            wide(rows.iter().map(|(_, count)| *count)),
        ])
    });
    write(path, fields.map(|(name, kind)| Field::new(name, kind, false)).to_vec(), batches)
}
