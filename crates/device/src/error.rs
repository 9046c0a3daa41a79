//! What can go wrong with a device.

/// The result of a device operation.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a device operation failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The CUDA driver's library is not installed.
    #[error("no NVIDIA driver is installed (its CUDA library was not found)")]
    NoDriver,
    /// The driver cannot read our PTX.
    #[error(
        "the NVIDIA driver is too old: it supports CUDA {}.{} and {}.{} is needed",
        found.0, found.1, needed.0, needed.1
    )]
    DriverTooOld {
        /// The CUDA version of the driver.
        found: (u32, u32),
        /// The oldest that works.
        needed: (u32, u32),
    },
    /// There is no GPU of that number.
    #[error("there is no GPU {ordinal}: the driver sees {count}")]
    NoSuchGpu {
        /// The one asked for.
        ordinal: usize,
        /// How many there are.
        count: usize,
    },
    /// The GPU is older than Volta.
    #[error("{name} has compute capability {}.{}, and 7.0 (Volta) is needed", found.0, found.1)]
    GpuTooOld {
        /// Its name.
        name: String,
        /// Its compute capability.
        found: (u32, u32),
    },
    /// The GPU has too little memory.
    #[error("out of GPU memory: {wanted} bytes wanted, {free} bytes free")]
    OutOfMemory {
        /// Bytes asked for.
        wanted: u64,
        /// Bytes free at the time.
        free: u64,
    },
    /// Two arrays that must be as long as each other are not.
    #[error("expected {expected} elements but got {actual}")]
    LengthMismatch {
        /// The length needed.
        expected: usize,
        /// The length given.
        actual: usize,
    },
    /// An array is longer than the operation can index.
    #[error("{len} elements are more than the limit of {limit}")]
    TooLong {
        /// The length given.
        len: usize,
        /// The most allowed.
        limit: usize,
    },
    /// Memory or a stream does not belong to the GPU that was asked to use it.
    #[error("{0} is not on this GPU")]
    NotOnThisGpu(String),
    /// Borrowed memory is not aligned for its elements.
    #[error("address {address:#x} is not a multiple of {alignment}")]
    Misaligned {
        /// The address given.
        address: u64,
        /// What it must be a multiple of.
        alignment: usize,
    },
    /// The embedded PTX does not have a kernel.
    #[error("kernel {kernel} is not in {module}.ptx: run `cargo xtask build-kernels`")]
    MissingKernel {
        /// Its entry.
        kernel: &'static str,
        /// The file that should hold it.
        module: &'static str,
    },
    /// A launch asks for more than the kernel or the GPU allows.
    #[error("cannot launch {kernel}: {reason}")]
    BadLaunch {
        /// Its entry.
        kernel: &'static str,
        /// Which limit it passes.
        reason: String,
    },
    /// The emulator caught a kernel's mistake.
    #[error("kernel {kernel} faulted: {fault}")]
    KernelFault {
        /// Its entry.
        kernel: &'static str,
        /// What it did, and where.
        fault: String,
    },
    /// The driver refused a call.
    #[error("CUDA call {call} failed: {message}")]
    Driver {
        /// The driver's function.
        call: &'static str,
        /// The driver's explanation.
        message: String,
    },
    /// Text that names no device.
    #[error("unknown device {0:?}: expected auto, cpu, cuda or cuda:N")]
    UnknownDevice(String),
}

pub(crate) fn same_length(expected: usize, actual: usize) -> Result<()> {
    if expected == actual { Ok(()) } else { Err(Error::LengthMismatch { expected, actual }) }
}
