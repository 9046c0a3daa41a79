//! Hands a team its spikes, four slots at a time.
//!
//! Once in `LANES` quads each lane loads or draws a quad of its own, and then the lanes take turns
//! to pass theirs round. So no work on spikes is done twice, and none waits on the neurons.

use simt::{Ptr, unroll, warp};

use super::Job;
use super::population::Population;
use crate::memory::{Fault, Global, Memory};
use crate::sampler::Site;

/// Four slots.
#[derive(Clone, Copy)]
pub struct Quad {
    /// Their rows of weights; row S if there is no spike.
    pub rows: [u32; 4],
    /// Their step sizes, which are zero past the last slot.
    pub eps: [f32; 4],
}

/// `DRAWN` says whether the spikes come from the sampler or are given.
pub struct Feed<const LANES: u32, const DRAWN: bool> {
    site: Site,
    train: Ptr<u8>,
    /// This lane's next given spikes as low and high words, not yet looked at and so still in flight.
    coming: [[u32; 2]; 4],
    own: [u32; 4],
}

impl<const LANES: u32, const DRAWN: bool> Feed<LANES, DRAWN> {
    #[inline(always)]
    pub fn new(job: &Job, population: &Population) -> Self {
        let per_image = job.slots as usize * job.positions.get() as usize;
        let first = population.image as usize * per_image + population.position as usize;
        let train = job.spikes.add(first * job.spike_bytes as usize);
        let mut feed = Self { site: Site::default(), train, coming: [[0; 2]; 4], own: [0; 4] };
        if DRAWN {
            feed.site = job.sampler.site(Global, population.number);
        } else if job.slots > 0 {
            feed.request(job, warp::lane() % LANES);
        }
        feed
    }

    /// Quads must be asked for in order, and only if T is not 0. `entry` reads the population's
    /// alias table.
    #[inline(always)]
    pub fn quad(
        &mut self,
        job: &Job,
        population: &mut Population,
        quad: u32,
        entry: impl Fn(&Site, u32) -> u32,
    ) -> Quad {
        let mut eps = job.eps_t.load_read_only(quad as usize);
        let (lane, turn) = (warp::lane(), quad % LANES);
        if turn == 0 {
            let own = quad + lane % LANES;
            if !DRAWN {
                self.receive(job, population, own);
                self.request(job, own + LANES);
            } else if self.site.silent {
                self.own = [job.inputs; 4];
            } else {
                self.own = job.sampler.quad(Global, &self.site, own, |cell| entry(&self.site, cell));
            }
        }
        let mut rows = self.own;
        if LANES > 1 {
            rows = warp::shuffle(rows, lane / LANES * LANES + turn);
        }
        if !DRAWN && !job.eps_xy.is_null() {
            let column = job.eps_xy.add(population.position as usize);
            unroll!(for k in 0..4 {
                let row = rows[k].min(job.inputs - 1);
                eps[k] *= column.load_read_only(row as usize * job.positions.get() as usize);
            });
        }
        Quad { rows, eps }
    }

    /// Slots past the end repeat the last one, which their step size of zero makes harmless.
    #[inline(always)]
    fn slot(job: &Job, quad: u32, k: usize) -> u32 {
        (4 * quad + k as u32).min(job.slots - 1)
    }

    #[inline(always)]
    fn request(&mut self, job: &Job, quad: u32) {
        let stride = job.positions.get() * job.spike_bytes;
        let mut at = [self.train; 4];
        unroll!(for k in 0..4 {
            at[k] = self.train.add(Self::slot(job, quad, k) as usize * stride as usize)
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
