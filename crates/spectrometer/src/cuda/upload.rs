//! Getting blocks onto the GPU while it works on the one before.

use std::io::Read;

use quadriga_device::{Buffer, Event, Gpu, Pinned, Stream};

use super::reserve;
use crate::error::Result;
use crate::stream::read_fully;

/// Bytes read at a time: enough to share among threads, and few enough to pin quickly.
const PIECE_BYTES: usize = 32 << 20;
const PIECES: usize = 3;

/// Where a block comes from.
pub(crate) enum Feed<'a> {
    /// Memory that the GPU copies from directly.
    Pinned(&'a [u8]),
    /// Up to a block of a stream, through pinned pieces.
    Reader(&'a mut dyn Read),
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

    /// Copies up to `block_bytes` to `target`, and counts them. `feed` is free on return, but the
    /// stream may still be busy.
    pub fn upload(&mut self, feed: Feed<'_>, target: &mut Buffer<u8>, block_bytes: usize) -> Result<usize> {
        let reader = match feed {
            Feed::Pinned(bytes) => {
                reserve(target, bytes.len())?;
                self.stream.write(target.slice_mut(..bytes.len()), bytes)?;
                return Ok(bytes.len());
            }
            Feed::Reader(reader) => reader,
        };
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
