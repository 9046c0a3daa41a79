//! The spectrometer on a GPU: three streams, for uploads, kernels and downloads, with two sets of
//! buffers at each hand-over.

mod kernels;
mod memory;
mod schedule;
mod shape;
mod upload;

use std::io::Read;

use bytemuck::Pod;
use quadriga_device::{Buffer, Event, Function, Gpu, Launch, Pinned, Ptx, Stream, View, ViewMut};
use quadriga_spectrometer_kernels::Classify;
use simt::Kernel;

use self::kernels::{Block, Kernels, Tables};
use self::memory::batch_segments;
pub(crate) use self::memory::device_bytes;
use self::upload::Uploader;
use crate::config::Config;
use crate::error::Result;
use crate::plan::{Batch, Planner};
use crate::record::{Counts, Record};
use crate::stream::Sink;

static PTX: Ptx = Ptx(include!("../../ptx/index.rs"));

/// Makes `buffer` at least `len` long. What it held may be lost.
fn reserve<T: Pod>(buffer: &mut Buffer<T>, len: usize) -> Result<()> {
    if buffer.len() < len {
        *buffer = buffer.gpu().alloc(0)?;
        *buffer = buffer.gpu().alloc(len)?;
    }
    Ok(())
}

fn reserve_pinned<T: Pod>(gpu: &Gpu, pinned: &mut Pinned<T>, len: usize) -> Result<()> {
    if pinned.len() < len {
        *pinned = gpu.pinned(len)?;
    }
    Ok(())
}

/// Room for one block.
struct Inbox {
    bytes: Buffer<u8>,
    states: Buffer<u8>,
    /// When the kernels are done with it.
    free: Event,
}

/// Room for one batch's tables and records.
struct Outbox {
    tables: Tables,
    device: Buffer<f32>,
    host: Pinned<f32>,
    /// Of the records that have not been delivered.
    counts: Vec<Counts>,
    /// When the batch has ended and its records are on the host.
    ready: Event,
}

impl Outbox {
    fn new(stream: &Stream) -> Result<Self> {
        let gpu = stream.gpu();
        let (tables, device, host) = (Tables::new(gpu)?, gpu.alloc(0)?, gpu.pinned(0)?);
        Ok(Self { tables, device, host, counts: Vec::new(), ready: stream.record()? })
    }

    /// Waits for the batch, and hands over its records.
    fn deliver(&mut self, config: &Config, kernels: &Kernels, sink: &mut Sink<'_>) -> Result<()> {
        self.ready.synchronize()?;
        kernels.check()?;
        for (counts, spectra) in self.counts.drain(..).zip(self.host.chunks(config.record_len())) {
            sink(Record { counts, channels: config.channels(), spectra })?;
        }
        Ok(())
    }
}

pub(crate) struct Cuda {
    config: Config,
    kernels: Kernels,
    uploader: Uploader,
    downloads: Stream,
    classify: Function<<Classify as Kernel>::Args>,
    /// The older one first.
    inboxes: [Inbox; 2],
    /// The older one first.
    outboxes: [Outbox; 2],
    /// The states of the latest block.
    states: Pinned<u8>,
    batch: Batch,
}

impl Cuda {
    pub fn new(gpu: &Gpu, config: Config) -> Result<Self> {
        let downloads = gpu.stream()?;
        let slots = config.side_channel().map_or(0, |(_, _, slots)| slots);
        let inbox = || -> Result<_> {
            Ok(Inbox { bytes: gpu.alloc(0)?, states: gpu.alloc(slots)?, free: downloads.record()? })
        };
        Ok(Self {
            config,
            kernels: Kernels::new(gpu, config)?,
            uploader: Uploader::new(gpu)?,
            classify: gpu.function::<Classify>(&PTX)?,
            inboxes: [inbox()?, inbox()?],
            outboxes: [Outbox::new(&downloads)?, Outbox::new(&downloads)?],
            states: gpu.pinned(slots)?,
            batch: Batch::default(),
            downloads,
        })
    }

