//! Writing plastic synapses to the cold arenas.

use std::collections::HashMap;

use quadriga_snn_kernels::generate::row;
use quadriga_snn_kernels::impact::{self, Entry, MARK_DUE, STAMP, delayed};
use quadriga_snn_kernels::layout::{Layout, Table, wrapped};
use quadriga_snn_kernels::memory::TILE;
use quadriga_snn_kernels::plasticity::{Common, Incoming, SYNAPSE_WORDS, additive, resource, trace};
use quadriga_snn_kernels::record::Record;

use super::entries::{Entries, Landing, Landings};
use super::wired::{Form, Wired};
use super::{Arena, Image, Plan};
use crate::error::ensure;
use crate::network::resolve::Resolved;
use crate::network::{SPIKE_TIME_FIELDS, StdpSource};
use crate::{Network, Result, Rule, Values};

/// For each population, neuron and rule, the address of the next synapse to be written.
pub type Cursors = Vec<Vec<[u32; 3]>>;

/// Where a plastic projection is.
pub struct Seats {
    /// Each synapse's partition and address.
    pub synapses: Vec<(u32, u32)>,
    /// For each partition, the addresses of the projection's parameter records, ascending.
    pub parameters: Vec<Vec<u32>>,
    /// Whether its rule is the trace rule.
    pub traced: bool,
}

fn order(rule: Rule) -> Option<usize> {
    [Rule::Resource, Rule::Trace, Rule::Additive].iter().position(|&other| other == rule)
}

/// Lays out each neuron's plastic synapses, and the marks of those that are due.
pub fn make_room(plan: &mut Plan, image: &mut Image, all: &[Wired]) -> Cursors {
    let mut cursors: Cursors = vec![Vec::new(); plan.populations.len()];
    if !plan.layout.has(Layout::LEARNERS | Layout::ADDITIVE)
        && all.iter().all(|w| w.projection.rule == Rule::Static)
    {
        return cursors;
    }
    for (counts, placed) in cursors.iter_mut().zip(&plan.populations) {
        counts.resize(placed.shape.extent.size as usize, [0; 3]);
    }
    for wired in all {
        if let (Some(rule), Form::Listed(lists)) = (order(wired.projection.rule), &wired.form) {
            lists.pairs.target.iter().for_each(|&target| cursors[wired.post][target as usize][rule] += 1);
        }
    }
    for (partition, (cold, header)) in image.cold.iter_mut().zip(&mut plan.headers).enumerate() {
        for placed in &mut plan.populations {
            let neurons = placed.tiles_in(partition).1 * placed.shape.extent.fill;
            placed.first_incoming[partition] = cold.grow((neurons * Incoming::WORDS) as usize);
        }
        cold.align(SYNAPSE_WORDS as usize);
        header.synapses = cold.grow(0);
        for (placed, cursors) in plan.populations.iter().zip(&mut cursors) {
            for (index, seat) in placed.neurons_in(partition) {
                let cursor = &mut cursors[index as usize];
                *cursor = cursor.map(|count| cold.grow(count as usize * SYNAPSE_WORDS as usize));
                let ([resource, trace, additive], end) = (*cursor, cold.grow(0));
                let neuron = seat.tile * placed.shape.extent.fill + seat.lane;
                let at = placed.first_incoming[partition] + neuron * Incoming::WORDS;
                cold.put(at, &Incoming { resource, trace, additive, end });
            }
        }
        if plan.layout.has(Layout::TRACE) {
            let len = ((cold.grow(0) - header.synapses) / SYNAPSE_WORDS).div_ceil(32).next_multiple_of(4);
            header.due = Table { at: cold.grow(2 * len as usize * plan.layout.slots as usize), len };
            header.due_counts = image.hot[partition].grow(plan.layout.slots as usize);
        }
    }
    cursors
}

/// Writes the synapses of one projection after another.
pub struct Writer<'a> {
    network: &'a Network,
    plan: &'a Plan,
    cursors: Cursors,
    /// For each row, the address of its source's stamp in its partition, or 0.
    stamps: Vec<u32>,
    /// For each population, the additive projections so far.
    additive: Vec<u32>,
}

/// A projection's parameter records, each stored once in a partition.
struct Interned {
    known: HashMap<(u32, [u32; 12]), u32>,
    /// The last used in each partition, which saves the hashing where all are alike.
    last: Vec<([u32; 12], u32)>,
    seats: Seats,
}

impl Interned {
    fn address(&mut self, cold: &mut Arena, partition: u32, record: &impl Record) -> u32 {
        let mut words = [0; 12];
        record.write(&mut words[..], 0);
        let last = &mut self.last[partition as usize];
        if last.0 != words || last.1 == 0 {
            let at = self
                .known
                .entry((partition, words))
                .or_insert_with(|| *self.seats.parameters[partition as usize].push_mut(cold.push(record)));
            *last = (words, *at);
        }
        last.1
    }
}

