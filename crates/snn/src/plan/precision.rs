//! Choosing the fixed-point format of each sum.
//!
//! The scale is the largest power of two at which the worst case, every synapse of a neuron
//! speaking in one step, cannot wrap. The sum has 32 bits if that scale then rounds no weight by
//! more than [`TOLERANCE`] of its projection's mean magnitude, and otherwise 64. Models in `f64`,
//! whose thresholds hand-made networks meet exactly, take 32 only if no given static weight is rounded at all.

use std::collections::HashMap;

use quadriga_snn_kernels::connect::Wiring;
use quadriga_snn_kernels::layout::Sum;
use serde::{Deserialize, Serialize};

use super::InFlight;
use super::background::Background;
use super::wired::{BLOCKING, Form, Lists, Wired};
use crate::network::resolve::Resolved;
use crate::{Error, Network, Result, Rule, Values};

const TOLERANCE: f64 = 1e-4;
/// Additive weights have no bound, so the scales are chosen again at each multiple of this step.
pub const ADDITIVE_HORIZON: u64 = 1 << 20;

/// How one sum is kept.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Format {
    /// A weight is multiplied by two to this power.
    pub exponent: i32,
    pub wide: bool,
}

impl Format {
    pub fn sum(self, row: u32) -> Sum {
        Sum { row, unit: libm::scalbnf(if self.wide { -1.0 } else { 1.0 }, self.exponent.saturating_neg()) }
    }
}

/// The formats of a network's sums, and what they assume.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Precision {
    /// For each population and output type, unless nothing adds to it.
    pub formats: Vec<[Option<Format>; 4]>,
    /// For each input, the most times that an index may spike in one step.
    pub repeats: Vec<u32>,
    /// For each population, the power of two that keeps the sums of its training within 63 bits.
    pub training: Vec<i32>,
}

/// The most that can reach one sum in one step.
#[derive(Clone, Copy, Default)]
pub struct Load {
    positive: f64,
    negative: f64,
    impacts: f64,
}

impl Load {
    /// `count` impacts with weights from `min` to `max`.
    pub fn of(count: f64, min: f64, max: f64) -> Self {
        Self { positive: count * max.max(0.0), negative: count * (-min).max(0.0), impacts: count }
    }

    fn merge(self, other: Self, with: fn(f64, f64) -> f64) -> Self {
        Self {
            positive: with(self.positive, other.positive),
            negative: with(self.negative, other.negative),
            impacts: with(self.impacts, other.impacts),
        }
    }

    fn plus(self, other: Self) -> Self {
        self.merge(other, |a, b| a + b)
    }
}

/// What one projection or drive asks of a sum.
struct Demand {
    place: String,
    load: Load,
    /// The mean magnitude of its weights; 0 if they all are.
    magnitude: f64,
    /// The least exponent at which its given weights are exact, where that is asked for.
    exact_from: Option<i32>,
}

/// The least power of two that makes each of `weights` whole, unless they are all 0.
fn exact_from(weights: impl Iterator<Item = f32>) -> Option<i32> {
    let fraction_bits =
        |weight: f64| 52 - libm::ilogb(weight) - (weight.to_bits() | 1 << 52).trailing_zeros() as i32;
    weights.filter(|&weight| weight != 0.0).map(|weight| fraction_bits(weight.into())).max()
}

