//! `quadriga sbs update`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use quadriga_common::npy::NpzWriter;
use quadriga_common::{OutputFile, check_not_an_input};
use quadriga_sbs::formats::Case;
use quadriga_sbs::{Engine, Error, Negative, TensorMut, Update};
use serde_json::json;

use crate::{Result, Session};

#[derive(Args)]
pub struct Command {
    /// An .npz file with weights, spikes and eps_t, and perhaps eps_xy, h_init and forgetting_offset
    case: PathBuf,
    /// The .npz file to write h to
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// What a negative spike means
    #[arg(long, value_enum, ignore_case = true, default_value = "skip")]
    negative: Meaning,
}

#[derive(Clone, Copy, ValueEnum)]
enum Meaning {
    /// Its slot has no spike
    Skip,
    /// Its train has ended
    End,
}

pub fn run(Command { case: path, out, negative }: Command, session: &Session) -> Result<()> {
    check_not_an_input(&out, [&path])?;
    let case = Case::read(&path)?;
    let negative = match negative {
        Meaning::Skip => Negative::Skip,
        Meaning::End => Negative::End,
    };
    let update = Update { negative, ..case.update() };
    let (shape, slots) = (update.output_shape()?, update.spikes.shape()?[1]);
    let (mut h, len) = (Vec::new(), shape.iter().product::<usize>());
    h.try_reserve_exact(len).map_err(|_| Error::OutOfMemory { bytes: len.saturating_mul(4) })?;
    h.resize(len, 0.0);
    OutputFile::check(&out)?;
    let device = session.device_for(update.core_seconds()?)?;
    let updated = Engine::new(&device)?.update(&update, TensorMut::host(&mut h, &shape));
    updated.map_err(|error| error.in_file(&path))?;
    let mut file = NpzWriter::create(&out)?;
    file.add("h", &shape, &h)?;
    file.finish()?;
    session.report(
        json!({ "device": device.to_string(), "shape": shape, "slots": slots, "out": out.to_string_lossy() }),
        format_args!("h {shape:?} after {slots} slots is in {}", out.display()),
    )
}
