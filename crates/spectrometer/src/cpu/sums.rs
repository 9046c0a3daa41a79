//! Squaring, summing and folding spectra on the CPU.

use quadriga_spectrometer_kernels::fold::Coherence;
use rayon::prelude::*;
use rustfft::num_complex::Complex32;

use super::scratch::Aligned;
use crate::config::Config;
use crate::vector::vectorised;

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

/// Calls `each` with every share of `values` and the index of its first, on all threads if there are several.
fn in_shares<T: Send>(values: &mut [T], share: usize, each: impl Fn(usize, &mut [T]) + Sync) {
    if values.len() <= share {
        return each(0, values);
    }
    values.par_chunks_mut(share).enumerate().for_each(|(i, values)| each(i * share, values));
}

/// One gate's products. It keeps its memory from one record to the next.
#[derive(Default)]
pub(super) struct Integral {
    /// Channel after channel. They mean nothing unless `is_begun`.
    products: Aligned<f64>,
    is_begun: bool,
    /// What the frames outside the gate add to channel 0.
    pub absent: Coherence,
}

impl Integral {
    /// Adds the transforms of `other`, and empties it.
    pub fn merge(&mut self, other: &mut Self) {
        if !std::mem::take(&mut other.is_begun) {
            return;
        }
        if !std::mem::replace(&mut self.is_begun, true) {
            return std::mem::swap(&mut self.products, &mut other.products);
        }
        in_shares(&mut self.products, SHARE, |first, mine| {
            mine.iter_mut().zip(&other.products[first..]).for_each(|(mine, theirs)| *mine += theirs);
        });
    }

    /// Adds the `sums` of whole transforms, which hold bin `k` in row `k % rows`, at `k / rows`.
    pub fn add(&mut self, config: &Config, sums: &[f32], rows: usize) {
        if self.products.is_empty() {
            self.products = Aligned::zeros(config.channels() * config.planes());
        }
        let (is_complex, adds) = (config.is_complex(), std::mem::replace(&mut self.is_begun, true));
        if config.is_stokes() {
            Folding::<4> { sums: sums.as_chunks().0, rows, is_complex }.fold(&mut self.products, adds);
        } else {
            Folding::<1> { sums: sums.as_chunks().0, rows, is_complex }.fold(&mut self.products, adds);
        }
    }

    /// Gives one of the `planes` products of each channel.
    pub fn write(&self, plane: usize, planes: usize, spectrum: &mut [f32]) {
        in_shares(spectrum, SHARE, |first, values| match (self.is_begun, planes) {
            (false, _) => values.fill(0.0),
            (true, 1) => narrow::<1>(&self.products[first..], 0, values),
            (true, _) => narrow::<4>(&self.products[4 * first..], plane, values),
        });
        let transformed = if self.is_begun { self.products[plane] } else { 0.0 };
        spectrum[0] = (transformed + self.absent.stokes()[plane]) as f32;
    }

    /// Starts on the next record.
    pub fn clear(&mut self) {
        (self.is_begun, self.absent) = Default::default();
    }
}

fn narrow<const PLANES: usize>(products: &[f64], plane: usize, values: &mut [f32]) {
    for (value, products) in values.iter_mut().zip(products.as_chunks::<PLANES>().0) {
        *value = products[plane % PLANES] as f32;
    }
}

/// The sums of transforms, as a matrix, on their way to channels.
#[derive(Clone, Copy)]
struct Folding<'a, const PLANES: usize> {
    sums: &'a [[f32; PLANES]],
    rows: usize,
    is_complex: bool,
}

impl<const PLANES: usize> Folding<'_, PLANES> {
    fn fold(self, products: &mut [f64], adds: bool) {
        /// Columns and rows taken together, so that each cache line is fetched once.
        const BAND: usize = 64;
        const LINE: usize = 8;
        let (products, rows) = (products.as_chunks_mut::<PLANES>().0, self.rows);
        if rows == 1 {
            return vectorised(
                #[inline(always)]
                || self.row(0, 0, products, adds),
            );
        }
        in_shares(products, SHARE.next_multiple_of(BAND * rows), |first, products| {
            vectorised(
                #[inline(always)]
                || {
                    let mut lines = [[[0.0; PLANES]; BAND]; LINE];
                    for (first, band) in (first / rows..).step_by(BAND).zip(products.chunks_mut(BAND * rows))
                    {
                        for top in (0..rows).step_by(LINE) {
                            for (row, line) in (top..rows).zip(&mut lines) {
                                self.row(row, first, &mut line[..band.len().div_ceil(rows)], false);
                            }
                            for (column, channels) in (0..BAND).zip(band.chunks_mut(rows)) {
                                let channels = channels.get_mut(top..).unwrap_or_default();
                                for (products, line) in channels.iter_mut().zip(&lines) {
                                    put(products, &line[column], adds);
                                }
                            }
                        }
                    }
                },
            )
        });
    }

    /// The products of the channels in one row, from column `first` on.
    #[inline(always)]
    fn row(self, row: usize, mut first: usize, mut products: &mut [[f64; PLANES]], adds: bool) {
        let columns = self.sums.len() / self.rows;
        let of_row = |row: usize| &self.sums[row * columns..][..columns];
        let mine = of_row(row);
        if self.is_complex {
            let start = (first + columns / 2) % columns;
            let (front, back) = products.split_at_mut(products.len().min(columns - start));
            for (products, bins) in [(front, &mine[start..]), (back, mine)] {
                for (products, bin) in products.iter_mut().zip(bins) {
                    put(products, &widen(bin).stokes(), adds);
                }
            }
            return;
        }
        if (row, first) == (0, 0) {
            put(&mut products[0], &widen(&mine[0]).fold(widen(&mine[0])).stokes(), adds);
            (first, products) = (1, &mut products[1..]);
        }
        let mirrors =
            if row == 0 { &mine[..=columns - first] } else { &of_row(self.rows - row)[..columns - first] };
        for ((products, bin), mirror) in products.iter_mut().zip(&mine[first..]).zip(mirrors.iter().rev()) {
            put(products, &widen(bin).fold(widen(mirror)).stokes(), adds);
        }
    }
}

#[inline(always)]
fn widen<const PLANES: usize>(sums: &[f32; PLANES]) -> Coherence {
    let mut wide = Coherence::default();
    wide.0.iter_mut().zip(sums).for_each(|(wide, &sum)| *wide = sum.into());
    wide
}

#[inline(always)]
fn put<const PLANES: usize>(products: &mut [f64; PLANES], values: &[f64], adds: bool) {
    for (product, value) in products.iter_mut().zip(values) {
        *product = if adds { *product + value } else { *value };
    }
}
