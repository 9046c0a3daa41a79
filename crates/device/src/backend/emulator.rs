//! A GPU emulated on the host. Work runs as it is queued, so streams and events order nothing.

use std::alloc::{self, Layout};
use std::collections::{BTreeMap, HashMap};
use std::ptr::{self, NonNull};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::{Backend, Call, Handle};
use crate::{Error, Launch, Limits, Result};

/// Lies unused after each allocation, so that an overrun does not land in the next one.
const GAP: usize = 256;

#[derive(Default)]
struct State {
    /// Length by address.
    allocations: BTreeMap<u64, usize>,
    events: HashMap<Handle, Instant>,
    last_event: Handle,
    launches: u64,
}

pub(crate) struct Emulator {
    limits: Limits,
    seed: u64,
    /// Held through each launch and copy, so threads that share the emulator take turns.
    state: Mutex<State>,
}

impl Emulator {
    pub fn new(limits: Limits, seed: u64) -> Self {
        Self { limits, seed, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn layout(bytes: usize) -> Layout {
    Layout::from_size_align(bytes + GAP, 256).expect("a size within the memory limit")
}

fn host(address: u64) -> *mut u8 {
    ptr::with_exposed_provenance_mut(address as usize)
}

impl Backend for Emulator {
    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    fn free_memory(&self) -> Result<u64> {
        Ok(self.limits.memory_bytes)
    }

    fn allocate(&self, bytes: usize) -> Result<Option<u64>> {
        // SAFETY: the layout is not empty.
        let Some(start) = NonNull::new(unsafe { alloc::alloc(layout(bytes)) }) else { return Ok(None) };
        // SAFETY: it has room for them. All ones are NaN or a wild index, so reading too early shows.
        unsafe { start.write_bytes(0xFF, bytes) };
        let address = start.as_ptr().expose_provenance() as u64;
        self.state().allocations.insert(address, bytes);
        Ok(Some(address))
    }

    unsafe fn free(&self, address: u64) {
        let bytes = self.state().allocations.remove(&address).expect("a live allocation");
        // SAFETY: `allocate` made it with this layout.
        unsafe { alloc::dealloc(host(address), layout(bytes)) }
    }

    fn holds(&self, address: u64) -> bool {
        self.state()
            .allocations
            .range(..=address)
            .next_back()
            .is_some_and(|(start, &len)| address - start < len as u64)
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<NonNull<u8>> {
        let start = self.allocate(bytes)?.and_then(|address| NonNull::new(host(address)));
        start.ok_or(Error::OutOfMemory { wanted: bytes as u64, free: 0 })
    }

    unsafe fn free_pinned(&self, start: NonNull<u8>) {
        // SAFETY: `allocate_pinned` took it from `allocate`.
        unsafe { self.free(start.addr().get() as u64) }
    }

    unsafe fn register(&self, _start: NonNull<u8>, _bytes: usize) -> Result<()> {
        Ok(())
    }

    fn unregister(&self, _address: u64) {}

    unsafe fn copy(&self, target: u64, source: u64, bytes: usize, _stream: Handle) -> Result<()> {
        let _turn = self.state();
        // SAFETY: the caller vouches for both ranges.
        unsafe { ptr::copy(host(source), host(target), bytes) };
        Ok(())
    }

    unsafe fn fill(&self, target: u64, byte: u8, bytes: usize, _stream: Handle) -> Result<()> {
        let _turn = self.state();
        // SAFETY: the caller vouches for the range.
        unsafe { host(target).write_bytes(byte, bytes) };
        Ok(())
    }

    fn create_stream(&self) -> Result<Handle> {
        Ok(0)
    }

    fn destroy_stream(&self, _stream: Handle) {}

    fn synchronize_stream(&self, _stream: Handle) -> Result<()> {
        Ok(())
    }

    fn create_event(&self) -> Result<Handle> {
        let mut state = self.state();
        state.last_event += 1;
        Ok(state.last_event)
    }

    fn destroy_event(&self, event: Handle) {
        self.state().events.remove(&event);
    }

    fn record(&self, event: Handle, _stream: Handle) -> Result<()> {
        self.state().events.insert(event, Instant::now());
        Ok(())
    }

    fn wait(&self, _stream: Handle, _event: Handle) -> Result<()> {
        Ok(())
    }

    fn synchronize_event(&self, _event: Handle) -> Result<()> {
        Ok(())
    }

    fn is_done(&self, _event: Handle) -> Result<bool> {
        Ok(true)
    }

    fn elapsed(&self, start: Handle, end: Handle) -> Result<Duration> {
        let state = self.state();
        Ok(state.events[&end].duration_since(state.events[&start]))
    }

    /// The PTX is not run, but a kernel that a GPU would not find is not found here either.
    fn function(&self, ptx: &'static str, name: &'static str) -> Result<Option<Handle>> {
        Ok(ptx.contains(&format!(".entry {name}(")).then_some(0))
    }

    fn occupancy(&self, _function: Handle, _threads: u32, _shared_bytes: u32) -> Result<u32> {
        Ok(16)
    }

    unsafe fn launch(&self, call: Call, launch: Launch, _stream: Handle) -> Result<()> {
        let mut state = self.state();
        state.launches += 1;
        let allocations: Vec<_> =
            state.allocations.iter().map(|(&start, &len)| start..start + len as u64).collect();
        let launch = simt::emulator::Launch {
            blocks: launch.blocks,
            threads: launch.threads,
            shared_bytes: launch.shared_bytes,
            resident_blocks: if launch.cooperative { launch.blocks } else { 2 },
            multiprocessors: self.limits.multiprocessors,
            seed: self.seed.rotate_left(32) ^ state.launches,
            allocations: &allocations,
        };
        // SAFETY: while `state` is held nothing is freed, copied or launched.
        unsafe { simt::emulator::run(&launch, call.body) }
            .map_err(|fault| Error::KernelFault { kernel: call.name, fault: fault.to_string() })
    }
}