    pub fn gpu(&self) -> &Gpu {
        self.downloads.gpu()
    }

    pub fn unit(&self) -> usize {
        self.kernels.shape.unit()
    }

    /// Takes in a block of pinned memory. The host reads the gates and queues the kernels during the
    /// upload, so the next upload can follow at once. The records come with a later call.
    pub fn push_pinned(&mut self, bytes: &[u8], planner: &mut Planner, sink: &mut Sink<'_>) -> Result<()> {
        let [inbox, _] = &mut self.inboxes;
        self.uploader.stream.wait(&inbox.free)?;
        let _underway = self.uploader.start(bytes, &mut inbox.bytes)?;
        let block = Block::new(inbox.bytes.view(), &inbox.states);
        self.classify(block, false)?;
        self.kernels.uploaded = Some(self.uploader.stream.record()?);
        self.config.read_states(bytes, &mut self.states);
        self.flush(sink)?;
        self.run(block, bytes.len(), planner, |cuda, advance| cuda.queue_and_download(block, advance, sink))
    }

    /// Reads and takes in up to a block, and counts its bytes. The records come with a later call.
    pub fn push_from(
        &mut self,
        reader: &mut dyn Read,
        planner: &mut Planner,
        sink: &mut Sink<'_>,
    ) -> Result<usize> {
        let Self { config, kernels, uploader, inboxes: [inbox, _], outboxes, .. } = self;
        uploader.stream.wait(&inbox.free)?;
        let mut delivered = Ok(());
        let read = rayon::in_place_scope(|scope| {
            if outboxes.iter().any(|outbox| !outbox.counts.is_empty()) {
                scope.spawn(|_| {
                    delivered = outboxes.iter_mut().try_for_each(|out| out.deliver(config, kernels, sink))
                });
            }
            uploader.read(reader, &mut inbox.bytes, config.block_bytes())
        });
        let len = delivered.and(read)?;
        if config.usable_bytes(len) > 0 {
            let block = Block::new(inbox.bytes.view(), &inbox.states);
            self.classify(block, true)?;
            self.run(block, len, planner, |cuda, advance| cuda.queue_and_download(block, advance, sink))?;
        }
        Ok(len)
    }

    /// Takes in a block that is on the GPU, and leaves the records there. The caller synchronises.
    pub fn push_resident(
        &mut self,
        bytes: View<'_, u8>,
        planner: &mut Planner,
        records: &mut ViewMut<'_, f32>,
        counts: &mut Vec<Counts>,
    ) -> Result<()> {
        self.inboxes[0].free.synchronize()?;
        let block = Block::new(bytes, &self.inboxes[0].states);
        self.classify(block, true)?;
        self.run(block, bytes.len(), planner, |cuda, advance| {
            cuda.queue_resident(block, advance, records, counts)
        })
    }

    /// Queues putting the heaps' states in the older inbox. `for_host` brings them to the host too,
    /// and so waits for the upload.
    fn classify(&mut self, block: Block, for_host: bool) -> Result<()> {
        let stream = &self.uploader.stream;
        if let Some((offset, side, slots)) = self.config.side_channel() {
            let states = self.inboxes[0].states.ptr_mut();
            let copy = if for_host { self.states.ptr_mut() } else { states };
            let arguments = (block.data.add(offset), side, [states, copy], slots);
            // SAFETY: the block is whole, both arrays have `slots` states, and the host waits for its own.
            unsafe { stream.launch(&self.classify, Launch::striding(stream.gpu(), slots, 256), arguments) }?;
        }
        if for_host {
            stream.synchronize()?;
        }
        Ok(())
    }

