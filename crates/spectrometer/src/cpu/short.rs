//! Transforms that fit a core's cache: each thread does whole ones.

use std::sync::Arc;

use rustfft::num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

use super::scratch::{Aligned, Pool};
use super::sums::{Integral, detect};
use super::unpack::{Block, PIECE};
use crate::config::Config;
use crate::plan::{LONGEST_SUM, Portions};
use crate::vector::vectorised;

/// Samples between those being read and those being prefetched.
const AHEAD: usize = 4 * PIECE;

struct Scratch {
    /// Real and imaginary parts, as they are unpacked.
    parts: [Aligned<f32>; 2],
    /// One for each polarisation of a transform.
    points: Vec<Aligned<Complex32>>,
    fft: Aligned<Complex32>,
    sums: Aligned<f32>,
}

pub(super) struct Short {
    config: Config,
    unit: usize,
    fft: Arc<dyn Fft<f32>>,
    scratch: Pool<Box<Scratch>>,
}

impl Short {
    pub fn new(config: Config, unit: usize) -> Self {
        let fft = FftPlanner::new().plan_fft_forward(config.fft_length);
        Self { config, unit, fft, scratch: Pool::new(20 * unit * config.planes()) }
    }

    /// Adds transforms to `integral`, and returns the sum of each polarisation's kept samples.
    pub fn integrate(
        &self,
        block: &Block<'_>,
        mut portions: Portions<'_>,
        integral: &mut Integral,
    ) -> [i64; 2] {
        let make = || {
            Box::new(Scratch {
                parts: [PIECE; 2].map(Aligned::zeros),
                points: (0..=u8::from(self.config.is_stokes())).map(|_| Aligned::zeros(self.unit)).collect(),
                fft: Aligned::zeros(self.fft.get_inplace_scratch_len()),
                sums: Aligned::zeros(self.config.fft_length * self.config.planes()),
            })
        };
        self.scratch.with(make, |scratch| {
            vectorised(
                #[inline(always)]
                || self.integrate_in(block, &mut portions, integral, scratch),
            )
        })
    }

    #[inline(always)]
    fn integrate_in(
        &self,
        block: &Block<'_>,
        portions: &mut Portions<'_>,
        integral: &mut Integral,
        Scratch { parts: [re, im], points, fft, sums }: &mut Scratch,
    ) -> [i64; 2] {
        let (mut parts, sums) = ([&mut **re, &mut **im], &mut **sums);
        let (mut sample_sums, mut summed) = ([0; 2], 0);
        sums.fill(0.0);
        for run in portions {
            for (polarisation, points) in (run.polarisation()..).zip(points.iter_mut()) {
                for (offset, points) in (0..).step_by(PIECE).zip(points.chunks_mut(PIECE)) {
                    for (part, values) in parts.iter_mut().enumerate() {
                        block.prefetch(
                            polarisation,
                            run.starts[part] + (offset + AHEAD) as u32,
                            points.len(),
                        );
                        let sum =
                            block.read(&run, polarisation, part, offset, 0.0, &mut values[..points.len()]);
                        sample_sums[polarisation as usize] += i64::from(sum);
                    }
                    for ((point, &re), &im) in points.iter_mut().zip(&*parts[0]).zip(&*parts[1]) {
                        *point = Complex32 { re, im };
                    }
                }
                self.fft.process_with_scratch(points, fft);
            }
            let (x, y) = (&*points[0], points.get(1).map(|y| &**y));
            for frame in (0..self.unit).step_by(self.config.fft_length) {
                if summed == LONGEST_SUM {
                    integral.add(&self.config, sums, 1);
                    sums.fill(0.0);
                    summed = 0;
                }
                summed += 1;
                detect(&x[frame..], y.map(|y| &y[frame..]), sums);
            }
        }
        integral.add(&self.config, sums, 1);
        sample_sums
    }
}
