//! One queue of blocks, and the steps of psrdada's protocol on it.
//!
//! A wait only looks at a semaphore, and the step that follows takes it. So a process that is stopped
//! or killed while it waits, or while it works on a block, leaves the queue as it found it.

use std::io;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::control::{Control, IDLE, READING, TRANSFERS, WRITING, lane, place};
use super::system::{self, Mapping, Segment, Semaphores};
use super::{Error, GRACE, Key, POLL, Result};

/// How a transfer ended. psrdada writes 1 and takes any mark but 0 for an end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Finished = 1,
    Abandoned = 2,
}

/// The block at the front of a reader's lane.
pub struct Front {
    pub block: u64,
    pub bytes: Range<usize>,
    pub end: Option<Mark>,
}

pub struct Queue {
    /// The ring's key, also for its queue of headers.
    pub key: Key,
    pub control: Control,
    pub block_bytes: usize,
    places: Semaphores,
    lanes: Vec<Semaphores>,
    slots: Vec<Mapping>,
    /// The semaphores that we took for our place, and give back when dropped.
    held: Vec<(Semaphores, u16)>,
}

/// Refuses the key of a ring's headers, which would pair them with the data of the next ring up.
pub fn check_is_data_key(key: Key) -> Result<()> {
    let queues_from_here_down = (0..).take_while(|&down| Control::open(key.offset(-down)).is_ok()).count();
    if queues_from_here_down > 0 && queues_from_here_down % 2 == 0 {
        return Err(Error::refused(key, format!("this key holds the headers of ring {}", key.offset(-1))));
    }
    Ok(())
}

impl Queue {
    /// A ring's headers and data.
    pub fn open_pair(key: Key) -> Result<(Self, Self)> {
        let data = Self::open(key, Control::open(key)?)?;
        check_is_data_key(key)?;
        let headers = Control::open(key.offset(1)).map_err(|error| match error {
            Error::Absent(at) => Error::Layout { key, reason: format!("it has no headers at key {at}") },
            error => error,
        })?;
        Ok((Self::open(key, headers)?, data))
    }

    fn open(key: Key, control: Control) -> Result<Self> {
        if let gpu @ 0.. = control.gpu.load(SeqCst) {
            return Err(Error::refused(
                key,
                format!("its blocks are on GPU {gpu}; create it in host memory"),
            ));
        }
        let missing = |part: &'static str| {
            move |cause: io::Error| match cause.kind() {
                io::ErrorKind::NotFound | io::ErrorKind::InvalidInput => {
                    Error::Layout { key, reason: format!("{part} that it names are missing") }
                }
                _ => Error::System { key, action: "open its blocks and semaphores", cause },
            }
        };
        let places = Semaphores::find(Key(control.places_key.load(SeqCst)), place::COUNT);
        let lanes = (0..control.lanes).map(|lane| Semaphores::find(control.lane_key(lane), lane::COUNT));
        let lanes = lanes.collect::<io::Result<_>>().map_err(missing("semaphores"))?;
        let slots = (0..control.slots).map(|slot| Segment::find(control.slot_key(slot))?.map());
        let slots: Vec<_> = slots.collect::<io::Result<_>>().map_err(missing("blocks"))?;
        let block_bytes = control.block_bytes.load(SeqCst) as usize;
        if block_bytes == 0 || slots.iter().any(|slot| slot.memory().len() < block_bytes) {
            let reason = format!("its blocks do not have the {block_bytes} bytes that it states");
            return Err(Error::Layout { key, reason });
        }
        let places = places.map_err(missing("semaphores"))?;
        Ok(Self { key, control, block_bytes, places, lanes, slots, held: Vec::new() })
    }

    /// The memory of `block`, `block_bytes` long.
    pub fn memory(&self, block: u64) -> NonNull<[u8]> {
        NonNull::slice_from_raw_parts(self.slots[self.control.slot(block)].memory().cast(), self.block_bytes)
    }

    fn checked<T>(&self, result: io::Result<T>) -> Result<T> {
        result.map_err(|cause| match system::is_removed(&cause) {
            true => Error::Destroyed(self.key),
            false => Error::System { key: self.key, action: "use its semaphores", cause },
        })
    }

    pub fn value(&self, lane: usize, semaphore: u16) -> Result<usize> {
        self.checked(self.lanes[lane].value(semaphore))
    }

    /// Waits up to `patience` for a lane's semaphore to reach `count`, and leaves it as it is.
    pub fn has(&self, lane: usize, semaphore: u16, count: u8, patience: Duration) -> Result<bool> {
        let look = [(semaphore, -i16::from(count)), (semaphore, count.into())];
        Ok(count == 0 || self.checked(self.lanes[lane].add(look, false, patience))?)
    }

    fn all_have(&self, semaphore: u16, count: u8, patience: Duration) -> Result<bool> {
        (0..self.lanes.len())
            .try_fold(true, |all, lane| Ok(all && self.has(lane, semaphore, count, patience)?))
    }

    /// Changes semaphores that are known to allow it.
    fn change<const N: usize>(&self, lane: usize, changes: [(u16, i16); N]) -> Result<()> {
        if self.checked(self.lanes[lane].add(changes, false, Duration::ZERO))? {
            return Ok(());
        }
        let cause = io::Error::other("another process reset the ring");
        Err(Error::System { key: self.key, action: "go on", cause })
    }

    fn change_all(&self, semaphore: u16, by: i16) -> Result<()> {
        (0..self.lanes.len()).try_for_each(|lane| self.change(lane, [(semaphore, by)]))
    }

    /// Takes a semaphore until we leave or the process ends.
    fn hold(&mut self, set: Semaphores, semaphore: u16, patience: Duration) -> Result<bool> {
        let is_taken = self.checked(set.add([(semaphore, -1)], true, patience))?;
        self.held.extend(is_taken.then_some((set, semaphore)));
        Ok(is_taken)
    }

    fn leave_last(&mut self) {
        if let Some((set, semaphore)) = self.held.pop() {
            // This fails only if the ring is gone, and our place with it.
            let _ = set.add([(semaphore, 1)], true, Duration::ZERO);
        }
    }

    pub fn has_writer(&self) -> Result<bool> {
        Ok(self.checked(self.places.value(place::WRITER))? == 0)
    }

    /// Some writers give up their place between blocks, so a free place alone does not tell.
    pub fn writer_is_gone(&self) -> Result<bool> {
        Ok(!self.has_writer()? && self.checked(self.places.last_user_is_gone(place::WRITER))?)
    }
}

