//! Records as psrdada_cpp writes them: spectra, then counts, all little-endian.

use std::path::{Path, PathBuf};

use super::streamed::RecordFile;
use super::{Description, Output};
use crate::config::{Config, Layout};
use crate::error::Result;
use crate::record::{Levels, Record};

const _: () = assert!(cfg!(target_endian = "little"), "records are written as they lie in memory");

/// How records are stored. The default is upstream's of 2020: 32-bit floats.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Encoding {
    /// The scaling for 8-bit powers.
    pub levels: Option<Levels>,
    /// Upstream's layout of 2019, in which gate 1's count comes before gate 0's.
    pub v2019: bool,
}

impl Encoding {
    /// Bits in a value.
    pub fn bits(&self) -> usize {
        if self.levels.is_some() { 8 } else { 32 }
    }

    /// Bytes in a DADA record.
    pub fn record_bytes(&self, config: &Config) -> usize {
        config.record_len() * self.bits() / 8 + 16 * config.products().len()
    }

    /// Gives the bytes of a DADA record to `write`, piece by piece, and counts the values that were clamped.
    pub fn encode(
        &self,
        config: &Config,
        record: &Record<'_>,
        mut write: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<u64> {
        let (mut samples, mut clamped) = (record.counts.samples, 0);
        if let Some(levels) = self.levels {
            let mut quantised = Vec::new();
            for (spectrum, &samples) in record.spectra.chunks(record.channels).zip(samples.iter().cycle()) {
                clamped += levels.quantise(config, samples, spectrum, &mut quantised);
                write(bytemuck::cast_slice(&quantised))?;
            }
        } else {
            write(bytemuck::cast_slice(record.spectra))?;
        }
        if self.v2019 {
            samples.reverse();
        }
        write(bytemuck::cast_slice(&[samples; 4][..record.products()])).map(|()| clamped)
    }
}

impl Description<'_> {
    /// The input's header, with the keys that describe the records appended.
    pub fn dada_header(&self) -> Vec<u8> {
        let Self { config, encoding, .. } = self;
        let (word, bit) = match config.layout {
            Layout::Gated(heaps) => (heaps.selected_side_channel, heaps.selected_bit),
            _ => (0, 0),
        };
        let mut keys = vec![
            ("fft_length", config.fft_length.to_string()),
            ("nchannels", config.channels().to_string()),
            ("naccumulate", config.accumulate.to_string()),
            ("selected_side_channel", word.to_string()),
            ("selected_bit", bit.to_string()),
            ("output_bit_depth", encoding.bits().to_string()),
        ];
        if !encoding.v2019 {
            keys.push(("full_stokes_output", if config.is_stokes() { "yes" } else { "no" }.to_owned()));
        }
        if config.powers() == 2 {
            keys.push(("two_powers_version", "1".to_owned()));
        }
        self.header.with_keys(&keys)
    }
}

pub(super) struct DadaFile {
    pub file: RecordFile,
    config: Config,
    encoding: Encoding,
    clamped: u64,
}

impl DadaFile {
    pub fn create(path: &Path, description: Description<'_>) -> Result<Self> {
        let Description { config: &config, encoding, .. } = description;
        let file = RecordFile::create(path, description.dada_header(), encoding.record_bytes(&config))?;
        Ok(Self { file, config, encoding, clamped: 0 })
    }
}

impl Output for DadaFile {
    fn write(&mut self, record: &Record<'_>) -> Result<()> {
        self.clamped += self.encoding.encode(&self.config, record, |bytes| self.file.write(bytes))?;
        Ok(())
    }

    fn clamped_values(&self) -> u64 {
        self.clamped
    }

    fn flush(&mut self) -> Result<()> {
        self.file.flush()
    }

    fn finish(self: Box<Self>) -> Result<Vec<PathBuf>> {
        Ok(self.file.finish()?.into_iter().collect())
    }
}
