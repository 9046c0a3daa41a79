//! `quadriga coalescence`.

mod bench;
mod figure;
mod launcher;
mod results;
mod run;
mod summary;

use std::path::{Path, PathBuf};

pub use bench::workloads;
use clap::Subcommand;
use quadriga_coalescence::config::{Replay, Reporters};
use quadriga_coalescence::study::{self, Merged};
use quadriga_coalescence::{
    Community, Engine, Error, Frame, Location, Model, Noise, Options, Parameters, Region, Sampling, Scenario,
};
use quadriga_device::Device;
use results::{Individuals, Results};
use serde_json::json;

use crate::demo::Exhibit;
use crate::{Failure, Result, Session};

#[derive(Subcommand)]
pub enum Command {
    /// Simulate a rustcoalescence configuration
    #[command(alias = "simulate")]
    Run(run::Command),
    /// Report on the events of logs
    Replay {
        /// A RON file that names the logs and the reporters, or its text
        config: PathBuf,
        #[command(flatten)]
        results: Results,
    },
    /// Join the isolated parts of a run
    Merge {
        /// Every part's file
        #[arg(required = true, value_name = "PART")]
        parts: Vec<PathBuf>,
        /// Reporters for the whole, as in a configuration: [Plugin(reporters: [...])]
        #[arg(long, value_name = "RON", default_value = "[]")]
        reporters: String,
        #[command(flatten)]
        results: Results,
    },
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(&error, error.is_bad_input())
    }
}

/// The argument, if it is RON itself and not the name of a file.
fn inline(argument: &Path) -> Option<&str> {
    argument.to_str().filter(|text| text.contains('(') && text.contains(':') && !argument.exists())
}

pub fn run(command: Command, session: &Session) -> Result<()> {
    let say = |line: &str| session.note(line);
    let (merged, results) = match command {
        Command::Run(command) => return launcher::launch(|rank| run::run(command, rank, session)),
        Command::Replay { config, results } => {
            results.check(None)?;
            let config = inline(&config)
                .map_or_else(|| Replay::read(&config), |text| Replay::parse(text, Path::new("")))?;
            (session.with_progress(|progress| study::replay(&config, &say, progress))?, results)
        }
        Command::Merge { parts, reporters, results } => {
            results.check(None)?;
            let reporters = Reporters::parse(&reporters, Path::new(""))?;
            (session.with_progress(|progress| study::merge(&parts, &reporters, &say, progress))?, results)
        }
    };
    report_merged(merged, &results, session)
}

fn report_merged(
    Merged { richness, table, frame, counts }: Merged,
    results: &Results,
    session: &Session,
) -> Result<()> {
    let rows = table.as_ref().map(|table| table.individuals());
    let mut json = json!({ "individuals": rows.map(<[_]>::len), "richness": [richness], "counts": counts });
    let mut summary = format!(
        "{richness} species{}",
        rows.map_or(String::new(), |rows| format!(" among {} individuals", rows.len()))
    );
    if results.labelled_runs() > 0 {
        let rows = rows.ok_or_else(|| {
            Failure::bad_input("the log has no dispersals, so it does not say who is of which species")
        })?;
        let (references, slots): (_, Vec<_>) =
            rows.iter().map(|&(reference, slot, _)| (reference, slot)).unzip();
        let individuals =
            Individuals { frame: frame.unwrap_or_else(|| Frame::around(&slots)), references, slots };
        let species: Vec<_> = rows.iter().map(|row| row.2).collect();
        results.write(&individuals, &[&species], &mut json, &mut summary)?;
    }
    session.report(json, summary)
}

pub fn demo(device: &Device) -> Result<Exhibit> {
    const SIDE: u64 = 400;
    let noise = Noise { seed: 5, coverage: 0.7, scale: 0.012, persistence: 0.5, octaves: 2 };
    let sample = Region::Rectangle { origin: Location { x: 0, y: 0 }, width: SIDE, height: SIDE };
    let model = Model::new(Scenario::WrappingNoise { noise, sample, sigma: 1.5 }, &Sampling::ALL)?;
    let outcome = Engine::new(device)?.run(&model, &Parameters::new(3e-4, 1), &Options::default())?;
    Ok(Exhibit {
        title: "Neutral biodiversity",
        description: format!(
            "Every individual of a {SIDE} by {SIDE} landscape, 70% of it habitat, is traced back to the origin of its species. \
             Offspring disperse 1.5 cells, and 3 births in 10,000 found a species."
        ),
        summary: format!("{} species among {} individuals", outcome.summary.richness, model.individuals()),
        figure: figure::community(&Community::new(model.frame(), model.slots(), &outcome.species)?),
    })
}
