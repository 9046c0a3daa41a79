//! Files.

use std::fs;
use std::io::Write;
use std::path::Path;

use flate2::write::GzEncoder;
use quadriga_common::npy;
use quadriga_sbs::formats::*;
use quadriga_sbs::*;

use crate::support::*;

const NETWORK: &str = r#"{ "network_structure": {
    "number_of_output_neurons": 4,
    "layer_type": ["OnOff", "sbs local", "MAX POOLING 2", "SbS POOLING", "NNMF", "Average Pooling", "SbS"], // by prefix
    "forward_neuron_numbers": [[], [2, 8], [], [8, 8], [8, 5], [5, 5], [5, 4]],
    "forward_kernel_size": [[], [3, 2], [2, 2], [2, 2]], /* the rest are [1, 1] */
    "strides": [[], [], [2, 1]], "dilation": [[], [1, 2]], "padding": [[], [1, 0]]
} }"#;
const DEF: &str = r#"{
    "batch_size": 7, "epoch_id_max": 3, "number_of_spikes": [30], "epsilon_0": 0.5, "stage_id": "a // in text",
    "cooldown_after_number_of_spikes": 10, "spike_full_layer_input_distribution": [false, true],
    "augmentation": { "crop_width_in_pixel": 1, "flip_p": 0.25 },
    "learning_parameters": { "loss_mode": 1, "w_trainable": [false, true, true, true, false, true, true] }
}"#;

