//! A whole stream, from files, memory or a ring to any outputs.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use quadriga_common::Progress;
use quadriga_spectrometer::input::{Band, Clock, Header, LiveRing, Options, Recording};
use quadriga_spectrometer::output::{self, Description, Encoding, Output, Summary};
use quadriga_spectrometer::ring::{End, Key, Writer};
use quadriga_spectrometer::{Config, Levels, Record, Sink, Spectrometer, run_recording, run_ring};

use super::stream::push_blocks;
use super::{Bytes, Kept, place, settings, totals};
use crate::arrays::slice;
use crate::convert::{Object, array, shaped};
use crate::error::{Error, Result};
use crate::work::Watch;

/// The keys of the dictionary that describes a run. Python gives one source.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Job {
    files: Vec<PathBuf>,
    ring: Option<String>,
    /// That of bytes in memory.
    header: Vec<u8>,
    output_file: Option<PathBuf>,
    output_ring: Option<String>,
    levels: Option<[f64; 2]>,
    v2019: bool,
    diode_kelvin: Option<f64>,
    keep_records: bool,
    on_record: Option<Py<PyAny>>,
    device: String,
}

enum Source<'a> {
    Files(Recording),
    Ring(Box<LiveRing>),
    Memory(&'a [u8]),
}

/// Hands each record to Python.
struct Callback<'a> {
    function: &'a Py<PyAny>,
    config: Config,
    watch: &'a Watch,
}

impl Output for Callback<'_> {
    fn write(&mut self, record: &Record<'_>) -> quadriga_spectrometer::Result<()> {
        let kept = Kept { spectra: record.spectra.to_vec(), counts: vec![record.counts] };
        self.watch.call(|py| {
            let input = settings::describe_input(py, &self.config)?;
            self.function.call1(py, (input, kept.into_arrays(py, &self.config)?)).map(drop)
        });
        Ok(())
    }
}

struct Finished {
    header: Header,
    device: String,
    totals: [u64; 6],
    summary: Summary,
    kept: Kept,
    files: Vec<PathBuf>,
    end: End,
    skipped_bytes: u64,
    leftover_bytes: usize,
    clamped: u64,
}

impl Source<'_> {
    /// Gives how the stream ended, and the bytes left over.
    fn pump(
        self,
        spectrometer: &mut Spectrometer,
        outputs: &mut [&mut dyn Output],
        progress: Progress,
    ) -> Result<(End, usize)> {
        let ending = match self {
            Self::Files(mut recording) => run_recording(&mut recording, spectrometer, outputs, progress)?,
            // A ring learns of a cancellation from its stop flag.
            Self::Ring(mut ring) => run_ring(&mut ring, spectrometer, outputs, |pace| {
                _ = progress.report("records", pace.totals.records, 0)
            })?,
            Self::Memory(bytes) => {
                let (usable, rest) = bytes.split_at(spectrometer.config().usable_bytes(bytes.len()));
                let sink: &mut Sink = &mut |record| outputs.iter_mut().try_for_each(|to| to.write(&record));
                push_blocks(spectrometer, usable, false, sink, progress)?;
                spectrometer.finish(sink)?;
                return Ok((End::Finished, rest.len()));
            }
        };
        Ok((ending.end, ending.leftover_bytes))
    }
}

impl Job {
    fn check_outputs(&self) -> Result<()> {
        if let (Some(input), Some(output)) = (&self.ring, &self.output_ring)
            && input.parse::<Key>()? == output.parse()?
        {
            return Err(Error::value(format_args!("ring {input} cannot be both the input and the output")));
        }
        Ok(self.output_file.iter().try_for_each(|path| output::check_path(path, &self.files))?)
    }

