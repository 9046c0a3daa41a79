//! The GPU engine: one launch of the persistent kernel for each batch.

mod rows;

use std::borrow::Cow;
use std::ops::Range;

use bytemuck::Pod;
use quadriga_device::{Buffer, Function, Gpu, Launch, Ptx, Stream};
use quadriga_snn_kernels::gpu::{self, FIRST_EPOCH, Job, Outcome, SCRATCH_WORDS};
use quadriga_snn_kernels::impact::Entry;
use quadriga_snn_kernels::layout::{Layout, Spike};
use simt::Ptr;

use crate::engine::{Batch, Engine, Harvest, LOG_LIMIT};
use crate::error::ensure;
use crate::plan::{Arena, Image, Kind, Plan};
use crate::{Error, Result};

static PTX: Ptx = Ptx(include!("../../ptx/index.rs"));

/// The arenas of one kind, at equal distances.
struct Arenas {
    buffer: Buffer<u32>,
    words: u32,
}

impl Arenas {
    fn upload(stream: &Stream, arenas: &[Arena]) -> Result<Self> {
        let words = arenas.iter().map(|arena| arena.len()).max().unwrap_or(0).next_multiple_of(32);
        let mut buffer = stream.zeros(words * arenas.len())?;
        for (partition, arena) in arenas.iter().enumerate() {
            stream.write(buffer.slice_mut(partition * words..partition * words + arena.len()), arena)?;
        }
        Ok(Self { buffer, words: words as u32 })
    }

    fn range(&self, partition: usize, at: u32, len: usize) -> Range<usize> {
        let start = partition * self.words as usize + at as usize;
        start..start + len
    }
}

pub struct Cuda {
    stream: Stream,
    function: Function<(Job,)>,
    launch: Launch,
    layout: Layout,
    hot: Arenas,
    cold: Arenas,
    starts: Buffer<u32>,
    entries: Buffer<Entry>,
    notices: Buffer<[u64; 2]>,
    outboxes: Buffer<u64>,
    queues: Buffer<Entry>,
    on_chip: bool,
    /// The outcome, then the log, so that one copy brings back a short batch.
    results: Buffer<u64>,
    /// The starts of the inputs, then the inputs.
    inputs: Buffer<u32>,
    samples: Buffer<u32>,
    group_shifts: [u32; 2],
    epoch: u32,
    /// Whether a launch stalled, which leaves the arenas at no one step.
    stalled: bool,
    batch: Option<Batch>,
}

/// The longs that an [`Outcome`] takes.
const OUTCOME: usize = size_of::<Outcome>() / 8;
/// The spikes that come back with it.
const FIRST_SPIKES: usize = 256;

