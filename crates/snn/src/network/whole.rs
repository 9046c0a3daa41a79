//! Counts, also as a script writes them that divides a time by `dt`: `2000.0` or `2e3`.

use std::fmt;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer};

use super::column::visit_numbers;
use super::{FieldType, Number};

struct Whole<T>(T);

impl<'de, T: TryFrom<u64>> Deserialize<'de> for Whole<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Numbers;
        impl Visitor<'_> for Numbers {
            type Value = Number;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a whole number")
            }

            visit_numbers!(std::convert::identity);
        }
        let number = deserializer.deserialize_u64(Numbers)?;
        let bits = number.bits(if size_of::<T>() == 4 { FieldType::U32 } else { FieldType::U64 });
        let whole = T::try_from(bits.map_err(de::Error::custom)?);
        whole.map(Self).map_err(|_| de::Error::custom(format!("{number} is too large")))
    }
}

pub fn count<'de, T: TryFrom<u64>, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    Whole::deserialize(deserializer).map(|Whole(count)| count)
}

pub fn optional<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    Ok(Option::deserialize(deserializer)?.map(|Whole(count)| count))
}
