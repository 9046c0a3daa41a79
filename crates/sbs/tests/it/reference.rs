//! The outputs of pytorch-sbs. Tests named `external` need its trained weights, which are not
//! ours to ship, in the folder `$QUADRIGA_REFERENCE/sbs`.

use std::path::{Path, PathBuf};

use quadriga_common::npy::Npz;
use quadriga_device::{Device, Gpu, test_on_devices};
use quadriga_sbs::formats::{Case, Split, find_split, read_dataset, read_weights};
use quadriga_sbs::*;

use crate::support::*;

test_on_devices!(updates_and_gradients_match, a_small_layer_matches, small_training_matches);

const CASES: [&str; 7] = [
    "h1_single",
    "h2_negative",
    "h8_threshold_band",
    "h33_forgetting",
    "h64_zero_rows",
    "h96_long",
    "h1024_wide",
];

fn data(name: &str) -> PathBuf {
    format!("tests/data/{name}.npz").into()
}

fn external(name: &str) -> PathBuf {
    Path::new(&std::env::var_os("QUADRIGA_REFERENCE").expect("QUADRIGA_REFERENCE")).join("sbs").join(name)
}

struct Array(Vec<usize>, Vec<f32>);

impl Array {
    fn read(file: &mut Npz, name: &str) -> Self {
        let (shape, values) = file.values(name).unwrap();
        Self(shape, values)
    }

    fn tensor(&self) -> Tensor<'_> {
        Tensor::host(&self.1, &self.0)
    }

    fn wide(&self) -> Vec<f64> {
        wide(&self.1)
    }
}

fn gradients(engine: &mut Engine, layer: &Layer, pass: &Backward) -> [Vec<f32>; 2] {
    let (input, weights) = (pass.input.shape(), pass.weights.shape());
    let (mut of_input, mut of_weights) = (poisoned(input), poisoned(weights));
    let (first, second) = (TensorMut::host(&mut of_input, input), TensorMut::host(&mut of_weights, weights));
    engine.backward(layer, pass, Some(first), Some(second)).unwrap();
    [of_input, of_weights]
}

fn check_case(device: &Device, path: &Path) {
    println!("{}", path.display());
    let (case, mut file, mut engine) =
        (Case::read(path).unwrap(), Npz::open(path).unwrap(), Engine::new(device).unwrap());
    let [h, h_stop, input, weights, grad_h, grad_input, grad_weights, local] =
        ["h", "h_stop", "input", "weights", "grad_h", "grad_input", "grad_weights", "grad_weights_local"]
            .map(|name| Array::read(&mut file, name));
    assert_h(&update(&mut engine, &case.update()).unwrap(), &h.wide());
    assert_h(
        &update(&mut engine, &Update { negative: Negative::End, ..case.update() }).unwrap(),
        &h_stop.wide(),
    );

    let layer = Layer::spiking(weights.0[0], weights.0[1], 1, 0);
    let (input, weights, h, grad_h) = (input.tensor(), weights.tensor(), h_stop.tensor(), grad_h.tensor());
    let pass = Backward { input, weights, h, grad_h, rule: Rule::Backprop };
    let [of_input, of_weights] = gradients(&mut engine, &layer, &pass);
    assert_gradient(&of_input, &grad_input.wide());
    assert_gradient(&of_weights, &grad_weights.wide());
    assert_gradient(
        &gradients(&mut engine, &layer, &Backward { rule: Rule::Local, ..pass })[1],
        &local.wide(),
    );
}

fn updates_and_gradients_match(device: &Device) {
    CASES.iter().for_each(|name| check_case(device, &data(name)));
}

fn check_trained_cases(device: &Device) {
    ["h10_output_layer.npz", "h32_first_layer.npz"]
        .iter()
        .for_each(|name| check_case(device, &external(name)));
}

fn check_fashion(device: &Device) {
    let folder = std::env::var_os("FASHION_MNIST").unwrap_or("/usr/share/datasets/fashion-mnist".into());
    let [images, labels] = find_split(Path::new(&folder), Split::Test).unwrap();
    let mut data = read_dataset(&images, &labels, |_| Ok(10)).unwrap();
    // The first 200 images are right in 87% of cases too, give or take 2.4%.
    let (count, least) = if let Device::Cpu = device { (200, 0.82) } else { (10_000, 0.87) };
    data.images.truncate(count);
    let network = read_weights(Architecture::mnist(), &external("network/fashion")).unwrap();
    let mut classifier = Classifier::new(device, &network).unwrap();
    let predictions =
        classifier.classify(&data.images.tensor(), Inference::default(), Progress::NONE).unwrap();
    let accuracy = predictions.accuracy(&data.labels[..count]).unwrap();
    assert!(accuracy >= least, "{accuracy}");
}

