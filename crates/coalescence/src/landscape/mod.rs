//! A scenario, checked and laid out for the kernels.

mod map;
mod noise;
mod raster;

use quadriga_coalescence_kernels::noise::PERMUTATION;
use quadriga_coalescence_kernels::world::{self, Cell, Link, Pool, Shape, Tables, World};

use crate::error::Range;
use crate::stored::{Bytes, checksum};
use crate::{Error, Kernel, Region, Result, Scenario, Slot, Transform, Turnover};

const SIDE: u64 = 1 << 32;

/// How slots map to places.
pub(crate) enum Layout {
    Mixed { local_area: (u64, u64), meta_area: (u64, u64) },
    Torus { region: Region, coverage: Option<f64> },
    Map { width: u32, height: u32 },
    Raster,
}

pub(crate) struct Landscape {
    pub world: World,
    pub layout: Layout,
    pub kernel: Option<Kernel>,
    pub cells: Vec<Cell>,
    pub links: Vec<Link>,
    pub words: Vec<u32>,
    /// The slots before each cell of a map or a raster, and then all of them.
    pub slots_before: Vec<u64>,
    pub transform: Option<Transform>,
}

impl Tables for &Landscape {
    #[inline(always)]
    fn cell(self, i: u32) -> Cell {
        self.cells[i as usize]
    }

    #[inline(always)]
    fn link(self, i: u64) -> Link {
        self.links[i as usize]
    }

    #[inline(always)]
    fn word(self, i: u32) -> u32 {
        self.words[i as usize]
    }
}

fn check_side(key: &str, side: u64) -> Result<u64> {
    if (1..=SIDE).contains(&side) {
        Ok(side)
    } else {
        Err(Error::invalid(key, format!("{side} is not in 1 to 2^32")))
    }
}

fn pool(prefix: &str, area: (u64, u64), deme: u32) -> Result<Pool> {
    let key = format!("scenario.{prefix}area");
    let cells = u128::from(check_side(&key, area.0)?) * u128::from(check_side(&key, area.1)?);
    if deme == 0 {
        return Err(Error::invalid(&format!("scenario.{prefix}deme"), "0 is not at least 1"));
    }
    if cells * u128::from(deme) >= 1 << 63 {
        return Err(Error::invalid(&key, "a community has fewer than 2^63 individuals"));
    }
    Ok(Pool { cells: cells as u64, deme: deme.into() })
}

impl Kernel {
    /// Its shape, and its sigma or Clark's u.
    pub(crate) fn check(self) -> Result<(Shape, f64)> {
        let check = |range: Range, key: &str, value| range.check(&format!("scenario.dispersal.{key}"), value);
        let clark = |p: f64| Shape { inverse_tail: 1.0 / p, ..Shape::default() };
        Ok(match self {
            Self::Normal { sigma } => (Shape::default(), check(Range::NonNegative, "sigma", sigma)?),
            Self::Clark2Dt { shape_u, tail_p } => (
                clark(check(Range::Positive, "tail_p", tail_p)?),
                check(Range::Positive, "shape_u", shape_u)?,
            ),
            Self::FatTail { sigma, tau } => (
                clark(check(Range::Positive, "tau", tau)? / 2.0),
                tau * check(Range::Positive, "sigma", sigma)?.powi(2),
            ),
            Self::NormUniform { sigma, m_prob, cutoff } => {
                let (uniform_chance, cutoff) =
                    (check(Range::Unit, "m_prob", m_prob)?, check(Range::NonNegative, "cutoff", cutoff)?);
                (
                    Shape { inverse_tail: 0.0, uniform_chance, cutoff },
                    check(Range::NonNegative, "sigma", sigma)?,
                )
            }
        })
    }
}

