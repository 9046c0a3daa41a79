//! Transforms that fit a core's cache: each thread does whole ones.

use std::sync::{Arc, Mutex};

use quadriga_spectrometer_kernels::run::Run;
use rustfft::num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

use super::sums::{Integral, detect};
use super::unpack::{Block, PIECE};
use crate::config::Config;
use crate::plan::{LONGEST_SUM, Portions, skip};

/// Points in a thread's portion. It does not depend on the number of threads, so nor does the result.
const PORTION_POINTS: usize = 1 << 19;

struct Scratch {
    samples: Vec<Complex32>,
    /// One for each polarisation of a transform.
    spectra: Vec<Vec<Complex32>>,
    fft: Vec<Complex32>,
    sums: Vec<f32>,
}

pub(super) struct Short {
    config: Config,
    unit: usize,
    fft: Arc<dyn Fft<f32>>,
    idle: Mutex<Vec<Scratch>>,
}

impl Short {
    pub fn new(config: Config, unit: usize) -> Self {
        Self {
            config,
            unit,
            fft: FftPlanner::new().plan_fft_forward(config.fft_length),
            idle: Mutex::default(),
        }
    }

    pub fn integrate(&self, block: &Block<'_>, mut portions: Portions<'_>, advance: u32) -> Integral {
        let most = (PORTION_POINTS / self.unit).max(4);
        let mut tasks = Vec::new();
        while portions.left > 0 {
            portions.take(most as u32, tasks.push_mut(Vec::new()));
        }
        self.tree(block, &tasks, advance)
    }

    fn tree(&self, block: &Block<'_>, tasks: &[Vec<Run>], advance: u32) -> Integral {
        match tasks {
            [] => Integral::default(),
            [runs] => {
                let idle = || self.idle.lock().expect("nothing panics while it holds the lock");
                let spare = idle().pop();
                let mut scratch = spare.unwrap_or_else(|| self.scratch());
                let integral = pulp::Arch::new().dispatch(
                    #[inline(always)]
                    || self.portion(block, runs, advance, &mut scratch),
                );
                idle().push(scratch);
                integral
            }
            _ => {
                let (front, back) = tasks.split_at(tasks.len() / 2);
                let (front, back) =
                    rayon::join(|| self.tree(block, front, advance), || self.tree(block, back, advance));
                front.merge(back)
            }
        }
    }

    fn scratch(&self) -> Scratch {
        let zeros = |len| vec![Complex32::ZERO; len];
        Scratch {
            samples: zeros(self.unit),
            spectra: vec![zeros(self.unit); 1 + usize::from(self.config.is_stokes())],
            fft: zeros(self.fft.get_outofplace_scratch_len()),
            sums: vec![0.0; self.config.fft_length * self.config.planes()],
        }
    }

    #[inline(always)]
    fn portion(&self, block: &Block<'_>, runs: &[Run], advance: u32, scratch: &mut Scratch) -> Integral {
        let Scratch { samples, spectra, fft, sums } = scratch;
        let length = self.config.fft_length;
        let mut integral = Integral::default();
        let mut parts = [[0.0; PIECE]; 2];
        let mut summed = 0;
        sums.fill(0.0);
        for run in runs {
            for transform in 0..run.count {
                let run = skip(*run, transform, advance);
                for (polarisation, spectrum) in (run.polarisation()..).zip(spectra.iter_mut()) {
                    for (piece, samples) in samples.chunks_mut(PIECE).enumerate() {
                        for (part, values) in parts.iter_mut().enumerate() {
                            let sum = block.read(
                                &run,
                                polarisation,
                                part,
                                piece * PIECE,
                                &mut values[..samples.len()],
                            );
                            integral.sample_sums[polarisation as usize] += i64::from(sum);
                        }
                        for ((sample, &re), &im) in samples.iter_mut().zip(&parts[0]).zip(&parts[1]) {
                            *sample = Complex32 { re, im };
                        }
                    }
                    self.fft.process_outofplace_with_scratch(samples, spectrum, fft);
                }
                for frame in (0..self.unit).step_by(length) {
                    if summed == LONGEST_SUM {
                        integral.add(&self.config, sums, 1);
                        sums.fill(0.0);
                        summed = 0;
                    }
                    summed += 1;
                    detect(&spectra[0][frame..], spectra.get(1).map(|y| &y[frame..]), sums);
                }
            }
        }
        integral.add(&self.config, sums, 1);
        integral
    }
}
