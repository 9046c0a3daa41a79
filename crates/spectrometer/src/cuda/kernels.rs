//! The launches that turn a block in device memory into records there.

use bytemuck::Pod;
use quadriga_device::{Buffer, Event, Function, Gpu, Launch, Pinned, Stream, View, ViewMut};
use quadriga_spectrometer_kernels::fold::{self, Folding};
use quadriga_spectrometer_kernels::gates::{Gates, SUM_COPIES};
use quadriga_spectrometer_kernels::input::Input;
use quadriga_spectrometer_kernels::run::Run;
use quadriga_spectrometer_kernels::transform::{ARRIVAL_STRIDE, ColumnPass, Exchange, Work};
use quadriga_spectrometer_kernels::{Complex, Fold, Reduce, SumHeaps, UpdateFills};
use simt::{Kernel, Ptr, PtrMut};

use super::memory::{room, slot_len, transform_len};
use super::schedule::{Schedule, Step, Terms};
use super::shape::{Finisher, Shape};
use super::{PTX, reserve, reserve_pinned};
use crate::config::{Config, Fill};
use crate::error::{Error, Result};
use crate::plan::Batch;

type Loaded<K> = Function<<K as Kernel>::Args>;

/// A block in device memory.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub data: Ptr<u8>,
    /// Null in a plain recording.
    pub states: Ptr<u8>,
}

/// Room for the tables of one batch. The host's copy is in use until the batch has started.
pub(super) struct Tables {
    host: Pinned<u8>,
    device: Buffer<u8>,
}

impl Tables {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        Ok(Self { host: gpu.pinned(1 << 17)?, device: gpu.alloc(1 << 17)? })
    }

    fn at<T: Pod>(&self, offset: usize) -> Ptr<T> {
        self.device.ptr().add(offset).cast()
    }
}

pub(super) struct Kernels {
    pub stream: Stream,
    pub shape: Shape,
    /// When the block will be there, unless a launch has waited for that already.
    pub uploaded: Option<Event>,
    config: Config,
    sum_heaps: Loaded<SumHeaps>,
    update_fills: Loaded<UpdateFills>,
    reduce: Loaded<Reduce>,
    fold: Loaded<Fold>,
    schedule: Schedule,
    fills: Buffer<f64>,
    sums: Buffer<i64>,
    partials: Buffer<f32>,
    carry: Buffer<f64>,
    in_memory: Buffer<Complex>,
    exchange: Buffer<Complex>,
    arrivals: Buffer<u32>,
    status: Pinned<u32>,
}

impl Kernels {
    pub fn new(gpu: &Gpu, config: Config) -> Result<Self> {
        let (stream, shape) = (gpu.stream()?, Shape::new(gpu, &config)?);
        let groups = if matches!(shape.finisher, Finisher::Group(_)) { shape.workers as usize } else { 0 };
        Ok(Self {
            config,
            sum_heaps: gpu.function::<SumHeaps>(&PTX)?,
            update_fills: gpu.function::<UpdateFills>(&PTX)?,
            reduce: gpu.function::<Reduce>(&PTX)?,
            fold: gpu.function::<Fold>(&PTX)?,
            uploaded: None,
            schedule: Schedule::default(),
            fills: stream.zeros(4)?,
            sums: stream.zeros(4 * SUM_COPIES)?,
            partials: gpu.alloc(0)?,
            carry: gpu.alloc(0)?,
            in_memory: gpu.alloc(0)?,
            exchange: stream.zeros(groups << (shape.group_levels + shape.tile_levels()))?,
            arrivals: gpu.alloc(groups * ARRIVAL_STRIDE)?,
            status: gpu.pinned(1)?,
            stream,
            shape,
        })
    }

    /// Whether all launches that have ended ran to their end.
    pub fn check(&self) -> Result<()> {
        // SAFETY: it is a live word, which a kernel may be writing.
        if unsafe { self.status.as_ptr().read_volatile() } == 0 { Ok(()) } else { Err(Error::Stalled) }
    }

    fn gates(&mut self, block: Block) -> Gates {
        Gates { states: block.states, fills: self.fills.ptr_mut(), sums: self.sums.ptr_mut() }
    }

