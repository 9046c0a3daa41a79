//! The kernel for populations too large for a warp. Thread `i` owns chunks `i`, `i + threads` and
//! so on: the first few in registers, the rest in global memory.

use simt::{Shared, block, unroll, warp};

use super::feed::{Feed, with_eps_xy};
use super::population::{Population, add_up, advance, shift, weigh};
use super::{Job, WIDE_CHUNKS};
use crate::dynamics::Step;
use crate::memory::Global;

#[inline(always)]
pub fn run<const DRAWN: bool>(job: &Job) {
    let (thread, threads) = (block::thread(), block::threads());
    let overflow = job.overflow.add(block::index() as usize * job.pitch as usize);
    let held = WIDE_CHUNKS as u32 * threads;
    let spilled = || block::stride(job.pitch - held).map(|i| (held + i) as usize);
    let mut number = block::index();
    while number < job.populations {
        let mut population = Population::new(job, number);
        let mut g = [[0.0; 4]; WIDE_CHUNKS];
        for j in 0..job.registers {
            shift(&mut g, population.load(job, j * threads + thread));
        }
        for chunk in spilled() {
            overflow.store(chunk, population.load(job, chunk as u32));
        }

        // Each warp keeps its own copy of the feed.
        Feed::<32, DRAWN>::run(
            job,
            false,
            &mut population,
            |site, cell| job.sampler.cell_entry(Global, site, cell),
            #[inline(always)]
            |population, first, own, eps| {
                let own_eps = with_eps_xy(job, population.position, own, eps);
                for turn in 0..(job.slots.div_ceil(4) - first).min(warp::SIZE) {
                    let (rows, eps) = (warp::shuffle(own, turn), warp::shuffle(own_eps, turn));
                    unroll!(for k in 0..4 {
                        let row = job.weights.add(rows[k] as usize * job.pitch as usize);
                        let mut q = [[0.0; 4]; WIDE_CHUNKS];
                        unroll!(for j in 0..WIDE_CHUNKS {
                            q[j] = weigh(g[j], row.load_read_only((j as u32 * threads + thread) as usize));
                        });
                        let spilled_q = |chunk| weigh(overflow.load(chunk), row.load_read_only(chunk));
                        let sum = spilled().fold(add_up(&q), |sum, chunk| sum + add_up(&[spilled_q(chunk)]));
                        let step =
                            Step::new(&mut population.scale, block_sum(sum, k), eps[k], job.forgetting);
                        unroll!(for j in 0..WIDE_CHUNKS {
                            g[j] = advance(g[j], q[j], step)
                        });
                        for chunk in spilled() {
                            overflow.store(chunk, advance(overflow.load(chunk), spilled_q(chunk), step));
                        }
                    });
                }
            },
        );

        block::sync();
        for j in 0..job.registers {
            population.store(job, j * threads + thread, shift(&mut g, [0.0; 4]));
        }
        for chunk in spilled() {
            population.store(job, chunk as u32, overflow.load(chunk));
        }
        if thread == 0 {
            population.store_scale(job);
        }
        number += block::count();
    }
}

/// Steps use two buffers in turn, so one barrier each is enough.
#[inline(always)]
fn block_sum(value: f32, step: usize) -> f32 {
    let sums = Shared::<f32>::at(0).add(step as u32 % 2 * warp::SIZE);
    let own = warp::sum(value);
    if warp::lane() == 0 {
        sums.store(warp::index(), own);
    }
    block::sync();
    warp::sum(if warp::lane() < block::threads() / warp::SIZE { sums.load(warp::lane()) } else { 0.0 })
}
