//! Lent arrays as the engine's tensors, whole or a few images at a time.

use std::ops::Range;

use quadriga_sbs::{Spikes, Tensor, TensorMut};

use crate::arrays::{Input, Memory, Output, Space};
use crate::convert::Object;
use crate::dlpack::Element;
use crate::error::{Error, Result};

/// Some of the images of a batch on the host.
pub struct Piece {
    pub images: Range<usize>,
    /// How many the batch has.
    pub batch: usize,
}

/// Which elements of an array of `shape` are in `piece`, and their shape.
fn cut(shape: &[usize], piece: Option<&Piece>) -> Result<(Range<usize>, Vec<usize>)> {
    match (piece, shape) {
        (None, _) => Ok((0..shape.iter().product(), shape.to_vec())),
        (Some(Piece { images, batch }), [first, rest @ ..]) if first == batch => {
            let each: usize = rest.iter().product();
            Ok((images.start * each..images.end * each, [&[images.len()], rest].concat()))
        }
        _ => Err(Error::value(format_args!("the shape {shape:?} is not that of the batch"))),
    }
}

impl<T: Element> Input<'_, T> {
    pub fn tensor<'a>(&'a self, space: &'a Space) -> Result<Tensor<'a, T>> {
        self.piece(space, None)
    }

    pub fn piece<'a>(&'a self, space: &'a Space, piece: Option<&Piece>) -> Result<Tensor<'a, T>> {
        Ok(match self.memory(space)? {
            Memory::Host(values) => {
                cut(self.shape(), piece).map(|(part, shape)| Tensor::host(&values[part], &shape))?
            }
            Memory::Device(values) => Tensor::device(values, self.shape()),
        })
    }
}

impl<T: Element> Output<'_, T> {
    pub fn tensor<'a>(&'a mut self, space: &'a Space) -> Result<TensorMut<'a, T>> {
        self.piece(space, None)
    }

    pub fn piece<'a>(&'a mut self, space: &'a Space, piece: Option<&Piece>) -> Result<TensorMut<'a, T>> {
        let (part, shape) = cut(self.shape(), piece)?;
        Ok(match self.memory(space)? {
            Memory::Host(values) => TensorMut::host(&mut values[part], &shape),
            Memory::Device(values) => TensorMut::device(values, &shape),
        })
    }
}

pub enum SpikesInput<'py> {
    I64(Input<'py, i64>),
    I32(Input<'py, i32>),
    U16(Input<'py, u16>),
    U8(Input<'py, u8>),
}

impl<'py> SpikesInput<'py> {
    pub fn new(lent: &Object<'py>) -> Result<Self> {
        Ok(if let Some(input) = Input::if_typed(lent)? {
            Self::I64(input)
        } else if let Some(input) = Input::if_typed(lent)? {
            Self::I32(input)
        } else if let Some(input) = Input::if_typed(lent)? {
            Self::U16(input)
        } else {
            Self::U8(Input::new(lent)?)
        })
    }

    pub fn piece<'a>(&'a self, space: &'a Space, piece: Option<&Piece>) -> Result<Spikes<'a>> {
        Ok(match self {
            Self::I64(input) => Spikes::I64(input.piece(space, piece)?),
            Self::I32(input) => Spikes::I32(input.piece(space, piece)?),
            Self::U16(input) => Spikes::U16(input.piece(space, piece)?),
            Self::U8(input) => Spikes::U8(input.piece(space, piece)?),
        })
    }
}
