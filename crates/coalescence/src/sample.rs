//! Who is sampled.

use quadriga_coalescence_kernels::census::Span;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::error::Range;
use crate::landscape::{Landscape, Layout};
use crate::{Error, Raster, Region, Result, Slot};

/// The most individuals in a sample.
pub const MOST_INDIVIDUALS: u64 = 1 << 31;
/// The most cells of a sampled region on noise, each of which has to be looked at.
const MOST_NOISE_CELLS: u128 = 1 << 34;

/// Who is sampled.
#[derive(Clone, Debug)]
pub enum Sampling {
    /// A share of the individuals, the same ones for every seed.
    Habitat {
        /// The share, in (0, 1].
        fraction: f64,
        /// Only cells where this is above 0 count. It has the size of the map, or of the sampled rectangle.
        mask: Option<Raster>,
    },
    /// These lineages, such as those left by a pause.
    List(Vec<Lineage>),
}

impl Sampling {
    /// Everybody.
    pub const ALL: Self = Self::Habitat { fraction: 1.0, mask: None };

    /// Fails if it is plain that the sample will be refused: counting habitat on noise takes a look at every cell.
    pub(crate) fn check_on_noise(&self, region: Region, coverage: f64) -> Result<()> {
        let (Self::Habitat { fraction, mask }, (_, width, height)) = (self, region.bounds()) else {
            return Ok(());
        };
        if u128::from(width) * u128::from(height) > MOST_NOISE_CELLS {
            return Err(Error::invalid(
                "scenario.sample",
                "on noise, a sampled region has at most 2^34 cells",
            ));
        }
        let share = Range::Unit.check("scenario.coverage", coverage)?
            * Range::Unit.check("sample.percentage", *fraction)?;
        match mask {
            _ if share == 0.0 => Err(nobody()),
            None => check_size(0.7 * width as f64 * height as f64 * share),
            Some(_) => Ok(()),
        }
    }
}

/// A lineage that has not ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lineage {
    /// The number of the slot where it started.
    #[serde(rename = "ref", alias = "global_reference")]
    pub reference: u64,
    /// When it was last seen.
    #[serde(alias = "last_event_time")]
    pub time: f64,
    /// Where.
    #[serde(rename = "loc", alias = "indexed_location")]
    pub slot: Slot,
}

/// The sampled individuals, in the order of their references.
#[derive(Clone, Default)]
pub(crate) struct Sample {
    pub spans: Vec<Span>,
    pub len: u64,
    /// The reference and the time of each individual, if they were listed.
    pub listed: Vec<(u64, f64)>,
}

/// Consecutive places: the first, and how many.
type Run = (u64, u64);

impl Sample {
    pub fn new(landscape: &Landscape, sampling: &Sampling) -> Result<Self> {
        let sample = match sampling {
            Sampling::Habitat { fraction, mask } => {
                Self::draw(landscape, Range::Unit.check("sample.percentage", *fraction)?, mask.as_ref())?
            }
            Sampling::List(lineages) => Self::list(landscape, lineages.clone())?,
        };
        if sample.len == 0 { Err(nobody()) } else { Ok(sample) }
    }

    fn list(landscape: &Landscape, mut lineages: Vec<Lineage>) -> Result<Self> {
        const KEY: &str = "sample.origin";
        lineages.sort_by_key(|lineage| lineage.reference);
        if let Some(pair) = lineages.windows(2).find(|pair| pair[0].reference == pair[1].reference) {
            return Err(Error::invalid(KEY, format!("lineage {} is listed twice", pair[0].reference)));
        }
        let mut sample = Self::default();
        for Lineage { reference, time, slot } in lineages {
            let outside = || {
                Error::invalid(
                    KEY,
                    format!("lineage {reference}: cell ({}, {}) has no slot {}", slot.x, slot.y, slot.i),
                )
            };
            sample.push((landscape.place(slot).ok_or_else(outside)?, 1));
            sample.listed.push((
                reference,
                Range::NonNegative.check(&format!("{KEY}: time of lineage {reference}"), time)?,
            ));
        }
        Ok(sample)
    }

