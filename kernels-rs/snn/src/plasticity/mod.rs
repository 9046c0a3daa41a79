//! Learning.
//!
//! A plastic synapse is a record of [`SYNAPSE_WORDS`] in the cold arena. Those of a neuron lie
//! together, so that training reads them in a row. Its parameters are a record of their own, which
//! the synapses of a projection share as far as their values agree, and which starts with a [`Common`].

pub mod additive;
pub mod resource;
pub mod trace;

use crate::impact::{Partition, payload};
use crate::layout::Shape;
use crate::memory::Memory;
use crate::record;
use crate::team::Team;
use crate::tier::Tier;

/// The words of a plastic synapse. The first is always its weight.
pub const SYNAPSE_WORDS: u32 = 8;

record! {
    /// Where a neuron's plastic synapses are: each rule's end where the next rule's start.
    pub struct Incoming {
        /// The first resource synapse.
        resource: u32,
        /// The first trace synapse.
        trace: u32,
        /// The first additive synapse.
        additive: u32,
        /// The end of those.
        end: u32,
    }

    /// The start of every rule's parameters.
    pub struct Common {
        /// Whether the projection is locked. The host rewrites this first word.
        locked: bool,
        /// What the synapse's entry does, as the top bits of a place.
        action: u32,
        /// The factor that takes a weight to fixed point.
        scale: f32,
    }

    /// A neuron that has training to do in this step.
    pub struct Learner {
        /// The address of its [`Incoming`].
        incoming: u32,
        /// The address of its population's [`Shape`].
        shape: u32,
        /// The address of its tile's state.
        state: u32,
        /// Its lane, [`Learner::SPIKED`], [`Learner::RESOURCE`] and, from bit 8, its state's words.
        details: u32,
    }
}

impl Learner {
    /// It spiked.
    pub const SPIKED: u32 = 1 << 5;
    /// Its model trains resource synapses.
    pub const RESOURCE: u32 = 1 << 6;

    /// The `details` of neuron `lane` of a tile of `M`.
    #[inline(always)]
    pub fn details<M: crate::model::Model>(lane: u32, spiked: bool) -> u32 {
        let words = <M::State as record::Record>::WORDS;
        lane | (u32::from(spiked) * Self::SPIKED) | (u32::from(M::LEARNS) * Self::RESOURCE) | words << 8
    }

    /// Trains it.
    #[inline(always)]
    pub fn train<T: Tier, H: Memory, C: Memory>(
        &self,
        partition: &Partition<H, C>,
        rows: &impl Rows,
        team: &impl Team,
        step: u64,
    ) {
        let incoming: Incoming = partition.cold.record(self.incoming);
        if self.details & Self::SPIKED != 0 {
            for at in
                team.share(incoming.trace + team.size() * SYNAPSE_WORDS, incoming.additive, SYNAPSE_WORDS)
            {
                partition.cold.prefetch(at);
            }
            for at in team.share(incoming.trace, incoming.additive, SYNAPSE_WORDS) {
                trace::on_post_spike(partition.cold, at, step);
            }
        }
        if T::ALL && self.details & Self::RESOURCE != 0 {
            let shape: Shape = partition.hot.record(self.shape);
            resource::train(partition, rows, team, (self, &shape, &incoming), step);
        }
    }
}

/// A partition's rows of entries, in which resource and additive synapses keep their weights.
pub trait Rows {
    /// Sets the payload of entry `rank` of the row of `source`.
    fn set_payload(&self, source: u32, rank: u32, payload: u32);
}

impl Common {
    /// The payload that carries `weight`.
    #[inline(always)]
    pub fn payload(&self, weight: f32) -> u32 {
        payload(self.action, weight, self.scale)
    }
}
