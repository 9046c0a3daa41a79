//! The h-update on the CPU.
//!
//! One population's step is a long chain of dependent instructions, so a thread takes a tile of
//! populations through each slot together. Vectors run along the neurons for the sums and the
//! updates, and along the populations for the steps in between.

use std::ops::Range;
use std::slice;
use std::sync::atomic::{AtomicU32, Ordering};

use bytemuck::Zeroable;
use pulp::{Arch, Simd, WithSimd};
use quadriga_sbs_kernels::dynamics::{Forgetting, Step, is_scale};
use quadriga_sbs_kernels::memory::{Fault, Memory, is_amount};
use quadriga_sbs_kernels::update::Job;
use simt::PtrMut;

use super::spikes::{self, STRETCH, TILE};
use super::{Host, LINE, Line, raw};

/// Losing neurons decay through the subnormal numbers, which some processors take a hundred times
/// longer over. So `g` is kept this much too large, and set to zero where it would have underflowed.
const LIFT: f32 = (1u64 << 40) as f32;
const UNDERFLOW: f32 = LIFT * f32::from_bits(1);

/// Floats of `g` in a tile, which leave room in the L1 cache for two rows of weights each.
const TILE_FLOATS: usize = 2048;

/// About the cycles that it takes to wake one more thread. With that cost for each, the best number
/// of threads grows as the root of the work.
const WAKING_CYCLES: usize = 25_000;

/// # Safety
/// The job's pointers are to host arrays of the lengths that it documents, and its rows of weights
/// are whole [`Line`]s.
pub(crate) unsafe fn update(job: &Job) {
    let (arch, lines) = (Arch::new(), 4 * job.pitch as usize / LINE);
    let cycles = (job.populations as usize * job.slots as usize).saturating_mul(4 + 3 * lines);
    let threads = (cycles / WAKING_CYCLES).isqrt().clamp(1, rayon::current_num_threads()) as u32;
    let most = (TILE_FLOATS / (lines * LINE)).clamp(2, TILE).next_power_of_two() as u32;
    let size = job.populations.div_ceil(threads).clamp(1, most);
    let (tiles, taken) = (job.populations.div_ceil(size), AtomicU32::new(0));
    let work = || {
        let mut g = vec![Line::zeroed(); size as usize * lines];
        while let Some(i) = Some(taken.fetch_add(1, Ordering::Relaxed)).filter(|&i| i < tiles) {
            let numbers = i * size..job.populations.min((i + 1) * size);
            let g = bytemuck::cast_slice_mut(&mut g[..numbers.len() * lines]);
            arch.dispatch(Tile::load(job, numbers, g));
        }
    };
    // The caller works too, so a small job need not wait for a thread to wake.
    rayon::in_place_scope(|scope| {
        (1..threads.min(tiles)).for_each(|_| scope.spawn(|_| work()));
        work();
    });
}

/// The arrays come first, on whole lines.
#[repr(C, align(64))]
struct Tile<'a> {
    /// Each population's [`Step`] that is still to be applied, as `g <- g * (keep + gain * w) + offset`,
    /// which needs no `q` from the pass before.
    keep: [f32; TILE],
    gain: [f32; TILE],
    offset: [f32; TILE],
    scale: [f32; TILE],
    ended: [bool; TILE],
    job: &'a Job,
    /// Copies from the job, which the compiler can then keep in registers.
    weights: *const Line,
    forgetting: Forgetting,
    numbers: Range<u32>,
    g: &'a mut [f32],
}

/// Where a neuron lies in `h`.
fn place(job: &Job, number: u32, neuron: usize) -> usize {
    let (image, position) = job.positions.split(number);
    (image as usize * job.neurons as usize + neuron) * job.positions.get() as usize + position as usize
}

