//! Hands a team its spikes, in *quads* of four slots.
//!
//! In a *round* each lane loads or draws one quad, and the lanes then take turns to pass theirs on.
//! So no work on spikes is done twice. It starts a round ahead, so the neurons never wait for it.

use simt::{Ptr, unroll, warp};

use super::Job;
use super::population::Population;
use crate::memory::{Fault, Global, Memory};
use crate::sampler::{Pending, Site};

/// `DRAWN` says whether the spikes come from the sampler or are given.
pub struct Feed<const LANES: u32, const DRAWN: bool> {
    site: Site,
    drawing: [Pending; 4],
    train: Ptr<u8>,
    /// This lane's next given spikes, as low and high words.
    coming: [[u32; 2]; 4],
    /// This lane's rows of weights in the present round.
    own: [u32; 4],
}

/// A quad's step sizes. They are zero past the last slot.
#[inline(always)]
pub fn eps_t(job: &Job, quad: u32) -> [f32; 4] {
    job.eps_t.load_read_only(quad.min(job.slots.div_ceil(4)) as usize)
}

/// Multiplies step sizes by the factors of their rows, if there are any.
#[inline(always)]
pub fn with_eps_xy(job: &Job, position: u32, rows: [u32; 4], mut eps: [f32; 4]) -> [f32; 4] {
    if !job.eps_xy.is_null() {
        unroll!(for k in 0..4 {
            let at = rows[k].min(job.inputs - 1) * job.positions.get() + position;
            eps[k] *= job.eps_xy.load_read_only(at as usize);
        });
    }
    eps
}

impl<const LANES: u32, const DRAWN: bool> Feed<LANES, DRAWN> {
    /// Calls `round` with the first quad of each round, this lane's rows of weights (row S where there
    /// is no spike) and its `eps_t`; in a team of two, the first lane's. `entry` reads the population's
    /// alias table.
    ///
    /// A lean kernel has no registers for given spikes to wait in, so they wait in the L2 cache.
    #[inline(always)]
    pub fn run(
        job: &Job,
        is_lean: bool,
        population: &mut Population,
        entry: impl Fn(&Site, u32) -> u32,
        mut round: impl FnMut(&mut Population, u32, [u32; 4], [f32; 4]),
    ) {
        if job.slots == 0 {
            return;
        }
        let per_image = job.slots as usize * job.positions.get() as usize;
        let first = population.image as usize * per_image + population.position as usize;
        let mut feed = Self {
            site: if DRAWN { job.sampler.site(Global, population.number) } else { Site::default() },
            drawing: [Pending::default(); 4],
            train: job.spikes.add(first * job.spike_bytes as usize),
            coming: [[0; 2]; 4],
            own: [0; 4],
        };
        let (is_ahead, mut coming_eps) = (DRAWN || !is_lean, [0.0; 4]);
        // A pass before the first round only starts it.
        let mut first = if is_ahead { -LANES.cast_signed() } else { 0 };
        while first < job.slots.div_ceil(4).cast_signed() {
            let own = first.cast_unsigned().wrapping_add(warp::lane() % LANES);
            let next = own.wrapping_add(LANES);
            let eps = if LANES < 4 { eps_t(job, first.cast_unsigned()) } else { coming_eps };
            if DRAWN {
                feed.draw(job, next, &entry);
            } else if is_ahead {
                feed.receive(job, population, own);
                feed.request(job, next);
            } else {
                feed.fetch(job, first.cast_unsigned());
                feed.receive(job, population, own);
            }
            if LANES >= 4 {
                coming_eps = eps_t(job, next);
            }
            if first >= 0 {
                round(population, first.cast_unsigned(), feed.own, eps);
            }
            first += LANES.cast_signed();
        }
    }

    /// Finishes this lane's draws, and starts those of `quad`.
    #[inline(always)]
    fn draw(&mut self, job: &Job, quad: u32, entry: impl Fn(&Site, u32) -> u32) {
        let sampler = job.sampler;
        unroll!(for k in 0..4 {
            self.own[k] = self.drawing[k].first
        });
        if sampler.cells.has_channels() {
            unroll!(for k in 0..4 {
                self.own[k] = sampler.finish(self.drawing[k])
            });
        }
        if self.site.silent {
            self.own = [job.inputs; 4];
        } else {
            self.drawing = sampler.quad(Global, &self.site, quad, |cell| entry(&self.site, cell));
        }
    }

