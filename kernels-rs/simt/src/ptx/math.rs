//! The GPU's side of [`crate::math`].

use core::arch::asm;

// As intrinsics, these fold with constants and negations.
unsafe extern "C" {
    #[link_name = "llvm.fma.f32"]
    pub(crate) safe fn fma(a: f32, b: f32, c: f32) -> f32;
    #[link_name = "llvm.fma.f64"]
    pub(crate) safe fn fma_f64(a: f64, b: f64, c: f64) -> f64;
}

macro_rules! instructions {
    ($($instruction:literal fn $name:ident($($arg:ident: $type:ty = $class:ident),*) -> $result:ty = $out:ident;)*) => {$(
        #[inline(always)]
        pub(crate) fn $name($($arg: $type),*) -> $result {
            let result;
            // SAFETY: arithmetic on registers.
            unsafe {
                asm!(
                    concat!($instruction, " {result}", $(", {", stringify!($arg), "}",)* ";"),
                    result = out($out) result,
                    $($arg = in($class) $arg,)*
                    options(pure, nomem, nostack)
                )
            };
            result
        }
    )*};
}

instructions! {
    "sqrt.rn.f32" fn sqrt(x: f32 = reg32) -> f32 = reg32;
    "sqrt.rn.f64" fn sqrt_f64(x: f64 = reg64) -> f64 = reg64;
    "cvt.rmi.f32.f32" fn floor(x: f32 = reg32) -> f32 = reg32;
    "cvt.rmi.f64.f64" fn floor_f64(x: f64 = reg64) -> f64 = reg64;
    "cvt.rzi.f32.f32" fn trunc(x: f32 = reg32) -> f32 = reg32;
    "cvt.rzi.f64.f64" fn trunc_f64(x: f64 = reg64) -> f64 = reg64;
    "cvt.rni.f32.f32" fn round_even(x: f32 = reg32) -> f32 = reg32;
    "cvt.rni.f64.f64" fn round_even_f64(x: f64 = reg64) -> f64 = reg64;
    "cvt.rni.s32.f32" fn round_to_i32(x: f32 = reg32) -> i32 = reg32;
    "cvt.rni.s64.f32" fn round_to_i64(x: f32 = reg32) -> i64 = reg64;
    "cvt.rzi.u32.f32" fn trunc_to_u32(x: f32 = reg32) -> u32 = reg32;
    "rcp.approx.ftz.f32" fn rcp_approx(x: f32 = reg32) -> f32 = reg32;
    "sqrt.approx.ftz.f32" fn sqrt_approx(x: f32 = reg32) -> f32 = reg32;
    "rsqrt.approx.ftz.f32" fn rsqrt_approx(x: f32 = reg32) -> f32 = reg32;
    "ex2.approx.ftz.f32" fn exp2_approx(x: f32 = reg32) -> f32 = reg32;
    "lg2.approx.ftz.f32" fn log2_approx(x: f32 = reg32) -> f32 = reg32;
    "sin.approx.ftz.f32" fn sin_approx(x: f32 = reg32) -> f32 = reg32;
    "cos.approx.ftz.f32" fn cos_approx(x: f32 = reg32) -> f32 = reg32;
    "prmt.b32" fn permute_bytes(low: u32 = reg32, high: u32 = reg32, selector: u32 = reg32) -> u32 = reg32;
    "dp4a.s32.s32" fn dot4_i8(a: u32 = reg32, b: u32 = reg32, sum: i32 = reg32) -> i32 = reg32;
}
