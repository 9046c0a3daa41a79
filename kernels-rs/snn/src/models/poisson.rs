//! A source of random spikes, which unlike a drive can be shared by targets and can teach.

use crate::model::{Context, Impacts, Invalid, Model, OutputType, Setting, require};
use crate::record;

record! {
    /// What changes.
    pub struct State {
        /// Spikes so far.
        spike_count: u32,
    }

    /// What a user sets.
    pub struct Parameters {
        /// Spikes a second, at most one a step.
        rate: f32,
    }

    /// What a step needs.
    pub struct Constants {
        /// The chance of a spike in a step, times 2^31.
        chance: u32,
    }
}

/// The model.
pub struct Poisson;

impl Model for Poisson {
    const NAME: &'static str = "poisson";
    const ACCEPTS: &'static [OutputType] = &[];
    type Real = f32;
    type State = State;
    type Parameters = Parameters;
    type Constants = Constants;

    fn prepare(p: &Parameters, setting: &Setting) -> Result<Constants, Invalid> {
        let chance = f64::from(p.rate) * setting.dt / 1000.0;
        require((0.0..=1.0).contains(&(chance as f32)), "rate", "must be from 0 to one spike a step")?;
        Ok(Constants { chance: libm::round(chance * f64::from(1u32 << 31)) as u32 })
    }

    #[inline(always)]
    fn step(s: &mut State, c: &Constants, _: &Impacts<f32>, context: &Context) -> bool {
        let spikes = context.random()[0] >> 1 < c.chance;
        s.spike_count = s.spike_count.wrapping_add(u32::from(spikes));
        spikes
    }
}
