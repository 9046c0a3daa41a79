//! The staged and streamed kernels: a team of `LANES` lanes to a population.
//!
//! Eight lanes read 16 bytes each in one pass over shared memory's banks. If they belong to
//! several teams, they read rows that nothing relates. So lane `l` of the eight holds in register
//! `j` the chunk `l ^ (2 * j)` in a team of two, and the chunk `l + j` in a team of one, whose rows
//! are stored over and over so that this never wraps. Whatever the rows, the eight then cover all
//! the banks.

use simt::{Shared, block, unroll, warp};

use super::feed::{Feed, Quad};
use super::population::{Population, advance, dot_all, shift};
use super::{Chunk, Job, STAGED_PITCH};
use crate::dynamics::Step;
use crate::memory::Global;

struct Team<const LANES: u32, const CHUNKS: usize, const DRAWN: bool> {
    population: Population,
    g: [Chunk; CHUNKS],
}

/// Whole warps work through the block's populations, `32 / LANES` at a time.
#[inline(always)]
pub fn run<const LANES: u32, const CHUNKS: usize, const DRAWN: bool>(job: &Job) {
    let staged = Team::<LANES, CHUNKS, DRAWN>::STAGED;
    if staged {
        for i in block::stride((job.inputs + 1) * job.pitch) {
            Shared::<Chunk>::at(0).store(i, job.weights.load_read_only(i as usize));
        }
        block::sync();
    }
    // Through a shuffle, the compiler knows that the warp never parts in this loop.
    let mut tile = warp::shuffle(warp::index(), 0);
    while tile < job.tiles_per_block {
        let first = (block::index() * job.tiles_per_block + tile) * (warp::SIZE / LANES);
        if first >= job.populations {
            break;
        }
        // Teams past the end shadow the last population, so that the warp stays whole.
        let number = first + warp::lane() / LANES;
        let mut team = Team::<LANES, CHUNKS, DRAWN>::load(job, number.min(job.populations - 1));
        if job.slots > 0 {
            if staged { team.run_staged(job) } else { team.run_streamed(job) }
        }
        warp::sync();
        if number < job.populations {
            team.store(job);
        }
        tile += block::threads() / warp::SIZE;
    }
}

impl<const LANES: u32, const CHUNKS: usize, const DRAWN: bool> Team<LANES, CHUNKS, DRAWN> {
    const STAGED: bool = LANES < 8;
    const WIDTH: u32 = LANES * CHUNKS as u32;
    const PITCH: u32 = if Self::STAGED { STAGED_PITCH } else { Self::WIDTH };

    /// The chunk in this lane's register `j`.
    #[inline(always)]
    fn chunk(j: u32) -> u32 {
        let (lane, start) = (warp::lane(), j * LANES);
        match LANES {
            1 => (lane + start) % Self::WIDTH,
            2 => (lane % 8) ^ start,
            _ => start + lane % LANES,
        }
    }

    #[inline(always)]
    fn load(job: &Job, number: u32) -> Self {
        let population = Population::new(job, number);
        let mut g = [[0.0; 4]; CHUNKS];
        for j in 0..job.registers {
            shift(&mut g, population.load(job, Self::chunk(j)));
        }
        Self { population, g }
    }

    #[inline(always)]
    fn store(mut self, job: &Job) {
        for j in 0..job.registers {
            self.population.store(job, Self::chunk(j), shift(&mut self.g, [0.0; 4]));
        }
        if warp::lane().is_multiple_of(LANES) {
            self.population.store_scale(job);
        }
    }

    #[inline(always)]
    fn step(&mut self, job: &Job, w: &[Chunk; CHUNKS], eps: f32) {
        let mut sum = dot_all(&self.g, w);
        unroll!(for level in 0..5 {
            let distance = 16 >> level;
            if distance < LANES {
                sum += warp::shuffle_xor(sum, distance);
            }
        });
        let step = Step::new(&mut self.population.scale, sum, eps, job.forgetting);
        unroll!(for j in 0..CHUNKS {
            self.g[j] = advance(self.g[j], w[j], step)
        });
    }

    /// The alias tables follow the weights in shared memory, a column to each team.
    #[inline(always)]
    fn run_staged(&mut self, job: &Job) {
        let mut feed = Feed::<LANES, DRAWN>::new(job, &self.population);
        let teams = (block::threads() / LANES).next_multiple_of(warp::SIZE);
        let table = Shared::<Chunk>::at(0).add((job.inputs + 1) * Self::PITCH).cast::<u32>();
        let table = table.add(block::thread() / LANES);
        if DRAWN {
            let site = job.sampler.site(Global, self.population.number);
            let mut cell = warp::lane() % LANES;
            while cell < job.sampler.cells.count && !site.silent {
                table.store(cell * teams, job.sampler.cell_entry(Global, &site, cell));
                cell += LANES;
            }
            warp::sync();
        }
        let start = Shared::<Chunk>::at(0).add(warp::lane() % 8);
        for number in 0..job.slots.div_ceil(4) {
            let quad = feed.quad(job, &mut self.population, number, |_, cell| table.load(cell * teams));
            unroll!(for k in 0..4 {
                let row = start.add(quad.rows[k] * Self::PITCH).address();
                let mut w = [[0.0; 4]; CHUNKS];
                unroll!(for j in 0..CHUNKS {
                    let chunk = j as u32 * LANES;
                    let swizzle = if LANES == 1 { 0 } else { chunk % 8 };
                    w[j] = Shared::<Chunk>::from_address(row ^ (swizzle * 16)).load(chunk - swizzle);
                });
                self.step(job, &w, quad.eps[k]);
            });
        }
    }

    /// Rows are loaded in pairs, two steps before they are needed. A branch follows each pair, or the
    /// compiler would put the loads off. The first steps have no spikes.
    #[inline(always)]
    fn run_streamed(&mut self, job: &Job) {
        let mut feed = Feed::<LANES, DRAWN>::new(job, &self.population);
        let start = job.weights.add((warp::lane() % LANES) as usize);
        let load = |rows: [u32; 2]| {
            let mut w = [[[0.0; 4]; CHUNKS]; 2];
            unroll!(for k in 0..2 {
                let row = start.add(rows[k] as usize * Self::PITCH as usize);
                unroll!(for j in 0..CHUNKS {
                    w[k][j] = row.load_read_only(j * LANES as usize)
                });
            });
            w
        };
        let (mut quad, mut early) = (Quad { rows: [job.inputs; 4], eps: [0.0; 4] }, [[[0.0; 4]; CHUNKS]; 2]);
        for number in 0..job.slots.div_ceil(4) + 1 {
            let late = load([quad.rows[2], quad.rows[3]]);
            let next = feed.quad(job, &mut self.population, number, |site, cell| {
                job.sampler.cell_entry(Global, site, cell)
            });
            unroll!(for k in 0..2 {
                self.step(job, &early[k], quad.eps[k])
            });
            early = load([next.rows[0], next.rows[1]]);
            if number > 0 {
                unroll!(for k in 0..2 {
                    self.step(job, &late[k], quad.eps[2 + k])
                });
            }
            quad = next;
        }
    }
}
