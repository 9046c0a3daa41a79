//! From an engine's memory back to values that belong to no layout.

use std::borrow::Cow;
use std::ops::Range;

use quadriga_snn_kernels::impact::Partition;
use quadriga_snn_kernels::layout::{Header, NONE};
use quadriga_snn_kernels::memory::{self, Host, Memory, TILE};
use quadriga_snn_kernels::plasticity::{SYNAPSE_WORDS, additive, resource, trace};
use quadriga_snn_kernels::record::Record;
use quadriga_snn_kernels::team::Alone;
use serde::{Deserialize, Serialize};

use super::{Image, Kind, Placed, Plan, Precision};
use crate::engine::Engine;
use crate::network::fields::read_bits;
use crate::network::resolve::Resolved;
use crate::network::{Field, SPIKE_TIME_FIELDS};
use crate::{Column, Error, Result, Rule, Values};

/// What has been sent and has not arrived.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InFlight {
    /// The formats that the sums are in.
    pub precision: Precision,
    /// Each cell that is not empty.
    cells: Vec<Pending>,
    /// For each spike on a trace synapse: the projection, the synapse, and the steps still to go.
    due: Vec<(u32, u32, u32)>,
}

/// The population or handler, its channel (see [`Plan::channels`]), the index, the steps still to
/// go, and the cell's value.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Pending(u32, u32, u32, u32, i64);

/// The channel of the flags of mail.
const FIRST_MAIL: u32 = 5;

/// A place in every slot of a ring.
struct Cell {
    partition: usize,
    at: u32,
    wide: bool,
    /// Whether the ring is the mail ring.
    mail: bool,
}

impl Placed {
    /// The partitions that have some of it.
    fn partitions(&self) -> impl Iterator<Item = usize> {
        (0..self.first_state.len()).filter(|&partition| self.tiles_in(partition).1 > 0)
    }

    fn state_range(&self, partition: usize) -> Range<u32> {
        let first = self.first_state[partition];
        first..first + self.tiles_in(partition).1 * self.shape.state_step
    }

    /// The present values of a state field.
    pub fn read(&self, engine: &dyn Engine, field: &Field) -> Result<Column> {
        let mut bits = vec![0; self.shape.extent.size as usize];
        for partition in self.partitions() {
            let mut words = engine.read(Kind::Hot, partition, self.state_range(partition))?.into_owned();
            let tiles = Host::new(&mut words);
            for (index, seat) in self.neurons_in(partition) {
                let column =
                    memory::Column { rows: tiles.skip(seat.tile * self.shape.state_step), lane: seat.lane };
                bits[index as usize] = read_bits(&column, field.ty, field.at);
            }
        }
        Ok(Column::from_bits(field.ty, bits.into_iter()))
    }

    /// Sets a state field.
    pub fn write(&self, engine: &mut dyn Engine, field: &Field, values: &Resolved) -> Result<()> {
        for partition in self.partitions() {
            let mut words = engine.read(Kind::Hot, partition, self.state_range(partition))?.into_owned();
            self.write_state(partition, &mut words, field, values);
            engine.write(Kind::Hot, partition, self.first_state[partition], &words)?;
        }
        Ok(())
    }
}

impl Plan {
    /// The present values of each field that a projection's rule changes.
    pub fn read_synapses(
        &self,
        engine: &dyn Engine,
        projection: usize,
        rule: Rule,
    ) -> Result<Vec<(&str, Values)>> {
        let Some(seats) = &self.plastic[projection] else { return Ok(Vec::new()) };
        let read = |partition| engine.read(Kind::Cold, partition, 0..engine.cold_words(partition));
        let arenas = (0..self.headers.len()).map(read).collect::<Result<Vec<Cow<[u32]>>>>()?;
        let all = || seats.synapses.iter().map(|&(partition, at)| (&arenas[partition as usize][..], at));
        fn column<'a, R: Record, T>(
            all: impl Iterator<Item = (&'a [u32], u32)>,
            get: impl Fn(R, &[u32]) -> T,
        ) -> Vec<T> {
            all.map(|(cold, at)| get(R::read(cold, at), cold)).collect()
        }
        let mut fields = vec![("weight", column(all(), |weight: f32, _| weight).into())];
        match rule {
            Rule::Static => {}
            Rule::Resource => {
                let last = |s: resource::Synapse, cold: &[u32]| s.last_spike(&Record::read(cold, s.stamp));
                let flag = |bit| column(all(), |s: resource::State, _| s.flags & bit != 0).into();
                fields.extend([
                    ("synaptic_resource", column(all(), |s: resource::State, _| s.resource).into()),
                    ("last_spike_step", column(all(), |s, cold| last(s, cold).0).into()),
                    ("transmitted_at_zero", column(all(), |s, cold| last(s, cold) == (0, true)).into()),
                    ("has_contributed", flag(resource::CONTRIBUTED)),
                    ("had_hebbian_update", flag(resource::HEBBIAN)),
                ]);
            }
            Rule::Trace => fields.extend([
                ("presynaptic_trace", column(all(), |s: trace::State, _| s.presynaptic_trace).into()),
                ("postsynaptic_trace", column(all(), |s: trace::State, _| s.postsynaptic_trace).into()),
                ("trace_step", column(all(), |s: trace::State, _| s.trace_step).into()),
            ]),
            Rule::Additive => fields.extend([0, 1].map(|which| {
                let list = |s: additive::Synapse, cold: &[u32]| {
                    let first = s.lists + which * additive::Parameters::read(cold, s.parameters).capacity;
                    cold[first as usize..][..[s.presynaptic, s.postsynaptic][which as usize] as usize]
                        .to_vec()
                };
                (SPIKE_TIME_FIELDS[which as usize], Values::Steps(column(all(), list)))
            })),
        }
        Ok(fields)
    }

