//! Where a job runs, and how a user asks for that.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use crate::{Error, Gpu, Result};

/// About what opening a GPU and loading kernels takes.
pub const GPU_START_SECONDS: f64 = 0.5;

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

/// Why `auto` chose the CPU.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WhyCpu {
    /// The job ends on the CPU before a GPU could start.
    #[error("the job takes less time than starting a GPU")]
    SmallJob,
    /// No GPU opens.
    #[error(transparent)]
    NoGpu(Error),
}

/// The device that was opened for a job.
#[derive(Clone, Debug)]
pub struct Chosen {
    /// Where the job runs.
    pub device: Device,
    /// Set if `auto` chose the CPU.
    pub why_cpu: Option<WhyCpu>,
}

impl DeviceChoice {
    /// Opens the device.
    pub fn open(self) -> Result<Device> {
        Ok(self.open_for(f64::INFINITY)?.device)
    }

    /// Opens the device for a job that takes roughly `core_seconds` on one core. `auto` keeps it on
    /// the CPU if the current `rayon` pool ends it before a GPU could start. Whether one is open
    /// already does not count, so that a job which is repeated gives the same result.
    pub fn open_for(self, core_seconds: f64) -> Result<Chosen> {
        let on = |device| Chosen { device, why_cpu: None };
        let on_cpu = |why| Chosen { device: Device::Cpu, why_cpu: Some(why) };
        Ok(match self {
            Self::Cpu => on(Device::Cpu),
            Self::Cuda(ordinal) => on(Device::Gpu(Gpu::open(ordinal)?)),
            Self::Auto if core_seconds < GPU_START_SECONDS * busy_cores() as f64 => on_cpu(WhyCpu::SmallJob),
            Self::Auto => match Gpu::first() {
                Ok(gpu) => on(Device::Gpu(gpu)),
                Err(error) => on_cpu(WhyCpu::NoGpu(error)),
            },
        })
    }
}

/// The cores that the current pool can keep busy.
fn busy_cores() -> usize {
    // Asking reads several files, which takes longer than a small job.
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    rayon::current_num_threads().min(*CORES)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn auto_starts_no_gpu_for_a_short_job() {
        let why_cpu = |choice: DeviceChoice, core_seconds| choice.open_for(core_seconds).unwrap().why_cpu;
        assert_eq!(why_cpu(DeviceChoice::Auto, 0.1), Some(WhyCpu::SmallJob));
        assert_ne!(why_cpu(DeviceChoice::Auto, 1e6), Some(WhyCpu::SmallJob));
        assert_eq!(why_cpu(DeviceChoice::Cpu, 0.1), None);
    }
}
