//! Connectors: which pairs a projection joins.
//!
//! A connector's synapses come in *items*, each of which can be generated without the others, on
//! any thread of any device. The order of items and of synapses in an item is the projection's.

use bytemuck::{Pod, Zeroable};
use simt::rng::{philox, uniform_f64};

use crate::random::below;

/// A connector with its sizes and its random key.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Wiring {
    /// The random key.
    pub key: u64,
    /// The number of items.
    pub items: u64,
    /// For [`Self::PROBABILITY`], `1 / ln(1 - p)`.
    pub skip: f64,
    /// One of the constants below.
    pub kind: u32,
    /// The size of the source.
    pub sources: u32,
    /// The size of the target.
    pub targets: u32,
    /// The degree, or for [`Self::PROBABILITY`] the targets that an item covers.
    pub count: u32,
}

/// A synapse as a connector gives it.
#[derive(Clone, Copy)]
pub struct Pair {
    /// The index in the source.
    pub source: u32,
    /// The index in the target.
    pub target: u32,
    /// Names the synapse when its fields are drawn.
    pub id: [u32; 2],
}

impl Wiring {
    /// Every pair.
    pub const ALL: u32 = 0;
    /// Every pair of different indices.
    pub const ALL_BUT_SELF: u32 = 1;
    /// Equal blocks of the larger side, each with one neuron of the smaller.
    pub const ALIGNED: u32 = 2;
    /// `count` random sources for each target.
    pub const IN_DEGREE: u32 = 3;
    /// `count` random targets for each source.
    pub const OUT_DEGREE: u32 = 4;
    /// Random pairs.
    pub const TOTAL: u32 = 5;
    /// Each pair by chance.
    pub const PROBABILITY: u32 = 6;

    /// Visits the synapses of one item, in order.
    #[inline(always)]
    pub fn pairs(&self, item: u32, mut visit: impl FnMut(Pair)) {
        // Only `PROBABILITY` goes round more than once: it jumps from one synapse to the next.
        let (mut passed, mut draw) = (0.0, 0);
        loop {
            let id = [item, draw];
            let random = || philox(self.key, [item, draw, 0, 0]);
            let (source, target) = match self.kind {
                Self::ALL | Self::ALL_BUT_SELF => (item / self.targets, item % self.targets),
                Self::ALIGNED => {
                    let larger = self.sources.max(self.targets);
                    (item / (larger / self.sources), item / (larger / self.targets))
                }
                Self::PROBABILITY => {
                    let [a, b, ..] = random();
                    let chance = 1.0 - uniform_f64(u64::from(a) << 32 | u64::from(b));
                    passed += simt::math::floor_f64(libm::log(chance) * self.skip);
                    let spans = self.targets.div_ceil(self.count);
                    let first = item % spans * self.count;
                    if passed >= f64::from(self.count.min(self.targets - first)) {
                        return;
                    }
                    (item / spans, first + passed as u32)
                }
                kind => {
                    let [a, b, c, d] = random();
                    let (source, target) = (below(self.sources, [a, b]), below(self.targets, [c, d]));
                    match kind {
                        Self::IN_DEGREE => (source, item / self.count),
                        Self::OUT_DEGREE => (item / self.count, target),
                        _ => (source, target),
                    }
                }
            };
            if self.kind != Self::ALL_BUT_SELF || source != target {
                visit(Pair { source, target, id });
            }
            if self.kind != Self::PROBABILITY {
                return;
            }
            (passed, draw) = (passed + 1.0, draw + 1);
        }
    }
}