fn config_folder(network: &str, def: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let dataset = "\u{feff}{\r\n\"data_path\": \"./DATA/\", \"data_mode\": \"MNIST_FASHION\"\r\n} // the end";
    for (name, text) in Config::FILES.into_iter().zip([dataset, network, def]) {
        fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

#[test]
fn commented_files_are_read_and_written_back() {
    let folder = config_folder(NETWORK, DEF);
    let config = Config::read(&[folder.path()]).unwrap();
    let spiking = Spiking {
        epsilon_0: 0.5,
        cooldown: Some(Cooldown { after: 10, reduction: 25.0 }),
        ..Spiking::new(30)
    };
    let layer = |channels, neurons, window, dynamics| Layer { channels, neurons, window, dynamics };
    let (first, point) =
        (Window { kernel: [3, 2], stride: [1, 1], dilation: [1, 2], padding: [1, 0] }, Window::square(1, 1));
    let stages = vec![
        Stage::OnOff,
        Stage::Layer(
            layer(2, 8, first, Dynamics::Spiking(Spiking { whole_layer: true, ..spiking })),
            Learning::Local,
        ),
        Stage::MaxPooling(Window { stride: [2, 1], ..Window::square(2, 1) }),
        Stage::Layer(layer(8, 8, Window::square(2, 1), Dynamics::Spiking(spiking)), Learning::Pooling),
        Stage::Layer(layer(8, 5, point, Dynamics::Nnmf { rounds: 30, epsilon: 0.5 }), Learning::Frozen),
        Stage::AveragePooling(point),
        Stage::learning(layer(5, 4, point, Dynamics::Spiking(spiking))),
    ];
    let settings = Settings {
        batch_size: 7,
        batches_per_update: 1,
        learning_rate: 0.001,
        weight_threshold: 1e-5,
        loss: Loss::CrossEntropy,
        augmentation: Some(Augmentation { flip: 0.25, ..Augmentation::FULL }),
        ..Settings::default()
    };
    let (architecture, data_path) = (Architecture { crop: 1, stages }, Some(folder.path().join("DATA")));
    assert_eq!(config, Config { architecture, settings, epochs: 3, weight_range: [1.0, 1.1], data_path });

    for config in
        [config, Config::default(), Config { architecture: Architecture::cifar10(), ..Config::default() }]
    {
        config.write(&folder.path().join("copy")).unwrap();
        assert_eq!(Config::read(&[folder.path().join("copy")]).unwrap(), config);
    }
}

#[test]
fn bad_configurations_are_refused_by_name() {
    let refused = |network: &str, def: &str, words| {
        assert_refused(Config::read(&[config_folder(network, def).path()]), words)
    };
    refused(
        &NETWORK.replace("NNMF", "CONV2D"),
        DEF,
        &["layer 4", "layer_type", "\"CONV2D\" is not supported"],
    );
    refused(&NETWORK.replace("[3, 2]", "[3]"), DEF, &["layer 1", "forward_kernel_size"]);
    refused(&NETWORK.replace("[2, 1]", "[0, 1]"), DEF, &["layer 2", "stride"]);
    refused(&NETWORK.replace("[8, 5]", "[80000, 50000]"), DEF, &["layer 4", "weights"]);
    refused(&NETWORK.replace("[5, 4]", "[5, 3]"), DEF, &["number_of_output_neurons"]);
    refused(&NETWORK[..90], DEF, &["network.json", "line 3"]);
    refused(&"[".repeat(100_000), DEF, &["network.json"]);
    refused("", DEF, &["network.json"]);
    refused(NETWORK, &DEF.replace("0.25", "\"half\""), &["def.json", "augmentation.flip_p"]);
    refused(NETWORK, &DEF.replace("[30]", "[30, 30]"), &["layer 3", "number_of_spikes"]);
    refused(NETWORK, &DEF.replace("7,", "0,"), &["batch_size"]);
    refused(NETWORK, &DEF.replace("\"loss_mode\": 1", "\"optimizer_name\": \"SGD\""), &["\"SGD\""]);
}

fn idx(shape: &[u32], values: &[u8]) -> Vec<u8> {
    let sides = shape.iter().flat_map(|side| side.to_be_bytes());
    [0, 0, 8, shape.len() as u8].into_iter().chain(sides).chain(values.iter().copied()).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A `[2, 2, 3]` array as big-endian f64 in Fortran order.
fn fortran(values: &[f32]) -> Vec<u8> {
    let header = format!("{:<117}\n", "{'descr': '>f8', 'fortran_order': True, 'shape': (2, 2, 3), }");
    let body = (0..12).flat_map(|i| f64::from(values[i % 2 * 6 + i / 2 % 2 * 3 + i / 4]).to_be_bytes());
    b"\x93NUMPY\x01\x00\x76\x00".iter().copied().chain(header.bytes()).chain(body).collect()
}

#[test]
fn images_read_the_same_however_they_are_saved() {
    let folder = tempfile::tempdir().unwrap();
    let (path, bytes) = (folder.path().join("images"), [0, 255, 51, 3, 4, 5, 6, 7, 8, 9, 10, 11]);
    let values = bytes.map(|byte| f32::from(byte) / 255.0);
    let expected = Images::new(values.to_vec(), [2, 1, 2, 3]).unwrap();
    for file in [
        idx(&[2, 2, 3], &bytes),
        gzip(&idx(&[2, 2, 3], &bytes)),
        fortran(&values),
        gzip(&fortran(&bytes.map(f32::from))),
    ] {
        fs::write(&path, file).unwrap();
        assert_eq!(read_images(&path).unwrap(), expected);
    }
    for shape in [[2, 2, 3, 1], [2, 1, 2, 3]] {
        npy::write(&path, &shape, &bytes).unwrap();
        assert_eq!(read_images(&path).unwrap(), expected);
    }

    let scaled = |values: [f32; 2]| Images::new(values.into(), [1, 1, 1, 2]).unwrap().values()[0];
    assert_h(&[[0.5, 1.000_000_1], [51.0, 200.0], [500.0, 1000.0]].map(scaled), &[0.5, 0.2, 0.5]);

    let data = Dataset { images: Images::new(values.to_vec(), [1, 2, 2, 3]).unwrap(), labels: vec![4] };
    write_split(folder.path(), Split::Test, &data).unwrap();
    let [images, labels] = find_split(folder.path(), Split::Test).unwrap();
    assert_eq!(npy::read(&images).unwrap().into_vec::<f32>().unwrap()[..2], [values[0], values[6]]);
    assert_eq!(read_dataset(&images, &labels, |_| Ok(5)).unwrap(), data);
    assert_refused(read_dataset(&images, &labels, |_| Ok(4)), &["TestLabelStorage.npy", "labels[0] is 4"]);
    assert_refused(find_split(folder.path(), Split::Train), &["TrainPatternStorage.npy"]);
}

#[test]
fn bad_images_are_refused() {
    let (folder, good) = (tempfile::tempdir().unwrap(), idx(&[2, 2, 3], &[1; 12]));
    let mut nan = [0.5; 12];
    nan[7] = f32::NAN;
    let files = [
        (Vec::new(), "empty"),
        (good[..9].to_vec(), "header"),
        (good[..20].to_vec(), "there are 4"),
        ([&good[..], &[0]].concat(), "there are more"),
        (gzip(&good)[..25].to_vec(), ""),
        (b"label,pixel0\n".to_vec(), "neither an IDX nor"),
        (idx(&[u32::MAX; 3], &[]), "no more than"),
        (idx(&[30_000, 1000, 1000], &[]), "no more than 16"),
        (
            gzip(&idx(&[100, 1000, 1000], &[0; 1000])),
            "needs 100000000 bytes, and there can be no more than 671",
        ),
        (gzip(&idx(&[100, 1000, 1000], &[])), "unpack one that has more"),
        (idx(&[12], &[1; 12]), "[N, X, Y]"),
        (idx(&[0, 2, 3], &[]), "at least one pixel"),
        (fortran(&nan), "images[1, 0, 0, 1]"),
    ];
    for (file, words) in files {
        fs::write(folder.path().join("bad"), file).unwrap();
        assert_refused(read_images(&folder.path().join("bad")), &["bad", words]);
    }
}

#[test]
fn weights_go_both_ways_and_must_match_the_network() {
    let (folder, architecture) = (tempfile::tempdir().unwrap(), Architecture::mnist());
    let path = |name: &str| Path::join(folder.path(), name);
    let read = || read_weights(architecture.clone(), folder.path());
    assert_refused(read(), &["Weight_L0_*.npy"]);
    let networks = [1, 2, 3].map(|seed| Network::random(architecture.clone(), seed).unwrap());
    for (network, epoch) in networks.iter().zip([9, 10, 11]) {
        write_weights(network, folder.path(), epoch).unwrap();
        assert_eq!(&read().unwrap(), network);
    }
    fs::remove_file(path("Weight_L4_S11.npy")).unwrap();
    assert_eq!(read().unwrap(), networks[1]);
    // A layer that has one file must not be mixed with later epochs of the others.
    fs::remove_file(path("Weight_L4_S9.npy")).unwrap();
    assert_eq!(read().unwrap(), networks[1]);

    let mut last: Vec<f64> = networks[1].weights()[5].iter().map(|&weight| 3.0 * f64::from(weight)).collect();
    npy::write(&path("Weight_L5_S10.npy"), &[96, 10], &last).unwrap();
    assert_h(&read().unwrap().weights()[5], &wide(&networks[1].weights()[5]));
    npy::write(&path("Weight_L5_S10.npy"), &[10, 96], &last).unwrap();
    assert_refused(read(), &["Weight_L5_S10.npy", "[10, 96]", "needs [96, 10]"]);
    last[23] = -1.0;
    npy::write(&path("Weight_L5_S10.npy"), &[96, 10], &last).unwrap();
    assert_refused(read(), &["Weight_L5_S10.npy", "weights[2, 3]"]);
    npy::write(&path("Weight_L1_S10.npy"), &[96, 10], &last).unwrap();
    assert_refused(read(), &["Weight_L1_S10.npy", "layer 1 has no weights"]);
}

#[test]
fn spiking_and_nnmf_layers_keep_their_step_sizes_apart() {
    for (epsilon_0, factor) in [(0.5, 0.5), (0.7, 0.3), (0.0, 2.0), (1.1, 0.123)] {
        let def = DEF.replace("0.5", &epsilon_0.to_string());
        let folder = config_folder(
            NETWORK,
            &def.replace("\"loss_mode\": 1", &format!("\"eps_xy_intitial\": {factor}")),
        );
        let config = Config::read(&[folder.path()]).unwrap();
        config.write(folder.path()).unwrap();
        assert_eq!(Config::read(&[folder.path()]).unwrap(), config);
    }
}

#[test]
fn settings_read_the_same_however_they_are_typed() {
    let folder = config_folder(NETWORK, DEF);
    let clean = Config::read(&[folder.path()]).unwrap();
    let def = DEF.replace("\"batch_size\": 7", "\"Batch_Size \": 7.0").replace("[30]", "[3e1]");
    fs::write(folder.path().join("def.json"), def).unwrap();
    fs::write(folder.path().join("network.json"), NETWORK.replace("[8, 5]", "[8.0, 5.00]")).unwrap();
    assert_eq!(Config::read(&[folder.path()]).unwrap(), clean);
}

#[test]
fn configurations_past_the_limits_are_refused() {
    let refused = |network: &str, def: &str, words| {
        assert_refused(Config::read(&[config_folder(network, def).path()]), words)
    };
    let layers = |count: usize, sizes: &str| {
        let (types, sizes) = (vec!["\"SbS\""; count].join(","), vec![sizes; count.min(9)].join(","));
        format!(
            r#"{{"network_structure": {{"layer_type": [{types}], "forward_neuron_numbers": [{sizes}]}}}}"#
        )
    };
    refused(&layers(150_000, "[1, 1]"), DEF, &["the number of layers"]);
    refused(&layers(9, "[16384, 16384]"), DEF, &["weights in all layers"]);
    refused(NETWORK, &DEF.replace("7,", "7.5,"), &["def.json", "batch_size"]);
    refused(
        NETWORK,
        &DEF.replace("\"epsilon_0\": 0.5", "\"forgetting_offset\": 1e30"),
        &["forgetting_offset"],
    );
    refused(
        NETWORK,
        &DEF.replace("\"loss_mode\": 1", "\"weight_noise_range\": [2, 1]"),
        &["weight_noise_range"],
    );
}

#[test]
fn bytes_and_floats_give_the_same_images() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("images");
    for (shape, modulus) in [([2, 5, 4, 3], 256), ([2, 3, 5, 4], 256), ([2, 5, 4, 3], 2)] {
        let bytes: Vec<u8> = (0..120).map(|i| (i * 7 % modulus) as u8).collect();
        npy::write(&path, &shape, &bytes).unwrap();
        let expected = Images::arranged(bytes.into_iter().map(f32::from).collect(), &shape).unwrap();
        assert_eq!((expected.shape(), read_images(&path).unwrap()), ([2, 3, 5, 4], expected));
    }
}

#[test]
fn one_file_of_a_download_may_be_unpacked() {
    let folder = tempfile::tempdir().unwrap();
    let paths =
        ["train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte"].map(|name| folder.path().join(name));
    paths.iter().for_each(|path| fs::write(path, []).unwrap());
    assert_eq!(find_split(folder.path(), Split::Train).unwrap(), paths);
}

#[test]
fn weights_that_cannot_all_be_written_replace_none() {
    let folder = tempfile::tempdir().unwrap();
    let [old, new] = [1, 2].map(|seed| Network::random(Architecture::mnist(), seed).unwrap());
    write_weights(&old, folder.path(), 0).unwrap();
    let (blocked, aside) = (folder.path().join("Weight_L4_S0.npy"), folder.path().join("aside"));
    fs::rename(&blocked, &aside).and_then(|()| fs::create_dir(&blocked)).unwrap();
    assert!(write_weights(&new, folder.path(), 0).unwrap_err().to_string().contains("Weight_L4_S0.npy"));
    fs::remove_dir(&blocked).and_then(|()| fs::rename(&aside, &blocked)).unwrap();
    assert_eq!(read_weights(Architecture::mnist(), folder.path()).unwrap(), old);
}

/// The checkpoint was written with these settings, after an epoch on these images.
#[test]
fn a_checkpoint_of_version_1_is_resumed() {
    let (folder, path) = (config_folder(NETWORK, DEF), Path::new("tests/data/checkpoint-1.npz"));
    let Config { architecture, settings, .. } = Config::read(&[folder.path()]).unwrap();
    let images = Images::new((0..7 * 42).map(|i| (i * 7 % 256) as f32).collect(), [7, 1, 6, 7]).unwrap();
    let (network, data) =
        (Network::random(architecture, 9).unwrap(), Dataset { images, labels: vec![0, 1, 2, 3, 0, 1, 2] });
    let mut trainer = Trainer::new(&Device::Cpu, &network, &data, None, settings).unwrap();
    assert_eq!(Trainer::settings_of(path).unwrap(), settings);
    trainer.resume(path).unwrap();
    let stored = npy::Npz::open(path).unwrap().values::<f32>("weights_6").unwrap().1;
    assert_eq!(trainer.network().unwrap().weights()[6], stored);
    assert_eq!(trainer.epoch(Progress::NONE).unwrap().number, 1);
}