    /// Plans the block whose states the host has, and lets `queue` have each batch.
    fn run(
        &mut self,
        block: Block,
        bytes: usize,
        planner: &mut Planner,
        mut queue: impl FnMut(&mut Self, u32) -> Result<()>,
    ) -> Result<()> {
        let kept = planner.begin(&self.states, self.config.samples_in(bytes));
        self.kernels.begin(block, kept)?;
        while planner.next(&self.states, batch_segments(&self.config), &mut self.batch) {
            queue(self, planner.advance())?;
        }
        self.kernels.end(block, kept)?;
        self.inboxes[0].free = self.kernels.stream.record()?;
        self.inboxes.reverse();
        Ok(())
    }

    fn queue_and_download(&mut self, block: Block, advance: u32, sink: &mut Sink<'_>) -> Result<()> {
        let Self { config, kernels, downloads, outboxes: [outbox, _], batch, .. } = self;
        outbox.deliver(config, kernels, sink)?;
        let len = batch.finished().count() * config.record_len();
        reserve(&mut outbox.device, len)?;
        reserve_pinned(downloads.gpu(), &mut outbox.host, len)?;
        // SAFETY: the inbox is next written after `free`, and the outbox next touched after `ready`.
        unsafe {
            kernels.queue(block, batch, advance, &mut outbox.tables, outbox.device.view_mut())?;
            downloads.wait(&kernels.stream.record()?)?;
            downloads.read_async(outbox.device.slice(..len), &mut outbox.host[..len])?;
        }
        outbox.ready = downloads.record()?;
        outbox.counts.extend(batch.finished());
        self.outboxes.reverse();
        Ok(())
    }

    /// The batch's records follow those that `counts` lists, and join them.
    fn queue_resident(
        &mut self,
        block: Block,
        advance: u32,
        records: &mut ViewMut<'_, f32>,
        counts: &mut Vec<Counts>,
    ) -> Result<()> {
        let Self { config, kernels, outboxes: [outbox, _], batch, .. } = self;
        outbox.ready.synchronize()?;
        let records = records.slice_mut(counts.len() * config.record_len()..);
        // SAFETY: the caller synchronises before its borrows end, and the tables wait for `ready`.
        unsafe { kernels.queue(block, batch, advance, &mut outbox.tables, records) }?;
        outbox.ready = kernels.stream.record()?;
        counts.extend(batch.finished());
        self.outboxes.reverse();
        Ok(())
    }

    /// Whether records are on their way to the host.
    pub fn has_undelivered(&self) -> bool {
        self.outboxes.iter().any(|outbox| !outbox.counts.is_empty())
    }

    pub fn flush(&mut self, sink: &mut Sink<'_>) -> Result<()> {
        self.outboxes.iter_mut().try_for_each(|outbox| outbox.deliver(&self.config, &self.kernels, sink))
    }

    pub fn finish(&mut self, planner: &mut Planner, sink: &mut Sink<'_>) -> Result<()> {
        if planner.cut_short(&mut self.batch) {
            self.queue_and_download(Block::NONE, planner.advance(), sink)?;
        }
        self.flush(sink)
    }

    /// As [`Self::finish`], for records that stay on the GPU. The caller synchronises.
    pub fn finish_resident(
        &mut self,
        planner: &mut Planner,
        records: &mut ViewMut<'_, f32>,
    ) -> Result<Option<Counts>> {
        let mut counts = Vec::new();
        if planner.cut_short(&mut self.batch) {
            self.queue_resident(Block::NONE, planner.advance(), records, &mut counts)?;
        }
        Ok(counts.pop())
    }

    /// Waits for the kernels.
    pub fn synchronize(&self) -> Result<()> {
        self.kernels.stream.synchronize()?;
        self.kernels.check()
    }
}

impl Drop for Cuda {
    /// Pinned memory must outlive the copies and kernels that use it.
    fn drop(&mut self) {
        for stream in [&self.uploader.stream, &self.kernels.stream, &self.downloads] {
            let _ = stream.synchronize();
        }
    }
}
