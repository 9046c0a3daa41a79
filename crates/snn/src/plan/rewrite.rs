//! Writing fields in place, so that a closed loop pays for what it writes and not for the network.
//!
//! Each method is given the description with the new values in it, and changes nothing unless it
//! gives [`Rewrite::Done`]. Whether formats are chosen again follows from what a checkpoint holds,
//! never from the layout, so a write has the same result on any device and after resuming.

use quadriga_snn_kernels::generate::{Listed, row};
use quadriga_snn_kernels::plasticity::{Common, resource, trace};
use quadriga_snn_kernels::record::Record;
use rayon::prelude::*;

use super::background::Background;
use super::demand::Demand;
use super::entries::Landings;
use super::neurons::Constants;
use super::plastic::{Seats, TRACE_PARAMETERS, trace_parameters};
use super::wired::{BLOCKING, Form, Lists, Wired};
use super::{Kind, Plan, Precision};
use crate::engine::Engine;
use crate::network::Field;
use crate::network::resolve::Resolved;
use crate::{Network, Pairs, Result, Rule, Values};

/// Up to this many synapses, a generated projection becomes lists when its weights are written.
const MOST_LISTED: f64 = (1 << 22) as f64;
/// The flags of a resource synapse, less the one which says that its weight follows from its resource.
const GIVEN_FLAGS: u32 = resource::CONTRIBUTED | resource::HEBBIAN | resource::AT_ZERO;

/// What came of trying to write in place.
pub enum Rewrite {
    Done,
    /// The network must be built again, with these formats.
    NeedsRoom(Precision),
    /// The network must be built again, and the formats held against it.
    NeedsFormats(Precision),
}

impl Seats {
    /// Lets `change` rewrite the start of each synapse's record.
    fn edit<R: Record>(&self, engine: &mut dyn Engine, change: impl Fn(usize, R) -> R) -> Result<()> {
        engine.edit(Kind::Cold, &self.spans, &mut |parts| {
            for (i, &(partition, at)) in self.synapses.iter().enumerate() {
                let words =
                    &mut parts[partition as usize][(at - self.spans[partition as usize].start) as usize..];
                change(i, R::read(words, 0)).write(words, 0);
            }
        })
    }

    /// Lets `change` rewrite the start of each record of parameters.
    fn edit_parameters<R: Record>(&self, engine: &mut dyn Engine, change: impl Fn(R) -> R) -> Result<()> {
        let span = |all: &Vec<u32>| {
            all.first().zip(all.last()).map_or(0..0, |(&first, &last)| first..last + R::WORDS)
        };
        engine.edit(Kind::Cold, &self.parameters.iter().map(span).collect::<Vec<_>>(), &mut |parts| {
            for (words, addresses) in parts.iter_mut().zip(&self.parameters) {
                for at in addresses.iter().map(|at| at - addresses[0]) {
                    change(R::read(&**words, at)).write(&mut **words, at);
                }
            }
        })
    }
}

impl Plan {
    /// Sets a state field of a population.
    pub fn write_neurons(
        &self,
        engine: &mut dyn Engine,
        population: usize,
        field: &Field,
        values: &Resolved,
    ) -> Result<()> {
        let placed = &self.populations[population];
        engine.edit(
            Kind::Hot,
            &self.each_partition(|partition| placed.state_range(partition)),
            &mut |parts| {
                for (partition, tiles) in parts.iter_mut().enumerate() {
                    placed.write_state(partition, tiles, field, values);
                }
            },
        )
    }

    /// Locks or unlocks a projection.
    pub fn write_lock(&self, engine: &mut dyn Engine, projection: usize, locked: bool) -> Result<()> {
        self.plastic[projection].iter().try_for_each(|seats| seats.edit_parameters(engine, |_| locked))
    }

    /// After a change to a parameter of a population.
    pub fn rewrite_constants(
        &self,
        network: &Network,
        engine: &mut dyn Engine,
        population: usize,
    ) -> Result<Rewrite> {
        let (placed, constants) =
            (&self.populations[population], Constants::new(network, &network.populations[population])?);
        if constants.varied & !placed.shape.varied != 0 {
            return Ok(Rewrite::NeedsRoom(self.precision.clone()));
        }
        engine.edit(
            Kind::Hot,
            &self.each_partition(|partition| placed.constants_range(partition)),
            &mut |parts| {
                parts
                    .iter_mut()
                    .enumerate()
                    .for_each(|(partition, words)| constants.fill(placed, partition, words))
            },
        )?;
        Ok(Rewrite::Done)
    }

