//! What a spectrometer is asked to do, and the sizes that follow from it.

use quadriga_spectrometer_kernels::gates::SideChannel;
use quadriga_spectrometer_kernels::samples::Packing;

use crate::error::{Result, require};

/// The longest transform, in samples.
pub const MAX_FFT_LENGTH: usize = 1 << 28;
/// The largest block, in bytes.
pub const MAX_BLOCK_BYTES: usize = 4_000_000_000;

/// A plain recording is cut into blocks of about this many bytes.
const PLAIN_BLOCK_BYTES: usize = 1 << 26;

/// The layout of a block of heaps, which ends in their side-channel words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Heaps {
    /// Bytes in a block, with its gap and its side channel.
    pub block_bytes: usize,
    /// Bytes of samples in a heap.
    pub heap_bytes: usize,
    /// 64-bit side-channel words for each heap.
    pub side_channels: usize,
    /// The word that holds the gate.
    pub selected_side_channel: usize,
    /// The bit of that word.
    pub selected_bit: u32,
}

impl Heaps {
    /// Blocks of exactly `heaps` heaps, each with one word whose lowest bit is the gate.
    pub fn new(heaps: usize, heap_bytes: usize) -> Self {
        let block_bytes = heaps.saturating_mul(heap_bytes.saturating_add(8));
        Self { block_bytes, heap_bytes, side_channels: 1, selected_side_channel: 0, selected_bit: 0 }
    }

    /// Heaps in a block.
    pub fn count(&self) -> usize {
        let each = self.heap_bytes.saturating_add(self.side_channels.saturating_mul(8));
        self.block_bytes.checked_div(each).unwrap_or(0)
    }

    /// Where the side-channel words start.
    pub fn side_channel_offset(&self) -> usize {
        self.block_bytes - 8 * self.side_channels * self.count()
    }
}

/// How samples arrive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Real samples in heaps, each tagged with its gate. Polarisations alternate heap by heap.
    Gated(Heaps),
    /// Real samples, all in gate 0. Polarisations alternate sample by sample.
    Real,
    /// As [`Self::Real`], but each sample is a real and then an imaginary part.
    Complex,
}

/// What stands in for the samples that a gate does not keep.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fill {
    /// The gate's mean in the latest earlier block that had any of it.
    #[default]
    Lagged,
    /// The mean of the block, over both gates.
    Block,
    /// Zero.
    Zero,
}

/// What is made of each gate's spectra.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Detection {
    /// A power spectrum for each polarisation.
    #[default]
    Power,
    /// I, Q, U and V of two polarisations.
    Stokes,
}

/// A spectrometer's settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    /// Bits in a sample: 8, or in heaps also 10 or 12.
    pub bits: u32,
    /// 1 or 2.
    pub polarisations: usize,
    /// How samples arrive.
    pub layout: Layout,
    /// Samples in a frame. Even.
    pub fft_length: usize,
    /// Frames summed into a record.
    pub accumulate: u64,
    /// What replaces the samples of the other gate, and lost ones.
    pub fill: Fill,
    /// Power or Stokes.
    pub detection: Detection,
}

impl Config {
    /// Power spectra of one polarisation of 8-bit samples.
    pub fn new(layout: Layout, fft_length: usize, accumulate: u64) -> Self {
        let (fill, detection) = Default::default();
        Self { bits: 8, polarisations: 1, layout, fft_length, accumulate, fill, detection }
    }

    /// Checks that the settings hold together. The error names the first that does not.
    pub fn check(&self) -> Result<()> {
        let Self { bits, polarisations, fft_length, .. } = *self;
        require!([8, 10, 12].contains(&bits), "samples must have 8, 10 or 12 bits, not {bits}");
        require!([1, 2].contains(&polarisations), "there must be 1 or 2 polarisations, not {polarisations}");
        require!(
            fft_length.is_multiple_of(2) && (2..=MAX_FFT_LENGTH).contains(&fft_length),
            "fft_length must be even and from 2 to {MAX_FFT_LENGTH}, not {fft_length}"
        );
        require!(self.accumulate > 0, "naccumulate must be at least 1, not 0");
        require!(
            !self.is_stokes() || polarisations == 2,
            "Stokes output needs two polarisations, and there is one"
        );
        let Layout::Gated(heaps) = self.layout else {
            require!(
                bits == 8,
                "a plain recording must have 8-bit samples, not {bits}-bit ones; a gated one needs --block-bytes"
            );
            return Ok(());
        };
        let Heaps { block_bytes, heap_bytes, side_channels, selected_side_channel, selected_bit } = heaps;
        require!(
            block_bytes <= MAX_BLOCK_BYTES,
            "a block of {block_bytes} bytes is over the limit of {MAX_BLOCK_BYTES}"
        );
        require!(side_channels > 0, "gated blocks need at least one side-channel word (nsidechannelitems)");
        require!(
            selected_side_channel < side_channels,
            "selected_sidechannel is {selected_side_channel}, but a heap has {side_channels} side-channel words, counted from 0"
        );
        require!(
            selected_bit <= 62,
            "selected_bit must be from 0 to 62, not {selected_bit}: bit 63 marks lost heaps"
        );
        let count = heaps.count();
        require!(
            count > 0,
            "a block of {block_bytes} bytes cannot hold one heap of {heap_bytes} bytes and its {side_channels} side-channel words"
        );
        require!(
            heap_bytes > 0 && (8 * heap_bytes).is_multiple_of(bits as usize),
            "a heap of {heap_bytes} bytes does not hold a whole number of {bits}-bit samples"
        );
        require!(
            count.is_multiple_of(polarisations),
            "a block of {block_bytes} bytes holds {count} heaps, which two polarisations cannot share equally"
        );
        let samples = self.block_samples();
        require!(
            samples.is_multiple_of(fft_length),
            "fft_length {fft_length} does not divide the {samples} samples that a block of {block_bytes} bytes holds for each polarisation"
        );
        Ok(())
    }

