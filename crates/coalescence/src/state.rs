//! All there is to a run between two windows or levels, on the host.

use std::collections::HashMap;

use quadriga_coalescence_kernels::lineage::{Ending, Lineage, Tally};
use rayon::prelude::*;

use crate::job::{Job, Method, Run};
use crate::memory::zeroed;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct State {
    /// Everything before this time has happened.
    pub clock: u64,
    pub live: Vec<Lineage>,
    /// The lower individual that each one's lineage merged into, or itself.
    pub parents: Vec<u32>,
    /// Empty unless the genealogy is kept.
    pub endings: Vec<Ending>,
    pub tally: Tally,
}

/// Individuals that a thread starts at once.
const BLOCK: usize = 1 << 16;

impl State {
    pub fn new(job: &Job, run: &Run) -> Self {
        let (sample, len) = (&job.model.sample, job.individuals());
        let endings = zeroed(if job.keeps_endings() { len } else { 0 });
        let mut state = Self { live: zeroed(len), parents: zeroed(len), endings, ..Self::default() };
        state.live.par_chunks_mut(BLOCK).zip(state.parents.par_chunks_mut(BLOCK)).enumerate().for_each(
            |(block, (live, parents))| {
                let first = block * BLOCK;
                for ((id, place), (lineage, parent)) in
                    (first as u32..).zip(sample.places(first as u64)).zip(live.iter_mut().zip(parents))
                {
                    (*lineage, *parent) = (Lineage { place, time: 0, step: 0, id, run: 0 }, id);
                }
            },
        );
        if !sample.listed.is_empty() {
            state.start_listed(job, run);
        }
        state
    }

    fn start_listed(&mut self, job: &Job, run: &Run) {
        let times = || job.model.sample.listed.iter().map(|listed| listed.1);
        if let Method::Levels(clock) = job.method {
            for (lineage, time) in self.live.iter_mut().zip(times()) {
                (lineage.time, lineage.step) =
                    (time.to_bits(), (time / clock.delta_t).min((1u64 << 62) as f64) as u64);
            }
            self.clock = times().fold(f64::INFINITY, f64::min).to_bits();
            return;
        }
        // Every listed lineage was still in its slot at the latest of their times, and walks have no memory.
        self.clock = run.encode(job.model.sample.latest_time());
        let mut tenants = HashMap::new();
        for lineage in std::mem::take(&mut self.live) {
            match *tenants.entry(lineage.place).or_insert(lineage.id) {
                first if first == lineage.id => self.live.push(Lineage { time: self.clock, ..lineage }),
                first => self.end(lineage.id, first, Ending { time: self.clock, ..Ending::default() }),
            }
        }
    }

    pub fn end(&mut self, id: u32, parent: u32, ending: Ending) {
        self.parents[id as usize] = parent;
        if let Some(slot) = self.endings.get_mut(id as usize) {
            *slot = ending;
        }
    }

    /// Numbers the roots in order, and gives each individual the number of its root.
    pub fn species(&self) -> Vec<u32> {
        let (mut species, mut roots) = (Vec::with_capacity(self.parents.len()), 0);
        for &parent in &self.parents {
            let label = species.get(parent as usize).copied().unwrap_or(roots);
            roots += u32::from(label == roots);
            species.push(label);
        }
        species
    }
}
