//! The known faults of psrdada_cpp's gated spectrometer, one test for each.

use quadriga_device::{Device, Gpu, test_on_devices, test_on_gpus};
use quadriga_spectrometer::input::Header;
use quadriga_spectrometer::output::{Description, Encoding};
use quadriga_spectrometer::{Config, Counts, Detection, Fill, Heaps, Layout, Levels, Record};

use crate::support::{LOST, Records, checked, config, gated, run};

fn samples(records: &Records<f32>) -> Vec<[u64; 2]> {
    records.iter().map(|(counts, _)| counts.samples).collect()
}

fn counts_use_the_selected_word_and_bit(device: &Device) {
    let heaps = Heaps {
        block_bytes: 4 * 280,
        heap_bytes: 256,
        side_channels: 3,
        selected_side_channel: 1,
        selected_bit: 2,
    };
    let config = Config::new(Layout::Gated(heaps), 64, 16);
    let records = checked(&config, device, &gated(&config, 1, 1, |heap| [4, 1, 4, 4][heap]));
    assert_eq!(samples(&records), [[256, 768]]);
}

fn twelve_bit_samples_get_their_own_heaps_gate(device: &Device) {
    let config = Config { fill: Fill::Zero, ..config(12, 1, 512, 512, 3) };
    let mut bytes = gated(&config, 1, 2, |heap| [0, 1, 0][heap]);
    bytes[768..2 * 768].fill(0);
    let records = checked(&config, device, &bytes);
    assert!(records[0].1[257..].iter().all(|&power| power == 0.0), "gate 1 has only the silent heap");
}

fn counts_follow_the_heap_size(device: &Device) {
    let config = config(8, 1, 96, 32, 9);
    assert_eq!(
        samples(&checked(&config, device, &gated(&config, 1, 3, |heap| [1, 0, 1][heap]))),
        [[96, 192]]
    );
}

fn lost_heaps_are_in_neither_gate(device: &Device) {
    let config = config(8, 1, 128, 256, 2);
    let records = checked(&config, device, &gated(&config, 1, 4, |heap| [0, LOST, 1, LOST][heap]));
    assert_eq!(samples(&records), [[128, 128]]);
}

fn the_last_blocks_are_flushed(device: &Device) {
    let config = Config { accumulate: 100, ..config(8, 1, 128, 64, 4) };
    let records = checked(&config, device, &gated(&config, 3, 5, |_| 0));
    assert_eq!((records.len(), records[0].0.frames), (1, 12));
}

fn an_integration_starts_with_the_first_block(device: &Device) {
    let config = Config { accumulate: 6, ..config(8, 1, 128, 64, 2) };
    let records = checked(&config, device, &gated(&config, 9, 6, |block| (block / 3 % 2) as u64));
    assert_eq!(samples(&records), [[384, 0], [0, 384], [384, 0]]);
}

fn several_records_in_a_block_are_all_written(device: &Device) {
    let config = Config { accumulate: 2, ..config(8, 1, 128, 128, 16) };
    let records = checked(&config, device, &gated(&config, 2, 7, |heap| heap as u64 % 2));
    assert!(records.len() == 16 && records.iter().all(|(_, values)| values.iter().all(|&power| power > 0.0)));
}

fn a_gate_absent_from_a_block_keeps_its_fill(device: &Device) {
    let config = config(8, 1, 128, 256, 1);
    let records = checked(&config, device, &gated(&config, 3, 8, |heap| [0, 1, 0, 0, 0, 1][heap]));
    assert!(records.iter().all(|(_, values)| values.iter().all(|power| power.is_finite())));
}

fn fills_and_counts_are_per_block_and_polarisation(device: &Device) {
    let config = Config { accumulate: 6, detection: Detection::Stokes, ..config(8, 2, 128, 256, 2) };
    let records = checked(&config, device, &gated(&config, 3, 9, |heap| heap as u64 / 2 % 2));
    assert_eq!(samples(&records), [[768, 768]]);
}

fn a_pairs_words_merge_bit_by_bit(device: &Device) {
    let heaps = Heaps {
        block_bytes: 8 * 144,
        heap_bytes: 128,
        side_channels: 2,
        selected_side_channel: 1,
        selected_bit: 4,
    };
    let config =
        Config { polarisations: 2, detection: Detection::Stokes, ..Config::new(Layout::Gated(heaps), 64, 8) };
    let records =
        checked(&config, device, &gated(&config, 1, 10, |heap| [16, 0, 1, 8, 0, 1 << 63, 2, 16][heap]));
    assert_eq!((records[0].0.samples, records[0].0.saturated_heaps), ([128, 256], [0, 1]));
}

