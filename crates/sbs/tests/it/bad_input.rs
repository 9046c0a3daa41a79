//! Bad tensors get an error that names the tensor and the index, and the engine works on.

use quadriga_device::{Device, test_on_devices};
use quadriga_sbs::*;

use crate::support::*;

test_on_devices!(
    small_bad_spikes_are_found_by_every_kind_of_kernel,
    bad_values_are_named,
    bad_layers_are_named
);

fn small_bad_spikes_are_found_by_every_kind_of_kernel(device: &Device) {
    let mut engine = Engine::new(&narrowed(device)).unwrap();
    for (neurons, columns) in [(3, 2), (3, 40), (40, 40), (1100, 2)] {
        let (shape, weights, eps_t) = ([2, 11, 1, columns], vec![0.25; 4 * neurons], [0.1; 11]);
        let eps_xy = vec![1.0; 4 * columns];
        let mut run = |spikes: Spikes, negative| {
            let plain =
                Update::new(Tensor::host(&weights, &[4, neurons]), spikes, Tensor::host(&eps_t, &[11]));
            update(
                &mut engine,
                &Update { eps_xy: Some(Tensor::host(&eps_xy, &[4, 1, columns])), negative, ..plain },
            )
        };
        for bad in [4, 1 << 32, i64::MAX] {
            let mut spikes = vec![-1; 22 * columns];
            (spikes[17 * columns + 1], spikes[22 * columns - 1]) = (bad, bad);
            assert_refused(
                run(Spikes::I64(Tensor::host(&spikes, &shape)), Negative::End),
                &["spikes[1, 6, 0, 1]", "S = 4"],
            );
        }
        let mut spikes = vec![3; 22 * columns];
        run(Spikes::U8(Tensor::host(&spikes, &shape)), Negative::Skip).unwrap();
        spikes[10 * columns] = 255;
        assert_refused(
            run(Spikes::U8(Tensor::host(&spikes, &shape)), Negative::Skip),
            &["spikes[0, 10, 0, 0]"],
        );
    }
}

fn bad_values_are_named(device: &Device) {
    let mut engine = Engine::new(device).unwrap();
    let (ones, spikes) = ([1.0; 12], Spikes::I32(Tensor::host(&[0; 8], &[1, 4, 1, 2])));
    let good = Update::new(Tensor::host(&ones[..6], &[2, 3]), spikes, Tensor::host(&ones[..4], &[4]));
    for value in [-1e-9, f32::NAN, f32::INFINITY] {
        let values = [1.0, 1.0, value, value, 1.0, 1.0];
        let tensor = |shape: &[usize]| Tensor::host(&values[..shape.iter().product()], shape);
        let bad = [
            (Update { weights: tensor(&[2, 3]), ..good.clone() }, "weights[0, 2] is negative or not finite"),
            (Update { eps_t: tensor(&[4]), ..good.clone() }, "eps_t[2]"),
            (Update { eps_xy: Some(tensor(&[2, 1, 2])), ..good.clone() }, "eps_xy[1, 0, 0]"),
            (Update { start: Start::From(tensor(&[3])), ..good.clone() }, "h_init[2]"),
        ];
        bad.iter().for_each(|(bad, words)| assert_refused(update(&mut engine, bad), &[words]));
        let carried = Update { start: Start::Carried, ..good.clone() };
        assert_refused(
            engine.update(&carried, TensorMut::host(&mut values.clone(), &[1, 3, 1, 2])),
            &["h[0, 1, 0, 0]"],
        );
        let (mut h, mut scale) = ([0.5; 6], [1.0, value]);
        let state = State {
            h: TensorMut::host(&mut h, &[1, 3, 1, 2]),
            scale: Some(TensorMut::host(&mut scale, &[1, 1, 2])),
        };
        assert_refused(engine.update(&carried, state), &["scale[0, 0, 1]"]);
    }
    let bad = [
        (
            Update { eps_t: Tensor::host(&ones[..3], &[3]), ..good.clone() },
            "eps_t has the shape [3], but needs [4] or longer",
        ),
        (Update { eps_xy: Some(Tensor::host(&ones[..4], &[2, 2, 1])), ..good.clone() }, "needs [2, 1, 2]"),
        (Update { start: Start::From(Tensor::host(&ones[..2], &[2])), ..good.clone() }, "h_init"),
        (Update { weights: Tensor::host(&ones[..5], &[2, 3]), ..good.clone() }, "its 5 elements"),
        (Update { weights: Tensor::host(&ones, &[12]), ..good.clone() }, "[S, H]"),
        (Update { weights: Tensor::host(&[], &[0, 3]), ..good.clone() }, "weights"),
        (Update { forgetting: f32::NAN, ..good.clone() }, "forgetting_offset"),
    ];
    bad.iter().for_each(|(bad, words)| assert_refused(update(&mut engine, bad), &[words]));
    assert_refused(engine.update(&good, TensorMut::host(&mut [0.0; 6], &[1, 2, 1, 3])), &["h has the shape"]);
    assert_h(&update(&mut engine, &good).unwrap(), &[1.0 / 3.0; 6]);
}

