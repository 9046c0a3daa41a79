//! The hash functions behind the random numbers.

use simt::math::mul_hi_u64;

const P0: u64 = 0xa076_1d64_78bd_642f;
const P1: u64 = 0xe703_7ed1_a0b4_28db;
const P2: u64 = 0x8ebc_6af0_9c88_c6e3;
const P5: u64 = 0xeb44_acca_b455_d165;

/// A bijection that spreads every bit over the whole word.
#[inline(always)]
pub fn mix(x: u64) -> u64 {
    const K: u64 = 0x6eed_0e9d_a4d9_4a4f;
    let x = x.wrapping_mul(K);
    let high = (x >> 32) as u32;
    (x ^ u64::from(high >> (high >> 28))).wrapping_mul(K)
}

#[inline(always)]
fn mum(a: u64, b: u64) -> u64 {
    a ^ b ^ a.wrapping_mul(b) ^ mul_hi_u64(a, b)
}

/// The key that a seed expands to.
pub fn key(seed: u64) -> u64 {
    let mut state = seed;
    let mut word = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(11_634_580_027_462_260_723);
        u64::from(((((state >> 18) ^ state) >> 27) as u32).rotate_right((state >> 59) as u32))
    };
    let low = word();
    word() << 32 | low
}

/// The part of [`prime`] that depends on the slot alone.
#[inline(always)]
pub fn slot_hash(key: u64, place: u64) -> u64 {
    mix(place).rotate_left(32) ^ key ^ P0
}

/// The state of the stream of a slot and a time index.
#[inline(always)]
pub fn prime(slot_hash: u64, index: u64) -> u64 {
    mum(mum(slot_hash, mix(index).rotate_left(32) ^ P2), 16 ^ P5)
}

/// Word `n` of the stream that starts at `state`, counted from 1.
#[inline(always)]
pub fn output(state: u64, n: u64) -> u64 {
    let state = state.wrapping_add(P0.wrapping_mul(n));
    mix(mum(state ^ P1, state))
}
