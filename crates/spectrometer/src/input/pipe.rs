//! A pipe read on a thread of its own, so that waiting for it can be given up.

use std::io::{self, Cursor, Read};
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::{Duration, Instant};

use crate::ring::Stop;

const PIECE_BYTES: usize = 1 << 16;
const PIECES_AHEAD: usize = 256;
const POLL: Duration = Duration::from_millis(50);
/// The most that is read to find out whether a pipe is short.
const PEEK_BYTES: usize = 64 << 20;

pub(super) struct Pipe {
    piece: Cursor<Vec<u8>>,
    pieces: Receiver<io::Result<Vec<u8>>>,
}

impl Pipe {
    /// `start` has been read already.
    pub fn new(start: Vec<u8>, mut reader: Box<dyn Read + Send>) -> Self {
        let (sender, pieces) = sync_channel(PIECES_AHEAD);
        std::thread::spawn(move || {
            let mut buffer = vec![0; PIECE_BYTES];
            loop {
                match reader.read(&mut buffer) {
                    Ok(0) => return,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    read => {
                        let failed = read.is_err();
                        if sender.send(read.map(|len| buffer[..len].to_vec())).is_err() || failed {
                            return;
                        }
                    }
                }
            }
        });
        Self { piece: Cursor::new(start), pieces }
    }

    /// The bytes that are left, if the pipe ends within a moment.
    pub fn short_length(&mut self) -> io::Result<Option<u64>> {
        let deadline = Instant::now() + POLL;
        while self.piece.get_ref().len() < PEEK_BYTES
            && let Some(patience) = deadline.checked_duration_since(Instant::now())
        {
            match self.pieces.recv_timeout(patience) {
                Ok(piece) => self.piece.get_mut().extend(piece?),
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => {
                    return Ok(Some(self.piece.get_ref().len() as u64 - self.piece.position()));
                }
            }
        }
        Ok(None)
    }

    /// Once `stop` is set, a silent pipe counts as ended.
    pub fn read(&mut self, buffer: &mut [u8], stop: &Stop) -> io::Result<usize> {
        while self.piece.position() == self.piece.get_ref().len() as u64 {
            match self.pieces.recv_timeout(POLL) {
                Ok(piece) => self.piece = Cursor::new(piece?),
                Err(RecvTimeoutError::Timeout) if !stop.load(Ordering::Relaxed) => {}
                Err(_) => return Ok(0),
            }
        }
        self.piece.read(buffer)
    }
}
