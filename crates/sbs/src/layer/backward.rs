//! A layer's backward pass. It uses only the final `h`, so it is the same with and without spikes.

use quadriga_sbs_kernels::divisor::Divisor;
use quadriga_sbs_kernels::gemm::Factor;
use quadriga_sbs_kernels::map::gradient::{AddParts, Fold, Gather, OneHot, Residual};
use quadriga_sbs_kernels::map::layout::Patches;
use quadriga_sbs_kernels::map::nnmf::Shares;
use quadriga_sbs_kernels::memory::Fault;
use quadriga_sbs_kernels::sampler::Cells;
use simt::{Ptr, PtrMut};

use super::{Batch, Layer, Placed};
use crate::backend::{Array, pieces};
use crate::cpu::patches;
use crate::engine::Engine;
use crate::error::Result;
use crate::tensor::{Tensor, TensorMut};
use crate::window::Sizes;

/// How the weights' gradient is formed.
#[derive(Clone, Debug, Default)]
pub enum Rule<'a> {
    /// From the gradient of `h`.
    #[default]
    Backprop,
    /// From the error with which `h` reconstructs the input.
    Local,
    /// As [`Self::Local`], with each image's one-hot label, `[B]`, in place of the factor `h`.
    LocalWithLabels(Tensor<'a, u32>),
}

/// The inputs of a backward pass.
#[derive(Clone, Debug)]
pub struct Backward<'a> {
    /// The forward pass's input.
    pub input: Tensor<'a>,
    /// Its weights.
    pub weights: Tensor<'a>,
    /// Its result.
    pub h: Tensor<'a>,
    /// The gradient of the loss by `h`, already divided by any scale.
    pub grad_h: Tensor<'a>,
    /// How the weights' gradient is formed.
    pub rule: Rule<'a>,
}

#[derive(Default)]
pub(crate) struct MatrixScratch {
    pub gathered: Array<f32>,
    pub products: Array<f32>,
    means: Array<f32>,
    grad_patches: Array<f32>,
    parts: Array<f32>,
}

#[derive(Clone, Copy)]
pub(crate) enum RawRule {
    Backprop,
    /// With the data set's labels, or null.
    Local(Ptr<u32>),
}

/// A backward pass on raw arrays. `scale` and the results may be null.
#[derive(Clone, Copy)]
pub(crate) struct RawBackward {
    pub batch: Batch,
    pub weights: Ptr<f32>,
    pub h: Ptr<f32>,
    pub grad_h: Ptr<f32>,
    pub scale: Ptr<f32>,
    pub rule: RawRule,
    pub grad_input: PtrMut<f32>,
    /// The gradient is added to what this holds.
    pub grad_weights: PtrMut<f32>,
}

impl Engine {
    /// Writes whichever gradients are asked for; they have the shapes of the input and the weights.
    /// That of the weights is the sum over all populations of the batch.
    pub fn backward(
        &mut self,
        layer: &Layer,
        pass: &Backward,
        grad_input: Option<TensorMut>,
        grad_weights: Option<TensorMut>,
    ) -> Result<()> {
        let shape @ [images, channels, rows, columns] = pass.input.axes("input", ["B", "C", "X", "Y"])?;
        let placed = layer.on([channels, rows, columns])?;
        let (h_shape, weights_shape) = (layer.output_shape(shape)?, layer.weights_shape());
        let labels = if let Rule::LocalWithLabels(labels) = &pass.rule { Some(labels) } else { None };
        pass.weights.require("weights", &weights_shape)?;
        pass.h.require("h", &h_shape)?;
        pass.grad_h.require("grad_h", &h_shape)?;
        labels.map(|labels| labels.require("labels", &[images])).transpose()?;
        grad_input.as_ref().map(|tensor| tensor.require("grad_input", &shape)).transpose()?;
        grad_weights.as_ref().map(|tensor| tensor.require("grad_weights", &weights_shape)).transpose()?;

        let backend = &self.backend;
        let (input, weights) =
            (backend.input("input", &pass.input)?, backend.input("weights", &pass.weights)?);
        let (h, grad_h) = (backend.input("h", &pass.h)?, backend.input("grad_h", &pass.grad_h)?);
        let labels = backend.input("labels", labels)?;
        let grad_input = backend.output("grad_input", grad_input, false)?;
        let grad_weights = backend.output("grad_weights", grad_weights, false)?;
        let raw = RawBackward {
            batch: Batch::in_order(input.ptr, images, 0)?,
            weights: weights.ptr,
            h: h.ptr,
            grad_h: grad_h.ptr,
            scale: Ptr::NULL,
            rule: if let Rule::Backprop = pass.rule { RawRule::Backprop } else { RawRule::Local(labels.ptr) },
            grad_input: grad_input.ptr,
            grad_weights: grad_weights.ptr,
        };
        self.run(&[(Fault::Input, &shape), (Fault::Weights, &weights_shape)], |engine| {
            // SAFETY: the shapes have been checked, and the tensors outlive `run`.
            unsafe {
                engine.check(Fault::Input, input.ptr, pass.input.len())?;
                engine.check(Fault::Weights, weights.ptr, pass.weights.len())?;
                if !raw.grad_weights.is_null() {
                    engine.backend.fill(raw.grad_weights.cast(), pass.weights.len(), 0)?;
                }
                engine.queue_backward(&placed, raw)?;
            }
            Ok(())
        })?;
        grad_input.deliver(&self.backend)?;
        grad_weights.deliver(&self.backend)
    }

