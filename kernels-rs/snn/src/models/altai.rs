//! KNP's AltAI-LIF: the integer neuron of the AltAI chip.

use simt::math::trunc;

use super::resource::{Base, Modulation};
use crate::model::{Context, Impacts, Invalid, Model, OutputType, Setting};
use crate::record;

record! {
    /// What changes.
    pub struct State {
        /// What training reads and writes. It must come first.
        modulation: Modulation,
        /// The membrane potential, rounded at the start of each step.
        potential: f32,
        /// The potential before this step's impacts.
        pre_impact_potential: f32,
        /// Steps left to be mute, if negative.
        activity_time: i64,
    }

    /// What a user sets.
    pub struct Parameters {
        /// The fixed part of the threshold.
        activation_threshold: u16 = 1,
        /// The magnitude of the lower threshold.
        negative_activation_threshold: u16 = 30000,
        /// The potential after a reset.
        potential_reset_value: u16,
        /// What each step adds to the potential.
        potential_leak: i16,
        /// Whether a threshold resets the potential.
        is_reset: bool = true,
        /// Whether the leak changes sign with the potential.
        leak_rev: bool = true,
        /// Whether the potential stops at the lower threshold.
        saturate: bool = true,
        /// Whether a threshold is subtracted from the potential that crosses it.
        is_diff: bool,
        /// Whether each step starts from the reset value.
        do_not_save: bool,
    }
}

/// The model.
pub struct AltAi;

impl Model for AltAi {
    const NAME: &'static str = "altai";
    const ACCEPTS: &'static [OutputType] =
        &[OutputType::Excitatory, OutputType::InhibitoryCurrent, OutputType::Dopamine, OutputType::Blocking];
    type Real = f64;
    type State = State;
    type Parameters = Parameters;
    type Constants = Parameters;

    fn prepare(parameters: &Parameters, _: &Setting) -> Result<Parameters, Invalid> {
        Ok(*parameters)
    }

    #[inline(always)]
    fn block(s: &mut State, weight: f32) {
        let opposes = (s.activity_time < 0) != weight.is_sign_negative();
        if opposes || s.activity_time.unsigned_abs() as f32 <= weight.abs() {
            s.activity_time = weight as i64;
        }
    }

    #[inline(always)]
    fn step(s: &mut State, p: &Parameters, impacts: &Impacts<f64>, _: &Context) -> bool {
        let reset = f32::from(p.potential_reset_value);
        s.pre_impact_potential = if p.do_not_save { reset } else { round_away(s.potential) };
        s.modulation.dopamine_value += impacts.dopamine;
        let v = (f64::from(s.pre_impact_potential) + impacts.excitatory - impacts.inhibitory) as f32;
        let leak = f32::from(p.potential_leak);
        let v = v + if p.leak_rev & (v < 0.0) { -leak } else { leak };

        let time = s.activity_time + i64::from(s.activity_time < 0) - i64::from(s.activity_time > 0);
        s.activity_time = if time == 0 { i64::MAX } else { time };

        let threshold = f64::from(p.activation_threshold) + s.modulation.additional_threshold;
        let crosses = f64::from(v) >= threshold;
        let v = if crosses & p.is_diff { (f64::from(v) - threshold) as f32 } else { v };
        let floor = -f32::from(p.negative_activation_threshold);
        s.potential = match () {
            () if crosses & p.is_reset => reset,
            () if v > floor => v,
            () if p.saturate => floor,
            () if p.is_reset => -reset,
            () if p.is_diff => v - floor,
            () => v,
        };
        crosses & (s.activity_time > 0)
    }
}

impl Base for AltAi {
    const RESOURCE_NAME: &'static str = "resource_altai";

    #[inline(always)]
    fn modulation(state: &State) -> &Modulation {
        &state.modulation
    }

    #[inline(always)]
    fn step_learning(s: &mut State, p: &Parameters, impacts: &Impacts<f64>, context: &Context) -> bool {
        s.modulation.dopamine_value = 0.0;
        Self::step(s, p, impacts, context)
    }
}

/// The nearest integer, halves away from 0.
#[inline(always)]
fn round_away(x: f32) -> f32 {
    trunc(x + 0.5f32.next_down().copysign(x))
}
