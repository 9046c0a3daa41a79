//! The segment at a queue's key: its layout, and the check that a segment has it.

use std::io;
use std::ops::Deref;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU8, AtomicU32, AtomicU64};

use super::system::{Mapping, Segment};
use super::{Error, Key, Result};

pub const MAX_READERS: usize = 8;
/// Transfers (runs of blocks between a start and an end mark) that can wait to be read.
pub const TRANSFERS: usize = 8;

/// The semaphores of a queue: free places for a writer and for readers.
pub mod place {
    pub const WRITER: u16 = 0;
    pub const READERS: u16 = 1;
    pub const COUNT: usize = 2;
}

/// The semaphores of one reader.
pub mod lane {
    /// Free entries in the table of starts.
    pub const STARTS: u16 = 0;
    /// Free entries in the table of ends.
    pub const ENDS: u16 = 1;
    pub const FULL: u16 = 2;
    pub const CLEARED: u16 = 3;
    /// 1 while no reader has this lane.
    pub const VACANT: u16 = 4;
    pub const COUNT: usize = 5;
}

/// The state of a writer or a reader between transfers.
pub const IDLE: u32 = 0;
pub const WRITING: u32 = 3;
pub const READING: u32 = 6;

/// Blocks are numbered from the queue's creation; block n lies in slot n mod `blocks`.
#[repr(C)]
pub struct Fields {
    pub places_key: AtomicU32,
    pub lane_keys: [AtomicU32; MAX_READERS],
    pub blocks: AtomicU64,
    pub block_bytes: AtomicU64,
    pub blocks_begun: AtomicU64,
    pub blocks_written: AtomicU64,
    pub writer_state: AtomicU32,
    pub transfers_written: AtomicU64,
    pub reader_block: [AtomicU64; MAX_READERS],
    pub reader_state: [AtomicU32; MAX_READERS],
    pub transfers_read: [AtomicU64; MAX_READERS],
    pub readers: AtomicU32,
    pub start_block: [AtomicU64; TRANSFERS],
    pub start_byte: [AtomicU64; TRANSFERS],
    pub end_mark: [AtomicU8; TRANSFERS],
    pub end_block: [AtomicU64; TRANSFERS],
    pub end_byte: [AtomicU64; TRANSFERS],
    /// The GPU that holds the blocks, or -1.
    pub gpu: AtomicI32,
}

const _: () = assert!(size_of::<Fields>() == 528 && std::mem::offset_of!(Fields, readers) == 248);

/// [`Fields`], then a byte for each slot, then each slot's segment key.
pub struct Control {
    mapping: Mapping,
    pub segment: Segment,
    // Copies, so that no other process can change the bounds that we rely on.
    pub slots: usize,
    pub lanes: usize,
}

impl Control {
    pub fn bytes_for(slots: usize) -> usize {
        slots.saturating_mul(1 + size_of::<Key>()).saturating_add(size_of::<Fields>())
    }

    /// Takes a new segment of [`Self::bytes_for`] zeros.
    pub fn blank(segment: Segment, slots: usize, lanes: usize) -> io::Result<Self> {
        let mapping = segment.map()?;
        assert_eq!(mapping.memory().len(), Self::bytes_for(slots));
        Ok(Self { mapping, segment, slots, lanes })
    }

    pub fn open(key: Key) -> Result<Self> {
        let found = Segment::find(key).and_then(|segment| Ok((segment, segment.map()?)));
        let (segment, mapping) = found.map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => Error::Absent(key),
            _ => Error::System { key, action: "open its shared memory", cause },
        })?;
        let foreign = |reason| Err(Error::Layout { key, reason });
        let bytes = mapping.memory().len();
        if bytes <= size_of::<Fields>() {
            return foreign(format!("it has only {bytes} bytes (releases before November 2018 differ)"));
        }
        let unchecked = Self { mapping, segment, slots: 0, lanes: 0 };
        let (slots, lanes) =
            (unchecked.blocks.load(SeqCst) as usize, unchecked.readers.load(SeqCst) as usize);
        if bytes != Self::bytes_for(slots) || !(1..=MAX_READERS).contains(&lanes) {
            return foreign(format!(
                "its {bytes} bytes do not fit the {slots} blocks and {lanes} readers that it would state \
                 (releases before November 2018 differ)"
            ));
        }
        Ok(Self { slots, lanes, ..unchecked })
    }

    fn tail(&self) -> &[AtomicU8] {
        let memory = self.mapping.memory();
        // SAFETY: the mapping lives as long as `self`, and atomics allow others to write to it.
        let all = unsafe { std::slice::from_raw_parts(memory.cast().as_ptr(), memory.len()) };
        &all[size_of::<Fields>()..]
    }

    /// How many cleared blocks the writer must collect from each reader before it uses `block`'s slot.
    pub fn debt(&self, block: u64) -> &AtomicU8 {
        &self.tail()[self.slot(block)]
    }

    pub fn slot(&self, block: u64) -> usize {
        (block % self.slots as u64) as usize
    }

    /// The keys follow the debts without padding, so they need not be aligned.
    fn slot_key_bytes(&self, slot: usize) -> &[AtomicU8; 4] {
        &self.tail()[self.slots..].as_chunks().0[slot]
    }

    pub fn slot_key(&self, slot: usize) -> Key {
        Key(u32::from_ne_bytes(self.slot_key_bytes(slot).each_ref().map(|byte| byte.load(SeqCst))))
    }

    pub fn set_slot_key(&self, slot: usize, key: Key) {
        for (target, byte) in self.slot_key_bytes(slot).iter().zip(key.0.to_ne_bytes()) {
            target.store(byte, SeqCst);
        }
    }

    pub fn lane_key(&self, lane: usize) -> Key {
        Key(self.lane_keys[lane].load(SeqCst))
    }
}

impl Deref for Control {
    type Target = Fields;

    fn deref(&self) -> &Fields {
        // SAFETY: both constructors check the length, a mapping is aligned to a page, and the fields
        // are atomics, for which any bits are valid.
        unsafe { self.mapping.memory().cast().as_ref() }
    }
}