impl Precision {
    pub(super) fn new(
        network: &Network,
        wired: &[Wired],
        drives: &[Background],
        in_flight: Option<&InFlight>,
    ) -> Result<Self> {
        let mut repeats: Vec<_> = network.inputs.iter().map(|input| input.repeats()).collect();
        for (now, &before) in repeats.iter_mut().zip(in_flight.iter().flat_map(|old| &old.precision.repeats))
        {
            *now = before.max(*now);
        }
        let by_name: HashMap<_, _> = network.inputs.iter().map(|input| &input.name).zip(&repeats).collect();
        let repeats_of = |name: &String| by_name.get(name).map_or(1, |&&repeats| repeats);
        let mut demands: Vec<[Vec<Demand>; 4]> =
            network.populations.iter().map(|_| Default::default()).collect();
        let in_f64 =
            |population: usize| network.populations[population].model_info().map(|model| model.in_f64);
        for wired in wired {
            let (projection, place) = (wired.projection, wired.projection.place());
            let times = f64::from(projection.senders().map(repeats_of).sum::<u32>());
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
                    let sampled =
                        (0..1024).map(|i| f64::from(weight.draw([i, 0]).abs())).sum::<f64>() / 2048.0;
                    (std::array::from_fn(|i| (i == *output).then_some(load)), sampled)
                }
                Form::Listed(lists) => listed_loads(network, wired, lists, times)?,
            };
            let is_drawn = matches!(projection.params.get("weight"), Some(Values::Random(_)));
            let exact = in_f64(wired.post)? && projection.rule == Rule::Static && !is_drawn;
            for (output, load) in loads.into_iter().enumerate() {
                let Some(load) = load else { continue };
                let exact_from = match &wired.form {
                    _ if !exact => None,
                    Form::Generated { weight, .. } => exact_from([weight.min].into_iter()),
                    Form::Listed(lists) => {
                        let own = (0..lists.pairs.len()).filter(|&i| lists.output.bits(i) as usize == output);
                        exact_from(own.map(|i| lists.weight.f32(i)))
                    }
                };
                demands[wired.post][output].push(Demand {
                    place: place.clone(),
                    load,
                    magnitude,
                    exact_from,
                });
            }
        }
        for drive in drives {
            let (load, magnitude) = drive.load();
            let exact_from =
                if in_f64(drive.target)? { exact_from(drive.shared_weight().into_iter()) } else { None };
            demands[drive.target][drive.output].push(Demand {
                place: drive.place.clone(),
                load,
                magnitude,
                exact_from,
            });
        }
        for (population, output, value) in in_flight.iter().flat_map(|in_flight| in_flight.largest_sums()) {
            let (place, load) = ("the impacts in flight".into(), Load::of(1.0, -value, value));
            demands[population][output].push(Demand { place, load, magnitude: 0.0, exact_from: None });
        }
        let formats_of =
            |[a, b, c, d]: &[Vec<Demand>; 4]| Ok([choose(a)?, choose(b)?, choose(c)?, choose(d)?]);
        Ok(Self {
            formats: demands.iter().map(formats_of).collect::<Result<_>>()?,
            repeats,
            training: training_exponents(network, wired)?,
        })
    }
}

fn training_exponents(network: &Network, all: &[Wired]) -> Result<Vec<i32>> {
    let mut bounds = vec![1e-20; network.populations.len()];
    for wired in all.iter().filter(|wired| wired.projection.rule == Rule::Resource) {
        let Form::Listed(Lists { pairs, .. }) = &wired.form else { continue };
        for field in ["weight", "w_max", "d_u"] {
            let values = network.synapse_values(wired.projection, pairs, field)?;
            bounds[wired.post] += (0..pairs.len()).map(|i| f64::from(values.f32(i).abs())).sum::<f64>();
        }
    }
    Ok(bounds.into_iter().map(|bound| (61 - libm::ilogb(bound)).clamp(-126, 126)).collect())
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
            loads[output].resize(network.populations[wired.post].size as usize, Load::default());
            let load = &mut loads[output][lists.pairs.target[i] as usize];
            *load = load.plus(Load::of(times, min, max));
            (magnitudes, spans, summed) = (magnitudes + weight.abs(), spans + span, summed + 1.0);
        }
    }
    // Learning may leave the weights well below where they start, in the lower part of their range.
    let means = [magnitudes, spans / 16.0].into_iter().filter(|&sum| sum > 0.0).map(|sum| sum / summed);
    let worst = |loads: Vec<Load>| loads.into_iter().reduce(|a, b| a.merge(b, f64::max));
    Ok((loads.map(worst), means.reduce(f64::min).unwrap_or(0.0)))
}

fn choose(demands: &[Demand]) -> Result<Option<Format>> {
    let reach = |load: &Load| load.positive.max(load.negative);
    let Some(heaviest) = demands.iter().max_by(|a, b| reach(&a.load).total_cmp(&reach(&b.load))) else {
        return Ok(None);
    };
    let load = demands.iter().fold(Load::default(), |load, demand| load.plus(demand.load));
    let finest = demands.iter().filter(|demand| demand.magnitude > 0.0);
    let finest = finest.min_by(|a, b| a.magnitude.total_cmp(&b.magnitude));
    for (wide, bits) in [(false, 31), (true, 63)] {
        // Each impact may be rounded away from zero by half a unit.
        let room = libm::scalbn(0.999, bits) - load.impacts;
        let exponent = if reach(&load) > 0.0 { libm::ilogb(room / reach(&load)).min(126) } else { 126 };
        let rounding = libm::scalbn(0.5, exponent.saturating_neg());
        let exact = demands.iter().all(|demand| demand.exact_from.is_none_or(|least| least <= exponent));
        if (wide || exact)
            && room > 0.0
            && exponent >= -126
            && finest.is_none_or(|fine| rounding <= TOLERANCE * fine.magnitude)
        {
            return Ok(Some(Format { exponent, wide }));
        }
    }
    let finest = finest.unwrap_or(heaviest);
    let cause = format!(
        "64 bits cannot hold its weights of about {:.1e} in one sum with those of {}, which may reach {:.1e}",
        finest.magnitude,
        heaviest.place,
        reach(&load)
    );
    Err(Error::invalid(&finest.place, cause))
}
