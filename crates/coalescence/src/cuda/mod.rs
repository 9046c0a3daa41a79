//! Runs on a GPU. A batch of replicates is one array of lineages.

mod levels;
mod windows;

use std::sync::Arc;

use quadriga_coalescence_kernels::BLOCK;
use quadriga_coalescence_kernels::census::{Forest, Label, MarkRoots, Setting, Span, Start};
use quadriga_coalescence_kernels::lineage::{Ending, Lineage, Rates, Tally};
use quadriga_coalescence_kernels::world::{Cell, DeviceTables, Link, TERRAIN};
use quadriga_device::primitives::Primitives;
use quadriga_device::{Buffer, Gpu, Launch, Ptx, Stream, View, ViewMut};
use rayon::prelude::*;
use simt::{Kernel, PtrMut};

use crate::cpu::Watch;
use crate::events::Sieve;
use crate::job::{Job, Method, Run};
use crate::pace::handed_to_host;
use crate::state::State;
use crate::{Error, Keep, Model, Outcome, Result};

static PTX: Ptx = Ptx(include!("../../ptx/index.rs"));

/// Lineages in a batch, which is enough to fill any GPU.
const BATCH: u64 = 1 << 24;

/// The fewest tallies from one copy to the next, which puts them in different cache lines.
const TALLY_STRIDE: usize = 11;

pub(crate) struct Cuda {
    queue: Queue,
    resident: Option<Resident>,
}

/// What launches go through.
struct Queue {
    gpu: Gpu,
    stream: Stream,
    primitives: Primitives,
}

/// A model on the device.
struct Resident {
    model: Model,
    cells: Buffer<Cell>,
    links: Buffer<Link>,
    words: Buffer<u32>,
    spans: Buffer<Span>,
}

/// How far a batch got.
pub(crate) enum Batch {
    Finished(Vec<Outcome>),
    /// The watch said no.
    Interrupted(Vec<State>),
    /// It has paused, the host is faster for the rest, or the host has a genealogy to put together.
    ForHost(Vec<State>),
}

/// A batch on the device, less its live lineages, which each algorithm keeps in its own way.
struct Flight<'a> {
    job: &'a Job<'a>,
    runs: &'a [Run],
    setting: Setting,
    spans: View<'a, Span>,
    _rates: Buffer<Rates>,
    parents: Buffer<u32>,
    endings: Buffer<Ending>,
    tallies: Buffer<Tally>,
    clock: u64,
    /// Live lineages.
    len: usize,
    is_interrupted: bool,
}

impl Queue {
    /// Launches a thread for each of `len` items.
    ///
    /// # Safety
    ///
    /// As for [`Stream::launch`].
    unsafe fn launch<K: Kernel>(&self, len: usize, args: K::Args) -> Result<()> {
        let launch = Launch::new(len.div_ceil(K::MAX_THREADS as usize) as u32, K::MAX_THREADS);
        // SAFETY: the caller's promise.
        Ok(unsafe { self.stream.launch(&self.gpu.function::<K>(&PTX)?, launch, args) }?)
    }

    /// The threads that the GPU holds at once, in whole blocks.
    fn resident_threads(&self) -> usize {
        let limits = self.gpu.limits();
        (limits.multiprocessors * limits.threads_per_multiprocessor).next_multiple_of(BLOCK) as usize
    }
}

