//! The `algorithm` and `partitioning` keys. Most of what they hold tunes rustcoalescence, and is only checked for its form.

use std::num::{NonZeroU16, NonZeroU32, NonZeroU64};

use ron::value::RawValue;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use super::syntax::{dialect, explain};
use crate::error::Range;
use crate::{Algorithm, Cut, Partition};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename = "Algorithm", deny_unknown_fields)]
pub(crate) enum AlgorithmKey {
    Auto {},
    #[serde(alias = "Classical")]
    Gillespie {
        parallelism_mode: Option<Synchronisation>,
    },
    #[serde(alias = "SkippingGillespie")]
    EventSkipping {
        parallelism_mode: Option<Synchronisation>,
    },
    Independent {
        delta_t: Option<f64>,
        step_slice: Option<NonZeroU64>,
        #[serde(default)]
        dedup_cache: Cache,
        parallelism_mode: Option<Parallelism>,
    },
    #[serde(rename = "CUDA", alias = "Cuda")]
    Cuda {
        device: Option<u32>,
        ptx_jit: Option<bool>,
        delta_t: Option<f64>,
        block_size: Option<NonZeroU32>,
        grid_size: Option<NonZeroU32>,
        step_slice: Option<NonZeroU64>,
        #[serde(default)]
        dedup_cache: Cache,
        parallelism_mode: Option<Parallelism>,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) enum Synchronisation {
    Monolithic,
    Lockstep,
    OptimisticLockstep,
    Optimistic { delta_sync: f64 },
    Averaging { delta_sync: f64 },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) enum Cache {
    Absolute { capacity: NonZeroU64 },
    Relative { factor: f64 },
    None,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) enum Slice {
    Absolute { capacity: NonZeroU64 },
    Relative { factor: f64 },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) enum Parallelism {
    Monolithic { event_slice: Option<Slice> },
    IsolatedIndividuals { partition: Partition, event_slice: Option<Slice> },
    IsolatedLandscape { partition: Partition, event_slice: Option<Slice> },
    Individuals,
    Landscape,
    Probabilistic { communication: f64 },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) enum Partitioning {
    Monolithic {},
    #[serde(rename = "MPI", alias = "Mpi")]
    Mpi {
        world: Option<NonZeroU32>,
        migration: Option<String>,
        progress: Option<String>,
    },
    Threads {
        threads: NonZeroU16,
        migration: Option<String>,
        progress: Option<String>,
        panic: Option<String>,
    },
}

impl Default for AlgorithmKey {
    fn default() -> Self {
        Self::Auto {}
    }
}

impl Default for Cache {
    fn default() -> Self {
        Self::Relative { factor: 1.0 }
    }
}

impl Default for Partitioning {
    fn default() -> Self {
        Self::Monolithic {}
    }
}

/// Takes `Auto` for `Auto()`, which RON itself tells apart.
pub(super) fn with_optional_brackets<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<AlgorithmKey, D::Error> {
    let raw = Box::<RawValue>::deserialize(deserializer)?;
    let text = raw.trim().get_ron();
    let text = if text.contains('(') { text.to_owned() } else { format!("{text}()") };
    dialect().from_str(&text).map_err(|error| D::Error::custom(explain(&error.code)))
}

impl AlgorithmKey {
    /// What runs, and the name that it was asked for by if that is another.
    pub fn resolve(&self) -> (Algorithm, Option<&'static str>) {
        match *self {
            Self::Auto {} => (Algorithm::Auto, None),
            Self::Gillespie { .. } => (Algorithm::Auto, Some("Gillespie (Classical)")),
            Self::EventSkipping { .. } => (Algorithm::Auto, Some("EventSkipping")),
            Self::Independent { delta_t, .. } => {
                (Algorithm::Independent { delta_t: delta_t.unwrap_or(2.0) }, None)
            }
            Self::Cuda { delta_t, .. } => {
                (Algorithm::Independent { delta_t: delta_t.unwrap_or(3.0) }, Some("CUDA"))
            }
        }
    }

    /// Holds the keys that have no effect here to rustcoalescence's ranges.
    pub fn check(&self) -> crate::Result<()> {
        let (Self::Independent { dedup_cache, parallelism_mode, .. }
        | Self::Cuda { dedup_cache, parallelism_mode, .. }) = self
        else {
            return Ok(());
        };
        if let Cache::Relative { factor } = *dedup_cache {
            Range::Positive.check("algorithm.dedup_cache.factor", factor)?;
        }
        if let Some(Parallelism::Probabilistic { communication }) = *parallelism_mode {
            Range::Unit.check("algorithm.parallelism_mode.communication", communication)?;
        }
        Ok(())
    }

    pub fn keeps_duplicates(&self) -> bool {
        matches!(
            self,
            Self::Independent { dedup_cache: Cache::None, .. } | Self::Cuda { dedup_cache: Cache::None, .. }
        )
    }

    /// The one part that is run, if it is an isolated one.
    pub fn isolated(&self) -> Option<(Partition, Cut)> {
        let (Self::Independent { parallelism_mode, .. } | Self::Cuda { parallelism_mode, .. }) = self else {
            return None;
        };
        match (*parallelism_mode)? {
            Parallelism::IsolatedIndividuals { partition, .. } => Some((partition, Cut::Individuals)),
            Parallelism::IsolatedLandscape { partition, .. } => Some((partition, Cut::Landscape)),
            _ => None,
        }
    }
}
