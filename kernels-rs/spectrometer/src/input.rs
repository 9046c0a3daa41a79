//! Unpacking and gating, straight into the registers of a tile's wide stage.

use bytemuck::{Pod, Zeroable};
use simt::{Ptr, block, unroll};

use crate::butterfly::{Complex, Points};
use crate::gates::{GATE, Gates};
use crate::run::Run;
use crate::samples::{Packing, Quad, sample};
use crate::tile::Tile;

/// Which time of a unit each position of a tile holds. Every bit of the position adds its own share.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Spread {
    /// The bits among the low five that count. Frames of 16 samples are transformed twice over.
    pub low_mask: u32,
    /// How many bits above those step by `middle_stride`.
    pub middle_bits: u32,
    /// The next frame of a unit, or the next 32 columns.
    pub middle_stride: u32,
    /// The step of the remaining bits.
    pub high_stride: u32,
}

impl Spread {
    /// The time at `position`.
    #[inline(always)]
    pub const fn time(self, position: u32) -> u32 {
        let middle = (position >> 5) & ((1 << self.middle_bits) - 1);
        let high = position >> 5 >> self.middle_bits;
        (position & self.low_mask) + middle * self.middle_stride + high * self.high_stride
    }
}

/// A block of samples, as the transforms read it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Input {
    /// The first heap.
    pub data: Ptr<u8>,
    /// The heaps' states, and the fill values.
    pub gates: Gates,
    /// How the samples are stored.
    pub packing: Packing,
    /// How a tile samples its unit.
    pub spread: Spread,
    /// The time of the start of each eighth of a tile.
    pub row_times: [u32; 8],
    /// The same in bytes.
    pub row_bytes: [u32; 8],
    /// The logarithm of the samples in a heap, for runs that are not irregular.
    pub heap_shift: u32,
    /// The time from one transform of a run to the next.
    pub advance: u32,
}

/// One polarisation of one transform.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub run: Ptr<Run>,
    pub flags: u32,
    pub polarisation: u32,
    /// For each part, the time of this thread's first point.
    pub starts: [u32; 2],
}

impl Input {
    /// As [`Packing::index`], in bytes, for regular runs and a time that is a multiple of four.
    #[inline(always)]
    fn byte(&self, polarisation: u32, time: u32) -> u32 {
        let turns = (time >> self.heap_shift) * (self.packing.polarisations - 1) + polarisation;
        (time + (turns << self.heap_shift)) / 4 * (self.packing.bits / 2)
    }

    /// This thread's points, and the sum of the kept samples among them. It can prefetch the tile
    /// that is `later`.
    #[inline(always)]
    pub(crate) fn load(&self, tile: Tile, step: Step, later: Option<u32>) -> (Points, i32) {
        let thread = block::thread_afresh();
        let (mut parts, mut sums) = ([[0.0; 32]; 2], [0; 2]);
        if step.flags & Run::IRREGULAR != 0 {
            sums[0] = self.gather(tile, step, thread);
            unroll!(for i in 0..32 {
                Complex { re: parts[0][i], im: parts[1][i] } = tile.wide_slot(thread, i as u32).load(0);
            });
        } else {
            if self.packing.bits == 8 {
                self.unpack::<false>(step, later, &mut parts, &mut sums);
            } else {
                self.unpack::<true>(step, later, &mut parts, &mut sums);
            }
            if step.flags & (Run::MIXED[0] | Run::MIXED[1] | Run::LONE) != 0 {
                unroll!(for part in 0..2 {
                    if step.flags & Run::MIXED[part] != 0 {
                        sums[part] -= self.replace_dropped(step, step.starts[part], &mut parts[part]);
                    }
                });
                if step.flags & Run::LONE != 0 {
                    (parts[1], sums[1]) = ([0.0; 32], 0);
                }
            }
        }
        let mut points = [Complex::ZERO; 32];
        unroll!(for i in 0..32 {
            points[i] = Complex { re: parts[0][i], im: parts[1][i] };
        });
        let repeated = (4 * thread) & 31 & !self.spread.low_mask != 0;
        (points, if repeated { 0 } else { sums[0] + sums[1] })
    }

    #[inline(always)]
    fn unpack<const PACKED: bool>(
        &self,
        step: Step,
        later: Option<u32>,
        parts: &mut [[f32; 32]; 2],
        sums: &mut [i32; 2],
    ) {
        let bytes =
            [self.byte(step.polarisation, step.starts[0]), self.byte(step.polarisation, step.starts[1])];
        let mut quads = [Quad::default(); 16];
        unroll!(for i in 0..16 {
            let first = self.data.add(bytes[i % 2] as usize & !3);
            quads[i] = Quad::load::<PACKED>(first.add(self.row_bytes[i / 2] as usize).cast());
        });
        if let Some(later) = later {
            // Each thread asks for one row of 32 positions.
            let thread = block::thread_afresh();
            let later = (later + self.spread.time(32 * thread)).wrapping_sub(self.spread.time(4 * thread));
            unroll!(for part in 0..2 {
                self.data.prefetch_l2(self.byte(step.polarisation, step.starts[part].wrapping_add(later)) as usize);
            });
        }
        unroll!(for i in 0..16 {
            // Units start on whole words, so both parts have the same phase.
            let samples = quads[i].decode::<PACKED>(self.packing.bits, bytes[0] % 4, &mut sums[i % 2]);
            unroll!(for j in 0..4 {
                parts[i % 2][i / 2 * 4 + j] = samples[j];
            });
        });
    }

    /// Puts the fill value in place of samples from outside the gate, and returns their sum.
    #[inline(always)]
    fn replace_dropped(&self, step: Step, start: u32, samples: &mut [f32; 32]) -> i32 {
        let gate = step.flags & Run::GATE;
        let fill = self.gates.fill(step.polarisation, gate) as f32;
        let mut dropped = 0.0;
        unroll!(for row in 0..8 {
            let heap = (start + self.row_times[row]) >> self.heap_shift;
            let kept = u32::from(self.gates.states.load_read_only(heap as usize) & GATE) == gate;
            unroll!(for j in 0..4 {
                let sample = &mut samples[4 * row + j];
                if !kept {
                    dropped += *sample;
                    *sample = fill;
                }
            });
        });
        simt::math::round_to_i32(dropped)
    }

    /// Fetches samples one by one into this thread's slots, and returns the sum of those kept.
    #[inline(always)]
    fn gather(&self, tile: Tile, step: Step, thread: u32) -> i32 {
        let Packing { bits, turn, parts, .. } = self.packing;
        let [first, end] = step.run.load(0).window;
        let gate = step.flags & Run::GATE;
        let fill = self.gates.fill(step.polarisation, gate) as f32;
        let mut sum = 0;
        block::sync();
        for i in 0..32 {
            let offset = self.spread.time((i / 4) << (tile.levels() - 3)) + i % 4;
            let mut point = [0.0; 2];
            unroll!(for part in 0..2 {
                let time = step.starts[part] + offset;
                if (first..end).contains(&time) && !(part == 1 && step.flags & Run::LONE != 0) {
                    let index = self.packing.index(step.polarisation, time) + part * (parts as usize - 1);
                    let value = sample(|i| self.data.load_read_only(i), index, bits);
                    let kept = step.flags & Run::MIXED[part] == 0
                        || u32::from(self.gates.states.load_read_only((time / turn) as usize) & GATE) == gate;
                    sum += if kept { value } else { 0 };
                    point[part] = if kept { value as f32 } else { fill };
                }
            });
            tile.wide_slot(thread, i).cast().store(0, point);
        }
        sum
    }
}
