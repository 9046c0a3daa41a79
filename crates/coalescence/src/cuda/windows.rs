//! `Auto` on a GPU. The host reads eight words a window.
//!
//! One arena holds the live lineages at one end and a window's scratch in the rest, so windows grow
//! as lineages go. Survivors are compacted to the other end, over scratch that is spent by then.

use quadriga_coalescence_kernels::auto::kernels::{
    Clear, Compact, FindMeetings, LayMixed, LayNormal, LayPlane, LayTerrain, Resolve, Settle, SumMixed,
    SumNormal, SumPlane,
};
use quadriga_coalescence_kernels::auto::sweep::{Record, SHARDS, Sweep, status};
use quadriga_coalescence_kernels::auto::{Meeting, Stay, Window};
use quadriga_coalescence_kernels::lineage::Lineage;
use quadriga_coalescence_kernels::world::{MIXED, NORMAL, PLANE, TERRAIN};
use quadriga_device::Buffer;
use simt::{PtrMut, warp};

use super::{Flight, Queue};
use crate::Result;
use crate::cpu::Watch;
use crate::job::GAP;
use crate::landscape::Layout;
use crate::pace::Windows;
use crate::state::State;

/// The least bytes of arena for each individual. They hold half a step, which is all that the first window takes.
const TIGHT: usize = 116;
/// The bytes that hold the windows of a sample that thins out slowly.
const ROOMY: usize = 280;
/// The least bytes for each individual: the arena, a parent and a flag.
pub(super) const BYTES: u64 = TIGHT as u64 + 8;

/// Bytes of a stay with the head of a hash chain.
const STAY: usize = size_of::<Stay>() + 4;
/// Steps in a chunk of a walk.
const CHUNK: u32 = 10;

struct Scratch {
    /// In units of a lineage.
    arena: Buffer<Lineage>,
    /// Where the live lineages start.
    first: usize,
    survivors: Buffer<u32>,
    sums: Buffer<u64>,
    partner_steps: Buffer<u64>,
    status: Buffer<u32>,
    /// Set once chains have grown long, in case the lineages line up with the pitch of the buckets.
    is_scrambled: bool,
}

/// How many stays and meetings the arena holds beside some lineages.
struct Room {
    stays: usize,
    meetings: usize,
}

/// Enough stays to keep the GPU busy, and few enough for the heads of their chains to stay in its cache.
fn budget(queue: &Queue) -> usize {
    16 * queue.resident_threads()
}

/// The least bytes beside [`BYTES`]: the sums of chunks, and room for the status, the tallies and a scan.
pub(super) fn fixed_bytes(queue: &Queue) -> u64 {
    (3 * budget(queue) / 4 * size_of::<u64>() + (1 << 19)) as u64
}

pub(super) fn advance(
    queue: &mut Queue,
    flight: &mut Flight,
    state: Option<State>,
    watch: Watch,
) -> Result<Vec<Lineage>> {
    let budget = budget(queue);
    let mut scratch = Scratch::new(queue, flight, budget)?;
    flight.start(queue, state, scratch.arena.slice_mut(..flight.len))?;
    let mut windows = Windows::new(flight.job);
    let mut report = [0; status::REPORT];
    // Whether the last lineage outlives a pause is for the host to decide.
    while flight.goes_on() && (flight.len > 1 || flight.job.stop == u64::MAX) {
        let (len, room) = (flight.len, scratch.room(flight.len));
        let fitting = room.stays as f64 / (1.03 * len as f64) - 1.0;
        let mut steps = (budget as f64 / len as f64).max(4.0).min(fitting);
        if flight.job.model.landscape.family() == TERRAIN {
            // One thread walks a whole window, and a watchdog may be counting.
            steps = steps.min(16384.0);
        }
        let window = windows.next(flight.clock, steps)?;
        let expected = len as f64 * (1.0 + windows.steps(&window));
        let sweep = scratch.plan(flight, window, &room, expected);
        scratch.launch(queue, flight, sweep, expected)?;
        queue.stream.read(scratch.status.slice(..status::REPORT), &mut report)?;
        flight.check_stranded(queue, scratch.arena.slice(scratch.first..), report[status::STRANDED])?;
        scratch.is_scrambled |= report[status::CHAIN] >= 128;
        if report[status::VOID] != 0 {
            windows.failed(&window)?;
            flight.is_interrupted = !watch(flight.len);
            continue;
        }
        windows.succeeded(&window, len, report[status::STAYS] as usize, report[status::CHAIN]);
        (flight.clock, flight.len) = (window.end, report[status::SURVIVORS] as usize);
        scratch.first = if scratch.first == 0 { scratch.arena.len() - flight.len } else { 0 };
        flight.is_interrupted = !watch(flight.len);
    }
    Ok(queue.stream.download(scratch.arena.slice(scratch.first..scratch.first + flight.len))?)
}

impl Scratch {
    fn new(queue: &Queue, flight: &Flight, budget: usize) -> Result<Self> {
        let (gpu, len) = (&queue.gpu, flight.len);
        let landscape = &flight.job.model.landscape;
        let free = gpu.free_memory()?.saturating_sub(fixed_bytes(queue)) as usize;
        let fills_habitat =
            landscape.family() == MIXED && landscape.world.meta.slots() <= 2 * flight.job.model.individuals();
        let each = if fills_habitat || len * ROOMY > free / 2 { TIGHT } else { ROOMY };
        let bytes = (len * each).max((budget * 4 * STAY).min(free / 2)).max(len * TIGHT + (1 << 16));
        let mut scratch = Self {
            arena: gpu.alloc(bytes / size_of::<Lineage>())?,
            first: 0,
            survivors: gpu.alloc(len + 1)?,
            sums: gpu.alloc(3 * budget / 4)?,
            partner_steps: gpu.alloc(0)?,
            status: gpu.alloc(status::LEN)?,
            is_scrambled: false,
        };
        if flight.job.keeps_endings() {
            scratch.partner_steps = gpu.alloc(scratch.room(len).meetings.max(scratch.room(0).meetings))?;
        }
        Ok(scratch)
    }

