//! Settling a spectrometer's settings between what a user says and what a header says.

use super::Header;
use crate::config::{Config, Detection, Fill, Heaps, Layout};
use crate::error::{Error, Result, require};

/// What a user says. Whatever is `None` comes from the header, or has upstream's default.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Samples in a frame.
    pub fft_length: usize,
    /// Frames in a record.
    pub accumulate: u64,
    /// What replaces the samples that a gate does not keep.
    pub fill: Fill,
    /// Power or Stokes.
    pub detection: Detection,
    /// Bits in a sample (NBIT).
    pub bits: Option<u32>,
    /// Polarisations (NPOL); 1 by default.
    pub polarisations: Option<usize>,
    /// Bytes in a block (BLOCK_BYTES). A stream is gated if they are known, and otherwise plain.
    pub block_bytes: Option<usize>,
    /// Bytes in a heap (HEAP_SIZE or HEAP_NBYTES); 4096 by default.
    pub heap_bytes: Option<usize>,
    /// Side-channel words for each heap; 1 by default.
    pub side_channels: Option<usize>,
    /// The word that holds the gate; 0 by default.
    pub selected_side_channel: Option<usize>,
    /// Its bit; 0 by default.
    pub selected_bit: Option<u32>,
}

/// The one value that the user and the header's `key` state, if either does.
fn agreed(header: &Header, key: &str, what: &str, given: Option<usize>) -> Result<Option<usize>> {
    let stated = header.integer(key)?.map(|value| value as usize);
    if let (Some(given), Some(stated)) = (given, stated) {
        require!(given == stated, "{what} is {given}, which contradicts the header's {key} {stated}");
    }
    Ok(given.or(stated))
}

impl Options {
    /// Checks what can be checked without a header: for refusing a job before it waits for one.
    pub fn check(&self) -> Result<()> {
        Config::new(Layout::Real, self.fft_length, self.accumulate).check()?;
        let (bits, side_channels) = (self.bits.unwrap_or(8), self.side_channels.unwrap_or(1).max(1));
        let one_heap = Heaps {
            block_bytes: side_channels.saturating_mul(8).saturating_add(bits as usize),
            heap_bytes: bits as usize,
            side_channels,
            selected_side_channel: self.selected_side_channel.unwrap_or(0),
            selected_bit: self.selected_bit.unwrap_or(0),
        };
        Config { bits, ..Config::new(Layout::Gated(one_heap), 2, 1) }.check()
    }

    /// The checked settings for a stream with this header.
    pub fn resolve(&self, header: &Header) -> Result<Config> {
        self.settle(header).map_err(|error| error.about(header.name()))
    }

    fn settle(&self, header: &Header) -> Result<Config> {
        require!(
            !["nchannels", "naccumulate", "output_bit_depth"].iter().all(|key| header.get(key).is_some()),
            "this is a spectrometer's output (its header has nchannels and naccumulate), not a stream of voltages"
        );
        ["NPOL", "NDIM", "NCHAN", "BLOCK_BYTES", "HEAP_SIZE", "HEAP_NBYTES", "OBS_OFFSET"]
            .iter()
            .try_for_each(|key| header.check_spelling(key))?;
        let channels = header.integer("NCHAN")?.unwrap_or(1);
        require!(
            channels == 1,
            "NCHAN is {channels}: the data are already channelised, and only NCHAN 1 can be read"
        );
        let bits = agreed(header, "NBIT", "--nbits", self.bits.map(|bits| bits as usize))?;
        let bits =
            bits.ok_or_else(|| Error::Settings("the header has no NBIT, and --nbits is not given".into()))?;
        let polarisations = agreed(
            header,
            "NPOL",
            "the number of polarisations (--input_polarizations)",
            self.polarisations,
        )?;
        let heap_key = if header.get("HEAP_SIZE").is_some() { "HEAP_SIZE" } else { "HEAP_NBYTES" };
        let heap_bytes = agreed(header, heap_key, "--speadheap_size", self.heap_bytes)?;
        let dimensions = header.integer("NDIM")?.unwrap_or(1);
        require!([1, 2].contains(&dimensions), "NDIM must be 1 (real) or 2 (complex), not {dimensions}");

        let layout = if let Some(block_bytes) =
            agreed(header, "BLOCK_BYTES", "the block size", self.block_bytes)?
        {
            require!(dimensions == 1, "gated blocks hold real samples, but NDIM is 2");
            Layout::Gated(Heaps {
                block_bytes,
                heap_bytes: heap_bytes.unwrap_or(4096),
                side_channels: self.side_channels.unwrap_or(1),
                selected_side_channel: self.selected_side_channel.unwrap_or(0),
                selected_bit: self.selected_bit.unwrap_or(0),
            })
        } else {
            let signs = [
                (self.side_channels.is_some_and(|words| words > 0), "--nsidechannelitems"),
                (self.selected_side_channel.is_some(), "--selected_sidechannel"),
                (self.selected_bit.is_some(), "--selected_bit"),
                (header.get("SCI_LIST").is_some(), "the header's SCI_LIST"),
            ];
            for (found, sign) in signs {
                require!(
                    !found,
                    "{sign} says that the data are gated: give the size of the ring blocks they were recorded from with --block-bytes"
                );
            }
            let order = header.get("ORDER").unwrap_or_default();
            require!(
                polarisations != Some(2)
                    || order.split_once('P').is_none_or(|(_, inner)| !inner.contains('T')),
                "ORDER is {order}, but in a plain recording polarisations must alternate sample by sample"
            );
            if dimensions == 1 { Layout::Real } else { Layout::Complex }
        };
        let Self { fft_length, accumulate, fill, detection, .. } = *self;
        let (bits, polarisations) = (bits.try_into().unwrap_or(u32::MAX), polarisations.unwrap_or(1));
        let config = Config { bits, polarisations, layout, fft_length, accumulate, fill, detection };
        config.check().map(|()| config)
    }
}