impl Landscape {
    pub fn new(scenario: Scenario) -> Result<Self> {
        match scenario {
            Scenario::NonSpatial { area, deme } => {
                let mut landscape = Self::bare(Layout::Mixed { local_area: (0, 0), meta_area: area }, None)?;
                landscape.world.meta = pool("", area, deme)?;
                Ok(landscape)
            }
            Scenario::SpatiallyImplicit { local_area, local_deme, meta_area, meta_deme, migration } => {
                let mut landscape = Self::bare(Layout::Mixed { local_area, meta_area }, None)?;
                landscape.world.local = pool("local_", local_area, local_deme)?;
                landscape.world.meta = pool("meta_", meta_area, meta_deme)?;
                landscape.world.migration = Range::PositiveUnit.check("scenario.migration", migration)?;
                if local_area.0 + meta_area.0 > SIDE && local_area.1 + meta_area.1 > SIDE {
                    return Err(Error::invalid(
                        "scenario.meta_area",
                        "it overlaps the local community on the torus of 2^32 x 2^32 cells",
                    ));
                }
                Ok(landscape)
            }
            Scenario::AlmostInfinite { sample, dispersal } => Self::torus(sample, None, dispersal),
            Scenario::WrappingNoise { noise, sample, sigma } => {
                let kernel = Kernel::Normal { sigma: Range::NonNegative.check("scenario.sigma", sigma)? };
                let mut landscape = Self::torus(
                    sample,
                    Some(Range::Unit.check("scenario.coverage", noise.coverage)?),
                    kernel,
                )?;
                noise::fill(&mut landscape, &noise, sample, sigma)?;
                Ok(landscape)
            }
            Scenario::SpatiallyExplicit { habitat, dispersal, turnover, mode } => {
                map::build(&habitat, &dispersal, &turnover, mode)
            }
            Scenario::Raster { density, deme, dispersal, edges } => {
                raster::build(&density, deme, dispersal, edges)
            }
        }
    }

    fn bare(layout: Layout, kernel: Option<Kernel>) -> Result<Self> {
        let shape = kernel.map(Kernel::check).transpose()?.unwrap_or_default().0;
        let world = World { shape, turnover: Turnover::DEFAULT, ..World::default() };
        Ok(Self {
            world,
            layout,
            kernel,
            cells: vec![],
            links: vec![],
            words: vec![],
            slots_before: vec![],
            transform: None,
        })
    }

    fn torus(region: Region, coverage: Option<f64>, kernel: Kernel) -> Result<Self> {
        if let Region::Rectangle { width, height, .. } = region {
            check_side("scenario.sample.width", width)?;
            check_side("scenario.sample.height", height)?;
        }
        Self::bare(Layout::Torus { region, coverage }, Some(kernel))
    }

    pub fn family(&self) -> u32 {
        match self.layout {
            Layout::Mixed { .. } => world::MIXED,
            Layout::Torus { coverage: None, .. } if matches!(self.kernel, Some(Kernel::Normal { .. })) => {
                world::NORMAL
            }
            Layout::Torus { coverage: None, .. } => world::PLANE,
            _ => world::TERRAIN,
        }
    }

    /// The community that is sampled, if it is well mixed, and its columns and rows.
    pub fn sampled_pool(&self) -> Option<(Pool, (u64, u64))> {
        match self.layout {
            Layout::Mixed { local_area: (0, 0), meta_area } => Some((self.world.meta, meta_area)),
            Layout::Mixed { local_area, .. } => Some((self.world.local, local_area)),
            _ => None,
        }
    }

    /// The first cell of the metacommunity.
    fn meta_origin(&self, area: (u64, u64)) -> (u64, u64) {
        if self.world.local.cells == 0 { (0, 0) } else { (SIDE - area.0, SIDE - area.1) }
    }

