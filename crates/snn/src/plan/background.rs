//! Planning drives and handlers.

use quadriga_snn_kernels::drive::{Feed, Odds, QUAD, THRESHOLDS};
use quadriga_snn_kernels::handler::Contest;
use quadriga_snn_kernels::impact::{ADD, ADD_WIDE, POST, payload, place};
use quadriga_snn_kernels::memory::TILE;

use super::entries::Entries;
use super::precision::Load;
use super::{Arena, Image, Plan};
use crate::network::fields::{FIXED_WEIGHT, RATE};
use crate::network::resolve::Resolved;
use crate::{HandlerKind, Network, Result};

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
}

/// Where a handler's cells are.
pub struct PlacedHandler {
    pub partition: u32,
    pub cell: u32,
    pub size: u32,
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
        let (mut all, mut numbers) = (Vec::new(), vec![0; network.populations.len()]);
        for drive in &network.drives {
            let target = network.population_index(&drive.target)?;
            numbers[target] += 1;
            let number = numbers[target];
            let (place, size) =
                (format!("drive {number} of {:?}", drive.target), network.populations[target].size);
            let draw = |field, values| network.draw(&place, field, Some(values), size as usize);
            all.push(Self {
                target,
                output: drive.output_type.into(),
                size,
                key: network.key(&place, "events"),
                weight: draw(&FIXED_WEIGHT, &drive.weight)?,
                rate: drive.rate.as_ref().map(|rate| draw(&RATE, rate)).transpose()?,
                seconds: network.dt / 1000.0,
                place,
            });
        }
        Ok(all)
    }

    /// Whether all its neurons have one table.
    pub fn is_shared(&self) -> bool {
        self.rate.iter().chain([&self.weight]).all(|values| matches!(values, Resolved::Shared(_)))
    }

    /// Its weight, if there is one for all.
    pub fn shared_weight(&self) -> Option<f32> {
        matches!(self.weight, Resolved::Shared(_)).then(|| self.weight.f32(0))
    }

    fn busiest(&self) -> Option<f64> {
        self.rate.as_ref().map(|rate| rate.range(RATE.ty).1.max(0.0) * self.seconds)
    }

    /// The words of a neuron's table.
    fn table_words(&self) -> u32 {
        // One to spare, since rounding may give a lower rate a longer table.
        4 + self.busiest().map_or(1, |mean| poisson(mean).1.len() as u32 + 1).next_multiple_of(THRESHOLDS)
    }

    /// The words of all its tables.
    pub fn words(&self) -> f64 {
        f64::from(self.table_words()) * if self.is_shared() { 1.0 } else { f64::from(self.size) }
    }

    /// The most that it adds in a step, and the mean magnitude of its weights.
    pub fn load(&self) -> (Load, f64) {
        let events = self.busiest().map_or(1, |mean| likely_counts(mean).1);
        let (min, max) = self.weight.range(FIXED_WEIGHT.ty);
        let total: f64 = (0..self.size as usize).map(|i| f64::from(self.weight.f32(i).abs())).sum();
        (Load::of(events.into(), min, max), total / f64::from(self.size.max(1)))
    }

    /// Fills the table of neuron `index`.
    fn table(&self, hot: &mut Arena, (at, words): (u32, u32), index: usize, payload: impl Fn(f32) -> u32) {
        let mean = |rate: &Resolved| f64::from_bits(rate.bits(index)) * self.seconds;
        let (least, thresholds) = self.rate.as_ref().map_or((1, Vec::new()), |rate| poisson(mean(rate)));
        hot.put(at, &Odds { payload: payload(self.weight.f32(index)), least });
        let room = &mut hot[at as usize..][4..words as usize];
        room.fill(u32::MAX);
        room.iter_mut()
            .take(words as usize - 5)
            .zip(thresholds)
            .for_each(|(word, threshold)| *word = threshold);
    }
}

pub(super) fn write_drives(plan: &mut Plan, image: &mut Image, drives: &[Background]) {
    let mut feeds = vec![Vec::new(); image.hot.len()];
    for drive in drives {
        let (placed, words) = (&plan.populations[drive.target], drive.table_words());
        let (extent, sum) = (placed.shape.extent, placed.sums()[drive.output]);
        let action = if sum.is_wide() { ADD_WIDE } else { ADD };
        let payload = |weight| payload(action, weight, 1.0 / sum.unit.abs());
        for (partition, hot) in image.hot.iter_mut().enumerate() {
            let (index, tiles) = placed.tiles_in(partition);
            if tiles == 0 {
                continue;
            }
            let odds_step = if drive.is_shared() { 0 } else { words };
            let odds = hot.grow((words as usize).max((tiles * extent.fill) as usize * odds_step as usize));
            for (index, seat) in
                placed.neurons_in(partition).take(if odds_step == 0 { 1 } else { usize::MAX })
            {
                let at = odds + (seat.tile * extent.fill + seat.lane) * odds_step;
                drive.table(hot, (at, words), index as usize, payload);
            }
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

/// Handlers go to the partitions from the last down, which have the fewest tiles.
pub(super) fn place_handlers(network: &Network, plan: &Plan) -> Vec<PlacedHandler> {
    let partitions = (0..plan.layout.partitions).rev().cycle();
    let sizes = network.handlers.iter().map(|handler| plan.sources.of(&handler.name).len() as u32);
    sizes.zip(partitions).map(|(size, partition)| PlacedHandler { partition, cell: 0, size }).collect()
}

pub(super) fn write_handlers(network: &Network, plan: &mut Plan, image: &mut Image, entries: &mut Entries) {
    /// The indices of a union that one warp passes on.
    const UNION_SPAN: usize = 256;
    let mut contests = vec![Vec::new(); image.hot.len()];
    for (handler, &PlacedHandler { partition, cell, size }) in network.handlers.iter().zip(&plan.handlers) {
        for (index, source) in handler.sources.iter().flat_map(|name| (0..).zip(plan.sources.of(name))) {
            entries.count(source, partition, place(&plan.layout, POST, cell + index, 1));
        }
        let (k, inner) = match &handler.kind {
            HandlerKind::KWta { k } => (*k, Vec::new()),
            HandlerKind::KWtaPerGroup { k, borders } | HandlerKind::GroupWta { k, borders } => {
                (*k, borders.clone())
            }
            HandlerKind::Union => (u32::MAX, (0..size).step_by(UNION_SPAN).collect()),
        };
        let mut borders: Vec<u32> =
            [0].into_iter().chain(inner).chain([size]).map(|at| at.min(size)).collect();
        borders.dedup();
        let (source, key) = (plan.sources.of(&handler.name).start, network.key(&handler.name, "winners"));
        let whole = Contest { from: 0, to: size, cell, source, k, groups: 0, key, borders: 0 };
        let contests = &mut contests[partition as usize];
        if let HandlerKind::GroupWta { .. } = handler.kind {
            let groups = borders.len() as u32 - 1;
            borders.resize(2 * borders.len(), 0);
            contests.push(Contest {
                groups,
                borders: image.cold[partition as usize].extend(&borders),
                ..whole
            });
        } else {
            contests.extend(borders.windows(2).map(|pair| Contest { from: pair[0], to: pair[1], ..whole }));
        }
    }
    for ((hot, header), contests) in image.hot.iter_mut().zip(&mut plan.headers).zip(contests) {
        header.contests = hot.table(&contests);
    }
}
