//! Dealing a batch's transforms out to blocks, as tables for the kernels and a list of launches.

use bytemuck::Pod;
use quadriga_spectrometer_kernels::fold::Spectrum;
use quadriga_spectrometer_kernels::run::Run;

use super::shape::Shape;
use crate::config::Config;
use crate::plan::{Batch, LONGEST_SUM, Portions};

/// More partial spectra than this are reduced before the fold, whose threads add them serially.
const FEW_SLOTS: u32 = 5;

/// A launch. Tables are named by their offsets in [`Schedule::tables`].
#[derive(Clone, Copy)]
pub(super) enum Step {
    /// The passes through device memory, for `transforms` runs of one transform each.
    Columns {
        runs: usize,
        transforms: u32,
    },
    Finish {
        runs: usize,
        first_runs: usize,
        workers: u32,
    },
    Reduce {
        ranges: usize,
        count: u32,
    },
    Fold {
        spectra: usize,
        count: u32,
    },
}

#[derive(Default)]
pub(super) struct Schedule {
    pub tables: Vec<u8>,
    pub steps: Vec<Step>,
    /// Partial spectra needed.
    pub slots: u32,
    /// The most transforms that are under way in device memory at once.
    pub in_memory: u32,
    runs: Vec<Run>,
    first_runs: Vec<u32>,
    spectra: Vec<Spectrum>,
}

/// Each worker gets the same number of consecutive transforms, give or take one.
struct Shares {
    each: u32,
    /// The first workers, which get one more.
    with_more: u32,
    /// What the latest worker has yet to get.
    left: u32,
}

impl Shares {
    fn new(transforms: u32, workers: u32) -> Self {
        Self { each: transforms / workers, with_more: transforms % workers, left: 0 }
    }
}

/// What a schedule depends on besides its batch.
#[derive(Clone, Copy)]
pub(super) struct Terms<'a> {
    pub config: &'a Config,
    pub shape: &'a Shape,
    pub advance: u32,
    /// Runs with any of these flags cannot use the fast fetch.
    pub irregular_if: Option<u32>,
    /// Transforms that may be under way in device memory at once.
    pub room: u32,
}

fn append<T: Pod>(tables: &mut Vec<u8>, table: &[T]) -> usize {
    let offset = tables.len().next_multiple_of(16);
    tables.resize(offset, 0);
    tables.extend_from_slice(bytemuck::cast_slice(table));
    offset
}

impl Schedule {
    pub fn make(&mut self, batch: &mut Batch, terms: Terms<'_>) {
        self.tables.clear();
        self.steps.clear();
        (self.slots, self.in_memory) = (0, 0);
        for run in &mut batch.runs {
            if terms.irregular_if.is_none_or(|flags| run.has(flags)) {
                run.flags |= Run::IRREGULAR;
            }
        }
        let mut spectra = std::mem::take(&mut self.spectra);
        spectra.clear();
        let powers = terms.config.powers() as u32;
        let total = powers * batch.runs.iter().map(|run| run.count).sum::<u32>();
        let mut shares = Shares::new(total, terms.shape.workers);
        for (record, segment) in (0..).zip(&batch.segments) {
            for polarisation in 0..powers {
                for (gate, work) in (0..).zip(&segment.gates) {
                    let (runs, first_slot) = (&batch.runs[work.runs.clone()], self.slots);
                    let portions = Portions::new(runs, polarisation as usize, terms.advance);
                    if terms.shape.memory_passes.is_empty() {
                        self.deal(portions, &mut shares);
                    } else {
                        self.through_memory(portions, terms);
                    }
                    spectra.push(Spectrum {
                        first_slot,
                        slots: self.slots - first_slot,
                        absent: work.absent,
                        record,
                        gate,
                        polarisation,
                        continued: segment.continued.into(),
                        complete: segment.finished.is_some().into(),
                    });
                }
            }
        }
        if !self.runs.is_empty() {
            self.finish();
        }

        let mut ranges = Vec::new();
        for spectrum in spectra.iter_mut().filter(|spectrum| spectrum.slots > FEW_SLOTS) {
            ranges.push([spectrum.first_slot, std::mem::replace(&mut spectrum.slots, 1)]);
        }
        if !ranges.is_empty() {
            self.steps
                .push(Step::Reduce { ranges: append(&mut self.tables, &ranges), count: ranges.len() as u32 });
        }
        // Apart, because the first record may read the carried sums and the last overwrite them.
        for spectra in spectra.chunk_by(|a, b| a.complete == b.complete) {
            self.steps
                .push(Step::Fold { spectra: append(&mut self.tables, spectra), count: spectra.len() as u32 });
        }
        self.spectra = spectra;
    }

    /// Deals one spectrum's transforms to the workers whose turn it is.
    fn deal(&mut self, mut portions: Portions<'_>, shares: &mut Shares) {
        while portions.left > 0 {
            if shares.left == 0 {
                shares.left = shares.each + u32::from(self.first_runs.len() < shares.with_more as usize);
                self.first_runs.push(self.runs.len() as u32);
            }
            shares.left -= portions.append(shares.left.min(LONGEST_SUM), &mut self.runs);
            let last = self.runs.last_mut().expect("a portion has a run");
            (last.flags, last.slot) = (last.flags | Run::FLUSH, self.slots);
            self.slots += 1;
        }
    }

    /// Takes as many transforms through device memory as there is room for, finishes them row by
    /// row, and repeats.
    fn through_memory(&mut self, mut portions: Portions<'_>, terms: Terms<'_>) {
        let slot = self.slots;
        self.slots += portions.left.min(1);
        let rows = 1 << terms.shape.memory_passes.iter().sum::<u32>();
        let workers = terms.shape.workers.min(rows);
        let mut flags = Run::FLUSH;
        while portions.left > 0 {
            let count = portions.left.min(terms.room).min(LONGEST_SUM);
            self.runs.extend(portions.by_ref().take(count as usize));
            self.steps.push(Step::Columns { runs: append(&mut self.tables, &self.runs), transforms: count });
            self.in_memory = self.in_memory.max(count);
            self.runs.clear();
            self.runs.extend((0..rows).map(|row| Run { count, flags, slot, row, ..Run::default() }));
            self.first_runs.extend((0..workers).map(|worker| worker * rows / workers));
            self.finish();
            flags |= Run::ADD;
        }
    }

    fn finish(&mut self) {
        let workers = self.first_runs.len() as u32;
        self.first_runs.push(self.runs.len() as u32);
        let (runs, first_runs) =
            (append(&mut self.tables, &self.runs), append(&mut self.tables, &self.first_runs));
        self.steps.push(Step::Finish { runs, first_runs, workers });
        self.runs.clear();
        self.first_runs.clear();
    }
}
