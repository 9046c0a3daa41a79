//! The landscapes that can be simulated.

use serde::{Deserialize, Serialize};

use crate::{Matrix, Raster};

/// A landscape and how offspring disperse on it.
#[derive(Clone, Debug)]
pub enum Scenario {
    /// One well-mixed community.
    NonSpatial {
        /// Columns and rows, each 1 to 2^32.
        area: (u64, u64),
        /// Individuals in each cell.
        deme: u32,
    },
    /// A sampled local community without speciation, fed by a metacommunity.
    SpatiallyImplicit {
        /// Columns and rows of the local community.
        local_area: (u64, u64),
        /// Individuals in each of its cells.
        local_deme: u32,
        /// Columns and rows of the metacommunity.
        meta_area: (u64, u64),
        /// Individuals in each of its cells.
        meta_deme: u32,
        /// The chance that a local individual's parent is in the metacommunity.
        migration: f64,
    },
    /// A torus of 2^32 x 2^32 cells with one individual each.
    AlmostInfinite {
        /// The cells that are sampled.
        sample: Region,
        /// The dispersal kernel.
        dispersal: Kernel,
    },
    /// The same torus, habitable where OpenSimplex noise is low.
    WrappingNoise {
        /// The habitat.
        noise: Noise,
        /// The cells that are sampled, where they are habitat.
        sample: Region,
        /// The width of the normal dispersal kernel.
        sigma: f64,
    },
    /// A habitat map with a matrix of dispersal weights.
    SpatiallyExplicit {
        /// Individuals in each cell.
        habitat: Raster,
        /// The weight of each parent cell, which is then multiplied by its individuals.
        dispersal: Matrix,
        /// The death rate.
        turnover: Turnover,
        /// What is repaired in the maps.
        mode: MapMode,
    },
    /// A density raster with a dispersal kernel.
    Raster {
        /// A cell has `round(density * deme)` individuals, and none where there is no data.
        density: Raster,
        /// The factor on the density.
        deme: f64,
        /// The dispersal kernel.
        dispersal: Kernel,
        /// What lies beyond the raster.
        edges: Edges,
    },
}

/// A cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Location {
    /// The column.
    pub x: u32,
    /// The row.
    pub y: u32,
}

impl Location {
    /// The middle of the torus.
    pub const fn centre() -> Self {
        Self { x: u32::MAX / 2, y: u32::MAX / 2 }
    }
}

/// The place of one individual.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename = "IndexedLocation", deny_unknown_fields)]
pub struct Slot {
    /// The cell's column.
    pub x: u32,
    /// The cell's row.
    pub y: u32,
    /// The index within the cell.
    pub i: u32,
}

/// A part of the torus, which may wrap around its edges.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub enum Region {
    /// The cells no further than `radius` from `centre`.
    Circle {
        /// The middle.
        #[serde(default = "Location::centre")]
        centre: Location,
        /// The radius.
        radius: u16,
    },
    /// A rectangle.
    Rectangle {
        /// Its first cell.
        origin: Location,
        /// Columns, 1 to 2^32.
        width: u64,
        /// Rows, 1 to 2^32.
        height: u64,
    },
}

/// The law of the distance between a child and its parent, in cells.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub enum Kernel {
    /// Normal along each axis.
    Normal {
        /// The standard deviation.
        sigma: f64,
    },
    /// Clark's 2Dt: the distance exceeds `r` with probability `(1 + r^2 / u)^-p`.
    Clark2Dt {
        /// `u`.
        shape_u: f64,
        /// `p`.
        #[serde(default = "one")]
        tail_p: f64,
    },
    /// Clark's 2Dt with `u = tau sigma^2` and `p = tau / 2`.
    FatTail {
        /// The width.
        sigma: f64,
        /// The fatness of the tail; it is normal in the limit of large `tau`.
        tau: f64,
    },
    /// Normal, but with probability `m_prob` a distance uniform below `cutoff`.
    NormUniform {
        /// The standard deviation of the normal part.
        sigma: f64,
        /// The share of the uniform part.
        m_prob: f64,
        /// Its longest distance.
        cutoff: f64,
    },
}

pub(crate) fn one() -> f64 {
    1.0
}

/// A field of OpenSimplex noise.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Noise {
    /// Fixes the field.
    pub seed: i64,
    /// The share of cells that are habitat.
    pub coverage: f64,
    /// The frequency of the first octave, per cell.
    pub scale: f64,
    /// Each octave's amplitude over that of the one before.
    pub persistence: f64,
    /// Octaves, 1 to 64.
    pub octaves: u64,
}

/// The rate at which each individual dies.
#[derive(Clone, Debug)]
pub enum Turnover {
    /// The same everywhere.
    Uniform(f64),
    /// One for each cell.
    Map(Raster),
}

impl Turnover {
    /// The rate of every scenario that has no other.
    pub const DEFAULT: f64 = 0.5;
}

/// What is repaired in the maps of [`Scenario::SpatiallyExplicit`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum MapMode {
    /// Nothing.
    Strict,
    /// No-data becomes 0. A cell of at most one individual gets one if it has dispersal and turnover, or else none.
    #[default]
    OffByOne,
    /// Also: habitat without turnover and weights from or to non-habitat go, and habitat without weights disperses to itself.
    FixMe,
}

/// What lies beyond a density raster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Edges {
    /// No habitat.
    #[default]
    Closed,
    /// Habitat of density 1, with at least one individual in each cell.
    Infinite,
}
