//! `quadriga snn convert`.

use std::path::PathBuf;

use clap::Args;
use quadriga_snn::{Checkpoint, Network, Semantics, sonata};
use serde_json::json;

use crate::{Failure, Result, Session};

#[derive(Args)]
pub struct Command {
    /// A JSON network file, a checkpoint, or a SONATA folder that KNP saved
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// A network file if its name ends in .json, and otherwise a SONATA folder
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// Leave out the fields, handlers and drives that SONATA cannot hold, instead of refusing
    #[arg(long)]
    lossy: bool,
}

/// What the network says about running it, for which a SONATA folder has no place.
fn run_settings(network: &Network) -> Vec<&'static str> {
    let has_input = network.inputs.iter().any(|input| !input.spikes.is_empty() || input.images.is_some());
    let settings = [
        (has_input, "the inputs' spikes"),
        (network.steps > 0, "steps"),
        (network.stop_learning_at.is_some(), "stop_learning_at"),
        (network.semantics != Semantics::default(), "semantics"),
        (network.record != Default::default(), "record"),
    ];
    settings.into_iter().filter_map(|(is_set, name)| is_set.then_some(name)).collect()
}

pub fn run(Command { input, output, lossy }: Command, session: &Session) -> Result<()> {
    let network = if Checkpoint::is_file(&input) {
        session.note(
            "taking the checkpoint's network and state, without its step, impacts in flight or recording",
        );
        Checkpoint::load(&input)?.into_network()
    } else {
        Network::load(&input)?
    };
    quadriga_common::check_not_an_input(
        &output,
        network.files().iter().chain(&sonata::files(&input)).chain([&input]),
    )?;
    let in_input = |error| Failure::from(error).in_file(&input);
    let (mut losses, mut settings) = (Vec::new(), Vec::new());
    if output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
        network.check().map_err(in_input)?;
        network.save(&output)?;
    } else {
        (losses, settings) = (sonata::losses(&network).map_err(in_input)?, run_settings(&network));
        let list: String = losses.iter().map(|loss| format!("\n  {loss}")).collect();
        if !lossy && !losses.is_empty() {
            let message = format!("SONATA cannot hold:{list}\nGive --lossy to save the rest.");
            return Err(Failure::bad_input(message).in_file(&input));
        }
        sonata::save_lossy(&network, &output)?;
        if !losses.is_empty() {
            session.note(format_args!("left out:{list}"));
        }
        if !settings.is_empty() {
            session
                .note(format_args!("a SONATA folder describes no run, so it lacks: {}", settings.join(", ")));
        }
    }
    let (populations, projections) = (network.populations.len(), network.projections.len());
    let inputs: Vec<_> =
        network.inputs.iter().map(|input| json!({"name": input.name, "size": input.size})).collect();
    session.report(
        json!({
            "output": output.display().to_string(),
            "populations": populations,
            "projections": projections,
            "inputs": inputs,
            "lost": losses,
            "run_settings_left_out": settings,
        }),
        format_args!("wrote {}: {populations} population(s), {projections} projection(s)", output.display()),
    )
}
