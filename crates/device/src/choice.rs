//! Where a job runs, and how a user asks for that.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Gpu, Result};

/// Where a job runs.
#[derive(Clone, Debug)]
pub enum Device {
    /// The host's cores, through the current `rayon` pool.
    Cpu,
    /// A GPU.
    Gpu(Gpu),
}

impl fmt::Display for Device {
    /// `cpu`, `cuda:N` or `emulator`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.pad("cpu"),
            Self::Gpu(gpu) => gpu.fmt(f),
        }
    }
}

/// The device that a user asks for: `auto`, `cpu`, `cuda` or `cuda:N`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeviceChoice {
    /// The first GPU that works, or else the CPU.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// That GPU, or an error.
    Cuda(usize),
}

impl DeviceChoice {
    /// Opens the device.
    pub fn open(self) -> Result<Device> {
        match self {
            Self::Auto => Ok(Gpu::first().map_or(Device::Cpu, Device::Gpu)),
            Self::Cpu => Ok(Device::Cpu),
            Self::Cuda(ordinal) => Gpu::open(ordinal).map(Device::Gpu),
        }
    }
}

impl FromStr for DeviceChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let choice = match text.to_ascii_lowercase().as_str() {
            "auto" => Some(Self::Auto),
            "cpu" => Some(Self::Cpu),
            "cuda" => Some(Self::Cuda(0)),
            other => other.strip_prefix("cuda:").and_then(|ordinal| ordinal.parse().ok()).map(Self::Cuda),
        };
        choice.ok_or_else(|| Error::UnknownDevice(text.to_owned()))
    }
}