/// One synapse on its way to its record.
struct Site<'a> {
    i: usize,
    at: u32,
    /// Its index in the source.
    source: u32,
    weight: f32,
    landing: Landing,
    common: Common,
    cold: &'a mut Arena,
    entries: &'a mut Entries,
    interned: &'a mut Interned,
}

impl Site<'_> {
    fn parameters(&mut self, record: &impl Record) -> u32 {
        self.interned.address(self.cold, self.landing.seat.partition, record)
    }
}

impl<'a> Writer<'a> {
    pub fn new(network: &'a Network, plan: &'a Plan, cursors: Cursors) -> Self {
        Self {
            network,
            plan,
            cursors,
            stamps: vec![0; plan.rows()],
            additive: vec![0; plan.populations.len()],
        }
    }

    pub fn write(
        &mut self,
        wired: &Wired,
        landings: &Landings,
        entries: &mut Entries,
        cold: &mut [Arena],
    ) -> Result<Seats> {
        let (projection, pairs) = (wired.projection, &landings.lists.pairs);
        let fields = projection.rule.fields().iter().skip(3);
        let fields =
            fields.map(|field| Ok((field.name, self.network.synapse_values(projection, pairs, field.name)?)));
        let fields = Fields(fields.collect::<Result<_>>()?);
        let seats = Seats {
            synapses: Vec::with_capacity(pairs.len()),
            parameters: vec![Vec::new(); cold.len()],
            traced: projection.rule == Rule::Trace,
        };
        let mut interned = Interned { known: HashMap::new(), last: vec![([0; 12], 0); cold.len()], seats };
        let (rule, plan) = (order(projection.rule).expect("it has a rule"), self.plan);
        let mut write: Box<dyn FnMut(Site) -> Result<()>> = match projection.rule {
            Rule::Resource => Box::new(resource_writer(plan, wired, &fields, &mut self.stamps)),
            Rule::Trace => Box::new(trace_writer(plan, wired, &fields, self.network.dt)),
            _ => {
                let row = landings.placed.shape.additive + 2 * TILE * self.additive[wired.post];
                self.additive[wired.post] += 1;
                count_learning_spikes(plan, wired, row, entries);
                Box::new(additive_writer(wired, &fields, row))
            }
        };
        for i in 0..pairs.len() {
            let (landing, cursor) =
                (landings.of(i), &mut self.cursors[wired.post][pairs.target[i] as usize][rule]);
            let (partition, at) = (landing.seat.partition, *cursor);
            *cursor += SYNAPSE_WORDS;
            interned.seats.synapses.push((partition, at));
            let common = Common { locked: projection.locked, action: landing.action, scale: landing.scale };
            let (source, weight) = (pairs.source[i], landings.lists.weight.f32(i));
            let (cold, interned) = (&mut cold[partition as usize], &mut interned);
            write(Site { i, at, source, weight, landing, common, cold, entries, interned })?;
        }
        Ok(interned.seats)
    }
}

