//! What a run keeps: spikes, their counts, and samples of state.

use std::collections::HashSet;
use std::ops::{Range, RangeBounds};

use rayon::slice::ParallelSliceMut;
use serde::{Deserialize, Serialize};

use crate::engine::Harvest;
use crate::error::require_host;
use crate::network::FieldType;
use crate::plan::Plan;
use crate::{Column, Error, Network, Result, packed};

/// What happened in a range of steps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recording {
    /// The steps that it covers.
    pub steps: Range<u64>,
    /// The length of a step in ms.
    pub dt: f64,
    /// Each population's spikes, then each handler's.
    pub spikes: Vec<Spikes>,
    /// Each probe's samples.
    pub traces: Vec<Trace>,
}

/// The spikes of a population or a handler, by step and then by index.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spikes {
    /// Its name.
    pub name: String,
    /// Whether `steps` and `neurons` are kept. The counts always are.
    pub kept: bool,
    /// Each spike's step.
    #[serde(with = "packed")]
    pub steps: Vec<u64>,
    /// Each spike's index.
    #[serde(with = "packed")]
    pub neurons: Vec<u32>,
    /// The number of spikes of each index.
    #[serde(with = "packed")]
    pub counts: Vec<u64>,
}

/// Samples of one state field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    /// The population's name.
    pub population: String,
    /// The field's name.
    pub field: String,
    /// The neurons that are sampled.
    #[serde(with = "packed")]
    pub neurons: Vec<u32>,
    /// The steps at whose end they were.
    #[serde(with = "packed")]
    pub steps: Vec<u64>,
    every: u32,
    #[serde(with = "Type")]
    ty: FieldType,
    #[serde(with = "packed")]
    words: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "FieldType")]
enum Type {
    Bool,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
}

impl Trace {
    /// The memory that it would take in `steps` more.
    pub(crate) fn bytes_in(&self, steps: u64) -> f64 {
        (steps / u64::from(self.every)) as f64
            * (8 + 4 * self.neurons.len() * self.ty.words() as usize) as f64
    }

    /// The samples: for each of `steps`, a value for each of `neurons`.
    pub fn values(&self) -> Column {
        let bits = |words: &[u32]| words.iter().rev().fold(0, |bits, &word| bits << 32 | u64::from(word));
        Column::from_bits(self.ty, self.words.chunks(self.ty.words() as usize).map(bits))
    }
}

impl Spikes {
    /// The number of spikes.
    pub fn total(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// The indices of the kept spikes in some steps.
    pub fn during(&self, steps: impl RangeBounds<u64>) -> &[u32] {
        let (start, end) = (steps.start_bound().cloned(), steps.end_bound().cloned());
        let from = self.steps.partition_point(|step| !(start, std::ops::Bound::Unbounded).contains(step));
        let to = self.steps.partition_point(|step| (std::ops::Bound::Unbounded, end).contains(step));
        &self.neurons[from..to.max(from)]
    }

    /// The number of kept spikes of each index in some steps.
    pub fn counts_during(&self, steps: impl RangeBounds<u64>) -> Vec<u32> {
        let mut counts = vec![0; self.counts.len()];
        self.during(steps).iter().for_each(|&index| counts[index as usize] += 1);
        counts
    }
}

impl Recording {
    /// An empty one for a checked network, from `step` on.
    pub(crate) fn new(network: &Network, step: u64) -> Self {
        let kept: Option<HashSet<_>> = network.record.spikes.as_ref().map(|names| names.iter().collect());
        let spikes = |name: &String, size: u32, by_default| Spikes {
            name: name.clone(),
            kept: kept.as_ref().map_or(by_default, |names| names.contains(name)),
            steps: Vec::new(),
            neurons: Vec::new(),
            counts: vec![0; size as usize],
        };
        let populations =
            network.populations.iter().map(|population| spikes(&population.name, population.size, true));
        let size = |name| network.source_size(name).unwrap_or(0);
        let handlers =
            network.handlers.iter().map(|handler| spikes(&handler.name, size(&handler.name), false));
        let traces = network.record.state.iter().filter_map(|probe| {
            let population = network.population(&probe.population).ok()?;
            let field =
                population.model_info().ok()?.fields.iter().find(|field| field.name == probe.field)?;
            Some(Trace {
                population: probe.population.clone(),
                field: probe.field.clone(),
                neurons: probe.indices(population.size),
                steps: Vec::new(),
                every: probe.every,
                ty: field.ty,
                words: Vec::new(),
            })
        });
        Self {
            steps: step..step,
            dt: network.dt,
            spikes: populations.chain(handlers).collect(),
            traces: traces.collect(),
        }
    }

