//! What is asked of a study beside its configuration, and the runs that follow from both.

use std::path::{Path, PathBuf};

use quadriga_common::OutputFile;

use super::Cluster;
use crate::config::{Config, Rng};
use crate::report::Say;
use crate::{Error, Parameters, Result};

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
    /// The configuration that a cancelled study writes, to be resumed with. `{}` stands for nothing,
    /// or for `.2`, `.3` and on if that name is taken.
    pub resume_file: PathBuf,
    /// Where an isolated part is saved. `{}` stands for `RANK-of-SIZE`.
    pub part_file: PathBuf,
}

impl Default for Request {
    fn default() -> Self {
        let (resume_file, part_file) = ("coalescence{}.resume.ron".into(), "coalescence.{}.part".into());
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

impl Request {
    /// One run, whose resume and part files are named after the configuration's and lie beside it, if they can.
    pub fn beside(config: &Config) -> Self {
        let Some(source) = &config.source else { return Self::default() };
        let stem = source.file_stem().unwrap_or_default().to_string_lossy();
        let (stem, is_resume_file) =
            stem.strip_suffix(".resume").map_or((&*stem, false), |stem| (stem, true));
        let writable = |path: PathBuf| {
            if OutputFile::check(&path).is_ok() { path } else { path.file_name().unwrap_or_default().into() }
        };
        let resume_file = match config.checkpoint {
            Some(_) if is_resume_file && OutputFile::check(source).is_ok() => source.clone(),
            _ => writable(source.with_file_name(format!("{stem}{{}}.resume.ron"))),
        };
        Self {
            resume_file,
            part_file: writable(source.with_file_name(format!("{stem}.{{}}.part"))),
            ..Self::default()
        }
    }
}

/// Replaces `{}` in the name of a file.
pub(super) fn fill_in(pattern: &Path, label: &str) -> PathBuf {
    match pattern.file_name().and_then(|name| name.to_str()) {
        Some(name) => pattern.with_file_name(name.replace("{}", label)),
        None => pattern.to_owned(),
    }
}

/// The runs of a study that starts afresh. The configuration is left with the seed that they start from.
pub(super) fn plan(
    config: &mut Config,
    request: &Request,
    cluster: &dyn Cluster,
    say: Say,
) -> Result<Vec<Parameters>> {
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
