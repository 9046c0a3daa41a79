//! An array of whichever numeric type its file had, and exact conversion to the type wanted.

use bytemuck::Pod;

/// A number on its way from one type to another.
#[derive(Clone, Copy)]
pub enum Number {
    Integer(i128),
    Float(f64),
}

/// A type that an [`Array`] can hold.
pub trait Element: Pod + std::fmt::Display {
    /// NumPy's letter for its kind.
    #[doc(hidden)]
    const KIND: char;
    #[doc(hidden)]
    fn widen(self) -> Number;
    #[doc(hidden)]
    fn narrow(number: Number) -> Option<Self>;
    #[doc(hidden)]
    fn unwrap(data: Data) -> Result<Vec<Self>, Data>;
}

macro_rules! elements {
    ($($variant:ident $type:ident $kind:literal $class:ident),*) => {
        /// An array's elements, in C order. Booleans are `U8`, and half floats `F32`.
        #[derive(Clone, Debug, PartialEq)]
        #[allow(missing_docs)]
        pub enum Data {
            $($variant(Vec<$type>)),*
        }

        impl Data {
            /// `len` zeros of NumPy's `kind` and `size`, if there is such a type and the memory.
            pub(super) fn zeros(kind: char, size: usize, len: usize) -> Option<Self> {
                $(if (kind, size) == ($kind, size_of::<$type>()) {
                    return bytemuck::try_zeroed_vec(len).ok().map(Self::$variant);
                })*
                None
            }

            pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
                match self {
                    $(Self::$variant(values) => bytemuck::cast_slice_mut(values)),*
                }
            }

            pub(super) fn reorder_from_fortran(&mut self, shape: &[usize]) {
                match self {
                    $(Self::$variant(values) => *values = from_fortran(values, shape)),*
                }
            }

            /// Whether the elements are floating-point numbers.
            pub fn is_float(&self) -> bool {
                match self {
                    $(Self::$variant(_) => $kind == 'f'),*
                }
            }

            fn convert<T: Element>(&self, shape: &[usize]) -> Result<Vec<T>, ConversionError> {
                match self {
                    $(Self::$variant(values) => convert(values, shape)),*
                }
            }
        }

        $(impl Element for $type {
            const KIND: char = $kind;

            fn widen(self) -> Number {
                Number::$class(self.into())
            }

            fn narrow(number: Number) -> Option<Self> {
                elements!(@narrow $class number)
            }

            fn unwrap(data: Data) -> Result<Vec<Self>, Data> {
                if let Data::$variant(values) = data { Ok(values) } else { Err(data) }
            }
        })*
    };
    (@narrow Integer $number:ident) => {
        match $number {
            Number::Integer(value) => value.try_into().ok(),
            Number::Float(value) => (value.fract() == 0.0).then(|| (value as i128).try_into().ok())?,
        }
    };
    (@narrow Float $number:ident) => {
        match $number {
            Number::Integer(value) => Some(value as Self),
            Number::Float(value) => Some(value as Self).filter(|near| near.is_finite() || !value.is_finite()),
        }
    };
}

elements!(
    U8 u8 'u' Integer, U16 u16 'u' Integer, U32 u32 'u' Integer, U64 u64 'u' Integer,
    I8 i8 'i' Integer, I16 i16 'i' Integer, I32 i32 'i' Integer, I64 i64 'i' Integer,
    F32 f32 'f' Float, F64 f64 'f' Float
);

fn convert<S: Element, T: Element>(values: &[S], shape: &[usize]) -> Result<Vec<T>, ConversionError> {
    let (mut converted, len, wanted) = (Vec::new(), values.len(), std::any::type_name::<T>());
    let bytes = (len as u64).saturating_mul((size_of::<S>() + size_of::<T>()) as u64);
    if bytes > crate::host_memory() || converted.try_reserve_exact(len).is_err() {
        return Err(ConversionError::TooLarge { len, wanted });
    }
    for (at, value) in values.iter().enumerate() {
        let inexact =
            || ConversionError::Inexact { index: unravel(at, shape), value: value.to_string(), wanted };
        converted.push(T::narrow(value.widen()).ok_or_else(inexact)?);
    }
    Ok(converted)
}

fn from_fortran<T: Copy>(values: &[T], shape: &[usize]) -> Vec<T> {
    let strides: Vec<usize> = (0..shape.len()).map(|axis| shape[..axis].iter().product()).collect();
    let (mut index, mut at) = (vec![0; shape.len()], 0);
    let next = |_| {
        let value = values[at];
        for axis in (0..shape.len()).rev() {
            index[axis] += 1;
            at += strides[axis];
            if index[axis] < shape[axis] {
                break;
            }
            at -= strides[axis] * std::mem::take(&mut index[axis]);
        }
        value
    };
    (0..values.len()).map(next).collect()
}

/// An array read from a file.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    /// Its length along each axis. A scalar has none.
    pub shape: Vec<usize>,
    /// Its elements.
    pub data: Data,
}

/// An array cannot be had as the type that was asked for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum ConversionError {
    /// An element does not fit the type.
    #[error("element {index:?} is {value}, which is not a valid {wanted}")]
    Inexact { index: Vec<usize>, value: String, wanted: &'static str },
    /// The copy does not fit in memory.
    #[error("its {len} elements do not fit in memory as {wanted}")]
    TooLarge { len: usize, wanted: &'static str },
}

impl Array {
    /// The elements as `T`s, without a copy if they already are. Floats round; an integer must be exact.
    pub fn into_vec<T: Element>(self) -> Result<Vec<T>, ConversionError> {
        T::unwrap(self.data).or_else(|data| data.convert(&self.shape))
    }
}

/// The index along each axis of element `at` of a C-order array.
pub fn unravel(mut at: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (place, &len) in index.iter_mut().zip(shape).rev() {
        (*place, at) = (at % len.max(1), at / len.max(1));
    }
    index
}
