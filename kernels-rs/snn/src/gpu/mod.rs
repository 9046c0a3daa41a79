//! The kernels.
//!
//! One persistent kernel runs many steps, a block for each partition. It has an instance for each
//! [`Tier`](crate::tier::Tier) with the hot arena in shared memory, and two with it in device memory.

mod build;
mod deliver;
mod exchange;
mod learn;
mod neurons;
mod queues;
mod run;
mod scratch;

pub use build::{CountGenerated, CountListed, FillGenerated, FillListed};
use bytemuck::{Pod, Zeroable};
pub use exchange::FIRST_EPOCH;
pub use queues::queue_words;
pub use scratch::SCRATCH_WORDS;
use simt::{Ptr, PtrMut};

use crate::impact::Entry;
use crate::layout::{Clock, Layout, Spike};
use crate::tier::{Full, Lean, Traced};

/// What a launch of the step kernel is to do.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Job {
    /// The network's.
    pub layout: Layout,
    /// Where the run starts.
    pub clock: Clock,
    /// The hot arenas, one after another.
    pub hot: PtrMut<u32>,
    /// The cold arenas, one after another.
    pub cold: PtrMut<u32>,
    /// The first entry of each row, and the end of the last.
    pub rows: Ptr<u32>,
    /// The entries.
    pub entries: PtrMut<Entry>,
    /// The first of `inputs` in each step, and the end of the last; null if there are none.
    pub input_starts: Ptr<u32>,
    /// The spikes of the inputs.
    pub inputs: Ptr<Spike>,
    /// Two notices for each partition, used in turn.
    pub notices: PtrMut<[u64; 2]>,
    /// Two outboxes for each partition, for the spikes that a notice has no room for.
    pub outboxes: PtrMut<u64>,
    /// Every spike that is not an input's, as [`Spike::logged`] gives it.
    pub log: PtrMut<u64>,
    /// The samples of state.
    pub samples: PtrMut<u32>,
    /// The [`Outcome`].
    pub outcome: PtrMut<Outcome>,
    /// A list of waiting impacts for each slot of each partition.
    pub queues: PtrMut<Entry>,
    /// The room in one of those: 0 if impacts go straight to the ring.
    pub queue_len: u32,
    /// Pads it.
    pub unused: u32,
    /// The words in a hot arena, a multiple of four.
    pub hot_words: u32,
    /// The words in a cold arena, a multiple of four.
    pub cold_words: u32,
    /// The room in an outbox.
    pub outbox_len: u32,
    /// The steps to run.
    pub steps: u32,
    /// The run ends early, within two windows, once the log is longer than this.
    pub log_limit: u32,
    /// The number of the first window among all that used these notices.
    pub epoch: u32,
    /// The least and the most threads that share a row, as powers of two that divide a block.
    pub group_shifts: [u32; 2],
}

/// What came of a launch.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Outcome {
    /// Not 0 if a block gave up waiting for another. The host sets it to 0.
    pub stalled: u32,
    /// The steps that were run.
    pub steps: u32,
    /// The length of the log.
    pub logged: u32,
    /// The epoch of the next launch.
    pub epoch: u32,
}

simt::kernel! {
    /// Light models with static synapses, in shared memory.
    #[launch(module = "lean_on_chip", max_threads = 1024, min_blocks = 1)]
    pub LeanOnChip = fn snn_lean_on_chip(job: Job) { run::on_chip::<Lean>(&job) }

    /// Light models with static synapses, in device memory.
    #[launch(module = "lean_off_chip", max_threads = 1024, min_blocks = 1)]
    pub LeanOffChip = fn snn_lean_off_chip(job: Job) { run::off_chip::<Lean>(&job) }

    /// Light models with static and trace synapses, in shared memory.
    #[launch(module = "traced_on_chip", max_threads = 512, min_blocks = 1)]
    pub TracedOnChip = fn snn_traced_on_chip(job: Job) { run::on_chip::<Traced>(&job) }

    /// Everything, in shared memory.
    #[launch(module = "full_on_chip", max_threads = 512, min_blocks = 1)]
    pub FullOnChip = fn snn_full_on_chip(job: Job) { run::on_chip::<Full>(&job) }

    /// Everything, in device memory.
    #[launch(module = "full_off_chip", max_threads = 512, min_blocks = 1)]
    pub FullOffChip = fn snn_full_off_chip(job: Job) { run::off_chip::<Full>(&job) }
}
