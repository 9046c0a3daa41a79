//! How much of an update one launch may take, so that it ends well within a desktop's watchdog.

use quadriga_device::Limits;

/// Updates of a neuron that a launch may ask of each multiprocessor. That is a twentieth of a second
/// on a large card, and half a second at the most on a laptop's.
pub(crate) const LAUNCH_WORK: usize = 1 << 31;
/// The most slots in a launch. They are taken one after the other, however large the card.
const MOST_SLOTS: usize = 1 << 18;
/// Weights that stay in any card's shared memory or L1 cache.
const NEAR_BYTES: usize = 32 << 10;
/// How much longer an update takes if a small card must fetch its weight from its main memory.
const FAR_COST: usize = 4;
/// Neurons that keep a multiprocessor busy, and the most populations that are asked for to that end.
const BUSY_NEURONS: usize = 1 << 14;
const BUSY_POPULATIONS: usize = 64;

/// An update, or a part of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Portion {
    pub images: usize,
    /// Of each train.
    pub slots: usize,
}

impl Portion {
    /// The most for a launch, with `[S, H]` weights and `positions` populations to an image. Trains
    /// are cut only if taking fewer images would leave multiprocessors idle. Where they are cut does
    /// not depend on the number of images, and so neither does the rounding.
    pub fn of_launch(
        limits: &Limits,
        work: usize,
        [inputs, neurons]: [usize; 2],
        positions: usize,
        slots: usize,
    ) -> Self {
        // A kernel works on its padding too.
        let (padded, multiprocessors) =
            (neurons.next_power_of_two().max(32), limits.multiprocessors as usize);
        let cost = if 4 * (inputs + 1) * padded <= NEAR_BYTES { padded } else { FAR_COST * padded };
        let steps = multiprocessors * work / cost;
        let busy = multiprocessors * (BUSY_NEURONS / padded).clamp(1, BUSY_POPULATIONS);
        let slots = slots.min(MOST_SLOTS).min(steps / busy.max(positions)).max(1);
        Self { images: ((steps / slots).min(1 << 30) / positions.max(1)).max(1), slots }
    }
}

#[cfg(test)]
mod tests {
    use quadriga_device::{Device, Gpu};

    use super::*;
    use crate::{Draw, Engine, Layer, Negative, Spikes, Start, State, Tensor, TensorMut, Update};

    #[test]
    fn a_large_card_takes_the_standard_workloads_whole() {
        let large = Limits { multiprocessors: 132, ..Limits::T4 };
        let workloads = [
            ([25, 32], 400, 1600, 10_000),
            ([800, 64], 36, 1600, 10_000),
            ([576, 96], 1, 1600, 10_000),
            ([75, 32], 576, 4800, 256),
            ([800, 64], 64, 4800, 1024),
            ([1024, 96], 1, 4800, 8192),
            ([1024, 500], 1, 1600, 8192),
            ([1024, 3000], 1, 1600, 1024),
            ([16_384, 64], 16, 1600, 256),
        ];
        for (weights, positions, slots, images) in workloads {
            let portion = Portion::of_launch(&large, LAUNCH_WORK, weights, positions, slots);
            assert!(portion.slots == slots && portion.images >= images, "{weights:?}: {portion:?}");
        }
    }

    /// At a thirtieth of the lowest rate that an H100 has for such weights, and of its rate of slots.
    #[test]
    fn a_slow_card_ends_every_launch_within_a_second() {
        for weights @ [inputs, neurons] in
            [[2, 1], [25, 10], [25, 33], [800, 64], [1024, 1025], [16, 1 << 20]]
        {
            for (positions, slots) in [(1, 1600), (400, 1600), (1, 1 << 26), (400, 1 << 26), (1 << 22, 1600)]
            {
                if positions * neurons > crate::MOST_ELEMENTS {
                    continue;
                }
                let portion = Portion::of_launch(&Limits::LAPTOP, LAUNCH_WORK, weights, positions, slots);
                let updates = (portion.images * positions * portion.slots * neurons.max(16)) as f64;
                let rate = if inputs * neurons < 1000 { 2.3e12 } else { 1.3e12 };
                let seconds = 30.0 * (updates / rate).max(1e-7 * portion.slots as f64);
                assert!(seconds < 1.0, "{weights:?}, {positions}, {slots}: {seconds} s");
            }
        }
    }

