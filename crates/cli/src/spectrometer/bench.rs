//! The spectrometer's workloads: a block of 2^28 random samples makes one record.

use std::f64::consts::TAU;

use quadriga_device::Device;
use quadriga_spectrometer::{Config, Counts, Detection, Fill, Heaps, Layout, Record, Spectrometer};
use rayon::prelude::*;

use crate::bench::{Workload, check, median_seconds};
use crate::{Failure, Result};

const SAMPLES: usize = 1 << 28;
const HEAP_SAMPLES: usize = 4096;
/// Heaps between flips of a 50 Hz diode at 3.2 Gsamples/s.
const DIODE_HEAPS: usize = 7813;
/// Blocks in a run that is fed from the host.
const HOST_BLOCKS: usize = 16;

#[derive(Clone, Copy)]
struct Case {
    levels: u32,
    bits: u32,
    detection: Detection,
    fill: Fill,
    /// Heaps between flips of the gate.
    flip: usize,
    from_host: bool,
}

pub fn workloads() -> Vec<Workload> {
    let case = |levels, bits| Case {
        levels,
        bits,
        detection: Detection::Power,
        fill: Fill::Lagged,
        flip: DIODE_HEAPS,
        from_host: false,
    };
    let stokes = |levels| Case { detection: Detection::Stokes, ..case(levels, 12) };
    let mut standard = Vec::from_iter(
        [10, 13, 16, 20, 24].iter().flat_map(|&levels| [("", case(levels, 8)), ("", case(levels, 12))]),
    );
    standard.extend([("stokes-", stokes(20)), ("host-", Case { from_host: true, ..case(20, 8) })]);
    let mut more = Vec::new();
    more.extend((4..=26).map(|levels| ("length/", case(levels, 8))));
    more.extend((4..=26).map(|levels| ("ten/", case(levels, 10))));
    more.extend((4..=26).map(|levels| ("flipping/", Case { flip: 1, ..case(levels, 8) })));
    more.extend((4..=26).map(|levels| ("stokes/", stokes(levels))));
    more.extend([10, 20].map(|levels| ("block-fill/", Case { fill: Fill::Block, ..case(levels, 8) })));
    let named = |prefix, (kind, case): (&str, Case)| {
        let name = format!("{prefix}spectrometer/{kind}n{}-{}bit", 1u32 << case.levels, case.bits);
        Workload::new(name, "Gsamples/s", move |device| case.measure(device))
    };
    let mut workloads: Vec<Workload> = standard
        .into_iter()
        .map(|case| named("", case))
        .chain(more.into_iter().map(|case| named("more/", case)))
        .collect();

    let short = |levels, accumulate| Config { accumulate, ..case(levels, 8).config() };
    let plain = |layout, levels: u32| Config {
        polarisations: 2,
        ..Config::new(layout, 1 << levels, 1 << (25 - levels))
    };
    let others = [(10, 1), (10, 16), (16, 1), (20, 4)]
        .map(|(levels, frames)| (format!("records/a{frames}-"), short(levels, frames)));
    let real = [10, 20].map(|levels| ("plain/real-".to_owned(), plain(Layout::Real, levels)));
    let complex = [10, 20].map(|levels| ("plain/complex-".to_owned(), plain(Layout::Complex, levels)));
    for (kind, config) in others.into_iter().chain(real).chain(complex) {
        let name = format!("more/spectrometer/{kind}n{}-8bit", config.fft_length);
        workloads.push(Workload::new(name, "Gsamples/s", move |device| measure_records(config, device)));
    }
    workloads.push(Workload::new("more/spectrometer/bus", "GB/s", measure_bus));
    workloads
}

/// What the bus carries from pinned memory: the limit of a spectrometer that the host feeds.
fn measure_bus(device: &Device) -> Result<f64> {
    let Device::Gpu(gpu) = device else { return Err(Failure::bad_input("this workload needs a GPU")) };
    let (stream, mut host, mut resident) = (gpu.stream()?, gpu.pinned(SAMPLES)?, gpu.alloc(SAMPLES)?);
    fill_randomly(&mut host);
    let (seconds, ()) = median_seconds(device, || Ok(stream.write(&mut resident, &host)?))?;
    check(stream.download(resident.slice(SAMPLES - 16..))? == host[SAMPLES - 16..], || {
        "the copy differs".into()
    })?;
    Ok(SAMPLES as f64 / seconds / 1e9)
}

