//! KNP's two text forms of spikes.
#![no_main]

use quadriga_fuzz::{accepted, choices, choose, target};
use quadriga_snn::network::{Input, TextForm};

const FORMS: [TextForm; 2] = [TextForm::Indices, TextForm::ValuesAbove(0.5)];
const CHANNELS: u32 = 3;

fn attempt(bytes: &[u8]) -> Option<()> {
    let (&form, bytes) = choose(&FORMS, bytes)?;
    let (text, mut input) = (str::from_utf8(bytes).ok()?, Input::new("input", CHANNELS));
    accepted(|| input.parse(text, form))?;
    assert!(input.spikes.iter().flatten().all(|&index| index < CHANNELS));
    Some(())
}

target!(|| choices(["0, 2\r\n\r\n1 1\n", "0 1 0.7\n1e0,0,-1\n"].map(Vec::from)), attempt);
