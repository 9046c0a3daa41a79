//! Transforms too long for a core's cache: columns first and then rows, a band of them at a time.
//! Idle threads share the bands, so a few transforms keep all cores busy, and memory stays small.

use std::f64::consts::TAU;
use std::sync::Arc;

use quadriga_spectrometer_kernels::run::Run;
use rayon::prelude::*;
use rustfft::num_complex::{Complex32, Complex64};
use rustfft::{Fft, FftPlanner};

use super::scratch::{Aligned, Pool, vectorised};
use super::sums::{Integral, detect};
use super::unpack::Block;
use crate::config::Config;
use crate::plan::{LONGEST_SUM, skip};

/// Transforms up to this long are left to one thread.
const SHORT: usize = 1 << 17;
/// Columns that a thread transforms at a time.
const COLUMNS: usize = 128;
/// Points of a column whose twiddles share a factor.
const STEPS: usize = 32;
/// Points moved at a time by a transposition.
const LINE: usize = 8;

/// `exp(-2 pi i n / length)`, as the product of two table entries.
struct Roots {
    coarse: Vec<Complex64>,
    fine: Vec<Complex64>,
}

impl Roots {
    const FINE: usize = 1 << 11;

    fn new(length: usize) -> Self {
        let root = |n: usize| Complex64::cis(-TAU * n as f64 / length as f64);
        Self {
            coarse: (0..length).step_by(Self::FINE).map(root).collect(),
            fine: (0..Self::FINE).map(root).collect(),
        }
    }

    #[inline(always)]
    fn get(&self, n: usize) -> Complex32 {
        let root = self.coarse[n / Self::FINE] * self.fine[n % Self::FINE];
        Complex32::new(root.re as f32, root.im as f32)
    }
}

/// The memory of one transform.
struct Matrix {
    /// For each polarisation, bands of [`COLUMNS`] transformed columns, each stored row by row.
    bands: Vec<Aligned<Complex32>>,
    sums: Aligned<f32>,
}

pub(super) struct Long {
    config: Config,
    /// Of a column, and of a row.
    ffts: [Arc<dyn Fft<f32>>; 2],
    roots: Roots,
    matrices: Pool<Matrix>,
    /// Room for a band, and for the FFT's own use.
    scratch: Pool<[Aligned<Complex32>; 2]>,
}

impl Long {
    /// None if the length is short, or has no factor that suits the columns. Rows are of even length.
    pub fn new(config: Config) -> Option<Self> {
        let length = config.fft_length;
        let divides = |&height: &usize| length > SHORT && length.is_multiple_of(2 * height);
        let height = (STEPS..=length.isqrt() / 4).rfind(divides)?;
        let mut planner = FftPlanner::new();
        let ffts = [height, length / height].map(|len| planner.plan_fft_forward(len));
        Some(Self { config, ffts, roots: Roots::new(length), matrices: Pool::new(), scratch: Pool::new() })
    }

    pub fn integrate(&self, block: &Block<'_>, runs: &[Run], advance: u32) -> Integral {
        let length = self.config.fft_length;
        let make = || Matrix {
            bands: (0..=u8::from(self.config.is_stokes())).map(|_| Aligned::zeros(length)).collect(),
            sums: Aligned::zeros(length * self.config.planes()),
        };
        let transforms = runs.iter().flat_map(|&run| (0..run.count).map(move |i| skip(run, i, advance)));
        self.matrices.with(make, |Matrix { bands, sums }| {
            let mut integral = Integral::default();
            for transforms in Vec::from_iter(transforms).chunks(LONGEST_SUM as usize) {
                for (i, run) in transforms.iter().enumerate() {
                    for (polarisation, bands) in (run.polarisation()..).zip(bands.iter_mut()) {
                        integral.sample_sums[polarisation as usize] +=
                            self.columns(block, run, polarisation, bands);
                    }
                    self.rows(bands, sums, i == 0);
                }
                integral.add(&self.config, sums, self.ffts[0].len());
            }
            integral
        })
    }

