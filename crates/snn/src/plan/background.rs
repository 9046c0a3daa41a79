//! Planning drives.

use std::ops::Range;

use quadriga_snn_kernels::drive::{Feed, Odds, QUAD, THRESHOLDS};
use quadriga_snn_kernels::impact::{ADD, ADD_WIDE, payload};
use quadriga_snn_kernels::memory::TILE;
use quadriga_snn_kernels::record::Record;

use super::demand::Load;
use super::{Image, Placed, Plan};
use crate::network::Drive;
use crate::network::fields::{FIXED_WEIGHT, RATE};
use crate::network::resolve::Resolved;
use crate::{Network, Result};

/// A drive with its values drawn.
pub struct Background {
    pub place: String,
    /// The index of its population.
    pub target: usize,
    pub output: usize,
    size: u32,
    key: u64,
    weight: Resolved,
    /// Rates in Hz, unless it is constant.
    rate: Option<Resolved>,
    /// A step in seconds.
    seconds: f64,
    pub room: Room,
}

/// The memory that a drive's tables take.
#[derive(Clone, Copy, PartialEq)]
pub struct Room {
    /// The words of a table.
    words: u32,
    /// Whether each neuron has its own.
    pub each: bool,
}

impl Room {
    /// The least that holds both.
    pub fn or(self, other: Self) -> Self {
        Self { words: self.words.max(other.words), each: self.each || other.each }
    }

    /// The step from one neuron's table to the next.
    fn step(self) -> u32 {
        if self.each { self.words } else { 0 }
    }
}

/// Where a drive's tables are.
pub struct PlacedDrive {
    pub room: Room,
    /// In each partition's hot arena.
    pub tables: Vec<Range<u32>>,
}

/// The counts beyond which a Poisson distribution has less than 2^-40 on either side.
fn likely_counts(mean: f64) -> (u32, u32) {
    let reach = 7.5 * mean.sqrt() + 16.0;
    ((mean - reach) as u32, (mean + reach) as u32)
}

/// The fewest events, and the thresholds of a Poisson distribution up to the first that is `u32::MAX`.
fn poisson(mean: f64) -> (u32, Vec<u32>) {
    let (least, most) = likely_counts(mean);
    let (mut chance, mut total, mut sums) = (1.0, 0.0, Vec::new());
    for count in least..=most {
        total += chance;
        sums.push(total);
        chance *= mean / f64::from(count + 1);
    }
    let words = sums.iter().map(|sum| (sum / total * (1u64 << 32) as f64).round() as u64);
    let never = words.clone().take_while(|&words| words == 0).count();
    let short = words.skip(never).take_while(|&words| words < 1 << 32);
    (least + never as u32, short.map(|words| words as u32 - 1).chain([u32::MAX]).collect())
}

impl Background {
    pub fn all(network: &Network) -> Result<Vec<Self>> {
        let mut numbers = vec![0; network.populations.len()];
        let new = |drive: &Drive| {
            let number = &mut numbers[network.population_index(&drive.target)?];
            *number += 1;
            Self::new(network, drive, *number)
        };
        network.drives.iter().map(new).collect()
    }

    /// `number` counts the drives of its target, from 1.
    pub fn new(network: &Network, drive: &Drive, number: usize) -> Result<Self> {
        let target = network.population_index(&drive.target)?;
        let (place, size) =
            (format!("drive {number} of {:?}", drive.target), network.populations[target].size);
        let draw = |field, values| network.draw(&place, field, Some(values), size as usize);
        let mut new = Self {
            target,
            output: drive.output_type.into(),
            size,
            key: network.key(&place, "events"),
            weight: draw(&FIXED_WEIGHT, &drive.weight)?,
            rate: drive.rate.as_ref().map(|rate| draw(&RATE, rate)).transpose()?,
            seconds: network.dt / 1000.0,
            room: Room { words: 0, each: false },
            place,
        };
        // One to spare, since rounding may give a lower rate a longer table.
        let thresholds = new.busiest().map_or(1, |mean| poisson(mean).1.len() as u32 + 1);
        let each = new.rate.iter().chain([&new.weight]).any(|values| !matches!(values, Resolved::Shared(_)));
        new.room = Room { words: 4 + thresholds.next_multiple_of(THRESHOLDS), each };
        Ok(new)
    }

