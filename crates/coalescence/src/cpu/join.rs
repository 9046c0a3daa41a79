//! Finding the stays that overlap, in partitions that fit a core's cache.

use quadriga_coalescence_kernels::NONE;
use quadriga_coalescence_kernels::auto::{LONGEST_CHAIN, Meeting, Stay, TooTangled};

use crate::memory::{prefetch, zeroed};

/// Stays in a partition.
const PARTITION: f64 = 8192.0;
/// More partitions than this are slower to fill than they are faster to join.
const MOST_PARTITIONS: usize = 1024;

#[inline(always)]
fn hash(place: u64) -> u64 {
    (place ^ place >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// The stays of a window: each task has a bin for each partition.
#[derive(Default)]
pub(super) struct Partitions {
    slab: Vec<Stay>,
    tasks: Vec<Ledger>,
    /// The binary logarithm of the partitions.
    bits: u32,
    /// The room of a bin in the slab.
    room: usize,
}

/// How full a task's bins are, and what did not fit into them.
#[derive(Default)]
struct Ledger {
    lengths: Vec<usize>,
    spills: Vec<Vec<Stay>>,
}

/// The bins of one task.
pub(super) struct Bins<'a> {
    slab: &'a mut [Stay],
    lengths: &'a mut [usize],
    spills: &'a mut [Vec<Stay>],
    bits: u32,
    room: usize,
}

impl Partitions {
    /// Empty bins for `tasks` that lay about `expected` stays between them.
    pub fn reset(&mut self, tasks: usize, expected: f64) -> Vec<Bins<'_>> {
        let bits = ((expected / PARTITION) as usize).next_power_of_two().min(MOST_PARTITIONS).ilog2();
        let each = expected / (tasks << bits) as f64;
        // An odd room keeps the ends of the bins out of each other's cache sets.
        let room = (each + 3.0 * each.sqrt()) as usize | 1;
        if self.slab.len() < (tasks << bits) * room {
            self.slab = vec![];
            self.slab = zeroed((tasks << bits) * room * 5 / 4);
        }
        (self.bits, self.room) = (bits, room);
        self.tasks.resize_with(tasks, Ledger::default);
        let shares = self.slab.chunks_mut(room << bits).zip(&mut self.tasks);
        shares
            .map(|(slab, Ledger { lengths, spills })| {
                lengths.clear();
                // The spare ones keep other tasks' counters off the last cache line.
                lengths.resize((1 << bits) + 16, 0);
                spills.resize_with(1 << bits, Vec::new);
                spills.iter_mut().for_each(Vec::clear);
                Bins { slab, lengths, spills, bits, room }
            })
            .collect()
    }

    pub fn count(&self) -> usize {
        1 << self.bits
    }

    fn pieces(&self, partition: usize) -> impl Iterator<Item = &[Stay]> {
        self.tasks.iter().enumerate().flat_map(move |(task, ledger)| {
            let bin = &self.slab[((task << self.bits) + partition) * self.room..];
            [&bin[..ledger.lengths[partition].min(self.room)], &ledger.spills[partition][..]]
        })
    }
}

impl Bins<'_> {
    #[inline(always)]
    pub fn push(&mut self, stay: Stay) {
        let partition = (hash(stay.place) >> 32 >> (32 - self.bits)) as usize;
        let len = self.lengths[partition];
        self.lengths[partition] += 1;
        if len < self.room {
            self.slab[partition * self.room + len] = stay;
            prefetch(self.slab, partition * self.room + len + 3);
        } else {
            self.spills[partition].push(stay);
        }
    }

    pub fn stays(&self) -> usize {
        self.lengths.iter().sum()
    }
}

/// The hash table of one partition at a time, and the meetings of all that it has joined.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Join {
    heads: Vec<u32>,
    stays: Vec<Stay>,
    /// The higher lineage, its meeting, and its partner's events.
    pub meetings: Vec<(u32, Meeting, u32)>,
    pub longest_chain: u32,
}

impl Join {
    pub fn add_partition(&mut self, partitions: &Partitions, partition: usize) -> Result<(), TooTangled> {
        self.stays.clear();
        partitions.pieces(partition).for_each(|piece| prefetch(piece, 0));
        partitions.pieces(partition).for_each(|piece| self.stays.extend_from_slice(piece));
        let bits = (4 * self.stays.len() + 2).next_power_of_two().ilog2();
        self.heads.clear();
        self.heads.resize(1 << bits, NONE);
        let (stays, heads) = (&mut self.stays[..], &mut self.heads[..]);

        // Linking first, and noting without a branch who has a chain to walk, spares most wrong guesses.
        let mut crowded = [0; 256];
        for first in (0..stays.len()).step_by(crowded.len()) {
            let mut count = 0;
            for (at, stay) in (first as u32..).zip(stays[first..].iter_mut().take(crowded.len())) {
                let bucket = hash(stay.place) << partitions.bits >> (64 - bits);
                stay.next = std::mem::replace(&mut heads[bucket as usize], at);
                crowded[count % crowded.len()] = at;
                count += usize::from(stay.next != NONE);
            }
            for stay in crowded[..count].iter().map(|&at| &stays[at as usize]) {
                let (mut next, mut links) = (stay.next, 0);
                while let Some(other) = stays.get(next as usize) {
                    if let Some(meeting) = stay.meet(other) {
                        self.meetings.push(meeting);
                    }
                    (next, links) = (other.next, links + 1);
                }
                if links > LONGEST_CHAIN {
                    return Err(TooTangled);
                }
                self.longest_chain = self.longest_chain.max(links);
            }
        }
        Ok(())
    }
}
