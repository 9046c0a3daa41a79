//! Records into a psrdada ring.

use std::path::PathBuf;

use super::{Description, Encoding, Output};
use crate::config::Config;
use crate::error::{Result, require};
use crate::record::Record;
use crate::ring::Writer;

struct RingOutput {
    writer: Writer,
    config: Config,
    encoding: Encoding,
    clamped: u64,
}

/// Begins an observation of DADA records in a ring, each of whose blocks must hold whole records.
pub fn to_ring(mut writer: Writer, description: Description<'_>) -> Result<Box<dyn Output>> {
    description.check()?;
    let Description { config: &config, encoding, .. } = description;
    let (block, record) = (writer.block_bytes(), encoding.record_bytes(&config));
    let usual = ((config.block_samples() / config.fft_length) as u64 / config.accumulate).max(1);
    require!(
        block.is_multiple_of(record),
        "the output ring's blocks of {block} bytes do not hold whole records of {record} bytes: create it with blocks of {} bytes",
        if config.is_gated() { usual * record as u64 } else { record as u64 }
    );
    writer.begin(&description.dada_header())?;
    Ok(Box::new(RingOutput { writer, config, encoding, clamped: 0 }))
}

impl Output for RingOutput {
    fn write(&mut self, record: &Record<'_>) -> Result<()> {
        self.clamped +=
            self.encoding.encode(&self.config, record, |bytes| Ok(self.writer.write(bytes)?))?;
        Ok(())
    }

    fn clamped_values(&self) -> u64 {
        self.clamped
    }

    fn finish(mut self: Box<Self>) -> Result<Vec<PathBuf>> {
        self.writer.finish()?;
        Ok(Vec::new())
    }
}
