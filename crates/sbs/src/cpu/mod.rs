//! The CPU path: the kernel crate's maps over `rayon`, and loops of its own where those would be slow.

pub(crate) mod patches;
mod routing;
mod spikes;
mod update;

use std::ptr::with_exposed_provenance_mut;
use std::slice;
use std::sync::atomic::{AtomicU64, Ordering};

use bytemuck::Pod;
use quadriga_sbs_kernels::gemm::{Factor, Product};
use quadriga_sbs_kernels::map::Map;
use quadriga_sbs_kernels::map::layout::Prepare;
use quadriga_sbs_kernels::map::optimiser::Normalise;
use quadriga_sbs_kernels::memory::{Fault, Memory, is_amount};
use rayon::prelude::*;
use simt::{Ptr, PtrMut};

pub(crate) use routing::SortedTrains;
pub(crate) use update::update;

/// A cache line, which is also the widest vector.
#[derive(Clone, Copy, Debug, Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Line([f32; LINE]);

/// Floats in a [`Line`].
pub(crate) const LINE: usize = 16;

/// Host memory. Only this module's unsafe functions make one, and their callers vouch for the
/// pointers as they would for a launch.
#[derive(Clone, Copy)]
struct Host;

pub(crate) fn raw<T: Pod>(array: Ptr<T>) -> *mut T {
    with_exposed_provenance_mut(array.address() as usize)
}

impl Memory for Host {
    #[inline(always)]
    fn get<T: Pod>(self, array: Ptr<T>, i: u32) -> T {
        // SAFETY: see `Host`.
        unsafe { raw(array).add(i as usize).read() }
    }

    #[inline(always)]
    fn set<T: Pod>(self, array: PtrMut<T>, i: u32, value: T) {
        // SAFETY: see `Host`.
        unsafe { raw(array.as_const()).add(i as usize).write(value) }
    }

    fn report(self, status: PtrMut<u64>, fault: u32, index: u64) {
        // SAFETY: see `Host`; while work runs, status words are reached only here.
        let word = unsafe { AtomicU64::from_ptr(raw(status.as_const()).add(fault as usize)) };
        if index < word.load(Ordering::Relaxed) {
            word.fetch_min(index, Ordering::Relaxed);
        }
    }
}

/// # Safety
/// The map's pointers are to host arrays of the lengths that it documents.
pub(crate) unsafe fn map(map: impl Map, len: u32, cost: usize) {
    // Waking a thread is worth about this many elements of the lightest maps.
    let stretch = (1 << 17) / cost.clamp(1, 1 << 17) as u32;
    let run = |first: u32| (first..len.min(first + stretch)).for_each(|i| map.apply(Host, i));
    if len <= stretch {
        run(0);
    } else {
        (0..len.div_ceil(stretch)).into_par_iter().for_each(|i| run(i * stretch));
    }
}

/// Does the weights' part of `prepare` a row at a time. A row that is unchanged is not written, and
/// so stays in the caches of the cores that read it in the last call.
///
/// # Safety
/// As for [`map`], and padded rows do not repeat.
pub(crate) unsafe fn pad_weights(prepare: &Prepare) {
    let (inputs, neurons, pitch) =
        (prepare.inputs as usize, prepare.neurons as usize, 4 * prepare.pitch.get() as usize);
    // SAFETY: the caller's promise.
    let (weights, padded) = unsafe {
        let padded = raw(prepare.padded_weights.as_const().cast::<u32>());
        (
            slice::from_raw_parts(raw(prepare.weights), inputs * neurons),
            slice::from_raw_parts_mut(padded, (inputs + 1) * pitch),
        )
    };
    if !weights.iter().fold(true, |all, &weight| all & is_amount(weight)) {
        let first = weights.iter().take_while(|&&weight| is_amount(weight)).count();
        Host.report(prepare.status, Fault::Weights as u32, first as u64);
    }
    let rows = bytemuck::cast_slice::<f32, u32>(weights).chunks(neurons).chain([&[][..]]);
    for (padded, row) in padded.chunks_mut(pitch).zip(rows) {
        let (copy, zeros) = padded.split_at_mut(row.len());
        if copy != row || zeros.iter().any(|&bits| bits != 0) {
            copy.copy_from_slice(row);
            zeros.fill(0);
        }
    }
}

/// Does what `normalise` does, with each column added up once.
///
/// # Safety
/// As for [`map`].
pub(crate) unsafe fn normalise(normalise: Normalise, len: usize) {
    let sums: Vec<f32> = (0..normalise.neurons.get()).map(|column| normalise.sum(Host, column)).collect();
    // SAFETY: the caller's promise.
    let weights = unsafe { slice::from_raw_parts_mut(raw(normalise.weights.as_const()), len) };
    weights.par_chunks_mut(sums.len()).with_min_len((1_usize << 17).div_ceil(sums.len())).for_each(|row| {
        row.iter_mut().zip(&sums).for_each(|(weight, &sum)| *weight = normalise.scaled(*weight, sum));
    });
}

/// # Safety
/// As for [`map`].
pub(crate) unsafe fn multiply(product: Product) {
    const COLUMNS: u32 = 128;
    let Product { left, right, result, inner, stretch } = product;
    let (rows, columns, across) = (left.len as usize, right.len as usize, right.len.div_ceil(COLUMNS));
    (0..inner.div_ceil(stretch) * across).into_par_iter().for_each(|task| {
        let (part, column) = (task / across, task % across * COLUMNS);
        let corner = |factor: Factor, outer: u32| {
            raw(factor
                .values
                .add((outer * factor.outer_stride + part * stretch * factor.inner_stride) as usize))
        };
        // SAFETY: the blocks lie within the matrices, and each task writes its own.
        unsafe {
            matrixmultiply::sgemm(
                rows,
                stretch.min(inner - part * stretch) as usize,
                COLUMNS.min(right.len - column) as usize,
                1.0,
                corner(left, 0),
                left.outer_stride as isize,
                left.inner_stride as isize,
                corner(right, column),
                right.inner_stride as isize,
                right.outer_stride as isize,
                0.0,
                raw(result.as_const().add(part as usize * rows * columns + column as usize)),
                columns as isize,
                1,
            );
        }
    });
}
