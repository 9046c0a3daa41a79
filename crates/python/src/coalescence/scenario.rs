//! Landscapes and samples, from the forms that Python's dataclasses give them.

use std::path::PathBuf;

use numpy::{PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;
use quadriga_coalescence::{Edges, Lineage, MapMode, Matrix, Noise, Raster, Sampling, Scenario, Turnover};
use serde::de::DeserializeOwned;

use super::to_slots;
use crate::arrays::slice;
use crate::convert::{Object, array, choice, field, from_plain, shaped, to_plain};
use crate::error::{Error, Result};
use crate::work::detached;

type Array<'py, T> = PyReadonlyArrayDyn<'py, T>;

fn plain<T: DeserializeOwned>(object: &Object, name: &str) -> Result<T> {
    from_plain(name, &object.getattr(name)?)
}

/// An object with values, a no-data value and a transform.
fn raster(object: &Object, name: &str) -> Result<Raster> {
    let given = object.getattr(name)?;
    let values: Array<f64> = field(&given, "values")?;
    let sides: Vec<u32> = values.shape().iter().filter_map(|&side| side.try_into().ok()).collect();
    let (2, &[height, width]) = (values.ndim(), &sides[..]) else {
        return Err(Error::value(format_args!(
            "{name} has the shape {:?}, but needs two axes",
            values.shape()
        )));
    };
    let mut raster = Raster::new(width, height, slice(&values)?.to_vec())?;
    (raster.no_data, raster.transform) = (field(&given, "no_data")?, plain(&given, "transform")?);
    Ok(raster)
}

/// The number of cells with each entry's row, column and weight.
fn matrix(given: &Object) -> Result<Matrix> {
    let (cells, rows, columns, weights): (u32, Array<u32>, Array<u32>, Array<f64>) = given.extract()?;
    let entries = slice(&rows)?.iter().zip(slice(&columns)?).zip(slice(&weights)?);
    detached(given.py(), || {
        Matrix::new(cells, entries.map(|((&row, &column), &weight)| (row, column, weight)).collect())
    })
}

pub fn scenario(object: &Object) -> Result<Scenario> {
    let named = |name| field::<String>(object, name);
    Ok(match &*named("kind")? {
        "NonSpatial" => Scenario::NonSpatial { area: field(object, "area")?, deme: field(object, "deme")? },
        "SpatiallyImplicit" => Scenario::SpatiallyImplicit {
            local_area: field(object, "local_area")?,
            local_deme: field(object, "local_deme")?,
            meta_area: field(object, "meta_area")?,
            meta_deme: field(object, "meta_deme")?,
            migration: field(object, "migration")?,
        },
        "AlmostInfinite" => Scenario::AlmostInfinite {
            sample: plain(object, "sample")?,
            dispersal: plain(object, "dispersal")?,
        },
        "WrappingNoise" => Scenario::WrappingNoise {
            noise: Noise {
                seed: field(object, "seed")?,
                coverage: field(object, "coverage")?,
                scale: field(object, "scale")?,
                persistence: field(object, "persistence")?,
                octaves: field(object, "octaves")?,
            },
            sample: plain(object, "sample")?,
            sigma: field(object, "sigma")?,
        },
        "SpatiallyExplicit" => Scenario::SpatiallyExplicit {
            habitat: raster(object, "habitat")?,
            dispersal: matrix(&object.getattr("dispersal")?)?,
            turnover: match field(object, "turnover") {
                Ok(rate) => Turnover::Uniform(rate),
                Err(_) => Turnover::Map(raster(object, "turnover")?),
            },
            mode: choice(
                "mode",
                &named("mode")?,
                &[("strict", MapMode::Strict), ("off_by_one", MapMode::OffByOne), ("fix_me", MapMode::FixMe)],
            )?,
        },
        "DensityMap" => Scenario::Raster {
            density: raster(object, "density")?,
            deme: field(object, "deme")?,
            dispersal: plain(object, "dispersal")?,
            edges: choice(
                "edges",
                &named("edges")?,
                &[("closed", Edges::Closed), ("infinite", Edges::Infinite)],
            )?,
        },
        other => return Err(Error::value(format_args!("{other} is no scenario"))),
    })
}

/// An object with a fraction, a mask, and perhaps lineages as their references, times and slots.
pub fn sampling(object: &Object) -> Result<Sampling> {
    let lineages: Option<(Array<u64>, Array<f64>, Array<u32>)> = field(object, "lineages")?;
    let Some((references, times, slots)) = &lineages else {
        let mask = (!object.getattr("mask")?.is_none()).then(|| raster(object, "mask")).transpose()?;
        return Ok(Sampling::Habitat { fraction: field(object, "fraction")?, mask });
    };
    if times.len() != references.len() || slots.shape() != [references.len(), 3] {
        return Err(Error::value("lineages: each needs a reference, a time, and a slot of x, y and i"));
    }
    let rows = slice(references)?.iter().zip(slice(times)?).zip(to_slots(slice(slots)?));
    Ok(Sampling::List(rows.map(|((&reference, &time), slot)| Lineage { reference, time, slot }).collect()))
}

/// A TIFF's values, no-data value and transform.
#[pyfunction]
pub fn coalescence_raster(py: Python<'_>, path: PathBuf) -> Result<(Object<'_>, Option<f64>, Object<'_>)> {
    let raster = detached(py, || Raster::read(path))?;
    let (width, height) = raster.size();
    let values = shaped(py, raster.values().to_vec(), &[height as usize, width as usize])?;
    Ok((values, raster.no_data, to_plain(py, &raster.transform)?))
}

/// A TIFF's cells, and each entry's row, column and weight.
#[pyfunction]
pub fn coalescence_matrix(
    py: Python<'_>,
    path: PathBuf,
) -> Result<(u32, Object<'_>, Object<'_>, Object<'_>)> {
    let matrix = detached(py, || Matrix::read(path))?;
    let (rows, columns, weights): (Vec<_>, Vec<_>, Vec<_>) = matrix.entries().iter().copied().collect();
    Ok((matrix.cells(), array(py, rows), array(py, columns), array(py, weights)))
}
