//! `quadriga spectrometer run`.

use std::fmt::Display;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use quadriga_device::{Device, DeviceChoice};
use quadriga_spectrometer::input::{Clock, Header, LiveRing, Recording};
use quadriga_spectrometer::output::{self, Description, Output, Summary};
use quadriga_spectrometer::ring::{End, Key, Stop, Writer};
use quadriga_spectrometer::{Config, Ending, Pace, Placement, Spectrometer, Totals, run_recording, run_ring};
use serde_json::json;

use super::figure::figure;
use super::flags::{Flags, LogLevel, OutputType};
use crate::session::start_threads;
use crate::{Failure, Result, Session};

/// Between status lines in a log.
const LOG_INTERVAL: Duration = Duration::from_secs(10);

enum Destination<'a> {
    File(&'a Path),
    Ring(Box<Writer>),
    Nowhere,
}

struct Job<'a> {
    flags: &'a Flags,
    session: &'a Session,
    stop: Stop,
}

pub fn run(flags: &Flags, session: &Session) -> Result<()> {
    if flags.inputs.is_empty() {
        return Job { flags, session, stop: session.catch_interrupts()? }.ring();
    }
    // Until standard input has given a header, Ctrl-C should simply end the program.
    let recording = Recording::open(&flags.inputs)?;
    Job { flags, session, stop: session.catch_interrupts()? }.recording(recording)
}

fn key(text: &str) -> Result<Key> {
    Ok(text.parse()?)
}

/// Seconds of signal for each second of work, if the header gives the sampling rate.
fn real_time_factor(header: &Header, config: &Config, totals: Totals, busy: Duration) -> Option<f64> {
    let clock = Clock::new(header, config).ok().filter(|_| totals.samples > 0)?;
    Some(totals.samples as f64 * clock.sample_seconds / busy.as_secs_f64())
}

impl<'a> Job<'a> {
    fn note(&self, message: impl Display) {
        if self.flags.log_level <= LogLevel::Info {
            self.session.note(message);
        }
    }

    fn recording(&self, mut recording: Recording) -> Result<()> {
        recording.stop_on(self.stop.clone());
        let config = recording.start(&self.flags.options())?;
        let header = recording.header().clone();
        if let skipped @ 1.. = recording.skipped_bytes() {
            self.session.note(format_args!(
                "{skipped} bytes were skipped: by its OBS_OFFSET the recording starts inside a block"
            ));
        }
        if !config.is_gated() {
            let name = header.name().display();
            self.note(format_args!(
                "{name} is a plain recording, without side channels: every sample is in gate 0"
            ));
        }
        let destination = self.destination()?;
        let placement = self.place(recording.core_seconds(&config)?)?;
        let spectrometer = self.prepare(&header, config, placement)?;
        self.process(&header, spectrometer, destination, |spectrometer, outputs| {
            Ok(self
                .session
                .with_progress(|progress| run_recording(&mut recording, spectrometer, outputs, progress))?)
        })
    }

    fn ring(&self) -> Result<()> {
        let key = key(self.flags.input_key.as_deref().unwrap_or("dada"))?;
        let mut ring = LiveRing::open(key, self.stop.clone())?;
        ring.check(&self.flags.options())?;
        self.flags.encoding()?;
        let destination = self.destination()?;
        let placement = self.place(f64::INFINITY)?;
        if let Some(reason) = ring.register(&placement.device) {
            self.session.note(format_args!(
                "the ring cannot be page-locked, so its blocks go through a copy: {reason}"
            ));
        }
        self.note(format_args!("waiting for an observation in ring {key}"));
        let (header, config) = ring.start(&self.flags.options())?;
        let spectrometer = self.prepare(&header, config, placement)?;
        let header = ring.await_data(header)?;
        self.process(&header, spectrometer, destination, |spectrometer, outputs| {
            self.session.with_progress(|progress| {
                let mut logged: Option<Instant> = None;
                Ok(run_ring(&mut ring, spectrometer, outputs, |Pace { totals, busy, blocks_waiting }| {
                    let factor = real_time_factor(&header, &config, totals, busy);
                    let factor = factor.map_or("unknown".to_owned(), |factor| format!("{factor:.2}"));
                    let Totals { blocks, records, heaps, lost_heaps, .. } = totals;
                    let line = format!(
                        "{blocks} blocks, {records} records, real-time factor {factor}, {lost_heaps} of {heaps} heaps lost, {blocks_waiting} blocks waiting"
                    );
                    if std::io::stderr().is_terminal() && self.flags.log_level <= LogLevel::Info {
                        // Ctrl-C reaches the ring through its stop flag.
                        let _ = progress.report(&line, 0, 0);
                    } else if logged.is_none_or(|last| last.elapsed() >= LOG_INTERVAL) {
                        self.note(line);
                        logged = Some(Instant::now());
                    }
                })?)
            })
        })
    }