impl Cuda {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        Ok(Self {
            queue: Queue { gpu: gpu.clone(), stream: gpu.stream()?, primitives: Primitives::new(gpu)? },
            resident: None,
        })
    }

    /// How many replicates make a batch. Fails if not even one fits.
    pub fn runs_at_once(&self, job: &Job) -> Result<usize> {
        let (each, fixed) = match job.method {
            Method::Windows => (windows::BYTES, windows::fixed_bytes(&self.queue)),
            _ => (levels::BYTES, levels::FIXED_BYTES),
        };
        let each = each + if job.keeps_endings() { 32 } else { 0 };
        let (individuals, landscape) = (job.model.individuals(), &job.model.landscape);
        let tables = size_of_val(&landscape.links[..])
            + size_of_val(&landscape.cells[..])
            + size_of_val(&landscape.words[..]);
        let tables = if self.holds(job.model) {
            0
        } else {
            (tables + size_of_val(&job.model.sample.spans[..])) as u64
        };
        let (wanted, available) = (individuals * each + tables + fixed, self.queue.gpu.free_memory()?);
        if wanted > available {
            return Err(Error::TooLarge { individuals, wanted, available, memory: "GPU" });
        }
        // Listed lineages start at a time in ticks, which differ between replicates.
        let lineages = if job.model.sample.listed.is_empty() {
            BATCH.min((available - tables - fixed) / (4 * each))
        } else {
            0
        };
        Ok((lineages / individuals).clamp(1, 1 << 20) as usize)
    }

    fn holds(&self, model: &Model) -> bool {
        self.resident.as_ref().is_some_and(|held| {
            Arc::ptr_eq(&held.model.landscape, &model.landscape)
                && Arc::ptr_eq(&held.model.sample, &model.sample)
        })
    }

    /// Runs a batch from its start, or a single run from its state.
    pub fn advance(
        &mut self,
        job: &Job,
        runs: &[Run],
        state: Option<State>,
        sieve: Option<&mut Sieve>,
        watch: Watch,
    ) -> Result<Batch> {
        let is_held = self.holds(job.model);
        let (queue, landscape) = (&mut self.queue, &job.model.landscape);
        let stream = &queue.stream;
        let held = self.resident.take().filter(|_| is_held);
        let resident = &*self.resident.insert(match held {
            Some(resident) => resident,
            None => Resident {
                model: job.model.clone(),
                cells: stream.upload(&landscape.cells)?,
                links: stream.upload(&landscape.links)?,
                words: stream.upload(&landscape.words)?,
                spans: stream.upload(&job.model.sample.spans)?,
            },
        });
        let len = job.individuals() * runs.len();
        let rates = stream.upload(&runs.iter().map(|run| run.rates).collect::<Vec<_>>())?;
        let tables = DeviceTables {
            cells: resident.cells.ptr(),
            links: resident.links.ptr(),
            words: resident.words.ptr(),
        };
        let copies = (job.individuals() / 2048).next_power_of_two().min(64);
        let mut flight = Flight {
            job,
            runs,
            setting: Setting { world: landscape.world, tables, rates: rates.ptr() },
            spans: resident.spans.view(),
            _rates: rates,
            parents: queue.gpu.alloc(len)?,
            endings: stream.zeros(if job.keeps_endings() { len } else { 0 })?,
            tallies: stream.zeros(copies * runs.len().max(TALLY_STRIDE))?,
            clock: state.as_ref().map_or(0, |state| state.clock),
            len: state.as_ref().map_or(len, |state| state.live.len()),
            is_interrupted: false,
        };
        // Fresh pages for the labels take as long as the run, so the idle cores fetch them meanwhile.
        let mut labels = crate::memory::zeroed(if job.keep == Keep::Species { len } else { 0 });
        let live = rayon::in_place_scope(|scope| {
            for pages in labels.chunks_mut(1 << 20).filter(|_| len > 1 << 18) {
                scope.spawn(|_| {
                    std::hint::black_box(pages).iter_mut().step_by(1024).for_each(|label| *label = 0)
                });
            }
            match &job.method {
                Method::Levels(clock) => levels::advance(queue, &mut flight, state, clock, sieve, watch),
                _ => windows::advance(queue, &mut flight, state, watch),
            }
        })?;
        Ok(match (flight.len == 0 && !job.keeps_endings(), flight.is_interrupted && flight.len > 0) {
            (true, _) => Batch::Finished(flight.outcomes(queue, labels)?),
            (_, true) => Batch::Interrupted(flight.states(queue, live)?),
            _ => Batch::ForHost(flight.states(queue, live)?),
        })
    }
}

