//! `Independent` on a GPU. The host reads four words a round, and the sorted events if there is a sink.

use quadriga_coalescence_kernels::independent::kernels::{
    AdvanceMixed, AdvanceNormal, AdvancePlane, AdvanceTerrain, GatherEvents, KeyEvents, Register, Requeue,
    Round, TailMixed, TailNormal, TailPlane, status,
};
use quadriga_coalescence_kernels::independent::{Clock, Event};
use quadriga_coalescence_kernels::lineage::Lineage;
use quadriga_coalescence_kernels::world::{MIXED, NORMAL, PLANE};
use quadriga_device::{Buffer, Gpu};
use simt::{PtrMut, warp};

use super::{Flight, Queue};
use crate::Result;
use crate::cpu::Watch;
use crate::events::Sieve;
use crate::pace::Levels;
use crate::state::State;

/// Bytes for each individual: two lineages, a note, two entries of the table and a parent.
pub(super) const BYTES: u64 = 92;
/// The least bytes beside those: room for a few events, and the tallies.
pub(super) const FIXED_BYTES: u64 = 1 << 18;
/// Lineages for each multiprocessor, up to which each gets a whole warp.
const TAIL: usize = 20;

/// Room for the events of a round, and for sorting them.
struct Events {
    recorded: Buffer<Event>,
    sorted: Buffer<Event>,
    times: [Buffer<u64>; 2],
    order: [Buffer<u32>; 2],
    host: Vec<Event>,
}

pub(super) fn advance(
    queue: &mut Queue,
    flight: &mut Flight,
    state: Option<State>,
    clock: &Clock,
    mut sieve: Option<&mut Sieve>,
    watch: Watch,
) -> Result<Vec<Lineage>> {
    let gpu = queue.gpu.clone();
    let (mut lineages, mut advanced) = (gpu.alloc::<Lineage>(flight.len)?, gpu.alloc::<Lineage>(flight.len)?);
    let (mut notes, mut table) =
        (gpu.alloc::<[u32; 2]>(flight.len)?, gpu.alloc::<u64>(table_len(flight.len))?);
    let mut words = gpu.alloc::<u32>(status::LEN)?;
    flight.start(queue, state, lineages.view_mut())?;

    let interest = sieve.as_ref().map(|sieve| sieve.interest).unwrap_or_default();
    let levels = Levels::new(
        flight.job,
        clock,
        flight.runs,
        Sieve::share(sieve.as_deref(), flight.runs[0].parameters.speciation),
    );
    let room = (16 * queue.resident_threads()).min(gpu.free_memory()? as usize / 256).max(1024);
    let mut events = Events::new(&gpu, if sieve.is_some() { room } else { 0 })?;
    let mut wanted = room as f64 / 2.0;
    while flight.goes_on() {
        let len = flight.len;
        let round = Round {
            queue: lineages.ptr_mut(),
            advanced: advanced.ptr_mut(),
            notes: notes.ptr_mut(),
            table: table.ptr_mut(),
            events: if sieve.is_some() { events.recorded.ptr_mut() } else { PtrMut::NULL },
            status: words.ptr_mut(),
            level: levels.next(flight.clock, len, wanted)?,
            len: len as u32,
            table_len: table_len(len) as u32,
            event_capacity: events.recorded.len() as u32,
            dispersals: interest.dispersals.into(),
            duplicates: interest.duplicates.into(),
        };
        queue.stream.fill_bytes(&mut words, 0)?;
        queue.stream.fill_bytes(table.slice_mut(..table_len(len)), 0xff)?;
        let (args, warps) = ((flight.setting, *clock, round), len * warp::SIZE as usize);
        // A warp's lanes hold eight events of each of four bins, which suits about one event a bin.
        let is_tail = len <= TAIL * gpu.limits().multiprocessors as usize && clock.mean < 3.0;
        // SAFETY: each array has room for `len` lineages, the table has more entries than that, events are
        // recorded only below their capacity, and every lineage has a slot of the landscape.
        unsafe {
            match (flight.job.model.landscape.family(), is_tail) {
                (MIXED, false) => queue.launch::<AdvanceMixed>(len, args),
                (MIXED, true) => queue.launch::<TailMixed>(warps, args),
                (NORMAL, false) => queue.launch::<AdvanceNormal>(len, args),
                (PLANE, false) => queue.launch::<AdvancePlane>(len, args),
                (NORMAL, true) => queue.launch::<TailNormal>(warps, args),
                (PLANE, true) => queue.launch::<TailPlane>(warps, args),
                _ => queue.launch::<AdvanceTerrain>(len, args),
            }?;
            queue.launch::<Register>(len, (round,))?;
            queue.launch::<Requeue>(len, (round, flight.forest()))?;
        }
        let report = queue.stream.download(&words)?;
        flight.check_stranded(queue, advanced.view(), report[status::STRANDED])?;
        let recorded = report[status::EVENTS] as usize;
        if recorded > events.recorded.len() {
            // Copies of one event cannot be parted by any level, and there are at most as many as lineages.
            if wanted < room as f64 / 64.0 && events.recorded.len() < 2 * len {
                events = Events::new(&gpu, 2 * len)?;
            }
            wanted /= 2.0;
            flight.is_interrupted = !watch(flight.len);
            continue;
        }
        if let Some(sieve) = &mut sieve {
            sieve.push_round(flight.job.model, events.sort(queue, recorded, flight.clock, round.level)?)?;
            wanted = (wanted * 1.25).min(room as f64 / 2.0);
        }
        (flight.clock, flight.len) = (round.level, report[status::QUEUED] as usize);
        flight.is_interrupted = !watch(flight.len);
    }
    Ok(queue.stream.download(lineages.slice(..flight.len))?)
}

fn table_len(lineages: usize) -> usize {
    (2 * lineages).min(u32::MAX as usize)
}

impl Events {
    fn new(gpu: &Gpu, len: usize) -> Result<Self> {
        let (times, order) = ([gpu.alloc(len)?, gpu.alloc(len)?], [gpu.alloc(len)?, gpu.alloc(len)?]);
        Ok(Self { recorded: gpu.alloc(len)?, sorted: gpu.alloc(len)?, times, order, host: vec![] })
    }

    /// The first `len` events in the order of their times, which lie between `from` and `to`.
    fn sort(&mut self, queue: &mut Queue, len: usize, from: u64, to: u64) -> Result<&mut [Event]> {
        if len == 0 {
            return Ok(&mut []);
        }
        let ([times, spare_times], [order, spare_order]) = (&mut self.times, &mut self.order);
        // SAFETY: `len` is at most the length of each array.
        unsafe {
            queue
                .launch::<KeyEvents>(len, (self.recorded.ptr(), times.ptr_mut(), order.ptr_mut(), len as u32))
        }?;
        let (pairs, spare) = (
            (times.slice_mut(..len), order.slice_mut(..len)),
            (spare_times.slice_mut(..len), spare_order.slice_mut(..len)),
        );
        queue.primitives.sort_pairs(
            &queue.stream,
            pairs,
            spare,
            0..u64::BITS - (from ^ to).leading_zeros(),
        )?;
        // SAFETY: as above, and `order` is a permutation of the indices below `len`.
        unsafe {
            queue.launch::<GatherEvents>(
                len,
                (self.recorded.ptr(), order.ptr(), self.sorted.ptr_mut(), len as u32),
            )
        }?;
        self.host.resize(len.max(self.host.len()), bytemuck::Zeroable::zeroed());
        queue.stream.read(self.sorted.slice(..len), &mut self.host[..len])?;
        Ok(&mut self.host[..len])
    }
}
