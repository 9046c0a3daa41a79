//! Checkpoints: all that a run needs to go on, on any device.
//!
//! The file is the CBOR of a [`Checkpoint`], in the frame of a [`StoredFormat`].

use std::io;
use std::path::Path;

use quadriga_common::StoredFormat;
use quadriga_device::Device;
use serde::{Deserialize, Serialize};

use super::Simulation;
use crate::error::ensure;
use crate::plan::{InFlight, Inherited};
use crate::{Error, Network, Recording, Result};

const FORMAT: StoredFormat = StoredFormat { kind: "snn checkpoint", version: 1 };

/// A simulation between two steps: its state, its impacts in flight, its inputs and its recording.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    network: Network,
    step: u64,
    in_flight: InFlight,
    sent: Vec<u32>,
    fired: Vec<u32>,
    recording: Recording,
}

impl Checkpoint {
    /// The description, with the state in it.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// As [`Self::network`], without the rest.
    pub fn into_network(self) -> Network {
        self.network
    }

    /// The number of steps taken.
    pub fn steps(&self) -> u64 {
        self.step
    }

    /// Raises the description's `steps` to `steps`, so that a resumed run knows how far it was to go.
    pub fn extend_to(&mut self, steps: u64) {
        self.network.steps = self.network.steps.max(steps);
    }

    /// Writes its file, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(FORMAT.write(path.as_ref(), |body| {
            ciborium::into_writer(self, body).map_err(|error| match error {
                ciborium::ser::Error::Io(error) => error,
                ciborium::ser::Error::Value(cause) => io::Error::other(cause),
            })
        })?)
    }

    /// Whether the file starts as a checkpoint does.
    pub fn is_file(path: impl AsRef<Path>) -> bool {
        FORMAT.is_file(path.as_ref())
    }

    /// Reads its file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        ciborium::from_reader(&FORMAT.read(path)?.body[..])
            .map_err(|error| Error::file(path, format!("the checkpoint is damaged: {error}")))
    }
}

impl Simulation {
    /// Everything that [`Self::resume`] needs. Fails if some state is no longer finite.
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        self.check_finite()?;
        let network = self.network()?;
        network.check()?;
        Ok(Checkpoint {
            network,
            step: self.step,
            in_flight: InFlight::read(&self.plan, &*self.engine, self.step)?,
            sent: self.sent.clone(),
            fired: self.fired.clone(),
            recording: self.recording.clone(),
        })
    }

    /// Goes on from a checkpoint, with the results of the unbroken run whichever the device.
    pub fn resume(checkpoint: Checkpoint, device: &Device) -> Result<Self> {
        let Checkpoint { network, step, in_flight, sent, fired, recording } = checkpoint;
        ensure!(step <= super::LAST_STEP, "the checkpoint", "its step is out of range");
        let inherited = Inherited { step, in_flight: Some(&in_flight), keep_precision: true, previous: None };
        let fresh = Self::assemble(network, device, None, inherited)?;
        let inputs = fresh.plan.sources.emitters()..fresh.plan.sources.count();
        let fits =
            sent.iter().all(|source| inputs.contains(source)) && recording.continues_into(&fresh.recording);
        ensure!(fits, "the checkpoint", "its parts are not of one network");
        Ok(Self { sent, fired, recording, ..fresh })
    }
}
