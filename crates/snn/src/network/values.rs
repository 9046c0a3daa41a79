//! The ways to give a field its values.

use std::collections::BTreeMap;
use std::fmt;

use quadriga_snn_kernels::model::OutputType;
use quadriga_snn_kernels::random::{NORMAL_REACH, Sampler};
use quadriga_snn_kernels::record::FieldType;
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::column::{Column, Element, Number, visit_numbers};

/// Field names and their values. An absent field has its default.
pub type Params = BTreeMap<String, Values>;

/// The values of one field, for all the neurons of a population or synapses of a projection.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Values {
    /// One value for all.
    Shared(Number),
    /// One value each.
    Each(Column),
    /// One draw each, fixed by the network's seed.
    Random(Distribution),
    /// One list of steps each: the spike times of additive STDP.
    Steps(Vec<Vec<u32>>),
}

/// A distribution. Draws have the precision of `f32`, and are rounded for a whole-number field.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[allow(missing_docs)]
pub enum Distribution {
    /// Uniform from `min` to `max`; for a whole-number field both ends are as likely as the rest.
    Uniform { min: f64, max: f64 },
    /// Normal, redrawn while under `min` or over `max`.
    Normal {
        mean: f64,
        sd: f64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        min: Option<f64>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        max: Option<f64>,
    },
}

impl Distribution {
    /// Uniform from `min` to `max`.
    pub fn uniform(min: f64, max: f64) -> Self {
        Self::Uniform { min, max }
    }

    /// Normal.
    pub fn normal(mean: f64, sd: f64) -> Self {
        Self::Normal { mean, sd, min: None, max: None }
    }

    /// Normal, redrawn while under `min`.
    pub fn normal_above(mean: f64, sd: f64, min: f64) -> Self {
        Self::Normal { mean, sd, min: Some(min), max: None }
    }

    /// What draws it for a field of type `ty`, or why nothing can.
    pub(crate) fn sampler(self, ty: FieldType, key: u64) -> Result<Sampler, String> {
        let whole = !matches!(ty, FieldType::F32 | FieldType::F64);
        let (kind, mean, sd, min, max) = match self {
            Self::Uniform { min, max } if whole => {
                if min.fract() != 0.0 || max.fract() != 0.0 {
                    return Err("min and max must be whole numbers".into());
                }
                (Sampler::UNIFORM_WHOLE, 0.0, 0.0, min, max)
            }
            Self::Uniform { min, max } => (Sampler::UNIFORM, 0.0, 0.0, min, max),
            Self::Normal { mean, sd, min, max } => {
                if sd < 0.0 || [min, max].iter().flatten().any(|bound| bound.is_nan()) {
                    return Err("sd must not be negative, and min and max must be numbers".into());
                }
                let reach = f64::from(NORMAL_REACH) * sd;
                let min = min.map_or(mean - reach, |min| min.max(mean - reach));
                let max = max.map_or(mean + reach, |max| max.min(mean + reach));
                let below = |x: f64| libm::erf((x - mean) / (sd * std::f64::consts::SQRT_2)) / 2.0;
                if min > max || below(max) - below(min) < 0.01 {
                    return Err("min and max leave less than a hundredth of the distribution".into());
                }
                (Sampler::NORMAL, mean, sd, min, max)
            }
        };
        let [mean, sd, min, max] = [mean, sd, min, max].map(|value| value as f32);
        if ![mean, sd, max - min].iter().all(|value| value.is_finite()) {
            return Err("the distribution's numbers must be finite 32-bit floats".into());
        }
        if min > max {
            return Err(format!("min {min} is above max {max}"));
        }
        if whole && min.abs().max(max.abs()) >= (1 << 23) as f32 {
            return Err("whole numbers can be drawn only up to 8388607".into());
        }
        let sampler = Sampler { key, kind, whole: whole.into(), mean, sd, min, max };
        for end in [min, max] {
            let end = Number::from(sampler.rounded(end));
            end.bits(ty)
                .map_err(|cause| format!("it can be drawn as {end}, but {cause}; set min and max"))?;
        }
        Ok(sampler)
    }
}

impl From<Distribution> for Values {
    fn from(distribution: Distribution) -> Self {
        Self::Random(distribution)
    }
}

impl From<Column> for Values {
    fn from(column: Column) -> Self {
        Self::Each(column)
    }
}

impl From<Number> for Values {
    fn from(number: Number) -> Self {
        Self::Shared(number)
    }
}

impl From<OutputType> for Values {
    fn from(output: OutputType) -> Self {
        (output as i32).into()
    }
}

impl<'de> Deserialize<'de> for Values {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Forms {
            is_binary: bool,
        }
        impl<'de> Visitor<'de> for Forms {
            type Value = Values;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a number, a list of numbers or a distribution")
            }

            visit_numbers!(Values::Shared);

            fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Values, E> {
                let column = Column::unpack(bytes).filter(|_| self.is_binary);
                column.map(Values::Each).ok_or_else(|| E::invalid_type(de::Unexpected::Other("bytes"), &self))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Values, A::Error> {
                let (mut column, mut lists) = (Column::Bool(Vec::new()), Vec::new());
                while let Some(element) = list.next_element()? {
                    match element {
                        Element::Number(number) => column.push(number).map_err(de::Error::custom)?,
                        Element::Steps(steps) => lists.push(steps),
                    }
                }
                match (column.is_empty(), lists.is_empty()) {
                    (_, true) => Ok(Values::Each(column)),
                    (true, false) => Ok(Values::Steps(lists)),
                    (false, false) => Err(de::Error::custom("the list mixes numbers and lists")),
                }
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Values, A::Error> {
                Distribution::deserialize(de::value::MapAccessDeserializer::new(map)).map(Values::Random)
            }
        }
        let is_binary = !deserializer.is_human_readable();
        deserializer.deserialize_any(Forms { is_binary })
    }
}

/// Reads [`Params`], and refuses a field that is given twice, of which a map would keep the last.
pub(super) fn each_once<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Params, D::Error> {
    struct Fields;
    impl<'de> Visitor<'de> for Fields {
        type Value = Params;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("fields and their values")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Params, A::Error> {
            let mut params = Params::new();
            while let Some((name, values)) = map.next_entry::<String, _>()? {
                if params.insert(name.clone(), values).is_some() {
                    return Err(de::Error::custom(format!("{name:?} is given twice")));
                }
            }
            Ok(params)
        }
    }
    deserializer.deserialize_map(Fields)
}