/// Equal frames are the worst case for a running sum, and make the exact result a multiple of one's.
fn long_sums_keep_their_precision(device: &Device) {
    let config = Config { accumulate: 1 << 17, ..Config::new(Layout::Real, 16, 1) };
    let frame = crate::support::noise(16, 11);
    let (one, all) = (checked(&config, device, &frame), run(&config, device, &frame.repeat(1 << 17)));
    for (one, all) in one[0].1.iter().zip(&all[0].1) {
        assert!((all / 131_072.0 - one).abs() <= 1e-5 * one, "{all} is not 2^17 times {one}");
    }
}

test_on_devices!(
    counts_use_the_selected_word_and_bit,
    twelve_bit_samples_get_their_own_heaps_gate,
    counts_follow_the_heap_size,
    lost_heaps_are_in_neither_gate,
    the_last_blocks_are_flushed,
    an_integration_starts_with_the_first_block,
    several_records_in_a_block_are_all_written,
    a_gate_absent_from_a_block_keeps_its_fill,
    fills_and_counts_are_per_block_and_polarisation,
    a_pairs_words_merge_bit_by_bit,
    long_sums_keep_their_precision,
);

/// The emulator's card is this test's alone, so nothing else allocates on it.
#[test]
fn a_spectrometer_frees_what_it_took() {
    let (gpu, config) = (Gpu::emulated(1), config(8, 1, 1024, 1 << 14, 1));
    run(&config, &Device::Gpu(gpu.clone()), &gated(&config, 1, 12, |_| 0));
    assert!(gpu.take_peak_memory() > 0);
    assert_eq!(gpu.allocated_memory(), 0);
}

fn means_are_summed_exactly(gpu: &Gpu) {
    // The sum of this block passes 2^24, where single precision starts to drop samples.
    let config = config(8, 1, 4096, 4096, 64);
    let mut bytes = gated(&config, 2, 13, |heap| u64::from(heap >= 64));
    bytes[..64 * 4096].fill(127);
    for device in [Device::Cpu, Device::Gpu(gpu.clone())] {
        assert_eq!(run(&config, &device, &bytes)[1].1[0], 64.0 * (127.0f32 * 4096.0).powi(2));
    }
}

test_on_gpus!(means_are_summed_exactly);

#[test]
fn nchannels_is_the_number_of_channels_and_counts_follow_their_spectra() {
    let (header, config) = (Header::new("test", &[0; 4096]), config(8, 1, 4, 4, 3));
    let encoded = |v2019| {
        let encoding = Encoding { levels: None, v2019 };
        let written =
            Description { header: &header, config: &config, encoding, diode_kelvin: None }.dada_header();
        assert_eq!(Header::new("test", &written).integer("nchannels").unwrap(), Some(3));
        let record = Record {
            counts: Counts { samples: [4, 8], ..Counts::default() },
            channels: 3,
            spectra: &[0.0; 6],
        };
        let mut bytes = Vec::new();
        let keep = |piece: &[u8]| {
            bytes.extend_from_slice(piece);
            Ok(())
        };
        encoding.encode(&config, &record, keep).unwrap();
        (bytes.len(), bytes[24], bytes[32])
    };
    assert_eq!([encoded(false), encoded(true)], [(40, 4, 8), (40, 8, 4)]);
}

#[test]
fn eight_bit_output_saturates_and_allows_for_the_duty_cycle() {
    // Four frames of noise of deviation 1 sum to 4 * 16, with a deviation of 2 * 16.
    let quantise = Levels::new(1.0, 10.0).unwrap().quantiser(&Config::new(Layout::Real, 14, 4), 4 * 14);
    assert_eq!([64.0, 96.0, 64.0 + 3.2 * 178.0, -1e6].map(quantise), [0, 10, 127, -128]);
    assert_eq!(Levels::new(1.0, 10.0).unwrap().quantiser(&Config::new(Layout::Real, 14, 4), 0)(5.0), 0);
    let complex = Levels::new(1.0, 10.0).unwrap().quantiser(&Config::new(Layout::Complex, 8, 4), 4 * 8);
    assert_eq!([64.0, 96.0].map(complex), [0, 10]);
}