impl<'a> Tile<'a> {
    fn load(job: &'a Job, numbers: Range<u32>, g: &'a mut [f32]) -> Self {
        let (mut scale, mut ended) = ([1.0; TILE], [false; TILE]);
        let before = job.first_image * u64::from(job.positions.get());
        for (p, (number, g)) in numbers.clone().zip(g.chunks_exact_mut(4 * job.pitch as usize)).enumerate() {
            if job.h_init.is_null() && !job.scale.is_null() {
                let carried = Host.get(job.scale.as_const(), number);
                if !is_scale(carried) {
                    Host.report(job.status, Fault::Scale as u32, before + u64::from(number));
                }
                (scale[p], ended[p]) = (carried.abs(), carried < 0.0);
            }
            g.fill(0.0);
            for (neuron, g) in g[..job.neurons as usize].iter_mut().enumerate() {
                *g = LIFT * scale[p] * Self::start(job, number, neuron, before);
            }
        }
        let (keep, gain, offset) = ([1.0; TILE], [0.0; TILE], [0.0; TILE]);
        Self {
            job,
            weights: raw(job.weights).cast(),
            forgetting: job.forgetting,
            numbers,
            g,
            scale,
            ended,
            keep,
            gain,
            offset,
        }
    }

    fn start(job: &Job, number: u32, neuron: usize, populations_before: u64) -> f32 {
        if !job.h_init.is_null() {
            return Host.get(job.h_init, neuron as u32);
        }
        let at = place(job, number, neuron);
        let h = Host.get(job.h.as_const().add(at), 0);
        if !is_amount(h) {
            Host.report(job.status, Fault::H as u32, populations_before * u64::from(job.neurons) + at as u64);
        }
        h
    }

    fn store(&self) {
        let job = self.job;
        for (p, (number, g)) in
            self.numbers.clone().zip(self.g.chunks_exact(4 * job.pitch as usize)).enumerate()
        {
            let (h, inverse): (PtrMut<f32>, _) =
                (job.h.add(place(job, number, 0)), 1.0 / (LIFT * self.scale[p]));
            for (neuron, g) in g[..job.neurons as usize].iter().enumerate() {
                Host.set(h.add(neuron * job.positions.get() as usize), 0, g * inverse);
            }
            if !job.scale.is_null() {
                Host.set(job.scale, number, if self.ended[p] { -self.scale[p] } else { self.scale[p] });
            }
        }
    }

    /// `LINES` is the length of a row, or 0 if it is not one of the few that are unrolled.
    #[inline(always)]
    fn run<S: Simd, const LINES: usize>(&mut self, simd: S) {
        let (job, len) = (self.job, self.numbers.len());
        let no_spikes = [job.inputs; TILE];
        // The first entry is the last slot of the stretch before.
        let mut rows = [no_spikes; 1 + STRETCH];
        let mut sums = [Line::zeroed(); LINE];
        for first in (0..job.slots).step_by(STRETCH) {
            let slots = STRETCH.min((job.slots - first) as usize);
            spikes::fill(job, self.numbers.clone(), first, &mut rows[1..=slots], &mut self.ended);
            for (slot, [last, next]) in (first..).zip(rows[..=slots].array_windows()) {
                let eps = Host.get(job.eps_t.cast::<f32>(), slot);
                // While one group's steps are worked out, the processor runs on into the next group.
                for group in (0..len.min(TILE).div_ceil(LINE)).map(|group| group * LINE) {
                    for (p, sums) in (group..len.min(TILE)).zip(&mut sums) {
                        *sums = self.advance::<S, LINES>(simd, p, last[p], next[p]);
                    }
                    let (sums, mut eps) = (add_up_each(&sums), [eps; LINE]);
                    if !job.eps_xy.is_null() {
                        (group..len).zip(&mut eps).for_each(|(p, eps)| *eps *= self.eps_xy(p, next[p]));
                    }
                    self.plan_steps(group / LINE, sums, eps);
                }
            }
            rows[0] = rows[slots];
            self.g.iter_mut().for_each(|g| *g = if *g < UNDERFLOW { 0.0 } else { *g });
        }
        for (p, &last) in rows[0][..len].iter().enumerate() {
            self.advance::<S, LINES>(simd, p, last, job.inputs);
        }
    }