/// The reader's side.
impl Queue {
    /// Takes the vacant lane that is furthest behind.
    pub fn join_as_reader(&mut self) -> Result<usize> {
        let mut lanes: Vec<_> = (0..self.lanes.len()).collect();
        if self.hold(self.places, place::READERS, GRACE)? {
            lanes.sort_by_cached_key(|&lane| self.control.reader_block[lane].load(SeqCst));
            // A reader that was killed gives back its place and its lane one after the other.
            let deadline = Instant::now() + GRACE;
            for (turn, &lane) in lanes.iter().cycle().enumerate().take_while(|_| Instant::now() < deadline) {
                let patience = if turn < lanes.len() { Duration::ZERO } else { POLL };
                if self.hold(self.lanes[lane], lane::VACANT, patience)? {
                    return Ok(lane);
                }
            }
        }
        let reason = format!("it was created for {} reader(s), and has that many already", lanes.len());
        Err(Error::refused(self.key, reason))
    }

    fn read_entry(&self, lane: usize) -> usize {
        self.control.transfers_read[lane].load(SeqCst) as usize % TRANSFERS
    }

    pub fn is_within_transfer(&self, lane: usize) -> bool {
        self.control.reader_state[lane].load(SeqCst) != IDLE
    }

    /// How much of the transfer under way this lane has cleared.
    pub fn bytes_cleared(&self, lane: usize) -> u64 {
        let (control, entry) = (&self.control, self.read_entry(lane));
        let blocks =
            control.reader_block[lane].load(SeqCst).saturating_sub(control.start_block[entry].load(SeqCst));
        let bytes = blocks.saturating_mul(self.block_bytes as u64);
        if self.is_within_transfer(lane) {
            bytes.saturating_sub(control.start_byte[entry].load(SeqCst))
        } else {
            0
        }
    }

    /// How far into a block the lane's next transfer starts, if a writer has started it.
    pub fn start_byte(&self, lane: usize) -> Result<Option<usize>> {
        let is_started = self.is_writing() || self.value(lane, lane::FULL)? > 0;
        Ok(is_started.then(|| self.control.start_byte[self.read_entry(lane)].load(SeqCst) as usize))
    }

    /// The lane's next block, if one is full within `patience`. It stays there until it is cleared.
    pub fn front(&self, lane: usize, patience: Duration) -> Result<Option<Front>> {
        if !self.has(lane, lane::FULL, 1, patience)? {
            return Ok(None);
        }
        let (control, entry) = (&self.control, self.read_entry(lane));
        let (block, start) = match self.is_within_transfer(lane) {
            true => (control.reader_block[lane].load(SeqCst), 0),
            false => {
                (control.start_block[entry].load(SeqCst), control.start_byte[entry].load(SeqCst) as usize)
            }
        };
        let end = match control.end_mark[entry].load(SeqCst) {
            mark if mark == 0 || control.end_block[entry].load(SeqCst) != block => None,
            mark if mark == Mark::Abandoned as u8 => Some(Mark::Abandoned),
            _ => Some(Mark::Finished),
        };
        let stop =
            end.map_or(usize::MAX, |_| control.end_byte[entry].load(SeqCst) as usize).min(self.block_bytes);
        Ok(Some(Front { block, bytes: start.min(stop)..stop, end }))
    }

