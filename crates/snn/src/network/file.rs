//! The JSON network file.

use std::path::Path;

use serde::de::{self, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Network;
use crate::{Error, Result};

/// The `schema` of the files that we write.
pub const SCHEMA: &str = "quadriga-snn/1";
/// The `schema` of KNP's reference cases, which are a subset.
const CASE_SCHEMA: &str = "snn-case/1";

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
        // Tracking the path costs time, so only a failure pays for it.
        let mut network: Self = serde_json::from_str(text).map_err(|error| {
            match serde_path_to_error::deserialize::<_, Self>(&mut serde_json::Deserializer::from_str(text)) {
                Err(traced) if traced.path().iter().len() > 0 && error.is_data() => {
                    Error::invalid(traced.path(), error)
                }
                _ => Error::invalid("not a JSON network", error),
            }
        })?;
        for i in 0..network.projections.len() {
            let projection = &network.projections[i];
            if projection.name.is_empty() {
                network.projections[i].name = network.projection_name(&projection.pre, &projection.post);
            }
        }
        Ok(network)
    }

    /// The text of its network file.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("all keys are strings")
    }

    /// Reads a network file, and the files of spikes and images that it names.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = std::fs::read_to_string(path).map_err(|error| Error::file(path, error))?;
        Self::from_json(&text).map_err(|error| Error::file(path, error))
    }

    /// Writes its network file, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        std::fs::write(path, self.to_json()).map_err(|error| Error::write(path, error))
    }
}
