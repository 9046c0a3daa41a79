//! rustcoalescence's event log: a folder of sorted segments, each a header and fixed records, little-endian.

mod reader;
mod segment;
mod writer;

use bytemuck::{Pod, Zeroable};
pub(crate) use reader::LogReader;
pub(crate) use writer::Destination;
pub(super) use writer::LogWriter;

use crate::{Event, Partition, Slot};

const _: () = assert!(cfg!(target_endian = "little"), "records are read and written as they lie in memory");

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Header {
    first: f64,
    last: f64,
    len: u64,
    has_speciations: u8,
    has_dispersals: u8,
}

/// The signs of the two times give the kind: (-, +) a speciation; a dispersal with (-, -) no, (+, -) an unknown, (+, +) a known coalescence.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Record {
    reference: u64,
    prior_time: f64,
    time: f64,
    origin: [u32; 3],
    target: [u32; 3],
    parent: u64,
}

impl Record {
    fn new(event: &Event, tag: Tag) -> Self {
        let words = |Slot { x, y, i }| [x, y, i];
        let (prior_time, time) = if event.target.is_some() {
            (event.prior_time, -event.time)
        } else {
            (-event.prior_time, event.time)
        };
        let (origin, target) = (words(event.origin), words(event.target.unwrap_or(event.origin)));
        Self { reference: event.reference, prior_time, time, origin, target, parent: event.reference ^ tag.0 }
    }

    /// The run that it is of, if it says.
    fn tag(&self) -> Option<Tag> {
        Some(Tag(self.parent ^ self.reference))
            .filter(|tag| tag.0 >> 60 == Tag::VERSION && self.event().1.is_none())
    }

    /// The event, and the lineage that it is known to have hit.
    fn event(&self) -> (Event, Option<u64>) {
        let slot = |[x, y, i]: [u32; 3]| Slot { x, y, i };
        let signs = (self.prior_time.is_sign_positive(), self.time.is_sign_positive());
        let target = (signs != (false, true)).then_some(slot(self.target));
        let event = Event {
            time: self.time.abs(),
            prior_time: self.prior_time.abs(),
            reference: self.reference,
            origin: slot(self.origin),
            target,
        };
        (event, (signs == (true, true)).then_some(self.parent))
    }
}

/// Which run a log is of, and which part of it.
///
/// Except at a known coalescence, rustcoalescence writes the reference again as a record's parent and never reads it.
/// We write it XOR this: from the top, 4 bits of version, 28 of the run's checksum, and 16 each of rank and size.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Tag(u64);

impl Tag {
    const VERSION: u64 = 1;

    /// Without a part, or with too many to count, no log of the run will be missed.
    pub fn new(checksum: u32, part: Option<Partition>) -> Self {
        let part = part.filter(|part| part.size <= 0xffff).map_or(0, |part| part.rank << 16 | part.size);
        Self(Self::VERSION << 60 | u64::from(checksum >> 4) << 32 | u64::from(part))
    }

    fn run(self) -> u64 {
        self.0 & !0xffff_0000
    }

    fn part(self) -> Partition {
        Partition { rank: self.0 as u32 >> 16, size: self.0 as u32 & 0xffff }
    }
}
