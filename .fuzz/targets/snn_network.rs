//! The JSON network file.
#![no_main]

use quadriga_fuzz::{accepted, in_repository, snn, target};
use quadriga_snn::Network;

fn seeds() -> Vec<Vec<u8>> {
    let shortened = |name| {
        let mut network =
            Network::load(in_repository(&format!("crates/snn/tests/data/{name}.json"))).unwrap();
        network.inputs.iter_mut().for_each(|input| input.spikes.truncate(4));
        network.to_json().into_bytes()
    };
    let cases = ["additive_stdp", "altai_modes", "blifat_blocking", "lif", "resource_dopamine_forcing"];
    cases.map(shortened).into_iter().chain([snn::VARIED.into()]).collect()
}

fn attempt(bytes: &[u8]) -> Option<()> {
    let text = str::from_utf8(bytes).ok()?;
    snn::run(accepted(|| Network::from_json(text))?)
}

target!(seeds, attempt);