#[test]
#[ignore = "needs QUADRIGA_REFERENCE and Fashion-MNIST"]
fn external_trained_weights() {
    check_trained_cases(&Device::Cpu);
    check_trained_cases(&Device::Gpu(Gpu::emulated(1)));
    check_fashion(&Device::Cpu);
}

#[test]
#[ignore = "needs a GPU, QUADRIGA_REFERENCE and Fashion-MNIST"]
fn external_trained_weights_cuda() {
    let device = Device::Gpu(Gpu::open(0).unwrap());
    check_trained_cases(&device);
    check_fashion(&device);
}

fn a_small_layer_matches(device: &Device) {
    let (mut file, mut engine) = (Npz::open(&data("layer")).unwrap(), Engine::new(device).unwrap());
    let [kernel, stride, dilation, padding] = ["kernel", "stride", "dilation", "padding"]
        .map(|name| file.values::<u32>(name).map(|(_, pair)| [pair[0] as usize, pair[1] as usize]).unwrap());
    let [image, epsilon_0, weights, uniform, grad_h, patches, h, grad_image, grad_weights] =
        ["image", "epsilon_0", "weights", "uniform", "grad_h", "patches", "h", "grad_image", "grad_weights"]
            .map(|name| Array::read(&mut file, name));
    let layer = Layer { window: Window { kernel, stride, dilation, padding }, ..Layer::spiking(3, 6, 1, 60) };

    let mut unfolded = poisoned(&patches.0);
    engine.unfold(&layer.window, &image.tensor(), TensorMut::host(&mut unfolded, &patches.0)).unwrap();
    assert_eq!(unfolded, patches.1);
    let mut spikes = vec![-9; uniform.1.len()];
    engine
        .spikes_from_uniforms(&patches.tensor(), &uniform.tensor(), TensorMut::host(&mut spikes, &uniform.0))
        .unwrap();
    assert_eq!(spikes, file.values::<i64>("spikes").unwrap().1);
    let eps_t: Vec<f32> = (1..=60).map(|t| epsilon_0.1[0] / (t as f32).sqrt()).collect();
    let given = Update::new(
        weights.tensor(),
        Spikes::I64(Tensor::host(&spikes, &uniform.0)),
        Tensor::host(&eps_t, &[60]),
    );
    assert_h(&update(&mut engine, &given).unwrap(), &h.wide());

    let (input, weights, h, grad_h) = (image.tensor(), weights.tensor(), h.tensor(), grad_h.tensor());
    let [of_input, of_weights] =
        gradients(&mut engine, &layer, &Backward { input, weights, h, grad_h, rule: Rule::Backprop });
    assert_gradient(&of_input, &grad_image.wide());
    assert_gradient(&of_weights, &grad_weights.wide());
}

fn small_training_matches(device: &Device) {
    let mut file = Npz::open(&data("train")).unwrap();
    let [images, first, last, losses, scales] =
        ["images", "weights_0", "weights_2", "loss", "grad_scale"].map(|name| Array::read(&mut file, name).1);
    let spikes = ["spikes_0", "spikes_2"].map(|name| file.values::<i64>(name).unwrap().1);
    let weights = |update: usize| [&first[update * 45..][..45], &[], &last[update * 60..][..60]];
    let stages = vec![
        Stage::learning(Layer::spiking(1, 5, 3, 40)),
        Stage::AveragePooling(Window::square(2, 2)),
        Stage::learning(Layer::spiking(5, 3, 2, 40)),
    ];
    let network =
        Network::new(Architecture { crop: 0, stages }, |number, _| Ok(weights(0)[number].to_vec())).unwrap();
    let data = Dataset {
        images: Images::new(images, [18, 1, 6, 6]).unwrap(),
        labels: file.values("labels").unwrap().1,
    };
    let settings = Settings {
        batch_size: 3,
        batches_per_update: 2,
        learning_rate: 0.1,
        weight_threshold: 0.04,
        augmentation: None,
        ..Settings::default()
    };
    let mut trainer = Trainer::new(device, &network, &data, None, settings).unwrap();
    for batch in 0..6 {
        let given = |layer: usize, side: usize| {
            let len = 3 * 40 * side * side;
            Some(Spikes::I64(Tensor::host(&spikes[layer][batch * len..][..len], &[3, 40, side, side])))
        };
        let loss = trainer.batch(3 * batch..3 * batch + 3, &[given(0, 4), None, given(1, 1)]).unwrap();
        assert_within(&losses[batch..=batch], &[3.0 * loss], |loss| 1e-5 * loss);
        let ours = trainer.gradient_scales().unwrap();
        assert_within(&[ours[0], ours[2]], &wide(&scales[2 * batch..][..2]), |scale| 1e-5 * scale);
        for (ours, theirs) in trainer.network().unwrap().weights().iter().zip(weights(batch.div_ceil(2))) {
            assert_within(ours, &wide(theirs), |weight| 1e-5 * weight);
        }
    }
}
