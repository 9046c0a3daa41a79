//! The spiking-network workloads. Building is left out of every figure but those named for it.

use std::time::Instant;

use quadriga_device::Device;
use quadriga_snn::benchmarks::{self, LAYERS, mnist};
use quadriga_snn::{Connector, Distribution, Network, Semantics, Simulation, Summary};

use crate::Result;
use crate::bench::{Workload, check, median_seconds};

const STEPS_PER_SECOND: u64 = 10_000;

pub fn workloads() -> Vec<Workload> {
    let both = |rate, within| vec![("E", rate, within), ("I", rate, within)];
    let layers = LAYERS.map(|(name, .., rate)| (name, rate, 0.1)).to_vec();
    let rtf = |name, network: fn(u64) -> Network, seconds: [f64; 2], rates: Vec<_>| {
        Workload::new(name, "rtf", move |device| real_time_factor(network(1), device, seconds, &rates))
    };
    vec![
        rtf("snn/microcircuit", benchmarks::microcircuit, [10.0, 0.1], layers),
        rtf("snn/cuba", benchmarks::cuba, [2.0, 2.0], both(5.6, 0.15)),
        rtf("snn/coba", benchmarks::coba, [2.0, 2.0], both(17.0, 0.2)),
        rtf("snn/brunel", benchmarks::brunel, [2.0, 0.2], both(32.1, 0.1)),
        rtf("snn/brunel-stdp", benchmarks::brunel_stdp, [2.0, 0.1], both(29.7, 0.1)),
        Workload::new("snn/mnist-train", "ms", |device| Ok(learn_digits(device)?[0])),
        Workload::new("more/snn/mnist-infer", "ms", |device| Ok(learn_digits(device)?[1])),
        Workload::new("more/snn/microcircuit-build", "s", build_microcircuit),
        rtf(
            "more/snn/balanced-100k",
            |seed| benchmarks::balanced(100_000, seed),
            [0.2, 0.05],
            both(6.0, 0.67),
        ),
        rtf(
            "more/snn/balanced-1m",
            |seed| benchmarks::balanced(1_000_000, seed),
            [0.2, 0.01],
            both(6.0, 0.67),
        ),
        Workload::new("more/snn/blifat-4000", "us/step", |device| blifat(device, 2000)),
        Workload::new("more/snn/single-step", "us/step", |device| blifat(device, 1)),
    ]
}

/// Wall seconds for each biological second with all spikes recorded, after half a second to settle.
/// A run is `seconds[0]` long on a GPU and `seconds[1]` on the CPU. Each of `rates` is a
/// population, its rate, and the fraction by which that may be off.
fn real_time_factor(
    network: Network,
    device: &Device,
    seconds: [f64; 2],
    rates: &[(&str, f64, f64)],
) -> Result<f64> {
    let seconds = seconds[usize::from(matches!(device, Device::Cpu))];
    let mut simulation = Simulation::new(network, device)?;
    simulation.run(STEPS_PER_SECOND / 2)?;
    let mut measured = Vec::new();
    let (wall, ()) = median_seconds(device, || {
        simulation.take_recording();
        simulation.run((seconds * STEPS_PER_SECOND as f64) as u64)?;
        let rates = rates.iter().map(|(name, ..)| simulation.recording().rate(name));
        measured.push(rates.collect::<quadriga_snn::Result<Vec<_>>>()?);
        Ok(())
    })?;
    for (i, (name, expected, within)) in rates.iter().enumerate() {
        let rate = measured.iter().map(|rates| rates[i]).sum::<f64>() / measured.len() as f64;
        check((rate / expected - 1.0).abs() <= *within, || {
            format!("{name} fires at {rate:.3} Hz, not {expected}")
        })?;
    }
    check_synapses(&simulation)?;
    Ok(wall / seconds)
}

