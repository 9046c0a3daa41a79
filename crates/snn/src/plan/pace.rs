//! Bounds on the work in one batch, so that no launch lasts long however busy the network turns.
//!
//! Batches are sized by the time that the last one took, which says nothing of a burst to come.
//! Work is counted in impacts delivered by the busiest partition. A multiprocessor of an H100 takes
//! about 5 ns for one, and one of a card with 14 that is 30 times slower in all, 16 ns. A batch has
//! a [`BUDGET`] each for its steps, its inputs and its spikes, and two for the windows that it takes
//! to stop: 1.3 s on that card. A source counts with the mean number of synapses of its population.

use super::Sources;
use super::placement::Placed;
use super::wired::Wired;
use crate::engine::LOG_LIMIT;
use crate::{Network, OutputType, Rule};

pub const BUDGET: f64 = (1 << 24) as f64;
/// Touching a plastic synapse.
const PLASTIC: f64 = 4.0;
/// Drawing a neuron's drive.
const DRIVE: f64 = 2.0;
/// Looking a spike's row up.
const LOOK_UP: f64 = 2.0;
/// An index of a handler, whose contests one warp decides.
const CONTEST: f64 = 8.0;

pub struct Pace {
    /// The work of a step without spikes.
    step: f64,
    /// For each population and handler, the work of a spike and its size, from the most work down.
    emitters: Vec<(f64, f64)>,
    /// For each input, the work of a spike.
    pub inputs: Vec<f64>,
}

impl Pace {
    pub fn new(network: &Network, sources: &Sources, wired: &[Wired], populations: &[Placed]) -> Self {
        let size = |position| (sources.at(position).len() as f64).max(1.0);
        // The part of a population's work that falls to one partition.
        let share = |population: usize| {
            let (partitions, fill) =
                (populations[population].first_cell.len(), populations[population].shape.extent.fill);
            1.0 / (size(population) / f64::from(fill)).ceil().min(partitions as f64)
        };
        let mut training = vec![0.0; populations.len()];
        for wired in wired.iter().filter(|wired| wired.projection.rule != Rule::Static) {
            training[wired.post] += PLASTIC * wired.count() / size(wired.post);
        }
        let emitting = populations.len() + network.handlers.len();
        let mut work = vec![LOOK_UP; emitting + network.inputs.len()];
        let mut step = 0.0;
        for (i, placed) in populations.iter().enumerate() {
            work[i] += training[i] * share(i);
            step += placed.model.cost() * size(i) * share(i);
        }
        for wired in wired {
            let trains =
                populations[wired.post].model.learns && wired.has_output(OutputType::Dopamine as usize);
            let each = if wired.projection.rule == Rule::Trace { PLASTIC } else { 1.0 };
            let all = wired.count() * (each + if trains { training[wired.post] } else { 0.0 });
            for &sender in &wired.sender_positions {
                work[sender] += all / size(sender) * share(wired.post);
            }
        }
        for drive in &network.drives {
            let target = sources.position(&drive.target);
            let trains = drive.output_type == OutputType::Dopamine as u8;
            step += (DRIVE + if trains { training[target] } else { 0.0 }) * size(target) * share(target);
        }
        step += CONTEST * (populations.len()..emitting).map(size).fold(0.0, f64::max);

        let inputs = work.split_off(emitting);
        let mut emitters: Vec<_> = work.into_iter().enumerate().map(|(i, work)| (work, size(i))).collect();
        emitters.sort_by(|a, b| b.0.total_cmp(&a.0));
        Self { step, emitters, inputs }
    }

    /// The longest window in which everything may spike all the time.
    pub fn longest_window(&self) -> u32 {
        let burst: f64 = self.emitters.iter().map(|(work, size)| work * size).sum();
        ((BUDGET / burst) as u32).max(1)
    }

    /// The most steps in a batch.
    pub fn most_steps(&self) -> u32 {
        ((BUDGET / self.step) as u32).max(1)
    }

    /// The most spikes in a batch of `steps`, should they be those that take most work.
    pub fn most_spikes(&self, steps: u32) -> u32 {
        let (mut left, mut spikes) = (BUDGET, 0.0);
        for (work, size) in &self.emitters {
            let possible = size * f64::from(steps);
            if possible * work >= left {
                return ((spikes + left / work) as u32).min(LOG_LIMIT);
            }
            (left, spikes) = (left - possible * work, spikes + possible);
        }
        LOG_LIMIT
    }
}
