//! STDP by exponential traces, with soft bounds.
//!
//! Each synapse keeps both traces and the step at which they were last right, so it costs nothing
//! between its events and its delay is its own affair. A spike only marks it as due; the weight is
//! read on arrival.

use super::{Common, SYNAPSE_WORDS};
use crate::impact::{ADD, Entry, Partition, payload};
use crate::layout::{Clock, Header, Table};
use crate::memory::Memory;
use crate::record;
use crate::team::Team;
use crate::tier::Tier;

record! {
    /// What changes.
    pub struct State {
        /// The weight.
        weight: f32,
        /// Jumps by 1 when a spike arrives.
        presynaptic_trace: f32,
        /// Jumps by 1 when the target spikes.
        postsynaptic_trace: f32,
        /// The low half of the step that the traces belong to.
        trace_step: u32,
    }

    /// A synapse.
    pub struct Synapse {
        /// What changes.
        state: State,
        /// The address of its [`Parameters`].
        parameters: u32,
        /// Its cell in a slot, and what to do there.
        place: u32,
    }

    /// Its parameters.
    pub struct Parameters {
        /// Those of every rule.
        common: Common,
        /// `dt / tau_plus`.
        presynaptic_fade: f32,
        /// `dt / tau_minus`.
        postsynaptic_fade: f32,
        /// `learning_rate`.
        potentiation: f32,
        /// `learning_rate * asymmetry`.
        depression: f32,
        /// The least weight.
        w_min: f32,
        /// The greatest weight.
        w_max: f32,
    }
}

impl State {
    #[inline(always)]
    fn at(self, step: u64, p: &Parameters) -> Self {
        let elapsed = (step as u32).wrapping_sub(self.trace_step) as f32;
        Self {
            weight: self.weight,
            presynaptic_trace: self.presynaptic_trace * faded(elapsed * p.presynaptic_fade),
            postsynaptic_trace: self.postsynaptic_trace * faded(elapsed * p.postsynaptic_fade),
            trace_step: step as u32,
        }
    }

    #[inline(always)]
    fn change(&mut self, by: f32, p: &Parameters) {
        if !p.common.locked {
            self.weight = (self.weight + by).max(p.w_min).min(p.w_max);
        }
    }
}

/// `exp(-x)` for `x >= 0`, within 3e-7 (1 + x) of it, with no branch and the same bits everywhere.
#[inline(always)]
fn faded(x: f32) -> f32 {
    use simt::math::{fma, round_even, round_to_i32};
    let halvings = (x * core::f32::consts::LOG2_E).min(100.0);
    let rest = (round_even(halvings) - halvings) * core::f32::consts::LN_2;
    let series = [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    let mut sum = 1.0 / 720.0;
    simt::unroll!(for i in 0..6 {
        sum = fma(sum, rest, series[i])
    });
    if halvings < 100.0 { sum * f32::from_bits(((127 - round_to_i32(halvings)) as u32) << 23) } else { 0.0 }
}

/// Notes that a spike reaches plastic synapse `number` in `slot`.
#[inline(always)]
pub fn mark_due<H: Memory, C: Memory>(partition: &Partition<H, C>, number: u32, slot: u32) {
    let Header { due, due_counts, synapses, .. } = partition.header();
    let (list, place) =
        (partition.cold.skip(due.at + 2 * slot * due.len), partition.hot.fetch_add(due_counts + slot, 1));
    partition.cold.prefetch_early(synapses + number * SYNAPSE_WORDS);
    if place < due.len {
        list.set(place, number);
    } else {
        list.or(due.len + number / 32, 1 << (number % 32));
    }
}

/// Passes on the number of each synapse that is due, of a slot's `count`, and empties its `list`.
/// `soon` hears of most of them a little earlier.
#[inline(always)]
pub fn take_due(
    list: impl Memory,
    due: &Table,
    count: u32,
    team: &impl Team,
    soon: impl Fn(u32),
    mut visit: impl FnMut(u32),
) {
    for word in team.share(0, if count > due.len { 2 * due.len } else { count }, 1) {
        let later = word + 16 * team.size();
        if later < count.min(due.len) {
            soon(list.get(later));
        }
        let (first, mut bits) =
            if word < due.len { (list.get(word), 1) } else { (32 * (word - due.len), list.take(word)) };
        while bits != 0 {
            visit(first + bits.trailing_zeros());
            bits &= bits - 1;
        }
    }
}

/// Delivers the spikes that arrive in this step. Unless there are none, it ends with the team's barrier.
#[inline(always)]
pub fn arrivals<T: Tier, H: Memory, C: Memory>(partition: &Partition<H, C>, team: &impl Team, clock: &Clock) {
    let Header { due, due_counts, synapses, .. } = partition.header();
    let count = partition.hot.get(due_counts + clock.slot);
    if count == 0 {
        return;
    }
    take_due(
        partition.cold.skip(due.at + 2 * clock.slot * due.len),
        &due,
        count,
        team,
        |number| partition.cold.prefetch(synapses + number * SYNAPSE_WORDS),
        #[inline(always)]
        |number| {
            on_arrival::<T, H, C>(partition, synapses + number * SYNAPSE_WORDS, clock.slot, clock.step())
        },
    );
    team.sync();
    if team.rank() == 0 {
        partition.hot.set(due_counts + clock.slot, 0);
    }
}

/// Delivers the spike that reaches the synapse at `at`, and depresses it.
#[inline(always)]
fn on_arrival<T: Tier, H: Memory, C: Memory>(partition: &Partition<H, C>, at: u32, slot: u32, step: u64) {
    let synapse: Synapse = partition.cold.record(at);
    let p: Parameters = partition.cold.record(synapse.parameters);
    let mut state = synapse.state.at(step, &p);
    partition.land::<T>(
        Entry {
            place: synapse.place,
            payload: payload(if T::ALL { synapse.place } else { ADD }, state.weight, p.common.scale),
        },
        slot,
        step,
    );
    state.change(-p.depression * (state.weight - p.w_min) * state.postsynaptic_trace, &p);
    state.presynaptic_trace += 1.0;
    partition.cold.set_record(at, &state);
}

/// Potentiates the synapse at `at`, whose target has spiked.
#[inline(always)]
pub fn on_post_spike(cold: impl Memory, at: u32, step: u64) {
    let synapse: Synapse = cold.record(at);
    let p: Parameters = cold.record(synapse.parameters);
    let mut state = synapse.state.at(step, &p);
    state.change(p.potentiation * (p.w_max - state.weight) * state.presynaptic_trace, &p);
    state.postsynaptic_trace += 1.0;
    cold.set_record(at, &state);
}
