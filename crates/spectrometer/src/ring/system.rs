//! System V shared memory and semaphores.

use std::io;
use std::ptr::{self, NonNull};
use std::time::Duration;

use libc::c_int;

use super::Key;

/// Open to all users, as psrdada's are: a pipeline's stages often run under different ones.
const CREATE: c_int = libc::IPC_CREAT | libc::IPC_EXCL | 0o666;

fn checked(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Whether the call failed because its semaphores no longer exist.
pub fn is_removed(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EIDRM | libc::EINVAL))
}

/// A segment of shared memory.
#[derive(Clone, Copy)]
pub struct Segment(c_int);

impl Segment {
    pub fn create(key: Key, bytes: usize) -> io::Result<Self> {
        // SAFETY: the call takes no pointers.
        checked(unsafe { libc::shmget(key.0 as _, bytes, CREATE) }).map(Self)
    }

    pub fn find(key: Key) -> io::Result<Self> {
        if key.0 == libc::IPC_PRIVATE as u32 {
            return Err(io::ErrorKind::NotFound.into());
        }
        // SAFETY: the call takes no pointers.
        checked(unsafe { libc::shmget(key.0 as _, 0, 0) }).map(Self)
    }

    pub fn map(self) -> io::Result<Mapping> {
        // SAFETY: the structure is plain integers, and the kernel fills it in.
        let len = unsafe {
            let mut facts: libc::shmid_ds = std::mem::zeroed();
            checked(libc::shmctl(self.0, libc::IPC_STAT, &mut facts))?;
            facts.shm_segsz
        };
        // SAFETY: the kernel picks an address that is not in use.
        let start = unsafe { libc::shmat(self.0, ptr::null(), 0) };
        let start = NonNull::new(start.cast()).filter(|start| start.addr().get() != usize::MAX);
        Ok(Mapping(NonNull::slice_from_raw_parts(start.ok_or_else(io::Error::last_os_error)?, len)))
    }

    /// Frees the key now, and the memory when its last mapping goes.
    pub fn remove(self) -> io::Result<()> {
        // SAFETY: this command ignores the pointer.
        checked(unsafe { libc::shmctl(self.0, libc::IPC_RMID, ptr::null_mut()) }).map(drop)
    }
}

/// A segment in this process's address space, aligned to a page.
pub struct Mapping(NonNull<[u8]>);

// SAFETY: a mapping belongs to the process, and gives out only a raw pointer.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub fn memory(&self) -> NonNull<[u8]> {
        self.0
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the address came from `shmat`, and references into it borrow from `self`.
        unsafe { libc::shmdt(self.0.as_ptr().cast()) };
    }
}

/// A set of semaphores.
#[derive(Clone, Copy)]
pub struct Semaphores(c_int);

impl Semaphores {
    pub fn create(key: Key, count: usize) -> io::Result<Self> {
        // SAFETY: the call takes no pointers.
        checked(unsafe { libc::semget(key.0 as _, count as _, CREATE) }).map(Self)
    }

    /// The set at `key`, which must have at least `count`.
    pub fn find(key: Key, count: usize) -> io::Result<Self> {
        if key.0 == libc::IPC_PRIVATE as u32 {
            return Err(io::ErrorKind::NotFound.into());
        }
        // SAFETY: the call takes no pointers.
        checked(unsafe { libc::semget(key.0 as _, count as _, 0) }).map(Self)
    }

    /// Adds to the semaphores named, all or none, waiting up to `patience` for none to go below 0.
    /// With `undo` the kernel reverses the change when the process ends. Says whether it was made.
    pub fn add<const N: usize>(
        self,
        changes: [(u16, i16); N],
        undo: bool,
        patience: Duration,
    ) -> io::Result<bool> {
        let flag = |is_set, flag| if is_set { flag as i16 } else { 0 };
        let sem_flg = flag(undo, libc::SEM_UNDO) | flag(patience.is_zero(), libc::IPC_NOWAIT);
        let changes = changes.map(|(sem_num, sem_op)| libc::sembuf { sem_num, sem_op, sem_flg });
        let limit = libc::timespec { tv_sec: patience.as_secs() as _, tv_nsec: patience.subsec_nanos() as _ };
        // SAFETY: both pointers are to locals, and the first has `N` elements.
        let result =
            unsafe { libc::syscall(libc::SYS_semtimedop, self.0, changes.as_ptr(), N, &raw const limit) };
        match checked(result as c_int) {
            Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EINTR)) => Ok(false),
            result => result.map(|_| true),
        }
    }

    fn control(self, index: u16, command: c_int) -> io::Result<c_int> {
        // SAFETY: none of the commands used here takes a further argument.
        checked(unsafe { libc::semctl(self.0, index.into(), command) })
    }

    pub fn value(self, index: u16) -> io::Result<usize> {
        self.control(index, libc::GETVAL).map(|value| value as usize)
    }

    /// Whether the process that last changed this semaphore has ended, or is out of our sight.
    pub fn last_user_is_gone(self, index: u16) -> io::Result<bool> {
        // Unlike a signal, this link also fails for a process that its parent has yet to collect.
        let program = std::fs::read_link(format!("/proc/{}/exe", self.control(index, libc::GETPID)?));
        Ok(program.is_err_and(|error| error.kind() == io::ErrorKind::NotFound))
    }

    pub fn remove(self) -> io::Result<()> {
        self.control(0, libc::IPC_RMID).map(drop)
    }
}
