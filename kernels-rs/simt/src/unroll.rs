//! Loops that are always unrolled on the GPU.

/// `unroll!(for i in 0..N { .. })`, for a constant `N` of at most 64.
///
/// An array stays in registers only while all its indices are constants, and LLVM leaves a loop
/// with a long body rolled. The body is a closure, so `return` goes on to the next `i`.
#[macro_export]
macro_rules! unroll {
    (for $index:pat in 0..$count:tt $body:block) => {
        $crate::unrolled::<{ $count }>(
            #[inline(always)]
            |$index| $body,
        )
    };
}

/// Calls `body` with each of `0..N`. Mark a closure `#[inline(always)]`, as [`unroll!`] does; in
/// this form rustfmt formats it.
#[inline(always)]
pub fn unrolled<const N: usize>(mut body: impl FnMut(usize)) {
    const { assert!(N <= 64) };
    if cfg!(not(target_arch = "nvptx64")) {
        // Not `for_each`, through which the body would not be inlined.
        for index in 0..N {
            body(index);
        }
        return;
    }
    macro_rules! steps {
        ($($eight:literal)*) => { $(steps!(@ $eight: 0 1 2 3 4 5 6 7);)* };
        (@ $eight:literal: $($one:literal)*) => {$(
            if const { $eight + $one < N } {
                body($eight + $one);
            }
        )*};
    }
    steps!(0 8 16 24 32 40 48 56);
}
