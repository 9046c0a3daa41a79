//! The entries of each projection: generators for the device, or lists that the host makes.

use std::cmp::Reverse;

use quadriga_snn_kernels::generate::{Generator, Listed, row};
use quadriga_snn_kernels::impact::{ADD, ADD_WIDE, Entry, POST, payload, place};
use quadriga_snn_kernels::layout::{Layout, NONE, Seat};
use quadriga_snn_kernels::memory::TILE;
use rayon::prelude::*;

use super::plastic::{self, Desk, Seats, Writer};
use super::wired::{BLOCKING, Form, Lists, Wired};
use super::{Image, Placed, Plan};
use crate::{Network, Result, Rule};

/// The synapses from which a projection is worth several threads.
const PARALLEL_FROM: usize = 1 << 14;

/// The entries that the host lists for one partition.
pub struct Entries {
    layout: Layout,
    partition: u32,
    pub listed: Vec<Listed>,
    /// How many each source's row has so far.
    ranks: Vec<u32>,
}

/// Where a listed synapse delivers.
pub struct Landing {
    pub seat: Seat,
    /// Its cell in a slot.
    pub cell: u32,
    /// What it does there.
    pub action: u32,
    /// The factor that takes its weight to fixed point.
    pub scale: f32,
    pub delay: u32,
    /// The steps after its arrival that the target's model takes an impact.
    pub lag: u32,
    /// A cell that counts its impacts beside, for forcing and blocking.
    pub mark: Option<u32>,
}

/// Gives each synapse of a listed projection its [`Landing`].
pub struct Landings<'a> {
    pub placed: &'a Placed,
    pub lists: &'a Lists,
    /// Each blocking synapse's mailbox.
    mailboxes: &'a [u32],
    forces: bool,
}

impl Landing {
    /// The entry that sends `weight` there.
    pub fn entry(&self, layout: &Layout, weight: f32) -> Entry {
        let place = place(layout, self.action, self.cell, self.delay + self.lag);
        Entry { place, payload: payload(place, weight, self.scale) }
    }
}

impl<'a> Landings<'a> {
    pub fn new(plan: &'a Plan, wired: &Wired, lists: &'a Lists, mailboxes: &'a [u32]) -> Self {
        let placed = &plan.populations[wired.post];
        Self { placed, lists, mailboxes, forces: forces(placed, wired) }
    }

    fn partition(&self, i: usize) -> usize {
        self.placed.seat(self.lists.pairs.target[i]).partition as usize
    }

    /// For each partition, the synapses that end there.
    fn shares(&self) -> Vec<Vec<u32>> {
        let mut shares = vec![Vec::new(); self.placed.first_cell.len()];
        (0..self.lists.pairs.len()).for_each(|i| shares[self.partition(i)].push(i as u32));
        shares
    }

    /// From a value for each synapse of [`Self::shares`], to each one's partition and value in the projection's order.
    fn merge<'b>(&'b self, shares: &'b [Vec<u32>]) -> impl Iterator<Item = (u32, u32)> + 'b {
        let mut next = vec![0; shares.len()];
        (0..self.lists.pairs.len()).map(move |i| {
            let partition = self.partition(i);
            next[partition] += 1;
            (partition as u32, shares[partition][next[partition] - 1])
        })
    }

    #[inline]
    pub fn of(&self, i: usize) -> Landing {
        let (seat, shape) = (self.placed.seat(self.lists.pairs.target[i]), &self.placed.shape);
        let (cells, delay) = (self.placed.cells(seat), self.lists.delay.bits(i) as u32);
        let lag = self.placed.model.lag;
        match self.lists.output.bits(i) as usize {
            BLOCKING => {
                let mark = self.placed.mail(seat);
                let cell = mark + (1 + self.mailboxes[i]) * TILE;
                Landing { seat, cell, action: POST, scale: 1.0, delay, lag, mark: Some(mark) }
            }
            output => {
                let sum = self.placed.sums()[output];
                let (action, width) = if sum.is_wide() { (ADD_WIDE, 2) } else { (ADD, 1) };
                let mark = (self.forces && output == 0).then(|| cells + shape.forced + seat.lane);
                let cell = cells + sum.row + width * seat.lane;
                Landing { seat, cell, action, scale: 1.0 / sum.unit.abs(), delay, lag, mark }
            }
        }
    }
}

impl Entries {
    pub fn new(plan: &Plan, partition: u32) -> Self {
        Self {
            layout: plan.layout,
            partition,
            listed: Vec::new(),
            ranks: vec![0; plan.sources.count() as usize],
        }
    }

    /// The number of each of its rows and of the entries in it, unless there are none at all.
    pub fn lengths(&self) -> impl Iterator<Item = (usize, u32)> {
        let rows = (0..).map(|source| row(&self.layout, source, self.partition));
        rows.zip(self.ranks.iter().copied()).take_while(|_| !self.listed.is_empty())
    }

    /// Adds an entry to the row of `source`, and gives its rank there.
    pub fn push(&mut self, source: u32, entry: Entry) -> u32 {
        let rank = self.ranks[source as usize];
        self.ranks[source as usize] += 1;
        self.listed.push(Listed { entry, row: row(&self.layout, source, self.partition) as u32, rank });
        rank
    }

    /// Adds an entry that counts or flags the spikes of `source` at `place`.
    pub fn count(&mut self, source: u32, place: u32) {
        self.push(source, Entry { place, payload: 1 });
    }

