//! KNP's LIF, whose leak is a factor for each step.

use crate::model::{Context, Impacts, Invalid, Model, OutputType, Setting};
use crate::record;

record! {
    /// What changes.
    pub struct State {
        /// The membrane potential.
        potential: f32,
        /// Steps for which input is still dropped.
        refract_counter: u32,
    }

    /// What a user sets.
    pub struct Parameters {
        /// The potential after a spike.
        potential_reset_value: f32,
        /// The potential above which it spikes.
        activation_threshold: f32 = 1.0,
        /// The factor on the potential in each step.
        leak_coefficient: f32 = 1.0,
        /// Steps after a spike for which input is dropped.
        refract_period: u32,
    }
}

/// The model.
pub struct Lif;

impl Model for Lif {
    const NAME: &'static str = "lif";
    const ACCEPTS: &'static [OutputType] = &[OutputType::Excitatory, OutputType::InhibitoryCurrent];
    type Real = f32;
    type State = State;
    type Parameters = Parameters;
    type Constants = Parameters;

    fn prepare(parameters: &Parameters, _: &Setting) -> Result<Parameters, Invalid> {
        Ok(*parameters)
    }

    #[inline(always)]
    fn step(s: &mut State, p: &Parameters, impacts: &Impacts<f32>, _: &Context) -> bool {
        let awake = s.refract_counter == 0;
        let v = s.potential * p.leak_coefficient + impacts.excitatory - impacts.inhibitory;
        let spikes = awake & (v > p.activation_threshold);
        let v = if awake { v } else { s.potential };
        s.potential = if spikes { p.potential_reset_value } else { v };
        s.refract_counter = if spikes { p.refract_period } else { s.refract_counter.saturating_sub(1) };
        spikes
    }
}
