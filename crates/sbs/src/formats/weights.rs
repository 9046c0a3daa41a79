//! Weights as `Weight_L{layer}_S{epoch}.npy`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use quadriga_common::{FileError, npy};

use crate::error::{Error, Result};
use crate::layer::Layer;
use crate::network::{Architecture, Network, Stage};
use crate::tensor::Tensor;

/// A layer's files, by what follows its number in their names.
type Files = BTreeMap<String, PathBuf>;

fn list(folder: &Path) -> Result<BTreeMap<usize, Files>> {
    let (failed, mut layers) = (FileError::reading(folder), BTreeMap::<usize, Files>::new());
    for entry in folder.read_dir().map_err(failed)? {
        let entry = entry.map_err(failed)?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        let middle = name.strip_prefix("weight_l").and_then(|rest| rest.strip_suffix(".npy"));
        if let Some((layer, tag)) = middle.and_then(|middle| middle.split_once('_'))
            && let Ok(layer) = layer.parse()
        {
            layers.entry(layer).or_default().insert(tag.to_owned(), entry.path());
        }
    }
    Ok(layers)
}

/// Reads a file for each layer, SbS pooling apart, and scales each column to sum to 1.
///
/// If layers have several files, it reads the latest epoch that all of those have.
pub fn read_weights(architecture: Architecture, folder: &Path) -> Result<Network> {
    let layers = list(folder)?;
    for (&number, files) in &layers {
        if !matches!(architecture.stages.get(number), Some(Stage::Layer(..))) {
            let path = files.values().next().map_or(folder, |path| path);
            return Err(
                FileError::invalid(path, format!("the network's layer {number} has no weights")).into()
            );
        }
    }
    let several: Vec<&Files> = layers.values().filter(|files| files.len() > 1).collect();
    let tags = several.first().into_iter().flat_map(|files| files.keys());
    let common = tags.filter(|&tag| several.iter().all(|files| files.contains_key(tag)));
    let latest = common.filter_map(|tag| Some((tag.strip_prefix('s')?.parse::<u64>().ok()?, tag))).max();
    Network::new(architecture, |number, layer| {
        let invalid = |reason: &str| FileError::invalid(folder, format!("{reason} Weight_L{number}_*.npy"));
        let files = layers.get(&number).ok_or_else(|| invalid("there is no"))?;
        let path =
            if files.len() == 1 { files.values().next() } else { latest.and_then(|(_, tag)| files.get(tag)) };
        let path = path.ok_or_else(|| invalid("no epoch has all the layers, and there are several"))?;
        read_layer(layer, path).map_err(|error| error.in_file(path))
    })
}

fn read_layer(layer: &Layer, path: &Path) -> Result<Vec<f32>> {
    let array = npy::read(path)?;
    let shape = array.shape.clone();
    let mut weights = array.into_vec().map_err(|error| Error::setting("weights", error))?;
    Tensor::host(&weights, &shape).require("weights", &layer.weights_shape())?;
    layer.normalise(&mut weights).map(|()| weights)
}

/// Writes a file for each layer, SbS pooling apart, into `folder`, which is made if need be.
pub fn write_weights(network: &Network, folder: &Path, epoch: u32) -> Result<()> {
    std::fs::create_dir_all(folder).map_err(FileError::writing(folder))?;
    for (number, (stage, weights)) in network.architecture().stages.iter().zip(network.weights()).enumerate()
    {
        if let Some(layer) = stage.stored() {
            npy::write(
                &folder.join(format!("Weight_L{number}_S{epoch}.npy")),
                &layer.weights_shape(),
                weights,
            )?;
        }
    }
    Ok(())
}
