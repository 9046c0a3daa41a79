//! Patterns of diversity in a result.

use rayon::prelude::*;
use serde::Serialize;

use crate::{Error, Frame, Result, Slot};

/// Who lives where. Cells are counted from the corner of the [`Frame`].
#[derive(Clone, Debug)]
pub struct Community {
    frame: Frame,
    /// Each species in each cell, by row, column and species.
    stands: Vec<Stand>,
    abundances: Vec<u64>,
}

#[derive(Clone, Copy, Debug)]
struct Stand {
    y: u32,
    x: u32,
    species: u32,
    count: u32,
}

/// A rectangle of cells, counted from the corner of the [`Frame`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Fragment {
    /// Its first column.
    pub x: u64,
    /// Its first row.
    pub y: u64,
    /// Columns.
    pub width: u64,
    /// Rows.
    pub height: u64,
}

/// Whittaker's partition of richness over fragments.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Diversity {
    /// The species in each fragment.
    pub richness: Vec<u64>,
    /// The mean of those.
    pub alpha: f64,
    /// `gamma / alpha`.
    pub beta: f64,
    /// The species in all fragments together.
    pub gamma: u64,
}

/// A point of the species-area curve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct AreaPoint {
    /// Cells with sampled individuals.
    pub cells: u64,
    /// Those individuals.
    pub individuals: u64,
    /// Their species.
    pub richness: u64,
}

/// A point of the distance-decay curve.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct DecayPoint {
    /// Cells apart, along a row or a column.
    pub distance: u64,
    /// Pairs of individuals that far apart.
    pub pairs: u64,
    /// The share of those that are of one species.
    pub similarity: f64,
}

/// 0, 1, 2, 3, 4, 6, 9 and on, by half each time, up to the first that reaches `last`.
fn scales(last: u64) -> Vec<u64> {
    std::iter::successors(Some(0), |&scale| (scale < last).then_some(scale + (scale / 2).max(1))).collect()
}

impl Community {
    /// From the slot and the species of each individual, as [`Model::slots`](crate::Model::slots) and an outcome give them.
    pub fn new(frame: Frame, slots: impl IntoIterator<Item = Slot>, species: &[u32]) -> Result<Self> {
        let relative =
            |slot: Slot| (slot.y.wrapping_sub(frame.origin.y), slot.x.wrapping_sub(frame.origin.x));
        let mut slots = slots.into_iter().map(relative);
        let mut stands: Vec<_> = species
            .iter()
            .zip(slots.by_ref())
            .map(|(&species, (y, x))| Stand { y, x, species, count: 1 })
            .collect();
        if stands.len() != species.len()
            || slots.next().is_some()
            || species.iter().any(|&label| label as usize >= species.len())
        {
            return Err(Error::invalid(
                "species",
                "each individual needs a species, numbered below the count of individuals",
            ));
        }
        let key = |stand: &Stand| (stand.y, stand.x, stand.species);
        stands.par_sort_unstable_by_key(key);
        stands.dedup_by(|later, kept| {
            kept.count += u32::from(key(later) == key(kept));
            key(later) == key(kept)
        });
        let mut abundances = vec![0; species.iter().max().map_or(0, |&last| last as usize + 1)];
        stands.iter().for_each(|stand| abundances[stand.species as usize] += u64::from(stand.count));
        Ok(Self { frame, stands, abundances })
    }

    /// The rectangle that cells are counted in.
    pub fn frame(&self) -> Frame {
        self.frame
    }

    /// The individuals of each species.
    pub fn abundances(&self) -> &[u64] {
        &self.abundances
    }

    /// Entry `k` counts the species with at least `2^k` individuals and fewer than twice that.
    pub fn octaves(&self) -> Vec<u64> {
        let mut octaves = vec![];
        for octave in self.abundances.iter().filter_map(|count| count.checked_ilog2()) {
            octaves.resize(octaves.len().max(octave as usize + 1), 0);
            octaves[octave as usize] += 1;
        }
        octaves
    }

    fn cells(&self) -> impl Iterator<Item = &[Stand]> {
        self.stands.chunk_by(|a, b| (a.y, a.x) == (b.y, b.x))
    }

    /// Richness in nested squares about the middle of the frame, the last of which holds everybody.
    pub fn species_area(&self) -> Vec<AreaPoint> {
        let ring = |stand: &Stand| {
            u64::from(stand.x)
                .abs_diff(self.frame.width / 2)
                .max(u64::from(stand.y).abs_diff(self.frame.height / 2))
        };
        let radii = scales(self.stands.iter().map(ring).max().unwrap_or(0));
        let mut points = vec![AreaPoint { cells: 0, individuals: 0, richness: 0 }; radii.len()];
        let mut innermost = vec![usize::MAX; self.abundances.len()];
        for cell in self.cells() {
            let square = radii.partition_point(|&radius| radius < ring(&cell[0]));
            points[square].cells += 1;
            for stand in cell {
                points[square].individuals += u64::from(stand.count);
                innermost[stand.species as usize] = innermost[stand.species as usize].min(square);
            }
        }
        innermost
            .into_iter()
            .filter(|&square| square != usize::MAX)
            .for_each(|square| points[square].richness += 1);
        points.retain(|point| point.cells > 0);
        for at in 1..points.len() {
            let (inner, point) = (points[at - 1], &mut points[at]);
            *point = AreaPoint {
                cells: inner.cells + point.cells,
                individuals: inner.individuals + point.individuals,
                richness: inner.richness + point.richness,
            };
        }
        points
    }

