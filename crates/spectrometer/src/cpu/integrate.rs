//! Sharing a segment's transforms among threads. Neither the tasks nor the order of their sum depend
//! on the number of threads, so nor does the result.

use quadriga_spectrometer_kernels::run::Run;
use rayon::prelude::*;

use super::long::Long;
use super::scratch::Pool;
use super::short::Short;
use super::sums::Integral;
use super::unpack::Block;
use super::{SampleSums, add};
use crate::config::Config;
use crate::plan::{Portions, Segment};

/// The longest transform that is done in one piece.
const SHORT: usize = 1 << 15;
/// Samples in a task, which is about a 64th of a block and at least four transforms.
const TASK_SAMPLES: std::ops::Range<usize> = 1 << 16..1 << 21;
/// Samples in one transform from each of a spectrum's tasks. It bounds the memory of long transforms.
const SAMPLES_AT_ONCE: u32 = 1 << 24;

/// A record's spectra: for each polarisation that is detected alone, gate 0 and then gate 1.
pub(super) type Integrals = [Integral; 4];

enum Transforms {
    Short(Short),
    Long(Box<Long>),
}

pub(super) struct Integrator {
    config: Config,
    transforms: Transforms,
    /// The time from one transform of a run to the next.
    advance: u32,
    /// For the later half of a spectrum's tasks.
    halves: Pool<Integral>,
    /// For records that lie within a block.
    records: Pool<Integrals>,
}

fn task_samples(block: &Block<'_>) -> u32 {
    (block.bytes.len() / 64).clamp(TASK_SAMPLES.start, TASK_SAMPLES.end) as u32
}

impl Integrator {
    pub fn new(config: Config, unit: usize, advance: u32) -> Self {
        let transforms = match config.fft_length > SHORT {
            true => Transforms::Long(Box::new(Long::new(config))),
            false => Transforms::Short(Short::new(config, unit)),
        };
        let bytes = size_of::<f64>() * config.record_len();
        Self { config, transforms, advance, halves: Pool::new(bytes / 2), records: Pool::new(bytes) }
    }

    /// Makes `records` of segments that are each a whole one.
    pub fn whole_records(
        &self,
        block: &Block<'_>,
        segments: &[Segment],
        runs: &[Run],
        records: &mut [f32],
    ) -> SampleSums {
        let (config, len) = (&self.config, self.config.record_len());
        let each = (task_samples(block) as usize).div_ceil(config.accumulate as usize * config.fft_length);
        let task = |(segments, records): (&[Segment], &mut [f32])| {
            self.records.with(Integrals::default, |integrals| {
                segments.iter().zip(records.chunks_mut(len)).fold(
                    SampleSums::default(),
                    |sums, (segment, record)| {
                        let of_record = self.add_segment(block, segment, runs, integrals);
                        self.finish(integrals, record);
                        add(sums, of_record)
                    },
                )
            })
        };
        segments
            .par_chunks(each)
            .zip(records.par_chunks_mut(each * len))
            .map(task)
            .reduce(SampleSums::default, add)
    }

    /// Adds a segment, whose gates name some of `runs`, to its record's `integrals`.
    pub fn add_segment(
        &self,
        block: &Block<'_>,
        segment: &Segment,
        runs: &[Run],
        integrals: &mut Integrals,
    ) -> SampleSums {
        let (config, samples) = (&self.config, task_samples(block));
        let spectrum = |(i, integral): (usize, &mut Integral)| {
            let (polarisation, gate, work) = (i / 2, i % 2, &segment.gates[i % 2]);
            let second = if config.is_stokes() { block.fills[1][gate] } else { 0.0 };
            let fills = [block.fills[polarisation][gate], second];
            integral.absent = integral.absent.with_absent(work.absent, config.fft_length as u32, fills);
            if work.runs.is_empty() {
                return SampleSums::default();
            }
            let portions = Portions::new(&runs[work.runs.clone()], polarisation, self.advance);
            let fewest = (samples / self.advance).max(4);
            let each = fewest.max(portions.left.div_ceil((SAMPLES_AT_ONCE / self.advance).max(1)));
            self.sum(block, portions, each, integral).map(|sum| if gate == 0 { [sum, 0] } else { [0, sum] })
        };
        let runs = &runs[segment.gates[0].runs.start..segment.gates[1].runs.end];
        let transforms: usize = runs.iter().map(|run| run.count as usize * config.powers()).sum();
        let integrals = &mut integrals[..2 * config.powers()];
        // The longest transforms keep all threads busy one at a time.
        if transforms * self.advance as usize > samples as usize && self.advance < SAMPLES_AT_ONCE / 2 {
            integrals.par_iter_mut().enumerate().map(spectrum).reduce(SampleSums::default, add)
        } else {
            integrals.iter_mut().enumerate().map(spectrum).fold(SampleSums::default(), add)
        }
    }

    /// Adds transforms to `integral` in tasks of `each`, and returns each polarisation's sum of samples.
    fn sum(
        &self,
        block: &Block<'_>,
        mut portions: Portions<'_>,
        each: u32,
        integral: &mut Integral,
    ) -> [i64; 2] {
        if portions.left <= each {
            return match &self.transforms {
                Transforms::Short(short) => short.integrate(block, portions, integral),
                Transforms::Long(long) => long.integrate(block, portions, integral),
            };
        }
        let front = portions.split_front(portions.left.div_ceil(each) / 2 * each);
        self.halves.with(Integral::default, |half| {
            let (front, back) = rayon::join(
                || self.sum(block, front, each, integral),
                || self.sum(block, portions, each, half),
            );
            integral.merge(half);
            [front[0] + back[0], front[1] + back[1]]
        })
    }

    /// Turns `integrals` into a record, and clears them.
    pub fn finish(&self, integrals: &mut Integrals, record: &mut [f32]) {
        for (i, spectrum) in record.chunks_mut(self.config.channels()).enumerate() {
            let (integral, plane) = if self.config.is_stokes() { (i % 2, i / 2) } else { (i, 0) };
            integrals[integral].write(plane, self.config.planes(), spectrum);
        }
        integrals.iter_mut().for_each(Integral::clear);
    }
}
