//! Running a whole stream through a spectrometer.

use std::ops::DerefMut;
use std::time::{Duration, Instant};

use quadriga_common::Progress;
use quadriga_device::Device;

use crate::cpu::Aligned;
use crate::error::Result;
use crate::input::{LiveRing, Recording};
use crate::output::Output;
use crate::plan::Totals;
use crate::ring::{End, Next};
use crate::stream::{Sink, Spectrometer, read_fully};

/// Bytes of small blocks that are read at a time.
const AHEAD_BYTES: usize = 64 << 20;

/// How a stream ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ending {
    /// Why. A recording is always finished.
    pub end: End,
    /// Bytes outside whole blocks, or after the last whole frame of a plain recording.
    pub leftover_bytes: usize,
    /// The time spent on the stream, without that spent waiting for a ring's writer.
    pub busy: Duration,
}

/// How a live run is keeping up.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// What it has taken in.
    pub totals: Totals,
    /// The time that took, without waits for the writer.
    pub busy: Duration,
    /// Full blocks in the ring.
    pub blocks_waiting: usize,
}

/// A spectrometer and where its records go.
struct Pipeline<'a, 'b> {
    spectrometer: &'a mut Spectrometer,
    outputs: &'a mut [&'b mut dyn Output],
    can_write: bool,
}

impl Pipeline<'_, '_> {
    /// Lets `step` hand records to every output, and passes them on.
    fn step<T>(&mut self, step: impl FnOnce(&mut Spectrometer, &mut Sink<'_>) -> Result<T>) -> Result<T> {
        let Self { spectrometer, outputs, can_write } = self;
        let done = step(spectrometer, &mut |record| {
            outputs
                .iter_mut()
                .try_for_each(|output| output.write(&record))
                .inspect_err(|_| *can_write = false)
        })?;
        outputs.iter_mut().try_for_each(|output| output.flush()).inspect_err(|_| *can_write = false)?;
        Ok(done)
    }

    /// Takes in a file of about `total` bytes whose blocks are too small to share among threads, so
    /// they read many while the ones before are at work. Gives the length of the last read.
    fn read_ahead(
        &mut self,
        recording: &mut Recording,
        total: u64,
        mut report: impl FnMut(usize) -> Result<()>,
    ) -> Result<usize> {
        let config = *self.spectrometer.config();
        let block = config.block_bytes();
        let bytes = (AHEAD_BYTES / block).min(total as usize / block + 1) * block;
        let buffer = || -> Result<Box<dyn DerefMut<Target = [u8]> + Send>> {
            Ok(match self.spectrometer.device() {
                Device::Cpu => Box::new(Aligned::zeros(bytes)),
                Device::Gpu(gpu) => Box::new(gpu.pinned(bytes)?),
            })
        };
        let (mut current, mut next) = (buffer()?, buffer()?);
        let mut len = read_fully(recording, &mut current)?;
        loop {
            let mut read = Ok(0);
            rayon::in_place_scope(|scope| {
                if len == bytes {
                    scope.spawn(|_| read = read_fully(recording, &mut next));
                }
                current[..config.usable_bytes(len)].chunks(block).try_for_each(|block| {
                    self.step(|spectrometer, sink| spectrometer.push_pinned(block, sink))?;
                    report(block.len())
                })
            })?;
            if len < bytes {
                return Ok(len);
            }
            (len, current, next) = (read?, next, current);
        }
    }

    /// Runs `stream` and ends the last record. If it fails, the records that were finished are kept.
    fn run<T>(mut self, stream: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        match stream(&mut self) {
            Ok(ending) => self.step(Spectrometer::finish).map(|()| ending),
            Err(error) => {
                if self.can_write {
                    // The first failure is the one to report.
                    let _ = self.step(Spectrometer::flush);
                }
                Err(error)
            }
        }
    }
}

/// Reads a recording to its end and gives every record, the partial last one too, to each output.
/// If `progress` cancels or reading fails, they still get the records that were finished.
pub fn run_recording(
    recording: &mut Recording,
    spectrometer: &mut Spectrometer,
    outputs: &mut [&mut dyn Output],
    progress: Progress<'_>,
) -> Result<Ending> {
    let (config, total, start) = (*spectrometer.config(), recording.data_bytes(), Instant::now());
    let mut done = 0;
    let mut report = |len: usize| {
        done += len as u64;
        Ok(progress.report("spectra", done, total.unwrap_or(0))?)
    };
    let leftover_bytes = Pipeline { spectrometer, outputs, can_write: true }.run(|pipeline| {
        let last = match total {
            Some(total) if config.block_bytes() <= AHEAD_BYTES / 2 => {
                pipeline.read_ahead(recording, total, &mut report)?
            }
            _ => loop {
                let len = pipeline.step(|spectrometer, sink| spectrometer.push_from(recording, sink))?;
                report(len)?;
                if len < config.block_bytes() {
                    break len;
                }
            },
        };
        match pipeline.spectrometer.totals().samples {
            0 => Err(recording.too_short(&config, last)),
            _ => Ok(last - config.usable_bytes(last)),
        }
    })?;
    Ok(Ending { end: End::Finished, leftover_bytes, busy: start.elapsed() })
}

/// Reads one observation from a ring, until it ends, its writer dies or the stop flag is set, and
/// gives every record, the partial last one too, to each output. `report` is called after each block.
pub fn run_ring(
    ring: &mut LiveRing,
    spectrometer: &mut Spectrometer,
    outputs: &mut [&mut dyn Output],
    mut report: impl FnMut(Pace),
) -> Result<Ending> {
    let push = if ring.is_registered() { Spectrometer::push_pinned } else { Spectrometer::push };
    let (block_bytes, mut leftover_bytes, mut busy) = (ring.block_bytes(), 0, Duration::ZERO);
    Pipeline { spectrometer, outputs, can_write: true }.run(|pipeline| {
        loop {
            let block = match ring.reader.next_block()? {
                Next::Block(block) => block,
                Next::End(end) => return Ok(Ending { end, leftover_bytes, busy }),
            };
            if block.len() < block_bytes {
                leftover_bytes += block.len();
                continue;
            }
            let start = Instant::now();
            pipeline.step(|spectrometer, sink| push(spectrometer, block, sink))?;
            let blocks_waiting = ring.reader.blocks_waiting()?;
            // With no upload to overlap, records need not wait for the next block.
            if blocks_waiting == 0 {
                pipeline.step(Spectrometer::flush)?;
            }
            busy += start.elapsed();
            report(Pace { totals: pipeline.spectrometer.totals(), busy, blocks_waiting });
        }
    })
}
