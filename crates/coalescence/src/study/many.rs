//! Replicates, sweeps and several speciation rates, shared out between the ranks.

use quadriga_common::{Progress, Update};

use super::cluster::gather;
use super::pause::Progression;
use super::{Report, Run, Study};
use crate::report::Counts;
use crate::{Engine, Keep, Outcome, Parameters, Result};

/// Runs handed to the engine at once.
const BATCH: usize = 1 << 16;

impl Study<'_> {
    pub(super) fn run_many(&mut self, engine: &mut Engine, progress: Progress) -> Result<Report> {
        let mut done = match self.resumed.take() {
            Some(Progression::Many(done)) => done,
            _ => vec![vec![]; self.runs.len()],
        };
        // A run that finished without the labels that are now wanted is repeated.
        for runs in done.iter_mut().take(self.request.labelled.try_into().unwrap_or(usize::MAX)) {
            runs.retain(|run| !run.species.is_empty());
        }
        let to_do = (0..done.len()).filter(|&at| done[at].is_empty());
        let own: Vec<_> =
            to_do.skip(self.cluster.rank() as usize).step_by(self.cluster.size() as usize).collect();
        let results = self.run_own(engine, &own, progress)?;
        for (at, runs) in gather(self.cluster, results)?.into_iter().flatten() {
            done[at] = runs;
        }
        if self.cluster.rank() != 0 {
            return Ok(Report::default());
        }
        let is_cancelled = done.iter().any(Vec::is_empty);
        let resume_file =
            is_cancelled.then(|| self.save(Progression::Many(done.clone()), None)).transpose()?;
        let runs: Vec<_> = done.into_iter().flatten().collect();
        for run in runs.iter().filter(|_| !is_cancelled) {
            self.config.reporters.conclude(run.summary.richness, Counts::default(), self.say);
        }
        Ok(Report { runs, resume_file, is_cancelled, ..Report::default() })
    }

    /// The results of the runs numbered `own`, or of the first of them if it is cancelled.
    fn run_own(
        &self,
        engine: &mut Engine,
        own: &[usize],
        progress: Progress,
    ) -> Result<Vec<(usize, Vec<Run>)>> {
        let further = &self.config.speciation_rates;
        let is_labelled = |at: usize| (at as u64) < self.request.labelled;
        let at_once = if further.is_empty() { BATCH } else { 1 };
        let mut results = vec![];
        for batch in
            own.chunk_by(|&a, &b| is_labelled(a) == is_labelled(b)).flat_map(|alike| alike.chunks(at_once))
        {
            let (each, before) = (self.model.individuals(), results.len() as u64);
            let overall = |update: Update| match progress.report(
                update.stage,
                before * each + update.done,
                own.len() as u64 * each,
            ) {
                Ok(()) => std::ops::ControlFlow::Continue(()),
                Err(_) => std::ops::ControlFlow::Break(()),
            };
            let keep = if is_labelled(batch[0]) { Keep::Species } else { Keep::Richness };
            let run = |outcome: Outcome| Run {
                summary: outcome.summary,
                species: if keep == Keep::Species { outcome.species } else { vec![] },
            };
            let parameters: Vec<Parameters> = batch.iter().map(|&at| self.runs[at]).collect();
            if further.is_empty() {
                let outcomes =
                    engine.batch(&self.model, &parameters, &self.options(keep), Progress::new(&overall))?;
                results.extend(batch.iter().zip(outcomes).map(|(&at, outcome)| (at, vec![run(outcome)])));
            } else {
                let rates: Vec<_> = [parameters[0].speciation].iter().chain(further).copied().collect();
                let outcomes = engine.rates(&self.model, &parameters[0], &rates, Progress::new(&overall))?;
                results.extend(
                    (!outcomes.is_empty()).then(|| (batch[0], outcomes.into_iter().map(run).collect())),
                );
            }
            if results.len() < before as usize + batch.len()
                || progress.report("lineages", results.len() as u64 * each, own.len() as u64 * each).is_err()
            {
                break;
            }
        }
        Ok(results)
    }
}