/// The drawn values of a rule's own fields.
struct Fields(HashMap<&'static str, Resolved>);

impl Fields {
    fn get<const N: usize>(&self, names: [&str; N]) -> [&Resolved; N] {
        names.map(|name| &self.0[name])
    }
}

fn resource_writer(
    plan: &Plan,
    wired: &Wired,
    fields: &Fields,
    stamps: &mut [u32],
) -> impl FnMut(Site) -> Result<()> {
    let [held, w_min, w_max, d_u, period, last] = fields.get([
        "synaptic_resource",
        "w_min",
        "w_max",
        "d_u",
        "dopamine_plasticity_period",
        "last_spike_step",
    ]);
    let flags = fields.get(["has_contributed", "had_hebbian_update", "transmitted_at_zero"]);
    move |mut site| {
        let (i, source, partition) =
            (site.i, wired.senders[0].start + site.source, site.landing.seat.partition);
        let parameters = site.parameters(&resource::Parameters {
            common: site.common,
            delay: site.landing.delay,
            w_min: w_min.f32(i),
            w_max: w_max.f32(i),
            d_u: d_u.f32(i),
            period: period.bits(i) as u32,
        });
        let stamp = &mut stamps[row(&plan.layout, source, partition)];
        if *stamp == 0 {
            *stamp = site.cold.push(&resource::Stamp { after: 0, source });
            site.entries.push(source, partition, Entry { place: STAMP, payload: *stamp });
        }
        let bits = [resource::CONTRIBUTED, resource::HEBBIAN, resource::AT_ZERO];
        let flags = flags.iter().zip(bits).map(|(flag, bit)| flag.bits(i) as u32 * bit).sum();
        let state = resource::State { weight: site.weight, resource: held.f32(i), flags, parameters };
        let rank = site.entries.transmit(source, &site.landing, site.weight);
        site.cold.put(site.at, &resource::Synapse { state, given_step: last.bits(i), stamp: *stamp, rank });
        Ok(())
    }
}

fn trace_writer(plan: &Plan, wired: &Wired, fields: &Fields, dt: f64) -> impl FnMut(Site) -> Result<()> {
    let [tau_plus, tau_minus, rate, asymmetry, w_min, w_max] =
        fields.get(["tau_plus", "tau_minus", "learning_rate", "asymmetry", "w_min", "w_max"]);
    let [pre, post, step] = fields.get(["presynaptic_trace", "postsynaptic_trace", "trace_step"]);
    move |mut site| {
        let (i, source, partition) =
            (site.i, wired.senders[0].start + site.source, site.landing.seat.partition);
        let fade = |tau: &Resolved| ((dt / f64::from(tau.f32(i))) as f32).min(1e3);
        let parameters = site.parameters(&trace::Parameters {
            common: site.common,
            presynaptic_fade: fade(tau_plus),
            postsynaptic_fade: fade(tau_minus),
            potentiation: rate.f32(i),
            depression: rate.f32(i) * asymmetry.f32(i),
            w_min: w_min.f32(i),
            w_max: w_max.f32(i),
        });
        let state = trace::State {
            weight: site.weight,
            presynaptic_trace: pre.f32(i),
            postsynaptic_trace: post.f32(i),
            trace_step: step.bits(i) as u32,
        };
        site.cold.put(
            site.at,
            &trace::Synapse {
                state,
                parameters,
                place: impact::place(&plan.layout, site.landing.action, site.landing.cell, site.landing.lag),
            },
        );
        let number = (site.at - plan.headers[partition as usize].synapses) / SYNAPSE_WORDS;
        let place = MARK_DUE | wrapped(site.landing.delay, plan.layout.slots);
        site.entries.push(source, partition, Entry { place, payload: number });
        site.entries.mark(source, &site.landing);
        Ok(())
    }
}

/// Makes spike `i` of each learning source count at neuron `i` of the target.
fn count_learning_spikes(plan: &Plan, wired: &Wired, row: u32, entries: &mut Entries) {
    let placed = &plan.populations[wired.post];
    for (name, kind) in &wired.projection.stdp_sources {
        for (index, source) in (0..placed.shape.extent.size).zip(plan.sources.of(name)) {
            let seat = placed.seat(index);
            let offset = delayed(&plan.layout, placed.cells(seat) + row + seat.lane, 1);
            entries.count(source, seat.partition, offset + TILE);
            if *kind == StdpSource::StdpAndSpike {
                entries.count(source, seat.partition, offset);
            }
        }
    }
}

fn additive_writer(wired: &Wired, fields: &Fields, row: u32) -> impl FnMut(Site) -> Result<()> {
    let [tau_plus, tau_minus] = fields.get(["tau_plus", "tau_minus"]);
    move |mut site| {
        let (i, projection) = (site.i, wired.projection);
        let capacity = (tau_plus.f32(i) + tau_minus.f32(i)).ceil() as u32;
        let parameters = site.parameters(&additive::Parameters {
            common: site.common,
            tau_plus: tau_plus.f32(i),
            capacity,
            row,
        });
        let mut words = vec![0; 2 * capacity as usize];
        let mut lengths = [0; 2];
        for ((name, list), length) in
            SPIKE_TIME_FIELDS.iter().zip(words.chunks_mut(capacity as usize)).zip(&mut lengths)
        {
            if let Some(Values::Steps(lists)) = projection.params.get(*name) {
                let given = &lists[i];
                ensure!(
                    given.len() <= list.len(),
                    projection.place(),
                    "{name}[{i}] is longer than {capacity}"
                );
                list[..given.len()].copy_from_slice(given);
                *length = given.len() as u32;
            }
        }
        for source in wired.senders.iter().filter_map(|senders| senders.clone().nth(site.source as usize)) {
            words.extend([source, site.entries.transmit(source, &site.landing, site.weight)]);
        }
        let ([presynaptic, postsynaptic], entries) = (lengths, words.len() as u32 / 2 - capacity);
        let (weight, lists) = (site.weight, site.cold.extend(&words));
        site.cold.put(
            site.at,
            &additive::Synapse { weight, presynaptic, postsynaptic, parameters, lists, entries },
        );
        Ok(())
    }
}