    /// Queues what comes before a block's batches.
    pub fn begin(&mut self, block: Block, kept: [u64; 2]) -> Result<()> {
        if let (Fill::Block, Some((_, _, slots))) = (self.config.fill, self.config.side_channel()) {
            self.wait_for_upload()?;
            let heaps = (slots * self.config.polarisations) as u32;
            let arguments = (block.data, self.config.packing(), self.gates(block), heaps);
            // SAFETY: the block has these heaps, and a state for each time slot.
            unsafe { self.stream.launch(&self.sum_heaps, Launch::new(heaps.div_ceil(8), 256), arguments) }?;
            self.update_fills(block, kept)?;
        }
        Ok(())
    }

    /// Queues what comes after them.
    pub fn end(&mut self, block: Block, kept: [u64; 2]) -> Result<()> {
        if self.lags() { self.update_fills(block, kept) } else { Ok(()) }
    }

    fn wait_for_upload(&mut self) -> Result<()> {
        Ok(self.uploaded.take().map_or(Ok(()), |uploaded| self.stream.wait(&uploaded))?)
    }

    fn lags(&self) -> bool {
        self.config.fill == Fill::Lagged && self.config.is_gated()
    }

    fn update_fills(&mut self, block: Block, kept: [u64; 2]) -> Result<()> {
        let arguments = (self.gates(block), kept, u32::from(self.config.fill == Fill::Block));
        // SAFETY: it touches only the sums and the fills, which `new` sized.
        Ok(unsafe { self.stream.launch(&self.update_fills, Launch::new(1, 32), arguments) }?)
    }

    /// The kernels' view of a block, and the flags of the runs that cannot use the fast fetch, if
    /// any can. That fetch needs whole words, and heaps that a shift finds.
    fn input(&mut self, block: Block, advance: u32) -> (Input, Option<u32>) {
        let (packing, spread) = (self.config.packing(), self.shape.spread());
        let shiftable = packing.turn.is_power_of_two() && packing.turn >= 16;
        let contiguous = packing.polarisations * packing.parts == 1;
        let regular = block.data.address().is_multiple_of(4) && (shiftable || contiguous);
        let irregular_if = regular.then_some(if shiftable { 0 } else { Run::MIXED[0] | Run::MIXED[1] });
        let row_times: [u32; 8] =
            std::array::from_fn(|row| spread.time((row as u32) << (self.shape.tile_levels() - 3)));
        let row_bytes = row_times.map(|time| (packing.index(0, time) * packing.bits as usize / 8) as u32);
        let mut gates = self.gates(block);
        if !self.lags() {
            gates.sums = PtrMut::NULL;
        }
        let heap_shift = packing.turn.ilog2();
        (
            Input { data: block.data, gates, packing, spread, row_times, row_bytes, heap_shift, advance },
            irregular_if,
        )
    }

    /// Queues a batch, whose finished records go to the start of `records`.
    ///
    /// # Safety
    ///
    /// The batch must have been planned for `block`. The block, `tables` and `records` must be left
    /// alone until the stream has done it.
    pub unsafe fn queue(
        &mut self,
        block: Block,
        batch: &mut Batch,
        advance: u32,
        tables: &mut Tables,
        mut records: ViewMut<'_, f32>,
    ) -> Result<()> {
        let config = self.config;
        let records = records.slice_mut(..batch.finished().count() * config.record_len()).ptr_mut();
        let (input, irregular_if) = self.input(block, advance);
        let room = room(&config, self.stream.gpu().limits());
        self.schedule.make(batch, Terms { config: &config, shape: &self.shape, advance, irregular_if, room });

        let partials = self.schedule.slots as usize * slot_len(&config);
        reserve(&mut self.partials, partials)?;
        reserve(&mut self.in_memory, self.schedule.in_memory as usize * transform_len(&config))?;
        if batch.segments.iter().any(|segment| segment.finished.is_none()) {
            reserve(&mut self.carry, config.record_len())?;
        }
        let len = self.schedule.tables.len();
        reserve(&mut tables.device, len.next_power_of_two())?;
        reserve_pinned(self.stream.gpu(), &mut tables.host, len.next_power_of_two())?;
        tables.host[..len].copy_from_slice(&self.schedule.tables);
        // SAFETY: the caller leaves the tables alone.
        unsafe { self.stream.write_async(tables.device.slice_mut(..len), &tables.host[..len]) }?;
        // Only now, or the tables could queue behind the next block's upload.
        self.wait_for_upload()?;
        for i in 0..self.schedule.steps.len() {
            // SAFETY: the buffers have just been sized for this schedule; the rest is the caller's promise.
            unsafe { self.launch(self.schedule.steps[i], input, tables, records) }?;
        }
        Ok(())
    }

