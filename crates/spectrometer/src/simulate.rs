//! A gated test stream: noise, tones, a switching diode and lost heaps.

use std::f64::consts::TAU;
use std::io::Write;
use std::path::Path;

use num_complex::Complex64;
use quadriga_common::{FileError, OutputFile, Progress};
use rayon::prelude::*;
use simt::rng::{normal_pair, philox};

use crate::config::{Config, Heaps, Layout};
use crate::error::{Result, check_memory, require};
use crate::input::Header;
use crate::vector::vectorised;

/// Samples that are made at a time.
const PIECE: usize = 256;

/// A sine wave in every polarisation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tone {
    /// Its frequency, from 0 to half the sampling rate.
    pub mhz: f64,
    /// Its amplitude, in units of the noise's standard deviation.
    pub amplitude: f64,
}

/// A digitiser that samples from 0 Hz up, with one side-channel word whose lowest bit is the gate.
#[derive(Clone, Debug, PartialEq)]
pub struct Simulation {
    /// Bits in a sample.
    pub bits: u32,
    /// 1 or 2. Their noise is independent.
    pub polarisations: usize,
    /// Samples in a heap.
    pub heap_samples: usize,
    /// Samples of each polarisation in a block.
    pub block_samples: usize,
    /// Samples a second, in millions.
    pub sample_rate_mhz: f64,
    /// The standard deviation of the noise with the diode off, as a share of the largest sample.
    pub noise: f64,
    /// The diode's power as a share of that noise's: its temperature over the system's.
    pub diode_power: f64,
    /// Cycles of the diode a second. It is off for the first half of each, and switches between heaps.
    pub diode_hz: f64,
    /// Sine waves.
    pub tones: Vec<Tone>,
    /// The chance that a heap is lost.
    pub lost: f64,
    /// Fixes the noise and the losses.
    pub seed: u64,
}

impl Default for Simulation {
    fn default() -> Self {
        Self {
            bits: 8,
            polarisations: 1,
            heap_samples: 4096,
            block_samples: 1 << 22,
            sample_rate_mhz: 3200.0,
            noise: 0.125,
            diode_power: 0.2,
            diode_hz: 5000.0,
            tones: vec![Tone { mhz: 400.0, amplitude: 0.2 }, Tone { mhz: 1_420.405_752, amplitude: 0.1 }],
            lost: 0.001,
            seed: 0,
        }
    }
}

impl Simulation {
    fn heaps(&self) -> Heaps {
        let heaps = (self.block_samples / self.heap_samples.max(1)).saturating_mul(self.polarisations);
        Heaps::new(heaps, self.heap_samples.saturating_mul(self.bits as usize) / 8)
    }

    /// The settings for power spectra of this stream.
    pub fn config(&self, fft_length: usize, accumulate: u64) -> Config {
        let Self { bits, polarisations, .. } = *self;
        Config { bits, polarisations, ..Config::new(Layout::Gated(self.heaps()), fft_length, accumulate) }
    }

    /// Checks that such a stream can exist.
    pub fn check(&self) -> Result<()> {
        let Self { heap_samples, block_samples, sample_rate_mhz, lost, .. } = *self;
        require!(
            heap_samples > 0 && heap_samples.is_multiple_of(4),
            "a heap must hold a multiple of 4 samples, not {heap_samples}"
        );
        require!(
            block_samples > 0 && block_samples.is_multiple_of(heap_samples),
            "a block of {block_samples} samples is not a whole number of heaps of {heap_samples}"
        );
        self.config(2, 1).check()?;
        require!(
            sample_rate_mhz.is_finite() && sample_rate_mhz > 0.0,
            "the sampling rate must be a positive number, not {sample_rate_mhz}"
        );
        let amplitudes = self.tones.iter().map(|tone| ("a tone's amplitude", tone.amplitude));
        let levels = [
            ("the noise", self.noise),
            ("the diode's power", self.diode_power),
            ("the diode's frequency", self.diode_hz),
        ];
        for (name, value) in amplitudes.chain(levels) {
            require!(value.is_finite() && value >= 0.0, "{name} must be a number from 0 up, not {value}");
        }
        require!((0.0..=1.0).contains(&lost), "the share of lost heaps must be from 0 to 1, not {lost}");
        for Tone { mhz, .. } in &self.tones {
            let top = sample_rate_mhz / 2.0;
            require!((0.0..=top).contains(mhz), "a tone at {mhz} MHz is outside the band, 0 to {top} MHz");
        }
        Ok(())
    }

    /// The stream's header, which states its whole layout.
    pub fn header(&self) -> Header {
        let (rate, heaps) = (self.sample_rate_mhz, self.heaps());
        let fixed = [
            ("HEADER", "DADA"),
            ("HDR_VERSION", "1.0"),
            ("HDR_SIZE", "4096"),
            ("DADA_VERSION", "1.0"),
            ("TELESCOPE", "simulated"),
            ("INSTRUMENT", "quadriga"),
            ("SOURCE", "simulated"),
            ("UTC_START", "2020-01-01-00:00:00"),
            ("MJD_START", "58849.0"),
            ("OBS_OFFSET", "0"),
            ("NDIM", "1"),
            ("NCHAN", "1"),
        ];
        let mut keys = fixed.map(|(key, value)| (key, value.to_owned())).to_vec();
        keys.extend([
            ("NBIT", self.bits.to_string()),
            ("NPOL", self.polarisations.to_string()),
            ("FREQ", (rate / 4.0).to_string()),
            ("BW", (rate / 2.0).to_string()),
            ("TSAMP", rate.recip().to_string()),
            ("HEAP_SIZE", heaps.heap_bytes.to_string()),
            ("BLOCK_BYTES", heaps.block_bytes.to_string()),
        ]);
        Header::from_keys("the simulation", &keys)
    }

