//! Values drawn from distributions, the same on every device.

use bytemuck::{Pod, Zeroable};
use simt::math::{floor, fma, mul_hi_u64};
use simt::rng::{normal_pair, philox, uniform};

/// A normal draw is never more than this many standard deviations from its mean. One in 10^10 would be.
pub const NORMAL_REACH: f32 = 6.5;
/// The host refuses bounds so narrow that this many redraws might all miss.
const ATTEMPTS: u32 = 1 << 16;

/// A number below `bound`, from two random words, so that it has no bias to speak of.
#[inline(always)]
pub fn below(bound: u32, [low, high]: [u32; 2]) -> u32 {
    mul_hi_u64(u64::from(high) << 32 | u64::from(low), u64::from(bound)) as u32
}

/// A distribution with its random key. Every draw is in `min..=max`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Sampler {
    /// The random key.
    pub key: u64,
    /// [`Self::CONSTANT`], [`Self::UNIFORM`], [`Self::UNIFORM_WHOLE`] or [`Self::NORMAL`].
    pub kind: u32,
    /// Not 0 if draws are rounded to whole numbers.
    pub whole: u32,
    /// The mean of a normal distribution.
    pub mean: f32,
    /// Its standard deviation.
    pub sd: f32,
    /// The least value, before rounding.
    pub min: f32,
    /// The greatest value, before rounding.
    pub max: f32,
}

impl Sampler {
    /// Always `min`.
    pub const CONSTANT: u32 = 0;
    /// Uniform over the interval.
    pub const UNIFORM: u32 = 1;
    /// Uniform over the whole numbers in it.
    pub const UNIFORM_WHOLE: u32 = 2;
    /// Normal, redrawn until it is in the interval.
    pub const NORMAL: u32 = 3;

    /// Always `value`.
    pub fn constant(value: f32) -> Self {
        Self { min: value, max: value, ..Self::zeroed() }
    }

    /// The value of the element that `id` names.
    #[inline(always)]
    pub fn draw(&self, id: [u32; 2]) -> f32 {
        if self.kind == Self::CONSTANT {
            return self.min;
        }
        let mut attempt = 0;
        loop {
            let [a, b, ..] = philox(self.key, [id[0], id[1], attempt, 0]);
            let span = self.max - self.min;
            let value = match self.kind {
                Self::UNIFORM => fma(uniform(a), span, self.min),
                Self::UNIFORM_WHOLE => self.min + below(span as u32 + 1, [a, b]) as f32,
                _ => fma(normal_pair(a, b).0, self.sd, self.mean),
            };
            attempt += 1;
            if (value >= self.min && value <= self.max) || attempt == ATTEMPTS {
                return self.rounded(value.max(self.min).min(self.max));
            }
        }
    }

    /// `value` as a draw would return it.
    #[inline(always)]
    pub fn rounded(&self, value: f32) -> f32 {
        if self.whole == 0 { value } else { floor(value + 0.5) }
    }
}
