//! Output files that appear whole or not at all.

mod temporary;

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use self::temporary::Temporary;
use crate::FileError;

/// Where the bytes go until the file is finished.
enum Staging {
    /// Removed if the file is dropped unfinished.
    Temporary(Temporary),
    /// Kept if the file is dropped unfinished.
    Partial(PathBuf),
    /// A device, a pipe or an open descriptor, which renaming would replace.
    Direct,
}

/// A buffered file that takes its name only in [`Self::finish`]. Until then an earlier file of that
/// name stays as it is.
pub struct OutputFile {
    writer: BufWriter<File>,
    staging: Staging,
    path: PathBuf,
    /// `path` with links followed, so that a link stays one.
    target: PathBuf,
}

impl OutputFile {
    /// A file that leaves nothing behind unless it is finished.
    pub fn create(path: &Path) -> Result<Self, FileError> {
        Self::open(path, |target| {
            let (file, temporary) = Temporary::create(target.parent().unwrap_or(Path::new(".")))?;
            Ok((file, Staging::Temporary(temporary)))
        })
    }

    /// A file that grows as `NAME.partial`, and stays so unless it is finished. One that an earlier
    /// run left may be the only copy of its records, so it moves to `NAME.partial.1`, `.2` and on.
    /// One that another run is still writing is an error.
    pub fn streamed(path: &Path) -> Result<Self, FileError> {
        Self::open(path, |target| {
            let partial = target.with_added_extension("partial");
            let mut file = claim(&partial, true)?;
            if file.metadata()?.len() > 0 {
                let mut names = (1u32..).map(|number| partial.with_added_extension(number.to_string()));
                fs::rename(&partial, names.find(|name| !name.exists()).unwrap_or_default())?;
                file = claim(&partial, true)?;
            }
            Ok((file, Staging::Partial(partial)))
        })
    }

    /// Goes on with the `NAME.partial` that [`Self::streamed`] left, after its first `len` bytes.
    /// One that is missing, shorter or still being written is an error.
    pub fn continued(path: &Path, len: u64) -> Result<Self, FileError> {
        Self::open(path, |target| {
            let partial = target.with_added_extension("partial");
            let mut file = claim(&partial, false)?;
            if file.metadata()?.len() < len {
                return Err(io::Error::other(format!(
                    "{} has lost some of its {len} bytes",
                    partial.display()
                )));
            }
            file.set_len(len)?;
            file.seek(SeekFrom::End(0))?;
            Ok((file, Staging::Partial(partial)))
        })
    }

    /// Fails now if [`Self::create`] would later: call it before a long job.
    pub fn check(path: &Path) -> Result<(), FileError> {
        // Opening a pipe and closing it again would end its reader's input.
        let is_special = fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir());
        if is_special { Ok(()) } else { Self::create(path).map(drop) }
    }

    fn open(
        path: &Path,
        stage: impl FnOnce(&Path) -> io::Result<(File, Staging)>,
    ) -> Result<Self, FileError> {
        let target = follow_links(path);
        let opened = match fs::metadata(path) {
            Ok(found) if !found.is_file() || is_descriptor(&target) => {
                File::options().append(true).open(path).map(|file| (file, Staging::Direct))
            }
            // Renaming would replace even a file that its owner has protected.
            Ok(found) => {
                File::options().append(true).open(path).and_then(|_| stage(&target)).inspect(|staged| {
                    // Some file systems have no permissions.
                    let _ = staged.0.set_permissions(found.permissions());
                })
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            Err(_) if names_a_folder(&target) => Err(io::ErrorKind::IsADirectory.into()),
            Err(_) => stage(&target),
        };
        let (file, staging) = opened.map_err(FileError::writing(path))?;
        Ok(Self { writer: BufWriter::with_capacity(1 << 16, file), staging, path: path.to_owned(), target })
    }

    /// The name that it will have.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where it lies until it is finished: for a library that opens files by name.
    pub fn staging_path(&self) -> &Path {
        match &self.staging {
            Staging::Temporary(temporary) => temporary.path(),
            Staging::Partial(path) => path,
            Staging::Direct => &self.path,
        }
    }

    /// The file itself, past the buffer: for cutting a torn record off a partial file.
    pub fn file(&self) -> &File {
        self.writer.get_ref()
    }

    /// Puts the bytes written so far on the disk.
    pub fn sync(&mut self) -> Result<(), FileError> {
        let is_direct = matches!(self.staging, Staging::Direct);
        let synced =
            self.writer.flush().and_then(|()| if is_direct { Ok(()) } else { self.file().sync_all() });
        synced.map_err(FileError::writing(&self.path))
    }

    /// Puts the bytes on the disk and gives the file its name.
    pub fn finish(mut self) -> Result<(), FileError> {
        self.sync()?;
        let named = match self.staging {
            Staging::Temporary(temporary) => temporary.persist(&self.target),
            Staging::Partial(partial) => fs::rename(partial, &self.target),
            Staging::Direct => Ok(()),
        };
        named.map_err(FileError::writing(&self.path))
    }
}

