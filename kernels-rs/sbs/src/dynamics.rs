//! One spike's effect on one population.
//!
//! A population holds `g = scale * h`, so that no step has to normalise. With `w` the spike's row
//! of weights, a step sums `g * w`, turns the sum into a [`Step`] and applies that to each neuron.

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
}

/// `g <- g * (keep + gain * w) + offset`: learning, forgetting, rescaling and skipping all cost a
/// neuron the same two instructions.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// 1, or the reciprocal of a scale that has grown too large.
    pub keep: f32,
    /// The weight's factor.
    pub gain: f32,
    /// What forgetting adds.
    pub offset: f32,
}

impl Step {
    /// The step for a spike whose `g * w` has this `sum`. Advances `scale`.
    #[inline(always)]
    pub fn new(scale: &mut f32, sum: f32, eps: f32, forgetting: Forgetting) -> Self {
        // All that can be is worked out before the sum, which is the last value to arrive.
        let scaled_eps = *scale * eps;
        let grown = fma(scaled_eps, forgetting.growth, *scale);
        let (inverse, rescales) = (rcp_approx(grown), grown > MOST_SCALE);
        let keep = if rescales { inverse } else { 1.0 };
        let next = if rescales { 1.0 } else { grown };
        let size = scaled_eps * keep;
        let (gain, offset) = (size * rcp_approx(sum), size * forgetting.share);

        let counts = sum > LEAST_SUM;
        *scale = if counts { next } else { *scale };
        Self {
            keep: if counts { keep } else { 1.0 },
            gain: if counts { gain } else { 0.0 },
            offset: if counts { offset } else { 0.0 },
        }
    }

    /// One neuron's new `g`.
    #[inline(always)]
    pub fn apply(self, g: f32, weight: f32) -> f32 {
        fma(g, fma(self.gain, weight, self.keep), self.offset)
    }
}
