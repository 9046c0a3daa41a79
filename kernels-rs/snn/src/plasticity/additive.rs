//! KNP's additive STDP, as it executes.
//!
//! Spikes are matched to synapses by their *target* index. They reach the target as counts in the
//! next step's slot, which this pass reads as soon as they are delivered.

use super::{Common, Incoming, Rows, SYNAPSE_WORDS};
use crate::impact::Partition;
use crate::layout::{Clock, Run, Shape};
use crate::memory::{Memory, TILE};
use crate::record;
use crate::record::Record;
use crate::team::Team;

record! {
    /// A synapse.
    pub struct Synapse {
        /// The weight.
        weight: f32,
        /// The length of its list of presynaptic steps.
        presynaptic: u32,
        /// The length of its list of postsynaptic steps.
        postsynaptic: u32,
        /// The address of its [`Parameters`].
        parameters: u32,
        /// The address of the two lists, and then of a source and a rank for each of its entries.
        lists: u32,
        /// The number of its entries: one for each source that transmits through it.
        entries: u32,
    }

    /// Its parameters.
    pub struct Parameters {
        /// Those of every rule.
        common: Common,
        /// The time constant of potentiation, in steps.
        tau_plus: f32,
        /// The length at which a list is full.
        capacity: u32,
        /// The row that counts presynaptic spikes. The next counts postsynaptic ones.
        row: u32,
    }
}

/// Updates the synapses of the run at `address`, once the spikes of this step are delivered.
#[inline(always)]
pub fn learn<H: Memory, C: Memory>(
    partition: &Partition<H, C>,
    rows: &impl Rows,
    team: &impl Team,
    address: u32,
    clock: &Clock,
) {
    let (layout, mut run) = (partition.layout, partition.hot.record::<Run>(address));
    let shape: Shape = partition.hot.record(run.shape);
    let next_slot = partition.hot.skip(layout.slot_after(clock.slot, 1) * layout.slot_words);
    while run.tiles > 0 && shape.additive_rows > 0 {
        for lane in team.share(0, shape.extent.neurons_from(run.index), 1) {
            let neuron = (&shape, run.incoming + lane * Incoming::WORDS);
            learn_neuron((partition.cold, rows), neuron, (next_slot.skip(run.cell), lane), clock.step());
        }
        run = run.next(&shape);
    }
}

/// Updates the synapses of neuron `lane`, whose tile's cells for the next step are `cells`.
#[inline(always)]
fn learn_neuron<C: Memory>(
    (cold, rows): (C, &impl Rows),
    (shape, incoming): (&Shape, u32),
    (cells, lane): (impl Memory, u32),
    step: u64,
) {
    let counts = (0..shape.additive_rows).map(|row| shape.additive + row * TILE + lane);
    if counts.clone().all(|cell| cells.get(cell) == 0) {
        return;
    }
    let Incoming { additive: mut at, end, .. } = cold.record(incoming);
    while at < end {
        let synapse: Synapse = cold.record(at);
        let p: Parameters = cold.record(synapse.parameters);
        let (pre, post) = (cold.skip(synapse.lists), cold.skip(synapse.lists + p.capacity));
        let append = |list: C, len: u32, row: u32| {
            let longer = p.capacity.min(len + cells.get(row + lane));
            (len..longer).for_each(|i| list.set(i, step as u32));
            longer
        };
        let mut lengths =
            [append(pre, synapse.presynaptic, p.row), append(post, synapse.postsynaptic, p.row + TILE)];
        let mut weight = synapse.weight;
        if lengths[0].min(lengths[1]) == p.capacity {
            let mut change = 0.0;
            for before in (0..p.capacity).map(|i| pre.get(i)) {
                for after in (0..p.capacity).map(|i| post.get(i)).filter(|&after| after >= before) {
                    change += libm::expf(-((after - before) as f32) / p.tau_plus);
                }
            }
            (weight, lengths) = (weight + change, [0, 0]);
            let entries = post.skip(p.capacity);
            for i in 0..synapse.entries {
                rows.set_payload(entries.get(2 * i), entries.get(2 * i + 1), p.common.payload(weight));
            }
        }
        cold.set_quad(at, [weight.to_bits(), lengths[0], lengths[1], synapse.parameters]);
        at += SYNAPSE_WORDS;
    }
    counts.for_each(|cell| cells.set(cell, 0));
}
