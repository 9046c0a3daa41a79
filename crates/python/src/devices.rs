//! Opening devices by name, and keeping engines between calls.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use pyo3::prelude::*;
use quadriga_device::{Device, DeviceChoice, Gpu};

use crate::error::{Error, Result};
use crate::fork::PerProcess;
use crate::work::lock;

/// A call that the CPU ends sooner gains nothing from a GPU, even from one that is open.
pub const LEAST_CALL: Duration = Duration::from_millis(1);

/// Set by the first process to open a GPU.
static GPU_USER: OnceLock<PerProcess<()>> = OnceLock::new();

/// What `name` asks for. Pass what that opens through [`opened`].
pub fn choice(name: &str) -> Result<DeviceChoice> {
    match (name.parse()?, GPU_USER.get().is_some_and(PerProcess::is_inherited)) {
        (DeviceChoice::Auto, true) => Ok(DeviceChoice::Cpu),
        (DeviceChoice::Cuda(_), true) => {
            let cause = "a forked process cannot use the GPU once its parent has: use the start method spawn";
            Err(Error::new(cause, false))
        }
        (choice, _) => Ok(choice),
    }
}

pub fn opened(device: &Device) {
    if let Device::Gpu(_) = device {
        GPU_USER.get_or_init(|| PerProcess::new(()));
    }
}

/// The device for a job that takes roughly `core_seconds` on one core, as the command chooses it.
pub fn open_for(name: &str, core_seconds: impl FnOnce() -> f64) -> Result<Device> {
    let device = match choice(name)? {
        DeviceChoice::Auto => DeviceChoice::Auto.open_for(core_seconds())?.device,
        choice => choice.open()?,
    };
    opened(&device);
    Ok(device)
}

/// The device for a job whose length is not known.
pub fn open(name: &str) -> Result<Device> {
    open_for(name, || f64::INFINITY)
}

/// As [`open_for`], for calls that come in loops and are many times faster on a GPU. Those of the
/// process count together, so a loop pays for the GPU's start once it has lost as much on the CPU.
pub fn open_for_call(name: &str, core_seconds: impl FnOnce() -> f64) -> Result<Device> {
    static CORE_MICROSECONDS: AtomicU64 = AtomicU64::new(0);
    open_for(name, || {
        let seconds = core_seconds();
        if seconds < LEAST_CALL.as_secs_f64() * rayon::current_num_threads() as f64 {
            return 0.0;
        }
        let micros = u64::from((seconds * 1e6) as u32);
        seconds + CORE_MICROSECONDS.fetch_add(micros, Ordering::Relaxed) as f64 / 1e6
    })
}

/// Each usable GPU's ordinal, name and bytes of memory.
#[pyfunction]
pub fn devices(py: Python<'_>) -> Vec<(Option<usize>, String, u64)> {
    let usable = py.detach(Gpu::list).into_iter().flatten().filter(|info| info.check_usable().is_ok());
    usable.map(|info| (info.ordinal, info.name, info.limits.memory_bytes)).collect()
}

/// Engines that no call is using, by device. They keep their scratch space and their uploads.
pub struct Idle<E>(Mutex<Vec<(String, PerProcess<E>)>>);

impl<E> Idle<E> {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    /// Lends `job` an engine on `device`, which `create` makes if none is idle.
    pub fn with<T>(
        &self,
        device: &Device,
        create: impl FnOnce() -> Result<E>,
        job: impl FnOnce(&mut E) -> Result<T>,
    ) -> Result<T> {
        let name = device.to_string();
        let found = lock(&self.0).extract_if(.., |(other, _)| *other == name).next();
        let found = found.map(|(_, engine)| engine).filter(|engine| !engine.is_inherited());
        let mut engine = found.map_or_else(|| create().map(PerProcess::new), Ok)?;
        let result = job(&mut engine)?;
        lock(&self.0).push((name, engine));
        Ok(result)
    }
}
