//! Memory fences. Before a relaxed write a fence makes it a release; after a relaxed read, an
//! acquire. The emulator runs one thread at a time, so only a GPU can show that one is missing.

use crate::backend;

/// Orders this thread's accesses as seen by its block.
#[inline(always)]
pub fn block() {
    backend::fence_block()
}

/// Orders this thread's accesses as seen by the whole GPU.
#[inline(always)]
pub fn gpu() {
    backend::fence_gpu()
}

/// Orders this thread's accesses as seen by the host too.
#[inline(always)]
pub fn system() {
    backend::fence_system()
}
