//! Arithmetic that `core` lacks, or that the GPU does faster when asked by name.
//!
//! Rust never fuses `a * b + c`, and `/` is exact and slow on the GPU. The functions here that are
//! not called `approx` give the same bits on the CPU and the GPU. The others are one or two GPU
//! instructions, good to about 2^-22, that flush subnormal numbers to zero; on the host they are
//! the standard library's.

macro_rules! functions {
    ($($(#[$doc:meta])* fn $name:ident($($arg:ident: $type:ty),*) -> $result:ty = $host:expr;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name($($arg: $type),*) -> $result {
            #[cfg(target_arch = "nvptx64")]
            return crate::ptx::math::$name($($arg),*);
            #[cfg(not(target_arch = "nvptx64"))]
            return $host;
        }
    )*};
}

functions! {
    /// `a * b + c`, rounded once. A library call on a CPU unless FMA is enabled where it is inlined.
    fn fma(a: f32, b: f32, c: f32) -> f32 = a.mul_add(b, c);
    /// `a * b + c`, rounded once.
    fn fma_f64(a: f64, b: f64, c: f64) -> f64 = a.mul_add(b, c);
    /// The square root.
    fn sqrt(x: f32) -> f32 = x.sqrt();
    /// The square root.
    fn sqrt_f64(x: f64) -> f64 = x.sqrt();
    /// The greatest integer not above `x`.
    fn floor(x: f32) -> f32 = x.floor();
    /// The greatest integer not above `x`.
    fn floor_f64(x: f64) -> f64 = x.floor();
    /// `x` without its fraction.
    fn trunc(x: f32) -> f32 = x.trunc();
    /// `x` without its fraction.
    fn trunc_f64(x: f64) -> f64 = x.trunc();
    /// The nearest integer, halves to even.
    fn round_even(x: f32) -> f32 = x.round_ties_even();
    /// The nearest integer, halves to even.
    fn round_even_f64(x: f64) -> f64 = x.round_ties_even();
    /// The nearest `i32`, halves to even; NaN gives 0.
    fn round_to_i32(x: f32) -> i32 = x.round_ties_even() as i32;
    /// The nearest `i64`, halves to even, of an `x` that is not NaN.
    fn round_to_i64(x: f32) -> i64 = x.round_ties_even() as i64;
    /// `x as u32`, in one GPU instruction.
    fn trunc_to_u32(x: f32) -> u32 = x as u32;
    /// About `1 / x`.
    fn rcp_approx(x: f32) -> f32 = x.recip();
    /// About the square root.
    fn sqrt_approx(x: f32) -> f32 = x.sqrt();
    /// About `1 / sqrt(x)`.
    fn rsqrt_approx(x: f32) -> f32 = x.sqrt().recip();
    /// About `2^x`.
    fn exp2_approx(x: f32) -> f32 = x.exp2();
    /// About `log2(x)`.
    fn log2_approx(x: f32) -> f32 = x.log2();
    /// About `sin(x)`, within 2^-20.9 absolutely for `x` in `-PI..=PI`.
    fn sin_approx(x: f32) -> f32 = x.sin();
    /// About `cos(x)`, within 2^-20.9 absolutely for `x` in `-PI..=PI`.
    fn cos_approx(x: f32) -> f32 = x.cos();
    /// Byte `i` of the result is the byte of `high:low` that nibble `i` of `selector` numbers, or
    /// that byte's sign in all eight bits if the nibble has 8 added.
    fn permute_bytes(low: u32, high: u32, selector: u32) -> u32 = u32::from_le_bytes([0, 4, 8, 12].map(|at| {
        let byte = ((u64::from(high) << 32 | u64::from(low)) >> (8 * (selector >> at & 7))) as i8;
        (if selector >> at & 8 == 0 { byte } else { byte >> 7 }) as u8
    }));
    /// `sum` plus the dot product of the four signed bytes of `a` and of `b`.
    fn dot4_i8(a: u32, b: u32, sum: i32) -> i32 = [0, 8, 16, 24].iter().fold(sum, |sum, at| {
        sum.wrapping_add(i32::from((a >> at) as i8) * i32::from((b >> at) as i8))
    });
}

/// The high half of `a * b`: with `a` a random word, a number below `b`.
#[inline(always)]
pub const fn mul_hi(a: u32, b: u32) -> u32 {
    ((a as u64 * b as u64) >> 32) as u32
}

/// The high half of `a * b`.
#[inline(always)]
pub const fn mul_hi_u64(a: u64, b: u64) -> u64 {
    ((a as u128 * b as u128) >> 64) as u64
}
