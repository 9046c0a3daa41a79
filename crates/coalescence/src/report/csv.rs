//! The reporters that write a row for each event.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use quadriga_common::{Checksummed, FileError, OutputFile};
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

/// What a file held at a pause.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Mark {
    pub columns: Columns,
    len: u64,
    checksum: u32,
}

type Sum = Checksummed<io::Sink>;

pub(super) struct Csv {
    columns: Columns,
    backlog: Vec<Event>,
    file: OutputFile,
    sum: Sum,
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

impl Mark {
    /// The sum of the start of a file, if that is what was marked.
    fn find_in(&self, path: &Path) -> Option<Sum> {
        let mut sum = Sum::new(io::sink());
        io::copy(&mut File::open(path).ok()?.take(self.len), &mut sum).ok()?;
        ((sum.bytes(), sum.checksum()) == (self.len, self.checksum)).then_some(sum)
    }

    /// Goes on with the partial file of an interrupted run, or else with a copy of one that was finished or put aside.
    fn reopen(&self, path: &Path) -> Result<(OutputFile, Sum)> {
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        // What went to a pipe or a device has been delivered.
        if path.exists() && !path.is_file() {
            return Ok((OutputFile::streamed(path)?, Sum::new(io::sink())));
        }
        let partial = target.with_added_extension("partial");
        if let Some(sum) = self.find_in(&partial) {
            return Ok((OutputFile::continued(path, self.len)?, sum));
        }
        let aside = (1u32..).map(|number| partial.with_added_extension(number.to_string()));
        let mut sources = [target].into_iter().chain(aside.take_while(|path| path.exists()));
        let (source, sum): (PathBuf, _) =
            sources.find_map(|source| self.find_in(&source).map(|sum| (source, sum))).ok_or_else(|| {
                Error::input(path, "neither it nor its .partial file starts with what the paused run wrote")
            })?;
        let mut source = File::open(&source).map_err(FileError::reading(&source))?.take(self.len);
        let mut file = OutputFile::streamed(path)?;
        io::copy(&mut source, &mut file).map_err(FileError::writing(path))?;
        Ok((file, sum))
    }
}

impl Csv {
    /// With a mark, the file starts as it was at the pause.
    pub fn open(path: &Path, columns: Columns, mark: Option<Mark>) -> Result<Self> {
        let (file, sum) = match mark {
            Some(mark) => mark.reopen(path)?,
            None => (OutputFile::streamed(path)?, Sum::new(io::sink())),
        };
        let mut csv = Self { columns, backlog: vec![], file, sum };
        if mark.is_none() {
            csv.write(&[format!("{}\n", columns.header()).into_bytes()])?;
        }
        Ok(csv)
    }

    fn write(&mut self, texts: &[Vec<u8>]) -> Result<()> {
        let written =
            texts.iter().try_for_each(|text| self.sum.write_all(text).and(self.file.write_all(text)));
        Ok(written.map_err(FileError::writing(self.file.path()))?)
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
        self.write(&texts.map_err(FileError::writing(self.file.path()))?)
    }

    /// Puts every row on the disk, still under the partial name.
    pub fn mark(&mut self) -> Result<Mark> {
        self.catch_up()?;
        self.file.sync()?;
        Ok(Mark { columns: self.columns, len: self.sum.bytes(), checksum: self.sum.checksum() })
    }

    /// Gives the file its name, once it is marked.
    pub fn finish(self) -> Result<()> {
        Ok(self.file.finish()?)
    }
}
