//! The JSON network file.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use quadriga_common::{npy, read_text, write_file};
use serde::de::{self, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_path_to_error::Segment;

use super::{Network, TextFile, free_name};
use crate::error::ensure;
use crate::{Error, Result};

/// The `schema` of the files that we write.
pub const SCHEMA: &str = "quadriga-snn/1";
/// The `schema` of KNP's reference cases, which are a subset.
const CASE_SCHEMA: &str = "snn-case/1";

/// The most bytes in a network file or a text file of spikes.
pub const MAX_TEXT: u64 = 1 << 32;

/// Reads either known schema, and writes ours.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Schema;

impl Serialize for Schema {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(SCHEMA)
    }
}

impl<'de> Deserialize<'de> for Schema {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match String::deserialize(deserializer)?.as_str() {
            SCHEMA | CASE_SCHEMA => Ok(Self),
            other => Err(de::Error::custom(format!("{other:?} is neither {SCHEMA:?} nor {CASE_SCHEMA:?}"))),
        }
    }
}

/// Any value, forgotten.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Ignored;

impl<'de> Deserialize<'de> for Ignored {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        IgnoredAny::deserialize(deserializer).map(|_| Self)
    }
}

impl Network {
    /// Parses the text of a network file. [`Self::check`] is left to the caller, or to a simulation.
    pub fn from_json(text: &str) -> Result<Self> {
        ensure!(text.trim_start().starts_with('{'), "not a JSON network", "it does not start with {{");
        // Tracking the path costs time, so only a failure pays for it.
        let mut network: Self = serde_json::from_str(text).map_err(|error| {
            match serde_path_to_error::deserialize::<_, Self>(&mut serde_json::Deserializer::from_str(text)) {
                Err(traced)
                    if traced.path().iter().any(|part| !matches!(part, Segment::Unknown))
                        && !error.is_eof() =>
                {
                    // Python writes these words where JSON has none.
                    let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or("");
                    let rest = line.get(error.column().saturating_sub(1)..).unwrap_or("");
                    match ["NaN", "Infinity"].iter().find(|word| rest.starts_with(**word)) {
                        Some(word) => Error::invalid(
                            traced.path(),
                            format!("{word} is not a finite number, at line {}", error.line()),
                        ),
                        None => Error::invalid(traced.path(), error),
                    }
                }
                _ => Error::invalid("not a JSON network", error),
            }
        })?;
        let mut names: HashSet<_> =
            network.projections.iter().map(|projection| projection.name.clone()).collect();
        let mut tried = HashMap::new();
        for projection in network.projections.iter_mut().filter(|projection| projection.name.is_empty()) {
            let stem = format!("{}_to_{}", projection.pre, projection.post);
            projection.name =
                free_name(&stem, tried.entry(stem.clone()).or_default(), |name| names.contains(name));
            names.insert(projection.name.clone());
        }
        Ok(network)
    }

    /// The files of spikes and images that [`Self::load`] read for it.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// The text of its network file.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("all keys are strings")
    }

    /// Reads a network file, and the files of spikes and images that it names. With the feature
    /// `sonata`, it also reads KNP's SONATA folders.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        #[cfg(feature = "sonata")]
        if path.is_dir() || crate::sonata::locate(path).is_some() {
            return crate::sonata::load(path);
        }
        let mut network =
            Self::from_json(&read_text(path, MAX_TEXT)?).map_err(|error| Error::file(path, error))?;
        let folder = path.parent().unwrap_or(Path::new(""));
        for input in &mut network.inputs {
            if let Some(TextFile { file, form }) = input.text.take() {
                if !input.spikes.is_empty() {
                    return Err(Error::file(
                        path,
                        format!("{}: give spikes or text, not both", input.place()),
                    ));
                }
                let file = network.files.push_mut(folder.join(file)).clone();
                input.parse(&read_text(&file, MAX_TEXT)?, form).map_err(|error| Error::file(&file, error))?;
            }
            let (place, size) = (input.place(), input.size as usize);
            if let Some(images) = &mut input.images
                && let Some(file) = images.file.take()
            {
                if !images.pixels.is_empty() {
                    return Err(Error::file(path, format!("{place}: give pixels or a file, not both")));
                }
                let file = network.files.push_mut(folder.join(file)).clone();
                let array = npy::read(&file)?;
                let pixels =
                    |shape: &[usize]| shape.iter().fold(1usize, |all, &side| all.saturating_mul(side));
                if pixels(&array.shape) != size && array.shape.get(1..).map(pixels) != Some(size) {
                    let cause =
                        format!("shape {:?} is not images of {size} pixels, for {place}", array.shape);
                    return Err(Error::file(&file, cause));
                }
                images.pixels = array.into_vec().map_err(|error| Error::file(&file, error))?;
            }
        }
        Ok(network)
    }

    /// Writes its network file, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(write_file(path.as_ref(), |file| Ok(serde_json::to_writer(file, self)?))?)
    }
}
