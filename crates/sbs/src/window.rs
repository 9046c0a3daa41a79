//! Windows over an image.

use quadriga_sbs_kernels::divisor::Divisor;
use quadriga_sbs_kernels::window::{Axis, Geometry};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// The most elements in one image's input, patches or output in any layer, and in a layer's weights.
pub const MOST_ELEMENTS: usize = 1 << 28;

/// The patch of its input that each population of a layer sees. Pairs are `[rows, columns]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    /// Taps.
    pub kernel: [usize; 2],
    /// Pixels from one population to the next.
    pub stride: [usize; 2],
    /// Pixels from one tap to the next.
    pub dilation: [usize; 2],
    /// Zeros on each side of the input.
    pub padding: [usize; 2],
}

impl Window {
    /// A square of `kernel` taps a side that moves by `stride`, without dilation or padding.
    pub const fn square(kernel: usize, stride: usize) -> Self {
        Self { kernel: [kernel; 2], stride: [stride; 2], dilation: [1; 2], padding: [0; 2] }
    }

    /// Taps in one channel.
    pub const fn taps(&self) -> usize {
        self.kernel[0].saturating_mul(self.kernel[1])
    }

    pub(crate) fn check(&self) -> Result<()> {
        let pairs =
            [("kernel size", self.kernel, 1), ("stride", self.stride, 1), ("dilation", self.dilation, 1)];
        for (name, pair, least) in pairs.into_iter().chain([("padding", self.padding, 0)]) {
            if pair.iter().any(|value| !(least..=MOST_ELEMENTS).contains(value)) {
                return Err(Error::setting(name, format!("{pair:?} is outside {least} to {MOST_ELEMENTS}")));
            }
        }
        Ok(())
    }

    /// The rows and columns of populations on an input of this size.
    pub fn output_size(&self, input: [usize; 2]) -> Result<[usize; 2]> {
        self.check()?;
        let along = |axis: usize| {
            let span = self.dilation[axis] * (self.kernel[axis] - 1) + 1;
            let room = input[axis].saturating_add(2 * self.padding[axis]).checked_sub(span)?;
            (input[axis] > 0).then_some(room / self.stride[axis] + 1)
        };
        along(0).zip(along(1)).map(Into::into).ok_or_else(|| {
            let Self { kernel, dilation, padding, .. } = self;
            let cause = format!("{kernel:?} with dilation {dilation:?} and padding {padding:?} does not fit an input of {input:?}");
            Error::setting("kernel size", cause)
        })
    }

    /// The window on a `[channels, rows, columns]` input.
    pub(crate) fn on(&self, [channels, rows, columns]: [usize; 3]) -> Result<Geometry> {
        let output = self.output_size([rows, columns])?;
        within_limit("one image's input", &[channels, rows, columns])?;
        within_limit("one image's patches", &[channels, self.taps(), output[0], output[1]])?;
        let divisor = |value: usize| Divisor::new(value as u32);
        let axis = |axis: usize, input| Axis {
            input: divisor(input),
            output: divisor(output[axis]),
            kernel: divisor(self.kernel[axis]),
            stride: divisor(self.stride[axis]),
            dilation: divisor(self.dilation[axis]),
            padding: self.padding[axis] as u32,
        };
        Ok(Geometry {
            rows: axis(0, rows),
            columns: axis(1, columns),
            channels: divisor(channels),
            pixels: divisor(rows * columns),
            positions: divisor(output[0] * output[1]),
            taps: divisor(self.taps()),
        })
    }
}

/// The elements of a shape, which must number from 1 to [`MOST_ELEMENTS`].
pub(crate) fn within_limit(what: &str, shape: &[usize]) -> Result<usize> {
    match shape.iter().try_fold(1_usize, |len, &side| len.checked_mul(side)) {
        Some(len @ 1..=MOST_ELEMENTS) => Ok(len),
        _ => {
            Err(Error::setting(what, format!("the shape {shape:?} must hold 1 to {MOST_ELEMENTS} elements")))
        }
    }
}

/// The sizes of a [`Geometry`], for the host's arithmetic.
pub(crate) trait Sizes {
    fn positions(&self) -> usize;
    fn input_len(&self) -> usize;
    fn patches_len(&self) -> usize;
    fn output_size(&self) -> [usize; 2];
}

impl Sizes for Geometry {
    fn positions(&self) -> usize {
        self.positions.get() as usize
    }

    fn input_len(&self) -> usize {
        (self.channels.get() * self.pixels.get()) as usize
    }

    fn patches_len(&self) -> usize {
        self.inputs() as usize * self.positions()
    }

    fn output_size(&self) -> [usize; 2] {
        [self.rows.output.get() as usize, self.columns.output.get() as usize]
    }
}
