//! `quadriga sbs train`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use quadriga_common::FileError;
use quadriga_sbs::formats::{Config, Split, WEIGHTS_FOLDER, find_split, read_dataset, read_weights_or};
use quadriga_sbs::{Dataset, Epoch, Network, Trainer};
use serde_json::json;

use super::run_folder::{CHECKPOINT, RunFolder, SETTINGS, check_unused, figure};
use super::setup::{Choice, note_weights};
use crate::plot::PlotFile;
use crate::{Failure, Result, Session};

/// Drawing takes longer than a short epoch.
const BETWEEN_PLOTS: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct Command {
    #[command(flatten)]
    network: Choice,
    /// The folder with the IDX or .npy files [default: the configuration's data_path]
    #[arg(long, value_name = "DIR", conflicts_with = "images")]
    data: Option<PathBuf>,
    /// The training images, instead of a folder
    #[arg(long, value_name = "FILE", requires = "labels")]
    images: Option<PathBuf>,
    /// Their classes
    #[arg(long, value_name = "FILE", requires = "images")]
    labels: Option<PathBuf>,
    /// Images to test on after each epoch [default: the folder's, if it has any]
    #[arg(long, value_name = "FILE", requires = "test_labels")]
    test_images: Option<PathBuf>,
    /// Their classes
    #[arg(long, value_name = "FILE", requires = "test_images")]
    test_labels: Option<PathBuf>,
    /// The folder for the weights, the checkpoint and the history
    #[arg(long, short, value_name = "DIR", default_value = "sbs-run")]
    out: PathBuf,
    /// Go on from the checkpoint in that folder; the settings and the seed need not be given again
    #[arg(long)]
    resume: bool,
    /// Start from the weights in this folder; layers that have none there start at random
    /// [default: Previous, beside the configuration]
    #[arg(long, value_name = "DIR")]
    weights: Option<PathBuf>,
    /// Stop once there have been this many epochs [default: the configuration's epoch_id_max]
    #[arg(long, value_name = "N")]
    epochs: Option<u32>,
    /// Stop sooner if the test accuracy reaches this fraction
    #[arg(long, value_name = "FRACTION")]
    until_accuracy: Option<f64>,
    /// Fixes the first weights, the order of the images, their augmentation and the spikes
    /// [default: 0]
    #[arg(long)]
    seed: Option<u64>,
    /// Draw loss and accuracy (.svg or .png); training.svg in the folder always has them
    #[arg(long, value_name = "FILE")]
    plot: Option<String>,
}

impl Command {
    fn read_data(&self, config: &Config) -> Result<(Dataset, Option<Dataset>)> {
        let pair =
            |images: &Option<PathBuf>, labels: &Option<PathBuf>| Some([images.clone()?, labels.clone()?]);
        let (train, test) = match (pair(&self.images, &self.labels), &config.data_path) {
            (Some(train), _) => (train, None),
            (None, Some(folder)) => (find_split(folder, Split::Train)?, find_split(folder, Split::Test).ok()),
            (None, None) => {
                return Err(Failure::bad_input("give --data, --images or a --config with a data_path"));
            }
        };
        let read = |[images, labels]: [PathBuf; 2]| {
            read_dataset(&images, &labels, |shape| config.architecture.classes(shape))
        };
        let test = pair(&self.test_images, &self.test_labels).or(test);
        let (train, test) = rayon::join(|| read(train), || test.map(read).transpose());
        Ok((train?, test?))
    }

    fn check(&self) -> Result<()> {
        if self.until_accuracy.is_some_and(|fraction| !(0.0..=1.0).contains(&fraction)) {
            return Err(Failure::bad_input("--until-accuracy is a fraction from 0 to 1"));
        }
        if self.resume { Ok(()) } else { check_unused(&self.out) }
    }

    fn config(&self) -> Result<Config> {
        let stored = self.resume.then(|| Trainer::settings_of(&self.out.join(CHECKPOINT))).transpose()?;
        let mut config = match stored {
            Some(_) if !self.network.is_given() => Config::read(&[self.out.join(SETTINGS)])?,
            _ => self.network.read()?,
        };
        config.settings.seed = self.seed.or(stored.map(|settings| settings.seed)).unwrap_or(0);
        config.epochs = self.epochs.unwrap_or(config.epochs);
        config.data_path = self.data.clone().or(config.data_path).filter(|_| self.images.is_none());
        Ok(config)
    }

