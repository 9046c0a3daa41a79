//! The maps that go through every element of every patch, a row at a time.
//!
//! As a kernel, each works out where its element lies, which on a CPU costs far more than its
//! arithmetic. These loops add in the same order, and so give the same bits.

use std::ops::Range;
use std::slice;

use quadriga_sbs_kernels::map::gradient::{Fold, Residual};
use quadriga_sbs_kernels::map::nnmf::{Ratio, Shares};
use quadriga_sbs_kernels::map::pooling::{Unpool, winner};
use quadriga_sbs_kernels::window::{Axis, Geometry};
use rayon::prelude::*;
use simt::{Ptr, PtrMut};

use super::{Host, raw};
use crate::window::Sizes;

/// Elements that are worth a thread's while.
const STRETCH: usize = 1 << 16;
/// About the populations of a row that are taken at a time.
const ROW: usize = 1 << 11;

/// # Safety
/// The range is within a host array that nothing writes there meanwhile.
unsafe fn part<'a>(array: Ptr<f32>, range: Range<usize>) -> &'a [f32] {
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts(raw(array.add(range.start)), range.len()) }
}

/// # Safety
/// The range is within a host array that nothing else reads or writes there meanwhile.
unsafe fn part_mut<'a>(array: PtrMut<f32>, range: Range<usize>) -> &'a mut [f32] {
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts_mut(raw(array.as_const().add(range.start)), range.len()) }
}

/// Along one axis, the positions at which a tap lies on the input, and its pixel at the first.
fn reach(axis: &Axis, tap: u32) -> (Range<usize>, usize) {
    let (offset, stride) = (tap * axis.dilation.get(), axis.stride.get());
    let first = axis.padding.saturating_sub(offset).div_ceil(stride);
    let end =
        (axis.input.get() + axis.padding).saturating_sub(offset).div_ceil(stride).min(axis.output.get());
    (first as usize..end as usize, (first * stride + offset - axis.padding) as usize)
}

/// Where the taps of a window lie.
struct Taps {
    geometry: Geometry,
    reaches: [Vec<(Range<usize>, usize)>; 2],
}

impl Taps {
    fn new(geometry: Geometry) -> Self {
        let along = |axis: Axis| (0..axis.kernel.get()).map(|tap| reach(&axis, tap)).collect();
        Self { geometry, reaches: [geometry.rows, geometry.columns].map(along) }
    }

    /// Calls `visit` with each position at which `tap` lies on the input, and with its pixel.
    #[inline(always)]
    fn walk(&self, tap: u32, mut visit: impl FnMut(usize, usize)) {
        let Geometry { rows, columns, .. } = self.geometry;
        let (a, e) = columns.kernel.split(tap);
        let ((down, top), (across, left)) = (&self.reaches[0][a as usize], &self.reaches[1][e as usize]);
        for (i, x) in down.clone().enumerate() {
            let first = (top + i * rows.stride.get() as usize) * columns.input.get() as usize + left;
            for (j, y) in across.clone().enumerate() {
                visit(x * columns.output.get() as usize + y, first + j * columns.stride.get() as usize);
            }
        }
    }

    /// Sets each pixel to the sum of `terms(tap)[position]` over the taps that lie on it. Taking the
    /// last tap first puts a pixel's positions in rising order.
    fn sum_over<'a>(&self, plane: &mut [f32], terms: impl Fn(u32) -> &'a [f32]) {
        plane.fill(0.0);
        for tap in (0..self.geometry.taps.get()).rev() {
            let terms = terms(tap);
            self.walk(tap, |position, pixel| plane[pixel] += terms[position]);
        }
    }
}

/// Calls `row` with each input neuron, stretches of the populations, and its shares in them.
///
/// # Safety
/// The pointers are to host arrays of the lengths that [`Shares`] documents.
unsafe fn for_each_row(shares: Shares, row: impl Fn(usize, Range<usize>, &[f32]) + Sync) {
    let (geometry, populations) = (shares.patches.geometry, shares.populations.get() as usize);
    let (taps, positions, pixels) =
        (Taps::new(geometry), geometry.positions(), geometry.pixels.get() as usize);
    let len = ROW.next_multiple_of(positions).min(populations);
    let stretches = populations.div_ceil(len);
    let tasks =
        (0..geometry.inputs() as usize * stretches).into_par_iter().with_min_len(STRETCH.div_ceil(len));
    tasks.for_each_init(Vec::new, |values, task| {
        let (s, first) = (task / stretches, task % stretches * len);
        let (range, (channel, tap)) = (first..populations.min(first + len), geometry.taps.split(s as u32));
        values.clear();
        values.resize(range.len(), 0.0);
        for (image, values) in (first / positions..).zip(values.chunks_exact_mut(positions)) {
            let start = image * geometry.input_len() + channel as usize * pixels;
            // SAFETY: the caller's promise.
            let plane = unsafe { part(shares.patches.input, start..start + pixels) };
            taps.walk(tap, |position, pixel| values[position] = plane[pixel]);
        }
        // SAFETY: likewise.
        let totals = unsafe { part(shares.totals, range.clone()) };
        values.iter_mut().zip(totals).for_each(|(value, &total)| *value = Shares::of(*value, total));
        row(s, range, values);
    });
}

