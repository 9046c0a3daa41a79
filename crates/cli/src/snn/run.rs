//! `quadriga snn run`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Instant;

use clap::{Args, ValueEnum};
use quadriga_common::{OutputFile, check_not_an_input};
use quadriga_device::{Device, DeviceChoice, Gpu};
use quadriga_snn::{Checkpoint, Comparison, Error, Network, Semantics, Simulation, sonata};
use serde_json::{Map, json};

use super::device;
use crate::plot::PlotFile;
use crate::{Failure, Result, Session};

#[derive(Args)]
pub struct Command {
    /// A network file, KNP's SONATA folder, or a checkpoint to go on from
    #[arg(value_name = "NET.json")]
    file: PathBuf,
    /// Where results go: .json (spikes and final state), .csv (spikes) or .npz (spikes, counts, samples); may repeat
    #[arg(long, short, value_name = "FILE")]
    output: Vec<Output>,
    /// Spikes for an input, as a line of indices for each step; may repeat, and one input needs no NAME
    #[arg(long, value_name = "[NAME=]FILE")]
    input: Vec<String>,
    /// The models as they were meant, or as KNP executes them [default: the file's, or corrected]
    #[arg(long, ignore_case = true)]
    semantics: Option<Meaning>,
    /// Run until this many steps are done, those before a checkpoint included [default: the file's]
    #[arg(long, value_name = "N")]
    steps: Option<u64>,
    /// Fixes everything that is random [default: the file's, or 0]
    #[arg(long)]
    seed: Option<u64>,
    /// Save a checkpoint at the end, or when interrupted
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Draw a raster and the rates, as .png or .svg
    #[arg(long, value_name = "FILE")]
    plot: Option<PlotFile>,
    /// Run the CPU beside the GPU, and fail if they differ
    #[arg(long)]
    verify: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Meaning {
    Corrected,
    Knp,
}

#[derive(Clone)]
struct Output {
    path: PathBuf,
    write: fn(&Simulation, &Path) -> quadriga_snn::Result<()>,
}

impl FromStr for Output {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let path = PathBuf::from(text);
        let write: fn(&Simulation, &Path) -> _ = match path.extension().map(|kind| kind.to_ascii_lowercase())
        {
            Some(kind) if kind == "json" => |simulation, path| simulation.write_json(path),
            Some(kind) if kind == "csv" => |simulation, path| simulation.recording().write_csv(path),
            Some(kind) if kind == "npz" => |simulation, path| simulation.recording().write_npz(path),
            _ => return Err("an output's name must end in .json, .csv or .npz".to_owned()),
        };
        Ok(Self { path, write })
    }
}

#[derive(Clone)]
pub(super) enum Start {
    Fresh(Box<Network>),
    Resumed(Box<Checkpoint>),
}

impl Start {
    fn read(command: &Command) -> Result<Self> {
        let semantics = command.semantics.map(|meaning| match meaning {
            Meaning::Corrected => Semantics::Corrected,
            Meaning::Knp => Semantics::Knp,
        });
        if !Checkpoint::is_file(&command.file) {
            let mut network = Network::load(&command.file)?;
            network.semantics = semantics.unwrap_or(network.semantics);
            network.seed = command.seed.unwrap_or(network.seed);
            let (is_sonata, mut span) = (sonata::locate(&command.file).is_some(), 0);
            for argument in &command.input {
                span = super::input::feed(&mut network, argument, is_sonata)?.max(span);
            }
            if network.steps == 0 {
                network.steps = span;
            }
            return Ok(Self::Fresh(network.into()));
        }
        let checkpoint = Checkpoint::load(&command.file)?;
        let network = checkpoint.network();
        if semantics.is_some_and(|new| new != network.semantics)
            || command.seed.is_some_and(|new| new != network.seed)
            || !command.input.is_empty()
        {
            return Err(Failure::bad_input("a checkpoint keeps its seed, semantics and inputs")
                .in_file(&command.file));
        }
        Ok(Self::Resumed(checkpoint.into()))
    }

