//! Writing results: JSON, CSV and `.npz`. Each file is written whole or not at all.

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;

use quadriga_common::npy::NpzWriter;
use quadriga_common::write_file;
use serde::ser::{Serialize, Serializer};

use crate::recording::Spikes;
use crate::{Column, Recording, Result, Rule, Simulation, Values};

/// For each population or projection, the names and values of its state fields.
type State<'a> = Vec<(&'a str, Vec<(&'a str, Values)>)>;

/// Names and values, in order, as a JSON object.
struct Object<'a, T>(Vec<(&'a str, T)>);

impl<T: Serialize> Serialize for Object<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

/// A list of indices for each step of a recording.
struct ByStep<'a>(&'a Recording, &'a Spikes);

impl Serialize for ByStep<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (Self(recording, spikes), mut next) = (self, 0);
        serializer.collect_seq(recording.steps.clone().map(|step| {
            let first = next;
            next += spikes.steps[first..].iter().take_while(|&&other| other == step).count();
            &spikes.neurons[first..next]
        }))
    }
}

#[derive(serde::Serialize)]
struct Samples<'a> {
    population: &'a str,
    field: &'a str,
    neurons: &'a [u32],
    steps: &'a [u64],
    values: Column,
}

#[derive(serde::Serialize)]
struct Results<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    first_step: Option<u64>,
    spikes: Object<'a, ByStep<'a>>,
    neurons: Object<'a, Object<'a, Values>>,
    synapses: Object<'a, Object<'a, Values>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    counts: Option<Object<'a, &'a [u64]>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    traces: Vec<Samples<'a>>,
}

impl Simulation {
    /// For each population, the present values of its state fields.
    pub(crate) fn neuron_state(&self) -> Result<State<'_>> {
        let populations = self.description().populations.iter().enumerate().map(|(index, population)| {
            let fields =
                self.population_state(index)?.into_iter().map(|(name, column)| (name, column.into()));
            Ok((&*population.name, fields.collect()))
        });
        populations.collect()
    }

    /// For each projection with a rule, the present values of the fields that it changes.
    pub(crate) fn plastic_state(&self) -> Result<State<'_>> {
        let plastic =
            self.description().projections.iter().filter(|projection| projection.rule != Rule::Static);
        plastic.map(|projection| Ok((&*projection.name, self.synapse_state(&projection.name)?))).collect()
    }

    /// Writes the recording and the present state in the form of a reference case's `expected`.
    /// Counts are added for populations whose spikes were not kept, and traces if there are any.
    pub fn write_json(&self, path: impl AsRef<Path>) -> Result<()> {
        let recording = self.recording();
        let nested = |groups: Vec<_>| {
            Object(groups.into_iter().map(|(name, fields)| (name, Object(fields))).collect())
        };
        let mut synapses = self.plastic_state()?;
        synapses.iter_mut().for_each(|(_, fields)| fields.retain(|(name, _)| *name != "transmitted_at_zero"));
        let kept = recording.spikes.iter().filter(|spikes| spikes.kept);
        let populations = recording.spikes.iter().take(self.description().populations.len());
        let counts: Vec<_> =
            populations.filter(|spikes| !spikes.kept).map(|s| (&*s.name, &*s.counts)).collect();
        let traces = recording.traces.iter().map(|trace| Samples {
            population: &trace.population,
            field: &trace.field,
            neurons: &trace.neurons,
            steps: &trace.steps,
            values: trace.values(),
        });
        let results = Results {
            first_step: Some(recording.steps.start).filter(|&step| step > 0),
            spikes: Object(kept.map(|spikes| (&*spikes.name, ByStep(recording, spikes))).collect()),
            neurons: nested(self.neuron_state()?),
            synapses: nested(synapses),
            counts: (!counts.is_empty()).then_some(Object(counts)),
            traces: traces.collect(),
        };
        let write = |file: &mut _| serde_json::to_writer(&mut *file, &results).map_err(std::io::Error::from);
        Ok(write_file(path.as_ref(), write)?)
    }
}

/// `text` as a CSV field that a spreadsheet takes for text.
fn csv_text(text: &str) -> String {
    let guard = if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { "'" } else { "" };
    if guard.is_empty() && !text.contains([',', '"', '\n', '\r']) {
        return text.into();
    }
    format!("\"{guard}{}\"", text.replace('"', "\"\""))
}

impl Recording {
    /// Writes a line `population,neuron,step,time_ms` for each kept spike, population by population.
    pub fn write_csv(&self, path: impl AsRef<Path>) -> Result<()> {
        // As many decimals as `dt` has, so that 3 steps of 0.1 ms are 0.3.
        let decimals = self.dt.to_string().split_once('.').map_or(0, |(_, fraction)| fraction.len().min(12));
        Ok(write_file(path.as_ref(), |file| {
            writeln!(file, "population,neuron,step,time_ms")?;
            for spikes in &self.spikes {
                let (name, mut neurons) = (csv_text(&spikes.name), spikes.neurons.iter());
                for same in spikes.steps.chunk_by(u64::eq) {
                    let when = format!("{},{:.decimals$}", same[0], same[0] as f64 * self.dt);
                    neurons
                        .by_ref()
                        .take(same.len())
                        .try_for_each(|neuron| writeln!(file, "{name},{neuron},{when}"))?;
                }
            }
            Ok(())
        })?)
    }

    /// Writes `dt`, `steps`, `NAME.counts`, `NAME.steps` and `NAME.neurons` for kept spikes, and for the
    /// probe at position `N`, `traceN.POPULATION.FIELD` (a row for each sample), `traceN.steps` and
    /// `traceN.neurons`. If a population is itself called `traceN`, the probe's names have `traceN_`.
    pub fn write_npz(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut file = NpzWriter::create(path.as_ref())?;
        file.add("dt", &[], &[self.dt])?;
        file.add("steps", &[2], &[self.steps.start, self.steps.end])?;
        for Spikes { name, kept, steps, neurons, counts } in &self.spikes {
            file.add(&format!("{name}.counts"), &[counts.len()], counts)?;
            if *kept {
                file.add(&format!("{name}.steps"), &[steps.len()], steps)?;
                file.add(&format!("{name}.neurons"), &[neurons.len()], neurons)?;
            }
        }
        let taken: HashSet<_> = self.spikes.iter().map(|spikes| &spikes.name).collect();
        for (number, trace) in self.traces.iter().enumerate() {
            let mut stem = format!("trace{number}");
            while taken.contains(&stem) {
                stem.push('_');
            }
            let name = &format!("{stem}.{}.{}", trace.population, trace.field);
            let shape = &[trace.steps.len(), trace.neurons.len()];
            file.add(&format!("{stem}.steps"), &shape[..1], &trace.steps)?;
            file.add(&format!("{stem}.neurons"), &shape[1..], &trace.neurons)?;
            match trace.values() {
                Column::Bool(flags) => file.add::<u8>(name, shape, bytemuck::cast_slice(&flags)),
                Column::I16(values) => file.add(name, shape, &values),
                Column::U16(values) => file.add(name, shape, &values),
                Column::I32(values) => file.add(name, shape, &values),
                Column::U32(values) => file.add(name, shape, &values),
                Column::I64(values) => file.add(name, shape, &values),
                Column::U64(values) => file.add(name, shape, &values),
                Column::F32(values) => file.add(name, shape, &values),
                Column::F64(values) => file.add(name, shape, &values),
            }?;
        }
        Ok(file.finish()?)
    }
}