    /// Applies a population's step for the row `last` and, in the same pass, forms the partial sums
    /// for the row `next`.
    #[inline(always)]
    fn advance<S: Simd, const LINES: usize>(&mut self, simd: S, p: usize, last: u32, next: u32) -> Line {
        let lines = if LINES == 0 { 4 * self.job.pitch as usize / LINE } else { LINES };
        let weights = self.weights;
        // SAFETY: no row is past S, `p` is within the tile, and rows of both are whole lines.
        let (last, next, g) = unsafe {
            let row = |row: u32| slice::from_raw_parts(weights.add(row as usize * lines), lines);
            (
                row(last),
                row(next),
                slice::from_raw_parts_mut(self.g.as_mut_ptr().cast::<Line>().add(p * lines), lines),
            )
        };
        let (keep, gain) = (simd.splat_f32s(self.keep[p]), simd.splat_f32s(self.gain[p]));
        let (offset, mut sums) = (simd.splat_f32s(self.offset[p]), Line::zeroed());
        for ((g, last), next) in g.iter_mut().zip(last).zip(next) {
            let (g, sums) = (g.vectors_mut::<S>(), sums.vectors_mut::<S>());
            for v in 0..g.len() {
                g[v] = simd.mul_add_e_f32s(
                    g[v],
                    simd.mul_add_e_f32s(gain, last.vectors::<S>()[v], keep),
                    offset,
                );
                sums[v] = simd.mul_add_e_f32s(g[v], next.vectors::<S>()[v], sums[v]);
            }
        }
        sums
    }

    #[inline(always)]
    fn eps_xy(&self, p: usize, row: u32) -> f32 {
        let job = self.job;
        if job.eps_xy.is_null() {
            return 1.0;
        }
        let position = job.positions.split(self.numbers.start + p as u32).1;
        Host.get(job.eps_xy, row.min(job.inputs - 1) * job.positions.get() + position)
    }

    #[inline(always)]
    fn plan_steps(&mut self, group: usize, sums: [f32; LINE], eps: [f32; LINE]) {
        let mut scale = self.scale.as_chunks::<LINE>().0[group];
        let [mut keep, mut gain, mut offset] = [[0.0; LINE]; 3];
        for i in 0..LINE {
            let step = Step::new(&mut scale[i], sums[i] * (1.0 / LIFT), eps[i], self.forgetting);
            [keep[i], gain[i], offset[i]] = [step.keep, step.gain * step.keep, step.offset * LIFT];
        }
        self.scale.as_chunks_mut().0[group] = scale;
        self.keep.as_chunks_mut().0[group] = keep;
        self.gain.as_chunks_mut().0[group] = gain;
        self.offset.as_chunks_mut().0[group] = offset;
    }
}

impl Line {
    #[inline(always)]
    fn vectors<S: Simd>(&self) -> &[S::f32s] {
        bytemuck::cast_slice(slice::from_ref(self))
    }

    #[inline(always)]
    fn vectors_mut<S: Simd>(&mut self) -> &mut [S::f32s] {
        bytemuck::cast_slice_mut(slice::from_mut(self))
    }
}

#[inline(always)]
fn add_pairs<const N: usize>(values: &[f32]) -> [f32; N] {
    let mut sums = [0.0; N];
    for (sum, [even, odd]) in sums.iter_mut().zip(values.as_chunks().0) {
        *sum = even + odd;
    }
    sums
}

/// Three vector instructions a line, where adding up each by itself takes eight.
#[inline(always)]
fn add_up_each(lines: &[Line; LINE]) -> [f32; LINE] {
    add_pairs(&add_pairs::<32>(&add_pairs::<64>(&add_pairs::<128>(bytemuck::cast_slice(lines)))))
}

impl WithSimd for Tile<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        match 4 * self.job.pitch as usize / LINE {
            1 => self.run::<S, 1>(simd),
            2 => self.run::<S, 2>(simd),
            4 => self.run::<S, 4>(simd),
            _ => self.run::<S, 0>(simd),
        }
        self.store();
    }
}
