//! Making streams, running them and comparing records.

use quadriga_device::Device;
use quadriga_spectrometer::{Config, Counts, Heaps, Layout, Record, Spectrometer};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rayon::prelude::*;

use crate::oracle;

pub const LOST: u64 = u64::MAX;

pub type Records<T> = Vec<(Counts, Vec<T>)>;

pub fn keep(
    records: &mut Records<f32>,
) -> impl FnMut(Record<'_>) -> quadriga_spectrometer::Result<()> + Send {
    |record| {
        records.push((record.counts, record.spectra.to_vec()));
        Ok(())
    }
}

pub fn run(config: &Config, device: &Device, bytes: &[u8]) -> Records<f32> {
    let mut spectrometer = Spectrometer::new(*config, device).unwrap();
    let mut records = Vec::new();
    spectrometer.push(bytes, &mut keep(&mut records)).unwrap();
    spectrometer.finish(&mut keep(&mut records)).unwrap();
    records
}

pub fn randomise(bytes: &mut [u8], seed: u64) {
    let pieces = bytes.par_chunks_mut(1 << 20).enumerate();
    pieces.for_each(|(i, bytes)| SmallRng::seed_from_u64(seed.wrapping_add((i as u64) << 32)).fill(bytes));
}

/// Random bytes with an offset, so that fill values matter.
pub fn noise(len: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0u8; len];
    randomise(&mut bytes, seed);
    bytes
        .par_chunks_mut(1 << 20)
        .for_each(|bytes| bytes.iter_mut().for_each(|byte| *byte >>= u8::from(*byte & 0xc1 == 0x81)));
    bytes
}

/// Noise in which the selected word of each heap, counted from the stream's start, is `word`.
pub fn gated(config: &Config, blocks: usize, seed: u64, mut word: impl FnMut(usize) -> u64) -> Vec<u8> {
    let Layout::Gated(heaps) = config.layout else { panic!("a plain layout has no words") };
    let mut bytes = noise(blocks * heaps.block_bytes, seed);
    for (index, block) in bytes.chunks_mut(heaps.block_bytes).enumerate() {
        for (heap, words) in
            block[heaps.side_channel_offset()..].chunks_mut(8 * heaps.side_channels).enumerate()
        {
            let word = word(index * heaps.count() + heap);
            words[8 * heaps.selected_side_channel..][..8].copy_from_slice(&word.to_le_bytes());
        }
    }
    bytes
}

/// Stretches of about `stretch` samples, each of one gate or lost, with junk in the other bits.
pub fn switching(config: &Config, blocks: usize, stretch: usize, seed: u64) -> Vec<u8> {
    let Layout::Gated(heaps) = config.layout else { unreachable!() };
    let change = (heaps.heap_bytes as f64 / stretch as f64).min(1.0);
    let mut rng = SmallRng::seed_from_u64(seed);
    let mut state = 0;
    gated(config, blocks, seed, |_| {
        if rng.random_bool(change) {
            state = rng.random_range(0..7);
        }
        let junk = rng.random::<u64>() >> 1 & !(1 << heaps.selected_bit);
        if state == 6 { LOST } else { junk | (state % 2) << heaps.selected_bit }
    })
}

/// Blocks of `frames` frames, in heaps of `heap_samples`.
pub fn config(
    bits: u32,
    polarisations: usize,
    heap_samples: usize,
    fft_length: usize,
    frames: usize,
) -> Config {
    let heaps =
        Heaps::new(polarisations * frames * fft_length / heap_samples, heap_samples * bits as usize / 8);
    Config { bits, polarisations, ..Config::new(Layout::Gated(heaps), fft_length, frames as u64) }
}

/// Counts must be exact, and each value within 1e-5 of its gate's power plus the median power.
#[track_caller]
pub fn assert_close<T: Copy + Into<f64> + Sync>(config: &Config, got: &Records<f32>, want: &Records<T>) {
    assert_within(1e-5, config, got, want)
}

#[track_caller]
pub fn assert_within<T: Copy + Into<f64> + Sync>(
    share: f64,
    config: &Config,
    got: &Records<f32>,
    want: &Records<T>,
) {
    assert_eq!(got.len(), want.len(), "records of {config:?}");
    let channels = config.channels();
    for ((counts, got), (want_counts, want)) in got.iter().zip(want) {
        assert_eq!((counts, got.len()), (want_counts, want.len()), "{config:?}");
        for product in 0..config.products().len() {
            let powers = &want[2 * channels * product.min(config.powers() - 1)..][..2 * channels];
            let mut totals: Vec<f64> = (0..channels)
                .into_par_iter()
                .map(|k| powers[k].into() + powers[channels + k].into())
                .collect();
            let median = *totals.select_nth_unstable_by(channels / 2, f64::total_cmp).1;
            powers.par_iter().enumerate().with_min_len(1 << 16).for_each(|(i, &power)| {
                let at = 2 * channels * product + i;
                let (got, want): (f64, f64) = (got[at].into(), want[at].into());
                // The floor is the oracle's own rounding, where a frame holds nothing but fill.
                assert!(
                    (got - want).abs() <= share * (power.into() + median) + 1e-12,
                    "record {}, product {product}, gate {}, channel {}: {got}, not {want}, with {config:?}",
                    counts.index,
                    i / channels,
                    i % channels
                );
            });
        }
    }
}

/// Runs a stream and holds it against the oracle.
#[track_caller]
pub fn checked(config: &Config, device: &Device, bytes: &[u8]) -> Records<f32> {
    let records = run(config, device, bytes);
    assert_close(config, &records, &oracle::records(config, bytes));
    records
}