/// 2^28 bytes of 8-bit samples, all in gate 0, make many records. Parseval's theorem checks the first.
fn measure_records(config: Config, device: &Device) -> Result<f64> {
    let mut block = vec![0; if config.is_gated() { config.block_bytes() } else { SAMPLES }];
    fill_randomly(&mut block[..SAMPLES]);
    let mut spectrometer = Spectrometer::new(config, device)?;
    let (seconds, first) = if let Device::Gpu(gpu) = device {
        let stream = gpu.stream()?;
        let mut records = gpu.alloc(spectrometer.records_from(block.len()) * config.record_len())?;
        let resident = stream.upload(&block)?;
        let (seconds, _) =
            median_seconds(device, || Ok(spectrometer.push_resident(resident.view(), records.view_mut())?))?;
        (seconds, stream.download(records.slice(..config.channels()))?)
    } else {
        let mut first = None;
        let mut keep = |record: Record<'_>| {
            first.get_or_insert_with(|| record.spectrum(0, 0).to_vec());
            Ok(())
        };
        (median_seconds(device, || Ok(spectrometer.push(&block, &mut keep)?))?.0, first.unwrap_or_default())
    };
    let parts = if config.layout == Layout::Complex { 2 } else { 1 };
    let times =
        block.chunks(parts * config.polarisations).take(config.fft_length * config.accumulate as usize);
    let squares: i64 = times.flat_map(|time| &time[..parts]).map(|&byte| i64::from(byte as i8).pow(2)).sum();
    let weight = |channel| if parts == 1 && channel % (config.fft_length / 2) != 0 { 2.0 } else { 1.0 };
    let total: f64 =
        first.iter().enumerate().map(|(channel, &power)| weight(channel) * f64::from(power)).sum();
    let expected = squares as f64 * config.fft_length as f64;
    check((total / expected - 1.0).abs() < 1e-5, || format!("the powers sum to {total}, not {expected}"))?;
    Ok((SAMPLES / parts) as f64 / seconds / 1e9)
}

fn fill_randomly(bytes: &mut [u8]) {
    let pieces = bytes.as_chunks_mut::<16>().0.par_iter_mut().enumerate();
    pieces.for_each(|(i, piece)| *piece = bytemuck::cast(simt::rng::philox(1, [i as u32, 0, 0, 0])));
}

impl Case {
    fn config(self) -> Config {
        let Self { bits, detection, fill, .. } = self;
        let polarisations = if detection == Detection::Stokes { 2 } else { 1 };
        let layout = Layout::Gated(Heaps::new(SAMPLES / HEAP_SAMPLES, self.heap_bytes()));
        let accumulate = ((SAMPLES / polarisations) >> self.levels) as u64;
        Config { bits, polarisations, layout, fft_length: 1 << self.levels, accumulate, fill, detection }
    }

    fn heap_bytes(self) -> usize {
        HEAP_SAMPLES * self.bits as usize / 8
    }

    fn gate(self, slot: usize) -> usize {
        slot / self.flip % 2
    }

    fn generate(self, block: &mut [u8]) {
        let (payloads, words) = block.split_at_mut(SAMPLES / HEAP_SAMPLES * self.heap_bytes());
        fill_randomly(payloads);
        let polarisations = self.config().polarisations;
        for (heap, word) in words.as_chunks_mut::<8>().0.iter_mut().enumerate() {
            *word = (self.gate(heap / polarisations) as u64).to_le_bytes();
        }
    }

    fn measure(self, device: &Device) -> Result<f64> {
        let config = self.config();
        let mut spectrometer = Spectrometer::new(config, device)?;
        // A channel whose index has no pattern, so that every twiddle matters.
        let channel = (0.618_034 * config.channels() as f64) as usize | 1;
        let mut last = (Counts::default(), [0.0; 2]);
        let mut keep = |record: Record<'_>| {
            last = (record.counts, [0, 1].map(|gate| record.spectrum(0, gate)[channel]));
            Ok(())
        };
        let (mut pinned, mut pageable);
        let block: &mut [u8] = if let Device::Gpu(gpu) = device
            && self.from_host
        {
            pinned = gpu.pinned(config.block_bytes())?;
            &mut pinned
        } else {
            pageable = vec![0; config.block_bytes()];
            &mut pageable
        };
        self.generate(block);

