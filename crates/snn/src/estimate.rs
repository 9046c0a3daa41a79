//! Guessing how much time a GPU would save, for choosing a device.

use crate::network::Input;
use crate::plan::placement::{PLASTIC_COST, SYNAPSES_PER_UPDATE, THREAD_UPDATES};
use crate::{Network, Rule};

/// A lean neuron's update, or an impact, on one core.
const UPDATE_SECONDS: f64 = 1e-9;
/// Drawing a synapse and storing it, on one core.
const DRAW_SECONDS: f64 = 40e-9;
/// The least that a GPU takes for a window, and for each step in it.
const GPU_WINDOW_SECONDS: [f64; 2] = [2e-6, 0.25e-6];
/// The kernel with every feature takes twice as long, and over a second to compile. Later runs find
/// it cached, so only part of that counts.
const FULL_KERNEL_SECONDS: f64 = 0.4;

impl Input {
    /// About how many spikes it has in a step, over a run of `steps`.
    fn activity(&self, steps: u64) -> f64 {
        let steps = steps.max(1) as f64;
        let listed =
            self.spikes.iter().map(Vec::len).sum::<usize>() as f64 / steps.max(self.spikes.len() as f64);
        let coded = self.images.iter().map(|images| {
            let sample = &images.pixels[..images.pixels.len().min(1 << 16)];
            let mean = sample.iter().map(|&pixel| f64::from(pixel)).sum::<f64>() / sample.len().max(1) as f64;
            let duty = f64::from(images.active_steps) / f64::from(images.steps_per_image.max(1));
            let shown = images.pixels.len() as f64 / f64::from(self.size) * f64::from(images.steps_per_image);
            f64::from(self.size) * mean / f64::from(images.full_scale) * duty * (shown / steps).min(1.0)
        });
        listed + coded.sum::<f64>()
    }
}

impl Network {
    /// Roughly what building it and running `steps` take on the CPU beyond what they would on a
    /// GPU, in seconds of one core, as [`DeviceChoice::open_for`](crate::DeviceChoice::open_for) asks.
    /// It is 0 for a network so small that a GPU is the slower at any length.
    pub fn core_seconds(&self, steps: u64) -> f64 {
        let neurons = self.populations.iter().map(|population| {
            f64::from(population.size) * population.model_info().map_or(1.0, |model| model.cost())
        });
        let driven = self.drives.iter().filter_map(|drive| self.source_size(&drive.target)).map(f64::from);
        let (mut updates, mut drawn) = (neurons.sum::<f64>() + 2.0 * driven.sum::<f64>(), 0.0);
        let activities: std::collections::HashMap<_, _> = self
            .inputs
            .iter()
            .map(|input| (&input.name, input.activity(steps) / f64::from(input.size.max(1))))
            .collect();
        for projection in &self.projections {
            let count = self.expected_synapses(projection).unwrap_or(0.0);
            let cost = if projection.rule == Rule::Static { 1.0 } else { PLASTIC_COST };
            updates +=
                count * (cost / SYNAPSES_PER_UPDATE).max(*activities.get(&projection.pre).unwrap_or(&0.0));
            // The host makes the others for either device.
            drawn += if projection.is_generated() { count } else { 0.0 };
        }
        let busy = (updates * self.likely_window() / THREAD_UPDATES).clamp(1.0, cores());
        (self.gain(steps, UPDATE_SECONDS * updates / busy) + DRAW_SECONDS * drawn).max(0.0)
    }

    /// The core seconds that a GPU saves on `steps` which each take the CPU `seconds`; negative if it is the slower.
    pub(crate) fn gain(&self, steps: u64, seconds: f64) -> f64 {
        let is_full = !self.handlers.is_empty()
            || !self.record.state.is_empty()
            || self
                .populations
                .iter()
                .any(|population| population.model_info().is_ok_and(|model| !model.lean));
        let on_gpu = GPU_WINDOW_SECONDS[0] / self.likely_window() + GPU_WINDOW_SECONDS[1];
        let (on_gpu, start) = if is_full { (2.0 * on_gpu, FULL_KERNEL_SECONDS) } else { (on_gpu, 0.0) };
        (steps as f64 * (seconds - on_gpu) - start) * cores()
    }

    /// The window, as far as shared delays tell it.
    fn likely_window(&self) -> f64 {
        let shortest = self.projections.iter().map(|projection| match projection.params.get("delay") {
            Some(crate::Values::Shared(delay)) if matches!(projection.rule, Rule::Static | Rule::Trace) => {
                delay.to_f64()
            }
            _ => 1.0,
        });
        if self.handlers.is_empty() { shortest.fold(16.0, f64::min).max(1.0) } else { 1.0 }
    }
}

fn cores() -> f64 {
    rayon::current_num_threads() as f64
}
