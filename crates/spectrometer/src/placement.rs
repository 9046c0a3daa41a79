//! Which device `auto` gives a spectrometer.

use quadriga_device::{Chosen, Device, DeviceChoice};

use crate::config::Config;
use crate::cuda::device_bytes;
use crate::error::Result;
use crate::stream::Spectrometer;

/// Why `auto` chose the CPU.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WhyCpu {
    /// The kernels do not have this length.
    #[error("fft_length {0} is not a power of two from 16 to 2^26")]
    Length(usize),
    /// The GPU is too small for these blocks and this length.
    #[error("these settings may take {wanted} bytes of GPU memory, and {free} are free")]
    Memory {
        /// The most bytes that it could take.
        wanted: u64,
        /// Bytes free on the GPU.
        free: u64,
    },
    /// A reason that any job may have.
    #[error(transparent)]
    Other(quadriga_device::WhyCpu),
}

/// Where a spectrometer that the host feeds will run. It is settled in two steps, because a live
/// run opens its device before a header gives the rest of the settings.
#[derive(Clone, Debug)]
pub struct Placement {
    /// What the user asked for.
    pub choice: DeviceChoice,
    /// Where it runs.
    pub device: Device,
    /// Set if `auto` chose the CPU.
    pub why_cpu: Option<WhyCpu>,
}

impl Placement {
    /// Opens the device for a job of [`Config::core_seconds`], which are infinite for a stream of
    /// unknown length.
    pub fn open(choice: DeviceChoice, fft_length: usize, core_seconds: f64) -> Result<Self> {
        if choice == DeviceChoice::Auto && !Spectrometer::gpu_handles(fft_length) {
            return Ok(Self { choice, device: Device::Cpu, why_cpu: Some(WhyCpu::Length(fft_length)) });
        }
        let Chosen { device, why_cpu } = choice.open_for(core_seconds)?;
        Ok(Self { choice, device, why_cpu: why_cpu.map(WhyCpu::Other) })
    }

    /// Moves to the CPU if `auto` chose a GPU whose memory could run out with these settings.
    pub fn fit(self, config: &Config) -> Result<Self> {
        config.check()?;
        if let (DeviceChoice::Auto, Device::Gpu(gpu)) = (self.choice, &self.device) {
            let (wanted, free) = (device_bytes(config, gpu.limits()), gpu.free_memory()?);
            if wanted > free {
                return Ok(Self {
                    device: Device::Cpu,
                    why_cpu: Some(WhyCpu::Memory { wanted, free }),
                    ..self
                });
            }
        }
        Ok(self)
    }
}

impl Config {
    /// Roughly how long one core of a server takes over `bytes` of input, without reading them,
    /// which a GPU needs too.
    pub fn core_seconds(&self, bytes: u64) -> f64 {
        let samples = 8.0 * bytes as f64 / f64::from(self.bits);
        // Transforms slow down as they outgrow one cache after another.
        let transform = 1.3e-9 * ((self.fft_length as f64).log2() / 11.0).powi(2).max(1.0);
        // Folding and storing a record, and a frame without a partner, cost about two frames more.
        let frames = (self.accumulate as f64).min(samples / self.fft_length as f64).max(1.0);
        samples * transform * (1.0 + 2.0 / frames) * if self.is_stokes() { 1.3 } else { 1.0 }
    }
}