    fn first_network(&self, config: &Config, session: &Session) -> Result<Network> {
        let (architecture, range, seed) =
            (config.architecture.clone(), config.weight_range, config.settings.seed);
        if self.resume && self.weights.is_some() {
            session.note("the weights come from the checkpoint, not from --weights");
        }
        let Some(folder) = self.weights.clone().or(self.network.previous()).filter(|_| !self.resume) else {
            return Ok(Network::random_in(architecture, range, seed)?);
        };
        note_weights(&architecture, &folder, session)?;
        Ok(read_weights_or(architecture, &folder, |number, layer| {
            session.note(format_args!("layer {number} has no file, and starts at random"));
            layer.random_weights(range, seed, number as u32)
        })?)
    }

    /// Makes the run's folder, in which the plot may lie.
    fn prepare_outputs(&self) -> Result<(RunFolder, Option<PlotFile>)> {
        let is_new = !self.out.exists();
        std::fs::create_dir_all(&self.out).map_err(FileError::writing(&self.out))?;
        let plot = self.plot.as_deref().map(str::parse).transpose();
        if plot.is_err() && is_new {
            std::fs::remove_dir(&self.out).map_err(FileError::writing(&self.out))?;
        }
        let plot = plot.map_err(|cause| Failure::bad_input(format!("--plot: {cause}")))?;
        Ok((RunFolder::claim(&self.out, self.resume)?, plot))
    }

    fn is_done(&self, history: &[Epoch], epochs: u32) -> bool {
        let accuracy = history.last().and_then(|epoch| epoch.test_accuracy);
        history.len() >= epochs as usize
            || accuracy.zip(self.until_accuracy).is_some_and(|(is, wanted)| is >= wanted)
    }
}

pub fn run(command: Command, session: &Session) -> Result<()> {
    command.check()?;
    let (out, config) = (&command.out, command.config()?);
    let (train, test) = command.read_data(&config)?;
    let network = command.first_network(&config, session)?;
    if command.until_accuracy.is_some() && test.is_none() {
        return Err(Failure::bad_input("--until-accuracy needs test images"));
    }
    let architecture = &config.architecture;
    let testing = test.as_ref().map_or(Ok(0.0), |test| architecture.core_seconds(test.images.shape()))?;
    let each = architecture.training_core_seconds(train.images.shape(), &config.settings)? + testing;
    // Not by the epochs that are left, so that an interrupted run is resumed on the device that it left.
    let device = session.device_for(f64::from(config.epochs) * each)?;
    let mut trainer = Trainer::new(&device, &network, &train, test.as_ref(), config.settings)?;
    drop((train, test));

    let (start, checkpoint, (folder, plot)) =
        (Instant::now(), out.join(CHECKPOINT), command.prepare_outputs()?);
    if command.resume { trainer.resume(&checkpoint) } else { trainer.save(&checkpoint) }?;
    config.write(&out.join(SETTINGS))?;
    folder.write_results(&trainer)?;
    let mut plotted = None;
    while !command.is_done(trainer.history(), config.epochs) {
        let epoch = session.with_progress(|progress| trainer.epoch(progress))?;
        // The checkpoint goes first, since the rest can be made again from it.
        trainer.save(&checkpoint)?;
        folder.write_results(&trainer)?;
        if plotted.is_none_or(|then: Instant| then.elapsed() > BETWEEN_PLOTS) {
            folder.write_plot(trainer.history())?;
            plotted = Some(Instant::now());
        }
        session.note(format_args!("{} ({:.1} s)", describe(&epoch), start.elapsed().as_secs_f64()));
    }

    let (history, seconds) = (trainer.history(), start.elapsed().as_secs_f64());
    if let Some(wanted) = command.until_accuracy.filter(|_| !command.is_done(history, u32::MAX)) {
        session.note(format_args!("the epochs ran out before the test accuracy reached {wanted}"));
    }
    folder.write_plot(history)?;
    if let Some(plot) = &plot {
        figure(history).save(plot)?;
    }
    let (last, weights) = (history.last(), out.join(WEIGHTS_FOLDER));
    let json = json!({
        "device": device.to_string(),
        "epochs": history.len(),
        "seconds": seconds,
        "accuracy": last.and_then(|epoch| epoch.test_accuracy),
        "weights": weights.to_string_lossy(),
        "history": history,
    });
    let summary = last.map(|epoch| format!("{}\nThe weights are in {}.", describe(epoch), weights.display()));
    session.report(json, summary.as_deref().unwrap_or("no epochs were asked for"))
}

fn describe(epoch: &Epoch) -> String {
    let Epoch { number, loss, train_accuracy, learning_rate, .. } = epoch;
    let test =
        epoch.test_accuracy.map_or(String::new(), |accuracy| format!(", test {:.2}%", 100.0 * accuracy));
    format!(
        "epoch {number}: loss {loss:.4}, training {:.2}%{test}, rate {learning_rate:.1e}",
        100.0 * train_accuracy
    )
}
