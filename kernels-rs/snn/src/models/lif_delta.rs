//! Leaky integrate-and-fire whose synapses make the potential jump, in mV and ms.
//!
//! `tau_membrane v' = resting_potential + drive - v`, integrated exactly. The other LIF models
//! build on its [`Membrane`].

use simt::math::fma;

use crate::model::{Context, Impacts, Invalid, Model, OutputType, Setting, flushed};
use crate::record;

record! {
    /// What changes in a membrane.
    pub struct Membrane {
        /// The membrane potential.
        potential: f32,
        /// Steps for which the potential is still clamped.
        refractory_counter: u32,
    }

    /// What a user sets of a membrane.
    pub struct MembraneParameters {
        /// The membrane's time constant.
        tau_membrane: f32 = 20.0,
        /// The potential without input.
        resting_potential: f32,
        /// A constant current, as the shift of the potential that it causes.
        drive: f32,
        /// The potential at which it spikes.
        threshold: f32 = 20.0,
        /// The potential after a spike.
        reset_potential: f32,
        /// How long the potential is clamped after a spike.
        refractory_period: f32 = 2.0,
    }

    /// What a step needs of [`MembraneParameters`].
    pub struct MembraneConstants {
        /// The factor on the distance from `equilibrium` in each step.
        decay: f32,
        /// The resting potential plus the drive.
        equilibrium: f32,
        /// The potential at which it spikes.
        threshold: f32,
        /// The potential after a spike.
        reset: f32,
        /// The refractory period in steps.
        refractory_steps: u32,
    }
}

impl MembraneParameters {
    /// Checks them and works out the constants.
    pub fn prepare(&self, setting: &Setting) -> Result<MembraneConstants, Invalid> {
        Ok(MembraneConstants {
            decay: setting.decay("tau_membrane", self.tau_membrane)? as f32,
            equilibrium: self.resting_potential + self.drive,
            threshold: self.threshold,
            reset: self.reset_potential,
            refractory_steps: setting.steps("refractory_period", self.refractory_period)?,
        })
    }
}

impl Membrane {
    /// The potential after a step without input.
    #[inline(always)]
    pub fn leaked(&self, c: &MembraneConstants) -> f32 {
        fma(self.potential - c.equilibrium, c.decay, c.equilibrium)
    }

    /// Moves to potential `v` unless refractory, and spikes and resets if that is over threshold.
    #[inline(always)]
    pub fn settle(&mut self, v: f32, c: &MembraneConstants) -> bool {
        let awake = self.refractory_counter == 0;
        let spikes = awake & (v >= c.threshold);
        let v = if awake { v } else { self.potential };
        self.potential = if spikes { c.reset } else { v };
        self.refractory_counter =
            if spikes { c.refractory_steps } else { self.refractory_counter.saturating_sub(1) };
        spikes
    }
}

/// The model.
pub struct LifDelta;

impl Model for LifDelta {
    const NAME: &'static str = "lif_delta";
    const ACCEPTS: &'static [OutputType] = &[OutputType::Excitatory, OutputType::InhibitoryCurrent];
    type Real = f32;
    type State = Membrane;
    type Parameters = MembraneParameters;
    type Constants = MembraneConstants;

    fn prepare(parameters: &MembraneParameters, setting: &Setting) -> Result<MembraneConstants, Invalid> {
        parameters.prepare(setting)
    }

    #[inline(always)]
    fn step(s: &mut Membrane, c: &MembraneConstants, impacts: &Impacts<f32>, _: &Context) -> bool {
        s.settle(flushed(s.leaked(c)) + impacts.excitatory - impacts.inhibitory, c)
    }
}
