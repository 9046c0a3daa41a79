//! Building the rows of entries on the GPU.

use quadriga_device::primitives::Primitives;
use quadriga_device::{Buffer, Launch, Stream};
use quadriga_snn_kernels::generate::Listed;
use quadriga_snn_kernels::gpu::{CountGenerated, CountListed, FillGenerated, FillListed};
use quadriga_snn_kernels::impact::Entry;

use super::PTX;
use crate::Result;
use crate::error::ensure;
use crate::plan::{Image, Plan};

/// The start of each row, with the end of the last, and the entries.
pub fn build(stream: &Stream, plan: &Plan, image: &Image) -> Result<(Buffer<u32>, Buffer<Entry>)> {
    let gpu = stream.gpu();
    let over = |len| Launch::striding(gpu, len, 256);
    let mut counts = stream.zeros::<u32>(plan.rows() + 1)?;
    let parts = || image.entries.iter().map(|entries| &entries.listed).filter(|part| !part.is_empty());
    let (mut listed, mut filled) = (gpu.alloc(parts().map(Vec::len).sum())?, 0);
    for part in parts() {
        stream.write(listed.slice_mut(filled..filled + part.len()), part)?;
        filled += part.len();
    }
    if !listed.is_empty() {
        let args = (listed.ptr(), listed.len(), counts.ptr_mut());
        // SAFETY: the planner gave each listed entry a row below `plan.rows()`.
        unsafe { stream.launch(&gpu.function::<CountListed>(&PTX)?, over(listed.len()), args) }?;
    }
    for &(generator, _) in &image.generators {
        let launch = over(generator.wiring.items as usize);
        // SAFETY: a generator's sources and partitions are those of the plan, so its rows are too.
        unsafe {
            stream.launch(&gpu.function::<CountGenerated>(&PTX)?, launch, (generator, counts.ptr_mut()))
        }?;
    }

    let mut starts = gpu.alloc::<u32>(counts.len())?;
    stream.copy(&mut starts, &counts)?;
    let total = stream.download(Primitives::new(gpu)?.exclusive_sum(stream, &mut starts)?)?[0];
    // The planner's estimate is far closer than 2^31, so a sum that wrapped shows.
    let wrapped = f64::from(total) + f64::from(1u32 << 31) < plan.entries;
    ensure!(!wrapped, "the network", "it is too large: over 4.29e9 synapses were drawn");

    let mut entries = gpu.alloc::<Entry>(total as usize)?;
    fill_listed(stream, &listed, &starts, &mut entries)?;
    let cells: Vec<u32> = plan.populations.iter().flat_map(|placed| &placed.first_cell).copied().collect();
    let cells = stream.upload(&cells)?;
    for &(generator, target) in &image.generators {
        let cells = cells.ptr().add(target * plan.layout.partitions as usize);
        let args = (generator, cells, counts.ptr_mut(), starts.ptr(), entries.ptr_mut());
        // SAFETY: it makes the pairs that were counted, and `cells` has a word for each partition.
        unsafe {
            stream.launch(&gpu.function::<FillGenerated>(&PTX)?, over(generator.wiring.items as usize), args)
        }?;
    }
    stream.synchronize()?;
    Ok((starts, entries))
}

/// Writes entries that the plan has a place for.
pub fn fill_listed(
    stream: &Stream,
    listed: &Buffer<Listed>,
    starts: &Buffer<u32>,
    entries: &mut Buffer<Entry>,
) -> Result<()> {
    if !listed.is_empty() {
        let (gpu, args) = (stream.gpu(), (listed.ptr(), listed.len(), starts.ptr(), entries.ptr_mut()));
        // SAFETY: each rank is below the count of its row, and `entries` has room for all counts.
        unsafe {
            stream.launch(&gpu.function::<FillListed>(&PTX)?, Launch::striding(gpu, listed.len(), 256), args)
        }?;
    }
    Ok(())
}
