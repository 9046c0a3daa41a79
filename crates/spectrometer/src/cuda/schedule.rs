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
        let mut spectra = Vec::new();
        let mut portions = Vec::new();
        for (record, segment) in (0..).zip(&batch.segments) {
            for polarisation in 0..terms.config.powers() {
                for (gate, work) in (0..).zip(&segment.gates) {
                    portions.push(Portions::new(&batch.runs[work.runs.clone()], polarisation, terms.advance));
                    spectra.push(Spectrum {
                        absent: work.absent,
                        record,
                        gate,
                        polarisation: polarisation as u32,
                        continued: segment.continued.into(),
                        complete: segment.finished.is_some().into(),
                        ..Spectrum::default()
                    });
                }
            }
        }
        if terms.shape.memory_passes.is_empty() {
            self.share_equally(&mut spectra, portions, terms.shape.workers);
        } else {
            for (spectrum, portions) in spectra.iter_mut().zip(portions) {
                self.through_memory(spectrum, portions, terms);
            }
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
    }

    /// Gives each worker the same number of consecutive transforms.
    fn share_equally(&mut self, spectra: &mut [Spectrum], portions: Vec<Portions<'_>>, workers: u32) {
        let total: u32 = portions.iter().map(|portions| portions.left).sum();
        if total == 0 {
            return;
        }
        let workers = workers.min(total);
        let (each, with_more) = (total / workers, total % workers);
        let mut share = 0;
        for (spectrum, mut portions) in spectra.iter_mut().zip(portions) {
            spectrum.first_slot = self.slots;
            while portions.left > 0 {
                if share == 0 {
                    share = each + u32::from(self.first_runs.len() < with_more as usize);
                    self.first_runs.push(self.runs.len() as u32);
                }
                share -= portions.take(share.min(LONGEST_SUM), &mut self.runs);
                let last = self.runs.last_mut().expect("a portion has a run");
                (last.flags, last.slot) = (last.flags | Run::FLUSH, self.slots);
                self.slots += 1;
            }
            spectrum.slots = self.slots - spectrum.first_slot;
        }
        self.finish();
    }

    /// Takes as many transforms through device memory as there is room for, finishes them row by
    /// row, and repeats.
    fn through_memory(&mut self, spectrum: &mut Spectrum, mut portions: Portions<'_>, terms: Terms<'_>) {
        (spectrum.first_slot, spectrum.slots) = (self.slots, portions.left.min(1));
        self.slots += spectrum.slots;
        let rows = 1 << terms.shape.memory_passes.iter().sum::<u32>();
        let workers = terms.shape.workers.min(rows);
        let mut flags = Run::FLUSH;
        while portions.left > 0 {
            let count = portions.left.min(terms.room).min(LONGEST_SUM);
            for _ in 0..count {
                portions.take(1, &mut self.runs);
            }
            self.steps.push(Step::Columns { runs: append(&mut self.tables, &self.runs), transforms: count });
            self.in_memory = self.in_memory.max(count);
            self.runs.clear();
            self.runs.extend((0..rows).map(|row| Run {
                count,
                flags,
                slot: spectrum.first_slot,
                row,
                ..Run::default()
            }));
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
