//! Where a dispersal leads, in every scenario and for both algorithms.
//!
//! A slot is packed into a `u64`, its *place*, so that places order as slots are enumerated:
//!
//! | scenario | place |
//! |---|---|
//! | non-spatial, spatially implicit | the slot's number, the local community first |
//! | plane, noise | `y << 32 \| x` |
//! | map | `cell << 32 \| i` |
//! | raster | `(y << side_bits \| x) << deme_bits \| i` |

use bytemuck::{Pod, Zeroable};
use simt::Ptr;
use simt::math::{mul_hi_u64, sqrt_f64};
use simt::rng::{exponential, uniform_f64};

use crate::lineage::Rates;
use crate::noise::Noise;
use crate::raster::Grid;

/// The family of the non-spatial and the spatially implicit scenario.
pub const MIXED: u32 = 0;
/// The family of the fully habitable torus with the normal kernel.
pub const NORMAL: u32 = 3;
/// The family of that torus with any kernel.
pub const PLANE: u32 = 1;
/// The family in which a jump depends on where it starts: noise, maps and rasters.
pub const TERRAIN: u32 = 2;

/// Habitat from noise.
pub const NOISE: u32 = 0;
/// A habitat map with a dispersal matrix.
pub const MAP: u32 = 1;
/// A density raster with a dispersal kernel.
pub const RASTER: u32 = 2;

/// Jumps rejected in a row, after which a lineage counts as stranded.
pub const ATTEMPTS: u32 = 1 << 22;

/// A well-mixed community.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Pool {
    /// Its cells.
    pub cells: u64,
    /// The slots of each.
    pub deme: u64,
}

impl Pool {
    /// Its slots.
    #[inline(always)]
    pub fn slots(&self) -> u64 {
        self.cells * self.deme
    }
}

/// The shape of a dispersal kernel. Its width is in [`Rates`].
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Shape {
    /// One over Clark's p, or zero for a normal kernel.
    pub inverse_tail: f64,
    /// The chance that the distance is uniform instead.
    pub uniform_chance: f64,
    /// The longest of those distances.
    pub cutoff: f64,
}

impl Shape {
    /// The chance that the square of a normal or a Clark jump is at least `square`.
    pub fn chance_beyond(&self, square: f64, spread: f64) -> f64 {
        if self.inverse_tail == 0.0 {
            libm::exp(-square / (2.0 * spread * spread))
        } else {
            libm::pow(1.0 + square / spread, -1.0 / self.inverse_tail)
        }
    }

    /// Such a jump, modulo 2^32.
    #[inline(always)]
    pub(crate) fn jump_beyond(&self, square: f64, rates: &Rates, source: &mut impl Source) -> (u32, u32) {
        let exponent = exponential((source.bits() >> 32) as u32);
        let excess = if self.inverse_tail == 0.0 {
            2.0 * rates.spread * rates.spread * f64::from(exponent)
        } else {
            (rates.spread + square) * f64::from(libm::expm1f(exponent * self.inverse_tail as f32))
        };
        crate::independent::round_polar(sqrt_f64(square + excess), source.bits() >> 11)
    }

    /// A jump of the kernel, modulo 2^32.
    #[inline(always)]
    fn jump(&self, rates: &Rates, source: &mut impl Source) -> (u32, u32) {
        if self.uniform_chance > 0.0 && source.chance(self.uniform_chance) {
            let distance = uniform_f64(source.bits()) * self.cutoff;
            return crate::independent::round_polar(distance, source.bits() >> 11);
        }
        source.jump(self, rates)
    }
}

/// A cell of a map.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Cell {
    /// The death rate of each of its slots.
    pub turnover: f64,
    /// The chance that a dispersal leads to another cell.
    pub leave: f64,
    /// Where its alias table of other cells starts.
    pub first_link: u64,
    /// The length of that table.
    pub links: u32,
    /// Its slots.
    pub deme: u32,
}

/// An entry of an alias table.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Link {
    /// The share of this entry, in 2^-64, that goes to `cell`.
    pub share: u64,
    /// The entry's own cell.
    pub cell: u32,
    /// The cell that gets the rest.
    pub alias: u32,
}

/// The arrays of a landscape, on the host or on the device.
pub trait Tables: Copy {
    /// A cell of a map.
    fn cell(self, i: u32) -> Cell;
    /// An entry of a map's alias tables.
    fn link(self, i: u64) -> Link;
    /// A word of a raster's or a noise field's tables.
    fn word(self, i: u32) -> u32;
}

/// [`Tables`] in device memory.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct DeviceTables {
    /// See [`Tables::cell`].
    pub cells: Ptr<Cell>,
    /// See [`Tables::link`].
    pub links: Ptr<Link>,
    /// See [`Tables::word`].
    pub words: Ptr<u32>,
}

impl Tables for DeviceTables {
    #[inline(always)]
    fn cell(self, i: u32) -> Cell {
        self.cells.load_read_only(i as usize)
    }

    #[inline(always)]
    fn link(self, i: u64) -> Link {
        self.links.load_read_only(i as usize)
    }

    #[inline(always)]
    fn word(self, i: u32) -> u32 {
        self.words.load_read_only(i as usize)
    }
}

