//! The one way into the update kernels.

use bytemuck::Zeroable;
use quadriga_sbs_kernels::divisor::Divisor;
use quadriga_sbs_kernels::dynamics::Forgetting;
use quadriga_sbs_kernels::map::layout::{Prepare, Schedule};
use quadriga_sbs_kernels::sampler::Sampler;
use quadriga_sbs_kernels::update::{Chunk, Job};
use simt::{Ptr, PtrMut};

use crate::backend::{Array, Backend, pieces};
use crate::cpu;
use crate::cuda::{Plan, Portion, Size};
use crate::engine::Engine;
use crate::error::{Result, in_range};

#[derive(Default)]
pub(crate) struct UpdateScratch {
    weights: Array<Chunk>,
    eps_t: Array<[f32; 4]>,
    start: Array<f32>,
    overflow: Array<Chunk>,
    /// A stretch of some trains that are too long for a launch.
    pub stretch: Array<u8>,
    /// Each population's scale, from one stretch to the next.
    pub scale: Array<f32>,
}

/// An update on raw arrays. Fields are as in [`Job`] and [`Prepare`], and zero where absent.
#[derive(Clone, Copy, Zeroable)]
pub(crate) struct RawUpdate {
    pub weights: Ptr<f32>,
    pub eps_t: Ptr<f32>,
    pub schedule: Schedule,
    pub eps_xy: Ptr<f32>,
    pub h_init: Ptr<f32>,
    pub carried: bool,
    pub h: PtrMut<f32>,
    pub scale: PtrMut<f32>,
    pub spikes: Ptr<u8>,
    pub spike_bytes: usize,
    pub negative_ends: bool,
    pub sampler: Sampler,
    pub forgetting: f32,
    pub first_image: usize,
    pub images: usize,
    pub positions: usize,
    pub inputs: usize,
    pub neurons: usize,
    pub slots: usize,
}

impl Engine {
    /// The most of an update that one launch may take.
    pub(crate) fn portion(&self, raw: &RawUpdate) -> Portion {
        let RawUpdate { inputs, neurons, positions, slots, .. } = *raw;
        match &self.backend {
            Backend::Cpu => Portion { images: (1 << 30) / positions.max(1), slots: slots.max(1) },
            Backend::Gpu(stream) => Portion::of_launch(
                stream.gpu().limits(),
                self.launch_work,
                [inputs, neurons],
                positions,
                slots,
            ),
        }
    }

    /// # Safety
    /// The arrays are on this device and have the update's sizes, which are within the limits of
    /// [`crate::Update::output_shape`]. An update that draws its spikes is within [`Self::portion`].
    pub(crate) unsafe fn queue_update(&mut self, raw: &RawUpdate) -> Result<()> {
        if raw.positions == 0 {
            return Ok(());
        }
        for (first, images) in pieces(raw.images, self.portion(raw).images) {
            let (skipped, populations) = (first * raw.positions, (images * raw.positions) as u32);
            let (inputs, neurons) = (raw.inputs as u32, raw.neurons as u32);
            let size = Size { inputs, neurons, populations, cells: raw.sampler.cells.count };
            let plan = match &self.backend {
                Backend::Cpu => None,
                Backend::Gpu(stream) => Some(Plan::new(stream.gpu().limits(), size)),
            };
            let lines = neurons.next_multiple_of(cpu::LINE as u32) / 4;
            let (pitch, period) = plan.map_or((lines, lines), |plan| (plan.pitch, plan.period));
            // SAFETY: the caller's promise.
            unsafe { self.prepare(raw, pitch, period) }?;
            let job = Job {
                weights: self.update.weights.ptr(),
                eps_t: self.update.eps_t.ptr(),
                eps_xy: raw.eps_xy,
                h_init: if raw.carried { Ptr::NULL } else { self.update.start.ptr() },
                h: raw.h.add(skipped * raw.neurons),
                scale: if raw.scale.is_null() { raw.scale } else { raw.scale.add(skipped) },
                spikes: raw.spikes.add(skipped * raw.slots * raw.spike_bytes),
                overflow: self
                    .update
                    .overflow
                    .reserve(&self.backend, plan.map_or(0, |plan| plan.overflow))?,
                status: self.status(),
                first_image: (raw.first_image + first) as u64,
                sampler: raw.sampler,
                positions: Divisor::new(raw.positions as u32),
                forgetting: Forgetting::new(raw.forgetting, neurons),
                populations,
                inputs,
                neurons,
                slots: raw.slots as u32,
                pitch,
                spike_bytes: raw.spike_bytes as u32,
                negative_ends: raw.negative_ends.into(),
                tiles_per_block: plan.map_or(0, |plan| plan.tiles_per_block),
                is_staged: plan.is_some_and(|plan| plan.is_staged).into(),
                registers: plan.map_or(0, |plan| plan.registers),
            };
            if let (Backend::Gpu(stream), Some(plan)) = (&self.backend, plan) {
                // SAFETY: the caller's promise, and the scratch arrays have the plan's layout.
                unsafe {
                    stream.launch(&plan.function(stream.gpu(), raw.spike_bytes == 0)?, plan.launch, (job,))
                }?;
            } else {
                // SAFETY: the caller's promise, and rows are whole lines.
                unsafe { cpu::update(&job) };
            }
        }
        Ok(())
    }

    /// Lays out the weights and step sizes. Safety is as for [`Self::queue_update`].
    unsafe fn prepare(&mut self, raw: &RawUpdate, pitch: u32, period: u32) -> Result<()> {
        let (chunks, quads) = ((raw.inputs + 1) * pitch as usize, raw.slots.div_ceil(4) + 1);
        in_range("the number of chunks of padded weights", chunks, 0..=i32::MAX as usize)?;
        let eps_xy_len = if raw.eps_xy.is_null() { 0 } else { raw.inputs * raw.positions };
        let prepare = Prepare {
            weights: raw.weights,
            eps_t: raw.eps_t,
            schedule: raw.schedule,
            eps_xy: raw.eps_xy,
            h_init: raw.h_init,
            start: self.update.start.reserve(&self.backend, raw.neurons)?,
            padded_weights: self.update.weights.reserve(&self.backend, chunks)?,
            padded_eps_t: self.update.eps_t.reserve(&self.backend, quads)?.cast(),
            status: self.status(),
            pitch: Divisor::new(pitch),
            period: Divisor::new(period),
            inputs: raw.inputs as u32,
            neurons: raw.neurons as u32,
            slots: raw.slots as u32,
            padded_slots: 4 * quads as u32,
            eps_xy_len: eps_xy_len as u32,
        };
        let rest = eps_xy_len.max(4 * quads).max(raw.neurons);
        // SAFETY: the caller's promise, and the scratch arrays have just been reserved.
        unsafe {
            if let Backend::Gpu(_) = self.backend {
                return self.backend.map(prepare, rest.max(chunks), 4);
            }
            cpu::pad_weights(&prepare);
            self.backend.map(Prepare { padded_weights: PtrMut::NULL, ..prepare }, rest, 4)
        }
    }
}
