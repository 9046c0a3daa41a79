//! The entries of a static projection, straight from its connector and distributions.

use bytemuck::{Pod, Zeroable};

use crate::connect::Wiring;
use crate::impact::{ADD, ADD_WIDE, Entry, delayed, payload};
use crate::layout::{Deal, Layout, NONE};
use crate::random::Sampler;

/// A static projection of one output type other than blocking, with no lists in it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Generator {
    /// Its pairs.
    pub wiring: Wiring,
    /// Its weights.
    pub weight: Sampler,
    /// Its delays.
    pub delay: Sampler,
    /// The network's.
    pub layout: Layout,
    /// The target's.
    pub deal: Deal,
    /// The source number of the source's first neuron.
    pub source: u32,
    /// The step from one of the target's tiles to the next, in cells.
    pub cell_step: u32,
    /// The row of the sum that it adds to.
    pub row: u32,
    /// [`ADD`] or [`ADD_WIDE`].
    pub action: u32,
    /// The factor that takes a weight to fixed point.
    pub scale: f32,
    /// The row that counts forcing impacts, or [`NONE`] if it does not force.
    pub forced: u32,
    /// The target's [`Model::LAG`](crate::model::Model::LAG).
    pub lag: u32,
    /// Pads it.
    pub unused: u32,
}

impl Generator {
    /// The entries that each synapse has.
    #[inline(always)]
    pub fn entries_each(&self) -> u32 {
        1 + u32::from(self.forced != NONE)
    }

    /// Passes the row of each synapse of `item` to `visit`.
    #[inline(always)]
    pub fn rows(&self, item: u32, mut visit: impl FnMut(usize)) {
        self.wiring.pairs(
            item,
            #[inline(always)]
            |pair| {
                let partition = self.deal.seat(pair.target, self.layout.partitions).partition;
                visit(row(&self.layout, self.source + pair.source, partition))
            },
        )
    }

    /// Passes each entry of `item` to `visit`, after its row. `first_cell` gives the target's
    /// first cell in a partition.
    #[inline(always)]
    pub fn entries(&self, item: u32, first_cell: impl Fn(u32) -> u32, mut visit: impl FnMut(usize, Entry)) {
        self.wiring.pairs(
            item,
            #[inline(always)]
            |pair| {
                let seat = self.deal.seat(pair.target, self.layout.partitions);
                let row = row(&self.layout, self.source + pair.source, seat.partition);
                let tile = first_cell(seat.partition) + seat.tile * self.cell_step;
                let tile = delayed(&self.layout, tile, self.delay.draw(pair.id) as u32 + self.lag);
                let place =
                    self.action | (tile + self.row + (seat.lane << u32::from(self.action == ADD_WIDE)));
                visit(row, Entry { place, payload: payload(place, self.weight.draw(pair.id), self.scale) });
                if self.forced != NONE {
                    visit(row, Entry { place: ADD | (tile + self.forced + seat.lane), payload: 1 });
                }
            },
        )
    }
}

/// The number of the row of `source` in `partition`.
#[inline(always)]
pub fn row(layout: &Layout, source: u32, partition: u32) -> usize {
    source as usize * layout.partitions as usize + partition as usize
}

/// An entry that the host made, with its row and its place among that row's first entries.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Listed {
    pub entry: Entry,
    pub row: u32,
    pub rank: u32,
}
