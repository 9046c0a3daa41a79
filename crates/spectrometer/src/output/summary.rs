//! What a whole run looked like, in memory that does not grow with it.

use crate::config::Config;
use crate::record::Record;

const WATERFALL_ROWS: usize = 512;
const WATERFALL_COLUMNS: usize = 1024;

/// The system temperature, from the diode's and the power per sample with it `off` and `on`.
pub fn system_temperature(diode_kelvin: f64, off: f64, on: f64) -> f64 {
    diode_kelvin * off / (on - off)
}

/// Power per sample against time and frequency, over both gates and polarisations.
#[derive(Clone, Debug)]
pub struct Waterfall {
    /// Values in a row.
    pub columns: usize,
    /// Frames in all rows, which have equally many: a last one with fewer is left out.
    pub frames: u64,
    /// Row after row; NaN where every heap was lost.
    pub values: Vec<f64>,
}

/// The sums of a run's power spectra (of Stokes I), and a waterfall.
pub struct Summary {
    config: Config,
    /// By power, gate and channel.
    sums: Vec<f64>,
    samples: [u64; 2],
    records: u64,
    frames: u64,
    records_per_row: u64,
    /// Each with its count of samples.
    rows: Vec<(Vec<f64>, u64)>,
}

impl Summary {
    /// With no records yet.
    pub fn new(config: &Config) -> Self {
        let sums = vec![0.0; config.powers() * 2 * config.channels()];
        Self {
            config: *config,
            sums,
            samples: [0; 2],
            records: 0,
            frames: 0,
            records_per_row: 1,
            rows: Vec::new(),
        }
    }

    /// The settings of the run.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Records added.
    pub fn records(&self) -> u64 {
        self.records
    }

    /// Samples that each gate kept.
    pub fn samples(&self) -> [u64; 2] {
        self.samples
    }

    /// The channel that plots start with: of real samples, channel 0 holds their offset and the fills.
    pub fn first_channel(&self) -> usize {
        usize::from(!self.config.is_complex())
    }

    fn channels_per_column(&self) -> usize {
        (self.config.channels() - self.first_channel()).div_ceil(WATERFALL_COLUMNS)
    }

    /// Takes the next record.
    pub fn add(&mut self, record: &Record<'_>) {
        let spectra = &record.spectra[..self.sums.len()];
        self.sums.iter_mut().zip(spectra).for_each(|(sum, &value)| *sum += f64::from(value));
        self.samples = [0, 1].map(|gate| self.samples[gate] + record.counts.samples[gate]);

        let (first, width) = (self.first_channel(), self.channels_per_column());
        if self.records == self.records_per_row * WATERFALL_ROWS as u64 {
            let merge = |[(a, m), (b, n)]: &[(Vec<f64>, u64); 2]| {
                (a.iter().zip(b).map(|(a, b)| a + b).collect(), m + n)
            };
            self.rows = self.rows.as_chunks().0.iter().map(merge).collect();
            self.records_per_row *= 2;
        }
        let row = (self.records / self.records_per_row) as usize;
        self.rows.resize_with(row + 1, || (vec![0.0; (record.channels - first).div_ceil(width)], 0));
        let (row, samples) = &mut self.rows[row];
        for spectrum in spectra.chunks(record.channels) {
            if width == 1 {
                row.iter_mut().zip(&spectrum[first..]).for_each(|(cell, &value)| *cell += f64::from(value));
                continue;
            }
            for (cell, values) in row.iter_mut().zip(spectrum[first..].chunks(width)) {
                *cell += values.iter().map(|&value| f64::from(value)).sum::<f64>() / values.len() as f64;
            }
        }
        *samples += record.counts.samples.iter().sum::<u64>();
        self.records += 1;
        self.frames += record.counts.frames;
    }

    /// The power per sample in each channel; NaN if the gate kept none.
    pub fn mean(&self, power: usize, gate: usize) -> impl Iterator<Item = f64> {
        let channels = self.config.channels();
        let samples = if self.samples[gate] == 0 { f64::NAN } else { self.samples[gate] as f64 };
        self.sums[(2 * power + gate) * channels..][..channels].iter().map(move |sum| sum / samples)
    }

    /// The system temperature in each channel, in kelvin.
    pub fn system_temperature(&self, power: usize, diode_kelvin: f64) -> impl Iterator<Item = f64> {
        self.mean(power, 0)
            .zip(self.mean(power, 1))
            .map(move |(off, on)| system_temperature(diode_kelvin, off, on))
    }

    /// The run so far, from [`Self::first_channel`] on.
    pub fn waterfall(&self) -> Waterfall {
        let per_sample = |sum: f64, samples| if samples == 0 { f64::NAN } else { sum / samples as f64 };
        let row_frames = self.records_per_row.saturating_mul(self.config.accumulate).min(self.frames);
        let rows = self.frames.checked_div(row_frames).unwrap_or(0);
        let values = self.rows[..rows as usize]
            .iter()
            .flat_map(|(row, samples)| row.iter().map(|&sum| per_sample(sum, *samples)));
        let columns = self.rows.first().map_or(0, |(row, _)| row.len());
        Waterfall { columns, frames: rows * row_frames, values: values.collect() }
    }
}

impl super::Output for Summary {
    fn write(&mut self, record: &Record<'_>) -> crate::Result<()> {
        self.add(record);
        Ok(())
    }
}
