//! Training.

use std::ops::ControlFlow;

use quadriga_device::{Device, test_on_devices};
use quadriga_sbs::*;

use crate::oracle::{self, Map};
use crate::support::*;

test_on_devices!(
    small_updates_match_the_model,
    a_resumed_run_equals_an_unbroken_one,
    merged_batches_equal_single_ones
);

const SLOTS: usize = 12;

/// Spikes and their shape.
type Trains = (Vec<i64>, [usize; 4]);

/// The model of a network in training.
struct Model {
    stages: Vec<Stage>,
    settings: Settings,
    weights: Vec<Vec<f64>>,
    moments: Vec<Vec<[f64; 2]>>,
    scales: Vec<f64>,
    updates: i32,
}

impl Model {
    /// Each stage's input and then the scores; and the random spikes that were used.
    fn forward(&self, images: Map, random: &mut Random) -> (Vec<Map>, Vec<Trains>) {
        let (mut maps, mut all_spikes) = (vec![images], Vec::new());
        for (stage, weights) in self.stages.iter().zip(&self.weights) {
            let (input, mut spikes) = (maps.last().unwrap(), Default::default());
            maps.push(match stage {
                Stage::OnOff => oracle::on_off(input),
                Stage::AveragePooling(window) => oracle::pool(window, input, false).0,
                Stage::MaxPooling(window) => oracle::pool(window, input, true).0,
                Stage::Layer(layer, _) => match (layer.dynamics, oracle::unfold(&layer.window, input, 0.0)) {
                    (Dynamics::Nnmf { rounds, epsilon }, patches) => {
                        oracle::nnmf(&patches, weights, rounds, epsilon.into())
                    }
                    (Dynamics::Spiking(spiking), Map { shape: [images, inputs, rows, columns], .. }) => {
                        let shape = [images, SLOTS, rows, columns];
                        spikes = (random.integers(shape.iter().product(), 0..inputs as i64), shape);
                        oracle::Update::of_layer(&spiking, weights, layer.neurons).run(&spikes.0, shape)
                    }
                },
            });
            all_spikes.push(spikes);
        }
        (maps, all_spikes)
    }

    /// The mean loss and its gradient.
    fn loss(&self, scores: &Map, labels: &[u32]) -> (f64, Map) {
        let (count, mut loss) = (labels.len() as f64, 0.0);
        let gradient = scores.with_columns(scores.shape[1], |site| {
            let h = scores.column(site);
            let all_odds: f64 = h.iter().map(|h| h.exp()).sum();
            let of_class = |(class, h): (usize, &f64)| {
                let y = f64::from(labels[site.0] as usize == class);
                let Loss::Mixed { squared, divergence } = self.settings.loss else {
                    loss += y * (all_odds.ln() - h);
                    return (h.exp() / all_odds - y) / count;
                };
                let (a, b) = (f64::from(squared), f64::from(divergence));
                loss += (a * (h - y).powi(2) - b * y * h.ln()) / (a + b);
                (2.0 * a * (h - y) - b * y / h) / (a + b)
            };
            h.iter().enumerate().map(of_class).collect()
        });
        (loss / count, gradient)
    }

    fn backward(&mut self, maps: &[Map], mut delta: Map, labels: &[u32]) {
        self.updates += 1;
        for (number, stage) in self.stages.clone().iter().enumerate().rev() {
            let (input, output) = (&maps[number], &maps[number + 1]);
            delta = match stage {
                Stage::OnOff => input.with_columns(input.shape[1], |site| {
                    let (x, d) = (input.column(site), delta.column(site));
                    (0..x.len()).map(|c| if x[c] > 0.5 { d[c] } else { -d[x.len() + c] }).collect()
                }),
                Stage::AveragePooling(window) | Stage::MaxPooling(window) => {
                    let shares = oracle::pool(window, input, matches!(stage, Stage::MaxPooling(_))).1;
                    let spread = shares.with_columns(shares.shape[1], |site| {
                        let d = delta.column(site);
                        shares
                            .column(site)
                            .iter()
                            .enumerate()
                            .map(|(s, share)| share * d[s / window.taps()])
                            .collect()
                    });
                    oracle::fold(window, &spread, input.shape)
                }
                Stage::Layer(layer, learning) => {
                    if self.settings.scale_gradients {
                        if self.updates <= 2 {
                            self.scales[number] =
                                delta.values.iter().fold(self.scales[number], |most, d| most.max(d.abs()));
                        }
                        delta.values.iter_mut().for_each(|d| *d /= self.scales[number]);
                    }
                    let rule = match learning {
                        Learning::Local => {
                            oracle::Rule::Local((number + 1 == self.stages.len()).then_some(labels))
                        }
                        _ => oracle::Rule::Backprop,
                    };
                    let patches = oracle::unfold(&layer.window, input, 0.0);
                    let (of_patches, of_weights) =
                        oracle::backward(&patches, &self.weights[number], output, &delta, rule);
                    if matches!(learning, Learning::Backprop | Learning::Local) {
                        self.adam(number, layer, &of_weights, output.sites().len() as f64);
                    }
                    oracle::fold(&layer.window, &of_patches, input.shape)
                }
            };
        }
    }

