//! Making spikes: the sampler's tables, and spikes for callers who want to see them.

use quadriga_sbs_kernels::divisor::Divisor;
use quadriga_sbs_kernels::map::layout::{Patches, Unfold};
use quadriga_sbs_kernels::map::spikes::{CellTables, ChannelTables, Cumulate, Search, Trains};
use quadriga_sbs_kernels::memory::Fault;
use quadriga_sbs_kernels::sampler::{Cells, Sampler};
use simt::{Ptr, PtrMut};

use super::{Batch, Draw, Dynamics, Layer, Placed, Purpose, Spiking};
use crate::backend::{Array, pieces};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::tensor::{Tensor, TensorMut};
use crate::window::{Sizes, Window, within_limit};

#[derive(Default)]
pub(crate) struct SamplerScratch {
    masses: Array<f32>,
    totals: Array<f32>,
    cell_tables: Array<u32>,
    channel_tables: Array<u32>,
    unfinished: Array<u64>,
    prefix_sums: Array<f32>,
    pub cursors: Array<u32>,
    pub stored: Array<i32>,
}

/// The elements of scratch space that the CPU takes for making spikes.
const ON_CPU: usize = 1 << 22;

impl Engine {
    /// Copies each population's patch of an `input` of `[B, C, rows, columns]` to `patches`, which
    /// is `[B, S, X, Y]`.
    pub fn unfold(&mut self, window: &Window, input: &Tensor, patches: TensorMut) -> Result<()> {
        let [images, channels, rows, columns] = input.axes("input", ["B", "C", "X", "Y"])?;
        let geometry = window.on([channels, rows, columns])?;
        let [rows, columns] = geometry.output_size();
        patches.require("patches", &[images, geometry.inputs() as usize, rows, columns])?;

        let (input, output) =
            (self.backend.input("input", input)?, self.backend.output("patches", patches, false)?);
        let (input_len, patches_len) = (geometry.input_len(), geometry.patches_len());
        self.run(&[], |engine| {
            for (first, images) in pieces(images, (1 << 30) / input_len.max(patches_len)) {
                let patches = Patches { input: input.ptr.add(first * input_len), geometry };
                let inputs = Divisor::new(geometry.inputs());
                let unfold = Unfold { patches, output: output.ptr.add(first * patches_len), inputs };
                // SAFETY: the shapes have been checked.
                unsafe { engine.backend.map(unfold, images * patches_len, 4) }?;
            }
            Ok(())
        })?;
        output.deliver(&self.backend)
    }

    /// Turns random numbers in `[0, 1)` into spikes exactly as pytorch-sbs does: each is the first
    /// input neuron at which the running share of the patch reaches the number.
    ///
    /// `patches` is `[B, S, X, Y]`; `uniform` and `spikes` are `[B, T, X, Y]`. An input neuron that
    /// is zero never spikes, and a patch of zeros gets -1.
    pub fn spikes_from_uniforms(
        &mut self,
        patches: &Tensor,
        uniform: &Tensor,
        spikes: TensorMut<i64>,
    ) -> Result<()> {
        let shape @ [images, inputs, rows, columns] = patches.axes("input", ["B", "S", "X", "Y"])?;
        let slots = uniform.axes("uniform", ["B", "T", "X", "Y"])?[1];
        let spikes_shape = [images, slots, rows, columns];
        uniform.require("uniform", &spikes_shape)?;
        spikes.require("spikes", &spikes_shape)?;
        if uniform.len() == 0 {
            return Ok(());
        }
        let patches_len = within_limit("one image's patches", &shape[1..])?;
        let spikes_len = within_limit("one image's spikes", &spikes_shape[1..])?;

        let (patches, uniform) =
            (self.backend.input("input", patches)?, self.backend.input("uniform", uniform)?);
        let spikes = self.backend.output("spikes", spikes, false)?;
        let (positions, slots, inputs) =
            (Divisor::new((rows * columns) as u32), Divisor::new(slots as u32), inputs as u32);
        self.run(&[(Fault::Input, &shape), (Fault::Uniform, &spikes_shape)], |engine| {
            // SAFETY: the shape has been checked.
            unsafe { engine.check(Fault::Input, patches.ptr, images * patches_len) }?;
            for (first, images) in
                pieces(images, engine.backend.images_at_once(patches_len.max(spikes_len), ON_CPU))
            {
                let sums = engine.sampler.prefix_sums.reserve(&engine.backend, images * patches_len)?;
                let cumulate =
                    Cumulate { patches: patches.ptr.add(first * patches_len), sums, positions, inputs };
                let search = Search {
                    sums: sums.as_const(),
                    uniform: uniform.ptr.add(first * spikes_len),
                    spikes: spikes.ptr.add(first * spikes_len),
                    status: engine.status(),
                    first: (first * spikes_len) as u64,
                    positions,
                    slots,
                    inputs,
                };
                // SAFETY: the shapes have been checked, and `sums` has just been reserved.
                unsafe {
                    engine.backend.map(cumulate, images * rows * columns, inputs as usize)?;
                    engine.backend.map(search, images * spikes_len, 16)?;
                }
            }
            Ok(())
        })?;
        spikes.deliver(&self.backend)
    }

