//! The rule of `Auto` taken literally, one event at a time, to show that windows change nothing.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use proptest::prelude::*;
use quadriga_coalescence_kernels::auto::{Draw, Step, Walk, Window};
use quadriga_coalescence_kernels::lineage::Lineage;
use quadriga_coalescence_kernels::world::{MIXED, PLANE};

use crate::job::{Job, Run};
use crate::state::State;
use crate::{Kernel, Location, Model, Options, Parameters, Region, Sampling, Scenario};

fn parents<const FAMILY: u32>(job: &Job, run: &Run) -> Vec<u32> {
    let landscape = &*job.model.landscape;
    let walk = Walk::<_, FAMILY> { world: &landscape.world, tables: landscape, rates: &run.rates };
    let State { mut live, mut parents, .. } = State::new(job, run);
    let draw = |lineage: &Lineage| Draw::new(run.rates.key, lineage.id, lineage.step);
    let next = |lineage: &Lineage| Reverse((lineage.time + draw(lineage).ticks(), lineage.id));
    let mut tenants: HashMap<_, _> = live.iter().map(|lineage| (lineage.place, lineage.id)).collect();
    let mut queue: BinaryHeap<_> = live.iter().map(next).collect();
    while let Some(Reverse((time, _))) = queue.peek().copied() {
        // Within one tick, everybody leaves before anybody arrives.
        let mut arrivals = vec![];
        while let Some(Reverse((_, id))) = queue.peek().copied().filter(|next| next.0.0 == time) {
            queue.pop();
            let lineage = &mut live[id as usize];
            if parents[id as usize] == id {
                tenants.remove(&lineage.place);
                let (window, step, draw) =
                    (Window { start: time, end: time + 1 }, lineage.step, draw(lineage));
                arrivals.extend(
                    (walk.step(&window, lineage, id, step, &draw).1 == Step::Moved).then_some(*lineage),
                );
            }
        }
        for lineage in arrivals {
            queue.push(next(&lineage));
            let tenant = tenants.entry(lineage.place).or_insert(lineage.id);
            parents[lineage.id.max(*tenant) as usize] = lineage.id.min(*tenant);
            *tenant = lineage.id.min(*tenant);
        }
    }
    parents
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn windows_follow_the_rule(seed: u64, size in 1u16..20, sigma in 0.0..4.0, rarity in 0.0..3.0, is_plane: bool) {
        let scenario = if is_plane {
            Scenario::AlmostInfinite { sample: Region::Circle { centre: Location::centre(), radius: size }, dispersal: Kernel::Normal { sigma } }
        } else {
            Scenario::NonSpatial { area: (size.into(), size.into()), deme: 3 }
        };
        let model = Model::new(scenario, &Sampling::ALL)?;
        let job = Job::new(&model, &Options::default(), &Parameters::new(1.0, 0))?;
        let run = job.run(&Parameters::new(0.1f64.powf(rarity), seed))?;
        let mut state = State::new(&job, &run);
        super::advance(&job, &run, &mut state, None, &mut |_| true)?;
        prop_assert_eq!(state.parents, if is_plane { parents::<PLANE>(&job, &run) } else { parents::<MIXED>(&job, &run) });
    }
}
