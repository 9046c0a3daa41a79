//! The dense and spread kernels: a team of `LANES` lanes to a population.
//!
//! Eight lanes read 16 bytes each in one pass over shared memory's banks. If they belong to
//! several teams, they read rows that nothing relates. So lane `l` of the eight holds in register
//! `j` the chunk `l ^ (LANES * j)`; or in a team of one the chunk `l + j`, of rows that are stored
//! over and over so that this never wraps. Whatever the rows, the eight then cover all the banks.

use simt::math::fma;
use simt::{Shared, block, unroll, warp};

use super::feed::{Feed, eps_t, with_eps_xy};
use super::population::{Population, add_up, advance, advance_plainly, shift, weigh};
use super::{Chunk, Job, MAILBOX_BYTES, SOLO_PITCH};
use crate::dynamics::Step;
use crate::memory::Global;

/// A lane's part of a population's `g`.
struct Member<const LANES: u32, const CHUNKS: usize, const DRAWN: bool> {
    g: [Chunk; CHUNKS],
}

/// Whole warps work through the block's populations, `32 / LANES` at a time.
#[inline(always)]
pub fn run<const LANES: u32, const CHUNKS: usize, const DRAWN: bool>(job: &Job) {
    if job.is_staged != 0 {
        stage(job);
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
        let mut population = Population::new(job, number.min(job.populations - 1));
        let mut member = Member::<LANES, CHUNKS, DRAWN>::load(job, &population);
        if LANES < 4 {
            member.run_dense(job, &mut population)
        } else {
            member.run_spread(job, &mut population)
        }
        warp::sync();
        if number < job.populations {
            member.store(job, &population);
        }
        tile += block::threads() / warp::SIZE;
    }
}

/// Copies the weights to shared memory, with eight loads in flight for each thread.
#[inline(always)]
fn stage(job: &Job) {
    let (len, mut first) = ((job.inputs + 1) * job.pitch, block::thread());
    while first < len {
        let (at, mut chunks) = (|k: usize| first + k as u32 * block::threads(), [[0.0; 4]; 8]);
        unroll!(for k in 0..8 {
            chunks[k] = job.weights.load_read_only(at(k).min(len - 1) as usize)
        });
        unroll!(for k in 0..8 {
            if at(k) < len {
                Shared::<Chunk>::at(0).store(at(k), chunks[k]);
            }
        });
        first += 8 * block::threads();
    }
    block::sync();
}

/// Whether a round's steps are plain for the whole warp, if no quad of it has larger steps than
/// those of one of its `LANES` lanes.
#[inline(always)]
fn are_plain<const LANES: u32>(job: &Job, scale: f32, [a, b, c, d]: [f32; 4]) -> bool {
    let mut growth = fma(1.0 + a, b, 1.0 + a) * fma(1.0 + c, d, 1.0 + c);
    for _ in 0..LANES.ilog2() {
        growth *= growth;
    }
    warp::all(job.forgetting.is_none() & Step::stay_plain(scale, growth))
}

impl<const LANES: u32, const CHUNKS: usize, const DRAWN: bool> Member<LANES, CHUNKS, DRAWN> {
    const WIDTH: u32 = LANES * CHUNKS as u32;
    const PITCH: u32 = if LANES == 1 { SOLO_PITCH } else { Self::WIDTH };

    /// Where in a row this lane's register `j` lies, as a part that varies with the lane and one that
    /// is constant.
    #[inline(always)]
    fn column(j: u32) -> (u32, u32) {
        let (lane, start) = (warp::lane(), j * LANES);
        match LANES {
            2 | 4 => ((lane % 8) ^ (start % 8), start / 8 * 8),
            _ => (lane % LANES.max(8), start),
        }
    }

    #[inline(always)]
    fn chunk(j: u32) -> u32 {
        let (varying, constant) = Self::column(j);
        if LANES == 1 { (varying + constant) % Self::WIDTH } else { varying + constant }
    }

    #[inline(always)]
    fn load(job: &Job, population: &Population) -> Self {
        let mut g = [[0.0; 4]; CHUNKS];
        for j in 0..job.registers {
            shift(&mut g, population.load(job, Self::chunk(j)));
        }
        Self { g }
    }

