//! `quadriga spectrometer simulate`.

use std::path::PathBuf;

use clap::Args;
use quadriga_spectrometer::{Simulation, Tone};
use serde_json::json;

use crate::{Result, Session};

fn tone(text: &str) -> std::result::Result<Tone, std::num::ParseFloatError> {
    let (mhz, amplitude) = text.split_once(':').unwrap_or((text, "0.2"));
    Ok(Tone { mhz: mhz.parse()?, amplitude: amplitude.parse()? })
}

#[derive(Args)]
pub struct Command {
    /// The DADA file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Blocks to write
    #[arg(long, default_value_t = 8)]
    blocks: u64,
    /// Samples of each polarisation in a block
    #[arg(long, value_name = "SAMPLES", default_value_t = Simulation::default().block_samples)]
    block_samples: usize,
    /// Samples in a heap
    #[arg(long, value_name = "SAMPLES", default_value_t = Simulation::default().heap_samples)]
    heap_samples: usize,
    /// Bits in a sample: 8, 10 or 12
    #[arg(short = 'b', long, value_name = "BITS", default_value_t = Simulation::default().bits)]
    nbits: u32,
    /// Polarisations: 1 or 2
    #[arg(short, long, alias = "polarisations", value_name = "COUNT", default_value_t = 1)]
    polarizations: usize,
    /// Millions of samples a second; the band is from 0 to half of it
    #[arg(long, value_name = "MHZ", default_value_t = Simulation::default().sample_rate_mhz)]
    sample_rate: f64,
    /// The noise's standard deviation, as a share of the largest sample
    #[arg(long, value_name = "SHARE", default_value_t = Simulation::default().noise)]
    noise: f64,
    /// The diode's power, as a share of the noise's
    #[arg(long, value_name = "SHARE", default_value_t = Simulation::default().diode_power)]
    diode_power: f64,
    /// Cycles of the diode a second
    #[arg(long, value_name = "HZ", default_value_t = Simulation::default().diode_hz)]
    diode_frequency: f64,
    /// A tone, and its amplitude over the noise's deviation; may be repeated
    /// [default: 400:0.2 and 1420.405752:0.1, scaled with the sampling rate]
    #[arg(long, value_name = "MHZ[:AMPLITUDE]", value_parser = tone)]
    tone: Vec<Tone>,
    /// The chance that a heap is lost
    #[arg(long, value_name = "SHARE", default_value_t = Simulation::default().lost)]
    lost: f64,
    /// Fixes the noise and the losses
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

pub fn run(command: Command, session: &Session) -> Result<()> {
    let usual = Simulation::default();
    let scaled =
        |tone: &Tone| Tone { mhz: tone.mhz * (command.sample_rate / usual.sample_rate_mhz), ..*tone };
    let simulation = Simulation {
        bits: command.nbits,
        polarisations: command.polarizations,
        heap_samples: command.heap_samples,
        block_samples: command.block_samples,
        sample_rate_mhz: command.sample_rate,
        noise: command.noise,
        diode_power: command.diode_power,
        diode_hz: command.diode_frequency,
        tones: if command.tone.is_empty() { usual.tones.iter().map(scaled).collect() } else { command.tone },
        lost: command.lost,
        seed: command.seed,
    };
    session.catch_interrupts()?;
    session.with_progress(|progress| simulation.write(&command.output, command.blocks, progress))?;
    let (name, blocks, block_bytes) =
        (command.output.display(), command.blocks, simulation.config(2, 1).block_bytes());
    let json = json!({ "output": name.to_string(), "blocks": blocks, "block_bytes": block_bytes });
    session.report(json, format!("{blocks} blocks of {block_bytes} bytes in {name}"))
}
