//! What a neuron model has to say about itself.

use core::ops::{Add, Mul};

use crate::record::Record;

/// What a synapse does to its target. The numbers are those of `output_type` in a network file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputType {
    /// Adds its weight.
    Excitatory = 0,
    /// Subtracts its weight.
    InhibitoryCurrent = 1,
    /// Adds to the inhibitory conductance.
    InhibitoryConductance = 2,
    /// Rewards, or punishes if negative.
    Dopamine = 3,
    /// Deafens the neuron for a time, or makes it listen.
    Blocking = 4,
}

/// The type in which a model takes its input.
pub trait Real: Copy + Default + Add<Output = Self> + Mul<Output = Self> + From<f32> {
    /// The nearest value.
    fn from_i32(value: i32) -> Self;
    /// The nearest value.
    fn from_i64(value: i64) -> Self;
}

macro_rules! reals {
    ($($type:ty)*) => {$(
        impl Real for $type {
            #[inline(always)]
            fn from_i32(value: i32) -> Self {
                value as Self
            }

            #[inline(always)]
            fn from_i64(value: i64) -> Self {
                value as Self
            }
        }
    )*};
}
reals!(f32 f64);

/// The summed weights that reach a neuron in one step, by [`OutputType`].
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct Impacts<R> {
    pub excitatory: R,
    pub inhibitory: R,
    pub conductance: R,
    pub dopamine: R,
    /// Whether an excitatory impact came from a static projection. Only models that learn get it.
    pub forced: bool,
}

/// When and for whom a step is taken.
#[derive(Clone, Copy)]
pub struct Context {
    /// The step, from 0.
    pub step: u64,
    /// Whether KNP's quirks are wanted.
    pub knp: bool,
    /// The population's random key.
    pub key: u64,
    /// The neuron's index in its population.
    pub index: u32,
}

impl Context {
    /// Four random words that depend on the seed, the neuron and the step alone.
    #[inline(always)]
    pub fn random(&self) -> [u32; 4] {
        simt::rng::philox(self.key, [self.index, self.step as u32, (self.step >> 32) as u32, 0])
    }
}

/// What is fixed for a whole network.
#[derive(Clone, Copy)]
pub struct Setting {
    /// The length of a step in ms.
    pub dt: f64,
    /// Whether KNP's quirks are wanted.
    pub knp: bool,
}

impl Setting {
    /// The factor by which a quantity with time constant `tau` (ms) shrinks in a step.
    pub fn decay(&self, field: &'static str, tau: f32) -> Result<f64, Invalid> {
        require(tau > 0.0, field, "must be above 0")?;
        Ok(libm::exp(-self.dt / f64::from(tau)))
    }

    /// The whole number of steps nearest to `duration` (ms).
    pub fn steps(&self, field: &'static str, duration: f32) -> Result<u32, Invalid> {
        require(duration >= 0.0, field, "must not be negative")?;
        Ok(libm::round(f64::from(duration) / self.dt) as u32)
    }
}

/// A parameter that a model cannot work with.
#[derive(Clone, Copy, Debug)]
pub struct Invalid {
    /// Its name.
    pub field: &'static str,
    /// The rule that it breaks, as in "must be above 0".
    pub rule: &'static str,
}

/// An error unless `holds`.
pub fn require(holds: bool, field: &'static str, rule: &'static str) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid { field, rule }) }
}

/// A neuron model. The CPU runs [`Model::step`] on vectors and the GPU on warps, so it should be
/// `#[inline(always)]`, must not panic, and should keep to arithmetic that is exact on both.
pub trait Model {
    /// Its name in a network file.
    const NAME: &'static str;
    /// The synapses that may end on it.
    const ACCEPTS: &'static [OutputType];
    /// Whether it trains its resource synapses. Only [`crate::models::resource`] does.
    const LEARNS: bool = false;
    /// 1 if an impact lands at the end of its step, as on a current that only the next step
    /// integrates. [`Model::step`] then gets it a step later, which lets partitions run further apart.
    const LAG: u32 = 0;

    /// The precision of its input.
    type Real: Real;
    /// What changes from step to step. Each neuron has its own.
    type State: Record;
    /// What a user sets: one value for all, or one for each neuron.
    type Parameters: Record;
    /// What a step needs of the parameters.
    type Constants: Record;

    /// Checks the parameters and works out the constants, once, on the host.
    fn prepare(parameters: &Self::Parameters, setting: &Setting) -> Result<Self::Constants, Invalid>;

    /// Takes one blocking impact. Those of a step come in order, before [`Model::step`].
    #[inline(always)]
    fn block(_state: &mut Self::State, _weight: f32) {}

    /// Advances a neuron by one step, and tells whether it spiked.
    fn step(
        state: &mut Self::State,
        constants: &Self::Constants,
        impacts: &Impacts<Self::Real>,
        context: &Context,
    ) -> bool;

    /// Whether a neuron that learns has training to do after this step, even without a spike.
    #[inline(always)]
    fn wants_training(_state: &Self::State, _constants: &Self::Constants, _context: &Context) -> bool {
        false
    }
}

/// The output types that `M` accepts, a bit for each.
pub const fn accepted<M: Model>() -> u32 {
    let (mut mask, mut i) = (0, 0);
    while i < M::ACCEPTS.len() {
        mask |= 1 << M::ACCEPTS[i] as u32;
        i += 1;
    }
    mask
}

/// Whether `M` is light enough for the kernel that runs 1024 threads with few registers each.
pub const fn is_lean<M: Model>() -> bool {
    !M::LEARNS
        && accepted::<M>() >> OutputType::Blocking as u32 == 0
        && M::State::WORDS + M::Constants::WORDS <= 20
}

/// `value`, or 0 once it has decayed to nothing: subnormal numbers are slow on some CPUs.
#[inline(always)]
pub fn flushed(value: f32) -> f32 {
    if value.abs() < 1e-30 { 0.0 } else { value }
}
