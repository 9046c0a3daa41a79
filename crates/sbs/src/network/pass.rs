//! A batch's way through a network whose weights and activations stay on the device.

use quadriga_device::Device;
use quadriga_sbs_kernels::divisor::Divisor;
use quadriga_sbs_kernels::map::image::{Augment, Crop, Frame, Jitter, Variation};
use quadriga_sbs_kernels::map::pooling::{OnOff, Pool};
use quadriga_sbs_kernels::sampler::Order;
use quadriga_sbs_kernels::window::Geometry;
use simt::{Ptr, PtrMut};

use super::{Architecture, Network, Stage};
use crate::backend::{Array, Backend};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::layer::{Batch, Dynamics, Placed, Purpose};
use crate::tensor::Spikes;
use crate::update::RawUpdate;
use crate::window::{Sizes, Window, within_limit};

/// A stage whose input has a known size.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub stage: Stage,
    pub geometry: Geometry,
    pub output_len: usize,
}

impl Step {
    /// The stages of a network on images of `[channels, rows, columns]`.
    pub fn plan(architecture: &Architecture, image: [usize; 3]) -> Result<Vec<Self>> {
        architecture.check()?;
        within_limit("one image", &image)?;
        let [channels, rows, columns] = image;
        let crop = architecture.crop;
        if crop >= rows.min(columns).div_ceil(2) {
            return Err(Error::shape(
                "one image",
                format!("room for a crop of {crop} pixels a side"),
                &image,
            ));
        }
        let mut input = [channels, rows - 2 * crop, columns - 2 * crop];
        let mut step = |stage: Stage| {
            let (geometry, channels) = match stage {
                Stage::Layer(layer, _) => (layer.on(input)?.geometry, layer.neurons),
                Stage::AveragePooling(window) | Stage::MaxPooling(window) => (window.on(input)?, input[0]),
                Stage::OnOff => (Window::square(1, 1).on(input)?, 2 * input[0]),
            };
            let [rows, columns] = geometry.output_size();
            input = [channels, rows, columns];
            Ok(Self { stage, geometry, output_len: within_limit("one image's output", &input)? })
        };
        let stages = architecture.stages.iter().enumerate();
        stages.map(|(number, &stage)| step(stage).map_err(|error: Error| error.in_layer(number))).collect()
    }
}

/// Where a batch comes from, and what its random numbers depend on.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    /// The whole data set.
    pub images: Ptr<f32>,
    pub order: Order,
    /// The same order on the host, if the data set is too large for the GPU and has stayed there.
    pub host_order: Option<Order>,
    pub count: usize,
    pub seed: u64,
    pub epoch: u32,
    /// Without one, images are cropped at the centre.
    pub variation: Option<Variation>,
    /// Spikes to use instead of drawn ones, by stage.
    pub given: &'a [Option<Spikes<'a>>],
}

impl Source<'_> {
    /// Crops and varies the batch's images into `output`.
    ///
    /// # Safety
    /// The images and their order are on `backend`, and are `geometry`'s input with `crop` on each side.
    unsafe fn frame(
        &self,
        backend: &Backend,
        geometry: &Geometry,
        crop: usize,
        [output, greys]: [&mut Array<f32>; 2],
    ) -> Result<()> {
        let len = self.count * geometry.input_len();
        let frame = Frame {
            images: self.images,
            order: self.order,
            output: output.reserve(backend, len)?,
            channels: geometry.channels,
            rows: geometry.rows.input,
            columns: geometry.columns.input,
            margin: crop as u32,
        };
        let Some(variation) = self.variation else {
            // SAFETY: the caller's promise, and the output has just been reserved.
            return unsafe { backend.map(Crop(frame), len, 4) };
        };
        let (lines, columns) = (self.count * frame.rows.get() as usize, frame.columns.get() as usize);
        let augment = Augment { frame, variation, greys: greys.reserve(backend, lines)? };
        // SAFETY: likewise.
        unsafe {
            backend.map(augment, lines, 16 * columns)?;
            backend.map(Jitter(augment), lines * columns, 64)
        }
    }
}

pub(crate) struct Pass {
    pub engine: Engine,
    pub architecture: Architecture,
    pub weights: Vec<Array<f32>>,
    /// For the size of the images at hand.
    pub steps: Vec<Step>,
    /// Each stage's input, and then the scores.
    pub activations: Vec<Array<f32>>,
    greys: Array<f32>,
    /// The first activation and `greys`, for a data set that has stayed on the host.
    on_host: [Array<f32>; 2],
}

impl Pass {
    pub fn new(device: &Device, network: &Network) -> Result<Self> {
        let engine = Engine::new(device)?;
        let upload = |weights: &Vec<f32>| {
            let mut array = Array::default();
            array.write(&engine.backend, weights).map(|_| array)
        };
        Ok(Self {
            weights: network.weights.iter().map(upload).collect::<Result<_>>()?,
            activations: (0..=network.weights.len()).map(|_| Array::default()).collect(),
            architecture: network.architecture.clone(),
            engine,
            steps: Vec::new(),
            greys: Array::default(),
            on_host: Default::default(),
        })
    }

