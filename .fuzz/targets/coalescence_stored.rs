//! The bodies of coalescence's checkpoints and parts, under a checksum that holds.
#![no_main]

use quadriga_coalescence::Progress;
use quadriga_coalescence::config::Reporters;
use quadriga_coalescence::study::merge;
use quadriga_common::StoredFormat;
use quadriga_fuzz::coalescence::{disc, study};
use quadriga_fuzz::{accepted, choices, choose, scratch, target};

const CHECKPOINT: StoredFormat = StoredFormat { kind: "coalescence checkpoint", version: 1 };
const PART: StoredFormat = StoredFormat { kind: "coalescence part", version: 1 };

/// Each file's name and format, and the keys of the run that writes it.
const FILES: [(&str, StoredFormat, &str); 3] = [
    ("a.ron.checkpoint", CHECKPOINT, r#"pause: Pause(before: 2.0, config: "a.ron")"#),
    (
        "i.ron.checkpoint",
        CHECKPOINT,
        r#"pause: Pause(before: 2.0, config: "i.ron"), algorithm: Independent()"#,
    ),
    (
        "0-of-1.part",
        PART,
        "algorithm: Independent(parallelism_mode: IsolatedLandscape(partition: Partition(rank: 0, size: 1)))",
    ),
];

fn seeds() -> Vec<Vec<u8>> {
    choices(FILES.map(|(name, format, keys)| {
        study(&disc(keys)).unwrap();
        format.read(&scratch(name)).unwrap().body
    }))
}

fn attempt(bytes: &[u8]) -> Option<()> {
    let ((name, format, _), bytes) = choose(&FILES, bytes)?;
    format.write(&scratch(name), |body| body.write_all(bytes)).unwrap();
    match name.strip_suffix(".checkpoint") {
        Some(config) => study(&std::fs::read_to_string(scratch(config)).unwrap()).map(drop),
        None => {
            accepted(|| merge(&[scratch(name)], &Reporters::default(), &|_| (), Progress::NONE)).map(drop)
        }
    }
}

target!(seeds, attempt);
