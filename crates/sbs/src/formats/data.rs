//! Images and labels, as IDX or `.npy` files that may be gzipped.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;
use quadriga_common::npy::{self, Array, Data};
use quadriga_common::{FileError, max_unpacked_bytes};

use super::{idx, together};
use crate::dataset::{Dataset, Images};
use crate::error::{Error, Result};

/// The most bytes that an array in a file may have.
const MOST_BYTES: u64 = 1 << 35;
const GZIP: &[u8] = &[0x1F, 0x8B];

fn read_array(path: &Path) -> Result<Array> {
    let failed = FileError::reading(path);
    let mut file = BufReader::new(File::open(path).map_err(failed)?);
    let metadata = file.get_ref().metadata().map_err(failed)?;
    let bytes = if metadata.is_file() { metadata.len() } else { MOST_BYTES };
    let is_gzipped = match file.fill_buf().map_err(failed)? {
        [] => return Err(FileError::invalid(path, "the file is empty").into()),
        start => start.starts_with(GZIP),
    };
    let (mut reader, bytes): (Box<dyn BufRead>, _) = match is_gzipped {
        true => (Box::new(BufReader::new(MultiGzDecoder::new(file))), max_unpacked_bytes(bytes)),
        false => (Box::new(file), bytes),
    };
    let is_npy = reader.fill_buf().map_err(failed)?.first() == npy::MAGIC.first();
    let most = bytes.min(MOST_BYTES);
    let array = if is_npy { npy::read_from(reader, most) } else { idx::read(reader, most) };
    Ok(array.map_err(|reason| {
        let limit = match (is_gzipped, bytes > most) {
            (_, true) => format!(" (a data file may hold {most} bytes)"),
            (true, _) => {
                format!(" (a gzipped file of this size may hold {most} bytes; unpack one that has more)")
            }
            _ => String::new(),
        };
        FileError::invalid(path, reason + &limit)
    })?)
}

/// Reads an array of any type, whose axes and values are taken as by [`Images::arranged`].
pub fn read_images(path: &Path) -> Result<Images> {
    let array = read_array(path)?;
    let shape = array.shape.clone();
    let images = match array.data {
        Data::U8(bytes) => Images::from_bytes(&bytes, &shape),
        _ => Images::arranged(array.into_vec().map_err(|error| FileError::invalid(path, error))?, &shape),
    };
    images.map_err(|error| error.in_file(path))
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
    let idx = |what, axes| {
        [('-', ".gz"), ('-', ""), ('.', "")]
            .map(|(dash, ending)| folder.join(format!("{prefix}-{what}{dash}idx{axes}-ubyte{ending}")))
    };
    let stored = split.storage().map(|name| together::locate(folder, name));
    if stored[0].is_file() {
        return Ok(stored);
    }
    // One of the two may have been unpacked. If the labels are missing, reading them says so.
    let [images, labels] = [idx("images", 3), idx("labels", 1)]
        .map(|paths| paths.iter().find(|path| path.is_file()).unwrap_or(&paths[0]).clone());
    if !images.is_file() {
        let cause = format!("it has neither {} nor {prefix}-images-idx3-ubyte.gz", split.storage()[0]);
        return Err(FileError::invalid(folder, cause).into());
    }
    Ok([images, labels])
}

/// Writes a split into `folder` as pytorch-sbs reads it.
pub fn write_split(folder: &Path, split: Split, dataset: &Dataset) -> Result<()> {
    write_splits(folder, &[(split, dataset)])
}

/// Likewise for several. The folder is made if need be, and the files appear together or not at all.
pub fn write_splits(folder: &Path, splits: &[(Split, &Dataset)]) -> Result<()> {
    Ok(together::write(folder, |staged| {
        splits.iter().try_for_each(|(split, dataset)| {
            write_files(split.storage().map(|name| staged.join(name)), dataset)
        })
    })?)
}

fn write_files([images, labels]: [PathBuf; 2], dataset: &Dataset) -> std::result::Result<(), FileError> {
    let ([count, channels, rows, columns], planar) = (dataset.images.shape(), dataset.images.values());
    let (pixels, shape) = (rows * columns, [count, rows, columns, channels]);
    let (shape, values) = if channels == 1 {
        (&shape[..3], Cow::Borrowed(planar))
    } else {
        let each = planar.chunks(channels * pixels);
        let values =
            each.flat_map(|image| (0..pixels).flat_map(move |pixel| image[pixel..].iter().step_by(pixels)));
        (&shape[..], values.copied().collect())
    };
    npy::write(&images, shape, &values)?;
    let wide: Vec<u64> = dataset.labels.iter().map(|&label| label.into()).collect();
    npy::write(&labels, &[wide.len()], &wide)
}
