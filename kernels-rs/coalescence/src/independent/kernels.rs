//! A round of the independent algorithm: advance every lineage to the level, find those that have
//! become the same, and queue one of each kind for the next round.

use bytemuck::{Pod, Zeroable};
use simt::math::mul_hi_u64;
use simt::{Ptr, PtrMut, grid, warp};

use super::hash::{mix, output, prime, slot_hash};
use super::step::{Clock, Event, SPECIATED, TABULATED, Turn, Walk, apply};
use crate::census::{Forest, Setting, reserve};
use crate::lineage::{Ending, Lineage, Tally};
use crate::world::{DeviceTables, MIXED, NORMAL, PLANE, TERRAIN};
use crate::{BLOCK, NONE};

/// Threads in a block of the kernels that give a warp to each lineage.
pub const TAIL_BLOCK: u32 = 32;

/// Words of [`Round::status`].
pub mod status {
    /// Lineages queued for the next round.
    pub const QUEUED: usize = 0;
    /// Events that were to be recorded, which may be more than there was room for.
    pub const EVENTS: usize = 1;
    /// One more than the index of a stranded lineage, or zero.
    pub const STRANDED: usize = 2;
    /// How many words there are.
    pub const LEN: usize = 4;
}

/// The buffers and bounds of one round.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Round {
    /// The lineages at the start of the round, and afterwards those for the next.
    pub queue: PtrMut<Lineage>,
    /// The lineages at the level.
    pub advanced: PtrMut<Lineage>,
    /// For each of those, its events in this round, and afterwards with its entry of the table.
    pub notes: PtrMut<[u32; 2]>,
    /// The least `id << 32 | index` of each kind of lineage; all ones where empty.
    pub table: PtrMut<u64>,
    /// Where events are recorded, unless null.
    pub events: PtrMut<Event>,
    /// See [`status`].
    pub status: PtrMut<u32>,
    /// The bits of the time to advance to.
    pub level: u64,
    /// Lineages in the queue.
    pub len: u32,
    /// Entries of the table, more than there are lineages.
    pub table_len: u32,
    /// Events that there is room for.
    pub event_capacity: u32,
    /// Whether dispersals are recorded as well as speciations.
    pub dispersals: u16,
    /// Whether lineages that have become the same all go on.
    pub duplicates: u16,
}

impl Round {
    #[inline(always)]
    fn record(&self, event: Event) {
        if !self.events.is_null() && (event.speciation != 0 || self.dispersals != 0) {
            let at = self.status.atomic_add(status::EVENTS, 1);
            if at < self.event_capacity {
                self.events.store(at as usize, event);
            }
        }
    }

    /// Whether the round has to be repeated or given up, and so must change nothing.
    #[inline(always)]
    fn is_void(&self) -> bool {
        self.status.load(status::EVENTS) > self.event_capacity || self.status.load(status::STRANDED) != 0
    }
}

/// A thread for each lineage. One loop serves bins and events alike, which keeps a warp together.
#[inline(always)]
fn advance<const FAMILY: u32>(setting: &Setting, clock: &Clock, round: &Round) {
    let i = grid::thread();
    if i >= round.len as usize {
        return;
    }
    let mut lineage = round.queue.load(i);
    let rates = setting.rates.load_read_only(lineage.run as usize);
    let walk = Walk::<_, FAMILY> {
        world: &setting.world,
        tables: setting.tables,
        rates: &rates,
        clock,
        level: round.level,
    };
    let mut steps = 0;
    while lineage.step != SPECIATED {
        match walk.turn(&mut lineage) {
            Turn::Empty => {}
            Turn::Waiting => break,
            Turn::Event(event) => {
                steps += 1;
                round.record(event);
            }
            Turn::Stranded => {
                round.status.atomic_max(status::STRANDED, i as u32 + 1);
                break;
            }
        }
    }
    round.advanced.store(i, lineage);
    round.notes.store(i, [steps, 0]);
}

/// A warp for each lineage, for when few are left and only the latency of a step counts.
#[inline(always)]
fn advance_tail<const FAMILY: u32>(setting: &Setting, clock: &Clock, round: &Round) {
    let i = grid::thread() / warp::SIZE as usize;
    let mut lineage = round.queue.load(i);
    let rates = setting.rates.load_read_only(lineage.run as usize);
    let walk = Walk::<_, FAMILY> {
        world: &setting.world,
        tables: setting.tables,
        rates: &rates,
        clock,
        level: round.level,
    };
    let index = warp::lane() % TABULATED as u32;
    let threshold =
        (0..TABULATED).fold(0, |own, j| if j as u32 == index { clock.thresholds[j] } else { own });
    let mut steps = 0;
    while lineage.step != SPECIATED {
        match turn_together(&walk, threshold, &mut lineage) {
            Turn::Empty => {}
            Turn::Waiting | Turn::Stranded => break,
            Turn::Event(event) => {
                steps += 1;
                if warp::lane() == 0 {
                    round.record(event);
                }
            }
        }
    }
    if warp::lane() == 0 {
        round.advanced.store(i, lineage);
        round.notes.store(i, [steps, 0]);
    }
}

