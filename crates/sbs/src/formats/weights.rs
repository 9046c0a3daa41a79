//! Weights as `Weight_L{layer}_S{epoch}.npy`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use quadriga_common::{FileError, npy};

use super::together;
use crate::error::{Error, Result};
use crate::layer::Layer;
use crate::network::{Architecture, Network, Stage};
use crate::tensor::Tensor;

/// Where a run of pytorch-sbs keeps its weights.
pub const WEIGHTS_FOLDER: &str = "Parameters";

/// A layer's files, by what follows its number in their names.
type Files = BTreeMap<String, PathBuf>;

fn list(folder: &Path) -> Result<BTreeMap<usize, Files>> {
    let mut layers = BTreeMap::<usize, Files>::new();
    for file in together::names(folder).map_err(FileError::reading(folder))? {
        let name = file.to_string_lossy().to_lowercase();
        let middle = name.strip_prefix("weight_l").and_then(|rest| rest.strip_suffix(".npy"));
        if let Some((layer, tag)) = middle.and_then(|middle| middle.split_once('_'))
            && let Ok(layer) = layer.parse()
        {
            layers.entry(layer).or_default().insert(tag.to_owned(), together::locate(folder, &file));
        }
    }
    Ok(layers)
}

/// The file of each stage that has one in `folder`, or else in its `Parameters` folder.
///
/// They are of the latest epoch that every layer with files has. Failing that, each must have one.
pub fn find_weights(architecture: &Architecture, folder: &Path) -> Result<Vec<Option<PathBuf>>> {
    let mut layers = list(folder)?;
    if layers.is_empty() && folder.join(WEIGHTS_FOLDER).is_dir() {
        layers = list(&folder.join(WEIGHTS_FOLDER))?;
    }
    let tags = layers.values().take(1).flat_map(Files::keys);
    let common = tags.filter(|&tag| layers.values().all(|files| files.contains_key(tag)));
    let latest = common.filter_map(|tag| Some((tag.strip_prefix('s')?.parse::<u64>().ok()?, tag))).max();
    let mut found = vec![None; architecture.stages.len()];
    for (&number, files) in &layers {
        let path = match latest {
            Some((_, tag)) => files.get(tag),
            None => files.values().next().filter(|_| files.len() == 1),
        };
        let several = format!("there are several Weight_L{number}_*.npy, and no epoch has all the layers");
        let path = path.ok_or_else(|| FileError::invalid(folder, several))?;
        if !matches!(architecture.stages.get(number), Some(Stage::Layer(..))) {
            return Err(
                FileError::invalid(path, format!("the network's layer {number} has no weights")).into()
            );
        }
        found[number] = Some(path.clone());
    }
    Ok(found)
}

/// Reads the files of [`find_weights`], and scales each column to sum to 1. Every layer needs one,
/// SbS pooling apart.
pub fn read_weights(architecture: Architecture, folder: &Path) -> Result<Network> {
    read_weights_or(architecture, folder, |number, _| {
        Err(FileError::invalid(folder, format!("there is no Weight_L{number}_*.npy")).into())
    })
}

/// As [`read_weights`], with what `missing` gives for each numbered layer that has no file.
pub fn read_weights_or(
    architecture: Architecture,
    folder: &Path,
    mut missing: impl FnMut(usize, &Layer) -> Result<Vec<f32>>,
) -> Result<Network> {
    let files = find_weights(&architecture, folder)?;
    Network::new(architecture, |number, layer| match &files[number] {
        Some(path) => read_layer(layer, path).map_err(|error| error.in_file(path)),
        None => missing(number, layer),
    })
}

fn read_layer(layer: &Layer, path: &Path) -> Result<Vec<f32>> {
    let array = npy::read(path)?;
    let shape = array.shape.clone();
    let mut weights = array.into_vec().map_err(|error| Error::setting("weights", error))?;
    Tensor::host(&weights, &shape).require("weights", &layer.weights_shape())?;
    layer.normalise(&mut weights).map(|()| weights)
}

/// Writes a file for each layer, SbS pooling apart, into `folder`, which is made if need be. They
/// appear together or not at all.
pub fn write_weights(network: &Network, folder: &Path, epoch: u32) -> Result<()> {
    let stages = network.architecture().stages.iter().zip(network.weights()).enumerate();
    let mut layers = stages.filter_map(|(number, (stage, weights))| Some((number, stage.stored()?, weights)));
    Ok(together::write(folder, |staged| {
        layers.try_for_each(|(number, layer, weights)| {
            npy::write(
                &staged.join(format!("Weight_L{number}_S{epoch}.npy")),
                &layer.weights_shape(),
                weights,
            )
        })
    })?)
}
