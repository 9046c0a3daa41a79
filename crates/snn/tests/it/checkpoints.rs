//! The checkpoint file. `tests/data/version_1.ck` is [`kept`] after 7 steps, and must always resume.

use quadriga_common::StoredFormat;
use quadriga_snn::{Checkpoint, Device, Network, Simulation};

use crate::properties::rich_network;
use crate::support::{assert_same, run};

const FORMAT: StoredFormat = StoredFormat { kind: "snn checkpoint", version: 1 };
const KEPT: &str = "tests/data/version_1.ck";

fn kept() -> Network {
    Network::load("tests/data/version_1.net").unwrap()
}

#[test]
fn a_checkpoint_of_the_first_version_resumes() {
    let mut simulation = Simulation::resume(Checkpoint::load(KEPT).unwrap(), &Device::Cpu).unwrap();
    simulation.run(40).unwrap();
    assert_same(&simulation, &run(&kept(), &Device::Cpu, 47));
    assert!(simulation.recording().spikes.iter().all(|spikes| spikes.total() > 0));
}

#[test]
fn a_damaged_checkpoint_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state");
    run(&rich_network(1, false), &Device::Cpu, 5).checkpoint().unwrap().save(&path).unwrap();
    let bytes = std::fs::read(&path).unwrap();
    let flipped = |at: usize| [&bytes[..at], &[bytes[at] ^ 2], &bytes[at + 1..]].concat();
    let cases = [
        (b"{}".to_vec(), "not a Quadriga snn checkpoint"),
        (bytes[..38].to_vec(), "cut off"),
        (bytes[..bytes.len() - 9].to_vec(), "cut off"),
        (flipped(100), "damaged"),
        (flipped("quadriga snn checkpoint, version ".len()), "version 3"),
    ];
    for (contents, expected) in cases {
        std::fs::write(&path, contents).unwrap();
        let error = Checkpoint::load(&path).unwrap_err();
        assert!(error.is_bad_input() && error.to_string().contains(expected), "{error}");
    }
}

/// A checksum can be made to hold, and a GPU checks no address.
#[test]
fn parts_that_do_not_belong_together_are_refused() {
    let whole: ciborium::Value =
        ciborium::from_reader(&FORMAT.read(KEPT.as_ref()).unwrap().body[..]).unwrap();
    let cases: [(&[&str], ciborium::Value); 6] = [
        (&["in_flight", "precision", "formats", "", ""], ciborium::Value::Null),
        (&["in_flight", "precision", "formats", "", "", "exponent"], i32::MIN.into()),
        (&["in_flight", "precision", "demands"], Vec::<ciborium::Value>::new().into()),
        (&["in_flight", "cells"], vec![0xFFu8; 24].into()),
        (&["in_flight", "due"], vec![0xFFu8; 12].into()),
        (&["recording", "spikes", "", "counts"], vec![0xFFu8; 64].into()),
    ];
    for (path, value) in cases {
        let (mut forged, mut bytes) = (whole.clone(), Vec::new());
        // An empty key stands for the first of a list.
        *path.iter().fold(&mut forged, |part, key| match part {
            ciborium::Value::Map(all) => {
                &mut all.iter_mut().find(|(name, _)| name.as_text() == Some(key)).unwrap().1
            }
            list => &mut list.as_array_mut().unwrap()[0],
        }) = value;
        ciborium::into_writer(&forged, &mut bytes).unwrap();
        let resumed = Simulation::resume(ciborium::from_reader(&bytes[..]).unwrap(), &Device::Cpu);
        assert!(resumed.is_err_and(|error| error.is_bad_input()), "{path:?}");
    }
}
