//! A landscape with its sample.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::landscape::{Landscape, Layout};
use crate::sample::Sample;
use crate::stored::{Bytes, checksum};
use crate::{Error, Location, Result, Sampling, Scenario, Slot, Transform};

/// A checked landscape and its sample, ready for any number of runs. Clones are cheap.
///
/// Individuals are numbered in the order of their references: by row, column and index in the cell.
#[derive(Clone)]
pub struct Model {
    pub(crate) landscape: Arc<Landscape>,
    pub(crate) sample: Arc<Sample>,
}

/// One of several parts of a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Partition {
    /// Which part, from 0.
    pub rank: u32,
    /// How many there are.
    pub size: u32,
}

/// How a sample is cut into parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cut {
    /// Every n-th individual.
    Individuals,
    /// Bands of neighbouring individuals, which coalesce sooner and so repeat less of each other's work.
    Landscape,
}

/// The rectangle of cells that holds a sample.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    /// Its first cell.
    pub origin: Location,
    /// Columns.
    pub width: u64,
    /// Rows.
    pub height: u64,
    /// Where it lies on a map, if the raster says.
    pub transform: Option<Transform>,
}

impl Model {
    /// Checks a scenario and draws its sample.
    pub fn new(scenario: Scenario, sampling: &Sampling) -> Result<Self> {
        if let Scenario::WrappingNoise { noise, sample, .. } = &scenario {
            sampling.check_on_noise(*sample, noise.coverage)?;
        }
        let landscape = Landscape::new(scenario)?;
        let sample = Sample::new(&landscape, sampling)?;
        Ok(Self { landscape: landscape.into(), sample: sample.into() })
    }

    /// The same landscape with another sample.
    pub fn resampled(&self, sampling: &Sampling) -> Result<Self> {
        if let Layout::Torus { region, coverage: Some(coverage) } = self.landscape.layout {
            sampling.check_on_noise(region, coverage)?;
        }
        Ok(Self { landscape: self.landscape.clone(), sample: Sample::new(&self.landscape, sampling)?.into() })
    }

    /// The same landscape with a part of the sample, which may be empty.
    pub fn part(&self, Partition { rank, size }: Partition, cut: Cut) -> Result<Self> {
        if rank >= size {
            return Err(Error::invalid("partition", format!("rank {rank} is not below the size {size}")));
        }
        let (rank, size, len) = (u64::from(rank), u64::from(size), self.sample.len);
        let sample = self
            .sample
            .filtered(|id| rank == if cut == Cut::Individuals { id % size } else { id * size / len });
        Ok(Self { landscape: self.landscape.clone(), sample: sample.into() })
    }

    /// Individuals in the sample.
    pub fn individuals(&self) -> u64 {
        self.sample.len
    }

    /// The slot of each individual.
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        self.sample.places(0).map(|place| self.landscape.slot(place))
    }

    /// The reference of each individual.
    pub fn references(&self) -> impl Iterator<Item = u64> {
        let listed = |id: usize| self.sample.listed.get(id).map(|listed| listed.0);
        self.sample
            .places(0)
            .enumerate()
            .map(move |(id, place)| listed(id).unwrap_or_else(|| self.landscape.reference(place)))
    }

    /// The reference of an individual: the number of its slot, or what it was listed with.
    ///
    /// # Panics
    ///
    /// If the sample has no such individual.
    pub fn reference(&self, individual: u32) -> u64 {
        assert!(u64::from(individual) < self.sample.len, "no individual {individual}");
        match self.sample.listed.get(individual as usize) {
            Some(&(reference, _)) => reference,
            None => self.landscape.reference(self.sample.place(individual)),
        }
    }

    /// The map, or the rectangle around the sampled region.
    pub fn frame(&self) -> Frame {
        let landscape = &self.landscape;
        let corner = Location { x: 0, y: 0 };
        let (origin, width, height) = match (&landscape.layout, landscape.sampled_pool()) {
            (_, Some((_, (width, height)))) => (corner, width, height),
            (Layout::Torus { region, .. }, _) => region.bounds(),
            (&Layout::Map { width, height }, _) => (corner, width.into(), height.into()),
            _ => (corner, landscape.world.grid.width.into(), landscape.world.grid.height.into()),
        };
        Frame { origin, width, height, transform: landscape.transform }
    }

    /// A checksum of the landscape and the sample, which later versions keep as it is.
    pub fn fingerprint(&self) -> u32 {
        let Sample { spans, len, listed } = &*self.sample;
        checksum(&(self.landscape.fingerprint(), Bytes::of(spans), len, listed))
    }
}

impl std::fmt::Debug for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Model")
            .field("individuals", &self.individuals())
            .field("frame", &self.frame())
            .finish()
    }
}
