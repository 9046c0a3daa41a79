//! Coalescence runs that end soon whatever their input.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU32, Ordering};

use quadriga_coalescence::config::Config;
use quadriga_coalescence::study::{Alone, Report, Request, Study};
use quadriga_coalescence::{Device, Engine, Progress};

use crate::{accepted, scratch};

/// Runs `job` with a progress callback that cancels it after a few reports.
pub fn briefly<T>(job: impl FnOnce(Progress) -> T) -> T {
    let reports = AtomicU32::new(0);
    job(Progress::new(&|_| match reports.fetch_add(1, Ordering::Relaxed) {
        ..20 => ControlFlow::Continue(()),
        _ => ControlFlow::Break(()),
    }))
}

/// Runs a configuration whose files are in the scratch folder.
pub fn study(text: &str) -> Option<Report> {
    let config = Config::parse(text, &scratch("")).unwrap();
    let request =
        Request { resume_file: scratch("resume.ron"), part_file: scratch("{}.part"), ..Request::default() };
    let study = accepted(|| Study::new(config, request, &Alone, &|_| ()))?;
    accepted(|| briefly(|progress| study.run(&mut Engine::new(&Device::Cpu)?, progress)))
}

/// A small configuration with further `keys`.
pub fn disc(keys: &str) -> String {
    let scenario = "AlmostInfinite(sample: Circle(radius: 2), dispersal: Normal(sigma: 1.0))";
    format!("(speciation: 0.2, rng: Seed(1), scenario: {scenario}, {keys})")
}
