//! How a planned network lies in memory.
//!
//! Neurons come in *tiles* of up to 32, dealt out in turn to *partitions*: GPU blocks or CPU
//! threads. A partition owns its neurons, the synapses that end on them and the impacts on their
//! way, so partitions exchange nothing but spikes. It has two arenas of words:
//!
//! - *hot*, which the GPU keeps in shared memory if it fits: the delay ring from word 0, then the
//!   [`Header`], the mail ring, the tables below and the tiles' state;
//! - *cold*: what plastic synapses remember.
//!
//! The ring has a *slot* for each step of the longest delay. A slot has *cells*: for each tile, a
//! row for each kind of impact that its population receives. Blocking synapses and handlers need
//! many cells and usually few slots, so theirs are in a ring of their own, the *mail* ring.

use bytemuck::{Pod, Zeroable};

use crate::memory::TILE;
use crate::record;
use crate::record::Record;
use crate::tier::Tier;

/// The most steps that partitions take between exchanges.
pub const MAX_WINDOW: u32 = 16;
/// Stands for a row or a table that is absent.
pub const NONE: u32 = u32::MAX;

/// What is the same for all partitions.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    /// The number of partitions.
    pub partitions: u32,
    /// The slots in the ring.
    pub slots: u32,
    /// The words in a slot.
    pub slot_words: u32,
    /// The words in the ring, and so the address of the [`Header`].
    pub ring_words: u32,
    /// The slots in the mail ring, a power of two.
    pub mail_slots: u32,
    /// The words in one of them.
    pub mail_words: u32,
    /// Steps between exchanges: no spike arrives sooner.
    pub window: u32,
    /// Steps between samples of state, or 0.
    pub sample_every: u32,
    /// The words in a sample.
    pub sample_words: u32,
    /// [`Self::KNP`] and its like.
    pub flags: u32,
}

impl Layout {
    /// KNP's quirks are wanted.
    pub const KNP: u32 = 1;
    /// There are trace synapses.
    pub const TRACE: u32 = 2;
    /// There are additive synapses.
    pub const ADDITIVE: u32 = 4;
    /// There are neurons that learn, or trace synapses.
    pub const LEARNERS: u32 = 8;

    /// Whether `flag` is set.
    #[inline(always)]
    pub fn has(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }

    /// The address of the mail ring's slot for `step`, or with an `offset` of a place after its start.
    #[inline(always)]
    pub fn mail(&self, step: u64, offset: u32) -> u32 {
        let slot = step as u32 & (self.mail_slots - 1);
        self.ring_words + TILE + wrapped(slot * self.mail_words + offset, self.mail_slots * self.mail_words)
    }

    /// The address after the mail ring. The [`Header`] has the row before it.
    pub fn mail_end(&self) -> u32 {
        const { assert!(Header::WORDS <= TILE) };
        self.ring_words + TILE + self.mail_slots * self.mail_words
    }

    /// The slot `ahead` steps after `slot`, for `ahead` up to the number of slots.
    #[inline(always)]
    pub fn slot_after(&self, slot: u32, ahead: u32) -> u32 {
        wrapped(slot + ahead, self.slots)
    }
}

/// `value` modulo `limit`, for a value below twice the limit.
#[inline(always)]
pub fn wrapped(value: u32, limit: u32) -> u32 {
    value.min(value.wrapping_sub(limit))
}

/// A step, as a run of steps sees it.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Clock {
    /// The step at which the run started.
    pub start: u64,
    /// Steps since then.
    pub done: u32,
    /// The present slot of the ring.
    pub slot: u32,
    /// Steps up to and including the next that is sampled.
    pub until_sample: u32,
    /// Samples taken in this run.
    pub samples: u32,
}

impl Clock {
    /// The start of a run at `step`.
    pub fn new(layout: &Layout, step: u64) -> Self {
        let until_sample = match u64::from(layout.sample_every) {
            0 => NONE,
            every => (step.next_multiple_of(every) - step) as u32 + 1,
        };
        Self { start: step, done: 0, slot: (step % u64::from(layout.slots)) as u32, until_sample, samples: 0 }
    }

    /// The present step.
    #[inline(always)]
    pub fn step(&self) -> u64 {
        self.start + u64::from(self.done)
    }

    /// The length of the window that starts now, in a run of `steps`.
    #[inline(always)]
    pub fn window<T: Tier>(&self, layout: &Layout, steps: u32) -> u32 {
        layout.window.min(steps - self.done).min(if T::ALL { self.until_sample } else { NONE })
    }

    /// The clock `steps` later, which is at most a window.
    #[inline(always)]
    pub fn after(&self, layout: &Layout, steps: u32) -> Self {
        let sampled = steps == self.until_sample;
        Self {
            start: self.start,
            done: self.done + steps,
            slot: layout.slot_after(self.slot, steps),
            until_sample: if sampled { layout.sample_every } else { self.until_sample - steps },
            samples: self.samples + u32::from(sampled),
        }
    }
}

/// A spike: the number of its source among all sources, and enough of its step to place it in a window.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(transparent)]
pub struct Spike(pub u32);

impl Spike {
    /// A spike of `source`, `done` steps into a run.
    #[inline(always)]
    pub fn new(source: u32, done: u32) -> Self {
        Self(source * MAX_WINDOW + done % MAX_WINDOW)
    }

    /// The source.
    #[inline(always)]
    pub fn source(self) -> u32 {
        self.0 / MAX_WINDOW
    }

    /// Its step in the window that starts at `clock`.
    #[inline(always)]
    pub fn offset(self, clock: &Clock) -> u32 {
        self.0.wrapping_sub(clock.done) % MAX_WINDOW
    }

