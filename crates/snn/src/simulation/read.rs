//! Reading a simulation between runs.

use super::Simulation;
use crate::network::resolve::find_field;
use crate::{Column, Error, Network, Pairs, Result, Values};

/// One value if all are the same, so that what was shared stays small.
fn compact(values: Values) -> Values {
    match values {
        Values::Each(column) if column.is_uniform() => Values::Shared(column.get(0)),
        values => values,
    }
}

impl Simulation {
    /// The description, with the present state of every neuron and synapse in its `params`.
    pub fn network(&self) -> Result<Network> {
        let mut network = self.network.clone();
        for (index, population) in
            network.populations.iter_mut().enumerate().filter(|(_, found)| found.size > 0)
        {
            for (name, column) in self.population_state(index)? {
                population.set(name, compact(column.into()));
            }
        }
        for projection in &mut network.projections {
            for (name, values) in self.synapse_state(&projection.name)? {
                projection.set(name, compact(values));
            }
        }
        Ok(network)
    }

    /// The description without the present state: names, sizes, parameters and locks.
    pub fn description(&self) -> &Network {
        &self.network
    }

    /// Each state field of the population at `index`, with its present values.
    pub(crate) fn population_state(&self, index: usize) -> Result<Vec<(&'static str, Column)>> {
        let fields: Vec<_> =
            self.plan.populations[index].model.fields.iter().filter(|field| field.is_state).collect();
        let columns = self.plan.read_neurons(&*self.engine, index, &fields)?;
        Ok(fields.iter().map(|field| field.name).zip(columns).collect())
    }

    /// The present value of a field for each neuron of a population.
    pub fn neuron_values(&self, population: &str, field: &str) -> Result<Column> {
        let index = self.network.population_index(population)?;
        let population = &self.network.populations[index];
        match find_field(&population.model_info()?.fields, field, &population.place())? {
            field if field.is_state => Ok(self.plan.read_neurons(&*self.engine, index, &[field])?.remove(0)),
            _ => self.network.neuron_column(population, field),
        }
    }

    /// Fails if some neuron's state is no longer finite. Its spikes since then mean nothing.
    pub fn check_finite(&self) -> Result<()> {
        for (index, population) in self.network.populations.iter().enumerate() {
            for (name, values) in self.population_state(index)? {
                if let Some(i) = values.first_not_finite() {
                    let (place, value) = (population.place(), values.get(i));
                    return Err(Error::Diverged(format!("in {place}, {name} of neuron {i} is {value}")));
                }
            }
        }
        Ok(())
    }

    /// The synapses of a projection, in the order of their values.
    pub fn pairs(&self, projection: &str) -> Result<Pairs> {
        self.network.pairs(self.network.projection(projection)?)
    }

    /// The present value of a field for each synapse of a projection.
    pub fn synapse_values(&self, projection: &str, field: &str) -> Result<Column> {
        let index = self.network.projection_index(projection)?;
        let projection = &self.network.projections[index];
        if find_field(projection.rule.fields(), field, &projection.place())?.is_state
            && let Some(Values::Each(column)) = self.plan.read_synapses(&*self.engine, index, &[field])?.pop()
        {
            return Ok(column);
        }
        self.network.synapse_column(projection, &self.network.pairs(projection)?, field)
    }

    /// Each field that a projection's rule changes, with its present values.
    pub fn synapse_state(&self, projection: &str) -> Result<Vec<(&str, Values)>> {
        let index = self.network.projection_index(projection)?;
        let names = self.network.projections[index].rule.state_names();
        let values = self.plan.read_synapses(&*self.engine, index, &names)?;
        Ok(names.into_iter().zip(values).collect())
    }
}
