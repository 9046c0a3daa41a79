//! A network on a device: running it, and reading and writing it between runs.

mod checkpoint;
mod edit;
mod read;
mod schedule;

use std::time::{Duration, Instant};

pub use checkpoint::Checkpoint;
use quadriga_common::Progress;
use quadriga_device::Device;
use quadriga_snn_kernels::layout::Layout;

use self::schedule::Schedule;
use crate::cpu::Cpu;
use crate::cuda::Cuda;
use crate::engine::{Engine, Harvest};
use crate::error::require_host;
use crate::plan::{ADDITIVE_HORIZON, Inherited, Plan, Rewrite};
use crate::{Network, Recording, Result};

/// About how long a batch should take: far below a desktop's watchdog, far above a launch.
const BATCH_TIME: Duration = Duration::from_millis(8);
/// No run goes past it, so that no sum of steps overflows.
const LAST_STEP: u64 = 1 << 62;
const FIRST_BATCH: u32 = 64;
const LONGEST_BATCH: u32 = 1 << 16;
/// The most words of samples in a batch.
const BATCH_SAMPLE_WORDS: u32 = 1 << 24;

/// A network that is built on a device and can be run.
pub struct Simulation {
    /// Its fields of state are those of the last build; the engine has the present ones.
    network: Network,
    device: Device,
    partitions: Option<u32>,
    plan: Plan,
    engine: Box<dyn Engine>,
    step: u64,
    schedule: Schedule,
    /// Source numbers that were sent for the next step.
    sent: Vec<u32>,
    recording: Recording,
    /// The sources that spiked in the last step, ascending.
    fired: Vec<u32>,
    batch_steps: u32,
    /// The steps of the last run, and the time that they took.
    last_run: (u64, Duration),
    builds: u32,
}

/// How a simulation is laid out on its device. No result depends on it.
#[derive(Clone, Debug)]
pub struct Summary {
    /// The number of synapses: on average, where a connector leaves that to chance.
    pub synapses: u64,
    /// The GPU blocks or CPU threads.
    pub partitions: u32,
    /// The steps between their exchanges of spikes.
    pub window: u32,
    /// Whether neurons and impacts in flight are in a GPU's shared memory.
    pub on_chip: bool,
    /// Whether impacts wait in lists, because they are too many for a GPU's cache too.
    pub queued: bool,
    /// The number of sums, by population and output type, that need 64 bits.
    pub wide_sums: usize,
    /// The memory that it holds on the device.
    pub bytes: u64,
    /// How often it has been built: once, and again for each write that could not be made in place.
    pub builds: u32,
}

fn build(
    network: &Network,
    device: &Device,
    partitions: Option<u32>,
    inherited: Inherited,
) -> Result<(Plan, Box<dyn Engine>)> {
    network.check()?;
    let (plan, image) = Plan::new(network, device, partitions, inherited)?;
    let engine: Box<dyn Engine> = match device {
        Device::Cpu => Box::new(Cpu::new(&plan, image)?),
        Device::Gpu(gpu) => Box::new(Cuda::new(gpu, &plan, image)?),
    };
    Ok((plan, engine))
}

impl Simulation {
    /// Checks `network` and builds it on `device`, at step 0.
    pub fn new(network: Network, device: &Device) -> Result<Self> {
        Self::assemble(network, device, None, Inherited::default())
    }

    /// As [`Self::new`], on that many GPU blocks or CPU threads in place of the planner's choice,
    /// as far as the device and the network allow.
    pub fn with_partitions(network: Network, device: &Device, partitions: u32) -> Result<Self> {
        Self::assemble(network, device, Some(partitions), Inherited::default())
    }

    fn assemble(
        network: Network,
        device: &Device,
        partitions: Option<u32>,
        inherited: Inherited,
    ) -> Result<Self> {
        let (plan, engine) = build(&network, device, partitions, inherited)?;
        Ok(Self {
            recording: Recording::new(&network, inherited.step),
            network,
            device: device.clone(),
            partitions,
            plan,
            engine,
            step: inherited.step,
            schedule: Schedule::default(),
            sent: Vec::new(),
            fired: Vec::new(),
            batch_steps: FIRST_BATCH,
            last_run: Default::default(),
            builds: 1,
        })
    }

    /// The number of steps taken, which is also the number of the next.
    pub fn steps(&self) -> u64 {
        self.step
    }

    /// The device that it runs on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Goes on on another device, with the same results. If that fails it stays where it is.
    pub fn move_to(&mut self, device: &Device) -> Result<()> {
        self.rebuild_on(device.clone(), Rewrite::NeedsRoom(self.plan.precision.clone()), |_| ())?;
        (self.batch_steps, self.last_run) = (FIRST_BATCH, Default::default());
        Ok(())
    }

    /// As [`Network::core_seconds`] for `steps` more, from the pace of its last run if that was long
    /// enough to tell. No guess knows how busy a network will be.
    pub fn core_seconds(&self, steps: u64) -> f64 {
        match self.last_run {
            (done @ 1.., took) if took > BATCH_TIME => {
                self.network.gain(steps, took.as_secs_f64() / done as f64).max(0.0)
            }
            _ => self.network.core_seconds(steps),
        }
    }

