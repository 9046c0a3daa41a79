//! The definition, sample by sample in double precision. It shares no code with the engine, and
//! takes none of its shortcuts: every frame is transformed alone, once for each gate.

use std::f64::consts::TAU;

use quadriga_spectrometer::{Config, Counts, Detection, Fill, Layout};

type Complex = (f64, f64);

fn times(a: Complex, b: Complex) -> Complex {
    (a.0 * b.0 - a.1 * b.1, a.0 * b.1 + a.1 * b.0)
}

/// Splits by the least prime factor. `roots` are those of some multiple of the length.
fn dft(x: &[Complex], roots: &[Complex]) -> Vec<Complex> {
    let n = x.len();
    let Some(factor) = (2..=n).find(|&factor| n.is_multiple_of(factor)) else { return x.to_vec() };
    let mut sum = vec![(0.0, 0.0); n];
    for first in 0..factor {
        let part = dft(&Vec::from_iter(x[first..].iter().step_by(factor).copied()), roots);
        for (k, (sum, &part)) in sum.iter_mut().zip(part.iter().cycle()).enumerate() {
            let term = times(part, roots[first * k % n * (roots.len() / n)]);
            *sum = (sum.0 + term.0, sum.1 + term.1);
        }
    }
    sum
}

struct Time {
    /// By polarisation.
    values: [Complex; 2],
    /// None if lost.
    gate: Option<usize>,
    starts_saturated_heap: bool,
}

fn sample(bytes: &[u8], index: usize, bits: usize) -> f64 {
    let bit = |at: usize| i32::from(bytes[at / 8] >> (7 - at % 8) & 1);
    f64::from((1..bits).fold(-bit(index * bits), |value, i| 2 * value + bit(index * bits + i)))
}

fn blocks(config: &Config, bytes: &[u8]) -> Vec<Vec<Time>> {
    let (bits, polarisations) = (config.bits as usize, config.polarisations);
    let Layout::Gated(heaps) = config.layout else {
        let parts = if config.layout == Layout::Complex { 2 } else { 1 };
        let time = |bytes: &[u8]| {
            let value = |at| (sample(bytes, at, 8), if parts == 2 { sample(bytes, at + 1, 8) } else { 0.0 });
            Time {
                values: [value(0), value(bytes.len() - parts)],
                gate: Some(0),
                starts_saturated_heap: false,
            }
        };
        return vec![bytes.chunks_exact(polarisations * parts).map(time).collect()];
    };
    let count = heaps.block_bytes / (heaps.heap_bytes + 8 * heaps.side_channels);
    let block = |block: &[u8]| {
        let mut times = Vec::new();
        for first in (0..count).step_by(polarisations) {
            let pair = [first, first + polarisations - 1];
            let word = pair.iter().fold(0, |word, heap| {
                let at =
                    block.len() - 8 * heaps.side_channels * (count - heap) + 8 * heaps.selected_side_channel;
                word | u64::from_le_bytes(block[at..at + 8].try_into().unwrap())
            });
            let gate = (word >> 63 == 0).then_some((word >> heaps.selected_bit & 1) as usize);
            times.extend((0..8 * heaps.heap_bytes / bits).map(|i| Time {
                values: pair.map(|heap| (sample(&block[heap * heaps.heap_bytes..], i, bits), 0.0)),
                gate,
                starts_saturated_heap: i == 0 && word & 2 != 0,
            }));
        }
        times
    };
    bytes.chunks_exact(heaps.block_bytes).map(block).collect()
}

fn mean(block: &[Time], polarisation: usize, gates: &[usize]) -> Option<f64> {
    let kept = || block.iter().filter(|time| time.gate.is_some_and(|gate| gates.contains(&gate)));
    let count = kept().count();
    (count > 0).then(|| kept().map(|time| time.values[polarisation].0).sum::<f64>() / count as f64)
}

/// Each record's counts, and its values by product, gate and channel.
pub fn records(config: &Config, bytes: &[u8]) -> Vec<(Counts, Vec<f64>)> {
    let n = config.fft_length;
    let roots: Vec<Complex> =
        (0..n).map(|k| -TAU * k as f64 / n as f64).map(|x| (x.cos(), x.sin())).collect();
    let bins: Vec<usize> = if config.layout == Layout::Complex {
        (n / 2..n).chain(0..n / 2).collect()
    } else {
        (0..=n / 2).collect()
    };
    let stokes = config.detection == Detection::Stokes;
    let products = if stokes { 4 } else { config.polarisations };
    let mut records: Vec<(Counts, Vec<f64>)> = Vec::new();
    let mut lagged = [[0.0; 2]; 2];
    for block in blocks(config, bytes) {
        let fills = match (config.layout, config.fill) {
            (Layout::Gated(_), Fill::Lagged) => lagged,
            (Layout::Gated(_), Fill::Block) => [0, 1].map(|p| [mean(&block, p, &[0, 1]).unwrap_or(0.0); 2]),
            _ => [[0.0; 2]; 2],
        };
        lagged = [0, 1].map(|p| [0, 1].map(|gate| mean(&block, p, &[gate]).unwrap_or(lagged[p][gate])));
        for frame in block.chunks_exact(n) {
            if records.last().is_none_or(|(counts, _)| counts.frames == config.accumulate) {
                let counts = Counts { index: records.len() as u64, ..Counts::default() };
                records.push((counts, vec![0.0; products * 2 * bins.len()]));
            }
            let (counts, values) = records.last_mut().unwrap();
            counts.frames += 1;
            for gate in 0..2 {
                let kept = || frame.iter().filter(|time| time.gate == Some(gate));
                counts.samples[gate] += kept().count() as u64;
                counts.saturated_heaps[gate] +=
                    kept().filter(|time| time.starts_saturated_heap).count() as u64;
                let spectrum = |p: usize| {
                    let gated = |time: &Time| {
                        if time.gate == Some(gate) { time.values[p] } else { (fills[p][gate], 0.0) }
                    };
                    dft(&Vec::from_iter(frame.iter().map(gated)), &roots)
                };
                let spectra: Vec<_> = (0..config.polarisations).map(spectrum).collect();
                for (channel, &bin) in bins.iter().enumerate() {
                    let (x, y) = (spectra[0][bin], spectra[config.polarisations - 1][bin]);
                    let (xx, yy, xy) = (x.0 * x.0 + x.1 * x.1, y.0 * y.0 + y.1 * y.1, times(x, (y.0, -y.1)));
                    let detected =
                        if stokes { [xx + yy, xx - yy, 2.0 * xy.0, -2.0 * xy.1] } else { [xx, yy, 0.0, 0.0] };
                    for (product, value) in detected.iter().take(products).enumerate() {
                        values[(2 * product + gate) * bins.len() + channel] += value;
                    }
                }
            }
        }
    }
    records
}
