//! The rows of entries on the host, built as on the GPU: count, scan, fill.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use quadriga_snn_kernels::generate::{Generator, Listed};
use quadriga_snn_kernels::impact::Entry;
use rayon::prelude::*;

use super::vectorised;
use crate::plan::{Image, Plan};
use crate::{Error, Result};

/// An entry. Only its own partition writes it; it is atomic so that all can share one array.
pub type SharedEntry = [AtomicU32; 2];

pub struct Rows {
    starts: Vec<u32>,
    entries: Vec<SharedEntry>,
}

/// The items that a thread generates before it stores any, so that the stores' cache misses overlap.
const BATCH: u64 = 512;

fn batches(generator: &Generator) -> impl ParallelIterator<Item = impl Iterator<Item = u32>> {
    let items = generator.wiring.items;
    let batch = move |i| (i * BATCH..items.min((i + 1) * BATCH)).map(|item| item as u32);
    (0..items.div_ceil(BATCH)).into_par_iter().map(batch)
}

impl Rows {
    pub fn new(plan: &Plan, image: &Image) -> Result<Self> {
        let counts: Vec<AtomicU32> = bytemuck::zeroed_vec(plan.rows());
        for entries in &image.entries {
            entries.lengths().for_each(|(row, length)| counts[row].store(length, Relaxed));
        }
        for (generator, _) in &image.generators {
            batches(generator).for_each_init(Vec::new, |rows, items| {
                items.for_each(|item| generator.rows(item, |row| rows.push(row)));
                rows.drain(..).for_each(|row| _ = counts[row].fetch_add(generator.entries_each(), Relaxed));
            });
        }
        let (mut starts, mut total) = (Vec::with_capacity(counts.len() + 1), 0u32);
        starts.push(0);
        for count in &counts {
            let too_many =
                || Error::invalid("the network", "it is too large: over 4.29e9 synapses were drawn");
            total = total.checked_add(count.load(Relaxed)).ok_or_else(too_many)?;
            starts.push(total);
        }
        let rows = Self { starts, entries: bytemuck::zeroed_vec(total as usize) };
        image.entries.iter().for_each(|entries| rows.set_listed(&entries.listed));
        for (generator, target) in &image.generators {
            let cells = &plan.populations[*target].first_cell;
            batches(generator).for_each_init(Vec::new, |made, items| {
                vectorised(
                    #[inline(always)]
                    || {
                        for item in items {
                            generator.entries(
                                item,
                                |at| cells[at as usize],
                                |row, entry| made.push((row, entry)),
                            );
                        }
                    },
                );
                for (row, _) in made.iter_mut() {
                    *row = (rows.starts[*row] + counts[*row].fetch_sub(1, Relaxed) - 1) as usize;
                }
                made.drain(..).for_each(|(at, entry)| rows.set(at as u32, entry));
            });
        }
        Ok(rows)
    }

    pub fn set_listed(&self, listed: &[Listed]) {
        let listed = listed.par_iter().with_min_len(1 << 16);
        listed.for_each(|&Listed { entry, row, rank }| self.set(self.starts[row as usize] + rank, entry));
    }

    fn set(&self, at: u32, entry: Entry) {
        let [place, payload] = &self.entries[at as usize];
        place.store(entry.place, Relaxed);
        payload.store(entry.payload, Relaxed);
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[SharedEntry] {
        &self.entries[self.starts[row] as usize..self.starts[row + 1] as usize]
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.starts[..]) + size_of_val(&self.entries[..])
    }
}
