//! Keeping the constants in a long frame, its offset and its fill, from spoiling channels.
//!
//! Noise grows with the square root of a frame's length, but an error that repeats in every sample
//! grows with the length itself.

use quadriga_spectrometer_kernels::run::Run;

use super::unpack::Block;

/// Samples that are looked at together, and how many such pieces there are for each that is.
const PIECE: usize = 256;
const SPARSENESS: usize = 64;
/// A centre is a multiple of one over this, so that it is taken from samples without rounding.
const STEPS: f64 = 256.0;

/// How one part of a transform is read.
#[derive(Clone, Copy)]
pub(super) struct Centring {
    /// About the mean. It is taken from every sample, and the caller gives it back to bin 0.
    pub centre: f32,
    /// What the fill then reads as, and the width of its dither, if it needs one.
    dither: Option<(f32, f32)>,
}

impl Centring {
    pub fn new(block: &Block<'_>, run: &Run, polarisation: u32, part: usize, length: usize) -> Self {
        let (mut values, mut sum, mut squares) = ([0.0; PIECE], 0.0, 0.0);
        let pieces = length / (SPARSENESS * PIECE);
        for piece in 0..pieces {
            // Staggered, lest a tone be caught at one phase.
            let offset = (piece * SPARSENESS + piece % SPARSENESS) * PIECE;
            block.read(run, polarisation, part, offset, 0.0, &mut values);
            for value in values.map(f64::from) {
                (sum, squares) = (sum + value, squares + value * value);
            }
        }
        let [mean, mean_square] = [sum, squares].map(|total| total / (pieces.max(1) * PIECE) as f64);
        let centre = (mean * STEPS).round() / STEPS;
        let fill = block.fills[polarisation as usize][run.gate() as usize] - centre;
        // The last bit of the sum of a few samples.
        let deviation = (mean_square - mean * mean).sqrt() as u32;
        let width = deviation.next_power_of_two() as f32 * 4.0 * f32::EPSILON;
        let is_rounded = run.has(Run::MIXED[part]) && (fill * STEPS).fract() != 0.0;
        Self { centre: centre as f32, dither: is_rounded.then_some((fill as f32, width)) }
    }

    /// Varies the last bits of the fills among `values`, which start at time `first`. Added to
    /// samples, they would otherwise all be rounded the same way.
    #[inline(always)]
    pub fn dither(&self, first: u32, values: &mut [f32]) {
        let Some((fill, width)) = self.dither else { return };
        for (i, value) in values.iter_mut().enumerate() {
            let mix = |word: u32| (word ^ word >> 15).wrapping_mul(0x9e37_79b1);
            let random = mix(mix(mix(first.wrapping_add(i as u32)))) as i32 as f32 / 2f32.powi(32);
            *value += if *value == fill { random * width } else { 0.0 };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dithered_fill_survives_rounding_on_average() {
        let (fill, sample) = (0.012_345_6, 40.0f32);
        let mut values = vec![fill; 1 << 16];
        values[0] = sample;
        Centring { centre: 0.0, dither: Some((fill, 128.0 * f32::EPSILON)) }.dither(7, &mut values);
        let error = |value: f32| f64::from(sample + value) - f64::from(sample) - f64::from(fill);
        let bias = values[1..].iter().map(|&value| error(value)).sum::<f64>() / values.len() as f64;
        assert!(values[0] == sample && bias.abs() < 0.1 * error(fill).abs(), "{bias}");
    }
}
