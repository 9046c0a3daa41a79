//! Keeps track of which threads of a block wait for which, and wakes them.

use std::rc::Rc;

use crate::host::race::Clock;
use crate::host::state::{Block, Site, Wait};
use crate::warp;

#[derive(Default)]
struct Barrier {
    arrived: u32,
    votes: u32,
    /// A bit for each warp that has a thread among the arrivals.
    warps: u32,
    waiting: Vec<u32>,
    site: Option<Site>,
}

#[derive(Default)]
struct Warp {
    live: u32,
    arrived: u32,
    offers: [Option<u32>; 32],
    barrier: bool,
    site: Option<Site>,
}

pub(super) struct Meetings {
    block: Rc<Block>,
    live: u32,
    barriers: [Barrier; 16],
    warps: Vec<Warp>,
}

impl Meetings {
    pub fn new(block: Rc<Block>, threads: u32) -> Self {
        let warps = (0..threads)
            .step_by(warp::SIZE as usize)
            .map(|first| Warp { live: (threads - first).min(warp::SIZE), ..Warp::default() });
        Self { block, live: threads, barriers: Default::default(), warps: warps.collect() }
    }

    pub fn wait(&mut self, thread: u32, wait: Wait, wake: &mut impl FnMut(u32)) -> Result<(), String> {
        let index = self.block.index;
        let fault = |what: &str| Err(format!("thread {thread} of block {index}: {what}"));
        match wait {
            Wait::Turn => wake(thread),
            Wait::Fault(what) => return fault(&what),
            Wait::Block { predicate, site } => {
                self.barriers[0].votes += u32::from(predicate);
                self.arrive(0, thread, site).waiting.push(thread);
                self.open_barrier(0, self.live, wake);
            }
            Wait::Group { id, threads, stay, site } => {
                if !(1..16).contains(&id) || !threads.is_multiple_of(warp::SIZE) {
                    return fault(&format!("barrier {id} for {threads} threads is not allowed at {site}"));
                }
                let barrier = self.arrive(id as usize, thread, site);
                if stay {
                    barrier.waiting.push(thread)
                } else {
                    wake(thread)
                }
                self.open_barrier(id as usize, threads, wake);
            }
            Wait::Warp { value, barrier, site } => {
                let warp = &mut self.warps[(thread / warp::SIZE) as usize];
                let first = *warp.site.get_or_insert(site);
                if !std::ptr::eq(first, site) && first != site {
                    return fault(&format!(
                        "the warp diverged: this lane is at {site} and another at {first}"
                    ));
                }
                warp.offers[(thread % warp::SIZE) as usize] = Some(value);
                warp.arrived += 1;
                warp.barrier = barrier;
                self.open_warp(thread / warp::SIZE, wake);
            }
        }
        Ok(())
    }

    /// Stops waiting for a thread that has returned. Gives the number that have not.
    pub fn retire(&mut self, thread: u32, wake: &mut impl FnMut(u32)) -> u32 {
        self.live -= 1;
        self.warps[(thread / warp::SIZE) as usize].live -= 1;
        self.barriers[0].warps |= 1 << (thread / warp::SIZE);
        self.open_warp(thread / warp::SIZE, wake);
        self.open_barrier(0, self.live, wake);
        self.live
    }

    pub fn deadlock(&self) -> String {
        let sites =
            self.barriers.iter().map(|barrier| barrier.site).chain(self.warps.iter().map(|warp| warp.site));
        let mut sites: Vec<String> = sites.flatten().map(ToString::to_string).collect();
        sites.dedup();
        format!("deadlock in block {}: threads wait at {}", self.block.index, sites.join(" and "))
    }

    fn arrive(&mut self, id: usize, thread: u32, site: Site) -> &mut Barrier {
        let barrier = &mut self.barriers[id];
        barrier.arrived += 1;
        barrier.warps |= 1 << (thread / warp::SIZE);
        barrier.site = Some(site);
        barrier
    }

    fn open_barrier(&mut self, id: usize, expected: u32, wake: &mut impl FnMut(u32)) {
        if self.barriers[id].arrived < expected {
            return;
        }
        let barrier = std::mem::take(&mut self.barriers[id]);
        if id == 0 {
            self.block.votes.set(barrier.votes);
        }
        let (mut races, mut clock) = (self.block.races.borrow_mut(), Clock::default());
        let members = |warps: u32| (0..self.warps.len()).filter(move |warp| warps >> warp & 1 == 1);
        members(barrier.warps).for_each(|warp| races.arrive(warp, &mut clock));
        let stayed = barrier.waiting.iter().fold(0, |warps, thread| warps | 1 << (thread / warp::SIZE));
        members(stayed).for_each(|warp| races.leave(warp, &clock));
        barrier.waiting.into_iter().for_each(wake);
    }

    fn open_warp(&mut self, index: u32, wake: &mut impl FnMut(u32)) {
        let warp = &mut self.warps[index as usize];
        if warp.arrived < warp.live || warp.arrived == 0 {
            return;
        }
        if warp.barrier {
            self.block.races.borrow_mut().arrive(index as usize, &mut Clock::default());
        }
        let threads = (index * warp::SIZE..).zip(&warp.offers);
        threads.filter(|(_, offer)| offer.is_some()).for_each(|(thread, _)| wake(thread));
        self.block.offers.borrow_mut()[index as usize] = warp.offers;
        *warp = Warp { live: warp.live, ..Warp::default() };
    }
}
