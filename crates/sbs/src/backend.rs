//! One interface to both devices: arrays, maps and matrix products.

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use quadriga_device::{Buffer, Launch, Stream, View};
use quadriga_sbs_kernels::gemm::{self, Factor, Multiply, Product};
use quadriga_sbs_kernels::map::layout::Fill;
use quadriga_sbs_kernels::map::{self, MapKernel};
use simt::{Ptr, PtrMut};

use crate::cpu::{self, Line};
use crate::cuda::PTX;
use crate::error::{Error, Result, zeros};
use crate::tensor::{Place, Tensor, TensorMut};

pub(crate) enum Backend {
    Cpu,
    Gpu(Stream),
}

/// An array on a backend's device, which grows on demand and is otherwise reused.
pub(crate) struct Array<T> {
    storage: Place<Vec<Line>, Buffer<T>>,
    start: PtrMut<T>,
    capacity: usize,
}

impl<T: Pod> Default for Array<T> {
    fn default() -> Self {
        Self { storage: Place::Host(Vec::new()), start: host_pointer(std::ptr::dangling()), capacity: 0 }
    }
}

impl<T: Pod> Array<T> {
    /// Makes room for `len` elements. Growing loses the values.
    pub fn reserve(&mut self, backend: &Backend, len: usize) -> Result<PtrMut<T>> {
        if len > self.capacity {
            *self = Self::default();
            (self.start, self.storage) = match backend {
                Backend::Cpu => {
                    let (mut lines, bytes) = (Vec::new(), len.saturating_mul(size_of::<T>()));
                    let count = bytes.div_ceil(size_of::<Line>());
                    lines.try_reserve_exact(count).map_err(|_| Error::OutOfMemory { bytes })?;
                    lines.resize(count, Line::zeroed());
                    (host_pointer(lines.as_mut_ptr().cast()), Place::Host(lines))
                }
                Backend::Gpu(stream) => {
                    let mut buffer = stream.gpu().alloc(len)?;
                    (buffer.ptr_mut(), Place::Device(buffer))
                }
            };
            self.capacity = len;
        }
        Ok(self.start)
    }

    /// Makes room for `len` elements and sets their bits to zero.
    pub fn zero(&mut self, backend: &Backend, len: usize) -> Result<PtrMut<T>> {
        let start = self.reserve(backend, len)?;
        // SAFETY: these are the words just reserved.
        unsafe { backend.fill(start.cast(), len * size_of::<T>() / 4, 0) }?;
        Ok(start)
    }

    pub fn write(&mut self, backend: &Backend, values: &[T]) -> Result<PtrMut<T>> {
        self.reserve(backend, values.len())?;
        match (&mut self.storage, backend) {
            (Place::Device(buffer), Backend::Gpu(stream)) => {
                stream.write(buffer.slice_mut(..values.len()), values)?
            }
            // SAFETY: the array is on the host, or empty, and has room.
            _ => unsafe { cpu::raw(self.start.as_const()).copy_from(values.as_ptr(), values.len()) },
        }
        Ok(self.start)
    }

    /// Copies `source`, from wherever it lies, to element `start` of an array on a GPU.
    pub fn copy_to(&mut self, stream: &Stream, start: usize, source: &Tensor<T>) -> Result<()> {
        let Place::Device(buffer) = &mut self.storage else { return Ok(()) };
        let target = buffer.slice_mut(start..start + source.len());
        Ok(match source.data {
            Place::Host(values) => stream.write(target, values),
            Place::Device(values) => stream.copy(target, values),
        }?)
    }

    /// The first `len` elements, once the work queued so far has finished.
    pub fn read(&self, backend: &Backend, len: usize) -> Result<Vec<T>> {
        self.read_range(backend, 0..len)
    }

    pub fn read_range(&self, backend: &Backend, range: Range<usize>) -> Result<Vec<T>> {
        assert!(range.end <= self.capacity);
        let mut values = zeros(range.len())?;
        match (&self.storage, backend) {
            (Place::Device(buffer), Backend::Gpu(stream)) => stream.read(buffer.slice(range), &mut values)?,
            // SAFETY: the array is on the host, or empty, and has that many.
            _ => unsafe { cpu::raw(self.ptr().add(range.start)).copy_to(values.as_mut_ptr(), range.len()) },
        }
        Ok(values)
    }

