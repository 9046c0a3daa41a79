//! Choosing a configuration, `quadriga sbs init` and `quadriga sbs convert`.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use quadriga_common::FileError;
use quadriga_sbs::formats::{Config, Split, find_split, find_weights, read_dataset, write_splits};
use quadriga_sbs::{Architecture, Augmentation};
use serde_json::json;

use crate::{Failure, Result, Session};

/// The networks and settings that pytorch-sbs ships.
#[derive(Clone, Copy, ValueEnum)]
enum Preset {
    /// 28 by 28 grey pixels; training crops at random
    Mnist,
    /// The same network; training also flips and jitters
    Fashion,
    /// 32 by 32 colour pixels
    Cifar10,
}

impl Preset {
    fn config(self) -> Config {
        let mut config = Config::default();
        if !matches!(self, Self::Mnist) {
            config.settings.augmentation = Some(Augmentation::FULL);
        }
        if matches!(self, Self::Cifar10) {
            config.architecture = Architecture::cifar10();
        }
        config
    }
}

#[derive(Args)]
pub struct Choice {
    /// JSON files of pytorch-sbs, or a folder with dataset.json, network.json and def.json
    #[arg(long, value_name = "PATH", num_args = 1..)]
    config: Vec<PathBuf>,
    /// The network and settings, if there is no --config [default: mnist]
    #[arg(long, value_enum, ignore_case = true, conflicts_with = "config")]
    preset: Option<Preset>,
}

impl Choice {
    pub fn is_given(&self) -> bool {
        !self.config.is_empty() || self.preset.is_some()
    }

    pub fn read(&self) -> Result<Config> {
        if self.config.is_empty() {
            Ok(self.preset.unwrap_or(Preset::Mnist).config())
        } else {
            Ok(Config::read(&self.config)?)
        }
    }

    /// The folder from which pytorch-sbs would start training, if it is there and holds anything.
    pub fn previous(&self) -> Option<PathBuf> {
        let path = self.config.first()?;
        Some(if path.is_dir() { path } else { path.parent()? }.join("Previous"))
            .filter(|folder| is_used(folder))
    }
}

/// Whether there is a file, or a folder that is not empty.
pub fn is_used(path: &Path) -> bool {
    path.read_dir().map_or(path.exists(), |mut files| files.next().is_some())
}

fn refuse_existing(mut files: impl Iterator<Item = PathBuf>) -> Result<()> {
    files
        .find(|file| file.exists())
        .map_or(Ok(()), |file| Err(Failure::bad_input(format!("{} exists already", file.display()))))
}

/// Names the files that `folder` gives a network.
pub fn note_weights(architecture: &Architecture, folder: &Path, session: &Session) -> Result<()> {
    let files = find_weights(architecture, folder)?;
    let names: Vec<_> =
        files.iter().flatten().filter_map(|path| Some(path.file_name()?.to_string_lossy())).collect();
    if names.is_empty() {
        return Err(FileError::invalid(folder, "there is no Weight_L*.npy").into());
    }
    session.note(format_args!("reading {} from {}", names.join(", "), folder.display()));
    Ok(())
}

#[derive(Args)]
pub struct Init {
    /// The folder to write into
    folder: PathBuf,
    /// Which network
    #[arg(long, value_enum, ignore_case = true, default_value = "mnist")]
    preset: Preset,
    /// The folder of the data, for data_path
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
}

pub fn init(Init { folder, preset, data }: Init, session: &Session) -> Result<()> {
    refuse_existing(Config::FILES.iter().map(|name| folder.join(name)))?;
    Config { data_path: data, ..preset.config() }.write(&folder)?;
    let summary = format!("{} are in {}", Config::FILES.join(", "), folder.display());
    session.report(json!({ "folder": folder.to_string_lossy(), "files": Config::FILES }), summary)
}

#[derive(Args)]
pub struct Convert {
    /// A folder with the four IDX files
    data: PathBuf,
    /// The folder for TrainPatternStorage.npy and the rest
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
}

pub fn convert(Convert { data, out }: Convert, session: &Session) -> Result<()> {
    refuse_existing(
        [Split::Train, Split::Test].into_iter().flat_map(Split::storage).map(|name| out.join(name)),
    )?;
    let read = |split| {
        let [images, labels] = find_split(&data, split)?;
        read_dataset(&images, &labels, |_| Ok(usize::MAX))
    };
    let (train, test) = (read(Split::Train)?, read(Split::Test)?);
    write_splits(&out, &[(Split::Train, &train), (Split::Test, &test)])?;
    let (train, test) = (train.images.count(), test.images.count());
    session.report(
        json!({ "train_images": train, "test_images": test, "out": out.to_string_lossy() }),
        format_args!("{train} training and {test} test images are in {}", out.display()),
    )
}
