//! A projection as the planner needs it: still a recipe, or made into lists.

use std::ops::Range;

use quadriga_snn_kernels::connect::Wiring;
use quadriga_snn_kernels::random::Sampler;

use super::Sources;
use crate::network::fields::{DELAY, FIXED_WEIGHT, OUTPUT_TYPE};
use crate::network::resolve::Resolved;
use crate::network::{Field, Projection, StdpSource};
use crate::{Column, Connector, Network, OutputType, Pairs, Result, Rule, Values};

/// The output type of blocking synapses.
pub const BLOCKING: usize = OutputType::Blocking as usize;

pub struct Wired<'a> {
    pub projection: &'a Projection,
    /// The index of its target population.
    pub post: usize,
    /// The source numbers of all that transmit through it.
    pub senders: Vec<Range<u32>>,
    /// Their positions among populations, handlers and inputs.
    pub sender_positions: Vec<usize>,
    pub form: Form,
}

pub enum Form {
    /// The device draws the synapses.
    Generated { wiring: Wiring, weight: Sampler, delay: Sampler, output: usize },
    /// The host has them.
    Listed(Lists),
}

pub struct Lists {
    pub pairs: Pairs,
    pub weight: Resolved,
    pub delay: Resolved,
    pub output: Resolved,
}

impl Projection {
    /// Whether its synapses can be drawn where they are needed, and never be on the host.
    pub(crate) fn is_generated(&self) -> bool {
        let one_sum = match self.params.get(OUTPUT_TYPE.name) {
            Some(Values::Shared(output)) => output.to_f64() != BLOCKING as f64,
            other => other.is_none(),
        };
        let listed = self.params.values().any(|values| matches!(values, Values::Each(_)));
        self.rule == Rule::Static && self.connector != Connector::List && one_sum && !listed
    }

    /// The names of the sources that transmit through it.
    pub(super) fn senders(&self) -> impl Iterator<Item = &String> {
        let learning = self.stdp_sources.iter().filter(|(_, kind)| **kind == StdpSource::StdpAndSpike);
        let own = Some(&self.pre).filter(|pre| !self.stdp_sources.contains_key(*pre));
        learning.map(|(name, _)| name).chain(own)
    }
}

impl<'a> Wired<'a> {
    /// With `listed`, it is made into lists even if it could be generated.
    pub fn new(
        network: &Network,
        sources: &Sources,
        projection: &'a Projection,
        listed: bool,
    ) -> Result<Self> {
        let form = if projection.is_generated() && !listed {
            let sampler = |field: &Field| {
                let values = projection.params.get(field.name);
                network.resolve(&projection.place(), field, values, 0).map(|resolved| match resolved {
                    Resolved::Random(sampler) => sampler,
                    shared => {
                        let value = Column::from_bits(field.ty, [shared.bits(0)].into_iter()).get(0);
                        Sampler::constant(value.to_f64() as f32)
                    }
                })
            };
            Form::Generated {
                wiring: network.wiring(projection)?,
                weight: sampler(&FIXED_WEIGHT)?,
                delay: sampler(&DELAY)?,
                output: sampler(&OUTPUT_TYPE)?.min as usize,
            }
        } else {
            let pairs = network.pairs(projection)?;
            let values = |field: &Field| network.synapse_values(projection, &pairs, field.name);
            let (weight, delay, output) = (values(&FIXED_WEIGHT)?, values(&DELAY)?, values(&OUTPUT_TYPE)?);
            Form::Listed(Lists { pairs, weight, delay, output })
        };
        let senders = projection.senders().map(|name| sources.of(name)).collect();
        let sender_positions = projection.senders().map(|name| sources.position(name)).collect();
        Ok(Self { projection, post: sources.position(&projection.post), senders, sender_positions, form })
    }

    /// The number of synapses: on average, where that is random.
    pub fn count(&self) -> f64 {
        match &self.form {
            Form::Generated { wiring, .. } => {
                self.projection.connector.expected(wiring.sources, wiring.targets)
            }
            Form::Listed(lists) => lists.pairs.len() as f64,
        }
    }

    /// The shortest and the longest delay that there can be, if there are synapses.
    pub fn delays(&self) -> Option<(u32, u32)> {
        let (min, max) = match &self.form {
            Form::Generated { delay, .. } => Resolved::Random(*delay).range(DELAY.ty),
            Form::Listed(lists) => lists.delay.range(DELAY.ty),
        };
        (self.count() > 0.0).then_some((min as u32, max as u32))
    }

    /// Whether any synapse has this output type.
    pub fn has_output(&self, wanted: usize) -> bool {
        match &self.form {
            Form::Generated { output, .. } => *output == wanted,
            Form::Listed(Lists { pairs, output: Resolved::Shared(output), .. }) => {
                *output as usize == wanted && !pairs.is_empty()
            }
            Form::Listed(lists) => (0..lists.pairs.len()).any(|i| lists.output.bits(i) as usize == wanted),
        }
    }
}
