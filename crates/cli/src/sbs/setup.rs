//! Choosing a configuration, `quadriga sbs init` and `quadriga sbs convert`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use quadriga_common::FileError;
use quadriga_sbs::formats::{Config, Split, find_split, read_dataset, write_split};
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
    /// The network and settings, if there is no --config
    #[arg(long, value_enum, ignore_case = true, default_value = "mnist", conflicts_with = "config")]
    preset: Preset,
}

impl Choice {
    pub fn read(&self) -> Result<Config> {
        if self.config.is_empty() { Ok(self.preset.config()) } else { Ok(Config::read(&self.config)?) }
    }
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
    if let Some(file) = Config::FILES.map(|name| folder.join(name)).iter().find(|file| file.exists()) {
        return Err(Failure::bad_input(format!("{} exists already", file.display())));
    }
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
    let read = |split| {
        let [images, labels] = find_split(&data, split)?;
        read_dataset(&images, &labels, |_| Ok(usize::MAX))
    };
    let (train, test) = (read(Split::Train)?, read(Split::Test)?);
    std::fs::create_dir_all(&out).map_err(FileError::writing(&out))?;
    write_split(&out, Split::Train, &train)?;
    write_split(&out, Split::Test, &test)?;
    let (train, test) = (train.images.count(), test.images.count());
    session.report(
        json!({ "train_images": train, "test_images": test, "out": out.to_string_lossy() }),
        format_args!("{train} training and {test} test images are in {}", out.display()),
    )
}