    /// The richness of each fragment, and alpha, beta and gamma over them. Fragments may overlap.
    pub fn diversity(&self, fragments: &[Fragment]) -> Result<Diversity> {
        let mut last_seen_in = vec![usize::MAX; self.abundances.len()];
        let mut richness = vec![0; fragments.len()];
        let from =
            |y: u64, x: u64| self.stands.partition_point(|stand| (stand.y.into(), stand.x.into()) < (y, x));
        for (number, &Fragment { x, y, width, height }) in fragments.iter().enumerate() {
            self.frame.check_holds(&fragments[number])?;
            let mut at = from(y, x);
            while let Some(row) =
                self.stands.get(at).map(|stand| u64::from(stand.y)).filter(|&row| row < y + height)
            {
                for stand in &self.stands[from(row, x)..from(row, x + width)] {
                    richness[number] += u64::from(
                        std::mem::replace(&mut last_seen_in[stand.species as usize], number) != number,
                    );
                }
                at = from(row + 1, x);
            }
        }
        let gamma = last_seen_in.iter().filter(|&&number| number != usize::MAX).count() as u64;
        let alpha = richness.iter().sum::<u64>() as f64 / fragments.len() as f64;
        Ok(Diversity { richness, alpha, beta: gamma as f64 / alpha, gamma })
    }

    /// The chance that two individuals are of one species, over all pairs at a range of distances along rows and columns.
    pub fn distance_decay(&self) -> Vec<DecayPoint> {
        let individuals = |cell: &[Stand]| cell.iter().map(|stand| u64::from(stand.count)).sum::<u64>();
        let point = |distance: u64| {
            let (mut pairs, mut alike) = (0, 0);
            for (dy, dx) in [(0, distance), (distance, 0)].into_iter().take(if distance == 0 { 1 } else { 2 })
            {
                let mut others = self.cells().peekable();
                for cell in self.cells() {
                    let target = (u64::from(cell[0].y) + dy, u64::from(cell[0].x) + dx);
                    let position = |other: &&[Stand]| (u64::from(other[0].y), u64::from(other[0].x));
                    while others.next_if(|other| position(other) < target).is_some() {}
                    let Some(other) = others.peek().filter(|other| position(other) == target) else {
                        continue;
                    };
                    let count = |species| {
                        other
                            .binary_search_by_key(&species, |stand| stand.species)
                            .map_or(0, |at| other[at].count.into())
                    };
                    pairs += individuals(cell) * individuals(other);
                    alike +=
                        cell.iter().map(|stand| u64::from(stand.count) * count(stand.species)).sum::<u64>();
                }
            }
            if distance == 0 {
                let everybody: u64 = self.abundances.iter().sum();
                (pairs, alike) = ((pairs - everybody) / 2, (alike - everybody) / 2);
            }
            (pairs > 0).then(|| DecayPoint { distance, pairs, similarity: alike as f64 / pairs as f64 })
        };
        scales(self.frame.width.max(self.frame.height)).into_par_iter().filter_map(point).collect()
    }

    /// A picture of `columns` by `rows` over the frame: the commonest species of the first sampled cell under each point.
    pub fn picture(&self, columns: usize, rows: usize) -> Vec<Option<u32>> {
        let mut picture = vec![None; columns * rows];
        let scaled =
            |at: u32, side: u64, points: usize| (u128::from(at) * points as u128 / u128::from(side)) as usize;
        for cell in self.cells() {
            let (column, row) =
                (scaled(cell[0].x, self.frame.width, columns), scaled(cell[0].y, self.frame.height, rows));
            if column < columns && row < rows && picture[row * columns + column].is_none() {
                picture[row * columns + column] =
                    cell.iter().rev().max_by_key(|stand| stand.count).map(|stand| stand.species);
            }
        }
        picture
    }
}

impl Frame {
    /// The least rectangle that holds some slots without wrapping.
    pub fn around(slots: &[Slot]) -> Self {
        let [(x, width), (y, height)] =
            [|slot: &Slot| slot.x, |slot: &Slot| slot.y].map(|axis: fn(&Slot) -> u32| {
                let first = slots.iter().map(axis).min().unwrap_or(0);
                (first, u64::from(slots.iter().map(axis).max().unwrap_or(0) - first) + 1)
            });
        Self { origin: crate::Location { x, y }, width, height, transform: None }
    }

    /// Fails unless the fragment has cells and lies within the frame.
    pub fn check_holds(&self, fragment: &Fragment) -> Result<()> {
        let Fragment { x, y, width, height } = *fragment;
        if width > 0
            && height > 0
            && x.saturating_add(width) <= self.width
            && y.saturating_add(height) <= self.height
        {
            return Ok(());
        }
        Err(Error::invalid(
            "fragment",
            format!(
                "{width} x {height} cells at ({x}, {y}) do not lie within {} x {}",
                self.width, self.height
            ),
        ))
    }
}
