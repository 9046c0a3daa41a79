//! Creating, inspecting and destroying rings.

use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use quadriga_common::host_memory;

use super::control::{Control, MAX_READERS, TRANSFERS, lane, place};
use super::queue::{Queue, check_is_data_key};
use super::system::{Segment, Semaphores};
use super::{Error, Key, Result};

const HEADER_BLOCKS: usize = 8;
/// A semaphore counts full blocks up to 32767, and empty end blocks come on top.
const MAX_BLOCKS: usize = 32000;
/// The distance between the keys of a queue's parts.
const KEY_STEP: i32 = 0x10000;

/// The sizes of a ring. The default is `dada_db`'s.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// Data blocks.
    pub blocks: usize,
    /// The size of a data block.
    pub block_bytes: usize,
    /// The size of a header block.
    pub header_bytes: usize,
    /// Readers, 1 to 8. Each gets all the data.
    pub readers: usize,
}

impl Default for Shape {
    fn default() -> Self {
        Self { blocks: 4, block_bytes: 512 << 10, header_bytes: 4096, readers: 1 }
    }
}

impl Shape {
    fn check(self) -> std::result::Result<(), String> {
        let Self { blocks, block_bytes, header_bytes, readers } = self;
        let total =
            blocks.saturating_mul(block_bytes).saturating_add(header_bytes.saturating_mul(HEADER_BLOCKS));
        let memory = host_memory();
        if !(1..=MAX_BLOCKS).contains(&blocks) {
            Err(format!("it can have 1 to {MAX_BLOCKS} blocks, not {blocks}"))
        } else if !(1..=MAX_READERS).contains(&readers) {
            Err(format!("it can have 1 to {MAX_READERS} readers, not {readers}"))
        } else if block_bytes == 0 || header_bytes == 0 {
            Err("a block cannot have 0 bytes".into())
        } else if total as u64 > memory {
            Err(format!("it would take {total} bytes, and the machine has {memory}"))
        } else {
            Ok(())
        }
    }
}

/// The system's objects that make up a ring, or part of one.
#[derive(Default)]
struct Parts {
    semaphores: Vec<Semaphores>,
    segments: Vec<Segment>,
}

impl Parts {
    fn segment(&mut self, key: Key, bytes: usize) -> io::Result<Segment> {
        Segment::create(key, bytes).inspect(|&segment| self.segments.push(segment))
    }

    fn semaphores(&mut self, key: Key, count: usize) -> io::Result<Semaphores> {
        Semaphores::create(key, count).inspect(|&set| self.semaphores.push(set))
    }

