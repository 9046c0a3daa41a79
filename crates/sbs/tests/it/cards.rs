//! Repeats, shared GPUs, small cards and memory that runs out.

use quadriga_device::testing::{assert_from_two_threads, assert_repeats, smaller_cards};
use quadriga_device::{Device, Gpu, Limits, test_on_gpus};
use quadriga_sbs::*;

use crate::support::*;

test_on_gpus!(
    results_repeat_also_beside_another_thread,
    a_t4_and_a_laptop_card_give_the_same_results,
    spikes_larger_than_the_card_go_in_pieces,
    data_sets_larger_than_the_card_stay_on_the_host,
    memory_that_runs_out_is_an_error_and_leaves_the_engine_whole,
);

fn with_memory(gpu: &Gpu, memory_bytes: u64) -> Gpu {
    gpu.with_limits(Limits { memory_bytes, ..*gpu.limits() })
}

/// The shipped network on a real GPU, and a small one with every kind of stage on the emulator.
fn task(gpu: &Gpu) -> (Network, Dataset, Settings) {
    let settings =
        Settings { augmentation: Some(Augmentation::FULL), batches_per_update: 2, ..Settings::default() };
    if !gpu.is_emulated() {
        let network = Network::random_in(Architecture::mnist(), [0.0, 1.0], 1).unwrap();
        return (network, Dataset::patterns(480, 28, 10, 1), settings);
    }
    let whole_layer = Dynamics::Spiking(Spiking { whole_layer: true, ..Spiking::new(20) });
    let stages = vec![
        Stage::OnOff,
        Stage::learning(Layer::spiking(2, 4, 3, 12)),
        Stage::MaxPooling(Window::square(2, 2)),
        Stage::learning(Layer {
            dynamics: Dynamics::Nnmf { rounds: 1, epsilon: 1.0 },
            ..Layer::spiking(4, 4, 1, 0)
        }),
        Stage::learning(Layer { dynamics: whole_layer, ..Layer::spiking(4, 3, 2, 0) }),
    ];
    let network = Network::random_in(Architecture { crop: 1, stages }, [0.0, 1.0], 1).unwrap();
    (network, Dataset::patterns(4, 8, 3, 1), Settings { batch_size: 2, ..settings })
}

fn scores(gpu: &Gpu, network: &Network, images: &Tensor) -> Result<Vec<f32>> {
    let mut classifier = Classifier::new(&Device::Gpu(gpu.clone()), network)?;
    Ok(classifier.classify(images, Inference::default(), Progress::NONE)?.scores)
}

fn trained(gpu: &Gpu, network: &Network, data: &Dataset, settings: Settings) -> Result<(Epoch, Network)> {
    let mut trainer = Trainer::new(&Device::Gpu(gpu.clone()), network, data, Some(data), settings)?;
    Ok((trainer.epoch(Progress::NONE)?, trainer.network()?))
}

/// An update of `[B, T, X, Y]` random spikes, some negative, with S = 25 and H = 10.
fn updated(gpu: &Gpu, shape: [usize; 4], bad: Option<usize>) -> Result<Vec<f32>> {
    let mut random = Random::new(1);
    let (weights, eps_t) = (random.floats(250, 0.01..1.0), random.floats(shape[1], 0.0..0.5));
    let mut spikes = random.integers(shape.iter().product(), -1..25);
    bad.into_iter().for_each(|bad| spikes[bad] = 25);
    let spikes = Spikes::I64(Tensor::host(&spikes, &shape));
    let inputs = Update::new(Tensor::host(&weights, &[25, 10]), spikes, Tensor::host(&eps_t, &shape[1..2]));
    update(&mut Engine::new(&Device::Gpu(gpu.clone()))?, &inputs)
}

fn spikes_shape(gpu: &Gpu) -> [usize; 4] {
    if gpu.is_emulated() { [2, 20, 3, 3] } else { [32, 100, 20, 20] }
}

fn results_repeat_also_beside_another_thread(gpu: &Gpu) {
    let (network, data, settings) = task(gpu);
    let job = || {
        let scores = scores(gpu, &network, &data.images.tensor()).unwrap();
        (
            updated(gpu, spikes_shape(gpu), None).unwrap(),
            scores,
            trained(gpu, &network, &data, settings).unwrap(),
        )
    };
    let expected = job();
    assert_repeats(gpu, &expected, job);
    assert_from_two_threads(gpu, &expected, job);
}