    /// Its weight, if there is one for all.
    pub fn shared_weight(&self) -> Option<f32> {
        matches!(self.weight, Resolved::Shared(_)).then(|| self.weight.f32(0))
    }

    fn busiest(&self) -> Option<f64> {
        self.rate.as_ref().map(|rate| rate.range(RATE.ty).1.max(0.0) * self.seconds)
    }

    /// The words of all its tables.
    pub fn words(&self) -> f64 {
        f64::from(self.room.words) * if self.room.each { f64::from(self.size) } else { 1.0 }
    }

    /// The most that it adds in a step, and the mean magnitude of its weights.
    pub fn load(&self) -> (Load, f64) {
        let events = self.busiest().map_or(1, |mean| likely_counts(mean).1);
        let (min, max) = self.weight.range(FIXED_WEIGHT.ty);
        let distinct = if self.shared_weight().is_some() { self.size.min(1) } else { self.size };
        let total: f64 = (0..distinct as usize).map(|i| f64::from(self.weight.f32(i).abs())).sum();
        (Load::of(events.into(), min, max), total / f64::from(distinct.max(1)))
    }

    /// Fills its `tables` in one partition.
    pub fn fill(&self, placed: &Placed, partition: usize, tables: &mut [u32]) {
        let (sum, Room { words, each }) = (placed.sums()[self.output], self.room);
        let action = if sum.is_wide() { ADD_WIDE } else { ADD };
        for (index, seat) in placed.neurons_in(partition).take(if each { usize::MAX } else { 1 }) {
            let (index, number) = (index as usize, seat.tile * placed.shape.extent.fill + seat.lane);
            let mean = |rate: &Resolved| f64::from_bits(rate.bits(index)) * self.seconds;
            let (least, thresholds) = self.rate.as_ref().map_or((1, Vec::new()), |rate| poisson(mean(rate)));
            let table = &mut tables[(number * self.room.step()) as usize..][..words as usize];
            Odds { payload: payload(action, self.weight.f32(index), 1.0 / sum.unit.abs()), least }
                .write(table, 0);
            table[4..].fill(u32::MAX);
            table[4..words as usize - 1]
                .iter_mut()
                .zip(thresholds)
                .for_each(|(word, threshold)| *word = threshold);
        }
    }
}

pub(super) fn write_drives(plan: &mut Plan, image: &mut Image, drives: &[Background]) {
    let mut feeds = vec![Vec::new(); image.hot.len()];
    for drive in drives {
        let (placed, room) = (&plan.populations[drive.target], drive.room);
        let (extent, sum, odds_step) = (placed.shape.extent, placed.sums()[drive.output], room.step());
        let tables = &mut plan.drives.push_mut(PlacedDrive { room, tables: vec![0..0; feeds.len()] }).tables;
        for (partition, hot) in image.hot.iter_mut().enumerate() {
            let (index, tiles) = placed.tiles_in(partition);
            if tiles == 0 {
                continue;
            }
            let odds =
                hot.grow((room.words as usize).max((tiles * extent.fill) as usize * odds_step as usize));
            tables[partition] = odds..hot.grow(0);
            drive.fill(placed, partition, &mut hot[odds as usize..]);
            let quad_shift = extent.fill.div_ceil(QUAD).ilog2();
            let per_warp = TILE >> quad_shift;
            feeds[partition].extend((0..tiles).step_by(per_warp as usize).map(|tile| Feed {
                extent,
                cell: placed.first_cell[partition] + tile * extent.cell_step + sum.row,
                index: index + tile * extent.index_step,
                quads: per_warp.min(tiles - tile) << quad_shift,
                quad_shift,
                key: drive.key,
                odds: odds + tile * extent.fill * odds_step,
                odds_step,
                wide: sum.is_wide(),
            }));
        }
    }
    for ((hot, header), feeds) in image.hot.iter_mut().zip(&mut plan.headers).zip(feeds) {
        header.feeds = hot.table(&feeds);
    }
}
