//! Queues of work on a GPU, the copies that run on them, and events that order them.

use std::time::Duration;

use simt::Pod;

use crate::backend::Handle;
use crate::error::same_length;
use crate::{Buffer, Gpu, Result, View, ViewMut};

/// A queue of launches and copies that run in order. Different streams overlap.
#[derive(Debug)]
pub struct Stream {
    gpu: Gpu,
    handle: Handle,
    owned: bool,
}

/// A point in a stream.
#[derive(Debug)]
pub struct Event {
    gpu: Gpu,
    handle: Handle,
}

impl Gpu {
    /// A new stream, which waits for no other.
    pub fn stream(&self) -> Result<Stream> {
        Ok(Stream { gpu: self.clone(), handle: self.backend().create_stream()?, owned: true })
    }

    /// Uses a `CUstream` that someone else owns. 0 is the default stream.
    ///
    /// # Safety
    ///
    /// It must be a stream of this GPU's primary context that outlives the result.
    pub unsafe fn borrow_stream(&self, handle: usize) -> Stream {
        Stream { gpu: self.clone(), handle, owned: false }
    }
}

impl Stream {
    /// The GPU that it runs on.
    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    /// Its `CUstream`, for another library.
    pub fn handle(&self) -> usize {
        self.handle
    }

    /// Waits for everything queued so far.
    pub fn synchronize(&self) -> Result<()> {
        self.gpu.backend().synchronize_stream(self.handle)
    }

    /// A buffer that this stream fills with zeros.
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let mut buffer = self.gpu.alloc(len)?;
        self.fill_bytes(&mut buffer, 0)?;
        Ok(buffer)
    }

    /// A buffer with a copy of `host`. Waits for the stream.
    pub fn upload<T: Pod>(&self, host: &[T]) -> Result<Buffer<T>> {
        let mut buffer = self.gpu.alloc(host.len())?;
        self.write(&mut buffer, host)?;
        Ok(buffer)
    }

    /// A copy of `source` on the host. Waits for the stream.
    pub fn download<'a, T: Pod>(&self, source: impl Into<View<'a, T>>) -> Result<Vec<T>> {
        let source = source.into();
        let mut host = vec![T::zeroed(); source.len()];
        self.read(source, &mut host)?;
        Ok(host)
    }

    /// Copies `host` to `target`. Waits for the stream.
    pub fn write<'a, T: Pod>(&self, target: impl Into<ViewMut<'a, T>>, host: &[T]) -> Result<()> {
        // SAFETY: the copy has finished before `host` is released.
        unsafe { self.write_async(target, host) }?;
        self.synchronize()
    }

    /// Copies `source` to `host`. Waits for the stream.
    pub fn read<'a, T: Pod>(&self, source: impl Into<View<'a, T>>, host: &mut [T]) -> Result<()> {
        // SAFETY: the copy has finished before `host` is released.
        unsafe { self.read_async(source, host) }?;
        self.synchronize()
    }

    /// Queues a copy of `host` to `target`. It overlaps with other streams if `host` is pinned.
    ///
    /// # Safety
    ///
    /// `host` must stay allocated and unchanged until the stream has done the copy.
    pub unsafe fn write_async<'a, T: Pod>(
        &self,
        target: impl Into<ViewMut<'a, T>>,
        host: &[T],
    ) -> Result<()> {
        let target = self.address_of(target.into().view(), host.len())?;
        // SAFETY: both have the length, and the caller keeps `host` alive.
        unsafe { self.copy_bytes(target, host.as_ptr().expose_provenance() as u64, size_of_val(host)) }
    }

    /// Queues a copy of `source` to `host`. It overlaps with other streams if `host` is pinned.
    ///
    /// # Safety
    ///
    /// `host` must stay allocated and untouched until the stream has done the copy.
    pub unsafe fn read_async<'a, T: Pod>(
        &self,
        source: impl Into<View<'a, T>>,
        host: &mut [T],
    ) -> Result<()> {
        let source = self.address_of(source.into(), host.len())?;
        // SAFETY: both have the length, and the caller keeps `host` alive.
        unsafe { self.copy_bytes(host.as_mut_ptr().expose_provenance() as u64, source, size_of_val(host)) }
    }

    /// Queues a copy within the GPU.
    pub fn copy<'a, 'b, T: Pod>(
        &self,
        target: impl Into<ViewMut<'a, T>>,
        source: impl Into<View<'b, T>>,
    ) -> Result<()> {
        let source = source.into();
        let len = source.len();
        let (target, source) = (self.address_of(target.into().view(), len)?, self.address_of(source, len)?);
        // SAFETY: both have the length, and device memory is not freed while work is queued.
        unsafe { self.copy_bytes(target, source, len * size_of::<T>()) }
    }

    /// Queues setting every byte of `target`.
    pub fn fill_bytes<'a, T: Pod>(&self, target: impl Into<ViewMut<'a, T>>, byte: u8) -> Result<()> {
        let target = target.into();
        let address = self.address_of(target.view(), target.len())?;
        if target.is_empty() {
            return Ok(());
        }
        // SAFETY: these are the view's bytes, and device memory is not freed while work is queued.
        unsafe { self.gpu.backend().fill(address, byte, target.len() * size_of::<T>(), self.handle) }
    }

    /// An event that happens when everything queued so far has finished.
    pub fn record(&self) -> Result<Event> {
        let event = Event { gpu: self.gpu.clone(), handle: self.gpu.backend().create_event()? };
        self.gpu.backend().record(event.handle, self.handle)?;
        Ok(event)
    }

    /// Makes what is queued from now on wait for `event`. The host does not wait.
    pub fn wait(&self, event: &Event) -> Result<()> {
        self.gpu.check_same(&event.gpu, "the event")?;
        self.gpu.backend().wait(self.handle, event.handle)
    }

    pub(crate) fn address_of<T: Pod>(&self, view: View<T>, len: usize) -> Result<u64> {
        self.gpu.check_same(view.gpu(), "the buffer")?;
        same_length(view.len(), len)?;
        Ok(view.ptr().address())
    }

    unsafe fn copy_bytes(&self, target: u64, source: u64, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { self.gpu.backend().copy(target, source, bytes, self.handle) }
    }
}

impl Event {
    /// Waits until it has happened.
    pub fn synchronize(&self) -> Result<()> {
        self.gpu.backend().synchronize_event(self.handle)
    }

    /// Whether it has happened.
    pub fn is_done(&self) -> Result<bool> {
        self.gpu.backend().is_done(self.handle)
    }

    /// Waits for both events, and gives the GPU's time from `earlier` to this one.
    pub fn since(&self, earlier: &Self) -> Result<Duration> {
        self.gpu.check_same(&earlier.gpu, "the event")?;
        earlier.synchronize()?;
        self.synchronize()?;
        self.gpu.backend().elapsed(earlier.handle, self.handle)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.owned {
            self.gpu.backend().destroy_stream(self.handle)
        }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        self.gpu.backend().destroy_event(self.handle)
    }
}