    /// The network, and the steps already taken.
    fn position(&self) -> (&Network, u64) {
        match self {
            Self::Fresh(network) => (network, 0),
            Self::Resumed(checkpoint) => (checkpoint.network(), checkpoint.steps()),
        }
    }

    pub(super) fn build(self, device: &Device) -> quadriga_snn::Result<Simulation> {
        match self {
            Self::Fresh(network) => Simulation::new(*network, device),
            Self::Resumed(checkpoint) => Simulation::resume(*checkpoint, device),
        }
    }
}

/// Refuses outputs that cannot be written, or would replace an input or each other.
fn check_outputs(command: &Command, network: &Network) -> Result<()> {
    // An argument of `--input` is a file, or has one after a name and `=`.
    let fed = command.input.iter().flat_map(|argument| {
        let starts = argument.match_indices('=').map(|(at, _)| at + 1).chain([0]);
        starts.map(|start| Path::new(&argument[start..]))
    });
    let folder = sonata::files(&command.file);
    let inputs: Vec<_> = fed.chain(network.files().iter().chain(&folder).map(PathBuf::as_path)).collect();
    let results = command.output.iter().map(|output| output.path.as_path());
    let results = results.chain(command.plot.iter().map(PlotFile::path)).map(|path| (path, false));
    let mut taken = HashSet::new();
    for (path, is_checkpoint) in results.chain(command.checkpoint.iter().map(|path| (path.as_path(), true))) {
        check_not_an_input(path, &inputs)?;
        // Only a checkpoint may take the place of a checkpoint.
        if !(is_checkpoint && Checkpoint::is_file(path)) {
            check_not_an_input(path, [&command.file])?;
        }
        OutputFile::check(path)?;
        let folder = std::path::absolute(path).ok().and_then(|path| path.parent()?.canonicalize().ok());
        if !taken.insert((folder, path.file_name())) {
            return Err(Failure::bad_input("two outputs have this name").in_file(path));
        }
    }
    Ok(())
}

pub fn run(command: Command, session: &Session) -> Result<()> {
    let in_file = |error: Error| Failure::from(error).in_file(&command.file);
    let start = Start::read(&command)?;
    let (network, taken) = start.position();
    check_outputs(&command, network)?;
    network.check().map_err(in_file)?;
    let until = command.steps.unwrap_or(network.steps);
    let Some(steps) = until.checked_sub(taken) else {
        let cause = format!("it is at step {taken}, past {until}: give a larger --steps");
        return Err(Failure::bad_input(cause).in_file(&command.file));
    };
    if steps == 0 {
        session.note("no steps to run: give --steps, or `steps` in the network file");
    }
    let device = match session.choice() {
        DeviceChoice::Cpu if command.verify => {
            return Err(Failure::bad_input("--verify needs a GPU to compare with"));
        }
        DeviceChoice::Auto if command.verify => Device::Gpu(Gpu::first()?),
        _ => session.device_for(network.core_seconds(steps))?,
    };

    let (twin, began) = (command.verify.then(|| start.clone()), Instant::now());
    let is_auto = session.choice() == DeviceChoice::Auto && !command.verify;
    let mut simulation = device::build(start, &device, is_auto, session).map_err(in_file)?;
    let built = began.elapsed().as_secs_f64();
    if command.checkpoint.is_some() {
        session.catch_interrupts()?;
    }
    let outcome = match device {
        Device::Cpu if is_auto => device::run_or_move(&mut simulation, steps, built, session),
        _ => session.with_progress(|progress| simulation.run_with(steps, progress)),
    };
    let ran = began.elapsed().as_secs_f64() - built;
    // What fails from here on is told only after the results are safe.
    let save = |simulation: &Simulation| {
        command.checkpoint.iter().try_for_each(|path| {
            let mut checkpoint = simulation.checkpoint()?;
            checkpoint.extend_to(until);
            checkpoint.save(path)?;
            session.note(format_args!("saved step {} in {}", simulation.steps(), path.display()));
            Ok::<_, Error>(())
        })
    };
    let saved = if matches!(outcome, Ok(()) | Err(Error::Cancelled(_))) { save(&simulation) } else { Ok(()) };
    // A full recording ends the run early, with results that are right as far as they go.
    let ended = match outcome {
        Ok(()) | Err(Error::RecordingFull(_)) => outcome.map_err(in_file),
        Err(error) => return Err(in_file(saved.err().unwrap_or(error))),
    };
    let is_full = ended.is_err();
    let twin = twin.filter(|_| !is_full);
    let comparison = twin.map(|twin| verify(twin, &simulation, steps, session)).transpose()?;

    // One output that cannot be written is no reason to lose the others.
    let mut written = vec![ended, saved.map_err(Failure::from)];
    written.extend(command.output.iter().map(|Output { path, write }| Ok(write(&simulation, path)?)));
    written.extend(command.plot.iter().map(|plot| {
        let name = &simulation.description().name;
        let title = if name.is_empty() { command.file.display().to_string() } else { name.clone() };
        super::plot::raster(simulation.recording(), &title).save(plot)
    }));
    if is_full {
        // The spikes are in the outputs now, and a run that went on with them would stop at once.
        simulation.take_recording();
        written.push(save(&simulation).map_err(Failure::from));
    }
    let mut failures = written.into_iter().filter_map(Result::err);
    if let Some(first) = failures.next() {
        failures.for_each(|other| session.note(other));
        return Err(first);
    }
    simulation.check_finite()?;
    report(&simulation, (steps, built, ran), comparison, session)
}