    /// Slots past the end repeat the last one, which their step size of zero makes harmless.
    #[inline(always)]
    fn slot(job: &Job, quad: u32, k: usize) -> u32 {
        (4 * quad + k as u32).min(job.slots - 1)
    }

    #[inline(always)]
    fn address(&self, job: &Job, quad: u32, k: usize) -> Ptr<u8> {
        self.train.add(Self::slot(job, quad, k) as usize * (job.positions.get() * job.spike_bytes) as usize)
    }

    #[inline(always)]
    fn request(&mut self, job: &Job, quad: u32) {
        let mut at = [self.train; 4];
        unroll!(for k in 0..4 {
            at[k] = self.address(job, quad, k)
        });
        if job.spike_bytes > 4 {
            unroll!(for k in 0..4 {
                self.coming[k] = at[k].cast().load_streaming(0)
            });
        } else if job.spike_bytes > 2 {
            unroll!(for k in 0..4 {
                self.coming[k][0] = at[k].cast().load_streaming(0)
            });
        } else if job.spike_bytes > 1 {
            unroll!(for k in 0..4 {
                self.coming[k][0] = at[k].cast::<u16>().load_widened(0)
            });
        } else {
            unroll!(for k in 0..4 {
                self.coming[k][0] = at[k].load_widened(0)
            });
        }
    }

    /// Requests this lane's spikes of the round that starts at quad `first`, and sends those of the
    /// next but one to the L2 cache. Far from the end of a train, addresses need no limit.
    #[inline(always)]
    fn fetch(&mut self, job: &Job, first: u32) {
        let (quad, stride) = (first + warp::lane() % LANES, (job.positions.get() * job.spike_bytes) as usize);
        // Neighbouring teams mostly share their sectors, so each sends one slot.
        let sent = 8 * LANES + warp::lane() / LANES % 4;
        if job.spike_bytes == 8 && 4 * (first + 3 * LANES) <= job.slots {
            let start = self.train.add((4 * quad) as usize * stride);
            unroll!(for k in 0..4 {
                self.coming[k] = start.add(k * stride).cast().load_streaming(0)
            });
            start.prefetch_l2(sent as usize * stride);
        } else {
            self.coming = [[0; 2]; 4];
            self.request(job, quad);
            self.address(job, quad, sent as usize).prefetch_l2(0);
        }
    }

    #[inline(always)]
    fn receive(&mut self, job: &Job, population: &mut Population, quad: u32) {
        let (mut greatest, mut high) = (0, 0);
        unroll!(for k in 0..4 {
            self.own[k] = self.coming[k][0];
            greatest = greatest.max(self.coming[k][0]);
            high |= self.coming[k][1];
        });
        let mut first_negative = 4;
        if (greatest >= job.inputs) | (high != 0) {
            first_negative = self.sort_out(job, population, quad);
        }
        if job.negative_ends != 0 {
            let lane = warp::lane();
            let team =
                (warp::ballot(first_negative < 4) >> (lane / LANES * LANES)) & (u32::MAX >> (32 - LANES));
            if population.ended || team & ((1 << (lane % LANES)) - 1) != 0 {
                first_negative = 0;
            }
            population.ended |= team != 0;
            unroll!(for k in 0..4 {
                if k as u32 >= first_negative {
                    self.own[k] = job.inputs;
                }
            });
        }
    }

    /// Turns spikes that name no row into "no spike", and reports those that are too large.
    /// Returns the place of the first negative one, or 4.
    #[inline(always)]
    fn sort_out(&mut self, job: &Job, population: &Population, quad: u32) -> u32 {
        let (mut first_negative, mut first_bad) = (4, 4);
        unroll!(for back in 0..4 {
            let k = 3 - back;
            let [low, high] = self.coming[k];
            let negative = (if job.spike_bytes == 8 { high } else { low }).cast_signed() < 0;
            let outside = (low >= job.inputs) | (high != 0);
            self.own[k] = if outside { job.inputs } else { low };
            first_negative = if negative { k as u32 } else { first_negative };
            first_bad = if outside & !negative { k as u32 } else { first_bad };
        });
        if first_bad < 4 {
            let slot = (job.first_image + u64::from(population.image)) * u64::from(job.slots)
                + u64::from(Self::slot(job, quad, first_bad as usize));
            let index = slot * u64::from(job.positions.get()) + u64::from(population.position);
            Global.report(job.status, Fault::Spikes as u32, index);
        }
        first_negative
    }
}
