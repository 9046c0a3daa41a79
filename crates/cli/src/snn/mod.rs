//! `quadriga snn`.

use clap::Subcommand;
use quadriga_device::Device;

use crate::bench::Workload;
use crate::demo::Exhibit;
use crate::{Failure, Result, Session};

#[derive(Subcommand)]
pub enum Command {}

pub fn run(command: Command, _session: &Session) -> Result<()> {
    match command {}
}

pub fn demo(_device: &Device) -> Result<Exhibit> {
    Err(Failure::running("the snn engine is not built yet"))
}

pub fn workloads() -> Vec<Workload> {
    Vec::new()
}
