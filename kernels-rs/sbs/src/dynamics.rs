//! One spike's effect on one population.
//!
//! A population holds `g = scale * h`, so that no step has to normalise. With `w` the spike's row
//! of weights, a step sums `q = g * w`, turns the sum into a [`Step`] and applies that to each neuron.

use core::hint::select_unpredictable as select;

use bytemuck::{Pod, Zeroable};
use simt::math::{fma, rcp_approx};

/// A spike counts only if its sum of `g * w` is above this.
pub const LEAST_SUM: f32 = 1e-10;
/// A scale that grows past this returns to 1.
pub const MOST_SCALE: f32 = 1e10;

/// Whether an update can have left this scale. Its sign says whether the train has ended.
#[inline(always)]
pub fn is_scale(scale: f32) -> bool {
    (1.0..=MOST_SCALE).contains(&scale.abs())
}

/// The forgetting offset f, in the forms that a step uses.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Forgetting {
    growth: f32,
    share: f32,
}

impl Forgetting {
    /// An offset that is not positive forgets nothing.
    pub fn new(offset: f32, neurons: u32) -> Self {
        let offset = offset.max(0.0);
        Self { growth: 1.0 + offset, share: offset / neurons as f32 }
    }

    /// Whether nothing is forgotten.
    #[inline(always)]
    pub fn is_none(self) -> bool {
        self.share == 0.0
    }
}

/// `g <- (g + gain * q) * keep + offset`: one form for learning, forgetting, rescaling and skipping.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// The factor of `q`.
    pub gain: f32,
    /// 1, or the reciprocal of a scale that has grown too large.
    pub keep: f32,
    /// What forgetting adds.
    pub offset: f32,
}

impl Step {
    /// The step for a spike whose `q` has this `sum`. Advances `scale`.
    #[inline(always)]
    pub fn new(scale: &mut f32, sum: f32, eps: f32, forgetting: Forgetting) -> Self {
        // All that can be is worked out before the sum, which is the last value to arrive.
        let size = *scale * eps;
        let grown = fma(size, forgetting.growth, *scale);
        let rescales = grown > MOST_SCALE;
        let (keep, next) = (select(rescales, rcp_approx(grown), 1.0), select(rescales, 1.0, grown));
        let (gain, offset) = (size * rcp_approx(sum), size * keep * forgetting.share);

        let counts = sum > LEAST_SUM;
        *scale = select(counts, next, *scale);
        Self {
            gain: select(counts, gain, 0.0),
            keep: select(counts, keep, 1.0),
            offset: select(counts, offset, 0.0),
        }
    }

    /// The gain of the same step, if it is known to be *plain*: to have a `keep` of 1 and no `offset`.
    #[inline(always)]
    pub fn plain_gain(scale: &mut f32, sum: f32, eps: f32) -> f32 {
        let (size, counts) = (*scale * eps, sum > LEAST_SUM);
        *scale = select(counts, *scale + size, *scale);
        select(counts, size * rcp_approx(sum), 0.0)
    }

    /// Whether, without forgetting, steps that multiply `scale` by at most `growth` are plain.
    #[inline(always)]
    pub fn stay_plain(scale: f32, growth: f32) -> bool {
        scale * growth < 0.999 * MOST_SCALE
    }

    /// One neuron's new `g`.
    #[inline(always)]
    pub fn apply(self, g: f32, q: f32) -> f32 {
        fma(fma(self.gain, q, g), self.keep, self.offset)
    }
}
