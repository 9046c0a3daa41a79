//! Layers that draw their own spikes, and whole networks. Figures are in milliseconds.

use quadriga_common::Progress;
use quadriga_device::Device;
use quadriga_sbs::{
    Architecture, Backward, Classifier, Dataset, Draw, Dynamics, Engine, Inference, Layer, Network, Rule,
    Settings, Stage, Tensor, TensorMut, Trainer,
};

use super::{Resident, check_population, random};
use crate::Result;
use crate::bench::{check, median_seconds};

/// Checks the `h` of image number `index`, whose input is `[C, side, side]`, against its spikes.
fn check_image(
    layer: &Layer,
    weights: &[f32],
    (input, side): (&[f32], usize),
    index: usize,
    h: &[f32],
) -> Result<()> {
    let (shape, draw) =
        ([1, layer.channels, side, side], Draw { first_image: index as u32, ..Draw::default() });
    let [_, _, rows, columns] = layer.output_shape(shape)?;
    let slots = if let Dynamics::Spiking(spiking) = layer.dynamics { spiking.spikes } else { 0 };
    let mut spikes = vec![0; slots * rows * columns];
    let tensor = TensorMut::host(&mut spikes, &[1, slots, rows, columns]);
    Engine::new(&Device::Cpu)?.draw_spikes(layer, &Tensor::host(input, &shape), draw, tensor)?;
    let train = spikes.iter().step_by(rows * columns).zip(1..);
    let steps = train.map(|(&s, t)| (s as usize, 1.0 / f64::from(t).sqrt()));
    check_population(h.iter().copied().step_by(rows * columns), weights, 0.0, steps)
}

/// A layer's tensors on the device, after a forward pass.
struct Prepared {
    engine: Engine,
    weights: Resident<f32>,
    input: Resident<f32>,
    h: Resident<f32>,
    forward_seconds: f64,
}

impl Prepared {
    fn new(device: &Device, layer: &Layer, images: usize, side: usize) -> Result<Self> {
        let (shape, values) = ([images, layer.channels, side, side], layer.random_weights([0.0, 1.0], 1, 0)?);
        let input = Resident::new(device, &random(4, shape.iter().product()), &shape)?;
        let weights = Resident::new(device, &values, &layer.weights_shape())?;
        let (mut engine, mut h) =
            (Engine::new(device)?, Resident::zeros(device, &layer.output_shape(shape)?)?);
        let (forward_seconds, ()) = median_seconds(device, || {
            Ok(engine.forward(layer, &input.tensor(), &weights.tensor(), Draw::default(), h.tensor_mut())?)
        })?;
        check_image(layer, &values, (&input.entry(images - 1)?, side), images - 1, &h.entry(images - 1)?)?;
        Ok(Self { engine, weights, input, h, forward_seconds })
    }
}

pub fn forward(device: &Device, layer: &Layer, images: usize, side: usize) -> Result<f64> {
    Ok(1e3 * Prepared::new(device, layer, images, side)?.forward_seconds)
}

/// With a gradient of 1 for every neuron, an input's is the number of patches that hold it.
pub fn backward(device: &Device, layer: &Layer, images: usize, side: usize) -> Result<f64> {
    let Prepared { mut engine, weights, input, h, .. } = Prepared::new(device, layer, images, side)?;
    let ones = Resident::new(device, &vec![1.0; 1 << 16], &h.shape)?;
    let (input, weights) = (input.tensor(), weights.tensor());
    let (mut grad_input, mut grad_weights) =
        (Resident::zeros(device, input.shape())?, Resident::zeros(device, weights.shape())?);
    let pass = Backward { input, weights, h: h.tensor(), grad_h: ones.tensor(), rule: Rule::Backprop };
    let (seconds, ()) = median_seconds(device, || {
        Ok(engine.backward(layer, &pass, Some(grad_input.tensor_mut()), Some(grad_weights.tensor_mut()))?)
    })?;
    let sum: f64 = grad_input.entry(images - 1)?.into_iter().map(f64::from).sum();
    let expected = (layer.weights_shape()[0] * h.shape[2] * h.shape[3]) as f64;
    check((sum / expected - 1.0).abs() < 1e-4, || {
        format!("the input's gradient sums to {sum}, not {expected}")
    })?;
    Ok(1e3 * seconds)
}

pub fn infer(device: &Device) -> Result<f64> {
    let images = Dataset::patterns(10_000, 28, 10, 1).images;
    let network = Network::random_in(Architecture::mnist(), [0.0, 1.0], 1)?;
    let (resident, mut classifier) =
        (Resident::new(device, images.values(), &images.shape())?, Classifier::new(device, &network)?);
    let (seconds, predictions) = median_seconds(device, || {
        Ok(classifier.classify(&resident.tensor(), Inference::default(), Progress::NONE)?)
    })?;

    // The last image by itself takes other kernels, and must get the same scores.
    let (last, alone) = (resident.entry(9999)?, Inference { first_image: 9999, ..Inference::default() });
    let image = Tensor::host(&last, &[1, 1, 28, 28]);
    let scores = classifier.classify(&image, alone, Progress::NONE)?.scores;
    check(predictions.scores.ends_with(&scores), || "an image's scores depend on its batch".to_owned())?;
    let sums_to_one = |scores: &[f32]| (scores.iter().sum::<f32>() - 1.0).abs() < 1e-4;
    check(predictions.scores.chunks(10).all(sums_to_one), || "scores do not sum to 1".to_owned())?;
    if let (first @ Stage::Layer(layer, _), weights) =
        (network.architecture().stages[0], &network.weights()[0])
    {
        let first = Network::new(Architecture { crop: 0, stages: vec![first] }, |_, _| Ok(weights.clone()))?;
        let h = Classifier::new(device, &first)?.classify(&image, alone, Progress::NONE)?.scores;
        check_image(&layer, weights, (&last, 28), 9999, &h)?;
    }
    Ok(1e3 * seconds)
}

pub fn train(device: &Device) -> Result<f64> {
    let (data, network) = (Dataset::patterns(60_000, 28, 10, 1), Network::random(Architecture::mnist(), 1)?);
    let mut trainer = Trainer::new(device, &network, &data, None, Settings::default())?;
    let (seconds, last) = median_seconds(device, || Ok(trainer.epoch(Progress::NONE)?))?;
    check(last.train_accuracy > 0.8, || {
        format!("the accuracy is {} after epoch {}", last.train_accuracy, last.number)
    })?;
    Ok(1e3 * seconds)
}
