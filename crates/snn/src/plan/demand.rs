//! What each projection and drive asks of the sums that it adds to.

use quadriga_snn_kernels::connect::Wiring;
use serde::{Deserialize, Serialize};

use super::background::Background;
use super::wired::{BLOCKING, Form, Lists, Wired};
use crate::network::resolve::Resolved;
use crate::{Error, Network, Result, Rule, Values};

/// Additive weights have no bound, so the scales are chosen again at each multiple of this step.
pub const ADDITIVE_HORIZON: u64 = 1 << 20;

/// The most that can reach one sum in one step.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Load {
    positive: f64,
    negative: f64,
    pub impacts: f64,
}

impl Load {
    /// `count` impacts with weights from `min` to `max`.
    pub fn of(count: f64, min: f64, max: f64) -> Self {
        Self { positive: count * max.max(0.0), negative: count * (-min).max(0.0), impacts: count }
    }

    fn merge(self, other: Self, with: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            positive: with(self.positive, other.positive),
            negative: with(self.negative, other.negative),
            impacts: with(self.impacts, other.impacts),
        }
    }

    pub fn plus(self, other: Self) -> Self {
        self.merge(other, |a, b| a + b)
    }

    /// The largest magnitude of the sum.
    pub fn reach(self) -> f64 {
        self.positive.max(self.negative)
    }
}

/// What one projection or drive asks of a sum.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Demand {
    pub place: String,
    pub load: Load,
    /// The mean magnitude of its weights; 0 if they all are.
    pub magnitude: f64,
    /// The least exponent at which its given weights are exact, where that is asked for.
    pub exact_from: Option<i32>,
}

impl Demand {
    /// A projection's, for each output type that it has. `repeats` are those of the inputs.
    pub fn of_projection(network: &Network, wired: &Wired, repeats: &[u32]) -> Result<[Option<Self>; 4]> {
        let (projection, place) = (wired.projection, wired.projection.place());
        let emitting = network.populations.len() + network.handlers.len();
        let repeats_of = |position: &usize| position.checked_sub(emitting).map_or(1, |input| repeats[input]);
        let times: f64 = wired.sender_positions.iter().map(repeats_of).map(f64::from).sum();
        if projection.rule == Rule::Trace && times > 1.0 {
            let cause =
                format!("trace STDP takes one spike a step, and {:?} repeats an index", projection.pre);
            return Err(Error::invalid(place, cause));
        }
        let (loads, magnitude) = match &wired.form {
            Form::Generated { wiring, weight, output, .. } => {
                let load =
                    Load::of(times * most_incoming(wired, wiring), weight.min.into(), weight.max.into());
                // The mean of a sample, halved to be safe.
                let sampled = (0..1024).map(|i| f64::from(weight.draw([i, 0]).abs())).sum::<f64>() / 2048.0;
                (std::array::from_fn(|i| (i == *output).then_some(load)), sampled)
            }
            Form::Listed(lists) => listed_loads(network, wired, lists, times)?,
        };
        let is_drawn = matches!(projection.params.get("weight"), Some(Values::Random(_)));
        let exact = network.populations[wired.post].model_info()?.in_f64
            && projection.rule == Rule::Static
            && !is_drawn;
        Ok(std::array::from_fn(|output| {
            let load = loads[output]?;
            let exact_from = match &wired.form {
                _ if !exact => None,
                Form::Generated { weight, .. } => exact_from([weight.min].into_iter()),
                Form::Listed(lists) => {
                    let own = (0..lists.pairs.len()).filter(|&i| lists.output.bits(i) as usize == output);
                    exact_from(own.map(|i| lists.weight.f32(i)))
                }
            };
            Some(Self { place: place.clone(), load, magnitude, exact_from })
        }))
    }

    pub fn of_drive(network: &Network, drive: &Background) -> Result<Self> {
        let (load, magnitude) = drive.load();
        let exact = network.populations[drive.target].model_info()?.in_f64;
        let exact_from = exact_from(drive.shared_weight().filter(|_| exact).into_iter());
        Ok(Self { place: drive.place.clone(), load, magnitude, exact_from })
    }

