//! Every way to share a transform on a GPU, on large and small cards, shared ones and full ones.

use quadriga_device::testing::{assert_from_two_threads, assert_repeats, smaller_cards};
use quadriga_device::{Device, DeviceChoice, Gpu, Limits, test_on_gpus};
use quadriga_spectrometer::{Config, Detection, Error, Fill, Layout, Placement, Spectrometer, WhyCpu};
use rayon::prelude::*;

use crate::support::{assert_close, assert_within, config, gated, keep, noise, randomise, run, switching};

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
    cases.par_iter().for_each(|&(levels, variant, as_t4)| {
        let (config, mut bytes) = long_case(levels, variant);
        bytes.truncate(blocks * config.block_bytes());
        // The kernels miss 1e-5 beside an offset in frames this long: the next test says by how much.
        if let (Layout::Gated(heaps), 22..) = (config.layout, levels) {
            for (seed, block) in (levels.into()..).zip(bytes.chunks_mut(heaps.block_bytes)) {
                randomise(&mut block[..heaps.side_channel_offset()], seed);
            }
        }
        assert_as_cpu(&if as_t4 { gpu.with_limits(Limits::T4) } else { gpu.clone() }, &config, &bytes);
    });
}

/// The kernels, unlike the CPU, transform an offset with the samples. The manual states this bound.
fn an_offset_spoils_channels_no_more_than_stated(gpu: &Gpu) {
    for &levels in if gpu.is_emulated() { &[15][..] } else { &[22, 24] } {
        let (config, mut bytes) = long_case(levels, 0);
        if gpu.is_emulated() {
            let payloads = bytes.chunks_mut(config.block_bytes()).flat_map(|block| &mut block[..3 << levels]);
            payloads.for_each(|byte| *byte = 100 + *byte % 16);
        }
        let samples = || bytes[..1 << levels].iter().map(|&byte| f64::from(byte as i8));
        let length = config.fft_length as f64;
        let mean = samples().sum::<f64>() / length;
        let deviation = (samples().map(|sample| (sample - mean).powi(2)).sum::<f64>() / length).sqrt();
        let [got, want] = [Device::Gpu(gpu.clone()), Device::Cpu].map(|device| run(&config, &device, &bytes));
        assert_within(1e-5 + 4e-7 * mean / deviation * length.sqrt(), &config, &got, &want);
    }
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
fn small_cases_reach_every_kernel(gpu: &Gpu) {
    let card = |multiprocessors, shared_per_block| {
        gpu.with_limits(Limits { multiprocessors, shared_per_block, ..*gpu.limits() })
    };
    // The fewest multiprocessors that hold two of the largest blocks.
    let fewest = if gpu.limits().shared_per_multiprocessor < 200 << 10 { 2 } else { 1 };
    let (large, one, narrow) = (card(8, u32::MAX), card(fewest, u32::MAX), card(1, 19 << 10));
    let short = [(4, 2), (10, 0), (11, 2), (12, 0), (13, 0), (12, 1), (14, 0), (14, 1), (17, 0)];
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

/// One for a block, one for a group, and one that passes through memory, which on a real card has `levels`.
fn each_way(gpu: &Gpu, levels: u32) -> impl Iterator<Item = (Config, Vec<u8>)> {
    let cases = [(10, 2), (14, 1), (if gpu.is_emulated() { 15 } else { levels }, 0)];
    cases.into_iter().map(|(levels, variant)| long_case(levels, variant))
}

fn results_repeat_also_beside_another_thread(gpu: &Gpu) {
    for (config, bytes) in each_way(gpu, 22) {
        let job = || run(&config, &Device::Gpu(gpu.clone()), &bytes);
        let expected = job();
        assert_repeats(gpu, &true, || job() == expected);
        assert_from_two_threads(gpu, &true, || job() == expected);
    }
}

fn a_t4_and_a_laptop_card_give_the_cpus_result(gpu: &Gpu) {
    for (config, bytes) in each_way(gpu, 20) {
        smaller_cards(gpu).iter().for_each(|card| assert_as_cpu(card, &config, &bytes));
    }
}

fn auto_on(card: &Gpu, config: &Config) -> Placement {
    Placement { choice: DeviceChoice::Auto, device: Device::Gpu(card.clone()), why_cpu: None }
        .fit(config)
        .unwrap()
}

/// Memory runs out at each of the allocations in turn.
fn too_little_memory_is_an_error_that_frees_all(gpu: &Gpu) {
    let (config, bytes) = long_case(13, 0);
    let (mut failures, whole) = (0, run(&config, &Device::Gpu(gpu.clone()), &bytes));
    for memory_bytes in (0..).step_by(30_000) {
        let (card, mut records) = (gpu.with_limits(Limits { memory_bytes, ..*gpu.limits() }), Vec::new());
        let ended = Spectrometer::new(config, &Device::Gpu(card.clone())).and_then(|mut spectrometer| {
            spectrometer.push(&bytes, &mut keep(&mut records))?;
            spectrometer.finish(&mut keep(&mut records))
        });
        assert!(card.allocated_memory() == 0 && whole.starts_with(&records));
        let Err(error) = ended else { break };
        assert!(matches!(error, Error::Device(quadriga_device::Error::OutOfMemory { .. })), "{error}");
        assert!(matches!(auto_on(&card, &config).why_cpu, Some(WhyCpu::Memory { .. })));
        failures += 1;
    }
    assert!(failures > 10);
}

/// A gate that flips on every heap needs the most.
fn auto_knows_how_much_memory_is_enough(gpu: &Gpu) {
    let sizes = if gpu.is_emulated() { [(4, 11, 1), (15, 16, 3)] } else { [(10, 24, 1), (24, 26, 3)] };
    for (levels, block_levels, accumulate) in sizes {
        let config = Config { accumulate, ..config(8, 1, 1024, 1 << levels, 1 << (block_levels - levels)) };
        let card = |memory_bytes| gpu.with_limits(Limits { memory_bytes, ..Limits::LAPTOP });
        let Some(WhyCpu::Memory { wanted, .. }) = auto_on(&card(0), &config).why_cpu else {
            panic!("it fits")
        };
        // More memory lets more transforms be under way.
        let mut cards = (wanted..).step_by(wanted as usize / 16).map(card).take(16);
        let card =
            cards.find(|card| auto_on(card, &config).why_cpu.is_none()).expect("a card that is enough");
        run(&config, &Device::Gpu(card), &gated(&config, 2, 1, |heap| heap as u64 % 2));
    }
}

test_on_gpus!(
    small_cases_reach_every_kernel,
    an_offset_spoils_channels_no_more_than_stated,
    results_repeat_also_beside_another_thread,
    a_t4_and_a_laptop_card_give_the_cpus_result,
    too_little_memory_is_an_error_that_frees_all,
    auto_knows_how_much_memory_is_enough,
);

#[test]
fn auto_gives_a_card_the_operating_points_that_it_can_hold() {
    let power = Config { accumulate: 32, ..config(8, 1, 4096, 1 << 24, 16) };
    let stokes =
        Config { accumulate: 512, detection: Detection::Stokes, ..config(12, 2, 4096, 1 << 20, 256) };
    let longest = config(8, 1, 4096, 1 << 26, 4);
    for (limits, expected) in [(Limits::T4, [true; 3]), (Limits::LAPTOP, [true, false, false])] {
        let card = Gpu::emulated_with(limits, 1);
        assert_eq!(
            [power, stokes, longest].map(|config| auto_on(&card, &config).why_cpu.is_none()),
            expected
        );
        // Planning alone: every length has a shape on this card.
        for levels in 4..=26 {
            for (bits, polarisations, detection) in VARIANTS {
                let config = Config { detection, ..config(bits, polarisations, 16, 1 << levels, 1) };
                Spectrometer::new(config, &Device::Gpu(card.clone())).unwrap();
            }
        }
    }
}

#[test]
fn auto_weighs_a_job_by_its_length_and_its_records() {
    let seconds = |length, accumulate| Config::new(Layout::Real, length, accumulate).core_seconds(1 << 30);
    assert!(seconds(1024, 1) > 2.0 * seconds(1024, 1000) && seconds(1 << 24, 32) > 2.0 * seconds(1024, 1000));
    let why_cpu = |length, seconds| Placement::open(DeviceChoice::Auto, length, seconds).unwrap().why_cpu;
    assert_eq!(why_cpu(1000, f64::INFINITY), Some(WhyCpu::Length(1000)));
    assert_eq!(why_cpu(1024, 0.01), Some(WhyCpu::Other(quadriga_device::WhyCpu::SmallJob)));
}
