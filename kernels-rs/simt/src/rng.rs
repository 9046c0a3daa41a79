//! Counter-based random numbers: Philox4x32 (Salmon, Moraes, Dror and Shaw 2011), and draws from
//! it that have the same bits on the CPU and the GPU.
//!
//! Key it with the seed and count with what is simulated (a neuron and a step, say), never with
//! the thread, and the result does not depend on how work is shared out.

use crate::math::{fma, mul_hi, sqrt};

/// Four random words for `counter`, from Philox4x32-10.
#[inline(always)]
pub const fn philox(key: u64, counter: [u32; 4]) -> [u32; 4] {
    philox_rounds::<10>(key, counter)
}

/// Philox4x32 with a chosen number of rounds. Its authors found seven the fewest to pass BigCrush.
#[inline(always)]
pub const fn philox_rounds<const ROUNDS: u32>(key: u64, mut counter: [u32; 4]) -> [u32; 4] {
    const M0: u32 = 0xD251_1F53;
    const M1: u32 = 0xCD9E_8D57;
    let (mut k0, mut k1) = (key as u32, (key >> 32) as u32);
    let mut round = 0;
    while round < ROUNDS {
        let [a, b, c, d] = counter;
        counter = [mul_hi(c, M1) ^ b ^ k0, c.wrapping_mul(M1), mul_hi(a, M0) ^ d ^ k1, a.wrapping_mul(M0)];
        k0 = k0.wrapping_add(0x9E37_79B9);
        k1 = k1.wrapping_add(0xBB67_AE85);
        round += 1;
    }
    counter
}

/// Uniform in `[0, 1)`, from the word's top 24 bits.
#[inline(always)]
pub const fn uniform(word: u32) -> f32 {
    (word >> 8) as f32 * (1.0 / (1 << 24) as f32)
}

/// Uniform in `[0, 1)`, from the word's top 53 bits.
#[inline(always)]
pub const fn uniform_f64(word: u64) -> f64 {
    (word >> 11) as f64 * (1.0 / (1u64 << 53) as f64)
}

/// Exponential with mean 1: `-ln((word + 1/2) / 2^32)`, so at most 22.9.
#[inline(always)]
pub fn exponential(word: u32) -> f32 {
    // Split into 2^exponent times a mantissa in [sqrt(1/2), sqrt(2)).
    const SQRT_HALF: u32 = core::f32::consts::FRAC_1_SQRT_2.to_bits();
    let shifted = (word as f32 + 0.5).to_bits().wrapping_sub(SQRT_HALF);
    let exponent = (shifted as i32 >> 23) - 32;
    let x = f32::from_bits((shifted & 0x007F_FFFF) + SQRT_HALF) - 1.0;
    // A Chebyshev fit of ln(1 + x) / x on that range.
    let ratio = polynomial(
        x,
        [
            0.08533313,
            -0.14269258,
            0.14977401,
            -0.16577993,
            0.19955933,
            -0.25001353,
            0.33334193,
            -0.49999997,
            1.0,
        ],
    );
    fma(exponent as f32, -core::f32::consts::LN_2, -x * ratio)
}

/// A point uniform on the unit circle: the cosine and sine of about `2 pi word / 2^32`.
#[inline(always)]
pub fn direction(word: u32) -> (f32, f32) {
    // The nearest quarter turn, and the angle from it in [-pi/4, pi/4].
    let quarter = word.wrapping_add(1 << 29) >> 30;
    let x = (word << 2) as i32 as f32 * (core::f32::consts::FRAC_PI_2 / (1u64 << 32) as f32);
    let sin = x * polynomial(x * x, [-0.00019503904, 0.0083320355, -0.16666651, 1.0]);
    let cos = polynomial(x * x, [0.000024379831, -0.0013886618, 0.041666616, -0.5, 1.0]);
    let (cos, sin) = if quarter & 1 == 0 { (cos, sin) } else { (-sin, cos) };
    if quarter & 2 == 0 { (cos, sin) } else { (-cos, -sin) }
}

/// Two independent standard normal numbers from two words (Box and Muller).
#[inline(always)]
pub fn normal_pair(radius_word: u32, angle_word: u32) -> (f32, f32) {
    let radius = sqrt(2.0 * exponential(radius_word));
    let (cos, sin) = direction(angle_word);
    (radius * cos, radius * sin)
}

/// Horner's rule, from the highest power down.
#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    coefficients[1..].iter().fold(coefficients[0], |sum, &c| fma(sum, x, c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn philox_gives_the_published_answers() {
        assert_eq!(philox(0, [0; 4]), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
        assert_eq!(philox(u64::MAX, [u32::MAX; 4]), [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]);
        assert_eq!(
            philox(0x299f_31d0_a409_3822, [0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344]),
            [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1]
        );
    }

    #[test]
    fn draws_agree_with_f64() {
        for word in (0..=u32::MAX).step_by(40_009).chain([1, 1 << 29, 1 << 31, u32::MAX]) {
            let fraction = (f64::from(word) + 0.5) / 2f64.powi(32);
            let draw = f64::from(exponential(word));
            assert!(draw >= 0.0 && (draw + fraction.ln()).abs() < 2e-7 * (1.0 + draw), "{word}");
            let (cos, sin) = direction(word);
            let angle = std::f64::consts::TAU * fraction;
            assert!((f64::from(cos) - angle.cos()).hypot(f64::from(sin) - angle.sin()) < 2e-7, "{word}");
            assert!(uniform(word) < 1.0);
        }
    }
}
