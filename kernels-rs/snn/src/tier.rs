//! How much of the engine a piece of code is compiled with.
//!
//! A step is short, so what a network does not use still costs it registers and instructions. The
//! planner takes the lowest tier that has all that the network needs.

/// What code can rely on not to meet.
pub trait Tier {
    /// Whether there can be plastic synapses.
    const LEARNS: bool;
    /// Whether there can be anything else: rules but the trace rule, heavy models, blocking,
    /// handlers, probes, 64-bit sums, and parameters or drives that vary by neuron.
    const ALL: bool;
}

/// Light models with static synapses.
pub struct Lean;

/// Those and trace STDP.
pub struct Traced;

/// Everything.
pub struct Full;

impl Tier for Lean {
    const LEARNS: bool = false;
    const ALL: bool = false;
}

impl Tier for Traced {
    const LEARNS: bool = true;
    const ALL: bool = false;
}

impl Tier for Full {
    const LEARNS: bool = true;
    const ALL: bool = true;
}