fn shifted(range: &Range<usize>, by: usize) -> Range<usize> {
    range.start + by..range.end + by
}

/// # Safety
/// As for [`super::map`].
pub(crate) unsafe fn ratio(map: Ratio, _len: usize) {
    let populations = map.shares.populations.get() as usize;
    let row = |s: usize, range, shares: &[f32]| {
        // SAFETY: the caller's promise, and each call has its own stretch.
        let values = unsafe { part_mut(map.values, shifted(&range, s * populations)) };
        values.iter_mut().zip(shares).for_each(|(value, &share)| *value = Ratio::of(share, *value));
    };
    // SAFETY: the caller's promise.
    unsafe { for_each_row(map.shares, row) }
}

/// # Safety
/// As for [`super::map`].
pub(crate) unsafe fn residual(map: Residual, _len: usize) {
    let populations = map.shares.populations.get() as usize;
    let row = |s: usize, range: Range<usize>, shares: &[f32]| {
        // SAFETY: the caller's promise, and each call has its own stretches.
        let (r, q, means) = unsafe {
            let products = |row: usize| part_mut(map.products, shifted(&range, row * populations));
            (products(2 * s), products(2 * s + 1), part(map.means, range.clone()))
        };
        if !map.grad_patches.is_null() {
            // SAFETY: likewise.
            let gradients = unsafe { part_mut(map.grad_patches, shifted(&range, s * populations)) };
            for (((gradient, &r), &q), &mean) in gradients.iter_mut().zip(&*r).zip(&*q).zip(means) {
                *gradient = Residual::of_patch(r, q, mean);
            }
        }
        if map.local != 0 {
            return r.iter_mut().zip(shares).for_each(|(r, &share)| *r = Residual::of_local_rule(*r, share));
        }
        for ((r, q), &share) in r.iter_mut().zip(q).zip(shares) {
            let factor = Residual::factor(*r, share);
            (*r, *q) = (-factor * *q, factor * *r);
        }
    };
    // SAFETY: the caller's promise.
    unsafe { for_each_row(map.shares, row) }
}

/// Calls `visit` with the number and the pixels of each channel of each image.
fn for_each_plane(geometry: &Geometry, planes: &mut [f32], visit: impl Fn(usize, &mut [f32]) + Sync) {
    let pixels = geometry.pixels.get() as usize;
    let work = pixels + geometry.taps.get() as usize * geometry.positions();
    let planes = planes.par_chunks_mut(pixels).enumerate().with_min_len(STRETCH.div_ceil(work));
    planes.for_each(|(number, plane)| visit(number, plane));
}

/// # Safety
/// As for [`super::map`].
pub(crate) unsafe fn fold(map: Fold, len: usize) {
    let (geometry, taps) = (map.geometry, Taps::new(map.geometry));
    // SAFETY: the caller's promise.
    for_each_plane(&geometry, unsafe { part_mut(map.grad_input, 0..len) }, |number, plane| {
        let (image, channel) = geometry.channels.split(number as u32);
        let own = shifted(&(0..geometry.positions()), image as usize * geometry.positions());
        taps.sum_over(plane, |tap| {
            let s = (channel * geometry.taps.get() + tap) as usize;
            // SAFETY: likewise.
            unsafe { part(map.grad_patches, shifted(&own, s * map.populations as usize)) }
        });
    });
}

/// # Safety
/// As for [`super::map`].
pub(crate) unsafe fn unpool(map: Unpool, len: usize) {
    let (geometry, taps, positions) = (map.geometry, Taps::new(map.geometry), { map.geometry }.positions());
    // SAFETY: the caller's promise.
    for_each_plane(&geometry, unsafe { part_mut(map.grad_input, 0..len) }, |number, plane| {
        // SAFETY: likewise.
        let gradients = unsafe { part(map.grad_output, shifted(&(0..positions), number * positions)) };
        if map.maximum == 0 {
            taps.sum_over(plane, |_| gradients);
            return plane.iter_mut().for_each(|sum| *sum /= geometry.taps.get() as f32);
        }
        plane.fill(0.0);
        for (position, gradient) in (0..).zip(gradients) {
            let tap = winner(Host, map.input, &geometry, number as u32, position).0;
            // A window that lies wholly in the padding has no winner.
            if tap < geometry.taps.get() {
                plane[geometry.inner_pixel(position, tap) as usize] += gradient;
            }
        }
    });
}