    fn with_scratch<R>(&self, task: impl FnOnce(&mut [Complex32], &mut [Complex32]) -> R) -> R {
        let [column, row] = &self.ffts;
        let band = (COLUMNS * (column.len() + LINE)).max(2 * row.len());
        let make = || {
            [band, column.get_inplace_scratch_len().max(row.get_inplace_scratch_len())].map(Aligned::zeros)
        };
        self.scratch.with(make, |[band, fft]| task(band, fft))
    }

    /// Transforms and turns the columns, and returns the sum of the kept samples.
    fn columns(&self, block: &Block<'_>, run: &Run, polarisation: u32, bands: &mut [Complex32]) -> i64 {
        let [height, width] = [0, 1].map(|i| self.ffts[i].len());
        // Columns a power of two apart would compete for the same cache sets.
        let pitch = height + LINE;
        let band = |(band, out): (usize, &mut [Complex32])| {
            let (first, count) = (band * COLUMNS, out.len() / height);
            self.with_scratch(|columns, fft| {
                vectorised(
                    #[inline(always)]
                    || {
                        let columns = &mut columns[..count * pitch];
                        let mut lines = [[[0.0; COLUMNS]; 2]; LINE];
                        let mut sum = 0;
                        for top in (0..height).step_by(LINE) {
                            for (row, parts) in (top..height).zip(&mut lines) {
                                for (part, values) in parts.iter_mut().enumerate() {
                                    let ahead = (row + LINE).min(height - 1) * width + first;
                                    block.prefetch(polarisation, run.starts[part] + ahead as u32, count);
                                    let values = &mut values[..count];
                                    sum += i64::from(block.read(
                                        run,
                                        polarisation,
                                        part,
                                        row * width + first,
                                        values,
                                    ));
                                }
                            }
                            for (column, points) in (0..COLUMNS).zip(columns.chunks_exact_mut(pitch)) {
                                for (point, [re, im]) in points[top..top + LINE].iter_mut().zip(&lines) {
                                    *point = Complex32::new(re[column], im[column]);
                                }
                            }
                        }
                        for (column, points) in (first..).zip(columns.chunks_exact_mut(pitch)) {
                            self.ffts[0].process_with_scratch(&mut points[..height], fft);
                            self.turn(column, &mut points[..height]);
                        }
                        for (row, out) in out.chunks_exact_mut(count).enumerate() {
                            for (point, column) in out.iter_mut().zip(columns.chunks_exact(pitch)) {
                                *point = column[row];
                            }
                        }
                        sum
                    },
                )
            })
        };
        bands.par_chunks_mut(COLUMNS * height).enumerate().map(band).sum()
    }

    #[inline(always)]
    fn turn(&self, column: usize, points: &mut [Complex32]) {
        let steps: [Complex32; STEPS] = std::array::from_fn(|row| self.roots.get(column * row));
        for (i, points) in points.chunks_mut(STEPS).enumerate() {
            let first = self.roots.get(column * i * STEPS);
            for (point, step) in points.iter_mut().zip(&steps) {
                *point *= first * step;
            }
        }
    }

    /// Transforms the rows and adds their squares to `sums`, which start from zero if `fresh`.
    fn rows(&self, bands: &[Aligned<Complex32>], sums: &mut [f32], fresh: bool) {
        let [height, width] = [0, 1].map(|i| self.ffts[i].len());
        sums.par_chunks_mut(sums.len() / height).enumerate().for_each(|(row, sums)| {
            self.with_scratch(|rows, fft| {
                for (bands, points) in bands.iter().zip(rows.chunks_exact_mut(width)) {
                    for (band, points) in bands.chunks(COLUMNS * height).zip(points.chunks_mut(COLUMNS)) {
                        points.copy_from_slice(&band[row * points.len()..][..points.len()]);
                    }
                    self.ffts[1].process_with_scratch(points, fft);
                }
                if fresh {
                    sums.fill(0.0);
                }
                vectorised(
                    #[inline(always)]
                    || detect(rows, (bands.len() == 2).then(|| &rows[width..]), sums),
                );
            });
        });
    }
}
