//! The folder that a training run writes into.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};

use quadriga_common::{FileError, write_file};
use quadriga_sbs::formats::{WEIGHTS_FOLDER, write_weights};
use quadriga_sbs::{Epoch, Trainer};

use super::figures;
use super::setup::is_used;
use crate::plot::Figure;
use crate::{Failure, Result};

pub const CHECKPOINT: &str = "checkpoint.npz";
pub const SETTINGS: &str = "Settings";
const LOCK: &str = ".lock";
const HISTORY: &str = "history.csv";
const PLOT: &str = "training.svg";

/// A folder that no other run writes into for as long as this lives.
pub struct RunFolder {
    path: PathBuf,
    _lock: File,
}

/// Nothing of an earlier run is ever overwritten by a new one.
pub fn check_unused(folder: &Path) -> Result<()> {
    let mut ours = [CHECKPOINT, WEIGHTS_FOLDER, SETTINGS, HISTORY, PLOT].into_iter();
    ours.find(|name| is_used(&folder.join(name))).map_or(Ok(()), |name| {
        let folder = folder.display();
        Err(Failure::bad_input(format!(
            "{folder} has an earlier run's {name}: give --resume, or another --out"
        )))
    })
}

pub fn figure(history: &[Epoch]) -> Figure {
    Figure::default().row(380, figures::training(history))
}

impl RunFolder {
    pub fn claim(path: &Path, resumes: bool) -> Result<Self> {
        let lock = File::create(path.join(LOCK)).map_err(FileError::writing(path))?;
        // Any other error means that the file system has no locks, as on some clusters.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Failure::bad_input(format!("another run is writing into {}", path.display())));
        }
        if !resumes {
            // A run may have come and gone while this one read its data.
            check_unused(path)?;
        }
        Ok(Self { path: path.to_owned(), _lock: lock })
    }

    /// The last epoch's weights, and the history as a table.
    pub fn write_results(&self, trainer: &Trainer) -> Result<()> {
        let history = trainer.history();
        let Some(last) = history.last() else { return Ok(()) };
        write_weights(&trainer.network()?, &self.path.join(WEIGHTS_FOLDER), last.number)?;
        Ok(write_file(&self.path.join(HISTORY), |file| {
            writeln!(file, "epoch,loss,train_accuracy,test_accuracy,learning_rate")?;
            history.iter().try_for_each(
                |Epoch { number, loss, train_accuracy, test_accuracy, learning_rate }| {
                    let test_accuracy = test_accuracy.map_or(String::new(), |accuracy| accuracy.to_string());
                    writeln!(file, "{number},{loss},{train_accuracy},{test_accuracy},{learning_rate}")
                },
            )
        })?)
    }

    pub fn write_plot(&self, history: &[Epoch]) -> Result<()> {
        if history.is_empty() {
            return Ok(());
        }
        let svg = figure(history).to_svg()?;
        Ok(write_file(&self.path.join(PLOT), |file| file.write_all(svg.as_bytes()))?)
    }
}
