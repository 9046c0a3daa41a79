//! Which input pixels a population's patch covers.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::divisor::Divisor;

/// A window's travel along the rows or the columns.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Axis {
    /// Pixels of the input.
    pub input: Divisor,
    /// Positions of the window.
    pub output: Divisor,
    /// Taps of the window.
    pub kernel: Divisor,
    /// Pixels from one position to the next.
    pub stride: Divisor,
    /// Pixels from one tap to the next.
    pub dilation: Divisor,
    /// Zeros at each end of the input.
    pub padding: u32,
}

impl Axis {
    /// Wraps round in the padding before the input.
    #[inline(always)]
    fn pixel(&self, position: u32, tap: u32) -> u32 {
        (position * self.stride.get() + tap * self.dilation.get()).wrapping_sub(self.padding)
    }

    #[inline(always)]
    fn tap(&self, position: u32, pixel: u32) -> Option<u32> {
        let (tap, rest) =
            self.dilation.split((pixel + self.padding).checked_sub(position * self.stride.get())?);
        (rest == 0 && tap < self.kernel.get()).then_some(tap)
    }

    /// The positions whose window spans `pixel`, though perhaps between two taps.
    #[inline(always)]
    fn spanning(&self, pixel: u32) -> Range<u32> {
        let (padded, reach) = (pixel + self.padding, (self.kernel.get() - 1) * self.dilation.get());
        let first = self.stride.split(padded.saturating_sub(reach) + self.stride.get() - 1).0;
        first..self.output.get().min(self.stride.split(padded).0 + 1)
    }
}

/// A window over a `[channels, rows, columns]` input. Pixels, positions and taps are numbered row
/// by row, and input neuron `s` is `channel * taps + tap`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Geometry {
    /// Down the image.
    pub rows: Axis,
    /// Across the image.
    pub columns: Axis,
    /// Channels of the input.
    pub channels: Divisor,
    /// Pixels of one channel.
    pub pixels: Divisor,
    /// Positions of the window: populations to an image.
    pub positions: Divisor,
    /// Taps of the window in one channel.
    pub taps: Divisor,
}

impl Geometry {
    /// S, the input neurons of a population.
    #[inline(always)]
    pub fn inputs(&self) -> u32 {
        self.channels.get() * self.taps.get()
    }

    /// The row and column of the pixel under a tap, which may lie in the padding.
    #[inline(always)]
    fn place(&self, position: u32, tap: u32) -> (u32, u32) {
        let ((x, y), (a, e)) = (self.columns.output.split(position), self.columns.kernel.split(tap));
        (self.rows.pixel(x, a), self.columns.pixel(y, e))
    }

    /// The pixel under a tap that is known not to lie in the padding.
    #[inline(always)]
    pub fn inner_pixel(&self, position: u32, tap: u32) -> u32 {
        let (row, column) = self.place(position, tap);
        row * self.columns.input.get() + column
    }

    /// The pixel under a tap, unless that is padding.
    #[inline(always)]
    pub fn pixel(&self, position: u32, tap: u32) -> Option<u32> {
        let (row, column) = self.place(position, tap);
        (row < self.rows.input.get() && column < self.columns.input.get())
            .then(|| row * self.columns.input.get() + column)
    }

    /// The index in the batch of an input neuron's value, unless that is padding.
    #[inline(always)]
    pub fn source(&self, image: u32, position: u32, s: u32) -> Option<u32> {
        let (channel, tap) = self.taps.split(s);
        Some((image * self.channels.get() + channel) * self.pixels.get() + self.pixel(position, tap)?)
    }

    /// Adds up `term(position, tap)` wherever a tap lies on `pixel`.
    #[inline(always)]
    pub fn sum_over(&self, pixel: u32, term: impl Fn(u32, u32) -> f32) -> f32 {
        let (row, column) = self.columns.input.split(pixel);
        let (across, mut sum) = (self.columns.spanning(column), 0.0);
        for x in self.rows.spanning(row) {
            let Some(a) = self.rows.tap(x, row) else { continue };
            for y in across.clone() {
                if let Some(e) = self.columns.tap(y, column) {
                    sum += term(x * self.columns.output.get() + y, a * self.columns.kernel.get() + e);
                }
            }
        }
        sum
    }

    /// The tap that lies on `pixel` at `position`.
    #[inline(always)]
    pub fn tap(&self, position: u32, pixel: u32) -> Option<u32> {
        let ((x, y), (row, column)) = (self.columns.output.split(position), self.columns.input.split(pixel));
        Some(self.rows.tap(x, row)? * self.columns.kernel.get() + self.columns.tap(y, column)?)
    }
}
