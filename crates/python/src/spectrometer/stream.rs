//! A spectrometer that Python feeds block by block.

use pyo3::prelude::*;
use quadriga_common::Progress;
use quadriga_spectrometer::output::Output;
use quadriga_spectrometer::{Sink, Spectrometer};

use super::{Kept, from_counts, place, settings, spectra_shape, totals};
use crate::arrays::{Input, Memory, Space};
use crate::convert::Object;
use crate::error::{Error, Result};
use crate::exclusive::Exclusive;
use crate::work::{detached, watched};

/// Takes in bytes on the host a block at a time, so that it can be stopped in between.
pub fn push_blocks(
    spectrometer: &mut Spectrometer,
    bytes: &[u8],
    is_pinned: bool,
    sink: &mut Sink<'_>,
    progress: Progress,
) -> quadriga_spectrometer::Result<()> {
    let (config, mut done) = (*spectrometer.config(), 0);
    // Bytes that end in part of a block go in at once, to be refused before any is taken.
    let is_whole = config.usable_bytes(bytes.len()) == bytes.len();
    for block in bytes.chunks(if is_whole { config.block_bytes() } else { bytes.len() }) {
        if is_pinned { spectrometer.push_pinned(block, sink) } else { spectrometer.push(block, sink) }?;
        done += block.len() as u64;
        progress.report("spectra", done, bytes.len() as u64)?;
    }
    Ok(())
}

struct Stream {
    spectrometer: Spectrometer,
    /// Records of an interrupted call, which the next one returns.
    kept: Kept,
}

#[pyclass(module = "quadriga._native", frozen)]
pub struct SpectrometerStream {
    stream: Exclusive<Stream>,
    #[pyo3(get)]
    device: String,
}

#[pymethods]
impl SpectrometerStream {
    /// `bytes` are those that the stream is expected to have.
    #[new]
    fn new(config: &Object, device: &str, bytes: Option<u64>) -> Result<Self> {
        let (py, config) = (config.py(), settings::config(config)?);
        let core_seconds = bytes.map_or(f64::INFINITY, |bytes| config.core_seconds(bytes));
        let spectrometer = detached(py, || {
            let placement = place(device, config.fft_length, core_seconds)?.fit(&config)?;
            Ok::<_, Error>(Spectrometer::new(config, &placement.device)?)
        })?;
        let device = spectrometer.device().to_string();
        Ok(Self {
            stream: Exclusive::new("Spectrometer", Stream { spectrometer, kept: Kept::default() }),
            device,
        })
    }

    fn totals(&self) -> Result<[u64; 6]> {
        Ok(totals(&self.stream.get()?.spectrometer))
    }

    fn push<'py>(
        &self,
        space: &Object<'py>,
        data: &Object<'py>,
        wait: bool,
        is_pinned: bool,
        progress: &Object<'py>,
    ) -> Result<[Object<'py>; 2]> {
        let (py, space, data) = (space.py(), Space::new(space)?, Input::<u8>::new(data)?);
        let Stream { spectrometer, kept } = &mut **self.stream.get()?;
        let config = *spectrometer.config();
        match data.memory(&space)? {
            Memory::Host(bytes) => {
                watched(progress, |progress| {
                    let sink: &mut Sink = &mut |record| kept.write(&record);
                    push_blocks(spectrometer, bytes, is_pinned, sink, progress)?;
                    if wait { spectrometer.flush(sink) } else { Ok(()) }
                })?;
                std::mem::take(kept).into_arrays(py, &config)
            }
            Memory::Device(bytes) => {
                let mut spectra =
                    space.empty(&spectra_shape(&config, spectrometer.records_from(bytes.len())))?;
                let room = spectra.view(&space)?;
                let counts = space.run(0.0, |_| Ok(spectrometer.push_resident(bytes, room)?))?;
                Ok([spectra.array, from_counts(py, &counts)?])
            }
        }
    }

    /// On a GPU `space` the spectra have room for one record, whether or not there is one.
    fn finish<'py>(&self, space: &Object<'py>, is_resident: bool) -> Result<[Object<'py>; 2]> {
        let (py, space) = (space.py(), Space::new(space)?);
        let Stream { spectrometer, kept } = &mut **self.stream.get()?;
        let config = *spectrometer.config();
        if !is_resident {
            detached(py, || spectrometer.finish(&mut |record| kept.write(&record)))?;
            return std::mem::take(kept).into_arrays(py, &config);
        }
        let mut spectra = space.empty(&spectra_shape(&config, 1))?;
        let room = spectra.view(&space)?;
        let counts = space.run(0.0, |_| Ok(spectrometer.finish_resident(room)?))?;
        Ok([spectra.array, from_counts(py, counts.as_slice())?])
    }
}
