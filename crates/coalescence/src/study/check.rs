//! What is refused before anything runs.

use std::path::{Path, PathBuf};

use quadriga_common::check_not_an_input;

use super::{Study, pause};
use crate::config::Partitioning;
use crate::job::Job;
use crate::{Algorithm, Cut, Engine, Error, Keep, Partition, Result};

impl Study<'_> {
    pub(super) fn check(&self) -> Result<()> {
        let (config, ranks) = (&self.config, self.cluster.size());
        if !config.speciation_rates.is_empty() && self.algorithm != Algorithm::Auto {
            return Err(Error::invalid("speciation_rates", "only Auto applies several rates to one run"));
        }
        for point in self.runs.chunk_by(|a, b| (a.speciation, a.sigma) == (b.speciation, b.sigma)) {
            let job = self.job(&point[0])?;
            let run = job.run(&point[0])?;
            if config.pause.is_none() {
                job.check_ends(&run)?;
            }
        }

        let of_one_run = [
            ("reporters", config.reporters.need_events() || config.reporters.need_table()),
            ("log", config.log.is_some()),
            ("pause", config.pause.is_some()),
            ("algorithm.parallelism_mode", config.algorithm.isolated().is_some()),
        ];
        if let (Some((key, _)), false) = (of_one_run.iter().find(|(_, is_set)| *is_set), self.is_single()) {
            return Err(Error::invalid(
                key,
                "what it asks for belongs to a single run, not to replicates, sweeps or several speciation rates",
            ));
        }
        if ranks > 1 && config.algorithm.isolated().is_some() {
            return Err(Error::invalid(
                "algorithm.parallelism_mode",
                "an isolated part is a job of its own, without mpirun",
            ));
        }
        if self.bands().is_some() && config.reporters.need_events() && config.log.is_none() {
            return Err(Error::invalid(
                "log",
                "on several ranks, events reach the reporters through an EventLog",
            ));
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

    /// Fails unless one run, or this rank's band of it, fits into the memory of the engine's device.
    pub fn check_room(&self, engine: &Engine) -> Result<()> {
        let band = Partition { rank: 0, size: self.bands().unwrap_or(1) };
        let model = if band.size > 1 { self.model.part(band, Cut::Landscape)? } else { self.model.clone() };
        let job = self.job(&self.runs[0])?;
        let had_genealogy =
            matches!(&self.resumed, Some(pause::Progression::Single(state, _)) if state.has_genealogy());
        let needs_genealogy =
            self.bands().is_some() || self.needs_table() || self.request.timeline || had_genealogy;
        engine.require_room(&Job {
            model: &model,
            keep: if needs_genealogy { Keep::Genealogy } else { job.keep },
            ..job
        })
    }
}
