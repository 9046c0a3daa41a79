//! The host's memory, for refusing a job before the system kills it.

/// The bytes of physical memory on this machine.
pub fn host_memory() -> u64 {
    // SAFETY: `sysconf` only reads a setting of the system.
    let [pages, page] = [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    (pages as u64).saturating_mul(page as u64)
}