    fn run(
        &self,
        bytes: Option<&[u8]>,
        options: Options,
        watch: &Watch,
        progress: Progress,
    ) -> Result<Finished> {
        self.check_outputs()?;
        let place = |core_seconds| place(&self.device, options.fft_length, core_seconds);
        let writer = self.output_ring.as_ref().map(|key| Writer::open(key.parse()?, watch.stop.clone()));
        let writer = writer.transpose()?;
        let mut skipped_bytes = 0;
        let (config, mut header, placement, mut source) = match (bytes, &self.ring) {
            (Some(bytes), _) => {
                let header = Header::new("the data", &self.header);
                let config = options.resolve(&header)?;
                if config.usable_bytes(bytes.len()) == 0 {
                    let piece = if config.is_gated() { "block" } else { "frame" };
                    return Err(Error::value(format_args!(
                        "{} bytes are less than one {piece}",
                        bytes.len()
                    )));
                }
                (config, header, place(config.core_seconds(bytes.len() as u64))?, Source::Memory(bytes))
            }
            (None, Some(key)) => {
                let mut ring = LiveRing::open(key.parse()?, watch.stop.clone())?;
                ring.check(&options)?;
                let placement = place(f64::INFINITY)?;
                ring.register(&placement.device);
                let (header, config) = ring.start(&options)?;
                (config, header, placement, Source::Ring(Box::new(ring)))
            }
            (None, None) => {
                let mut recording = Recording::open(&self.files)?;
                let config = recording.start(&options)?;
                skipped_bytes = recording.skipped_bytes();
                let placement = place(recording.core_seconds(&config)?)?;
                (config, recording.header().clone(), placement, Source::Files(recording))
            }
        };
        let levels = self.levels.map(|[input, output]| Levels::new(input, output)).transpose()?;
        let encoding = Encoding { levels, v2019: self.v2019 };
        let diode_kelvin = self.diode_kelvin;
        Description { header: &header, config: &config, encoding, diode_kelvin }.check()?;
        let device = placement.fit(&config)?.device;
        let mut spectrometer = Spectrometer::new(config, &device)?;
        if let Source::Ring(ring) = &mut source {
            header = ring.await_data(header)?;
        }
        let description = Description { header: &header, config: &config, encoding, diode_kelvin };
        let mut output = match (writer, &self.output_file) {
            (Some(writer), _) => Some(output::to_ring(writer, description)?),
            (None, Some(path)) => Some(output::create(path, description)?),
            (None, None) => None,
        };

        let (mut summary, mut kept) = (Summary::new(&config), Kept::default());
        let mut callback = self.on_record.as_ref().map(|function| Callback { function, config, watch });
        let mut outputs: Vec<&mut dyn Output> = vec![&mut summary];
        outputs.extend(output.as_deref_mut().map(|output| output as &mut dyn Output));
        outputs.extend(self.keep_records.then_some(&mut kept as &mut dyn Output));
        outputs.extend(callback.as_mut().map(|callback| callback as &mut dyn Output));
        let (end, leftover_bytes) = source.pump(&mut spectrometer, &mut outputs, progress)?;
        let clamped = output.as_ref().map_or(0, |output| output.clamped_values());
        let files = output.map(Output::finish).transpose()?.unwrap_or_default();
        let (device, totals) = (device.to_string(), totals(&spectrometer));
        Ok(Finished {
            header,
            device,
            totals,
            summary,
            kept,
            files,
            end,
            skipped_bytes,
            leftover_bytes,
            clamped,
        })
    }
}

#[pyfunction]
pub fn spectrometer_run<'py>(
    job: Job,
    data: Option<Bytes<'py>>,
    options: &Object<'py>,
    progress: &Object<'py>,
) -> Result<Bound<'py, PyDict>> {
    let (py, options, watch) = (options.py(), settings::options(options)?, Watch::new(progress)?);
    let (bytes, blocks) =
        (data.as_ref().map(slice).transpose()?, job.ring.is_some() || job.output_ring.is_some());
    let Finished {
        header,
        device,
        totals,
        summary,
        kept,
        files,
        end,
        skipped_bytes,
        leftover_bytes,
        clamped,
    } = watch.run(py, blocks, |progress| job.run(bytes, options, &watch, progress))?;

    let (config, waterfall) = (summary.config(), summary.waterfall());
    let means = (0..config.powers()).flat_map(|power| [0, 1].map(|gate| summary.mean(power, gate))).flatten();
    let band = Band::new(&header, config).ok();
    let frequencies =
        band.map(|band| (0..config.channels()).map(move |channel| band.frequency(channel as f64)));
    let clock = Clock::new(&header, config).ok();
    let rows = [waterfall.values.len() / waterfall.columns.max(1), waterfall.columns];

    let found = PyDict::new(py);
    found.set_item("input", settings::describe_input(py, config)?)?;
    found.set_item("records", kept.into_arrays(py, config)?)?;
    found.set_item("totals", totals)?;
    found.set_item("mean", shaped(py, means.collect(), &[config.powers(), 2, config.channels()])?)?;
    found.set_item("first_channel", summary.first_channel())?;
    found.set_item("waterfall", shaped(py, waterfall.values, &rows)?)?;
    found.set_item("frequencies", frequencies.map(|mhz| array(py, mhz.collect())))?;
    found.set_item("record_seconds", clock.map(|clock| clock.record_seconds))?;
    found.set_item("start_mjd", clock.and_then(|clock| clock.start_mjd(&header, config).ok()))?;
    found.set_item("header", header.to_bytes())?;
    found.set_item("device", device)?;
    found.set_item("files", files)?;
    found.set_item("writer_died", end == End::WriterDied)?;
    found.set_item("skipped_bytes", skipped_bytes)?;
    found.set_item("leftover_bytes", leftover_bytes)?;
    found.set_item("clamped_values", clamped)?;
    Ok(found)
}

#[pyfunction]
pub fn spectrometer_temperature<'py>(
    diode_kelvin: f64,
    off: numpy::PyReadonlyArrayDyn<'py, f64>,
    on: numpy::PyReadonlyArrayDyn<'py, f64>,
) -> Result<Object<'py>> {
    let powers = slice(&off)?.iter().zip(slice(&on)?);
    Ok(array(off.py(), powers.map(|(&off, &on)| output::system_temperature(diode_kelvin, off, on)).collect()))
}
