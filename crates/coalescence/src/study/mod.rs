//! Doing all that a configuration asks for: replicates and sweeps, reporters, pauses and parts.

mod cluster;
mod many;
mod parts;
mod pause;
mod single;

use std::path::{Path, PathBuf};
use std::time::Instant;

#[cfg(feature = "mpi")]
pub use cluster::Mpi;
pub use cluster::{Alone, Cluster};
pub use parts::{Merged, merge, replay};
use pause::{Progression, Saved};
use quadriga_common::{Progress, check_not_an_input};
use serde::{Deserialize, Serialize};

use crate::config::{Config, Partitioning, Reporter, Rng};
use crate::job::Job;
use crate::report::{Counts, Say};
use crate::{Algorithm, Engine, Error, Keep, LineageCount, Model, Options, Parameters, Result, Summary};

/// The most runs in a study.
pub const MOST_RUNS: u64 = 1 << 24;

/// What is asked beside the configuration.
#[derive(Clone, Debug)]
pub struct Request {
    /// Replaces the configuration's `rng`.
    pub seed: Option<u64>,
    /// Runs at each point of the sweep. Run `i` of the whole study has the seed `seed + i`.
    pub replicates: u64,
    /// Speciation rates to sweep over, in place of the configuration's.
    pub speciation: Vec<f64>,
    /// Widths of the kernel to sweep over, within each rate.
    pub sigma: Vec<f64>,
    /// For how many runs, from the first, each individual's species is returned.
    pub labelled: u64,
    /// Whether a single run returns its lineages through time.
    pub timeline: bool,
    /// The configuration that a cancelled study writes, to be resumed with.
    pub resume_file: PathBuf,
    /// Where an isolated part is saved. `{}` stands for `RANK-of-SIZE`.
    pub part_file: PathBuf,
}

