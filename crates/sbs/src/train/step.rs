//! A batch's gradients, and the update that follows from them.

use quadriga_sbs_kernels::divisor::Divisor;
use quadriga_sbs_kernels::map::optimiser::{
    self, Adam, COLUMN_PARTS, ColumnSums, Greatest, MEAN_RATE, Normalise, SQUARE_RATE,
};
use quadriga_sbs_kernels::map::pooling::{OnOffGradient, Unpool};
use simt::{Ptr, PtrMut};

use super::{Loss, Trainer};
use crate::cpu::{self, patches};
use crate::error::{Result, in_range};
use crate::layer::{Batch, Placed, RawBackward, RawRule};
use crate::network::{Learning, Source, Stage, Step};
use crate::window::Sizes;

impl Trainer {
    /// Adds the gradients of some whole batches of the training set, or of one short batch.
    pub(super) fn accumulate(&mut self, source: &Source) -> Result<()> {
        // SAFETY: the steps are for these images, and `new` and `together` limit the batch.
        unsafe { self.pass.forward(source) }?;
        for gradient in &mut self.gradients {
            gradient.reserve(&self.pass.engine.backend, source.count * self.pass.longest())?;
        }
        self.queue_loss(source)?;
        let lowest = self.pass.steps.iter().position(|step| step.stage.learns()).unwrap_or(0);
        for number in (lowest..self.pass.steps.len()).rev() {
            let grad_input = if number == lowest { PtrMut::NULL } else { self.gradients[1].ptr_mut() };
            self.queue_stage(number, source, grad_input)?;
            self.gradients.reverse();
        }
        self.pending += source.count;
        self.course.batches += source.count.div_ceil(self.settings.batch_size) as u64;
        Ok(())
    }

    fn queue_loss(&mut self, source: &Source) -> Result<()> {
        let (squared, divergence, entropy) = match self.settings.loss {
            Loss::Mixed { squared, divergence } => {
                (squared / (squared + divergence), divergence / (squared + divergence), 0.0)
            }
            Loss::CrossEntropy => (0.0, 0.0, 1.0 / source.count.min(self.settings.batch_size) as f32),
        };
        let loss = optimiser::Loss {
            h: self.pass.activations[self.pass.steps.len()].ptr(),
            labels: self.labels.ptr(),
            order: source.order,
            grad_h: self.gradients[0].ptr_mut(),
            outcomes: self.outcomes.ptr_mut().add(source.order.first as usize),
            classes: self.pass.classes() as u32,
            squared,
            divergence,
            entropy,
        };
        // SAFETY: the batch has just gone forward, and lies within the training set.
        unsafe { self.pass.engine.backend.map(loss, source.count, 32 * self.pass.classes()) }
    }

    /// From the gradient of a stage's output, which is in `gradients[0]`.
    fn queue_stage(&mut self, number: usize, source: &Source, grad_input: PtrMut<f32>) -> Result<()> {
        let Step { stage, geometry, output_len } = self.pass.steps[number];
        let (input, grad_output) = (self.pass.activations[number].ptr(), self.gradients[0].ptr());
        let Stage::Layer(layer, learning) = stage else {
            let (backend, len) = (&self.pass.engine.backend, source.count * geometry.input_len());
            let per_image = Divisor::new(geometry.input_len() as u32);
            let maximum = matches!(stage, Stage::MaxPooling(_)).into();
            let unpool = Unpool { input, grad_output, grad_input, geometry, maximum };
            // SAFETY: the arrays hold this batch, and a stage without weights is never the lowest.
            return unsafe {
                match stage {
                    Stage::OnOff => {
                        backend.map(OnOffGradient { input, grad_output, grad_input, per_image }, len, 2)
                    }
                    _ => backend.map_or(unpool, len, patches::unpool),
                }
            };
        };
        if self.is_calibrating() {
            self.calibrate(number, source.count * output_len)?;
        }
        let is_last = number + 1 == self.pass.steps.len();
        let backward = RawBackward {
            batch: Batch { input, images: source.count, order: source.order },
            weights: self.pass.weights[number].ptr(),
            h: self.pass.activations[number + 1].ptr(),
            grad_h: grad_output,
            scale: self.learners[number].scale.ptr(),
            rule: match learning {
                Learning::Local => RawRule::Local(if is_last { self.labels.ptr() } else { Ptr::NULL }),
                _ => RawRule::Backprop,
            },
            grad_input,
            grad_weights: if stage.learns() {
                self.learners[number].gradient.ptr_mut()
            } else {
                PtrMut::NULL
            },
        };
        // SAFETY: the arrays hold this batch.
        unsafe { self.pass.engine.queue_backward(&Placed { layer, geometry }, backward) }
    }

    /// Raises a stage's scale to the greatest magnitude among the `len` gradients of its output.
    fn calibrate(&mut self, number: usize, len: usize) -> Result<()> {
        let (backend, stride) = (&self.pass.engine.backend, len.isqrt());
        let partials = self.partials.zero(backend, stride)?;
        let values = self.gradients[0].ptr();
        let first = Greatest { values, greatest: partials, len: len as u32, stride: stride as u32 };
        let greatest = self.learners[number].scale.ptr_mut();
        let second = Greatest { values: partials.as_const(), greatest, len: stride as u32, stride: 1 };
        // SAFETY: the arrays have these lengths.
        unsafe {
            backend.map(first, stride, stride)?;
            backend.map(second, 1, stride)
        }
    }

    /// Takes an Adam step with the gradients gathered so far, and normalises the weights.
    pub(super) fn update_weights(&mut self) -> Result<()> {
        self.course.updates += 1;
        let correction = |rate: f32| 1.0 - (1.0 - f64::from(rate)).powf(self.course.updates as f64);
        let backend = &self.pass.engine.backend;
        for ((step, weights), learner) in
            self.pass.steps.iter().zip(&mut self.pass.weights).zip(&mut self.learners)
        {
            let Stage::Layer(layer, Learning::Backprop | Learning::Local) = step.stage else { continue };
            let (weights, len) = (weights.ptr_mut(), layer.weights_shape().iter().product());
            let adam = Adam {
                weights,
                gradient: learner.gradient.ptr_mut(),
                moments: learner.moments.ptr_mut(),
                populations: (self.pending * step.geometry.positions()) as f32,
                rate: (self.course.rate.value / correction(MEAN_RATE)) as f32,
                square_correction: correction(SQUARE_RATE) as f32,
            };
            let (parts, neurons) = (COLUMN_PARTS as usize * layer.neurons, layer.neurons as u32);
            in_range("the number of neurons that learn", layer.neurons, 1..=1 << 24)?;
            let sums = self.partials.reserve(backend, parts)?;
            let column_sums = ColumnSums { weights: weights.as_const(), sums, neurons, len: len as u32 };
            // SAFETY: the arrays have the length of the weights, and `sums` has just been reserved.
            unsafe {
                backend.map(adam, len, 32)?;
                for floor in [self.settings.weight_threshold / layer.channels as f32, 0.0] {
                    backend.map(column_sums, parts, len / parts)?;
                    let normalise =
                        Normalise { weights, sums: sums.as_const(), neurons: Divisor::new(neurons), floor };
                    backend.map_or(normalise, len, cpu::normalise)?;
                }
            }
        }
        self.pending = 0;
        Ok(())
    }
}