    /// Engines whose launches take whole trains, and 7 slots.
    fn engines(gpu: &Gpu) -> [Engine; 2] {
        [LAUNCH_WORK, 7 * 32 * BUSY_POPULATIONS]
            .map(|launch_work| Engine { launch_work, ..Engine::new(&Device::Gpu(gpu.clone())).unwrap() })
    }

    #[track_caller]
    fn assert_close([whole, cut]: [Vec<f32>; 2]) {
        assert!(whole.iter().zip(&cut).all(|(a, b)| (a - b).abs() <= 1e-7 + 5e-5 * a), "{whole:?} {cut:?}");
    }

    fn values(len: usize) -> Vec<f32> {
        (0..len).map(|i| (i * i % 17 + 1) as f32 / 17.0).collect()
    }

    quadriga_device::test_on_gpus!(
        long_given_trains_take_several_launches,
        long_drawn_trains_take_several_launches
    );

    fn long_given_trains_take_several_launches(gpu: &Gpu) {
        let (shape, h_shape, weights, eps_t) = ([2, 30, 1, 3], [2, 5, 1, 3], values(20), values(30));
        let mut spikes: Vec<i32> = (0..180).map(|i| if i == 130 { -1 } else { i * i % 7 % 4 }).collect();
        let run = |engine: &mut Engine, spikes: &[i32], eps_t: &[f32], start| {
            let (mut h, resident) = (values(30), gpu.stream().unwrap().upload(spikes).unwrap());
            let spikes = Spikes::I32(Tensor::device(&resident, &shape));
            let plain = Update::new(Tensor::host(&weights, &[4, 5]), spikes, Tensor::host(eps_t, &[30]));
            let update = Update { negative: Negative::End, start, ..plain };
            engine.update(&update, State::from(TensorMut::host(&mut h, &h_shape))).map(|()| h)
        };
        let mut engines = engines(gpu);
        for start in [Start::Uniform, Start::Carried] {
            assert_close(
                engines.each_mut().map(|engine| run(engine, &spikes, &eps_t, start.clone()).unwrap()),
            );
        }
        let mut bad_eps_t = eps_t.clone();
        bad_eps_t[20] = -1.0;
        let error = run(&mut engines[1], &spikes, &bad_eps_t, Start::Uniform).unwrap_err();
        assert!(error.to_string().starts_with("eps_t[20]"), "{error}");
        spikes[90 + 3 * 25 + 2] = 4;
        let error = run(&mut engines[1], &spikes, &eps_t, Start::Uniform).unwrap_err();
        assert!(error.to_string().starts_with("spikes[1, 25, 0, 2]"), "{error}");
    }

    fn long_drawn_trains_take_several_launches(gpu: &Gpu) {
        let (layer, input, weights) = (Layer::spiking(2, 5, 2, 30), values(32), values(40));
        let (input, weights) = (Tensor::host(&input, &[2, 2, 2, 4]), Tensor::host(&weights, &[8, 5]));
        let mut engines = engines(gpu);
        assert_close(engines.each_mut().map(|engine| {
            let mut h = vec![0.0; 30];
            engine
                .forward(&layer, &input, &weights, Draw::default(), TensorMut::host(&mut h, &[2, 5, 1, 3]))
                .unwrap();
            h
        }));
        let [whole, cut] = engines.each_mut().map(|engine| {
            let mut spikes = vec![9; 180];
            engine
                .draw_spikes(&layer, &input, Draw::default(), TensorMut::host(&mut spikes, &[2, 30, 1, 3]))
                .unwrap();
            spikes
        });
        assert_eq!(whole, cut);
    }
}
