//! Doing all that a configuration asks for: replicates and sweeps, reporters, pauses and parts.

mod check;
mod cluster;
mod many;
mod parts;
mod pause;
mod request;
mod shared;
mod single;

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Instant;

#[cfg(feature = "mpi")]
pub use cluster::Mpi;
pub use cluster::{Alone, Cluster};
pub use parts::{Merged, merge, replay};
use pause::{Progression, Saved};
use quadriga_common::Progress;
pub use request::{MOST_RUNS, Request};
use request::{fill_in, plan};
use serde::{Deserialize, Serialize};

use crate::config::{Config, Reporter};
use crate::job::Job;
use crate::report::{Counts, Say};
use crate::{Algorithm, Engine, Keep, LineageCount, Model, Options, Parameters, Result, Summary};

/// One run of a study.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// Its figures.
    pub summary: Summary,
    /// Each individual's species, if that was asked for.
    pub species: Vec<u32>,
}

/// What a study came to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// The runs, with each one's further speciation rates after it. Only rank 0 gets any.
    pub runs: Vec<Run>,
    /// What the `Counter` reporter counted.
    pub counts: Option<Counts>,
    /// The lineages through time.
    pub timeline: Option<Vec<LineageCount>>,
    /// The configuration that resumes the study, if it paused or was cancelled.
    pub resume_file: Option<PathBuf>,
    /// Whether it was cancelled.
    pub is_cancelled: bool,
    /// Where an isolated part was saved.
    pub part_file: Option<PathBuf>,
}

/// A configuration with its maps loaded and everything checked.
pub struct Study<'a> {
    config: Config,
    request: Request,
    cluster: &'a dyn Cluster,
    say: Say<'a>,
    /// The sample, or the isolated part of it.
    model: Model,
    /// The checksum and the individuals of the whole model, once they have been needed.
    whole: OnceLock<(u32, u64)>,
    algorithm: Algorithm,
    runs: Vec<Parameters>,
    resumed: Option<Progression>,
    started: Instant,
}

impl<'a> Study<'a> {
    /// Loads and checks. `say` gets the notes on what was chosen, and later the reporters' lines.
    pub fn new(mut config: Config, request: Request, cluster: &'a dyn Cluster, say: Say<'a>) -> Result<Self> {
        let started = Instant::now();
        let saved = config.checkpoint.as_deref().map(Saved::load).transpose()?;
        let runs = match &saved {
            Some(saved) => saved.restore(&mut config, &request)?,
            None => plan(&mut config, &request, cluster, say)?,
        };
        let mut model = config.model()?;
        let algorithm = choose(&config, &model, say);
        let mut whole = OnceLock::new();
        if let Some((partition, cut)) = config.algorithm.isolated() {
            (whole, model) = ((model.fingerprint(), model.individuals()).into(), model.part(partition, cut)?);
        }
        let resumed = saved.map(|saved| saved.open(&config, &model, algorithm)).transpose()?;
        let study = Self { config, request, cluster, say, model, whole, algorithm, runs, resumed, started };
        study.check()?;
        Ok(study)
    }

    /// The landscape and the sample.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The algorithm that runs.
    pub fn algorithm(&self) -> Algorithm {
        self.algorithm
    }

    /// As [`Model::gpu_saving`], for this rank's share.
    pub fn gpu_saving(&self) -> f64 {
        let job = |parameters: &Parameters| {
            let job = self.job(parameters).ok()?;
            let run = job.run(parameters).ok()?;
            Some(Job { stop: self.pause_before().map_or(job.stop, |before| run.encode(before)), ..job })
        };
        let ranks = match (self.is_single(), self.bands(), self.cluster.rank()) {
            (true, None, 0) => 1,
            (true, None, _) => return 0.0,
            _ => self.cluster.size(),
        };
        crate::cost::saving(&self.runs, job) / f64::from(ranks)
    }

    /// Runs it. If `progress` cancels, the study is saved so that it can be resumed.
    pub fn run(mut self, engine: &mut Engine, progress: Progress) -> Result<Report> {
        let loaded = Instant::now();
        let report = match (self.is_single(), self.bands(), self.cluster.size()) {
            (false, ..) => self.run_many(engine, progress)?,
            (_, Some(_), _) => self.run_shared(engine, progress)?,
            (_, None, 1) => self.run_single(engine, progress)?,
            (_, None, size) => {
                (self.say)(&format!(
                    "{} ranks are idle: they share out replicates, or a run of Independent that began on several",
                    size - 1
                ));
                if self.cluster.rank() == 0 { self.run_single(engine, progress)? } else { Report::default() }
            }
        };
        if self.request.timeline && report.timeline.is_none() {
            (self.say)(
                "there is no timeline: it needs a single run that has asked for it from its start, and of Independent an unbroken one",
            );
        }
        if self.config.reporters.iter().any(|reporter| matches!(reporter, Reporter::Execution {})) {
            (self.say)(&format!(
                "Loading took {:.3?}, and simulating and reporting {:.3?}.",
                loaded - self.started,
                loaded.elapsed()
            ));
        }
        Ok(report)
    }

    fn options(&self, keep: Keep) -> Options {
        Options { algorithm: self.algorithm, keep }
    }

    fn is_single(&self) -> bool {
        self.runs.len() == 1 && self.config.speciation_rates.is_empty()
    }

    fn has_events(&self) -> bool {
        self.config.reporters.need_events() || self.config.log.is_some()
    }

    fn needs_table(&self) -> bool {
        self.config.reporters.need_table() || self.config.algorithm.isolated().is_some()
    }

    /// The job of one of the runs, keeping no more than it must.
    fn job(&self, parameters: &Parameters) -> Result<Job<'_>> {
        match &self.config.speciation_rates[..] {
            [] => Job::new(&self.model, &self.options(Keep::Richness), parameters),
            rates => Job::with_rates(&self.model, parameters, rates).map(|(job, _)| job),
        }
    }

    /// How many bands a single run is cut into, if it is shared out.
    fn bands(&self) -> Option<u32> {
        match &self.resumed {
            Some(Progression::Shared(bands)) => Some(bands.len() as u32),
            Some(_) => None,
            None => Some(self.cluster.size())
                .filter(|&size| size > 1 && self.is_single() && self.algorithm != Algorithm::Auto),
        }
    }

    fn whole(&self) -> (u32, u64) {
        *self.whole.get_or_init(|| (self.model.fingerprint(), self.model.individuals()))
    }

    fn pause_before(&self) -> Option<f64> {
        self.config.pause.as_ref().map(|pause| pause.before)
    }

    /// Whether a run stopped short of both its end and its pause.
    fn is_cancelled(&self, summary: &Summary) -> bool {
        !summary.finished && self.pause_before().is_none_or(|before| summary.last_time < before)
    }

    fn part_file(&self) -> Option<PathBuf> {
        let (partition, _) = self.config.algorithm.isolated()?;
        Some(fill_in(&self.request.part_file, &format!("{}-of-{}", partition.rank, partition.size)))
    }
}

fn choose(config: &Config, model: &Model, say: Say) -> Algorithm {
    match config.algorithm.resolve() {
        (Algorithm::Auto, _) if config.reporters.need_events() || config.log.is_some() => {
            say("running the algorithm Independent, since events are to be reported; it has the same law");
            Algorithm::Independent { delta_t: 1.0 / model.landscape.world.turnover }
        }
        (algorithm, asked) => {
            let name = if algorithm == Algorithm::Auto { "Auto" } else { "Independent" };
            asked.inspect(|asked| {
                say(&format!("running the algorithm {name} for {asked}; it has the same law"))
            });
            algorithm
        }
    }
}
