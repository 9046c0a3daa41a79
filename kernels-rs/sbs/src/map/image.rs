//! From a data set's images to the first layer's input.

use bytemuck::{Pod, Zeroable};
use simt::math::{floor, mul_hi};
use simt::rng::{philox, uniform};
use simt::{Ptr, PtrMut, unroll};

use super::{Map, TINY};
use crate::divisor::Divisor;
use crate::memory::Memory;
use crate::sampler::Order;

/// A batch of images and the frame that is cut from each.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Frame {
    /// The data set: `[N, C, rows + 2 margin, columns + 2 margin]`.
    pub images: Ptr<f32>,
    /// The batch's images.
    pub order: Order,
    /// `[B, C, rows, columns]`.
    pub output: PtrMut<f32>,
    /// C.
    pub channels: Divisor,
    /// Rows of the frame.
    pub rows: Divisor,
    /// Columns of the frame.
    pub columns: Divisor,
    /// Pixels on each side of a centred frame.
    pub margin: u32,
}

impl Frame {
    /// A value of the data set's image `index`.
    #[inline(always)]
    fn get(&self, memory: impl Memory, index: u32, channel: u32, row: u32, column: u32) -> f32 {
        let (rows, columns) = (self.rows.get() + 2 * self.margin, self.columns.get() + 2 * self.margin);
        let image = self.images.add(index as usize * (self.channels.get() * rows * columns) as usize);
        memory.get(image, (channel * rows + row) * columns + column)
    }
}

/// Cuts out the centre, and adds a trace so that black patches spike evenly; over the output.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Crop(pub Frame);

impl Map for Crop {
    #[inline(always)]
    fn apply(&self, memory: impl Memory, i: u32) {
        let frame = &self.0;
        let (line, column) = frame.columns.split(i);
        let (plane, row) = frame.rows.split(line);
        let (image, channel) = frame.channels.split(plane);
        let index = frame.order.index(memory, image);
        let value = frame.get(memory, index, channel, row + frame.margin, column + frame.margin);
        memory.set(frame.output, i, value + TINY);
    }
}

/// How far training may change an image.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Variation {
    /// Stands for the seed and the epoch.
    pub key: u64,
    /// The chance of a flip from left to right.
    pub flip: f32,
    /// The ranges of brightness, contrast, saturation and hue. The last two need three channels.
    pub jitter: [f32; 4],
}

const BRIGHTNESS: u32 = 0;
const CONTRAST: u32 = 1;
const SATURATION: u32 = 2;
const HUE: u32 = 3;

/// One image's colour changes.
struct Colouring {
    /// Which comes when, two bits each.
    sequence: u32,
    /// Three factors and a turn.
    amounts: [f32; 4],
    /// A bit for each change that applies.
    active: u32,
}

impl Colouring {
    #[inline(always)]
    fn new(variation: Variation, index: u32, channels: u32) -> Self {
        let words = philox(variation.key, [index, 1, 0, 0]);
        let (mut amounts, mut active) = ([0.0; 4], 0);
        unroll!(for k in 0..4 {
            let range = variation.jitter[k];
            let (low, high) =
                if k as u32 == HUE { (-range, range) } else { ((1.0 - range).max(0.0), 1.0 + range) };
            amounts[k] = low + (high - low) * uniform(words[k]);
            active |= u32::from(range > 0.0 && (channels == 3 || (k as u32) < SATURATION)) << k;
        });
        // Inserting each change at a random place among the earlier ones shuffles them.
        let (places, mut sequence) = (philox(variation.key, [index, 2, 0, 0]), 0);
        unroll!(for k in 0..4 {
            let shift = 2 * mul_hi(places[k], k as u32 + 1);
            sequence = (sequence >> shift << 2 | k as u32) << shift | sequence & ((1 << shift) - 1);
        });
        Self { sequence, amounts, active }
    }

    /// Applies the changes in turn. Contrast needs the image's mean grey: without one, this stops
    /// there.
    #[inline(always)]
    fn apply(&self, mut colour: [f32; 3], mean: Option<f32>) -> [f32; 3] {
        let [brightness, contrast, saturation, hue] = self.amounts;
        for place in 0..4 {
            let change = self.sequence >> (2 * place) & 3;
            let (factor, towards) = match (change, mean) {
                _ if self.active >> change & 1 == 0 => continue,
                (BRIGHTNESS, _) => (brightness, 0.0),
                (CONTRAST, Some(mean)) => (contrast, mean),
                (CONTRAST, None) => break,
                (SATURATION, _) => (saturation, grey(colour)),
                _ => {
                    colour = turn_hue(colour, hue);
                    continue;
                }
            };
            unroll!(for c in 0..3 {
                colour[c] = (factor * colour[c] + (1.0 - factor) * towards).clamp(0.0, 1.0)
            });
        }
        colour
    }
}