impl Flight<'_> {
    fn forest(&mut self) -> Forest {
        let endings = if self.job.keeps_endings() { self.endings.ptr_mut() } else { PtrMut::NULL };
        let stride = self.runs.len().max(TALLY_STRIDE);
        Forest {
            parents: self.parents.ptr_mut(),
            endings,
            tallies: self.tallies.ptr_mut(),
            individuals: self.job.model.individuals(),
            copies: (self.tallies.len() / stride) as u32,
            stride: stride as u32,
        }
    }

    /// Fills `lineages`, which has room for exactly the live ones, and the forest.
    fn start(&mut self, queue: &Queue, state: Option<State>, mut lineages: ViewMut<Lineage>) -> Result<()> {
        let Some(state) = state else {
            let args = (
                self.spans.ptr(),
                self.spans.len() as u32,
                self.forest(),
                lineages.ptr_mut(),
                lineages.len() as u32,
            );
            // SAFETY: there is a lineage and a parent for each individual of each replicate, and at least one span.
            return unsafe { queue.launch::<Start>(lineages.len(), args) };
        };
        queue.stream.write(lineages, &state.live)?;
        queue.stream.write(&mut self.parents, &state.parents)?;
        queue.stream.write(&mut self.endings, &state.endings)?;
        Ok(queue.stream.write(self.tallies.slice_mut(..1), &[state.tally])?)
    }

    /// Whether the device has more to do.
    ///
    /// On terrain a walk cannot be cut up, so the last few lineages go to the host if their walks outlast the transfer.
    fn goes_on(&self) -> bool {
        let is_tail = self.job.model.landscape.family() == TERRAIN && self.len <= handed_to_host();
        let is_long =
            || self.runs.iter().any(|run| 2000.0 / run.rates.chance > self.parents.len() as f64 + 2e5);
        self.len > 0 && self.clock < self.job.stop && !self.is_interrupted && !(is_tail && is_long())
    }

    fn tallies(&self, queue: &Queue) -> Result<Vec<Tally>> {
        let (copies, stride) = (queue.stream.download(&self.tallies)?, self.runs.len().max(TALLY_STRIDE));
        Ok((0..self.runs.len())
            .map(|run| copies[run..].iter().copied().step_by(stride).fold(Tally::default(), Tally::join))
            .collect())
    }

    /// `labels` has room for every individual's species, if they are kept.
    fn outcomes(&mut self, queue: &mut Queue, mut labels: Vec<u32>) -> Result<Vec<Outcome>> {
        let (tallies, individuals) = (self.tallies(queue)?, self.job.individuals());
        let mut outcomes: Vec<_> =
            self.runs.iter().zip(tallies).map(|(run, tally)| Outcome::finished(run, tally, vec![])).collect();
        if self.job.keep >= Keep::Species {
            let len = self.parents.len();
            let (mut roots, mut species) = (queue.gpu.alloc::<u32>(len)?, queue.gpu.alloc::<u32>(len)?);
            // SAFETY: all three arrays have `len` elements.
            unsafe { queue.launch::<MarkRoots>(len, (self.forest(), roots.ptr_mut(), len as u32)) }?;
            queue.primitives.exclusive_sum(&queue.stream, &mut roots)?;
            // SAFETY: as above, and a parent is a lower individual of the same replicate.
            unsafe {
                queue.launch::<Label>(len, (self.forest(), roots.ptr(), species.ptr_mut(), len as u32))
            }?;
            queue.stream.read(&species, &mut labels)?;
            match (labels, &mut outcomes[..]) {
                (species, [only]) => only.species = species,
                (species, all) => all
                    .par_iter_mut()
                    .zip(species.par_chunks(individuals))
                    .for_each(|(outcome, species)| outcome.species = species.to_vec()),
            }
        }
        Ok(outcomes)
    }

    fn states(&self, queue: &Queue, live: Vec<Lineage>) -> Result<Vec<State>> {
        fn per_run<T: Clone>(all: Vec<T>, runs: usize) -> Vec<Vec<T>> {
            let each = all.len() / runs;
            if runs == 1 {
                vec![all]
            } else {
                (0..runs).map(|run| all[run * each..][..each].to_vec()).collect()
            }
        }
        let (stream, runs) = (&queue.stream, self.runs.len());
        let arrays = per_run(stream.download(&self.parents)?, runs)
            .into_iter()
            .zip(per_run(stream.download(&self.endings)?, runs));
        let state =
            |((parents, endings), tally)| State { clock: self.clock, live: vec![], parents, endings, tally };
        let mut states: Vec<_> = arrays.zip(self.tallies(queue)?).map(state).collect();
        for lineage in live {
            states[lineage.run as usize].live.push(Lineage { run: 0, ..lineage });
        }
        Ok(states)
    }

    /// The error for the stranded lineage that a status word names, if it does.
    fn check_stranded(&self, queue: &Queue, lineages: View<Lineage>, word: u32) -> Result<()> {
        let Some(at) = (word as usize).checked_sub(1) else { return Ok(()) };
        Err(self.job.model.landscape.stranded(queue.stream.download(lineages.slice(at..=at))?[0].place))
    }
}
