//! Structs that are stored as 32-bit words, and know their fields by name.
//!
//! A [`Record`] does not know where its words lie, so one declaration serves for a neuron's
//! columns in a tile, for a table entry, and for the fields of the network file.

/// The most words that a record may have: which of them vary by neuron is a 64-bit mask.
pub const MAX_WORDS: usize = 64;

/// The type of a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum FieldType {
    Bool,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
}

impl FieldType {
    /// The words that a value takes.
    pub const fn words(self) -> u32 {
        if matches!(self, Self::I64 | Self::U64 | Self::F64) { 2 } else { 1 }
    }
}

/// A field's name, type and first word in its record.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Slot {
    pub name: &'static str,
    pub ty: FieldType,
    pub at: u32,
}

/// Where a record is read from.
pub trait Source {
    /// Word `at`.
    fn word(&self, at: u32) -> u32;

    /// The 64-bit field that takes words `at` and `at + 1`.
    #[inline(always)]
    fn long(&self, at: u32) -> u64 {
        u64::from(self.word(at)) | u64::from(self.word(at + 1)) << 32
    }
}

/// Where a record is written to.
pub trait Sink {
    /// Sets word `at`.
    fn set_word(&mut self, at: u32, value: u32);

    /// Sets the 64-bit field that takes words `at` and `at + 1`.
    #[inline(always)]
    fn set_long(&mut self, at: u32, value: u64) {
        self.set_word(at, value as u32);
        self.set_word(at + 1, (value >> 32) as u32);
    }
}

impl Source for [u32] {
    #[inline(always)]
    fn word(&self, at: u32) -> u32 {
        self[at as usize]
    }
}

impl Sink for [u32] {
    #[inline(always)]
    fn set_word(&mut self, at: u32, value: u32) {
        self[at as usize] = value;
    }
}

/// A number, or a struct of records declared with [`record!`](crate::record!).
pub trait Record: Copy + Default {
    /// The words that it takes.
    const WORDS: u32;

    /// The record that starts at word `at`.
    fn read(from: &(impl Source + ?Sized), at: u32) -> Self;

    /// Stores the record from word `at` on.
    fn write(&self, to: &mut (impl Sink + ?Sized), at: u32);

    /// Visits each number in it. A struct inside a struct adds its fields without a prefix.
    fn slots(name: &'static str, at: u32, visit: &mut dyn FnMut(Slot));
}

macro_rules! numbers {
    ($($type:ty: $tag:ident, $get:ident, $set:ident, $decode:expr, $encode:expr;)*) => {$(
        impl Record for $type {
            const WORDS: u32 = FieldType::$tag.words();

            #[inline(always)]
            fn read(from: &(impl Source + ?Sized), at: u32) -> Self {
                $decode(from.$get(at))
            }

            #[inline(always)]
            fn write(&self, to: &mut (impl Sink + ?Sized), at: u32) {
                to.$set(at, $encode(*self))
            }

            fn slots(name: &'static str, at: u32, visit: &mut dyn FnMut(Slot)) {
                visit(Slot { name, ty: FieldType::$tag, at })
            }
        }
    )*};
}

numbers! {
    bool: Bool, word, set_word, |word| word != 0, u32::from;
    i16: I16, word, set_word, |word| word as i16, |value| value as u32;
    u16: U16, word, set_word, |word| word as u16, u32::from;
    i32: I32, word, set_word, u32::cast_signed, i32::cast_unsigned;
    u32: U32, word, set_word, u32::from, u32::from;
    i64: I64, long, set_long, u64::cast_signed, i64::cast_unsigned;
    u64: U64, long, set_long, u64::from, u64::from;
    f32: F32, word, set_word, f32::from_bits, f32::to_bits;
    f64: F64, long, set_long, f64::from_bits, f64::to_bits;
}

/// Declares structs that implement [`Record`]. A field is `name: type`, with `= default` unless
/// the type's own default will do.
#[macro_export]
macro_rules! record {
    ($(
        $(#[$doc:meta])*
        pub struct $name:ident $(<$generic:ident>)? {
            $($(#[$field_doc:meta])* $field:ident: $type:ty $(= $default:expr)?,)+
        }
    )+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct $name $(<$generic>)? {
            $($(#[$field_doc])* pub $field: $type,)+
        }

        impl $(<$generic: Default>)? Default for $name $(<$generic>)? {
            #[inline(always)]
            fn default() -> Self {
                Self { $($field: $crate::record!(@default $($default)?),)+ }
            }
        }

        #[allow(unused_assignments)]
        impl $(<$generic: $crate::record::Record>)? $crate::record::Record for $name $(<$generic>)? {
            const WORDS: u32 = 0 $(+ <$type as $crate::record::Record>::WORDS)+;

            #[inline(always)]
            fn read(from: &(impl $crate::record::Source + ?Sized), mut at: u32) -> Self {
                $(
                    let $field = <$type as $crate::record::Record>::read(from, at);
                    at += <$type as $crate::record::Record>::WORDS;
                )+
                Self { $($field,)+ }
            }

            #[inline(always)]
            fn write(&self, to: &mut (impl $crate::record::Sink + ?Sized), mut at: u32) {
                $(
                    $crate::record::Record::write(&self.$field, to, at);
                    at += <$type as $crate::record::Record>::WORDS;
                )+
            }

            fn slots(_: &'static str, mut at: u32, visit: &mut dyn FnMut($crate::record::Slot)) {
                $(
                    <$type as $crate::record::Record>::slots(stringify!($field), at, visit);
                    at += <$type as $crate::record::Record>::WORDS;
                )+
            }
        }
    )+};
    (@default) => { Default::default() };
    (@default $default:expr) => { $default };
}