    fn place(&self, core_seconds: f64) -> Result<Placement> {
        start_threads(None)?;
        Ok(Placement::open(self.session.choice(), self.flags.options().fft_length, core_seconds)?)
    }

    /// Settles the device, and says what `auto` chose.
    fn device(&self, placement: Placement, config: &Config) -> Result<Device> {
        Ok(match placement.fit(config)? {
            Placement { why_cpu: Some(reason), .. } => self.session.cpu_because(reason),
            Placement { choice: DeviceChoice::Auto, device: Device::Gpu(gpu), .. } => {
                self.session.note(format_args!("running on {gpu:?}"));
                Device::Gpu(gpu)
            }
            Placement { device, .. } => device,
        })
    }

    /// Checks where the records go, and makes nothing yet.
    fn destination(&self) -> Result<Destination<'a>> {
        let Flags { output_type, output_key, plot, inputs, .. } = self.flags;
        match (output_type, output_key) {
            (OutputType::Profile, _) => Ok(Destination::Nowhere),
            (OutputType::File, None) if plot.is_some() => Ok(Destination::Nowhere),
            (_, None) => Err(Failure::bad_input("there is nowhere to put the spectra: give -o or --plot")),
            (OutputType::Dada, Some(text)) => {
                let key = key(&text.to_string_lossy())?;
                if inputs.is_empty() && key == self::key(self.flags.input_key.as_deref().unwrap_or("dada"))? {
                    return Err(Failure::bad_input(format!(
                        "ring {key} cannot be both the input and the output"
                    )));
                }
                Ok(Destination::Ring(Box::new(Writer::open(key, self.stop.clone())?)))
            }
            (OutputType::File, Some(path)) if path == Path::new("-") || path == Path::new("/dev/stdout") => {
                Err(Failure::bad_input(
                    "standard output carries the report: send records to a file or a named pipe",
                ))
            }
            (OutputType::File, Some(path)) => {
                output::check_path(path, inputs)?;
                Ok(Destination::File(path))
            }
        }
    }

    fn describe<'d>(&self, header: &'d Header, config: &'d Config) -> Result<Description<'d>> {
        let (encoding, diode_kelvin) = (self.flags.encoding()?, self.flags.diode_temperature);
        Ok(Description { header, config, encoding, diode_kelvin })
    }

    /// Makes the spectrometer, which on a GPU can take a second, if the flags suit the stream.
    fn prepare(&self, header: &Header, config: Config, placement: Placement) -> Result<Spectrometer> {
        self.describe(header, &config)?.check()?;
        Ok(Spectrometer::new(config, &self.device(placement, &config)?)?)
    }

    /// Makes the outputs, lets `pump` run the stream, and reports.
    fn process(
        &self,
        header: &Header,
        mut spectrometer: Spectrometer,
        destination: Destination<'_>,
        pump: impl FnOnce(&mut Spectrometer, &mut [&mut dyn Output]) -> Result<Ending>,
    ) -> Result<()> {
        let (flags, config) = (self.flags, *spectrometer.config());
        let description = self.describe(header, &config)?;
        let is_archive =
            |path: &Path| path.extension().is_some_and(|found| found.eq_ignore_ascii_case("npz"));
        if flags.diode_temperature.is_some()
            && flags.plot.is_none()
            && !matches!(destination, Destination::File(path) if is_archive(path))
        {
            self.session.note("only --plot and .npz output have the system temperature, so --diode-temperature does nothing here");
        }
        let mut summary = flags.plot.as_ref().map(|_| Summary::new(&config));
        let mut output = match destination {
            Destination::File(path) => Some(output::create(path, description)?),
            Destination::Ring(writer) => Some(output::to_ring(*writer, description)?),
            Destination::Nowhere => None,
        };

        let mut outputs: Vec<&mut dyn Output> = Vec::new();
        outputs.extend(output.as_deref_mut().map(|output| output as &mut dyn Output));
        outputs.extend(summary.as_mut().map(|summary| summary as &mut dyn Output));
        let ending = pump(&mut spectrometer, &mut outputs)?;
        let clamped = output.as_ref().map_or(0, |output| output.clamped_values());
        let files = output.map(Output::finish).transpose()?.unwrap_or_default();
        if let (Some(plot), Some(summary)) = (&flags.plot, &summary) {
            figure(summary, header, flags.diode_temperature).save(plot)?;
        }
        self.report(header, &spectrometer, ending, &files, clamped)?;
        if ending.end == End::WriterDied {
            let (name, records) = (header.name().display(), spectrometer.totals().records);
            return Err(Failure::running(format!(
                "{name}: its writer died; the {records} records up to then are kept"
            )));
        }
        Ok(())
    }

    fn report(
        &self,
        header: &Header,
        spectrometer: &Spectrometer,
        ending: Ending,
        files: &[PathBuf],
        clamped: u64,
    ) -> Result<()> {
        let (config, totals, seconds) =
            (spectrometer.config(), spectrometer.totals(), ending.busy.as_secs_f64());
        if ending.leftover_bytes > 0 {
            let piece = if config.is_gated() { "block" } else { "frame" };
            self.session.note(format_args!(
                "{} bytes were left over, outside any whole {piece}",
                ending.leftover_bytes
            ));
        }
        let samples = totals.samples * config.polarisations as u64;
        let rate = samples as f64 / seconds.max(1e-9) / 1e9;
        let factor = real_time_factor(header, config, totals, ending.busy);
        let names: Vec<String> = files.iter().map(|file| file.display().to_string()).collect();
        let mut text = format!(
            "{} records of {} channels ({})",
            totals.records,
            config.channels(),
            config.products().join(", ")
        );
        if !names.is_empty() {
            text += &format!(" in {}", names.join(" and "));
        }
        text += &format!("\n{samples} samples in {seconds:.3} s of work, {rate:.3} Gsamples/s");
        if let Some(factor) = factor {
            text += &format!(", real-time factor {factor:.2}");
        }
        if config.is_gated() {
            text += &format!(
                "\n{} heaps: {} lost, {} saturated",
                totals.heaps, totals.lost_heaps, totals.saturated_heaps
            );
        }
        if clamped > 0 {
            let values = totals.records * config.record_len() as u64;
            text += &format!("\n{clamped} of {values} values were clamped to 8 bits");
            if clamped > values / 10 {
                self.session.note(
                    "many values were clamped: --input_level must be the standard deviation of the samples, \
                     and --output_level well below 128",
                );
            }
        }
        let json = json!({
            "device": spectrometer.device().to_string(),
            "gated": config.is_gated(),
            "outputs": names,
            "records": totals.records,
            "channels": config.channels(),
            "products": config.products(),
            "blocks": totals.blocks,
            "samples": totals.samples,
            "heaps": totals.heaps,
            "lost_heaps": totals.lost_heaps,
            "saturated_heaps": totals.saturated_heaps,
            "clamped_values": clamped,
            "leftover_bytes": ending.leftover_bytes,
            "end": match ending.end {
                End::Finished => "end of data",
                End::WriterDied => "writer died",
                End::Stopped => "interrupted",
            },
            "seconds": seconds,
            "gsamples_per_second": rate,
            "real_time_factor": factor,
        });
        self.session.report(json, text)
    }
}