/// The random numbers of one event. Each algorithm has its own.
pub trait Source {
    /// Jumps rejected on noise, after which the rest start from the nearest habitat.
    const PATIENCE: u32;

    /// Sixty-four random bits.
    fn bits(&mut self) -> u64;
    /// A uniform slot of a pool.
    fn slot(&mut self, pool: &Pool) -> u64;
    /// A jump of the normal or the Clark kernel, rounded to cells, modulo 2^32.
    fn jump(&mut self, shape: &Shape, rates: &Rates) -> (u32, u32);

    /// True with probability `p`.
    #[inline(always)]
    fn chance(&mut self, p: f64) -> bool {
        uniform_f64(self.bits()) < p
    }
}

/// A landscape without its arrays. Each scenario reads only its own fields.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct World {
    /// The local community, which is empty in the non-spatial scenario.
    pub local: Pool,
    /// The community in which lineages speciate.
    pub meta: Pool,
    /// The chance that a dispersal leaves the local community.
    pub migration: f64,
    /// The dispersal kernel.
    pub shape: Shape,
    /// The noise field.
    pub noise: Noise,
    /// The raster.
    pub grid: Grid,
    /// The greatest death rate of a slot.
    pub turnover: f64,
    /// [`NOISE`], [`MAP`] or [`RASTER`].
    pub terrain: u32,
    /// Whether the death rate differs between the cells of the map.
    pub uneven: u32,
}

/// The place on the torus that lies `by` away.
#[inline(always)]
pub fn shifted(place: u64, by: (u32, u32)) -> u64 {
    u64::from(((place >> 32) as u32).wrapping_add(by.1)) << 32 | u64::from((place as u32).wrapping_add(by.0))
}

impl Cell {
    /// The other cell that a dispersal leads to, given that it leaves this one.
    #[inline(always)]
    pub fn neighbour(&self, tables: impl Tables, bits: u64) -> u32 {
        let links = u64::from(self.links);
        let link = tables.link(self.first_link + mul_hi_u64(bits, links));
        if bits.wrapping_mul(links) < link.share { link.cell } else { link.alias }
    }
}

impl World {
    /// Whether lineages speciate at `place`.
    #[inline(always)]
    pub fn allows_speciation<const FAMILY: u32>(&self, place: u64) -> bool {
        FAMILY != MIXED || place >= self.local.slots()
    }

    /// The death rate at `place`, where it is not the same everywhere.
    #[inline(always)]
    pub fn own_turnover<const FAMILY: u32>(&self, tables: impl Tables, place: u64) -> Option<f64> {
        (FAMILY == TERRAIN && self.uneven != 0).then(|| tables.cell((place >> 32) as u32).turnover)
    }

    /// The parent's place, or `None` if no habitat is found in [`ATTEMPTS`] jumps.
    #[inline(always)]
    pub fn disperse<const FAMILY: u32, S: Source>(
        &self,
        tables: impl Tables,
        rates: &Rates,
        place: u64,
        source: &mut S,
    ) -> Option<u64> {
        match (FAMILY, self.terrain) {
            (MIXED, _) => {
                let local = self.local.slots();
                // Drawn wherever the lineage is, so that the slot depends on its community alone.
                let stays = local != 0 && !source.chance(self.migration) && place < local;
                let (first, pool) = if stays { (0, self.local) } else { (local, self.meta) };
                Some(first + source.slot(&pool))
            }
            (NORMAL, _) => Some(shifted(place, source.jump(&Shape::default(), rates))),
            (PLANE, _) => Some(shifted(place, self.shape.jump(rates, source))),
            (_, MAP) => {
                let mut index = (place >> 32) as u32;
                let mut cell = tables.cell(index);
                if source.chance(cell.leave) {
                    index = cell.neighbour(tables, source.bits());
                    cell = tables.cell(index);
                }
                Some(u64::from(index) << 32 | mul_hi_u64(source.bits(), cell.deme.into()))
            }
            (_, NOISE) if source.chance(rates.stay) => Some(place),
            _ => self.search(tables, rates, place, source),
        }
    }

    /// Jumps on noise or on a raster until one is accepted.
    #[inline(always)]
    fn search<S: Source>(
        &self,
        tables: impl Tables,
        rates: &Rates,
        place: u64,
        source: &mut S,
    ) -> Option<u64> {
        // From an isolated cell of noise, the jumps too short to reach habitat are left out, as rejection would.
        let mut square = 0.0;
        for attempt in 0..ATTEMPTS {
            if attempt == S::PATIENCE && self.terrain == NOISE {
                square = self.noise.square_to_habitat(tables, place as u32, (place >> 32) as u32)?;
            }
            let by = if square > 0.0 {
                Shape::default().jump_beyond(square, rates, source)
            } else {
                self.shape.jump(rates, source)
            };
            let landed = if self.terrain == NOISE {
                let target = shifted(place, by);
                (target != place && self.noise.is_habitat(tables, target as u32, (target >> 32) as u32))
                    .then_some(target)
            } else {
                self.grid.attempt(tables, &self.shape, rates, place, by, source)
            };
            if landed.is_some() {
                return landed;
            }
        }
        None
    }
}
