//! The CPU engine: a thread for each partition, in step with the others once a window.

mod drive;
mod exchange;
mod neurons;
mod rows;
mod worker;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Mutex;

use bytemuck::{Pod, Zeroable};
use quadriga_snn_kernels::generate::Listed;
use quadriga_snn_kernels::layout::Layout;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use self::exchange::Exchange;
use self::rows::Rows;
use self::worker::Worker;
use crate::engine::{Batch, Change, Engine, Harvest};
use crate::plan::{Arena, Image, Kind, Plan};
use crate::{Error, Result};

/// Runs `work`, an `#[inline(always)]` closure, compiled for this CPU's vector instructions.
#[inline(always)]
fn vectorised(work: impl FnOnce()) {
    pulp::Arch::new().dispatch(work)
}

/// Keeps the rows of tiles on cache lines.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([u32; 16]);

struct Memory {
    hot: Vec<Line>,
    cold: Arena,
}

pub struct Cpu {
    layout: Layout,
    partitions: Vec<Memory>,
    rows: Rows,
    exchange: Exchange,
    /// Its own, because the workers wait for each other and so must all run at once.
    pool: Option<ThreadPool>,
    batch: Option<Batch>,
}

impl Cpu {
    pub fn new(plan: &Plan, image: Image) -> Result<Self> {
        let rows = Rows::new(plan, &image)?;
        let aligned = |(words, cold): (Arena, Arena)| {
            let mut hot = vec![Line::zeroed(); words.len().div_ceil(16)];
            bytemuck::cast_slice_mut(&mut hot)[..words.len()].copy_from_slice(&words);
            Memory { hot, cold }
        };
        let partitions: Vec<_> = image.hot.into_par_iter().zip(image.cold).map(aligned).collect();
        let pool =
            (partitions.len() > 1).then(|| ThreadPoolBuilder::new().num_threads(partitions.len()).build());
        let pool = pool.transpose().map_err(|error| Error::Threads(error.to_string()))?;
        Ok(Self { layout: plan.layout, partitions, rows, exchange: Exchange::new(plan), pool, batch: None })
    }
}

impl Engine for Cpu {
    fn start(&mut self, batch: Batch) -> Result<()> {
        self.batch = Some(batch);
        Ok(())
    }

    fn finish(&mut self) -> Result<Harvest> {
        let batch = &self.batch.take().expect("a batch was started");
        let (layout, rows, exchange) = (&self.layout, &self.rows, &self.exchange);
        exchange.reset();
        let partitions: Vec<_> = self.partitions.iter_mut().map(Mutex::new).collect();
        let work = |index: usize| {
            let Memory { hot, cold } = &mut **partitions[index].lock().expect("one worker takes it");
            let (hot, index) = (bytemuck::cast_slice_mut(hot), index as u32);
            Worker { layout, index, hot, cold, rows, exchange, batch }.run()
        };
        let parts = match &self.pool {
            Some(pool) => pool.broadcast(|thread| work(thread.index())),
            None => vec![work(0)],
        };
        let steps = parts[0].steps;
        let samples = vec![0; batch.samples(layout.sample_every, steps) * layout.sample_words as usize];
        let mut harvest = Harvest { steps, log: Vec::new(), samples };
        for part in parts {
            harvest.log.extend(part.log);
            part.samples.into_iter().for_each(|(at, word)| harvest.samples[at as usize] = word);
        }
        Ok(harvest)
    }

    fn read(&self, kind: Kind, ranges: &[Range<u32>]) -> Result<Vec<Cow<'_, [u32]>>> {
        let parts = self.partitions.iter().zip(ranges).map(|(memory, range)| {
            let words: &[u32] = match kind {
                Kind::Hot => bytemuck::cast_slice(&memory.hot),
                Kind::Cold => &memory.cold,
            };
            words[range.start as usize..range.end as usize].into()
        });
        Ok(parts.collect())
    }

    fn edit(&mut self, kind: Kind, ranges: &[Range<u32>], change: Change) -> Result<()> {
        let parts = self.partitions.iter_mut().zip(ranges).map(|(memory, range)| {
            let words: &mut [u32] = match kind {
                Kind::Hot => bytemuck::cast_slice_mut(&mut memory.hot),
                Kind::Cold => &mut memory.cold,
            };
            &mut words[range.start as usize..range.end as usize]
        });
        change(&mut parts.collect::<Vec<_>>());
        Ok(())
    }

    fn set_entries(&mut self, entries: &[Listed]) -> Result<()> {
        self.rows.set_listed(entries);
        Ok(())
    }

    fn cold_words(&self, partition: usize) -> u32 {
        self.partitions[partition].cold.len() as u32
    }

    fn bytes(&self) -> u64 {
        let arenas =
            self.partitions.iter().map(|memory| size_of_val(&memory.hot[..]) + size_of_val(&memory.cold[..]));
        (arenas.sum::<usize>() + self.rows.bytes()) as u64
    }
}
