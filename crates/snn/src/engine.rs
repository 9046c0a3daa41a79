//! What the CPU and the GPU have in common, as a simulation sees them.

use std::borrow::Cow;
use std::ops::Range;

use quadriga_snn_kernels::layout::{Clock, Spike};

use crate::Result;
use crate::plan::Kind;

/// A batch ends early once it has logged more spikes than this, and its log has room for the rest.
pub const LOG_LIMIT: u32 = 1 << 21;

/// Some steps to run.
pub struct Batch {
    pub clock: Clock,
    pub steps: u32,
    /// The first of `inputs` in each step, and the end of the last; empty if there are none.
    pub input_starts: Vec<u32>,
    pub inputs: Vec<Spike>,
}

/// What came of a [`Batch`].
#[derive(Default)]
pub struct Harvest {
    /// The steps that were run: fewer than asked if the log filled.
    pub steps: u32,
    /// Each spike's step in the batch and source, in no order.
    pub log: Vec<u64>,
    pub samples: Vec<u32>,
}

/// A planned network in a device's memory.
pub trait Engine: Send {
    /// Starts a batch. The host is free until it asks for the harvest.
    fn start(&mut self, batch: Batch) -> Result<()>;

    /// Waits for the batch.
    fn finish(&mut self) -> Result<Harvest>;

    /// Some words of an arena.
    fn read(&self, kind: Kind, partition: usize, range: Range<u32>) -> Result<Cow<'_, [u32]>>;

    /// Replaces some words of an arena.
    fn write(&mut self, kind: Kind, partition: usize, at: u32, words: &[u32]) -> Result<()>;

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
