//! The two files that resume a study: a checkpoint, and a configuration that names it.

use std::io::Write;
use std::path::{Path, PathBuf};

use quadriga_common::write_file;
use serde::{Deserialize, Serialize};

use super::{Request, Run, Study};
use crate::config::{self, Config, Rng, Sample};
use crate::report::Marks;
use crate::{Algorithm, Checkpoint, Error, Lineage, Model, Parameters, Result, stored};

const KIND: &str = "checkpoint";

/// How far a study got.
#[derive(Serialize, Deserialize)]
pub(super) enum Progression {
    Single(Box<Checkpoint>, Marks),
    /// What each run gave, or nothing if it is still to do.
    Many(Vec<Vec<Run>>),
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
    /// The seed, the speciation and whether duplicates are kept, as RON.
    settings: String,
}

impl Identity {
    fn new(config: &Config, model: &Model, algorithm: Algorithm) -> Result<Self> {
        let settings = (
            config.rng,
            config.speciation,
            &config.speciation_rates,
            config.protracted,
            config.algorithm.keeps_duplicates(),
        );
        Ok(Self { model: model.fingerprint(), algorithm, settings: config::print(&settings)? })
    }
}

impl Saved {
    pub fn load(path: &Path) -> Result<Self> {
        stored::load(path, KIND)
    }

    /// Puts the first sample back into the configuration, and gives the runs.
    pub fn restore(&self, config: &mut Config, request: &Request) -> Result<Vec<Parameters>> {
        let has_plan = request.replicates != 1 || !request.speciation.is_empty() || !request.sigma.is_empty();
        if has_plan
            || request.seed.is_some_and(|seed| !matches!(config.rng, Some(Rng::Seed(own)) if own == seed))
        {
            return Err(Error::invalid(
                KIND,
                "it holds the seeds, replicates and sweeps of its study, so give none when resuming",
            ));
        }
        if config.sample.checksum()? != self.written_sample {
            return Err(Error::invalid(
                KIND,
                "the sample has been changed since it was made; to go on from that sample alone, remove this key",
            ));
        }
        let folder = config.checkpoint.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        config.sample = config::parse(&self.sample)?;
        config.sample.mask.iter_mut().for_each(|mask| *mask = folder.join(&*mask));
        Ok(self.runs.clone())
    }

    pub fn open(self, config: &Config, model: &Model, algorithm: Algorithm) -> Result<Progression> {
        let is_whole = match &self.progression {
            Progression::Single(..) => self.runs.len() == 1,
            Progression::Many(done) => !done.is_empty() && done.len() == self.runs.len(),
        };
        if !is_whole || self.identity != Identity::new(config, model, algorithm)? {
            let reason = "it was made with another scenario, rng, speciation or algorithm; to go on from the List alone, remove this key";
            return Err(Error::invalid(KIND, reason));
        }
        Ok(self.progression)
    }
}

/// The checkpoint that goes with a configuration that resumes.
pub(super) fn checkpoint_of(config: &Path) -> PathBuf {
    config.with_added_extension(KIND)
}

impl Study<'_> {
    /// Saves the study. With `left`, it has reached its pause, and the configuration also lists those lineages.
    pub(super) fn save(&self, progression: Progression, left: Option<Vec<Lineage>>) -> Result<PathBuf> {
        let mut config = self.config.clone();
        let path = match (left, &self.config.pause) {
            (Some(lineages), Some(pause)) => {
                (config.sample, config.pause) = (Sample::resuming(lineages), None);
                &pause.config
            }
            _ => &self.request.resume_file,
        };
        let (folder, mut first) = (path.parent().unwrap_or(Path::new("")), self.config.sample.clone());
        first.mask.iter_mut().try_for_each(|mask| config::make_relative(mask, folder))?;
        let saved = Saved {
            sample: config::print(&first)?,
            written_sample: config.sample.checksum()?,
            identity: Identity::new(&self.config, &self.model, self.algorithm)?,
            runs: self.runs.clone(),
            progression,
        };
        stored::save(config.checkpoint.insert(checkpoint_of(path)), KIND, &saved)?;
        let text = config.print(folder)?;
        write_file(path, |file| writeln!(file, "{text}"))?;
        Ok(path.clone())
    }
}
