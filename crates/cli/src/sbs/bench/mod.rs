//! The workloads of `quadriga bench`.

mod network;
mod update;

use quadriga_device::{Buffer, Device};
use quadriga_sbs::{Layer, Tensor, TensorMut};
use simt::Pod;
use simt::rng::{philox, uniform};

use self::update::Shape;
use crate::Result;
use crate::bench::{Workload, check};

pub fn workloads() -> Vec<Workload> {
    let [l0, l2, l4, l5] = [(25, 32, 20), (800, 64, 6), (576, 96, 1), (96, 10, 1)]
        .map(|(inputs, neurons, side)| move |images| Shape::new(images, inputs, neurons, side));
    let timed = [
        ("sbs/L0-24", l0(24)),
        ("sbs/L2-24", l2(24)),
        ("sbs/L0-1024", l0(1024)),
        ("sbs/L2-1024", l2(1024)),
        ("sbs/L4-1024", l4(1024)),
        ("sbs/wideH", Shape::new(1024, 1024, 1024, 1)),
        ("sbs/wideS", Shape::new(256, 16384, 64, 4)),
        ("more/sbs/L4-24", l4(24)),
        ("more/sbs/L5-24", l5(24)),
        ("more/sbs/L5-1024", l5(1024)),
    ];
    let rated = [
        ("H10", Shape::new(512, 25, 10, 20)),
        ("H33", Shape::new(512, 25, 33, 20)),
        ("H100", Shape::new(1024, 800, 100, 6)),
        ("H500", Shape::new(8192, 1024, 500, 1)),
        ("H3000", Shape::new(1024, 1024, 3000, 1)),
        ("cifar-L0", Shape { slots: 4800, ..Shape::new(256, 75, 32, 24) }),
        ("cifar-L2", Shape { slots: 4800, ..Shape::new(1024, 800, 64, 8) }),
        ("cifar-L4", Shape { slots: 4800, ..Shape::new(8192, 1024, 96, 1) }),
        ("L0-eps_xy-forgetting", Shape { eps_xy_and_forgetting: true, ..l0(512) }),
        ("L2-eps_xy-forgetting", Shape { eps_xy_and_forgetting: true, ..l2(1024) }),
    ];
    let layers = [
        ("L0", Layer::spiking(1, 32, 5, 1600), 1024, 24),
        ("L2", Layer::spiking(32, 64, 5, 1600), 1024, 10),
        ("L4", Layer::spiking(64, 96, 3, 1600), 1024, 3),
        ("wideS", Layer::spiking(1024, 64, 4, 1600), 256, 7),
    ];

    let mut all = Vec::new();
    for (name, shape) in timed {
        all.push(Workload::new(name, "ms", move |device| Ok(1e3 * shape.seconds(device)?)));
    }
    all.push(Workload::new("sbs/infer-10k", "ms", network::infer));
    all.push(Workload::new("sbs/train-epoch", "ms", network::train));
    for (name, shape) in rated {
        let rate = move |device: &Device| Ok(1e-9 * shape.updates() / shape.seconds(device)?);
        all.push(Workload::new(format!("more/sbs/rate/{name}"), "Gupdates/s", rate));
    }
    for (name, layer, images, side) in layers {
        let forward = move |device: &Device| network::forward(device, &layer, images, side);
        all.push(Workload::new(format!("more/sbs/forward/{name}"), "ms", forward));
        let backward = move |device: &Device| network::backward(device, &layer, images, side);
        all.push(Workload::new(format!("more/sbs/backward/{name}"), "ms", backward));
    }
    all
}

/// A tensor in the memory of the device that is timed.
struct Resident<T> {
    host: Vec<T>,
    buffer: Option<Buffer<T>>,
    shape: Vec<usize>,
}

impl<T: Pod> Resident<T> {
    /// Repeats `values` until they fill the shape.
    fn new(device: &Device, values: &[T], shape: &[usize]) -> Result<Self> {
        let (len, shape) = (shape.iter().product(), shape.to_vec());
        let Device::Gpu(gpu) = device else {
            let mut host = Vec::with_capacity(len);
            while host.len() < len {
                host.extend_from_slice(&values[..values.len().min(len - host.len())]);
            }
            return Ok(Self { host, buffer: None, shape });
        };
        let (stream, mut buffer) = (gpu.stream()?, gpu.alloc(len)?);
        let first = stream.upload(values)?;
        for start in (0..len).step_by(values.len()) {
            let count = values.len().min(len - start);
            stream.copy(buffer.slice_mut(start..start + count), first.slice(..count))?;
        }
        stream.synchronize()?;
        Ok(Self { host: Vec::new(), buffer: Some(buffer), shape })
    }

    fn zeros(device: &Device, shape: &[usize]) -> Result<Self> {
        Self::new(device, &vec![T::zeroed(); shape.iter().product()], shape)
    }

    fn tensor(&self) -> Tensor<'_, T> {
        match &self.buffer {
            Some(buffer) => Tensor::device(buffer, &self.shape),
            None => Tensor::host(&self.host, &self.shape),
        }
    }

    fn tensor_mut(&mut self) -> TensorMut<'_, T> {
        match &mut self.buffer {
            Some(buffer) => TensorMut::device(buffer, &self.shape),
            None => TensorMut::host(&mut self.host, &self.shape),
        }
    }

    /// Entry `i` of the first axis.
    fn entry(&self, i: usize) -> Result<Vec<T>> {
        let len: usize = self.shape[1..].iter().product();
        Ok(match &self.buffer {
            Some(buffer) => buffer.gpu().stream()?.download(buffer.slice(i * len..(i + 1) * len))?,
            None => self.host[i * len..(i + 1) * len].to_vec(),
        })
    }
}

fn random(seed: u64, len: usize) -> Vec<f32> {
    (0..).flat_map(|i| philox(seed, [i, 0, 0, 0])).map(uniform).take(len).collect()
}

/// Checks one population's `h` against the update's normalised form in f64. Each spike comes with
/// its step size.
fn check_population(
    h: impl Iterator<Item = f32>,
    weights: &[f32],
    forgetting: f64,
    spikes: impl Iterator<Item = (usize, f64)>,
) -> Result<()> {
    let h: Vec<f64> = h.map(f64::from).collect();
    let even = 1.0 / h.len() as f64;
    let mut expected = vec![even; h.len()];
    for (s, eps) in spikes {
        let row = &weights[s * h.len()..][..h.len()];
        let sum: f64 = expected.iter().zip(row).map(|(h, &w)| h * f64::from(w)).sum();
        for (h, &w) in expected.iter_mut().zip(row) {
            *h =
                (*h + eps * (*h * f64::from(w) / sum + forgetting * even)) / (1.0 + eps * (1.0 + forgetting));
        }
    }
    h.iter().zip(expected).try_for_each(|(h, expected)| {
        check((h - expected).abs() <= 1e-7 + 5e-5 * expected, || {
            format!("h is {h} where f64 gives {expected}")
        })
    })
}
