//! The gated spectrometer.

mod ring;
mod run;
mod settings;
mod stream;

use numpy::PyReadonlyArrayDyn;
use pyo3::prelude::*;
use quadriga_common::host_memory;
use quadriga_spectrometer::output::Output;
use quadriga_spectrometer::{Config, Counts, Placement, Record, Spectrometer};

use crate::add_functions;
use crate::convert::{Object, shaped};
use crate::devices::{choice, opened};
use crate::error::Result;

type Bytes<'py> = PyReadonlyArrayDyn<'py, u8>;

pub fn add_to(module: &Bound<'_, PyModule>) -> PyResult<()> {
    use ring::*;
    use settings::*;
    module.add_class::<stream::SpectrometerStream>()?;
    add_functions!(module: run::spectrometer_run, run::spectrometer_temperature, spectrometer_sizes);
    add_functions!(module: simulation_describe, simulation_block, simulation_write, spectrometer_quantise);
    add_functions!(module: spectrometer_resolve, ring_create, ring_destroy, ring_status, ring_write, ring_read);
    Ok(())
}

fn place(device: &str, fft_length: usize, core_seconds: f64) -> Result<Placement> {
    let placement = Placement::open(choice(device)?, fft_length, core_seconds)?;
    opened(&placement.device);
    Ok(placement)
}

/// Records in memory.
#[derive(Default)]
struct Kept {
    spectra: Vec<f32>,
    counts: Vec<Counts>,
}

impl Output for Kept {
    fn write(&mut self, record: &Record<'_>) -> quadriga_spectrometer::Result<()> {
        let is_full = self.spectra.capacity() - self.spectra.len() < record.spectra.len();
        let bytes = size_of_val(&*self.spectra) as u64;
        if is_full && (bytes > host_memory() / 4 || self.spectra.try_reserve(record.spectra.len()).is_err()) {
            return Err(quadriga_spectrometer::Error::Settings(format!(
                "{} records fill the memory: accumulate more frames, or send them to an output or to on_record",
                self.counts.len()
            )));
        }
        self.spectra.extend_from_slice(record.spectra);
        self.counts.push(record.counts);
        Ok(())
    }
}

impl Kept {
    /// The spectra and their counts.
    fn into_arrays<'py>(self, py: Python<'py>, config: &Config) -> Result<[Object<'py>; 2]> {
        Ok([
            shaped(py, self.spectra, &spectra_shape(config, self.counts.len()))?,
            from_counts(py, &self.counts)?,
        ])
    }
}

fn spectra_shape(config: &Config, records: usize) -> [usize; 4] {
    [records, config.products().len(), 2, config.channels()]
}

/// A row for each record: index, frames, each gate's samples, each gate's saturated heaps.
fn from_counts<'py>(py: Python<'py>, counts: &[Counts]) -> Result<Object<'py>> {
    let row = |&Counts { index, frames, samples: [off, on], saturated_heaps: [first, second] }: &Counts| {
        [index, frames, off, on, first, second]
    };
    shaped(py, counts.iter().flat_map(row).collect(), &[counts.len(), 6])
}

/// Blocks, samples, heaps, lost heaps, saturated heaps and records.
fn totals(spectrometer: &Spectrometer) -> [u64; 6] {
    let totals = spectrometer.totals();
    [totals.blocks, totals.samples, totals.heaps, totals.lost_heaps, totals.saturated_heaps, totals.records]
}
