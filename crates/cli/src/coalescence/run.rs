//! `quadriga coalescence run`.

use std::path::{Path, PathBuf};

use clap::Args;
use quadriga_coalescence::config::Config;
use quadriga_coalescence::study::{Request, Study};
use quadriga_coalescence::{Engine, Error};
use quadriga_common::OutputFile;
use quadriga_device::{Device, DeviceChoice, GPU_START_SECONDS, Gpu};

use super::launcher::Rank;
use super::results::{Individuals, Results};
use super::summary::{describe, summarise};
use crate::{Failure, Result, Session};

#[derive(Args)]
pub struct Command {
    /// A RON file, or its text
    config: PathBuf,
    /// Runs, or runs at each point of a sweep; run i has the seed + i
    #[arg(long, value_name = "N", default_value_t = 1)]
    replicates: u64,
    /// The seed, in place of the configuration's rng
    #[arg(long)]
    seed: Option<u64>,
    /// Sweep over these speciation rates
    #[arg(long, value_name = "RATE,...", value_delimiter = ',', allow_negative_numbers = true)]
    speciation: Vec<f64>,
    /// Sweep over these widths of the dispersal kernel
    #[arg(long, value_name = "SIGMA,...", value_delimiter = ',', allow_negative_numbers = true)]
    sigma: Vec<f64>,
    /// Add the lineages through time of a single run to the JSON
    #[arg(long, conflicts_with_all = ["replicates", "speciation", "sigma"])]
    timeline: bool,
    /// The configuration that Ctrl-C or SIGTERM writes to resume with [default: CONFIG.resume.ron, numbered if that is taken]
    #[arg(long, value_name = "FILE")]
    resume_file: Option<PathBuf>,
    /// Where an isolated part is saved [default: CONFIG.RANK-of-SIZE.part]
    #[arg(long, value_name = "FILE")]
    part_file: Option<PathBuf>,
    #[command(flatten)]
    results: Results,
}

impl Command {
    fn request(&self, config: &Config) -> Request {
        let Request { resume_file, part_file, .. } = Request::beside(config);
        Request {
            seed: self.seed,
            replicates: self.replicates,
            speciation: self.speciation.clone(),
            sigma: self.sigma.clone(),
            labelled: self.results.labelled_runs(),
            timeline: self.timeline,
            resume_file: self.resume_file.clone().unwrap_or(resume_file),
            part_file: self.part_file.clone().unwrap_or(part_file),
        }
    }
}

pub fn run(command: Command, rank: Rank, session: &Session) -> Result<()> {
    let (text, is_first) = (super::inline(&command.config), rank.cluster.rank() == 0);
    let config =
        text.map_or_else(|| Config::read(&command.config), |text| Config::parse(text, Path::new("")))?;
    if let Some(threads) = config.threads() {
        // This fails if --threads has sized the pool already, which then stands.
        let _ = rayon::ThreadPoolBuilder::new().num_threads(threads.min(4096)).build_global();
    }
    let located = |error: Error| match text {
        None => Failure::from(error).in_file(&command.config),
        Some(_) => error.into(),
    };
    let say = |line: &str| {
        if is_first {
            session.note(line);
        }
    };
    let request = command.request(&config);
    command.resume_file.as_deref().map(OutputFile::check).transpose()?;
    let study = Study::new(config, request, rank.cluster, &say).map_err(located)?;
    let (model, algorithm) = (study.model().clone(), study.algorithm());
    command.results.check(Some(model.frame()))?;
    study.check_outputs(&command.results.paths())?;

    let mut device = device(&study, &rank, session)?;
    let mut engine = Engine::new(&device)?;
    if let (DeviceChoice::Auto, Device::Gpu(_)) = (session.choice(), &device)
        && let Err(too_large @ Error::TooLarge { .. }) = study.check_room(&engine)
    {
        device = session.cpu_because(too_large);
        engine = Engine::new(&device)?;
    }
    session.catch_interrupts()?;
    let report = session.with_progress(|progress| study.run(&mut engine, progress)).map_err(located)?;
    if !is_first {
        return Ok(());
    }

    let (mut json, mut summary) =
        (describe(&report, model.individuals(), algorithm, &device), summarise(&report, model.individuals()));
    if command.results.labelled_runs() > 0 && report.resume_file.is_some() {
        session.note("arrays, patterns and plots need a finished run: ask for them again when it is resumed");
    } else if command.results.labelled_runs() > 0 {
        let individuals = Individuals {
            frame: model.frame(),
            references: model.references().collect(),
            slots: model.slots().collect(),
        };
        let labelled =
            report.runs.iter().take(command.results.labelled_runs() as usize).map(|run| &run.species[..]);
        command.results.write(&individuals, &labelled.collect::<Vec<_>>(), &mut json, &mut summary)?;
    }
    session.report(json, summary)?;
    match report.resume_file.filter(|_| report.is_cancelled) {
        Some(path) => Err(Failure::running(format!(
            "interrupted; go on with `quadriga coalescence run {}`",
            path.display()
        ))),
        None => Ok(()),
    }
}

/// The ranks of a machine take its GPUs in turn, unless one is named by a number above 0.
fn device(study: &Study, rank: &Rank, session: &Session) -> Result<Device> {
    let (saving, choice) = (study.gpu_saving(), session.choice());
    if saving == 0.0 && choice == DeviceChoice::Auto {
        return Ok(session.cpu_because("the job has too little that a GPU could do in parallel"));
    }
    let takes_its_turn = match choice {
        DeviceChoice::Auto => saving >= GPU_START_SECONDS * rayon::current_num_threads() as f64,
        _ => choice == DeviceChoice::Cuda(0),
    };
    match (rank.local > 0 && takes_its_turn).then(|| Gpu::list().map_or(0, |gpus| gpus.len())) {
        Some(gpus @ 2..) => Ok(Device::Gpu(Gpu::open(rank.local % gpus)?)),
        _ => session.device_for(saving),
    }
}
