//! The two files that resume a study: a checkpoint, and a configuration that names it.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use quadriga_common::{FileError, OutputFile};
use serde::{Deserialize, Serialize};

use super::shared::Band;
use super::{Request, Run, Study, fill_in};
use crate::config::{self, Config, Sample};
use crate::report::Marks;
use crate::{Algorithm, Checkpoint, Error, Lineage, Model, Parameters, Protracted, Result, stored};

const KEY: &str = "checkpoint";
/// The most lineages that are listed in a configuration, which must stay short enough to be read.
const MOST_LISTED: usize = 1 << 22;

/// How far a study got.
#[derive(Serialize, Deserialize)]
pub(super) enum Progression {
    Single(Box<Checkpoint>, Marks),
    /// What each run gave, or nothing if it is still to do.
    Many(Vec<Vec<Run>>),
    Shared(Vec<Band>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Saved {
    /// The `sample` key that the study began with.
    sample: String,
    /// The checksum of the `sample` key that was written beside the checkpoint.
    written_sample: u32,
    identity: Identity,
    runs: Vec<Parameters>,
    progression: Progression,
}

/// What must not change between a pause and its resumption.
#[derive(PartialEq, Serialize, Deserialize)]
struct Identity {
    model: u32,
    algorithm: Algorithm,
    seed: Option<u64>,
    speciation: f64,
    speciation_rates: Vec<f64>,
    protracted: Option<Protracted>,
    keeps_duplicates: bool,
}

impl Identity {
    fn new(config: &Config, model: &Model, algorithm: Algorithm) -> Self {
        Self {
            model: model.fingerprint(),
            algorithm,
            seed: config.seed(),
            speciation: config.speciation,
            speciation_rates: config.speciation_rates.clone(),
            protracted: config.protracted,
            keeps_duplicates: config.algorithm.keeps_duplicates(),
        }
    }
}

impl Saved {
    pub fn load(path: &Path) -> Result<Self> {
        stored::load(path, stored::CHECKPOINT)
    }

    /// Puts the first sample back into the configuration, and gives the runs.
    pub fn restore(&self, config: &mut Config, request: &Request) -> Result<Vec<Parameters>> {
        let has_plan = request.replicates != 1 || !request.speciation.is_empty() || !request.sigma.is_empty();
        if has_plan || request.seed.is_some() && request.seed != config.seed() {
            return Err(Error::invalid(
                KEY,
                "it holds the seeds, replicates and sweeps of its study, so give none when resuming",
            ));
        }
        if config.sample.checksum() != self.written_sample {
            return Err(Error::invalid(
                KEY,
                "the sample has been changed since it was made; to go on from that sample alone, remove this key",
            ));
        }
        let folder = config.checkpoint.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        config.sample = config::parse(&self.sample)?;
        config.sample.mask.iter_mut().for_each(|mask| *mask = folder.join(&*mask));
        Ok(self.runs.clone())
    }

    pub fn open(self, config: &Config, model: &Model, algorithm: Algorithm) -> Result<Progression> {
        let is_single = self.runs.len() == 1 && config.speciation_rates.is_empty();
        let is_whole = match &self.progression {
            Progression::Single(..) => is_single,
            Progression::Many(done) => !is_single && !done.is_empty() && done.len() == self.runs.len(),
            Progression::Shared(bands) => is_single && !bands.is_empty() && bands.iter().all(Band::is_sound),
        };
        if !is_whole || self.identity != Identity::new(config, model, algorithm) {
            let reason = "it was made with another scenario, rng, speciation or algorithm; to go on from the List alone, remove this key";
            return Err(Error::invalid(KEY, reason));
        }
        Ok(self.progression)
    }
}

/// The checkpoint that goes with a configuration that resumes.
pub(super) fn checkpoint_of(config: &Path) -> PathBuf {
    config.with_added_extension(KEY)
}

/// Replaces `{}` in a file name by nothing, or by `.2`, `.3` and on: the first that neither an earlier study nor
/// another job has. The name is claimed by an empty checkpoint.
fn claim(pattern: &Path) -> Result<PathBuf> {
    if fill_in(pattern, "") == pattern {
        return Ok(pattern.to_owned());
    }
    let (mut number, mut path) = (1u64, fill_in(pattern, ""));
    loop {
        match (!path.exists()).then(|| File::create_new(checkpoint_of(&path))) {
            Some(Ok(_)) => return Ok(path),
            Some(Err(error)) if error.kind() != ErrorKind::AlreadyExists => {
                return Err(FileError::writing(&path)(error).into());
            }
            _ => number += 1,
        }
        path = fill_in(pattern, &format!(".{number}"));
    }
}

impl Study<'_> {
    /// Saves the study. With `left`, it has reached its pause, and the configuration also lists those lineages.
    pub(super) fn save(&self, progression: Progression, left: Option<Vec<Lineage>>) -> Result<PathBuf> {
        let mut config = self.config.clone();
        let Some((lineages, pause)) = left.and_then(|lineages| Some((lineages, config.pause.take()?))) else {
            let path = claim(&self.request.resume_file)?;
            return self.write(&path, config, progression).inspect_err(|_| {
                if path != self.request.resume_file {
                    let _ = fs::remove_file(checkpoint_of(&path));
                }
            });
        };
        if config.algorithm.isolated().is_some() {
            (self.say)(
                "the lineages that are left are in the checkpoint alone: a list would be cut into parts again",
            );
        } else if lineages.len() <= MOST_LISTED {
            config.sample = Sample::resuming(lineages);
        } else {
            (self.say)(&format!(
                "more than {MOST_LISTED} lineages are left, so they are in the checkpoint alone"
            ));
        }
        self.write(&pause.config, config, progression)
    }

    /// Both files are on the disk before either replaces an earlier one, which would then not fit the other.
    fn write(&self, path: &Path, mut config: Config, progression: Progression) -> Result<PathBuf> {
        let (folder, mut first) = (path.parent().unwrap_or(Path::new("")), self.config.sample.clone());
        first.mask.iter_mut().try_for_each(|mask| config::make_relative(mask, folder))?;
        let saved = Saved {
            sample: config::print(&first)?,
            written_sample: config.sample.checksum(),
            identity: Identity::new(&self.config, &self.model, self.algorithm),
            runs: self.runs.clone(),
            progression,
        };
        config.checkpoint = Some(checkpoint_of(path));
        let mut file = OutputFile::create(path)?;
        writeln!(file, "{}", config.print(folder)?).map_err(FileError::writing(path))?;
        file.sync()?;
        stored::save(&checkpoint_of(path), stored::CHECKPOINT, &saved)?;
        file.finish()?;
        Ok(path.to_owned())
    }
}
