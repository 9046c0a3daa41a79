//! Checkpoints: all that a run needs to go on, on any device.
//!
//! The file is [`MAGIC`], the version as a little-endian `u32`, the CBOR of a [`Checkpoint`], and
//! the CRC-32 of that CBOR.

use std::io::Write;
use std::path::Path;

use quadriga_common::{FileError, write_file};
use quadriga_device::Device;
use serde::{Deserialize, Serialize};

use super::Simulation;
use crate::error::ensure;
use crate::plan::{InFlight, Inherited};
use crate::{Error, Network, Recording, Result};

const MAGIC: &[u8] = b"\x89quadriga-snn\r\n\n";
const VERSION: u32 = 1;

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
        let mut body = Vec::new();
        ciborium::into_writer(self, &mut body).map_err(|error| Error::write(path.as_ref(), error))?;
        let parts = [MAGIC, &VERSION.to_le_bytes(), &body, &crc32fast::hash(&body).to_le_bytes()];
        Ok(write_file(path.as_ref(), |file| parts.iter().try_for_each(|part| file.write_all(part)))?)
    }

    /// Whether the file starts as a checkpoint does.
    pub fn is_file(path: impl AsRef<Path>) -> bool {
        let mut start = [0; MAGIC.len()];
        let read = |mut file: std::fs::File| std::io::Read::read_exact(&mut file, &mut start);
        path.as_ref().is_file() && std::fs::File::open(path).and_then(read).is_ok() && start == MAGIC
    }

    /// Reads its file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        std::fs::metadata(path).map_err(FileError::reading(path))?;
        if !Self::is_file(path) {
            return Err(Error::file(path, "it is not a checkpoint"));
        }
        let bytes = std::fs::read(path).map_err(FileError::reading(path))?;
        let damaged = || Error::file(path, "the checkpoint is damaged or cut off");
        let (version, rest) =
            bytes.get(MAGIC.len()..).and_then(<[u8]>::split_first_chunk).ok_or_else(damaged)?;
        let version = u32::from_le_bytes(*version);
        if version != VERSION {
            return Err(Error::file(
                path,
                format!("the checkpoint has version {version}, and {VERSION} is known"),
            ));
        }
        let (body, sum) = rest.split_last_chunk().ok_or_else(damaged)?;
        if crc32fast::hash(body) != u32::from_le_bytes(*sum) {
            return Err(damaged());
        }
        ciborium::from_reader(body).map_err(|error| Error::file(path, error))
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
        ensure!(step < 1 << 62, "the checkpoint", "its step is out of range");
        let inherited = Inherited { step, in_flight: Some(&in_flight), keep_precision: true };
        let fresh = Self::assemble(network, device, None, inherited)?;
        let inputs = fresh.plan.sources.emitters()..fresh.plan.sources.count();
        let fits =
            sent.iter().all(|source| inputs.contains(source)) && recording.continues_into(&fresh.recording);
        ensure!(fits, "the checkpoint", "its parts are not of one network");
        Ok(Self { sent, fired, recording, ..fresh })
    }
}
