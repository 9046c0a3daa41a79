//! Python's dataclasses as the spectrometer's settings, and the simulated digitiser.

use std::path::PathBuf;

use numpy::PyReadonlyArrayDyn;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use quadriga_spectrometer::input::{Header, Options};
use quadriga_spectrometer::{Config, Detection, Fill, Heaps, Layout, Levels, Simulation, Tone};

use crate::arrays::slice;
use crate::convert::{Object, array, choice, field};
use crate::error::Result;
use crate::work::{computed, detached, watched};

fn fill(object: &Object) -> Result<Fill> {
    let fills = [("lagged", Fill::Lagged), ("block", Fill::Block), ("zero", Fill::Zero)];
    choice("fill", &field::<String>(object, "fill")?, &fills)
}

fn detection(object: &Object) -> Result<Detection> {
    let detections = [("power", Detection::Power), ("stokes", Detection::Stokes)];
    choice("detection", &field::<String>(object, "detection")?, &detections)
}

/// A checked `Config`.
pub fn config(object: &Object) -> Result<Config> {
    let given: Object = field(object, "layout")?;
    let layout = match given.extract::<String>() {
        Ok(name) => choice("layout", &name, &[("real", Layout::Real), ("complex", Layout::Complex)])?,
        Err(_) => Layout::Gated(Heaps {
            block_bytes: field(&given, "block_bytes")?,
            heap_bytes: field(&given, "heap_bytes")?,
            side_channels: field(&given, "side_channels")?,
            selected_side_channel: field(&given, "selected_side_channel")?,
            selected_bit: field(&given, "selected_bit")?,
        }),
    };
    let config = Config {
        bits: field(object, "bits")?,
        polarisations: field(object, "polarisations")?,
        layout,
        fft_length: field(object, "fft_length")?,
        accumulate: field(object, "accumulate")?,
        fill: fill(object)?,
        detection: detection(object)?,
    };
    config.check()?;
    Ok(config)
}

pub fn options(object: &Object) -> Result<Options> {
    Ok(Options {
        fft_length: field(object, "fft_length")?,
        accumulate: field(object, "accumulate")?,
        fill: fill(object)?,
        detection: detection(object)?,
        bits: field(object, "bits")?,
        polarisations: field(object, "polarisations")?,
        block_bytes: field(object, "block_bytes")?,
        heap_bytes: field(object, "heap_bytes")?,
        side_channels: field(object, "side_channels")?,
        selected_side_channel: field(object, "selected_side_channel")?,
        selected_bit: field(object, "selected_bit")?,
    })
}

/// The fields of Python's `Config` that say how samples arrive. Heaps are a tuple of their fields.
pub fn describe_input<'py>(py: Python<'py>, config: &Config) -> Result<Bound<'py, PyDict>> {
    let fields = PyDict::new(py);
    fields.set_item("bits", config.bits)?;
    fields.set_item("polarisations", config.polarisations)?;
    match config.layout {
        Layout::Real => fields.set_item("layout", "real"),
        Layout::Complex => fields.set_item("layout", "complex"),
        Layout::Gated(Heaps {
            block_bytes,
            heap_bytes,
            side_channels,
            selected_side_channel,
            selected_bit,
        }) => fields.set_item(
            "layout",
            (block_bytes, heap_bytes, side_channels, selected_side_channel, selected_bit),
        ),
    }?;
    Ok(fields)
}

/// How samples arrive, by some options and the header of data in memory.
#[pyfunction]
pub fn spectrometer_resolve<'py>(object: &Object<'py>, header: &[u8]) -> Result<Bound<'py, PyDict>> {
    describe_input(object.py(), &options(object)?.resolve(&Header::new("the data", header))?)
}

/// The channels, the products' names, and a block's bytes and samples.
#[pyfunction]
pub fn spectrometer_sizes(object: &Object) -> Result<(usize, &'static [&'static str], usize, usize)> {
    let config = config(object)?;
    Ok((config.channels(), config.products(), config.block_bytes(), config.block_samples()))
}

/// `samples` are those of each gate of each record.
#[pyfunction]
pub fn spectrometer_quantise<'py>(
    records: PyReadonlyArrayDyn<'py, f32>,
    levels: [f64; 2],
    settings: &Object<'py>,
    samples: PyReadonlyArrayDyn<'py, u64>,
) -> Result<Object<'py>> {
    let (levels, config) = (Levels::new(levels[0], levels[1])?, config(settings)?);
    let (powers, samples) = (slice(&records)?, slice(&samples)?);
    let quantised = computed(settings.py(), || {
        let mut quantised = Vec::with_capacity(powers.len());
        for (record, samples) in powers.chunks(config.record_len()).zip(samples.chunks(2)) {
            for (spectrum, &samples) in record.chunks(config.channels()).zip(samples.iter().cycle()) {
                quantised.extend(spectrum.iter().copied().map(levels.quantiser(&config, samples)));
            }
        }
        quantised
    })?;
    Ok(array(settings.py(), quantised))
}

fn simulation(object: &Object) -> Result<Simulation> {
    let tones: Vec<[f64; 2]> = field(object, "tones")?;
    let simulation = Simulation {
        bits: field(object, "bits")?,
        polarisations: field(object, "polarisations")?,
        heap_samples: field(object, "heap_samples")?,
        block_samples: field(object, "block_samples")?,
        sample_rate_mhz: field(object, "sample_rate_mhz")?,
        noise: field(object, "noise")?,
        diode_power: field(object, "diode_power")?,
        diode_hz: field(object, "diode_hz")?,
        tones: tones.into_iter().map(|[mhz, amplitude]| Tone { mhz, amplitude }).collect(),
        lost: field(object, "lost")?,
        seed: field(object, "seed")?,
    };
    simulation.check()?;
    Ok(simulation)
}

/// Its header, and how its samples arrive.
#[pyfunction]
pub fn simulation_describe<'py>(object: &Object<'py>) -> Result<(Vec<u8>, Bound<'py, PyDict>)> {
    let simulation = simulation(object)?;
    Ok((simulation.header().to_bytes(), describe_input(object.py(), &simulation.config(2, 1))?))
}

#[pyfunction]
pub fn simulation_block<'py>(object: &Object<'py>, index: u32) -> Result<Object<'py>> {
    let simulation = simulation(object)?;
    Ok(array(object.py(), detached(object.py(), || simulation.block(index.into()))?))
}

#[pyfunction]
pub fn simulation_write(object: &Object, path: PathBuf, blocks: u64, progress: &Object) -> Result<()> {
    let simulation = simulation(object)?;
    watched(progress, |progress| simulation.write(&path, blocks, progress))
}
