//! A layer's forward pass.

use bytemuck::Zeroable;
use quadriga_sbs_kernels::memory::Fault;
use simt::{Ptr, PtrMut};

use super::{Batch, Draw, Dynamics, Layer, Placed, Purpose, Spiking};
use crate::backend::pieces;
use crate::engine::Engine;
use crate::error::Result;
use crate::tensor::{Tensor, TensorMut};
use crate::update::RawUpdate;
use crate::window::{MOST_ELEMENTS, Sizes};

/// How many slots of whole-layer spikes are kept at a time.
const ROUTED_SLOTS: usize = 128;

impl Placed {
    /// The layer's update, but for its spikes.
    pub(crate) fn update(
        &self,
        spiking: &Spiking,
        images: usize,
        weights: Ptr<f32>,
        h: PtrMut<f32>,
    ) -> RawUpdate {
        RawUpdate {
            weights,
            schedule: spiking.schedule(0),
            h,
            forgetting: spiking.forgetting,
            images,
            positions: self.geometry.positions(),
            inputs: self.geometry.inputs() as usize,
            neurons: self.layer.neurons,
            slots: spiking.spikes,
            ..RawUpdate::zeroed()
        }
    }
}

impl Engine {
    /// Runs `layer` on an `input` of `[B, C, rows, columns]`, with `weights` of
    /// [`Layer::weights_shape`], into an `h` of [`Layer::output_shape`].
    ///
    /// Spikes are drawn where they are used and never stored. They are those of
    /// [`Self::draw_spikes`], and an image's result does not depend on the batch that it is in.
    pub fn forward(
        &mut self,
        layer: &Layer,
        input: &Tensor,
        weights: &Tensor,
        draw: Draw,
        h: TensorMut,
    ) -> Result<()> {
        let shape @ [images, channels, rows, columns] = input.axes("input", ["B", "C", "X", "Y"])?;
        let placed = layer.on([channels, rows, columns])?;
        weights.require("weights", &layer.weights_shape())?;
        h.require("h", &layer.output_shape(shape)?)?;

        let (input_len, weights_len) = (input.len(), weights.len());
        let (input, weights) = (self.backend.input("input", input)?, self.backend.input("weights", weights)?);
        let h = self.backend.output("h", h, false)?;
        let batch = Batch::in_order(input.ptr, images, draw.first_image)?;
        self.run(&[(Fault::Input, &shape), (Fault::Weights, &layer.weights_shape())], |engine| {
            // SAFETY: the shapes have been checked, and the tensors outlive `run`.
            unsafe {
                engine.check(Fault::Input, input.ptr, input_len)?;
                if let Dynamics::Nnmf { .. } = layer.dynamics {
                    engine.check(Fault::Weights, weights.ptr, weights_len)?;
                }
                engine.queue_forward(
                    &placed,
                    batch,
                    weights.ptr,
                    Purpose::Spikes.key(draw.seed, draw.epoch, draw.layer),
                    h.ptr,
                )?;
            }
            Ok(())
        })?;
        h.deliver(&self.backend)
    }

    /// # Safety
    /// The arrays are on this device and have the layer's sizes.
    pub(crate) unsafe fn queue_forward(
        &mut self,
        placed: &Placed,
        batch: Batch,
        weights: Ptr<f32>,
        key: u64,
        h: PtrMut<f32>,
    ) -> Result<()> {
        let at_once = match placed.layer.dynamics {
            Dynamics::Spiking(spiking) => {
                let (positions, updates) =
                    (placed.geometry.positions(), spiking.spikes * placed.layer.neurons);
                self.sampled_at_once(placed, if spiking.whole_layer { ROUTED_SLOTS } else { 0 })
                    .min(self.backend.images_in_a_launch(positions, updates))
            }
            Dynamics::Nnmf { .. } => self.multiplied_at_once(placed),
        };
        for (first, images) in pieces(batch.images, at_once) {
            let (batch, h) =
                (batch.piece(&placed.geometry, first, images), h.add(first * placed.output_len()));
            // SAFETY: the piece is within the arrays, and is small enough for the scratch space.
            unsafe {
                match placed.layer.dynamics {
                    Dynamics::Nnmf { rounds, epsilon } => {
                        self.queue_nnmf(placed, batch, weights, rounds, epsilon, h)?
                    }
                    Dynamics::Spiking(spiking) => {
                        let sampler = self.queue_tables(placed, spiking.whole_layer, batch, key)?;
                        let update = RawUpdate { sampler, ..placed.update(&spiking, images, weights, h) };
                        if spiking.whole_layer {
                            self.route(placed, update)?
                        } else {
                            self.queue_update(&update)?
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Hands whole-layer spikes to their populations a stretch at a time, until no train goes on.
    /// Safety is as for [`Self::queue_update`].
    unsafe fn route(&mut self, placed: &Placed, whole: RawUpdate) -> Result<()> {
        let (populations, slots) =
            (whole.images * whole.positions, ROUTED_SLOTS.min(MOST_ELEMENTS / whole.positions));
        let spikes = self.sampler.routed.reserve(&self.backend, populations * slots)?;
        let scale = self.sampler.scale.reserve(&self.backend, populations)?;
        let mut update =
            RawUpdate { spikes: spikes.as_const().cast(), spike_bytes: 4, slots, scale, ..whole };
        update.sampler = Zeroable::zeroed();
        self.sampler.cursors.zero(&self.backend, populations)?;
        loop {
            // SAFETY: the caller's promise, and the scratch arrays have just been reserved.
            let goes_on = unsafe { self.write_trains(placed, whole.sampler, whole.images, spikes, slots) }?;
            // SAFETY: likewise.
            unsafe { self.queue_update(&update) }?;
            if !goes_on {
                return Ok(());
            }
            update.carried = true;
            update.schedule.first += slots as u32;
        }
    }
}