    /// Writes the spikes that [`Self::forward`] uses for the same layer, input and draw to a tensor
    /// of `[B, T, X, Y]`. Trains with fewer than T spikes end in -1.
    pub fn draw_spikes(
        &mut self,
        layer: &Layer,
        input: &Tensor,
        draw: Draw,
        spikes: TensorMut<i32>,
    ) -> Result<()> {
        let shape @ [images, channels, rows, columns] = input.axes("input", ["B", "C", "X", "Y"])?;
        let placed = layer.on([channels, rows, columns])?;
        let Dynamics::Spiking(spiking) = layer.dynamics else {
            return Err(Error::setting("layer", "an NNMF layer has no spikes"));
        };
        let (geometry, slots, [rows, columns]) =
            (placed.geometry, spiking.spikes, placed.geometry.output_size());
        spikes.require("spikes", &[images, slots, rows, columns])?;
        within_limit("one image's spikes", &[slots.max(1), rows, columns])?;

        let (input, spikes) =
            (self.backend.input("input", input)?, self.backend.output("spikes", spikes, false)?);
        let batch = Batch::in_order(input.ptr, images, draw.first_image)?;
        let key = Purpose::Spikes.key(draw.seed, draw.epoch, draw.layer);
        self.run(&[(Fault::Input, &shape)], |engine| {
            // SAFETY: the shape has been checked.
            unsafe { engine.check(Fault::Input, input.ptr, images * geometry.input_len()) }?;
            let portion = engine.portion(&placed.update(&spiking, images, Ptr::NULL, PtrMut::NULL));
            // Only in a single image does a stretch of slots lie together.
            let at_once = if portion.slots < slots { 1 } else { engine.sampled_at_once(&placed, slots) };
            for (first, images) in pieces(images, at_once) {
                let batch = batch.piece(&geometry, first, images);
                // SAFETY: the piece is within the input, and is small enough for the scratch space.
                let sampler = unsafe { engine.queue_tables(&placed, spiking.whole_layer, batch, key) }?;
                let trains = engine.start_trains(&placed, &spiking, sampler, images)?;
                for (slot, len) in pieces(slots, portion.slots) {
                    let spikes = spikes.ptr.add((first * slots + slot) * rows * columns);
                    // SAFETY: the stretch is within the tensor.
                    unsafe {
                        engine.write_trains(
                            Trains { spikes, slots: len as u32, ..trains },
                            images * rows * columns,
                        )
                    }?;
                }
            }
            Ok(())
        })?;
        spikes.deliver(&self.backend)
    }

    /// How many images to make tables for at a time, if `slots` spikes of each train are stored.
    pub(super) fn sampled_at_once(&self, placed: &Placed, slots: usize) -> usize {
        let geometry = &placed.geometry;
        let per_population = slots.max(Cells::new(*geometry).count as usize);
        self.backend.images_at_once(geometry.input_len().max(per_population * geometry.positions()), ON_CPU)
    }

