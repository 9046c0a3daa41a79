//! How much device memory a spectrometer allows itself.

use quadriga_device::Limits;
use quadriga_spectrometer_kernels::Complex;
use quadriga_spectrometer_kernels::tile::{WARP_LEVELS, shared_bytes_per_warp};

use crate::config::Config;
use crate::plan::LONGEST_SUM;

/// Bytes of partial spectra that a batch may need, unless one record needs more.
const PARTIAL_BYTES: usize = 128 << 20;
/// Bytes for transforms under way in device memory, unless one needs more.
const IN_MEMORY_BYTES: u64 = 1 << 30;

/// Values in a partial spectrum.
pub(super) fn slot_len(config: &Config) -> usize {
    config.planes() * config.fft_length.max(1 << WARP_LEVELS)
}

/// Points in a transform, with both polarisations for Stokes.
pub(super) fn transform_len(config: &Config) -> usize {
    config.fft_length << u32::from(config.is_stokes())
}

/// The most segments that a batch may have.
pub(super) fn batch_segments(config: &Config) -> usize {
    (PARTIAL_BYTES / (size_of::<f32>() * slot_len(config) * 2 * config.powers())).max(1)
}

/// The most transforms that may be under way in device memory.
pub(super) fn room(config: &Config, limits: &Limits) -> u32 {
    let budget = IN_MEMORY_BYTES.min(limits.memory_bytes / 8);
    (budget / (transform_len(config) * size_of::<Complex>()) as u64).max(1) as u32
}

/// The most that a spectrometer which the host feeds can take, whatever the gates do.
pub(crate) fn device_bytes(config: &Config, limits: &Limits) -> u64 {
    let frames = config.block_samples() / config.fft_length;
    let records = config.records_per_block().min(batch_segments(config));
    let spectra = 2 * config.powers() * (records + 1).min(batch_segments(config));
    let slots = config.side_channel().map_or(0, |(_, _, slots)| slots);
    let blocks = 2 * (config.block_bytes() + slots);
    let long_sums = 2 * config.powers() * config.block_samples() * config.planes() / LONGEST_SUM as usize;
    let partials = size_of::<f32>() * (spectra * slot_len(config) + long_sums);
    // Two batches of records, and the sums of one in double precision.
    let outputs = size_of::<f32>() * config.record_len() * (2 * records + 2);
    // Two batches' tables, rounded up: runs for each spectrum, and for each change of state.
    let tables = (1 << 20) + 512 * spectra + 32 * slots.min(64 * frames);
    // Each resident point has a share of a partial spectrum and of its group's exchange.
    let warps = limits.multiprocessors * (limits.shared_per_multiprocessor / shared_bytes_per_warp(false));
    let resident = (warps as usize) << WARP_LEVELS;
    let workers = resident * (size_of::<f32>() * config.planes() + size_of::<Complex>());
    // Frames that the fewest blocks of the GPU hold together do not pass through memory.
    let passes = config.fft_length > (limits.multiprocessors as usize) << WARP_LEVELS;
    let in_memory =
        if passes { (room(config, limits) as usize).min(frames) * transform_len(config) } else { 0 };
    (blocks + partials + outputs + tables + workers + in_memory * size_of::<Complex>()) as u64
}