/// The gradient is summed in other parts, so training is compared over one update.
fn a_t4_and_a_laptop_card_give_the_same_results(gpu: &Gpu) {
    let (network, mut data, settings) = task(gpu);
    let inference = |gpu: &Gpu, data: &Dataset| {
        (
            updated(gpu, spikes_shape(gpu), None).unwrap(),
            scores(gpu, &network, &data.images.tensor()).unwrap(),
        )
    };
    let expected = inference(gpu, &data);
    smaller_cards(gpu).iter().for_each(|card| assert_eq!(inference(card, &data), expected));

    data.images.truncate(48);
    data.labels.truncate(48);
    let (epoch, expected) = trained(gpu, &network, &data, settings).unwrap();
    for card in smaller_cards(gpu) {
        let (theirs, network) = trained(&card, &network, &data, settings).unwrap();
        assert_eq!(theirs.loss, epoch.loss);
        // A step moves a weight by 5e-3. Where a gradient all but cancels, Adam magnifies its rounding.
        let pairs: Vec<_> = network.weights().concat().into_iter().zip(expected.weights().concat()).collect();
        let apart =
            pairs.iter().filter(|(weight, expected)| (weight - expected).abs() > 1e-4 * expected).count();
        assert!(apart <= pairs.len() / 1000, "{apart} of {} weights differ", pairs.len());
    }
}

fn spikes_larger_than_the_card_go_in_pieces(gpu: &Gpu) {
    // Whole images fit, and then only stretches of one.
    for (shape, bad) in [([24, 40, 2, 2], "spikes[23, 38, 1, 0]"), ([2, 1000, 2, 2], "spikes[1, 998, 1, 0]")]
    {
        let (card, len) = (with_memory(gpu, 24_000), shape.iter().product::<usize>());
        assert!(8 * len as u64 > card.limits().memory_bytes);
        assert_h(&updated(&card, shape, None).unwrap(), &wide(&updated(gpu, shape, None).unwrap()));
        assert_refused(updated(&card, shape, Some(len - 6)), &[bad]);
    }
}

fn data_sets_larger_than_the_card_stay_on_the_host(gpu: &Gpu) {
    // Most of each image is cropped away. With batches of one, any card adds in the same order.
    let stages = vec![Stage::learning(Layer::spiking(1, 3, 4, 12))];
    let network = Network::random_in(Architecture { crop: 30, stages }, [0.0, 1.0], 1).unwrap();
    let (data, card) = (Dataset::patterns(8, 64, 3, 1), with_memory(gpu, 100_000));
    assert!(size_of_val(data.images.values()) as u64 > card.limits().memory_bytes);
    let settings = Settings { batch_size: 1, batches_per_update: 1, ..task(gpu).2 };
    let [ours, expected] = [&card, gpu].map(|gpu| {
        (
            scores(gpu, &network, &data.images.tensor()).unwrap(),
            trained(gpu, &network, &data, settings).unwrap(),
        )
    });
    assert_eq!(ours, expected);

    let mut values = data.images.values().to_vec();
    values[7 * 4096 + 65] = f32::NAN;
    assert_refused(
        scores(&card, &network, &Tensor::host(&values, &data.images.shape())),
        &["input[7, 0, 1, 1]"],
    );
}

fn memory_that_runs_out_is_an_error_and_leaves_the_engine_whole(gpu: &Gpu) {
    let (network, data, settings) = task(gpu);
    let is_out = |error: Error| matches!(error, Error::Device(quadriga_device::Error::OutOfMemory { .. }));
    // It runs out at one allocation after another.
    let mut failures = 0;
    for bytes in (6..).map(|power| 1 << power) {
        let card = with_memory(gpu, bytes);
        let outcome = trained(&card, &network, &data, settings);
        assert_eq!(card.allocated_memory(), 0);
        let Err(error) = outcome else { break };
        assert!(is_out(error));
        failures += 1;
    }
    assert!(failures > 5);

    let (card, images) = (with_memory(gpu, 64 << 20), data.images.tensor());
    let mut classifier = Classifier::new(&Device::Gpu(card.clone()), &network).unwrap();
    let mut classify = || classifier.classify(&images, Inference::default(), Progress::NONE);
    let taken = card.alloc::<u8>(card.free_memory().unwrap() as usize - 2000).unwrap();
    assert!(is_out(classify().unwrap_err()));
    drop(taken);
    assert_eq!(classify().unwrap().scores, scores(gpu, &network, &images).unwrap());
}
