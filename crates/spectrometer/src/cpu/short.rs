//! Transforms that fit a core's cache: each thread does whole ones.

use std::sync::Arc;

use quadriga_spectrometer_kernels::run::Run;
use rustfft::num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

use super::scratch::{Aligned, Pool, vectorised};
use super::sums::{Integral, detect};
use super::unpack::{Block, PIECE};
use crate::config::Config;
use crate::plan::{LONGEST_SUM, skip};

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
    scratch: Pool<Scratch>,
}

impl Short {
    pub fn new(config: Config, unit: usize) -> Self {
        Self {
            config,
            unit,
            fft: FftPlanner::new().plan_fft_forward(config.fft_length),
            scratch: Pool::new(),
        }
    }

    pub fn integrate(&self, block: &Block<'_>, runs: &[Run], advance: u32) -> Integral {
        let make = || Scratch {
            parts: [PIECE; 2].map(Aligned::zeros),
            points: (0..=u8::from(self.config.is_stokes())).map(|_| Aligned::zeros(self.unit)).collect(),
            fft: Aligned::zeros(self.fft.get_inplace_scratch_len()),
            sums: Aligned::zeros(self.config.fft_length * self.config.planes()),
        };
        self.scratch.with(make, |scratch| {
            vectorised(
                #[inline(always)]
                || self.integrate_in(block, runs, advance, scratch),
            )
        })
    }

    #[inline(always)]
    fn integrate_in(&self, block: &Block<'_>, runs: &[Run], advance: u32, scratch: &mut Scratch) -> Integral {
        let Scratch { parts, points, fft, sums } = scratch;
        let mut integral = Integral::default();
        let mut summed = 0;
        sums.fill(0.0);
        for run in runs {
            for transform in 0..run.count {
                let run = skip(*run, transform, advance);
                for (polarisation, points) in (run.polarisation()..).zip(points.iter_mut()) {
                    for (piece, points) in points.chunks_mut(PIECE).enumerate() {
                        for (part, values) in parts.iter_mut().enumerate() {
                            block.prefetch(
                                polarisation,
                                run.starts[part] + (piece * PIECE + AHEAD) as u32,
                                points.len(),
                            );
                            let sum = block.read(
                                &run,
                                polarisation,
                                part,
                                piece * PIECE,
                                &mut values[..points.len()],
                            );
                            integral.sample_sums[polarisation as usize] += i64::from(sum);
                        }
                        for ((point, &re), &im) in points.iter_mut().zip(&*parts[0]).zip(&*parts[1]) {
                            *point = Complex32 { re, im };
                        }
                    }
                    self.fft.process_with_scratch(points, fft);
                }
                for frame in (0..self.unit).step_by(self.config.fft_length) {
                    if summed == LONGEST_SUM {
                        integral.add(&self.config, sums, 1);
                        sums.fill(0.0);
                        summed = 0;
                    }
                    summed += 1;
                    detect(&points[0][frame..], points.get(1).map(|y| &y[frame..]), sums);
                }
            }
        }
        integral.add(&self.config, sums, 1);
        integral
    }
}
