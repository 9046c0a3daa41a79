//! Writing a log, from its start or from a pause.

use std::fs;
use std::io::Write;
use std::num::NonZeroU64;
use std::path::PathBuf;

use bytemuck::{bytes_of, cast_slice};
use quadriga_common::{FileError, write_file};

use super::segment::Segment;
use super::{Header, Record, Tag};
use crate::{Error, Event, Result};

/// Where the events of a run, or of a part of one, are logged.
#[derive(Clone)]
pub(crate) struct Destination {
    pub directory: PathBuf,
    /// Records in a segment.
    pub capacity: NonZeroU64,
    pub tag: Tag,
}

pub(crate) struct LogWriter {
    log: Destination,
    /// Segments that are full.
    full: u64,
    records: Vec<Record>,
}

impl LogWriter {
    /// Starts a log in an empty folder, or goes on after its first `resumed` records.
    pub fn open(log: &Destination, resumed: Option<u64>) -> Result<Self> {
        let (folder, len) = (&log.directory, resumed.unwrap_or(0));
        if resumed.is_none() && fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(Error::invalid("log.directory", format!("{} is not empty", folder.display())));
        }
        fs::create_dir_all(folder).map_err(FileError::writing(folder))?;
        let mut writer = Self { log: log.clone(), full: len / log.capacity, records: vec![] };
        for number in 0..len.div_ceil(log.capacity.get()) {
            let mut segment = Segment::open(folder.join(number.to_string()))?;
            let wanted = (len - number * log.capacity.get()).min(log.capacity.get());
            if !(wanted..=log.capacity.get()).contains(&segment.left) || segment.tag != Some(log.tag) {
                return Err(Error::input(&segment.path, "it does not hold what the paused run wrote"));
            }
            if number == writer.full {
                writer.records = (0..wanted).map(|_| segment.read()).collect::<Result<_>>()?;
            }
        }
        // An earlier resumption may have got further than this one will.
        let later =
            (len.div_ceil(log.capacity.get())..).map(|number| Segment::open(folder.join(number.to_string())));
        let stale: Vec<_> =
            later.map_while(|found| found.ok().filter(|segment| segment.tag == Some(log.tag))).collect();
        for Segment { path, .. } in stale.iter().rev() {
            fs::remove_file(path).map_err(FileError::writing(path))?;
        }
        Ok(writer)
    }

    pub fn push(&mut self, event: &Event) -> Result<()> {
        self.records.push(Record::new(event, self.log.tag));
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

    /// Writes the segment that is not full, and gives the count of all records.
    pub fn flush(&self) -> Result<u64> {
        self.write().map(|()| self.full * self.log.capacity.get() + self.records.len() as u64)
    }
}
