//! Where an output lies until it is finished.
//!
//! On Linux that is a file without a name, so that not even `kill -9` leaves it behind. Elsewhere,
//! and on file systems such as NFS that have no such files, it is a hidden one beside the output.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use tempfile::{NamedTempFile, TempPath};

/// A file that is removed when this is dropped.
pub(super) struct Temporary {
    folder: PathBuf,
    name: OnceLock<TempPath>,
    /// How the system reaches the file while it has no name.
    descriptor: PathBuf,
}

fn hidden<R>(folder: &Path, make: impl FnMut(&Path) -> io::Result<R>) -> io::Result<(R, TempPath)> {
    tempfile::Builder::new().prefix(".quadriga-").make_in(folder, make).map(NamedTempFile::into_parts)
}

impl Temporary {
    /// A new file in `folder`, with the permissions of any other.
    pub fn create(folder: &Path) -> io::Result<(File, Self)> {
        // The process may change its working folder before the file is finished.
        let folder = std::path::absolute(folder.join("."))?;
        if let Some((file, descriptor)) = unnamed::create(&folder) {
            return Ok((file, Self { folder, name: OnceLock::new(), descriptor }));
        }
        let (file, name) = hidden(&folder, |path| File::create_new(path))?;
        Ok((file, Self { folder, name: name.into(), descriptor: PathBuf::new() }))
    }

    fn link(&self) -> io::Result<TempPath> {
        Ok(hidden(&self.folder, |path| unnamed::link(&self.descriptor, path))?.1)
    }

    /// A path that opens the file. It gets a hidden name for this, unless that fails.
    pub fn path(&self) -> &Path {
        if self.name.get().is_none()
            && let Ok(name) = self.link()
        {
            self.name.get_or_init(|| name);
        }
        self.name.get().map_or(&self.descriptor, |name| name)
    }

    /// Puts it in the place of `target`, in one step. The file must still be open.
    pub fn persist(mut self, target: &Path) -> io::Result<()> {
        Ok(self.name.take().map_or_else(|| self.link(), Ok)?.persist(target)?)
    }
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::ffi::CString;
    use std::os::fd::AsRawFd;
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::OpenOptionsExt;

    use libc::{AT_FDCWD, AT_SYMLINK_FOLLOW, O_TMPFILE};

    use super::*;

    pub fn create(folder: &Path) -> Option<(File, PathBuf)> {
        let file = File::options().write(true).custom_flags(O_TMPFILE).open(folder).ok()?;
        let descriptor = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
        descriptor.exists().then_some((file, descriptor))
    }

    pub fn link(descriptor: &Path, name: &Path) -> io::Result<()> {
        let text = |path: &Path| CString::new(path.as_os_str().as_bytes());
        let (from, to) = (text(descriptor)?, text(name)?);
        // SAFETY: both strings outlive the call.
        let status =
            unsafe { libc::linkat(AT_FDCWD, from.as_ptr(), AT_FDCWD, to.as_ptr(), AT_SYMLINK_FOLLOW) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use super::*;

    pub fn create(_folder: &Path) -> Option<(File, PathBuf)> {
        None
    }

    pub fn link(_descriptor: &Path, _name: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_that_dies_leaves_a_file_only_where_none_can_be_unnamed() {
        let folder = tempfile::tempdir().unwrap();
        let (file, temporary) = Temporary::create(folder.path()).unwrap();
        // Death closes the file and runs no destructor.
        std::mem::forget(temporary);
        drop(file);
        let left = std::fs::read_dir(folder.path()).unwrap().count();
        assert_eq!(left, usize::from(unnamed::create(folder.path()).is_none()));
    }
}
