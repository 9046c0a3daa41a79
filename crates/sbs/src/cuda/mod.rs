//! Choosing and launching an update kernel.

mod portion;

use quadriga_device::{Function, Gpu, Launch, Limits, Ptx};
use quadriga_sbs_kernels::update as kernels;
use quadriga_sbs_kernels::update::{
    Chunk, DENSE_THREADS, Job, MAILBOX_BYTES, SOLO_PITCH, SPREAD_THREADS, WIDE_CHUNKS, WIDE_THREADS,
};
use simt::Kernel;
use simt::warp::SIZE as WARP;

pub(crate) use self::portion::{LAUNCH_WORK, Portion};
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

/// Each with the populations to a multiprocessor from which its throughput beats a spread
/// kernel's short step.
const DENSE: [(Team, u32); 3] = [
    (Team { neurons: 16, lanes: 1, load: load::<kernels::Dense16, kernels::Dense16Drawn> }, 64),
    (Team { neurons: 32, lanes: 1, load: load::<kernels::Dense32, kernels::Dense32Drawn> }, 96),
    (Team { neurons: 64, lanes: 2, load: load::<kernels::Dense64, kernels::Dense64Drawn> }, 64),
];

const SPREAD: [Team; 7] = [
    Team { neurons: 32, lanes: 4, load: load::<kernels::Spread32, kernels::Spread32Drawn> },
    Team { neurons: 64, lanes: 8, load: load::<kernels::Spread64, kernels::Spread64Drawn> },
    Team { neurons: 96, lanes: 8, load: load::<kernels::Spread96, kernels::Spread96Drawn> },
    Team { neurons: 128, lanes: 8, load: load::<kernels::Spread128, kernels::Spread128Drawn> },
    Team { neurons: 256, lanes: 16, load: load::<kernels::Spread256, kernels::Spread256Drawn> },
    Team { neurons: 512, lanes: 32, load: load::<kernels::Spread512, kernels::Spread512Drawn> },
    Team { neurons: 1024, lanes: 32, load: load::<kernels::Spread1024, kernels::Spread1024Drawn> },
];

/// A multiprocessor's schedulers. A block whose warps are no multiple of this leaves some idle.
const SCHEDULERS: u32 = 4;
/// The most warps of a spread kernel that a multiprocessor's registers hold.
const MOST_SPREAD_WARPS: u32 = 16;
/// Weights that one warp copies in a moment.
const LIGHT_BYTES: u64 = 16 << 10;
/// The shared memory that the driver may keep for each block.
const RESERVED_SHARED_BYTES: u64 = 1024;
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
    /// Whether the weights are copied to shared memory.
    pub is_staged: bool,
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
        Self::dense(limits, size)
            .or_else(|| Self::spread(limits, size))
            .unwrap_or_else(|| Self::wide(limits, size))
    }

    pub fn function(&self, gpu: &Gpu, drawn: bool) -> Result<Function<(Job,)>> {
        Ok((self.load)(gpu, drawn)?)
    }

    /// One block to a multiprocessor, with as many warps as share its tiles out evenly.
    fn dense(limits: &Limits, size: Size) -> Option<Self> {
        let (team, plenty) = DENSE.iter().find(|(team, _)| size.neurons <= team.neurons)?;
        if size.populations < plenty * limits.multiprocessors {
            return None;
        }
        let (period, tiles) = (team.neurons / 4, size.populations.div_ceil(WARP / team.lanes));
        let (pitch, tiles_per_block) =
            (if team.lanes == 1 { SOLO_PITCH } else { period }, tiles.div_ceil(limits.multiprocessors));
        let shared_bytes = |warps: u32| {
            let teams = (warps * WARP / team.lanes).next_multiple_of(WARP);
            u64::from(size.inputs + 1) * u64::from(pitch * CHUNK_BYTES)
                + 4 * u64::from(size.cells) * u64::from(teams)
        };
        let threads = if size.cells == 0 { DENSE_THREADS } else { kernels::DENSE_DRAWN_THREADS };
        let most = (1..=threads.min(limits.threads_per_multiprocessor) / WARP / SCHEDULERS)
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
            is_staged: true,
            registers: period / team.lanes,
            pitch,
            period,
            overflow: 0,
        })
    }

    /// A warp to each tile, in blocks small enough to reach every multiprocessor.
    fn spread(limits: &Limits, size: Size) -> Option<Self> {
        let team = SPREAD.iter().find(|team| size.neurons <= team.neurons)?;
        let (pitch, tiles) = (team.neurons / 4, size.populations.div_ceil(WARP / team.lanes));
        let weight_bytes = u64::from(size.inputs + 1) * u64::from(pitch * CHUNK_BYTES);
        let (bytes, is_light) = (weight_bytes + u64::from(MAILBOX_BYTES), weight_bytes <= LIGHT_BYTES);
        // Every block may copy light weights, so the blocks can be small and share out evenly.
        let each = tiles.div_ceil(limits.multiprocessors);
        let warps = each.clamp(1, if is_light && each > SCHEDULERS { 2 } else { SPREAD_THREADS / WARP });
        let blocks = tiles.div_ceil(warps);
        // Shared memory answers sooner than the L1 cache, where hits queue behind the spikes' misses.
        // It is worth having if all the blocks then still run at once.
        let together = u64::from(blocks.div_ceil(limits.multiprocessors).min(MOST_SPREAD_WARPS / warps));
        let is_staged = team.lanes <= 8
            && bytes <= limits.shared_per_block.into()
            && together * (bytes + RESERVED_SHARED_BYTES) <= limits.shared_per_multiprocessor.into();
        // Warps without a tile help with a long copy.
        let threads = if is_staged && !is_light { SPREAD_THREADS } else { warps * WARP };
        let launch =
            Launch::new(blocks, threads).shared(if is_staged { bytes as u32 } else { MAILBOX_BYTES });
        Some(Self {
            load: team.load,
            launch,
            tiles_per_block: warps,
            is_staged,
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
            is_staged: false,
            registers: WIDE_CHUNKS as u32,
            pitch,
            period: pitch,
            overflow: if spills { blocks as usize * pitch as usize } else { 0 },
        }
    }
}