impl Default for Request {
    fn default() -> Self {
        let (resume_file, part_file) = ("coalescence.resume.ron".into(), "coalescence.{}.part".into());
        Self {
            seed: None,
            replicates: 1,
            speciation: vec![],
            sigma: vec![],
            labelled: 0,
            timeline: false,
            resume_file,
            part_file,
        }
    }
}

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
    /// The checksum of the whole model, if this is an isolated part.
    whole: Option<u32>,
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
        let mut whole = None;
        if let Some((partition, cut)) = config.algorithm.isolated() {
            (whole, model) = (Some(model.fingerprint()), model.part(partition, cut)?);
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

    /// Roughly the events that a GPU could simulate for this rank: for choosing a device.
    pub fn parallel_steps(&self) -> f64 {
        self.model.parallel_steps(&self.runs, &self.options(Keep::Richness)) / f64::from(self.cluster.size())
    }

    /// Runs it. If `progress` cancels, the study is saved so that it can be resumed.
    pub fn run(mut self, engine: &mut Engine, progress: Progress) -> Result<Report> {
        let loaded = Instant::now();
        let report = match (self.is_single(), self.cluster.size()) {
            (true, 1) => self.run_single(engine, progress)?,
            (true, _) if self.algorithm != Algorithm::Auto => self.run_shared(engine, progress)?,
            (true, size) => {
                (self.say)(&format!(
                    "one run of Auto is not shared out, so {} ranks are idle: use replicates or Independent",
                    size - 1
                ));
                if self.cluster.rank() == 0 { self.run_single(engine, progress)? } else { Report::default() }
            }
            (false, _) => self.run_many(engine, progress)?,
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

    fn check(&self) -> Result<()> {
        let (config, ranks) = (&self.config, self.cluster.size());
        for point in self.runs.chunk_by(|a, b| (a.speciation, a.sigma) == (b.speciation, b.sigma)) {
            let job = Job::new(&self.model, &self.options(Keep::Richness), &point[0])?;
            let run = job.run(&point[0])?;
            if config.pause.is_none() {
                job.check_ends(&run)?;
            }
        }

        let of_one_run = [
            ("reporters", config.reporters.need_events() || config.reporters.need_table()),
            ("log", config.log.is_some()),
            ("pause", config.pause.is_some()),
            ("algorithm.parallelism_mode", self.whole.is_some()),
        ];
        if let (Some((key, _)), false) = (of_one_run.iter().find(|(_, is_set)| *is_set), self.is_single()) {
            return Err(Error::invalid(
                key,
                "what it asks for belongs to a single run, not to replicates, sweeps or several speciation rates",
            ));
        }
        if !config.speciation_rates.is_empty() && self.algorithm != Algorithm::Auto {
            return Err(Error::invalid("speciation_rates", "only Auto applies several rates to one run"));
        }
        if ranks > 1 {
            let is_paused = config.pause.is_some() || matches!(self.resumed, Some(Progression::Single(..)));
            let refused = [
                ("pause", is_paused, "a single run cannot be paused or resumed on several ranks"),
                (
                    "algorithm.parallelism_mode",
                    self.whole.is_some(),
                    "an isolated part is a job of its own, without mpirun",
                ),
                (
                    "log",
                    config.reporters.need_events() && config.log.is_none(),
                    "on several ranks, events reach the reporters through an EventLog",
                ),
            ];
            refused
                .into_iter()
                .find(|refusal| refusal.1)
                .map_or(Ok(()), |(key, _, reason)| Err(Error::invalid(key, reason)))?;
        }
        match config.partitioning {
            Partitioning::Mpi { world: Some(world), .. } if world.get() != ranks => {
                return Err(Error::invalid(
                    "partitioning.world",
                    format!("it is {world}, but {ranks} ranks were started"),
                ));
            }
            Partitioning::Mpi { .. } if ranks == 1 => {
                (self.say)("partitioning MPI runs on one rank, since mpirun started no others")
            }
            _ => {}
        }
        if let Some(pause) = &config.pause {
            crate::error::Range::NonNegative.check("pause.before", pause.before)?;
        }
        self.check_outputs(&[])
    }

    /// Fails if a file of the study, or one of `others` that the caller will write, cannot be written or is another of its files.
    pub fn check_outputs(&self, others: &[&Path]) -> Result<()> {
        let config = &self.config;
        let mut inputs = config.inputs();
        // A resumed study may pause into the files that it came from, which it wrote itself.
        inputs.extend(config.source.clone().filter(|_| config.checkpoint.is_none()));
        check_not_an_input(&self.request.resume_file, &inputs)?;
        let mut outputs: Vec<PathBuf> =
            others.iter().map(|&path| path.to_owned()).chain(self.part_file()).collect();
        outputs.extend(
            config.pause.iter().flat_map(|pause| [pause.config.clone(), pause::checkpoint_of(&pause.config)]),
        );
        config.reporters.check(&outputs, &inputs)?;
        let resumed_from = || config.source.iter().chain(&config.checkpoint);
        Ok(config.reporters.clone().paths().try_for_each(|path| check_not_an_input(path, resumed_from()))?)
    }

    fn part_file(&self) -> Option<PathBuf> {
        let (partition, _) = self.config.algorithm.isolated()?;
        let (path, label) = (&self.request.part_file, format!("{}-of-{}", partition.rank, partition.size));
        Some(
            path.with_file_name(path.file_name().unwrap_or_default().to_string_lossy().replace("{}", &label)),
        )
    }
}

/// The runs of a study that starts afresh. The configuration is left with the seed that they start from.
fn plan(config: &mut Config, request: &Request, cluster: &dyn Cluster, say: Say) -> Result<Vec<Parameters>> {
    let seed = match (request.seed, config.rng) {
        (Some(seed), _) | (None, Some(Rng::Seed(seed))) => seed,
        (None, Some(Rng::Entropy)) if config.algorithm.isolated().is_some() => {
            return Err(Error::invalid(
                "rng",
                "isolated parts need the same Seed, which Entropy cannot give them",
            ));
        }
        (None, Some(Rng::Entropy)) => {
            let seed = cluster.broadcast(rand::random());
            say(&format!("the seed from entropy is {seed}"));
            seed
        }
        (None, None) => return Err(Error::invalid("rng", "it is missing: give Seed(N) or Entropy")),
    };
    config.rng = Some(Rng::Seed(seed));
    let rates = if request.speciation.is_empty() { &[config.speciation] } else { &request.speciation[..] };
    let sigmas =
        if request.sigma.is_empty() { vec![None] } else { request.sigma.iter().copied().map(Some).collect() };
    let runs = request.replicates.saturating_mul((rates.len() * sigmas.len()) as u64);
    if !(1..=MOST_RUNS).contains(&runs) {
        return Err(Error::invalid(
            "replicates",
            format!("a study has 1 to {MOST_RUNS} runs, and this has {runs}"),
        ));
    }
    let points = rates.iter().flat_map(|&speciation| sigmas.iter().map(move |&sigma| (speciation, sigma)));
    let runs = points.flat_map(|point| std::iter::repeat_n(point, request.replicates as usize)).zip(0..);
    Ok(runs
        .map(|((speciation, sigma), i)| Parameters {
            speciation,
            seed: seed.wrapping_add(i),
            sigma,
            protracted: config.protracted,
        })
        .collect())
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
