//! The host's memory: how much there is, and getting it quickly.

use std::sync::LazyLock;

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// The bytes of memory that this process may use: the machine's, or less where a container, a
/// batch system's control group or `ulimit -v` says so.
pub fn host_memory() -> u64 {
    static GRANTED: LazyLock<u64> = LazyLock::new(|| {
        let Ok(mut system) = System::new() else { return u64::MAX };
        system.refresh_memory();
        let machine = Some(system.total_memory()).filter(|&bytes| bytes > 0);
        machine.into_iter().chain(control_group_limit(&mut system)).min().unwrap_or(u64::MAX)
    });
    address_space_limit().min(*GRANTED)
}

fn control_group_limit(system: &mut System) -> Option<u64> {
    let (process, nothing) =
        (sysinfo::get_current_pid().ok()?, ProcessRefreshKind::nothing().without_tasks());
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[process]), false, nothing);
    Some(system.process(process)?.cgroup_limits()?.total_memory)
}

#[cfg(target_os = "linux")]
fn address_space_limit() -> u64 {
    let mut limit = libc::rlimit64 { rlim_cur: u64::MAX, rlim_max: u64::MAX };
    // SAFETY: the call only fills in `limit`.
    unsafe { libc::getrlimit64(libc::RLIMIT_AS, &mut limit) };
    limit.rlim_cur
}

#[cfg(not(target_os = "linux"))]
fn address_space_limit() -> u64 {
    u64::MAX
}

/// The most that a compressed file of `bytes` may unpack to: 64 MiB and a hundred times its size.
/// Deflate can reach a thousand times, but measured data do not.
pub fn max_unpacked_bytes(bytes: u64) -> u64 {
    bytes.saturating_mul(100).saturating_add(64 << 20)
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

#[cfg(test)]
mod tests {
    #[test]
    fn the_host_has_a_plausible_amount() {
        assert!((1 << 26..1 << 50).contains(&super::host_memory()));
    }
}
