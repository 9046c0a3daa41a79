//! SIGPROC filterbank files: one for each gate, divided by its counts, highest frequency first.

use std::path::{Path, PathBuf};

use quadriga_common::OutputFile;

use super::streamed::RecordFile;
use super::{Description, Output};
use crate::config::Config;
use crate::error::Result;
use crate::input::{Band, Clock, Header};
use crate::record::{Levels, Record};

/// SIGPROC's number for Effelsberg. 0 is its number for an unknown telescope or machine.
const EFFELSBERG: i32 = 8;
/// The longest string that SIGPROC reads.
const MAX_STRING: usize = 79;

fn string(text: &str) -> Vec<u8> {
    let ascii = text.chars().take(MAX_STRING).map(|c| if c.is_ascii_graphic() { c as u8 } else { b' ' });
    let ascii: Vec<u8> = ascii.collect();
    [&(ascii.len() as i32).to_le_bytes()[..], &ascii].concat()
}

/// `[-]dd:mm:ss.s` as the number `[-]ddmmss.s`. Any other form gives 0, SIGPROC's unknown position.
fn sexagesimal(header: &Header, key: &str) -> f64 {
    let text = header.get(key).unwrap_or_default();
    let number = |field: &str| field.parse().ok().filter(|number: &f64| number.abs() <= 360.0);
    let fields: Option<Vec<f64>> = text.split(':').map(number).collect();
    match fields.as_deref() {
        Some(fields @ ([first, _] | [first, _, _])) => fields
            .iter()
            .zip([1e4, 1e2, 1.0])
            .map(|(field, weight)| field.abs() * weight)
            .sum::<f64>()
            .copysign(*first),
        _ => 0.0,
    }
}

/// `NAME.gate0.fil` and `NAME.gate1.fil`.
pub(super) fn of_gates(path: &Path) -> [PathBuf; 2] {
    ["gate0", "gate1"]
        .map(|gate| path.with_extension(gate).with_added_extension(path.extension().unwrap_or_default()))
}

pub(super) struct Filterbanks {
    /// By gate.
    files: Vec<RecordFile>,
    config: Config,
    levels: Option<Levels>,
    reversed: bool,
    values: Vec<f32>,
    quantised: Vec<i8>,
    clamped: u64,
}

impl Filterbanks {
    pub fn create(
        path: &Path,
        Description { header, config, encoding, .. }: Description<'_>,
    ) -> Result<Self> {
        let (band, clock) = (Band::new(header, config)?, Clock::new(header, config)?);
        let (channels, products) = (config.channels(), config.products().len());
        let at_effelsberg =
            header.get("TELESCOPE").is_some_and(|name| name.eq_ignore_ascii_case("Effelsberg"));
        let integers = [
            ("telescope_id", if at_effelsberg { EFFELSBERG } else { 0 }),
            ("machine_id", 0),
            ("data_type", 1),
            ("nchans", channels as i32),
            ("nifs", products as i32),
            ("nbits", encoding.bits() as i32),
        ];
        let numbers = [
            ("tstart", clock.start_mjd(header, config)?),
            ("tsamp", clock.record_seconds),
            ("fch1", band.first_mhz.max(band.frequency((channels - 1) as f64))),
            ("foff", -band.step_mhz.abs()),
            ("src_raj", sexagesimal(header, "RA")),
            ("src_dej", sexagesimal(header, "DEC")),
        ];
        let source = header.get("SOURCE").unwrap_or_else(|| "unknown".into());
        let mut start = ["HEADER_START", "source_name", &source].map(string).concat();
        start.extend(
            integers.iter().flat_map(|(key, value)| string(key).into_iter().chain(value.to_le_bytes())),
        );
        start.extend(
            numbers.iter().flat_map(|(key, value)| string(key).into_iter().chain(value.to_le_bytes())),
        );
        start.extend(string("HEADER_END"));

        let paths = if config.is_gated() { of_gates(path).to_vec() } else { vec![path.to_owned()] };
        paths.iter().try_for_each(|path| OutputFile::check(path))?;
        let create = |path: &PathBuf| {
            RecordFile::create(path, start.clone(), products * channels * encoding.bits() / 8)
        };
        let files = paths.iter().map(create).collect::<Result<_>>()?;
        let (config, levels) = (*config, encoding.levels);
        let (values, quantised) = Default::default();
        Ok(Self { files, config, levels, reversed: band.step_mhz > 0.0, values, quantised, clamped: 0 })
    }
}

impl Output for Filterbanks {
    fn write(&mut self, record: &Record<'_>) -> Result<()> {
        for ((gate, file), samples) in self.files.iter_mut().enumerate().zip(record.counts.samples) {
            for product in 0..record.products() {
                record.spectrum(product, gate).clone_into(&mut self.values);
                if self.reversed {
                    self.values.reverse();
                }
                if let Some(levels) = self.levels {
                    self.clamped += levels.quantise(&self.config, samples, &self.values, &mut self.quantised);
                    self.quantised.iter_mut().for_each(|level| *level = level.wrapping_add_unsigned(128));
                    file.write(bytemuck::cast_slice(&self.quantised))?;
                } else {
                    let scale = if samples == 0 { 0.0 } else { (samples as f64).recip() };
                    self.values.iter_mut().for_each(|value| *value = (f64::from(*value) * scale) as f32);
                    file.write(bytemuck::cast_slice(&self.values))?;
                }
            }
        }
        Ok(())
    }

    fn clamped_values(&self) -> u64 {
        self.clamped
    }

    fn flush(&mut self) -> Result<()> {
        self.files.iter_mut().try_for_each(RecordFile::flush)
    }

    fn finish(mut self: Box<Self>) -> Result<Vec<PathBuf>> {
        self.flush()?;
        self.files.into_iter().filter_map(|file| file.finish().transpose()).collect()
    }
}
