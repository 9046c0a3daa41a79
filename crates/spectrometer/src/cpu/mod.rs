//! The spectrometer on the CPU.

mod long;
mod scratch;
mod short;
mod sums;
mod unpack;

use quadriga_spectrometer_kernels::fold::Coherence;
use quadriga_spectrometer_kernels::gates::{GATE, LOST, next_fills};
use quadriga_spectrometer_kernels::run::Run;
use rayon::prelude::*;

use self::long::Long;
use self::scratch::vectorised;
use self::short::Short;
use self::sums::{Integral, SHARE};
use self::unpack::{Block, PIECE};
use crate::config::{Config, Fill};
use crate::error::Result;
use crate::plan::{Batch, Planner, Portions, Segment};
use crate::record::Record;
use crate::stream::Sink;

/// Values in the records of one batch, unless a single record has more.
const BATCH_VALUES: usize = 1 << 22;

/// Samples in a task, which is about a 64th of a block and at least four transforms.
const TASK_SAMPLES: std::ops::Range<usize> = 1 << 16..1 << 20;
/// Samples in one transform from each of a spectrum's tasks. It bounds the memory of long transforms.
const SAMPLES_AT_ONCE: u32 = 1 << 24;

/// Sums of kept samples, by polarisation and gate.
type SampleSums = [[i64; 2]; 2];

enum Transforms {
    Short(Short),
    Long(Box<Long>),
}

impl Transforms {
    /// Cuts a spectrum's transforms into tasks. Neither they nor the order of their sum depend on the
    /// number of threads, so nor does the result.
    fn integrate(&self, block: &Block<'_>, mut portions: Portions<'_>, advance: u32) -> Integral {
        let samples = (block.bytes.len() / 64).clamp(TASK_SAMPLES.start, TASK_SAMPLES.end) as u32;
        let fewest = (samples / advance).max(4);
        let each = fewest.max(portions.left.div_ceil((SAMPLES_AT_ONCE / advance).max(1)));
        let mut tasks = Vec::new();
        while portions.left > 0 {
            portions.take(each, tasks.push_mut(Vec::new()));
        }
        self.sum(block, &tasks, advance)
    }

    fn sum(&self, block: &Block<'_>, tasks: &[Vec<Run>], advance: u32) -> Integral {
        match (tasks, self) {
            ([], _) => Integral::default(),
            ([runs], Self::Short(short)) => short.integrate(block, runs, advance),
            ([runs], Self::Long(long)) => long.integrate(block, runs, advance),
            _ => {
                let (front, back) = tasks.split_at(tasks.len() / 2);
                let (front, back) =
                    rayon::join(|| self.sum(block, front, advance), || self.sum(block, back, advance));
                front.merge(back)
            }
        }
    }
}

/// A segment's spectra: for each polarisation that is detected alone, gate 0 and then gate 1.
type Integrals = [Integral; 4];

pub(crate) struct Cpu {
    config: Config,
    /// Planned at the first block, so that input too short for a frame costs nothing.
    transforms: Option<Transforms>,
    fills: [[f64; 2]; 2],
    /// The record under way.
    carry: Integrals,
    batch: Batch,
    records: Vec<f32>,
}

impl Cpu {
    pub fn new(config: Config) -> Self {
        let (fills, carry, batch, records) = Default::default();
        Self { config, transforms: None, fills, carry, batch, records }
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
        let portions = |segment: &Segment, spectrum: usize| {
            let runs =
                if spectrum / 2 < config.powers() { segment.gates[spectrum % 2].runs.clone() } else { 0..0 };
            Portions::new(&batch.runs[runs], spectrum / 2, advance)
        };
        let transforms = self.transforms.get_or_insert_with(|| match Long::new(*config) {
            Some(long) => Transforms::Long(Box::new(long)),
            None => Transforms::Short(Short::new(*config, Self::unit(config))),
        });
        let transforms = &*transforms;
        let gates = |segment, first: usize| {
            let gate = |gate: usize| transforms.integrate(block, portions(segment, first + gate), advance);
            rayon::join(|| gate(0), || gate(1))
        };
        let of_segment = |segment| {
            let ((a, b), (c, d)) = (gates(segment, 0), gates(segment, 2));
            [a, b, c, d]
        };
        let mut integrals: Vec<Integrals> = batch.segments.par_iter().map(of_segment).collect();

        let mut sums = SampleSums::default();
        for (segment, integrals) in batch.segments.iter().zip(&mut integrals) {
            for (i, integral) in integrals.iter_mut().enumerate().take(2 * config.powers()) {
                let (polarisation, gate) = (i / 2, i % 2);
                let of_spectrum = std::mem::take(&mut integral.sample_sums);
                (0..2).for_each(|polarisation| sums[polarisation][gate] += of_spectrum[polarisation]);
                if segment.continued {
                    *integral = std::mem::take(&mut carry[i]).merge(std::mem::take(integral));
                }
                let second = if config.is_stokes() { block.fills[1][gate] } else { 0.0 };
                let fills = [block.fills[polarisation][gate], second];
                let absent = Coherence::default().with_absent(
                    segment.gates[gate].absent,
                    config.fft_length as u32,
                    fills,
                );
                let first_channel = &mut integral.products(config)[..config.planes()];
                first_channel.iter_mut().zip(absent.stokes()).for_each(|(product, value)| *product += value);
            }
        }
        if batch.segments.last().is_some_and(|last| last.finished.is_none()) {
            *carry = integrals.pop().unwrap_or_default();
        }

        let channels = config.channels();
        records.resize(records.len().max(integrals.len() * config.record_len()), 0.0);
        records.par_chunks_mut(config.record_len()).zip(integrals).for_each(|(record, integrals)| {
            for (i, spectrum) in record.chunks_mut(channels).enumerate() {
                let (integral, plane) = if config.is_stokes() { (i % 2, i / 2) } else { (i, 0) };
                let products = integrals[integral].products.par_chunks_exact(config.planes());
                spectrum
                    .par_iter_mut()
                    .zip(products)
                    .with_min_len(SHARE)
                    .for_each(|(value, products)| *value = products[plane] as f32);
            }
        });
        for (counts, spectra) in batch.finished().zip(records.chunks(config.record_len())) {
            sink(Record { counts, channels, spectra })?;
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
                            i64::from(block.unpack(first + start, values));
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
