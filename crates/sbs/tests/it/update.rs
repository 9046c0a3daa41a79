//! The h-update with given spikes.

use proptest::prelude::*;
use quadriga_device::{Device, Gpu, Limits, test_on_devices, test_on_gpus};
use quadriga_sbs::*;

use crate::oracle;
use crate::support::*;

test_on_devices!(
    any_update_matches_the_model,
    every_kernel_matches_the_model_on_small_cases,
    dense_blocks_go_round_twice,
    a_train_may_be_split_anywhere,
    nothing_in_gives_h_init,
    maps_may_be_long,
    large_steps_and_lost_neurons_stay_finite,
);
test_on_gpus!(device_tensors_are_used_in_place, the_kernel_changes_no_bit);

#[derive(Clone, Debug)]
struct Case {
    inputs: usize,
    neurons: usize,
    /// Of the spikes.
    shape: [usize; 4],
    /// Which type they have; the unsigned ones have no negative spikes.
    kind: usize,
    negative: Negative,
    forgetting: f32,
    has_eps_xy: bool,
    seed: u64,
}

struct Arrays {
    case: Case,
    weights: Vec<f32>,
    h_init: Vec<f32>,
    eps_t: Vec<f32>,
    eps_xy: Vec<f32>,
    spikes: (Vec<i64>, Vec<i32>, Vec<u16>, Vec<u8>),
}

impl Case {
    fn plain(inputs: usize, neurons: usize, shape: [usize; 4]) -> Self {
        Self {
            inputs,
            neurons,
            shape,
            kind: 0,
            negative: Negative::Skip,
            forgetting: 0.02,
            has_eps_xy: true,
            seed: 1,
        }
    }

    fn arrays(self) -> Arrays {
        let (Self { inputs, neurons, shape, .. }, mut random) = (self.clone(), Random::new(self.seed));
        let mut weights = random.floats(inputs * neurons, 0.001..1.0);
        if inputs > 2 {
            weights[neurons..2 * neurons].fill(0.0);
        }
        let mut spikes = random.integers(shape.iter().product(), 0..inputs as i64);
        for (spike, gap) in spikes.iter_mut().zip(random.integers(shape.iter().product(), -2..40)) {
            *spike = if gap < 0 && self.kind < 2 { gap } else { *spike };
        }
        fn narrow<T: TryFrom<i64> + Default>(spikes: &[i64]) -> Vec<T> {
            spikes.iter().map(|&spike| spike.try_into().unwrap_or_default()).collect()
        }
        Arrays {
            case: self,
            weights,
            h_init: random.floats(neurons, 0.0..2.0 / neurons as f32),
            eps_t: random.floats(shape[1] + 1, 0.0..1.5),
            eps_xy: random.floats(inputs * shape[2] * shape[3], 0.0..2.0),
            spikes: (narrow(&spikes), narrow(&spikes), narrow(&spikes), narrow(&spikes)),
        }
    }
}

impl Arrays {
    fn update(&self) -> Update<'_> {
        let Case { inputs, neurons, shape, kind, negative, forgetting, has_eps_xy, .. } = self.case;
        Update {
            weights: Tensor::host(&self.weights, &[inputs, neurons]),
            spikes: match kind {
                0 => Spikes::I64(Tensor::host(&self.spikes.0, &shape)),
                1 => Spikes::I32(Tensor::host(&self.spikes.1, &shape)),
                2 => Spikes::U16(Tensor::host(&self.spikes.2, &shape)),
                _ => Spikes::U8(Tensor::host(&self.spikes.3, &shape)),
            },
            eps_t: Tensor::host(&self.eps_t, &[self.eps_t.len()]),
            eps_xy: has_eps_xy.then(|| Tensor::host(&self.eps_xy, &[inputs, shape[2], shape[3]])),
            forgetting,
            negative,
            start: Start::From(Tensor::host(&self.h_init, &[neurons])),
        }
    }

    fn expected(&self) -> Vec<f64> {
        let (weights, eps_xy) = (wide(&self.weights), wide(&self.eps_xy));
        let model = oracle::Update {
            weights: &weights,
            h_init: wide(&self.h_init),
            eps_t: wide(&self.eps_t),
            eps_xy: self.case.has_eps_xy.then_some(&eps_xy),
            forgetting: self.case.forgetting.into(),
            negative_ends: self.case.negative == Negative::End,
        };
        model.run(&self.spikes.0, self.case.shape).values
    }

    fn check(&self, engine: &mut Engine) {
        assert_h(&update(engine, &self.update()).unwrap(), &self.expected());
    }
}