    /// How it is laid out.
    pub fn summary(&self) -> Summary {
        let formats = self.plan.precision.formats.iter().flatten().flatten();
        Summary {
            synapses: self.plan.synapses as u64,
            partitions: self.plan.layout.partitions,
            window: self.plan.layout.window,
            on_chip: self.engine.on_chip(),
            queued: self.engine.queues_impacts(),
            wide_sums: formats.filter(|format| format.wide).count(),
            bytes: self.engine.bytes(),
            builds: self.builds,
        }
    }

    /// What has been recorded since the start, or since [`Self::take_recording`].
    pub fn recording(&self) -> &Recording {
        &self.recording
    }

    /// Gives up the recording, and starts an empty one.
    pub fn take_recording(&mut self) -> Recording {
        std::mem::replace(&mut self.recording, Recording::new(&self.network, self.step))
    }

    /// The indices of a population or handler that spiked in the last step, ascending.
    pub fn fired(&self, name: &str) -> Result<Vec<u32>> {
        self.recording.spikes(name)?;
        let sources = self.plan.sources.of(name);
        Ok(self
            .fired
            .iter()
            .filter(|source| sources.contains(source))
            .map(|source| source - sources.start)
            .collect())
    }

    /// Takes one step.
    pub fn step(&mut self) -> Result<()> {
        self.run(1)
    }

    /// Takes `steps` steps.
    pub fn run(&mut self, steps: u64) -> Result<()> {
        self.run_with(steps, Progress::NONE)
    }

    /// Takes `steps` steps and reports on them. If it is cancelled, it stops between two steps
    /// with nothing lost, and can go on or be saved.
    pub fn run_with(&mut self, steps: u64, progress: Progress) -> Result<()> {
        let (start, end, began) = (self.step, self.step.saturating_add(steps).min(LAST_STEP), Instant::now());
        if !self.recording.traces.is_empty() {
            require_host(
                self.recording.traces.iter().map(|trace| trace.bytes_in(steps)).sum(),
                "record.state",
            )?;
        }
        while self.step < end {
            if self.network.stop_learning_at == Some(self.step) {
                self.set_learning(false)?;
            }
            let mut pause =
                self.network.stop_learning_at.filter(|&at| at > self.step).map_or(end, |at| at.min(end));
            if self.plan.layout.has(Layout::ADDITIVE) {
                if self.step > 0 && self.step.is_multiple_of(ADDITIVE_HORIZON) {
                    self.rebuild(Rewrite::NeedsFormats(self.plan.precision.clone()), |_| ())?;
                }
                pause = pause.min((self.step + 1).next_multiple_of(ADDITIVE_HORIZON));
            }
            let mut unsorted = None;
            let result =
                self.run_until(pause, &mut unsorted, |step| progress.report("steps", step - start, steps));
            self.absorb(unsorted);
            self.last_run = (self.step - start, began.elapsed());
            result?;
        }
        Ok(())
    }

    /// While a GPU runs one batch, the host files the last one's spikes and encodes the next one's.
    fn run_until(
        &mut self,
        end: u64,
        unsorted: &mut Option<Harvest>,
        report: impl Fn(u64) -> Result<(), quadriga_common::Cancelled>,
    ) -> Result<()> {
        let layout = self.plan.layout;
        let sampled = (BATCH_SAMPLE_WORDS / layout.sample_words.max(1)).max(1);
        let longest = sampled
            .saturating_mul(layout.sample_every.max(1))
            .min(LONGEST_BATCH)
            .min(self.plan.pace.most_steps());
        while self.step < end {
            self.recording.check_room(self.step)?;
            // The batches shrink towards the end, because nothing hides the filing of the last.
            let (began, left, usual) =
                (Instant::now(), end - self.step, u64::from(self.batch_steps.min(longest)));
            let steps = (left - left / 3).clamp(usual.div_ceil(8), usual).min(left);
            self.schedule.prepare(&self.network.inputs, &self.plan, self.step, self.step + steps);
            let batch = self.schedule.batch(&self.plan, steps as u32, &self.sent, self.step);
            self.engine.start(batch)?;
            self.sent.clear();
            self.absorb(unsorted.take());
            self.schedule.prepare(
                &self.network.inputs,
                &self.plan,
                self.step,
                end.min(self.step + 2 * steps),
            );
            let harvest = unsorted.insert(self.engine.finish()?);
            self.step += u64::from(harvest.steps);
            let fitting = f64::from(harvest.steps) * BATCH_TIME.div_duration_f64(began.elapsed());
            // A batch that was cut short would be again.
            let most = if u64::from(harvest.steps) < steps {
                2 * harvest.steps
            } else {
                self.batch_steps.max(8 * harvest.steps)
            };
            self.batch_steps = (fitting as u32).min(most).max(layout.window);
            report(self.step)?;
        }
        Ok(())
    }

    fn absorb(&mut self, harvest: Option<Harvest>) {
        let Some(mut harvest) = harvest else { return };
        self.recording.absorb(&mut harvest, &self.plan);
        let last = harvest.log.partition_point(|spike| (spike >> 32) as u32 + 1 < harvest.steps);
        self.fired = harvest.log[last..].iter().map(|&spike| spike as u32).collect();
    }
}
