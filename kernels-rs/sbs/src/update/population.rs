//! A population's state: where it comes from, how it is summed and where it goes.

use simt::math::fma;
use simt::{PtrMut, unroll};

use super::{Chunk, Job};
use crate::dynamics::{Step, is_scale};
use crate::memory::{Fault, Global, Memory, is_amount};

pub struct Population {
    pub number: u32,
    pub image: u32,
    pub position: u32,
    pub scale: f32,
    pub ended: bool,
}

impl Population {
    #[inline(always)]
    pub fn new(job: &Job, number: u32) -> Self {
        let (image, position) = job.positions.split(number);
        let mut scale = 1.0;
        if job.h_init.is_null() && !job.scale.is_null() {
            scale = job.scale.load(number as usize);
            if !is_scale(scale) {
                let index = job.first_image * u64::from(job.positions.get()) + u64::from(number);
                Global.report(job.status, Fault::Scale as u32, index);
            }
        }
        Self { number, image, position, scale: scale.abs(), ended: scale < 0.0 }
    }

    /// Its first neuron in `h`; the others follow at intervals of `positions`.
    #[inline(always)]
    fn h(&self, job: &Job) -> PtrMut<f32> {
        let per_image = job.neurons as usize * job.positions.get() as usize;
        job.h.add(self.image as usize * per_image + self.position as usize)
    }

    /// A chunk's starting `g`. Neurons past H repeat the last; their weights are zero.
    #[inline(always)]
    pub fn load(&self, job: &Job, chunk: u32) -> Chunk {
        let positions = job.positions.get();
        let (start, stride) =
            if job.h_init.is_null() { (self.h(job).as_const(), positions) } else { (job.h_init, 1) };
        let (mut g, mut first_bad) = ([0.0; 4], u32::MAX);
        unroll!(for i in 0..4 {
            let neuron = (4 * chunk + i as u32).min(job.neurons - 1);
            let h = start.load(neuron as usize * stride as usize);
            first_bad = first_bad.min(if is_amount(h) { u32::MAX } else { neuron });
            g[i] = h * self.scale;
        });
        if first_bad != u32::MAX && job.h_init.is_null() {
            let plane =
                (job.first_image + u64::from(self.image)) * u64::from(job.neurons) + u64::from(first_bad);
            Global.report(
                job.status,
                Fault::H as u32,
                plane * u64::from(positions) + u64::from(self.position),
            );
        }
        g
    }

    #[inline(always)]
    pub fn store(&self, job: &Job, chunk: u32, g: Chunk) {
        let (h, inverse) = (self.h(job), 1.0 / self.scale);
        unroll!(for i in 0..4 {
            let neuron = 4 * chunk + i as u32;
            if neuron < job.neurons {
                h.store(neuron as usize * job.positions.get() as usize, g[i] * inverse);
            }
        });
    }

    #[inline(always)]
    pub fn store_scale(&self, job: &Job) {
        if !job.scale.is_null() {
            job.scale.store(self.number as usize, if self.ended { -self.scale } else { self.scale });
        }
    }
}

/// `q`, from a chunk of `g` and its weights.
#[inline(always)]
pub fn weigh(g: Chunk, w: Chunk) -> Chunk {
    [g[0] * w[0], g[1] * w[1], g[2] * w[2], g[3] * w[3]]
}

/// Adds chunks pairwise, the furthest apart first. A team's lanes go on in the same way, so the
/// order of a population's sum does not depend on the size of the team.
#[inline(always)]
pub fn add_up<const CHUNKS: usize>(q: &[Chunk; CHUNKS]) -> f32 {
    let mut sums = [0.0; 8];
    unroll!(for j in 0..CHUNKS {
        sums[j] = (q[j][0] + q[j][1]) + (q[j][2] + q[j][3])
    });
    unroll!(for level in 0..3 {
        let distance = 4 >> level;
        unroll!(for j in 0..4 {
            if j < distance && j + distance < CHUNKS {
                sums[j] += sums[j + distance];
            }
        });
    });
    sums[0]
}

#[inline(always)]
pub fn advance(g: Chunk, q: Chunk, step: Step) -> Chunk {
    [step.apply(g[0], q[0]), step.apply(g[1], q[1]), step.apply(g[2], q[2]), step.apply(g[3], q[3])]
}

#[inline(always)]
pub fn advance_plainly(g: Chunk, q: Chunk, gain: f32) -> Chunk {
    [fma(gain, q[0], g[0]), fma(gain, q[1], g[1]), fma(gain, q[2], g[2]), fma(gain, q[3], g[3])]
}

/// Moves `entering` into the last register and the others one down, and returns the first. Loading
/// and storing so in a loop whose length is not a constant keeps their code short, and keeps the
/// compiler from holding every address in registers meanwhile.
#[inline(always)]
pub fn shift<const CHUNKS: usize>(g: &mut [Chunk; CHUNKS], mut entering: Chunk) -> Chunk {
    unroll!(for j in 0..CHUNKS {
        core::mem::swap(&mut g[CHUNKS - 1 - j], &mut entering)
    });
    entering
}