fn verify(twin: Start, simulation: &Simulation, steps: u64, session: &Session) -> Result<Comparison> {
    let mut twin = twin.build(&Device::Cpu)?;
    session.with_progress(|progress| twin.run_with(steps, progress))?;
    let comparison = simulation.compare(&twin)?;
    match &comparison.mismatch {
        None => Ok(comparison),
        Some(place) => Err(Failure::running(format!(
            "the GPU and the CPU differ in {place}; over {} steps the largest difference is {:e}",
            comparison.steps, comparison.largest_difference
        ))),
    }
}

fn report(
    simulation: &Simulation,
    (steps, built, ran): (u64, f64, f64),
    comparison: Option<Comparison>,
    session: &Session,
) -> Result<()> {
    let (recording, summary, device) = (simulation.recording(), simulation.summary(), simulation.device());
    let (synapses, factor) = (summary.synapses, ran / (steps as f64 * recording.dt / 1000.0));
    let mut text =
        format!("{steps} steps on {device} in {ran:.3} s; {synapses} synapses built in {built:.3} s");
    let mut populations = Map::new();
    for spikes in &recording.spikes {
        let (name, size, total, rate) =
            (&spikes.name, spikes.counts.len(), spikes.total(), recording.rate_of(spikes));
        let shown = name.replace(char::is_control, " ");
        text += &format!("\n{shown:>16} {size:>9} neurons {total:>11} spikes {rate:>10.3} Hz");
        populations.insert(name.clone(), json!({ "size": size, "spikes": total, "rate": rate }));
    }
    let mut json = json!({
        "device": device.to_string(),
        "steps": simulation.steps(),
        "synapses": synapses,
        "bytes": summary.bytes,
        "partitions": summary.partitions,
        "build_seconds": built,
        "run_seconds": ran,
        "real_time_factor": factor,
        "populations": populations,
    });
    if let Some(Comparison { steps, spikes, largest_difference, .. }) = comparison {
        text += &format!(
            "\nthe CPU agrees over {steps} steps and {spikes} spikes: the largest difference is {largest_difference}"
        );
        json["verified"] =
            json!({ "steps": steps, "spikes": spikes, "largest_difference": largest_difference });
    }
    session.report(json, text)
}
