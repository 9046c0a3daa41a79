//! Training: the weights, the optimiser and, if they fit, the data stay on the device.

mod checkpoint;
mod settings;
mod step;

use std::ops::Range;

use quadriga_common::Progress;
use quadriga_device::Device;
use quadriga_sbs_kernels::map::image::Variation;
use quadriga_sbs_kernels::sampler::Order;
use serde::{Deserialize, Serialize};
use simt::Ptr;
use simt::rng::philox;

use settings::Rate;
pub use settings::{Augmentation, Loss, Plateau, Settings};

use crate::backend::{Array, Backend, host_pointer, pieces};
use crate::dataset::Dataset;
use crate::error::{Error, Result, in_range};
use crate::layer::Purpose;
use crate::network::{Inference, Learning, Network, Pass, Source, Stage, Step};
use crate::tensor::Spikes;
use crate::window::Sizes;

/// How one pass over the training set went.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Epoch {
    /// From 0.
    pub number: u32,
    /// The mean loss of an image.
    pub loss: f64,
    /// The fraction of the training images that were classed right as they came.
    pub train_accuracy: f64,
    /// That of the test images afterwards, if there are any.
    pub test_accuracy: Option<f64>,
    /// The learning rate at its start.
    pub learning_rate: f64,
}

/// What training has come to, apart from the arrays on the device.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Course {
    history: Vec<Epoch>,
    batches: u64,
    updates: u64,
    rate: Rate,
}

/// A stage's part in training.
#[derive(Default)]
struct Learner {
    gradient: Array<f32>,
    moments: Array<[f32; 2]>,
    /// One number: what the gradient of the stage's output is divided by.
    scale: Array<f32>,
}

/// Trains a network on one data set.
pub struct Trainer {
    pass: Pass,
    settings: Settings,
    course: Course,
    learners: Vec<Learner>,
    /// Whether an error has left an update half done.
    is_torn: bool,
    /// Images whose gradients await an update.
    pending: usize,

    count: usize,
    /// A checksum of the training set, so that a checkpoint knows it again.
    fingerprint: u32,
    /// Whether the training and test images are too many for the GPU, which then gets a batch at a time.
    on_host: bool,
    images: Array<f32>,
    /// The epoch's order, which `shuffled` has on the device.
    order: Vec<u32>,
    labels: Array<u32>,
    shuffled: Array<u32>,
    /// The loss and the hit of each image, in the epoch's order.
    outcomes: Array<[f32; 2]>,
    test: Option<(Array<f32>, Vec<u32>)>,

    /// The gradients of a stage's output and of its input.
    gradients: [Array<f32>; 2],
    partials: Array<f32>,
}

impl Trainer {
    /// Copies the network to `device`, and the data too unless they would take half of its free memory.
    pub fn new(
        device: &Device,
        network: &Network,
        train: &Dataset,
        test: Option<&Dataset>,
        settings: Settings,
    ) -> Result<Self> {
        settings.check()?;
        if !network.architecture().stages.iter().any(Stage::learns) {
            return Err(Error::setting("w_trainable and learning_active", "no layer of the network learns"));
        }
        if let Some(Stage::Layer(last, Learning::Local)) = network.architecture().stages.last() {
            let stage = network.weights().len() - 1;
            train.check_labels(last.neurons).map_err(|error| error.in_layer(stage))?;
        }
        let (mut pass, count) = (Pass::new(device, network)?, train.images.count());
        pass.steps = Step::plan(network.architecture(), train.images.image_shape())?;
        in_range("batch_size", settings.batch_size.min(count), 1..=(1 << 30) / pass.longest())?;
        for data in [train].into_iter().chain(test) {
            in_range("the number of images", data.images.count(), 1..=1 << 29)?;
            data.check_labels(pass.classes())?;
            if data.images.image_shape() != train.images.image_shape() {
                let expected = format!("{:?} to an image, as in training", train.images.image_shape());
                return Err(Error::shape("the test set", expected, &data.images.shape()));
            }
        }

        let backend = &pass.engine.backend;
        let bytes = [train].into_iter().chain(test).map(|data| size_of_val(data.images.values())).sum();
        let on_host = !backend.has_room_for(bytes)?;
        let upload = |data: &Dataset| {
            let mut images = Array::default();
            images.write(if on_host { &Backend::Cpu } else { backend }, data.images.values()).map(|_| images)
        };
        let learner = |weights: &Vec<f32>| {
            let mut learner = Learner::default();
            learner.gradient.zero(backend, weights.len())?;
            learner.moments.zero(backend, weights.len())?;
            learner.scale.zero(backend, 1).map(|_| learner)
        };
        let (mut labels, mut outcomes, mut checksum) =
            (Array::default(), Array::default(), flate2::Crc::new());
        labels.write(backend, &train.labels)?;
        outcomes.zero(backend, count)?;
        checksum.update(bytemuck::cast_slice(train.images.values()));
        checksum.update(bytemuck::cast_slice(&train.labels));
        Ok(Self {
            learners: network.weights().iter().map(learner).collect::<Result<_>>()?,
            on_host,
            images: upload(train)?,
            order: Vec::new(),
            test: test.map(|test| upload(test).map(|images| (images, test.labels.clone()))).transpose()?,
            course: Course {
                history: Vec::new(),
                batches: 0,
                updates: 0,
                rate: Rate::new(settings.learning_rate),
            },
            pass,
            settings,
            is_torn: false,
            pending: 0,
            count,
            fingerprint: checksum.sum(),
            labels,
            shuffled: Array::default(),
            outcomes,
            gradients: Default::default(),
            partials: Array::default(),
        })
    }

