//! From partial spectra to records.
//!
//! For real frames `a` and `b` and `Z = FFT(a + ib)`, `|A[k]|^2 + |B[k]|^2` is the mean of `|Z[k]|^2`
//! and `|Z[-k]|^2`. The same holds for `X conj Y`, with the second term conjugated.

use bytemuck::{Pod, Zeroable};
use simt::{Ptr, PtrMut, Shared, block, grid, unroll};

use crate::gates::Gates;
use crate::tile::{STAGE_LEVELS, WARP_LEVELS};

/// Threads in a block of either kernel.
pub const THREADS: u32 = 256;
/// Values of a slot that one block of the reduction takes.
pub const REDUCED_VALUES: u32 = 16;
/// Shared memory for a block of the reduction.
pub const REDUCE_SHARED_BYTES: u32 = 8 * THREADS;

/// Sums of `|X|^2`, `|Y|^2` and the two parts of `X conj Y` in one bin. Power uses only the first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Coherence(pub [f64; 4]);

impl Coherence {
    /// The channel of real frames that this bin and its `mirror` share.
    #[inline(always)]
    pub fn fold(self, mirror: Self) -> Self {
        let ([a, b, c, d], [e, f, g, h]) = (self.0, mirror.0);
        Self([0.5 * (a + e), 0.5 * (b + f), 0.5 * (c + g), 0.5 * (d - h)])
    }

    /// Adds to channel 0 what `frames` frames give that hold nothing but each polarisation's fill.
    #[inline(always)]
    pub fn with_absent(self, frames: u32, length: u32, fills: [f64; 2]) -> Self {
        let [x, y] = [fills[0] * f64::from(length), fills[1] * f64::from(length)];
        let (frames, [xx, yy, re, im]) = (f64::from(frames), self.0);
        Self([xx + frames * x * x, yy + frames * y * y, re + frames * x * y, im])
    }

    /// I, Q, U and V. Without a second polarisation, I is the power.
    #[inline(always)]
    pub fn stokes(self) -> [f64; 4] {
        let [xx, yy, re, im] = self.0;
        [xx + yy, xx - yy, 2.0 * re, -2.0 * im]
    }
}

/// One gate's spectrum, or its four for Stokes, over the part of a record that lies in one block.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Spectrum {
    /// The first slot of its partial spectra.
    pub first_slot: u32,
    /// How many there are.
    pub slots: u32,
    /// Frames that were not transformed, because the gate has no sample in them.
    pub absent: u32,
    /// The record, counted from the first that this launch writes.
    pub record: u32,
    /// 0 or 1.
    pub gate: u32,
    /// The polarisation; 0 for Stokes.
    pub polarisation: u32,
    /// 1 if the record began in an earlier block.
    pub continued: u32,
    /// 1 if the record ends here.
    pub complete: u32,
}

/// The arguments of the fold.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Folding {
    /// The spectra to make.
    pub spectra: Ptr<Spectrum>,
    /// The slots.
    pub partials: Ptr<f32>,
    /// The fill values.
    pub gates: Gates,
    /// The sums of a record that spans blocks, in the order of the threads.
    pub carry: PtrMut<f64>,
    /// The finished records, by product, gate and channel.
    pub records: PtrMut<f32>,
    /// How many spectra.
    pub count: u32,
    /// The logarithm of the frame's length.
    pub levels: u32,
    /// Channels in a spectrum.
    pub channels: u32,
    /// Products in a record: 4 for Stokes.
    pub products: u32,
}

#[inline(always)]
pub(crate) fn reduce(partials: PtrMut<f32>, slot_len: u32, ranges: Ptr<[u32; 2]>) {
    const SHARES: u32 = THREADS / REDUCED_VALUES;
    let (thread, blocks) = (block::thread(), slot_len / REDUCED_VALUES);
    let [first, count] = ranges.load((block::index() / blocks) as usize);
    let value = block::index() % blocks * REDUCED_VALUES + thread % REDUCED_VALUES;
    let values = partials.add(first as usize * slot_len as usize + value as usize);
    let mut sum = 0.0;
    let mut slot = thread / REDUCED_VALUES;
    while slot < count {
        let mut loaded = [0.0; 16];
        unroll!(for i in 0..16 {
            if slot < count {
                loaded[i] = values.load(slot as usize * slot_len as usize);
            }
            slot += SHARES;
        });
        unroll!(for i in 0..16 {
            sum += f64::from(loaded[i]);
        });
    }
    let shares = Shared::<f64>::at(0).add(thread);
    shares.store(0, sum);
    block::sync();
    if thread < REDUCED_VALUES {
        values.store(0, (0..SHARES).map(|share| shares.load(share * REDUCED_VALUES)).sum::<f64>() as f32);
    }
}

/// Channels for each thread of the fold, to have enough loads in flight.
const POWER_CHANNELS: usize = 8;
const STOKES_CHANNELS: usize = 4;
/// Shared memory for a block of the fold: its values, in padded rows of 32.
pub const FOLD_SHARED_BYTES: u32 = 4 * 33 * THREADS / 32 * POWER_CHANNELS as u32;

/// Threads that share a spectrum in the fold.
pub const fn threads_per_spectrum(channels: u32, stokes: bool) -> u32 {
    let threads = channels.div_ceil(if stokes { STOKES_CHANNELS } else { POWER_CHANNELS } as u32);
    if threads > THREADS { threads.next_multiple_of(THREADS) } else { threads }
}

