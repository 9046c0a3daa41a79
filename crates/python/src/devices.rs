//! Opening devices by name, and keeping engines between calls.

use std::sync::{LazyLock, Mutex};

use pyo3::prelude::*;
use quadriga_device::{Device, DeviceChoice, Gpu};

use crate::error::Result;
use crate::work::lock;

pub fn open(name: &str) -> Result<Device> {
    // Looking for a driver that is not there takes longer than a small job.
    static AUTO: LazyLock<quadriga_device::Result<Device>> = LazyLock::new(|| DeviceChoice::Auto.open());
    Ok(match name.parse()? {
        DeviceChoice::Auto => AUTO.clone()?,
        choice => choice.open()?,
    })
}

/// Each usable GPU's ordinal, name and bytes of memory.
#[pyfunction]
pub fn devices(py: Python<'_>) -> Vec<(Option<usize>, String, u64)> {
    let usable = py.detach(Gpu::list).into_iter().flatten().filter(|info| info.check_usable().is_ok());
    usable.map(|info| (info.ordinal, info.name, info.limits.memory_bytes)).collect()
}

/// Engines that no call is using, by device. They keep their scratch space and their uploads.
pub struct Idle<E>(Mutex<Vec<(String, E)>>);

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
        let mut engine = found.map_or_else(create, |(_, engine)| Ok(engine))?;
        let result = job(&mut engine)?;
        lock(&self.0).push((name, engine));
        Ok(result)
    }
}
