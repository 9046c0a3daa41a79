//! Inference.

use quadriga_common::Progress;
use quadriga_device::Device;
use quadriga_sbs_kernels::map::optimiser::best_class;
use quadriga_sbs_kernels::memory::Fault;
use quadriga_sbs_kernels::sampler::Order;
use simt::Ptr;

use super::{Network, Pass, Source, Step};
use crate::backend::{host_pointer, pieces};
use crate::dataset::{check_labels, greatest_value};
use crate::engine::Engine;
use crate::error::{Result, in_range, zeros};
use crate::tensor::{Place, Tensor};

/// A network on a device, ready for images of any size that it fits.
pub struct Classifier {
    pass: Pass,
}

/// How to classify.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Inference {
    /// Fixes the spikes.
    pub seed: u64,
    /// The index in its data set of the first image, so that a part gives the results of the whole.
    pub first_image: u32,
    /// Spikes for every layer, instead of its own number.
    pub spikes: Option<usize>,
}

/// The last stage's values for some images.
#[derive(Clone, Debug, PartialEq)]
pub struct Predictions {
    /// Scores to an image.
    pub classes: usize,
    /// `[images, classes]`.
    pub scores: Vec<f32>,
}

impl Predictions {
    /// Each image's class with the highest score.
    pub fn labels(&self) -> Vec<u32> {
        let best = |scores: &[f32]| best_class(self.classes as u32, |class| scores[class as usize]);
        self.scores.chunks_exact(self.classes).map(best).collect()
    }

    /// Pairs of the true and the predicted class.
    fn against(&self, labels: &[u32]) -> Result<impl Iterator<Item = (u32, u32)>> {
        check_labels(labels, self.scores.len() / self.classes, self.classes)?;
        Ok(labels.iter().copied().zip(self.labels()))
    }

    /// The fraction of images whose class is the one in `labels`.
    pub fn accuracy(&self, labels: &[u32]) -> Result<f64> {
        Ok(self.against(labels)?.filter(|(truth, guess)| truth == guess).count() as f64 / labels.len() as f64)
    }

    /// `[classes, classes]`: how many images of each row's class got each column's.
    pub fn confusion(&self, labels: &[u32]) -> Result<Vec<u64>> {
        in_range("the number of classes in a confusion matrix", self.classes, 1..=4096)?;
        let mut counts = vec![0; self.classes * self.classes];
        self.against(labels)?
            .for_each(|(truth, guess)| counts[truth as usize * self.classes + guess as usize] += 1);
        Ok(counts)
    }
}

impl Classifier {
    /// Copies the weights to `device`.
    pub fn new(device: &Device, network: &Network) -> Result<Self> {
        Pass::new(device, network).map(|pass| Self { pass })
    }

    /// Scores `images`, which are `[N, channels, rows, columns]` with values from 0 to 1.
    pub fn classify(
        &mut self,
        images: &Tensor,
        inference: Inference,
        progress: Progress,
    ) -> Result<Predictions> {
        let shape @ [count, channels, rows, columns] = images.axes("images", ["N", "C", "X", "Y"])?;
        in_range("the number of images", count, 0..=(u32::MAX - inference.first_image) as usize)?;
        let architecture = self.pass.architecture.with_spikes(inference.spikes);
        self.pass.steps = Step::plan(&architecture, [channels, rows, columns])?;

        if let Place::Host(values) = images.data
            && !self.pass.engine.backend.has_room_for(size_of_val(values))?
        {
            greatest_value("input", values, &shape)?;
            let images = host_pointer(values.as_ptr()).as_const();
            // SAFETY: the shape has been checked.
            return unsafe { self.pass.classify(images, true, count, inference, progress) };
        }
        let input = self.pass.engine.backend.input("images", images)?;
        // SAFETY: likewise.
        let check = |engine: &mut Engine| unsafe { engine.check(Fault::Input, input.ptr, images.len()) };
        self.pass.engine.run(&[(Fault::Input, &shape)], check)?;
        // SAFETY: likewise.
        unsafe { self.pass.classify(input.ptr, false, count, inference, progress) }
    }
}

impl Pass {
    /// # Safety
    /// There are `count` images of the size that `steps` is for, `on_host` or else on this device.
    pub(crate) unsafe fn classify(
        &mut self,
        images: Ptr<f32>,
        on_host: bool,
        count: usize,
        Inference { seed, first_image, .. }: Inference,
        progress: Progress,
    ) -> Result<Predictions> {
        let (geometry, margins) = (self.steps[0].geometry, 2 * self.architecture.crop as u32);
        let image_len = geometry.channels.get()
            * (geometry.rows.input.get() + margins)
            * (geometry.columns.input.get() + margins);
        // Images are found by their index in the data set, of which these may be a later part.
        let images = images.add((first_image as usize * image_len as usize).wrapping_neg());
        let classes = self.classes();
        let mut scores = zeros(count * classes)?;
        let queued = pieces(count, self.images_at_once()).try_for_each(|(first, len)| {
            progress.report("images", first as u64, count as u64)?;
            let order = Order { shuffled: Ptr::NULL, first: first_image + first as u32 };
            let host_order = on_host.then_some(order);
            let source =
                Source { images, order, host_order, count: len, seed, epoch: 0, variation: None, given: &[] };
            // SAFETY: the caller's promise, and the batch is within `images_at_once`.
            unsafe { self.forward(&source) }?;
            let piece = self.activations[self.steps.len()].read(&self.engine.backend, len * classes)?;
            scores[first * classes..][..piece.len()].copy_from_slice(&piece);
            Ok(())
        });
        // Even after an error, nothing is left running on the caller's images.
        queued.and(self.engine.finish(&[])).map(|()| Predictions { classes, scores })
    }
}
