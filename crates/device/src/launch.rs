//! Loading kernels from embedded PTX, and launching them with typed arguments.

use simt::{Args, Kernel};

use crate::backend::Handle;
use crate::{Error, Gpu, Result, Stream};

/// A crate's PTX files, as `(name, text)`. `cargo xtask build-kernels` writes the list:
/// `static PTX: Ptx = Ptx(include!("../ptx/index.rs"));`
pub struct Ptx(pub &'static [(&'static str, &'static str)]);

/// The shape of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch {
    /// Blocks in all. With none, nothing is launched.
    pub blocks: u32,
    /// Threads in each.
    pub threads: u32,
    /// Bytes of shared memory for each.
    pub shared_bytes: u32,
    /// Whether all blocks must be resident at once, so that they can wait for each other.
    pub cooperative: bool,
}

impl Launch {
    /// An ordinary launch without shared memory.
    pub const fn new(blocks: u32, threads: u32) -> Self {
        Self { blocks, threads, shared_bytes: 0, cooperative: false }
    }

    /// For a kernel that walks `len` items with [`simt::grid::stride`]: a thread an item, up to a
    /// few times what `gpu` holds.
    pub fn striding(gpu: &Gpu, len: usize, threads: u32) -> Self {
        let resident = gpu.limits().multiprocessors * gpu.limits().threads_per_multiprocessor;
        Self::new(len.min(4 * resident as usize).div_ceil(threads as usize) as u32, threads)
    }

    /// With shared memory.
    pub const fn shared(self, shared_bytes: u32) -> Self {
        Self { shared_bytes, ..self }
    }

    /// With every block resident at once. See [`Function::resident_blocks`].
    pub const fn cooperative(self) -> Self {
        Self { cooperative: true, ..self }
    }
}

/// A loaded kernel. It is typed by its arguments, so a planner can choose among kernels that take
/// the same ones.
#[derive(Clone, Debug)]
pub struct Function<A> {
    gpu: Gpu,
    handle: Handle,
    name: &'static str,
    max_threads: u32,
    body: fn(A),
}

impl Gpu {
    /// Loads kernel `K`. The first use of a file makes the driver compile it, at about 3 ms a
    /// kilobyte unless the driver has it cached; later ones cost a look-up.
    pub fn function<K: Kernel>(&self, ptx: &'static Ptx) -> Result<Function<K::Args>> {
        let missing = Error::MissingKernel { kernel: K::NAME, module: K::MODULE };
        let (_, text) = ptx.0.iter().find(|(name, _)| *name == K::MODULE).ok_or(missing.clone())?;
        let handle = self.backend().function(text, K::NAME)?.ok_or(missing)?;
        // Only the emulator needs kernels compiled for the host.
        #[cfg(feature = "emulator")]
        let body = K::body;
        #[cfg(not(feature = "emulator"))]
        let body = |_| ();
        Ok(Function { gpu: self.clone(), handle, name: K::NAME, max_threads: K::MAX_THREADS, body })
    }
}

impl<A> Function<A> {
    /// The most threads that a block may have.
    pub fn max_threads(&self) -> u32 {
        self.max_threads
    }

    /// How many blocks of this shape fit on one multiprocessor: 0 if none does.
    pub fn blocks_per_multiprocessor(&self, threads: u32, shared_bytes: u32) -> Result<u32> {
        let limits = self.gpu.limits();
        if !(1..=self.max_threads).contains(&threads) || shared_bytes > limits.shared_per_block {
            return Ok(0);
        }
        let by_threads = limits.threads_per_multiprocessor / threads.next_multiple_of(simt::warp::SIZE);
        let by_shared = limits.shared_per_multiprocessor / shared_bytes.max(1);
        Ok(self.gpu.backend().occupancy(self.handle, threads, shared_bytes)?.min(by_threads).min(by_shared))
    }

    /// How many blocks of this shape fit on the GPU: the most that a cooperative launch may have.
    pub fn resident_blocks(&self, threads: u32, shared_bytes: u32) -> Result<u32> {
        Ok(self.blocks_per_multiprocessor(threads, shared_bytes)? * self.gpu.limits().multiprocessors)
    }

    fn check(&self, launch: Launch) -> Result<()> {
        let within = |what: &str, wanted: u32, limit: u32| {
            if wanted <= limit {
                return Ok(());
            }
            let reason = format!("{wanted} {what} are more than the limit of {limit}");
            Err(Error::BadLaunch { kernel: self.name, reason })
        };
        if launch.threads == 0 {
            return Err(Error::BadLaunch { kernel: self.name, reason: "a block has no threads".to_owned() });
        }
        within("threads a block", launch.threads, self.max_threads.min(1024))?;
        within("bytes of shared memory", launch.shared_bytes, self.gpu.limits().shared_per_block)?;
        if launch.cooperative {
            within(
                "cooperative blocks",
                launch.blocks,
                self.resident_blocks(launch.threads, launch.shared_bytes)?,
            )
        } else {
            within("blocks", launch.blocks, i32::MAX as u32)
        }
    }
}

impl Stream {
    /// Queues a kernel.
    ///
    /// # Safety
    ///
    /// With this shape and these arguments the kernel must stay within its shared memory and
    /// within live memory of this GPU, and the host must leave pinned memory that the kernel uses
    /// alone until it has finished.
    pub unsafe fn launch<A: Args>(&self, function: &Function<A>, launch: Launch, args: A) -> Result<()> {
        self.gpu().check_same(&function.gpu, "the kernel")?;
        function.check(launch)?;
        if launch.blocks == 0 {
            return Ok(());
        }
        args.with_addresses(|addresses| {
            let call = crate::backend::Call {
                function: function.handle,
                name: function.name,
                addresses,
                body: &|| (function.body)(args),
            };
            // SAFETY: `Function<A>` makes the arguments the kernel's own; the rest is the caller's promise.
            unsafe { self.gpu().backend().launch(call, launch, self.handle()) }
        })
    }
}