#[inline(always)]
fn grey([red, green, blue]: [f32; 3]) -> f32 {
    0.299 * red + 0.587 * green + 0.114 * blue
}

/// Turns the hue by a fraction of the colour circle, keeping saturation and value.
#[inline(always)]
fn turn_hue([red, green, blue]: [f32; 3], turn: f32) -> [f32; 3] {
    let value = red.max(green).max(blue);
    let chroma = value - red.min(green).min(blue);
    if chroma <= 0.0 {
        return [red, green, blue];
    }
    let (sector, lead) = if value == red {
        (0.0, green - blue)
    } else if value == green {
        (2.0, blue - red)
    } else {
        (4.0, red - green)
    };
    let sixths = sector + lead / chroma + 6.0 * turn;
    let channel = |start: f32| {
        let k = start + sixths - 6.0 * floor((start + sixths) / 6.0);
        value - chroma * k.min(4.0 - k).clamp(0.0, 1.0)
    };
    [channel(5.0), channel(3.0), channel(1.0)]
}

impl Frame {
    /// Calls `visit` with each colour of an output pixel, and with where its three values lie.
    /// Unless there are three channels, each is a grey by itself.
    #[inline(always)]
    fn colours(
        &self,
        memory: impl Memory,
        image: u32,
        pixel: u32,
        mut visit: impl FnMut([f32; 3], [u32; 3]),
    ) {
        let (channels, pixels) = (self.channels.get(), self.rows.get() * self.columns.get());
        let (count, stride) = if channels == 3 { (1, pixels) } else { (channels, 0) };
        for channel in 0..count {
            let first = (image * channels + channel) * pixels + pixel;
            let (at, get) =
                ([first, first + stride, first + 2 * stride], |at| memory.get(self.output.as_const(), at));
            visit([get(at[0]), get(at[1]), get(at[2])], at);
        }
    }
}

/// Cuts out a random frame, perhaps flipped, and finds its mean grey; over `[B, rows]`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Augment {
    /// The batch.
    pub frame: Frame,
    /// What may change.
    pub variation: Variation,
    /// `[B, rows]`: each row's share of the mean grey at the moment that contrast changes.
    pub greys: PtrMut<f32>,
}

impl Map for Augment {
    #[inline(always)]
    fn apply(&self, memory: impl Memory, i: u32) {
        let frame = &self.frame;
        let (channels, rows, columns) = (frame.channels.get(), frame.rows.get(), frame.columns.get());
        let (image, row) = frame.rows.split(i);
        let index = frame.order.index(memory, image);
        let [down, across, flip, _] = philox(self.variation.key, [index, 0, 0, 0]);
        let (top, left) = (mul_hi(down, 2 * frame.margin + 1), mul_hi(across, 2 * frame.margin + 1));
        let colouring = Colouring::new(self.variation, index, channels);
        let (mut sum, mut count) = (0.0, 0.0);
        for column in 0..columns {
            let source = if uniform(flip) < self.variation.flip { columns - 1 - column } else { column };
            for channel in 0..channels {
                let value = frame.get(memory, index, channel, top + row, left + source);
                memory.set(
                    frame.output,
                    ((image * channels + channel) * rows + row) * columns + column,
                    value,
                );
            }
            frame.colours(memory, image, row * columns + column, |colour, _| {
                sum += grey(colouring.apply(colour, None));
                count += 1.0;
            });
        }
        memory.set(self.greys, i, sum / (count * rows as f32));
    }
}

/// Changes the colours that [`Augment`] wrote, and adds the trace of [`Crop`]; over `[B, rows, columns]`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Jitter(pub Augment);

impl Map for Jitter {
    #[inline(always)]
    fn apply(&self, memory: impl Memory, i: u32) {
        let Augment { frame, variation, greys } = self.0;
        let (line, column) = frame.columns.split(i);
        let ((image, row), rows) = (frame.rows.split(line), frame.rows.get());
        let colouring = Colouring::new(variation, frame.order.index(memory, image), frame.channels.get());
        let mean = (0..rows).fold(0.0, |sum, row| sum + memory.get(greys.as_const(), image * rows + row));
        frame.colours(memory, image, row * frame.columns.get() + column, |colour, at| {
            let colour = colouring.apply(colour, Some(mean));
            unroll!(for c in 0..3 {
                memory.set(frame.output, at[c], colour[c] + TINY)
            });
        });
    }
}