    fn adam(&mut self, number: usize, layer: &Layer, gradient: &[f64], populations: f64) {
        let (weights, n) = (&mut self.weights[number], self.updates);
        for ((weight, [m, v]), gradient) in weights.iter_mut().zip(&mut self.moments[number]).zip(gradient) {
            let g = gradient / populations;
            (*m, *v) = (0.9 * *m + 0.1 * g, 0.999 * *v + 0.001 * g * g);
            let z = *m / (1.0 - 0.9_f64.powi(n)) / ((*v / (1.0 - 0.999_f64.powi(n))).sqrt() + 1e-8);
            *weight *= 1.0 - 0.5 * (self.settings.learning_rate * z).tanh();
        }
        for floor in [f64::from(self.settings.weight_threshold) / layer.channels as f64, 0.0] {
            for i in 0..layer.neurons {
                let sum: f64 = weights.iter().skip(i).step_by(layer.neurons).sum();
                weights
                    .iter_mut()
                    .skip(i)
                    .step_by(layer.neurons)
                    .for_each(|weight| *weight = floor.max(*weight / sum));
            }
        }
    }
}

fn small_updates_match_the_model(device: &Device) {
    let spiking = |channels, neurons, kernel, learning| {
        Stage::Layer(Layer::spiking(channels, neurons, kernel, SLOTS), learning)
    };
    let nnmf = Layer { dynamics: Dynamics::Nnmf { rounds: 3, epsilon: 1.0 }, ..Layer::spiking(4, 5, 2, 0) };
    let overlapping = Window { padding: [1, 1], ..Window::square(3, 2) };
    let networks = [
        vec![
            spiking(1, 2, 3, Learning::Backprop),
            Stage::OnOff,
            Stage::MaxPooling(overlapping),
            Stage::learning(nnmf),
            spiking(5, 3, 2, Learning::Backprop),
        ],
        vec![
            spiking(1, 4, 3, Learning::Backprop),
            spiking(4, 4, 2, Learning::Pooling),
            spiking(4, 5, 2, Learning::Local),
            Stage::AveragePooling(overlapping),
            spiking(5, 6, 2, Learning::Frozen),
            spiking(6, 3, 1, Learning::Local),
        ],
    ];
    let mixed = Loss::Mixed { squared: 0.3, divergence: 0.9 };
    for (stages, loss, scale_gradients) in
        [(0, Loss::CrossEntropy, false), (0, mixed, true), (1, Loss::CrossEntropy, true)]
    {
        let (stages, data, mut random) =
            (networks[stages].clone(), Dataset::patterns(12, 8, 3, 1), Random::new(1));
        let network =
            Network::random_in(Architecture { crop: 0, stages: stages.clone() }, [0.1, 1.0], 1).unwrap();
        let settings = Settings {
            batch_size: 4,
            batches_per_update: 1,
            learning_rate: 0.2,
            weight_threshold: 0.06,
            loss,
            scale_gradients,
            augmentation: None,
            ..Settings::default()
        };
        let mut trainer = Trainer::new(device, &network, &data, None, settings).unwrap();
        let weights: Vec<_> = network.weights().iter().map(|weights| wide(weights)).collect();
        let moments = weights.iter().map(|weights| vec![[0.0; 2]; weights.len()]).collect();
        let mut model =
            Model { scales: vec![0.0; stages.len()], stages, settings, weights, moments, updates: 0 };
        for batch in [0..4, 4..8, 8..12] {
            let images = Map::new([4, 1, 8, 8], &data.images.values()[64 * batch.start..64 * batch.end]);
            let ((maps, spikes), labels) = (model.forward(images, &mut random), &data.labels[batch.clone()]);
            let (loss, delta) = model.loss(maps.last().unwrap(), labels);
            model.backward(&maps, delta, labels);

            let given: Vec<_> =
                spikes.iter().map(|(spikes, shape)| Some(Spikes::I64(Tensor::host(spikes, shape)))).collect();
            assert_h(&[trainer.batch(batch, &given).unwrap() as f32], &[loss]);
            assert_within(&trainer.gradient_scales().unwrap(), &model.scales, |scale| 1e-4 * scale);
            for (ours, expected) in trainer.network().unwrap().weights().iter().zip(&model.weights) {
                assert_within(ours, expected, |weight| 1e-4 * weight);
            }
        }
    }
}

fn two_layers() -> Network {
    let stages = [Layer::spiking(1, 6, 5, 20), Layer::spiking(6, 3, 2, 20)].map(Stage::learning);
    Network::random(Architecture { crop: 1, stages: stages.into() }, 1).unwrap()
}