#[inline(always)]
pub(crate) fn fold(folding: Folding) {
    if folding.products == 4 {
        fold_channels::<4, STOKES_CHANNELS>(folding)
    } else {
        fold_channels::<1, POWER_CHANNELS>(folding)
    }
}

/// A plane holds bin `k` in row `k % rows`, at `k / rows`; frames shorter than a row share each 32
/// values of it. With many rows, a block reads 32 columns of a band of them and transposes that.
#[inline(always)]
fn fold_channels<const PLANES: usize, const EACH: usize>(folding: Folding) {
    let Folding { levels, channels, products, .. } = folding;
    let (thread, threads) = (grid::thread() as u32, threads_per_spectrum(channels, PLANES == 4));
    if thread / threads >= folding.count {
        return;
    }
    let spectrum = folding.spectra.load_read_only((thread / threads) as usize);
    let (thread, together) = (thread % threads, threads.min(THREADS));
    let first = thread / THREADS * THREADS * EACH as u32;
    let local = |i: usize| thread % THREADS + i as u32 * together;
    let index = |i: usize| first + local(i);

    let length = 1 << levels;
    let complex = channels == length;
    let row_levels = levels.saturating_sub(WARP_LEVELS);
    let band = THREADS / 32 * EACH as u32;
    let transposes = 1 << row_levels >= band;
    let channel = |index: u32| {
        if !transposes || index >= channels - 1 {
            return index.min(channels - 1);
        }
        let (tile, tile_levels) = (index / 32 / band, if complex { 5 } else { 4 });
        let column = 32 * (tile & ((1 << tile_levels) - 1)) + index % 32;
        (tile >> tile_levels) * band + index / 32 % band + (column << row_levels)
    };
    let doubled = u32::from(length == 16);
    let lane_levels = levels.saturating_sub(STAGE_LEVELS).min(STAGE_LEVELS);
    let place = |bin: u32| {
        let bin = (bin & (length - 1)) << doubled;
        let (row, column) = (bin & ((1 << row_levels) - 1), bin >> row_levels);
        (row << WARP_LEVELS) + 32 * (column >> lane_levels) + (column & ((1 << lane_levels) - 1))
    };
    let mut places = [[0; 2]; EACH];
    unroll!(for i in 0..EACH {
        let bin = if complex { channel(index(i)) + length / 2 } else { channel(index(i)) };
        places[i] = [place(bin), place(bin.wrapping_neg())];
    });
    let plane_len = 1usize << (row_levels + WARP_LEVELS);
    let frame_levels = STAGE_LEVELS - lane_levels;
    let mut sums = [Coherence::default(); EACH];
    for frame in 0..spectrum.slots << frame_levels {
        let slot = folding
            .partials
            .add((spectrum.first_slot + (frame >> frame_levels)) as usize * plane_len * PLANES);
        let frame = slot.add(((frame << lane_levels) % 32) as usize);
        unroll!(for i in 0..EACH {
            let mut sides = [Coherence::default(); 2];
            unroll!(for plane in 0..PLANES {
                unroll!(for side in 0..2 {
                    sides[side].0[plane] =
                        frame.load_read_only(plane * plane_len + places[i][side] as usize).into();
                });
            });
            let values = if complex { sides[0] } else { sides[0].fold(sides[1]) };
            unroll!(for plane in 0..PLANES {
                sums[i].0[plane] += values.0[plane] * if doubled == 1 { 0.25 } else { 1.0 };
            });
        });
    }
    if index(0) == 0 && spectrum.absent != 0 {
        let fill = |polarisation| folding.gates.fill(polarisation, spectrum.gate);
        let fills = [fill(spectrum.polarisation), if PLANES == 4 { fill(1) } else { 0.0 }];
        sums[0] = sums[0].with_absent(spectrum.absent, length, fills);
    }

    let record = folding.records.add(spectrum.record as usize * 2 * products as usize * channels as usize);
    unroll!(for product in 0..PLANES {
        let start =
            (2 * (product + spectrum.polarisation as usize) + spectrum.gate as usize) * channels as usize;
        let carry = |i: usize| folding.carry.add(start + index(i) as usize);
        let mut values = [0.0; EACH];
        unroll!(for i in 0..EACH {
            let is_carried = spectrum.continued == 1 && index(i) < channels;
            values[i] = sums[i].stokes()[product] + if is_carried { carry(i).load(0) } else { 0.0 };
        });
        if spectrum.complete == 0 {
            unroll!(for i in 0..EACH {
                if index(i) < channels {
                    carry(i).store(0, values[i]);
                }
            });
            return;
        }
        let shared = |local: u32| Shared::<f32>::at(0).add(local + local / 32);
        if transposes {
            block::sync();
            unroll!(for i in 0..EACH {
                shared(local(i)).store(0, values[i] as f32);
            });
            block::sync();
        }
        unroll!(for i in 0..EACH {
            let local = if transposes { local(i) % band * 32 + local(i) / band } else { local(i) };
            if first + local < channels {
                let value = if transposes { shared(local).load(0) } else { values[i] as f32 };
                record.store(start + channel(first + local) as usize, value);
            }
        });
    });
}
