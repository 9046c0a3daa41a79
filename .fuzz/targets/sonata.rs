//! SONATA folders, one file replaced at a time.
#![no_main]

use std::fs;
use std::sync::LazyLock;

use quadriga_fuzz::{accepted, choices, choose, file, scratch, snn, target};
use quadriga_snn::{Network, sonata};

const NAMES: [&str; 5] =
    ["network_config.json", "neurons.csv", "synapses.csv", "populations.h5", "projections.h5"];

/// Each file's path in the scratch folder, and its valid content.
static FILES: LazyLock<Vec<(String, Vec<u8>)>> = LazyLock::new(|| {
    let network = r#"{ "schema": "quadriga-snn/1", "inputs": [{ "name": "in", "size": 2 }],
        "populations": [{ "name": "b", "model": "blifat", "size": 3 }],
        "projections": [{ "pre": "in", "post": "b", "source": [0, 1], "target": [2, 0] }] }"#;
    sonata::save_lossy(&Network::from_json(network).unwrap(), scratch("folder")).unwrap();
    let paths = NAMES.map(|name| format!("folder/network/{name}"));
    paths.map(|path| (path.clone(), fs::read(scratch(&path)).unwrap())).into()
});

fn attempt(bytes: &[u8]) -> Option<()> {
    let ((path, valid), bytes) = choose(&FILES, bytes)?;
    file(path, bytes);
    let network = accepted(|| sonata::load(scratch("folder")));
    file(path, valid);
    snn::run(network?)
}

target!(|| choices(FILES.iter().map(|(_, bytes)| bytes.clone())), attempt);
