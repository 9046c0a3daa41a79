//! Finding a folder's files, and putting new ones in place whole or not at all.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

use quadriga_common::{FileError, read_text, write_file};

use super::config::{self, MAX_TEXT};
use super::types::{EDGES, NODES};
use crate::{Error, Result};

const NETWORK: &str = "network";
const TOP_FILE: &str = "config.json";
const FILES: [&str; 5] = [config::FILE, NODES.file, NODES.types_file, EDGES.file, EDGES.types_file];

/// The folder with the HDF5 files, if `path` is a SONATA folder, its `network` folder, or one of
/// their configuration or HDF5 files.
pub fn locate(path: impl AsRef<Path>) -> Option<PathBuf> {
    let path = path.as_ref();
    let is_part = [TOP_FILE, config::FILE, NODES.file, EDGES.file].iter().any(|name| path.ends_with(name));
    let folder = if is_part && path.is_file() { path.parent()? } else { path };
    [folder.join(NETWORK), folder.into()].into_iter().find(|folder| folder.join(NODES.file).is_file())
}

/// The files of the SONATA folder that `path` is or is part of, if there is one.
pub fn files(path: impl AsRef<Path>) -> Vec<PathBuf> {
    let Some(folder) = locate(path) else { return Vec::new() };
    let top = folder.ends_with(NETWORK).then(|| folder.with_file_name(TOP_FILE));
    FILES.iter().map(|name| folder.join(name)).chain(top).collect()
}

/// Refuses a folder in which saving would replace anything but an earlier network.
fn check_replaceable(folder: &Path) -> Result<()> {
    let (network, top) = (folder.join(NETWORK), folder.join(TOP_FILE));
    let foreign = |path: &Path| {
        Err(Error::file(path, "it is not part of a SONATA network, and saving would replace it"))
    };
    if network.exists() {
        for entry in fs::read_dir(&network).map_err(FileError::writing(&network))? {
            let path = entry.map_err(FileError::writing(&network))?.path();
            if !FILES.iter().any(|name| path.ends_with(name)) {
                return foreign(&path);
            }
        }
    }
    if top.exists() {
        let value: serde_json::Value = serde_json::from_str(&read_text(&top, MAX_TEXT)?).unwrap_or_default();
        if !value.as_object().is_some_and(|keys| keys.keys().eq(["networks"])) {
            return foreign(&top);
        }
    }
    Ok(())
}

/// Makes the SONATA folder `folder`, whose `network` folder has what `fill` writes. An earlier
/// network there is replaced, and other files beside it stay.
pub fn write(folder: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let failed = FileError::writing(folder);
    let exists = folder.is_dir();
    if exists {
        check_replaceable(folder)?;
    } else if folder.exists() {
        return Err(Error::file(folder, "it is a file, and SONATA needs a folder"));
    }
    let home = if exists { folder } else { folder.parent().unwrap_or(folder) };
    home.join(".").metadata().map_err(failed)?;
    let scratch = tempfile::Builder::new().prefix(".quadriga-").tempdir_in(home).map_err(failed)?;
    let new = scratch.path().join("new");
    fs::create_dir_all(new.join(NETWORK)).map_err(failed)?;
    fill(&new.join(NETWORK))?;
    write_file(&new.join(TOP_FILE), |file| {
        writeln!(file, r#"{{"networks": ["{NETWORK}/{}"]}}"#, config::FILE)
    })?;
    let placed =
        if exists { replace(folder, &new, &scratch.path().join("old")) } else { fs::rename(new, folder) };
    Ok(placed.map_err(failed)?)
}

fn replace(folder: &Path, new: &Path, old: &Path) -> io::Result<()> {
    let network = folder.join(NETWORK);
    if !network.exists() {
        fs::rename(new.join(NETWORK), &network)?;
    } else if exchange(&new.join(NETWORK), &network).is_err() {
        // Where the file system cannot, a kill between these two leaves the earlier network at `old`.
        fs::rename(&network, old)?;
        fs::rename(new.join(NETWORK), &network).inspect_err(|_| drop(fs::rename(old, &network)))?;
    }
    fs::rename(new.join(TOP_FILE), folder.join(TOP_FILE))
}

/// Swaps two folders in one step, so that a kill never finds the name without a network.
#[cfg(any(target_os = "linux", target_os = "macos"))]
fn exchange(a: &Path, b: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    Ok(renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE)?)
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn exchange(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