    /// After a change to a drive. None of a drive is in flight between two steps.
    pub fn rewrite_drive(
        &mut self,
        network: &Network,
        engine: &mut dyn Engine,
        index: usize,
    ) -> Result<Rewrite> {
        let (described, old) = (&network.drives[index], &self.drives[index]);
        let number = network.drives[..=index].iter().filter(|other| other.target == described.target).count();
        let mut drive = Background::new(network, described, number)?;
        let (target, output) = (drive.target, drive.output);
        let Some(demands) = self.precision.admit(target, output, &[Demand::of_drive(network, &drive)?])
        else {
            return Ok(Rewrite::NeedsFormats(self.precision.clone()));
        };
        drive.room = drive.room.or(old.room);
        if drive.room != old.room {
            let mut precision = self.precision.clone();
            precision.demands[target][output] = demands;
            return Ok(Rewrite::NeedsRoom(precision));
        }
        engine.edit(Kind::Hot, &old.tables, &mut |parts| {
            for (partition, tables) in parts.iter_mut().enumerate() {
                drive.fill(&self.populations[target], partition, tables);
            }
        })?;
        self.precision.demands[target][output] = demands;
        Ok(Rewrite::Done)
    }

    /// After a change to `field` of a projection.
    pub fn rewrite_synapses(
        &mut self,
        network: &Network,
        engine: &mut dyn Engine,
        index: usize,
        field: &str,
    ) -> Result<Rewrite> {
        let projection = &network.projections[index];
        let is_done = match (projection.rule, field) {
            (Rule::Static, _) => return self.rewrite_static_weights(network, engine, index),
            (Rule::Resource | Rule::Trace, "weight") => {
                self.rewrite_plastic_weights(network, engine, index)?
            }
            (Rule::Resource, "synaptic_resource")
            | (Rule::Trace, "presynaptic_trace" | "postsynaptic_trace") => {
                let values = network.synapse_values(projection, &network.pairs(projection)?, field)?;
                let (seats, value) = (self.seats(index), |i| values.f32(i));
                match field {
                    "presynaptic_trace" => {
                        seats.edit(engine, |i, s| trace::State { presynaptic_trace: value(i), ..s })
                    }
                    "postsynaptic_trace" => {
                        seats.edit(engine, |i, s| trace::State { postsynaptic_trace: value(i), ..s })
                    }
                    _ => seats.edit(engine, |i, s: resource::State| resource::State {
                        resource: value(i),
                        flags: s.flags & GIVEN_FLAGS,
                        ..s
                    }),
                }?;
                true
            }
            (Rule::Trace, "tau_plus" | "tau_minus" | "learning_rate" | "asymmetry") => {
                self.rewrite_trace_parameters(network, engine, index, field)?
            }
            _ => false,
        };
        Ok(if is_done { Rewrite::Done } else { Rewrite::NeedsFormats(self.precision.clone()) })
    }

    fn seats(&self, projection: usize) -> &Seats {
        self.plastic[projection].as_ref().expect("it has a rule")
    }

    fn rewrite_static_weights(
        &mut self,
        network: &Network,
        engine: &mut dyn Engine,
        index: usize,
    ) -> Result<Rewrite> {
        let (projection, is_listed) = (&network.projections[index], self.ranks[index].is_some());
        if is_listed && self.admit_weights(network, engine, index)? {
            self.precision.listed.insert(index);
            return Ok(Rewrite::Done);
        }
        let mut precision = self.precision.clone();
        if is_listed || network.expected_synapses(projection)? <= MOST_LISTED {
            precision.listed.insert(index);
        }
        Ok(Rewrite::NeedsFormats(precision))
    }