    /// Adds the entry that counts the impacts of a synapse, if it has one.
    pub fn mark(&mut self, source: u32, landing: &Landing) {
        if let Some(mark) = landing.mark {
            let action = if landing.action == POST { POST } else { ADD };
            self.count(source, place(&self.layout, action, mark, landing.delay + landing.lag));
        }
    }

    /// Adds the entries of a synapse that sends its weight at once, and gives the rank of the one that holds it.
    pub fn transmit(&mut self, source: u32, landing: &Landing, weight: f32) -> u32 {
        self.mark(source, landing);
        self.push(source, landing.entry(&self.layout, weight))
    }
}

/// Whether the excitatory impacts of a projection force its targets.
fn forces(placed: &Placed, wired: &Wired) -> bool {
    wired.projection.rule == Rule::Static && placed.shape.forced != NONE
}

/// What one partition made of its share of a projection. A list that its rule has no use for is empty.
#[derive(Default)]
pub struct Written {
    /// Each synapse's rank in its row.
    pub ranks: Vec<u32>,
    /// Each synapse's address.
    pub addresses: Vec<u32>,
    /// The addresses of their parameters.
    pub parameters: Vec<u32>,
}

pub fn write_projections(
    network: &Network,
    plan: &mut Plan,
    image: &mut Image,
    all: &[Wired],
    mut desks: Vec<Desk>,
) -> Result<()> {
    let mut additive_rows: Vec<_> = plan.populations.iter().map(|placed| placed.shape.additive).collect();
    for (wired, mailboxes) in all.iter().zip(&mailboxes(all)) {
        let (mut seats, mut ranks, rule) = (None, None, wired.projection.rule);
        if let Form::Listed(lists) = &wired.form {
            let (landings, row) = (Landings::new(plan, wired, lists, mailboxes), additive_rows[wired.post]);
            if rule == Rule::Additive {
                plastic::count_learning_spikes(plan, wired, row, &mut image.entries);
                additive_rows[wired.post] += 2 * TILE;
            }
            let writer = (rule != Rule::Static)
                .then(|| Writer::new(network, plan, wired, &landings, row))
                .transpose()?;
            let partitions =
                (landings.shares(), &mut image.entries, &mut image.cold, &mut desks).into_par_iter();
            let together = if lists.pairs.len() < PARALLEL_FROM { usize::MAX } else { 1 };
            let written = partitions.with_min_len(together).map(|(share, entries, cold, desk)| {
                entries.listed.reserve(share.len());
                if let Some(writer) = &writer {
                    return writer.write(&share, entries, cold, desk);
                }
                let transmit = |&i: &u32| {
                    let (i, first) = (i as usize, wired.senders[0].start);
                    entries.transmit(first + lists.pairs.source[i], &landings.of(i), lists.weight.f32(i))
                };
                Ok(Written { ranks: share.iter().map(transmit).collect(), ..Written::default() })
            });
            let (mut own_ranks, mut addresses, mut parameters) = (Vec::new(), Vec::new(), Vec::new());
            for written in written.collect::<Result<Vec<_>>>()? {
                own_ranks.push(written.ranks);
                addresses.push(written.addresses);
                parameters.push(written.parameters);
            }
            if matches!(rule, Rule::Static | Rule::Resource) {
                ranks = Some(landings.merge(&own_ranks).map(|(_, rank)| rank).collect());
            }
            if rule != Rule::Static {
                let spans = addresses.iter().map(|addresses| plastic::span(addresses)).collect();
                seats =
                    Some(Seats { rule, synapses: landings.merge(&addresses).collect(), spans, parameters });
            }
        }
        image.generators.extend(generator(plan, wired).map(|generator| (generator, wired.post)));
        plan.plastic.push(seats);
        plan.ranks.push(ranks);
    }
    Ok(())
}

/// What draws a projection, unless it is listed.
fn generator(plan: &Plan, wired: &Wired) -> Option<Generator> {
    let &Form::Generated { wiring, weight, delay, output } = &wired.form else { return None };
    let placed = &plan.populations[wired.post];
    let sum = placed.sums()[output];
    Some(Generator {
        wiring,
        weight,
        delay,
        layout: plan.layout,
        deal: placed.deal,
        source: wired.senders[0].start,
        cell_step: placed.shape.extent.cell_step,
        row: sum.row,
        action: if sum.is_wide() { ADD_WIDE } else { ADD },
        scale: 1.0 / sum.unit.abs(),
        forced: if forces(placed, wired) && output == 0 { placed.shape.forced } else { NONE },
        lag: placed.model.lag,
        unused: 0,
    })
}

/// For each projection with blocking synapses, each one's place among those of its target. Impacts
/// come by projection, then by the step that sent them, then by source and by synapse.
fn mailboxes(all: &[Wired]) -> Vec<Vec<u32>> {
    let (mut order, mut mailboxes) = (Vec::new(), vec![Vec::new(); all.len()]);
    for (projection, wired) in all.iter().enumerate().filter(|(_, wired)| wired.has_output(BLOCKING)) {
        let Form::Listed(Lists { pairs, delay, output, .. }) = &wired.form else { continue };
        for i in (0..pairs.len()).filter(|&i| output.bits(i) as usize == BLOCKING) {
            order.push((
                (wired.post, pairs.target[i]),
                projection,
                Reverse(delay.bits(i)),
                pairs.source[i],
                i,
            ));
            mailboxes[projection].resize(pairs.len(), 0);
        }
    }
    order.sort_unstable();
    for neuron in order.chunk_by(|a, b| a.0 == b.0) {
        for (mailbox, &(_, projection, _, _, i)) in (0..).zip(neuron) {
            mailboxes[projection][i] = mailbox;
        }
    }
    mailboxes
}
