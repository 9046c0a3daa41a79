//! Every device against the oracle, over random layouts and over every way to share a transform.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngSeed, TestRunner};
use quadriga_device::{Device, Gpu, Limits, test_on_devices, test_on_gpus};
use quadriga_spectrometer::{Config, Detection, Fill, Heaps, Layout};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rayon::prelude::*;

use crate::support::{LOST, assert_close, checked, config, gated, noise, randomise, run};

fn for_all<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let settings = ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..ProptestConfig::default()
    };
    let passes = |value| {
        test(value);
        Ok(())
    };
    TestRunner::new(settings).run(&strategy, passes).unwrap();
}

const CASES: u32 = 120;

fn lengths(device: &Device) -> impl Strategy<Value = usize> {
    let others: &[usize] =
        if matches!(device, Device::Cpu) { &[2, 4, 6, 10, 24, 100, 1500, 2 * 251] } else { &[] };
    select(Vec::from_iter((4..=13).map(|levels| 1 << levels).chain(others.iter().copied())))
}

fn products() -> impl Strategy<Value = (usize, Detection)> {
    select(&[(1, Detection::Power), (1, Detection::Power), (2, Detection::Power), (2, Detection::Stokes)][..])
}

prop_compose! {
    fn gated_configs(lengths: impl Strategy<Value = usize>)(
        fft_length in lengths,
        bits in select(&[8u32, 10, 12][..]),
        (polarisations, detection) in products(),
        heap_samples in select(&[1usize, 3, 4, 6, 12, 16, 64, 96, 512, 512, 1024, 4096, 4096][..]),
        multiple in 1..4usize,
        (side_channels, selected_side_channel) in (1..4usize).prop_flat_map(|words| (Just(words), 0..words)),
        selected_bit in select(&[0, 0, 1, 5, 31, 32, 62][..]),
        gap in 0..9usize,
        accumulate in prop_oneof![1..8u64, 1..200u64],
        fill in select(&[Fill::Lagged, Fill::Lagged, Fill::Block, Fill::Zero][..]),
    ) -> Config {
        let heap_samples = (1..).map(|i| i * heap_samples).find(|samples| (samples * bits as usize).is_multiple_of(8)).unwrap();
        let least = (1..).map(|frames| frames * fft_length).find(|samples| samples % heap_samples == 0).unwrap();
        let (heap_samples, least) = if least > 30_000 { (4, 2 * fft_length) } else { (heap_samples, least) };
        let samples = least * (2000 * multiple).div_ceil(least).max(multiple);
        let heap_bytes = heap_samples * bits as usize / 8;
        let block_bytes = polarisations * samples / heap_samples * (heap_bytes + 8 * side_channels) + gap;
        let layout = Layout::Gated(Heaps { block_bytes, heap_bytes, side_channels, selected_side_channel, selected_bit });
        Config { bits, polarisations, layout, fft_length, accumulate, fill, detection }
    }
}