    pub fn ptr(&self) -> Ptr<T> {
        self.start.as_const()
    }

    pub fn ptr_mut(&mut self) -> PtrMut<T> {
        self.start
    }
}

pub(crate) fn host_pointer<T: Pod>(start: *const T) -> PtrMut<T> {
    PtrMut::from_address(start.expose_provenance() as u64)
}

/// A caller's tensor, where the backend can read it.
pub(crate) struct Input<'a, T> {
    pub ptr: Ptr<T>,
    _copy: Option<Buffer<T>>,
    _borrow: PhantomData<&'a [T]>,
}

/// A caller's tensor, where the backend can write it.
pub(crate) struct Output<'a, T> {
    pub ptr: PtrMut<T>,
    copy: Option<(Buffer<T>, &'a mut [T])>,
}

impl<T: Pod> Output<'_, T> {
    /// Copies the result back if the tensor is on the host and the backend is not.
    pub fn deliver(self, backend: &Backend) -> Result<()> {
        if let (Some((buffer, host)), Backend::Gpu(stream)) = (self.copy, backend) {
            stream.read(&buffer, host)?;
        }
        Ok(())
    }
}

impl Backend {
    fn holds<T: Pod>(&self, name: &'static str, view: View<T>) -> Result<()> {
        match self {
            Self::Gpu(stream) => Ok(stream.gpu().check_same(view.gpu(), name)?),
            Self::Cpu => Err(Error::setting(name, "it is on a GPU, but the engine runs on the CPU")),
        }
    }

    /// An absent tensor gives a null pointer.
    pub fn input<'a, 't, T: Pod>(
        &self,
        name: &'static str,
        tensor: impl Into<Option<&'t Tensor<'a, T>>>,
    ) -> Result<Input<'a, T>>
    where
        'a: 't,
    {
        let (ptr, copy) = match (tensor.into().map(|tensor| tensor.data), self) {
            (None, _) => (Ptr::NULL, None),
            (Some(Place::Device(view)), _) => self.holds(name, view).map(|()| (view.ptr(), None))?,
            (Some(Place::Host(values)), Self::Cpu) => (host_pointer(values.as_ptr()).as_const(), None),
            (Some(Place::Host(values)), Self::Gpu(stream)) => {
                let buffer = stream.upload(values)?;
                (buffer.ptr(), Some(buffer))
            }
        };
        Ok(Input { ptr, _copy: copy, _borrow: PhantomData })
    }