    /// # Safety
    ///
    /// The step must be of the current schedule, and all memory sized for that.
    unsafe fn launch(
        &mut self,
        step: Step,
        input: Input,
        tables: &Tables,
        records: PtrMut<f32>,
    ) -> Result<()> {
        let slot_len = slot_len(&self.config) as u32;
        let Self { stream, shape, config, .. } = self;
        let (partials, points) = (self.partials.ptr_mut(), self.in_memory.ptr_mut());
        let work = |runs, first_runs| Work {
            runs: tables.at(runs),
            first_runs: tables.at(first_runs),
            partials,
            plane_levels: shape.plane_levels(),
            wide_levels: shape.wide_levels,
            middle_levels: shape.middle_levels(),
            resident: shape.workers << shape.group_levels,
        };
        match (step, &shape.finisher) {
            (Step::Columns { runs, transforms }, _) => {
                let function = shape.columns.as_ref().expect("a shape with passes has their kernel");
                let step_levels = u32::from(config.is_stokes());
                let launch =
                    shape.launch(transforms << (step_levels + shape.levels - shape.tile_levels()), false);
                let mut done = 0;
                for &levels in &shape.memory_passes {
                    let arguments = (input, work(runs, 0), ColumnPass { points, done, levels }, step_levels);
                    // SAFETY: the caller's promise.
                    unsafe { stream.launch(function, launch, arguments) }?;
                    done += levels;
                }
            }
            (Step::Finish { runs, first_runs, workers }, Finisher::Block(function)) => {
                // SAFETY: the caller's promise.
                unsafe {
                    stream.launch(function, shape.launch(workers, true), (input, work(runs, first_runs)))
                }?;
            }
            (Step::Finish { runs, first_runs, workers }, Finisher::Group(function)) => {
                stream.fill_bytes(&mut self.arrivals, 0)?;
                let columns =
                    ColumnPass { points, done: shape.memory_passes.iter().sum(), levels: shape.group_levels };
                let exchange = Exchange {
                    points: self.exchange.ptr_mut(),
                    arrivals: self.arrivals.ptr_mut(),
                    status: self.status.ptr_mut(),
                };
                let launch = shape.launch(workers << shape.group_levels, true).cooperative();
                // SAFETY: the caller's promise.
                unsafe {
                    stream.launch(function, launch, (input, work(runs, first_runs), columns, exchange))
                }?;
            }
            (Step::Reduce { ranges, count }, _) => {
                let launch = Launch::new(count * (slot_len / fold::REDUCED_VALUES), fold::THREADS);
                let arguments = (partials, slot_len, tables.at(ranges));
                // SAFETY: the caller's promise.
                unsafe { stream.launch(&self.reduce, launch.shared(fold::REDUCE_SHARED_BYTES), arguments) }?;
            }
            (Step::Fold { spectra, count }, _) => {
                let channels = config.channels() as u32;
                let folding = Folding {
                    spectra: tables.at(spectra),
                    partials: partials.as_const(),
                    gates: input.gates,
                    carry: self.carry.ptr_mut(),
                    records,
                    count,
                    levels: shape.levels,
                    channels,
                    products: config.products().len() as u32,
                };
                let launch = Launch::new(
                    (count * fold::threads_per_spectrum(channels, config.is_stokes()))
                        .div_ceil(fold::THREADS),
                    fold::THREADS,
                );
                // SAFETY: the caller's promise.
                unsafe { stream.launch(&self.fold, launch.shared(fold::FOLD_SHARED_BYTES), (folding,)) }?;
            }
        }
        Ok(())
    }
}

impl Block {
    pub const NONE: Self = Self { data: Ptr::NULL, states: Ptr::NULL };

    pub fn new(data: View<'_, u8>, states: &Buffer<u8>) -> Self {
        Self { data: data.ptr(), states: if states.is_empty() { Ptr::NULL } else { states.ptr() } }
    }
}
