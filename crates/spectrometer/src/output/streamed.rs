//! A file of a header and equal records, which never ends in a torn one.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use quadriga_common::{FileError, OutputFile};

use crate::error::Result;

const BUFFER_BYTES: usize = 1 << 20;

/// Dropped unfinished, it keeps its whole records as `NAME.partial`, or leaves nothing if it has none.
pub(super) struct RecordFile {
    /// Until it is finished.
    file: Option<OutputFile>,
    header_bytes: u64,
    record_bytes: u64,
    /// Our own, because the file's would try again after a failure.
    buffer: Vec<u8>,
    is_empty: bool,
}

impl RecordFile {
    pub fn create(path: &Path, header: Vec<u8>, record_bytes: usize) -> Result<Self> {
        let (header_bytes, record_bytes) = (header.len() as u64, record_bytes as u64);
        Ok(Self {
            file: Some(OutputFile::streamed(path)?),
            header_bytes,
            record_bytes,
            buffer: header,
            is_empty: true,
        })
    }

    fn file(&self) -> &OutputFile {
        self.file.as_ref().expect("only `finish` takes the file")
    }

    /// Where it lies until it is finished.
    pub fn partial_path(&self) -> &Path {
        self.file().staging_path()
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.is_empty = false;
        if self.buffer.len() + bytes.len() > BUFFER_BYTES {
            self.flush()?;
        }
        if bytes.len() > BUFFER_BYTES {
            return self.put(bytes);
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        if self.is_empty {
            return Ok(());
        }
        let written = self.put(&self.buffer);
        self.buffer.clear();
        written
    }

    /// Cuts off a torn record, and counts the others. An open descriptor may hold more than our
    /// records, and is left alone.
    fn trim(&self) -> io::Result<u64> {
        if self.partial_path() == self.file().path() {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let file = self.file().file();
        let records = file.metadata()?.len().saturating_sub(self.header_bytes) / self.record_bytes;
        file.set_len(if records == 0 { 0 } else { self.header_bytes + records * self.record_bytes })
            .map(|()| records)
    }

    fn put(&self, bytes: &[u8]) -> Result<()> {
        self.file().file().write_all(bytes).map_err(|mut cause| {
            if let Ok(records @ 1..) = self.trim() {
                let kept = self.partial_path().display();
                cause = io::Error::new(
                    cause.kind(),
                    format!("{cause}; {records} finished records are in {kept}"),
                );
            }
            FileError::writing(self.file().path())(cause).into()
        })
    }

    /// Without a record it makes no file, and leaves an earlier one alone.
    pub fn finish(mut self) -> Result<Option<PathBuf>> {
        self.flush()?;
        let Some(file) = self.file.take_if(|_| !self.is_empty) else { return Ok(None) };
        let path = file.path().to_owned();
        file.finish()?;
        Ok(Some(path))
    }
}

impl Drop for RecordFile {
    fn drop(&mut self) {
        // Whatever ended the stream is the failure to report.
        if self.file.is_some() {
            let _ = self.flush();
            if self.trim().is_ok_and(|records| records == 0) {
                let _ = std::fs::remove_file(self.partial_path());
            }
        }
    }
}
