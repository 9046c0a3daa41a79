//! What a run returns.

use quadriga_coalescence_kernels::lineage::Tally;
use serde::{Deserialize, Serialize};

use crate::job::{Job, Method, Run};
use crate::state::State;
use crate::{Checkpoint, Genealogy, Keep, Lineage, Parameters};

/// The figures of a run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// What it was run with.
    pub parameters: Parameters,
    /// Whether it finished, rather than paused.
    pub finished: bool,
    /// Species so far.
    pub richness: u64,
    /// Events simulated: distinct ones for `Auto`, and with some repeats for `Independent`.
    pub steps: u64,
    /// The time of the last speciation, or of the pause.
    pub last_time: f64,
    /// Lineages that have not ended.
    pub lineages_left: u64,
}

/// The result of a run.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// Its figures.
    pub summary: Summary,
    /// Each individual's species, numbered in the order of their first individuals; empty with [`Keep::Richness`].
    /// In a paused run, the descendants of each lineage that is left count as one more.
    pub species: Vec<u32>,
    /// How the lineages ended, with [`Keep::Genealogy`].
    pub genealogy: Option<Genealogy>,
    /// The lineages that are left, by reference.
    pub lineages: Vec<Lineage>,
    /// What resumes a paused run.
    pub checkpoint: Option<Checkpoint>,
}

impl Outcome {
    pub(crate) fn finished(run: &Run, tally: Tally, species: Vec<u32>) -> Self {
        let summary = Summary {
            parameters: run.parameters,
            finished: true,
            richness: tally.species,
            steps: tally.steps,
            last_time: run.decode(tally.last),
            lineages_left: 0,
        };
        Self { summary, species, genealogy: None, lineages: vec![], checkpoint: None }
    }

    pub(crate) fn new(job: &Job, run: &Run, mut state: State) -> Self {
        let mut outcome = Self::finished(
            run,
            state.tally,
            if job.keep >= Keep::Species { state.species() } else { vec![] },
        );
        if !state.live.is_empty() {
            outcome.pause(job, run, &mut state);
        }
        outcome.genealogy = job.keeps_endings().then(|| Genealogy::new(job, run, state));
        outcome
    }

    fn pause(&mut self, job: &Job, run: &Run, state: &mut State) {
        let (now, is_independent) = (run.decode(state.clock), matches!(job.method, Method::Levels(_)));
        if is_independent {
            state.live.sort_unstable_by_key(|lineage| lineage.id);
        }
        let left = state.live.iter().map(|lineage| Lineage {
            reference: job.model.reference(lineage.id),
            time: if is_independent { run.decode(lineage.time) } else { now },
            slot: job.model.landscape.slot(lineage.place),
        });
        self.lineages = left.collect();
        self.lineages.sort_unstable_by_key(|lineage| lineage.reference);
        // `Auto` adds up a lineage's steps when it ends.
        let under_way = if is_independent { 0 } else { state.live.iter().map(|lineage| lineage.step).sum() };
        let (steps, lineages_left) = (self.summary.steps + under_way, self.lineages.len() as u64);
        self.summary = Summary { finished: false, steps, last_time: now, lineages_left, ..self.summary };
        self.checkpoint = Some(Checkpoint::new(job, run, state.clone()));
    }
}
