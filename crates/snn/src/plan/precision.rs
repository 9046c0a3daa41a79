//! Choosing the fixed-point format of each sum.
//!
//! The scale is the largest power of two at which the worst case, every synapse of a neuron
//! speaking in one step, cannot wrap. The sum has 32 bits if that scale then rounds no weight by
//! more than [`TOLERANCE`] of its projection's mean magnitude, and otherwise 64. Models in `f64`,
//! whose thresholds hand-made networks meet exactly, take 32 only if no given static weight is rounded at all.
//!
//! When weights are written a sum keeps its format for as long as that still meets these terms.

use std::collections::BTreeSet;

use quadriga_snn_kernels::layout::Sum;
use serde::{Deserialize, Serialize};

use super::InFlight;
use super::background::Background;
use super::demand::{Demand, Load};
use super::wired::{Form, Lists, Wired};
use crate::error::ensure;
use crate::{Error, Network, Result, Rule};

const TOLERANCE: f64 = 1e-4;
/// The exponents that a normal `f32` has.
const EXPONENTS: std::ops::RangeInclusive<i32> = -126..=126;

/// How one sum is kept.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Format {
    /// A weight is multiplied by two to this power.
    pub exponent: i32,
    pub wide: bool,
}

impl Format {
    pub fn sum(self, row: u32) -> Sum {
        Sum { row, unit: libm::scalbnf(if self.wide { -1.0 } else { 1.0 }, -self.exponent) }
    }

    /// The finest of its width in which the sum cannot wrap.
    fn finest(demands: &[Demand], wide: bool) -> Option<Self> {
        let load = total(demands);
        // Each impact may be rounded away from zero by half a unit.
        let room = libm::scalbn(0.999, if wide { 63 } else { 31 }) - load.impacts;
        let exponent = if load.reach() > 0.0 { libm::ilogb(room / load.reach()).min(126) } else { 126 };
        (room > 0.0 && EXPONENTS.contains(&exponent)).then_some(Self { exponent, wide })
    }

    /// Whether it rounds weights of this mean magnitude little enough.
    pub fn resolves(self, magnitude: f64) -> bool {
        magnitude <= 0.0 || libm::scalbn(0.5, -self.exponent) <= TOLERANCE * magnitude
    }

    /// Whether a sum may be kept in it.
    pub fn suits(self, demands: &[Demand]) -> bool {
        let Some(finest) = Self::finest(demands, self.wide) else { return false };
        let exact = demands.iter().all(|demand| demand.exact_from.is_none_or(|least| least <= self.exponent));
        self.exponent <= finest.exponent
            && (exact || (self.wide && self == finest))
            && demands.iter().all(|demand| self.resolves(demand.magnitude))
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
    /// For each population and output type, what its format was last held against.
    pub(super) demands: Vec<[Vec<Demand>; 4]>,
    /// The projections that stay lists, because their weights have been written.
    pub listed: BTreeSet<usize>,
}

impl Precision {
    pub(super) fn new(
        network: &Network,
        wired: &[Wired],
        drives: &[Background],
        in_flight: Option<&InFlight>,
    ) -> Result<Self> {
        let old = in_flight.map(|in_flight| &in_flight.precision);
        let mut repeats: Vec<_> = network.inputs.iter().map(|input| input.repeats()).collect();
        for (now, &before) in repeats.iter_mut().zip(old.iter().flat_map(|old| &old.repeats)) {
            *now = before.max(*now);
        }
        let mut demands = vec![<[Vec<Demand>; 4]>::default(); network.populations.len()];
        for wired in wired {
            for (sum, own) in
                demands[wired.post].iter_mut().zip(Demand::of_projection(network, wired, &repeats)?)
            {
                sum.extend(own);
            }
        }
        for drive in drives {
            demands[drive.target][drive.output].push(Demand::of_drive(network, drive)?);
        }
        for (population, output, largest) in in_flight.iter().flat_map(|in_flight| in_flight.largest_sums()) {
            demands[population][output].push(Demand::in_flight(largest));
        }
        let mut formats = old.map_or_else(|| vec![[None; 4]; demands.len()], |old| old.formats.clone());
        for (format, demands) in formats.iter_mut().flatten().zip(demands.iter().flatten()) {
            if demands.is_empty() || !format.is_some_and(|format| format.suits(demands)) {
                *format = choose(demands)?;
            }
        }
        let listed = old.map(|old| old.listed.clone()).unwrap_or_default();
        Ok(Self { formats, repeats, training: training_exponents(network, wired)?, demands, listed })
    }

    /// Refuses the formats of a checkpoint unless the network can be laid out with them.
    pub(super) fn check(&self, network: &Network, wired: &[Wired], drives: &[Background]) -> Result<()> {
        let has = |population: usize, output: usize| self.formats[population][output].is_some();
        let exponents = self.formats.iter().flatten().flatten().map(|format| &format.exponent);
        let fits = [self.formats.len(), self.training.len(), self.demands.len()]
            == [network.populations.len(); 3]
            && self.repeats.len() == network.inputs.len()
            && exponents.chain(&self.training).all(|exponent| EXPONENTS.contains(exponent))
            && wired
                .iter()
                .all(|wired| (0..4).all(|output| has(wired.post, output) || !wired.has_output(output)))
            && drives.iter().all(|drive| has(drive.target, drive.output));
        ensure!(fits, "the sums", "they are not those of this network");
        Ok(())
    }

    /// The demands on a sum with `new` in place of those from the same places, if its format suits them.
    pub(super) fn admit(&self, population: usize, output: usize, new: &[Demand]) -> Option<Vec<Demand>> {
        let old = self.demands[population][output].iter();
        let others = old.filter(|old| new.iter().all(|new| new.place != old.place));
        let all: Vec<_> = others.chain(new).cloned().collect();
        self.formats[population][output]?.suits(&all).then_some(all)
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

fn total(demands: &[Demand]) -> Load {
    demands.iter().fold(Load::default(), |load, demand| load.plus(demand.load))
}

fn choose(demands: &[Demand]) -> Result<Option<Format>> {
    let Some(heaviest) = demands.iter().max_by(|a, b| a.load.reach().total_cmp(&b.load.reach())) else {
        return Ok(None);
    };
    let mut finest = [false, true].into_iter().filter_map(|wide| Format::finest(demands, wide));
    if let Some(format) = finest.find(|format| format.suits(demands)) {
        return Ok(Some(format));
    }
    let weighed = demands.iter().filter(|demand| demand.magnitude > 0.0);
    let lightest = weighed.min_by(|a, b| a.magnitude.total_cmp(&b.magnitude)).unwrap_or(heaviest);
    let cause = format!(
        "64 bits cannot hold its weights of about {:.1e} in one sum with those of {}, which may reach {:.1e}",
        lightest.magnitude,
        heaviest.place,
        total(demands).reach()
    );
    Err(Error::invalid(&lightest.place, cause))
}
