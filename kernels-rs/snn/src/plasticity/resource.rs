//! KNP's synaptic-resource STDP: Hebbian learning, dopamine and renormalisation.
//!
//! A resource synapse transmits through an ordinary entry, whose payload training rewrites. When it
//! last did is kept once for each source, in a [`Stamp`], so transmitting costs no more than for a
//! static synapse.

use simt::math::round_to_i64;

use super::{Common, Incoming, Learner, Rows, SYNAPSE_WORDS};
use crate::impact::Partition;
use crate::layout::{Layout, Shape, padded};
use crate::memory::{Column, Memory, TILE, Varied};
use crate::models::resource::{self as neuron, CONTINUED, FORCED, Learning, Modulation, STARTED};
use crate::record;
use crate::record::Record;
use crate::team::Team;

/// `has_contributed`.
pub const CONTRIBUTED: u32 = 1;
/// `had_hebbian_update`.
pub const HEBBIAN: u32 = 2;
/// `transmitted_at_zero`.
pub const AT_ZERO: u32 = 4;
/// The weight is known to follow from the resource.
const REWEIGHED: u32 = 8;

record! {
    /// The part of a synapse that training writes.
    pub struct State {
        /// The weight.
        weight: f32,
        /// The resource, from which the weight follows.
        resource: f32,
        /// [`CONTRIBUTED`] and its like.
        flags: u32,
        /// The address of its [`Parameters`].
        parameters: u32,
    }

    /// A synapse.
    pub struct Synapse {
        /// What training writes.
        state: State,
        /// `last_spike_step` as it was given, which holds until the stamp is set.
        given_step: u64,
        /// The address of its source's [`Stamp`].
        stamp: u32,
        /// Its entry's place in the source's row.
        rank: u32,
    }

    /// When a source last spiked.
    pub struct Stamp {
        /// The step after, or 0 if it has not.
        after: u64,
        /// The source's number.
        source: u32,
    }

    /// A synapse's parameters.
    pub struct Parameters {
        /// Those of every rule.
        common: Common,
        /// The delay.
        delay: u32,
        /// The weight without resource.
        w_min: f32,
        /// The weight with endless resource.
        w_max: f32,
        /// What each spike of the target takes from the resource.
        d_u: f32,
        /// Steps for which an arrival counts as contributing.
        period: u32,
    }
}

impl Synapse {
    /// The step at which it last transmitted, and whether it ever has.
    #[inline(always)]
    pub fn last_spike(&self, stamp: &Stamp) -> (u64, bool) {
        match stamp.after {
            0 => (self.given_step, self.given_step != 0 || self.state.flags & AT_ZERO != 0),
            after => (after - 1, true),
        }
    }

    #[inline(always)]
    fn arrived_lately(&self, stamp: &Stamp, p: &Parameters, t: u64, knp: bool) -> bool {
        let (sent, transmitted) = self.last_spike(stamp);
        let arrival = sent.wrapping_add(p.delay.into());
        if knp {
            let (early, start) = (arrival.wrapping_sub(1), t.wrapping_sub(p.period.into()));
            (early >= start.min(t)) & (early <= start.max(t))
        } else {
            transmitted & (t.wrapping_sub(arrival) < p.period.into())
        }
    }
}

/// A neuron's unlocked resource synapses, as a team works through them.
struct Unlocked<'a, C, R, T> {
    cold: C,
    rows: &'a R,
    team: &'a T,
    incoming: &'a Incoming,
}

impl<C: Memory, R: Rows, T: Team> Unlocked<'_, C, R, T> {
    /// Lets `change` edit each one's resource and flags, and reweighs it.
    #[inline(always)]
    fn update(&self, mut change: impl FnMut(&mut Synapse, &Stamp, &Parameters)) {
        let (mut loaded, mut p) = (u32::MAX, Parameters::default());
        for at in self.team.share(self.incoming.resource, self.incoming.trace, SYNAPSE_WORDS) {
            let mut synapse: Synapse = self.cold.record(at);
            let stamp: Stamp = self.cold.record(synapse.stamp);
            let old = synapse.state;
            if loaded != old.parameters {
                (loaded, p) = (old.parameters, self.cold.record(old.parameters));
            }
            if p.common.locked {
                continue;
            }
            change(&mut synapse, &stamp, &p);
            let state = &mut synapse.state;
            if state.resource != old.resource || old.flags & REWEIGHED == 0 {
                let (held, span) = (state.resource.max(0.0), p.w_max - p.w_min);
                // The bounds are what keeps the fixed-point sums from wrapping, should a resource overflow.
                state.weight = (p.w_min + span * held / (span + held)).min(p.w_max).max(p.w_min);
                state.flags |= REWEIGHED;
                self.rows.set_payload(stamp.source, synapse.rank, p.common.payload(state.weight));
            }
            self.cold.set_record(at, state);
        }
    }

    #[inline(always)]
    fn count(&self) -> i64 {
        let all = self.team.share(self.incoming.resource, self.incoming.trace, SYNAPSE_WORDS);
        let locked = |at| self.cold.record::<Common>(self.cold.record::<State>(at).parameters).locked;
        self.team.sum([all.map(|at| i64::from(!locked(at))).sum()])[0]
    }
}