    fn draw(landscape: &Landscape, fraction: f64, mask: Option<&Raster>) -> Result<Self> {
        let mut runs = match (&landscape.layout, mask) {
            // A thin sample of a vast rectangle has fewer individuals than the rectangle has rows.
            (
                &Layout::Torus { region: Region::Rectangle { origin, width, height }, coverage: None },
                None,
            ) => {
                let slots = u128::from(width) * u128::from(height);
                check_size(slots as f64 * fraction)?;
                let place = |index: u128| {
                    let (dx, dy) = ((index % u128::from(width)) as u32, (index / u128::from(width)) as u32);
                    (u64::from(origin.y.wrapping_add(dy)) << 32 | u64::from(origin.x.wrapping_add(dx)), 1)
                };
                if fraction == 1.0 {
                    candidates(landscape, None)?
                } else {
                    picks(fraction, slots).map(place).collect()
                }
            }
            _ => {
                let runs = candidates(landscape, mask)?;
                let slots = runs.iter().map(|run| u128::from(run.1)).sum();
                check_size(slots as f64 * fraction)?;
                if fraction == 1.0 { runs } else { thin(&runs, picks(fraction, slots)) }
            }
        };
        runs.par_sort();
        Ok(runs.into_iter().collect())
    }

    fn push(&mut self, (place, len): Run) {
        if len > 0
            && self
                .spans
                .last()
                .is_none_or(|last| last.place.checked_add(self.len - last.first) != Some(place))
        {
            self.spans.push(Span { first: self.len, place });
        }
        self.len += len;
    }

    /// When the last of the listed lineages was seen, or else 0.
    pub fn latest_time(&self) -> f64 {
        self.listed.iter().map(|listed| listed.1).fold(0.0, f64::max)
    }

    pub fn place(&self, id: u32) -> u64 {
        let span = self.spans[self.spans.partition_point(|span| span.first <= id.into()) - 1];
        span.place + (u64::from(id) - span.first)
    }

    /// The places of the individuals from `first` on.
    pub fn places(&self, first: u64) -> impl Iterator<Item = u64> {
        let mut span = self.spans.partition_point(|span| span.first <= first).saturating_sub(1);
        (first..self.len).map(move |id| {
            span += usize::from(self.spans.get(span + 1).is_some_and(|next| next.first == id));
            self.spans[span].place + (id - self.spans[span].first)
        })
    }

    /// The individuals whose ids pass a test.
    pub fn filtered(&self, keep: impl Fn(u64) -> bool) -> Self {
        let mut part: Self =
            (0..).zip(self.places(0)).filter(|&(id, _)| keep(id)).map(|(_, place)| (place, 1)).collect();
        part.listed =
            (0..).zip(&self.listed).filter(|&(id, _)| keep(id)).map(|(_, &listed)| listed).collect();
        part
    }
}

impl FromIterator<Run> for Sample {
    fn from_iter<I: IntoIterator<Item = Run>>(runs: I) -> Self {
        let mut sample = Self::default();
        runs.into_iter().for_each(|run| sample.push(run));
        sample
    }
}

fn nobody() -> Error {
    Error::invalid("sample", "nobody is in it")
}

fn check_size(individuals: f64) -> Result<()> {
    if individuals > MOST_INDIVIDUALS as f64 {
        let reason = format!(
            "{individuals:.0} individuals would need {:.0} GB of memory, and the limit is 2^31 individuals; lower percentage",
            individuals * 128e-9
        );
        return Err(Error::invalid("sample", reason));
    }
    crate::memory::require_host(individuals as u64, 48)
}

/// The indices that a quasi-random sequence with geometric gaps picks among `slots`.
pub(crate) fn picks(fraction: f64, slots: u128) -> impl Iterator<Item = u128> {
    // The plain logarithm is what rustcoalescence takes; it is zero for the thinnest samples.
    let scale = if fraction < 1e-15 { -fraction } else { libm::log(1.0 - fraction) }.recip();
    let (mut quasi, mut next) = (0.5f64, 0u128);
    std::iter::from_fn(move || {
        quasi = (quasi + 0.618_033_988_749_894_9).fract();
        let pick = next.saturating_add((libm::log(quasi) * scale) as u128);
        next = pick.saturating_add(1);
        (pick < slots).then_some(pick)
    })
}

