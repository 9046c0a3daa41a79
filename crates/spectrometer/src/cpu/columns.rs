//! The first levels of a long transform, down the columns of its matrix.
//!
//! `rustfft` wants each transform in one piece, and gathering the columns for it takes longer than
//! transforming them. Side by side, they fill the lanes of a vector as they lie.

use std::f64::consts::TAU;

use rustfft::num_complex::{Complex32, Complex64};

use crate::vector::vectorised;

/// Columns that are transformed together.
pub(super) const COLUMNS: usize = 256;

/// One row of them: its real parts, and its imaginary ones.
pub(super) type Line = [[f32; COLUMNS]; 2];

/// The powers of `exp(-2 pi i numerator / denominator)`.
pub(super) fn roots(numerator: usize, denominator: usize) -> impl Iterator<Item = Complex32> {
    let step = Complex64::cis(-TAU * numerator as f64 / denominator as f64);
    std::iter::successors(Some(Complex64::ONE), move |root| Some(root * step))
        .map(|root| Complex32::new(root.re as f32, root.im as f32))
}

/// A transform of columns whose height is a power of two, in place.
pub(super) struct ColumnFft {
    roots: Vec<Complex32>,
}

impl ColumnFft {
    pub fn new(height: usize) -> Self {
        Self { roots: roots(1, height).take(height).collect() }
    }

    pub fn height(&self) -> usize {
        self.roots.len()
    }

    /// The line in which [`Self::transform`] leaves a bin.
    pub fn line_of(&self, bin: usize) -> usize {
        bin.reverse_bits().unbounded_shr(usize::BITS - self.height().ilog2())
    }

    pub fn transform(&self, lines: &mut [Line]) {
        if lines.len().ilog2().is_multiple_of(2) {
            return self.quarter(lines, 0);
        }
        let (even, odd) = lines.split_at_mut(lines.len() / 2);
        vectorised(
            #[inline(always)]
            || {
                let [even, odd] = [&mut *even, &mut *odd].map(bytemuck::cast_slice_mut::<_, f32>);
                for (a, b) in even.iter_mut().zip(odd) {
                    (*a, *b) = (*a + *b, *a - *b);
                }
            },
        );
        self.quarter(even, 0);
        self.quarter(odd, 1);
    }

    /// Finishes the `lines` that hold `bin` and every `height / lines.len()`th after it. Depth first,
    /// so that all but the first levels stay in the cache.
    fn quarter(&self, lines: &mut [Line], bin: usize) {
        let len = lines.len() / 4;
        if len == 0 {
            return;
        }
        let turns = [1, 2, 3].map(|power| self.roots[power * bin * len]);
        vectorised(
            #[inline(always)]
            || {
                for i in 0..len {
                    let [a, b, c, d] =
                        lines.get_disjoint_mut([i, i + len, i + 2 * len, i + 3 * len]).expect("four lines");
                    butterflies(a, b, c, d, turns);
                }
            },
        );
        for (lines, step) in lines.chunks_exact_mut(len).zip([0, 2, 1, 3]) {
            self.quarter(lines, bin + step * (self.height() / (4 * len)));
        }
    }
}

/// Radix 4, with the results in bit-reversed order.
#[inline(always)]
fn butterflies(a: &mut Line, b: &mut Line, c: &mut Line, d: &mut Line, turns: [Complex32; 3]) {
    for i in 0..COLUMNS {
        let get = |line: &Line| Complex32::new(line[0][i], line[1][i]);
        let set = |line: &mut Line, point: Complex32| (line[0][i], line[1][i]) = (point.re, point.im);
        let (w, x, y, z) = (get(a), get(b) * turns[0], get(c) * turns[1], get(d) * turns[2]);
        let (sums, differences) = ([w + y, x + z], [w - y, x - z]);
        let turned = Complex32::new(differences[1].im, -differences[1].re);
        set(a, sums[0] + sums[1]);
        set(b, sums[0] - sums[1]);
        set(c, differences[0] + turned);
        set(d, differences[0] - turned);
    }
}
