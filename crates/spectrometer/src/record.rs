//! One integration's result.

use crate::config::Config;
use crate::error::{Result, require};
use crate::vector::vectorised;

/// What went into a record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// The record's number in the stream, from 0.
    pub index: u64,
    /// Frames summed. Only the last record of a stream can have fewer than were asked for.
    pub frames: u64,
    /// Samples that each gate kept, per polarisation.
    pub samples: [u64; 2],
    /// Heaps (or pairs) of each gate that start in the record and in which the digitiser saturated.
    pub saturated_heaps: [u64; 2],
}

/// The spectra of one integration: sums over its frames, not means.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    /// What went into it.
    pub counts: Counts,
    /// Channels in a spectrum.
    pub channels: usize,
    /// The values, by product, gate and channel.
    pub spectra: &'a [f32],
}

impl<'a> Record<'a> {
    /// One product's spectrum in one gate.
    pub fn spectrum(&self, product: usize, gate: usize) -> &'a [f32] {
        &self.spectra[(2 * product + gate) * self.channels..][..self.channels]
    }

    /// Products in the record.
    pub fn products(&self) -> usize {
        self.spectra.len() / (2 * self.channels)
    }
}

/// The scaling of power to 8 bits, in which 0 is the power expected of white noise.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Levels {
    input: f64,
    output: f64,
}

impl Levels {
    /// `input` is the standard deviation of the samples, or of each part of complex ones; `output`
    /// is the one wanted of the result.
    pub fn new(input: f64, output: f64) -> Result<Self> {
        for (name, level) in [("input_level", input), ("output_level", output)] {
            require!(level.is_finite() && level > 0.0, "{name} must be a positive number, not {level}");
        }
        Ok(Self { input, output })
    }

    /// The power expected of noise in a gate that kept `samples` samples, and the steps in a unit of power.
    fn scaling(self, config: &Config, samples: u64) -> (f64, f64) {
        let fft_length = config.fft_length;
        let frames = samples as f64 / fft_length as f64;
        let noise =
            self.input.powi(2) * if config.is_complex() { 2 * fft_length } else { fft_length + 2 } as f64;
        (frames * noise, if samples == 0 { 0.0 } else { self.output / (noise * frames.sqrt()) })
    }

    /// The conversion of the powers of a gate that kept `samples` samples.
    pub fn quantiser(self, config: &Config, samples: u64) -> impl Fn(f32) -> i8 + use<> {
        let scaling = self.scaling(config, samples);
        move |power| steps(power, scaling) as i8
    }

    /// Converts such a gate's `powers` into `levels`, and counts those that were clamped.
    pub(crate) fn quantise(self, config: &Config, samples: u64, powers: &[f32], levels: &mut Vec<i8>) -> u64 {
        let scaling = self.scaling(config, samples);
        levels.resize(powers.len(), 0);
        vectorised(
            #[inline(always)]
            || {
                let mut clamped = 0;
                for (level, &power) in levels.iter_mut().zip(powers) {
                    let steps = steps(power, scaling);
                    *level = steps as i8;
                    clamped += u64::from(f64::from(*level) != steps);
                }
                clamped
            },
        )
    }
}

#[inline(always)]
fn steps(power: f32, (expected, scale): (f64, f64)) -> f64 {
    ((f64::from(power) - expected) * scale).round_ties_even()
}
