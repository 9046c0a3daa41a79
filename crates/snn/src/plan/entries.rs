//! The entries of each projection: generators for the device, or lists that the host makes.

use std::cmp::Reverse;

use quadriga_snn_kernels::generate::{Generator, Listed, row};
use quadriga_snn_kernels::impact::{ADD, ADD_WIDE, Entry, POST, payload, place};
use quadriga_snn_kernels::layout::{Layout, NONE, Seat};
use quadriga_snn_kernels::memory::TILE;

use super::plastic::{self, Cursors};
use super::wired::{BLOCKING, Form, Lists, Wired};
use super::{Image, Placed, Plan};
use crate::error::ensure;
use crate::{Network, Result, Rule};

/// The entries that the host lists.
pub struct Entries {
    layout: Layout,
    pub listed: Vec<Listed>,
    /// How many each row has so far.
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

impl Landings<'_> {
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
    pub fn new(plan: &Plan) -> Self {
        Self { layout: plan.layout, listed: Vec::new(), ranks: vec![0; plan.rows()] }
    }

    /// Adds an entry to the row of `source` in `partition`, and gives its rank there.
    pub fn push(&mut self, source: u32, partition: u32, entry: Entry) -> u32 {
        let row = row(&self.layout, source, partition);
        let rank = self.ranks[row];
        self.ranks[row] += 1;
        self.listed.push(Listed { entry, row: row as u32, rank });
        rank
    }

    /// Adds an entry that counts or flags the spikes of `source` at `place`.
    pub fn count(&mut self, source: u32, partition: u32, place: u32) {
        self.push(source, partition, Entry { place, payload: 1 });
    }

    /// Adds the entry that counts the impacts of a synapse, if it has one.
    pub fn mark(&mut self, source: u32, landing: &Landing) {
        if let Some(mark) = landing.mark {
            self.count(
                source,
                landing.seat.partition,
                place(
                    &self.layout,
                    if landing.action == POST { POST } else { ADD },
                    mark,
                    landing.delay + landing.lag,
                ),
            );
        }
    }

    /// Adds the entries of a synapse that sends its weight at once, and gives the rank of the one that holds it.
    pub fn transmit(&mut self, source: u32, landing: &Landing, weight: f32) -> u32 {
        self.mark(source, landing);
        let place = place(&self.layout, landing.action, landing.cell, landing.delay + landing.lag);
        self.push(
            source,
            landing.seat.partition,
            Entry { place, payload: payload(place, weight, landing.scale) },
        )
    }

    pub fn add_projections(
        &mut self,
        network: &Network,
        plan: &mut Plan,
        image: &mut Image,
        all: &[Wired],
        cursors: Cursors,
    ) -> Result<()> {
        let (mut writer, mut seats) = (plastic::Writer::new(network, plan, cursors), Vec::new());
        for (wired, mailboxes) in all.iter().zip(&mailboxes(all)) {
            let (placed, rule) = (&plan.populations[wired.post], wired.projection.rule);
            let forces = rule == Rule::Static && placed.shape.forced != NONE;
            seats.push(match &wired.form {
                &Form::Generated { wiring, weight, delay, output } => {
                    let sum = placed.sums()[output];
                    ensure!(sum.unit != 0.0, wired.projection.place(), "its sum has no format");
                    let generator = Generator {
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
                        forced: if forces && output == 0 { placed.shape.forced } else { NONE },
                        lag: placed.model.lag,
                        unused: 0,
                    };
                    image.generators.push((generator, wired.post));
                    None
                }
                Form::Listed(lists) => {
                    let landings = Landings { placed, lists, mailboxes, forces };
                    self.listed.reserve(lists.pairs.len());
                    if rule == Rule::Static {
                        for (i, source) in lists.pairs.source.iter().enumerate() {
                            self.transmit(
                                wired.senders[0].start + source,
                                &landings.of(i),
                                lists.weight.f32(i),
                            );
                        }
                        None
                    } else {
                        Some(writer.write(wired, &landings, self, &mut image.cold)?)
                    }
                }
            });
        }
        plan.plastic = seats;
        Ok(())
    }
}

/// For each projection with blocking synapses, each one's place among those of its target. Impacts
/// come by projection, then by the step that sent them, then by source and by synapse.
fn mailboxes(all: &[Wired]) -> Vec<Vec<u32>> {
    let (mut order, mut mailboxes) = (Vec::new(), vec![Vec::new(); all.len()]);
    for (projection, wired) in all.iter().enumerate() {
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