    /// The epochs so far.
    pub fn history(&self) -> &[Epoch] {
        &self.course.history
    }

    /// The network as it is now.
    pub fn network(&self) -> Result<Network> {
        self.pass.network()
    }

    /// What each stage divides the gradient of its output by; 0 where it does not.
    pub fn gradient_scales(&self) -> Result<Vec<f32>> {
        self.learners.iter().map(|learner| Ok(learner.scale.read(&self.pass.engine.backend, 1)?[0])).collect()
    }

    /// Takes the training set through once in a fresh order, then classifies the test set.
    ///
    /// Images too few for a last whole update sit this epoch out. After an error, or if `progress`
    /// cancels, go on from a checkpoint with [`Self::resume`].
    pub fn epoch(&mut self, progress: Progress) -> Result<Epoch> {
        self.check_whole()?;
        self.is_torn = true;
        let (settings, learning_rate) = (self.settings, self.course.rate.value);
        let number = self.course.history.len() as u32;
        let key = Purpose::Shuffle.key(settings.seed, number, 0);
        self.order = (0..self.count as u32).collect();
        self.order
            .sort_by_cached_key(|&index| bytemuck::cast::<_, [u64; 2]>(philox(key, [index, 0, 0, 0]))[0]);
        self.shuffled.write(&self.pass.engine.backend, &self.order)?;

        let per_update = (settings.batch_size * settings.batches_per_update).min(self.count);
        let (used, stage) = (self.count / per_update * per_update, format!("epoch {number}"));
        let (at_once, mut unreported) = (self.pass.images_at_once(), usize::MAX);
        for start in (0..used).step_by(per_update) {
            let (mut first, end) = (start, start + per_update);
            while first < end {
                if unreported >= at_once {
                    self.pass.engine.backend.synchronize()?;
                    progress.report(&stage, first as u64, used as u64)?;
                    unreported = 0;
                }
                let count = self.together(end - first, at_once);
                self.accumulate(&self.source(true, first..first + count, &[]))?;
                (first, unreported) = (first + count, unreported + count);
            }
            self.update_weights()?;
            if let Some(plateau) = settings.plateau.filter(|plateau| plateau.each_update || end == used) {
                let first = if plateau.each_update || plateau.last_update_only { start } else { 0 };
                let [loss, accuracy] = self.mean_outcome(first..end)?;
                self.course.rate.observe(&plateau, if plateau.on_errors { 1.0 - accuracy } else { loss });
            }
        }
        self.pass.engine.finish(&[])?;

        let [loss, train_accuracy] = self.mean_outcome(0..used)?;
        let mut epoch = Epoch { number, loss, train_accuracy, test_accuracy: None, learning_rate };
        if let Some((images, labels)) = &self.test {
            let inference = Inference { seed: settings.seed, ..Inference::default() };
            // SAFETY: the test images have the size of the training images, and a label each.
            let predictions =
                unsafe { self.pass.classify(images.ptr(), self.on_host, labels.len(), inference, progress) }?;
            epoch.test_accuracy = Some(predictions.accuracy(labels)?);
        }
        self.course.history.push(epoch);
        self.is_torn = false;
        Ok(epoch)
    }

