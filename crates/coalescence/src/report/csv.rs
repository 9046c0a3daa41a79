//! The reporters that write a row for each event.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use quadriga_common::{FileError, OutputFile};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Error, Event, Result, Slot};

/// Events that are formatted at once, on all cores.
const BACKLOG: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Columns {
    Events,
    Speciation,
    Turnover,
    Coverage,
}

pub(super) struct Csv {
    columns: Columns,
    backlog: Vec<Event>,
    file: Summed<OutputFile>,
}

/// Counts and checksums what passes through.
struct Summed<W> {
    writer: W,
    len: u64,
    sum: crc32fast::Hasher,
}

impl<W> Summed<W> {
    fn new(writer: W) -> Self {
        Self { writer, len: 0, sum: crc32fast::Hasher::new() }
    }
}

impl<W: Write> Write for Summed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.writer.write(bytes)?;
        self.sum.update(&bytes[..written]);
        self.len += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

impl Columns {
    fn header(self) -> &'static str {
        match self {
            Self::Events => "reference,time,x,y,index,type",
            Self::Speciation => "speciation",
            Self::Turnover => "turnover",
            Self::Coverage => "x-from,y-from,index-from,x-to,y-to,index-to",
        }
    }

    fn write(self, out: &mut Vec<u8>, event: &Event) -> io::Result<()> {
        let Event { time, prior_time, reference, origin: Slot { x, y, i }, target } = *event;
        match (self, target) {
            (Self::Events, _) => {
                writeln!(out, "{reference},{time},{x},{y},{i},{}", if target.is_some() { 'd' } else { 's' })
            }
            (Self::Speciation, None) => writeln!(out, "{time}"),
            (Self::Turnover, _) => writeln!(out, "{}", time - prior_time),
            (Self::Coverage, Some(to)) => writeln!(out, "{x},{y},{i},{},{},{}", to.x, to.y, to.i),
            _ => Ok(()),
        }
    }
}

impl Csv {
    /// With a mark, the new file starts as the old one was at the pause.
    pub fn open(path: &Path, columns: Columns, mark: Option<(Columns, u64, u32)>) -> Result<Self> {
        let earlier = |len| File::open(path).map(|file| file.take(len)).map_err(FileError::reading(path));
        if let Some((_, len, sum)) = mark {
            let mut seen = Summed::new(io::sink());
            io::copy(&mut earlier(len)?, &mut seen).map_err(FileError::reading(path))?;
            if (seen.len, seen.sum.finalize()) != (len, sum) {
                return Err(Error::input(path, "it no longer starts with what the paused run wrote"));
            }
        }
        let mut file = Summed::new(OutputFile::streamed(path)?);
        let started = match mark {
            Some((_, len, _)) => io::copy(&mut earlier(len)?, &mut file).map(drop),
            None => writeln!(file, "{}", columns.header()),
        };
        started.map_err(FileError::writing(path))?;
        Ok(Self { columns, backlog: vec![], file })
    }

    pub fn push(&mut self, event: &Event, is_distinct: bool) -> Result<()> {
        if is_distinct || self.columns == Columns::Events {
            self.backlog.push(*event);
        }
        if self.backlog.len() < BACKLOG { Ok(()) } else { self.catch_up() }
    }

    fn catch_up(&mut self) -> Result<()> {
        let columns = self.columns;
        let format = |events: &[Event]| {
            let mut text = Vec::with_capacity(64 * events.len());
            events.iter().try_for_each(|event| columns.write(&mut text, event)).map(|()| text)
        };
        let texts: io::Result<Vec<_>> = self.backlog.par_chunks(BACKLOG / 32).map(format).collect();
        self.backlog.clear();
        let written = texts.and_then(|texts| texts.iter().try_for_each(|text| self.file.write_all(text)));
        Ok(written.map_err(FileError::writing(self.file.writer.path()))?)
    }

    pub fn finish(mut self) -> Result<(Columns, u64, u32)> {
        self.catch_up()?;
        self.file.writer.finish()?;
        Ok((self.columns, self.file.len, self.file.sum.finalize()))
    }
}
