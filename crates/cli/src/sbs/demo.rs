//! The demo: a small network learns generated patterns.

use quadriga_common::Progress;
use quadriga_device::Device;
use quadriga_sbs::{
    Architecture, Classifier, Dataset, Inference, Layer, Network, Settings, Stage, Trainer, Window,
};

use super::figures;
use crate::Result;
use crate::demo::Exhibit;
use crate::plot::Figure;

const SIDE: usize = 12;
const CLASSES: usize = 6;
const SPIKES: usize = 320;
const EPOCHS: usize = 8;

pub fn demo(device: &Device) -> Result<Exhibit> {
    let (train, test) = (Dataset::patterns(600, SIDE, CLASSES, 1), Dataset::patterns(300, SIDE, CLASSES, 2));
    let layer =
        |channels, neurons, kernel| Stage::learning(Layer::spiking(channels, neurons, kernel, SPIKES));
    let stages = [
        layer(1, 16, 5),
        Stage::AveragePooling(Window::square(2, 2)),
        layer(16, 32, 3),
        layer(32, CLASSES, 1),
    ];
    let network = Network::random(Architecture { crop: 1, stages: stages.into() }, 1)?;
    let settings =
        Settings { batch_size: 30, batches_per_update: 1, learning_rate: 0.15, ..Settings::default() };
    let mut trainer = Trainer::new(device, &network, &train, Some(&test), settings)?;
    for _ in 0..EPOCHS {
        trainer.epoch(Progress::NONE)?;
    }

    let (mut classifier, inference) = (Classifier::new(device, &trainer.network()?)?, Inference::default());
    let predictions = classifier.classify(&test.images.tensor(), inference, Progress::NONE)?;
    let accuracy = predictions.accuracy(&test.labels)?;
    let data = (&test.images, &test.labels[..]);
    let mut curve = figures::accuracy_with_fewer(&mut classifier, data, inference, SPIKES, Progress::NONE)?;
    curve.push((SPIKES, accuracy));
    Ok(Exhibit {
        title: "Spike-by-Spike networks",
        description: format!(
            "Three Spike-by-Spike layers learn, from random weights, to tell {CLASSES} noisy figures of {SIDE} by \
             {SIDE} pixels apart. Each population sees only {SPIKES} spikes of its input; with fewer, the accuracy falls."
        ),
        summary: format!(
            "{:.1}% of {} test images right after {EPOCHS} epochs",
            100.0 * accuracy,
            test.labels.len()
        ),
        figure: Figure::default()
            .row(280, figures::training(trainer.history()))
            .row(320, [figures::confusion(&predictions, &test.labels)?, figures::accuracy_by_spikes(&curve)]),
    })
}
