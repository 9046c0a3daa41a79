//! The device memory of a window.
//!
//! Stays and meetings are handed out by several counters, since one would be the bottleneck. Each
//! counter owns every `shards`-th run of 32 entries, so the entries in use stay close to a prefix.

use bytemuck::{Pod, Zeroable};
use simt::{PtrMut, grid, warp};

use super::meeting::{Meeting, Meetings, Stamp, Stay, Window};
use crate::lineage::Lineage;

/// The most counters of each kind.
pub const SHARDS: u32 = 256;

/// Words of [`Sweep::status`].
pub mod status {
    /// Not zero if the window has to be repeated, shorter.
    pub const VOID: usize = 0;
    /// One more than the index of a stranded lineage, or zero.
    pub const STRANDED: usize = 1;
    /// Lineages that outlive the window.
    pub const SURVIVORS: usize = 2;
    /// The longest hash chain, if it is long.
    pub const CHAIN: usize = 3;
    /// All stays.
    pub const STAYS: usize = 4;
    /// The words that the host reads.
    pub const REPORT: usize = 8;
    /// The distance between counters, which gives each a cache line.
    pub const LINE: usize = 32;
    /// The first counter of stays.
    pub const STAY_COUNTERS: usize = LINE;
    /// The first counter of meetings.
    pub const MEETING_COUNTERS: usize = STAY_COUNTERS + LINE * super::SHARDS as usize;
    /// How many words there are.
    pub const LEN: usize = MEETING_COUNTERS + LINE * super::SHARDS as usize;
}

/// What a window finds out about a live lineage. All ones before it starts.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Record {
    pub(super) speciation: Stamp,
    pub(super) first_meeting: u32,
    /// The stay that outlasts the window or, once that is known, the meeting that ends the lineage.
    pub(super) last: u32,
}

/// Half a [`Stay`].
pub type Half = [u64; 2];

/// The buffers and bounds of one window.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Sweep {
    /// The window.
    pub window: Window,
    /// The live lineages, in the order of replicate and id.
    pub live: PtrMut<Lineage>,
    /// One for each of those.
    pub records: PtrMut<Record>,
    /// The first stay of each hash chain.
    pub heads: PtrMut<u32>,
    /// The first half of each stay, and then the second halves: a chain is walked without the times.
    pub stays: PtrMut<Half>,
    /// The meetings.
    pub meetings: PtrMut<Meeting>,
    /// The partner's events at each meeting, unless null.
    pub partner_steps: PtrMut<u64>,
    /// Whether each lineage survives, and a zero; then the exclusive sums of that.
    pub survivors: PtrMut<u32>,
    /// Three rows with the gaps and both displacements of each chunk; then the exclusive sums of that.
    pub sums: PtrMut<u64>,
    /// See [`status`].
    pub status: PtrMut<u32>,
    /// A place hashes to `high half * pitch + low half`, which keeps neighbours close in memory. With 0 it is scrambled.
    pub pitch: u64,
    /// Live lineages.
    pub len: u32,
    /// Chunks that each walk is cut into.
    pub chunks: u32,
    /// Hash chains, at least one for each replicate.
    pub buckets: u32,
    /// Each replicate's chains are this many further on, so equal places of two never share one.
    pub run_offset: u32,
    /// Stays that there is room for.
    pub stay_capacity: u32,
    /// Meetings that there is room for.
    pub meeting_capacity: u32,
    /// The binary logarithm of the counters in use.
    pub shard_bits: u32,
    /// Steps in a chunk.
    pub chunk_steps: u32,
}

impl Meetings for Sweep {
    #[inline(always)]
    fn of(&self, lineage: u32) -> (Stamp, u32) {
        let record = self.records.load_relaxed(lineage as usize);
        (record.speciation, record.first_meeting)
    }

    #[inline(always)]
    fn meeting(&self, i: u32) -> Meeting {
        self.meetings.load_read_only(i as usize)
    }
}

impl Sweep {
    #[inline(always)]
    pub(super) fn shard(&self) -> u32 {
        (grid::thread() / warp::SIZE as usize) as u32 & ((1 << self.shard_bits) - 1)
    }

    #[inline(always)]
    pub(super) fn counter(&self, first: usize) -> PtrMut<u32> {
        self.status.add(first + self.shard() as usize * status::LINE)
    }

    /// The entry that a position of this warp's counter stands for.
    #[inline(always)]
    pub(super) fn entry(&self, position: u32) -> u64 {
        (u64::from(position / warp::SIZE) << self.shard_bits | u64::from(self.shard()))
            * u64::from(warp::SIZE)
            + u64::from(position % warp::SIZE)
    }

    #[inline(always)]
    pub(super) fn bucket(&self, place: u64, run: u32) -> usize {
        let spread = if self.pitch == 0 {
            crate::independent::mix(place) >> 32
        } else {
            (place >> 32).wrapping_mul(self.pitch).wrapping_add(place)
        };
        let at = spread as u32 % self.buckets.max(1) + run * self.run_offset;
        (if at >= self.buckets { at - self.buckets } else { at }) as usize
    }

    #[inline(always)]
    pub(super) fn times(&self) -> PtrMut<Half> {
        self.stays.add(self.stay_capacity as usize)
    }

    /// A stay without its times.
    #[inline(always)]
    pub(super) fn link(&self, entry: u32) -> Stay {
        bytemuck::cast([self.stays.load_read_only(entry as usize), [0; 2]])
    }

    #[inline(always)]
    pub(super) fn with_times(&self, link: Stay, entry: u32) -> Stay {
        let [from, to] = self.times().load_read_only(entry as usize);
        Stay { from: Stamp(from), to, ..link }
    }

    #[inline(always)]
    pub(super) fn void(&self) {
        self.status.store_relaxed(status::VOID, 1);
    }

    #[inline(always)]
    pub(super) fn is_void(&self) -> bool {
        self.status.load_relaxed(status::VOID) != 0
    }

    #[inline(always)]
    pub(super) fn words_of_record(&self, lineage: u32) -> PtrMut<u32> {
        self.records.add(lineage as usize).cast()
    }

    /// Whether a lineage ends at the start of the window because it is the last of its replicate.
    #[inline(always)]
    pub(super) fn retires(&self, i: u32, run: u32) -> bool {
        let is_alone_beside =
            |other: u32| other >= self.len || self.live.add(other as usize).cast::<u32>().load(RUN) != run;
        self.window.retires() && is_alone_beside(i.wrapping_sub(1)) && is_alone_beside(i + 1)
    }
}

pub(super) const FIRST_MEETING: usize = core::mem::offset_of!(Record, first_meeting) / 4;
pub(super) const LAST: usize = core::mem::offset_of!(Record, last) / 4;
pub(super) const ID: usize = core::mem::offset_of!(Lineage, id) / 4;
pub(super) const RUN: usize = core::mem::offset_of!(Lineage, run) / 4;
