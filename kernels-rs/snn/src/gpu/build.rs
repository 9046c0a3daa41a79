//! Building the rows on the device: count each row's entries, scan, and fill.
//!
//! Listed entries take the start of a row, in the host's order. Generated ones fill it from the
//! end, as its count falls back; their order varies, and no result depends on it.

use simt::{Ptr, PtrMut, grid};

use crate::generate::{Generator, Listed};
use crate::impact::Entry;

simt::kernel! {
    /// Adds a projection's entries to the counts of their rows.
    #[launch(module = "generate", max_threads = 256)]
    pub CountGenerated = fn snn_count_generated(generator: Generator, counts: PtrMut<u32>) {
        count_generated(&generator, counts)
    }

    /// Writes a projection's entries. `cells` has the target's first cell in each partition.
    #[launch(module = "generate", max_threads = 256)]
    pub FillGenerated = fn snn_fill_generated(
        generator: Generator, cells: Ptr<u32>, counts: PtrMut<u32>, rows: Ptr<u32>, entries: PtrMut<Entry>,
    ) {
        fill_generated(&generator, cells, counts, rows, entries)
    }

    /// Adds listed entries to the counts of their rows.
    #[launch(module = "listed", max_threads = 256)]
    pub CountListed = fn snn_count_listed(listed: Ptr<Listed>, len: usize, counts: PtrMut<u32>) {
        grid::stride(len).for_each(|i| _ = counts.atomic_add(listed.load(i).row as usize, 1))
    }

    /// Writes listed entries.
    #[launch(module = "listed", max_threads = 256)]
    pub FillListed = fn snn_fill_listed(listed: Ptr<Listed>, len: usize, rows: Ptr<u32>, entries: PtrMut<Entry>) {
        fill_listed(listed, len, rows, entries)
    }
}

#[inline(always)]
fn count_generated(generator: &Generator, counts: PtrMut<u32>) {
    for item in grid::stride(generator.wiring.items as usize) {
        generator.rows(item as u32, |row| _ = counts.atomic_add(row, generator.entries_each()));
    }
}

#[inline(always)]
fn fill_generated(
    generator: &Generator,
    cells: Ptr<u32>,
    counts: PtrMut<u32>,
    rows: Ptr<u32>,
    entries: PtrMut<Entry>,
) {
    for item in grid::stride(generator.wiring.items as usize) {
        generator.entries(
            item as u32,
            |partition| cells.load_read_only(partition as usize),
            |row, entry| {
                let rank = counts.atomic_add(row, u32::MAX) - 1;
                entries.store((rows.load_read_only(row) + rank) as usize, entry)
            },
        );
    }
}

#[inline(always)]
fn fill_listed(listed: Ptr<Listed>, len: usize, rows: Ptr<u32>, entries: PtrMut<Entry>) {
    for Listed { entry, row, rank } in grid::stride(len).map(|i| listed.load(i)) {
        entries.store((rows.load(row as usize) + rank) as usize, entry);
    }
}
