//! Data sets, and the configurations of pytorch-sbs.

use std::path::PathBuf;

use numpy::PyUntypedArrayMethods;
use pyo3::prelude::*;
use quadriga_sbs::formats::{self, Config, Split};
use quadriga_sbs::{Architecture, Dataset, Images};

use super::{Floats, Labels};
use crate::arrays::slice;
use crate::convert::{Object, array, choice, from_plain, shaped, to_plain};
use crate::error::{Error, Result, check_room};
use crate::work::{computed, detached};

pub fn dataset((images, labels): &(Floats, Labels)) -> Result<Dataset> {
    let (py, values, shape) = (images.py(), slice(images)?, images.shape());
    let images = detached(py, || Images::arranged(values.to_vec(), shape))?;
    Ok(Dataset { images, labels: slice(labels)?.to_vec() })
}

fn from_images(py: Python<'_>, images: Images) -> Result<Object<'_>> {
    let shape = images.shape();
    shaped(py, images.into_values(), &shape)
}

fn split(name: &str) -> Result<Split> {
    choice("split", name, &[("train", Split::Train), ("test", Split::Test)])
}

#[pyfunction]
pub fn sbs_read_images(py: Python<'_>, path: PathBuf) -> Result<Object<'_>> {
    from_images(py, detached(py, || formats::read_images(&path))?)
}

#[pyfunction]
pub fn sbs_read_labels(py: Python<'_>, path: PathBuf) -> Result<Object<'_>> {
    Ok(array(py, detached(py, || formats::read_labels(&path))?))
}

#[pyfunction]
pub fn sbs_find_split(folder: PathBuf, name: &str) -> Result<[PathBuf; 2]> {
    Ok(formats::find_split(&folder, split(name)?)?)
}

#[pyfunction]
pub fn sbs_write_split(py: Python<'_>, folder: PathBuf, name: &str, data: (Floats, Labels)) -> Result<()> {
    let (split, data) = (split(name)?, dataset(&data)?);
    detached(py, || data.check_labels(usize::MAX).and_then(|()| formats::write_split(&folder, split, &data)))
}

#[pyfunction]
pub fn sbs_patterns(
    py: Python<'_>,
    count: u32,
    side: u16,
    classes: u32,
    seed: u64,
) -> Result<[Object<'_>; 2]> {
    if count == 0 || side == 0 || classes == 0 {
        return Err(Error::value("count, side and classes must each be at least 1"));
    }
    let (count, side, classes) = (count as usize, usize::from(side), classes as usize);
    check_room("images", &[count, side, side], 4)?;
    let data = computed(py, || Dataset::patterns(count, side, classes, seed))?;
    Ok([from_images(py, data.images)?, array(py, data.labels)])
}

#[pyfunction]
pub fn sbs_preset<'py>(py: Python<'py>, name: &str) -> Result<Object<'py>> {
    let presets = [("mnist", Architecture::mnist as fn() -> _), ("cifar10", Architecture::cifar10)];
    to_plain(py, &choice("preset", name, &presets)?())
}

/// The architecture, settings, epochs and range of weights; then the folder of the data. The first
/// are JSON, in which an `f32` has the digits that it was given with.
#[pyfunction]
pub fn sbs_read_config(paths: Vec<PathBuf>) -> Result<(String, Option<PathBuf>)> {
    let Config { architecture, settings, epochs, weight_range, data_path } = Config::read(&paths)?;
    let text = serde_json::to_string(&(architecture, settings, epochs, weight_range));
    Ok((text.map_err(Error::value)?, data_path))
}

#[pyfunction]
pub fn sbs_write_config(plain: &Object, data_path: Option<PathBuf>, folder: PathBuf) -> Result<()> {
    let (architecture, settings, epochs, weight_range) = from_plain("config", plain)?;
    Ok(Config { architecture, settings, epochs, weight_range, data_path }.write(&folder)?)
}
