//! Leaky integrate-and-fire with conductances that decay exponentially, in mV and ms.
//!
//! `tau_membrane v' = resting_potential + drive - v + ge (Ee - v) + gi (Ei - v)`, conductances
//! being in units of the leak's. A step holds them at their mean over it and moves `v` towards
//! its equilibrium by a rational approximation of the exponential, which is of second order and
//! cannot overshoot however large they grow.

use simt::math::fma;

use super::lif_delta::{Membrane, MembraneConstants, MembraneParameters};
use crate::model::{Context, Impacts, Invalid, Model, OutputType, Setting, flushed};
use crate::record;

record! {
    /// What changes.
    pub struct State {
        /// The potential.
        membrane: Membrane,
        /// `ge`, to which excitatory synapses add.
        excitatory_conductance: f32,
        /// `gi`, to which inhibitory-conductance synapses add.
        inhibitory_conductance: f32,
    }

    /// What a user sets.
    pub struct Parameters {
        /// The leak, threshold and reset.
        membrane: MembraneParameters,
        /// The time constant of `ge`.
        tau_excitatory: f32 = 5.0,
        /// The time constant of `gi`.
        tau_inhibitory: f32 = 10.0,
        /// `Ee`. Like the other defaults, this one counts from a resting potential of 0.
        excitatory_reversal: f32 = 60.0,
        /// `Ei`.
        inhibitory_reversal: f32 = -20.0,
    }

    /// One step of a conductance.
    pub struct Channel {
        /// The factor on the conductance.
        decay: f32,
        /// Its mean over the step, times `dt / tau_membrane`, for each unit at the start.
        mean: f32,
        /// The reversal potential.
        reversal: f32,
    }

    /// What a step needs.
    pub struct Constants {
        /// The threshold and reset.
        membrane: MembraneConstants,
        /// `dt / tau_membrane`.
        leak: f32,
        /// For `ge`.
        excitatory: Channel,
        /// For `gi`.
        inhibitory: Channel,
    }
}

/// The model.
pub struct LifConductance;

impl Model for LifConductance {
    const NAME: &'static str = "lif_conductance";
    const ACCEPTS: &'static [OutputType] = &[OutputType::Excitatory, OutputType::InhibitoryConductance];
    const LAG: u32 = 1;
    type Real = f32;
    type State = State;
    type Parameters = Parameters;
    type Constants = Constants;

    fn prepare(p: &Parameters, setting: &Setting) -> Result<Constants, Invalid> {
        let membrane = p.membrane.prepare(setting)?;
        let tau_membrane = f64::from(p.membrane.tau_membrane);
        let channel = |field, tau: f32, reversal| {
            let decay = setting.decay(field, tau)?;
            let mean = (1.0 - decay) * f64::from(tau) / tau_membrane;
            Ok(Channel { decay: decay as f32, mean: mean as f32, reversal })
        };
        Ok(Constants {
            membrane,
            leak: (setting.dt / tau_membrane) as f32,
            excitatory: channel("tau_excitatory", p.tau_excitatory, p.excitatory_reversal)?,
            inhibitory: channel("tau_inhibitory", p.tau_inhibitory, p.inhibitory_reversal)?,
        })
    }

    #[inline(always)]
    fn step(s: &mut State, c: &Constants, impacts: &Impacts<f32>, _: &Context) -> bool {
        let ge = s.excitatory_conductance + impacts.excitatory;
        let gi = s.inhibitory_conductance + impacts.conductance;
        s.excitatory_conductance = flushed(ge * c.excitatory.decay);
        s.inhibitory_conductance = flushed(gi * c.inhibitory.decay);

        let (v, ge, gi) = (s.membrane.potential, ge * c.excitatory.mean, gi * c.inhibitory.mean);
        let pull = c.leak * (c.membrane.equilibrium - v);
        let pull = fma(gi, c.inhibitory.reversal - v, fma(ge, c.excitatory.reversal - v, pull));
        let total = c.leak + ge + gi;
        let half = fma(total, 0.5, 1.0);
        s.membrane.settle(fma(pull, half / fma(total, half, 1.0), v), &c.membrane)
    }
}