    /// Gives the front block back to the writer.
    pub fn clear(&self, lane: usize, front: &Front) -> Result<()> {
        let control = &self.control;
        if !self.is_within_transfer(lane) {
            self.change(lane, [(lane::STARTS, 1)])?;
        }
        control.reader_block[lane].store(front.block.wrapping_add(front.end.is_none().into()), SeqCst);
        control.reader_state[lane].store(if front.end.is_some() { IDLE } else { READING }, SeqCst);
        if front.end.is_some() {
            control.transfers_read[lane].fetch_add(1, SeqCst);
            self.change(lane, [(lane::FULL, -1), (lane::CLEARED, 1), (lane::ENDS, 1)])
        } else {
            self.change(lane, [(lane::FULL, -1), (lane::CLEARED, 1)])
        }
    }

    /// Ends the transfer of a writer that died, so that readers reach an end and the next writer
    /// starts afresh.
    pub fn end_for_dead_writer(&mut self) -> Result<()> {
        if self.lacks_end() && self.writer_is_gone()? && self.can_end(Duration::ZERO)? {
            if !self.hold(self.places, place::WRITER, Duration::ZERO)? {
                return Ok(());
            }
            let ended = self.end_abandoned();
            self.leave_last();
            ended?;
        }
        Ok(())
    }
}

/// The writer's side.
impl Queue {
    pub fn join_as_writer(&mut self) -> Result<()> {
        match self.hold(self.places, place::WRITER, GRACE)? {
            true => Ok(()),
            false => Err(Error::refused(self.key, "it has a writer already")),
        }
    }

    pub fn is_writing(&self) -> bool {
        self.control.writer_state.load(SeqCst) != IDLE
    }

    /// The block that the writer fills next.
    pub fn next_block(&self) -> u64 {
        self.control.blocks_written.load(SeqCst)
    }

    fn write_entry(&self) -> usize {
        self.control.transfers_written.load(SeqCst) as usize % TRANSFERS
    }

    /// psrdada marks an end on an empty block and then waits for its slot, where it may be killed.
    fn end_is_unpublished(&self) -> bool {
        let last = self.control.transfers_written.load(SeqCst).checked_sub(1);
        last.is_some_and(|last| {
            self.control.end_block[last as usize % TRANSFERS].load(SeqCst) == self.next_block()
        })
    }

    fn lacks_end(&self) -> bool {
        self.is_writing() || self.end_is_unpublished()
    }

    pub fn can_start(&self, patience: Duration) -> Result<bool> {
        Ok(self.all_have(lane::STARTS, 1, patience)? && self.can_end(patience)?)
    }

    pub fn can_end(&self, patience: Duration) -> Result<bool> {
        self.all_have(lane::ENDS, 1, patience)
    }

    /// Starts a transfer, after [`Self::can_start`].
    pub fn start(&self) -> Result<()> {
        self.change_all(lane::STARTS, -1)?;
        let (control, entry) = (&self.control, self.write_entry());
        control.start_block[entry].store(self.next_block(), SeqCst);
        control.start_byte[entry].store(0, SeqCst);
        // Later marks stay: they name earlier blocks, and a reader may still need them.
        if self.next_block() == 0 {
            control.end_mark[entry].store(0, SeqCst);
        }
        control.writer_state.store(WRITING, SeqCst);
        Ok(())
    }

    /// Makes the next block's slot ours, if every reader is done with it within `patience`.
    pub fn claim(&self, patience: Duration) -> Result<bool> {
        let debt = self.control.debt(self.next_block());
        let owed = debt.load(SeqCst);
        let is_free = self.all_have(lane::CLEARED, owed, patience)?;
        if is_free && owed > 0 {
            self.change_all(lane::CLEARED, -i16::from(owed))?;
            debt.store(0, SeqCst);
        }
        Ok(is_free)
    }

    /// Hands the next block to the readers. An empty one needs no claim: what its slot owes moves on
    /// to the next slot, so that ending a transfer never waits for a reader.
    pub fn publish(&self) -> Result<()> {
        let (control, block) = (&self.control, self.next_block());
        let following = block.wrapping_add(1);
        let owed = control.debt(block).swap(1, SeqCst);
        control.debt(following).fetch_add(owed, SeqCst);
        control.blocks_begun.store(following, SeqCst);
        control.blocks_written.store(following, SeqCst);
        self.change_all(lane::FULL, 1)
    }

    /// Ends the transfer after `bytes` bytes of the next block, after [`Self::can_end`].
    pub fn end(&self, bytes: usize, mark: Mark) -> Result<()> {
        self.change_all(lane::ENDS, -1)?;
        let (control, entry) = (&self.control, self.write_entry());
        control.end_byte[entry].store(bytes as u64, SeqCst);
        control.end_block[entry].store(self.next_block(), SeqCst);
        control.end_mark[entry].store(mark as u8, SeqCst);
        control.transfers_written.fetch_add(1, SeqCst);
        control.writer_state.store(IDLE, SeqCst);
        self.publish()
    }

    /// Ends a transfer that an earlier writer left open, if there is one, after [`Self::can_end`].
    pub fn end_abandoned(&self) -> Result<()> {
        if self.is_writing() {
            self.end(0, Mark::Abandoned)
        } else if self.end_is_unpublished() {
            self.publish()
        } else {
            Ok(())
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        while !self.held.is_empty() {
            self.leave_last();
        }
    }
}