impl Cuda {
    pub fn new(gpu: &Gpu, plan: &Plan, image: Image) -> Result<Self> {
        let (stream, layout) = (gpu.stream()?, plan.layout);
        let (starts, entries) = rows::build(&stream, plan, &image)?;
        let (hot, cold) = (Arenas::upload(&stream, &image.hot)?, Arenas::upload(&stream, &image.cold)?);
        let fits = |words| SCRATCH_WORDS + words <= gpu.limits().shared_per_block / 4;
        let on_chip = fits(hot.words);
        let function = match (plan.lean, layout.has(Layout::TRACE), on_chip) {
            (true, false, true) => gpu.function::<gpu::LeanOnChip>(&PTX),
            (true, false, false) => gpu.function::<gpu::LeanOffChip>(&PTX),
            (true, true, true) => gpu.function::<gpu::TracedOnChip>(&PTX),
            (_, _, true) => gpu.function::<gpu::FullOnChip>(&PTX),
            (_, _, false) => gpu.function::<gpu::FullOffChip>(&PTX),
        }?;
        let lists = layout.partitions as usize * layout.slots as usize;
        let queued = !on_chip && fits(gpu::queue_words(&layout)) && overflows_cache(gpu, &layout);
        let queue_len = if queued { queue_len(gpu, &layout, entries.len())? } else { 0 };
        let own = if queue_len > 0 { gpu::queue_words(&layout) } else { u32::from(on_chip) * hot.words };
        let shared = 4 * (SCRATCH_WORDS + own);
        let launch = Launch::new(layout.partitions, plan.threads).shared(shared);

        let sets = 2 * layout.partitions as usize;
        let outboxes = sets * plan.emitters as usize * layout.window as usize;
        ensure!(
            outboxes < 1 << 31,
            "the network",
            "it is too large: it has too many neurons for its shortest delay"
        );
        let burst = plan.sources.emitters() as usize * layout.window as usize;
        let mut results = gpu.alloc(OUTCOME + LOG_LIMIT as usize + 2 * burst)?;
        stream.fill_bytes(results.slice_mut(..OUTCOME + FIRST_SPIKES), 0)?;
        // A thread loads four entries at a time, and a group should take a usual row in one go.
        let usual_row = entries.len() / plan.rows().max(1);
        Ok(Self {
            function,
            launch: if layout.partitions > 1 { launch.cooperative() } else { launch },
            layout,
            hot,
            cold,
            starts,
            entries,
            notices: stream.zeros(sets)?,
            outboxes: stream.zeros(outboxes)?,
            queues: gpu.alloc(lists * queue_len)?,
            on_chip,
            results,
            inputs: gpu.alloc(0)?,
            samples: gpu.alloc(0)?,
            group_shifts: [usual_row.div_ceil(3).clamp(1, 32), (2 * usual_row).max(32)]
                .map(|group| group.next_power_of_two().ilog2().min(plan.threads.trailing_zeros())),
            epoch: FIRST_EPOCH,
            stalled: false,
            batch: None,
            stream,
        })
    }

    fn check_whole(&self) -> Result<()> {
        if self.stalled { Err(Error::Stalled) } else { Ok(()) }
    }

    fn arenas(&self, kind: Kind) -> &Arenas {
        match kind {
            Kind::Hot => &self.hot,
            Kind::Cold => &self.cold,
        }
    }
}

/// Whether random adds to the rings would mostly miss the L2 cache, which other data shares.
fn overflows_cache(gpu: &Gpu, layout: &Layout) -> bool {
    4 * u64::from(layout.partitions) * u64::from(layout.ring_words) > gpu.limits().l2_bytes / 2
}

/// The room in each list of waiting impacts: for a step in which one source in 400 spikes, as far
/// as that takes no more than a byte a synapse and a quarter of the free memory.
fn queue_len(gpu: &Gpu, layout: &Layout, entries: usize) -> Result<usize> {
    let (partitions, slots) = (layout.partitions as usize, layout.slots as usize);
    let wanted = (entries / partitions / (8 * slots).max(400)).max(32);
    Ok(wanted.min(gpu.free_memory()? as usize / 4 / size_of::<Entry>() / partitions / slots))
}

/// Makes `buffer` at least `len` long, forgetting what it holds.
fn reserve<T: Pod>(buffer: &mut Buffer<T>, len: usize) -> Result<()> {
    if buffer.len() < len {
        *buffer = buffer.gpu().alloc(len.next_power_of_two())?;
    }
    Ok(())
}

