//! Reading the state of neurons and synapses from an engine's memory.

use std::borrow::Cow;

use quadriga_snn_kernels::memory::TILE;
use quadriga_snn_kernels::plasticity::{additive, resource, trace};
use quadriga_snn_kernels::record::Record;

use super::plastic::Seats;
use super::{Kind, Plan};
use crate::engine::Engine;
use crate::network::fields::read_bits;
use crate::network::{Field, SPIKE_TIME_FIELDS};
use crate::{Column, Result, Rule, Values};

/// The fields that a synapse's own record does not hold.
const INDIRECT: [&str; 4] =
    ["last_spike_step", "transmitted_at_zero", SPIKE_TIME_FIELDS[0], SPIKE_TIME_FIELDS[1]];

impl Rule {
    /// The names of the fields that it changes.
    pub(crate) fn state_names(self) -> Vec<&'static str> {
        let own = self.fields().iter().filter(|field| field.is_state).map(|field| field.name);
        own.chain(SPIKE_TIME_FIELDS.into_iter().filter(|_| self == Self::Additive)).collect()
    }
}

/// The records of a projection's synapses, on the host.
struct Records<'a> {
    seats: &'a Seats,
    /// For each partition, some of its cold arena and the address of the first word.
    parts: Vec<(Cow<'a, [u32]>, u32)>,
}

impl Records<'_> {
    /// `get` also has the words of the synapse's partition, which are all of them for an [`INDIRECT`] field.
    fn each<R: Record, T>(&self, get: impl Fn(R, &[u32]) -> T) -> Vec<T> {
        let value = |&(partition, at): &(u32, u32)| {
            let (words, first) = &self.parts[partition as usize];
            get(R::read(&words[..], at - first), words)
        };
        self.seats.synapses.iter().map(value).collect()
    }

    fn field(&self, name: &str) -> Values {
        let last = |s: resource::Synapse, cold: &[u32]| s.last_spike(&Record::read(cold, s.stamp));
        let flag = |bit| self.each(|s: resource::State, _| s.flags & bit != 0).into();
        match name {
            "weight" => self.each(|weight: f32, _| weight).into(),
            "synaptic_resource" => self.each(|s: resource::State, _| s.resource).into(),
            "last_spike_step" => self.each(|s, cold| last(s, cold).0).into(),
            "transmitted_at_zero" => self.each(|s, cold| last(s, cold) == (0, true)).into(),
            "has_contributed" => flag(resource::CONTRIBUTED),
            "had_hebbian_update" => flag(resource::HEBBIAN),
            "presynaptic_trace" => self.each(|s: trace::State, _| s.presynaptic_trace).into(),
            "postsynaptic_trace" => self.each(|s: trace::State, _| s.postsynaptic_trace).into(),
            "trace_step" => self.each(|s: trace::State, _| s.trace_step).into(),
            times => Values::Steps(self.each(|s: additive::Synapse, cold| {
                let capacity = additive::Parameters::read(cold, s.parameters).capacity;
                let (first, len) = match times == SPIKE_TIME_FIELDS[0] {
                    true => (s.lists, s.presynaptic),
                    false => (s.lists + capacity, s.postsynaptic),
                };
                cold[first as usize..][..len as usize].to_vec()
            })),
        }
    }
}

impl Plan {
    /// The present values of some state fields of a population.
    pub fn read_neurons(
        &self,
        engine: &dyn Engine,
        population: usize,
        fields: &[&Field],
    ) -> Result<Vec<Column>> {
        let placed = &self.populations[population];
        let parts =
            engine.read(Kind::Hot, &self.each_partition(|partition| placed.state_range(partition)))?;
        let column = |field: &&Field| {
            let mut bits = vec![0; placed.shape.extent.size as usize];
            for (partition, tiles) in parts.iter().enumerate() {
                for (index, seat) in placed.neurons_in(partition) {
                    let at =
                        seat.tile * placed.shape.state_step + field.at * TILE + seat.lane * field.ty.words();
                    bits[index as usize] = read_bits(&tiles[..], field.ty, at);
                }
            }
            Column::from_bits(field.ty, bits.into_iter())
        };
        Ok(fields.iter().map(column).collect())
    }

    /// The present values of some of a projection's [`Rule::state_names`].
    pub fn read_synapses(
        &self,
        engine: &dyn Engine,
        projection: usize,
        names: &[&str],
    ) -> Result<Vec<Values>> {
        let Some(seats) = &self.plastic[projection] else { return Ok(Vec::new()) };
        let ranges = match names.iter().any(|name| INDIRECT.contains(name)) {
            true => self.each_partition(|partition| 0..engine.cold_words(partition)),
            false => seats.spans.clone(),
        };
        let parts = engine.read(Kind::Cold, &ranges)?.into_iter().zip(ranges.iter().map(|range| range.start));
        let records = Records { seats, parts: parts.collect() };
        Ok(names.iter().map(|name| records.field(name)).collect())
    }
}