    /// Whether it is whole, and `next` is an empty one that could follow it.
    pub(crate) fn continues_into(&self, next: &Self) -> bool {
        let spikes = |(a, b): (&Spikes, &Spikes)| {
            let indexed = a.neurons.iter().all(|&index| (index as usize) < a.counts.len());
            let timed = a.steps.is_sorted() && a.steps.iter().all(|step| self.steps.contains(step));
            let counted = a.counts.iter().fold(0u64, |total, &count| total.saturating_add(count)) < 1 << 62;
            (&a.name, a.kept, a.counts.len(), a.steps.len())
                == (&b.name, b.kept, b.counts.len(), a.neurons.len())
                && indexed
                && timed
                && counted
        };
        let traces = |(a, b): (&Trace, &Trace)| {
            let words = a.steps.len() * a.neurons.len() * a.ty.words() as usize;
            (&a.population, &a.field, &a.neurons) == (&b.population, &b.field, &b.neurons)
                && (a.every, a.ty, a.words.len()) == (b.every, b.ty, words)
        };
        self.steps.start <= self.steps.end
            && (self.steps.end, self.dt, self.spikes.len(), self.traces.len())
                == (next.steps.end, next.dt, next.spikes.len(), next.traces.len())
            && self.spikes.iter().zip(&next.spikes).all(spikes)
            && self.traces.iter().zip(&next.traces).all(traces)
    }

    /// The spikes of a population or a handler.
    pub fn spikes(&self, name: &str) -> Result<&Spikes> {
        let found = self.spikes.iter().find(|spikes| spikes.name == name);
        found.ok_or_else(|| Error::invalid(format!("{name:?}"), "no population or handler has this name"))
    }

    /// The mean rate, in Hz, of the neurons of a population or a handler.
    pub fn rate(&self, name: &str) -> Result<f64> {
        Ok(self.rate_of(self.spikes(name)?))
    }

    /// The mean rate, in Hz, of one of its `spikes`.
    pub fn rate_of(&self, spikes: &Spikes) -> f64 {
        let seconds = (self.steps.end - self.steps.start) as f64 * self.dt / 1000.0;
        if spikes.total() == 0 { 0.0 } else { spikes.total() as f64 / spikes.counts.len() as f64 / seconds }
    }

    /// An error once the kept spikes could not double, as their lists do when they grow, and leave a
    /// fifth of the memory for all else.
    pub(crate) fn check_room(&self, step: u64) -> Result<()> {
        let kept: usize = self.spikes.iter().map(|spikes| spikes.steps.len()).sum();
        require_host(2.5 * 12.0 * kept as f64, "").map_err(|_| Error::RecordingFull(step))
    }

    /// Adds the steps that follow, and leaves their log sorted.
    pub(crate) fn absorb(&mut self, harvest: &mut Harvest, plan: &Plan) {
        let steps = self.steps.end..self.steps.end + u64::from(harvest.steps);
        if !harvest.log.is_sorted() {
            harvest.log.par_sort_unstable();
        }
        for &spike in &harvest.log {
            let (position, index) = plan.sources.locate(spike as u32);
            let spikes = &mut self.spikes[position];
            spikes.counts[index as usize] += 1;
            if spikes.kept {
                spikes.steps.push(steps.start + (spike >> 32));
                spikes.neurons.push(index);
            }
        }
        if let every @ 1.. = u64::from(plan.layout.sample_every) {
            let mut words = &harvest.samples[..];
            for step in (steps.start.next_multiple_of(every)..steps.end).step_by(every as usize) {
                for trace in &mut self.traces {
                    let own;
                    (own, words) = words.split_at(trace.neurons.len() * trace.ty.words() as usize);
                    if step.is_multiple_of(trace.every.into()) {
                        trace.steps.push(step);
                        trace.words.extend(own);
                    }
                }
            }
        }
        self.steps.end = steps.end;
    }
}
