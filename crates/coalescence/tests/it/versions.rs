//! Files that earlier versions wrote. They are never made again: a change of format gets a new folder.

use std::fs;
use std::path::Path;

use quadriga_coalescence::Progress;
use quadriga_coalescence::config::{Config, Reporters};
use quadriga_coalescence::study::{self, Alone};

use crate::cases::assorted;
use crate::study::{labelled, run_on};

const FIRST: &str = "tests/data/version_1";

#[test]
fn checkpoints_of_version_1_resume() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    fs::create_dir(folder.join("log")).unwrap();
    for name in ["log/0", "times.csv", "events.ron", "events.ron.checkpoint"] {
        fs::copy(Path::new(FIRST).join(name), folder.join(name)).unwrap();
    }
    let first = Path::new(FIRST);
    for (path, expected) in [
        (first.join("auto.ron"), (10, 124.862)),
        (first.join("shared.ron"), (8, 76.354)),
        (folder.join("events.ron"), (8, 76.354)),
    ] {
        let request = study::Request { labelled: 0, ..labelled(folder) };
        let summary =
            run_on(&Alone, Config::read(&path).unwrap(), request, Progress::NONE).unwrap().runs[0].summary;
        assert_eq!((summary.richness, (summary.last_time * 1e3).round() / 1e3), expected, "{path:?}");
    }
    assert_eq!(fs::read_to_string(folder.join("times.csv")).unwrap().lines().count(), 1 + 8);
}

#[test]
fn a_part_of_version_1_merges() {
    let merged =
        study::merge(&[Path::new(FIRST).join("whole.part")], &Reporters::default(), &|_| {}, Progress::NONE);
    assert_eq!(merged.unwrap().richness, 8);
}

/// A checkpoint is refused if its model's checksum has changed.
#[test]
fn every_kind_of_model_keeps_its_fingerprint() {
    let found: Vec<_> = (0..12).map(|kind| assorted(kind, 6).fingerprint().to_string()).collect();
    assert_eq!(
        found.join(" "),
        fs::read_to_string(Path::new(FIRST).join("fingerprints.txt")).unwrap().trim()
    );
}
