//! A file of a header and equal records, which never ends in a torn one.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use quadriga_common::{FileError, OutputFile};

use crate::error::Result;

const BUFFER_BYTES: usize = 1 << 20;

pub(super) struct RecordFile {
    file: OutputFile,
    header_bytes: u64,
    record_bytes: u64,
    /// Our own, because the file's would try again after a failure.
    buffer: Vec<u8>,
}

impl RecordFile {
    pub fn create(path: &Path, header: Vec<u8>, record_bytes: usize) -> Result<Self> {
        let (header_bytes, record_bytes) = (header.len() as u64, record_bytes as u64);
        Ok(Self { file: OutputFile::streamed(path)?, header_bytes, record_bytes, buffer: header })
    }

    /// Where it lies until it is finished.
    pub fn partial_path(&self) -> &Path {
        self.file.staging_path()
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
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
        let written = self.put(&self.buffer);
        self.buffer.clear();
        written
    }

    fn put(&self, bytes: &[u8]) -> Result<()> {
        let mut file = self.file.file();
        file.write_all(bytes).map_err(|cause| {
            let records = file
                .metadata()
                .map_or(0, |found| found.len().saturating_sub(self.header_bytes) / self.record_bytes);
            let cause =
                if records > 0 && file.set_len(self.header_bytes + records * self.record_bytes).is_ok() {
                    let kept = self.partial_path().display();
                    io::Error::new(cause.kind(), format!("{cause}; {records} finished records are in {kept}"))
                } else {
                    cause
                };
            FileError::writing(self.file.path())(cause).into()
        })
    }

    pub fn finish(mut self) -> Result<PathBuf> {
        self.flush()?;
        let path = self.file.path().to_owned();
        self.file.finish()?;
        Ok(path)
    }
}
