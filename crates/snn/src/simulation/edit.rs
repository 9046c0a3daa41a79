//! Reading and writing a simulation between runs.
//!
//! State of neurons and locks are written in place. Anything else may change the scale of a sum
//! or the layout, so the present state is folded into the description, which is edited and built again.

use super::{Simulation, build};
use crate::error::ensure;
use crate::network::check::check_indices;
use crate::network::input::most_repeats;
use crate::network::resolve::find_field;
use crate::network::{Drive, FieldType, Input, SPIKE_TIME_FIELDS};
use crate::plan::{InFlight, Inherited};
use crate::{Column, Error, Network, Pairs, Result, Rule, Values};

/// One value if all are the same, so that what was shared stays small.
fn compact(values: Values) -> Values {
    match values {
        Values::Each(column)
            if !column.is_empty() && (1..column.len()).all(|i| column.bits(i) == column.bits(0)) =>
        {
            Values::Shared(column.get(0))
        }
        values => values,
    }
}

impl Simulation {
    /// The description, with the present state of every neuron and synapse in its `params`.
    pub fn network(&self) -> Result<Network> {
        let mut network = self.network.clone();
        for (population, placed) in network.populations.iter_mut().zip(&self.plan.populations) {
            for field in
                placed.model.fields.iter().filter(|field| field.is_state && placed.shape.extent.size > 0)
            {
                population.set(field.name, compact(placed.read(&*self.engine, field)?.into()));
            }
        }
        for (index, projection) in network.projections.iter_mut().enumerate() {
            for (name, values) in self.plan.read_synapses(&*self.engine, index, projection.rule)? {
                projection.set(name, compact(values));
            }
        }
        Ok(network)
    }

    /// The description as it was last built: names, sizes, parameters and locks, but not the present state.
    pub fn description(&self) -> &Network {
        &self.network
    }

    /// The present value of a field for each neuron of a population.
    pub fn neuron_values(&self, population: &str, field: &str) -> Result<Column> {
        let index = self.network.population_index(population)?;
        let (population, placed) = (&self.network.populations[index], &self.plan.populations[index]);
        match find_field(&placed.model.fields, field, &population.place())? {
            field if field.is_state => placed.read(&*self.engine, field),
            _ => self.network.neuron_column(population, field),
        }
    }

    /// Fails if some neuron's state is no longer finite. Its spikes since then mean nothing.
    pub fn check_finite(&self) -> Result<()> {
        for (population, placed) in self.network.populations.iter().zip(&self.plan.populations) {
            let reals = placed
                .model
                .fields
                .iter()
                .filter(|field| matches!(field.ty, FieldType::F32 | FieldType::F64));
            for field in reals.filter(|field| field.is_state) {
                let values = placed.read(&*self.engine, field)?;
                if let Some(i) = values.iter().position(|value| !value.to_f64().is_finite()) {
                    let (place, name, value) = (population.place(), field.name, values.get(i));
                    return Err(Error::Diverged(format!("in {place}, {name} of neuron {i} is {value}")));
                }
            }
        }
        Ok(())
    }

    /// Replaces the drive at `index` in the description's list with one of the same target and output type.
    pub fn set_drive(&mut self, index: usize, drive: Drive) -> Result<()> {
        let fits = |old: &Drive| (&old.target, old.output_type) == (&drive.target, drive.output_type);
        let place = format!("drives[{index}]");
        ensure!(
            self.network.drives.get(index).is_some_and(fits),
            place,
            "it is no drive of that target and output type"
        );
        self.rebuild(|network, _| network.drives[index] = drive)
    }

    /// Sets a field of a population. The next step sees it.
    pub fn set_neuron_values(
        &mut self,
        population: &str,
        field: &str,
        values: impl Into<Values>,
    ) -> Result<()> {
        let (index, values) = (self.network.population_index(population)?, values.into());
        let (population, placed) = (&self.network.populations[index], &self.plan.populations[index]);
        let field = find_field(&placed.model.fields, field, &population.place())?;
        if !field.is_state {
            return self.rebuild(|network, _| _ = network.populations[index].set(field.name, values));
        }
        self.network.check_neuron_field(population, field.name, &values)?;
        let values =
            self.network.draw(&population.place(), field, Some(&values), population.size as usize)?;
        placed.write(&mut *self.engine, field, &values)
    }

    /// The synapses of a projection, in the order of their values.
    pub fn pairs(&self, projection: &str) -> Result<Pairs> {
        self.network.pairs(self.network.projection(projection)?)
    }