    /// The network with the weights that the device has now.
    pub fn network(&self) -> Result<Network> {
        let read = |(stage, weights): (&Stage, &Array<f32>)| match stage {
            Stage::Layer(layer, _) => {
                weights.read(&self.engine.backend, layer.weights_shape().iter().product())
            }
            _ => Ok(Vec::new()),
        };
        let weights = self.architecture.stages.iter().zip(&self.weights).map(read).collect::<Result<_>>()?;
        Ok(Network { architecture: self.architecture.clone(), weights })
    }

    pub fn classes(&self) -> usize {
        self.steps.last().map_or(0, |step| step.output_len)
    }

    /// The most elements that one image has in any activation.
    pub fn longest(&self) -> usize {
        self.steps.iter().map(|step| step.output_len.max(step.geometry.input_len())).max().unwrap_or(1)
    }

    /// How many images to take at a time: as many as fit in memory and in a fraction of a second.
    pub fn images_at_once(&self) -> usize {
        let backend = &self.engine.backend;
        let budget = match backend {
            Backend::Cpu => 1.2e10,
            Backend::Gpu(stream) => 2e9 * f64::from(stream.gpu().limits().multiprocessors),
        };
        let in_time = budget / self.steps.iter().map(Step::work).sum::<f64>();
        backend.images_at_once(self.longest(), 1 << 23).min(in_time as usize).max(1)
    }

    /// Queues the batch's scores, which will be in the last activation.
    ///
    /// # Safety
    /// The source's images are where it says and have the size that `steps` is for, and the batch
    /// has at most 2^30 elements in any activation.
    pub unsafe fn forward(&mut self, source: &Source) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.frame(source) }?;
        for (number, step) in self.steps.clone().into_iter().enumerate() {
            let Step { stage, geometry, output_len } = step;
            let (backend, input, len) =
                (&self.engine.backend, self.activations[number].ptr(), source.count * output_len);
            let output = self.activations[number + 1].reserve(backend, len)?;
            let maximum = matches!(stage, Stage::MaxPooling(_)).into();
            let per_image = Divisor::new(geometry.input_len() as u32);
            // SAFETY: the input is the last stage's output, and the output has just been reserved.
            unsafe {
                match stage {
                    Stage::Layer(layer, _) => self.layer(number, &Placed { layer, geometry }, source, output),
                    Stage::OnOff => backend.map(OnOff { input, output, per_image }, len / 2, 2),
                    _ => backend.map(
                        Pool { input, output, geometry, maximum },
                        len,
                        4 * geometry.taps.get() as usize,
                    ),
                }
            }
            .map_err(|error| if error.is_bad_input() { error.in_layer(number) } else { error })?;
        }
        Ok(())
    }

    /// Queues the first activation. Safety is as for [`Self::forward`].
    pub unsafe fn frame(&mut self, source: &Source) -> Result<()> {
        let (backend, geometry, crop) =
            (&self.engine.backend, self.steps[0].geometry, self.architecture.crop);
        let Some(order) = source.host_order else {
            // SAFETY: the caller's promise.
            return unsafe {
                source.frame(backend, &geometry, crop, [&mut self.activations[0], &mut self.greys])
            };
        };
        // SAFETY: the caller's promise, and this order is on the host too.
        unsafe {
            Source { order, ..*source }.frame(&Backend::Cpu, &geometry, crop, self.on_host.each_mut())
        }?;
        let frames = self.on_host[0].read(&Backend::Cpu, source.count * geometry.input_len())?;
        self.activations[0].write(backend, &frames).map(drop)
    }

    /// Safety is as for [`Self::forward`], and `h` has room for the batch.
    unsafe fn layer(
        &mut self,
        number: usize,
        placed: &Placed,
        source: &Source,
        h: PtrMut<f32>,
    ) -> Result<()> {
        let (input, weights) = (self.activations[number].ptr(), self.weights[number].ptr());
        let (Some(Some(given)), Dynamics::Spiking(spiking)) =
            (source.given.get(number), placed.layer.dynamics)
        else {
            let batch = Batch { input, images: source.count, order: source.order };
            let key = Purpose::Spikes.key(source.seed, source.epoch, number as u32);
            // SAFETY: the caller's promise.
            return unsafe { self.engine.queue_forward(placed, batch, weights, key, h) };
        };
        let [rows, columns] = placed.geometry.output_size();
        let shape = [source.count, spiking.spikes, rows, columns];
        if given.shape()? != shape {
            return Err(Error::shape("spikes", format!("{shape:?}"), &given.shape()?));
        }
        let (bytes, spike_bytes) = given.bytes();
        let update = RawUpdate { spike_bytes, ..placed.update(&spiking, source.count, weights, h) };
        let (stretch, h_shape) =
            (self.engine.portion(&update).slots, [source.count, update.neurons, rows, columns]);
        // SAFETY: the caller's promise, and the shape of the spikes has been checked.
        unsafe { self.engine.run_trains(update, &bytes, stretch, h_shape) }
    }
}