/// Trains a neuron that has spiked, received dopamine or too much free resource.
#[inline(always)]
pub fn train<H: Memory, C: Memory>(
    partition: &Partition<H, C>,
    rows: &impl Rows,
    team: &impl Team,
    (learner, shape, incoming): (&Learner, &Shape, &Incoming),
    t: u64,
) {
    let (hot, knp) = (partition.hot, partition.layout.has(Layout::KNP));
    let mut column = Column { rows: hot.skip(learner.state), lane: learner.details % TILE };
    let neuron::State { learner: mut n, base: mut modulation } =
        neuron::State::<Modulation>::read(&column, 0);
    let own = Column { rows: column.rows.skip((learner.details >> 8) * TILE), ..column };
    let shared = hot.skip(learner.shape + padded::<Shape>());
    let p = Learning::read(&Varied { shared, own, varied: shape.varied }, 0);
    let synapses = Unlocked { cold: partition.cold, rows, team, incoming };
    let dopamine = modulation.dopamine_value;

    if learner.details & Learner::SPIKED != 0 {
        note_spike(&mut n, &p, dopamine, t, knp);
        let (status, gain, scale) = (n.isi_status, p.d_h * plasticity(n.stability), shape.training_scale);
        let (mut positive, mut drained, mut counts) = (0, 0, 0);
        synapses.update(
            #[inline(always)]
            |synapse, stamp, q| {
                let hit = u32::from(synapse.arrived_lately(stamp, q, t, knp)) * CONTRIBUTED;
                let s = &mut synapse.state;
                positive += round_to_i64(s.weight.max(0.0) * scale);
                s.flags =
                    if status == CONTINUED { s.flags } else { s.flags & !(CONTRIBUTED | HEBBIAN) } | hit;
                let gains = (status != FORCED) & (s.flags & (CONTRIBUTED | HEBBIAN) == CONTRIBUTED);
                if status != FORCED {
                    s.resource = s.resource - q.d_u + if gains { gain } else { 0.0 };
                    s.flags |= u32::from(gains) * HEBBIAN;
                    drained += round_to_i64(q.d_u * scale);
                }
                counts += 1 << 32 | i64::from(gains);
            },
        );
        let [positive, drained, counts] = team.sum([positive, drained, counts]);
        let freed = drained as f64 / f64::from(scale) - f64::from(counts as u32) * f64::from(gain);
        n.free_synaptic_resource = (f64::from(n.free_synaptic_resource) + freed) as f32;
        if knp || counts != 0 {
            let coefficient = f64::from(p.synapse_sum_threshold_coefficient);
            modulation.additional_threshold = coefficient * (positive as f64 / f64::from(scale));
        }
    }

    if dopamine > 0.0 || (dopamine < 0.0 && n.isi_status != FORCED) {
        let in_time = t.wrapping_sub(n.last_spike_step) <= p.dopamine_plasticity_time.into();
        let (gain, mut gainers) = ((dopamine * f64::from(plasticity(n.stability))) as f32, 0);
        synapses.update(
            #[inline(always)]
            |Synapse { state, .. }, _, _| {
                let gains = in_time & (state.flags & CONTRIBUTED != 0);
                state.resource += if gains { gain } else { 0.0 };
                gainers += i64::from(gains);
            },
        );
        let given = team.sum([gainers])[0] as f64 * f64::from(gain);
        n.free_synaptic_resource = (f64::from(n.free_synaptic_resource) - given) as f32;
        n.stability = stability_after(&n, &p, dopamine, t, knp) as f32;
    }

    if n.overflows(&p, t) {
        let share =
            n.free_synaptic_resource / (synapses.count() + i64::from(p.resource_drain_coefficient)) as f32;
        synapses.update(
            #[inline(always)]
            |synapse, _, _| synapse.state.resource += share,
        );
        n.free_synaptic_resource = 0.0;
    }

    team.sync();
    if team.rank() == 0 {
        neuron::State { learner: n, base: modulation }.write(&mut column, 0);
    }
}

/// The factor by which stability slows learning.
#[inline(always)]
fn plasticity(stability: f32) -> f32 {
    libm::exp2f(-stability.max(0.0))
}

#[inline(always)]
fn note_spike(n: &mut neuron::Learner, p: &Learning, dopamine: f64, t: u64, knp: bool) {
    n.last_spike_step = t;
    if n.is_being_forced {
        n.isi_status = FORCED;
        return;
    }
    let gap = if knp { n.last_step.wrapping_sub(t) } else { t.wrapping_sub(n.last_step) };
    let close = gap < p.isi_max.into();
    match n.isi_status {
        STARTED if close => n.isi_status = CONTINUED,
        STARTED if knp => {}
        CONTINUED if close && dopamine == 0.0 => {}
        _ => (n.isi_status, n.first_isi_spike) = (STARTED, t),
    }
    n.last_step = t;
    if n.isi_status == STARTED {
        n.stability -= p.stability_change_at_isi;
    }
}

#[inline(always)]
fn stability_after(n: &neuron::Learner, p: &Learning, dopamine: f64, t: u64, knp: bool) -> f64 {
    let (stability, rate) = (f64::from(n.stability), f64::from(p.stability_change_parameter));
    if n.is_being_forced || dopamine < 0.0 {
        return (stability - rate * if knp { dopamine } else { dopamine.abs() }).max(0.0);
    }
    let late = t.wrapping_sub(n.first_isi_spike).wrapping_sub(p.isi_max.into());
    let late = if knp { late } else { (late as i64).unsigned_abs() };
    stability + rate * dopamine * (2.0 - late as f64 / f64::from(p.isi_max)).max(-1.0)
}
