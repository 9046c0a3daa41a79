//! The body of an `snn` checkpoint, under a checksum that holds.
#![no_main]

use quadriga_common::StoredFormat;
use quadriga_fuzz::{accepted, scratch, snn, target};
use quadriga_snn::{Checkpoint, Device, Network, Simulation};

const FORMAT: StoredFormat = StoredFormat { kind: "snn checkpoint", version: 1 };

fn seeds() -> Vec<Vec<u8>> {
    let mut simulation = Simulation::new(Network::from_json(snn::VARIED).unwrap(), &Device::Cpu).unwrap();
    let after = |steps| {
        simulation.run(steps).unwrap();
        simulation.send("cue", &[1]).unwrap();
        simulation.checkpoint().unwrap().save(scratch("seed")).unwrap();
        FORMAT.read(&scratch("seed")).unwrap().body
    };
    [0, 4].map(after).into()
}

fn attempt(bytes: &[u8]) -> Option<()> {
    FORMAT.write(&scratch("own"), |body| body.write_all(bytes)).unwrap();
    let checkpoint = accepted(|| Checkpoint::load(scratch("own")))?;
    let checkpoint = Some(checkpoint).filter(|checkpoint| snn::is_small(checkpoint.network()))?;
    let mut simulation = accepted(|| Simulation::resume(checkpoint, &Device::Cpu))?;
    simulation.run(4).ok()?;
    simulation.recording().write_csv(scratch("out.csv")).ok()?;
    simulation.recording().write_npz(scratch("out.npz")).ok()
}

target!(seeds, attempt);
