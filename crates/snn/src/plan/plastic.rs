//! Writing plastic synapses to the cold arenas, each partition's by a thread of its own.

use std::collections::HashMap;
use std::ops::Range;

use quadriga_snn_kernels::impact::{self, Entry, MARK_DUE, STAMP, delayed};
use quadriga_snn_kernels::layout::{Layout, Seat, Table, wrapped};
use quadriga_snn_kernels::memory::TILE;
use quadriga_snn_kernels::plasticity::{Common, Incoming, SYNAPSE_WORDS, additive, resource, trace};
use quadriga_snn_kernels::record::Record;
use rayon::prelude::*;

use super::entries::{Entries, Landing, Landings, Written};
use super::wired::{Form, Wired};
use super::{Arena, Image, Placed, Plan};
use crate::error::ensure;
use crate::network::resolve::Resolved;
use crate::network::{SPIKE_TIME_FIELDS, StdpSource};
use crate::{Network, Result, Rule, Values};

/// The fields behind [`trace_parameters`].
pub const TRACE_PARAMETERS: [&str; 6] =
    ["tau_plus", "tau_minus", "learning_rate", "asymmetry", "w_min", "w_max"];

/// Where a plastic projection is.
pub struct Seats {
    pub rule: Rule,
    /// Each synapse's partition and address.
    pub synapses: Vec<(u32, u32)>,
    /// For each partition, the words from its first synapse to its last.
    pub spans: Vec<Range<u32>>,
    /// For each partition, the addresses of the projection's parameter records, ascending.
    pub parameters: Vec<Vec<u32>>,
}

/// The words that the synapses at `addresses` lie in.
pub fn span(addresses: &[u32]) -> Range<u32> {
    addresses
        .iter()
        .min()
        .zip(addresses.iter().max())
        .map_or(0..0, |(&first, &last)| first..last + SYNAPSE_WORDS)
}

/// What is known of one partition while its synapses are written.
#[derive(Default)]
pub struct Desk {
    /// For each [`Incoming`] and rule, the address of the next synapse.
    cursors: Vec<[u32; 3]>,
    /// For each source, the address of its stamp, or 0.
    stamps: Vec<u32>,
}

fn order(rule: Rule) -> Option<usize> {
    [Rule::Resource, Rule::Trace, Rule::Additive].iter().position(|&other| other == rule)
}

impl Placed {
    /// The address of the [`Incoming`] of the neuron at `seat`.
    fn incoming(&self, seat: Seat) -> u32 {
        self.first_incoming[seat.partition as usize]
            + (seat.tile * self.shape.extent.fill + seat.lane) * Incoming::WORDS
    }

    /// That neuron's place among a desk's cursors.
    fn cursor(&self, seat: Seat) -> usize {
        (self.incoming(seat) / Incoming::WORDS) as usize
    }
}

/// Lays out each neuron's plastic synapses, and the marks of those that are due.
pub fn make_room(plan: &mut Plan, image: &mut Image, all: &[Wired]) -> Vec<Desk> {
    let mut desks: Vec<_> = image.cold.iter().map(|_| Desk::default()).collect();
    if !plan.layout.has(Layout::LEARNERS) && all.iter().all(|wired| wired.projection.rule == Rule::Static) {
        return desks;
    }
    for (partition, (cold, desk)) in image.cold.iter_mut().zip(&mut desks).enumerate() {
        for placed in &mut plan.populations {
            let neurons = placed.tiles_in(partition).1 * placed.shape.extent.fill;
            placed.first_incoming[partition] = cold.grow((neurons * Incoming::WORDS) as usize);
        }
        desk.cursors = vec![[0; 3]; cold.len() / Incoming::WORDS as usize];
        desk.stamps = vec![0; plan.sources.count() as usize];
    }
    for wired in all {
        if let (Some(rule), Form::Listed(lists)) = (order(wired.projection.rule), &wired.form) {
            let placed = &plan.populations[wired.post];
            for seat in lists.pairs.target.iter().map(|&target| placed.seat(target)) {
                desks[seat.partition as usize].cursors[placed.cursor(seat)][rule] += 1;
            }
        }
    }
    let (layout, populations) = (&plan.layout, &plan.populations);
    let partitions = (&mut image.hot, &mut image.cold, &mut plan.headers, &mut desks).into_par_iter();
    partitions.enumerate().for_each(|(partition, (hot, cold, header, desk))| {
        cold.align(SYNAPSE_WORDS as usize);
        header.synapses = cold.grow(0);
        for placed in populations {
            for (_, seat) in placed.neurons_in(partition) {
                let cursor = &mut desk.cursors[placed.cursor(seat)];
                *cursor = cursor.map(|count| cold.grow(count as usize * SYNAPSE_WORDS as usize));
                let ([resource, trace, additive], end) = (*cursor, cold.grow(0));
                cold.put(placed.incoming(seat), &Incoming { resource, trace, additive, end });
            }
        }
        if layout.has(Layout::TRACE) {
            let len = ((cold.grow(0) - header.synapses) / SYNAPSE_WORDS).div_ceil(32).next_multiple_of(4);
            header.due = Table { at: cold.grow(2 * len as usize * layout.slots as usize), len };
            header.due_counts = hot.grow(layout.slots as usize);
        }
    });
    desks
}

