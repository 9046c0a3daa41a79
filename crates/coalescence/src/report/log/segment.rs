//! Reading one file of a log.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

use bytemuck::{Zeroable, bytes_of_mut, cast_slice_mut};
use quadriga_common::FileError;

use super::{Header, Record, Tag};
use crate::{Error, Result};

/// Records that are read at once.
const BLOCK: u64 = 512;

/// Its file is open only while a block is read, since a cluster leaves more logs than a process may have open.
pub(super) struct Segment {
    pub path: PathBuf,
    pub header: Header,
    pub tag: Option<Tag>,
    /// Records that have not been given out.
    pub left: u64,
    /// The time of the last that has.
    pub time: f64,
    block: std::vec::IntoIter<Record>,
}

impl Segment {
    pub fn open(path: PathBuf) -> Result<Self> {
        let (failed, mut header, mut record) =
            (FileError::reading(&path), Header::zeroed(), Record::zeroed());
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
        if len > 0 {
            file.read_exact(bytes_of_mut(&mut record)).map_err(failed)?;
        }
        Ok(Self { path, header, tag: record.tag(), left: len, time: first.abs(), block: Default::default() })
    }

    /// The next record, of which there must be one.
    pub fn read(&mut self) -> Result<Record> {
        if self.block.len() == 0 {
            self.block = self.read_block().map_err(FileError::reading(&self.path))?.into_iter();
        }
        let record =
            self.block.next().filter(|record| (self.time..=self.header.last).contains(&record.time.abs()));
        let record = record.ok_or_else(|| Error::input(&self.path, "its events are not in time order"))?;
        (self.time, self.left) = (record.time.abs(), self.left - 1);
        if self.left == 0 {
            self.block = Default::default();
        }
        Ok(record)
    }

    fn read_block(&self) -> std::io::Result<Vec<Record>> {
        let (mut file, mut block) =
            (File::open(&self.path)?, vec![Record::zeroed(); self.left.min(BLOCK) as usize]);
        let before = (self.header.len - self.left) * size_of::<Record>() as u64;
        file.seek(SeekFrom::Start(size_of::<Header>() as u64 + before))?;
        file.read_exact(cast_slice_mut(&mut block)).map(|()| block)
    }
}
