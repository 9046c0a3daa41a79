//! rustcoalescence's event log: a folder of sorted segments, each a header and fixed records, little-endian.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};
use std::fs::{self, File};
use std::io::{BufReader, Read, Write};
use std::path::{Path, PathBuf};

use bytemuck::{Pod, Zeroable, bytes_of, bytes_of_mut, cast_slice};
use quadriga_common::{FileError, Progress, write_file};

use crate::config::Log;
use crate::events::Sieve;
use crate::{Error, Event, Result, Slot};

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
    fn new(event: &Event) -> Self {
        let words = |Slot { x, y, i }| [x, y, i];
        let (prior_time, time) = if event.target.is_some() {
            (event.prior_time, -event.time)
        } else {
            (-event.prior_time, event.time)
        };
        let (origin, target) = (words(event.origin), words(event.target.unwrap_or(event.origin)));
        Self { reference: event.reference, prior_time, time, origin, target, parent: event.reference }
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

pub(super) struct LogWriter {
    log: Log,
    /// Segments that are full.
    full: u64,
    records: Vec<Record>,
}

impl LogWriter {
    /// Starts a log in an empty folder, or goes on after its first `resumed` records.
    pub fn open(log: &Log, resumed: Option<u64>) -> Result<Self> {
        let (folder, len) = (&log.directory, resumed.unwrap_or(0));
        if resumed.is_none() && fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(Error::invalid("log.directory", format!("{} is not empty", folder.display())));
        }
        fs::create_dir_all(folder).map_err(FileError::writing(folder))?;
        let mut writer = Self { log: log.clone(), full: len / log.capacity, records: vec![] };
        for number in 0..len.div_ceil(log.capacity.get()) {
            let mut segment = Segment::open(folder.join(number.to_string()))?;
            let wanted = (len - number * log.capacity.get()).min(log.capacity.get());
            if !(wanted..=log.capacity.get()).contains(&segment.left) {
                return Err(Error::input(&segment.path, "it does not hold what the paused run wrote"));
            }
            if number == writer.full {
                writer.records = (0..wanted).map(|_| segment.read()).collect::<Result<_>>()?;
            }
        }
        Ok(writer)
    }

    pub fn push(&mut self, event: &Event) -> Result<()> {
        self.records.push(Record::new(event));
        if self.records.len() as u64 == self.log.capacity.get() {
            self.write()?;
            self.records.clear();
            self.full += 1;
        }
        Ok(())
    }

    fn write(&self) -> Result<()> {
        let (Some(first), Some(last)) = (self.records.first(), self.records.last()) else { return Ok(()) };
        let header = Header {
            first: first.time.abs(),
            last: last.time.abs(),
            len: self.records.len() as u64,
            has_speciations: 1,
            has_dispersals: 1,
        };
        let path = self.log.directory.join(self.full.to_string());
        Ok(write_file(&path, |file| {
            file.write_all(bytes_of(&header)).and_then(|()| file.write_all(cast_slice(&self.records)))
        })?)
    }

    /// Gives the count of records.
    pub fn finish(self) -> Result<u64> {
        self.write().map(|()| self.full * self.log.capacity.get() + self.records.len() as u64)
    }
}

/// A segment whose file is open only while it is being read.
struct Segment {
    path: PathBuf,
    header: Header,
    reader: Option<BufReader<File>>,
    left: u64,
    time: f64,
}

impl Segment {
    fn open(path: PathBuf) -> Result<Self> {
        let (failed, mut header) = (FileError::reading(&path), Header::zeroed());
        let mut file = File::open(&path).map_err(failed)?;
        let bytes = file.metadata().map_err(failed)?.len().checked_sub(size_of::<Header>() as u64);
        if bytes.is_some() {
            file.read_exact(bytes_of_mut(&mut header)).map_err(failed)?;
        }
        let Header { first, last, len, .. } = header;
        if bytes.is_none()
            || bytes != len.checked_mul(size_of::<Record>() as u64)
            || !(0.0..=last).contains(&first)
        {
            return Err(Error::input(&path, "it is not a segment of an event log, or is cut off"));
        }
        Ok(Self { path, header, reader: None, left: len, time: first })
    }

