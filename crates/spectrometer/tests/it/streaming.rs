//! The ways in and out of a spectrometer give the same records.

use std::ops::ControlFlow;

use quadriga_common::Progress;
use quadriga_device::{Device, Gpu, test_on_devices, test_on_gpus};
use quadriga_spectrometer::input::Recording;
use quadriga_spectrometer::output::{self, Description, Encoding, Summary};
use quadriga_spectrometer::{
    Config, Detection, Error, Layout, Record, Simulation, Spectrometer, run_recording,
};

use crate::support::{LOST, assert_close, checked, config, gated, keep, noise, run};

fn stream() -> (Config, Vec<u8>) {
    let config = Config { accumulate: 7, ..config(12, 1, 256, 512, 5) };
    (config, gated(&config, 5, 1, |heap| if heap == 13 { LOST } else { heap as u64 / 3 % 2 }))
}

fn a_reader_gives_the_records_of_a_slice(device: &Device) {
    let (config, mut bytes) = stream();
    let whole = run(&config, device, &bytes);
    bytes.extend([0; 100]);
    let (mut spectrometer, mut reader, mut records) =
        (Spectrometer::new(config, device).unwrap(), &bytes[..], Vec::new());
    let lens = [0; 6].map(|_| spectrometer.push_from(&mut reader, &mut keep(&mut records)).unwrap());
    spectrometer.finish(&mut keep(&mut records)).unwrap();
    assert_eq!((lens[4], lens[5], records), (config.block_bytes(), 100, whole));
    let totals = spectrometer.totals();
    assert_eq!((totals.blocks, totals.heaps, totals.lost_heaps, totals.records), (5, 50, 1, 4));
}

fn part_of_a_block_is_refused(device: &Device) {
    let (config, bytes) = stream();
    let error = Spectrometer::new(config, device).unwrap().push(&bytes[1..], &mut |_| Ok(())).unwrap_err();
    assert!(error.is_bad_input() && error.to_string().contains("whole blocks"), "{error}");
}

