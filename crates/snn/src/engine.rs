//! What the CPU and the GPU have in common, as a simulation sees them.

use std::borrow::Cow;
use std::ops::Range;

use quadriga_snn_kernels::generate::Listed;
use quadriga_snn_kernels::layout::{Clock, Spike};

use crate::Result;
use crate::plan::Kind;

/// The highest [`Batch::spike_limit`]. A GPU's log has room for these and two windows more.
pub const LOG_LIMIT: u32 = 1 << 21;

/// Some steps to run.
pub struct Batch {
    pub clock: Clock,
    pub steps: u32,
    /// It ends early, within two windows, once it has more spikes than this.
    pub spike_limit: u32,
    /// The first of `inputs` in each step, and the end of the last; empty if there are none.
    pub input_starts: Vec<u32>,
    pub inputs: Vec<Spike>,
}

/// What came of a [`Batch`].
#[derive(Default)]
pub struct Harvest {
    /// The steps that were run: fewer than asked if the spikes passed their limit.
    pub steps: u32,
    /// Each spike's step in the batch and source, in no order.
    pub log: Vec<u64>,
    pub samples: Vec<u32>,
}

/// What is done to some words of each partition.
pub type Change<'a> = &'a mut dyn FnMut(&mut [&mut [u32]]);

/// A planned network in a device's memory.
pub trait Engine: Send {
    /// Starts a batch. The host is free until it asks for the harvest.
    fn start(&mut self, batch: Batch) -> Result<()>;

    /// Waits for the batch.
    fn finish(&mut self) -> Result<Harvest>;

    /// For each partition, the words in its range of an arena.
    fn read(&self, kind: Kind, ranges: &[Range<u32>]) -> Result<Vec<Cow<'_, [u32]>>>;

    /// Lets `change` rewrite the words that [`Self::read`] would give.
    fn edit(&mut self, kind: Kind, ranges: &[Range<u32>], change: Change) -> Result<()>;

    /// Replaces entries that the host listed.
    fn set_entries(&mut self, entries: &[Listed]) -> Result<()>;

    /// The length of a cold arena.
    fn cold_words(&self, partition: usize) -> u32;

    /// The bytes that it holds on its device.
    fn bytes(&self) -> u64;

    /// Whether neurons and impacts in flight are in a GPU's shared memory.
    fn on_chip(&self) -> bool {
        false
    }

    /// Whether impacts wait in lists, because the ring is too large for a GPU's cache.
    fn queues_impacts(&self) -> bool {
        false
    }
}

impl Batch {
    /// The samples that its first `steps` take.
    pub fn samples(&self, every: u32, steps: u32) -> usize {
        steps.checked_sub(self.clock.until_sample).map_or(0, |rest| 1 + (rest / every) as usize)
    }
}
