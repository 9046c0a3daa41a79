//! `network_config.json`. KNP writes it and never reads it, but it alone has the network's order,
//! and we add to it what the HDF5 files have no place for.

use std::collections::BTreeMap;
use std::path::Path;

use indexmap::IndexMap;
use quadriga_common::read_text;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::types::{EDGES, NODES, Side};
use crate::{Error, Result};

pub const FILE: &str = "network_config.json";
const VERSION: u32 = 1;
/// Far more than any folder's text files hold.
pub const MAX_TEXT: u64 = 1 << 28;

#[derive(Default, Serialize, Deserialize)]
pub struct Config {
    #[serde(default)]
    manifest: Value,
    networks: Networks,
    #[serde(default, skip_serializing_if = "Extras::is_empty", rename = "quadriga")]
    pub extras: Extras,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Networks {
    nodes: Vec<Entry>,
    edges: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    #[serde(flatten)]
    files: BTreeMap<String, Value>,
    #[serde(default)]
    populations: IndexMap<String, Value>,
}

/// Our additions, by UUID.
#[derive(Serialize, Deserialize)]
#[serde(default)]
pub struct Extras {
    version: u32,
    /// The names that are not UUIDs themselves.
    pub names: BTreeMap<String, String>,
    /// Every input in order, with its size, if the projections do not imply just that.
    pub inputs: IndexMap<String, u32>,
}

impl Default for Extras {
    fn default() -> Self {
        Self { version: VERSION, names: BTreeMap::new(), inputs: IndexMap::new() }
    }
}

impl Extras {
    fn is_empty(&self) -> bool {
        self.names.is_empty() && self.inputs.is_empty()
    }

    pub fn name(&self, uuid: &str) -> String {
        self.names.get(uuid).map_or(uuid, String::as_str).into()
    }
}

impl Config {
    pub fn new(populations: Vec<String>, projections: Vec<String>, extras: Extras) -> Self {
        let entry = |side: &Side, uuids: Vec<String>, about: Value| {
            let files = [("s_file", side.file), ("_types_file", side.types_file)];
            let files = files
                .map(|(key, file)| (format!("{}{key}", side.element), json!(format!("$NETWORK_DIR/{file}"))));
            vec![Entry {
                files: files.into(),
                populations: uuids.into_iter().map(|uuid| (uuid, about.clone())).collect(),
            }]
        };
        let nodes = entry(&NODES, populations, json!({"type": "point_neuron"}));
        let edges = entry(&EDGES, projections, json!({}));
        Self { manifest: json!({"$NETWORK_DIR": "."}), networks: Networks { nodes, edges }, extras }
    }

    /// The file in `folder`. Like KNP, we do without one.
    pub fn read(folder: &Path) -> Result<Self> {
        let path = &folder.join(FILE);
        if !path.exists() {
            return Ok(Self::default());
        }
        let config: Self =
            serde_json::from_str(&read_text(path, MAX_TEXT)?).map_err(|error| Error::file(path, error))?;
        match config.extras.version {
            VERSION => Ok(config),
            other => {
                Err(Error::file(path, format!("quadriga.version is {other}, and only {VERSION} can be read")))
            }
        }
    }

    /// The UUIDs of the populations or the projections, in the network's order.
    pub fn order(&self, side: &Side) -> impl Iterator<Item = &String> {
        let entries = if side.element == NODES.element { &self.networks.nodes } else { &self.networks.edges };
        entries.iter().flat_map(|entry| entry.populations.keys())
    }
}
