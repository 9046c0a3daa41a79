//! Division by a number that the host knows beforehand.

use bytemuck::{Pod, Zeroable};
use simt::math::mul_hi;

/// A positive divisor with its reciprocal.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Divisor {
    value: u32,
    reciprocal: u32,
}

impl Divisor {
    /// `value` is at least 1.
    pub const fn new(value: u32) -> Self {
        Self { value, reciprocal: u32::MAX / value }
    }

    /// The divisor itself.
    #[inline(always)]
    pub const fn get(self) -> u32 {
        self.value
    }

    /// The quotient and the remainder.
    #[inline(always)]
    pub const fn split(self, n: u32) -> (u32, u32) {
        // The estimate is right or one too low.
        let quotient = mul_hi(n, self.reciprocal);
        let rest = n - quotient * self.value;
        if rest >= self.value { (quotient + 1, rest - self.value) } else { (quotient, rest) }
    }
}