/// Opens `path` and locks it, unless another run holds the lock.
fn claim(path: &Path, create: bool) -> io::Result<File> {
    let file = File::options().write(true).create(create).truncate(false).open(path)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            Err(io::Error::other(format!("another run is writing {}", path.display())))
        }
        // Some cluster file systems have no locks.
        Ok(()) | Err(TryLockError::Error(_)) => Ok(file),
    }
}

/// Whether `path` can only be a folder, as `out/` and `out/.` can.
fn names_a_folder(path: &Path) -> bool {
    let spelt = path.as_os_str().as_encoded_bytes();
    path.file_name().is_none_or(|name| !spelt.ends_with(name.as_encoded_bytes()))
}

/// Whether `path` names something that is open already, as `/dev/stdout` does.
fn is_descriptor(path: &Path) -> bool {
    path.starts_with("/dev/fd")
        || path.starts_with("/proc") && path.parent().is_some_and(|folder| folder.ends_with("fd"))
}

/// Where a link leads, even if nothing is there yet.
fn follow_links(path: &Path) -> PathBuf {
    const MOST_LINKS: usize = 40;
    let next = |path: &PathBuf| {
        Some(path.parent()?.join(fs::read_link(path).ok().filter(|_| !is_descriptor(path))?))
    };
    std::iter::successors(Some(path.to_owned()), next).take(MOST_LINKS).last().unwrap_or_default()
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.writer.write_all(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

impl Seek for OutputFile {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.writer.seek(position)
    }
}

/// Fails, as bad input, if writing `output` would replace one of `inputs`, under any name.
pub fn check_not_an_input(
    output: &Path,
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<(), FileError> {
    let Some(replaced) = fs::canonicalize(output).ok().filter(|path| path.is_file()) else { return Ok(()) };
    if inputs.into_iter().any(|input| fs::canonicalize(input).is_ok_and(|input| input == replaced)) {
        return Err(FileError::invalid(output, "this output would replace an input"));
    }
    Ok(())
}

/// Makes the file at `path` from what `write` writes, whole or not at all.
pub fn write_file(
    path: &Path,
    write: impl FnOnce(&mut OutputFile) -> io::Result<()>,
) -> Result<(), FileError> {
    let mut file = OutputFile::create(path)?;
    write(&mut file).map_err(FileError::writing(path))?;
    file.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listing(folder: &Path) -> Vec<(String, String)> {
        let entry = |path: PathBuf| {
            (path.file_name().unwrap().display().to_string(), fs::read_to_string(&path).unwrap())
        };
        let mut entries: Vec<_> =
            fs::read_dir(folder).unwrap().map(|found| entry(found.unwrap().path())).collect();
        entries.sort();
        entries
    }

    #[test]
    fn a_failed_write_leaves_the_earlier_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        write_file(&path, |file| file.write_all(b"old")).unwrap();
        let error =
            write_file(&path, |file| file.write_all(b"new").and(Err(io::ErrorKind::StorageFull.into())));
        assert!(!error.unwrap_err().is_bad_input());
        assert_eq!(listing(folder.path()), [("out".into(), "old".into())]);
    }

    #[test]
    fn a_stream_that_ends_badly_is_kept_through_the_next() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out.dada");
        OutputFile::streamed(&path).unwrap().write_all(b"first").unwrap();
        assert_eq!(listing(folder.path()), [("out.dada.partial".into(), "first".into())]);
        let mut second = OutputFile::streamed(&path).unwrap();
        second.write_all(b"second").unwrap();
        second.finish().unwrap();
        let expected = [("out.dada".into(), "second".into()), ("out.dada.partial.1".into(), "first".into())];
        assert_eq!(listing(folder.path()), expected);
    }

    #[test]
    fn a_stream_goes_on_from_where_it_was_whole() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        assert!(OutputFile::continued(&path, 0).is_err());
        OutputFile::streamed(&path).unwrap().write_all(b"one,tw").unwrap();
        assert!(OutputFile::continued(&path, 7).is_err());
        let mut file = OutputFile::continued(&path, 4).unwrap();
        file.write_all(b"2").unwrap();
        file.finish().unwrap();
        assert_eq!(listing(folder.path()), [("out".into(), "one,2".into())]);
    }

    #[test]
    fn a_library_can_write_it_by_name() {
        let folder = tempfile::tempdir().unwrap();
        let [kept, dropped] =
            ["kept", "dropped"].map(|name| OutputFile::create(&folder.path().join(name)).unwrap());
        for file in [&kept, &dropped] {
            fs::write(fs::canonicalize(file.staging_path()).unwrap(), "rows").unwrap();
        }
        kept.finish().unwrap();
        drop(dropped);
        assert_eq!(listing(folder.path()), [("kept".into(), "rows".into())]);
    }

    #[test]
    fn a_folder_or_a_missing_one_is_found_out_early() {
        let folder = tempfile::tempdir().unwrap();
        for name in [".", "absent/out", "absent/", "absent/.", &"long".repeat(100)] {
            assert!(OutputFile::check(&folder.path().join(name)).unwrap_err().is_bad_input(), "{name}");
        }
        assert!(OutputFile::check(Path::new("")).unwrap_err().is_bad_input());
        OutputFile::check(&folder.path().join("out")).unwrap();
        assert_eq!(listing(folder.path()), []);
    }

    #[test]
    fn an_output_may_not_be_an_input_under_another_name() {
        let folder = tempfile::tempdir().unwrap();
        let [input, other] = ["in", "other"].map(|name| folder.path().join(name));
        fs::write(&input, "data").unwrap();
        assert!(
            check_not_an_input(&folder.path().join("./in"), [&other, &input]).unwrap_err().is_bad_input()
        );
        check_not_an_input(&other, [&input]).unwrap();
    }

    #[test]
    #[cfg(unix)]
    fn a_link_is_written_through() {
        let folder = tempfile::tempdir().unwrap();
        let (real, link) = (folder.path().join("real"), folder.path().join("link"));
        std::os::unix::fs::symlink("real", &link).unwrap();
        for text in ["first", "second"] {
            write_file(&link, |file| file.write_all(text.as_bytes())).unwrap();
            assert!(link.is_symlink() && fs::read_to_string(&real).unwrap() == text);
        }
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn an_open_descriptor_is_appended_to() {
        let mut log = tempfile::NamedTempFile::new().unwrap();
        log.write_all(b"earlier ").unwrap();
        let path = format!("/dev/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&log));
        write_file(path.as_ref(), |file| file.write_all(b"later")).unwrap();
        assert_eq!(fs::read(log.path()).unwrap(), b"earlier later");
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_file_that_is_only_reached_through_proc_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let path = PathBuf::from(format!("/proc/self/root{}/out", folder.path().display()));
        for text in ["first", "second"] {
            write_file(&path, |file| file.write_all(text.as_bytes())).unwrap();
        }
        assert_eq!(listing(folder.path()), [("out".into(), "second".into())]);
    }

    #[test]
    fn two_runs_cannot_stream_to_one_name() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        let mut first = OutputFile::streamed(&path).unwrap();
        first.write_all(b"first").and_then(|()| first.flush()).unwrap();
        assert!(OutputFile::streamed(&path).err().unwrap().to_string().contains("another run"));
        first.finish().unwrap();
        assert_eq!(listing(folder.path()), [("out".into(), "first".into())]);
    }
}
