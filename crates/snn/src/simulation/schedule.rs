//! The inputs' spikes for the steps ahead, worked out while the device is busy.

use std::collections::VecDeque;

use quadriga_snn_kernels::layout::{Clock, Spike};

use crate::engine::Batch;
use crate::network::{Images, Input};
use crate::plan::Plan;
use crate::plan::pace::BUDGET;

/// No more steps are encoded ahead once this many spikes wait.
const MOST_WAITING: usize = 1 << 24;

/// The state of one input's rate code.
#[derive(Default)]
struct Encoder {
    charges: Vec<f32>,
    /// The steps since the input's start that the charges have seen.
    done: u64,
}

impl Encoder {
    /// Appends the spikes of `step`, counted from the input's start. The charges follow from the
    /// images alone, so any step can be asked for.
    fn encode(&mut self, images: &Images, size: usize, step: u64, first: u32, spikes: &mut Vec<u32>) {
        let period = u64::from(images.steps_per_image);
        if size == 0 || step / period >= (images.pixels.len() / size) as u64 {
            return;
        }
        if step < self.done || self.charges.is_empty() {
            *self = Self { charges: vec![0.0; size], done: 0 };
        }
        let mut fired = [false; 64];
        for now in (self.done..=step).filter(|now| now % period < images.active_steps.into()) {
            let pixels = images.pixels[(now / period) as usize * size..][..size].chunks(fired.len());
            for ((charges, pixels), first) in
                self.charges.chunks_mut(fired.len()).zip(pixels).zip((first..).step_by(64))
            {
                for ((charge, pixel), fired) in charges.iter_mut().zip(pixels).zip(&mut fired) {
                    let sum = *charge + pixel / images.full_scale;
                    *fired = sum >= 1.0;
                    *charge = sum - if *fired { 1.0 } else { 0.0 };
                }
                if now == step {
                    // Without a branch, which could not be predicted.
                    let (mut found, mut count) = ([0; 64], 0);
                    for (source, &fired) in (first..).zip(&fired[..charges.len()]) {
                        found[count % 64] = source;
                        count += usize::from(fired);
                    }
                    spikes.extend(&found[..count]);
                }
            }
        }
        self.done = step + 1;
    }
}

/// The source numbers that spike in each step from `from` on.
#[derive(Default)]
pub struct Schedule {
    encoders: Vec<Encoder>,
    from: u64,
    /// Each with the work of delivering it.
    steps: VecDeque<(Vec<u32>, f64)>,
    waiting: usize,
}

impl Schedule {
    /// Forgets what is known of one input, which has changed.
    pub fn forget(&mut self, input: usize) {
        self.encoders.get_mut(input).map(std::mem::take);
        (self.steps, self.waiting) = (VecDeque::new(), 0);
    }

    /// Drops the steps before `from`, and encodes those before `to`, as far as there is room.
    pub fn prepare(&mut self, inputs: &[Input], plan: &Plan, from: u64, to: u64) {
        if inputs.is_empty() {
            return;
        }
        let past = (from - self.from).min(self.steps.len() as u64) as usize;
        self.waiting -= self.steps.drain(..past).map(|step| step.0.len()).sum::<usize>();
        self.from = from;
        self.encoders.resize_with(inputs.len(), Encoder::default);
        let firsts: Vec<_> = inputs.iter().map(|input| plan.sources.of(&input.name).start).collect();
        let mut spikes = Vec::new();
        for step in from + self.steps.len() as u64..to {
            if self.waiting > MOST_WAITING {
                break;
            }
            let mut work = 0.0;
            for (i, (input, encoder)) in inputs.iter().zip(&mut self.encoders).enumerate() {
                let (first, before) = (firsts[i], spikes.len());
                let Some(step) = step.checked_sub(input.start) else { continue };
                spikes
                    .extend(input.spikes.get(step as usize).into_iter().flatten().map(|index| first + index));
                if let Some(images) = &input.images {
                    encoder.encode(images, input.size as usize, step, first, &mut spikes);
                }
                work += (spikes.len() - before) as f64 * plan.pace.inputs[i];
            }
            self.waiting += spikes.len();
            self.steps.push_back((spikes.clone(), work));
            spikes.clear();
        }
    }

    /// The spikes of the first prepared step.
    pub fn first(&self) -> &[u32] {
        self.steps.front().map_or(&[], |step| &step.0)
    }

    /// A batch of up to `steps` prepared steps, with `extra` spikes in the first.
    pub fn batch(&self, plan: &Plan, steps: u32, extra: &[u32], start: u64) -> Batch {
        let mut inputs: Vec<_> = extra.iter().map(|&source| Spike::new(source, 0)).collect();
        let mut input_starts = vec![0];
        let mut spent = 0.0;
        for (done, (sources, work)) in (0..steps).zip(&self.steps) {
            spent += work;
            if spent > BUDGET && done > 0 {
                break;
            }
            inputs.extend(sources.iter().map(|&source| Spike::new(source, done)));
            input_starts.push(inputs.len() as u32);
        }
        let steps = if self.steps.is_empty() { steps } else { input_starts.len() as u32 - 1 };
        if inputs.is_empty() {
            input_starts.clear();
        }
        let (clock, spike_limit) = (Clock::new(&plan.layout, start), plan.pace.most_spikes(steps));
        Batch { clock, steps, spike_limit, input_starts, inputs }
    }
}
