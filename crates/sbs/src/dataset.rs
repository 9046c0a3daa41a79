//! Images and their labels, on the host.

use rayon::prelude::*;
use simt::rng::{philox, uniform};

use crate::error::{Error, Result};
use crate::layer::Purpose;
use crate::tensor::Tensor;

/// Images of one size, `[N, channels, rows, columns]`, with values from 0 to 1.
#[derive(Clone, Debug, PartialEq)]
pub struct Images {
    shape: [usize; 4],
    values: Vec<f32>,
}

/// `[N, channels, rows, columns]`, unless the channels come last.
fn planar(shape: &[usize]) -> Option<[usize; 4]> {
    match *shape {
        [count, rows, columns] => Some([count, 1, rows, columns]),
        [count, channels, rows, columns] if channels < columns => Some([count, channels, rows, columns]),
        _ => None,
    }
}

impl Images {
    /// Takes row-major values that are not negative. If any is above 1 they are divided by the
    /// greatest, or by 255 if they are all whole numbers up to that.
    pub fn new(mut values: Vec<f32>, shape: [usize; 4]) -> Result<Self> {
        Tensor::host(&values, &shape).require("images", &shape)?;
        if values.is_empty() {
            return Err(Error::shape("images", "at least one pixel".to_owned(), &shape));
        }
        // Among values that are neither negative nor NaN, the bits have the order of the values.
        let greatest = values.iter().map(|value| (value + 0.0).to_bits()).max().map_or(0.0, f32::from_bits);
        if !(0.0..=f32::MAX).contains(&greatest) {
            let bad = values.iter().position(|value| !(0.0..=f32::MAX).contains(value)).unwrap_or(0);
            return Err(Error::element("images", &shape, bad, "is negative or not finite"));
        }
        if greatest > 1.0 {
            let are_bytes = values.iter().fold(true, |all, &value| all & (f32::from(value as u8) == value));
            let scale = if are_bytes { 255.0 } else { greatest };
            values.iter_mut().for_each(|value| *value /= scale);
        }
        Ok(Self { shape, values })
    }

    /// As [`Self::new`], for `[N, rows, columns]`, `[N, rows, columns, channels]` or
    /// `[N, channels, rows, columns]`. The channels are the shorter of the second and the last axis;
    /// the last if they tie.
    pub fn arranged(values: Vec<f32>, shape: &[usize]) -> Result<Self> {
        if let Some(shape) = planar(shape) {
            return Self::new(values, shape);
        }
        let &[count, rows, columns, channels] = shape else {
            return Err(Error::shape("images", "[N, X, Y], [N, X, Y, C] or [N, C, X, Y]".to_owned(), shape));
        };
        Tensor::host(&values, shape).require("images", shape)?;
        let images = values.chunks((rows * columns * channels).max(1));
        let planes =
            images.flat_map(|image| (0..channels).flat_map(move |c| image[c..].iter().step_by(channels)));
        Self::new(planes.copied().collect(), [count, channels, rows, columns])
    }

    /// The values as a tensor where they lie, if [`Self::arranged`] would neither move nor scale them.
    pub fn in_place<'a>(values: &'a [f32], shape: &[usize]) -> Option<Tensor<'a>> {
        let is_scaled = |part: &[f32]| part.iter().fold(true, |all, &value| all & (value <= 1.0));
        let shape = planar(shape).filter(|_| values.par_chunks(1 << 18).all(is_scaled))?;
        Some(Tensor::host(values, &shape))
    }

    /// Gives up [`Self::values`].
    pub fn into_values(self) -> Vec<f32> {
        self.values
    }

    /// `[N, channels, rows, columns]`.
    pub fn shape(&self) -> [usize; 4] {
        self.shape
    }

    /// `[channels, rows, columns]`.
    pub fn image_shape(&self) -> [usize; 3] {
        [self.shape[1], self.shape[2], self.shape[3]]
    }

    /// N.
    pub fn count(&self) -> usize {
        self.shape[0]
    }

    /// Every value, in row-major order.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// The images as a tensor.
    pub fn tensor(&self) -> Tensor<'_> {
        Tensor::host(&self.values, &self.shape)
    }

    /// Keeps the first `count`, and at least one.
    pub fn truncate(&mut self, count: usize) {
        self.shape[0] = count.clamp(1, self.shape[0]);
        self.values.truncate(self.shape.iter().product());
    }
}

/// Images with a class each.
#[derive(Clone, Debug, PartialEq)]
pub struct Dataset {
    /// The images.
    pub images: Images,
    /// Their classes, from 0.
    pub labels: Vec<u32>,
}

/// Fails unless there is a label for each of `images`, and each is below `classes`.
pub(crate) fn check_labels(labels: &[u32], images: usize, classes: usize) -> Result<()> {
    Tensor::host(labels, &[labels.len()]).require("labels", &[images])?;
    labels.iter().position(|&label| label as usize >= classes).map_or(Ok(()), |bad| {
        let cause = format!("is {}, but the network has {classes} classes", labels[bad]);
        Err(Error::element("labels", &[], bad, cause))
    })
}

impl Dataset {
    /// Fails unless each image has a label below `classes`.
    pub fn check_labels(&self, classes: usize) -> Result<()> {
        check_labels(&self.labels, self.images.count(), classes)
    }

    /// Generated grey images of `side` by `side` pixels. Each class is a figure of three strokes;
    /// `seed` decides how each image bends them, and its noise. Counts of 0 are taken as 1.
    pub fn patterns(count: usize, side: usize, classes: usize, seed: u64) -> Self {
        let (count, side, classes) = (count.max(1), side.max(1), classes.max(1));
        let (figures, key) = (Purpose::Patterns.key(0, 0, 0), Purpose::Patterns.key(seed, 0, 1));
        let labels: Vec<u32> = (0..count).map(|i| (i % classes) as u32).collect();
        let mut values = vec![0.0; count * side * side];
        values.par_chunks_mut(side * side).zip(&labels).enumerate().for_each(|(i, (image, &label))| {
            let strokes = [0, 1, 2].map(|stroke| {
                let (ends, bends) =
                    (philox(figures, [label, stroke, 0, 0]), philox(key, [i as u32, stroke, 0, 0]));
                [0, 1, 2, 3]
                    .map(|k| side as f32 * (0.04 + 0.76 * uniform(ends[k]) + 0.16 * uniform(bends[k])))
            });
            let width = (side as f32 / 16.0).max(1.0);
            for (pixel, value) in image.iter_mut().enumerate() {
                let point = [(pixel / side) as f32 + 0.5, (pixel % side) as f32 + 0.5];
                let distance = strokes.iter().map(|&stroke| distance(point, stroke)).fold(f32::MAX, f32::min);
                let noise = uniform(philox(key, [i as u32, pixel as u32, 1, 0])[0]);
                *value = 0.9 * (1.0 - distance / width).max(0.0) + 0.1 * noise * noise;
            }
        });
        Self { images: Images { shape: [count, 1, side, side], values }, labels }
    }
}

/// From a point to a line segment.
fn distance([x, y]: [f32; 2], [x0, y0, x1, y1]: [f32; 4]) -> f32 {
    let (dx, dy) = (x1 - x0, y1 - y0);
    let along = (((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy + 1e-6)).clamp(0.0, 1.0);
    ((x - x0 - along * dx).powi(2) + (y - y0 - along * dy).powi(2)).sqrt()
}