    /// Queues the sum of each patch and, where their pointers are not null, the two levels of tables.
    ///
    /// # Safety
    /// The input and the tables are on this device and have the sizes of `cells` and `batch`.
    pub(super) unsafe fn queue_totals(
        &mut self,
        cells: Cells,
        batch: Batch,
        [cell_tables, channel_tables]: [PtrMut<u32>; 2],
    ) -> Result<Ptr<f32>> {
        let (geometry, mut masses) = (cells.geometry, batch.input);
        if cells.has_channels() {
            let len = batch.images * (cells.groups.get() * geometry.pixels.get()) as usize;
            let sums = self.sampler.masses.reserve(&self.backend, len)?;
            let map = ChannelTables { input: batch.input, tables: channel_tables, masses: sums, cells };
            // SAFETY: the caller's promise, and `sums` has just been reserved.
            unsafe { self.backend.map(map, len, 8 * cells.group_size as usize) }?;
            masses = sums.as_const();
        }
        let populations = batch.images * geometry.positions();
        let totals = self.sampler.totals.reserve(&self.backend, populations)?;
        let map = CellTables { masses, tables: cell_tables, totals, populations: populations as u32, cells };
        // SAFETY: likewise.
        unsafe { self.backend.map(map, populations, 16 * cells.count as usize) }?;
        Ok(totals.as_const())
    }

    /// # Safety
    /// The input is on this device, and the batch is within [`Self::sampled_at_once`].
    pub(super) unsafe fn queue_tables(
        &mut self,
        placed: &Placed,
        whole_layer: bool,
        batch: Batch,
        key: u64,
    ) -> Result<Sampler> {
        let mut geometry = placed.geometry;
        if whole_layer {
            let [channels, rows, columns] = [geometry.channels, geometry.rows.input, geometry.columns.input]
                .map(|side| side.get() as usize);
            geometry =
                Window { kernel: [rows, columns], ..Window::square(1, 1) }.on([channels, rows, columns])?;
        }
        let (cells, populations) = (Cells::new(geometry), batch.images * geometry.positions());
        let channel_entries = if cells.has_channels() { batch.images * geometry.input_len() } else { 0 };
        let cell_tables =
            self.sampler.cell_tables.reserve(&self.backend, populations * cells.count as usize)?;
        let channel_tables = self.sampler.channel_tables.reserve(&self.backend, channel_entries)?;
        Ok(Sampler {
            key,
            cell_tables: cell_tables.as_const(),
            channel_tables: channel_tables.as_const(),
            // SAFETY: the caller's promise, and the tables have just been reserved.
            totals: unsafe { self.queue_totals(cells, batch, [cell_tables, channel_tables]) }?,
            order: batch.order,
            populations: populations as u32,
            cells,
        })
    }

    /// The trains of the layer's sampler from their first draw on, as yet with nowhere to write to.
    pub(super) fn start_trains(
        &mut self,
        placed: &Placed,
        spiking: &Spiking,
        sampler: Sampler,
        images: usize,
    ) -> Result<Trains> {
        Ok(Trains {
            sampler,
            geometry: placed.geometry,
            whole_layer: spiking.whole_layer.into(),
            spikes: PtrMut::NULL,
            cursors: self.sampler.cursors.zero(&self.backend, images * placed.geometry.positions())?,
            unfinished: self.sampler.unfinished.reserve(&self.backend, 1)?,
            slots: 0,
            draws: spiking.spikes as u32,
        })
    }

    /// Writes each train's next slots, and tells whether any train has draws left.
    ///
    /// # Safety
    /// The trains are those that were started last, and their `spikes` have room.
    pub(super) unsafe fn write_trains(&mut self, trains: Trains, populations: usize) -> Result<bool> {
        self.sampler.unfinished.write(&self.backend, &[u64::MAX])?;
        // SAFETY: the caller's promise.
        unsafe { self.backend.map(trains, populations, 8 * trains.draws as usize) }?;
        Ok(self.sampler.unfinished.read(&self.backend, 1)? != [u64::MAX])
    }
}
