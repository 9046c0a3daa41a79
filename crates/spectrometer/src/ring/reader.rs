//! Reading observations from a ring.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use super::control::lane;
use super::queue::{Front, Mark, Queue};
use super::{Error, Key, POLL, Result, Stop};

/// What [`Reader::next_block`] found.
#[derive(Debug, PartialEq, Eq)]
pub enum Next<'a> {
    /// Data, in the ring's own memory. It is never empty, and only an observation's first and last
    /// can be shorter than a block.
    Block(&'a [u8]),
    /// No more data.
    End(End),
}

/// Why an observation gives no more data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// The writer ended it.
    Finished,
    /// The writer died or failed. Every block that it completed has been read.
    WriterDied,
    /// The stop flag was set. The header and the unread blocks stay in the ring for the next reader.
    Stopped,
}

/// The observation being read.
struct Observation {
    /// Stays in its queue until the end, so that a reader which takes over finds it.
    header: Front,
    /// The block that the caller has.
    lent: Option<Front>,
    /// Whether a writer was seen in its place while we waited for the first block.
    writer_was_seen: bool,
}

impl Observation {
    /// Whether its writer died between the header and the first block. A header may also come from a
    /// short-lived program of its own, before the data's writer has started, so one must have been seen.
    fn lost_its_writer(&mut self, data: &Queue, lane: usize) -> Result<bool> {
        let is_gone = self.writer_was_seen && data.writer_is_gone()?;
        let is_unstarted = !data.is_writing()
            && data.control.transfers_written.load(SeqCst) == data.control.transfers_read[lane].load(SeqCst);
        self.writer_was_seen |= data.has_writer()?;
        Ok(is_gone && is_unstarted)
    }
}

/// One of a ring's readers. Dropping it frees its place, and leaves in the ring whatever
/// [`Self::next_block`] has not moved past.
pub struct Reader {
    headers: Queue,
    data: Queue,
    header_lane: usize,
    data_lane: usize,
    stop: Stop,
    observation: Option<Observation>,
}

impl Reader {
    /// Takes a reader's place at the ring. It does not wait for a writer.
    pub fn open(key: Key, stop: Stop) -> Result<Self> {
        let (mut headers, mut data) = Queue::open_pair(key)?;
        let (header_lane, data_lane) = (headers.join_as_reader()?, data.join_as_reader()?);
        if data.is_within_transfer(data_lane) && headers.value(header_lane, lane::FULL)? == 0 {
            let reason = "an earlier reader took this observation's header and left before its end: \
                          destroy the ring and create it again";
            return Err(Error::refused(key, reason));
        }
        Ok(Self { headers, data, header_lane, data_lane, stop, observation: None })
    }

    /// The size of a data block.
    pub fn block_bytes(&self) -> usize {
        self.data.block_bytes
    }

    /// The memory of each data block, for registering with a GPU. It stays mapped while `self` lives.
    pub fn block_memory(&self) -> impl ExactSizeIterator<Item = NonNull<[u8]>> {
        (0..self.data.control.slots).map(|slot| self.data.memory(slot as u64))
    }

    /// Full blocks behind the one that the caller has.
    pub fn blocks_waiting(&self) -> Result<usize> {
        let is_lent = self.observation.as_ref().is_some_and(|observation| observation.lent.is_some());
        Ok(self.data.value(self.data_lane, lane::FULL)?.saturating_sub(is_lent.into()))
    }

    /// The bytes of this observation that have been moved past. Before the first block it is what an
    /// earlier reader took, which belongs on top of the header's `OBS_OFFSET`.
    pub fn position(&self) -> u64 {
        self.data.bytes_cleared(self.data_lane)
    }

    /// The header block of the observation under way, or else waits for that of the next. The stop flag
    /// ends the wait with [`Error::Stopped`].
    pub fn header(&mut self) -> Result<Vec<u8>> {
        let Some(observation) = self.observe()? else {
            return Err(Error::Stopped { key: self.data.key, awaited: "a header" });
        };
        let mut header = contents(&self.headers, &observation.header).to_vec();
        // psrdada takes the whole block for the header, however little of it the writer declared.
        header.resize(self.headers.block_bytes, 0);
        self.observation = Some(observation);
        Ok(header)
    }

