//! The h-update with given spikes, and the one way into the update kernels.

use bytemuck::Zeroable;
use quadriga_sbs_kernels::divisor::Divisor;
use quadriga_sbs_kernels::dynamics::Forgetting;
use quadriga_sbs_kernels::map::layout::{Prepare, Schedule};
use quadriga_sbs_kernels::memory::Fault;
use quadriga_sbs_kernels::sampler::Sampler;
use quadriga_sbs_kernels::update::{Chunk, Job};
use simt::{Ptr, PtrMut};

use crate::backend::{Array, Backend, pieces};
use crate::cpu;
use crate::cuda::{Plan, Size};
use crate::engine::Engine;
use crate::error::{Error, Result, in_range};
use crate::tensor::{Spikes, Tensor, TensorMut};
use crate::window::within_limit;

/// The most slots in a spike train.
pub const MOST_SLOTS: usize = 1 << 26;

/// What a negative spike means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Negative {
    /// Its slot has no spike.
    #[default]
    Skip,
    /// Its train has ended.
    End,
}

/// Where an update starts.
#[derive(Clone, Debug, Default)]
pub enum Start<'a> {
    /// Every neuron at 1/H.
    #[default]
    Uniform,
    /// Every population at this `h_init`, `[H]`.
    From(Tensor<'a>),
    /// Each population where the [`State`] has it.
    Carried,
}

/// The inputs of an h-update.
#[derive(Clone, Debug)]
pub struct Update<'a> {
    /// `[S, H]`.
    pub weights: Tensor<'a>,
    /// `[B, T, X, Y]`, each below S.
    pub spikes: Spikes<'a>,
    /// The step size of each slot, `[T]` or longer.
    pub eps_t: Tensor<'a>,
    /// A factor of the step size, `[S, X, Y]`.
    pub eps_xy: Option<Tensor<'a>>,
    /// The forgetting offset. If it is not positive, nothing is forgotten.
    pub forgetting: f32,
    /// What a negative spike means.
    pub negative: Negative,
    /// Where to start.
    pub start: Start<'a>,
}

impl<'a> Update<'a> {
    /// An update from uniform `h`, without `eps_xy` or forgetting, that skips negative spikes.
    pub fn new(weights: Tensor<'a>, spikes: Spikes<'a>, eps_t: Tensor<'a>) -> Self {
        let (negative, start) = Default::default();
        Self { weights, spikes, eps_t, eps_xy: None, forgetting: 0.0, negative, start }
    }

    /// Checks the shapes, and gives that of `h`: `[B, H, X, Y]`.
    pub fn output_shape(&self) -> Result<[usize; 4]> {
        let [inputs, neurons] = self.weights.axes("weights", ["S", "H"])?;
        let [images, slots, rows, columns] = self.spikes.shape()?;
        within_limit("weights", &[inputs, neurons])?;
        within_limit("one image's h", &[neurons, rows.max(1), columns.max(1)])?;
        in_range("the length of a spike train", slots, 0..=MOST_SLOTS)?;
        in_range("the number of images", images, 0..=u32::MAX as usize)?;
        if self.eps_t.axes("eps_t", ["T"])?[0] < slots {
            return Err(Error::shape("eps_t", format!("[{slots}] or longer"), self.eps_t.shape()));
        }
        if let Some(eps_xy) = &self.eps_xy {
            eps_xy.require("eps_xy", &[inputs, rows, columns])?;
            within_limit("eps_xy", &[inputs, rows.max(1), columns.max(1)])?;
        }
        if let Start::From(h_init) = &self.start {
            h_init.require("h_init", &[neurons])?;
        }
        check_forgetting(self.forgetting)?;
        Ok([images, neurons, rows, columns])
    }
}

pub(crate) fn check_forgetting(offset: f32) -> Result<()> {
    // A larger one can overflow a population's scale.
    in_range("forgetting_offset", offset, f32::MIN..=1e9)
}

/// What an update writes, and what a [carried](Start::Carried) one reads first.
#[derive(Debug)]
pub struct State<'a> {
    /// `[B, H, X, Y]`.
    pub h: TensorMut<'a>,
    /// `[B, X, Y]`: each population's running scale, negated once its train has ended. Carry it too
    /// if a train that has ended must stay so, or if rows of weights are as small as 1e-10.
    pub scale: Option<TensorMut<'a>>,
}

