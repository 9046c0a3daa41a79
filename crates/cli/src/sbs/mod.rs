//! `quadriga sbs`.

mod bench;
mod demo;
mod figures;
mod infer;
mod run_folder;
mod setup;
mod train;
mod update;

pub use bench::workloads;
use clap::Subcommand;
pub use demo::demo;
use quadriga_sbs::Error;

use crate::{Failure, Result, Session};

#[derive(Subcommand)]
pub enum Command {
    /// Take populations through given spikes, and write their h
    Update(update::Command),
    /// Classify images
    Infer(infer::Command),
    /// Train a network
    Train(train::Command),
    /// Write a standard network's three JSON files, to edit
    Init(setup::Init),
    /// Write a data set as the .npy files of pytorch-sbs
    Convert(setup::Convert),
}

pub fn run(command: Command, session: &Session) -> Result<()> {
    match command {
        Command::Update(command) => update::run(command, session),
        Command::Infer(command) => infer::run(command, session),
        Command::Train(command) => train::run(command, session),
        Command::Init(command) => setup::init(command, session),
        Command::Convert(command) => setup::convert(command, session),
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(&error, error.is_bad_input())
    }
}
