//! Images and their labels, on the host.

use bytemuck::Pod;
use quadriga_common::prefer_huge_pages;
use quadriga_sbs_kernels::memory::is_amount;
use rayon::prelude::*;
use simt::rng::{philox, uniform};

use crate::error::{Error, Result, zeros};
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

/// Values that are worth a thread's while.
const STRETCH: usize = 1 << 18;

/// What `convert` makes of each value, as `[N, channels, rows, columns]`, and that shape.
fn planes<T: Pod + Sync>(
    values: &[T],
    shape: &[usize],
    convert: impl Fn(T) -> f32 + Sync,
) -> Result<(Vec<f32>, [usize; 4])> {
    let (arranged, interleaved) = match (planar(shape), shape) {
        (Some(shape), _) => (shape, 1),
        (None, &[count, rows, columns, channels]) => ([count, channels, rows, columns], channels),
        _ => return Err(Error::shape("images", "[N, X, Y], [N, X, Y, C] or [N, C, X, Y]".to_owned(), shape)),
    };
    check_size(values, shape)?;
    let (mut output, image_len) = (zeros(values.len())?, values.len() / arranged[0]);
    prefer_huge_pages(&output);
    let images = output.par_chunks_mut(image_len).zip(values.par_chunks(image_len));
    images.with_min_len(STRETCH.div_ceil(image_len)).for_each(|(output, image)| {
        if interleaved == 1 {
            return output.iter_mut().zip(image).for_each(|(to, &from)| *to = convert(from));
        }
        for (channel, plane) in output.chunks_mut(image_len / interleaved).enumerate() {
            plane
                .iter_mut()
                .zip(image.chunks_exact(interleaved))
                .for_each(|(to, from)| *to = convert(from[channel]));
        }
    });
    Ok((output, arranged))
}

fn check_size<T: Pod>(values: &[T], shape: &[usize]) -> Result<()> {
    Tensor::host(values, shape).require("images", shape)?;
    if values.is_empty() {
        return Err(Error::shape("images", "at least one pixel".to_owned(), shape));
    }
    Ok(())
}

/// The greatest of some values, which must be finite and not negative.
pub(crate) fn greatest_value(name: &'static str, values: &[f32], shape: &[usize]) -> Result<f32> {
    // Among values that are neither negative nor NaN, the bits have the order of the values.
    let of_part = |part: &[f32]| part.iter().fold(0, |most: u32, value| most.max((value + 0.0).to_bits()));
    let greatest = values.par_chunks(STRETCH).map(of_part).max().map_or(0.0, f32::from_bits);
    if is_amount(greatest) {
        return Ok(greatest);
    }
    let bad = values.iter().take_while(|&&value| is_amount(value)).count();
    Err(Error::element(name, shape, bad, "is negative or not finite"))
}

impl Images {
    /// Takes row-major values that are not negative. If any is above 1 they are divided by the
    /// greatest, or by 255 if they are all whole numbers up to that.
    pub fn new(mut values: Vec<f32>, shape: [usize; 4]) -> Result<Self> {
        check_size(&values, &shape)?;
        let greatest = greatest_value("images", &values, &shape)?;
        if greatest > 1.0 {
            let are_bytes =
                |part: &[f32]| part.iter().fold(true, |all, &value| all & (f32::from(value as u8) == value));
            let scale = if values.par_chunks(STRETCH).all(are_bytes) { 255.0 } else { greatest };
            values.par_chunks_mut(STRETCH).for_each(|part| part.iter_mut().for_each(|value| *value /= scale));
        }
        Ok(Self { shape, values })
    }

    /// As [`Self::new`], for `[N, rows, columns]`, `[N, rows, columns, channels]` or
    /// `[N, channels, rows, columns]`. The channels are the shorter of the second and the last axis;
    /// the last if they tie.
    pub fn arranged(values: Vec<f32>, shape: &[usize]) -> Result<Self> {
        let (values, shape) = match planar(shape) {
            Some(shape) => (values, shape),
            None => planes(&values, shape, |value| value)?,
        };
        Self::new(values, shape)
    }

    /// As [`Self::arranged`], in one pass over bytes.
    pub(crate) fn from_bytes(bytes: &[u8], shape: &[usize]) -> Result<Self> {
        let scale = if bytes.iter().any(|&byte| byte > 1) { 255.0 } else { 1.0 };
        planes(bytes, shape, |byte| f32::from(byte) / scale).map(|(values, shape)| Self { shape, values })
    }

    /// The values as a tensor where they lie, if [`Self::arranged`] would neither move nor scale them.
    pub fn in_place<'a>(values: &'a [f32], shape: &[usize]) -> Option<Tensor<'a>> {
        let is_scaled = |part: &[f32]| part.iter().fold(true, |all, &value| all & (value <= 1.0));
        let shape = planar(shape).filter(|_| values.par_chunks(STRETCH).all(is_scaled))?;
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