impl<'a> From<TensorMut<'a>> for State<'a> {
    fn from(h: TensorMut<'a>) -> Self {
        Self { h, scale: None }
    }
}

#[derive(Default)]
pub(crate) struct UpdateScratch {
    weights: Array<Chunk>,
    eps_t: Array<[f32; 4]>,
    start: Array<f32>,
    overflow: Array<Chunk>,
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
    pub images: usize,
    pub positions: usize,
    pub inputs: usize,
    pub neurons: usize,
    pub slots: usize,
}

impl Engine {
    /// Takes every population through its spikes.
    ///
    /// ```
    /// use quadriga_sbs::{Device, Engine, Spikes, Tensor, TensorMut, Update};
    ///
    /// let weights = Tensor::host(&[0.9, 0.1, 0.1, 0.9], &[2, 2]);
    /// let spikes = Spikes::U8(Tensor::host(&[0], &[1, 1, 1, 1]));
    /// let update = Update::new(weights, spikes, Tensor::host(&[1.0], &[1]));
    /// let mut h = [0.0; 2];
    /// Engine::new(&Device::Cpu)?.update(&update, TensorMut::host(&mut h, &update.output_shape()?))?;
    /// assert!((h[0] - 0.7).abs() < 1e-6);
    /// # Ok::<(), quadriga_sbs::Error>(())
    /// ```
    pub fn update<'a>(&mut self, update: &Update, state: impl Into<State<'a>>) -> Result<()> {
        let (state, shape) = (state.into(), update.output_shape()?);
        let ([images, neurons, rows, columns], spikes_shape) = (shape, update.spikes.shape()?);
        state.h.require("h", &shape)?;
        state.scale.as_ref().map(|scale| scale.require("scale", &[images, rows, columns])).transpose()?;

        let backend = &self.backend;
        let carried = matches!(update.start, Start::Carried);
        let weights = backend.input("weights", &update.weights)?;
        let (spikes, spike_bytes) = update.spikes.bytes();
        let spikes = backend.input("spikes", &spikes)?;
        let (eps_t, eps_xy) =
            (backend.input("eps_t", &update.eps_t)?, backend.input("eps_xy", &update.eps_xy)?);
        let h_init = backend
            .input("h_init", if let Start::From(h_init) = &update.start { Some(h_init) } else { None })?;
        let (h, scale) =
            (backend.output("h", state.h, carried)?, backend.output("scale", state.scale, carried)?);
        let inputs = update.weights.shape()[0];
        let raw = RawUpdate {
            weights: weights.ptr,
            eps_t: eps_t.ptr,
            eps_xy: eps_xy.ptr,
            h_init: h_init.ptr,
            carried,
            h: h.ptr,
            scale: scale.ptr,
            spikes: spikes.ptr,
            spike_bytes,
            negative_ends: update.negative == Negative::End,
            forgetting: update.forgetting,
            images,
            positions: rows * columns,
            inputs,
            neurons,
            slots: spikes_shape[1],
            ..RawUpdate::zeroed()
        };
        self.run(
            &[
                (Fault::Weights, &[inputs, neurons]),
                (Fault::EpsXy, &[inputs, rows, columns]),
                (Fault::Spikes, &spikes_shape),
                (Fault::H, &shape),
                (Fault::Scale, &[images, rows, columns]),
            ],
            |engine| {
                // SAFETY: the shapes have been checked, and the tensors outlive `run`.
                unsafe { engine.queue_update(&raw) }
            },
        )?;
        h.deliver(&self.backend)?;
        scale.deliver(&self.backend)
    }

    /// # Safety
    /// The arrays are on this device and have the update's sizes, which are within the limits of
    /// [`Update::output_shape`]. An update that draws its spikes fits in one launch.
    pub(crate) unsafe fn queue_update(&mut self, raw: &RawUpdate) -> Result<()> {
        if raw.positions == 0 {
            return Ok(());
        }
        for (first, images) in
            pieces(raw.images, self.backend.images_in_a_launch(raw.positions, raw.slots * raw.neurons))
        {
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
                first_image: first as u64,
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
