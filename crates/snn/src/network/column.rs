//! Numbers, and lists of them, in the types that fields have.

use std::fmt;

use quadriga_snn_kernels::record::FieldType;
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// One value. Integers keep all their 64 bits.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Number {
    Bool(bool),
    Int(i128),
    Float(f64),
}

impl Number {
    /// The nearest `f64`; a flag is 0 or 1.
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Bool(flag) => f64::from(u8::from(flag)),
            Self::Int(whole) => whole as f64,
            Self::Float(real) => real,
        }
    }

    /// Its bits as a `ty`, or why it is not one. Floats are rounded; nothing else is.
    pub(crate) fn bits(self, ty: FieldType) -> Result<u64, String> {
        let (min, max): (i128, i128) = match ty {
            FieldType::F32 | FieldType::F64 if matches!(self, Self::Bool(_)) => {
                return Err(format!("{self} is not a number"));
            }
            FieldType::F32 if (self.to_f64() as f32).is_finite() => {
                return Ok((self.to_f64() as f32).to_bits().into());
            }
            FieldType::F64 if self.to_f64().is_finite() => return Ok(self.to_f64().to_bits()),
            FieldType::F32 => return Err(format!("{self} is not a finite 32-bit float")),
            FieldType::F64 => return Err(format!("{self} is not finite")),
            FieldType::Bool => (0, 1),
            FieldType::I16 => (i16::MIN.into(), i16::MAX.into()),
            FieldType::U16 => (0, u16::MAX.into()),
            FieldType::I32 => (i32::MIN.into(), i32::MAX.into()),
            FieldType::U32 => (0, u32::MAX.into()),
            FieldType::I64 => (i64::MIN.into(), i64::MAX.into()),
            FieldType::U64 => (0, u64::MAX.into()),
        };
        let whole = match self {
            Self::Bool(flag) => (ty == FieldType::Bool).then_some(flag.into()),
            Self::Int(whole) => Some(whole),
            Self::Float(real) => (real.fract() == 0.0).then_some(real as i128),
        };
        match whole {
            Some(whole) if (min..=max).contains(&whole) => Ok(whole as u64),
            _ if ty == FieldType::Bool => Err(format!("{self} is not true or false")),
            _ => Err(format!("{self} is not a whole number from {min} to {max}")),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bool(flag) => write!(f, "{flag}"),
            Self::Int(whole) => write!(f, "{whole}"),
            Self::Float(real) => write!(f, "{real:?}"),
        }
    }
}

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Bool(flag) => serializer.serialize_bool(flag),
            Self::Int(whole) if whole < 0 => serializer.serialize_i64(whole as i64),
            Self::Int(whole) => serializer.serialize_u64(whole as u64),
            Self::Float(real) => serializer.serialize_f64(real),
        }
    }
}

macro_rules! columns {
    ($($tag:ident: $type:ty, $number:ident, $code:literal, $decode:expr, $encode:expr, $real:expr;)*) => {
        /// One value for each neuron or synapse.
        #[derive(Clone, Debug, PartialEq)]
        #[allow(missing_docs)]
        pub enum Column {
            $($tag(Vec<$type>),)*
        }

        impl Column {
            /// The type of its values.
            pub fn ty(&self) -> FieldType {
                match self { $(Self::$tag(_) => FieldType::$tag,)* }
            }

            /// The number of values.
            pub fn len(&self) -> usize {
                match self { $(Self::$tag(values) => values.len(),)* }
            }

            /// Value `i`.
            ///
            /// # Panics
            /// If there is none.
            pub fn get(&self, i: usize) -> Number {
                match self { $(Self::$tag(values) => values[i].into(),)* }
            }

            /// The bits of value `i`, as a record stores them.
            #[inline]
            pub(crate) fn bits(&self, i: usize) -> u64 {
                match self { $(Self::$tag(values) => $encode(values[i]),)* }
            }

            pub(crate) fn from_bits(ty: FieldType, bits: impl Iterator<Item = u64>) -> Self {
                match ty { $(FieldType::$tag => Self::$tag(bits.map($decode).collect()),)* }
            }

            /// Its values as `f64`.
            pub fn to_f64(&self) -> Vec<f64> {
                match self { $(Self::$tag(values) => values.iter().copied().map($real).collect(),)* }
            }

            /// The least and the greatest value.
            pub(crate) fn range(&self) -> (f64, f64) {
                let widen = |(min, max): (f64, f64), x: f64| (min.min(x), max.max(x));
                let none = (f64::INFINITY, f64::NEG_INFINITY);
                match self { $(Self::$tag(values) => values.iter().copied().map($real).fold(none, widen),)* }
            }

            /// The index of the first value that is not finite.
            pub(crate) fn first_not_finite(&self) -> Option<usize> {
                let is_wild = |x: f64| !x.is_finite();
                match self { $(Self::$tag(values) => values.iter().copied().map($real).position(is_wild),)* }
            }

            /// From what it is in a binary format, if these bytes are such.
            pub(super) fn unpack(bytes: &[u8]) -> Option<Self> {
                match bytes.split_first()? {
                    $(($code, values) => {
                        let (values, rest) = values.as_chunks::<{ size_of::<$type>() }>();
                        let bits = |value: &[u8]| {
                            let mut long = [0; 8];
                            long[..value.len()].copy_from_slice(value);
                            u64::from_le_bytes(long)
                        };
                        rest.is_empty().then(|| Self::$tag(values.iter().map(|v| bits(v)).map($decode).collect()))
                    })*
                    _ => None,
                }
            }
        }

        /// A list in a text format. In a binary one, NumPy's letter for the type and then the values' bytes.
        impl Serialize for Column {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                match self {
                    $(Self::$tag(values) if serializer.is_human_readable() => values.serialize(serializer),)*
                    $(Self::$tag(values) => {
                        serializer.serialize_bytes(&[&[$code][..], bytemuck::cast_slice(values)].concat())
                    })*
                }
            }
        }

        $(
            impl From<$type> for Number {
                fn from(value: $type) -> Self {
                    Self::$number(value.into())
                }
            }

            impl From<Vec<$type>> for Column {
                fn from(values: Vec<$type>) -> Self {
                    Self::$tag(values)
                }
            }

            impl From<$type> for super::Values {
                fn from(value: $type) -> Self {
                    Self::Shared(value.into())
                }
            }

            impl From<Vec<$type>> for super::Values {
                fn from(values: Vec<$type>) -> Self {
                    Self::Each(values.into())
                }
            }
        )*
    };
}

