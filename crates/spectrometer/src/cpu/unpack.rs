//! Unpacking and gating on the CPU.

use quadriga_spectrometer_kernels::gates::GATE;
use quadriga_spectrometer_kernels::run::Run;
use quadriga_spectrometer_kernels::samples::{Packing, extract, sample};

use crate::vector::prefetch;

/// Samples unpacked at a time: few enough to stay in L1, and for their sum to fit 32 bits.
pub(super) const PIECE: usize = 1024;

/// A block, and what is known of its gates.
#[derive(Clone, Copy)]
pub(super) struct Block<'a> {
    pub bytes: &'a [u8],
    pub packing: Packing,
    /// Empty in a plain recording.
    pub states: &'a [u8],
    /// By polarisation and gate.
    pub fills: [[f64; 2]; 2],
}

impl Block<'_> {
    /// Reads at most [`PIECE`] samples of one part of a run's first transform, from `offset` into its
    /// unit, less `centre`. Returns the sum of those kept, as they were.
    #[inline(always)]
    pub fn read(
        &self,
        run: &Run,
        polarisation: u32,
        part: usize,
        offset: usize,
        centre: f32,
        out: &mut [f32],
    ) -> i32 {
        let start = run.starts[part] as usize + offset;
        let [from, to] = run.window.map(|time| (time as usize).clamp(start, start + out.len()) - start);
        let to = if part == 1 && run.has(Run::LONE) { from } else { to };
        out[..from].fill(0.0);
        out[to..].fill(0.0);
        let (mut time, mut out) = ((start + from) as u32, &mut out[from..to]);
        if out.is_empty() {
            return 0;
        }
        let Packing { turn, polarisations, parts, .. } = self.packing;
        if self.states.is_empty() {
            let bytes = &self.bytes[self.packing.index(polarisation, time) + part * (parts as usize - 1)..];
            return match polarisations * parts {
                1 => every::<1>(bytes, centre, out),
                2 => every::<2>(bytes, centre, out),
                _ => every::<4>(bytes, centre, out),
            };
        }
        let mut sum = 0;
        while !out.is_empty() {
            let len = out.len().min((turn - time % turn) as usize);
            let (of_heap, rest) = out.split_at_mut(len);
            if u32::from(self.states[(time / turn) as usize] & GATE) == run.gate() {
                sum += self.unpack(self.packing.index(polarisation, time), centre, of_heap);
            } else {
                of_heap.fill(
                    (self.fills[polarisation as usize][run.gate() as usize] - f64::from(centre)) as f32,
                );
            }
            (time, out) = (time + len as u32, rest);
        }
        sum
    }

    /// Starts fetching `len` samples from `time` on. Where heaps are shorter than that it fetches the
    /// wrong ones, harmlessly.
    #[inline(always)]
    pub fn prefetch(&self, polarisation: u32, time: u32, len: usize) {
        let Packing { bits, polarisations, parts, .. } = self.packing;
        let stride = if self.states.is_empty() { polarisations * parts } else { 1 };
        let start = self.packing.index(polarisation, time) * bits as usize / 8;
        let rest = self.bytes.get(start..).unwrap_or_default();
        prefetch(&rest[..rest.len().min(len * (stride * bits) as usize / 8)]);
    }

    /// Unpacks at most [`PIECE`] samples from `index` on, less `centre`, and returns their own sum.
    #[inline(always)]
    pub fn unpack(&self, index: usize, centre: f32, out: &mut [f32]) -> i32 {
        match self.packing.bits {
            8 => every::<1>(&self.bytes[index..], centre, out),
            10 => packed::<10, 5>(self.bytes, index, centre, out),
            _ => packed::<12, 6>(self.bytes, index, centre, out),
        }
    }
}

/// Every `STRIDE`th byte.
#[inline(always)]
fn every<const STRIDE: usize>(bytes: &[u8], centre: f32, out: &mut [f32]) -> i32 {
    let value = |byte: u8| extract(u32::from(byte), 24, 8);
    let (strides, rest) = bytes.as_chunks::<STRIDE>();
    let mut sum = 0i32;
    for (out, bytes) in out.iter_mut().zip(strides) {
        sum = sum.wrapping_add(value(bytes[0]));
        *out = value(bytes[0]) as f32 - centre;
    }
    // The block may end within the last stride.
    if let Some(last) = out.get_mut(strides.len()) {
        sum += value(rest[0]);
        *last = value(rest[0]) as f32 - centre;
    }
    sum
}

/// Four samples fill `BYTES` bytes.
#[inline(always)]
fn packed<const BITS: u32, const BYTES: usize>(
    bytes: &[u8],
    index: usize,
    centre: f32,
    out: &mut [f32],
) -> i32 {
    let (head, out) = out.split_at_mut((index.wrapping_neg() % 4).min(out.len()));
    let mut first = index + head.len();
    let (done, sum) = shuffled::<BITS>(&bytes[first / 4 * BYTES..], centre, out);
    first += done;
    let (quads, tail) = out[done..].as_chunks_mut::<4>();
    let mut sums = [sum, 0, 0, 0];
    for (quad, bytes) in quads.iter_mut().zip(bytes[first / 4 * BYTES..].as_chunks::<BYTES>().0) {
        for i in 0..4 {
            let value = sample(|at| bytes[at], i, BITS);
            sums[i] = sums[i].wrapping_add(value);
            quad[i] = value as f32 - centre;
        }
    }
    for (first, out) in [(index, head), (first + 4 * quads.len(), tail)] {
        for (i, out) in out.iter_mut().enumerate() {
            let value = sample(|at| bytes[at], first + i, BITS);
            sums[0] += value;
            *out = value as f32 - centre;
        }
    }
    sums.iter().sum()
}

/// Unpacks eight samples at a time with a byte shuffle, which the compiler does not find by itself.
/// Gives how many it did, and their sum.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn shuffled<const BITS: u32>(bytes: &[u8], centre: f32, out: &mut [f32]) -> (usize, i32) {
    use bytemuck::{cast, pod_read_unaligned};

    let Some(pulp::x86::V3 { avx, avx2, .. }) = pulp::x86::V3::try_new() else { return (0, 0) };
    let starts = [0, BITS, 2 * BITS, 3 * BITS, 4 * BITS, 5 * BITS, 6 * BITS, 7 * BITS];
    let (mut places, mut offsets) = ([0; 8], [0; 8]);
    for i in 0..8 {
        (places[i], offsets[i]) = ((starts[i] / 8) << 24 | (starts[i] / 8 + 1) << 16, starts[i] % 8);
    }
    let (mut done, mut sums) = (0, cast([0; 8]));
    for (i, out) in out.as_chunks_mut::<8>().0.iter_mut().enumerate() {
        let Some(bytes) = bytes.get(i * BITS as usize..i * BITS as usize + 16) else { break };
        let words = avx2
            ._mm256_shuffle_epi8(avx2._mm256_broadcastsi128_si256(pod_read_unaligned(bytes)), cast(places));
        let values =
            avx2._mm256_srav_epi32(avx2._mm256_sllv_epi32(words, cast(offsets)), cast([32 - BITS; 8]));
        *out = cast(avx._mm256_sub_ps(avx._mm256_cvtepi32_ps(values), cast([centre; 8])));
        (done, sums) = (done + 8, avx2._mm256_add_epi32(sums, values));
    }
    (done, cast::<_, [i32; 8]>(sums).iter().sum())
}

#[cfg(not(target_arch = "x86_64"))]
fn shuffled<const BITS: u32>(_: &[u8], _: f32, _: &mut [f32]) -> (usize, i32) {
    (0, 0)
}