/// Each lane works out one possible event of the next four bins in full, and the earliest real one wins.
#[inline(always)]
fn turn_together<const FAMILY: u32>(
    walk: &Walk<DeviceTables, FAMILY>,
    threshold: u64,
    lineage: &mut Lineage,
) -> Turn {
    const GROUP: u32 = TABULATED as u32;
    let (bin, index) = (lineage.step + u64::from(warp::lane() / GROUP), warp::lane() % GROUP);
    let slot = slot_hash(walk.rates.key, lineage.place);
    let state = prime(slot, bin);
    let exists = output(state, 1) >> 11 > threshold;
    let time = walk.clock.time(bin, output(state, u64::from(index) + 2));
    let (by_chance, mut stream) = walk.open(slot, bin, index);
    let speciates = walk.speciates(lineage.place, time, by_chance);
    let target =
        walk.world.disperse::<FAMILY, _>(walk.tables, walk.rates, lineage.place, &mut stream).unwrap_or(0);

    let (real, speciating) = (warp::ballot(exists && time > lineage.time), warp::ballot(speciates));
    if warp::any(exists && index == GROUP - 1) {
        return walk.turn(lineage);
    }
    if real == 0 {
        lineage.step += u64::from(warp::SIZE / GROUP);
        return if walk.is_past_level(lineage.step) { Turn::Waiting } else { Turn::Empty };
    }
    let mut winner = real.trailing_zeros();
    let mut earliest = warp::shuffle([time, target], winner);
    let mut rivals = real & (real - 1) & 0xff << (winner / GROUP * GROUP);
    while rivals != 0 {
        let rival = warp::shuffle([time, target], rivals.trailing_zeros());
        if rival[0] < earliest[0] {
            (winner, earliest) = (rivals.trailing_zeros(), rival);
        }
        rivals &= rivals - 1;
    }
    lineage.step += u64::from(winner / GROUP);
    if earliest[0] >= walk.level {
        return Turn::Waiting;
    }
    Turn::Event(apply(lineage, earliest[0], (speciating >> winner & 1 == 0).then_some(earliest[1])))
}

/// What two lineages have in common once they are the same.
#[inline(always)]
pub fn identity(lineage: &Lineage) -> (u64, u64, u32, bool) {
    (lineage.place, lineage.time, lineage.run, lineage.step == SPECIATED)
}

#[inline(always)]
fn register(round: &Round) {
    let i = grid::thread();
    if i >= round.len as usize {
        return;
    }
    let lineage = round.advanced.load_read_only(i);
    let claim = u64::from(lineage.id) << 32 | i as u64;
    let mut at = mul_hi_u64(
        mix(mix(lineage.place ^ u64::from(lineage.run) << 40) ^ lineage.time),
        round.table_len.into(),
    ) as u32;
    loop {
        let held = round.table.compare_exchange(at as usize, u64::MAX, claim);
        if held == u64::MAX {
            break;
        }
        if identity(&round.advanced.load_read_only(held as u32 as usize)) == identity(&lineage) {
            if claim < held {
                round.table.atomic_min(at as usize, claim);
            }
            break;
        }
        at = if at + 1 == round.table_len { 0 } else { at + 1 };
    }
    round.notes.add(i).cast::<u32>().store(1, at);
}

/// What a lineage at the level leaves behind, given the least id among those that are the same.
#[inline(always)]
pub fn conclude(lineage: &Lineage, least: u32, duplicates: bool) -> (Option<Ending>, Tally, bool) {
    let (speciated, first) = (lineage.step == SPECIATED, least == lineage.id);
    let ending =
        (speciated || !first).then_some(Ending { time: lineage.time, own: lineage.place, parent: 0 });
    let tally = Tally {
        species: (speciated && first).into(),
        steps: 0,
        last: if speciated { lineage.time } else { 0 },
    };
    (ending, tally, !speciated && (first || duplicates))
}