fn a_cancelled_run_keeps_its_finished_records(device: &Device) {
    let folder = tempfile::tempdir().unwrap();
    let (input, path) = (folder.path().join("in.dada"), folder.path().join("out.dada"));
    let simulation = Simulation { block_samples: 4096, ..Simulation::default() };
    simulation.write(&input, 5, Progress::NONE).unwrap();
    let (mut recording, config) = (Recording::open(&[input]).unwrap(), simulation.config(64, 64));
    let description = Description {
        header: recording.header(),
        config: &config,
        encoding: Encoding::default(),
        diode_kelvin: None,
    };
    let mut file = output::create(&path, description).unwrap();
    let second = 2 * config.block_bytes() as u64;
    let stop = |update: quadriga_common::Update| {
        if update.done == second { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let mut spectrometer = Spectrometer::new(config, device).unwrap();
    let ended = run_recording(&mut recording, &mut spectrometer, &mut [&mut *file], Progress::new(&stop));
    assert!(matches!(ended, Err(Error::Cancelled(_))) && !path.exists());
    assert_eq!(
        std::fs::metadata(path.with_added_extension("partial")).unwrap().len(),
        4096 + 2 * (8 * 33 + 16)
    );
}

test_on_devices!(
    a_reader_gives_the_records_of_a_slice,
    part_of_a_block_is_refused,
    a_cancelled_run_keeps_its_finished_records
);

fn resident_blocks_give_the_same_records_at_any_alignment(gpu: &Gpu) {
    let (device, queue) = (Device::Gpu(gpu.clone()), gpu.stream().unwrap());
    let plain = (Config::new(Layout::Real, 256, 4), noise(256 * 10, 2));
    for ((config, bytes), offset) in [(stream(), 0), (stream(), 3), (plain, 1)] {
        let mut spectrometer = Spectrometer::new(config, &device).unwrap();
        let resident = queue.upload(&[&vec![0; offset], &bytes[..]].concat()).unwrap();
        let whole = spectrometer.records_from(bytes.len()) * config.record_len();
        let mut out = gpu.alloc::<f32>(whole + config.record_len()).unwrap();
        assert!(spectrometer.push_resident(resident.slice(offset..), out.slice_mut(..whole - 1)).is_err());
        let mut counts = spectrometer.push_resident(resident.slice(offset..), out.view_mut()).unwrap();
        counts.extend(spectrometer.finish_resident(out.slice_mut(whole..)).unwrap());
        let values = queue.download(&out).unwrap();
        let records =
            counts.into_iter().zip(values.chunks(config.record_len()).map(<[f32]>::to_vec)).collect();
        assert_close(&config, &records, &checked(&config, &device, &bytes));
    }
}

test_on_gpus!(resident_blocks_give_the_same_records_at_any_alignment);

/// More than is read ahead at once, in blocks that do not divide that.
#[test]
fn a_long_file_of_small_blocks_gives_the_records_of_a_slice() {
    let folder = tempfile::tempdir().unwrap();
    let (path, simulation) =
        (folder.path().join("in.dada"), Simulation { block_samples: 1 << 20, ..Simulation::default() });
    let config = simulation.config(256, 100_000);
    // Lost heaps take no time.
    let bytes = gated(&config, 65, 6, |heap| if heap % 100 == 0 { heap as u64 / 100 % 2 } else { LOST });
    std::fs::write(&path, [&simulation.header().to_bytes()[..], &bytes, &[0; 9]].concat()).unwrap();
    let (mut recording, mut summaries) =
        (Recording::open(&[path]).unwrap(), [(); 2].map(|()| Summary::new(&config)));
    let mut spectrometer = Spectrometer::new(config, &Device::Cpu).unwrap();
    let ending =
        run_recording(&mut recording, &mut spectrometer, &mut [&mut summaries[0]], Progress::NONE).unwrap();
    for (counts, spectra) in run(&config, &Device::Cpu, &bytes) {
        summaries[1].add(&Record { counts, channels: config.channels(), spectra: &spectra });
    }
    assert_eq!((ending.leftover_bytes, summaries[0].records()), (9, 3));
    assert!(summaries[0].mean(0, 1).eq(summaries[1].mean(0, 1)));
}

#[test]
fn the_cpu_gives_the_same_bits_with_any_number_of_threads() {
    let config = config(8, 1, 4096, 64, 1 << 14);
    let bytes = gated(&config, 1, 3, |heap| heap as u64 / 50 % 2);
    let with = |threads| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap()
            .install(|| run(&config, &Device::Cpu, &bytes))
    };
    assert_eq!(with(1), with(3));
}

/// Large blocks keep uploads, kernels and downloads in flight together.
#[test]
#[ignore = "needs a GPU"]
fn cuda_overlaps_large_blocks_without_changing_a_bit() {
    let gpu = Gpu::open(0).expect("a GPU");
    let (config, device) =
        (Config { accumulate: 30_000, ..config(10, 1, 4096, 1024, 1 << 15) }, Device::Gpu(gpu.clone()));
    let bytes = gated(&config, 4, 4, |heap| if heap % 901 == 5 { LOST } else { heap as u64 / 783 % 2 });
    let mut pinned = gpu.pinned(bytes.len()).unwrap();
    pinned.copy_from_slice(&bytes);
    let (mut spectrometer, mut records) = (Spectrometer::new(config, &device).unwrap(), Vec::new());
    spectrometer.push_pinned(&pinned, &mut keep(&mut records)).unwrap();
    spectrometer.finish(&mut keep(&mut records)).unwrap();
    assert!(records == run(&config, &device, &bytes), "pinned and pageable memory give different records");
    assert_close(&config, &records, &run(&config, &Device::Cpu, &bytes));
}

/// A gate that flips on every heap needs the most. Other tests on the same GPU only add to the peak.
#[test]
#[ignore = "needs a GPU"]
fn cuda_needs_under_4_gb_at_effelsbergs_operating_points() {
    let gpu = Gpu::open(0).expect("a GPU");
    let stokes = |length, accumulate| Config {
        accumulate,
        detection: Detection::Stokes,
        ..config(12, 2, 4096, length, (1 << 28) / length)
    };
    for config in [
        Config { accumulate: 32, ..config(8, 1, 4096, 1 << 24, 16) },
        stokes(1 << 20, 512),
        stokes(1 << 18, 2048),
    ] {
        let bytes = gated(&config, 1, 5, |heap| (heap / config.polarisations % 2) as u64);
        gpu.take_peak_memory();
        let mut spectrometer = Spectrometer::new(config, &Device::Gpu(gpu.clone())).unwrap();
        (0..4).for_each(|_| spectrometer.push(&bytes, &mut |_| Ok(())).unwrap());
        spectrometer.finish(&mut |_| Ok(())).unwrap();
        let peak = gpu.take_peak_memory();
        println!("fft_length {}: {peak} bytes", config.fft_length);
        assert!(peak < 4_000_000_000, "{peak} bytes");
    }
}
