//! A layer's forward and backward pass, and inference.

use proptest::prelude::*;
use quadriga_device::{Device, Gpu, Limits, test_on_devices};
use quadriga_sbs::*;

use crate::oracle::{self, Map};
use crate::support::*;
use crate::update::{CROWDS, KERNELS};

test_on_devices!(
    any_layer_matches_the_model,
    every_kernel_uses_the_samplers_spikes_on_small_cases,
    dense_blocks_reuse_their_tables,
    pooling_matches_the_model,
    scores_do_not_depend_on_the_batch,
    whole_layer_results_do_not_depend_on_the_batch,
);

/// A window, and the shape of an input that it fits.
fn windows() -> impl Strategy<Value = (Window, [usize; 4])> {
    let window = ([1..4_usize, 1..4], [1..3_usize, 1..3], [1..3_usize, 1..3], [0..3_usize, 0..2])
        .prop_map(|(kernel, stride, dilation, padding)| Window { kernel, stride, dilation, padding });
    let channels = prop_oneof![4 => 1..5_usize, 1 => 65..70_usize];
    (window, 1..4_usize, channels, 5..8_usize, 5..9_usize)
        .prop_map(|(window, b, c, x, y)| (window, [b, c, x, y]))
}

fn dynamics() -> impl Strategy<Value = Dynamics> {
    let cooldown = prop::option::of(
        (0..40_usize, 1.0..30.0_f32).prop_map(|(after, reduction)| Cooldown { after, reduction }),
    );
    let spiking = (0..45_usize, 0.1..2.0_f32, cooldown, -0.1..0.1_f32, prop::bool::weighted(0.3)).prop_map(
        |(spikes, epsilon_0, cooldown, forgetting, whole_layer)| {
            Dynamics::Spiking(Spiking { spikes, epsilon_0, cooldown, forgetting, whole_layer })
        },
    );
    let nnmf = (0..4_usize, -1.0..2.0_f32)
        .prop_map(|(rounds, epsilon)| Dynamics::Nnmf { rounds, epsilon: epsilon.max(0.0) });
    prop_oneof![2 => spiking, 1 => nnmf]
}

/// Checks the forward pass against the model, with the spikes that the sampler says it draws.
fn checked_forward(
    engine: &mut Engine,
    layer: &Layer,
    input: &[f32],
    shape: [usize; 4],
    weights: &[f32],
) -> Vec<f32> {
    let (tensor, draw) = (Tensor::host(input, &shape), Draw { seed: 1, epoch: 2, layer: 3, first_image: 4 });
    let (h, weights) = (forward(engine, layer, &tensor, weights, draw).unwrap(), wide(weights));
    let patches = oracle::unfold(&layer.window, &Map::new(shape, input), 0.0);
    let expected = match layer.dynamics {
        Dynamics::Nnmf { rounds, epsilon } => oracle::nnmf(&patches, &weights, rounds, epsilon.into()),
        Dynamics::Spiking(spiking) => {
            let spikes = draw_spikes(engine, layer, spiking.spikes, &tensor, draw);
            let [images, _, rows, columns] = patches.shape;
            oracle::Update::of_layer(&spiking, &weights, layer.neurons)
                .run(&spikes, [images, spiking.spikes, rows, columns])
        }
    };
    assert_h(&h, &expected.values);
    h
}