    /// That of what was sent under earlier weights, of which no cell holds more than `largest`.
    pub fn in_flight(largest: f64) -> Self {
        let (place, load) = ("the impacts in flight".into(), Load::of(1.0, -largest, largest));
        Self { place, load, magnitude: 0.0, exact_from: None }
    }
}

/// The least power of two that makes each of `weights` whole, unless they are all 0.
fn exact_from(weights: impl Iterator<Item = f32>) -> Option<i32> {
    let fraction_bits =
        |weight: f64| 52 - libm::ilogb(weight) - (weight.to_bits() | 1 << 52).trailing_zeros() as i32;
    weights.filter(|&weight| weight != 0.0).map(|weight| fraction_bits(weight.into())).max()
}

/// A bound on a neuron's in-degree. Where that is random, Bernstein's inequality puts the chance
/// of passing the bound below e^-100.
fn most_incoming(wired: &Wired, wiring: &Wiring) -> f64 {
    let mean = (wired.count() / f64::from(wiring.targets.max(1))).ceil();
    let likely = mean + 15.0 * mean.sqrt() + 70.0;
    match wiring.kind {
        Wiring::OUT_DEGREE | Wiring::TOTAL => likely.min(wired.count()),
        Wiring::PROBABILITY => likely.min(wiring.sources.into()),
        Wiring::ALL_BUT_SELF => wiring.sources.into(),
        _ => mean,
    }
}

fn listed_loads(
    network: &Network,
    wired: &Wired,
    lists: &Lists,
    times: f64,
) -> Result<([Option<Load>; 4], f64)> {
    let (projection, len) = (wired.projection, lists.pairs.len());
    let pair = |first, second| -> Result<Option<(Resolved, Resolved)>> {
        let values = |field| network.synapse_values(projection, &lists.pairs, field);
        Ok(Some((values(first)?, values(second)?)))
    };
    let limits = match projection.rule {
        Rule::Static => None,
        Rule::Additive => pair("tau_plus", "tau_minus")?,
        Rule::Resource | Rule::Trace => pair("w_min", "w_max")?,
    };
    // A few synapses onto many neurons should not cost a load for each neuron.
    let size = network.populations[wired.post].size as usize;
    let mut few = (len < size / 16).then(|| lists.pairs.target.clone());
    few.iter_mut().for_each(|targets| targets.sort_unstable());
    let number =
        |target| few.as_ref().map_or(target as usize, |few| few.partition_point(|&other| other < target));

    let mut loads: [Vec<Load>; 4] = Default::default();
    let (mut magnitudes, mut spans, mut summed) = (0.0, 0.0, 0.0_f64);
    for i in 0..len {
        let weight = f64::from(lists.weight.f32(i));
        let (mut min, mut max, mut span) = (weight, weight, 0.0);
        if let Some((a, b)) = limits.as_ref().map(|(a, b)| (f64::from(a.f32(i)), f64::from(b.f32(i)))) {
            if projection.rule == Rule::Additive {
                // An update adds at most 1 for each pair of times, and needs a full list of them.
                let full = (a + b).ceil() + 1.0;
                (max, span) = (max + 2.0 * full * (full + times * ADDITIVE_HORIZON as f64), 1.0);
            } else if a <= b {
                (min, max, span) = (min.min(a), max.max(b), b - a);
            } else {
                let cause = format!("synapse {i} has w_min {}, which is above w_max {}", a as f32, b as f32);
                return Err(Error::invalid(projection.place(), cause));
            }
        }
        let output = lists.output.bits(i) as usize;
        if output != BLOCKING {
            if loads[output].is_empty() {
                loads[output] = vec![Load::default(); few.as_ref().map_or(size, Vec::len)];
            }
            let load = &mut loads[output][number(lists.pairs.target[i])];
            *load = load.plus(Load::of(times, min, max));
            (magnitudes, spans, summed) = (magnitudes + weight.abs(), spans + span, summed + 1.0);
        }
    }
    // Learning may leave the weights well below where they start, in the lower part of their range.
    let means = [magnitudes, spans / 16.0].into_iter().filter(|&sum| sum > 0.0).map(|sum| sum / summed);
    let worst = |loads: Vec<Load>| loads.into_iter().reduce(|a, b| a.merge(b, f64::max));
    Ok((loads.map(worst), means.reduce(f64::min).unwrap_or(0.0)))
}
