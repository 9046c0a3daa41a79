//! The host's memory.

use crate::{Error, Result};

/// Fails unless the host has `each` bytes for every individual: better than being killed by the system.
pub(crate) fn require_host(individuals: u64, each: u64) -> Result<()> {
    let (wanted, available) = (individuals.saturating_mul(each), quadriga_common::host_memory());
    if wanted > available {
        Err(Error::TooLarge { individuals, wanted, available, memory: "host" })
    } else {
        Ok(())
    }
}

/// An array of zeros, whose pages are fetched by whichever thread first writes them.
pub(crate) fn zeroed<T: bytemuck::Zeroable>(len: usize) -> Vec<T> {
    let array = bytemuck::zeroed_vec(len);
    quadriga_common::prefer_huge_pages(&array);
    array
}

/// Starts fetching an element into the cache. It need not exist.
#[inline(always)]
pub(crate) fn prefetch<T>(array: &[T], at: usize) {
    let _address = array.as_ptr().wrapping_add(at.min(array.len()));
    // SAFETY: a prefetch reads nothing that a program can see, and never faults.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch(_address.cast(), std::arch::x86_64::_MM_HINT_T0)
    };
}
