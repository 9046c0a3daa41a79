//! A grid of numbers.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::geotiff::{GeoTiff, Piece};
use super::header::Header;
use super::samples::is_no_data;
use crate::{Error, Result};

/// The most cells in a raster.
const MOST_CELLS: u64 = 1 << 30;
/// Bytes that a cell takes until its landscape is built.
const CELL_BYTES: u64 = 28;
/// What a sparse file leaves out takes memory too, so past this many cells it must store a share of them.
const FREE_CELLS: u64 = 1 << 22;
const MOST_SPARSENESS: u64 = 4096;
/// Cells, about, that one thread at a time may write.
const BAND: usize = 1 << 16;

/// From columns and rows to the coordinates of a map.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transform {
    /// The outer corner of the first cell.
    pub origin: [f64; 2],
    /// The step from one column to the next.
    pub column: [f64; 2],
    /// The step from one row to the next.
    pub row: [f64; 2],
}

impl Transform {
    /// The coordinates of a point. The centre of the first cell is at `(0.5, 0.5)`.
    pub fn at(&self, column: f64, row: f64) -> [f64; 2] {
        [0, 1].map(|axis| self.origin[axis] + column * self.column[axis] + row * self.row[axis])
    }
}

/// A grid of numbers, row by row.
#[derive(Clone, Debug, PartialEq)]
pub struct Raster {
    width: u32,
    height: u32,
    values: Vec<f64>,
    /// The value that marks a cell without data. NaN always does.
    pub no_data: Option<f64>,
    /// Where it lies on a map.
    pub transform: Option<Transform>,
}

fn check_size(width: u32, height: u32) -> std::result::Result<usize, String> {
    match u64::from(width) * u64::from(height) {
        cells @ 1..=MOST_CELLS => Ok(cells as usize),
        _ => Err(format!("a raster has 1 to {MOST_CELLS} cells, and this one is {width} x {height}")),
    }
}

impl Raster {
    /// A raster of `width * height` values.
    pub fn new(width: u32, height: u32, values: Vec<f64>) -> Result<Self> {
        if check_size(width, height).map_err(|reason| Error::invalid("raster", reason))? != values.len() {
            return Err(Error::invalid(
                "raster",
                format!("{} values do not fill {width} x {height} cells", values.len()),
            ));
        }
        Ok(Self { width, height, values, no_data: None, transform: None })
    }

    /// Reads the first image of a one-band TIFF of any numeric type, with its GeoTIFF position and GDAL no-data value.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let image = GeoTiff::open(path)?;
        let Header { width, height, no_data, transform, .. } = image.header;
        let cells = check_size(width, height).map_err(|reason| Error::input(path, reason))?;
        let stored = image.header.chunks.iter().filter(|chunk| chunk.offset.is_some());
        let stored: u64 = stored.map(|chunk| u64::from(chunk.width) * u64::from(chunk.height)).sum();
        if cells as u64 > FREE_CELLS.max(stored.saturating_mul(MOST_SPARSENESS)) {
            let reason = format!(
                "it stores {stored} of its {width} x {height} cells, under 1 in {MOST_SPARSENESS}: crop it to its data"
            );
            return Err(Error::input(path, reason));
        }
        let wanted = cells as u64 * CELL_BYTES;
        if wanted > (image.header.file_bytes << 10).max(1 << 28) {
            // So much from so little is believed only once all of it has been decoded.
            image.fold(|(), _| {})?;
        }
        let values = (wanted <= quadriga_common::host_memory()).then(|| bytemuck::try_zeroed_vec(cells).ok());
        let mut values = values.flatten().ok_or_else(|| {
            Error::input(
                path,
                format!("its {width} x {height} cells need {wanted} bytes, more memory than there is"),
            )
        })?;

        let at = |x: u32, y: u32| y as usize * width as usize + x as usize;
        let band = BAND.next_multiple_of(width as usize);
        let bands: Vec<_> = values.chunks_mut(band).map(Mutex::new).collect();
        image.fold(|(), Piece { x, y, values }| {
            let mut own = bands[at(x, y) / band].lock().unwrap_or_else(PoisonError::into_inner);
            own[at(x, y) % band..][..values.len()].copy_from_slice(values);
        })?;
        if let Some(blank) = no_data.filter(|&blank| blank != 0.0) {
            values.iter_mut().filter(|value| is_no_data(**value, blank)).for_each(|value| *value = blank);
            for gap in image.header.chunks.iter().filter(|chunk| chunk.offset.is_none()) {
                (gap.y..gap.y + gap.height)
                    .for_each(|y| values[at(gap.x, y)..][..gap.width as usize].fill(blank));
            }
        }
        Ok(Self { width, height, values, no_data, transform })
    }

    /// Columns and rows.
    pub fn size(&self) -> (u32, u32) {
        (self.width, self.height)
    }

    /// The values, row by row, as they were stored.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The value of a cell, unless it has no data.
    pub(crate) fn get(&self, cell: usize) -> Option<f64> {
        Some(self.values[cell]).filter(|&value| !value.is_nan() && Some(value) != self.no_data)
    }

    pub(crate) fn name_cell(&self, cell: usize) -> String {
        format!("cell ({}, {})", cell % self.width as usize, cell / self.width as usize)
    }

    /// Fails if both have a position and a corner of one is half a cell or more from the other's.
    pub(crate) fn check_lies_on(&self, key: &str, other: Option<Transform>) -> Result<()> {
        let (Some(own), Some(other)) = (self.transform, other) else { return Ok(()) };
        let cell = own.column[0].hypot(own.column[1]).min(own.row[0].hypot(own.row[1]));
        for (column, row) in [(0, 0), (self.width, 0), (0, self.height)] {
            let [a, b] = [own, other].map(|transform| transform.at(column.into(), row.into()));
            if (a[0] - b[0]).hypot(a[1] - b[1]) > cell / 2.0 {
                return Err(Error::invalid(
                    key,
                    format!("it has a corner at {a:?}, where the landscape's is at {b:?}"),
                ));
            }
        }
        Ok(())
    }

    pub(crate) fn check_fits(&self, key: &str, (width, height): (u64, u64), other: &str) -> Result<()> {
        if (self.width.into(), self.height.into()) == (width, height) {
            return Ok(());
        }
        Err(Error::invalid(
            key,
            format!("it is {} x {} cells, but the {other} is {width} x {height}", self.width, self.height),
        ))
    }
}
