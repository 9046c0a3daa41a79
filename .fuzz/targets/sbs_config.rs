//! The commented JSON files of pytorch-sbs.
#![no_main]

use quadriga_fuzz::{accepted, choices, choose, file, scratch, target};
use quadriga_sbs::formats::Config;

fn seeds() -> Vec<Vec<u8>> {
    Config::default().write(&scratch("")).unwrap();
    choices(Config::FILES.map(|name| {
        let words: String = std::fs::read_to_string(scratch(name)).unwrap().split_whitespace().collect();
        format!("// a line\n/* a block */{words}").into_bytes()
    }))
}

fn attempt(bytes: &[u8]) -> Option<()> {
    let (replaced, bytes) = choose(&Config::FILES, bytes)?;
    let paths =
        Config::FILES.map(|name| if name == *replaced { file("own.json", bytes) } else { scratch(name) });
    let config = accepted(|| Config::read(&paths))?;
    accepted(|| config.architecture.classes([2, 28, 28]));
    accepted(|| config.architecture.core_seconds([1, 1, 28, 28])).map(drop)
}

target!(seeds, attempt);