    #[inline(always)]
    fn store(mut self, job: &Job, population: &Population) {
        for j in 0..job.registers {
            population.store(job, Self::chunk(j), shift(&mut self.g, [0.0; 4]));
        }
        if warp::lane().is_multiple_of(LANES) {
            population.store_scale(job);
        }
    }

    #[inline(always)]
    fn staged_row(row: u32) -> [Chunk; CHUNKS] {
        let start = Shared::<Chunk>::at(0).add(Self::column(0).0).add(row * Self::PITCH).address();
        let mut w = [[0.0; 4]; CHUNKS];
        unroll!(for j in 0..CHUNKS {
            let constant = Self::column(j as u32).1;
            w[j] = Shared::<Chunk>::from_address(start ^ (16 * (j as u32 * LANES - constant))).load(constant);
        });
        w
    }

    #[inline(always)]
    fn global_row(job: &Job, row: u32) -> [Chunk; CHUNKS] {
        let mut w = [[0.0; 4]; CHUNKS];
        unroll!(for j in 0..CHUNKS {
            let (varying, constant) = Self::column(j as u32);
            let start = job.weights.add(varying as usize).add(row as usize * Self::PITCH as usize);
            w[j] = start.load(constant as usize);
        });
        w
    }

    #[inline(always)]
    fn step<const PLAIN: bool>(&mut self, job: &Job, scale: &mut f32, mut q: [Chunk; CHUNKS], eps: f32) {
        unroll!(for j in 0..CHUNKS {
            q[j] = weigh(self.g[j], q[j])
        });
        let mut sum = add_up(&q);
        unroll!(for level in 0..5 {
            let distance = 16 >> level;
            if distance < LANES {
                sum += warp::shuffle_xor(sum, distance);
            }
        });
        if PLAIN {
            let gain = Step::plain_gain(scale, sum, eps);
            unroll!(for j in 0..CHUNKS {
                self.g[j] = advance_plainly(self.g[j], q[j], gain)
            });
        } else {
            let step = Step::new(scale, sum, eps, job.forgetting);
            unroll!(for j in 0..CHUNKS {
                self.g[j] = advance(self.g[j], q[j], step)
            });
        }
    }

    /// Many warps hide each other's waits, so rows are read as they are needed. The alias tables
    /// follow the weights in shared memory, a column to each team.
    #[inline(always)]
    fn run_dense(&mut self, job: &Job, population: &mut Population) {
        let teams = (block::threads() / LANES).next_multiple_of(warp::SIZE);
        let table = Shared::<Chunk>::at(0).add((job.inputs + 1) * Self::PITCH).cast::<u32>();
        let table = table.add(block::thread() / LANES);
        if DRAWN {
            let site = job.sampler.site(Global, population.number);
            let mut cell = warp::lane() % LANES;
            while cell < job.sampler.cells.count && !site.silent {
                table.store(cell * teams, job.sampler.cell_entry(Global, &site, cell));
                cell += LANES;
            }
            warp::sync();
        }
        Feed::<LANES, DRAWN>::run(
            job,
            CHUNKS == 8,
            population,
            |_, cell| table.load(cell * teams),
            #[inline(always)]
            |population, first, own, mut eps| {
                if LANES == 1 {
                    return self.dense_quad(job, population, first, own, eps);
                }
                // Staged weights have few rows, so two fit in a register.
                let (packed, mut quad) = ([own[0] | own[1] << 16, own[2] | own[3] << 16], first);
                loop {
                    let [early, late] = warp::shuffle(packed, warp::lane() & !1 | quad & 1);
                    self.dense_quad(
                        job,
                        population,
                        quad,
                        [early & 0xFFFF, early >> 16, late & 0xFFFF, late >> 16],
                        eps,
                    );
                    quad += 1;
                    if quad.is_multiple_of(2) || 4 * quad >= job.slots {
                        break;
                    }
                    eps = eps_t(job, quad);
                }
            },
        );
    }

