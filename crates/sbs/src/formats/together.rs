//! Files of one folder that belong together, and so are replaced all at once or not at all.
//!
//! They are written into the folder [`STAGED`], and renaming that to [`PENDING`] decides the matter.
//! The old files are then removed and the new ones moved in, so that no program ever finds a mix.
//! If the writer is killed in between, our readers look into the pending folder, and the next writer
//! finishes the move.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use quadriga_common::FileError;

const STAGED: &str = ".quadriga-staged";
const PENDING: &str = ".quadriga-pending";

fn names_in(folder: &Path) -> io::Result<Vec<OsString>> {
    folder.read_dir()?.map(|entry| Ok(entry?.file_name())).collect()
}

/// The names of the files in `folder`, some perhaps twice.
pub(super) fn names(folder: &Path) -> io::Result<Vec<OsString>> {
    // In this order, a file that moves meanwhile is not missed.
    Ok([names_in(&folder.join(PENDING)).unwrap_or_default(), names_in(folder)?].concat())
}

/// Where the file `name` of `folder` lies.
pub(super) fn locate(folder: &Path, name: impl AsRef<Path>) -> PathBuf {
    Some(folder.join(PENDING).join(&name)).filter(|path| path.exists()).unwrap_or_else(|| folder.join(name))
}

/// Gives `folder`, which is made if need be, the files that `write` puts into the folder it is given.
pub(super) fn write(
    folder: &Path,
    write: impl FnOnce(&Path) -> Result<(), FileError>,
) -> Result<(), FileError> {
    let failed = FileError::writing(folder);
    fs::create_dir_all(folder).map_err(failed)?;
    // Writers take turns, on file systems that have locks.
    let _turn = File::open(folder).and_then(|folder| folder.lock().map(|()| folder));
    let staged = folder.join(STAGED);
    // A writer that was killed may have left either folder.
    let _ = fs::remove_dir_all(&staged);
    settle(folder).and_then(|()| fs::create_dir(&staged)).map_err(failed)?;
    let written = write(&staged).map_err(|error| match error {
        FileError::Write { path, cause } => {
            FileError::Write { path: folder.join(path.file_name().unwrap_or_default()), cause }
        }
        other => other,
    });
    written.and_then(|()| commit(&staged, folder)).inspect_err(|_| drop(fs::remove_dir_all(&staged)))
}

fn commit(staged: &Path, folder: &Path) -> Result<(), FileError> {
    let failed = FileError::writing(folder);
    let names = names_in(staged).map_err(failed)?;
    if let Some(taken) = names.iter().map(|name| folder.join(name)).find(|path| path.is_dir()) {
        return Err(FileError::writing(&taken)(io::ErrorKind::IsADirectory.into()));
    }
    fs::rename(staged, folder.join(PENDING)).and_then(|()| settle(folder)).map_err(failed)
}

fn settle(folder: &Path) -> io::Result<()> {
    let pending = folder.join(PENDING);
    if !pending.exists() {
        return Ok(());
    }
    let names = names_in(&pending)?;
    names.iter().map(|name| folder.join(name)).filter(|old| old.exists()).try_for_each(fs::remove_file)?;
    names.iter().try_for_each(|name| fs::rename(pending.join(name), folder.join(name)))?;
    fs::remove_dir(pending)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn put(folder: &Path, names: &[&str], text: &str) -> Result<(), FileError> {
        names
            .iter()
            .try_for_each(|name| fs::write(folder.join(name), text))
            .map_err(FileError::writing(folder))
    }

    fn texts(folder: &Path) -> [String; 2] {
        ["a", "b"].map(|name| fs::read_to_string(locate(folder, name)).unwrap())
    }

    #[test]
    fn a_full_disk_leaves_the_old_files_and_nothing_else() {
        let temporary = tempfile::tempdir().unwrap();
        let folder = temporary.path();
        write(folder, |staged| put(staged, &["a", "b"], "old")).unwrap();
        let error = write(folder, |staged| {
            put(staged, &["a"], "new")?;
            Err(FileError::writing(&staged.join("b"))(io::ErrorKind::StorageFull.into()))
        });
        assert!(error.unwrap_err().to_string().contains(&format!("{}: ", folder.join("b").display())));
        assert_eq!(texts(folder), ["old"; 2]);
        assert_eq!(names(folder).unwrap().len(), 2);
    }

    #[test]
    fn writers_take_turns_and_clear_up_after_a_killed_one() {
        let temporary = tempfile::tempdir().unwrap();
        let folder = temporary.path();
        fs::create_dir(folder.join(STAGED)).unwrap();
        put(&folder.join(STAGED), &["c"], "half").unwrap();
        std::thread::scope(|scope| {
            for text in ["one", "two"] {
                scope.spawn(move || {
                    (0..20).for_each(|_| write(folder, |staged| put(staged, &["a", "b"], text)).unwrap())
                });
            }
        });
        let [a, b] = texts(folder);
        assert_eq!((a, names(folder).unwrap().len()), (b, 2));
    }

    #[test]
    fn a_kill_at_any_step_of_the_move_leaves_the_new_files() {
        let steps: [(&[&str], &[&str]); 5] =
            [(&["a", "b"], &[]), (&["b"], &[]), (&[], &[]), (&[], &["a"]), (&[], &["a", "b"])];
        for (old, moved) in steps {
            let temporary = tempfile::tempdir().unwrap();
            let (folder, pending) = (temporary.path(), temporary.path().join(PENDING));
            fs::create_dir(&pending).unwrap();
            put(folder, old, "old").and(put(&pending, &["a", "b"], "new")).unwrap();
            moved.iter().for_each(|name| fs::rename(pending.join(name), folder.join(name)).unwrap());
            assert_eq!(texts(folder), ["new"; 2]);
            assert!(["a", "b"].iter().all(|name| names(folder).unwrap().contains(&name.into())));
            write(folder, |staged| put(staged, &["c"], "other")).unwrap();
            assert_eq!((texts(folder), names(folder).unwrap().len()), (["new"; 2].map(String::from), 3));
        }
    }
}
