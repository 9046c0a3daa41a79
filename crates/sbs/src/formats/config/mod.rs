//! The three JSON files of pytorch-sbs.

mod keys;
mod read;
mod write;

use std::io::Write;
use std::path::{Path, PathBuf};

use json_comments::StripComments;
use quadriga_common::{FileError, read_text, write_file};
use serde::Deserialize;
use serde_json::{Map, Value};

use self::keys::Keys;
use super::together;
use crate::error::{Error, Result};
use crate::network::Architecture;
use crate::train::Settings;

const MOST_BYTES: u64 = 1 << 20;

/// The keys of each of [`Config::FILES`]. The last gets the rest.
const OWN_KEYS: [&[&str]; 3] = [&["data_path", "data_mode"], &["network_structure"], &[]];

/// A network, its data and its training.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// The network.
    pub architecture: Architecture,
    /// How it is trained. The files have no seed.
    pub settings: Settings,
    /// For how many epochs.
    pub epochs: u32,
    /// What its first weights are drawn from.
    pub weight_range: [f32; 2],
    /// The folder of its data.
    pub data_path: Option<PathBuf>,
}

impl Default for Config {
    /// What pytorch-sbs ships for MNIST.
    fn default() -> Self {
        let (architecture, settings) = (Architecture::mnist(), Settings::default());
        Self { architecture, settings, epochs: 200, weight_range: [1.0, 1.1], data_path: None }
    }
}

impl Config {
    /// The names of the files.
    pub const FILES: [&str; 3] = ["dataset.json", "network.json", "def.json"];

    /// Reads and merges JSON files, which may have comments; later ones win. A folder stands for
    /// those of `dataset.json`, `network.json` and `def.json` that it has. `data_path` is relative to
    /// the file that gives it.
    pub fn read(paths: &[impl AsRef<Path>]) -> Result<Self> {
        let (mut merged, mut data_path) = (Value::Object(Map::new()), None);
        for path in paths.iter().map(AsRef::as_ref) {
            let (folder, files) = if path.is_dir() {
                let files = Self::FILES.iter().map(|name| together::locate(path, name));
                (path, files.filter(|file| file.exists()).collect())
            } else {
                (path.parent().unwrap_or(path), vec![path.to_owned()])
            };
            if files.is_empty() {
                return Err(
                    FileError::invalid(path, "it has no network.json, def.json or dataset.json").into()
                );
            }
            for file in files {
                let value = read_file(&file)?;
                if let Some(given) = value["data_path"].as_str() {
                    data_path = (!given.is_empty()).then(|| folder.join(given));
                }
                merge(&mut merged, value);
            }
        }
        let names: Vec<_> = paths.iter().map(|path| path.as_ref().to_string_lossy()).collect();
        let keys = Keys::deserialize(&merged).map_err(|error| Error::setting("the merged files", error));
        let config = keys.and_then(|keys| keys.config(data_path));
        config.map_err(|error| error.in_file(Path::new(&names.join(", "))))
    }

    /// Writes the three files into `folder`, which is made if need be, together or not at all. Fails
    /// if they cannot say all that this does, as when layers differ in `epsilon_0`.
    pub fn write(&self, folder: &Path) -> Result<()> {
        let keys = Keys::new(self);
        let read_back = keys.config(None)?;
        if read_back.architecture != self.architecture {
            return Err(Error::setting(
                "the network",
                "pytorch-sbs's files give all layers the same step sizes",
            ));
        }
        if read_back.settings != (Settings { seed: 0, ..self.settings }) {
            return Err(Error::setting(
                "the settings",
                "pytorch-sbs's files always crop at random and wait for a plateau",
            ));
        }
        // Through text, an f32 keeps its shortest digits.
        let text = serde_json::to_string(&keys).map_err(|error| Error::setting("data_path", error))?;
        let mut rest: Map<String, Value> = serde_json::from_str(&text).expect("our own JSON");
        Ok(together::write(folder, |staged| {
            for (name, own) in Self::FILES.into_iter().zip(OWN_KEYS) {
                let part: Map<_, _>;
                (part, rest) = rest.into_iter().partition(|(key, _)| own.is_empty() || own.contains(&&**key));
                write_file(&staged.join(name), |file| writeln!(file, "{:#}", Value::Object(part)))?;
            }
            Ok(())
        })?)
    }
}

fn read_file(path: &Path) -> Result<Value> {
    let text = read_text(path, MOST_BYTES)?;
    let parsed = serde_json::from_reader(StripComments::new(text.as_bytes()));
    let value = tidy(Value::Object(parsed.map_err(|error| FileError::invalid(path, error))?));
    // Checked by itself, so that an error names this file.
    serde_path_to_error::deserialize::<_, Keys>(&value).map_err(|error| FileError::invalid(path, error))?;
    Ok(value)
}

/// Makes `8.0` and `1e3` the whole numbers that they are, and puts keys in lower case: since unknown
/// keys are ignored, `Batch_Size` would otherwise be lost without a word.
fn tidy(value: Value) -> Value {
    const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    match value {
        Value::Number(number) => match number.as_f64() {
            Some(whole) if whole.fract() == 0.0 && whole.abs() < EXACT => (whole as i64).into(),
            _ => number.into(),
        },
        Value::Array(entries) => entries.into_iter().map(tidy).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(key, value)| (key.trim().to_lowercase(), tidy(value))).collect()
        }
        other => other,
    }
}

fn merge(into: &mut Value, from: Value) {
    match (into, from) {
        (Value::Object(into), Value::Object(from)) => {
            from.into_iter().for_each(|(key, value)| merge(into.entry(key).or_insert(Value::Null), value));
        }
        (into, from) => *into = from,
    }
}
