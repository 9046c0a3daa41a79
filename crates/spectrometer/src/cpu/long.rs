//! Transforms too long for a core's cache: columns first and then rows, a band of them at a time.
//! Idle threads share the bands, so a few transforms keep all cores busy, and memory stays small.

use std::sync::Arc;

use quadriga_spectrometer_kernels::run::Run;
use rayon::prelude::*;
use rustfft::num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

use super::centre::Centring;
use super::columns::{COLUMNS, ColumnFft, Line, roots};
use super::scratch::{Aligned, Pool};
use super::sums::{Integral, SHARE, detect};
use super::unpack::Block;
use crate::config::Config;
use crate::plan::{LONGEST_SUM, Portions};
use crate::vector::{prefetch, vectorised};

/// Rows between the one being read and the one being prefetched.
const AHEAD: usize = 8;

/// One polarisation of a transform whose columns are done.
struct Matrix {
    /// Bands of [`COLUMNS`] columns, each stored row by row. The last is padded with zeros.
    bands: Aligned<Line>,
    /// What was taken from every sample.
    centre: Complex32,
}

pub(super) struct Long {
    config: Config,
    columns: ColumnFft,
    rows: Arc<dyn Fft<f32>>,
    /// A point's twiddle is the product of two: by row and place in its band, and by row and band.
    within_bands: Aligned<Line>,
    of_bands: Vec<Complex32>,
    /// One for each polarisation of a transform, and the sums.
    matrices: Pool<(Vec<Matrix>, Aligned<f32>)>,
    /// Room for a row of each, and for the FFT's own use.
    scratch: Pool<[Aligned<Complex32>; 2]>,
}

impl Long {
    pub fn new(config: Config) -> Self {
        let length = config.fft_length;
        // Rows are of even length, so that complex spectra can be turned by half of one.
        let height: usize = 1 << (length.ilog2() / 2).saturating_sub(2).min(length.trailing_zeros() - 1);
        let width = length / height;
        let mut within_bands = Aligned::<Line>::zeros(height);
        for (row, [re, im]) in within_bands.iter_mut().enumerate() {
            for ((re, im), root) in re.iter_mut().zip(im).zip(roots(row, length)) {
                (*re, *im) = (root.re, root.im);
            }
        }
        let of_bands = (0..height).flat_map(|row| roots(row * COLUMNS, length).take(width.div_ceil(COLUMNS)));
        Self {
            config,
            columns: ColumnFft::new(height),
            rows: FftPlanner::new().plan_fft_forward(width),
            within_bands,
            of_bands: of_bands.collect(),
            matrices: Pool::new(12 * length * config.planes()),
            scratch: Pool::new(24 * width),
        }
    }

    /// Adds transforms to `integral`, and returns the sum of each polarisation's kept samples.
    pub fn integrate(
        &self,
        block: &Block<'_>,
        mut portions: Portions<'_>,
        integral: &mut Integral,
    ) -> [i64; 2] {
        let make = || {
            let matrix = |_| Matrix { bands: Aligned::zeros(self.of_bands.len()), centre: Complex32::ZERO };
            let sums = Aligned::zeros(self.config.fft_length * self.config.planes());
            ((0..=u8::from(self.config.is_stokes())).map(matrix).collect(), sums)
        };
        self.matrices.with(make, |(matrices, sums)| {
            let mut sample_sums = [0; 2];
            while portions.left > 0 {
                for (i, run) in (0..LONGEST_SUM).zip(&mut portions) {
                    for (polarisation, matrix) in (run.polarisation()..).zip(matrices.iter_mut()) {
                        sample_sums[polarisation as usize] += self.columns(block, &run, polarisation, matrix);
                    }
                    self.rows(matrices, sums, i == 0);
                }
                integral.add(&self.config, sums, self.columns.height());
            }
            sample_sums
        })
    }

