//! The host's memory: how much there is, and getting it quickly.

/// The bytes of physical memory on this machine.
pub fn host_memory() -> u64 {
    // SAFETY: `sysconf` only reads a setting of the system.
    let [pages, page] = [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    (pages as u64).saturating_mul(page as u64)
}

/// Asks the system to back a large array that has not been touched yet with huge pages. They are
/// quicker to get, above all in a virtual machine, and quicker to reach at random.
pub fn prefer_huge_pages<T>(array: &[T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = array.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
    let bytes = size_of_val(array).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if bytes > 0 {
        // SAFETY: the range lies within `array`, and the advice changes none of its contents.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::madvise(array.as_ptr().byte_add(skipped).cast_mut().cast(), bytes, libc::MADV_HUGEPAGE)
        };
    }
}
