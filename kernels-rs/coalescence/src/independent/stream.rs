//! The draws of one event.

use core::f64::consts::FRAC_PI_2;

use simt::math::{fma_f64, round_even, round_to_i32, sqrt, sqrt_f64};
use simt::rng::{direction, exponential, uniform_f64};

use super::hash::output;
use crate::lineage::Rates;
use crate::world::{Pool, Shape, Source};

const TURN: u64 = 1 << 53;

pub struct Stream {
    pub state: u64,
    pub drawn: u64,
}

impl Source for Stream {
    /// Up to here every jump is rustcoalescence's, which goes on for ever.
    const PATIENCE: u32 = 1 << 20;

    #[inline(always)]
    fn bits(&mut self) -> u64 {
        self.drawn += 1;
        output(self.state, self.drawn)
    }

    #[inline(always)]
    fn slot(&mut self, pool: &Pool) -> u64 {
        let mut below = |len: u64| ((uniform_f64(self.bits()) * len as f64) as u64).min(len - 1);
        below(pool.cells) * pool.deme + below(pool.deme)
    }

    #[inline(always)]
    fn jump(&mut self, shape: &Shape, rates: &Rates) -> (u32, u32) {
        let (first, second) = (self.bits(), self.bits());
        if shape.inverse_tail == 0.0 {
            if let Some(jump) = quick_normal(first, second, rates.spread as f32) {
                return jump;
            }
            let (y, x) = round_polar(normal_radius(first) * rates.spread, TURN - (second >> 11));
            return (x, y);
        }
        let base = 1.0 / (1.0 - uniform_f64(first));
        let power = if shape.inverse_tail == 1.0 { base } else { libm::pow(base, shape.inverse_tail) };
        round_polar(sqrt_f64(rates.spread * (power - 1.0)), (second >> 11) + 1)
    }
}

impl Stream {
    /// A standard normal number.
    #[inline(always)]
    pub fn normal(&mut self) -> f64 {
        normal_radius(self.bits()) * cos_sin(TURN - (self.bits() >> 11)).1
    }
}

#[inline(always)]
fn normal_radius(bits: u64) -> f64 {
    sqrt_f64(-2.0 * libm::log(((bits >> 11) + 1) as f64 / TURN as f64))
}

/// The normal jump in single precision, where that provably rounds to the same cell.
#[inline(always)]
fn quick_normal(radius_bits: u64, angle_bits: u64, sigma: f32) -> Option<(u32, u32)> {
    let word = (radius_bits >> 32) as u32;
    let square = 2.0 * exponential(word);
    let radius = sqrt(square);
    let (cos, sin) = direction((angle_bits >> 32) as u32);
    let (x, y) = (-(radius * sigma) * sin, (radius * sigma) * cos);
    // Either coordinate is within 1e-6 sigma (r + 1/r) of its exact value.
    let margin = 0.5 - (x - round_even(x)).abs().max((y - round_even(y)).abs());
    (word >= 1 << 20 && margin * radius > 1e-6 * sigma * (1.0 + square))
        .then(|| (round_to_i32(x) as u32, round_to_i32(y) as u32))
}

/// The cell at a distance and an angle in 2^-53 of a turn, modulo 2^32.
#[inline(always)]
pub fn round_polar(distance: f64, angle: u64) -> (u32, u32) {
    if distance >= (1u64 << 63) as f64 {
        // Far past what a double resolves: anywhere on the torus.
        return (angle as u32, (angle >> 21) as u32);
    }
    let (cos, sin) = cos_sin(angle);
    (libm::round(distance * cos) as i64 as u32, libm::round(distance * sin) as i64 as u32)
}

/// An angle given in 2^-53 of a turn reduces exactly, so this needs none of the tables of `libm`.
#[inline(always)]
fn cos_sin(angle: u64) -> (f64, f64) {
    let quarter = (angle + TURN / 8) >> 51;
    let x = angle.wrapping_sub(quarter << 51) as i64 as f64 * (FRAC_PI_2 / (TURN / 4) as f64);
    // Taylor's series from the inside out: each term is the one before times -x^2 / (n (n - 1)).
    let term = |inner: f64, n: f64| fma_f64(inner, x * x * (-1.0 / (n * (n - 1.0))), 1.0);
    let four_terms = |inner: f64, n: f64| term(term(term(term(inner, n + 6.0), n + 4.0), n + 2.0), n);
    let (cos, sin) = (four_terms(four_terms(1.0, 10.0), 2.0), four_terms(four_terms(1.0, 11.0), 3.0));
    let (cos, sin) = if quarter & 1 == 0 { (cos, x * sin) } else { (-x * sin, cos) };
    if quarter & 2 == 0 { (cos, sin) } else { (-cos, -sin) }
}

#[cfg(test)]
mod tests {
    use core::f64::consts::TAU;

    use super::*;

    #[test]
    fn the_quick_jump_is_the_exact_one() {
        for sigma in [0.3, 2.0, 10.0, 3000.0] {
            let mut quick = 0;
            for n in 0..200_000 {
                let (first, second) = (output(7, 2 * n), output(7, 2 * n + 1));
                let (radius, angle) = (normal_radius(first) * sigma, -TAU * uniform_f64(second));
                let round = |x: f64| libm::round(x) as i64 as u32;
                let exact = (round(radius * libm::sin(angle)), round(radius * libm::cos(angle)));
                assert_eq!(round_polar(radius, TURN - (second >> 11)), (exact.1, exact.0));
                if let Some(jump) = quick_normal(first, second, sigma as f32) {
                    assert_eq!(jump, exact);
                    quick += 1;
                }
            }
            assert!(quick > 180_000, "sigma {sigma}: {quick}");
        }
    }
}
