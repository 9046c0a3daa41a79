//! Finding and opening GPUs, and what they can hold.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use crate::backend::{Backend, cuda};
use crate::{Error, Result};

/// What a launch may count on. Plan from these, never from a particular card.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Streaming multiprocessors.
    pub multiprocessors: u32,
    /// Threads resident on one multiprocessor.
    pub threads_per_multiprocessor: u32,
    /// Bytes of shared memory that one block may ask for.
    pub shared_per_block: u32,
    /// Bytes of shared memory on one multiprocessor, with what the driver keeps for each block.
    pub shared_per_multiprocessor: u32,
    /// Bytes of L2 cache.
    pub l2_bytes: u64,
    /// Bytes of device memory.
    pub memory_bytes: u64,
}

impl Limits {
    /// An NVIDIA T4.
    pub const T4: Self = Self {
        multiprocessors: 40,
        threads_per_multiprocessor: 1024,
        shared_per_block: 64 << 10,
        shared_per_multiprocessor: 64 << 10,
        l2_bytes: 4 << 20,
        memory_bytes: 16_000_000_000,
    };

    /// A small laptop card: a GeForce MX450 with 2 GB, of which a desktop has taken some.
    pub const LAPTOP: Self =
        Self { multiprocessors: 14, l2_bytes: 512 << 10, memory_bytes: 1_500_000_000, ..Self::T4 };

    fn min(self, other: Self) -> Self {
        Self {
            multiprocessors: self.multiprocessors.min(other.multiprocessors),
            threads_per_multiprocessor: self.threads_per_multiprocessor.min(other.threads_per_multiprocessor),
            shared_per_block: self.shared_per_block.min(other.shared_per_block),
            shared_per_multiprocessor: self.shared_per_multiprocessor.min(other.shared_per_multiprocessor),
            l2_bytes: self.l2_bytes.min(other.l2_bytes),
            memory_bytes: self.memory_bytes.min(other.memory_bytes),
        }
    }
}

/// A GPU as the driver describes it.
#[derive(Clone, Debug)]
pub struct GpuInfo {
    /// The N of `cuda:N`, or `None` for the emulator.
    pub ordinal: Option<usize>,
    /// The product's name.
    pub name: String,
    /// Major and minor compute capability.
    pub compute_capability: (u32, u32),
    /// What it can hold.
    pub limits: Limits,
}

impl GpuInfo {
    /// Whether our kernels run on it.
    pub fn check_usable(&self) -> Result<()> {
        if self.compute_capability < (7, 0) {
            return Err(Error::GpuTooOld { name: self.name.clone(), found: self.compute_capability });
        }
        Ok(())
    }
}

struct Opened {
    backend: Box<dyn Backend>,
    info: GpuInfo,
}

/// Bytes in live buffers: now, and at most.
#[derive(Default)]
struct Usage {
    allocated: AtomicU64,
    peak: AtomicU64,
}

/// An open GPU. Clones are cheap, share it, and may be used from any thread.
#[derive(Clone)]
pub struct Gpu {
    opened: Arc<Opened>,
    limits: Limits,
    usage: Arc<Usage>,
}

impl Gpu {
    /// Every GPU that the driver sees, without opening any.
    pub fn list() -> Result<Vec<GpuInfo>> {
        cuda::list()
    }

    /// Opens GPU `ordinal` in its primary context, which other CUDA libraries in the process
    /// share. It stays open, with its compiled kernels, so opening it again costs nothing.
    pub fn open(ordinal: usize) -> Result<Self> {
        static OPEN: Mutex<Vec<Gpu>> = Mutex::new(Vec::new());
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(gpu) = open.iter().find(|gpu| gpu.info().ordinal == Some(ordinal)) {
            return Ok(gpu.clone());
        }
        let all = Self::list()?;
        let info = all.get(ordinal).ok_or(Error::NoSuchGpu { ordinal, count: all.len() })?;
        info.check_usable()?;
        let gpu = Self::new(Box::new(cuda::Cuda::open(ordinal, &info.limits)?), info.clone());
        open.push(gpu.clone());
        Ok(gpu)
    }

    /// The first GPU that opens, or why GPU 0 does not.
    pub fn first() -> Result<Self> {
        Self::open(0)
            .or_else(|error| (1..Self::list()?.len()).find_map(|next| Self::open(next).ok()).ok_or(error))
    }

    pub(crate) fn new(backend: Box<dyn Backend>, info: GpuInfo) -> Self {
        let limits = info.limits;
        Self { opened: Arc::new(Opened { backend, info }), limits, usage: Arc::default() }
    }

    /// The same GPU, held to `limits` where they are lower: for trying a plan made for a smaller card.
    /// Its memory is counted apart, so that what else runs on the GPU does not use up the limit.
    pub fn with_limits(&self, limits: Limits) -> Self {
        Self { opened: Arc::clone(&self.opened), limits: self.limits.min(limits), usage: Arc::default() }
    }

    /// What the driver says of it.
    pub fn info(&self) -> &GpuInfo {
        &self.opened.info
    }

    /// What a launch may count on.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Bytes that can still be allocated.
    pub fn free_memory(&self) -> Result<u64> {
        Ok(self
            .backend()
            .free_memory()?
            .min(self.limits.memory_bytes.saturating_sub(self.allocated_memory())))
    }

    /// Bytes in the live buffers that were made through this handle or a clone of it.
    pub fn allocated_memory(&self) -> u64 {
        self.usage.allocated.load(Ordering::Relaxed)
    }

    /// The most that [`Self::allocated_memory`] has been since the last call of this.
    pub fn take_peak_memory(&self) -> u64 {
        self.usage.peak.swap(self.allocated_memory(), Ordering::Relaxed)
    }

    /// Waits for all work on every stream.
    pub fn synchronize(&self) -> Result<()> {
        self.backend().synchronize()
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        &*self.opened.backend
    }

    /// Fails unless `other`, which holds `what`, is this GPU.
    pub fn check_same(&self, other: &Self, what: &str) -> Result<()> {
        if Arc::ptr_eq(&self.opened, &other.opened) {
            Ok(())
        } else {
            Err(Error::NotOnThisGpu(what.to_owned()))
        }
    }

    pub(crate) fn allocate_bytes(&self, wanted: u64) -> Result<u64> {
        let within_limit = wanted <= self.limits.memory_bytes.saturating_sub(self.allocated_memory());
        let address = if within_limit { self.backend().allocate(wanted as usize)? } else { None };
        let Some(address) = address else {
            return Err(Error::OutOfMemory { wanted, free: self.free_memory()? });
        };
        let before = self.usage.allocated.fetch_add(wanted, Ordering::Relaxed);
        self.usage.peak.fetch_max(before + wanted, Ordering::Relaxed);
        Ok(address)
    }

    /// # Safety
    ///
    /// The memory came from [`Self::allocate_bytes`] and is not used again.
    pub(crate) unsafe fn free_bytes(&self, address: u64, bytes: u64) {
        // SAFETY: the caller's promise.
        unsafe { self.backend().free(address) };
        self.usage.allocated.fetch_sub(bytes, Ordering::Relaxed);
    }
}

impl fmt::Display for Gpu {
    /// `cuda:N` or `emulator`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.info().ordinal.map_or("emulator".to_owned(), |ordinal| format!("cuda:{ordinal}")))
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({})", self.info().name)
    }
}
