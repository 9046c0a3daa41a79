//! `quadriga sbs`.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;

use quadriga_common::npy::{self, Npz, NpzWriter};
use quadriga_sbs::Dataset;
use quadriga_sbs::formats::{Split, write_split};

use crate::program::Sandbox;

/// One population with two neurons, and a step size of 1.
fn write_case(sandbox: &Sandbox, weights: [f64; 4], spikes: &[i32]) {
    let mut file = NpzWriter::create(&sandbox.path("case.npz")).unwrap();
    file.add("weights", &[2, 2], &weights).unwrap();
    file.add("spikes", &[1, spikes.len(), 1, 1], spikes).unwrap();
    file.add("eps_t", &[2], &[1.0_f32; 2]).unwrap();
    file.finish().unwrap();
}

const WEIGHTS: [f64; 4] = [0.9, 0.1, 0.1, 0.9];

#[test]
fn update_writes_h() {
    let sandbox = Sandbox::new();
    write_case(&sandbox, WEIGHTS, &[-1, 0]);
    for (flag, expected) in [("", 0.7), ("--negative end", 0.5)] {
        assert_eq!(sandbox.json(&format!("sbs update case.npz -o out.npz {flag}"))["slots"], 2);
        let (shape, h) = Npz::open(&sandbox.path("out.npz")).unwrap().values::<f32>("h").unwrap();
        assert_eq!(shape, [1, 2, 1, 1]);
        assert!((h[0] - expected).abs() < 1e-6, "{h:?}");
    }
}

#[test]
fn update_refuses_bad_cases() {
    let sandbox = Sandbox::new();
    let refuses = |cause| sandbox.refuses("sbs update case.npz -o out.npz", &["case.npz", cause]);
    refuses("cannot read");
    write_case(&sandbox, WEIGHTS, &[0, 2]);
    refuses("spikes[0, 1, 0, 0]");
    write_case(&sandbox, [0.9, f64::NAN, 0.1, 0.9], &[0, 1]);
    refuses("weights[0, 1]");
    write_case(&sandbox, WEIGHTS, &[0, 1, 1]);
    refuses("eps_t");
    sandbox.refuses("sbs update case.npz -o ./case.npz", &["replace an input"]);
    let whole = sandbox.read("case.npz");
    for contents in [&[][..], &whole[..20], b"weights,spikes\n"] {
        sandbox.write("case.npz", contents);
        refuses("");
    }
}

/// A folder as pytorch-sbs's users have it, with a small network.
fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("DATA")).unwrap();
    write_split(&sandbox.path("DATA"), Split::Train, &Dataset::patterns(300, 8, 3, 1)).unwrap();
    write_split(&sandbox.path("DATA"), Split::Test, &Dataset::patterns(60, 8, 3, 2)).unwrap();
    sandbox.write("dataset.json", r#"{ "data_path": "./DATA/", "data_mode": "MNIST" }"#);
    sandbox.write(
        "network.json",
        r#"{ "network_structure": { "layer_type": ["SbS", "SbS"], // two layers
             "forward_neuron_numbers": [[1, 12], [12, 3]], "forward_kernel_size": [[8, 8]] } }"#,
    );
    sandbox.write(
        "def.json",
        r#"{ "batch_size": 15, "epoch_id_max": 3, "number_of_spikes": [128],
             "augmentation": { "crop_width_in_pixel": 0 },
             "learning_parameters": { "learning_rate_gamma_w": 0.3, "w_trainable": [true] } }"#,
    );
    sandbox
}

