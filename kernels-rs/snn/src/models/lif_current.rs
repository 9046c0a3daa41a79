//! Leaky integrate-and-fire with currents that decay exponentially, in mV and ms.
//!
//! `tau_membrane v' = resting_potential + drive - v + ge - gi`, integrated exactly. A current is
//! given as the shift of the potential that it would cause if it lasted: `I tau_membrane / C`.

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
        excitatory_current: f32,
        /// `gi`, to which inhibitory-current synapses add.
        inhibitory_current: f32,
    }

    /// What a user sets.
    pub struct Parameters {
        /// The leak, threshold and reset.
        membrane: MembraneParameters,
        /// The time constant of `ge`.
        tau_excitatory: f32 = 5.0,
        /// The time constant of `gi`.
        tau_inhibitory: f32 = 10.0,
    }

    /// One step of a current.
    pub struct Propagator {
        /// The factor on the current.
        decay: f32,
        /// The potential gained for each unit of it.
        gain: f32,
    }

    /// What a step needs.
    pub struct Constants {
        /// The leak, threshold and reset.
        membrane: MembraneConstants,
        /// For `ge`.
        excitatory: Propagator,
        /// For `gi`.
        inhibitory: Propagator,
    }
}

/// The model.
pub struct LifCurrent;

impl Model for LifCurrent {
    const NAME: &'static str = "lif_current";
    const ACCEPTS: &'static [OutputType] = &[OutputType::Excitatory, OutputType::InhibitoryCurrent];
    const LAG: u32 = 1;
    type Real = f32;
    type State = State;
    type Parameters = Parameters;
    type Constants = Constants;

    fn prepare(p: &Parameters, setting: &Setting) -> Result<Constants, Invalid> {
        let membrane = p.membrane.prepare(setting)?;
        let propagator = |field, tau: f32| {
            let decay = setting.decay(field, tau)?;
            let (leak, fade) = (setting.dt / f64::from(p.membrane.tau_membrane), setting.dt / f64::from(tau));
            // In this form the gain stays exact as the two time constants meet.
            let gap = (leak - fade).abs();
            let ratio = if gap == 0.0 { 1.0 } else { -libm::expm1(-gap) / gap };
            Ok(Propagator { decay: decay as f32, gain: (leak * libm::exp(-leak.min(fade)) * ratio) as f32 })
        };
        Ok(Constants {
            membrane,
            excitatory: propagator("tau_excitatory", p.tau_excitatory)?,
            inhibitory: propagator("tau_inhibitory", p.tau_inhibitory)?,
        })
    }

    #[inline(always)]
    fn step(s: &mut State, c: &Constants, impacts: &Impacts<f32>, _: &Context) -> bool {
        let ge = s.excitatory_current + impacts.excitatory;
        let gi = s.inhibitory_current + impacts.inhibitory;
        let v = fma(-gi, c.inhibitory.gain, fma(ge, c.excitatory.gain, s.membrane.leaked(&c.membrane)));
        s.excitatory_current = flushed(ge * c.excitatory.decay);
        s.inhibitory_current = flushed(gi * c.inhibitory.decay);
        s.membrane.settle(v, &c.membrane)
    }
}
