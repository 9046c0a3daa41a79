//! Izhikevich's simple model (2003), in mV and ms, by Euler's method.
//!
//! `v' = 0.04 v^2 + 5 v + 140 - u + current` and `u' = a (b v - u)`; synapses make `v` jump.

use crate::model::{Context, Impacts, Invalid, Model, OutputType, Setting};
use crate::record;

record! {
    /// What changes.
    pub struct State {
        /// `v`.
        potential: f32 = -65.0,
        /// `u`.
        recovery: f32 = -13.0,
    }

    /// What a user sets. The defaults give a regular-spiking neuron.
    pub struct Parameters {
        /// The rate of recovery.
        a: f32 = 0.02,
        /// The pull of the potential on the recovery.
        b: f32 = 0.2,
        /// The potential after a spike.
        c: f32 = -65.0,
        /// What a spike adds to the recovery.
        d: f32 = 8.0,
        /// A constant input.
        current: f32,
    }

    /// What a step needs.
    pub struct Constants {
        /// As given.
        parameters: Parameters,
        /// The length of a step.
        dt: f32,
    }
}

/// The model.
pub struct Izhikevich;

impl Model for Izhikevich {
    const NAME: &'static str = "izhikevich";
    const ACCEPTS: &'static [OutputType] = &[OutputType::Excitatory, OutputType::InhibitoryCurrent];
    type Real = f32;
    type State = State;
    type Parameters = Parameters;
    type Constants = Constants;

    fn prepare(parameters: &Parameters, setting: &Setting) -> Result<Constants, Invalid> {
        Ok(Constants { parameters: *parameters, dt: setting.dt as f32 })
    }

    #[inline(always)]
    fn step(s: &mut State, constants: &Constants, impacts: &Impacts<f32>, _: &Context) -> bool {
        let Constants { parameters: p, dt } = constants;
        let State { potential: v, recovery: u } = *s;
        let jump = impacts.excitatory - impacts.inhibitory;
        let next_v = v + dt * (0.04 * v * v + 5.0 * v + 140.0 - u + p.current) + jump;
        let next_u = u + dt * p.a * (p.b * v - u);
        let spikes = next_v >= 30.0;
        s.potential = if spikes { p.c } else { next_v };
        s.recovery = if spikes { next_u + p.d } else { next_u };
        spikes
    }
}