#[test]
fn training_resumes_and_its_weights_classify() {
    let sandbox = project();
    let whole = sandbox.json("sbs train --config . -o whole --device cpu --seed 5 --plot whole/loss.png");
    assert_eq!(whole["epochs"], 3);
    assert!(whole["accuracy"].as_f64().unwrap() > 0.9, "{whole}");
    assert!(sandbox.read("whole/loss.png").starts_with(b"\x89PNG"));

    sandbox.run("sbs train --config . -o parts --epochs 1 --seed 5 --device cpu --threads 1");
    sandbox.refuses("sbs train --config . -o parts", &["parts", "--resume"]);
    sandbox.refuses("sbs train --config . -o parts --resume --seed 4", &["checkpoint.npz", "seed"]);
    sandbox.run("sbs train --epochs 3 -o parts --resume --device cpu --threads 3");
    assert!(
        String::from_utf8(sandbox.read("parts/Settings/def.json")).unwrap().contains("\"epoch_id_max\": 3")
    );
    for file in ["Parameters/Weight_L0_S2.npy", "Parameters/Weight_L1_S2.npy", "history.csv", "training.svg"]
    {
        assert!(sandbox.read(&format!("whole/{file}")) == sandbox.read(&format!("parts/{file}")), "{file}");
    }

    let infer = "sbs infer --config dataset.json network.json def.json --weights whole --seed 5 --device cpu";
    let result = sandbox.json(&format!("{infer} -o classes.csv --plot result.svg"));
    assert_eq!(result["accuracy"], whole["accuracy"]);
    assert!(result["accuracy_by_spikes"][0]["accuracy"].as_f64() < result["accuracy"].as_f64());
    let [table, plot] =
        ["classes.csv", "result.svg"].map(|name| String::from_utf8(sandbox.read(name)).unwrap());
    assert!(
        table.starts_with("image,prediction,score_0,score_1,score_2\n0,0,") && table.lines().count() == 61
    );
    assert!(plot.contains("Confusion matrix") && plot.contains("Accuracy against spikes"));

    let unlabelled =
        sandbox.json(&format!("{infer} --images DATA/TestPatternStorage.npy --limit 7 -o classes.npy"));
    assert!(unlabelled["accuracy"].is_null());
    let classes: Vec<u32> = npy::read(&sandbox.path("classes.npy")).unwrap().into_vec().unwrap();
    assert_eq!(
        classes,
        result["predictions"].as_array().unwrap()[..7]
            .iter()
            .map(|class| class.as_u64().unwrap() as u32)
            .collect::<Vec<_>>()
    );
}