fn cases() -> impl Strategy<Value = Case> {
    let neurons = prop_oneof![3 => 1..70_usize, 1 => 70..300_usize];
    let sizes = (1..256_usize, neurons, [1..5_usize, 0..75, 1..7, 1..9]);
    let negative = prop_oneof![Just(Negative::Skip), Just(Negative::End)];
    (sizes, 0..4_usize, negative, -0.2..0.2_f32, any::<bool>(), any::<u64>()).prop_map(
        |((inputs, neurons, shape), kind, negative, forgetting, has_eps_xy, seed)| Case {
            inputs,
            neurons,
            shape,
            kind,
            negative,
            forgetting,
            has_eps_xy,
            seed,
        },
    )
}

fn any_update_matches_the_model(device: &Device) {
    let mut engine = Engine::new(&narrowed(device)).unwrap();
    for_all(48, cases(), |case| case.arrays().check(&mut engine));
}

/// A size for each kernel: neurons and populations. They are few enough for a sanitizer.
pub const KERNELS: [(usize, usize); 13] = [
    (10, 65),
    (32, 97),
    (33, 65),
    (7, 5),
    (64, 3),
    (96, 5),
    (100, 5),
    (200, 3),
    (500, 2),
    (1000, 2),
    (1025, 2),
    (2100, 1),
    (8300, 3),
];

fn every_kernel_matches_the_model_on_small_cases(device: &Device) {
    let mut engine = Engine::new(&narrowed(device)).unwrap();
    for (i, (neurons, populations)) in KERNELS.into_iter().enumerate() {
        let slots = if (200..=1025).contains(&neurons) { 133 } else { 37 };
        let negative = if i % 2 == 0 { Negative::Skip } else { Negative::End };
        let case = Case::plain(9, neurons, [1, slots, 1, populations]);
        Case { kind: 1 + i % 3, negative, ..case.clone() }.arrays().check(&mut engine);
        Case { forgetting: 0.0, has_eps_xy: i % 3 == 0, ..case }.arrays().check(&mut engine);
    }
    // Weights too large for any shared memory.
    for neurons in [20, 40, 70] {
        Case { forgetting: 0.0, ..Case::plain(3000, neurons, [5, 40, 1, 1]) }.arrays().check(&mut engine);
    }
    Case { kind: 2, ..Case::plain(40_000, 20, [100, 9, 1, 1]) }.arrays().check(&mut engine);
}

/// Neurons, and more populations than a dense block has teams.
pub const CROWDS: [(usize, usize); 2] = [(10, 700), (33, 330)];

fn dense_blocks_go_round_twice(device: &Device) {
    let mut engine = Engine::new(&narrowed(device)).unwrap();
    for (neurons, populations) in CROWDS {
        Case { forgetting: 0.0, ..Case::plain(9, neurons, [1, 37, 1, populations]) }
            .arrays()
            .check(&mut engine);
    }
}

/// With rows in the band where the scale decides whether a spike counts, and trains that end early.
fn a_train_may_be_split_anywhere(device: &Device) {
    let mut engine = Engine::new(&narrowed(device)).unwrap();
    for (neurons, images) in [(5, 3), (30, 100), (1030, 2)] {
        let mut arrays =
            Case { negative: Negative::End, ..Case::plain(4, neurons, [images, 40, 1, 1]) }.arrays();
        arrays.weights[..neurons].iter_mut().for_each(|weight| *weight *= 1e-13);
        let shape = [images, neurons, 1, 1];
        let (mut h, mut scale) = (poisoned(&shape), poisoned(&[images]));
        for slots in [0..17, 17..17, 17..40] {
            let spikes: Vec<i64> =
                arrays.spikes.0.chunks(40).flat_map(|train| &train[slots.clone()]).copied().collect();
            let mut part = arrays.update();
            part.spikes = Spikes::I64(Tensor::host(&spikes, &[images, slots.len(), 1, 1]));
            part.eps_t = Tensor::host(&arrays.eps_t[slots.clone()], &[slots.len()]);
            part.start = if slots.start == 0 { part.start } else { Start::Carried };
            let scale = Some(TensorMut::host(&mut scale, &[images, 1, 1]));
            engine.update(&part, State { h: TensorMut::host(&mut h, &shape), scale }).unwrap();
        }
        assert_h(&h, &arrays.expected());
    }
}

fn nothing_in_gives_h_init(device: &Device) {
    let mut engine = Engine::new(device).unwrap();
    let arrays = Case::plain(3, 2, [2, 0, 1, 1]).arrays();
    assert_eq!(update(&mut engine, &arrays.update()).unwrap(), arrays.h_init.repeat(2));
    assert_eq!(update(&mut engine, &Update { start: Start::Uniform, ..arrays.update() }).unwrap(), [0.5; 4]);
    for shape in [[0, 5, 2, 2], [2, 5, 0, 2]] {
        assert_eq!(update(&mut engine, &Case::plain(3, 2, shape).arrays().update()).unwrap().len(), 0);
    }
}