/// Large static networks must be compact, and trace STDP must spread the weights as it does in
/// GeNN: to 0.0985 ± 0.0071 mV after 11 s, as a random walk would.
fn check_synapses(simulation: &Simulation) -> Result<()> {
    let Summary { bytes, synapses, .. } = simulation.summary();
    let Some(plastic) = simulation.description().projections.iter().find(|projection| !projection.locked)
    else {
        return check(synapses < 100_000_000 || bytes <= 10 * synapses, || format!("it takes {bytes} bytes"));
    };
    let weights = simulation.synapse_values(&plastic.name, "weight")?.to_f64();
    let mean = weights.iter().sum::<f64>() / weights.len() as f64;
    let sd =
        (weights.iter().map(|weight| (weight - mean).powi(2)).sum::<f64>() / weights.len() as f64).sqrt();
    let expected = 0.0071 * (simulation.steps() as f64 / (11 * STEPS_PER_SECOND) as f64).sqrt();
    let right = (mean - 0.0985).abs() < 0.002 && (0.7..1.5).contains(&(sd / expected));
    check(right, || format!("the weights are {mean:.4} ± {sd:.4} mV"))
}

/// Milliseconds for each training image and each test image, rate coding and recording included.
fn learn_digits(device: &Device) -> Result<[f64; 2]> {
    const IMAGES: [usize; 2] = [4000, 1000];
    let (pixels, labels) = mnist::generated(IMAGES[0] + IMAGES[1], 1);
    let network = mnist::network(pixels, &labels[..IMAGES[0]], Semantics::Knp, 1);
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..6 {
        let mut simulation = Simulation::new(network.clone(), device)?;
        for (times, images) in times.iter_mut().zip(IMAGES) {
            let start = Instant::now();
            simulation.run(images as u64 * mnist::STEPS_PER_IMAGE)?;
            times.push(start.elapsed().as_secs_f64() * 1000.0 / images as f64);
        }
        let accuracy = mnist::accuracy(simulation.recording(), IMAGES[0], &labels[IMAGES[0]..])?;
        check(accuracy >= 0.6, || format!("it answers {:.1}% of new images rightly", 100.0 * accuracy))?;
    }
    // The first run warms up.
    Ok(times.map(|mut times| *times[1..].select_nth_unstable_by(2, f64::total_cmp).1))
}

fn build_microcircuit(device: &Device) -> Result<f64> {
    let (seconds, summary) =
        median_seconds(device, || Ok(Simulation::new(benchmarks::microcircuit(1), device)?.summary()))?;
    check(summary.bytes > 8 * 298_000_000, || format!("it takes only {} bytes", summary.bytes))?;
    Ok(seconds)
}

/// 4000 BLIFAT neurons with 320,000 synapses, of which random kicks fire about 40 in a step.
fn blifat(device: &Device, steps_at_once: u64) -> Result<f64> {
    const STEPS: u64 = 2000;
    let (mut network, delays) = (Network::new(1), Distribution::uniform(1.0, 8.0));
    for (name, size) in [("E", 3200), ("I", 800)] {
        network
            .add_population(name, "blifat", size)
            .set("potential_decay", 0.95)
            .set("absolute_refractory_period", 5);
        network.add_poisson_drive(name, 100.0, 1.5);
        network
            .connect("E", name, Connector::FixedProbability(0.02))
            .set("weight", 0.02)
            .set("delay", delays);
        network
            .connect("I", name, Connector::FixedProbability(0.02))
            .set("weight", -0.1)
            .set("delay", delays);
    }
    let mut simulation = Simulation::new(network, device)?;
    let (seconds, recording) = median_seconds(device, || {
        (0..STEPS / steps_at_once).try_for_each(|_| simulation.run(steps_at_once))?;
        Ok(simulation.take_recording())
    })?;
    let spikes = recording.spikes.iter().map(|spikes| spikes.total()).sum::<u64>() / STEPS;
    check((35..=50).contains(&spikes), || format!("{spikes} spikes a step"))?;
    Ok(seconds * 1e6 / STEPS as f64)
}
