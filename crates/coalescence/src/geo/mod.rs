//! Rasters and dispersal matrices, in memory and from GeoTIFF files.

mod geotiff;
mod grey;
mod matrix;
mod raster;

pub use matrix::Matrix;
pub use raster::{Raster, Transform};
