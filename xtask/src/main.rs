//! Workspace tasks: `cargo xtask --help`.

mod kernels;
mod pack;
mod ptx;
mod ptxas;

use std::path::PathBuf;

use anyhow::Result;
use cargo_metadata::MetadataCommand;
use clap::Parser;
use xshell::Shell;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Compile the Rust kernels to PTX
    BuildKernels {
        /// Write nothing, and fail if the committed PTX is stale
        #[arg(long)]
        check: bool,
        /// Folders of kernels-rs, or single files as FOLDER/MODULE [default: all]
        only: Vec<String>,
    },
    /// Run clippy on the kernels as they are compiled for the GPU
    ClippyKernels,
    /// Gather the program and the tests in a folder that runs on a GPU host without cargo
    Pack {
        /// The folder to write into
        #[arg(long, default_value = "target/pack")]
        out: PathBuf,
        /// Crates whose tests to pack, by their folder's name; only the engines among them go into
        /// the program [default: all]
        crates: Vec<String>,
    },
}

fn main() -> Result<()> {
    let task = Task::parse();
    let workspace = MetadataCommand::new().no_deps().exec()?;
    let shell = Shell::new()?;
    shell.change_dir(&workspace.workspace_root);
    match task {
        Task::BuildKernels { check, only } => kernels::build(&shell, &workspace, &only, check),
        Task::ClippyKernels => kernels::clippy(&shell, &workspace),
        Task::Pack { out, crates } => pack::pack(&shell, &workspace, &crates, &out),
    }
}
