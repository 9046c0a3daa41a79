//! The `scenario` key.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::scenario::one;
use crate::{Edges, Kernel, MapMode, Matrix, Noise, Raster, Region, Result, Scenario, Turnover};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename = "Scenario", deny_unknown_fields)]
pub(super) enum ScenarioKey {
    NonSpatial {
        area: (u64, u64),
        deme: u32,
    },
    SpatiallyImplicit {
        local_area: (u64, u64),
        local_deme: u32,
        meta_area: (u64, u64),
        meta_deme: u32,
        migration: f64,
    },
    AlmostInfinite {
        sample: Region,
        dispersal: Kernel,
    },
    WrappingNoise {
        seed: i64,
        coverage: f64,
        scale: f64,
        persistence: f64,
        octaves: u64,
        sample: Region,
        sigma: f64,
    },
    SpatiallyExplicit {
        #[serde(alias = "habitat_map")]
        habitat: PathBuf,
        #[serde(alias = "dispersal_map")]
        dispersal: PathBuf,
        #[serde(default)]
        turnover: Option<TurnoverKey>,
        #[serde(default, alias = "loading_mode")]
        mode: MapMode,
    },
    Raster {
        density: PathBuf,
        #[serde(default = "one")]
        deme: f64,
        dispersal: Kernel,
        #[serde(default)]
        edges: Edges,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename = "Turnover")]
pub(super) enum TurnoverKey {
    Uniform(f64),
    Map(PathBuf),
}

impl ScenarioKey {
    pub fn paths(&mut self) -> Vec<&mut PathBuf> {
        match self {
            Self::SpatiallyExplicit {
                habitat,
                dispersal,
                turnover: Some(TurnoverKey::Map(turnover)),
                ..
            } => vec![habitat, dispersal, turnover],
            Self::SpatiallyExplicit { habitat, dispersal, .. } => vec![habitat, dispersal],
            Self::Raster { density, .. } => vec![density],
            _ => vec![],
        }
    }

    pub fn load(&self) -> Result<Scenario> {
        Ok(match self.clone() {
            Self::NonSpatial { area, deme } => Scenario::NonSpatial { area, deme },
            Self::SpatiallyImplicit { local_area, local_deme, meta_area, meta_deme, migration } => {
                Scenario::SpatiallyImplicit { local_area, local_deme, meta_area, meta_deme, migration }
            }
            Self::AlmostInfinite { sample, dispersal } => Scenario::AlmostInfinite { sample, dispersal },
            Self::WrappingNoise { seed, coverage, scale, persistence, octaves, sample, sigma } => {
                Scenario::WrappingNoise {
                    noise: Noise { seed, coverage, scale, persistence, octaves },
                    sample,
                    sigma,
                }
            }
            Self::SpatiallyExplicit { habitat, dispersal, turnover, mode } => {
                let habitat = Raster::read(habitat)?;
                let turnover = match turnover.unwrap_or(TurnoverKey::Uniform(Turnover::DEFAULT)) {
                    TurnoverKey::Uniform(rate) => Turnover::Uniform(rate),
                    TurnoverKey::Map(path) => Turnover::Map(Raster::read(path)?),
                };
                Scenario::SpatiallyExplicit { habitat, turnover, dispersal: Matrix::read(dispersal)?, mode }
            }
            Self::Raster { density, deme, dispersal, edges } => {
                Scenario::Raster { density: Raster::read(density)?, deme, dispersal, edges }
            }
        })
    }
}