    /// Its entry in the log of a run: steps into the run, then the source.
    #[inline(always)]
    pub fn logged(self, clock: &Clock) -> u64 {
        u64::from(clock.done + self.offset(clock)) << 32 | u64::from(self.source())
    }
}

/// How a population's tiles are dealt out.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Deal {
    /// A tile holds `1 << fill_shift` neurons.
    pub fill_shift: u32,
    /// The partition of its first tile.
    pub first: u32,
}

/// Where a neuron is.
#[derive(Clone, Copy)]
pub struct Seat {
    /// Its partition.
    pub partition: u32,
    /// Which of its population's tiles in that partition.
    pub tile: u32,
    /// Its place in the tile.
    pub lane: u32,
}

impl Deal {
    /// Where neuron `index` is.
    #[inline(always)]
    pub fn seat(self, index: u32, partitions: u32) -> Seat {
        let tile = index >> self.fill_shift;
        let partition = wrapped(self.first + tile % partitions, partitions);
        Seat { partition, tile: tile / partitions, lane: index - (tile << self.fill_shift) }
    }
}

record! {
    /// An array of records, each padded to whole quads.
    pub struct Table {
        /// The address of the first.
        at: u32,
        /// How many there are.
        len: u32,
    }

    /// What a partition has to do.
    pub struct Header {
        /// Its [`Run`]s.
        runs: Table,
        /// Its [`Feed`](crate::drive::Feed)s.
        feeds: Table,
        /// Its [`Contest`](crate::handler::Contest)s.
        contests: Table,
        /// In the cold arena, pairs of words: a hot address, and its place in a sample.
        probes: Table,
        /// In the cold arena, the trace synapses that are due. Each slot has a list of `len` words,
        /// and then as many with a bit for each plastic synapse, for those that the list has no room for.
        due: Table,
        /// For each slot, the number of those synapses.
        due_counts: u32,
        /// In the cold arena, the first plastic synapse.
        synapses: u32,
        /// Room for a [`Learner`](crate::plasticity::Learner) for each neuron that can be one.
        queue: u32,
    }

    /// Tiles of one population that one warp updates.
    pub struct Run {
        /// The model's number.
        model: u32,
        /// The address of the [`Shape`], which the shared constants follow.
        shape: u32,
        /// The address of the first tile's state.
        state: u32,
        /// The first tile's first cell.
        cell: u32,
        /// The index of the first neuron in its population.
        index: u32,
        /// The number of tiles.
        tiles: u32,
        /// In the cold arena, the first neuron's [`Incoming`](crate::plasticity::Incoming).
        incoming: u32,
        /// The first tile's first cell in the mail ring.
        mail: u32,
    }

    /// The sum of one output type's impacts, in fixed point.
    pub struct Sum {
        /// The offset of its row among a tile's cells.
        row: u32,
        /// What 1 is worth: negated if the sum has 64 bits and two rows, and 0 if nothing adds to it.
        unit: f32,
    }

    /// A population's extent, and the steps from one of its tiles to the next in a partition.
    pub struct Extent {
        /// The number of neurons.
        size: u32,
        /// The neurons in a full tile.
        fill: u32,
        /// The step in the index of the first neuron.
        index_step: u32,
        /// The step in the first cell.
        cell_step: u32,
    }

    /// What all tiles of a population share.
    pub struct Shape {
        /// Its size and strides.
        extent: Extent,
        /// The step in the address of the state.
        state_step: u32,
        /// The source number of its first neuron.
        source: u32,
        /// A bit for each word of the constants that has a row after the state's.
        varied: u64,
        /// Output type 0.
        excitatory: Sum,
        /// Output type 1.
        inhibitory: Sum,
        /// Output type 2.
        conductance: Sum,
        /// Output type 3.
        dopamine: Sum,
        /// The row that counts forcing impacts, or [`NONE`].
        forced: u32,
        /// A tile's cells in the mail ring, if any: a row that says who has mail, then rows with a
        /// *mailbox* for each blocking synapse of a neuron, in the order of their impacts.
        mail_step: u32,
        /// Whether trace synapses end on it.
        traced: bool,
        /// The random key.
        key: u64,
        /// The first row that counts the spikes that an additive projection learns from.
        additive: u32,
        /// The number of those rows.
        additive_rows: u32,
        /// The factor that takes weights and resources to fixed point in the sums of training.
        training_scale: f32,
    }
}

/// The words that a record takes in a table.
pub const fn padded<R: Record>() -> u32 {
    R::WORDS.next_multiple_of(4)
}

impl Table {
    /// The address of record `i`.
    #[inline(always)]
    pub fn address<R: Record>(&self, i: u32) -> u32 {
        self.at + i * padded::<R>()
    }
}

impl Extent {
    /// The neurons in the tile that starts at `index`.
    #[inline(always)]
    pub fn neurons_from(&self, index: u32) -> u32 {
        self.fill.min(self.size - index)
    }
}

impl Sum {
    /// Whether it has 64 bits.
    #[inline(always)]
    pub fn is_wide(&self) -> bool {
        self.unit < 0.0
    }
}

impl Shape {
    /// The `varied` of the shape at the start of `memory`.
    #[inline(always)]
    pub fn varied_in(memory: impl crate::memory::Memory) -> u64 {
        memory.get_long(Extent::WORDS + 2)
    }
}

impl Run {
    /// The run without its first tile.
    #[inline(always)]
    pub fn next(self, shape: &Shape) -> Self {
        Self {
            state: self.state + shape.state_step,
            cell: self.cell + shape.extent.cell_step,
            index: self.index + shape.extent.index_step,
            tiles: self.tiles - 1,
            mail: self.mail + shape.mail_step,
            incoming: self.incoming + shape.extent.fill * crate::plasticity::Incoming::WORDS,
            ..self
        }
    }
}