    /// Channels in a spectrum.
    pub fn channels(&self) -> usize {
        if self.is_complex() { self.fft_length } else { self.fft_length / 2 + 1 }
    }

    /// The names of a record's products.
    pub fn products(&self) -> &'static [&'static str] {
        match (self.detection, self.polarisations) {
            (Detection::Stokes, _) => &["I", "Q", "U", "V"],
            (Detection::Power, 1) => &["power"],
            (Detection::Power, _) => &["pol 0", "pol 1"],
        }
    }

    /// How many of the products are powers: all but Stokes Q, U and V.
    pub fn powers(&self) -> usize {
        if self.is_stokes() { 1 } else { self.polarisations }
    }

    /// Values in a record: a spectrum for each product and gate.
    pub fn record_len(&self) -> usize {
        self.products().len() * 2 * self.channels()
    }

    /// Samples of each polarisation in a whole block, for settings that pass [`Self::check`].
    pub fn block_samples(&self) -> usize {
        match self.layout {
            Layout::Gated(heaps) => heaps.count() / self.polarisations * self.packing().turn as usize,
            _ => (PLAIN_BLOCK_BYTES / self.plain_frame_bytes()).max(2) * self.fft_length,
        }
    }

    /// Bytes in a whole block, for settings that pass [`Self::check`].
    pub fn block_bytes(&self) -> usize {
        match self.layout {
            Layout::Gated(heaps) => heaps.block_bytes,
            _ => self.block_samples() / self.fft_length * self.plain_frame_bytes(),
        }
    }

    /// The most records that one block can finish.
    pub fn records_per_block(&self) -> usize {
        ((self.block_samples() / self.fft_length) as u64).div_ceil(self.accumulate) as usize
    }

    /// How much of a block's first `bytes` can be used: whole frames of a plain recording, and all
    /// or nothing of a gated block, whose gates come last.
    pub fn usable_bytes(&self, bytes: usize) -> usize {
        let piece = if self.is_gated() { self.block_bytes() } else { self.plain_frame_bytes() };
        bytes - bytes % piece
    }

    /// Whether heaps carry gates.
    pub fn is_gated(&self) -> bool {
        matches!(self.layout, Layout::Gated(_))
    }

    pub(crate) fn is_complex(&self) -> bool {
        self.layout == Layout::Complex
    }

    pub(crate) fn is_stokes(&self) -> bool {
        self.detection == Detection::Stokes
    }

    /// Sums kept for each bin of a transform, and products made of them.
    pub(crate) fn planes(&self) -> usize {
        if self.is_stokes() { 4 } else { 1 }
    }

    /// Samples of each polarisation in the usable part of `bytes` bytes.
    pub(crate) fn samples_in(&self, bytes: usize) -> usize {
        if self.is_gated() {
            bytes / self.block_bytes() * self.block_samples()
        } else {
            bytes / self.plain_frame_bytes() * self.fft_length
        }
    }

    fn plain_frame_bytes(&self) -> usize {
        self.fft_length * self.polarisations * self.packing().parts as usize
    }

    pub(crate) fn packing(&self) -> Packing {
        let turn = match self.layout {
            Layout::Gated(heaps) => 8 * heaps.heap_bytes / self.bits as usize,
            _ => 1,
        };
        let parts = 1 + u32::from(self.is_complex());
        Packing { bits: self.bits, polarisations: self.polarisations as u32, turn: turn as u32, parts }
    }

    /// Reads the state of each of a block's time slots. A plain recording has none.
    pub(crate) fn read_states(&self, block: &[u8], states: &mut [u8]) {
        if let Some((offset, side, _)) = self.side_channel() {
            let words = &block[offset..];
            states.iter_mut().enumerate().for_each(|(slot, state)| *state = side.state(|i| words[i], slot));
        }
    }

    /// Where the side channel starts, how to read it, and how many states it holds.
    pub(crate) fn side_channel(&self) -> Option<(usize, SideChannel, usize)> {
        let Layout::Gated(heaps) = self.layout else { return None };
        let side = SideChannel {
            words: heaps.side_channels as u32,
            word: heaps.selected_side_channel as u32,
            bit: heaps.selected_bit,
            polarisations: self.polarisations as u32,
        };
        Some((heaps.side_channel_offset(), side, heaps.count() / self.polarisations))
    }
}
