//! Finding what is wrong with a description, before anything is built.

use std::collections::HashSet;

use super::fields::{FIXED_WEIGHT, OUTPUT_TYPE, RATE};
use super::lookup::List;
use super::resolve::{Resolved, find_field};
use super::{Connector, Drive, Handler, HandlerKind, Network, Population, Projection, Rule};
use super::{SPIKE_TIME_FIELDS, Semantics, Values};
use crate::error::ensure;
use crate::{Error, Result};

/// The longest delay, in steps.
pub const MAX_DELAY: u32 = 100_000;
/// The most neurons that inputs, populations and handlers may have together.
pub const MAX_SOURCES: u32 = 1 << 27;
/// The most Poisson events that a drive may average in a step.
const MAX_EVENTS: f64 = 1e6;

impl Network {
    /// Checks names, indices, lengths and values, and names the place of the first fault.
    pub fn check(&self) -> Result<()> {
        ensure!(self.dt.is_finite() && self.dt > 0.0, "dt", "{} is not a length of time", self.dt);
        ensure!(!self.populations.is_empty(), "populations", "the network has none");
        let (mut names, mut total) = (HashSet::new(), 0);
        let inputs = self.inputs.iter().map(|input| &input.name);
        let populations = self.populations.iter().map(|population| &population.name);
        let handlers = self.handlers.iter().map(|handler| (&handler.name, Some(handler)));
        for (name, handler) in inputs.chain(populations).map(|name| (name, None)).chain(handlers) {
            handler.map(|handler| check_handler(handler, &names)).transpose()?;
            let place = format!("{name:?}");
            ensure!(names.insert(name), place, "two inputs, populations or handlers have this name");
            total += u64::from(self.source_size(name).unwrap_or(0));
            ensure!(total <= MAX_SOURCES.into(), place, "the network has over {MAX_SOURCES} neurons");
        }
        self.inputs.iter().try_for_each(|input| input.check())?;
        self.populations.iter().try_for_each(|population| self.check_population(population))?;
        let mut names = HashSet::new();
        for projection in &self.projections {
            ensure!(names.insert(&projection.name), projection.place(), "two projections have this name");
            self.check_projection(projection)?;
        }
        self.drives.iter().try_for_each(|drive| self.check_drive(drive))?;
        self.check_record()
    }

    fn check_population(&self, population: &Population) -> Result<()> {
        population.model_info()?;
        population
            .params
            .iter()
            .try_for_each(|(name, values)| self.check_neuron_field(population, name, values))
    }

    pub(crate) fn check_neuron_field(
        &self,
        population: &Population,
        name: &str,
        values: &Values,
    ) -> Result<()> {
        let place = population.place();
        let field = find_field(&population.model_info()?.fields, name, &place)?;
        let resolved = self.resolve(&place, field, Some(values), population.size as usize)?;
        if name == "isi_status" {
            let (min, max) = resolved.range(field.ty);
            ensure!(min >= 0.0 && max <= 3.0, place, "isi_status must be from 0 to 3");
        }
        Ok(())
    }

    fn check_projection(&self, projection: &Projection) -> Result<()> {
        let place = &projection.place();
        let wiring = self.wiring(projection)?;
        let (source, target) = (&projection.source, &projection.target);
        if projection.connector == Connector::List {
            let (sources, targets) = (source.len(), target.len());
            ensure!(sources == targets, place, "source has {sources} indices and target has {targets}");
            check_indices(source, wiring.sources, place, "source", &projection.pre)?;
            check_indices(target, wiring.targets, place, "target", &projection.post)?;
        } else {
            ensure!(source.is_empty() && target.is_empty(), place, "give a connector or lists, not both");
        }
        let length = |values: &Values| match values {
            Values::Each(column) => Some(column.len()),
            Values::Steps(lists) => Some(lists.len()),
            _ => None,
        };
        let longest = projection.params.values().filter_map(length).max();
        let len = match projection.connector {
            Connector::List => source.len(),
            Connector::FixedProbability(_) if longest.is_some() => {
                let (mean, len) =
                    (projection.connector.expected(wiring.sources, wiring.targets), longest.unwrap_or(0));
                // Spares drawing a huge projection to learn that a short list does not fit it.
                ensure!(
                    mean <= 2.0 * len as f64 + 1e6,
                    place,
                    "a list has {len} values, for about {mean:.0} synapses"
                );
                self.pairs(projection)?.len()
            }
            connector => connector.expected(wiring.sources, wiring.targets) as usize,
        };
        for (name, values) in &projection.params {
            if projection.rule == Rule::Additive && SPIKE_TIME_FIELDS.contains(&name.as_str()) {
                let fits = match values {
                    Values::Steps(lists) => lists.len() == len,
                    Values::Each(column) => column.is_empty(),
                    _ => false,
                };
                ensure!(fits, place, "{name} needs a list of steps for each of the {len} synapses");
                continue;
            }
            self.check_synapse_field(projection, name, values, len)?;
        }
        let outputs = self.resolve(place, &OUTPUT_TYPE, projection.params.get(OUTPUT_TYPE.name), len)?;
        self.check_outputs(&outputs, &projection.post, place)?;
        self.check_stdp_sources(projection, place)
    }

