//! Transforms too long for a core's cache: all threads share each one, columns first and then rows.
//! Memory is then that of one transform, however many threads there are.

use std::f64::consts::TAU;
use std::sync::Arc;

use quadriga_spectrometer_kernels::run::Run;
use rayon::prelude::*;
use rustfft::num_complex::{Complex32, Complex64};
use rustfft::{Fft, FftPlanner};

use super::sums::{Integral, detect};
use super::unpack::Block;
use crate::config::Config;
use crate::plan::{LONGEST_SUM, Portions};

/// Transforms up to this long are left to one thread.
const SHORT: usize = 1 << 18;
/// Columns that a thread transforms at a time.
const COLUMNS: usize = 64;
/// Rows that a thread transforms at a time: two cache lines of each column.
const ROWS: usize = 16;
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

struct Passes {
    /// Of a column, and of a row.
    ffts: [Arc<dyn Fft<f32>>; 2],
    roots: Roots,
}

pub(super) struct Long {
    config: Config,
    passes: Passes,
    /// For each polarisation of a transform, its transformed columns.
    columns: Vec<Vec<Complex32>>,
    sums: Vec<f32>,
}

impl Long {
    /// None if the length is short, or has no even row length near its square root.
    pub fn new(config: Config) -> Option<Self> {
        let length = config.fft_length;
        let rows = (2 * ROWS..=length.isqrt() / 2)
            .rfind(|&rows| length > SHORT && length.is_multiple_of(2 * rows))?;
        let mut planner = FftPlanner::new();
        let ffts = [rows, length / rows].map(|len| planner.plan_fft_forward(len));
        let columns = (0..=usize::from(config.is_stokes())).map(|_| bytemuck::zeroed_vec(length)).collect();
        let sums = vec![0.0; length * config.planes()];
        Some(Self { config, passes: Passes { ffts, roots: Roots::new(length) }, columns, sums })
    }

    pub fn integrate(&mut self, block: &Block<'_>, mut portions: Portions<'_>) -> Integral {
        let Self { config, passes, columns, sums } = self;
        let rows = passes.ffts[0].len();
        let (mut integral, mut run) = (Integral::default(), Vec::new());
        while portions.left > 0 {
            for transform in 0..portions.left.min(LONGEST_SUM) {
                run.clear();
                portions.take(1, &mut run);
                for (polarisation, columns) in (run[0].polarisation()..).zip(columns.iter_mut()) {
                    integral.sample_sums[polarisation as usize] +=
                        passes.columns(block, &run[0], polarisation, columns);
                }
                passes.rows(columns, sums, transform == 0);
            }
            integral.add(config, sums, rows);
        }
        integral
    }
}

impl Passes {
    /// Transforms and turns the columns, and returns the sum of the kept samples.
    fn columns(&self, block: &Block<'_>, run: &Run, polarisation: u32, out: &mut [Complex32]) -> i64 {
        let [height, width] = [0, 1].map(|i| self.ffts[i].len());
        let band = |scratch: &mut Vec<Complex32>, (band, out): (usize, &mut [Complex32])| {
            pulp::Arch::new().dispatch(
                #[inline(always)]
                || {
                    let (first, count) = (band * COLUMNS, out.len() / height);
                    let mut lines = [[[0.0; COLUMNS]; 2]; LINE];
                    let mut sum = 0;
                    for top in (0..height).step_by(LINE) {
                        let lines = &mut lines[..LINE.min(height - top)];
                        for (row, parts) in (top..).zip(lines.iter_mut()) {
                            for (part, values) in parts.iter_mut().enumerate() {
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
                        for (column, out) in (0..COLUMNS).zip(out.chunks_exact_mut(height)) {
                            for (point, [re, im]) in out[top..].iter_mut().zip(lines.iter()) {
                                *point = Complex32::new(re[column], im[column]);
                            }
                        }
                    }
                    for (column, points) in (first..).zip(out.chunks_exact_mut(height)) {
                        self.ffts[0].process_with_scratch(points, scratch);
                        self.turn(column, points);
                    }
                    sum
                },
            )
        };
        let scratch = || vec![Complex32::ZERO; self.ffts[0].get_inplace_scratch_len()];
        out.par_chunks_mut(COLUMNS * height).enumerate().map_init(scratch, band).sum()
    }

    #[inline(always)]
    fn turn(&self, column: usize, points: &mut [Complex32]) {
        const STEPS: usize = 2 * ROWS;
        let steps: [Complex32; STEPS] = std::array::from_fn(|row| self.roots.get(column * row));
        for (i, points) in points.chunks_mut(STEPS).enumerate() {
            let first = self.roots.get(column * i * STEPS);
            for (point, step) in points.iter_mut().zip(steps) {
                *point *= first * step;
            }
        }
    }

    /// Transforms the rows and adds their squares to `sums`, which start from zero if `fresh`.
    fn rows(&self, columns: &[Vec<Complex32>], sums: &mut [f32], fresh: bool) {
        let [height, width] = [0, 1].map(|i| self.ffts[i].len());
        // Rows a power of two apart would compete for the same cache sets.
        let pitch = width + LINE;
        let row_sums = sums.len() / height;
        let scratch = || {
            let rows = columns.iter().map(|_| bytemuck::zeroed_vec::<Complex32>(ROWS * pitch));
            (rows.collect::<Vec<_>>(), vec![Complex32::ZERO; self.ffts[1].get_inplace_scratch_len()])
        };
        let bands = sums.par_chunks_mut(ROWS * row_sums).enumerate();
        let share = bands.len().div_ceil(4 * rayon::current_num_threads());
        bands.with_min_len(share).for_each_init(scratch, |(rows, scratch), (band, sums)| {
            let count = sums.len() / row_sums;
            for (columns, rows) in columns.iter().zip(rows.iter_mut()) {
                for (column, points) in columns.chunks_exact(height).enumerate() {
                    for (row, &point) in points[band * ROWS..][..count].iter().enumerate() {
                        rows[row * pitch + column] = point;
                    }
                }
            }
            for (row, sums) in sums.chunks_exact_mut(row_sums).enumerate() {
                for rows in rows.iter_mut() {
                    self.ffts[1].process_with_scratch(&mut rows[row * pitch..][..width], scratch);
                }
                if fresh {
                    sums.fill(0.0);
                }
                pulp::Arch::new().dispatch(
                    #[inline(always)]
                    || detect(&rows[0][row * pitch..], rows.get(1).map(|y| &y[row * pitch..]), sums),
                );
            }
        });
    }
}