    /// Reads the samples and transforms the columns, and returns the sum of the kept samples.
    fn columns(&self, block: &Block<'_>, run: &Run, polarisation: u32, matrix: &mut Matrix) -> i64 {
        let (height, width) = (self.columns.height(), self.rows.len());
        let centrings = [0, 1].map(|part| Centring::new(block, run, polarisation, part, height * width));
        let centres = centrings.map(|centring| centring.centre);
        matrix.centre = Complex32::new(centres[0], centres[1]);
        let band = |(band, lines): (usize, &mut [Line])| {
            let (first, count) = (band * COLUMNS, COLUMNS.min(width - band * COLUMNS));
            let sum = vectorised(
                #[inline(always)]
                || {
                    let mut sum = 0;
                    for (row, line) in lines.iter_mut().enumerate() {
                        let (offset, ahead) =
                            (row * width + first, (row + AHEAD).min(height - 1) * width + first);
                        for (part, values) in line.iter_mut().enumerate() {
                            block.prefetch(polarisation, run.starts[part] + ahead as u32, count);
                            let values = &mut values[..count];
                            sum +=
                                i64::from(block.read(run, polarisation, part, offset, centres[part], values));
                            centrings[part].dither(run.starts[part] + offset as u32, values);
                        }
                    }
                    sum
                },
            );
            self.columns.transform(lines);
            sum
        };
        let bands = matrix.bands.par_chunks_mut(height).enumerate();
        bands.with_min_len(SHARE.div_ceil(height * COLUMNS)).map(band).sum()
    }

    /// Collects a row from the bands, and turns it by the twiddles. Meanwhile it fetches what comes
    /// next: the row's `sums`, and the twiddles of the row after.
    #[inline(always)]
    fn gather(&self, bands: &[Line], row: usize, points: &mut [Complex32], sums: &[f32]) {
        let (height, line) = (self.columns.height(), self.columns.line_of(row));
        let [turn_re, turn_im] = &self.within_bands[row];
        let of_bands = &self.of_bands[row * (bands.len() / height)..];
        prefetch(bytemuck::bytes_of(&self.within_bands[(row + 1) % height]));
        let mut sums = sums.chunks(COLUMNS * self.config.planes());
        for (band, (points, of_band)) in points.chunks_mut(COLUMNS).zip(of_bands).enumerate() {
            if let Some(next) = bands.get((band + 1) * height + line) {
                prefetch(bytemuck::bytes_of(next));
            }
            prefetch(bytemuck::cast_slice(sums.next().unwrap_or_default()));
            let [re, im] = &bands[band * height + line];
            for (i, point) in (0..COLUMNS).zip(points) {
                *point = Complex32::new(re[i], im[i]) * (Complex32::new(turn_re[i], turn_im[i]) * of_band);
            }
        }
    }

    /// Transforms the rows and adds their squares to `sums`, which start from zero if `fresh`.
    fn rows(&self, matrices: &[Matrix], sums: &mut [f32], fresh: bool) {
        let width = self.rows.len();
        let make = || [matrices.len() * width, self.rows.get_inplace_scratch_len()].map(Aligned::zeros);
        let rows = sums.par_chunks_mut(width * self.config.planes()).enumerate();
        rows.with_min_len(SHARE.div_ceil(width)).for_each(|(row, sums)| {
            self.scratch.with(make, |[points, fft]| {
                vectorised(
                    #[inline(always)]
                    || {
                        for (matrix, points) in matrices.iter().zip(points.chunks_exact_mut(width)) {
                            self.gather(&matrix.bands, row, points, sums);
                            self.rows.process_with_scratch(points, fft);
                            if row == 0 {
                                points[0] += matrix.centre * self.config.fft_length as f32;
                            }
                        }
                        if fresh {
                            sums.fill(0.0);
                        }
                        detect(points, (matrices.len() == 2).then(|| &points[width..]), sums);
                    },
                )
            })
        });
    }
}
