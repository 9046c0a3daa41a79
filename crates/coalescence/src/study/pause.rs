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
        config.sample = config::parse(&self.sample)?;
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
        let (sample, identity) = (
            config::print(&self.config.sample.anchored())?,
            Identity::new(&self.config, &self.model, self.algorithm)?,
        );
        let checkpoint = config.checkpoint.insert(path.with_added_extension(KIND));
        stored::save(checkpoint, KIND, &Saved { sample, identity, runs: self.runs.clone(), progression })?;
        let text = config.print(path.parent().unwrap_or(Path::new("")))?;
        write_file(path, |file| writeln!(file, "{text}"))?;
        Ok(path.clone())
    }
}
