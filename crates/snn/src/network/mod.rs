//! The description of a network: what a network file holds, and what the builder methods make.
//!
//! It is plain data, and says nothing about devices. Spikes come from *sources*: inputs,
//! populations and handlers, which share one set of names.

pub(crate) mod check;
mod column;
mod connector;
pub(crate) mod fields;
mod file;
pub(crate) mod input;
mod lookup;
pub(crate) mod resolve;
mod values;
mod whole;

use std::collections::{BTreeMap, HashSet};

pub use check::{MAX_DELAY, MAX_SOURCES};
pub use column::{Column, Number};
pub use connector::Connector;
pub use fields::{Field, ModelInfo, SPIKE_TIME_FIELDS};
pub use file::{MAX_TEXT, SCHEMA};
pub use input::{Images, Input, TextFile, TextForm};
pub use quadriga_snn_kernels::model::OutputType;
pub use quadriga_snn_kernels::record::FieldType;
use serde::{Deserialize, Serialize};
pub use values::{Distribution, Params, Values};

/// A network, with its input and what to record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Network {
    /// The version of the file format.
    schema: file::Schema,
    /// Free text.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Free text.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// Free text.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub produced_by: String,
    /// Whether KNP's faults are corrected.
    pub semantics: Semantics,
    /// Fixes everything that is random.
    pub seed: u64,
    /// The length of a step in ms. KNP's models and all delays count steps, and ignore it.
    pub dt: f64,
    /// How many steps a run of the file takes.
    #[serde(deserialize_with = "whole::count")]
    pub steps: u64,
    /// The step before which every projection is locked.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "whole::optional")]
    pub stop_learning_at: Option<u64>,
    /// Spikes from outside.
    pub inputs: Vec<Input>,
    /// The neurons.
    pub populations: Vec<Population>,
    /// Filters of spikes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub handlers: Vec<Handler>,
    /// The synapses. Their order is that of blocking impacts.
    pub projections: Vec<Projection>,
    /// Background input, independent for each neuron.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub drives: Vec<Drive>,
    /// What a run keeps.
    pub record: Record,
    /// The results that a reference case carries.
    #[serde(skip_serializing)]
    expected: file::Ignored,
    #[serde(skip)]
    lookup: lookup::Lookup,
    #[serde(skip)]
    files: Vec<std::path::PathBuf>,
}

/// Whether KNP's faults are corrected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Semantics {
    /// The models as they were meant.
    #[default]
    Corrected,
    /// The models as KNP 2.0.0 executes them.
    Knp,
}

/// Neurons of one model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Population {
    /// Its name as a source and a target.
    pub name: String,
    /// The name of one of [`ModelInfo::all`].
    pub model: String,
    /// The number of neurons.
    #[serde(deserialize_with = "whole::count")]
    pub size: u32,
    /// Parameters and initial state: any of [`ModelInfo::fields`].
    #[serde(default, deserialize_with = "values::each_once")]
    pub params: Params,
}

/// Synapses from one source to one population.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Projection {
    /// Its name. A file may leave it out, and gets `PRE_to_POST`.
    #[serde(default)]
    pub name: String,
    /// The source's name.
    pub pre: String,
    /// The population's name.
    pub post: String,
    /// How its weights change.
    #[serde(default)]
    pub rule: Rule,
    /// Whether learning is off, as it is unless a file says otherwise.
    #[serde(default = "yes")]
    pub locked: bool,
    /// Which pairs it joins.
    #[serde(default, skip_serializing_if = "Connector::is_list")]
    pub connector: Connector,
    /// For [`Connector::List`], each synapse's index in `pre`.
    #[serde(default, skip_serializing_if = "Vec::is_empty", with = "crate::packed")]
    pub source: Vec<u32>,
    /// For [`Connector::List`], each synapse's index in `post`.
    #[serde(default, skip_serializing_if = "Vec::is_empty", with = "crate::packed")]
    pub target: Vec<u32>,
    /// For [`Rule::Additive`], the sources that it learns from.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub stdp_sources: BTreeMap<String, StdpSource>,
    /// Any of [`Rule::fields`].
    #[serde(default, deserialize_with = "values::each_once")]
    pub params: Params,
}

