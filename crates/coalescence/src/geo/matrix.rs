//! Dispersal weights between the cells of a map.

use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::geotiff::{GeoTiff, Piece};
use super::header::Header;
use super::samples::is_no_data;
use crate::{Error, Result};

/// The most cells of a map whose matrix is read from a dense file.
const MOST_DENSE_CELLS: u32 = 1 << 18;
/// Bytes that a weight takes until its landscape is built.
const WEIGHT_BYTES: u64 = 32;

/// A sparse square matrix of weights. Row and column number the child's and the parent's cell, as `y * width + x`.
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix {
    cells: u32,
    entries: Vec<(u32, u32, f64)>,
}

impl Matrix {
    /// A matrix from `(row, column, weight)` in any order. Weights of the same pair add up.
    pub fn new(cells: u32, mut entries: Vec<(u32, u32, f64)>) -> Result<Self> {
        entries.retain(|entry| entry.2 != 0.0);
        let cell = |&(row, column, _): &(u32, u32, f64)| (row, column);
        if !entries.is_sorted_by_key(cell) {
            entries.par_sort_by_key(cell);
        }
        for &(row, column, weight) in &entries {
            let fault = if row.max(column) >= cells {
                format!("is outside {cells} cells")
            } else if !(weight > 0.0 && weight.is_finite()) {
                format!("has the weight {weight}, which is not a finite number of at least 0")
            } else {
                continue;
            };
            return Err(Error::invalid("scenario.dispersal", format!("row {row}, column {column} {fault}")));
        }
        Ok(Self { cells, entries })
    }

    /// Reads a dense matrix from a one-band TIFF, keeping only what is neither zero nor no-data.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let image = GeoTiff::open(path)?;
        let Header { width, height, no_data, .. } = image.header;
        if width != height || width > MOST_DENSE_CELLS {
            let reason = format!(
                "a dispersal matrix is square, with at most {MOST_DENSE_CELLS} rows, and this one is {width} x {height}"
            );
            return Err(Error::input(path, reason));
        }
        let is_data = |weight: f64| no_data.is_none_or(|none| !is_no_data(weight, none));
        let (found, most) = (AtomicU64::new(0), quadriga_common::host_memory() / WEIGHT_BYTES);
        let parts = image.fold(|entries: &mut Vec<_>, Piece { x, y, values }| {
            const RUN: usize = 32;
            if found.load(Relaxed) > most {
                return;
            }
            let before = entries.len();
            for (x, run) in (x..).step_by(RUN).zip(values.chunks(RUN)) {
                if run.iter().fold(0, |bits, weight| bits | weight.to_bits()) != 0 {
                    let weights = (x..).zip(run).filter(|&(_, &weight)| weight != 0.0 && is_data(weight));
                    entries.extend(weights.map(|(x, &weight)| (y, x, weight)));
                }
            }
            found.fetch_add((entries.len() - before) as u64, Relaxed);
        })?;
        if found.into_inner() > most {
            let reason =
                format!("it has more than {most} weights above 0, which is all that the memory holds");
            return Err(Error::input(path, reason));
        }
        let entries = parts.into_iter().reduce(|mut entries, part| {
            entries.extend(part);
            entries
        });
        Self::new(width, entries.unwrap_or_default()).map_err(|error| Error::input(path, error))
    }

    /// Its rows, and so its columns.
    pub fn cells(&self) -> u32 {
        self.cells
    }

    /// The `(row, column, weight)` that are not zero, in order.
    pub fn entries(&self) -> &[(u32, u32, f64)] {
        &self.entries
    }
}
