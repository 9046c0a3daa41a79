//! Writing to a simulation between runs.
//!
//! What fits the layout and the formats of the sums is written in place. For anything else the
//! present state is folded into the description, which is edited and built again.

use quadriga_device::Device;

use super::{Simulation, build};
use crate::error::ensure;
use crate::network::check::check_indices;
use crate::network::input::most_repeats;
use crate::network::resolve::find_field;
use crate::network::{Drive, Input, Params, SPIKE_TIME_FIELDS};
use crate::plan::{InFlight, Inherited, Rewrite};
use crate::{Error, Network, Result, Rule, Values};

/// Exchanges a field's values, or their absence, with `values`.
fn swap(params: &mut Params, field: &str, values: &mut Option<Values>) {
    *values = match values.take() {
        Some(new) => params.insert(field.into(), new),
        None => params.remove(field),
    };
}

impl Simulation {
    /// Makes the change that `swap` makes to the description, and undoes on its next call.
    fn change(
        &mut self,
        mut swap: impl FnMut(&mut Network),
        in_place: impl FnOnce(&mut Self) -> Result<Rewrite>,
    ) -> Result<()> {
        swap(&mut self.network);
        let outcome = in_place(self);
        if let Ok(Rewrite::Done) = outcome {
            return Ok(());
        }
        swap(&mut self.network);
        self.rebuild(outcome?, swap)
    }

    /// Replaces the drive at `index` in the description's list with one of the same target and output type.
    pub fn set_drive(&mut self, index: usize, mut drive: Drive) -> Result<()> {
        let fits = |old: &Drive| (&old.target, old.output_type) == (&drive.target, drive.output_type);
        let place = format!("drives[{index}]");
        ensure!(
            self.network.drives.get(index).is_some_and(fits),
            place,
            "it is no drive of that target and output type"
        );
        self.network.check_drive(&drive)?;
        self.change(
            |network| std::mem::swap(&mut network.drives[index], &mut drive),
            |Self { plan, network, engine, .. }| plan.rewrite_drive(network, &mut **engine, index),
        )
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
            let mut values = Some(values);
            return self.change(
                |network| swap(&mut network.populations[index].params, field.name, &mut values),
                |Self { plan, network, engine, .. }| plan.rewrite_constants(network, &mut **engine, index),
            );
        }
        self.network.check_neuron_field(population, field.name, &values)?;
        let values =
            self.network.draw(&population.place(), field, Some(&values), population.size as usize)?;
        self.plan.write_neurons(&mut *self.engine, index, field, &values)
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
        let mut values = Some(values.into());
        self.change(
            |network| swap(&mut network.projections[index].params, field, &mut values),
            |Self { plan, network, engine, .. }| plan.rewrite_synapses(network, &mut **engine, index, field),
        )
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
        self.schedule.prepare(&self.network.inputs, &self.plan, self.step, self.step + 1);
        let new = indices.iter().map(|index| sources.start + index);
        let known =
            self.schedule.first().iter().chain(&self.sent).copied().filter(|source| sources.contains(source));
        let repeats = most_repeats(&known.chain(new.clone()).collect::<Vec<_>>());
        if repeats > self.plan.precision.repeats[index] {
            let mut precision = self.plan.precision.clone();
            precision.repeats[index] = repeats;
            self.rebuild(Rewrite::NeedsFormats(precision), |_| ())?;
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
            self.rebuild(Rewrite::NeedsFormats(self.plan.precision.clone()), |network| {
                network.inputs[index] = input
            })?;
        } else {
            self.network.inputs[index] = input;
        }
        self.sent.retain(|source| !sources.contains(source));
        self.schedule.forget(index);
        Ok(())
    }

    /// Builds the edited network in place of this one, which stays as it is if that fails.
    pub(super) fn rebuild(&mut self, need: Rewrite, edit: impl FnOnce(&mut Network)) -> Result<()> {
        self.rebuild_on(self.device.clone(), need, edit)
    }

    pub(super) fn rebuild_on(
        &mut self,
        device: Device,
        need: Rewrite,
        edit: impl FnOnce(&mut Network),
    ) -> Result<()> {
        let (precision, keep_precision) = match need {
            Rewrite::Done => return Ok(()),
            Rewrite::NeedsRoom(precision) => (precision, true),
            Rewrite::NeedsFormats(precision) => (precision, false),
        };
        let (mut network, mut in_flight) =
            (self.network()?, InFlight::read(&self.plan, &*self.engine, self.step)?);
        edit(&mut network);
        in_flight.precision = precision;
        let inherited = Inherited {
            step: self.step,
            in_flight: Some(&in_flight),
            keep_precision,
            previous: Some(&self.plan),
        };
        (self.plan, self.engine) = build(&network, &device, self.partitions, inherited)?;
        (self.network, self.device, self.builds) = (network, device, self.builds.saturating_add(1));
        Ok(())
    }
}
