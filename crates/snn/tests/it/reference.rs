//! Whole runs of KNP itself.

use std::path::PathBuf;

use quadriga_device::test_on_devices;
use quadriga_snn::{Device, Network, Semantics, Simulation};
use serde_json::Value;

use crate::support::on_threads;

/// Integers and flags exactly, floats within KNP's parity tolerance, and no key more or less.
fn assert_agrees(ours: &Value, theirs: &Value, place: &str) {
    match (ours, theirs) {
        (Value::Object(ours), Value::Object(theirs)) => {
            assert_eq!(ours.len(), theirs.len(), "{place}");
            theirs
                .iter()
                .for_each(|(key, value)| assert_agrees(&ours[key], value, &format!("{place}.{key}")));
        }
        (Value::Array(ours), Value::Array(theirs)) => {
            assert_eq!(ours.len(), theirs.len(), "{place}");
            for (i, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
                assert_agrees(ours, theirs, &format!("{place}[{i}]"));
            }
        }
        _ if ours.is_f64() => {
            let (a, b) = (ours.as_f64().unwrap(), theirs.as_f64().unwrap());
            assert!((a - b).abs() <= 1e-4 + 1e-6 * a.abs().max(b.abs()), "{place}: {a} and {b}");
        }
        _ => assert_eq!(ours, theirs, "{place}"),
    }
}

fn check_cases(device: &Device, partitions: u32) {
    let files = std::fs::read_dir("tests/data").unwrap().map(|entry| entry.unwrap().path());
    let cases: Vec<PathBuf> =
        files.filter(|path| path.extension().is_some_and(|kind| kind == "json")).collect();
    assert_eq!(cases.len(), 12);
    let folder = tempfile::tempdir().unwrap();
    let json = |path: &PathBuf| serde_json::from_slice::<Value>(&std::fs::read(path).unwrap()).unwrap();
    for case in cases {
        let mut network = Network::load(&case).unwrap();
        network.semantics = Semantics::Knp;
        let (steps, out) = (network.steps, folder.path().join("out.json"));
        let mut simulation =
            on_threads(2, || Simulation::with_partitions(network, device, partitions).unwrap());
        simulation.run(steps).unwrap();
        simulation.write_json(&out).unwrap();
        assert_agrees(&json(&out), &json(&case)["expected"], &case.display().to_string());
    }
}

fn cases_pass_in_one_partition(device: &Device) {
    check_cases(device, 1)
}

fn cases_pass_in_several_partitions(device: &Device) {
    check_cases(device, 3)
}

test_on_devices!(cases_pass_in_one_partition, cases_pass_in_several_partitions);
