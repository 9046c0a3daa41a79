//! The h-update with given spikes.

use quadriga_device::Device;
use quadriga_sbs::{Engine, Layer, Spikes, Update};
use rayon::prelude::*;
use simt::math::mul_hi;
use simt::rng::philox;

use super::{Resident, check_population, random};
use crate::Result;
use crate::bench::median_seconds;

/// Past this many spikes, images repeat. Each still has memory of its own.
const DISTINCT_SPIKES: usize = 1 << 23;

#[derive(Clone, Copy)]
pub struct Shape {
    pub images: usize,
    pub inputs: usize,
    pub neurons: usize,
    pub side: usize,
    pub slots: usize,
    pub eps_xy_and_forgetting: bool,
}

impl Shape {
    pub fn new(images: usize, inputs: usize, neurons: usize, side: usize) -> Self {
        Self { images, inputs, neurons, side, slots: 1600, eps_xy_and_forgetting: false }
    }

    pub fn updates(&self) -> f64 {
        (self.images * self.side * self.side * self.slots * self.neurons) as f64
    }

    /// The time of one call, with uniform i64 spikes and random weights already on the device.
    pub fn seconds(self, device: &Device) -> Result<f64> {
        let Self { images, inputs, neurons, side, slots, eps_xy_and_forgetting } = self;
        let (positions, forgetting) = (side * side, if eps_xy_and_forgetting { 0.05 } else { 0.0 });
        let weights = Layer::spiking(inputs, neurons, 1, slots).random_weights([0.0, 1.0], 1, 0)?;
        let eps_t: Vec<f32> = (1..=slots).map(|t| 1.0 / (t as f32).sqrt()).collect();
        let eps_xy: Vec<f32> = random(2, inputs * positions).iter().map(|value| 0.5 + value).collect();
        let distinct = (DISTINCT_SPIKES / (slots * positions)).clamp(1, images) * slots * positions;
        let spike = |i| i64::from(mul_hi(philox(3, [i as u32, 0, 0, 0])[0], inputs as u32));
        let spikes: Vec<i64> = (0..distinct).into_par_iter().map(spike).collect();

        let spikes = Resident::new(device, &spikes, &[images, slots, side, side])?;
        let on_device =
            [(&weights, &[inputs, neurons][..]), (&eps_t, &[slots]), (&eps_xy, &[inputs, side, side])];
        let [weights_there, eps_t_there, eps_xy_there] =
            on_device.map(|(values, shape)| Resident::new(device, values, shape));
        let (weights_there, eps_t_there, eps_xy_there) = (weights_there?, eps_t_there?, eps_xy_there?);
        let update = Update {
            eps_xy: eps_xy_and_forgetting.then(|| eps_xy_there.tensor()),
            forgetting,
            ..Update::new(weights_there.tensor(), Spikes::I64(spikes.tensor()), eps_t_there.tensor())
        };
        let (mut engine, mut h) = (Engine::new(device)?, Resident::zeros(device, &update.output_shape()?)?);
        let (seconds, ()) = median_seconds(device, || Ok(engine.update(&update, h.tensor_mut())?))?;

        for (image, position) in [(0, 0), (images / 2, positions / 3), (images - 1, positions - 1)] {
            let train =
                spikes.entry(image)?.into_iter().skip(position).step_by(positions).map(|s| s as usize);
            let factor =
                |s: usize| if eps_xy_and_forgetting { eps_xy[s * positions + position] } else { 1.0 };
            let steps = train.zip(&eps_t).map(|(s, eps)| (s, f64::from(eps * factor(s))));
            let h = h.entry(image)?.into_iter().skip(position).step_by(positions);
            check_population(h, &weights, forgetting.into(), steps)?;
        }
        Ok(seconds)
    }
}