    /// The length of the next block if it is the short first one of an observation that starts inside
    /// a block, and otherwise 0. Waits until the writer has said where the data start, or never will.
    pub fn lead_bytes(&mut self) -> Result<usize> {
        let Some(observation) = self.observe()? else { return Ok(0) };
        let (observation, data, lane) = (self.observation.insert(observation), &self.data, self.data_lane);
        while !data.is_within_transfer(lane) {
            if let Some(start) = data.start_byte(lane)? {
                return Ok(data.block_bytes.saturating_sub(start) % data.block_bytes);
            }
            if self.stop.load(Relaxed) || observation.lost_its_writer(data, lane)? {
                break;
            }
            data.front(lane, POLL)?;
        }
        Ok(0)
    }

    /// Gives the last block back to the writer and waits for the next. After [`End::Finished`] or
    /// [`End::WriterDied`] the reader goes on to the next observation.
    pub fn next_block(&mut self) -> Result<Next<'_>> {
        let Some(mut observation) = self.observe()? else { return Ok(Next::End(End::Stopped)) };
        let end = self.advance(&mut observation);
        if let Ok(Some(end @ (End::Finished | End::WriterDied))) = end {
            self.headers.clear(self.header_lane, &observation.header)?;
            return Ok(Next::End(end));
        }
        let lent = &self.observation.insert(observation).lent;
        end?;
        Ok(lent.as_ref().map_or(Next::End(End::Stopped), |front| Next::Block(contents(&self.data, front))))
    }

    /// Takes out the observation under way, or waits for one until the stop flag is set.
    fn observe(&mut self) -> Result<Option<Observation>> {
        while self.observation.is_none() && !self.stop.load(Relaxed) {
            match self.headers.front(self.header_lane, POLL)? {
                Some(empty) if empty.bytes.is_empty() => self.headers.clear(self.header_lane, &empty)?,
                Some(header) => return Ok(Some(Observation { header, lent: None, writer_was_seen: false })),
                None => {}
            }
        }
        Ok(self.observation.take())
    }

    /// Moves on until a block with data is lent, or says why none is.
    fn advance(&mut self, observation: &mut Observation) -> Result<Option<End>> {
        let (data, lane) = (&mut self.data, self.data_lane);
        loop {
            if let Some(done) = observation.lent.take() {
                data.clear(lane, &done)?;
                match done.end {
                    Some(Mark::Finished) => return Ok(Some(End::Finished)),
                    Some(Mark::Abandoned) => return Ok(Some(End::WriterDied)),
                    None => {}
                }
            }
            if self.stop.load(Relaxed) {
                // An end with no data before it is taken, lest the next reader find an empty remainder.
                observation.lent = data.front(lane, Duration::ZERO)?.filter(|front| front.bytes.is_empty());
                if observation.lent.is_none() {
                    return Ok(Some(End::Stopped));
                }
                continue;
            }
            // Even while blocks wait, or psrdada's next writer would carry on the dead one's data.
            data.end_for_dead_writer()?;
            observation.lent = data.front(lane, POLL)?;
            match observation.lent.as_ref().map(|front| front.bytes.is_empty()) {
                Some(true) => {}
                Some(false) => return Ok(None),
                None if observation.lost_its_writer(data, lane)? => return Ok(Some(End::WriterDied)),
                None => {}
            }
        }
    }
}

fn contents<'a>(queue: &'a Queue, front: &Front) -> &'a [u8] {
    // SAFETY: the memory lives as long as `queue`. No writer touches a full block until we clear it,
    // which the reader does only in methods that borrow it mutably.
    let block = unsafe { queue.memory(front.block).as_ref() };
    &block[front.bytes.clone()]
}