    /// Checks the values of a field for a projection of `len` synapses.
    pub(crate) fn check_synapse_field(
        &self,
        projection: &Projection,
        name: &str,
        values: &Values,
        len: usize,
    ) -> Result<()> {
        let place = &projection.place();
        let field = find_field(projection.rule.fields(), name, place)?;
        let resolved = self.resolve(place, field, Some(values), len)?;
        let at = format!("{place}, field {name:?}");
        match field.name {
            "delay" => {
                let (min, max) = resolved.range(field.ty);
                ensure!(min >= 1.0, at, "a delay of 0 would never arrive; 1 is the next step");
                ensure!(max <= MAX_DELAY.into(), at, "{max} steps is over the limit of {MAX_DELAY}");
            }
            "tau_plus" | "tau_minus" => {
                let (min, max) = resolved.range(field.ty);
                // Additive STDP only adds `tau_minus` to `tau_plus`.
                let may_be_zero = projection.rule == Rule::Additive && field.name == "tau_minus";
                ensure!(min > 0.0 || (may_be_zero && min == 0.0), at, "must be above 0");
                ensure!(projection.rule != Rule::Additive || max <= 1000.0, at, "must not be over 1000");
            }
            _ => {}
        }
        Ok(())
    }

    fn check_stdp_sources(&self, projection: &Projection, place: &str) -> Result<()> {
        if projection.rule != Rule::Additive {
            ensure!(projection.stdp_sources.is_empty(), place, "only the additive rule has stdp_sources");
            return Ok(());
        }
        ensure!(
            self.semantics == Semantics::Knp,
            place,
            "the additive rule exists only as KNP executes it, without depression or bounds: \
             use the trace rule, or ask for knp semantics"
        );
        for name in projection.stdp_sources.keys() {
            ensure!(
                self.source_size(name).is_some(),
                place,
                "stdp_sources names {name:?}, which is no source"
            );
        }
        Ok(())
    }

    fn check_outputs(&self, outputs: &Resolved, target: &str, place: &str) -> Result<()> {
        let model = self.population(target)?.model_info()?;
        let accepted: Vec<_> = model.accepts.iter().map(|&output| output as i32).collect();
        let accepts = |output: i32| {
            let name = model.name;
            let holds = accepted.contains(&output);
            ensure!(holds, place, "{name} neurons take output_type {accepted:?}, not {output}");
            Ok(())
        };
        match outputs {
            Resolved::Each(column) => (0..column.len()).try_for_each(|i| accepts(column.bits(i) as i32)),
            _ => {
                let (min, max) = outputs.range(OUTPUT_TYPE.ty);
                (min as i32..=max as i32).try_for_each(accepts)
            }
        }
    }

    pub(crate) fn check_drive(&self, drive: &Drive) -> Result<()> {
        let place = &format!("drive of {:?}", drive.target);
        let population = self.population(&drive.target);
        let size =
            population.map_err(|_| Error::invalid(place, "no population has this name"))?.size as usize;
        ensure!(drive.output_type < 4, place, "output_type must be from 0 to 3");
        self.check_outputs(&Resolved::Shared(drive.output_type.into()), &drive.target, place)?;
        self.resolve(place, &FIXED_WEIGHT, Some(&drive.weight), size)?;
        let (min, max) = self.resolve(place, &RATE, drive.rate.as_ref(), size)?.range(RATE.ty);
        ensure!(min >= 0.0, place, "the rate {min} is negative");
        ensure!(
            max * self.dt / 1000.0 <= MAX_EVENTS,
            place,
            "the rate {max} is over a million events a step"
        );
        Ok(())
    }

    fn check_record(&self) -> Result<()> {
        for name in self.record.spikes.iter().flatten() {
            let known = matches!(self.locate_source(name), Some((List::Populations | List::Handlers, _)));
            ensure!(known, "record.spikes", "{name:?} is no population or handler");
        }
        for probe in &self.record.state {
            let place = &format!("record.state of {:?}", probe.population);
            let population = self.population(&probe.population);
            let population = population.map_err(|_| Error::invalid(place, "no population has this name"))?;
            let field = find_field(&population.model_info()?.fields, &probe.field, place)?;
            ensure!(field.is_state, place, "{:?} is a parameter, and never changes", field.name);
            ensure!(probe.every > 0, place, "every must be at least 1");
            let neurons = probe.neurons.as_deref().unwrap_or_default();
            check_indices(neurons, population.size, place, "neurons", &population.name)?;
        }
        Ok(())
    }
}

fn check_handler(handler: &Handler, earlier: &HashSet<&String>) -> Result<()> {
    let place = format!("handler {:?}", handler.name);
    for source in &handler.sources {
        ensure!(earlier.contains(source), place, "{source:?} is no input, population or earlier handler");
    }
    ensure!(!handler.sources.is_empty(), place, "it has no source");
    let fits = handler.sources.len() == 1 || handler.kind == HandlerKind::Union;
    ensure!(fits, place, "only a union takes more than one source");
    if let HandlerKind::KWtaPerGroup { borders, .. } | HandlerKind::GroupWta { borders, .. } = &handler.kind {
        ensure!(borders.is_sorted(), place, "borders must ascend");
    }
    Ok(())
}

/// An error unless every index of the list called `list` is in the source `of`, which has `size`.
pub(crate) fn check_indices(indices: &[u32], size: u32, place: &str, list: &str, of: &str) -> Result<()> {
    match indices.iter().position(|&index| index >= size) {
        Some(i) => {
            Err(Error::invalid(place, format!("{list}[{i}] is {}, but {of:?} has size {size}", indices[i])))
        }
        None => Ok(()),
    }
}
