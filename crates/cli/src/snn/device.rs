//! Where `snn run` runs. Every device gives the same result, so `auto` is free to change its mind.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use quadriga_common::Update;
use quadriga_device::{Device, DeviceChoice};
use quadriga_snn::{Error, Progress, Result, Simulation};

use super::run::Start;
use crate::Session;

/// How long `auto` watches a run on the CPU before it asks again whether a GPU is worth starting.
const TRIAL: Duration = Duration::from_millis(100);

/// Builds it on `device`, or if `auto` chose a GPU that is too small, on the CPU.
pub fn build(start: Start, device: &Device, is_auto: bool, session: &Session) -> Result<Simulation> {
    let spare = (is_auto && matches!(device, Device::Gpu(_))).then(|| start.clone());
    match (start.build(device), spare) {
        (Err(error), Some(start)) if error.is_out_of_gpu_memory() => start.build(&session.cpu_because(error)),
        (built, _) => built,
    }
}

/// Runs `steps` of a simulation that `auto` put on the CPU, and moves it to a GPU if it proves
/// busier than was guessed. It took `built` seconds to build, as it would again.
pub fn run_or_move(simulation: &mut Simulation, steps: u64, built: f64, session: &Session) -> Result<()> {
    let (first, began) = (simulation.steps(), Instant::now());
    session.with_progress(|progress| {
        let goes_on = |stage: &str, done| match progress.report(stage, done, steps) {
            Ok(()) => ControlFlow::Continue(()),
            Err(_) => ControlFlow::Break(()),
        };
        let trial = |update: Update| {
            if began.elapsed() < TRIAL { goes_on(update.stage, update.done) } else { ControlFlow::Break(()) }
        };
        match simulation.run_with(steps, Progress::new(&trial)) {
            Err(Error::Cancelled(_)) => {}
            ended => return ended,
        }
        let done = simulation.steps() - first;
        // An interrupt stays set, which tells it from the end of the trial.
        progress.report("steps", done, steps)?;
        let saved = simulation.core_seconds(steps - done) - built * rayon::current_num_threads() as f64;
        if let Device::Gpu(gpu) = DeviceChoice::Auto.open_for(saved)?.device
            && simulation.move_to(&Device::Gpu(gpu.clone())).is_ok()
        {
            session.note(format_args!("going on from step {} on {gpu:?}", simulation.steps()));
        }
        simulation.run_with(steps - done, Progress::new(&|update| goes_on(update.stage, done + update.done)))
    })
}
