//! The spectrometer: blocks in, records out.

use std::io::{self, Read};

use quadriga_device::{Device, View, ViewMut};
use rayon::prelude::*;

use crate::config::Config;
use crate::cpu::{Aligned, Cpu};
use crate::cuda::Cuda;
use crate::error::{Error, Result, check_memory, require};
use crate::plan::{Planner, Totals};
use crate::record::{Counts, Record};

/// Takes each record, in order. It may be called on another thread, while the next block is read.
pub type Sink<'a> = dyn FnMut(Record<'_>) -> Result<()> + Send + 'a;

/// Bytes that a thread reads or copies at a time.
pub(crate) const SHARE_BYTES: usize = 1 << 20;

enum Backend {
    /// With room for a block that is read.
    Cpu(Box<Cpu>, Aligned<u8>),
    Gpu(Box<Cuda>),
}

/// A gated spectrometer at work on one stream. After an error other than bad settings or a block of
/// the wrong size, drop it.
pub struct Spectrometer {
    config: Config,
    planner: Planner,
    backend: Backend,
}

impl Spectrometer {
    /// Whether the GPU kernels handle frames of this length: the powers of two from 16 to 2^26.
    pub fn gpu_handles(fft_length: usize) -> bool {
        fft_length.is_power_of_two() && (16..=1 << 26).contains(&fft_length)
    }

    /// Checks the settings and prepares the device.
    pub fn new(config: Config, device: &Device) -> Result<Self> {
        config.check()?;
        let (unit, backend) = match device {
            Device::Cpu => {
                (Cpu::unit(&config), Backend::Cpu(Box::new(Cpu::new(config)?), Aligned::default()))
            }
            Device::Gpu(gpu) => {
                let length = config.fft_length;
                require!(
                    Self::gpu_handles(length),
                    "on a GPU fft_length must be a power of two from 16 to 2^26; {length} runs on the CPU"
                );
                let cuda = Cuda::new(gpu, config)?;
                (cuda.unit(), Backend::Gpu(Box::new(cuda)))
            }
        };
        Ok(Self { config, planner: Planner::new(config, unit), backend })
    }

    /// Its settings.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Where it runs.
    pub fn device(&self) -> Device {
        match &self.backend {
            Backend::Cpu(..) => Device::Cpu,
            Backend::Gpu(cuda) => Device::Gpu(cuda.gpu().clone()),
        }
    }

    /// What it has taken in so far.
    pub fn totals(&self) -> Totals {
        self.planner.totals
    }

    fn check_whole(&self, bytes: usize) -> Result<()> {
        let over = bytes - self.config.usable_bytes(bytes);
        let piece = if self.config.is_gated() { "block" } else { "frame" };
        require!(
            over == 0,
            "the input must be whole {piece}s, but the last {over} of its {bytes} bytes are part of one"
        );
        Ok(())
    }

    /// Takes in whole blocks, or whole frames of a plain recording. On a GPU their records may come
    /// with a later call, so that the next upload overlaps with the work.
    pub fn push(&mut self, bytes: &[u8], sink: &mut Sink<'_>) -> Result<()> {
        self.push_blocks(bytes, false, sink)
    }

    /// As [`Self::push`], but a GPU copies straight from `bytes`. That is the fastest way in for
    /// page-locked memory, and a slow one for any other.
    pub fn push_pinned(&mut self, bytes: &[u8], sink: &mut Sink<'_>) -> Result<()> {
        self.push_blocks(bytes, true, sink)
    }

    fn push_blocks(&mut self, bytes: &[u8], pinned: bool, sink: &mut Sink<'_>) -> Result<()> {
        self.check_whole(bytes.len())?;
        for block in bytes.chunks(self.config.block_bytes()) {
            match &mut self.backend {
                Backend::Cpu(cpu, _) => cpu.push(block, &mut self.planner, sink)?,
                Backend::Gpu(cuda) if pinned || block.len() <= SHARE_BYTES => {
                    cuda.push_pinned(block, &mut self.planner, sink)?
                }
                Backend::Gpu(cuda) => {
                    cuda.push_from(&mut ParallelCopy(block), &mut self.planner, sink)?;
                }
            }
        }
        Ok(())
    }

    /// Reads and takes in one block, and returns how many bytes it read. Fewer than a block mean
    /// that the stream has ended, and [`Config::usable_bytes`] says how many of them were used.
    pub fn push_from(&mut self, reader: &mut dyn Read, sink: &mut Sink<'_>) -> Result<usize> {
        match &mut self.backend {
            Backend::Gpu(cuda) => cuda.push_from(reader, &mut self.planner, sink),
            Backend::Cpu(cpu, block) => {
                if block.is_empty() {
                    check_memory("a block", self.config.block_bytes())?;
                    *block = Aligned::zeros(self.config.block_bytes());
                }
                let len = read_fully(reader, block)?;
                let usable = self.config.usable_bytes(len);
                if usable > 0 {
                    cpu.push(&block[..usable], &mut self.planner, sink)?;
                }
                Ok(len)
            }
        }
    }