    fn room(&self, lineages: usize) -> Room {
        let bytes =
            (self.arena.len() - lineages) * size_of::<Lineage>() - lineages * size_of::<Record>() - 64;
        let meetings = (bytes / 8 / size_of::<Meeting>()).max(lineages * 3 / 4).min(1 << 31);
        Room {
            stays: ((bytes - meetings * size_of::<Meeting>()) / STAY).min(u32::MAX as usize - (1 << 20)),
            meetings,
        }
    }

    fn plan(&mut self, flight: &Flight, window: Window, room: &Room, expected: f64) -> Sweep {
        let (landscape, len, runs) = (&flight.job.model.landscape, flight.len, flight.runs.len());
        let gaps = (window.end - window.start) as f64 / GAP;
        // The last chunk runs on alone, so there are enough chunks for nearly every walk.
        let covered = gaps + 3.5 * gaps.sqrt();
        let chunks = if gaps > f64::from(CHUNK) && landscape.family() != TERRAIN {
            (covered / f64::from(CHUNK)).ceil() as usize
        } else {
            1
        };
        let chunks = chunks.min(self.sums.len() / (3 * len)).max(1);
        let buckets = (expected as usize).max(runs).min(room.stays).min(1 << 31);

        // Rows a little wider than the cloud of lineages, so that its cells seldom share a chain.
        let reach = flight.runs.iter().map(|run| f64::from(run.rates.scale)).fold(0.0, f64::max)
            * window.end as f64
            / GAP;
        let pitch = match landscape.layout {
            _ if self.is_scrambled => 0,
            Layout::Torus { region, .. } => (region.bounds().1 + (3.0 * reach.sqrt()).min(1e9) as u64) | 1,
            Layout::Mixed { .. } => 0x9e37_79b9,
            Layout::Map { .. } | Layout::Raster => 0,
        };

        let live = self.arena.ptr_mut().add(self.first);
        let stays = self.arena.ptr_mut().add(if self.first == 0 { len } else { 0 }).cast::<Stay>();
        let meetings = stays.add(room.stays).cast::<Meeting>();
        let records = meetings.add(room.meetings).cast::<Record>();
        Sweep {
            window,
            live,
            records,
            heads: records.add(len).cast(),
            stays: stays.cast(),
            meetings,
            partner_steps: if flight.job.keeps_endings() {
                self.partner_steps.ptr_mut()
            } else {
                PtrMut::NULL
            },
            survivors: self.survivors.ptr_mut(),
            sums: self.sums.ptr_mut(),
            status: self.status.ptr_mut(),
            pitch,
            len: len as u32,
            chunks: chunks as u32,
            buckets: buckets as u32,
            run_offset: (buckets / runs) as u32,
            stay_capacity: room.stays as u32,
            meeting_capacity: room.meetings as u32,
            // Each counter needs many warps, for the shares to come out even.
            shard_bits: (len * chunks / (64 * warp::SIZE as usize)).clamp(1, SHARDS as usize).ilog2(),
            chunk_steps: CHUNK,
        }
    }

    fn launch(&mut self, queue: &mut Queue, flight: &mut Flight, sweep: Sweep, expected: f64) -> Result<()> {
        let (len, family, args) = (flight.len, flight.job.model.landscape.family(), (flight.setting, sweep));
        let (threads, resident) = (len * sweep.chunks as usize, queue.resident_threads());
        let backwards = self.first == 0;
        let target = self.arena.ptr_mut().add(if backwards { self.arena.len() } else { 0 });
        // SAFETY: `plan` has cut the arena into disjoint arrays of the sizes that `sweep` states, the kernels
        // check stays and meetings against those, and every lineage has a slot of the landscape.
        unsafe {
            queue.launch::<Clear>((len + sweep.buckets as usize / 4).min(4 * resident), (sweep,))?;
            if sweep.chunks > 1 {
                match family {
                    MIXED => queue.launch::<SumMixed>(threads, args),
                    NORMAL => queue.launch::<SumNormal>(threads, args),
                    _ => queue.launch::<SumPlane>(threads, args),
                }?;
                let rows = if family == MIXED { 2 } else { 3 };
                queue.primitives.exclusive_sum(&queue.stream, self.sums.slice_mut(..rows * threads))?;
            }
            match family {
                MIXED => queue.launch::<LayMixed>(threads, args),
                NORMAL => queue.launch::<LayNormal>(threads, args),
                PLANE => queue.launch::<LayPlane>(threads, args),
                _ => queue.launch::<LayTerrain>(threads, args),
            }?;
            let seekers =
                (expected as usize / 2 + 1).next_multiple_of((warp::SIZE << sweep.shard_bits) as usize);
            queue.launch::<FindMeetings>(seekers, (sweep,))?;
            queue.launch::<Resolve>(len + 1, (sweep,))?;
            queue.primitives.exclusive_sum(&queue.stream, self.survivors.slice_mut(..=len))?;
            queue.launch::<Settle>(len, (sweep, flight.setting, flight.forest()))?;
            queue.launch::<Compact>(len, (sweep, target, backwards.into()))
        }
    }
}
