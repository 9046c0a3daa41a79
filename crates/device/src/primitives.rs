//! Prefix sums, compaction and sorting on the device.

use std::ops::Range;

use quadriga_primitives::{THREADS, TILE, scan, sort};
use simt::{Kernel, Pod, Ptr, PtrMut};

use crate::error::same_length;
use crate::{Buffer, Error, Gpu, Launch, Ptx, Result, Stream, View, ViewMut};

static PTX: Ptx = Ptx(include!("../ptx/index.rs"));

/// An integer that [`Primitives::exclusive_sum`] takes: `u32` or `u64`.
pub trait Scannable: sealed::Kernels {}
impl Scannable for u32 {}
impl Scannable for u64 {}

mod sealed {
    use super::*;

    pub trait Kernels: Pod {
        type Sum: Kernel<Args = (Ptr<Self>, usize, PtrMut<Self>)>;
        type Scan: Kernel<Args = (PtrMut<Self>, usize, Ptr<Self>, PtrMut<Self>)>;
    }

    impl Kernels for u32 {
        type Sum = scan::SumU32;
        type Scan = scan::ScanU32;
    }

    impl Kernels for u64 {
        type Sum = scan::SumU64;
        type Scan = scan::ScanU64;
    }
}

/// Keys, each with a value.
pub type Pairs<'a> = (ViewMut<'a, u64>, ViewMut<'a, u32>);

/// The scratch memory of the primitives, about half a megabyte. Calls that overlap on two streams
/// give unspecified values. No call allocates or waits for the GPU.
pub struct Primitives {
    max_blocks: u32,
    /// The total, then a sum for each block.
    sums: Buffer<u64>,
    digit_counts: Buffer<u32>,
}

impl Primitives {
    /// Scratch memory on `gpu`, for inputs of any length.
    pub fn new(gpu: &Gpu) -> Result<Self> {
        let max_blocks = gpu.limits().multiprocessors * 4;
        let sums = gpu.alloc(1 + max_blocks as usize)?;
        Ok(Self { max_blocks, sums, digit_counts: gpu.alloc((max_blocks * sort::DIGITS) as usize)? })
    }

    /// Replaces each element by the wrapping sum of those before it. Gives a view of the sum of
    /// all, which stands until the next call.
    pub fn exclusive_sum<'a, T: Scannable>(
        &mut self,
        stream: &Stream,
        data: impl Into<ViewMut<'a, T>>,
    ) -> Result<View<'_, T>> {
        sum_in_place(stream, data.into(), self.max_blocks, &mut self.sums)?;
        Ok(self.sums.view().cast().slice(..1))
    }

    /// Writes the indices of the flags that are not 0, in ascending order, to the start of
    /// `indices`, which is as long as `flags`. Gives a view of their count, which stands until the
    /// next call.
    pub fn compact<'a, 'b>(
        &mut self,
        stream: &Stream,
        flags: impl Into<View<'a, u8>>,
        indices: impl Into<ViewMut<'b, u32>>,
    ) -> Result<View<'_, u32>> {
        let (flags, mut indices) = (flags.into(), indices.into());
        let len = indexable(flags.len())?;
        stream.address_of(flags, len)?;
        stream.address_of(indices.view(), len)?;
        let gpu = self.sums.gpu().clone();
        let launch = tiled(len, self.max_blocks).shared(scan::SHARED_BYTES);
        let total = self.sums.ptr_mut().cast();
        let args = (flags.ptr(), len, total.add(1).as_const(), total, indices.ptr_mut());
        // SAFETY: both arrays have `len` elements, and there is a sum for each block.
        unsafe {
            if launch.blocks > 1 {
                stream.launch(
                    &gpu.function::<scan::CountFlags>(&PTX)?,
                    launch,
                    (flags.ptr(), len, total.add(1)),
                )?;
            }
            stream.launch(&gpu.function::<scan::Compact>(&PTX)?, launch, args)?;
        }
        Ok(self.sums.view().cast().slice(..1))
    }

    /// Sorts `pairs`, stably, by the given `bits` of their keys. Every eight bits cost a pass.
    /// `spare` has the same length, and is overwritten.
    pub fn sort_pairs(
        &mut self,
        stream: &Stream,
        pairs: Pairs,
        spare: Pairs,
        bits: Range<u32>,
    ) -> Result<()> {
        let len = indexable(pairs.0.len())?;
        same_length(len, spare.0.len())?;
        let (mut from, mut to) = (pairs, spare);
        for (keys, values) in [(from.0.view(), from.1.view()), (to.0.view(), to.1.view())] {
            stream.address_of(keys, len)?;
            stream.address_of(values, len)?;
        }
        let gpu = self.sums.gpu();
        let (count, scatter) =
            (gpu.function::<sort::CountDigits>(&PTX)?, gpu.function::<sort::Scatter>(&PTX)?);
        let launch = tiled(len, self.max_blocks).shared(sort::SHARED_BYTES);
        let mut table = self.digit_counts.slice_mut(..(launch.blocks * sort::DIGITS) as usize);
        let mut ends = [(from.0.ptr_mut(), from.1.ptr_mut()), (to.0.ptr_mut(), to.1.ptr_mut())];
        let end = bits.end.min(u64::BITS);
        for shift in (bits.start..end).step_by(sort::DIGIT_BITS as usize) {
            let mask = (1 << (end - shift).min(sort::DIGIT_BITS)) - 1;
            let (keys, values) = (ends[0].0.as_const(), ends[0].1.as_const());
            // SAFETY: there are `len` keys, and the table has a count for each digit and block.
            unsafe { stream.launch(&count, launch, (keys, len, shift, mask, table.ptr_mut())) }?;
            sum_in_place(stream, table.view_mut(), self.max_blocks, &mut self.sums)?;
            let args = (keys, values, len, shift, mask, table.ptr(), ends[1].0, ends[1].1);
            // SAFETY: the table now gives each of the `len` pairs its own place below `len`.
            unsafe { stream.launch(&scatter, launch, args) }?;
            ends.swap(0, 1);
        }
        if ends[0].0 != from.0.ptr_mut() {
            stream.copy(&mut from.0, &to.0)?;
            stream.copy(&mut from.1, &to.1)?;
        }
        Ok(())
    }
}

fn indexable(len: usize) -> Result<usize> {
    let limit = u32::MAX as usize;
    if len > limit { Err(Error::TooLong { len, limit }) } else { Ok(len) }
}

fn tiled(len: usize, max_blocks: u32) -> Launch {
    Launch::new(len.div_ceil(TILE).clamp(1, max_blocks as usize) as u32, THREADS)
}

fn sum_in_place<T: Scannable>(
    stream: &Stream,
    mut data: ViewMut<T>,
    max_blocks: u32,
    sums: &mut Buffer<u64>,
) -> Result<()> {
    let (len, total) = (data.len(), sums.ptr_mut().cast::<T>());
    stream.address_of(data.view(), len)?;
    let launch = tiled(len, max_blocks).shared(scan::SHARED_BYTES);
    let args = (data.ptr_mut(), len, total.add(1).as_const(), total);
    // SAFETY: there are `len` elements, and a sum for each block after the total.
    unsafe {
        if launch.blocks > 1 {
            stream.launch(&sums.gpu().function::<T::Sum>(&PTX)?, launch, (data.ptr(), len, total.add(1)))?;
        }
        stream.launch(&sums.gpu().function::<T::Scan>(&PTX)?, launch, args)
    }
}