fn any_layer_matches_the_model(device: &Device) {
    // With so little memory a GPU takes most batches in pieces.
    let device = match narrowed(device) {
        Device::Gpu(gpu) if gpu.info().ordinal.is_none() => {
            Device::Gpu(gpu.with_limits(Limits { memory_bytes: 4 << 20, ..*gpu.limits() }))
        }
        other => other,
    };
    for_all(
        24,
        (windows(), dynamics(), 1..70_usize, 0..3, any::<u64>()),
        |((window, shape), dynamics, neurons, rule, seed)| {
            let (mut engine, mut random) = (Engine::new(&device).unwrap(), Random::new(seed));
            let layer = Layer { channels: shape[1], neurons, window, dynamics };
            let (input, weights) =
                (random.sparse(shape.iter().product()), layer.random_weights([0.05, 1.0], seed, 0).unwrap());
            let (h, h_shape) = (
                checked_forward(&mut engine, &layer, &input, shape, &weights),
                layer.output_shape(shape).unwrap(),
            );

            let grad_h = random.floats(h.len(), -1.0..1.0);
            let labels: Vec<u32> =
                random.integers(shape[0], 0..neurons as i64).iter().map(|&label| label as u32).collect();
            let (rule, model_rule) = match rule {
                0 => (Rule::Backprop, oracle::Rule::Backprop),
                1 => (Rule::Local, oracle::Rule::Local(None)),
                _ => (
                    Rule::LocalWithLabels(Tensor::host(&labels, &shape[..1])),
                    oracle::Rule::Local(Some(&labels)),
                ),
            };
            let pass = Backward {
                input: Tensor::host(&input, &shape),
                weights: Tensor::host(&weights, &layer.weights_shape()),
                h: Tensor::host(&h, &h_shape),
                grad_h: Tensor::host(&grad_h, &h_shape),
                rule,
            };
            let (mut of_input, mut of_weights) = (poisoned(&shape), poisoned(&layer.weights_shape()));
            let (first, second) = (
                TensorMut::host(&mut of_input, &shape),
                TensorMut::host(&mut of_weights, &layer.weights_shape()),
            );
            engine.backward(&layer, &pass, Some(first), Some(second)).unwrap();
            let patches = oracle::unfold(&window, &Map::new(shape, &input), 0.0);
            let (of_patches, expected) = oracle::backward(
                &patches,
                &wide(&weights),
                &Map::new(h_shape, &h),
                &Map::new(h_shape, &grad_h),
                model_rule,
            );
            assert_gradient(&of_input, &oracle::fold(&window, &of_patches, shape).values);
            assert_gradient(&of_weights, &expected);
        },
    );
}

fn every_kernel_uses_the_samplers_spikes_on_small_cases(device: &Device) {
    let (mut engine, mut random) = (Engine::new(&narrowed(device)).unwrap(), Random::new(1));
    let mut check = |layer: Layer, populations: usize| {
        let shape = [1, layer.channels, 2, populations + 1];
        let weights = layer.random_weights([0.0, 1.0], 1, 0).unwrap();
        checked_forward(&mut engine, &layer, &random.sparse(shape.iter().product()), shape, &weights);
    };
    for (i, (neurons, populations)) in KERNELS.into_iter().enumerate() {
        check(
            Layer::spiking(1 + i % 3, neurons, 2, if (200..=1025).contains(&neurons) { 133 } else { 37 }),
            populations,
        );
    }
    // Trains of several stretches, with a cooldown in the second.
    let cooldown = Some(Cooldown { after: 150, reduction: 4.0 });
    let whole_layer = Dynamics::Spiking(Spiking { whole_layer: true, cooldown, ..Spiking::new(600) });
    for dynamics in [whole_layer, Dynamics::Nnmf { rounds: 2, epsilon: 0.5 }] {
        check(Layer { dynamics, ..Layer::spiking(2, 5, 2, 0) }, 3);
    }
}

fn dense_blocks_reuse_their_tables(device: &Device) {
    let mut engine = Engine::new(&narrowed(device)).unwrap();
    for (neurons, populations) in CROWDS {
        let (layer, shape) = (Layer::spiking(2, neurons, 2, 21), [1, 2, 2, populations + 1]);
        let (input, weights) =
            (Random::new(1).sparse(shape.iter().product()), layer.random_weights([0.0, 1.0], 1, 0));
        checked_forward(&mut engine, &layer, &input, shape, &weights.unwrap());
    }
}

fn scores(device: &Device, stages: &[Stage], images: &Tensor) -> Vec<f32> {
    let network = Network::random(Architecture { crop: 0, stages: stages.to_vec() }, 1).unwrap();
    Classifier::new(device, &network)
        .unwrap()
        .classify(images, Inference::default(), Progress::NONE)
        .unwrap()
        .scores
}

