//! The Rust side of `overhead.py`: for each name on standard input, prints the seconds that its call takes.

use std::collections::HashMap;
use std::hint::black_box;
use std::time::Instant;

use quadriga_coalescence as co;
use quadriga_device::{Device, DeviceChoice};
use quadriga_sbs::{Draw, Layer, Tensor, TensorMut};
use quadriga_snn::{Network, Simulation, benchmarks};
use quadriga_spectrometer::{Config, Layout, Spectrometer};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
type Call = Box<dyn FnMut() -> Result<()>>;

fn snn(device: &Device, is_large: bool) -> Result<Call> {
    let mut small = Network::new(0);
    small.add_population("a", "lif_delta", 100);
    let (network, steps) = if is_large { (benchmarks::cuba(0), 2000) } else { (small, 1) };
    let mut simulation = Simulation::new(network, device)?;
    Ok(Box::new(move || Ok(simulation.run(steps)?)))
}

fn sbs(device: &Device, is_large: bool) -> Result<Call> {
    let (shape, spikes) = if is_large { ([24, 1, 24, 24], 1600) } else { ([1, 1, 5, 5], 10) };
    let (layer, mut engine) = (Layer::spiking(1, 32, 5, spikes), quadriga_sbs::Engine::new(device)?);
    let (input, weights) = (vec![1.0; shape.iter().product()], layer.random_weights([1.0, 1.1], 0, 0)?);
    let output = layer.output_shape(shape)?;
    let Device::Gpu(gpu) = device else {
        return Ok(Box::new(move || {
            let (input, weights) = (Tensor::host(&input, &shape), Tensor::host(&weights, &[25, 32]));
            let mut h = vec![0.0; output.iter().product()];
            Ok(engine.forward(&layer, &input, &weights, Draw::default(), TensorMut::host(&mut h, &output))?)
        }));
    };
    let (input, weights) = (gpu.stream()?.upload(&input)?, gpu.stream()?.upload(&weights)?);
    let mut h = gpu.alloc(output.iter().product())?;
    Ok(Box::new(move || {
        let (input, weights) = (Tensor::device(&input, &shape), Tensor::device(&weights, &[25, 32]));
        Ok(engine.forward(&layer, &input, &weights, Draw::default(), TensorMut::device(&mut h, &output))?)
    }))
}

fn spectrometer(device: &Device, is_large: bool) -> Result<Call> {
    let samples = vec![1; if is_large { 1 << 26 } else { 1 << 12 }];
    let config = Config::new(Layout::Real, 1024, samples.len() as u64 / 1024);
    let mut spectrometer = Spectrometer::new(config, device)?;
    let Device::Gpu(gpu) = device else {
        return Ok(Box::new(move || {
            Ok(spectrometer.push(&samples, &mut |record| {
                black_box(record.spectra.to_vec());
                Ok(())
            })?)
        }));
    };
    let (samples, mut record) = (gpu.stream()?.upload(&samples)?, gpu.alloc(config.record_len())?);
    Ok(Box::new(move || Ok(spectrometer.push_resident(samples.view(), record.view_mut()).map(drop)?)))
}

fn coalescence(device: &Device, is_large: bool) -> Result<Call> {
    let sample =
        co::Region::Circle { centre: co::Location::centre(), radius: if is_large { 100 } else { 3 } };
    let scenario = co::Scenario::AlmostInfinite { sample, dispersal: co::Kernel::Normal { sigma: 2.0 } };
    let (model, mut engine) = (co::Model::new(scenario, &co::Sampling::ALL)?, co::Engine::new(device)?);
    let parameters = co::Parameters::new(if is_large { 0.01 } else { 0.5 }, 0);
    Ok(Box::new(move || Ok(engine.run(&model, &parameters, &co::Options::default()).map(drop)?)))
}

fn main() -> Result<()> {
    let device = std::env::args().nth(1).ok_or("name a device")?.parse::<DeviceChoice>()?.open()?;
    let mut calls = HashMap::new();
    for line in std::io::stdin().lines() {
        let line = line?;
        let [engine, size, repeats] = line.split(' ').collect::<Vec<_>>()[..] else {
            return Err("expected ENGINE SIZE REPEATS".into());
        };
        if !calls.contains_key(&line) {
            let prepare = match engine {
                "snn" => snn,
                "sbs" => sbs,
                "spectrometer" => spectrometer,
                _ => coalescence,
            };
            calls.insert(line.clone(), prepare(&device, size == "large")?);
        }
        let (call, repeats) = (calls.get_mut(&line).ok_or("no call")?, repeats.parse()?);
        // The first call of a turn waits for the GPU to switch processes, so neither side times it.
        call()?;
        let start = Instant::now();
        (0..repeats).try_for_each(|_: u32| call())?;
        println!("{}", start.elapsed().as_secs_f64() / f64::from(repeats));
    }
    Ok(())
}