    /// Locks or unlocks a projection.
    pub fn write_lock(&self, engine: &mut dyn Engine, projection: usize, locked: bool) -> Result<()> {
        let parameters = self.plastic[projection].iter().flat_map(|seats| &seats.parameters);
        for (partition, addresses) in parameters.enumerate() {
            let (Some(&first), Some(&last)) = (addresses.first(), addresses.last()) else { continue };
            let mut words = engine.read(Kind::Cold, partition, first..last + 1)?.into_owned();
            addresses.iter().for_each(|at| words[(at - first) as usize] = locked.into());
            engine.write(Kind::Cold, partition, first, &words)?;
        }
        Ok(())
    }

    /// The channels of a population or handler: the four sums, the count of forcing impacts,
    /// the flags of mail, then the mailboxes.
    fn channels(&self, target: usize) -> u32 {
        self.populations.get(target).map_or(1, |placed| FIRST_MAIL + placed.shape.mail_step / TILE)
    }

    fn cell(&self, target: usize, channel: u32, index: u32) -> Option<Cell> {
        let Some(placed) = self.populations.get(target) else {
            let handler =
                self.handlers.get(target - self.populations.len()).filter(|handler| index < handler.size)?;
            return Some(Cell {
                partition: handler.partition as usize,
                at: handler.cell + index,
                wide: false,
                mail: true,
            });
        };
        let seat = (index < placed.shape.extent.size && channel < self.channels(target))
            .then(|| placed.seat(index))?;
        let partition = seat.partition as usize;
        let (row, wide) = match placed.sums().get(channel as usize) {
            Some(sum) => (sum.unit != 0.0).then(|| (sum.row, sum.is_wide()))?,
            None if channel < FIRST_MAIL => {
                (placed.shape.forced != NONE).then_some((placed.shape.forced, false))?
            }
            None => {
                let at = placed.mail(seat) + (channel - FIRST_MAIL) * TILE;
                return Some(Cell { partition, at, wide: false, mail: true });
            }
        };
        Some(Cell {
            partition,
            at: placed.cells(seat) + row + (seat.lane << u32::from(wide)),
            wide,
            mail: false,
        })
    }

    /// The address of `cell` for `ahead` steps after `step`, if its ring reaches so far.
    fn address(&self, cell: &Cell, step: u64, ahead: u32) -> Option<u32> {
        let layout = &self.layout;
        if cell.mail {
            return (ahead < layout.mail_slots).then(|| layout.mail(step + u64::from(ahead), cell.at));
        }
        (ahead < layout.slots).then(|| self.slot(step, ahead) * layout.slot_words + cell.at)
    }

    fn slot(&self, step: u64, ahead: u32) -> u32 {
        ((step + u64::from(ahead)) % u64::from(self.layout.slots)) as u32
    }

    /// The number of a plastic synapse in its partition.
    fn number(&self, (partition, at): (u32, u32)) -> u32 {
        (at - self.headers[partition as usize].synapses) / SYNAPSE_WORDS
    }

