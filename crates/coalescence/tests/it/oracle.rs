//! The independent algorithm written out plainly in f64, sharing no code with the engine.

use std::f64::consts::PI;

use proptest::prelude::*;
use quadriga_coalescence::*;

use crate::cases::runner;

struct Random {
    key: u64,
    state: u64,
}

fn mix(mut x: u64) -> u64 {
    x = x.wrapping_mul(0x6eed0e9da4d94a4f);
    x ^= (x >> 32) >> (x >> 60);
    x.wrapping_mul(0x6eed0e9da4d94a4f)
}

fn mum(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    a ^ b ^ product as u64 ^ (product >> 64) as u64
}

impl Random {
    fn new(mut seed: u64) -> Self {
        let mut key = 0;
        for shift in [0, 32] {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(11634580027462260723);
            key |=
                u64::from(((((seed >> 18) ^ seed) >> 27) as u32).rotate_right((seed >> 59) as u32)) << shift;
        }
        Self { key, state: 0 }
    }

    fn prime(&mut self, slot: u64, index: u64) {
        let inner = mum(
            mix(slot).rotate_left(32) ^ self.key ^ 0xa0761d6478bd642f,
            mix(index).rotate_left(32) ^ 0x8ebc6af09c88c6e3,
        );
        self.state = mum(inner, 16 ^ 0xeb44accab455d165);
    }

    fn u(&mut self) -> f64 {
        self.state = self.state.wrapping_add(0xa0761d6478bd642f);
        (mix(mum(self.state ^ 0xe7037ed1a0b428db, self.state)) >> 11) as f64 / 2f64.powi(53)
    }

    fn v(&mut self) -> f64 {
        self.u() + 2f64.powi(-53)
    }

    /// The slot's first event after `time`, leaving the generator primed for it.
    fn next_event(&mut self, slot: u64, time: f64, delta: f64) -> f64 {
        let mut bin = (time / delta).floor() as u64;
        loop {
            self.prime(slot, bin);
            let (u, mut count, mut term) = (self.u(), 0, (-0.5 * delta).exp());
            let mut sum = term;
            while u > sum && term > 0.0 {
                count += 1;
                term *= 0.5 * delta / count as f64;
                sum += term;
            }
            let times: Vec<_> = (1..=count).map(|j: u64| ((bin as f64 + self.u()) * delta, j)).collect();
            if let Some((next, j)) =
                times.into_iter().filter(|&(next, _)| next > time).min_by(|a, b| a.0.total_cmp(&b.0))
            {
                self.prime(slot, bin.wrapping_add(j.wrapping_mul(0x9e3779b97f4a7c15)));
                return next;
            }
            bin += 1;
        }
    }

    fn parent(&mut self, scenario: &Scenario, slot: u64) -> u64 {
        let (dx, dy) = match *scenario {
            Scenario::NonSpatial { area, deme } => {
                return (self.u() * (area.0 * area.1) as f64) as u64 * u64::from(deme)
                    + (self.u() * f64::from(deme)) as u64;
            }
            Scenario::AlmostInfinite { dispersal: Kernel::Normal { sigma }, .. } => {
                let (r, a) = ((-2.0 * self.v().ln()).sqrt(), -2.0 * PI * self.u());
                (r * a.sin() * sigma, r * a.cos() * sigma)
            }
            Scenario::AlmostInfinite { dispersal: Kernel::Clark2Dt { shape_u, tail_p }, .. } => {
                let (r, a) = (
                    (shape_u * ((1.0 / (1.0 - self.u())).powf(1.0 / tail_p) - 1.0)).sqrt(),
                    2.0 * PI * self.v(),
                );
                (r * a.cos(), r * a.sin())
            }
            _ => unimplemented!(),
        };
        let moved = |at: u64, by: f64| (at as i64 + by.round() as i64).rem_euclid(1 << 32) as u64;
        moved(slot >> 32, dy) << 32 | moved(slot & 0xffff_ffff, dx)
    }
}

/// Each slot's species, and the times of all distinct events.
fn simulate(scenario: &Scenario, slots: &[u64], parameters: Parameters, delta: f64) -> (Vec<u32>, Vec<f64>) {
    let (mut random, mut speciations, mut times, mut species) =
        (Random::new(parameters.seed), vec![], vec![], vec![]);
    for &start in slots {
        let (mut slot, mut time) = (start, 0.0);
        loop {
            time = random.next_event(slot, time, delta);
            times.push(time);
            if random.u() < parameters.speciation {
                break;
            }
            slot = random.parent(scenario, slot);
        }
        if !speciations.contains(&(slot, time)) {
            speciations.push((slot, time));
        }
        species.extend(speciations.iter().position(|&seen| seen == (slot, time)).map(|at| at as u32));
    }
    times.sort_by(f64::total_cmp);
    times.dedup();
    (species, times)
}

fn independent_is_the_oracle(device: &Device) {
    let rectangle = |origin, width: u32, dispersal| {
        let Location { x, y } = origin;
        let mut slots: Vec<_> = (0..6 * width)
            .map(|at| u64::from(y.wrapping_add(at / width)) << 32 | u64::from(x.wrapping_add(at % width)))
            .collect();
        slots.sort_unstable();
        (
            Scenario::AlmostInfinite {
                sample: Region::Rectangle { origin, width: width.into(), height: 6 },
                dispersal,
            },
            slots,
        )
    };
    let origin = (-4i32..4, -4i32..4).prop_map(|(x, y)| Location { x: x as u32, y: y as u32 });
    let kernel = prop_oneof![
        (0.0..5.0).prop_map(|sigma| Kernel::Normal { sigma }),
        (0.1..9.0, 0.5..3.0).prop_map(|(shape_u, tail_p)| Kernel::Clark2Dt { shape_u, tail_p })
    ];
    let scenario = prop_oneof![
        (1u64..9, 1u64..5, 1u32..7).prop_map(|(w, h, deme)| (
            Scenario::NonSpatial { area: (w, h), deme },
            (0..w * h * u64::from(deme)).collect()
        )),
        (origin, 1u32..24, kernel).prop_map(move |(origin, width, kernel)| rectangle(origin, width, kernel)),
    ];
    let engine = std::cell::RefCell::new(Engine::new(device).unwrap());
    let check = |((scenario, slots), seed, speciation, scale): ((Scenario, Vec<u64>), u64, f64, f64)| {
        let (parameters, delta_t) = (Parameters::new(speciation, seed), 2f64.powf(scale));
        let (species, times) = simulate(&scenario, &slots, parameters, delta_t);
        let (model, mut events) = (Model::new(scenario, &Sampling::ALL)?, Vec::<Event>::new());
        let options = Options { algorithm: Algorithm::Independent { delta_t }, keep: Keep::Species };
        let outcome = engine.borrow_mut().run_with(
            &model,
            &parameters,
            &options,
            Control { sink: Some(&mut events), ..Control::default() },
        )?;
        prop_assert_eq!(model.references().collect::<Vec<_>>(), slots);
        prop_assert_eq!(
            outcome.summary.richness,
            species.iter().max().map_or(0, |&last| u64::from(last) + 1)
        );
        prop_assert_eq!(outcome.species, species);
        prop_assert_eq!(events.iter().map(|event| event.time).collect::<Vec<_>>(), times);
        Ok(())
    };
    runner(if matches!(device, Device::Gpu(gpu) if gpu.is_emulated()) { 16 } else { 100 })
        .run(&(scenario, any::<u64>(), 0.02..1.0, -1.0..4.0), check)
        .unwrap();
}

quadriga_device::test_on_devices!(independent_is_the_oracle);