/// Stretches of about `stretch` samples, each of one gate or lost, with junk in the other bits.
fn switching(config: &Config, blocks: usize, stretch: usize, seed: u64) -> Vec<u8> {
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

fn gated_streams_match_the_oracle(device: &Device) {
    let streams =
        (gated_configs(lengths(device)), 1..4usize, select(&[1, 300, 3000, 20_000][..]), any::<u64>());
    for_all(CASES, streams, |(config, blocks, stretch, seed)| {
        checked(&config, device, &switching(&config, blocks, stretch, seed));
    });
}

fn plain_streams_match_the_oracle(device: &Device) {
    let layouts = select(&[Layout::Real, Layout::Complex][..]);
    let streams = (layouts, lengths(device), products(), 1..100u64, 1..12_000usize, any::<u64>());
    for_all(CASES / 3, streams, |(layout, length, (polarisations, detection), accumulate, samples, seed)| {
        let config = Config { polarisations, detection, ..Config::new(layout, length, accumulate) };
        let parts = if layout == Layout::Complex { 2 } else { 1 };
        checked(&config, device, &noise(samples.next_multiple_of(length) * polarisations * parts, seed));
    });
}

test_on_devices!(gated_streams_match_the_oracle, plain_streams_match_the_oracle);

const VARIANTS: [(u32, usize, Detection); 3] =
    [(8, 1, Detection::Power), (12, 2, Detection::Stokes), (10, 2, Detection::Power)];

/// Two blocks of three frames, and a record that spans them.
fn long_case(levels: u32, variant: u32) -> (Config, Vec<u8>) {
    let (bits, polarisations, detection) = VARIANTS[variant as usize % 3];
    let config = Config { accumulate: 5, detection, ..config(bits, polarisations, 1024, 1 << levels, 3) };
    (config, switching(&config, 2, 2 << levels, levels.into()))
}

/// The CPU path, which the oracle checks at these lengths too, is the quicker reference.
fn assert_as_cpu(gpu: &Gpu, config: &Config, bytes: &[u8]) {
    assert_close(config, &run(config, &Device::Gpu(gpu.clone()), bytes), &run(config, &Device::Cpu, bytes));
}

/// Less shared memory makes tiles smaller, so that short frames take the ways of long ones.
fn lesser_cards_share_long_transforms(gpu: &Gpu) {
    let card = |multiprocessors, kilobytes: u32| {
        let (shared_per_block, shared_per_multiprocessor) = (kilobytes << 10, kilobytes << 10);
        gpu.with_limits(Limits {
            multiprocessors,
            shared_per_block,
            shared_per_multiprocessor,
            ..*gpu.limits()
        })
    };
    for (card, levels) in
        [(card(3, 19), &[11, 12, 14, 17][..]), (card(3, 39), &[12, 13, 16]), (card(2, 96), &[14, 15, 16])]
    {
        for &levels in levels {
            for variant in 0..if levels > 15 { 1 } else { 3 } {
                let (config, bytes) = long_case(levels, variant);
                assert_as_cpu(&card, &config, &bytes);
            }
        }
        let complex = Config {
            polarisations: 2,
            detection: Detection::Stokes,
            ..Config::new(Layout::Complex, 1 << 14, 2)
        };
        assert_as_cpu(&card, &complex, &noise(3 << 16, 1));
    }
}

/// Only on an emulator of its own: other tests' buffers would count against so low a limit.
#[test]
fn memory_may_hold_fewer_transforms_than_a_record_has() {
    let limits = Limits {
        shared_per_block: 20 << 10,
        shared_per_multiprocessor: 20 << 10,
        memory_bytes: 3 << 20,
        ..Limits::EMULATED
    };
    let config = config(8, 1, 1024, 1 << 14, 24);
    assert_as_cpu(&Gpu::emulated_with(limits, 3), &config, &switching(&config, 1, 1 << 16, 2));
}

test_on_gpus!(lesser_cards_share_long_transforms);

#[test]
fn large_groups_share_a_transform() {
    let limits = Limits { multiprocessors: 8, shared_per_multiprocessor: 228 << 10, ..Limits::EMULATED };
    for (seed, shared_per_block, levels) in [(1, 19 << 10, 15), (2, 96 << 10, 17)] {
        let (config, bytes) = long_case(levels, 0);
        assert_as_cpu(&Gpu::emulated_with(Limits { shared_per_block, ..limits }, seed), &config, &bytes);
    }
}

/// Each case is the logarithm of the length, the variant, and whether the card is held to a T4's limits.
fn assert_long_as_cpu(blocks: usize, cases: &[(u32, u32, bool)]) {
    let gpu = Gpu::open(0).expect("a GPU");
    // The cases share the card's memory, so that is not lowered.
    let t4 = Limits { memory_bytes: u64::MAX, ..Limits::T4 };
    cases.par_iter().for_each(|&(levels, variant, as_t4)| {
        let (config, mut bytes) = long_case(levels, variant);
        bytes.truncate(blocks * config.block_bytes());
        // In frames this long an offset is a line so strong that any single-precision FFT misses 1e-5.
        if let (Layout::Gated(heaps), 23..) = (config.layout, levels) {
            randomise(&mut bytes[..heaps.side_channel_offset()], levels.into());
        }
        assert_as_cpu(&if as_t4 { gpu.with_limits(t4) } else { gpu.clone() }, &config, &bytes);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn cuda_shares_long_transforms_among_many_blocks() {
    assert_long_as_cpu(
        2,
        &[(16, 2, false), (18, 0, false), (19, 1, false), (20, 0, false), (20, 0, true), (22, 0, false)],
    );
}

#[test]
#[ignore = "needs a GPU and 20 GB of host memory"]
fn cuda_handles_the_longest_frames() {
    assert_long_as_cpu(
        1,
        &[(23, 2, false), (24, 0, false), (24, 1, false), (25, 0, true), (26, 0, false), (26, 1, false)],
    );
}

/// For compute-sanitizer: every kernel once, on little data.
#[test]
#[ignore = "needs a GPU"]
fn cuda_small_cases_reach_every_kernel() {
    let gpu = Gpu::open(0).expect("a GPU");
    let card = |multiprocessors, shared_per_block| {
        gpu.with_limits(Limits { multiprocessors, shared_per_block, ..*gpu.limits() })
    };
    let (large, one, narrow) = (card(8, u32::MAX), card(1, u32::MAX), card(1, 19 << 10));
    let short = [(4, 2), (10, 0), (11, 2), (12, 0), (13, 0), (12, 1), (14, 1), (17, 0)];
    for (card, (levels, variant)) in
        short.map(|case| (&large, case)).into_iter().chain([(&one, (15, 0)), (&narrow, (12, 0))])
    {
        let (bits, polarisations, detection) = VARIANTS[variant];
        let (fill, frames) =
            (if levels == 12 { Fill::Block } else { Fill::Lagged }, (16_384 >> levels).max(2));
        let config = Config {
            accumulate: frames as u64 + 1,
            fill,
            detection,
            ..config(bits, polarisations, 512, 1 << levels, frames)
        };
        assert_as_cpu(card, &config, &switching(&config, 1 + usize::from(levels < 14), 2 << levels, 1));
    }
}

#[test]
fn long_transforms_on_the_cpu_match_the_oracle() {
    let stokes = Config { detection: Detection::Stokes, ..config(12, 2, 1000, 270_000, 1) };
    checked(&stokes, &Device::Cpu, &switching(&stokes, 1, 200_000, 1));
    let power = config(8, 1, 4096, 1 << 19, 2);
    checked(&power, &Device::Cpu, &switching(&power, 1, 1 << 19, 2));
    checked(&Config::new(Layout::Complex, 270_000, 1), &Device::Cpu, &noise(540_000, 3));
}