fn bad_layers_are_named(device: &Device) {
    let (mut engine, draw) = (Engine::new(device).unwrap(), Draw::default());
    let padded =
        Layer { window: Window { padding: [1, 1], ..Window::square(2, 1) }, ..Layer::spiking(2, 3, 2, 9) };
    let (mut values, weights) = ([0.5; 12], [0.125; 24]);
    for layer in [padded, Layer { dynamics: Dynamics::Nnmf { rounds: 1, epsilon: 1.0 }, ..padded }] {
        for value in [-9.0, f32::NAN, f32::INFINITY] {
            values[10] = value;
            assert_refused(
                forward(&mut engine, &layer, &Tensor::host(&values, &[1, 2, 2, 3]), &weights, draw),
                &["input[0, 1, 1, 1]"],
            );
            assert_refused(
                forward(&mut engine, &layer, &Tensor::host(&[0.5; 2], &[1, 2, 1, 1]), &[value; 24], draw),
                &["weights[0, 0]"],
            );
        }
    }
    let (input, layer) = (Tensor::host(&[0.5; 8], &[1, 2, 2, 2]), Layer::spiking(2, 3, 2, 9));
    assert_refused(
        forward(&mut engine, &Layer::spiking(2, 3, 3, 9), &input, &weights, draw),
        &["kernel size", "does not fit"],
    );
    assert_refused(
        forward(&mut engine, &Layer::spiking(1, 3, 2, 9), &input, &weights, draw),
        &["1 channels"],
    );
    let uniform = Tensor::host(&[0.0, 0.5, 1.0, 0.5], &[1, 1, 2, 2]);
    assert_refused(
        engine.spikes_from_uniforms(&input, &uniform, TensorMut::host(&mut [0; 4], &[1, 1, 2, 2])),
        &["uniform[0, 0, 1, 0]"],
    );

    let (h, rule) = (Tensor::host(&[0.3; 3], &[1, 3, 1, 1]), Rule::LocalWithLabels(Tensor::host(&[3], &[1])));
    let pass = Backward { input, weights: Tensor::host(&weights, &[8, 3]), h: h.clone(), grad_h: h, rule };
    assert_refused(
        engine.backward(&layer, &pass, None, Some(TensorMut::host(&mut [0.0; 24], &[8, 3]))),
        &["labels[0]", "H = 3"],
    );

    let network = Network::random(
        Architecture { crop: 0, stages: vec![Stage::learning(Layer::spiking(1, 3, 4, 9))] },
        1,
    )
    .unwrap();
    let trainer = |data| Trainer::new(device, &network, &data, None, Settings::default()).map(drop);
    assert_refused(trainer(Dataset::patterns(9, 4, 4, 1)), &["labels[3] is 3", "3 classes"]);
    assert_refused(trainer(Dataset::patterns(9, 3, 3, 1)), &["layer 0", "kernel size"]);
}