fn maps_may_be_long(device: &Device) {
    Case::plain(3, 2, [1, 2, 1, 66_000]).arrays().check(&mut Engine::new(device).unwrap());
}

/// A scale that is never reset, or only now and then, would overflow within a few such steps.
fn large_steps_and_lost_neurons_stay_finite(device: &Device) {
    let mut arrays = Case { forgetting: -1.0, ..Case::plain(2, 6, [2, 300, 1, 2]) }.arrays();
    arrays.eps_t.fill(1e7);
    arrays.h_init[3] = 0.0;
    let h = update(&mut Engine::new(device).unwrap(), &arrays.update()).unwrap();
    assert_h(&h, &arrays.expected());
    assert_eq!(h[6..8], [0.0; 2]);
}

fn device_tensors_are_used_in_place(gpu: &Gpu) {
    let (arrays, stream) =
        (Case { kind: 3, ..Case::plain(5, 7, [2, 9, 1, 3]) }.arrays(), gpu.stream().unwrap());
    // Borrowed tensors need be aligned only for their elements.
    let weights = stream.upload(&[&[0.0], &arrays.weights[..]].concat()).unwrap();
    let spikes = stream.upload(&[&[0], &arrays.spikes.3[..]].concat()).unwrap();
    let mut h = stream.upload(&poisoned(&[44])).unwrap();
    let update = Update {
        weights: Tensor::device(weights.slice(1..), &[5, 7]),
        spikes: Spikes::U8(Tensor::device(spikes.slice(1..), &[2, 9, 1, 3])),
        ..arrays.update()
    };
    let mut engine = Engine::on_stream(gpu.stream().unwrap()).unwrap();
    engine.update(&update, TensorMut::device(h.slice_mut(1..43), &[2, 7, 1, 3])).unwrap();
    let h = stream.download(&h).unwrap();
    assert_h(&h[1..43], &arrays.expected());
    assert!(h[0].is_nan() && h[43].is_nan());
    assert_refused(
        crate::support::update(&mut Engine::new(&Device::Cpu).unwrap(), &update),
        &["weights", "on a GPU"],
    );
}

/// Too little shared memory makes the planner stream the weights.
fn the_kernel_changes_no_bit(gpu: &Gpu) {
    for neurons in [11, 29, 50] {
        let arrays = Case::plain(20, neurons, [2, 30, 7, 8]).arrays();
        let [dense, spread] = [64 << 10, 4 << 10].map(|shared_per_block| {
            let gpu = gpu.with_limits(Limits { multiprocessors: 1, shared_per_block, ..Limits::T4 });
            update(&mut Engine::new(&Device::Gpu(gpu)).unwrap(), &arrays.update()).unwrap()
        });
        assert_eq!(dense, spread);
    }
}

#[test]
#[ignore = "needs a GPU with 16 GB"]
fn indices_pass_32_bits_cuda() {
    let gpu = Gpu::open(0).unwrap();
    let (stream, mut engine) = (gpu.stream().unwrap(), Engine::new(&Device::Gpu(gpu)).unwrap());
    // More than 2^31 populations, and then more than 2^32 spikes in one launch.
    for shape @ [images, slots, rows, columns] in [[2049, 1, 1024, 1024], [6800, 1600, 20, 20]] {
        let (len, populations) = (shape.iter().product::<usize>(), images * rows * columns);
        let (mut spikes, mut h) =
            (stream.zeros::<u8>(len).unwrap(), stream.zeros::<f32>(populations).unwrap());
        let mut eps_t = vec![0.0; slots];
        eps_t[slots - 1] = 1.0;
        for last in [1, 2] {
            stream.write(spikes.slice_mut(len - 1..), &[last]).unwrap();
            let given = Spikes::U8(Tensor::device(&spikes, &shape));
            let mut update =
                Update::new(Tensor::host(&[1.0, 0.0], &[2, 1]), given, Tensor::host(&eps_t, &[slots]));
            update.start = Start::From(Tensor::host(&[0.5], &[1]));
            let result = engine.update(&update, TensorMut::device(&mut h, &[images, 1, rows, columns]));
            if last == 1 {
                result.unwrap();
                assert_h(&stream.download(h.slice(populations - 2..)).unwrap(), &[0.75, 0.5]);
            } else {
                assert_refused(result, &[&format!("spikes{:?}", shape.map(|side| side - 1))]);
            }
        }
    }
}
