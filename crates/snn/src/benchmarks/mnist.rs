//! KNP's MNIST network: ten columns of neurons that compete, taught by dopamine and forcing.

use simt::rng::{philox, uniform};

use crate::Connector::{Aligned, AllToAll};
use crate::OutputType::{Blocking, Dopamine};
use crate::network::Images;
use crate::{HandlerKind, Network, Recording, Result, Rule, Semantics};

/// The pixels in an image.
pub const PIXELS: usize = 28 * 28;
/// The steps that an image takes.
pub const STEPS_PER_IMAGE: u64 = 15;
const LABEL_STEP: usize = 11;

/// The network, which learns from as many of the images as there are `labels`, and is then tested
/// on the rest. Pixels go from 0 to 255. Running its `steps` does both.
pub fn network(pixels: Vec<f32>, labels: &[u8], semantics: Semantics, seed: u64) -> Network {
    let mut network = Network::new(seed);
    network.semantics = semantics;
    network.steps = (pixels.len() / PIXELS) as u64 * STEPS_PER_IMAGE;
    network.stop_learning_at = Some(labels.len() as u64 * STEPS_PER_IMAGE);
    network.record.spikes = Some(vec!["out".into()]);

    network.add_input("pixels", PIXELS as u32).images = Some(Images { pixels, ..Images::default() });
    let lessons = &mut network.add_input("label", 10).spikes;
    lessons.resize(labels.len() * STEPS_PER_IMAGE as usize, Vec::new());
    for (steps, &label) in lessons.chunks_mut(STEPS_PER_IMAGE as usize).zip(labels) {
        steps[LABEL_STEP].push(label.into());
    }

    for (name, size) in [("columns", 200), ("out", 10), ("gate", 10)] {
        network.add_population(name, "resource_blifat", size).set("activation_threshold", 8.571);
    }
    network.populations[0]
        .set("potential_decay", 2.0 / 3.0)
        .set("min_potential", 0.0)
        .set("d_h", -0.177)
        .set("isi_max", 10)
        .set("dopamine_plasticity_time", 10)
        .set("synapse_sum_threshold_coefficient", 0.218)
        .set("stability_change_parameter", 0.05)
        .set("resource_drain_coefficient", 27);
    let borders = (1..10).map(|column| 20 * column).collect();
    network.add_handler("winners", HandlerKind::KWtaPerGroup { k: 1, borders }, &["columns"]);

    network
        .connect("pixels", "columns", AllToAll)
        .learn(Rule::Resource)
        .set("w_min", -0.253)
        .set("w_max", 0.0924)
        .set("synaptic_resource", 0.9457)
        .set("dopamine_plasticity_period", 10);
    network
        .connect("label", "columns", Aligned)
        .set("weight", 0.18)
        .set("delay", 3)
        .set("output_type", Dopamine);
    network.connect("winners", "out", Aligned).set("weight", 10.0);
    network.connect("out", "gate", Aligned).set("weight", -10.0).set("output_type", Blocking);
    network.connect("label", "gate", Aligned).set("weight", 10.0);
    network.connect("gate", "columns", Aligned).set("weight", 10.0);
    network.connect("label", "columns", Aligned).set("weight", -30.0).set("delay", 4);
    network
}

/// The answer to image number `image`: the output that spiked most, the lowest if several did.
pub fn answer(recording: &Recording, image: usize) -> Result<Option<u8>> {
    let first = image as u64 * STEPS_PER_IMAGE;
    let counts = recording.spikes("out")?.counts_during(first..first + STEPS_PER_IMAGE);
    let best = (0..10).zip(counts).rev().max_by_key(|&(_, count)| count);
    Ok(best.filter(|&(_, count)| count > 0).map(|(class, _)| class))
}

/// The fraction of right answers to the images from number `first` on. Silence is wrong.
pub fn accuracy(recording: &Recording, first: usize, labels: &[u8]) -> Result<f64> {
    let right =
        (first..).zip(labels).map(|(image, &label)| Ok(u32::from(answer(recording, image)? == Some(label))));
    Ok(f64::from(right.sum::<Result<u32>>()?) / labels.len() as f64)
}

/// Images in ten classes, and their labels. A class is four strokes, whose ends each image moves
/// by up to a pixel and a half; the ink is scaled to MNIST's mean intensity of 0.13.
pub fn generated(count: usize, seed: u64) -> (Vec<f32>, Vec<u8>) {
    let (mut pixels, mut labels) = (Vec::with_capacity(count * PIXELS), Vec::new());
    for image in 0..count as u32 {
        let label = philox(seed, [image, 0, 0, 0])[0] % 10;
        let strokes = [0, 1, 2, 3].map(|stroke| {
            let (shape, jitter) = (philox(seed, [label, stroke, 1, 0]), philox(seed, [image, stroke, 2, 0]));
            [0, 1, 2, 3].map(|i| 2.5 + 20.0 * uniform(shape[i]) + 3.0 * uniform(jitter[i]))
        });
        let distances: Vec<f32> = (0..PIXELS)
            .map(|pixel| {
                strokes.iter().map(move |&ends| distance((pixel % 28) as f32, (pixel / 28) as f32, ends))
            })
            .map(|distances| distances.fold(f32::MAX, f32::min))
            .collect();
        let ink = |width: f32| distances.iter().map(move |distance| (width - distance).clamp(0.0, 1.0));
        let (mut thin, mut thick) = (0.0, 8.0);
        for _ in 0..10 {
            let width = (thin + thick) / 2.0;
            (thin, thick) =
                if ink(width).sum::<f32>() < 0.13 * PIXELS as f32 { (width, thick) } else { (thin, width) };
        }
        pixels.extend(ink(thick).map(|ink| (255.0 * ink).round()));
        labels.push(label as u8);
    }
    (pixels, labels)
}

/// From a point to a line segment.
fn distance(x: f32, y: f32, [x0, y0, x1, y1]: [f32; 4]) -> f32 {
    let (dx, dy) = (x1 - x0, y1 - y0);
    let along = (((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy).max(1e-6)).clamp(0.0, 1.0);
    ((x - x0 - along * dx).powi(2) + (y - y0 - along * dy).powi(2)).sqrt()
}
