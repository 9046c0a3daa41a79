//! A simulation with what `auto` knows of it. Every device gives the same result, so `auto` starts
//! on the CPU unless it is sure, and moves to a GPU once the runs have proved long enough.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use quadriga_common::{Progress, Update};
use quadriga_snn::{Device, DeviceChoice, Error, Simulation};

use crate::devices::{LEAST_CALL, choice, open_for};
use crate::error::Result;

/// How long the CPU runs before `auto` first thinks again.
const TRIAL: Duration = Duration::from_millis(100);

pub struct Placed {
    pub simulation: Simulation,
    /// Set while it may move.
    pub trial: Option<Trial>,
}

#[derive(Clone, Copy)]
pub struct Trial {
    /// How long it took to build, as it would again.
    built: Duration,
    /// On the CPU, in calls that are long enough for a GPU.
    spent: Duration,
    next_look: Duration,
}

impl Placed {
    /// Builds it from `start`, for a job of which `core_seconds` are foreseen.
    pub fn build<S: Clone>(
        device: &str,
        start: S,
        core_seconds: impl FnOnce(&S) -> f64,
        build: impl Fn(S, &Device) -> quadriga_snn::Result<Simulation>,
    ) -> Result<Self> {
        let is_auto = choice(device)? == DeviceChoice::Auto;
        let (device, began) = (open_for(device, || core_seconds(&start))?, Instant::now());
        let is_on_cpu = matches!(device, Device::Cpu);
        let spare = (is_auto && !is_on_cpu).then(|| start.clone());
        let simulation = match (build(start, &device), spare) {
            (Err(error), Some(start)) if error.is_out_of_gpu_memory() => build(start, &Device::Cpu),
            (built, _) => built,
        }?;
        let trial = Trial { built: began.elapsed(), spent: Duration::ZERO, next_look: TRIAL };
        Ok(Self { simulation, trial: (is_auto && is_on_cpu).then_some(trial) })
    }

    pub fn run(&mut self, steps: u64, progress: Progress) -> Result<()> {
        let first = self.simulation.steps();
        loop {
            let done = self.simulation.steps() - first;
            self.look(steps - done)?;
            let (began, patience) = (Instant::now(), self.trial.map(|trial| trial.next_look - trial.spent));
            let report = |update: Update| match progress.report(update.stage, done + update.done, steps) {
                Ok(()) if patience.is_none_or(|patience| began.elapsed() < patience) => {
                    ControlFlow::Continue(())
                }
                _ => ControlFlow::Break(()),
            };
            let ended = self.simulation.run_with(steps - done, Progress::new(&report));
            if let Some(trial) = &mut self.trial {
                let is_cut = matches!(ended, Err(Error::Cancelled(_)));
                trial.spent +=
                    Some(began.elapsed()).filter(|&took| is_cut || took >= LEAST_CALL).unwrap_or_default();
            }
            match (ended, self.simulation.steps() - first) {
                (Err(Error::Cancelled(_)), done) if done == steps => return Ok(()),
                // An interrupt stays set, which tells it from the end of a trial.
                (Err(Error::Cancelled(_)), done) => progress.report("steps", done, steps)?,
                (ended, _) => return Ok(ended?),
            }
        }
    }

    /// Moves if a look is due, and a GPU pays for `left` steps or for as many again as it has taken.
    fn look(&mut self, left: u64) -> Result<()> {
        let Some(trial) = self.trial.as_mut().filter(|trial| trial.spent >= trial.next_look) else {
            return Ok(());
        };
        trial.next_look = 2 * trial.spent;
        let building = trial.built.as_secs_f64() * rayon::current_num_threads() as f64;
        let saving = || self.simulation.core_seconds(left.max(self.simulation.steps())) - building;
        if let gpu @ Device::Gpu(_) = open_for("auto", saving)? {
            // If the GPU cannot take it, it stays where it is.
            _ = self.simulation.move_to(&gpu);
            self.trial = None;
        }
        Ok(())
    }
}