fn a_resumed_run_equals_an_unbroken_one(device: &Device) {
    let (data, folder) = (Dataset::patterns(19, 8, 3, 1), tempfile::tempdir().unwrap());
    let settings = Settings {
        batch_size: 3,
        batches_per_update: 2,
        plateau: Some(Plateau { factor: 0.9, patience: 1, each_update: true, ..Plateau::default() }),
        augmentation: Some(Augmentation::FULL),
        ..Settings::default()
    };
    let trainer = |data, settings| Trainer::new(device, &two_layers(), data, Some(data), settings).unwrap();
    let (mut unbroken, mut resumed, path) =
        (trainer(&data, settings), trainer(&data, settings), folder.path().join("c.npz"));
    unbroken.epoch(Progress::NONE).unwrap();
    unbroken.save(&path).unwrap();

    // An epoch that is cut short leaves nothing behind.
    let cancel = |update: quadriga_common::Update| {
        if update.stage == "images" { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    assert!(matches!(resumed.epoch(Progress::new(&cancel)), Err(Error::Cancelled(_))));
    assert_refused(resumed.save(&path), &["stopped within an epoch"]);
    resumed.resume(&path).unwrap();
    for _ in 0..2 {
        assert_eq!(unbroken.epoch(Progress::NONE).unwrap(), resumed.epoch(Progress::NONE).unwrap());
    }
    assert_eq!(unbroken.history(), resumed.history());
    assert_eq!(unbroken.network().unwrap(), resumed.network().unwrap());
    assert!(resumed.history()[2].learning_rate < settings.learning_rate);

    assert_refused(trainer(&data, Settings { seed: 9, ..settings }).resume(&path), &["c.npz", "seed = 0"]);
    assert_refused(trainer(&data, Settings { batch_size: 2, ..settings }).resume(&path), &["batch_size = 3"]);
    assert_refused(
        trainer(&Dataset::patterns(19, 8, 3, 2), settings).resume(&path),
        &["another training set"],
    );
}

/// An epoch that is one update has the same images, in whatever order and however they are grouped.
fn merged_batches_equal_single_ones(device: &Device) {
    let data = Dataset::patterns(14, 8, 3, 1);
    let settings = Settings {
        batch_size: 4,
        batches_per_update: 4,
        loss: Loss::Mixed { squared: 1.0, divergence: 1.0 },
        scale_gradients: false,
        ..Settings::default()
    };
    let mut merged = Trainer::new(device, &two_layers(), &data, None, settings).unwrap();
    let loss = merged.epoch(Progress::NONE).unwrap().loss;
    let mut single = Trainer::new(
        device,
        &two_layers(),
        &data,
        None,
        Settings { batch_size: 2, batches_per_update: 7, ..settings },
    )
    .unwrap();
    let losses: f64 = (0..7).map(|batch| single.batch(2 * batch..2 * batch + 2, &[]).unwrap()).sum();
    assert_h(&[loss as f32], &[losses / 7.0]);
    for (merged, single) in
        merged.network().unwrap().weights().iter().zip(single.network().unwrap().weights())
    {
        assert_h(merged, &wide(single));
    }
}

#[test]
fn both_kinds_of_layer_learn_patterns() {
    let (train, test) = (Dataset::patterns(400, 8, 3, 1), Dataset::patterns(100, 8, 3, 2));
    for dynamics in [Dynamics::Spiking(Spiking::new(100)), Dynamics::Nnmf { rounds: 10, epsilon: 0.0 }] {
        let stages = [Layer::spiking(1, 12, 8, 0), Layer::spiking(12, 3, 1, 0)]
            .map(|layer| Stage::learning(Layer { dynamics, ..layer }));
        let network = Network::random(Architecture { crop: 0, stages: stages.into() }, 1).unwrap();
        let settings =
            Settings { batch_size: 10, batches_per_update: 2, learning_rate: 0.3, ..Settings::default() };
        let mut trainer = Trainer::new(&Device::Cpu, &network, &train, Some(&test), settings).unwrap();
        let epochs = [(); 3].map(|()| trainer.epoch(Progress::NONE).unwrap());
        assert!(epochs[2].loss < epochs[0].loss && epochs[2].test_accuracy > Some(0.9), "{epochs:?}");
    }
}

/// With a rate too small to learn at, the losses are noise, and that of a last update is other noise.
#[test]
fn the_plateau_rule_watches_the_epoch_or_its_last_update() {
    let data = Dataset::patterns(12, 8, 3, 1);
    let falls = |last_update_only| {
        let plateau = Some(Plateau { factor: 0.5, patience: 0, last_update_only, ..Plateau::default() });
        let settings = Settings {
            batch_size: 2,
            batches_per_update: 1,
            learning_rate: 1e-6,
            plateau,
            ..Settings::default()
        };
        let mut trainer = Trainer::new(&Device::Cpu, &two_layers(), &data, None, settings).unwrap();
        let epochs = [(); 12].map(|()| trainer.epoch(Progress::NONE).unwrap());
        let falls: Vec<bool> =
            epochs.windows(2).map(|pair| pair[1].learning_rate < pair[0].learning_rate).collect();
        (falls, epochs.map(|epoch| epoch.loss))
    };
    let ((by_epoch, losses), mut best) = (falls(false), f64::MAX);
    for (&fell, loss) in by_epoch.iter().zip(losses) {
        assert_eq!(fell, loss >= best * (1.0 - 1e-4));
        best = if fell { best } else { loss };
    }
    assert_ne!(falls(true).0, by_epoch);
}