    fn create_queue(&mut self, key: Key, slots: usize, bytes: usize, lanes: usize) -> io::Result<()> {
        let keys: Vec<_> =
            (0..(2 + MAX_READERS + slots) as i32).map(|part| key.offset(part * KEY_STEP)).collect();
        if keys.contains(&Key(0)) {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        let (lane_keys, slot_keys) = keys[2..].split_at(MAX_READERS);
        let control = Control::blank(self.segment(key, Control::bytes_for(slots))?, slots, lanes)?;
        control.places_key.store(keys[1].0, SeqCst);
        control.blocks.store(slots as u64, SeqCst);
        control.block_bytes.store(bytes as u64, SeqCst);
        control.readers.store(lanes as u32, SeqCst);
        control.gpu.store(-1, SeqCst);
        control.end_mark.iter().for_each(|mark| mark.store(1, SeqCst));
        control.lane_keys.iter().zip(lane_keys).for_each(|(field, key)| field.store(key.0, SeqCst));
        for (slot, &key) in slot_keys.iter().enumerate() {
            self.segment(key, bytes)?;
            control.set_slot_key(slot, key);
        }
        for &key in &lane_keys[..lanes] {
            let free = [(lane::STARTS, TRANSFERS as i16), (lane::ENDS, TRANSFERS as i16), (lane::VACANT, 1)];
            self.semaphores(key, lane::COUNT)?.add(free, false, Duration::ZERO)?;
        }
        let free = [(place::WRITER, 1), (place::READERS, lanes as i16)];
        self.semaphores(keys[1], place::COUNT)?.add(free, false, Duration::ZERO).map(drop)
    }

    /// Adds those parts of a queue that exist.
    fn find_queue(&mut self, control: &Control) {
        self.segments.push(control.segment);
        self.segments.extend((0..control.slots).flat_map(|slot| Segment::find(control.slot_key(slot))));
        self.semaphores.extend(Semaphores::find(Key(control.places_key.load(SeqCst)), place::COUNT));
        let lanes = (0..control.lanes).flat_map(|lane| Semaphores::find(control.lane_key(lane), lane::COUNT));
        self.semaphores.extend(lanes);
    }

    /// Removes all that it can. The first segment names the rest, so it goes last.
    fn remove(self) -> io::Result<()> {
        let semaphores = self.semaphores.into_iter().map(Semaphores::remove);
        let results: Vec<_> =
            semaphores.chain(self.segments.into_iter().rev().map(Segment::remove)).collect();
        results.into_iter().collect()
    }
}

/// Creates a ring, whole or not at all. It lasts until it is destroyed or the machine restarts.
pub fn create(key: Key, shape: Shape) -> Result<()> {
    shape.check().map_err(|reason| Error::refused(key, reason))?;
    let mut parts = Parts::default();
    let created = parts
        .create_queue(key, shape.blocks, shape.block_bytes, shape.readers)
        .and_then(|()| parts.create_queue(key.offset(1), HEADER_BLOCKS, shape.header_bytes, shape.readers));
    created.map_err(|cause| {
        // The error that stopped us is the one to report.
        let _ = parts.remove();
        match cause.kind() {
            io::ErrorKind::AlreadyExists => Error::refused(
                key,
                "this key, the next, or one that follows from them is in use: destroy that ring or choose another key",
            ),
            io::ErrorKind::StorageFull | io::ErrorKind::InvalidInput => {
                Error::refused(key, "it would pass the system's limits on shared memory (`ipcs -l` lists them)")
            }
            _ => Error::System { key, action: "create it", cause },
        }
    })
}

/// Destroys a ring, or what is left of one. Its readers and its writer get [`Error::Destroyed`].
/// Shared memory of another layout is left alone.
pub fn destroy(key: Key) -> Result<()> {
    let data = Control::open(key)?;
    check_is_data_key(key)?;
    let mut parts = Parts::default();
    parts.find_queue(&data);
    if let Ok(headers) = Control::open(key.offset(1)) {
        parts.find_queue(&headers);
    }
    parts.remove().map_err(Error::system(key, "destroy it"))
}

/// A ring at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    /// Its sizes.
    pub shape: Shape,
    /// Whether a process has the writer's place.
    pub has_writer: bool,
    /// Whether an observation has begun and not ended.
    pub is_observing: bool,
    /// Blocks written since it was created. An observation's last may be short or empty.
    pub blocks_written: u64,
    /// Each reader's place.
    pub readers: Vec<ReaderStatus>,
}

/// One reader's place in a [`Status`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReaderStatus {
    /// Whether a process has it.
    pub is_connected: bool,
    /// The block that it is at, counted from the ring's creation.
    pub block: u64,
    /// Blocks that it has yet to clear.
    pub blocks_waiting: usize,
    /// Headers that it has yet to clear.
    pub headers_waiting: usize,
}

/// Looks at a ring without changing it.
pub fn status(key: Key) -> Result<Status> {
    let (headers, data) = Queue::open_pair(key)?;
    let (blocks, readers) = (data.control.slots, data.control.lanes.min(headers.control.lanes));
    let reader = |reader| {
        Ok(ReaderStatus {
            is_connected: data.value(reader, lane::VACANT)? == 0,
            block: data.control.reader_block[reader].load(SeqCst),
            blocks_waiting: data.value(reader, lane::FULL)?,
            headers_waiting: headers.value(reader, lane::FULL)?,
        })
    };
    Ok(Status {
        shape: Shape { blocks, block_bytes: data.block_bytes, header_bytes: headers.block_bytes, readers },
        has_writer: data.has_writer()?,
        is_observing: data.is_writing(),
        blocks_written: data.next_block(),
        readers: (0..readers).map(reader).collect::<Result<_>>()?,
    })
}