/// Writes the synapses of one projection.
pub struct Writer<'a> {
    plan: &'a Plan,
    wired: &'a Wired<'a>,
    landings: &'a Landings<'a>,
    /// The drawn values of its rule's own fields.
    fields: HashMap<&'static str, Resolved>,
    dt: f64,
    /// Under the additive rule, the row that counts its spikes.
    row: u32,
}

/// One partition's share of a projection, as it is written.
struct Share<'a> {
    entries: &'a mut Entries,
    cold: &'a mut Arena,
    written: Written,
    /// The parameter records so far, each of which is stored once.
    known: HashMap<[u32; 12], u32>,
    /// The last used and its address, which saves the hashing where all are alike.
    last: ([u32; 12], u32),
}

impl Share<'_> {
    fn parameters(&mut self, record: &impl Record) -> u32 {
        let mut words = [0; 12];
        record.write(&mut words[..], 0);
        // Without a branch for each word, and without the call that `!=` would make.
        let differs = words.iter().zip(self.last.0).fold(0, |bits, (new, old)| bits | (new ^ old)) != 0;
        if differs || self.last.1 == 0 {
            let store = || *self.written.parameters.push_mut(self.cold.push(record));
            self.last = (words, *self.known.entry(words).or_insert_with(store));
        }
        self.last.1
    }
}

/// One synapse on its way to its record.
struct Site {
    i: usize,
    at: u32,
    /// Its index in the source.
    source: u32,
    weight: f32,
    landing: Landing,
    common: Common,
}

impl<'a> Writer<'a> {
    pub fn new(
        network: &Network,
        plan: &'a Plan,
        wired: &'a Wired,
        landings: &'a Landings,
        row: u32,
    ) -> Result<Self> {
        let (projection, pairs) = (wired.projection, &landings.lists.pairs);
        let fields = projection.rule.fields().iter().skip(3);
        let fields =
            fields.map(|field| Ok((field.name, network.synapse_values(projection, pairs, field.name)?)));
        Ok(Self { plan, wired, landings, fields: fields.collect::<Result<_>>()?, dt: network.dt, row })
    }

    /// Writes the `synapses` that end in one partition.
    pub fn write(
        &self,
        synapses: &[u32],
        entries: &mut Entries,
        cold: &mut Arena,
        desk: &mut Desk,
    ) -> Result<Written> {
        let (projection, Landings { placed, lists, .. }) = (self.wired.projection, self.landings);
        let (rule, Desk { cursors, stamps }) = (order(projection.rule).expect("it has a rule"), desk);
        let mut addresses = Vec::with_capacity(synapses.len());
        let sites = synapses.iter().map(|&i| {
            let (i, landing) = (i as usize, self.landings.of(i as usize));
            let cursor = &mut cursors[placed.cursor(landing.seat)][rule];
            let at = *addresses.push_mut(*cursor);
            *cursor += SYNAPSE_WORDS;
            let common = Common { locked: projection.locked, action: landing.action, scale: landing.scale };
            Site { i, at, source: lists.pairs.source[i], weight: lists.weight.f32(i), landing, common }
        });
        let (written, known, last) = Default::default();
        let mut share = Share { entries, cold, written, known, last };
        match projection.rule {
            Rule::Resource => self.resource(sites, &mut share, stamps),
            Rule::Trace => self.trace(sites, &mut share),
            _ => self.additive(sites, &mut share)?,
        }
        Ok(Written { addresses, ..share.written })
    }

    fn get<const N: usize>(&self, names: [&str; N]) -> [&Resolved; N] {
        names.map(|name| &self.fields[name])
    }