fn thin(runs: &[Run], picks: impl Iterator<Item = u128>) -> Vec<Run> {
    let (mut run, mut before) = (0, 0);
    let place = |pick| {
        while pick >= before + u128::from(runs[run].1) {
            (run, before) = (run + 1, before + u128::from(runs[run].1));
        }
        (runs[run].0 + (pick - before) as u64, 1)
    };
    picks.map(place).collect()
}

/// Every slot that may be sampled, in the order in which they are counted.
fn candidates(landscape: &Landscape, mask: Option<&Raster>) -> Result<Vec<Run>> {
    let grid = &landscape.world.grid;
    let cells = |size: (u64, u64), run: &dyn Fn(u64) -> Run| {
        mask.map(|mask| mask.check_fits("sample.mask", size, "landscape")).transpose()?;
        mask.map(|mask| mask.check_lies_on("sample.mask", landscape.transform)).transpose()?;
        Ok((0..size.0 * size.1)
            .filter(|&cell| is_sampled(mask, cell))
            .map(run)
            .filter(|run| run.1 > 0)
            .collect())
    };
    match (&landscape.layout, landscape.sampled_pool()) {
        (_, Some((pool, _))) if mask.is_none() => Ok(vec![(0, pool.slots())]),
        (_, Some((pool, area))) => cells(area, &|cell| (cell * pool.deme, pool.deme)),
        (&Layout::Map { width, height }, _) => cells((width.into(), height.into()), &|cell| {
            (cell << 32, landscape.cells[cell as usize].deme.into())
        }),
        (&Layout::Torus { region, coverage }, _) => {
            torus_candidates(landscape, region, coverage.is_some(), mask)
        }
        _ => cells((grid.width.into(), grid.height.into()), &|cell| {
            (
                grid.pack(cell as u32 % grid.width, cell as u32 / grid.width, 0),
                landscape.words[cell as usize].into(),
            )
        }),
    }
}

fn is_sampled(mask: Option<&Raster>, cell: u64) -> bool {
    mask.is_none_or(|mask| mask.get(cell as usize).is_some_and(|value| value > 0.0))
}

fn torus_candidates(
    landscape: &Landscape,
    region: Region,
    has_noise: bool,
    mask: Option<&Raster>,
) -> Result<Vec<Run>> {
    let (origin, width, height) = region.bounds();
    mask.map(|mask| mask.check_fits("sample.mask", (width, height), "sampled region")).transpose()?;
    let row = |dy: u64| {
        let columns = match region {
            Region::Circle { radius, .. } => {
                let radius = u64::from(radius);
                let half = (radius.pow(2) - dy.abs_diff(radius).pow(2)).isqrt();
                radius - half..radius + half + 1
            }
            Region::Rectangle { .. } => 0..width,
        };
        let y = origin.y.wrapping_add(dy as u32);
        let place = |dx: u64| u64::from(y) << 32 | u64::from(origin.x.wrapping_add(dx as u32));
        if !has_noise && mask.is_none() {
            let first = place(columns.start);
            let unwrapped = (columns.end - columns.start).min((1 << 32) - (first & 0xffff_ffff));
            return vec![(first, unwrapped), (first >> 32 << 32, columns.end - columns.start - unwrapped)];
        }
        let mut runs: Vec<Run> = vec![];
        for place in columns.filter(|&dx| is_sampled(mask, dy * width + dx)).map(place) {
            match runs.last_mut() {
                _ if has_noise && !landscape.world.noise.is_habitat(landscape, place as u32, y) => {}
                Some(last) if last.0.checked_add(last.1) == Some(place) => last.1 += 1,
                _ => runs.push((place, 1)),
            }
        }
        runs
    };
    Ok((0..height).into_par_iter().flat_map_iter(row).filter(|run| run.1 > 0).collect())
}

impl Region {
    /// The first cell, the columns and the rows of the rectangle around it.
    pub fn bounds(self) -> (crate::Location, u64, u64) {
        match self {
            Self::Circle { centre, radius } => {
                let corner = crate::Location {
                    x: centre.x.wrapping_sub(radius.into()),
                    y: centre.y.wrapping_sub(radius.into()),
                };
                (corner, 2 * u64::from(radius) + 1, 2 * u64::from(radius) + 1)
            }
            Self::Rectangle { origin, width, height } => (origin, width, height),
        }
    }
}
