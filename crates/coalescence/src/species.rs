//! Who is of which species, in a form that outlives a run and can be joined with others.

use std::collections::HashMap;

use quadriga_coalescence_kernels::independent::mix;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Event, Model, Outcome, Result, Sink, Slot};

/// Where a species comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Founder {
    /// A speciation.
    Speciation {
        /// Where it happened; with `Auto`, where the first individual of the species was sampled.
        slot: Slot,
        /// The bits of its time.
        time: u64,
    },
    /// A lineage that has not ended, by its reference.
    Pending(u64),
}

impl Founder {
    /// An opaque name, which differs between any two founders.
    pub fn id(&self) -> [u8; 24] {
        let mut words = match *self {
            Self::Speciation { slot, time } => {
                [u64::from(slot.y) << 32 | u64::from(slot.x), u64::from(slot.i) + 1, time]
            }
            Self::Pending(reference) => [reference, 0, 0],
        };
        for round in 0..6 {
            words[round % 3] ^= mix(words[(round + 2) % 3].wrapping_add(round as u64 + 1));
        }
        bytemuck::cast(words.map(u64::to_le_bytes))
    }
}

/// Individuals in the order of their references, with their species.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SpeciesTable {
    rows: Vec<(u64, Slot, u32)>,
    founders: Vec<Founder>,
}

impl SpeciesTable {
    /// The table of an outcome of `model`, if it kept its genealogy.
    pub fn new(model: &Model, outcome: &Outcome) -> Option<Self> {
        let genealogy =
            outcome.genealogy.as_ref().filter(|_| outcome.species.len() as u64 == model.individuals())?;
        let founder = |(id, time, place): (u32, Option<f64>, Option<u64>)| match time {
            Some(time) => Founder::Speciation {
                slot: model.landscape.slot(place.unwrap_or_else(|| model.sample.place(id))),
                time: time.to_bits(),
            },
            None => Founder::Pending(model.reference(id)),
        };
        let rows = model
            .references()
            .zip(model.slots())
            .zip(&outcome.species)
            .map(|((reference, slot), &species)| (reference, slot, species));
        Some(Self { rows: rows.collect(), founders: genealogy.founders().map(founder).collect() })
    }

    /// Joins parts of one run of `Independent`, in which a speciation is the same whoever reaches it.
    pub fn merge(parts: impl IntoIterator<Item = Self>) -> Self {
        let (mut all, mut numbers, mut has_everybody) = (Self::default(), HashMap::new(), true);
        for part in parts {
            has_everybody &= part.rows.is_empty() == part.founders.is_empty();
            let number = |&founder: &Founder| {
                *numbers.entry(founder).or_insert_with(|| {
                    all.founders.push(founder);
                    all.founders.len() as u32 - 1
                })
            };
            let numbers: Vec<_> = part.founders.iter().map(number).collect();
            all.rows.extend(
                part.rows
                    .into_iter()
                    .map(|(reference, slot, species)| (reference, slot, numbers[species as usize])),
            );
        }
        if !has_everybody {
            all.forget_individuals();
        }
        all.in_order()
    }

    /// Sorts the individuals, and numbers the species in the order of their first ones.
    fn in_order(mut self) -> Self {
        if self.rows.is_empty() {
            return self;
        }
        self.rows.par_sort_by_key(|row| row.0);
        let (mut numbers, unordered) = (vec![None; self.founders.len()], std::mem::take(&mut self.founders));
        for (_, _, species) in &mut self.rows {
            *species = *numbers[*species as usize].get_or_insert_with(|| {
                self.founders.push(unordered[*species as usize]);
                self.founders.len() as u32 - 1
            });
        }
        self
    }

    /// The reference, the slot and the species of each individual.
    pub fn individuals(&self) -> &[(u64, Slot, u32)] {
        &self.rows
    }

    /// The founder of each species.
    pub fn founders(&self) -> &[Founder] {
        &self.founders
    }

    /// The species that have had their speciation.
    pub fn richness(&self) -> u64 {
        self.founders.iter().filter(|founder| matches!(founder, Founder::Speciation { .. })).count() as u64
    }

    /// The time of the last speciation.
    pub fn last_time(&self) -> f64 {
        let time = |founder: &Founder| if let Founder::Speciation { time, .. } = *founder { time } else { 0 };
        f64::from_bits(self.founders.iter().map(time).max().unwrap_or(0))
    }

    /// Forgets the individuals, for when only richness is wanted.
    pub(crate) fn forget_individuals(&mut self) {
        self.rows = vec![];
    }

    /// Gives each lineage that has not ended the reference that another part knows it by.
    pub(crate) fn with_pending(mut self, known_as: impl Fn(u64) -> u64) -> Self {
        for founder in &mut self.founders {
            if let Founder::Pending(reference) = founder {
                *reference = known_as(*reference);
            }
        }
        self
    }

    pub(crate) fn is_sound(&self) -> bool {
        self.rows.iter().all(|row| (row.2 as usize) < self.founders.len())
    }
}

/// Puts a table together from events.
#[derive(Default)]
pub(crate) struct TableBuilder {
    numbers: HashMap<u64, u32>,
    /// The species of a row is the individual that it merged into, until the end.
    rows: Vec<(u64, Slot, u32)>,
    speciations: Vec<(u32, Founder)>,
}

impl TableBuilder {
    fn number(&mut self, event: &Event) -> u32 {
        *self.numbers.entry(event.reference).or_insert_with(|| {
            self.rows.push((event.reference, event.origin, self.rows.len() as u32));
            self.rows.len() as u32 - 1
        })
    }

    fn root(&mut self, mut at: u32) -> u32 {
        while self.rows[at as usize].2 != at {
            let grandparent = self.rows[self.rows[at as usize].2 as usize].2;
            (self.rows[at as usize].2, at) = (grandparent, grandparent);
        }
        at
    }

    pub fn finish(mut self) -> SpeciesTable {
        let mut founders: Vec<_> = self.rows.iter().map(|row| Founder::Pending(row.0)).collect();
        for (at, founder) in std::mem::take(&mut self.speciations) {
            founders[self.root(at) as usize] = founder;
        }
        for at in 0..self.rows.len() {
            self.rows[at].2 = self.root(at as u32);
        }
        SpeciesTable { rows: self.rows, founders }.in_order()
    }
}

impl Sink for TableBuilder {
    fn event(&mut self, event: &Event) -> Result<()> {
        let at = self.number(event);
        self.speciations.extend(
            event
                .target
                .is_none()
                .then_some((at, Founder::Speciation { slot: event.origin, time: event.time.to_bits() })),
        );
        Ok(())
    }

    fn coalescence(&mut self, event: &Event, parent: u64) -> Result<()> {
        // In a log of rustcoalescence's other algorithms, the parent may not have had an event yet: it is then still at home.
        let parent =
            self.number(&Event { reference: parent, origin: event.target.unwrap_or(event.origin), ..*event });
        let child = self.number(event);
        let mut roots = [self.root(child), self.root(parent)];
        roots.sort_by_key(|&root| self.rows[root as usize].0);
        self.rows[roots[1] as usize].2 = roots[0];
        Ok(())
    }
}
