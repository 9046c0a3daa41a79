//! Which spikes are drawn.

use quadriga_device::{Device, test_on_devices};
use quadriga_sbs::*;

use crate::oracle::{self, Map};
use crate::support::*;

test_on_devices!(
    spikes_follow_their_patch,
    spikes_depend_on_what_they_should,
    whole_layer_spikes_reach_every_patch_that_holds_them,
    zeros_never_spike_on_small_input,
);

/// How many standard deviations Pearson's statistic is above its mean. Cells that expect nothing
/// must be empty.
fn surprise(counts: &[f64], weights: &[f64]) -> f64 {
    let scale = counts.iter().sum::<f64>() / weights.iter().sum::<f64>();
    let (mut statistic, mut freedom) = (0.0, -1.0_f64);
    for (count, weight) in counts.iter().zip(weights) {
        assert!(*weight > 0.0 || *count == 0.0);
        if *weight > 0.0 {
            statistic += (count - scale * weight).powi(2) / (scale * weight);
            freedom += 1.0;
        }
    }
    (statistic - freedom) / (2.0 * freedom.max(1.0)).sqrt()
}

fn histogram(train: impl IntoIterator<Item = usize>, len: usize) -> Vec<f64> {
    let mut counts = vec![0.0; len];
    train.into_iter().for_each(|s| counts[s] += 1.0);
    counts
}

fn spikes_follow_their_patch(device: &Device) {
    let (mut engine, mut random) = (Engine::new(device).unwrap(), Random::new(2));
    let window = Window { kernel: [3, 2], stride: [2, 1], dilation: [1, 2], padding: [1, 1] };
    // One level; two; several groups of channels, of which the last is short; and a large S.
    for (channels, rows, slots) in [(1, 4, 6000), (5, 4, 6000), (131, 1, 20_000), (5000, 1, 100_000)] {
        let shape = [1, channels, rows, 3];
        let mut values = random.floats(channels * rows * 3, 0.0..1.0);
        values.iter_mut().for_each(|value| *value = if *value < 0.25 { 0.0 } else { 1e-20 * *value });
        let layer = Layer { window, ..Layer::spiking(channels, 1, 1, slots) };
        let spikes = draw_spikes(&mut engine, &layer, slots, &Tensor::host(&values, &shape), Draw::default());
        let patches = oracle::unfold(&window, &Map::new(shape, &values), 0.0);
        let sites = patches.sites();
        for &site in &sites {
            let (p, train) = (patches.column(site), spikes.iter().skip(site.1).step_by(sites.len()));
            if p.iter().all(|&p| p == 0.0) {
                assert!(train.into_iter().all(|&s| s == -1));
                continue;
            }
            let train: Vec<usize> = train.map(|&s| s as usize).collect();
            assert!(surprise(&histogram(train.iter().copied(), p.len()), &p) < 4.5, "{channels} channels");
            if channels <= 5 {
                let pairs =
                    histogram(train.chunks(2).map(|pair| pair[0] * p.len() + pair[1]), p.len() * p.len());
                let products: Vec<f64> = p.iter().flat_map(|a| p.iter().map(move |b| a * b)).collect();
                assert!(surprise(&pairs, &products) < 4.5, "neighbouring slots are not independent");
            }
        }
    }
}

fn spikes_depend_on_what_they_should(device: &Device) {
    let (mut engine, layer) = (Engine::new(device).unwrap(), Layer::spiking(3, 1, 2, 50));
    let draw = Draw { seed: 5, epoch: 6, layer: 7, first_image: 8 };
    let mut spikes = |images, draw| {
        draw_spikes(&mut engine, &layer, 50, &Tensor::host(&vec![1.0; images * 18], &[images, 3, 2, 3]), draw)
    };
    let batch = spikes(3, draw);
    assert_eq!(batch[200..], spikes(1, Draw { first_image: 10, ..draw }));
    let agree = |other: &[i64]| batch.iter().zip(other).filter(|(a, b)| a == b).count();
    for other in [
        Draw { seed: 5 + (1 << 40), ..draw },
        Draw { epoch: 7, ..draw },
        Draw { layer: 6, ..draw },
        Draw { first_image: 9, ..draw },
    ] {
        assert!(agree(&spikes(3, other)) < 50, "{other:?}");
    }
    assert!(agree(&batch[1..]) < 50, "neighbouring populations are not independent");
    let ones = Tensor::host(&[1.0; 54], &[3, 3, 2, 3]);
    assert_eq!(batch, draw_spikes(&mut Engine::new(&Device::Cpu).unwrap(), &layer, 50, &ones, draw));
}

fn whole_layer_spikes_reach_every_patch_that_holds_them(device: &Device) {
    let (mut engine, shape, slots) = (Engine::new(device).unwrap(), [1, 2, 5, 6], 2000);
    let values = Random::new(3).floats(60, 0.2..1.0);
    let mut spikes = |window| {
        let dynamics = Dynamics::Spiking(Spiking { whole_layer: true, ..Spiking::new(slots) });
        let layer = Layer { channels: 2, neurons: 1, window, dynamics };
        draw_spikes(&mut engine, &layer, slots, &Tensor::host(&values, &shape), Draw::default())
    };
    let all = spikes(Window { kernel: [5, 6], ..Window::square(1, 1) });
    assert!(surprise(&histogram(all.iter().map(|&s| s as usize), 60), &wide(&values)) < 4.5);

    let window = Window { kernel: [2, 3], stride: [2, 1], dilation: [1, 2], padding: [1, 0] };
    let (routed, ([_, _, rows, columns], sources)) = (spikes(window), oracle::sources(&window, shape));
    for position in 0..rows * columns {
        let patch = || sources.iter().skip(position).step_by(rows * columns);
        let local = all.iter().filter_map(|&spike| patch().position(|&at| at == Some(spike as usize)));
        let mut expected: Vec<i64> = local.map(|s| s as i64).collect();
        expected.resize(slots, -1);
        assert!(routed.iter().skip(position).step_by(rows * columns).eq(&expected));
    }
}

/// On a map that is not square.
fn zeros_never_spike_on_small_input(device: &Device) {
    let (mut engine, mut spikes) = (Engine::new(device).unwrap(), [7; 6]);
    let patches = Tensor::host(&[0.0, 0.0, 1.0, 0.0, 1.0, 0.0, 0.0, 0.0], &[1, 4, 1, 2]);
    let uniform = Tensor::host(&[0.0, 0.0, 0.5, 0.5, 0.999_999_94, 0.9], &[1, 3, 1, 2]);
    engine.spikes_from_uniforms(&patches, &uniform, TensorMut::host(&mut spikes, &[1, 3, 1, 2])).unwrap();
    assert_eq!(spikes, [1, -1, 1, -1, 2, -1]);
    let drawn = draw_spikes(&mut engine, &Layer::spiking(4, 1, 1, 99), 99, &patches, Draw::default());
    assert!(drawn.chunks(2).all(|slot| matches!(slot, [1 | 2, -1])));
}
