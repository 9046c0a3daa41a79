//! `quadriga snn`, end to end.

use serde_json::{Value, json};

use crate::program::Sandbox;

const CASE: &str = include_str!("../../crates/snn/tests/data/resource_stop_learning.json");

fn read_json(sandbox: &Sandbox, name: &str) -> Value {
    serde_json::from_slice(&sandbox.read(name)).unwrap()
}

/// A neuron that repeats an input's spikes, which come from `input`.
fn relay(name: &str, input: Value) -> String {
    let projection =
        json!({ "pre": "x", "post": name, "connector": "one_to_one", "params": { "weight": 2 } });
    let population = json!({ "name": name, "model": "blifat", "size": 2 });
    json!({ "steps": 5, "inputs": [input], "populations": [population], "projections": [projection] })
        .to_string()
}

#[test]
fn a_case_saved_on_windows_gives_knps_spikes() {
    let sandbox = Sandbox::new();
    sandbox.write("net.json", format!("\u{feff}{}", CASE.replace('\n', "\r\n")));
    let report = sandbox.json("snn run net.json -o out.json --semantics knp --plot raster.svg");
    let expected = &serde_json::from_str::<Value>(CASE).unwrap()["expected"];
    assert_eq!(read_json(&sandbox, "out.json")["spikes"], expected["spikes"]);
    assert_eq!(report["steps"], 220);
    assert!(String::from_utf8(sandbox.read("raster.svg")).unwrap().contains("rate (Hz)"));
    sandbox.run("snn run net.json -o corrected.json");
    assert_ne!(read_json(&sandbox, "corrected.json")["spikes"], expected["spikes"]);
}

#[test]
fn a_run_resumed_from_a_checkpoint_writes_the_same_file() {
    let sandbox = Sandbox::new();
    sandbox.write("net.json", CASE);
    sandbox.run("snn run net.json -o whole.json");
    sandbox.run("snn run net.json --steps 77 --checkpoint state");
    sandbox.refuses("snn run state --seed 9", &["state", "keeps its seed"]);
    sandbox.refuses("snn run state --steps 5", &["at step 77"]);
    sandbox.run("snn run state -o resumed.json --checkpoint state");
    assert_eq!(sandbox.read("resumed.json"), sandbox.read("whole.json"));
    sandbox.run("snn convert state trained.json");
    let learned = &read_json(&sandbox, "whole.json")["synapses"]["x_to_a"]["last_spike_step"];
    assert_eq!(&read_json(&sandbox, "trained.json")["projections"][0]["params"]["last_spike_step"], learned);
}

#[test]
fn a_run_that_diverges_says_so_and_keeps_its_spikes() {
    let sandbox = Sandbox::new();
    let params = json!({ "potential": 2, "dynamic_threshold": 1e-300, "threshold_decay": 1e100, "potential_decay": 1 });
    let population = json!({ "name": "n", "model": "blifat", "size": 1, "params": params });
    sandbox.write("net.json", json!({ "steps": 2e1, "populations": [population] }).to_string());
    let output = sandbox.command("snn run net.json -o out.csv --checkpoint state").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("dynamic_threshold of neuron 0 is inf"));
    assert_eq!(sandbox.read("out.csv"), b"population,neuron,step,time_ms\nn,0,0,0.0\n");
}

#[test]
fn text_input_goes_to_csv_and_npz_and_a_name_stays_text() {
    let sandbox = Sandbox::new();
    sandbox.write("spikes.txt", "1\r\n\r\n0, 1\r\n");
    sandbox.write(
        "net.json",
        relay("=a,\"b\"", json!({ "name": "x", "size": 2, "text": { "file": "spikes.txt" } })),
    );
    sandbox.run("snn run net.json -o out.csv -o OUT.NPZ");
    let csv =
        "population,neuron,step,time_ms\nN,1,1,0.1\nN,0,3,0.3\nN,1,3,0.3\n".replace('N', "\"'=a,\"\"b\"\"\"");
    assert_eq!(String::from_utf8(sandbox.read("out.csv")).unwrap(), csv);
    let mut npz = quadriga_common::npy::Npz::open(&sandbox.path("OUT.NPZ")).unwrap();
    assert_eq!(npz.values::<u64>("=a,\"b\".steps").unwrap().1, [1, 3, 3]);
}