fn yes() -> bool {
    true
}

/// How a projection's weights change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// They do not.
    #[default]
    Static,
    /// KNP's additive STDP, which needs [`Semantics::Knp`].
    Additive,
    /// KNP's synaptic-resource STDP, on neurons that learn.
    Resource,
    /// STDP by exponential traces, with soft bounds.
    Trace,
}

/// What the spikes of a learning source do in an additive projection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StdpSource {
    /// They count as postsynaptic spikes.
    StdpOnly,
    /// They count as both kinds of spike, and are transmitted.
    StdpAndSpike,
}

/// A filter whose output in one step is a choice of its sources' spikes in the step before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Handler {
    /// Its name as a source. Its size is that of its largest source.
    pub name: String,
    /// How it chooses.
    pub kind: HandlerKind,
    /// Inputs, populations or earlier handlers. Only a union takes more than one.
    pub sources: Vec<String>,
}

/// How a handler chooses. An index is in the group numbered by how many `borders` are not above it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[allow(missing_docs)]
pub enum HandlerKind {
    /// Keeps `k` spikes at random.
    KWta { k: u32 },
    /// Keeps `k` spikes of each group at random.
    KWtaPerGroup { k: u32, borders: Vec<u32> },
    /// Keeps all spikes of the `k` busiest groups, ties being broken at random.
    GroupWta { k: u32, borders: Vec<u32> },
    /// Keeps each index that any source sent.
    Union,
}

/// Input to every neuron of a population, as if by a synapse of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Drive {
    /// The population's name.
    pub target: String,
    /// Poisson events a second, or none for exactly one in every step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rate: Option<Values>,
    /// The weight of an event.
    pub weight: Values,
    /// An [`OutputType`] other than blocking, as a number.
    #[serde(default)]
    pub output_type: u8,
}

/// What a run keeps, beside each neuron's count of spikes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Record {
    /// The populations and handlers whose spikes are kept; every population if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spikes: Option<Vec<String>>,
    /// State to sample.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub state: Vec<Probe>,
}

/// A state field that is sampled at the end of steps 0, `every`, 2 `every` and so on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Probe {
    /// The population's name.
    pub population: String,
    /// The field's name.
    pub field: String,
    /// The neurons to sample; all if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub neurons: Option<Vec<u32>>,
    /// Steps between samples.
    #[serde(default = "one", deserialize_with = "whole::count")]
    pub every: u32,
}

fn one() -> u32 {
    1
}

impl Default for Network {
    fn default() -> Self {
        Self {
            schema: file::Schema,
            name: String::new(),
            description: String::new(),
            produced_by: String::new(),
            semantics: Semantics::default(),
            seed: 0,
            dt: 0.1,
            steps: 0,
            stop_learning_at: None,
            inputs: Vec::new(),
            populations: Vec::new(),
            handlers: Vec::new(),
            projections: Vec::new(),
            drives: Vec::new(),
            record: Record::default(),
            expected: file::Ignored,
            lookup: lookup::Lookup::default(),
            files: Vec::new(),
        }
    }
}

impl Network {
    /// An empty network with that seed, steps of 0.1 ms and corrected semantics.
    pub fn new(seed: u64) -> Self {
        Self { seed, ..Self::default() }
    }

    /// Adds an input, silent until it is given spikes or images.
    pub fn add_input(&mut self, name: &str, size: u32) -> &mut Input {
        self.inputs.push_mut(Input::new(name, size))
    }

    /// Adds a population with every field at its default.
    pub fn add_population(&mut self, name: &str, model: &str, size: u32) -> &mut Population {
        let (name, model) = (name.into(), model.into());
        self.populations.push_mut(Population { name, model, size, params: Params::new() })
    }