#[test]
fn bad_training_and_inference_leave_nothing() {
    let sandbox = project();
    sandbox.run("sbs train --config . --epochs 1");
    let infer = "sbs infer --weights sbs-run/Parameters -o classes.csv";
    npy::write(&sandbox.path("images.npy"), &[1, 28, 28], &[0_u8; 784]).unwrap();
    npy::write(&sandbox.path("labels.npy"), &[1], &[10_u8]).unwrap();
    sandbox.refuses(&format!("{infer} --images images.npy"), &["Weight_L1_S0.npy", "layer 1"]);
    sandbox.refuses(
        &format!("{infer} --images images.npy --labels labels.npy"),
        &["labels.npy", "labels[0] is 10"],
    );
    sandbox.refuses(
        &format!("{infer} --images DATA/TestPatternStorage.npy"),
        &["TestPatternStorage.npy", "does not fit"],
    );
    sandbox.refuses(&format!("{infer} --images def.json"), &["def.json", "neither an IDX nor"]);
    sandbox.refuses(infer, &["--images"]);
    for input in ["DATA/TestLabelStorage.npy", "sbs-run/Parameters/Weight_L0_S0.npy"] {
        let line = format!("sbs infer --config . --weights sbs-run/Parameters -o {input}");
        sandbox.refuses(&line, &["replace an input"]);
    }
    sandbox.refuses("sbs train --config . --data nowhere -o new", &["nowhere", "TrainPatternStorage.npy"]);
    sandbox.refuses("sbs train --config . -o new --plot new/loss.gif", &["--plot"]);
    sandbox.refuses("sbs train --config . -o new --resume", &["checkpoint.npz"]);
    sandbox.write("network.json", r#"{ "network_structure": { "layer_type": ["CONV2D"] } }"#);
    sandbox.refuses("sbs train --config . -o new", &["CONV2D"]);
}

#[test]
fn idx_files_go_through_the_standard_network() {
    let sandbox = Sandbox::new();
    for split in ["train", "t10k"] {
        let header = [0, 0, 8, 3, 0, 0, 0, 1, 0, 0, 0, 28, 0, 0, 0, 28];
        sandbox.write(&format!("{split}-images-idx3-ubyte"), [&header[..], &[51; 784]].concat());
        sandbox.write(&format!("{split}-labels-idx1-ubyte"), [0, 0, 8, 1, 0, 0, 0, 1, 7]);
    }
    assert_eq!(sandbox.json("sbs convert . -o DATA")["test_images"], 1);
    let read =
        |name: &str| npy::read(&sandbox.path(&Path::new("DATA").join(name).to_string_lossy())).unwrap();
    assert_eq!(
        read("TrainPatternStorage.npy"),
        npy::Array { shape: vec![1, 28, 28], data: npy::Data::F32(vec![0.2; 784]) }
    );
    assert_eq!(read("TestLabelStorage.npy").data, npy::Data::U64(vec![7]));

    sandbox.refuses("sbs convert DATA -o DATA", &["exists already"]);
    sandbox.run("sbs init net --preset fashion --data DATA");
    sandbox.refuses("sbs init net", &["exists already"]);
    sandbox.run("sbs train --config net --epochs 1");
    let result = sandbox.json("sbs infer --weights sbs-run/Parameters --images t10k-images-idx3-ubyte --labels t10k-labels-idx1-ubyte");
    assert_eq!(result["confusion"][7].as_array().unwrap().iter().filter(|&count| count == 1).count(), 1);
}

#[test]
fn a_previous_layer_is_reused_and_stays_frozen() {
    let sandbox = project();
    let weights: Vec<f32> = (0..64 * 12).map(|i| f32::from(i / 12 % 2 == i % 2) / 32.0).collect();
    std::fs::create_dir(sandbox.path("Previous")).unwrap();
    npy::write(&sandbox.path("Previous/Weight_L0_S7.npy"), &[64, 12], &weights).unwrap();
    sandbox.write("frozen.json", r#"{ "learning_parameters": { "w_trainable": [false, true] } }"#);
    let output = sandbox.run("sbs train --config . frozen.json --epochs 1 --until-accuracy 1");
    let notes = String::from_utf8(output.stderr).unwrap();
    assert!(
        ["Weight_L0_S7.npy", "layer 1 has no file", "ran out"].iter().all(|note| notes.contains(note)),
        "{notes}"
    );
    assert_eq!(
        sandbox.read("sbs-run/Parameters/Weight_L0_S0.npy"),
        sandbox.read("Previous/Weight_L0_S7.npy")
    );
}

#[test]
fn two_runs_cannot_share_a_folder() {
    let sandbox = project();
    sandbox.run("sbs train --config . --epochs 1");
    let (checkpoint, other) =
        (sandbox.read("sbs-run/checkpoint.npz"), File::open(sandbox.path("sbs-run/.lock")).unwrap());
    other.lock().unwrap();
    sandbox.refuses("sbs train --resume --epochs 2", &["another run", "sbs-run"]);
    assert!(sandbox.read("sbs-run/checkpoint.npz") == checkpoint);
}

/// A kill lands wherever it happens to; every place must do.
#[test]
fn a_killed_run_resumes_to_the_unbroken_one() {
    let sandbox = project();
    let mut child = sandbox
        .command("sbs train --config . --epochs 40 --device cpu")
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut notes = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(notes.any(|note| note.unwrap().starts_with("epoch 1:")));
    child.kill().and_then(|()| child.wait()).unwrap();
    sandbox.run("sbs infer --config . --weights sbs-run --device cpu");
    let done = sandbox.json("sbs train --resume --epochs 0 --device cpu")["epochs"].as_u64().unwrap();
    let epochs = format!("--epochs {} --device cpu", done + 1);
    sandbox.run(&format!("sbs train --resume {epochs}"));
    sandbox.run(&format!("sbs train --config . -o whole {epochs}"));
    for file in [&format!("Parameters/Weight_L0_S{done}.npy"), "history.csv", "training.svg"] {
        assert!(sandbox.read(&format!("whole/{file}")) == sandbox.read(&format!("sbs-run/{file}")), "{file}");
    }
}

#[test]
#[cfg(unix)]
fn odd_names_stay_text() {
    let (sandbox, name) = (project(), "=<script>\"a\"\n'b' # c");
    std::fs::rename(sandbox.path("DATA"), sandbox.path(name)).unwrap();
    let run = |line: &str, names: &[&str]| {
        let output = sandbox.command(line).args(names).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()
    };
    let first = run("sbs train --json --config . --epochs 1", &["--data", name, "-o", name]);
    assert_eq!(first["weights"], format!("{name}/Parameters"));
    // This finds the data through the name that the first run wrote into its settings.
    assert_eq!(run("sbs train --json --resume --epochs 2", &["-o", name])["epochs"], 2);
}
