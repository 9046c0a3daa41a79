//! What a run is asked to do.

use serde::{Deserialize, Serialize};

/// The parameters of one run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameters {
    /// The chance that a birth founds a species, in (0, 1].
    pub speciation: f64,
    /// Fixes the result, on every device.
    pub seed: u64,
    /// Replaces the sigma of the scenario's kernel.
    pub sigma: Option<f64>,
    /// Bounds on when speciation happens.
    pub protracted: Option<Protracted>,
}

impl Parameters {
    /// Point speciation with the scenario's own kernel.
    pub fn new(speciation: f64, seed: u64) -> Self {
        Self { speciation, seed, sigma: None, protracted: None }
    }

    /// `count` copies, of which number `i` has the seed `seed + i`.
    pub fn replicates(self, count: u64) -> impl Iterator<Item = Self> {
        (0..count).map(move |i| Self { seed: self.seed.wrapping_add(i), ..self })
    }
}

/// Protracted speciation. Times are before the present; at the default turnover they are pycoalescence's generations.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Protracted {
    /// No lineage speciates before this time.
    #[serde(default)]
    pub min_speciation_gen: f64,
    /// From this time on, a lineage's next event is its speciation.
    #[serde(default)]
    pub max_speciation_gen: Option<f64>,
}

/// How lineages are simulated. Both have the same law.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Algorithm {
    /// The fastest: parallel in time as well as across lineages.
    #[default]
    Auto,
    /// rustcoalescence's independent algorithm, which reports events and can be cut into parts.
    Independent {
        /// The length of a time bin. It changes the realisation, not the law.
        delta_t: f64,
    },
}

impl Algorithm {
    /// The independent algorithm with rustcoalescence's default bins.
    pub const INDEPENDENT: Self = Self::Independent { delta_t: 2.0 };
}

/// How much of a result is brought back. Each includes those before it, and none changes the result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Keep {
    /// The count of species.
    Richness,
    /// A species for every individual.
    #[default]
    Species,
    /// How and when each lineage ended.
    Genealogy,
}

/// What all runs of a batch share.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Options {
    /// The algorithm.
    pub algorithm: Algorithm,
    /// What is brought back.
    pub keep: Keep,
}
