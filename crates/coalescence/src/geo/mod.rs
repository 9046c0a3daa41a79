//! Rasters and dispersal matrices, in memory and from GeoTIFF files.

mod geotiff;
mod grey;
mod header;
mod matrix;
mod raster;
mod samples;

pub use matrix::Matrix;
pub use raster::{Raster, Transform};
