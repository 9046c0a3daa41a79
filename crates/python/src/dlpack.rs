//! Reading a GPU tensor from a DLPack capsule.
//!
//! The capsule is borrowed and never consumed: the tensor lives as long as it does, and its own
//! destructor then releases that.

use std::ffi::c_void;

use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::{Error, Result};

const CUDA: i32 = 2;
const CUDA_MANAGED: i32 = 13;

/// `DLTensor` of `dlpack.h`, with which a `DLManagedTensor` starts.
#[repr(C)]
struct Raw {
    data: *const c_void,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// An element type, with its `DLDataTypeCode`.
pub trait Element: numpy::Element + bytemuck::Pod + Send + Sync {
    const CODE: u8;
    const NAME: &str;
}

macro_rules! elements {
    ($($type:ty: $code:literal $name:literal),*) => {$(
        impl Element for $type {
            const CODE: u8 = $code;
            const NAME: &str = $name;
        }
    )*};
}
elements!(i32: 0 "int32", i64: 0 "int64", u8: 1 "uint8", u16: 1 "uint16", f32: 2 "float32");

/// A row-major tensor on a CUDA device.
pub struct Foreign {
    pub address: u64,
    pub shape: Vec<usize>,
}

impl Foreign {
    /// `None` if its elements are not `T`.
    pub fn read<T: Element>(capsule: &Bound<'_, PyCapsule>) -> Result<Option<Self>> {
        // SAFETY: a capsule of this name holds a `DLManagedTensor` until someone consumes it.
        let raw = unsafe { capsule.pointer_checked(Some(c"dltensor"))?.cast::<Raw>().as_ref() };
        if (raw.code, usize::from(raw.bits), raw.lanes) != (T::CODE, 8 * size_of::<T>(), 1) {
            return Ok(None);
        }
        let list = |values: *const i64| match values.is_null() {
            true => &[],
            // SAFETY: the shape, and the strides if there are any, have an entry for each axis.
            false => unsafe { std::slice::from_raw_parts(values, raw.ndim as usize) },
        };
        let (shape, mut dense) = (list(raw.shape), 1);
        let is_dense = shape.iter().zip(list(raw.strides)).rev().all(|(&len, &stride)| {
            let is_dense = len == 1 || stride == dense;
            dense *= len;
            is_dense
        });
        if ![CUDA, CUDA_MANAGED].contains(&raw.device_type) || !(is_dense || shape.contains(&0)) {
            return Err(Error::value("the tensor is not a contiguous one on a CUDA device"));
        }
        let shape = shape.iter().map(|&len| len as usize).collect();
        Ok(Some(Self { address: raw.data as u64 + raw.byte_offset, shape }))
    }
}
