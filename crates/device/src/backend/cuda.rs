//! The CUDA driver, through `cudarc`'s bindings.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_void};
use std::ptr::{NonNull, null_mut};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};

use super::{Backend, Call, Handle};
use crate::{Error, GpuInfo, Launch, Limits, Result};

/// The first CUDA version that reads PTX 7.8.
const OLDEST_DRIVER: (u32, u32) = (11, 8);

/// Calls the driver and gives its raw status.
macro_rules! status {
    ($function:ident($($arg:expr),*)) => {
        // SAFETY: `list` has found the driver. Each argument is a value, a reference that outlives
        // the call, or a handle or address that the contract of `Backend` covers.
        unsafe { sys::$function($($arg),*) }
    };
}

macro_rules! call {
    ($function:ident($($arg:expr),*)) => {
        check(stringify!($function), status!($function($($arg),*)))
    };
}

/// Calls a function whose first parameter receives its result.
macro_rules! get {
    ($function:ident($($arg:expr),*)) => {{
        let mut result = Default::default();
        call!($function(&mut result $(, $arg)*)).map(|()| result)
    }};
}

fn check(call: &'static str, status: CUresult) -> Result<()> {
    status.result().map_err(|error| {
        let text = error.error_string().map_or("unknown error".into(), CStr::to_string_lossy);
        Error::Driver { call, message: format!("{text} ({status:?}){}", advice(status)) }
    })
}

/// What a user can do about a failure that the driver's own text leaves obscure.
fn advice(status: CUresult) -> &'static str {
    match status {
        CUresult::CUDA_ERROR_NOT_INITIALIZED => {
            "; a process that was forked after CUDA started cannot use it, so spawn workers instead"
        }
        CUresult::CUDA_ERROR_STUB_LIBRARY => {
            "; the libcuda that was found is the toolkit's stub, not a driver"
        }
        CUresult::CUDA_ERROR_LAUNCH_TIMEOUT
        | CUresult::CUDA_ERROR_LAUNCH_FAILED
        | CUresult::CUDA_ERROR_ILLEGAL_ADDRESS
        | CUresult::CUDA_ERROR_MISALIGNED_ADDRESS
        | CUresult::CUDA_ERROR_ILLEGAL_INSTRUCTION
        | CUresult::CUDA_ERROR_ASSERT => {
            "; a kernel of this process failed, and the GPU cannot be used again until the process restarts"
        }
        _ => "",
    }
}

fn check_driver_version(version: u32) -> Result<()> {
    let found = (version / 1000, version % 1000 / 10);
    if found < OLDEST_DRIVER { Err(Error::DriverTooOld { found, needed: OLDEST_DRIVER }) } else { Ok(()) }
}

fn attribute(device: sys::CUdevice, attribute: Attribute) -> Result<u32> {
    get!(cuDeviceGetAttribute(attribute, device)).map(|value| value as u32)
}

pub(crate) fn list() -> Result<Vec<GpuInfo>> {
    // Looking for a library that is not there takes longer than a small job.
    // SAFETY: loading the driver's library runs only its own initialisers.
    static HAS_DRIVER: LazyLock<bool> = LazyLock::new(|| unsafe { sys::is_culib_present() });
    if !*HAS_DRIVER {
        return Err(Error::NoDriver);
    }
    check_driver_version(get!(cuDriverGetVersion())? as u32)?;
    match status!(cuInit(0)) {
        CUresult::CUDA_ERROR_NO_DEVICE => return Ok(Vec::new()),
        status => check("cuInit", status)?,
    }
    (0..get!(cuDeviceGetCount())?).map(describe).collect()
}

