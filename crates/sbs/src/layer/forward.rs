//! A layer's forward pass.

use bytemuck::Zeroable;
use quadriga_sbs_kernels::map::spikes::Trains;
use quadriga_sbs_kernels::memory::Fault;
use simt::{Ptr, PtrMut};

use super::{Batch, Draw, Dynamics, Layer, Placed, Purpose, Spiking};
use crate::backend::{Backend, pieces};
use crate::cpu::SortedTrains;
use crate::engine::Engine;
use crate::error::Result;
use crate::tensor::{Tensor, TensorMut};
use crate::update::RawUpdate;
use crate::window::{MOST_ELEMENTS, Sizes};

/// How many slots of whole-layer spikes are kept at a time.
const ROUTED_SLOTS: usize = 128;
/// Likewise for trains that are too long for a launch.
const STORED_SLOTS: usize = 4096;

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
        let spiking = match placed.layer.dynamics {
            Dynamics::Spiking(spiking) => spiking,
            Dynamics::Nnmf { rounds, epsilon } => {
                return pieces(batch.images, self.multiplied_at_once(placed)).try_for_each(
                    |(first, images)| {
                        let (batch, h) = (
                            batch.piece(&placed.geometry, first, images),
                            h.add(first * placed.output_len()),
                        );
                        // SAFETY: the piece is within the arrays, and is small enough for the scratch space.
                        unsafe { self.queue_nnmf(placed, batch, weights, rounds, epsilon, h) }
                    },
                );
            }
        };
        let (update, positions) = (placed.update(&spiking, 0, weights, h), placed.geometry.positions());
        let portion = self.portion(&update);
        let stored = if spiking.whole_layer {
            ROUTED_SLOTS.min(MOST_ELEMENTS / positions).min(portion.slots)
        } else if portion.slots < spiking.spikes {
            STORED_SLOTS.min(self.backend.images_at_once(positions, 0)).min(portion.slots)
        } else {
            0
        };
        let sorted = match self.backend {
            Backend::Cpu if spiking.whole_layer => {
                SortedTrains::most_images(&placed.geometry, spiking.spikes)
            }
            _ => 0,
        };
        let at_once =
            self.sampled_at_once(placed, stored).min(if sorted > 0 { sorted } else { portion.images });
        for (first, images) in pieces(batch.images, at_once) {
            let (batch, h) =
                (batch.piece(&placed.geometry, first, images), h.add(first * placed.output_len()));
            // SAFETY: the piece is within the arrays, and is small enough for the scratch space.
            unsafe {
                let sampler = self.queue_tables(placed, spiking.whole_layer, batch, key)?;
                let update = RawUpdate { sampler, images, h, ..update };
                match stored {
                    0 => self.queue_update(&update)?,
                    _ => self.run_stored(placed, &spiking, update, stored, sorted > 0)?,
                }
            }
        }
        Ok(())
    }

    /// Writes out `slots` spikes of each train and updates with them, until no train goes on.
    /// Safety is as for [`Self::queue_update`], and only the CPU's trains may be `sorted`.
    unsafe fn run_stored(
        &mut self,
        placed: &Placed,
        spiking: &Spiking,
        whole: RawUpdate,
        slots: usize,
        sorted: bool,
    ) -> Result<()> {
        let populations = whole.images * whole.positions;
        let spikes = self.sampler.stored.reserve(&self.backend, populations * slots)?;
        let scale = self.update.scale.reserve(&self.backend, populations)?;
        let mut update =
            RawUpdate { spikes: spikes.as_const().cast(), spike_bytes: 4, slots, scale, ..whole };
        update.sampler = Zeroable::zeroed();
        let trains = Trains {
            spikes,
            slots: slots as u32,
            ..self.start_trains(placed, spiking, whole.sampler, whole.images)?
        };
        // SAFETY: the caller's promise, and the scratch arrays have just been reserved.
        let mut sorted = sorted.then(|| unsafe { SortedTrains::new(&trains, whole.images) });
        loop {
            let goes_on = match &mut sorted {
                // SAFETY: likewise.
                Some(sorted) => unsafe { sorted.write_next(&trains) },
                // SAFETY: likewise.
                None => unsafe { self.write_trains(trains, populations) }?,
            };
            // SAFETY: likewise.
            unsafe { self.queue_update(&update) }?;
            if !goes_on {
                return Ok(());
            }
            if spiking.whole_layer {
                self.hold_finished(populations, trains.draws)?;
            }
            update.carried = true;
            update.schedule.first += slots as u32;
        }
    }

    /// Carrying `h` rounds it, unless its scale is 1. So that is given to each population whose train
    /// has ended: its result must not depend on how long the others of its batch go on.
    fn hold_finished(&mut self, populations: usize, draws: u32) -> Result<()> {
        let cursors = self.sampler.cursors.read(&self.backend, populations)?;
        if cursors.contains(&draws) {
            let mut scales = self.update.scale.read(&self.backend, populations)?;
            scales
                .iter_mut()
                .zip(cursors)
                .filter(|(_, used)| *used == draws)
                .for_each(|(scale, _)| *scale = 1.0);
            self.update.scale.write(&self.backend, &scales)?;
        }
        Ok(())
    }
}
