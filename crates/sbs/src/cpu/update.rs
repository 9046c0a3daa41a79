//! The h-update on the CPU.
//!
//! One population's step is a long chain of dependent instructions, so a thread takes a tile of
//! populations through each slot together. Vectors run along the neurons for the sums and the
//! updates, and along the populations for the steps in between.

use std::ops::Range;
use std::slice;

use bytemuck::Zeroable;
use pulp::{Arch, Simd, WithSimd};
use quadriga_sbs_kernels::dynamics::{Step, is_scale};
use quadriga_sbs_kernels::memory::{Fault, Memory, is_amount};
use quadriga_sbs_kernels::update::Job;
use rayon::prelude::*;
use simt::PtrMut;

use super::spikes::{self, Rows, STRETCH, TILE};
use super::{Host, LINE, Line, raw};

/// Losing neurons decay through the subnormal numbers, which some processors take a hundred times
/// longer over. So `g` is kept this much too large, and set to zero where it would have underflowed.
const LIFT: f32 = (1u64 << 40) as f32;
const UNDERFLOW: f32 = LIFT * f32::from_bits(1);

/// Floats of `g` in a tile, which leave room in the L1 cache for two rows of weights each.
const TILE_FLOATS: usize = 2048;

/// # Safety
/// The job's pointers are to host arrays of the lengths that it documents, and its rows of weights
/// are whole [`Line`]s.
pub(crate) unsafe fn update(job: &Job) {
    let (arch, lines) = (Arch::new(), 4 * job.pitch as usize / LINE);
    let most = (TILE_FLOATS / (lines * LINE)).clamp(2, TILE) as u32;
    let size = job.populations.div_ceil(rayon::current_num_threads() as u32).clamp(1, most);
    (0..job.populations.div_ceil(size)).into_par_iter().for_each_init(
        || vec![Line::zeroed(); size as usize * lines],
        |g, i| {
            let numbers = i * size..job.populations.min((i + 1) * size);
            let g = bytemuck::cast_slice_mut(&mut g[..numbers.len() * lines]);
            arch.dispatch(Tile::load(job, numbers, g));
        },
    );
}

struct Tile<'a> {
    job: &'a Job,
    numbers: Range<u32>,
    g: &'a mut [f32],
    scale: [f32; TILE],
    ended: [bool; TILE],
    sum: [f32; TILE],
    /// The fields of each population's [`Step`] that is still to be applied.
    keep: [f32; TILE],
    gain: [f32; TILE],
    offset: [f32; TILE],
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
        let (sum, keep, gain, offset) = ([0.0; TILE], [1.0; TILE], [0.0; TILE], [0.0; TILE]);
        Self { job, numbers, g, scale, ended, sum, keep, gain, offset }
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

    /// `VECTORS` is the length of a row, or 0 if it is not one of the few that are unrolled.
    #[inline(always)]
    fn run<S: Simd, const VECTORS: usize>(&mut self, simd: S) {
        let job = self.job;
        let no_spikes = [job.inputs; TILE];
        // The first entry is the last slot of the stretch before.
        let mut rows = [no_spikes; 1 + STRETCH];
        for first in (0..job.slots).step_by(STRETCH) {
            let len = STRETCH.min((job.slots - first) as usize);
            spikes::fill(job, self.numbers.clone(), first, &mut rows[1..=len], &mut self.ended);
            for slot in 0..len {
                self.advance::<S, VECTORS>(simd, &rows[slot], &rows[slot + 1]);
                self.plan_steps(first + slot as u32, &rows[slot + 1]);
            }
            rows[0] = rows[len];
            self.g.iter_mut().for_each(|g| *g = if *g < UNDERFLOW { 0.0 } else { *g });
        }
        self.advance::<S, VECTORS>(simd, &rows[0], &no_spikes);
    }

    /// Applies the steps of the `last` slot and, in the same pass, forms the sums of the `next`.
    #[inline(always)]
    fn advance<S: Simd, const VECTORS: usize>(&mut self, simd: S, last: &Rows, next: &Rows) {
        let vectors = if VECTORS == 0 { 4 * self.job.pitch as usize / S::F32_LANES } else { VECTORS };
        let weights = raw(self.job.weights).cast::<S::f32s>();
        // SAFETY: no row is past S, and rows are whole aligned vectors.
        let row = |row: u32| unsafe { slice::from_raw_parts(weights.add(row as usize * vectors), vectors) };
        let g = S::as_mut_simd_f32s(self.g).0;
        for (p, g) in (0..TILE).zip(g.chunks_exact_mut(vectors)) {
            let (keep, gain) = (simd.splat_f32s(self.keep[p]), simd.splat_f32s(self.gain[p]));
            let (offset, mut sum) = (simd.splat_f32s(self.offset[p]), simd.splat_f32s(0.0));
            for ((g, &last), &next) in g.iter_mut().zip(row(last[p])).zip(row(next[p])) {
                // `Step::apply`, on a vector.
                *g = simd.mul_add_e_f32s(*g, simd.mul_add_e_f32s(gain, last, keep), offset);
                sum = simd.mul_add_e_f32s(*g, next, sum);
            }
            self.sum[p] = simd.reduce_sum_f32s(sum);
        }
    }

    #[inline(always)]
    fn plan_steps(&mut self, slot: u32, rows: &Rows) {
        let job = self.job;
        let mut eps = [Host.get(job.eps_t.cast::<f32>(), slot); TILE];
        if !job.eps_xy.is_null() {
            for ((eps, &row), number) in eps.iter_mut().zip(rows).zip(self.numbers.clone()) {
                let position = job.positions.split(number).1;
                *eps *= Host.get(job.eps_xy, row.min(job.inputs - 1) * job.positions.get() + position);
            }
        }
        for (line, eps) in
            eps.as_chunks::<LINE>().0.iter().enumerate().take(self.numbers.len().div_ceil(LINE))
        {
            for (lane, &eps) in eps.iter().enumerate() {
                let p = line * LINE + lane;
                let step = Step::new(&mut self.scale[p], self.sum[p] * (1.0 / LIFT), eps, job.forgetting);
                (self.keep[p], self.gain[p], self.offset[p]) = (step.keep, step.gain, step.offset * LIFT);
            }
        }
    }
}

impl WithSimd for Tile<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        match 4 * self.job.pitch as usize / S::F32_LANES {
            1 => self.run::<S, 1>(simd),
            2 => self.run::<S, 2>(simd),
            4 => self.run::<S, 4>(simd),
            _ => self.run::<S, 0>(simd),
        }
        self.store();
    }
}
