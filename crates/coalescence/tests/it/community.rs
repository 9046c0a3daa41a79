//! Patterns of diversity, against counting by brute force.

use std::collections::HashSet;

use quadriga_coalescence::*;

use crate::cases::{BOTH, assorted};

#[test]
fn patterns_are_what_counting_gives() {
    for kind in [2, 9] {
        let model = assorted(kind, 12);
        let outcome = Engine::new(&Device::Cpu)
            .unwrap()
            .run(&model, &Parameters::new(0.05, 1), &Options::default())
            .unwrap();
        let (frame, community) =
            (model.frame(), Community::new(model.frame(), model.slots(), &outcome.species).unwrap());
        let relative = |slot: Slot| {
            [slot.x.wrapping_sub(frame.origin.x), slot.y.wrapping_sub(frame.origin.y)].map(u64::from)
        };
        let all: Vec<_> = model.slots().map(relative).zip(outcome.species).collect();
        let species_where = |holds: &dyn Fn([u64; 2]) -> bool| {
            all.iter().filter(|one| holds(one.0)).map(|one| one.1).collect::<HashSet<_>>().len() as u64
        };

        assert_eq!(community.abundances()[3], all.iter().filter(|one| one.1 == 3).count() as u64);
        assert_eq!(
            community.octaves()[1],
            community.abundances().iter().filter(|count| (2..4).contains(*count)).count() as u64
        );
        assert_eq!(community.octaves().iter().sum::<u64>(), outcome.summary.richness);

        let curve = community.species_area();
        assert_eq!(
            curve[2].richness,
            species_where(&|[x, y]| x.abs_diff(frame.width / 2).max(y.abs_diff(frame.height / 2)) <= 2)
        );
        assert_eq!(
            curve.last().map(|point| (point.individuals, point.richness)),
            Some((model.individuals(), outcome.summary.richness))
        );

        let fragments =
            [Fragment { x: 1, y: 2, width: 5, height: 6 }, Fragment { x: 4, y: 5, width: 8, height: 3 }];
        let holds = |f: Fragment, [x, y]: [u64; 2]| {
            (f.x..f.x + f.width).contains(&x) && (f.y..f.y + f.height).contains(&y)
        };
        let richness = fragments.map(|fragment| species_where(&|at| holds(fragment, at)));
        let (alpha, gamma) = (
            (richness[0] + richness[1]) as f64 / 2.0,
            species_where(&|at| fragments.iter().any(|&fragment| holds(fragment, at))),
        );
        assert_eq!(
            community.diversity(&fragments).unwrap(),
            Diversity { richness: richness.to_vec(), alpha, beta: gamma as f64 / alpha, gamma }
        );
        assert!(community.diversity(&[Fragment { x: 9, y: 0, width: 9, height: 1 }]).is_err());

        for DecayPoint { distance, pairs, similarity } in community.distance_decay() {
            let is_apart = |a: [u64; 2], b: [u64; 2]| {
                (a[0] == b[0] || a[1] == b[1]) && a[0].abs_diff(b[0]) + a[1].abs_diff(b[1]) == distance
            };
            let found: Vec<_> = (0..all.len())
                .flat_map(|a| (0..a).map(move |b| (a, b)))
                .filter(|&(a, b)| is_apart(all[a].0, all[b].0))
                .collect();
            let alike = found.iter().filter(|&&(a, b)| all[a].1 == all[b].1).count();
            assert_eq!((pairs, similarity), (found.len() as u64, alike as f64 / found.len() as f64));
        }
    }
}

/// With everybody in a well-mixed community sampled, and next to no speciation, `n / (1 + t / 2)` are left at time `t`.
#[test]
fn lineages_thin_out_as_they_should() {
    let model = crate::cases::model("NonSpatial(area: (200, 100), deme: 1)", 1.0);
    for algorithm in BOTH {
        let (mut sink, options) =
            (Timeline::new(model.individuals()), Options { algorithm, keep: Keep::Genealogy });
        let control =
            Control { sink: (algorithm != Algorithm::Auto).then_some(&mut sink as _), ..Control::default() };
        let outcome = Engine::new(&Device::Cpu)
            .unwrap()
            .run_with(&model, &Parameters::new(1e-3, 1), &options, control)
            .unwrap();
        let curve = outcome.genealogy.unwrap().timeline().unwrap_or(sink).curve();
        assert_eq!(curve.last(), Some(&LineageCount { time: outcome.summary.last_time, lineages: 0 }));
        assert!((curve[15_000].time - 6.0).abs() < 0.3, "{:?}", curve[15_000]);
    }
}
