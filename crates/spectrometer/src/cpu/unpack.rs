//! Unpacking and gating on the CPU.

use quadriga_spectrometer_kernels::gates::GATE;
use quadriga_spectrometer_kernels::run::Run;
use quadriga_spectrometer_kernels::samples::{Packing, extract, sample};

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
    /// unit, and returns the sum of those kept.
    #[inline(always)]
    pub fn read(&self, run: &Run, polarisation: u32, part: usize, offset: usize, out: &mut [f32]) -> i32 {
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
                1 => every::<1>(bytes, out),
                2 => every::<2>(bytes, out),
                _ => every::<4>(bytes, out),
            };
        }
        let mut sum = 0;
        while !out.is_empty() {
            let len = out.len().min((turn - time % turn) as usize);
            let (of_heap, rest) = out.split_at_mut(len);
            if u32::from(self.states[(time / turn) as usize] & GATE) == run.gate() {
                sum += self.unpack(self.packing.index(polarisation, time), of_heap);
            } else {
                of_heap.fill(self.fills[polarisation as usize][run.gate() as usize] as f32);
            }
            (time, out) = (time + len as u32, rest);
        }
        sum
    }

    /// Starts fetching `len` samples from `time` on. Reads are too short and scattered for the CPU to
    /// see them coming. Where heaps are shorter than that it fetches the wrong ones, harmlessly.
    #[inline(always)]
    pub fn prefetch(&self, polarisation: u32, time: u32, len: usize) {
        let Packing { bits, polarisations, parts, .. } = self.packing;
        let stride = if self.states.is_empty() { polarisations * parts } else { 1 };
        let start = self.packing.index(polarisation, time) * bits as usize / 8;
        let wanted =
            self.bytes.get(start..).unwrap_or_default().iter().take(len * (stride * bits) as usize / 8);
        #[cfg(target_arch = "x86_64")]
        for byte in wanted.step_by(64) {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            // SAFETY: every x86-64 CPU has the instruction, and it changes nothing.
            unsafe { _mm_prefetch::<_MM_HINT_T1>(std::ptr::from_ref(byte).cast()) };
        }
        #[cfg(not(target_arch = "x86_64"))]
        let _ = wanted;
    }

    /// Unpacks at most [`PIECE`] samples from `index` on, and returns their sum.
    #[inline(always)]
    pub fn unpack(&self, index: usize, out: &mut [f32]) -> i32 {
        match self.packing.bits {
            8 => every::<1>(&self.bytes[index..], out),
            10 => packed::<10, 5>(self.bytes, index, out),
            _ => packed::<12, 6>(self.bytes, index, out),
        }
    }
}

/// Every `STRIDE`th byte.
#[inline(always)]
fn every<const STRIDE: usize>(bytes: &[u8], out: &mut [f32]) -> i32 {
    let Some((last, out)) = out.split_last_mut() else { return 0 };
    let value = |byte: u8| extract(u32::from(byte), 24, 8);
    let mut sum = value(bytes[out.len() * STRIDE]);
    *last = sum as f32;
    for (out, bytes) in out.iter_mut().zip(bytes.as_chunks::<STRIDE>().0) {
        sum = sum.wrapping_add(value(bytes[0]));
        *out = value(bytes[0]) as f32;
    }
    sum
}

/// Four samples fill `BYTES` bytes.
#[inline(always)]
fn packed<const BITS: u32, const BYTES: usize>(bytes: &[u8], index: usize, out: &mut [f32]) -> i32 {
    let (head, out) = out.split_at_mut((index.wrapping_neg() % 4).min(out.len()));
    let (quads, tail) = out.as_chunks_mut::<4>();
    let first = index + head.len();
    let mut sums = [0i32; 4];
    for (quad, bytes) in quads.iter_mut().zip(bytes[first / 4 * BYTES..].as_chunks::<BYTES>().0) {
        for i in 0..4 {
            let value = sample(|at| bytes[at], i, BITS);
            sums[i] = sums[i].wrapping_add(value);
            quad[i] = value as f32;
        }
    }
    for (first, out) in [(index, head), (first + 4 * quads.len(), tail)] {
        for (i, out) in out.iter_mut().enumerate() {
            let value = sample(|at| bytes[at], first + i, BITS);
            sums[0] += value;
            *out = value as f32;
        }
    }
    sums.iter().sum()
}