impl Engine for Cuda {
    fn start(&mut self, batch: Batch) -> Result<()> {
        self.check_whole()?;
        // Long before the windows' numbers could wrap, and an old word pass for a new one.
        if self.epoch > u32::MAX / 2 {
            self.stream.fill_bytes(&mut self.notices, 0)?;
            self.stream.fill_bytes(&mut self.outboxes, 0)?;
            self.epoch = FIRST_EPOCH;
        }
        let inputs = [&batch.input_starts[..], bytemuck::cast_slice(&batch.inputs)].concat();
        if !inputs.is_empty() {
            reserve(&mut self.inputs, inputs.len())?;
            self.stream.write(self.inputs.slice_mut(..inputs.len()), &inputs)?;
        }
        let samples = batch.samples(self.layout.sample_every, batch.steps);
        reserve(&mut self.samples, samples * self.layout.sample_words as usize)?;
        let job = Job {
            layout: self.layout,
            clock: batch.clock,
            hot: self.hot.buffer.ptr_mut(),
            cold: self.cold.buffer.ptr_mut(),
            rows: self.starts.ptr(),
            entries: self.entries.ptr_mut(),
            input_starts: if inputs.is_empty() { Ptr::NULL } else { self.inputs.ptr() },
            inputs: self.inputs.ptr().add(batch.input_starts.len()).cast::<Spike>(),
            notices: self.notices.ptr_mut(),
            outboxes: self.outboxes.ptr_mut(),
            log: self.results.ptr_mut().add(OUTCOME),
            samples: self.samples.ptr_mut(),
            outcome: self.results.ptr_mut().cast(),
            queues: self.queues.ptr_mut(),
            queue_len: (self.queues.len() / self.layout.partitions as usize / self.layout.slots as usize)
                as u32,
            unused: 0,
            hot_words: self.hot.words,
            cold_words: self.cold.words,
            outbox_len: (self.outboxes.len() / self.notices.len()) as u32,
            steps: batch.steps,
            log_limit: LOG_LIMIT,
            epoch: self.epoch,
            group_shifts: self.group_shifts,
        };
        self.batch = Some(batch);
        // SAFETY: every address that the kernel follows was made by the planner for these arenas, and
        // inputs were checked against their sizes. A neuron spikes once a step at most, for which the
        // outboxes have room, and the log has room for two such windows past its limit.
        Ok(unsafe { self.stream.launch(&self.function, self.launch, (job,)) }?)
    }

    fn finish(&mut self) -> Result<Harvest> {
        let batch = self.batch.take().expect("a batch was started");
        let mut log = self.stream.download(self.results.slice(..OUTCOME + FIRST_SPIKES))?;
        let outcome: Outcome = bytemuck::cast_slice(&log[..OUTCOME])[0];
        self.stalled = outcome.stalled != 0;
        self.check_whole()?;
        self.epoch = outcome.epoch;
        log.drain(..OUTCOME);
        log.resize(outcome.logged as usize, 0);
        if log.len() > FIRST_SPIKES {
            let rest = self.results.slice(OUTCOME + FIRST_SPIKES..OUTCOME + log.len());
            self.stream.read(rest, &mut log[FIRST_SPIKES..])?;
        }
        let words =
            batch.samples(self.layout.sample_every, outcome.steps) * self.layout.sample_words as usize;
        let samples = if words > 0 { self.stream.download(self.samples.slice(..words))? } else { Vec::new() };
        Ok(Harvest { steps: outcome.steps, log, samples })
    }

    fn read(&self, kind: Kind, partition: usize, range: Range<u32>) -> Result<Cow<'_, [u32]>> {
        self.check_whole()?;
        let arenas = self.arenas(kind);
        Ok(self
            .stream
            .download(arenas.buffer.slice(arenas.range(partition, range.start, range.len())))?
            .into())
    }

    fn write(&mut self, kind: Kind, partition: usize, at: u32, words: &[u32]) -> Result<()> {
        let range = self.arenas(kind).range(partition, at, words.len());
        let buffer = match kind {
            Kind::Hot => &mut self.hot.buffer,
            Kind::Cold => &mut self.cold.buffer,
        };
        Ok(self.stream.write(buffer.slice_mut(range), words)?)
    }

    fn cold_words(&self, _: usize) -> u32 {
        self.cold.words
    }

    fn bytes(&self) -> u64 {
        let words =
            [&self.hot.buffer, &self.cold.buffer, &self.starts, &self.inputs, &self.samples].map(Buffer::len);
        let longs = self.entries.len()
            + self.queues.len()
            + 2 * self.notices.len()
            + self.outboxes.len()
            + self.results.len();
        (4 * words.iter().sum::<usize>() + 8 * longs) as u64
    }

    fn on_chip(&self) -> bool {
        self.on_chip
    }

    fn queues_impacts(&self) -> bool {
        !self.queues.is_empty()
    }
}
