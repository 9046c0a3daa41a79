//! Trains a small network on generated patterns, then classifies new ones with fewer and fewer spikes.
//!
//! `cargo run --release -p quadriga-sbs --example patterns`

use quadriga_sbs::{
    Architecture, Classifier, Dataset, DeviceChoice, Inference, Layer, Network, Progress, Result, Settings,
    Stage, Trainer, Window,
};

fn main() -> Result<()> {
    let device = DeviceChoice::Auto.open()?;
    let (train, test) = (Dataset::patterns(2000, 12, 6, 1), Dataset::patterns(500, 12, 6, 2));
    let stages = vec![
        Stage::learning(Layer::spiking(1, 16, 5, 400)),
        Stage::AveragePooling(Window::square(2, 2)),
        Stage::learning(Layer::spiking(16, 32, 3, 400)),
        Stage::learning(Layer::spiking(32, 6, 1, 400)),
    ];
    let network = Network::random(Architecture { crop: 1, stages }, 1)?;
    let settings =
        Settings { batch_size: 40, batches_per_update: 1, learning_rate: 0.1, ..Settings::default() };

    let mut trainer = Trainer::new(&device, &network, &train, None, settings)?;
    for _ in 0..5 {
        let epoch = trainer.epoch(Progress::NONE)?;
        println!("epoch {} on {device}: loss {:.3}", epoch.number, epoch.loss);
    }
    let mut classifier = Classifier::new(&device, &trainer.network()?)?;
    for spikes in [400, 100, 25] {
        let inference = Inference { spikes: Some(spikes), ..Inference::default() };
        let predictions = classifier.classify(&test.images.tensor(), inference, Progress::NONE)?;
        println!("{spikes} spikes: {:.1}% right", 100.0 * predictions.accuracy(&test.labels)?);
    }
    Ok(())
}