    fn read(&mut self) -> Result<Record> {
        let (failed, mut record) = (FileError::reading(&self.path), Record::zeroed());
        let reader = match &mut self.reader {
            Some(reader) => reader,
            None => {
                let reader = self
                    .reader
                    .insert(BufReader::with_capacity(1 << 16, File::open(&self.path).map_err(failed)?));
                reader.seek_relative(size_of::<Header>() as i64).map_err(failed)?;
                reader
            }
        };
        reader.read_exact(bytes_of_mut(&mut record)).map_err(failed)?;
        if !(self.time..=self.header.last).contains(&record.time.abs()) {
            return Err(Error::input(&self.path, "its events are not in time order"));
        }
        (self.time, self.left) = (record.time.abs(), self.left - 1);
        if self.left == 0 {
            self.reader = None;
        }
        Ok(record)
    }
}

/// Segments of any number of logs, to be read in time order.
pub(crate) struct LogReader {
    segments: Vec<Segment>,
}

impl LogReader {
    /// The files that match glob patterns.
    pub fn matching(patterns: &[String]) -> Result<Self> {
        const KEY: &str = "log.segments";
        let mut paths = vec![];
        for pattern in patterns {
            let options =
                glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
            let found = glob::glob_with(pattern, options)
                .map_err(|error| Error::invalid(KEY, format!("{pattern}: {error}")))?;
            let found: Vec<_> =
                found.collect::<std::result::Result<_, _>>().map_err(|error| Error::invalid(KEY, error))?;
            let before = paths.len();
            paths.extend(found.into_iter().filter(|path| path.is_file()));
            if paths.len() == before {
                return Err(Error::invalid(KEY, format!("no file matches {pattern}")));
            }
        }
        if paths.is_empty() {
            return Err(Error::invalid(KEY, "it is empty"));
        }
        Ok(Self { segments: paths.into_iter().map(Segment::open).collect::<Result<_>>()? })
    }

    /// The pattern of every file below a folder.
    pub fn everything_in(folder: &Path) -> String {
        format!("{}/**/*", glob::Pattern::escape(&folder.to_string_lossy()))
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.segments.iter().map(|segment| &*segment.path)
    }

    /// A numbered segment that is absent although the next one is there.
    pub fn gap(&self) -> Option<PathBuf> {
        let present: HashSet<&Path> = self.paths().collect();
        let before =
            |path: &Path| {
                Some(path.with_file_name(
                    path.file_name()?.to_str()?.parse::<u64>().ok()?.checked_sub(1)?.to_string(),
                ))
            };
        self.paths().filter_map(before).find(|path| !present.contains(&**path))
    }

    /// Whether speciations, and dispersals, were recorded throughout.
    pub fn kinds(&self) -> (bool, bool) {
        let all = |flag: fn(&Header) -> u8| self.segments.iter().all(|segment| flag(&segment.header) != 0);
        (all(|header| header.has_speciations), all(|header| header.has_dispersals))
    }

    pub fn replay(mut self, sieve: &mut Sieve, progress: Progress) -> Result<()> {
        let total = self.segments.iter().map(|segment| segment.left).sum();
        // Each segment waits under the time of its next record, which is read only when the segment has come up.
        let starts = self.segments.iter().enumerate().filter(|(_, segment)| segment.left > 0);
        let mut queue: BinaryHeap<_> =
            starts.map(|(at, segment)| Reverse((segment.time.abs().to_bits(), at))).collect();
        let mut next: Vec<Option<Record>> = vec![None; self.segments.len()];
        let (mut simultaneous, mut done) = (Vec::<(Event, Option<u64>)>::new(), 0);
        while let Some(Reverse((time, at))) = queue.pop() {
            if simultaneous.first().is_some_and(|(event, _)| event.time.to_bits() != time) {
                deliver(&mut simultaneous, sieve)?;
            }
            simultaneous.extend(next[at].take().map(|record| record.event()));
            if self.segments[at].left > 0 {
                let record = next[at].insert(self.segments[at].read()?);
                queue.push(Reverse((record.time.abs().to_bits(), at)));
                done += 1;
                if done % (1 << 18) == 0 {
                    progress.report("events", done, total)?;
                }
            }
        }
        deliver(&mut simultaneous, sieve)
    }
}

fn deliver(simultaneous: &mut Vec<(Event, Option<u64>)>, sieve: &mut Sieve) -> Result<()> {
    simultaneous.sort_unstable_by_key(|(event, _)| {
        (event.origin, event.target, event.prior_time.to_bits(), event.reference)
    });
    for (event, parent) in simultaneous.drain(..) {
        sieve.push(&event)?;
        parent.map_or(Ok(()), |parent| sieve.sink.coalescence(&event, parent))?;
    }
    Ok(())
}
