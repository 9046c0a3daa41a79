//! Where a sample lies in a block, and what its bits mean.

use bytemuck::{Pod, Zeroable};
use simt::Ptr;
use simt::math::{dot4_i8, permute_bytes};

/// The two's complement sample that starts `offset` bits below the top of `word`.
#[inline(always)]
pub const fn extract(word: u32, offset: u32, bits: u32) -> i32 {
    (word << offset) as i32 >> (32 - bits)
}

/// Sample `index` of a bit stream that has its most significant bits first.
#[inline(always)]
pub fn sample(byte: impl Fn(usize) -> u8, index: usize, bits: u32) -> i32 {
    let bit = index * bits as usize;
    let second = if bits > 8 { byte(bit / 8 + 1) } else { 0 };
    extract(u32::from_be_bytes([byte(bit / 8), second, 0, 0]), bit as u32 % 8, bits)
}

/// How a block's samples are stored.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Packing {
    /// Bits in a sample.
    pub bits: u32,
    /// Polarisations, which take turns.
    pub polarisations: u32,
    /// Times in one polarisation's turn: a heap's, or 1 in a plain recording.
    pub turn: u32,
    /// Samples for each time: 2 if they are complex.
    pub parts: u32,
}

impl Packing {
    /// The place in the bit stream of a polarisation's first sample at `time`.
    #[inline(always)]
    pub const fn index(self, polarisation: u32, time: u32) -> usize {
        let turns = time / self.turn * (self.polarisations - 1) + polarisation;
        (time + turns * self.turn) as usize * self.parts as usize
    }
}

/// The aligned words that hold four neighbouring samples.
#[derive(Clone, Copy, Default)]
pub(crate) struct Quad([u32; 2]);

impl Quad {
    /// Packed samples reach into the next word.
    #[inline(always)]
    pub fn load<const PACKED: bool>(words: Ptr<u32>) -> Self {
        Self([words.load_read_only(0), if PACKED { words.load_read_only(1) } else { 0 }])
    }

    /// The samples, which start `phase` bytes in. Adds them to `sum`.
    #[inline(always)]
    pub fn decode<const PACKED: bool>(self, bits: u32, phase: u32, sum: &mut i32) -> [f32; 4] {
        let [low, high] = self.0;
        let [a, b, c, d];
        if PACKED {
            let selector = 0x0123 + 0x1111 * phase;
            let front = permute_bytes(low, high, selector);
            let back = permute_bytes(low, high, (selector + 0x2222) & 0x7777);
            [a, b] = [extract(front, 0, bits), extract(front, bits, bits)];
            [c, d] = [extract(back, 2 * bits - 16, bits), extract(back, 3 * bits - 16, bits)];
            *sum += a + b + c + d;
        } else {
            let signed = |selector| permute_bytes(low, 0, selector) as i32;
            [a, b, c, d] = [signed(0x8880), signed(0x9991), signed(0xaaa2), signed(0xbbb3)];
            *sum = dot4_i8(low, 0x0101_0101, *sum);
        }
        [a as f32, b as f32, c as f32, d as f32]
    }
}
