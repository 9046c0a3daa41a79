//! Long lists for `#[serde(with)]`: numbers in a text format, and little-endian bytes in a binary
//! one, which are many times quicker to write and to read.

use std::fmt;
use std::marker::PhantomData;

use bytemuck::Pod;
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const _: () = assert!(cfg!(target_endian = "little"));

pub fn serialize<T: Pod + Serialize, S: Serializer>(list: &[T], serializer: S) -> Result<S::Ok, S::Error> {
    if serializer.is_human_readable() {
        list.serialize(serializer)
    } else {
        serializer.serialize_bytes(bytemuck::cast_slice(list))
    }
}

pub fn deserialize<'de, T: Pod + Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    struct Bytes<T>(PhantomData<T>);
    impl<T: Pod> Visitor<'_> for Bytes<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            write!(f, "a multiple of {} bytes", size_of::<T>())
        }

        fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Vec<T>, E> {
            let is_whole = bytes.len().is_multiple_of(size_of::<T>());
            is_whole
                .then(|| bytemuck::pod_collect_to_vec(bytes))
                .ok_or_else(|| E::invalid_length(bytes.len(), &self))
        }
    }
    if deserializer.is_human_readable() {
        Vec::deserialize(deserializer)
    } else {
        deserializer.deserialize_byte_buf(Bytes(PhantomData))
    }
}
