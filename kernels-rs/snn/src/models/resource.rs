//! A neuron that trains its synapses by KNP's synaptic-resource STDP.
//!
//! The rule itself is in [`crate::plasticity::resource`]. It serves every base model alike,
//! because their states all start with a [`Modulation`].

use core::marker::PhantomData;

use crate::model::{Context, Impacts, Invalid, Model, OutputType, Setting, require};
use crate::record;

/// `isi_status` after a forced spike.
pub const FORCED: i32 = 0;
/// `isi_status` after the first spike of a run of close ones.
pub const STARTED: i32 = 1;
/// `isi_status` after a later spike of such a run.
pub const CONTINUED: i32 = 2;
/// `isi_status` before any spike.
pub const NEVER: i32 = 3;

record! {
    /// The part of a base model's state that training uses.
    pub struct Modulation {
        /// The dopamine received: in this step if the neuron learns, else ever.
        dopamine_value: f64,
        /// The part of the threshold that follows the weights.
        additional_threshold: f64,
    }

    /// The state that learning adds.
    pub struct Learner {
        /// The resource that no synapse holds.
        free_synaptic_resource: f32 = 1.0,
        /// Learning slows by `2^-stability`.
        stability: f32,
        /// [`FORCED`], [`STARTED`], [`CONTINUED`] or [`NEVER`].
        isi_status: i32 = NEVER,
        /// Whether a static excitatory synapse spoke in this step.
        is_being_forced: bool,
        /// The step of the last spike that was not forced.
        last_step: u64,
        /// The step of the last spike.
        last_spike_step: u64,
        /// The step that started the present run of close spikes.
        first_isi_spike: u64,
    }

    /// The parameters that learning adds.
    pub struct Learning {
        /// The free resource at which it is shared out again.
        synaptic_resource_threshold: f32 = f32::MAX,
        /// How much dopamine changes the stability.
        stability_change_parameter: f32,
        /// What the start of a run of spikes takes from the stability.
        stability_change_at_isi: f32,
        /// The resource that a synapse gains for contributing to a spike.
        d_h: f32 = 1.0,
        /// The additional threshold for each unit of positive weight.
        synapse_sum_threshold_coefficient: f32,
        /// Steps after a spike in which dopamine still teaches.
        dopamine_plasticity_time: u32 = 1,
        /// Silent synapses that take their share when the free resource is shared out.
        resource_drain_coefficient: u32,
        /// The gap that ends a run of spikes.
        isi_max: u32 = 1,
    }

    /// A base model's state, after the learner's.
    pub struct State<S> {
        /// What learning adds.
        learner: Learner,
        /// The base model's.
        base: S,
    }

    /// A base model's parameters or constants, after those of learning.
    pub struct Parameters<P> {
        /// What learning adds.
        learning: Learning,
        /// The base model's.
        base: P,
    }
}

impl Learner {
    /// Whether the free resource is to be shared out at `step`.
    #[inline(always)]
    pub fn overflows(&self, p: &Learning, step: u64) -> bool {
        ((step.wrapping_sub(self.last_step) > u64::from(p.isi_max)) | (self.isi_status == FORCED))
            & (self.free_synaptic_resource.abs() >= p.synaptic_resource_threshold)
    }
}

/// A model that can be made to learn. Its state must start with a [`Modulation`].
pub trait Base: Model {
    /// The name of its learning variant.
    const RESOURCE_NAME: &'static str;

    /// The start of its state.
    fn modulation(state: &Self::State) -> &Modulation;

    /// As [`Model::step`], but dopamine lasts for one step only.
    fn step_learning(
        state: &mut Self::State,
        constants: &Self::Constants,
        impacts: &Impacts<Self::Real>,
        context: &Context,
    ) -> bool;
}

/// The learning variant of `M`.
pub struct Resource<M>(PhantomData<M>);

impl<M: Base> Model for Resource<M> {
    const NAME: &'static str = M::RESOURCE_NAME;
    const ACCEPTS: &'static [OutputType] = M::ACCEPTS;
    const LEARNS: bool = true;
    type Real = M::Real;
    type State = State<M::State>;
    type Parameters = Parameters<M::Parameters>;
    type Constants = Parameters<M::Constants>;

    fn prepare(p: &Self::Parameters, setting: &Setting) -> Result<Self::Constants, Invalid> {
        require(setting.knp || p.learning.isi_max > 0, "isi_max", "must be above 0")?;
        Ok(Parameters { learning: p.learning, base: M::prepare(&p.base, setting)? })
    }

    #[inline(always)]
    fn block(state: &mut Self::State, weight: f32) {
        M::block(&mut state.base, weight)
    }

    #[inline(always)]
    fn step(s: &mut Self::State, c: &Self::Constants, impacts: &Impacts<M::Real>, context: &Context) -> bool {
        s.learner.is_being_forced = impacts.forced;
        M::step_learning(&mut s.base, &c.base, impacts, context)
    }

    #[inline(always)]
    fn wants_training(s: &Self::State, c: &Self::Constants, context: &Context) -> bool {
        (M::modulation(&s.base).dopamine_value != 0.0) | s.learner.overflows(&c.learning, context.step)
    }
}
