//! The named, typed fields of each neuron model and learning rule.

use std::sync::LazyLock;

use quadriga_snn_kernels::model::{Invalid, Model, OutputType, Setting, is_lean};
use quadriga_snn_kernels::models::{self, Visitor};
use quadriga_snn_kernels::record::{FieldType, MAX_WORDS, Record, Slot, Source};

use super::{Column, Number, Rule};

/// A field of a neuron or a synapse.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    /// Its name in `params`.
    pub name: &'static str,
    /// Its type, to which given values are rounded.
    pub ty: FieldType,
    /// Its value where none is given.
    pub default: Number,
    /// Whether running the network can change it.
    pub is_state: bool,
    /// Its first word in a model's state or parameters.
    pub(crate) at: u32,
}

/// The words of a record.
pub(crate) type Words = [u32; MAX_WORDS];

/// A neuron model, as the network description sees it.
#[derive(Debug)]
pub struct ModelInfo {
    /// Its name in a network file.
    pub name: &'static str,
    /// Its state, then its parameters.
    pub fields: Vec<Field>,
    /// The synapses that may end on it.
    pub accepts: &'static [OutputType],
    /// Whether it trains resource synapses.
    pub learns: bool,
    pub(crate) id: u32,
    pub(crate) lean: bool,
    pub(crate) lag: u32,
    /// Whether it takes its impacts as `f64`.
    pub(crate) in_f64: bool,
    pub(crate) state_words: u32,
    pub(crate) constants: Vec<Slot>,
    pub(crate) prepare: fn(&Words, &Setting) -> Result<Words, Invalid>,
}

impl ModelInfo {
    /// Every model.
    pub fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<ModelInfo>> = LazyLock::new(|| {
            (0..models::COUNT).filter_map(|id| models::dispatch(id, Describe(id))).collect()
        });
        &ALL
    }

    pub(crate) fn constant_words(&self) -> u32 {
        self.constants.iter().map(|slot| slot.ty.words()).sum()
    }

    /// About how many lean neurons could be updated in the time of one of these.
    pub(crate) fn cost(&self) -> f64 {
        if self.lean { 1.0 } else { 4.0 }
    }

    /// The model of that name.
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::all().iter().find(|model| model.name == name)
    }
}

struct Describe(u32);

impl Visitor for Describe {
    type Output = ModelInfo;

    fn visit<M: Model>(self) -> ModelInfo {
        ModelInfo {
            name: M::NAME,
            fields: [fields_of::<M::State>(true), fields_of::<M::Parameters>(false)].concat(),
            accepts: M::ACCEPTS,
            learns: M::LEARNS,
            id: self.0,
            lean: is_lean::<M>(),
            lag: M::LAG,
            in_f64: size_of::<M::Real>() == 8,
            state_words: M::State::WORDS,
            constants: slots_of::<M::Constants>(),
            prepare: |parameters, setting| {
                M::prepare(&Record::read(&parameters[..], 0), setting).map(|constants| words_of(&constants))
            },
        }
    }
}

fn words_of<R: Record>(record: &R) -> Words {
    const { assert!(R::WORDS as usize <= MAX_WORDS, "the record has too many fields") };
    let mut words = [0; MAX_WORDS];
    record.write(&mut words[..], 0);
    words
}

fn slots_of<R: Record>() -> Vec<Slot> {
    let mut slots = Vec::new();
    R::slots("", 0, &mut |slot| slots.push(slot));
    slots
}

/// The bits of the field of type `ty` at word `at`.
pub(crate) fn read_bits(from: &(impl Source + ?Sized), ty: FieldType, at: u32) -> u64 {
    if ty.words() == 2 { from.long(at) } else { from.word(at).into() }
}

fn fields_of<R: Record>(is_state: bool) -> Vec<Field> {
    let defaults = words_of(&R::default());
    let field = |Slot { name, ty, at }| {
        let default = Column::from_bits(ty, [read_bits(&defaults[..], ty, at)].into_iter()).get(0);
        Field { name, ty, default, is_state, at }
    };
    slots_of::<R>().into_iter().map(field).collect()
}

const fn field(name: &'static str, ty: FieldType, default: Number, is_state: bool) -> Field {
    Field { name, ty, default, is_state, at: 0 }
}

const fn real(name: &'static str, default: f64, is_state: bool) -> Field {
    field(name, FieldType::F32, Number::Float(default), is_state)
}

const fn flag(name: &'static str) -> Field {
    field(name, FieldType::Bool, Number::Bool(false), true)
}

pub(crate) const DELAY: Field = field("delay", FieldType::U32, Number::Int(1), false);
pub(crate) const OUTPUT_TYPE: Field = field("output_type", FieldType::I32, Number::Int(0), false);
pub(crate) const FIXED_WEIGHT: Field = real("weight", 0.0, false);
pub(crate) const RATE: Field = field("rate", FieldType::F64, Number::Float(0.0), false);
const WEIGHT: Field = real("weight", 0.0, true);

/// The two fields of an additive synapse that hold lists of steps, and so are not in [`Rule::fields`].
pub const SPIKE_TIME_FIELDS: [&str; 2] = ["presynaptic_spike_times", "postsynaptic_spike_times"];

impl Rule {
    /// The fields of a synapse under this rule.
    pub fn fields(self) -> &'static [Field] {
        match self {
            Self::Static => &[FIXED_WEIGHT, DELAY, OUTPUT_TYPE],
            Self::Additive => {
                const {
                    &[
                        WEIGHT,
                        DELAY,
                        OUTPUT_TYPE,
                        real("tau_plus", 10.0, false),
                        real("tau_minus", 10.0, false),
                    ]
                }
            }
            Self::Resource => {
                const {
                    &[
                        WEIGHT,
                        DELAY,
                        OUTPUT_TYPE,
                        real("synaptic_resource", 0.0, true),
                        real("w_min", 0.0, false),
                        real("w_max", 1.0, false),
                        real("d_u", 0.0, false),
                        field("dopamine_plasticity_period", FieldType::U32, Number::Int(0), false),
                        field("last_spike_step", FieldType::U64, Number::Int(0), true),
                        flag("has_contributed"),
                        flag("had_hebbian_update"),
                        // Tells a spike at step 0 from none, which `last_spike_step` cannot.
                        flag("transmitted_at_zero"),
                    ]
                }
            }
            Self::Trace => {
                const {
                    &[
                        WEIGHT,
                        DELAY,
                        OUTPUT_TYPE,
                        real("tau_plus", 20.0, false),
                        real("tau_minus", 20.0, false),
                        real("learning_rate", 0.01, false),
                        real("asymmetry", 1.0, false),
                        real("w_min", 0.0, false),
                        real("w_max", 1.0, false),
                        real("presynaptic_trace", 0.0, true),
                        real("postsynaptic_trace", 0.0, true),
                        field("trace_step", FieldType::U32, Number::Int(0), true),
                    ]
                }
            }
        }
    }
}