    /// The present value of a field for each synapse of a projection.
    pub fn synapse_values(&self, projection: &str, field: &str) -> Result<Column> {
        let found = self.synapse_state(projection)?.into_iter().find(|(name, _)| *name == field);
        if let Some((_, Values::Each(column))) = found {
            return Ok(column);
        }
        self.network.synapse_column(self.network.projection(projection)?, &self.pairs(projection)?, field)
    }

    /// Each field that a projection's rule changes, with its present values.
    pub fn synapse_state(&self, projection: &str) -> Result<Vec<(&str, Values)>> {
        let index = self.network.projection_index(projection)?;
        self.plan.read_synapses(&*self.engine, index, self.network.projections[index].rule)
    }

    /// Sets a field of a projection, other than `delay` and `output_type`. Spikes sent from now on
    /// see it; impacts in flight keep their weights.
    pub fn set_synapse_values(
        &mut self,
        projection: &str,
        field: &str,
        values: impl Into<Values>,
    ) -> Result<()> {
        let index = self.network.projection_index(projection)?;
        let projection = &self.network.projections[index];
        if projection.rule != Rule::Additive || !SPIKE_TIME_FIELDS.contains(&field) {
            find_field(projection.rule.fields(), field, &projection.place())?;
        }
        let fixed = ["delay", "output_type"].contains(&field);
        ensure!(!fixed, projection.place(), "{field} cannot change once the network is built");
        self.rebuild(|network, _| _ = network.projections[index].set(field, values))
    }

    /// Locks or unlocks one projection.
    pub fn set_locked(&mut self, projection: &str, locked: bool) -> Result<()> {
        self.lock(self.network.projection_index(projection)?, locked)
    }

    /// Unlocks or locks every projection.
    pub fn set_learning(&mut self, on: bool) -> Result<()> {
        (0..self.network.projections.len()).try_for_each(|projection| self.lock(projection, !on))
    }

    fn lock(&mut self, projection: usize, locked: bool) -> Result<()> {
        if self.network.projections[projection].locked != locked {
            self.plan.write_lock(&mut *self.engine, projection, locked)?;
            self.network.projections[projection].locked = locked;
        }
        Ok(())
    }

    fn input_index(&self, name: &str) -> Result<usize> {
        let index = self.network.inputs.iter().position(|input| input.name == name);
        index.ok_or_else(|| Error::invalid(format!("{name:?}"), "no input has this name"))
    }

    /// Makes channels of an input spike in the next step, beside those that it has for that step.
    pub fn send(&mut self, input: &str, indices: &[u32]) -> Result<()> {
        let (index, sources) = (self.input_index(input)?, self.plan.sources.of(input));
        check_indices(indices, sources.len() as u32, &self.network.inputs[index].place(), "indices", input)?;
        self.schedule.prepare(&self.network.inputs, &self.plan.sources, self.step, self.step + 1);
        let new = indices.iter().map(|index| sources.start + index);
        let known =
            self.schedule.first().iter().chain(&self.sent).copied().filter(|source| sources.contains(source));
        let repeats = most_repeats(&known.chain(new.clone()).collect::<Vec<_>>());
        if repeats > self.plan.precision.repeats[index] {
            self.rebuild(|_, in_flight| in_flight.precision.repeats[index] = repeats)?;
        }
        self.sent.extend(new);
        Ok(())
    }

    /// Replaces the input of the same name and size, and drops what was sent to it. Its `start`
    /// counts from the next step.
    pub fn set_input(&mut self, mut input: Input) -> Result<()> {
        let (index, sources) = (self.input_index(&input.name)?, self.plan.sources.of(&input.name));
        ensure!(
            input.size as usize == sources.len(),
            input.place(),
            "its size is {}, not {}",
            sources.len(),
            input.size
        );
        input.check()?;
        input.start = input.start.saturating_add(self.step);
        if input.repeats() > self.plan.precision.repeats[index] {
            self.rebuild(|network, _| network.inputs[index] = input)?;
        } else {
            self.network.inputs[index] = input;
        }
        self.sent.retain(|source| !sources.contains(source));
        self.schedule.forget(index);
        Ok(())
    }

    /// Builds the edited network in place of this one, which stays as it is if that fails.
    pub(super) fn rebuild(&mut self, edit: impl FnOnce(&mut Network, &mut InFlight)) -> Result<()> {
        let (mut network, mut in_flight) =
            (self.network()?, InFlight::read(&self.plan, &*self.engine, self.step)?);
        edit(&mut network, &mut in_flight);
        let inherited = Inherited { step: self.step, in_flight: Some(&in_flight), keep_precision: false };
        (self.plan, self.engine) = build(&network, &self.device, self.partitions, inherited)?;
        self.network = network;
        Ok(())
    }
}
