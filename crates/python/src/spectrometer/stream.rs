//! A spectrometer that Python feeds block by block.

use std::sync::Mutex;

use pyo3::prelude::*;
use quadriga_common::Progress;
use quadriga_spectrometer::output::Output;
use quadriga_spectrometer::{Sink, Spectrometer};

use super::{Kept, from_counts, open, settings, spectra_shape, totals};
use crate::arrays::{Input, Memory, Space};
use crate::convert::Object;
use crate::error::{Error, Result};
use crate::work::{detached, exclusive, watched};

/// Takes in bytes on the host a block at a time, so that it can be stopped in between.
pub fn push_blocks(
    spectrometer: &mut Spectrometer,
    bytes: &[u8],
    sink: &mut Sink<'_>,
    progress: Progress,
) -> quadriga_spectrometer::Result<()> {
    let (config, mut done) = (*spectrometer.config(), 0);
    // Bytes that end in part of a block go in at once, to be refused before any is taken.
    let is_whole = config.usable_bytes(bytes.len()) == bytes.len();
    for block in bytes.chunks(if is_whole { config.block_bytes() } else { bytes.len() }) {
        spectrometer.push(block, sink)?;
        done += block.len() as u64;
        progress.report("spectra", done, bytes.len() as u64)?;
    }
    Ok(())
}

#[pyclass(module = "quadriga._native")]
pub struct SpectrometerStream {
    spectrometer: Mutex<Spectrometer>,
    /// Records of an interrupted call, which the next one returns.
    kept: Kept,
}

#[pymethods]
impl SpectrometerStream {
    #[new]
    fn new(config: &Object, device: &str) -> Result<Self> {
        let (py, config) = (config.py(), settings::config(config)?);
        let spectrometer =
            detached(py, || Ok::<_, Error>(Spectrometer::new(config, &open(device, config.fft_length)?)?))?;
        Ok(Self { spectrometer: spectrometer.into(), kept: Kept::default() })
    }

    fn device(&mut self) -> String {
        exclusive(&mut self.spectrometer).device().to_string()
    }

    fn totals(&mut self) -> [u64; 6] {
        totals(exclusive(&mut self.spectrometer))
    }

    fn push<'py>(
        &mut self,
        space: &Object<'py>,
        data: &Object<'py>,
        wait: bool,
        progress: &Object<'py>,
    ) -> Result<[Object<'py>; 2]> {
        let (py, space, data) = (space.py(), Space::new(space)?, Input::<u8>::new(data)?);
        let (spectrometer, kept) = (exclusive(&mut self.spectrometer), &mut self.kept);
        let config = *spectrometer.config();
        match data.memory(&space)? {
            Memory::Host(bytes) => {
                watched(progress, |progress| {
                    let sink: &mut Sink = &mut |record| kept.write(&record);
                    push_blocks(spectrometer, bytes, sink, progress)?;
                    if wait { spectrometer.flush(sink) } else { Ok(()) }
                })?;
                std::mem::take(kept).into_arrays(py, &config)
            }
            Memory::Device(bytes) => {
                let mut spectra =
                    space.empty(&spectra_shape(&config, spectrometer.records_from(bytes.len())))?;
                let room = spectra.view(&space)?;
                let counts = space.run(|_| Ok(spectrometer.push_resident(bytes, room)?))?;
                Ok([spectra.array, from_counts(py, &counts)?])
            }
        }
    }

    /// On a GPU `space` the spectra have room for one record, whether or not there is one.
    fn finish<'py>(&mut self, space: &Object<'py>, is_resident: bool) -> Result<[Object<'py>; 2]> {
        let (py, space) = (space.py(), Space::new(space)?);
        let (spectrometer, kept) = (exclusive(&mut self.spectrometer), &mut self.kept);
        let config = *spectrometer.config();
        if !is_resident {
            detached(py, || spectrometer.finish(&mut |record| kept.write(&record)))?;
            return std::mem::take(kept).into_arrays(py, &config);
        }
        let mut spectra = space.empty(&spectra_shape(&config, 1))?;
        let room = spectra.view(&space)?;
        let counts = space.run(|_| Ok(spectrometer.finish_resident(room)?))?;
        Ok([spectra.array, from_counts(py, counts.as_slice())?])
    }
}
