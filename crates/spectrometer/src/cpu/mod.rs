//! The spectrometer on the CPU.

mod centre;
mod columns;
mod integrate;
mod long;
mod scratch;
mod short;
mod sums;
mod unpack;

use quadriga_spectrometer_kernels::gates::{GATE, LOST, next_fills};
use rayon::prelude::*;

use self::integrate::{Integrals, Integrator};
pub(crate) use self::scratch::Aligned;
use self::unpack::{Block, PIECE};
use crate::config::{Config, Fill};
use crate::error::{Result, check_memory};
use crate::plan::{Batch, Planner};
use crate::record::Record;
use crate::stream::Sink;
use crate::vector::vectorised;

/// Values in the records of one batch, unless a single record has more.
const BATCH_VALUES: usize = 1 << 22;

/// Sums of kept samples, by polarisation and gate.
type SampleSums = [[i64; 2]; 2];

pub(crate) struct Cpu {
    config: Config,
    /// Planned at the first block, so that input too short for a frame costs nothing.
    integrator: Option<Integrator>,
    fills: [[f64; 2]; 2],
    /// The record that spans blocks.
    carry: Integrals,
    batch: Batch,
    records: Aligned<f32>,
}

impl Cpu {
    pub fn new(config: Config) -> Result<Self> {
        // One transform with its sums, one gate's products and a record.
        let points = config.fft_length << u32::from(config.is_stokes());
        let bytes = 8 * points + 4 * config.fft_length * config.planes() + 8 * config.record_len();
        check_memory(format_args!("fft_length {}", config.fft_length), bytes)?;
        let (fills, carry, batch, records) = Default::default();
        Ok(Self { config, integrator: None, fills, carry, batch, records })
    }

    /// Short frames are unpacked and transformed several at a time, if records are long enough.
    pub fn unit(config: &Config) -> usize {
        let frames = ((PIECE / config.fft_length) as u64).min(config.accumulate / 8).clamp(1, 64);
        frames as usize * config.fft_length
    }

    pub fn push(&mut self, bytes: &[u8], planner: &mut Planner, sink: &mut Sink<'_>) -> Result<()> {
        let config = self.config;
        let mut states = vec![0; config.side_channel().map_or(0, |(_, _, slots)| slots)];
        config.read_states(bytes, &mut states);
        let kept = planner.begin(&states, config.samples_in(bytes.len()));
        let mut block = Block { bytes, packing: config.packing(), states: &states, fills: self.fills };
        if config.fill == Fill::Block {
            block.fills = sum_heaps(&block).map(|sums| next_fills([0.0; 2], sums, kept, true));
        }
        let mut sums = SampleSums::default();
        while planner.next(&states, (BATCH_VALUES / config.record_len()).clamp(1, 1 << 14), &mut self.batch) {
            sums = add(sums, self.run_batch(&block, planner.advance(), sink)?);
        }
        if config.fill == Fill::Lagged {
            self.fills = [0, 1]
                .map(|polarisation| next_fills(self.fills[polarisation], sums[polarisation], kept, false));
        }
        Ok(())
    }

    pub fn finish(&mut self, planner: &mut Planner, sink: &mut Sink<'_>) -> Result<()> {
        if planner.cut_short(&mut self.batch) {
            let block = Block { bytes: &[], packing: self.config.packing(), states: &[], fills: self.fills };
            self.run_batch(&block, planner.advance(), sink)?;
        }
        Ok(())
    }

    fn run_batch(&mut self, block: &Block<'_>, advance: u32, sink: &mut Sink<'_>) -> Result<SampleSums> {
        let Self { config, batch, records, carry, .. } = self;
        let integrator =
            self.integrator.get_or_insert_with(|| Integrator::new(*config, Self::unit(config), advance));
        let (len, finished) = (config.record_len(), batch.finished().count());
        if records.len() < finished * len {
            *records = Aligned::zeros(finished * len);
        }
        let (mut sums, mut room) = (SampleSums::default(), &mut records[..]);
        for segments in batch.segments.chunk_by(|a, b| a.is_whole() && b.is_whole()) {
            let first = &segments[0];
            let records =
                room.split_off_mut(..if first.finished.is_some() { segments.len() * len } else { 0 });
            let records = records.expect("there is room for every finished record");
            if first.is_whole() {
                sums = add(sums, integrator.whole_records(block, segments, &batch.runs, records));
                continue;
            }
            sums = add(sums, integrator.add_segment(block, first, &batch.runs, carry));
            if first.finished.is_some() {
                integrator.finish(carry, records);
            }
        }
        for (counts, spectra) in batch.finished().zip(records.chunks(len)) {
            sink(Record { counts, channels: config.channels(), spectra })?;
        }
        Ok(sums)
    }
}

fn add(a: SampleSums, b: SampleSums) -> SampleSums {
    [0, 1].map(|polarisation| [0, 1].map(|gate| a[polarisation][gate] + b[polarisation][gate]))
}

fn sum_heaps(block: &Block<'_>) -> SampleSums {
    let packing = block.packing;
    let arrived =
        block.states.par_iter().enumerate().with_min_len(64).filter(|(_, state)| *state & GATE != LOST);
    let heap = |(mut sums, mut values): (SampleSums, Vec<f32>), (slot, &state): (usize, &u8)| {
        vectorised(
            #[inline(always)]
            || {
                for polarisation in 0..packing.polarisations {
                    let first = packing.index(polarisation, slot as u32 * packing.turn);
                    for start in (0..packing.turn as usize).step_by(PIECE) {
                        let values = &mut values[..PIECE.min(packing.turn as usize - start)];
                        sums[polarisation as usize][usize::from(state & GATE)] +=
                            i64::from(block.unpack(first + start, 0.0, values));
                    }
                }
            },
        );
        (sums, values)
    };
    arrived
        .fold(|| (SampleSums::default(), vec![0.0; PIECE]), heap)
        .map(|(sums, _)| sums)
        .reduce(SampleSums::default, add)
}
