//! The GPU engine: one launch of the persistent kernel for each batch.

mod arenas;
mod rows;

use std::borrow::Cow;
use std::ops::Range;

use bytemuck::Pod;
use quadriga_device::{Buffer, Function, Gpu, Launch, Ptx, Stream};
use quadriga_snn_kernels::generate::Listed;
use quadriga_snn_kernels::gpu::{self, FIRST_EPOCH, Job, Outcome, SCRATCH_WORDS};
use quadriga_snn_kernels::impact::Entry;
use quadriga_snn_kernels::layout::{Layout, Spike};
use simt::Ptr;

use self::arenas::Arenas;
use crate::engine::{Batch, Change, Engine, Harvest, LOG_LIMIT};
use crate::error::ensure;
use crate::plan::{Image, Kind, Plan};
use crate::{Error, Result};

static PTX: Ptx = Ptx(include!("../../ptx/index.rs"));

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
            log_limit: batch.spike_limit.min(LOG_LIMIT),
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

    fn read(&self, kind: Kind, ranges: &[Range<u32>]) -> Result<Vec<Cow<'_, [u32]>>> {
        self.check_whole()?;
        let arenas = match kind {
            Kind::Hot => &self.hot,
            Kind::Cold => &self.cold,
        };
        Ok(arenas.read(&self.stream, ranges)?.into_iter().map(Cow::Owned).collect())
    }

    fn edit(&mut self, kind: Kind, ranges: &[Range<u32>], change: Change) -> Result<()> {
        self.check_whole()?;
        let arenas = match kind {
            Kind::Hot => &mut self.hot,
            Kind::Cold => &mut self.cold,
        };
        arenas.edit(&self.stream, ranges, change)
    }

    fn set_entries(&mut self, entries: &[Listed]) -> Result<()> {
        rows::fill_listed(&self.stream, &self.stream.upload(entries)?, &self.starts, &mut self.entries)?;
        Ok(self.stream.synchronize()?)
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

#[cfg(test)]
mod tests {
    use quadriga_device::{Device, test_on_gpus};
    use quadriga_snn_kernels::layout::Clock;

    use super::*;
    use crate::plan::Inherited;
    use crate::{Connector, Network};

    /// Two blocks, each with more spikes in a step than a notice holds.
    fn engine(gpu: &Gpu) -> Cuda {
        let mut network = Network::new(1);
        network.add_population("n", "poisson", 64).set("rate", 3000.0);
        network.add_population("m", "lif", 64).set("activation_threshold", 3.0);
        network.connect("n", "m", Connector::FixedInDegree(4)).set("weight", 1.0);
        let (plan, image) =
            Plan::new(&network, &Device::Gpu(gpu.clone()), Some(2), Inherited::default()).unwrap();
        Cuda::new(gpu, &plan, image).unwrap()
    }

    fn three_steps(engine: &mut Cuda, from: u64) -> Result<Vec<u64>> {
        let (clock, input_starts, inputs) = (Clock::new(&engine.layout, from), Vec::new(), Vec::new());
        engine.start(Batch { clock, steps: 3, spike_limit: LOG_LIMIT, input_starts, inputs })?;
        let mut log = engine.finish()?.log;
        log.sort_unstable();
        Ok(log)
    }

    fn a_small_run_goes_on_as_its_windows_are_numbered_afresh(gpu: &Gpu) {
        let (mut plain, mut aged) = (engine(gpu), engine(gpu));
        for from in [0, 3, 6, 9] {
            let expected = three_steps(&mut plain, from).unwrap();
            assert!(expected.len() > 30);
            assert_eq!(three_steps(&mut aged, from).unwrap(), expected);
            assert_eq!(aged.epoch, FIRST_EPOCH + 3);
            // The next launch uses the same numbers again, so what this one left would pass for new.
            aged.epoch += 1 << 31;
        }
    }

    fn a_block_that_never_comes_is_an_error_and_no_hang(gpu: &Gpu) {
        let mut engine = engine(gpu);
        engine.launch.blocks = 1;
        assert!(matches!(three_steps(&mut engine, 0), Err(Error::Stalled)));
        assert!(matches!(engine.read(Kind::Hot, &[0..4, 0..4]), Err(Error::Stalled)));
        assert!(matches!(three_steps(&mut engine, 0), Err(Error::Stalled)));
    }

    test_on_gpus!(
        a_small_run_goes_on_as_its_windows_are_numbered_afresh,
        a_block_that_never_comes_is_an_error_and_no_hang
    );
}