    /// How many images to take through the matrix products at a time.
    pub(super) fn multiplied_at_once(&self, placed: &Placed) -> usize {
        self.backend.images_at_once(4 * placed.longest(), 1 << 22)
    }

    /// # Safety
    /// The input is on this device, and the batch is within [`Self::multiplied_at_once`].
    pub(super) unsafe fn queue_shares(&mut self, placed: &Placed, batch: Batch) -> Result<Shares> {
        let geometry = placed.geometry;
        Ok(Shares {
            patches: Patches { input: batch.input, geometry },
            // SAFETY: the caller's promise.
            totals: unsafe { self.queue_totals(Cells::new(geometry), batch, [PtrMut::NULL; 2]) }?,
            populations: Divisor::new((batch.images * geometry.positions()) as u32),
        })
    }

    /// # Safety
    /// The arrays are on this device and have the layer's sizes.
    pub(crate) unsafe fn queue_backward(&mut self, placed: &Placed, raw: RawBackward) -> Result<()> {
        for (first, images) in pieces(raw.batch.images, self.multiplied_at_once(placed)) {
            let skipped = if raw.grad_input.is_null() { 0 } else { first * placed.geometry.input_len() };
            let piece = RawBackward {
                batch: raw.batch.piece(&placed.geometry, first, images),
                h: raw.h.add(first * placed.output_len()),
                grad_h: raw.grad_h.add(first * placed.output_len()),
                grad_input: raw.grad_input.add(skipped),
                ..raw
            };
            // SAFETY: the piece is within the arrays.
            unsafe { self.queue_backward_piece(placed, piece) }?;
        }
        Ok(())
    }

    /// Safety is as for [`Self::queue_backward`] and [`Self::queue_shares`].
    unsafe fn queue_backward_piece(&mut self, placed: &Placed, raw: RawBackward) -> Result<()> {
        // SAFETY: the caller's promise.
        let (shares, status) = (unsafe { self.queue_shares(placed, raw.batch) }?, self.status());
        let (backend, scratch, geometry) = (&self.backend, &mut self.matrices, placed.geometry);
        let ([inputs, neurons], populations) =
            (placed.layer.weights_shape(), raw.batch.images * geometry.positions());
        let (s, n, hidden, positions) =
            (inputs as u32, populations as u32, neurons as u32, geometry.positions);
        let gathered = scratch.gathered.reserve(backend, 2 * neurons * populations)?;
        let products = scratch.products.reserve(backend, 2 * inputs * populations)?;
        let means = scratch.means.reserve(backend, populations)?;
        let grad_patches = match raw.grad_input.is_null() {
            true => PtrMut::NULL,
            false => scratch.grad_patches.reserve(backend, inputs * populations)?,
        };

        let RawBackward { h, grad_h, scale, grad_input, .. } = raw;
        let gather = Gather { h, grad_h, scale, gathered, means, positions, populations: n, neurons: hidden };
        let weights = Factor { values: raw.weights, len: s, outer_stride: hidden, inner_stride: 1 };
        let columns =
            Factor { values: gathered.as_const(), len: 2 * n, outer_stride: 1, inner_stride: 2 * n };
        let local = matches!(raw.rule, RawRule::Local(_));
        let residual =
            Residual { shares, products, means: means.as_const(), grad_patches, local: local.into() };
        let fold = Fold { grad_patches: grad_patches.as_const(), grad_input, geometry, populations: n };
        // SAFETY: the caller's promise, and the scratch arrays have just been reserved.
        unsafe {
            backend.map(gather, populations, 4 * neurons)?;
            backend.multiply([weights, columns], hidden, hidden, products)?;
            backend.map_or(residual, inputs * populations, patches::residual)?;
            if !grad_input.is_null() {
                backend.map_or(fold, raw.batch.images * geometry.input_len(), patches::fold)?;
            }
        }
        if raw.grad_weights.is_null() {
            return Ok(());
        }

        let inner = if local { n } else { 2 * n };
        let stretch = backend.stretch(s, hidden, inner);
        let count = inner.div_ceil(stretch);
        let parts = scratch.parts.reserve(backend, count as usize * inputs * neurons)?;
        let rows = |values: PtrMut<f32>, len| Factor {
            values: values.as_const(),
            len,
            outer_stride: 2 * n,
            inner_stride: 1,
        };
        let add = AddParts { parts: parts.as_const(), total: raw.grad_weights, count, len: s * hidden };
        // SAFETY: likewise.
        unsafe {
            if let RawRule::Local(labels) = raw.rule
                && !labels.is_null()
            {
                let (order, count) = (raw.batch.order, shares.populations);
                let one_hot = OneHot {
                    labels,
                    order,
                    gathered,
                    status,
                    positions,
                    populations: count,
                    neurons: hidden,
                };
                backend.map(one_hot, neurons * populations, 2)?;
            }
            backend.multiply([rows(products, s), rows(gathered, hidden)], inner, stretch, parts)?;
            backend.map(add, inputs * neurons, count as usize)
        }
    }
}