    /// Writes a listed static projection's weights, if the formats suit them beside what is in flight.
    fn admit_weights(&mut self, network: &Network, engine: &mut dyn Engine, index: usize) -> Result<bool> {
        let wired = Wired::new(network, &self.sources, &network.projections[index], true)?;
        if wired.has_output(BLOCKING) {
            return Ok(false);
        }
        let (in_flight, mut admitted) = (self.largest_in_flight(engine, wired.post)?, Vec::new());
        for (output, demand) in
            Demand::of_projection(network, &wired, &self.precision.repeats)?.into_iter().enumerate()
        {
            let Some(demand) = demand else { continue };
            match self.precision.admit(wired.post, output, &[demand, Demand::in_flight(in_flight[output])]) {
                Some(demands) => admitted.push((output, demands)),
                None => return Ok(false),
            }
        }
        self.set_entries(engine, &wired, index)?;
        admitted
            .into_iter()
            .for_each(|(output, demands)| self.precision.demands[wired.post][output] = demands);
        Ok(true)
    }

    /// Weights within their bounds ask no more room of a sum than learning may.
    fn rewrite_plastic_weights(
        &self,
        network: &Network,
        engine: &mut dyn Engine,
        index: usize,
    ) -> Result<bool> {
        let wired = Wired::new(network, &self.sources, &network.projections[index], true)?;
        let (projection, Lists { pairs, weight, .. }) = (wired.projection, lists(&wired));
        let (min, max) = (
            network.synapse_values(projection, pairs, "w_min")?,
            network.synapse_values(projection, pairs, "w_max")?,
        );
        let magnitude =
            (0..pairs.len()).map(|i| f64::from(weight.f32(i).abs())).sum::<f64>() / pairs.len().max(1) as f64;
        let formats = self.precision.formats[wired.post].iter().enumerate();
        let fits = !wired.has_output(BLOCKING)
            && (0..pairs.len()).all(|i| (min.f32(i)..=max.f32(i)).contains(&weight.f32(i)))
            && formats
                .filter(|(output, _)| wired.has_output(*output))
                .all(|(_, format)| format.is_some_and(|format| format.resolves(magnitude)));
        if fits && projection.rule == Rule::Resource {
            self.set_entries(engine, &wired, index)?;
            let set = |i, s: resource::State| resource::State {
                weight: weight.f32(i),
                flags: s.flags & GIVEN_FLAGS,
                ..s
            };
            self.seats(index).edit(engine, set)?;
        } else if fits {
            self.seats(index).edit(engine, |i, _| weight.f32(i))?;
        }
        Ok(fits)
    }

    /// Synapses share records of parameters, so this needs them all to be alike.
    fn rewrite_trace_parameters(
        &self,
        network: &Network,
        engine: &mut dyn Engine,
        index: usize,
        field: &str,
    ) -> Result<bool> {
        let projection = &network.projections[index];
        let is_shared = |name: &&str| matches!(projection.params.get(*name), None | Some(Values::Shared(_)));
        if !TRACE_PARAMETERS.iter().all(is_shared) {
            return Ok(false);
        }
        network.check_synapse_field(projection, field, &projection.params[field], 0)?;
        let mut given = [0.0; 6];
        for (value, name) in given.iter_mut().zip(TRACE_PARAMETERS) {
            *value = network.synapse_values(projection, &Pairs::default(), name)?.f32(0);
        }
        let new = |common: Common| trace_parameters(common, given, network.dt);
        self.seats(index).edit_parameters(engine, |old: trace::Parameters| new(old.common))?;
        Ok(true)
    }

    /// Rewrites the entries that hold the weights of a projection without blocking synapses.
    fn set_entries(&self, engine: &mut dyn Engine, wired: &Wired, index: usize) -> Result<()> {
        let (lists, ranks) = (lists(wired), self.ranks[index].as_ref().expect("its entries hold weights"));
        let landings = Landings::new(self, wired, lists, &[]);
        let entry = |(i, &rank)| {
            let landing = landings.of(i);
            let row =
                row(&self.layout, wired.senders[0].start + lists.pairs.source[i], landing.seat.partition);
            Listed { entry: landing.entry(&self.layout, lists.weight.f32(i)), row: row as u32, rank }
        };
        engine.set_entries(&ranks.par_iter().enumerate().with_min_len(1 << 15).map(entry).collect::<Vec<_>>())
    }
}

fn lists<'a>(wired: &'a Wired) -> &'a Lists {
    let Form::Listed(lists) = &wired.form else { unreachable!("it was asked for as lists") };
    lists
}
