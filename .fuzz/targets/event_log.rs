//! A segment of an event log, replayed.
#![no_main]

use quadriga_coalescence::Progress;
use quadriga_coalescence::config::Replay;
use quadriga_coalescence::study::replay;
use quadriga_fuzz::coalescence::{disc, study};
use quadriga_fuzz::{accepted, file, scratch, target};

fn seeds() -> Vec<Vec<u8>> {
    study(&disc(r#"log: EventLog(directory: "log", capacity: 12)"#)).unwrap();
    let segments = (0..).map_while(|number| std::fs::read(scratch(&format!("log/{number}"))).ok());
    segments.collect()
}

fn attempt(bytes: &[u8]) -> Option<()> {
    file("segment", bytes);
    let text = r#"(log: EventLog(segments: ["segment"]), mode: WarnOnly,
        reporters: [Plugin(library: "", reporters: [Counter(), Biodiversity()])])"#;
    let config = Replay::parse(text, &scratch("")).unwrap();
    accepted(|| replay(&config, &|_| (), Progress::NONE)).map(drop)
}

target!(seeds, attempt);