#[test]
fn images_come_from_an_npy_file() {
    let sandbox = Sandbox::new();
    sandbox
        .write("net.json", relay("n", json!({ "name": "x", "size": 2, "images": { "file": "images.npy" } })));
    quadriga_common::npy::write(&sandbox.path("images.npy"), &[1, 2], &[255u8, 128]).unwrap();
    assert_eq!(sandbox.json("snn run net.json")["populations"]["n"]["spikes"], 6);
    quadriga_common::npy::write(&sandbox.path("images.npy"), &[2, 3], &[0u8; 6]).unwrap();
    sandbox.refuses("snn run net.json", &["images.npy", "shape [2, 3]"]);
}

#[test]
fn an_example_runs_and_the_models_are_listed() {
    let sandbox = Sandbox::new();
    sandbox.run("snn example cuba -o cuba.json");
    let spikes =
        |options| sandbox.json(&format!("snn run cuba.json --steps 300 {options}"))["populations"].take();
    assert_eq!(spikes("--threads 1"), spikes("--threads 2"));
    assert_ne!(spikes("--seed 1"), spikes("--seed 2"));
    assert_eq!(sandbox.json("snn models")["models"]["izhikevich"]["fields"]["d"]["default"], 8.0);
}

#[test]
fn bad_input_names_the_file_and_the_cause() {
    let sandbox = Sandbox::new();
    let good = relay("n", json!({ "name": "x", "size": 2 }));
    for (contents, cause) in [
        (String::new(), "empty"),
        (good[..40].to_owned(), "EOF"),
        ("[1, 2]".to_owned(), "not a JSON network"),
        (good.replace("\"weight\":2", "\"weight\":NaN"), "params.weight: NaN is not a finite"),
        (good.replace("\"weight\":2", "\"weight\":[1,-Infinity]"), "weight[1]: Infinity is not a finite"),
        (good.replace("\"weight\":2", "\"weight\":2,\"weight\":3"), "given twice"),
        (good.replace("\"weight\":2", "\"delay\":0"), "delay of 0"),
        (good.replace("\"weight\":2", "\"weight\":[1,2,3]"), "3 values, not 2"),
        (relay("n", json!({ "name": "x", "size": 2, "spikes": [[2]] })), "has size 2"),
    ] {
        sandbox.write("net.json", contents);
        sandbox.refuses("snn run net.json -o out.json", &["net.json", cause]);
    }
    sandbox.write("net.json", good);
    sandbox.refuses("snn run missing.json", &["missing.json"]);
    sandbox.refuses("snn run net.json -o out.txt", &[".json, .csv or .npz"]);
    sandbox.refuses("snn run net.json -o ./net.json", &["replace an input"]);
    sandbox.write("spikes.csv", "0,1\n");
    sandbox.refuses("snn run net.json --input x=spikes.csv -o spikes.csv", &["replace an input"]);
    sandbox
        .write("text.json", relay("n", json!({ "name": "x", "size": 2, "text": { "file": "spikes.csv" } })));
    sandbox.refuses("snn run text.json --checkpoint spikes.csv", &["replace an input"]);
    sandbox.refuses("snn run net.json -o out.json --checkpoint ./out.json", &["two outputs"]);
    sandbox.refuses("snn run net.json --verify --device cpu", &["needs a GPU"]);
}