    /// As [`Self::input`]. The tensor's present values can be read only if `is_read`.
    pub fn output<'a, T: Pod>(
        &self,
        name: &'static str,
        tensor: impl Into<Option<TensorMut<'a, T>>>,
        is_read: bool,
    ) -> Result<Output<'a, T>> {
        let (ptr, copy) = match (tensor.into().map(|tensor| tensor.data), self) {
            (None, _) => (PtrMut::NULL, None),
            (Some(Place::Device(mut view)), _) => {
                self.holds(name, view.view()).map(|()| (view.ptr_mut(), None))?
            }
            (Some(Place::Host(values)), Self::Cpu) => (host_pointer(values.as_mut_ptr()), None),
            (Some(Place::Host(values)), Self::Gpu(stream)) => {
                let mut buffer =
                    if is_read { stream.upload(values)? } else { stream.gpu().alloc(values.len())? };
                (buffer.ptr_mut(), Some((buffer, values)))
            }
        };
        Ok(Output { ptr, copy })
    }

    /// Queues a map over `len` elements, each about `cost` times the work of a copy.
    ///
    /// # Safety
    /// The map's pointers are to arrays on this device with the shapes that it documents.
    pub unsafe fn map<M: MapKernel>(&self, map: M, len: usize, cost: usize) -> Result<()> {
        let len = i32::try_from(len).expect("callers split their work") as u32;
        match self {
            // SAFETY: the caller's promise.
            Self::Cpu => unsafe { cpu::map(map, len, cost) },
            Self::Gpu(stream) => {
                // Small blocks spread a few long-running threads over the multiprocessors.
                let spread = len.div_ceil(stream.gpu().limits().multiprocessors);
                let threads = spread.next_multiple_of(32).clamp(32, map::THREADS);
                let kernel = stream.gpu().function::<M::Kernel>(&PTX)?;
                // SAFETY: the caller's promise.
                unsafe { stream.launch(&kernel, Launch::new(len.div_ceil(threads), threads), (map, len)) }?;
            }
        }
        Ok(())
    }

    /// As [`Self::map`], for a map that the CPU runs faster through `on_cpu`.
    ///
    /// # Safety
    /// As for [`Self::map`].
    pub unsafe fn map_or<M: MapKernel>(&self, map: M, len: usize, on_cpu: unsafe fn(M, usize)) -> Result<()> {
        match self {
            // SAFETY: the caller's promise.
            Self::Cpu => unsafe { on_cpu(map, len) },
            // SAFETY: likewise.
            Self::Gpu(_) => unsafe { self.map(map, len, 1) }?,
        }
        Ok(())
    }

    /// # Safety
    /// There are `len` words at `words` on this device.
    pub unsafe fn fill(&self, words: PtrMut<u32>, len: usize, value: u32) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.map(Fill { words, value }, len, 1) }
    }

    /// Queues `left * right`, a matrix for each `stretch` of the `inner` dimension.
    ///
    /// # Safety
    /// As for [`Self::map`], with the shapes of [`Product`].
    pub unsafe fn multiply(
        &self,
        [left, right]: [Factor; 2],
        inner: u32,
        stretch: u32,
        result: PtrMut<f32>,
    ) -> Result<()> {
        let product = Product { left, right, result, inner, stretch };
        match self {
            // SAFETY: the caller's promise.
            Self::Cpu => unsafe { cpu::multiply(product) },
            Self::Gpu(stream) => {
                let tiles = left.len.div_ceil(gemm::TILE) * right.len.div_ceil(gemm::TILE);
                let launch =
                    Launch::new(tiles * inner.div_ceil(stretch), gemm::THREADS).shared(gemm::SHARED_BYTES);
                // SAFETY: the caller's promise.
                unsafe { stream.launch(&stream.gpu().function::<Multiply>(&PTX)?, launch, (product,)) }?;
            }
        }
        Ok(())
    }

    /// The stretch that keeps the device busy on a small result with a long inner dimension. It
    /// does not depend on the number of threads, and so neither does the rounding.
    pub fn stretch(&self, rows: u32, columns: u32, inner: u32) -> u32 {
        let parts = match self {
            Self::Cpu => ((1 << 21) / (rows * columns)).min(16),
            Self::Gpu(stream) => {
                let tiles = rows.div_ceil(gemm::TILE) * columns.div_ceil(gemm::TILE);
                gemm::RESIDENT_BLOCKS * stream.gpu().limits().multiprocessors / tiles
            }
        };
        inner.div_ceil(parts.max(1)).max(64).next_multiple_of(gemm::DEPTH)
    }

    /// How many images to take at a time if each needs `per_image` elements of scratch space, of
    /// which the CPU, with its caches in mind, may use `on_cpu`.
    pub fn images_at_once(&self, per_image: usize, on_cpu: usize) -> usize {
        let elements = match self {
            Self::Cpu => on_cpu,
            Self::Gpu(stream) => (stream.gpu().limits().memory_bytes / 256).min(1 << 27) as usize,
        };
        (elements / per_image.max(1)).max(1)
    }

    /// The most bytes of a caller's host tensors that are copied to the device at a time.
    pub fn bytes_at_once(&self) -> usize {
        match self {
            Self::Cpu => usize::MAX,
            Self::Gpu(stream) => (stream.gpu().limits().memory_bytes / 8) as usize,
        }
    }

    /// Whether a data set of this many bytes leaves the device enough room to work in.
    pub fn has_room_for(&self, bytes: usize) -> Result<bool> {
        let Self::Gpu(stream) = self else { return Ok(true) };
        let (gpu, bytes) = (stream.gpu(), bytes as u64);
        Ok(bytes <= gpu.limits().memory_bytes / 256 || bytes <= gpu.free_memory()? / 2)
    }

    pub fn synchronize(&self) -> Result<()> {
        if let Self::Gpu(stream) = self {
            stream.synchronize()?;
        }
        Ok(())
    }
}

/// Splits `0..len` into `(first, count)` pieces of at most `most`, as even as can be.
pub(crate) fn pieces(len: usize, most: usize) -> impl Iterator<Item = (usize, usize)> {
    let size = len.div_ceil(len.div_ceil(most).max(1)).max(1);
    (0..len).step_by(size).map(move |first| (first, size.min(len - first)))
}