    fn resource(&self, sites: impl Iterator<Item = Site>, share: &mut Share, stamps: &mut [u32]) {
        let [w_min, w_max, d_u, period] = self.get(["w_min", "w_max", "d_u", "dopamine_plasticity_period"]);
        let [held, last] = self.get(["synaptic_resource", "last_spike_step"]);
        let flags = self.get(["has_contributed", "had_hebbian_update", "transmitted_at_zero"]);
        for Site { i, at, source, weight, landing, common } in sites {
            let source = self.wired.senders[0].start + source;
            let parameters = share.parameters(&resource::Parameters {
                common,
                delay: landing.delay,
                w_min: w_min.f32(i),
                w_max: w_max.f32(i),
                d_u: d_u.f32(i),
                period: period.bits(i) as u32,
            });
            let stamp = &mut stamps[source as usize];
            if *stamp == 0 {
                *stamp = share.cold.push(&resource::Stamp { after: 0, source });
                share.entries.push(source, Entry { place: STAMP, payload: *stamp });
            }
            let bits = [resource::CONTRIBUTED, resource::HEBBIAN, resource::AT_ZERO];
            let flags = flags.iter().zip(bits).map(|(flag, bit)| flag.bits(i) as u32 * bit).sum();
            let state = resource::State { weight, resource: held.f32(i), flags, parameters };
            let rank = *share.written.ranks.push_mut(share.entries.transmit(source, &landing, weight));
            share.cold.put(at, &resource::Synapse { state, given_step: last.bits(i), stamp: *stamp, rank });
        }
    }

    fn trace(&self, sites: impl Iterator<Item = Site>, share: &mut Share) {
        let (layout, given) = (&self.plan.layout, self.get(TRACE_PARAMETERS));
        let [pre, post, step] = self.get(["presynaptic_trace", "postsynaptic_trace", "trace_step"]);
        for Site { i, at, source, weight, landing, common } in sites {
            let source = self.wired.senders[0].start + source;
            let parameters =
                share.parameters(&trace_parameters(common, given.map(|field| field.f32(i)), self.dt));
            let state = trace::State {
                weight,
                presynaptic_trace: pre.f32(i),
                postsynaptic_trace: post.f32(i),
                trace_step: step.bits(i) as u32,
            };
            let place = impact::place(layout, landing.action, landing.cell, landing.lag);
            share.cold.put(at, &trace::Synapse { state, parameters, place });
            let payload = self.plan.number((landing.seat.partition, at));
            share
                .entries
                .push(source, Entry { place: MARK_DUE | wrapped(landing.delay, layout.slots), payload });
            share.entries.mark(source, &landing);
        }
    }

    fn additive(&self, sites: impl Iterator<Item = Site>, share: &mut Share) -> Result<()> {
        let ([tau_plus, tau_minus], projection) =
            (self.get(["tau_plus", "tau_minus"]), self.wired.projection);
        for Site { i, at, source, weight, landing, common } in sites {
            let (tau_plus, row) = (tau_plus.f32(i), self.row);
            let capacity = (tau_plus + tau_minus.f32(i)).ceil() as u32;
            let parameters = share.parameters(&additive::Parameters { common, tau_plus, capacity, row });
            let (mut words, mut lengths) = (vec![0; 2 * capacity as usize], [0; 2]);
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
            for source in self.wired.senders.iter().filter_map(|senders| senders.clone().nth(source as usize))
            {
                words.extend([source, share.entries.transmit(source, &landing, weight)]);
            }
            let ([presynaptic, postsynaptic], entries) = (lengths, words.len() as u32 / 2 - capacity);
            let lists = share.cold.extend(&words);
            share.cold.put(
                at,
                &additive::Synapse { weight, presynaptic, postsynaptic, parameters, lists, entries },
            );
        }
        Ok(())
    }
}

/// From the values of [`TRACE_PARAMETERS`].
pub fn trace_parameters(common: Common, given: [f32; 6], dt: f64) -> trace::Parameters {
    let [tau_plus, tau_minus, rate, asymmetry, w_min, w_max] = given;
    let fade = |tau: f32| ((dt / f64::from(tau)) as f32).min(1e3);
    trace::Parameters {
        common,
        presynaptic_fade: fade(tau_plus),
        postsynaptic_fade: fade(tau_minus),
        potentiation: rate,
        depression: rate * asymmetry,
        w_min,
        w_max,
    }
}

/// Makes spike `i` of each learning source count at neuron `i` of the target.
pub fn count_learning_spikes(plan: &Plan, wired: &Wired, row: u32, entries: &mut [Entries]) {
    let placed = &plan.populations[wired.post];
    for (name, kind) in &wired.projection.stdp_sources {
        for (index, source) in (0..placed.shape.extent.size).zip(plan.sources.of(name)) {
            let seat = placed.seat(index);
            let offset = delayed(&plan.layout, placed.cells(seat) + row + seat.lane, 1);
            entries[seat.partition as usize].count(source, offset + TILE);
            if *kind == StdpSource::StdpAndSpike {
                entries[seat.partition as usize].count(source, offset);
            }
        }
    }
}

impl Plan {
    /// The number of a plastic synapse in its partition.
    pub(super) fn number(&self, (partition, at): (u32, u32)) -> u32 {
        (at - self.headers[partition as usize].synapses) / SYNAPSE_WORDS
    }
}
