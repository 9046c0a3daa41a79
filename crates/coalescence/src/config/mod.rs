//! rustcoalescence's RON configuration, with a few keys of our own.

mod algorithm;
mod reporter;
mod scenario;
mod syntax;

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use algorithm::AlgorithmKey;
pub(crate) use algorithm::Partitioning;
pub use reporter::Reporters;
pub(crate) use reporter::{Metacommunity, Reporter};
use scenario::ScenarioKey;
use serde::{Deserialize, Serialize};
pub(crate) use syntax::{parse, print};

use crate::error::Range;
use crate::scenario::one;
use crate::{Error, Lineage, Model, Protracted, Raster, Result, Sampling};

/// The longest configuration.
const MOST_BYTES: u64 = 1 << 30;

/// A configuration that has been read. Its paths no longer depend on where the file was.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename = "Simulate", deny_unknown_fields)]
pub struct Config {
    pub(crate) speciation: f64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) speciation_rates: Vec<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) protracted: Option<Protracted>,
    #[serde(default)]
    pub(crate) rng: Option<Rng>,
    scenario: ScenarioKey,
    #[serde(default, deserialize_with = "algorithm::with_optional_brackets")]
    pub(crate) algorithm: AlgorithmKey,
    #[serde(default)]
    pub(crate) partitioning: Partitioning,
    #[serde(default)]
    pub(crate) pause: Option<Pause>,
    #[serde(default)]
    pub(crate) log: Option<Log>,
    #[serde(default)]
    pub(crate) reporters: Reporters,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) checkpoint: Option<PathBuf>,
    #[serde(default)]
    pub(crate) sample: Sample,
    /// The file that it was read from.
    #[serde(skip)]
    pub(crate) source: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Rng {
    Seed(u64),
    Entropy,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Sample {
    #[serde(default = "one")]
    percentage: f64,
    #[serde(default)]
    pub mask: Option<PathBuf>,
    #[serde(default)]
    mode: SampleMode,
    #[serde(default)]
    origin: Origin,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
enum Origin {
    #[default]
    Habitat,
    List(Vec<Lineage>),
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
enum SampleMode {
    #[default]
    Genesis,
    Resume,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Pause {
    pub before: f64,
    pub config: PathBuf,
    #[serde(default)]
    destiny: Option<Destiny>,
    #[serde(default)]
    mode: Option<PauseMode>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Destiny {
    List,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum PauseMode {
    Resume,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename = "EventLog", deny_unknown_fields)]
pub(crate) struct Log {
    pub directory: PathBuf,
    #[serde(default = "a_million")]
    pub capacity: NonZeroU64,
}

fn a_million() -> NonZeroU64 {
    const { NonZeroU64::new(1_000_000).unwrap() }
}

/// The configuration of a replay of event logs.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Replay {
    pub(crate) log: Segments,
    #[serde(default)]
    pub(crate) mode: ReplayMode,
    #[serde(default)]
    pub(crate) reporters: Reporters,
    #[serde(skip)]
    pub(crate) source: Option<PathBuf>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename = "EventLog", deny_unknown_fields)]
pub(crate) struct Segments {
    pub segments: Vec<String>,
    #[serde(default, rename = "capacity")]
    _capacity: Option<NonZeroU64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub(crate) enum ReplayMode {
    #[default]
    Strict,
    WarnOnly,
}

/// The text of a configuration file and its folder.
fn read(path: &Path) -> Result<(String, &Path)> {
    Ok((quadriga_common::read_text(path, MOST_BYTES)?, path.parent().unwrap_or(Path::new(""))))
}

impl Config {
    /// Reads a file. Paths in it are relative to its folder.
    pub fn read(path: &Path) -> Result<Self> {
        let (text, folder) = read(path)?;
        let parsed = Self::parse(&text, folder).map_err(|error| Error::input(path, error))?;
        Ok(Self { source: Some(path.to_owned()), ..parsed })
    }

    /// Parses RON text, whose paths are relative to `folder`.
    pub fn parse(text: &str, folder: &Path) -> Result<Self> {
        let mut config: Self = parse(text)?;
        config.paths().for_each(|path| *path = folder.join(&*path));
        Range::PositiveUnit.check("speciation", config.speciation)?;
        config.algorithm.check()?;
        Ok(config)
    }

    pub(crate) fn seed(&self) -> Option<u64> {
        if let Some(Rng::Seed(seed)) = self.rng { Some(seed) } else { None }
    }

    /// The threads that `partitioning` asks for.
    pub fn threads(&self) -> Option<usize> {
        if let Partitioning::Threads { threads, .. } = self.partitioning {
            Some(threads.get().into())
        } else {
            None
        }
    }

    /// Loads the maps and draws the sample.
    pub fn model(&self) -> Result<Model> {
        let sampling = self.sample.load()?;
        Model::new(self.scenario.load()?, &sampling)
    }

    /// The maps that are read.
    pub(crate) fn inputs(&self) -> Vec<PathBuf> {
        self.scenario
            .clone()
            .paths()
            .into_iter()
            .map(|path| path.clone())
            .chain(self.sample.mask.clone())
            .collect()
    }

    fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let (pause, log) = (
            self.pause.as_mut().map(|pause| &mut pause.config),
            self.log.as_mut().map(|log| &mut log.directory),
        );
        let inputs =
            self.scenario.paths().into_iter().chain(&mut self.sample.mask).chain(&mut self.checkpoint);
        inputs.chain(pause).chain(log).chain(self.reporters.paths())
    }

    /// The text of a file in `folder`.
    pub(crate) fn print(mut self, folder: &Path) -> Result<String> {
        self.paths().try_for_each(|path| make_relative(path, folder))?;
        print(&self)
    }
}

/// Makes a path relative to `folder` if it lies below, so that the folder can move, and otherwise absolute.
pub(crate) fn make_relative(path: &mut PathBuf, folder: &Path) -> Result<()> {
    let absolute = |path: &Path| {
        std::path::absolute(Path::new(".").join(path)).map_err(|error| Error::output(path, error))
    };
    let (whole, folder) = (absolute(path)?, absolute(folder)?);
    *path = whole.strip_prefix(folder).unwrap_or(&whole).to_owned();
    Ok(())
}

impl Replay {
    /// Reads a file. Paths in it are relative to its folder.
    pub fn read(path: &Path) -> Result<Self> {
        let (text, folder) = read(path)?;
        let parsed = Self::parse(&text, folder).map_err(|error| Error::input(path, error))?;
        Ok(Self { source: Some(path.to_owned()), ..parsed })
    }

    /// Parses RON text, whose paths are relative to `folder`.
    pub fn parse(text: &str, folder: &Path) -> Result<Self> {
        let mut replay: Self = parse(text)?;
        replay.reporters.paths().for_each(|path| *path = folder.join(&*path));
        let literal = PathBuf::from(glob::Pattern::escape(&folder.to_string_lossy()));
        replay
            .log
            .segments
            .iter_mut()
            .for_each(|pattern| *pattern = literal.join(&*pattern).to_string_lossy().into_owned());
        Ok(replay)
    }
}

impl Default for Sample {
    fn default() -> Self {
        Self { percentage: 1.0, mask: None, mode: SampleMode::Genesis, origin: Origin::Habitat }
    }
}

impl Sample {
    pub fn resuming(lineages: Vec<Lineage>) -> Self {
        Self { mode: SampleMode::Resume, origin: Origin::List(lineages), ..Self::default() }
    }

    /// Of all but the path of the mask, which changes when a folder moves.
    pub fn checksum(&self) -> u32 {
        crate::stored::checksum(&(self.percentage, self.mask.is_some(), &self.origin))
    }

    fn load(&self) -> Result<Sampling> {
        let fraction = Range::Unit.check("sample.percentage", self.percentage)?;
        match (&self.origin, self.mode, &self.mask) {
            (Origin::Habitat, SampleMode::Genesis, mask) => {
                Ok(Sampling::Habitat { fraction, mask: mask.as_ref().map(Raster::read).transpose()? })
            }
            (Origin::List(lineages), SampleMode::Resume, None) => Ok(Sampling::List(
                crate::sample::picks(fraction, lineages.len() as u128)
                    .map(|at| lineages[at as usize])
                    .collect(),
            )),
            (Origin::List(_), SampleMode::Resume, _) => {
                Err(Error::invalid("sample.mask", "it applies to origin Habitat, not to a List"))
            }
            _ => Err(Error::invalid(
                "sample.mode",
                "origin Habitat goes with mode Genesis, and origin List with mode Resume",
            )),
        }
    }
}
