//! Getting blocks onto the GPU while it works on the one before.

use std::io::Read;
use std::marker::PhantomData;

use quadriga_device::{Buffer, Event, Gpu, Pinned, Stream};

use super::reserve;
use crate::error::Result;
use crate::stream::read_fully;

/// Bytes read at a time: enough to share among threads, and few enough to pin quickly.
const PIECE_BYTES: usize = 32 << 20;
const PIECES: usize = 3;

/// A copy from borrowed memory, which must end before the borrow does.
pub(super) struct Underway<'a> {
    done: Event,
    source: PhantomData<&'a [u8]>,
}

impl Drop for Underway<'_> {
    fn drop(&mut self) {
        // A failure shows again at the next call that waits.
        let _ = self.done.synchronize();
    }
}

pub(super) struct Uploader {
    pub stream: Stream,
    /// Each with the end of its latest copy.
    pieces: Vec<(Pinned<u8>, Event)>,
}

impl Uploader {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        Ok(Self { stream: gpu.stream()?, pieces: Vec::new() })
    }

    /// Starts copying straight from `bytes`.
    pub fn start<'a>(&self, bytes: &'a [u8], target: &mut Buffer<u8>) -> Result<Underway<'a>> {
        reserve(target, bytes.len())?;
        // SAFETY: the result waits for the copy when it is dropped, and a failure waits here.
        unsafe { self.stream.write_async(target.slice_mut(..bytes.len()), bytes) }?;
        let done = self.stream.record().inspect_err(|_| drop(self.stream.synchronize()))?;
        Ok(Underway { done, source: PhantomData })
    }

    /// Reads up to `block_bytes` into `target` through pinned pieces, and counts them. The stream
    /// may still be busy on return.
    pub fn read(
        &mut self,
        reader: &mut dyn Read,
        target: &mut Buffer<u8>,
        block_bytes: usize,
    ) -> Result<usize> {
        reserve(target, block_bytes)?;
        let piece_bytes = block_bytes.div_ceil(block_bytes.div_ceil(PIECE_BYTES)).next_multiple_of(4096);
        let mut done = 0;
        for turn in (0..PIECES).cycle() {
            if turn == self.pieces.len() {
                self.pieces.push((self.stream.gpu().pinned(piece_bytes)?, self.stream.record()?));
            }
            let (piece, copied) = &mut self.pieces[turn];
            copied.synchronize()?;
            let wanted = piece_bytes.min(block_bytes - done);
            let len = read_fully(reader, &mut piece[..wanted])?;
            // SAFETY: the piece is next touched after its event, and the stream ends before it is freed.
            unsafe { self.stream.write_async(target.slice_mut(done..done + len), &piece[..len]) }?;
            *copied = self.stream.record()?;
            done += len;
            if len < wanted || done == block_bytes {
                break;
            }
        }
        Ok(done)
    }
}
