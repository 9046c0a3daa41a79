//! Choosing and launching an update kernel.

use quadriga_device::{Function, Gpu, Launch, Limits, Ptx};
use quadriga_sbs_kernels::update as kernels;
use quadriga_sbs_kernels::update::{
    Chunk, Job, STAGED_PITCH, STAGED_THREADS, STREAMED_THREADS, WIDE_CHUNKS, WIDE_THREADS,
};
use simt::Kernel;
use simt::warp::SIZE as WARP;

use crate::error::Result;

pub(crate) static PTX: Ptx = Ptx(include!("../../ptx/index.rs"));

/// Loads a kernel's form for drawn spikes, or else that for given ones.
type Load = fn(&Gpu, bool) -> quadriga_device::Result<Function<(Job,)>>;

fn load<Given, Drawn>(gpu: &Gpu, drawn: bool) -> quadriga_device::Result<Function<(Job,)>>
where
    Given: Kernel<Args = (Job,)>,
    Drawn: Kernel<Args = (Job,)>,
{
    if drawn { gpu.function::<Drawn>(&PTX) } else { gpu.function::<Given>(&PTX) }
}

/// A kernel in which `lanes` lanes share a population of up to `neurons`.
struct Team {
    neurons: u32,
    lanes: u32,
    load: Load,
}

/// Each with the populations to a multiprocessor from which its throughput beats a streamed
/// kernel's short step.
const STAGED: [(Team, u32); 3] = [
    (Team { neurons: 16, lanes: 1, load: load::<kernels::Staged16, kernels::Staged16Drawn> }, 64),
    (Team { neurons: 32, lanes: 1, load: load::<kernels::Staged32, kernels::Staged32Drawn> }, 96),
    (Team { neurons: 64, lanes: 2, load: load::<kernels::Staged64, kernels::Staged64Drawn> }, 64),
];

const STREAMED: [Team; 7] = [
    Team { neurons: 32, lanes: 8, load: load::<kernels::Streamed32, kernels::Streamed32Drawn> },
    Team { neurons: 64, lanes: 8, load: load::<kernels::Streamed64, kernels::Streamed64Drawn> },
    Team { neurons: 96, lanes: 8, load: load::<kernels::Streamed96, kernels::Streamed96Drawn> },
    Team { neurons: 128, lanes: 8, load: load::<kernels::Streamed128, kernels::Streamed128Drawn> },
    Team { neurons: 256, lanes: 16, load: load::<kernels::Streamed256, kernels::Streamed256Drawn> },
    Team { neurons: 512, lanes: 32, load: load::<kernels::Streamed512, kernels::Streamed512Drawn> },
    Team { neurons: 1024, lanes: 32, load: load::<kernels::Streamed1024, kernels::Streamed1024Drawn> },
];

/// A multiprocessor's schedulers. A block whose warps are no multiple of this leaves some idle.
const SCHEDULERS: u32 = 4;
const CHUNK_BYTES: u32 = size_of::<Chunk>() as u32;

/// What a plan depends on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Size {
    pub inputs: u32,
    pub neurons: u32,
    pub populations: u32,
    /// Entries of a population's alias table; 0 if the spikes are given.
    pub cells: u32,
}

/// A kernel, its launch, and the layout of the weights that it reads.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    load: Load,
    pub launch: Launch,
    pub tiles_per_block: u32,
    /// Chunks that a thread holds.
    pub registers: u32,
    /// Chunks in a row of weights.
    pub pitch: u32,
    /// Chunks after which a row repeats.
    pub period: u32,
    /// Chunks of [`Job::overflow`].
    pub overflow: usize,
}

impl Plan {
    pub fn new(limits: &Limits, size: Size) -> Self {
        Self::staged(limits, size)
            .or_else(|| Self::streamed(limits, size))
            .unwrap_or_else(|| Self::wide(limits, size))
    }

    pub fn function(&self, gpu: &Gpu, drawn: bool) -> Result<Function<(Job,)>> {
        Ok((self.load)(gpu, drawn)?)
    }

    /// One block to a multiprocessor, with as many warps as share its tiles out evenly.
    fn staged(limits: &Limits, size: Size) -> Option<Self> {
        let (team, plenty) = STAGED.iter().find(|(team, _)| size.neurons <= team.neurons)?;
        if size.populations < plenty * limits.multiprocessors {
            return None;
        }
        let (period, tiles) = (team.neurons / 4, size.populations.div_ceil(WARP / team.lanes));
        let (pitch, tiles_per_block) = (STAGED_PITCH, tiles.div_ceil(limits.multiprocessors));
        let shared_bytes = |warps: u32| {
            let teams = (warps * WARP / team.lanes).next_multiple_of(WARP);
            u64::from(size.inputs + 1) * u64::from(pitch * CHUNK_BYTES)
                + 4 * u64::from(size.cells) * u64::from(teams)
        };
        let most = (1..=STAGED_THREADS.min(limits.threads_per_multiprocessor) / WARP / SCHEDULERS)
            .map(|each| each * SCHEDULERS)
            .rfind(|&warps| shared_bytes(warps) <= limits.shared_per_block.into())?;
        let even = tiles_per_block.div_ceil(tiles_per_block.div_ceil(most));
        let warps = even.next_multiple_of(SCHEDULERS).min(tiles_per_block);
        let launch =
            Launch::new(tiles.div_ceil(tiles_per_block), warps * WARP).shared(shared_bytes(warps) as u32);
        Some(Self {
            load: team.load,
            launch,
            tiles_per_block,
            registers: period / team.lanes,
            pitch,
            period,
            overflow: 0,
        })
    }

    /// A warp to each tile, in blocks small enough to reach every multiprocessor.
    fn streamed(limits: &Limits, size: Size) -> Option<Self> {
        let team = STREAMED.iter().find(|team| size.neurons <= team.neurons)?;
        let (pitch, tiles) = (team.neurons / 4, size.populations.div_ceil(WARP / team.lanes));
        let warps = tiles.div_ceil(limits.multiprocessors).clamp(1, STREAMED_THREADS / WARP);
        let launch = Launch::new(tiles.div_ceil(warps), warps * WARP);
        Some(Self {
            load: team.load,
            launch,
            tiles_per_block: warps,
            registers: pitch / team.lanes,
            pitch,
            period: pitch,
            overflow: 0,
        })
    }

    fn wide(limits: &Limits, size: Size) -> Self {
        let chunks = size.neurons.div_ceil(4);
        let threads = chunks.div_ceil(WIDE_CHUNKS as u32).next_multiple_of(WARP).min(WIDE_THREADS);
        let (held, resident) = (threads * WIDE_CHUNKS as u32, limits.threads_per_multiprocessor / threads);
        let spills = chunks > held;
        let blocks = if spills { resident * limits.multiprocessors } else { u32::MAX }.min(size.populations);
        let pitch = chunks.max(held);
        Self {
            load: load::<kernels::Wide, kernels::WideDrawn>,
            launch: Launch::new(blocks, threads).shared(kernels::WIDE_SHARED_BYTES),
            tiles_per_block: 0,
            registers: WIDE_CHUNKS as u32,
            pitch,
            period: pitch,
            overflow: if spills { blocks as usize * pitch as usize } else { 0 },
        }
    }
}
