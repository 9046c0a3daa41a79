//! Running a model on a device.

use quadriga_common::Progress;
use quadriga_device::Device;
use rayon::prelude::*;

use crate::cuda::{Batch, Cuda};
use crate::events::Sieve;
use crate::genealogy::Branches;
use crate::job::{Job, Run, is_narrow};
use crate::state::State;
use crate::{Algorithm, Checkpoint, Error, Model, Options, Outcome, Parameters, Result, Sink, Summary, cpu};

/// Runs models on a device. Keep it between runs: it holds the landscape that it last uploaded.
pub struct Engine {
    cuda: Option<Cuda>,
}

/// What can be done to a single run from outside.
#[derive(Default)]
pub struct Control<'a> {
    /// Pauses the run before this time.
    pub pause_before: Option<f64>,
    /// Goes on from a pause.
    pub resume: Option<Checkpoint>,
    /// Receives the events of `Independent`.
    pub sink: Option<&'a mut dyn Sink>,
    /// Counts the lineages that have ended. Cancelling pauses the run.
    pub progress: Progress<'a>,
}

impl Engine {
    /// An engine on the CPU or a GPU.
    pub fn new(device: &Device) -> Result<Self> {
        let cuda = match device {
            Device::Cpu => None,
            Device::Gpu(gpu) => Some(Cuda::new(gpu)?),
        };
        Ok(Self { cuda })
    }

    /// Runs to the end.
    pub fn run(&mut self, model: &Model, parameters: &Parameters, options: &Options) -> Result<Outcome> {
        self.run_with(model, parameters, options, Control::default())
    }

    /// Runs to the end or to a pause.
    pub fn run_with(
        &mut self,
        model: &Model,
        parameters: &Parameters,
        options: &Options,
        control: Control,
    ) -> Result<Outcome> {
        let Control { pause_before, resume, sink, progress } = control;
        let mut job = Job::new(model, options, parameters)?;
        let run = job.run(parameters)?;
        if let Some(before) = pause_before {
            job.stop = run.encode(crate::error::Range::NonNegative.check("pause.before", before)?);
        }
        job.check_ends(&run)?;
        if sink.is_some() && options.algorithm == Algorithm::Auto {
            return Err(Error::invalid("algorithm", "only Independent reports events"));
        }
        let state = resume.map(|checkpoint| checkpoint.open(&job, &run)).transpose()?;
        let (mut sieve, total, mut is_cancelled) = (sink.map(Sieve::new), model.individuals(), false);
        let mut watch = |left: usize| {
            is_cancelled = !report(progress, total - left as u64, total);
            !is_cancelled
        };
        let mut outcome = match self.advance(&job, &run, state, sieve.as_mut(), &mut watch)? {
            Reached::End(outcome) => *outcome,
            Reached::State(state) => Outcome::new(&job, &run, state),
        };
        if let (Some(before), false, false) = (pause_before, outcome.summary.finished, is_cancelled) {
            // A run that was resumed, or listed, beyond the pause stays where it is.
            let is_beyond = outcome.checkpoint.as_ref().is_some_and(|paused| paused.state.clock > job.stop);
            outcome.summary.last_time = if is_beyond { outcome.summary.last_time } else { before };
            if options.algorithm == Algorithm::Auto {
                outcome.lineages.iter_mut().for_each(|lineage| lineage.time = lineage.time.max(before));
            }
        }
        Ok(outcome)
    }

    /// Runs many replicates or points of a sweep at once. Each has the result it would have alone.
    ///
    /// If `progress` cancels, fewer outcomes come back: those before the first unfinished one.
    pub fn batch(
        &mut self,
        model: &Model,
        parameters: &[Parameters],
        options: &Options,
        progress: Progress,
    ) -> Result<Vec<Outcome>> {
        let mut groups = vec![];
        for alike in
            parameters.chunk_by(|a, b| is_narrow(&model.landscape, a) == is_narrow(&model.landscape, b))
        {
            let job = Job::new(model, options, &alike[0])?;
            let runs = alike.iter().map(|parameters| job.run(parameters)).collect::<Result<Vec<_>>>()?;
            runs.iter().try_for_each(|run| job.check_ends(run))?;
            groups.push((job, runs));
        }
        let (individuals, mut outcomes) = (model.individuals(), Vec::with_capacity(parameters.len()));
        let total = individuals * parameters.len() as u64;
        let kept = [0, 4, 32][options.keep as usize];
        crate::memory::require_host(total, kept)?;
        for (job, runs) in &groups {
            let mut cuda = self.cuda.as_mut().filter(|_| job.suits_gpu());
            let at_once = match &cuda {
                Some(cuda) => cuda.runs_at_once(job)?,
                None => crate::memory::require_host(individuals, cpu::BYTES).map(|()| usize::MAX)?,
            };
            for runs in runs.chunks(at_once) {
                let (expected, before) = (outcomes.len() + runs.len(), individuals * outcomes.len() as u64);
                let (all, mut is_cancelled) = (individuals * runs.len() as u64, false);
                let mut watch = |ended: u64| {
                    is_cancelled = is_cancelled || !report(progress, before + ended, total);
                    !is_cancelled
                };
                let listed = || (!model.sample.listed.is_empty()).then(|| State::new(job, &runs[0]));
                outcomes.extend(
                    match cuda
                        .as_mut()
                        .map(|cuda| {
                            cuda.advance(job, runs, listed(), None, &mut |left| watch(all - left as u64))
                        })
                        .transpose()?
                    {
                        Some(Batch::Finished(outcomes)) => outcomes,
                        Some(Batch::Interrupted(_)) => vec![],
                        Some(Batch::ForHost(states)) => cpu::batch(job, runs, states, &mut watch)?,
                        None => cpu::batch(job, runs, vec![], &mut watch)?,
                    },
                );
                if is_cancelled || outcomes.len() < expected {
                    return Ok(outcomes);
                }
            }
        }
        Ok(outcomes)
    }

