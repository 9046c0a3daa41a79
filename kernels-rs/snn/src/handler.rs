//! Winner-take-all and union handlers.
//!
//! A handler hears its sources as a population would, through entries of delay 1 that flag
//! a cell of the mail ring for each index. A random order of its candidates then picks the winners.

use simt::rng::philox;

use crate::impact::Partition;
use crate::memory::Memory;
use crate::record;
use crate::team::Team;

record! {
    /// A choice among the spikes of some of a handler's indices.
    pub struct Contest {
        /// The first index.
        from: u32,
        /// The index after the last.
        to: u32,
        /// The cell of index 0.
        cell: u32,
        /// The source number of index 0.
        source: u32,
        /// How many spikes, or groups, win.
        k: u32,
        /// The number of groups that compete, or 0 if spikes do.
        groups: u32,
        /// The random key.
        key: u64,
        /// In the cold arena, each group's first index and then `to`; then room for their counts.
        borders: u32,
    }
}

impl Contest {
    /// Empties its cells for `step`, and passes the source number of each winner to `emit`.
    #[inline(always)]
    pub fn decide<H: Memory, C: Memory>(
        &self,
        partition: &Partition<H, C>,
        team: &impl Team,
        step: u64,
        mut emit: impl FnMut(u32),
    ) {
        let cells = partition.hot.skip(partition.layout.mail(step, self.cell));
        let spiking = |from, to| count(team, from, to, |index| cells.get(index) != 0);
        let spikes = spiking(self.from, self.to);
        if spikes == 0 {
            return;
        }
        let random = philox(self.key, [self.from, step as u32, (step >> 32) as u32, 0]);
        if self.groups == 0 {
            let rank = |index| u64::from(shuffled(index, random));
            let before = |limit| count(team, self.from, self.to, |i| cells.get(i) != 0 && rank(i) < limit);
            let limit = if spikes <= self.k { u64::MAX } else { cutoff(self.k, 1 << 32, before) };
            for index in team.share(self.from, self.to, 1) {
                if cells.take(index) != 0 && rank(index) < limit {
                    emit(self.source + index);
                }
            }
            return;
        }
        let borders = partition.cold.skip(self.borders);
        let counts = borders.skip(self.groups + 1);
        team.sync();
        for group in 0..self.groups {
            let busy = spiking(borders.get(group), borders.get(group + 1));
            if team.rank() == 0 {
                counts.set(group, busy);
            }
        }
        team.sync();
        let rank = |group| u64::from(spikes - counts.get(group)) << 32 | u64::from(shuffled(group, random));
        let before = |limit| count(team, 0, self.groups, |group| rank(group) < limit);
        let limit = cutoff(self.k.min(self.groups), u64::from(spikes + 1) << 32, before);
        for group in 0..self.groups {
            for index in team.share(borders.get(group), borders.get(group + 1), 1) {
                if cells.take(index) != 0 && rank(group) < limit {
                    emit(self.source + index);
                }
            }
        }
    }
}

#[inline(always)]
fn count(team: &impl Team, from: u32, to: u32, holds: impl Fn(u32) -> bool) -> u32 {
    team.count(team.share(from, to, 1).map(|i| u32::from(holds(i))).sum())
}

/// The limit below which lie exactly `k` of some distinct ranks, all below `high`.
#[inline(always)]
fn cutoff(k: u32, mut high: u64, before: impl Fn(u64) -> u32) -> u64 {
    let mut low = 0;
    while low < high {
        let middle = low + (high - low) / 2;
        let found = before(middle);
        if found == k {
            return middle;
        }
        (low, high) = if found < k { (middle + 1, high) } else { (low, middle) };
    }
    low
}

/// A random permutation of the 32-bit numbers, so no two candidates tie.
#[inline(always)]
fn shuffled(index: u32, random: [u32; 4]) -> u32 {
    random.iter().fold(index, |x, &key| {
        let x = x.wrapping_add(key).wrapping_mul(0x9E37_79B1);
        x ^ x >> 15
    })
}
