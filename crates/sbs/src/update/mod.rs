//! The h-update with given spikes.

mod launch;

use bytemuck::Zeroable;
use quadriga_sbs_kernels::memory::Fault;

pub(crate) use self::launch::{RawUpdate, UpdateScratch};
use crate::backend::{Backend, pieces};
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
        let (mut state, shape) = (state.into(), update.output_shape()?);
        let ([images, neurons, rows, columns], spikes_shape) = (shape, update.spikes.shape()?);
        state.h.require("h", &shape)?;
        state.scale.as_ref().map(|scale| scale.require("scale", &[images, rows, columns])).transpose()?;

        let backend = &self.backend;
        let carried = matches!(update.start, Start::Carried);
        let weights = backend.input("weights", &update.weights)?;
        let (spikes, spike_bytes) = update.spikes.bytes();
        let (eps_t, eps_xy) =
            (backend.input("eps_t", &update.eps_t)?, backend.input("eps_xy", &update.eps_xy)?);
        let h_init = backend
            .input("h_init", if let Start::From(h_init) = &update.start { Some(h_init) } else { None })?;
        let (inputs, positions, slots) = (update.weights.shape()[0], rows * columns, spikes_shape[1]);
        let raw = RawUpdate {
            weights: weights.ptr,
            eps_t: eps_t.ptr,
            eps_xy: eps_xy.ptr,
            h_init: h_init.ptr,
            carried,
            spike_bytes,
            negative_ends: update.negative == Negative::End,
            forgetting: update.forgetting,
            positions,
            inputs,
            neurons,
            slots,
            ..RawUpdate::zeroed()
        };

        // What must be copied to a GPU goes there a few images at a time, or a stretch of one's slots.
        let (room, slot_bytes) = (backend.bytes_at_once(), positions * spike_bytes);
        let fitting = if spikes.is_on_host() { room / slot_bytes.max(1) } else { slots };
        let stretch = self.portion(&raw).slots.min(fitting).max(1);
        let copied = usize::from(spikes.is_on_host() || stretch < slots) * stretch * slot_bytes
            + usize::from(state.h.is_on_host()) * 4 * neurons * positions;
        let at_once = if stretch < slots { self.portion(&raw).images } else { usize::MAX };
        for (first_image, images) in pieces(images, at_once.min(room / copied.max(1)).max(1)) {
            let (first, len) = (first_image * positions, images * positions);
            let h = self.backend.output("h", state.h.part(first * neurons, len * neurons), carried)?;
            let scale = state.scale.as_mut().map(|scale| scale.part(first, len));
            let scale = self.backend.output("scale", scale, carried)?;
            let raw = RawUpdate { h: h.ptr, scale: scale.ptr, first_image, images, ..raw };
            let spikes = spikes.part(first * slots * spike_bytes, len * slots * spike_bytes);
            // SAFETY: the shapes have been checked, and these are the same images of each tensor.
            unsafe { self.run_trains(raw, &spikes, stretch, shape) }?;
            h.deliver(&self.backend)?;
            scale.deliver(&self.backend)?;
        }
        Ok(())
    }

    /// Runs an update on the bytes of its `spikes`, `stretch` slots at a time, and waits for it.
    /// `shape` is that of the caller's `h`. Safety is as for [`Self::queue_update`].
    pub(crate) unsafe fn run_trains(
        &mut self,
        mut raw: RawUpdate,
        spikes: &Tensor<u8>,
        stretch: usize,
        shape: [usize; 4],
    ) -> Result<()> {
        if stretch >= raw.slots {
            let spikes = self.backend.input("spikes", spikes)?;
            // SAFETY: the caller's promise.
            return unsafe { self.run_update(&RawUpdate { spikes: spikes.ptr, ..raw }, shape) };
        }
        let (populations, slot_bytes) = (raw.images * raw.positions, raw.positions * raw.spike_bytes);
        raw.spikes =
            self.update.stretch.reserve(&self.backend, raw.images * stretch * slot_bytes)?.as_const();
        if raw.scale.is_null() {
            raw.scale = self.update.scale.reserve(&self.backend, populations)?;
            // SAFETY: these are the words just reserved.
            unsafe { self.backend.fill(raw.scale.cast(), populations, 1.0_f32.to_bits()) }?;
        }
        for (first, slots) in pieces(raw.slots, stretch) {
            let Backend::Gpu(stream) = &self.backend else { unreachable!("the CPU takes whole trains") };
            for image in 0..raw.images {
                let source = spikes.part((image * raw.slots + first) * slot_bytes, slots * slot_bytes);
                self.update.stretch.copy_to(stream, image * slots * slot_bytes, &source)?;
            }
            let mut part = RawUpdate { slots, carried: raw.carried || first > 0, ..raw };
            part.schedule.first += first as u32;
            part.eps_t = if raw.eps_t.is_null() { raw.eps_t } else { raw.eps_t.add(first) };
            // SAFETY: the caller's promise, and the stretch has just been copied.
            unsafe { self.run_update(&part, shape) }.map_err(|mut error| {
                match &mut error {
                    Error::Element { tensor: "spikes", index, .. } => index[1] += first,
                    Error::Element { tensor: "eps_t", index, .. } => index[0] += first,
                    _ => {}
                }
                error
            })?;
        }
        Ok(())
    }

    /// Safety is as for [`Self::queue_update`].
    unsafe fn run_update(&mut self, raw: &RawUpdate, shape: [usize; 4]) -> Result<()> {
        let [images, neurons, rows, columns] = shape;
        let shapes: [(Fault, &[usize]); 5] = [
            (Fault::Weights, &[raw.inputs, neurons]),
            (Fault::EpsXy, &[raw.inputs, rows, columns]),
            (Fault::Spikes, &[images, raw.slots, rows, columns]),
            (Fault::H, &shape),
            (Fault::Scale, &[images, rows, columns]),
        ];
        // SAFETY: the caller's promise, and the tensors outlive `run`.
        self.run(&shapes, |engine| unsafe { engine.queue_update(raw) })
    }
}