    /// Adds a handler.
    pub fn add_handler(&mut self, name: &str, kind: HandlerKind, sources: &[&str]) {
        let sources = sources.iter().map(|&source| source.into()).collect();
        self.handlers.push(Handler { name: name.into(), kind, sources });
    }

    /// Adds a static projection named `PRE_to_POST`, with a number after that if the name is taken.
    pub fn connect(&mut self, pre: &str, post: &str, connector: Connector) -> &mut Projection {
        let (stem, names) = (format!("{pre}_to_{post}"), self.projections.iter().map(|other| &other.name));
        let taken: HashSet<_> = names.filter(|name| name.starts_with(&stem)).collect();
        let projection = Projection {
            name: free_name(&stem, &mut 0, |name| taken.contains(name)),
            pre: pre.into(),
            post: post.into(),
            rule: Rule::Static,
            locked: true,
            connector,
            source: Vec::new(),
            target: Vec::new(),
            stdp_sources: BTreeMap::new(),
            params: Params::new(),
        };
        self.projections.push_mut(projection)
    }

    /// As [`Self::connect`], with a synapse from `source[i]` to `target[i]` for each `i`.
    pub fn connect_list(
        &mut self,
        pre: &str,
        post: &str,
        source: Vec<u32>,
        target: Vec<u32>,
    ) -> &mut Projection {
        let projection = self.connect(pre, post, Connector::List);
        (projection.source, projection.target) = (source, target);
        projection
    }

    /// Gives each neuron of `target` its own excitatory Poisson input of `rate` Hz.
    pub fn add_poisson_drive(
        &mut self,
        target: &str,
        rate: impl Into<Values>,
        weight: impl Into<Values>,
    ) -> &mut Drive {
        let drive = self.add_constant_drive(target, weight);
        drive.rate = Some(rate.into());
        drive
    }

    /// Gives each neuron of `target` an excitatory impact in every step.
    pub fn add_constant_drive(&mut self, target: &str, weight: impl Into<Values>) -> &mut Drive {
        self.drives.push_mut(Drive {
            target: target.into(),
            rate: None,
            weight: weight.into(),
            output_type: 0,
        })
    }

    /// Samples a state field of every neuron of a population in every step.
    pub fn add_probe(&mut self, population: &str, field: &str) -> &mut Probe {
        let (population, field) = (population.into(), field.into());
        self.record.state.push_mut(Probe { population, field, neurons: None, every: 1 })
    }
}

/// `stem`, or else `stem_2`, `stem_3` and so on: the first that is not `taken`, after those `tried` before.
fn free_name(stem: &str, tried: &mut u64, taken: impl Fn(&String) -> bool) -> String {
    loop {
        *tried += 1;
        let name = if *tried == 1 { stem.into() } else { format!("{stem}_{tried}") };
        if !taken(&name) {
            return name;
        }
    }
}

impl Probe {
    /// The neurons that it samples of a population of `size`.
    pub(crate) fn indices(&self, size: u32) -> Vec<u32> {
        self.neurons.clone().unwrap_or_else(|| (0..size).collect())
    }
}

impl Population {
    /// Sets a parameter or the initial value of a state field.
    pub fn set(&mut self, field: &str, values: impl Into<Values>) -> &mut Self {
        self.params.insert(field.into(), values.into());
        self
    }
}

impl Projection {
    /// Sets a field of its synapses.
    pub fn set(&mut self, field: &str, values: impl Into<Values>) -> &mut Self {
        self.params.insert(field.into(), values.into());
        self
    }

    /// Gives it a rule, and unlocks it.
    pub fn learn(&mut self, rule: Rule) -> &mut Self {
        (self.rule, self.locked) = (rule, false);
        self
    }

    /// Renames it.
    pub fn named(&mut self, name: &str) -> &mut Self {
        self.name = name.into();
        self
    }
}
