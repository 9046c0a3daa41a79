//! Every device against the oracle, over random layouts, and the CPU at long lengths.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngSeed, TestRunner};
use quadriga_device::{Device, test_on_devices};
use quadriga_spectrometer::{Config, Detection, Fill, Heaps, Layout};

use crate::support::{checked, config, noise, switching};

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

#[test]
fn long_transforms_on_the_cpu_match_the_oracle() {
    let stokes = Config { detection: Detection::Stokes, ..config(12, 2, 1000, 270_000, 1) };
    checked(&stokes, &Device::Cpu, &switching(&stokes, 1, 200_000, 1));
    let power = config(8, 1, 4096, 1 << 19, 2);
    checked(&power, &Device::Cpu, &switching(&power, 1, 1 << 19, 2));
    checked(&Config::new(Layout::Complex, 270_000, 1), &Device::Cpu, &noise(540_000, 3));
}

/// Lengths with few factors of two have few rows, or one. Records span blocks and are shared among tasks.
#[test]
fn long_transforms_on_the_cpu_take_any_even_length() {
    for (length, frames) in [(2 * 19_683, 9), (4 * 15_625, 1), (3 << 14, 1)] {
        let config = Config { accumulate: frames as u64 + 1, ..config(8, 1, length / 2, length, frames) };
        checked(&config, &Device::Cpu, &switching(&config, 2, 20 * length, 4));
    }
}

/// The offset stands as high above the noise of a channel as a usual one does in a frame of 2^30.
#[test]
fn an_offset_costs_the_cpus_long_transforms_no_precision() {
    let lift = |bytes: &mut [u8]| bytes.iter_mut().for_each(|byte| *byte = 100 + *byte % 8);
    let stokes = Config { fill: Fill::Block, detection: Detection::Stokes, ..config(8, 2, 4096, 1 << 16, 3) };
    let mut bytes = switching(&stokes, 1, 1 << 16, 5);
    lift(&mut bytes[..6 << 16]);
    checked(&stokes, &Device::Cpu, &bytes);
    for layout in [Layout::Real, Layout::Complex] {
        let mut bytes = noise(2 * 100_000, 6);
        lift(&mut bytes);
        checked(&Config::new(layout, 100_000, 2), &Device::Cpu, &bytes);
    }
}
