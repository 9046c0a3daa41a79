//! Radix-2 butterflies on the 32 points that a thread holds.
//!
//! The transform works in place, from natural order to bit-reversed order. Level `l` (from 0) turns
//! its second input by `exp(-2 pi i K / 2^(l+1))`, where `K` is the output index found so far. So
//! there is no separate twiddle step, and a transform can stop after any level and resume elsewhere.

use bytemuck::{Pod, Zeroable};
use simt::math::fma;
use simt::unroll;

/// A complex number.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Complex {
    /// The real part.
    pub re: f32,
    /// The imaginary part.
    pub im: f32,
}

pub(crate) type Points = [Complex; 32];

impl Complex {
    pub(crate) const ZERO: Self = Self { re: 0.0, im: 0.0 };

    /// `exp(-2 pi i numerator / 2^levels)`, to about an ulp. The GPU's own sine is six times worse.
    #[inline(always)]
    pub(crate) fn root(numerator: u32, levels: u32) -> Self {
        let turns = numerator.wrapping_shl(32u32.wrapping_sub(levels));
        let quadrant = turns.wrapping_add(1 << 29) >> 30;
        let x = turns.wrapping_sub(quadrant << 30) as i32 as f32 * (core::f32::consts::TAU / 4_294_967_296.0);
        let y = x * x;
        let sin = fma(fma(fma(y, 1.0 / 362_880.0, -1.0 / 5040.0), y, 1.0 / 120.0), y, -1.0 / 6.0);
        let cos = fma(fma(fma(y, -1.0 / 3_628_800.0, 1.0 / 40320.0), y, -1.0 / 720.0), y, 1.0 / 24.0);
        let near = Self { re: fma(fma(cos, y, -0.5), y, 1.0), im: -fma(sin * y, x, x) };
        let half = if quadrant & 1 == 0 { near } else { near.times_minus_i() };
        if quadrant & 2 == 0 { half } else { Self { re: -half.re, im: -half.im } }
    }

    #[inline(always)]
    fn times_minus_i(self) -> Self {
        Self { re: self.im, im: -self.re }
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        Self {
            re: fma(self.re, other.re, -(self.im * other.im)),
            im: fma(self.re, other.im, self.im * other.re),
        }
    }
}

/// The low `bits` bits of `index`, in reverse.
#[inline(always)]
pub(crate) const fn reverse(index: u32, bits: u32) -> u32 {
    index.reverse_bits() >> 1 >> (31 - bits)
}

/// `exp(-2 pi i step / 32)`, for a step below 8.
#[inline(always)]
fn thirty_second(step: u32) -> Complex {
    let cos = |step| match step {
        0 => 1.0,
        1 => 0.980_785_25,
        2 => 0.923_879_5,
        3 => 0.831_469_6,
        4 => core::f32::consts::FRAC_1_SQRT_2,
        5 => 0.555_570_24,
        6 => 0.382_683_43,
        7 => 0.195_090_32,
        _ => 0.0,
    };
    Complex { re: cos(step), im: -cos(8 - step) }
}

/// Level `level` of a thread's five. `turn` is the share of the twiddle that earlier stages decide,
/// or none at the start of a transform, where many butterflies need no multiplication.
#[inline(always)]
fn level(points: &mut Points, level: usize, turn: Option<Complex>) {
    let distance = 16 >> level;
    unroll!(for butterfly in 0..16 {
        let group = butterfly / distance;
        let first = butterfly + group * distance;
        let (a, b) = (points[first], points[first + distance]);
        let step = reverse(group as u32, 4);
        let quarter = |z: Complex| if step < 8 { z } else { z.times_minus_i() };
        let twiddle = match (turn, step % 8) {
            (turn, 0) => turn,
            (None, step) => Some(thirty_second(step)),
            (Some(turn), step) => Some(turn.times(thirty_second(step))),
        };
        (points[first], points[first + distance]) = if let Some(twiddle) = twiddle {
            let w = quarter(twiddle);
            let re = fma(w.im, b.im, fma(-w.re, b.re, a.re));
            let im = fma(-w.re, b.im, fma(-w.im, b.re, a.im));
            (Complex { re: fma(2.0, a.re, -re), im: fma(2.0, a.im, -im) }, Complex { re, im })
        } else {
            let b = quarter(b);
            (Complex { re: a.re + b.re, im: a.im + b.im }, Complex { re: a.re - b.re, im: a.im - b.im })
        };
    });
}

/// The first `count` levels, of at most `MOST`, over the top bits of the index into `points`.
#[inline(always)]
pub(crate) fn levels<const MOST: usize>(
    points: &mut Points,
    count: u32,
    turn: impl Fn(u32) -> Option<Complex>,
) {
    unroll!(for i in 0..5 {
        if i < MOST && (i as u32) < count {
            level(points, i, turn(i as u32));
        }
    });
}