fn describe(ordinal: i32) -> Result<GpuInfo> {
    let device = get!(cuDeviceGet(ordinal))?;
    let mut name = [0u8; 256];
    call!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, device))?;
    let ask = |what| attribute(device, what);
    Ok(GpuInfo {
        ordinal: Some(ordinal as usize),
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
        compute_capability: (
            ask(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            ask(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        ),
        limits: Limits {
            multiprocessors: ask(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            threads_per_multiprocessor: ask(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?,
            shared_per_block: ask(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
            shared_per_multiprocessor: ask(
                Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR,
            )?,
            l2_bytes: ask(Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?.into(),
            memory_bytes: get!(cuDeviceTotalMem_v2(device))? as u64,
        },
    })
}

/// Freed memory stays in a pool, since taking it from the driver again costs milliseconds. The
/// pool keeps at most a quarter of the card, so that other programs are not starved.
struct Pool {
    handle: Handle,
    /// Always idle, so waiting for an allocation waits for nothing else.
    stream: Handle,
}

/// A GPU's primary context. It is never released: it lasts as long as the process.
pub(crate) struct Cuda {
    ordinal: usize,
    context: Handle,
    shared_per_block: u32,
    /// `None` on the drivers and virtual GPUs that have no pools.
    pool: Option<Pool>,
    /// By the address of the PTX, and the entry; the module itself has an empty entry.
    loaded: Mutex<HashMap<(usize, &'static str), Handle>>,
}

/// Keeps our context current. Popping it leaves another library's choice of GPU as it was.
struct Current;

impl Drop for Current {
    fn drop(&mut self) {
        let _ = get!(cuCtxPopCurrent_v2());
    }
}

impl Cuda {
    pub fn open(ordinal: usize, limits: &Limits) -> Result<Self> {
        let device = get!(cuDeviceGet(ordinal as i32))?;
        let context = get!(cuDevicePrimaryCtxRetain(device))? as Handle;
        let shared_per_block = limits.shared_per_block;
        let mut cuda = Self { ordinal, context, shared_per_block, pool: None, loaded: Mutex::default() };
        if attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0 {
            cuda.pool = Some(cuda.create_pool(limits.memory_bytes / 4)?);
        }
        Ok(cuda)
    }

    fn enter(&self) -> Result<Current> {
        call!(cuCtxPushCurrent_v2(self.context as _)).map(|()| Current)
    }

    fn create_pool(&self, mut keep_bytes: u64) -> Result<Pool> {
        let _current = self.enter()?;
        let properties = sys::CUmemPoolProps {
            allocType: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            handleTypes: sys::CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_NONE,
            location: sys::CUmemLocation {
                type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
                id: self.ordinal as i32,
            },
            win32SecurityAttributes: null_mut(),
            reserved: [0; 64],
        };
        let pool = get!(cuMemPoolCreate(&properties))?;
        let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
        call!(cuMemPoolSetAttribute(pool, threshold, (&raw mut keep_bytes).cast()))?;
        Ok(Pool { handle: pool as Handle, stream: self.create_stream()? })
    }

    fn load_module(&self, ptx: &str) -> Result<Handle> {
        let text = CString::new(ptx).expect("PTX is text");
        let mut log = [0u8; 4096];
        let mut options = [
            sys::CUjit_option::CU_JIT_ERROR_LOG_BUFFER,
            sys::CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        ];
        let mut values = [log.as_mut_ptr().cast::<c_void>(), std::ptr::without_provenance_mut(log.len() - 1)];
        match get!(cuModuleLoadDataEx(text.as_ptr().cast(), 2, options.as_mut_ptr(), values.as_mut_ptr())) {
            Err(Error::Driver { call, message }) => {
                let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
                Err(Error::Driver { call, message: format!("{message} {log}") })
            }
            module => module.map(|module| module as Handle),
        }
    }

    /// Runs `release` once nothing queued can use what it releases. A `Drop` cannot report a
    /// failure; one of a broken context comes again from the next call.
    fn when_idle(&self, release: impl FnOnce() -> Result<()>) {
        let _ = self.enter().and_then(|_current| call!(cuCtxSynchronize()).and_then(|()| release()));
    }
}

impl Backend for Cuda {
    fn synchronize(&self) -> Result<()> {
        let _current = self.enter()?;
        call!(cuCtxSynchronize())
    }

    fn free_memory(&self) -> Result<u64> {
        let _current = self.enter()?;
        let free = get!(cuMemGetInfo_v2(&mut 0))? as u64;
        let Some(pool) = &self.pool else { return Ok(free) };
        let bytes = |what| {
            let mut bytes = 0u64;
            call!(cuMemPoolGetAttribute(pool.handle as _, what, (&raw mut bytes).cast())).map(|()| bytes)
        };
        let reserved = bytes(sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)?;
        Ok(free + reserved.saturating_sub(bytes(sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_USED_MEM_CURRENT)?))
    }

    fn allocate(&self, bytes: usize) -> Result<Option<u64>> {
        let _current = self.enter()?;
        let mut address = 0;
        let status = match &self.pool {
            Some(pool) => {
                status!(cuMemAllocFromPoolAsync(&mut address, bytes, pool.handle as _, pool.stream as _))
            }
            None => status!(cuMemAlloc_v2(&mut address, bytes)),
        };
        if status == CUresult::CUDA_ERROR_OUT_OF_MEMORY {
            return Ok(None);
        }
        check("cuMemAlloc", status)?;
        if let Some(pool) = &self.pool {
            call!(cuStreamSynchronize(pool.stream as _))?;
        }
        Ok(Some(address))
    }

    unsafe fn free(&self, address: u64) {
        self.when_idle(|| match &self.pool {
            // The pool gives back what it has over its threshold only at a synchronisation.
            Some(pool) => call!(cuMemFreeAsync(address, pool.stream as _))
                .and_then(|()| call!(cuStreamSynchronize(pool.stream as _))),
            None => call!(cuMemFree_v2(address)),
        })
    }

    fn holds(&self, address: u64) -> bool {
        let (what, mut ordinal) = (sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, -1i32);
        let asked = self
            .enter()
            .and_then(|_current| call!(cuPointerGetAttribute((&raw mut ordinal).cast(), what, address)));
        asked.is_ok() && ordinal == self.ordinal as i32
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<NonNull<u8>> {
        let _current = self.enter()?;
        let start =
            get!(cuMemHostAlloc(bytes, sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP))?;
        Ok(NonNull::new(start.cast()).expect("an allocation that succeeded"))
    }

    unsafe fn free_pinned(&self, start: NonNull<u8>) {
        self.when_idle(|| call!(cuMemFreeHost(start.as_ptr().cast())))
    }

    unsafe fn register(&self, start: NonNull<u8>, bytes: usize) -> Result<()> {
        let _current = self.enter()?;
        call!(cuMemHostRegister_v2(start.as_ptr().cast(), bytes, sys::CU_MEMHOSTREGISTER_PORTABLE))
    }

    fn unregister(&self, address: u64) {
        self.when_idle(|| call!(cuMemHostUnregister(address as _)))
    }

    unsafe fn copy(&self, target: u64, source: u64, bytes: usize, stream: Handle) -> Result<()> {
        let _current = self.enter()?;
        call!(cuMemcpyAsync(target, source, bytes, stream as _))
    }

    unsafe fn fill(&self, target: u64, byte: u8, bytes: usize, stream: Handle) -> Result<()> {
        let _current = self.enter()?;
        call!(cuMemsetD8Async(target, byte, bytes, stream as _))
    }

    fn create_stream(&self) -> Result<Handle> {
        let _current = self.enter()?;
        Ok(get!(cuStreamCreate(sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))? as Handle)
    }

    fn destroy_stream(&self, stream: Handle) {
        let _ = self.enter().and_then(|_current| call!(cuStreamDestroy_v2(stream as _)));
    }

    fn synchronize_stream(&self, stream: Handle) -> Result<()> {
        let _current = self.enter()?;
        call!(cuStreamSynchronize(stream as _))
    }

    fn create_event(&self) -> Result<Handle> {
        let _current = self.enter()?;
        Ok(get!(cuEventCreate(0))? as Handle)
    }

    fn destroy_event(&self, event: Handle) {
        let _ = self.enter().and_then(|_current| call!(cuEventDestroy_v2(event as _)));
    }

    fn record(&self, event: Handle, stream: Handle) -> Result<()> {
        let _current = self.enter()?;
        call!(cuEventRecord(event as _, stream as _))
    }

    fn wait(&self, stream: Handle, event: Handle) -> Result<()> {
        let _current = self.enter()?;
        call!(cuStreamWaitEvent(stream as _, event as _, 0))
    }

    fn synchronize_event(&self, event: Handle) -> Result<()> {
        let _current = self.enter()?;
        call!(cuEventSynchronize(event as _))
    }

    fn is_done(&self, event: Handle) -> Result<bool> {
        let _current = self.enter()?;
        match status!(cuEventQuery(event as _)) {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            status => check("cuEventQuery", status).map(|()| true),
        }
    }

    fn elapsed(&self, start: Handle, end: Handle) -> Result<Duration> {
        let _current = self.enter()?;
        Ok(Duration::from_secs_f32(get!(cuEventElapsedTime(start as _, end as _))?.max(0.0) / 1e3))
    }

    fn function(&self, ptx: &'static str, name: &'static str) -> Result<Option<Handle>> {
        let file = ptx.as_ptr().addr();
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&function) = loaded.get(&(file, name)) {
            return Ok(Some(function));
        }
        let _current = self.enter()?;
        let module = loaded.get(&(file, "")).copied().map_or_else(|| self.load_module(ptx), Ok)?;
        loaded.insert((file, ""), module);
        let (entry, mut function) = (CString::new(name).expect("an identifier"), null_mut());
        match status!(cuModuleGetFunction(&mut function, module as _, entry.as_ptr())) {
            CUresult::CUDA_ERROR_NOT_FOUND => return Ok(None),
            status => check("cuModuleGetFunction", status)?,
        }
        // Only lifts the 48 KB cap: a launch still takes no more than it asks for.
        let cap = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        let fixed = get!(cuFuncGetAttribute(
            sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
            function
        ))?;
        call!(cuFuncSetAttribute(function, cap, self.shared_per_block as i32 - fixed))?;
        loaded.insert((file, name), function as Handle);
        Ok(Some(function as Handle))
    }

    fn occupancy(&self, function: Handle, threads: u32, shared_bytes: u32) -> Result<u32> {
        let _current = self.enter()?;
        let (threads, shared) = (threads as i32, shared_bytes as usize);
        Ok(get!(cuOccupancyMaxActiveBlocksPerMultiprocessor(function as _, threads, shared))? as u32)
    }

    unsafe fn launch(&self, call: Call, launch: Launch, stream: Handle) -> Result<()> {
        let _current = self.enter()?;
        let Launch { blocks, threads, shared_bytes: shared, cooperative } = launch;
        let (function, stream, args) = (call.function as _, stream as _, call.addresses.as_mut_ptr());
        if cooperative {
            call!(cuLaunchCooperativeKernel(function, blocks, 1, 1, threads, 1, 1, shared, stream, args))
        } else {
            call!(cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, shared, stream, args, null_mut()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_driver_before_11_8_is_too_old() {
        assert_eq!(
            check_driver_version(11_040),
            Err(Error::DriverTooOld { found: (11, 4), needed: (11, 8) })
        );
        assert_eq!(check_driver_version(11_080), Ok(()));
        assert_eq!(check_driver_version(13_000), Ok(()));
    }
}
