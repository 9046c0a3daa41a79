//! KNP's BLIFAT: leaky integrate-and-fire with bursts and an adaptive threshold.

use super::resource::{Base, Modulation};
use crate::model::{Context, Impacts, Invalid, Model, OutputType, Setting};
use crate::record;

record! {
    /// What changes.
    pub struct State {
        /// What training reads and writes. It must come first.
        modulation: Modulation,
        /// The membrane potential.
        potential: f64,
        /// The potential before this step's impacts, to which a blocked neuron returns.
        pre_impact_potential: f64,
        /// The part of the threshold that spikes raise.
        dynamic_threshold: f64,
        /// A trace of the neuron's own spikes.
        postsynaptic_trace: f64,
        /// The fraction of the way to the reversal potential that a step goes.
        inhibitory_conductance: f64,
        /// Steps since the last spike.
        n_time_steps_since_last_firing: u64 = u64::MAX,
        /// Steps left to listen if positive, or to be deaf if negative. At 0 it stays deaf.
        total_blocking_period: i64 = i64::MAX,
        /// Steps until the reflexive weight is added.
        bursting_phase: u32,
    }

    /// What a user sets.
    pub struct Parameters {
        /// The factor on the potential in each step.
        potential_decay: f64,
        /// The potential after a spike.
        potential_reset_value: f64,
        /// The floor of the potential.
        min_potential: f64 = -1e9,
        /// The fixed part of the threshold.
        activation_threshold: f64 = 1.0,
        /// The factor on the dynamic threshold in each step.
        threshold_decay: f64,
        /// What a spike adds to the dynamic threshold.
        threshold_increment: f64,
        /// The factor on the trace in each step.
        postsynaptic_trace_decay: f64,
        /// What a spike adds to the trace.
        postsynaptic_trace_increment: f64,
        /// The factor on the conductance in each step.
        inhibitory_conductance_decay: f64,
        /// The potential towards which the conductance pulls.
        reversal_inhibitory_potential: f64 = -0.3,
        /// What the neuron adds to its own potential after a spike.
        reflexive_weight: f64,
        /// Steps from a spike to the reflexive weight; 0 for none.
        bursting_period: u32,
        /// Steps after a spike in which there can be no other.
        absolute_refractory_period: u32,
        /// Kept for KNP's files; never read.
        stochastic_stimulation: f64,
        /// Kept for KNP's files; never read.
        random_number_generator_state: u32,
    }
}

/// The model.
pub struct Blifat;

impl Model for Blifat {
    const NAME: &'static str = "blifat";
    const ACCEPTS: &'static [OutputType] = &[
        OutputType::Excitatory,
        OutputType::InhibitoryCurrent,
        OutputType::InhibitoryConductance,
        OutputType::Dopamine,
        OutputType::Blocking,
    ];
    type Real = f64;
    type State = State;
    type Parameters = Parameters;
    type Constants = Parameters;

    fn prepare(parameters: &Parameters, _: &Setting) -> Result<Parameters, Invalid> {
        Ok(*parameters)
    }

    #[inline(always)]
    fn block(state: &mut State, weight: f32) {
        state.total_blocking_period = weight as i64;
    }

    #[inline(always)]
    fn step(s: &mut State, p: &Parameters, impacts: &Impacts<f64>, context: &Context) -> bool {
        advance(s, p, impacts, context.knp, true)
    }
}

impl Base for Blifat {
    const RESOURCE_NAME: &'static str = "resource_blifat";

    #[inline(always)]
    fn modulation(state: &State) -> &Modulation {
        &state.modulation
    }

    #[inline(always)]
    fn step_learning(s: &mut State, p: &Parameters, impacts: &Impacts<f64>, context: &Context) -> bool {
        s.modulation.dopamine_value = 0.0;
        advance(s, p, impacts, context.knp, false)
    }
}

#[inline(always)]
fn advance(s: &mut State, p: &Parameters, impacts: &Impacts<f64>, knp: bool, plain: bool) -> bool {
    let silent = s.n_time_steps_since_last_firing;
    let silent = silent.wrapping_add(u64::from(knp | (silent != u64::MAX)));
    let threshold = s.dynamic_threshold * p.threshold_decay;
    let trace = s.postsynaptic_trace * p.postsynaptic_trace_decay;

    let bursts = s.bursting_phase == 1;
    let counts_down = if knp { plain & bursts } else { s.bursting_phase > 0 };
    let before = s.potential * p.potential_decay + if bursts { p.reflexive_weight } else { 0.0 };
    s.pre_impact_potential = before;

    let conductance = s.inhibitory_conductance * p.inhibitory_conductance_decay + impacts.conductance;
    s.inhibitory_conductance = conductance;
    s.modulation.dopamine_value += impacts.dopamine;
    let blocking = s.total_blocking_period;
    let v = if blocking > 0 { before + impacts.excitatory - impacts.inhibitory } else { before };
    s.total_blocking_period =
        if blocking == -1 { i64::MAX } else { blocking + i64::from(blocking < 0) - i64::from(blocking > 0) };
    let reversal = p.reversal_inhibitory_potential;
    let v = if conductance < 1.0 { v - (v - reversal) * conductance } else { reversal };

    let spikes = (silent > u64::from(p.absolute_refractory_period))
        & (v >= p.activation_threshold + threshold + s.modulation.additional_threshold);
    s.dynamic_threshold = if spikes { threshold + p.threshold_increment } else { threshold };
    s.postsynaptic_trace = if spikes { trace + p.postsynaptic_trace_increment } else { trace };
    s.bursting_phase = if spikes { p.bursting_period } else { s.bursting_phase - u32::from(counts_down) };
    s.n_time_steps_since_last_firing = if spikes { 0 } else { silent };
    let v = if spikes { p.potential_reset_value } else { v };
    s.potential = if v < p.min_potential { p.min_potential } else { v };
    spikes
}
