//! The forward pass of the spike-free layer: two matrix products a round.

use quadriga_sbs_kernels::gemm::Factor;
use quadriga_sbs_kernels::map::nnmf::{Ratio, Renew};
use simt::{Ptr, PtrMut};

use super::{Batch, Placed};
use crate::cpu::patches;
use crate::engine::Engine;
use crate::error::Result;
use crate::window::Sizes;

impl Engine {
    /// # Safety
    /// The arrays are on this device and have the layer's sizes, and the batch is within
    /// [`Self::multiplied_at_once`].
    pub(super) unsafe fn queue_nnmf(
        &mut self,
        placed: &Placed,
        batch: Batch,
        weights: Ptr<f32>,
        rounds: usize,
        epsilon: f32,
        output: PtrMut<f32>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        let shares = unsafe { self.queue_shares(placed, batch) }?;
        let (backend, scratch) = (&self.backend, &mut self.matrices);
        let ([inputs, neurons], populations) =
            (placed.layer.weights_shape(), batch.images * placed.geometry.positions());
        let h = scratch.gathered.reserve(backend, 2 * neurons * populations)?;
        let support = h.add(neurons * populations);
        let ratios = scratch.products.reserve(backend, inputs * populations)?;

        let (s, n, hidden) = (inputs as u32, populations as u32, neurons as u32);
        let columns = |values: PtrMut<f32>| Factor {
            values: values.as_const(),
            len: n,
            outer_stride: 1,
            inner_stride: n,
        };
        let down = Factor { values: weights, len: s, outer_stride: hidden, inner_stride: 1 };
        let up = Factor { values: weights, len: hidden, outer_stride: 1, inner_stride: hidden };
        let (keep, gain) = if epsilon > 0.0 { (1.0, epsilon) } else { (0.0, 1.0) };
        let (positions, support_in) = (placed.geometry.positions, support.as_const());
        let renew =
            Renew { h, support: support_in, output, positions, populations: n, neurons: hidden, keep, gain };
        // SAFETY: the caller's promise, and the scratch arrays have just been reserved.
        unsafe {
            // The output is filled too, in case there are no rounds.
            for start in [h, output] {
                backend.fill(start.cast(), neurons * populations, (1.0 / neurons as f32).to_bits())?;
            }
            for round in 1..=rounds {
                backend.multiply([down, columns(h)], hidden, hidden, ratios)?;
                backend.map_or(Ratio { shares, values: ratios }, inputs * populations, patches::ratio)?;
                backend.multiply([up, columns(ratios)], s, s, support)?;
                let output = if round == rounds { output } else { PtrMut::NULL };
                backend.map(Renew { output, ..renew }, populations, 4 * neurons)?;
            }
        }
        Ok(())
    }
}