#[test]
#[ignore = "needs a GPU"]
fn verify_holds_cuda_against_the_cpu() {
    let sandbox = Sandbox::new();
    sandbox.write("net.json", CASE);
    let verified = sandbox.json("snn run net.json --verify")["verified"].take();
    assert_eq!((&verified["steps"], &verified["largest_difference"]), (&json!(220), &json!(0.0)));
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_under_one_output_costs_no_other() {
    let sandbox = Sandbox::new();
    sandbox.write("net.json", CASE);
    for name in ["full.json", "full.ck"] {
        std::os::unix::fs::symlink("/dev/full", sandbox.path(name)).unwrap();
    }
    let line = "snn run net.json --checkpoint full.ck -o full.json -o out.csv --plot raster.svg";
    let output = sandbox.command(line).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1));
    assert!(["full.ck", "full.json", "No space"].iter().all(|word| message.contains(word)), "{message}");
    assert!(sandbox.read("out.csv").len() > 100 && sandbox.read("raster.svg").len() > 100);
}

#[test]
fn a_name_stays_text_in_a_plot_and_a_sonata_folder_whose_files_are_no_outputs() {
    let (sandbox, name) = (Sandbox::new(), "=<script>\"a\"\n/b");
    sandbox.write("net.json", relay(name, json!({ "name": "x", "size": 2 })));
    sandbox.run("snn convert net.json folder");
    let report = sandbox.json("snn run folder --steps 2 --plot raster.svg");
    assert_eq!(report["populations"][name]["size"], 2);
    assert!(!String::from_utf8(sandbox.read("raster.svg")).unwrap().contains("<script"));
    sandbox.refuses("snn run folder -o folder/config.json", &["replace an input"]);
    sandbox.refuses("snn convert folder folder/network/network_config.json", &["replace an input"]);
    sandbox.refuses("snn run net.json --plot a.svg --checkpoint folder/../a.svg", &["two outputs"]);
}

/// Runs a command under a limit of `ulimit`, and gives what it says as it fails.
#[cfg(target_os = "linux")]
fn fails_under(sandbox: &Sandbox, limit: &str, line: &str) -> String {
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", &format!("ulimit {limit} && exec \"$0\" {line} --device cpu --threads 1 --quiet")]);
    let output = shell.arg(sandbox.command("").get_program()).current_dir(sandbox.path("")).output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{message}");
    message
}

#[test]
#[cfg(target_os = "linux")]
fn spikes_that_fill_the_memory_end_the_run_and_are_written() {
    let sandbox = Sandbox::new();
    let population =
        json!({ "name": "n", "model": "lif", "size": 1000, "params": { "activation_threshold": -1 } });
    sandbox.write("net.json", json!({ "steps": 1e9, "populations": [population] }).to_string());
    let message = fails_under(&sandbox, "-v 620000", "snn run net.json --plot raster.svg --checkpoint state");
    assert!(message.contains("stopped at step") && message.contains("record.spikes"), "{message}");
    assert!(sandbox.read("raster.svg").len() > 100);
    let stopped = quadriga_snn::Checkpoint::load(sandbox.path("state")).unwrap().steps();
    let resumed = sandbox.json(&format!("snn run state --steps {}", stopped + 3));
    assert_eq!(resumed["populations"]["n"]["spikes"], 3000);
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_leaves_the_earlier_checkpoint_and_sonata_folder() {
    let sandbox = Sandbox::new();
    sandbox.write("small.json", relay("n", json!({ "name": "x", "size": 2 })));
    sandbox.write("net.json", CASE);
    let earlier = || ["state", "folder/network/populations.h5"].map(|name| sandbox.read(name));
    sandbox.run("snn run small.json --checkpoint state");
    sandbox.run("snn convert small.json folder");
    let (before, files) = (earlier(), sandbox.files());
    for line in ["snn run net.json --checkpoint state", "snn convert net.json folder --lossy"] {
        let message = fails_under(&sandbox, "-f 2", line);
        assert!(message.contains("cannot write") && message.lines().count() == 1, "{message}");
    }
    assert!(earlier() == before && sandbox.files() == files);
    assert_eq!(std::fs::read_dir(sandbox.path("folder")).unwrap().count(), 2);
}