    #[inline(always)]
    fn dense_quad(
        &mut self,
        job: &Job,
        population: &mut Population,
        quad: u32,
        mut rows: [u32; 4],
        eps: [f32; 4],
    ) {
        let mut eps = if DRAWN { eps } else { with_eps_xy(job, population.position, rows, eps) };
        if are_plain::<1>(job, population.scale, eps) {
            unroll!(for k in 0..4 {
                self.step::<true>(job, &mut population.scale, Self::staged_row(rows[k]), eps[k]);
            });
            return;
        }
        for _ in 0..(job.slots - 4 * quad).min(4) {
            self.step::<false>(job, &mut population.scale, Self::staged_row(rows[0]), eps[0]);
            (rows, eps) = ([rows[1], rows[2], rows[3], 0], [eps[1], eps[2], eps[3], 0.0]);
        }
    }

    /// A warp may have its scheduler to itself, so all that can be is done once a round. The lanes
    /// then post their quads in shared memory, after the weights if those are there.
    #[inline(always)]
    fn run_spread(&mut self, job: &Job, population: &mut Population) {
        let weights = if job.is_staged != 0 { (job.inputs + 1) * Self::PITCH } else { 0 };
        let mailbox = Shared::<Chunk>::at(0).add(weights + block::thread() / LANES * LANES);
        let (rows, sizes) = (mailbox.cast::<[u32; 4]>(), mailbox.byte_add(MAILBOX_BYTES / 2));
        Feed::<LANES, DRAWN>::run(
            job,
            false,
            population,
            |site, cell| job.sampler.cell_entry(Global, site, cell),
            #[inline(always)]
            |population, first, own, mut eps| {
                // Teams of more than eight have rows too long to be worth staging.
                let is_staged = LANES <= 8 && job.is_staged != 0;
                if is_staged && !DRAWN {
                    eps = with_eps_xy(job, population.position, own, eps);
                }
                warp::sync();
                rows.store(warp::lane() % LANES, own);
                sizes.store(warp::lane() % LANES, eps);
                warp::sync();
                let slots = (job.slots - 4 * first).min(4 * LANES);
                if !is_staged && CHUNKS < 4 {
                    self.quads::<2, false>(job, population, (rows, sizes), slots);
                } else if !is_staged {
                    self.quads::<1, false>(job, population, (rows, sizes), slots);
                } else if are_plain::<LANES>(job, population.scale, eps) {
                    self.quads::<2, true>(job, population, (rows, sizes), slots);
                } else {
                    for slot in 0..slots {
                        let w = Self::staged_row(rows.cast().load(slot));
                        self.step::<false>(job, &mut population.scale, w, sizes.cast().load(slot));
                    }
                }
            },
        );
    }

    /// Takes the posted quads `AT_ONCE`, so that their rows share one wait. They are `STAGED` and
    /// plain, or neither.
    #[inline(always)]
    fn quads<const AT_ONCE: usize, const STAGED: bool>(
        &mut self,
        job: &Job,
        population: &mut Population,
        (posted_rows, sizes): (Shared<[u32; 4]>, Shared<[f32; 4]>),
        slots: u32,
    ) {
        let mut first = 0;
        while 4 * first < slots {
            let (mut rows, mut eps) = ([[0; 4]; AT_ONCE], [[0.0; 4]; AT_ONCE]);
            let mut w = [[[[0.0; 4]; CHUNKS]; 4]; AT_ONCE];
            unroll!(for q in 0..AT_ONCE {
                (rows[q], eps[q]) = (posted_rows.add(first).load(q as u32), sizes.add(first).load(q as u32));
                unroll!(for k in 0..4 {
                    w[q][k] =
                        if STAGED { Self::staged_row(rows[q][k]) } else { Self::global_row(job, rows[q][k]) };
                });
            });
            // Without both a barrier and a branch here, the compiler would put each global load off
            // until it is needed. So even drawn spikes, which have no `eps_xy`, ask for it.
            if !STAGED {
                warp::sync();
            }
            if !STAGED && !job.eps_xy.is_null() {
                unroll!(for q in 0..AT_ONCE {
                    eps[q] = with_eps_xy(job, population.position, rows[q], eps[q])
                });
            }
            unroll!(for q in 0..AT_ONCE {
                unroll!(for k in 0..4 {
                    self.step::<STAGED>(job, &mut population.scale, w[q][k], eps[q][k])
                });
            });
            first += AT_ONCE as u32;
        }
    }
}