    /// Runs `Auto` once, at the speciation rate of `parameters`, and applies higher `rates` to its tree.
    ///
    /// Each outcome has the law of a run at its rate; its steps and time are those of the one run.
    /// None comes back if `progress` cancels.
    pub fn rates(
        &mut self,
        model: &Model,
        parameters: &Parameters,
        rates: &[f64],
        progress: Progress,
    ) -> Result<Vec<Outcome>> {
        let (job, run) = Job::with_rates(model, parameters, rates)?;
        let total = model.individuals();
        let mut state = State::new(&job, &run);
        let (start, mut steps_before) = (state.clock, vec![]);
        for stop in [run.rates.earliest, u64::MAX].into_iter().filter(|&stop| stop > start) {
            let mut goes_on = true;
            state = self.advance_state(&Job { stop, ..job }, &run, state, &mut |left| {
                goes_on = report(progress, total - left as u64, total);
                goes_on
            })?;
            if !goes_on {
                return Ok(vec![]);
            }
            if stop != u64::MAX {
                steps_before = vec![u64::MAX; job.individuals()];
                state.live.iter().for_each(|lineage| steps_before[lineage.id as usize] = lineage.step);
            }
        }
        let branches = Branches::new(&run, start, &state, &steps_before);
        let apply = |&speciation: &f64| {
            let (richness, species) = branches.species(speciation);
            let outcome = Outcome::finished(&run, state.tally, species);
            Outcome {
                summary: Summary {
                    parameters: Parameters { speciation, ..*parameters },
                    richness,
                    ..outcome.summary
                },
                ..outcome
            }
        };
        Ok(rates.par_iter().map(apply).collect())
    }

    /// Fails unless one run fits into the memory where it would start.
    pub(crate) fn require_room(&self, job: &Job) -> Result<()> {
        match self.cuda.as_ref().filter(|_| job.suits_gpu()) {
            Some(cuda) => cuda.runs_at_once(job).map(drop),
            None => crate::memory::require_host(job.model.individuals(), cpu::BYTES),
        }
    }

    /// As [`Self::advance`], for a job that keeps its genealogy.
    fn advance_state(&mut self, job: &Job, run: &Run, state: State, watch: cpu::Watch) -> Result<State> {
        match self.advance(job, run, Some(state), None, watch)? {
            Reached::State(state) => Ok(state),
            Reached::End(_) => unreachable!("a genealogy is only ever put together on the host"),
        }
    }

    fn advance(
        &mut self,
        job: &Job,
        run: &Run,
        state: Option<State>,
        mut sieve: Option<&mut Sieve>,
        watch: cpu::Watch,
    ) -> Result<Reached> {
        self.require_room(job)?;
        let mut state = state.or_else(|| (!job.model.sample.listed.is_empty()).then(|| State::new(job, run)));
        if let Some(cuda) = self.cuda.as_mut().filter(|_| job.suits_gpu()) {
            state = match cuda.advance(job, &[*run], state, sieve.as_deref_mut(), watch)? {
                Batch::Finished(mut outcomes) => return Ok(Reached::End(outcomes.remove(0).into())),
                Batch::Interrupted(mut states) => return Ok(Reached::State(states.remove(0))),
                Batch::ForHost(mut states) => states.pop(),
            };
        }
        let mut state = state.unwrap_or_else(|| State::new(job, run));
        cpu::advance(job, run, &mut state, sieve, watch)?;
        Ok(Reached::State(state))
    }
}

enum Reached {
    End(Box<Outcome>),
    State(State),
}

/// Whether to go on.
fn report(progress: Progress, done: u64, total: u64) -> bool {
    progress.report("lineages", done, total).is_ok()
}
