//! Which pairs a projection joins.

use quadriga_snn_kernels::connect::Wiring;
use serde::{Deserialize, Serialize};

use super::whole;

/// Which pairs a projection joins. The three `Fixed` numbers are drawn with replacement, so a
/// pair may repeat and a neuron may reach itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Connector {
    /// The pairs in the projection's `source` and `target`.
    #[default]
    List,
    /// Every pair, by source and then by target.
    AllToAll,
    /// Every pair of different indices.
    AllButSelf,
    /// Equal indices, of two sides of equal size.
    OneToOne,
    /// Each neuron of the smaller side with its own block of the larger, whose size is a multiple.
    Aligned,
    /// Each pair with this probability.
    FixedProbability(f64),
    /// This many random sources for each target.
    FixedInDegree(#[serde(deserialize_with = "whole::count")] u32),
    /// This many random targets for each source.
    FixedOutDegree(#[serde(deserialize_with = "whole::count")] u32),
    /// This many random pairs.
    FixedTotal(#[serde(deserialize_with = "whole::count")] u64),
}

/// The synapses that an item of a fixed-probability connector has, on average.
const SYNAPSES_PER_ITEM: f64 = 32.0;

impl Connector {
    pub(super) fn is_list(&self) -> bool {
        *self == Self::List
    }

    /// How many synapses it makes between sides of these sizes: on average, if that is random.
    pub(crate) fn expected(self, sources: u32, targets: u32) -> f64 {
        let (sources, targets) = (f64::from(sources), f64::from(targets));
        match self {
            Self::List => 0.0,
            Self::AllToAll => sources * targets,
            Self::AllButSelf => sources * targets - sources.min(targets),
            Self::OneToOne | Self::Aligned => sources.max(targets),
            Self::FixedProbability(p) => p * sources * targets,
            Self::FixedInDegree(degree) => f64::from(degree) * targets,
            Self::FixedOutDegree(degree) => f64::from(degree) * sources,
            Self::FixedTotal(total) => total as f64,
        }
    }

    /// Its generator, or why it does not fit. A list has one that makes nothing.
    pub(crate) fn wiring(self, sources: u32, targets: u32, key: u64) -> Result<Wiring, String> {
        let (from, to) = (u64::from(sources), u64::from(targets));
        let mut skip = 0.0;
        let (kind, items, count) = match self {
            Self::FixedProbability(p) if !(0.0..=1.0).contains(&p) => {
                return Err(format!("the probability {p} is not from 0 to 1"));
            }
            Self::OneToOne if sources != targets => {
                return Err(format!("one_to_one needs equal sizes, not {sources} and {targets}"));
            }
            Self::Aligned if !sources.max(targets).is_multiple_of(sources.min(targets)) => {
                return Err(format!(
                    "aligned needs one size to divide the other, not {sources} and {targets}"
                ));
            }
            Self::List | Self::FixedProbability(0.0..1e-300) => (Wiring::ALL, 0, 0),
            Self::AllToAll => (Wiring::ALL, from * to, 0),
            Self::AllButSelf => (Wiring::ALL_BUT_SELF, from * to, 0),
            Self::OneToOne | Self::Aligned => (Wiring::ALIGNED, from.max(to), 0),
            Self::FixedProbability(p) => {
                let span = ((SYNAPSES_PER_ITEM / p).ceil() as u32).min(targets).max(1);
                skip = 1.0 / libm::log1p(-p);
                (Wiring::PROBABILITY, from * to.div_ceil(span.into()), span)
            }
            Self::FixedInDegree(degree) => (Wiring::IN_DEGREE, to * u64::from(degree), degree),
            Self::FixedOutDegree(degree) => (Wiring::OUT_DEGREE, from * u64::from(degree), degree),
            Self::FixedTotal(total) => (Wiring::TOTAL, total, 0),
        };
        if items > 0 && from * to == 0 {
            return Err("one side has no neurons".into());
        }
        if self.expected(sources, targets).max(items as f64) > u32::MAX.into() {
            let expected = self.expected(sources, targets);
            return Err(format!("{expected:.3e} synapses are too many: a network holds up to 4.29e9"));
        }
        Ok(Wiring { key, items, skip, kind, sources, targets, count })
    }
}