    pub fn slot(&self, place: u64) -> Slot {
        let (high, low) = ((place >> 32) as u32, place as u32);
        let (x, y, i) = match self.layout {
            Layout::Mixed { local_area, meta_area } => {
                let (place, deme, width, origin) = match place.checked_sub(self.world.local.slots()) {
                    None => (place, self.world.local.deme, local_area.0, (0, 0)),
                    Some(place) => (place, self.world.meta.deme, meta_area.0, self.meta_origin(meta_area)),
                };
                (
                    (origin.0 + place / deme % width) as u32,
                    (origin.1 + place / deme / width) as u32,
                    (place % deme) as u32,
                )
            }
            Layout::Torus { .. } => (low, high, 0),
            Layout::Map { width, .. } => (high % width, high / width, low),
            Layout::Raster => self.world.grid.unpack(place),
        };
        Slot { x, y, i }
    }

    /// The place of a slot, if the landscape has it.
    pub fn place(&self, Slot { x, y, i }: Slot) -> Option<u64> {
        match self.layout {
            Layout::Mixed { local_area, meta_area } => {
                let within = |origin: (u64, u64), area: (u64, u64), deme: u64| {
                    let (x, y) = (u64::from(x).checked_sub(origin.0)?, u64::from(y).checked_sub(origin.1)?);
                    (x < area.0 && y < area.1 && u64::from(i) < deme)
                        .then(|| (y * area.0 + x) * deme + u64::from(i))
                };
                let meta = || {
                    Some(
                        self.world.local.slots()
                            + within(self.meta_origin(meta_area), meta_area, self.world.meta.deme)?,
                    )
                };
                within((0, 0), local_area, self.world.local.deme).or_else(meta)
            }
            Layout::Torus { coverage, .. } => (i == 0
                && (coverage.is_none() || self.world.noise.is_habitat(self, x, y)))
            .then_some(u64::from(y) << 32 | u64::from(x)),
            Layout::Map { width, height } => {
                let cell = (x < width && y < height).then(|| y * width + x)?;
                (i < self.cells[cell as usize].deme).then_some(u64::from(cell) << 32 | u64::from(i))
            }
            Layout::Raster => {
                let grid = &self.world.grid;
                let deme = if x < grid.width && y < grid.height {
                    self.words[(y * grid.width + x) as usize]
                } else {
                    grid.outside
                };
                Some(grid.pack(x, y, i)).filter(|&place| i < deme && grid.unpack(place) == (x, y, i))
            }
        }
    }

    /// The number of a sampled slot, which is the reference of the lineage that starts there.
    pub fn reference(&self, place: u64) -> u64 {
        let width = match self.layout {
            Layout::Map { width, .. } => width,
            Layout::Raster => self.world.grid.width,
            _ => return place,
        };
        let Slot { x, y, i } = self.slot(place);
        self.slots_before[(y * width + x) as usize] + u64::from(i)
    }

    /// A checksum of all that a seed's result depends on, and of no table that only saves time.
    pub fn fingerprint(&self) -> u32 {
        let World { local, meta, migration, noise, grid, .. } = self.world;
        let (areas, words) = match self.layout {
            Layout::Mixed { local_area, meta_area } => ([local_area, meta_area], 0),
            Layout::Torus { coverage, .. } => (Default::default(), coverage.map_or(0, |_| PERMUTATION)),
            Layout::Map { width, height } => ([(width.into(), height.into()); 2], 0),
            Layout::Raster => ([(grid.width.into(), grid.height.into()); 2], grid.width * grid.height),
        };
        let noise = (noise.frequency, noise.persistence, noise.threshold, noise.octaves);
        let tables =
            [Bytes::of(&self.cells), Bytes::of(&self.links), Bytes::of(&self.words[..words as usize])];
        checksum(&(areas, [local.deme, meta.deme], migration, self.kernel, noise, grid.outside, tables))
    }

    pub fn stranded(&self, place: u64) -> Error {
        let Slot { x, y, .. } = self.slot(place);
        Error::Stranded { x, y }
    }
}

fn running_sums(demes: impl Iterator<Item = u32>) -> Vec<u64> {
    let mut sum = 0;
    let after = demes.map(|deme| {
        sum += u64::from(deme);
        sum
    });
    std::iter::once(0).chain(after).collect()
}