    /// For each spike on a trace synapse at `step`: the projection, the synapse, and the steps still to go.
    fn read_due(&self, engine: &dyn Engine, step: u64) -> Result<Vec<(u32, u32, u32)>> {
        let (slots, mut pending) = (self.layout.slots, Vec::new());
        for (partition, &Header { due, due_counts, .. }) in self.headers.iter().enumerate() {
            let mut found = Vec::new();
            if due.len > 0 {
                let counts = engine.read(Kind::Hot, partition, due_counts..due_counts + slots)?;
                let mut lists =
                    engine.read(Kind::Cold, partition, due.at..due.at + 2 * due.len * slots)?.into_owned();
                for (ahead, slot) in (0..slots).map(|ahead| (ahead, self.slot(step, ahead))) {
                    let list = Host::new(&mut lists).skip(2 * slot * due.len);
                    trace::take_due(
                        list,
                        &due,
                        counts[slot as usize],
                        &Alone,
                        |_| (),
                        |number| found.push((number, ahead)),
                    );
                }
            }
            found.sort_unstable();
            pending.push(found);
        }
        let mut all = Vec::new();
        for (projection, seats) in (0..).zip(&self.plastic) {
            for (synapse, &seat) in
                (0..).zip(seats.iter().filter(|seats| seats.traced).flat_map(|seats| &seats.synapses))
            {
                let (found, number) = (&pending[seat.0 as usize], self.number(seat));
                let own = found[found.partition_point(|due| due.0 < number)..]
                    .iter()
                    .take_while(|due| due.0 == number);
                all.extend(own.map(|due| (projection, synapse, due.1)));
            }
        }
        Ok(all)
    }
}

impl InFlight {
    /// Reads what is on its way at `step`.
    pub fn read(plan: &Plan, engine: &dyn Engine, step: u64) -> Result<Self> {
        let (layout, partitions) = (&plan.layout, 0..plan.headers.len());
        let rings = partitions.map(|partition| engine.read(Kind::Hot, partition, 0..layout.mail_end()));
        let rings = rings.collect::<Result<Vec<_>>>()?;
        let populations = plan.populations.iter().map(|placed| placed.shape.extent.size);
        let mut cells = Vec::new();
        for (target, size) in populations.chain(plan.handlers.iter().map(|handler| handler.size)).enumerate()
        {
            for channel in 0..plan.channels(target) {
                let places: Vec<_> = (0..size).map_while(|index| plan.cell(target, channel, index)).collect();
                for ahead in (0..).take_while(|&ahead| {
                    places.first().is_some_and(|cell| plan.address(cell, step, ahead).is_some())
                }) {
                    for (index, cell) in (0..).zip(&places) {
                        let (ring, Some(at)) = (&rings[cell.partition][..], plan.address(cell, step, ahead))
                        else {
                            break;
                        };
                        let value = if cell.wide { i64::read(ring, at) } else { i32::read(ring, at).into() };
                        cells.extend((value != 0).then_some(Pending(
                            target as u32,
                            channel,
                            index,
                            ahead,
                            value,
                        )));
                    }
                }
            }
        }
        Ok(Self { precision: plan.precision.clone(), cells, due: plan.read_due(engine, step)? })
    }

    fn exponent(precision: &Precision, target: u32, channel: u32) -> Option<i32> {
        Some(precision.formats.get(target as usize)?.get(channel as usize)?.as_ref()?.exponent)
    }

    /// For each population and output type with something in flight, the largest magnitude.
    pub(super) fn largest_sums(&self) -> impl Iterator<Item = (usize, usize, f64)> {
        self.cells.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)).filter_map(|cells| {
            let Pending(target, channel, ..) = cells[0];
            let largest = cells.iter().map(|cell| cell.4.unsigned_abs()).max()?;
            let exponent = Self::exponent(&self.precision, target, channel)?;
            Some((target as usize, channel as usize, libm::scalbn(largest as f64, -exponent)))
        })
    }

    /// Puts it in a new plan's memory, in that plan's formats.
    pub(super) fn restore(&self, plan: &Plan, image: &mut Image, step: u64) -> Result<()> {
        let misfit = || Error::invalid("the impacts in flight", "they are not those of this network");
        for &Pending(target, channel, index, ahead, mut value) in &self.cells {
            let cell = plan.cell(target as usize, channel, index).ok_or_else(misfit)?;
            let at = plan.address(&cell, step, ahead).ok_or_else(misfit)?;
            let exponents =
                [&self.precision, &plan.precision].map(|formats| Self::exponent(formats, target, channel));
            if let [Some(old), Some(new)] = exponents
                && old != new
            {
                value = libm::scalbn(value as f64, new - old).round() as i64;
            }
            let hot = &mut image.hot[cell.partition];
            if cell.wide { hot.put(at, &value) } else { hot.put(at, &(value as i32)) }
        }
        for &(projection, synapse, ahead) in &self.due {
            let seats = plan.plastic.get(projection as usize).and_then(Option::as_ref);
            let seat =
                seats.filter(|seats| seats.traced).and_then(|seats| seats.synapses.get(synapse as usize));
            let seat = *seat.ok_or_else(misfit)?;
            let (hot, cold) =
                (Host::new(&mut image.hot[seat.0 as usize]), Host::new(&mut image.cold[seat.0 as usize]));
            trace::mark_due(
                &Partition { layout: &plan.layout, hot, cold },
                plan.number(seat),
                plan.slot(step, ahead),
            );
        }
        Ok(())
    }
}