        let seconds = match device {
            Device::Gpu(gpu) if !self.from_host => {
                let stream = gpu.stream()?;
                let (resident, mut record) = (stream.upload(block)?, gpu.alloc(config.record_len())?);
                let (seconds, counts) = median_seconds(device, || {
                    Ok(spectrometer.push_resident(resident.view(), record.view_mut())?)
                })?;
                let values = [0, 1].map(|gate| {
                    stream.download(record.slice(gate * config.channels() + channel..).slice(..1))
                });
                let [off, on] = values;
                last = (counts[0], [off?[0], on?[0]]);
                seconds
            }
            _ => {
                let blocks = if matches!(device, Device::Cpu) { 1 } else { HOST_BLOCKS };
                let run = || {
                    (0..blocks).try_for_each(|_| spectrometer.push_pinned(block, &mut keep))?;
                    Ok(spectrometer.flush(&mut keep)?)
                };
                median_seconds(device, run)?.0 / blocks as f64
            }
        };
        self.verify(block, channel, last)?;
        Ok(SAMPLES as f64 / seconds / 1e9)
    }

    /// Holds the counts, and one channel's power in each gate, against sums in double precision.
    fn verify(self, block: &[u8], channel: usize, (counts, powers): (Counts, [f32; 2])) -> Result<()> {
        let Config { fft_length, polarisations, .. } = self.config();
        let piece = fft_length.min(HEAP_SAMPLES);
        let turn = |time: usize| (-TAU * (time * channel % fft_length) as f64 / fft_length as f64).sin_cos();
        let turns: Vec<(f64, f64)> = (0..piece).map(turn).collect();
        let bits = self.bits as usize;
        let sample = |heap: &[u8], i: usize| {
            let word = u16::from_be_bytes([heap[i * bits / 8], heap[i * bits / 8 + 1]]);
            f64::from((word << (i * bits % 8)) as i16 >> (16 - bits))
        };
        // Uniform samples have a mean of -0.5, which is the fill. A constant adds nothing to this
        // channel, so the fill may be taken from every sample and the dropped ones left out.
        let piece_sum = |polarisation: usize, time: usize| {
            let heap = &block[(time / HEAP_SAMPLES * polarisations + polarisation) * self.heap_bytes()..];
            let terms = (time % HEAP_SAMPLES..).zip(&turns).map(|(i, turn)| (sample(heap, i) + 0.5, turn));
            let (re, im) = terms.fold((0.0, 0.0), |(re, im), (x, (sin, cos))| (re + x * cos, im + x * sin));
            let (sin, cos) = turn(time);
            [re * cos - im * sin, re * sin + im * cos]
        };
        let times = SAMPLES / polarisations;
        for (gate, got) in powers.map(f64::from).into_iter().enumerate() {
            let frame_power = |(polarisation, frame): (usize, usize)| {
                let pieces = (frame * fft_length..(frame + 1) * fft_length)
                    .into_par_iter()
                    .step_by(piece)
                    .with_min_len(64);
                let kept = pieces.filter(|time| self.gate(time / HEAP_SAMPLES) == gate);
                let [re, im] = kept
                    .map(|time| piece_sum(polarisation, time))
                    .reduce(|| [0.0; 2], |a, b| [a[0] + b[0], a[1] + b[1]]);
                re * re + im * im
            };
            let frames =
                (0..SAMPLES / fft_length).into_par_iter().map(|i| (i % polarisations, i / polarisations));
            let expected: f64 = frames.map(frame_power).sum();
            check((got - expected).abs() <= 2e-4 * expected, || {
                format!("gate {gate} has {got} in channel {channel}, not {expected}")
            })?;
            let samples =
                (0..times / HEAP_SAMPLES).filter(|&slot| self.gate(slot) == gate).count() * HEAP_SAMPLES;
            check(counts.samples[gate] == samples as u64, || {
                format!("gate {gate} counts {:?}, not {samples}", counts.samples)
            })?;
        }
        Ok(())
    }
}