#[inline(always)]
fn requeue(round: &Round, forest: &Forest) {
    if round.is_void() {
        return;
    }
    let i = grid::thread();
    let (mut lineage, mut share, mut goes_on) =
        (Lineage { run: NONE, ..Lineage::zeroed() }, Tally::default(), false);
    if i < round.len as usize {
        lineage = round.advanced.load(i);
        let [steps, at] = round.notes.load(i);
        let least = (round.table.load(at as usize) >> 32) as u32;
        let (ending, tally, alive) = conclude(&lineage, least, round.duplicates != 0);
        if let Some(ending) = ending {
            forest.end(&lineage, least, ending);
        }
        (share, goes_on) = (Tally { steps: steps.into(), ..tally }, alive);
    }
    let at = reserve(round.status.add(status::QUEUED), goes_on);
    if goes_on {
        round.queue.store(at as usize, lineage);
    }
    forest.count(lineage.run, share);
}

#[inline(always)]
fn key_events(events: Ptr<Event>, times: PtrMut<u64>, order: PtrMut<u32>, len: u32) {
    for i in grid::stride(len as usize) {
        times.store(i, events.add(i).cast::<u64>().load(0));
        order.store(i, i as u32);
    }
}

#[inline(always)]
fn gather_events(events: Ptr<Event>, order: Ptr<u32>, sorted: PtrMut<Event>, len: u32) {
    for i in grid::stride(len as usize) {
        sorted.store(i, events.load(order.load(i) as usize));
    }
}

simt::kernel! {
    /// Advances lineages in well-mixed communities.
    #[launch(module = "independent_mixed", max_threads = BLOCK, min_blocks = 4)]
    pub AdvanceMixed = fn independent_advance_mixed(setting: Setting, clock: Clock, round: Round) { advance::<MIXED>(&setting, &clock, &round) }

    /// Advances lineages on the plane, with the normal kernel.
    #[launch(module = "independent_normal", max_threads = BLOCK, min_blocks = 3)]
    pub AdvanceNormal = fn independent_advance_normal(setting: Setting, clock: Clock, round: Round) { advance::<NORMAL>(&setting, &clock, &round) }

    /// Advances lineages on the plane.
    #[launch(module = "independent_plane", max_threads = BLOCK, min_blocks = 3)]
    pub AdvancePlane = fn independent_advance_plane(setting: Setting, clock: Clock, round: Round) { advance::<PLANE>(&setting, &clock, &round) }

    /// Advances lineages on noise, maps and rasters.
    #[launch(module = "independent_terrain", max_threads = BLOCK, min_blocks = 2)]
    pub AdvanceTerrain = fn independent_advance_terrain(setting: Setting, clock: Clock, round: Round) { advance::<TERRAIN>(&setting, &clock, &round) }

    /// Advances a lineage with each block, in well-mixed communities.
    #[launch(module = "independent_mixed", max_threads = TAIL_BLOCK)]
    pub TailMixed = fn independent_tail_mixed(setting: Setting, clock: Clock, round: Round) { advance_tail::<MIXED>(&setting, &clock, &round) }

    /// Advances a lineage with each block, on the plane, with the normal kernel.
    #[launch(module = "independent_normal", max_threads = TAIL_BLOCK)]
    pub TailNormal = fn independent_tail_normal(setting: Setting, clock: Clock, round: Round) { advance_tail::<NORMAL>(&setting, &clock, &round) }

    /// Advances a lineage with each block, on the plane.
    #[launch(module = "independent_plane", max_threads = TAIL_BLOCK)]
    pub TailPlane = fn independent_tail_plane(setting: Setting, clock: Clock, round: Round) { advance_tail::<PLANE>(&setting, &clock, &round) }

    /// Enters each advanced lineage in the table.
    #[launch(module = "independent", max_threads = BLOCK)]
    pub Register = fn independent_register(round: Round) { register(&round) }

    /// Records the lineages that ended and queues the others.
    #[launch(module = "independent", max_threads = BLOCK)]
    pub Requeue = fn independent_requeue(round: Round, forest: Forest) { requeue(&round, &forest) }

    /// Writes the sort key and the index of each event.
    #[launch(module = "independent", max_threads = BLOCK)]
    pub KeyEvents = fn independent_key_events(events: Ptr<Event>, times: PtrMut<u64>, order: PtrMut<u32>, len: u32) {
        key_events(events, times, order, len)
    }

    /// Copies events in a given order.
    #[launch(module = "independent", max_threads = BLOCK)]
    pub GatherEvents = fn independent_gather_events(events: Ptr<Event>, order: Ptr<u32>, sorted: PtrMut<Event>, len: u32) {
        gather_events(events, order, sorted, len)
    }
}
