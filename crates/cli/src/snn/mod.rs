//! `quadriga snn`.

mod bench;
mod convert;
mod device;
mod input;
mod plot;
mod run;

use std::path::PathBuf;

pub use bench::workloads;
use clap::{Args, Subcommand, ValueEnum};
use quadriga_device::Device;
use quadriga_snn::network::{Field, ModelInfo};
use quadriga_snn::{Rule, Semantics, Simulation, benchmarks};
use serde_json::{Map, json};

use crate::demo::Exhibit;
use crate::{Failure, Result, Session};

#[derive(Subcommand)]
pub enum Command {
    /// Run a network file, or go on from a checkpoint
    Run(run::Command),
    /// Convert between a network file and KNP's SONATA folder
    Convert(convert::Command),
    /// Write a standard network's file, to run or to start from
    Example(Example),
    /// List the neuron models and learning rules, with their fields and defaults
    Models,
}

#[derive(Args)]
pub struct Example {
    /// Which network
    name: Standard,
    /// The network file to write
    #[arg(long, short, value_name = "NET.json")]
    output: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Standard {
    /// 4000 current-based neurons
    Cuba,
    /// 4000 conductance-based neurons
    Coba,
    /// 12,500 neurons with delta synapses
    Brunel,
    /// The same with trace STDP
    BrunelStdp,
    /// The cortical microcircuit: 77,169 neurons, 299 million synapses
    Microcircuit,
    /// KNP's MNIST network, on 500 generated images
    Mnist,
}

impl From<quadriga_snn::Error> for Failure {
    fn from(error: quadriga_snn::Error) -> Self {
        Self::new(&error, error.is_bad_input())
    }
}

pub fn run(command: Command, session: &Session) -> Result<()> {
    match command {
        Command::Run(command) => run::run(command, session),
        Command::Convert(command) => convert::run(command, session),
        Command::Example(example) => write_example(example, session),
        Command::Models => list_models(session),
    }
}

fn write_example(Example { name, output }: Example, session: &Session) -> Result<()> {
    let mut network = match name {
        Standard::Cuba => benchmarks::cuba(1),
        Standard::Coba => benchmarks::coba(1),
        Standard::Brunel => benchmarks::brunel(1),
        Standard::BrunelStdp => benchmarks::brunel_stdp(1),
        Standard::Microcircuit => benchmarks::microcircuit(1),
        Standard::Mnist => {
            let (pixels, labels) = benchmarks::mnist::generated(500, 1);
            benchmarks::mnist::network(pixels, &labels[..400], Semantics::Corrected, 1)
        }
    };
    if network.steps == 0 {
        network.steps = 10_000;
    }
    network.save(&output)?;
    session.report(json!({ "output": output, "steps": network.steps }), format!("wrote {}", output.display()))
}

fn list_models(session: &Session) -> Result<()> {
    let mut text = String::new();
    let mut describe = |title: String, fields: &[Field]| {
        text += &format!("{title}\n");
        let described = fields.iter().map(|Field { name, ty, default, is_state, .. }| {
            let ty = format!("{ty:?}").to_lowercase();
            text += &format!("  {name:34} {ty:5} {} {default}\n", if *is_state { "state" } else { "     " });
            (name.to_string(), json!({ "type": ty, "default": default, "state": is_state }))
        });
        described.collect::<Map<_, _>>()
    };
    let (mut models, mut rules) = (Map::new(), Map::new());
    for model in ModelInfo::all() {
        let outputs: Vec<_> = model.accepts.iter().map(|&output| output as u8).collect();
        let fields = describe(format!("model {} (output types {outputs:?})", model.name), &model.fields);
        models.insert(model.name.into(), json!({ "output_types": outputs, "fields": fields }));
    }
    for rule in [Rule::Static, Rule::Trace, Rule::Resource, Rule::Additive] {
        let name = format!("{rule:?}").to_lowercase();
        rules.insert(name.clone(), json!({ "fields": describe(format!("rule {name}"), rule.fields()) }));
    }
    session.report(json!({ "models": models, "rules": rules }), text.trim_end())
}

pub fn demo(device: &Device) -> Result<Exhibit> {
    let mut simulation = Simulation::new(benchmarks::coba(1), device)?;
    simulation.run(5000)?;
    let recording = simulation.recording();
    Ok(Exhibit {
        title: "Spiking networks",
        description:
            "Half a second of the Vogels-Abbott network: 3200 excitatory and 800 inhibitory neurons with \
            conductance-based synapses, whose balance keeps them firing irregularly. Each dot is a spike."
                .to_owned(),
        summary: format!(
            "{} spikes; E fires at {:.1} Hz and I at {:.1} Hz",
            recording.spikes.iter().map(|spikes| spikes.total()).sum::<u64>(),
            recording.rate("E")?,
            recording.rate("I")?
        ),
        figure: plot::raster(recording, "Vogels-Abbott network (COBA)"),
    })
}