    /// Block `index` of the stream.
    pub fn block(&self, index: u64) -> Result<Vec<u8>> {
        self.check()?;
        let heaps = self.heaps();
        check_memory("a block", heaps.block_bytes)?;
        let mut block = vec![0; heaps.block_bytes];
        let (payloads, words) = block.split_at_mut(heaps.side_channel_offset());
        let first = index.wrapping_mul(heaps.count() as u64);
        let turns = |tone: &Tone| {
            let step = TAU * tone.mhz / self.sample_rate_mhz;
            (0..PIECE).map(|time| Complex64::cis(step * time as f64)).collect()
        };
        let turns: Vec<_> = self.tones.iter().map(turns).collect();
        let each = payloads.par_chunks_mut(heaps.heap_bytes).zip(words.par_chunks_mut(8)).enumerate();
        each.for_each(|(heap, (payload, word))| {
            let state = vectorised(
                #[inline(always)]
                || self.heap(first.wrapping_add(heap as u64), &turns, payload),
            );
            word.copy_from_slice(&state.to_le_bytes());
        });
        Ok(block)
    }

    /// Fills a heap, and gives its side-channel word. `turns` has each tone's phases along a piece.
    #[inline(always)]
    fn heap(&self, heap: u64, turns: &[Vec<Complex64>], payload: &mut [u8]) -> u64 {
        let (seed, low, high) = (self.seed, heap as u32, (heap >> 32) as u32);
        if f64::from(philox(seed, [low, high, 0, 1])[0]) < self.lost * 2f64.powi(32) {
            payload.fill(0x55);
            return u64::MAX;
        }
        let start = (heap / self.polarisations as u64 * self.heap_samples as u64) as f64;
        let gate = (2.0 * start * self.diode_hz / (1e6 * self.sample_rate_mhz)) as u64 % 2;
        let top = (1 << (self.bits - 1)) as f32;
        let noise = self.noise * f64::from(top);
        let deviation = (noise * (1.0 + gate as f64 * self.diode_power).sqrt()) as f32;
        let (mut values, mut saturated) = ([0.0; PIECE], false);
        for (piece, bytes) in payload.chunks_mut(PIECE * self.bits as usize / 8).enumerate() {
            let values = &mut values[..8 * bytes.len() / self.bits as usize];
            for (i, values) in values.as_chunks_mut().0.iter_mut().enumerate() {
                let [a, b, c, d] = philox(seed, [low, high, (piece * PIECE / 4 + i) as u32, 0]);
                let ((w, x), (y, z)) = (normal_pair(a, b), normal_pair(c, d));
                *values = [deviation * w, deviation * x, deviation * y, deviation * z];
            }
            for (tone, turns) in self.tones.iter().zip(turns) {
                let phase = (start + (piece * PIECE) as f64) * (tone.mhz / self.sample_rate_mhz);
                let first = Complex64::from_polar(tone.amplitude * noise, TAU * phase.fract());
                for (value, turn) in values.iter_mut().zip(turns) {
                    *value += (first * turn).re as f32;
                }
            }
            for value in values.iter_mut() {
                let rounded = value.round_ties_even();
                *value = rounded.max(-top).min(top - 1.0);
                saturated |= *value != rounded;
            }
            match self.bits {
                8 => pack::<4>(values, bytes),
                10 => pack::<5>(values, bytes),
                _ => pack::<6>(values, bytes),
            }
        }
        gate | u64::from(saturated) << 1
    }

    /// Writes a DADA file of `blocks` blocks, whole or not at all.
    pub fn write(&self, path: &Path, blocks: u64, progress: Progress<'_>) -> Result<()> {
        self.check()?;
        let mut file = OutputFile::create(path)?;
        file.write_all(&self.header().to_bytes()).map_err(FileError::writing(path))?;
        for index in 0..blocks {
            progress.report("blocks", index, blocks)?;
            file.write_all(&self.block(index)?).map_err(FileError::writing(path))?;
        }
        Ok(file.finish()?)
    }
}

/// Puts every four samples, which are whole numbers, in `BYTES` bytes.
#[inline(always)]
fn pack<const BYTES: usize>(samples: &[f32], bytes: &mut [u8]) {
    // Adding this leaves the two's complement in the low bits, where a cast would check the range.
    const SHIFT: f32 = (3 << 22) as f32;
    let bits = 2 * BYTES;
    for (samples, bytes) in samples.as_chunks::<4>().0.iter().zip(bytes.as_chunks_mut::<BYTES>().0) {
        let append =
            |packed, sample: &f32| packed << bits | u64::from((sample + SHIFT).to_bits()) & ((1 << bits) - 1);
        bytes.copy_from_slice(&samples.iter().fold(0u64, append).to_be_bytes()[8 - BYTES..]);
    }
}