columns! {
    Bool: bool, Bool, b'?', |bits| bits != 0, u64::from, f64::from;
    I16: i16, Int, b'h', |bits| bits as i16, |value| value as u64, f64::from;
    U16: u16, Int, b'H', |bits| bits as u16, u64::from, f64::from;
    I32: i32, Int, b'i', |bits| bits as i32, |value| value as u64, f64::from;
    U32: u32, Int, b'I', |bits| bits as u32, u64::from, f64::from;
    I64: i64, Int, b'q', u64::cast_signed, i64::cast_unsigned, |value| value as f64;
    U64: u64, Int, b'Q', u64::from, u64::from, |value| value as f64;
    F32: f32, Float, b'f', |bits| f32::from_bits(bits as u32), |value: f32| u64::from(value.to_bits()), f64::from;
    F64: f64, Float, b'd', f64::from_bits, f64::to_bits, f64::from;
}

impl Column {
    /// Whether it has no values.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Its values.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Number> {
        (0..self.len()).map(|i| self.get(i))
    }

    /// Whether it has values, and they are all the same to the bit.
    pub(crate) fn is_uniform(&self) -> bool {
        !self.is_empty() && (1..self.len()).all(|i| self.bits(i) == self.bits(0))
    }

    /// The same values as `ty`, or which of them is not one and why.
    pub fn cast(&self, ty: FieldType) -> Result<Self, String> {
        if ty == self.ty() && self.first_not_finite().is_none() {
            return Ok(self.clone());
        }
        let mut fault = None;
        let bits = self.iter().enumerate().map_while(|(i, number)| {
            number.bits(ty).map_err(|cause| fault = Some(format!("at index {i}, {cause}"))).ok()
        });
        let column = Self::from_bits(ty, bits);
        fault.map_or(Ok(column), Err)
    }

    /// Appends `number`, in the first of `bool`, `i64`, `u64` and `f64` that holds all so far.
    pub(super) fn push(&mut self, number: Number) -> Result<(), &'static str> {
        match (&mut *self, number) {
            (Self::Bool(flags), Number::Bool(flag)) => flags.push(flag),
            (Self::Bool(flags), _) if flags.is_empty() => {
                *self = Self::I64(Vec::new());
                return self.push(number);
            }
            (Self::Bool(_), _) | (_, Number::Bool(_)) => return Err("the list mixes flags and numbers"),
            (Self::F64(values), _) => values.push(number.to_f64()),
            (Self::I64(values), Number::Int(whole)) if whole <= i64::MAX.into() => values.push(whole as i64),
            (Self::U64(values), Number::Int(whole)) if whole >= 0 => values.push(whole as u64),
            (Self::I64(values), Number::Int(_)) if values.iter().all(|&value| value >= 0) => {
                *self = Self::U64(values.iter().map(|&value| value as u64).collect());
                return self.push(number);
            }
            _ => {
                *self = Self::F64(self.to_f64());
                return self.push(number);
            }
        }
        Ok(())
    }
}

/// A number, or an element of a list: a number again, or a list of steps.
pub(super) enum Element {
    Number(Number),
    Steps(Vec<u32>),
}

/// The methods of a serde visitor that takes any [`Number`] and passes it to `$wrap`.
macro_rules! visit_numbers {
    ($wrap:expr) => {
        visit_numbers!($wrap, visit_bool bool, visit_i64 i64, visit_u64 u64, visit_f64 f64);
    };
    ($wrap:expr, $($method:ident $type:ty),*) => {$(
        fn $method<E: de::Error>(self, value: $type) -> Result<Self::Value, E> {
            Ok($wrap(value.into()))
        }
    )*};
}
pub(super) use visit_numbers;

impl<'de> Deserialize<'de> for Element {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Elements;
        impl<'de> Visitor<'de> for Elements {
            type Value = Element;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a number")
            }

            visit_numbers!(Element::Number);

            fn visit_seq<A: SeqAccess<'de>>(self, steps: A) -> Result<Element, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(steps)).map(Element::Steps)
            }
        }
        deserializer.deserialize_any(Elements)
    }
}
