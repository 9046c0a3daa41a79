//! How a transform of a given length is laid over a given GPU.

use quadriga_device::{Function, Gpu, Launch};
use quadriga_spectrometer_kernels::input::{Input, Spread};
use quadriga_spectrometer_kernels::tile::{
    MAX_WIDE_LEVELS, STAGE_LEVELS, WARP_LEVELS, shared_bytes_per_warp,
};
use quadriga_spectrometer_kernels::transform::{ColumnPass, Exchange, Work};
use quadriga_spectrometer_kernels::{
    Columns, GroupMemory, GroupSamples, GroupSmall, GroupStokes, Power1024, Power2048, Power4096, Power8192,
    PowerShort, Stokes,
};

use super::PTX;
use crate::config::Config;
use crate::error::Result;

type GroupFunction = Function<(Input, Work, ColumnPass, Exchange)>;

/// The kernel that finishes transforms and sums their spectra.
pub(super) enum Finisher {
    Block(Function<(Input, Work)>),
    Group(GroupFunction),
}

pub(super) struct Shape {
    /// The logarithm of the frame's length.
    pub levels: u32,
    /// The logarithm of the warps in a block.
    pub wide_levels: u32,
    /// The logarithm of the blocks that share a transform, or a row of one.
    pub group_levels: u32,
    /// The levels of each pass through device memory that comes first.
    pub memory_passes: Vec<u32>,
    /// Blocks, or groups, that are resident at once.
    pub workers: u32,
    pub finisher: Finisher,
    pub columns: Option<Function<(Input, Work, ColumnPass, u32)>>,
    stokes: bool,
}

fn block_kernel(gpu: &Gpu, levels: u32, stokes: bool) -> Result<Function<(Input, Work)>> {
    Ok(match (stokes, levels) {
        (true, _) => gpu.function::<Stokes>(&PTX),
        (false, ..10) => gpu.function::<PowerShort>(&PTX),
        (false, 10) => gpu.function::<Power1024>(&PTX),
        (false, 11) => gpu.function::<Power2048>(&PTX),
        (false, 12) => gpu.function::<Power4096>(&PTX),
        (false, _) => gpu.function::<Power8192>(&PTX),
    }?)
}

fn group_kernel(gpu: &Gpu, wide_levels: u32, stokes: bool, from_memory: bool) -> Result<GroupFunction> {
    Ok(match (stokes, wide_levels, from_memory) {
        (true, ..) => gpu.function::<GroupStokes>(&PTX),
        (false, MAX_WIDE_LEVELS, false) => gpu.function::<GroupSamples>(&PTX),
        (false, MAX_WIDE_LEVELS, true) => gpu.function::<GroupMemory>(&PTX),
        (false, ..) => gpu.function::<GroupSmall>(&PTX),
    }?)
}

impl Shape {
    pub fn new(gpu: &Gpu, config: &Config) -> Result<Self> {
        let (levels, stokes) = (config.fft_length.ilog2(), config.is_stokes());
        let fitting = (gpu.limits().shared_per_block / shared_bytes_per_warp(stokes)).max(1).ilog2();
        let beyond_warp = levels.saturating_sub(WARP_LEVELS);
        let wide_levels = beyond_warp.min(fitting).min(MAX_WIDE_LEVELS);
        let (threads, shared) = (32 << wide_levels, shared_bytes_per_warp(stokes) << wide_levels);
        let beyond_block = beyond_warp - wide_levels;
        // A pass leaves at least 32 columns, so that its rows of samples are whole sectors.
        let longest_pass = wide_levels + STAGE_LEVELS;
        let group = |from_memory| -> Result<_> {
            let function = group_kernel(gpu, wide_levels, stokes, from_memory)?;
            Ok((function.resident_blocks(threads, shared)?.max(2), Finisher::Group(function)))
        };
        let (group_levels, (resident, finisher)) = if beyond_block == 0 {
            let function = block_kernel(gpu, levels, stokes)?;
            (0, (function.resident_blocks(threads, shared)?.max(1), Finisher::Block(function)))
        } else if beyond_block <= longest_pass
            && let direct = group(false)?
            && direct.0 >> beyond_block > 0
        {
            (beyond_block, direct)
        } else {
            let finishing = group(true)?;
            // Up to `wide_levels`, a group's columns need no shared memory.
            let wanted = beyond_block.saturating_sub(longest_pass).clamp(wide_levels.max(1), longest_pass);
            (wanted.min(finishing.0.ilog2()).min(beyond_block - 1), finishing)
        };
        let through_memory = beyond_block - group_levels;
        let passes = through_memory.div_ceil(longest_pass);
        let memory_passes = (0..passes).map(|pass| (through_memory + pass) / passes).collect();
        let columns = (passes > 0).then(|| gpu.function::<Columns>(&PTX)).transpose()?;
        let workers = resident >> group_levels;
        Ok(Self { levels, wide_levels, group_levels, memory_passes, workers, finisher, columns, stokes })
    }

    /// The logarithm of the samples in a unit, and of the values in a plane of a partial spectrum.
    pub fn plane_levels(&self) -> u32 {
        self.levels.max(WARP_LEVELS)
    }

    pub fn tile_levels(&self) -> u32 {
        WARP_LEVELS + self.wide_levels
    }

    pub fn middle_levels(&self) -> u32 {
        self.levels.saturating_sub(STAGE_LEVELS).min(STAGE_LEVELS)
    }

    /// Samples in a unit. Frames of 16 take the room of 32.
    pub fn unit(&self) -> usize {
        1 << (self.plane_levels() - STAGE_LEVELS.saturating_sub(self.levels))
    }

    /// How the first pass's tiles sample a unit.
    pub fn spread(&self) -> Spread {
        let length = 1 << self.levels;
        if self.levels <= WARP_LEVELS {
            let middle_bits = STAGE_LEVELS - self.middle_levels();
            return Spread {
                low_mask: length.min(32) - 1,
                middle_bits,
                middle_stride: length,
                high_stride: 32,
            };
        }
        let first_pass = self.memory_passes.first().copied().unwrap_or(self.group_levels);
        let middle_bits = self.tile_levels() - first_pass - STAGE_LEVELS;
        Spread { low_mask: 31, middle_bits, middle_stride: 32, high_stride: length >> first_pass }
    }

    pub fn launch(&self, blocks: u32, finishing: bool) -> Launch {
        let shared = shared_bytes_per_warp(finishing && self.stokes) << self.wide_levels;
        Launch::new(blocks, 32 << self.wide_levels).shared(shared)
    }
}