    /// Trains on one batch, the training images in `range`, and updates the weights if that is due.
    /// Stages that have an entry in `spikes` use it instead of drawing. Gives the images' mean loss.
    pub fn batch(&mut self, range: Range<usize>, spikes: &[Option<Spikes>]) -> Result<f64> {
        self.check_whole()?;
        in_range("the batch's end", range.end, 1..=self.count)?;
        in_range("the batch's size", range.len(), 1..=self.settings.batch_size)?;
        self.is_torn = true;
        self.accumulate(&self.source(false, range.clone(), spikes))?;
        if self.pending >= self.settings.batch_size * self.settings.batches_per_update {
            self.update_weights()?;
        }
        self.pass.engine.finish(&[])?;
        self.is_torn = false;
        Ok(self.mean_outcome(range)?[0])
    }

    /// The training images in `range` as the coming epoch will crop and vary them, in row-major order.
    pub fn augmented(&mut self, range: Range<usize>) -> Result<Vec<f32>> {
        let per_image = self.pass.steps[0].geometry.input_len();
        in_range("the range's end", range.end, 1..=self.count)?;
        in_range("the range's length", range.len(), 1..=(1 << 30) / per_image)?;
        // SAFETY: the range is within the training set, and is short enough.
        unsafe { self.pass.frame(&self.source(false, range.clone(), &[])) }?;
        self.pass.activations[0].read(&self.pass.engine.backend, range.len() * per_image)
    }

    fn check_whole(&self) -> Result<()> {
        match self.is_torn {
            true => {
                Err(Error::setting("the trainer", "it stopped within an epoch; resume it from a checkpoint"))
            }
            false => Ok(()),
        }
    }

    /// How many of an update's `left` images run together. Batches differ only in the gradient
    /// scale, so once that is fixed they merge.
    fn together(&self, left: usize, at_once: usize) -> usize {
        let size = self.settings.batch_size;
        if self.is_calibrating() || left < size {
            return size.min(left);
        }
        pieces(left / size, (at_once / size).max(1)).next().map_or(size, |(_, batches)| batches * size)
    }

    fn is_calibrating(&self) -> bool {
        self.settings.scale_gradients && self.course.batches <= self.settings.batches_per_update as u64
    }

    fn source<'a>(&self, is_shuffled: bool, range: Range<usize>, given: &'a [Option<Spikes>]) -> Source<'a> {
        // Epoch 0 is inference's.
        let (seed, epoch) = (self.settings.seed, self.course.history.len() as u32 + 1);
        let variation = self.settings.augmentation.map(|augmentation| Variation {
            key: Purpose::Augmentation.key(seed, epoch, 0),
            flip: augmentation.flip,
            jitter: [
                augmentation.brightness,
                augmentation.contrast,
                augmentation.saturation,
                augmentation.hue,
            ],
        });
        let order = |shuffled| Order {
            shuffled: if is_shuffled { shuffled } else { Ptr::NULL },
            first: range.start as u32,
        };
        let host_order = self.on_host.then(|| order(host_pointer(self.order.as_ptr()).as_const()));
        Source {
            images: self.images.ptr(),
            order: order(self.shuffled.ptr()),
            host_order,
            count: range.len(),
            seed,
            epoch,
            variation,
            given,
        }
    }

    /// The mean loss and the accuracy of some places in the epoch's order.
    fn mean_outcome(&self, range: Range<usize>) -> Result<[f64; 2]> {
        let outcomes = self.outcomes.read_range(&self.pass.engine.backend, range)?;
        Ok([0, 1].map(|k| {
            outcomes.iter().map(|outcome| f64::from(outcome[k])).sum::<f64>() / outcomes.len() as f64
        }))
    }
}
