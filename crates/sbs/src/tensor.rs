//! Borrowed tensors, on the host or on a GPU.

use bytemuck::Pod;
use quadriga_device::{View, ViewMut};

use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Place<H, D> {
    Host(H),
    Device(D),
}

/// A row-major tensor that is read. A GPU copies host data for the call and uses device data where
/// it lies.
#[derive(Clone, Debug)]
pub struct Tensor<'a, T = f32> {
    pub(crate) data: Place<&'a [T], View<'a, T>>,
    pub(crate) shape: Vec<usize>,
}

/// A row-major tensor that is written. After an error its values are unspecified.
#[derive(Debug)]
pub struct TensorMut<'a, T = f32> {
    pub(crate) data: Place<&'a mut [T], ViewMut<'a, T>>,
    pub(crate) shape: Vec<usize>,
}

impl<'a, T: Pod> Tensor<'a, T> {
    /// A tensor in host memory. The call that takes it checks the shape.
    pub fn host(values: &'a [T], shape: &[usize]) -> Self {
        Self { data: Place::Host(values), shape: shape.to_vec() }
    }

    /// A tensor in the memory of the engine's GPU.
    pub fn device(values: impl Into<View<'a, T>>, shape: &[usize]) -> Self {
        Self { data: Place::Device(values.into()), shape: shape.to_vec() }
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub(crate) fn len(&self) -> usize {
        match self.data {
            Place::Host(values) => values.len(),
            Place::Device(values) => values.len(),
        }
    }

    pub(crate) fn is_on_host(&self) -> bool {
        matches!(self.data, Place::Host(_))
    }

    /// Some of its elements, without a shape.
    pub(crate) fn part(&self, first: usize, len: usize) -> Self {
        let data = match self.data {
            Place::Host(values) => Place::Host(&values[first..first + len]),
            Place::Device(values) => Place::Device(values.slice(first..first + len)),
        };
        Self { data, shape: Vec::new() }
    }

    /// Its shape, which must have an axis for each of `axes`.
    pub(crate) fn axes<const N: usize>(&self, name: &'static str, axes: [&str; N]) -> Result<[usize; N]> {
        let shape = self.shape[..].try_into();
        let shape: [usize; N] =
            shape.map_err(|_| Error::shape(name, format!("[{}]", axes.join(", ")), &self.shape))?;
        fits(name, &self.shape, self.len(), &shape)?;
        Ok(shape)
    }

    pub(crate) fn require(&self, name: &'static str, expected: &[usize]) -> Result<()> {
        fits(name, &self.shape, self.len(), expected)
    }
}

impl<'a, T: Pod> TensorMut<'a, T> {
    /// A tensor in host memory. The call that takes it checks the shape.
    pub fn host(values: &'a mut [T], shape: &[usize]) -> Self {
        Self { data: Place::Host(values), shape: shape.to_vec() }
    }

    /// A tensor in the memory of the engine's GPU.
    pub fn device(values: impl Into<ViewMut<'a, T>>, shape: &[usize]) -> Self {
        Self { data: Place::Device(values.into()), shape: shape.to_vec() }
    }

    pub(crate) fn is_on_host(&self) -> bool {
        matches!(self.data, Place::Host(_))
    }

    /// Some of its elements, without a shape.
    pub(crate) fn part(&mut self, first: usize, len: usize) -> TensorMut<'_, T> {
        let data = match &mut self.data {
            Place::Host(values) => Place::Host(&mut values[first..first + len]),
            Place::Device(values) => Place::Device(values.slice_mut(first..first + len)),
        };
        TensorMut { data, shape: Vec::new() }
    }

    pub(crate) fn require(&self, name: &'static str, expected: &[usize]) -> Result<()> {
        let len = match &self.data {
            Place::Host(values) => values.len(),
            Place::Device(values) => values.len(),
        };
        fits(name, &self.shape, len, expected)
    }
}

fn fits(name: &'static str, shape: &[usize], len: usize, expected: &[usize]) -> Result<()> {
    if shape != expected {
        return Err(Error::shape(name, format!("{expected:?}"), shape));
    }
    if shape.iter().try_fold(1_usize, |len, &side| len.checked_mul(side)) != Some(len) {
        return Err(Error::shape(name, format!("one for its {len} elements"), shape));
    }
    Ok(())
}

/// Given spikes, `[B, T, X, Y]`, in any of four types.
#[derive(Clone, Debug)]
pub enum Spikes<'a> {
    /// As PyTorch makes them.
    I64(Tensor<'a, i64>),
    /// Half the size.
    I32(Tensor<'a, i32>),
    /// For S up to 65,536, with a spike in every slot.
    U16(Tensor<'a, u16>),
    /// For S up to 256, with a spike in every slot.
    U8(Tensor<'a, u8>),
}

/// Evaluates an expression with the tensor in some [`Spikes`], whatever its type.
macro_rules! with_spikes {
    ($spikes:expr, $tensor:ident => $body:expr) => {
        match $spikes {
            Spikes::I64($tensor) => $body,
            Spikes::I32($tensor) => $body,
            Spikes::U16($tensor) => $body,
            Spikes::U8($tensor) => $body,
        }
    };
}

impl Spikes<'_> {
    /// `[B, T, X, Y]`.
    pub fn shape(&self) -> Result<[usize; 4]> {
        with_spikes!(self, tensor => tensor.axes("spikes", ["B", "T", "X", "Y"]))
    }

    /// Their bytes, and how many each spike has.
    pub(crate) fn bytes(&self) -> (Tensor<'_, u8>, usize) {
        fn of<'a, T: Pod>(tensor: &Tensor<'a, T>) -> (Tensor<'a, u8>, usize) {
            let data = match tensor.data {
                Place::Host(values) => Place::Host(bytemuck::cast_slice(values)),
                Place::Device(values) => Place::Device(values.cast()),
            };
            (Tensor { data, shape: vec![tensor.len(), size_of::<T>()] }, size_of::<T>())
        }
        with_spikes!(self, tensor => of(tensor))
    }
}
