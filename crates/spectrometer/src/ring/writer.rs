//! Writing observations into a ring.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::queue::{Mark, Queue};
use super::{Error, GRACE, Key, POLL, Result, Stop};

/// A ring's one writer. A full ring makes it wait for the slowest reader, present or not. Once the
/// stop flag is set it still writes what readers make room for, but gives up with [`Error::Stopped`]
/// after a second without room.
///
/// Dropping it ends an unfinished observation at once, and readers see [`super::End::WriterDied`].
pub struct Writer {
    headers: Queue,
    data: Queue,
    stop: Stop,
    /// How much of the next block is filled; none between observations.
    filled: Option<usize>,
}

impl Writer {
    /// Takes the writer's place at the ring.
    pub fn open(key: Key, stop: Stop) -> Result<Self> {
        let (mut headers, mut data) = Queue::open_pair(key)?;
        headers.join_as_writer()?;
        data.join_as_writer()?;
        Ok(Self { headers, data, stop, filled: None })
    }

    /// The size of a data block.
    pub fn block_bytes(&self) -> usize {
        self.data.block_bytes
    }

    /// The size of a header block.
    pub fn header_bytes(&self) -> usize {
        self.headers.block_bytes
    }

    fn wait(&self, ready: impl Fn(Duration) -> Result<bool>) -> Result<()> {
        let mut stopped_at = None;
        while !ready(POLL)? {
            if self.stop.load(Relaxed) && stopped_at.get_or_insert_with(Instant::now).elapsed() >= GRACE {
                return Err(Error::Stopped { key: self.data.key, awaited: "a reader to make room" });
            }
        }
        Ok(())
    }

    /// Finishes the observation under way, if any, and begins one. `header` is padded with zeros.
    pub fn begin(&mut self, header: &[u8]) -> Result<()> {
        let (len, room) = (header.len(), self.header_bytes());
        if len > room {
            let reason = format!("the header has {len} bytes, but the ring's header blocks hold {room}");
            return Err(Error::refused(self.data.key, reason));
        }
        self.finish()?;
        self.wait(|patience| self.data.can_end(patience))?;
        self.data.end_abandoned()?;
        self.wait(|patience| self.data.can_start(patience))?;
        // Headers are one transfer that never ends.
        if !self.headers.is_writing() {
            self.wait(|patience| self.headers.can_start(patience))?;
            self.headers.start()?;
        }
        self.wait(|patience| self.headers.claim(patience))?;
        // SAFETY: the slot is claimed, so no reader has it, and it is mapped while `self` lives.
        let block = unsafe { self.headers.memory(self.headers.next_block()).as_mut() };
        block[..len].copy_from_slice(header);
        block[len..].fill(0);
        self.data.start()?;
        self.filled = Some(0);
        self.headers.publish()
    }

    /// Appends to the observation. Readers get each block as soon as it is full.
    pub fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            self.write_with(|room| {
                let (now, later) = bytes.split_at(bytes.len().min(room.len()));
                room[..now.len()].copy_from_slice(now);
                bytes = later;
                Ok::<_, Error>(now.len())
            })?;
        }
        Ok(())
    }

    /// Appends without a copy: `fill` gets the rest of the current block, which is never empty, and
    /// says how many bytes it put at its start. Returns that number.
    pub fn write_with<E: From<Error>>(
        &mut self,
        fill: impl FnOnce(&mut [u8]) -> std::result::Result<usize, E>,
    ) -> std::result::Result<usize, E> {
        let filled = self.filled.ok_or_else(|| Error::refused(self.data.key, "data need a header first"))?;
        if filled == 0 {
            self.wait(|patience| self.data.claim(patience))?;
        }
        // SAFETY: the slot is claimed, so no reader has it, and it is mapped while `self` lives.
        let room = &mut unsafe { self.data.memory(self.data.next_block()).as_mut() }[filled..];
        let added = fill(room)?.min(room.len());
        self.filled = Some((filled + added) % self.block_bytes());
        if added == room.len() {
            self.data.publish()?;
        }
        Ok(added)
    }

    /// Marks the end of the observation under way, if any. It never waits.
    pub fn finish(&mut self) -> Result<()> {
        self.end(Mark::Finished)
    }

    fn end(&mut self, mark: Mark) -> Result<()> {
        self.filled.take().map_or(Ok(()), |filled| self.data.end(filled, mark))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // This fails only if the ring is gone or was reset, and then there is nothing to end.
        let _ = self.end(Mark::Abandoned);
    }
}
