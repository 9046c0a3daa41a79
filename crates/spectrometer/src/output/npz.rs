//! NumPy archives. An array's shape comes before its values, so records wait on disk until the end:
//! as a DADA file, `NAME.npz.partial`, which is also what an interrupted run leaves.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use quadriga_common::FileError;
use quadriga_common::npy::NpzWriter;

use super::dada::DadaFile;
use super::{Description, Encoding, Output, Summary};
use crate::config::Config;
use crate::error::{Error, Result, require};
use crate::input::{Band, Clock};
use crate::record::{Counts, Record};

const FORMAT_VERSION: u32 = 1;

pub(super) struct Archive {
    path: PathBuf,
    config: Config,
    encoding: Encoding,
    band: Band,
    clock: Clock,
    start_mjd: f64,
    /// With the diode's temperature.
    summary: Option<(Summary, f64)>,
    spectra: DadaFile,
    header_bytes: usize,
    /// For each record: frames, two counts of samples and two of saturated heaps.
    counts: BufWriter<File>,
    records: usize,
}

/// Copies `len` bytes from each of `records` records, the first at `start` and the rest `stride` apart.
fn copy_field(
    file: &File,
    out: &mut dyn Write,
    records: usize,
    [start, len, stride]: [usize; 3],
) -> io::Result<()> {
    let mut reader = BufReader::with_capacity(1 << 20, file);
    reader.seek(io::SeekFrom::Start(start as u64))?;
    for _ in 0..records {
        if io::copy(&mut reader.by_ref().take(len as u64), out)? < len as u64 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        reader.seek_relative((stride - len) as i64)?;
    }
    Ok(())
}

fn write_numbers(out: &mut dyn Write, len: usize, number: impl Fn(f64) -> f64) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    (0..len).try_for_each(|i| out.write_all(&number(i as f64).to_ne_bytes()))?;
    out.flush()
}

impl Archive {
    pub fn create(path: &Path, description: Description<'_>) -> Result<Self> {
        let Description { header, config, encoding, diode_kelvin } = description;
        require!(
            path.is_file() || !path.exists(),
            "{} must be a regular file to hold a NumPy archive",
            path.display()
        );
        let (band, clock) = (Band::new(header, config)?, Clock::new(header, config)?);
        let start_mjd = clock.start_mjd(header, config)?;
        let counts = tempfile::tempfile_in(path.with_file_name(".")).map_err(FileError::writing(path))?;
        Ok(Self {
            path: path.to_owned(),
            config: *config,
            encoding,
            band,
            clock,
            start_mjd,
            summary: diode_kelvin.map(|kelvin| (Summary::new(config), kelvin)),
            spectra: DadaFile::create(path, description)?,
            header_bytes: description.dada_header().len(),
            counts: BufWriter::new(counts),
            records: 0,
        })
    }
}

impl Output for Archive {
    fn write(&mut self, record: &Record<'_>) -> Result<()> {
        self.spectra.write(record)?;
        if let Some((summary, _)) = &mut self.summary {
            summary.add(record);
        }
        let Counts { frames, samples: [off, on], saturated_heaps: [saturated_off, saturated_on], .. } =
            record.counts;
        let counts = [frames, off, on, saturated_off, saturated_on];
        self.records += 1;
        Ok(self.counts.write_all(bytemuck::bytes_of(&counts)).map_err(FileError::writing(&self.path))?)
    }

    fn clamped_values(&self) -> u64 {
        self.spectra.clamped_values()
    }

    fn flush(&mut self) -> Result<()> {
        self.spectra.flush()
    }

    fn finish(mut self: Box<Self>) -> Result<Vec<PathBuf>> {
        if self.records == 0 {
            return Ok(Vec::new());
        }
        self.flush()?;
        let partial = self.spectra.file.partial_path().to_owned();
        self.pack(&partial).map_err(|error| {
            let kept = format!("its {} records are in {}, as a DADA file", self.records, partial.display());
            Error::Unfinished { cause: error, kept }
        })?;
        fs::remove_file(&partial).map_err(FileError::writing(&partial))?;
        Ok(vec![self.path])
    }
}

impl Archive {
    /// Makes the archive from the records in `partial`.
    fn pack(&mut self, partial: &Path) -> std::result::Result<(), FileError> {
        let Self { ref path, config, encoding, band, clock, start_mjd, records, .. } = *self;
        let failed = FileError::writing(path);
        let spectra = File::open(partial).map_err(failed)?;
        self.counts.flush().map_err(failed)?;
        let counts = self.counts.get_ref();
        let channels = config.channels();

        let mut npz = NpzWriter::create(path)?;
        npz.add("format_version", &[], &[FORMAT_VERSION])?;
        let shape = [records, config.products().len(), 2, channels];
        let field =
            [self.header_bytes, config.record_len() * encoding.bits() / 8, encoding.record_bytes(&config)];
        let copy = |out: &mut dyn Write| copy_field(&spectra, out, records, field);
        match encoding.levels {
            None => npz.add_streamed::<f32>("spectra", &shape, copy)?,
            Some(_) => npz.add_streamed::<i8>("spectra", &shape, copy)?,
        }
        npz.add_streamed::<u64>("frames", &[records], |out| copy_field(counts, out, records, [0, 8, 40]))?;
        for (name, start) in [("counts", 8), ("saturated_heaps", 24)] {
            npz.add_streamed::<u64>(name, &[records, 2], |out| {
                copy_field(counts, out, records, [start, 16, 40])
            })?;
        }
        npz.add_streamed::<f64>("frequency_mhz", &[channels], |out| {
            write_numbers(out, channels, |k| band.frequency(k))
        })?;
        let seconds = |record| record * clock.record_seconds;
        npz.add_streamed::<f64>("time_s", &[records], |out| write_numbers(out, records, seconds))?;
        let mjd = |record| Clock::mjd_after(start_mjd, seconds(record));
        npz.add_streamed::<f64>("time_mjd", &[records], |out| write_numbers(out, records, mjd))?;
        if let Some((summary, kelvin)) = &self.summary {
            let temperatures =
                (0..config.powers()).flat_map(|power| summary.system_temperature(power, *kelvin));
            npz.add("system_temperature_k", &[config.powers(), channels], &Vec::from_iter(temperatures))?;
        }
        npz.finish()
    }
}
