//! How the lineages of a run ended, and what follows from that.

use quadriga_coalescence_kernels::lineage::Ending;
use rayon::prelude::*;
use serde::Serialize;
use simt::rng::{philox, uniform_f64};

use crate::job::{GAP, Job, Method, Run};
use crate::state::State;
use crate::{Event, Result, Sink};

/// How the lineage of each individual ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Genealogy {
    parents: Vec<u32>,
    endings: Vec<Ending>,
    tick: Option<f64>,
    is_independent: bool,
}

impl Genealogy {
    pub(crate) fn new(job: &Job, run: &Run, state: State) -> Self {
        Self {
            parents: state.parents,
            endings: state.endings,
            tick: run.tick,
            is_independent: matches!(job.method, Method::Levels(_)),
        }
    }

    /// For each individual, a lower one of its species, or itself if there is none.
    ///
    /// With `Auto` that is the lineage it coalesced with, so these are the edges of the tree.
    pub fn parents(&self) -> &[u32] {
        &self.parents
    }

    fn time(&self, ending: &Ending) -> f64 {
        self.tick.map_or(f64::from_bits(ending.time), |tick| ending.time as f64 * tick)
    }

    /// The lineages through time. `Independent` learns of coalescences late, so it has a [`Timeline`] as its sink instead.
    pub fn timeline(&self) -> Option<Timeline> {
        let ended = (0..)
            .zip(self.parents.iter().zip(&self.endings))
            .filter(|&(id, (&parent, ending))| parent != id || ending.time != 0);
        let ends = ended.map(|(_, (_, ending))| self.time(ending));
        (!self.is_independent)
            .then(|| Timeline { individuals: self.parents.len() as u64, ends: ends.collect() })
    }

    /// The first individual of each species, and the time of its speciation and the place, if known.
    pub(crate) fn founders(&self) -> impl Iterator<Item = (u32, Option<f64>, Option<u64>)> {
        let roots =
            (0..).zip(self.parents.iter().zip(&self.endings)).filter(|&(id, (&parent, _))| parent == id);
        roots.map(|(id, (_, ending))| {
            (id, (ending.time != 0).then(|| self.time(ending)), self.is_independent.then_some(ending.own))
        })
    }
}

/// When the lineages ended, by coalescence or speciation.
#[derive(Clone, Debug, PartialEq)]
pub struct Timeline {
    individuals: u64,
    ends: Vec<f64>,
}

/// How many lineages are left after a time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct LineageCount {
    /// The time.
    pub time: f64,
    /// The lineages.
    pub lineages: u64,
}

impl Timeline {
    /// An empty one, to be the sink of a run of `Independent`.
    pub fn new(individuals: u64) -> Self {
        Self { individuals, ends: vec![] }
    }

    /// The whole curve, from time 0, with a point at the end of each lineage.
    pub fn curve(mut self) -> Vec<LineageCount> {
        self.ends.par_sort_unstable_by(f64::total_cmp);
        let times = std::iter::once(0.0).chain(self.ends);
        times
            .zip((0..=self.individuals).rev())
            .map(|(time, lineages)| LineageCount { time, lineages })
            .collect()
    }
}

impl Sink for Timeline {
    fn event(&mut self, event: &Event) -> Result<()> {
        self.ends.extend(event.target.is_none().then_some(event.time));
        Ok(())
    }

    fn coalescence(&mut self, event: &Event, _: u64) -> Result<()> {
        self.ends.push(event.prior_time);
        Ok(())
    }
}

/// A part of a lineage between two coalescences.
#[derive(Clone, Copy)]
struct Branch {
    lineage: u32,
    /// The lineage that joins at its recent end, or the same one if that is the present.
    joiner: u32,
    events: f64,
    /// Self-dispersals expected on it that were not simulated.
    skipped: f64,
    /// Exponential. The branch has a speciation if the hazard of one is greater.
    resistance: f64,
}

/// The branches of a run of `Auto`, the oldest first, on which further speciations can be placed.
pub(crate) struct Branches {
    branches: Vec<Branch>,
    individuals: usize,
    speciation: f64,
}

impl Branches {
    /// `steps_before` holds each lineage's events before the earliest speciation, or all ones if it had ended by then.
    pub fn new(run: &Run, start: u64, state: &State, steps_before: &[u64]) -> Self {
        let mut merges: Vec<_> = (0..)
            .zip(&state.parents)
            .filter(|&(id, &parent)| parent != id)
            .map(|(id, _)| (state.endings[id as usize].time, id))
            .collect();
        merges.par_sort_unstable_by(|a, b| b.cmp(a));
        let mut tops: Vec<_> = state.endings.iter().map(|ending| (ending.own, ending.time)).collect();
        let mut branch = |lineage: u32, joiner: u32, bottom: (u64, u64)| {
            let top = std::mem::replace(&mut tops[lineage as usize], bottom);
            let immune = steps_before.get(lineage as usize).copied().unwrap_or(0);
            let events = top.0.max(immune).saturating_sub(bottom.0.max(immune)) as f64;
            let [low, high, ..] =
                philox(run.rates.key, [joiner, u32::from(lineage == joiner), u32::MAX, 0]).map(u64::from);
            let resistance = -libm::log1p(-uniform_f64(high << 32 | low));
            Branch {
                lineage,
                joiner,
                events,
                skipped: top.1.saturating_sub(bottom.1.max(run.rates.earliest)) as f64 / GAP * run.skipped,
                resistance,
            }
        };
        let mut branches = Vec::with_capacity(merges.len() + state.parents.len());
        branches.extend(merges.into_iter().map(|(time, id): (u64, u32)| {
            branch(state.parents[id as usize], id, (state.endings[id as usize].parent, time))
        }));
        branches.extend((0..state.parents.len() as u32).map(|id| branch(id, id, (0, start))));
        Self { branches, individuals: state.parents.len(), speciation: run.parameters.speciation }
    }

    /// The richness and the species at a rate no lower than the one simulated. Higher rates only ever split species.
    pub fn species(&self, speciation: f64) -> (u64, Vec<u32>) {
        let chance = if speciation > self.speciation {
            (speciation - self.speciation) / (1.0 - self.speciation)
        } else {
            0.0
        };
        let per_event = -libm::log1p(-chance).max(-1e300);
        // A species is named after the root or the branch where it arose.
        let mut names: Vec<usize> = (0..self.individuals).collect();
        for (name, branch) in (self.individuals..).zip(&self.branches) {
            if branch.events * per_event + branch.skipped * chance > branch.resistance {
                names[branch.lineage as usize] = name;
            }
            names[branch.joiner as usize] = names[branch.lineage as usize];
        }
        let (mut numbers, mut richness) = (vec![u32::MAX; self.individuals + self.branches.len()], 0);
        let number = |name: usize| {
            if numbers[name] == u32::MAX {
                (numbers[name], richness) = (richness, richness + 1);
            }
            numbers[name]
        };
        let species = names.into_iter().map(number).collect();
        (richness.into(), species)
    }
}
