//! Impacts in flight, in a form that belongs to no layout.

use bytemuck::{Pod, Zeroable};
use quadriga_snn_kernels::impact::Partition;
use quadriga_snn_kernels::layout::NONE;
use quadriga_snn_kernels::memory::{Host, Memory, TILE};
use quadriga_snn_kernels::plasticity::trace;
use quadriga_snn_kernels::record::Record;
use quadriga_snn_kernels::team::Alone;
use serde::{Deserialize, Serialize};

use super::{Image, Kind, Plan, Precision};
use crate::engine::Engine;
use crate::{Error, Result, Rule, packed};

/// What has been sent and has not arrived.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InFlight {
    /// The formats that the sums are in.
    pub precision: Precision,
    /// Each cell that is not empty.
    #[serde(with = "packed")]
    cells: Vec<Pending>,
    /// For each spike on a trace synapse: the projection, the synapse, and the steps still to go.
    #[serde(with = "packed")]
    due: Vec<[u32; 3]>,
}

/// The population or handler, its channel (see [`Plan::channels`]), the index, the steps still to
/// go, and the cell's value.
#[derive(Clone, Copy, Debug, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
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

impl Plan {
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

    /// The address of a ring's slot for `ahead` steps after `step`, if it reaches so far.
    fn slot_start(&self, mail: bool, step: u64, ahead: u32) -> Option<u32> {
        let layout = &self.layout;
        if mail {
            return (ahead < layout.mail_slots).then(|| layout.mail(step + u64::from(ahead), 0));
        }
        (ahead < layout.slots).then(|| self.slot(step, ahead) * layout.slot_words)
    }

    fn slot(&self, step: u64, ahead: u32) -> u32 {
        ((step + u64::from(ahead)) % u64::from(self.layout.slots)) as u32
    }

    /// For each of a population's sums, the largest magnitude in flight.
    pub(super) fn largest_in_flight(&self, engine: &dyn Engine, population: usize) -> Result<[f64; 4]> {
        let (layout, placed) = (&self.layout, &self.populations[population]);
        let width = |partition| placed.tiles_in(partition).1 * placed.shape.extent.cell_step;
        let ranges = self.each_partition(|partition| {
            let first = placed.first_cell[partition];
            if width(partition) == 0 {
                0..0
            } else {
                first..first + layout.ring_words - layout.slot_words + width(partition)
            }
        });
        let rings = engine.read(Kind::Hot, &ranges)?;
        Ok(placed.sums().map(|sum| {
            let mut largest = 0;
            for (partition, ring) in rings.iter().enumerate().filter(|_| sum.unit != 0.0) {
                let slots =
                    ring.chunks(layout.slot_words as usize).map(|slot| &slot[..width(partition) as usize]);
                for tile in slots.flat_map(|slot| slot.chunks(placed.shape.extent.cell_step as usize)) {
                    let magnitude = |lane| match sum.is_wide() {
                        true => i64::read(tile, sum.row + 2 * lane).unsigned_abs(),
                        false => i32::read(tile, sum.row + lane).unsigned_abs().into(),
                    };
                    largest = (0..TILE).map(magnitude).fold(largest, u64::max);
                }
            }
            largest as f64 * f64::from(sum.unit.abs())
        }))
    }

    /// For each spike on a trace synapse at `step`: the projection, the synapse, and the steps still to go.
    fn read_due(&self, engine: &dyn Engine, step: u64) -> Result<Vec<[u32; 3]>> {
        let (slots, mut pending) = (self.layout.slots, Vec::new());
        let counts = self.each_partition(|partition| {
            let header = &self.headers[partition];
            header.due_counts..header.due_counts + if header.due.len > 0 { slots } else { 0 }
        });
        let lists = self.each_partition(|partition| {
            let due = self.headers[partition].due;
            due.at..due.at + 2 * due.len * slots
        });
        let (counts, lists) = (engine.read(Kind::Hot, &counts)?, engine.read(Kind::Cold, &lists)?);
        for ((header, counts), lists) in self.headers.iter().zip(counts).zip(lists) {
            let (due, mut lists, mut found) = (header.due, lists.into_owned(), Vec::new());
            for ahead in 0..counts.len() as u32 {
                let slot = self.slot(step, ahead);
                let (list, note) =
                    (Host::new(&mut lists).skip(2 * slot * due.len), |number| found.push((number, ahead)));
                trace::take_due(list, &due, counts[slot as usize], &Alone, |_| (), note);
            }
            found.sort_unstable();
            pending.push(found);
        }
        let mut all = Vec::new();
        for (projection, seats) in (0..).zip(&self.plastic) {
            for (synapse, &seat) in (0..)
                .zip(seats.iter().filter(|seats| seats.rule == Rule::Trace).flat_map(|seats| &seats.synapses))
            {
                let (found, number) = (&pending[seat.0 as usize], self.number(seat));
                let own = found[found.partition_point(|due| due.0 < number)..]
                    .iter()
                    .take_while(|due| due.0 == number);
                all.extend(own.map(|due| [projection, synapse, due.1]));
            }
        }
        Ok(all)
    }
}

impl InFlight {
    /// Reads what is on its way at `step`.
    pub fn read(plan: &Plan, engine: &dyn Engine, step: u64) -> Result<Self> {
        let rings = engine.read(Kind::Hot, &plan.each_partition(|_| 0..plan.layout.mail_end()))?;
        let populations = plan.populations.iter().map(|placed| placed.shape.extent.size);
        let mut cells = Vec::new();
        for (target, size) in populations.chain(plan.handlers.iter().map(|handler| handler.size)).enumerate()
        {
            for channel in 0..plan.channels(target) {
                let places: Vec<_> = (0..size).map_while(|index| plan.cell(target, channel, index)).collect();
                let Some(&Cell { mail, .. }) = places.first() else { continue };
                for (ahead, start) in
                    (0..).map_while(|ahead| Some((ahead, plan.slot_start(mail, step, ahead)?)))
                {
                    for (index, cell) in (0..).zip(&places) {
                        let (ring, at) = (&rings[cell.partition][..], start + cell.at);
                        let value = if cell.wide { i64::read(ring, at) } else { i32::read(ring, at).into() };
                        if value != 0 {
                            cells.push(Pending(target as u32, channel, index, ahead, value));
                        }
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
            let at = plan.slot_start(cell.mail, step, ahead).ok_or_else(misfit)? + cell.at;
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
        for &[projection, synapse, ahead] in &self.due {
            let seats = plan.plastic.get(projection as usize).and_then(Option::as_ref);
            let seat = seats
                .filter(|seats| seats.rule == Rule::Trace)
                .and_then(|seats| seats.synapses.get(synapse as usize));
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