    /// Waits for the blocks taken in so far, and hands over the records that they finished.
    pub fn flush(&mut self, sink: &mut Sink<'_>) -> Result<()> {
        match &mut self.backend {
            Backend::Cpu(..) => Ok(()),
            Backend::Gpu(cuda) => cuda.flush(sink),
        }
    }

    /// As [`Self::flush`], and then ends the record under way, with its true counts.
    pub fn finish(&mut self, sink: &mut Sink<'_>) -> Result<()> {
        match &mut self.backend {
            Backend::Cpu(cpu, _) => cpu.finish(&mut self.planner, sink),
            Backend::Gpu(cuda) => cuda.finish(&mut self.planner, sink),
        }
    }

    /// How many records another `bytes` bytes would finish.
    pub fn records_from(&self, bytes: usize) -> usize {
        let frames = (self.config.samples_in(bytes) / self.config.fft_length) as u64;
        ((self.planner.open_frames() + frames) / self.config.accumulate) as usize
    }

    /// As [`Self::push`], for blocks that are already on the spectrometer's GPU. The records that
    /// they finish, [`Self::records_from`] of them, go to the start of `records`, and their counts are
    /// returned. Earlier work on both views must have ended, as this call's has on return.
    pub fn push_resident(
        &mut self,
        bytes: View<'_, u8>,
        mut records: ViewMut<'_, f32>,
    ) -> Result<Vec<Counts>> {
        self.check_whole(bytes.len())?;
        let (block, wanted) =
            (self.config.block_bytes(), self.records_from(bytes.len()) * self.config.record_len());
        let cuda = self.backend.resident(bytes, &records, wanted)?;
        let mut counts = Vec::with_capacity(wanted / self.config.record_len());
        let queued = (0..bytes.len()).step_by(block).try_for_each(|start| {
            let block = bytes.slice(start..bytes.len().min(start + block));
            cuda.push_resident(block, &mut self.planner, &mut records, &mut counts)
        });
        cuda.synchronize().and(queued).map(|()| counts)
    }

    /// As [`Self::finish`], after [`Self::push_resident`]: `record` has room for one.
    pub fn finish_resident(&mut self, mut record: ViewMut<'_, f32>) -> Result<Option<Counts>> {
        let cuda = self.backend.resident(record.view().cast(), &record, self.config.record_len())?;
        let queued = cuda.finish_resident(&mut self.planner, &mut record);
        cuda.synchronize().and(queued)
    }
}

impl Backend {
    fn resident(
        &mut self,
        input: View<'_, u8>,
        records: &ViewMut<'_, f32>,
        wanted: usize,
    ) -> Result<&mut Cuda> {
        let Self::Gpu(cuda) = self else {
            return Err(Error::Settings(
                "the data are on a GPU, but the spectrometer runs on the CPU".into(),
            ));
        };
        cuda.gpu().check_same(input.gpu(), "the input")?;
        cuda.gpu().check_same(records.gpu(), "the room for records")?;
        require!(
            records.len() >= wanted,
            "the records need room for {wanted} values, and have {}",
            records.len()
        );
        require!(
            !cuda.has_undelivered(),
            "flush the records of earlier blocks before records stay on the GPU"
        );
        Ok(cuda)
    }
}

/// Fills `buffer` unless the stream ends first, and returns how much it read.
pub(crate) fn read_fully(reader: &mut dyn Read, buffer: &mut [u8]) -> Result<usize> {
    let mut done = 0;
    while done < buffer.len() {
        match reader.read(&mut buffer[done..]) {
            Ok(0) => break,
            Ok(len) => done += len,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => {
                return Err(error.downcast().unwrap_or_else(|source| Error::read("the input", source)));
            }
        }
    }
    Ok(done)
}

/// Reads memory with all threads, since one cannot keep the bus busy.
struct ParallelCopy<'a>(&'a [u8]);

impl Read for ParallelCopy<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (source, rest) = self.0.split_at(buffer.len().min(self.0.len()));
        let shares = buffer[..source.len()].par_chunks_mut(SHARE_BYTES).zip(source.par_chunks(SHARE_BYTES));
        shares.for_each(|(target, source)| target.copy_from_slice(source));
        self.0 = rest;
        Ok(source.len())
    }
}
