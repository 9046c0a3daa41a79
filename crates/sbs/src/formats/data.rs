//! Images and labels, as IDX or `.npy` files that may be gzipped.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;
use quadriga_common::FileError;
use quadriga_common::npy::{self, Array};

use super::idx;
use crate::dataset::{Dataset, Images};
use crate::error::{Error, Result};

/// The most bytes that an array in a file may have.
const MOST_BYTES: u64 = 1 << 35;
/// Deflate can do no better.
const MOST_INFLATION: u64 = 1032;
const GZIP: &[u8] = &[0x1F, 0x8B];

fn read_array(path: &Path) -> Result<Array> {
    let failed = FileError::reading(path);
    let mut file = BufReader::new(File::open(path).map_err(failed)?);
    let metadata = file.get_ref().metadata().map_err(failed)?;
    let bytes = if metadata.is_file() { metadata.len() } else { MOST_BYTES };
    let (mut reader, bytes): (Box<dyn BufRead>, _) = match file.fill_buf().map_err(failed)? {
        [] => return Err(FileError::invalid(path, "the file is empty").into()),
        start if start.starts_with(GZIP) => {
            (Box::new(BufReader::new(MultiGzDecoder::new(file))), bytes.saturating_mul(MOST_INFLATION))
        }
        _ => (Box::new(file), bytes),
    };
    let is_npy = reader.fill_buf().map_err(failed)?.first() == npy::MAGIC.first();
    let bytes = bytes.min(MOST_BYTES);
    let array = if is_npy { npy::read_from(reader, bytes) } else { idx::read(reader, bytes) };
    Ok(array.map_err(|reason| FileError::invalid(path, reason))?)
}

/// Reads an array of any type, whose axes and values are taken as by [`Images::arranged`].
pub fn read_images(path: &Path) -> Result<Images> {
    let array = read_array(path)?;
    let shape = array.shape.clone();
    let values: Vec<f32> = array.into_vec().map_err(|error| FileError::invalid(path, error))?;
    Images::arranged(values, &shape).map_err(|error| error.in_file(path))
}

/// Reads `[N]` or `[N, 1]` whole numbers of any type.
pub fn read_labels(path: &Path) -> Result<Vec<u32>> {
    let array = read_array(path)?;
    if !matches!(array.shape[..], [_] | [_, 1]) {
        return Err(Error::shape("labels", "[N]".to_owned(), &array.shape).in_file(path));
    }
    Ok(array.into_vec().map_err(|error| FileError::invalid(path, format!("labels: {error}")))?)
}

/// Reads images, and checks that each has a label below `classes(image shape)`.
pub fn read_dataset(
    images: &Path,
    labels: &Path,
    classes: impl FnOnce([usize; 3]) -> Result<usize>,
) -> Result<Dataset> {
    let dataset = Dataset { images: read_images(images)?, labels: read_labels(labels)? };
    let classes = classes(dataset.images.image_shape()).map_err(|error| error.in_file(images))?;
    dataset.check_labels(classes).map_err(|error| error.in_file(labels))?;
    Ok(dataset)
}

/// A part of a data set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    /// What is learnt from.
    Train,
    /// What is only classified.
    Test,
}

impl Split {
    /// What pytorch-sbs calls its images and its labels.
    pub fn storage(self) -> [String; 2] {
        ["Pattern", "Label"].map(|what| format!("{self:?}{what}Storage.npy"))
    }
}

/// The files of a split's images and labels in `folder`: pytorch-sbs's `TrainPatternStorage.npy`
/// and so on, or else MNIST's `train-images-idx3-ubyte.gz` and so on, gzipped or not.
pub fn find_split(folder: &Path, split: Split) -> Result<[PathBuf; 2]> {
    let prefix = if split == Split::Train { "train" } else { "t10k" };
    let idx = |dash, ending| {
        [
            format!("{prefix}-images{dash}idx3-ubyte{ending}"),
            format!("{prefix}-labels{dash}idx1-ubyte{ending}"),
        ]
    };
    let names = [split.storage(), idx('-', ".gz"), idx('-', ""), idx('.', "")];
    let found =
        names.iter().map(|pair| pair.each_ref().map(|name| folder.join(name))).find(|pair| pair[0].is_file());
    found.ok_or_else(|| {
        FileError::invalid(folder, format!("it has neither {} nor {}", names[0][0], names[1][0])).into()
    })
}

/// Writes a split into `folder` as pytorch-sbs reads it.
pub fn write_split(folder: &Path, split: Split, dataset: &Dataset) -> Result<()> {
    let [images, labels] = split.storage().map(|name| folder.join(name));
    let [count, channels, rows, columns] = dataset.images.shape();
    let pixels = rows * columns;
    let each = dataset.images.values().chunks(channels * pixels);
    let values: Vec<f32> = each
        .flat_map(|image| (0..pixels).flat_map(move |pixel| image[pixel..].iter().step_by(pixels)))
        .copied()
        .collect();
    let shape = [count, rows, columns, channels];
    npy::write(&images, &shape[..if channels == 1 { 3 } else { 4 }], &values)?;
    let wide: Vec<u64> = dataset.labels.iter().map(|&label| label.into()).collect();
    Ok(npy::write(&labels, &[wide.len()], &wide)?)
}