fn pooling_matches_the_model(device: &Device) {
    for_all(12, (windows(), any::<u64>()), |((window, shape), seed)| {
        let values = Random::new(seed).floats(shape.iter().product(), 0.0..1.0);
        let (images, map) = (Tensor::host(&values, &shape), Map::new(shape, &values));
        let average = scores(device, &[Stage::AveragePooling(window)], &images);
        assert_h(&average, &oracle::pool(&window, &map, false).0.values);
        let maximum = scores(device, &[Stage::OnOff, Stage::MaxPooling(window)], &images);
        assert_h(&maximum, &oracle::pool(&window, &oracle::on_off(&map), true).0.values);
    });
    // SbS pooling estimates each channel's share of its window.
    let layer = Layer::spiking(2, 2, 2, 3000);
    assert_eq!(layer.pooling_weights().unwrap(), [[0.25, 0.0].repeat(4), [0.0, 0.25].repeat(4)].concat());
    let images = Tensor::host(&[0.1, 0.2, 0.3, 0.2, 0.0, 0.0, 0.2, 0.0], &[1, 2, 2, 2]);
    assert_within(&scores(device, &[Stage::Layer(layer, Learning::Pooling)], &images), &[0.8, 0.2], |_| 0.15);
}

fn small_network(spikes: usize) -> Network {
    let layers = [
        Layer::spiking(1, 12, 3, spikes),
        Layer::spiking(12, 40, 2, spikes),
        Layer::spiking(40, 3, 2, spikes),
    ];
    let [first, second, third] = layers.map(Stage::learning);
    let stages = vec![first, Stage::AveragePooling(Window::square(2, 2)), second, third];
    Network::random_in(Architecture { crop: 1, stages }, [0.0, 1.0], 1).unwrap()
}

fn scores_do_not_depend_on_the_batch(device: &Device) {
    let images = Dataset::patterns(20, 10, 3, 1).images;
    let mut classifier = Classifier::new(&narrowed(device), &small_network(30)).unwrap();
    let mut scores = |first: usize, count: usize| {
        let tensor = Tensor::host(&images.values()[100 * first..][..100 * count], &[count, 1, 10, 10]);
        let inference = Inference { seed: 3, first_image: first as u32, spikes: None };
        classifier.classify(&tensor, inference, Progress::NONE).unwrap().scores
    };
    assert_eq!(scores(0, 20), [scores(0, 1), scores(1, 0), scores(1, 7), scores(8, 12)].concat());
}

/// The second image's bright pixel keeps its batch going for longer than the first needs.
fn whole_layer_results_do_not_depend_on_the_batch(device: &Device) {
    let dynamics = Dynamics::Spiking(Spiking { whole_layer: true, ..Spiking::new(900) });
    let (layer, mut input) = (Layer { dynamics, ..Layer::spiking(1, 9, 2, 0) }, [1.0; 32]);
    input[21] = 1000.0;
    let (mut engine, weights) =
        (Engine::new(device).unwrap(), layer.random_weights([0.0, 1.0], 1, 0).unwrap());
    let [alone, together] = [1, 2].map(|images| {
        let input = Tensor::host(&input[..16 * images], &[images, 1, 4, 4]);
        forward(&mut engine, &layer, &input, &weights, Draw::default()).unwrap()
    });
    assert_eq!(alone, together[..81]);
}

/// Only the step sizes are longer, by four bytes a slot.
#[test]
fn memory_does_not_grow_with_the_spikes() {
    let (data, gpu) = (Dataset::patterns(2, 10, 3, 1), Gpu::emulated(1));
    let [short, long] = [8, 408].map(|spikes| {
        gpu.take_peak_memory();
        let device = Device::Gpu(gpu.clone());
        let mut trainer =
            Trainer::new(&device, &small_network(spikes), &data, Some(&data), Settings::default()).unwrap();
        trainer.epoch(Progress::NONE).unwrap();
        drop(trainer);
        gpu.take_peak_memory()
    });
    assert_eq!(long - short, 4 * 400);
}
