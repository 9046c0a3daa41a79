//! Squaring, summing and folding spectra on the CPU.

use quadriga_spectrometer_kernels::fold::Coherence;
use rayon::prelude::*;
use rustfft::num_complex::Complex32;

use crate::config::Config;

/// The fewest values that are worth handing to another thread.
pub(super) const SHARE: usize = 1 << 16;

/// Adds the squares of one spectrum, or the four products of two, to `sums`, bin after bin.
#[inline(always)]
pub(super) fn detect(x: &[Complex32], y: Option<&[Complex32]>, sums: &mut [f32]) {
    let Some(y) = y else {
        for (sum, x) in sums.iter_mut().zip(x) {
            *sum += x.norm_sqr();
        }
        return;
    };
    for ((sums, x), y) in sums.as_chunks_mut::<4>().0.iter_mut().zip(x).zip(y) {
        let cross = x * y.conj();
        for (sum, value) in sums.iter_mut().zip([x.norm_sqr(), y.norm_sqr(), cross.re, cross.im]) {
            *sum += value;
        }
    }
}

/// One gate's products, channel after channel, and the sums of the samples behind them.
#[derive(Default)]
pub(super) struct Integral {
    /// Empty while nothing has been added.
    pub products: Vec<f64>,
    /// By polarisation.
    pub sample_sums: [i64; 2],
}

impl Integral {
    pub fn merge(mut self, other: Self) -> Self {
        if self.products.is_empty() {
            self.products = other.products;
        } else {
            let pairs = self.products.par_iter_mut().zip(&other.products).with_min_len(SHARE);
            pairs.for_each(|(mine, theirs)| *mine += theirs);
        }
        self.sample_sums = [0, 1].map(|i| self.sample_sums[i] + other.sample_sums[i]);
        self
    }

    pub fn products(&mut self, config: &Config) -> &mut [f64] {
        if self.products.is_empty() {
            self.products = vec![0.0; config.channels() * config.planes()];
        }
        &mut self.products
    }

    /// Adds the `sums` of whole transforms, which hold bin `k` in row `k % rows`, at `k / rows`.
    pub fn add(&mut self, config: &Config, sums: &[f32], rows: usize) {
        if config.is_stokes() {
            fold::<4>(config, sums, rows, self.products(config));
        } else {
            fold::<1>(config, sums, rows, self.products(config));
        }
    }
}

fn fold<const PLANES: usize>(config: &Config, sums: &[f32], rows: usize, products: &mut [f64]) {
    /// Columns and rows taken together, so that each cache line is fetched once.
    const BAND: usize = 32;
    const LINE: usize = 8;
    let (sums, products) = (sums.as_chunks::<PLANES>().0, products.as_chunks_mut::<PLANES>().0);
    let (columns, complex) = (config.fft_length / rows, config.is_complex());
    let at = move |row: usize, column: usize| {
        let sums = sums[row * columns + if column >= columns { column - columns } else { column }];
        Coherence(std::array::from_fn(|plane| sums.get(plane).map_or(0.0, |&sum| sum.into())))
    };
    let band = move |(band, products): (usize, &mut [[f64; PLANES]])| {
        for top in (0..rows).step_by(LINE) {
            for (column, products) in (band * BAND..).zip(products.chunks_mut(rows)) {
                for (row, products) in (top..top + LINE).zip(products.get_mut(top..).unwrap_or_default()) {
                    let sum = match row {
                        _ if complex => at(row, column + columns / 2),
                        0 => at(0, column).fold(at(0, columns - column)),
                        _ => at(row, column).fold(at(rows - row, columns - 1 - column)),
                    };
                    products.iter_mut().zip(sum.stokes()).for_each(|(product, value)| *product += value);
                }
            }
        }
    };
    if rows == 1 {
        band((0, products))
    } else {
        products.par_chunks_mut(BAND * rows).enumerate().for_each(band)
    }
}
