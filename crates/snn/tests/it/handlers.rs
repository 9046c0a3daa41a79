//! The four handlers, by their properties: their draws are their own.

use quadriga_device::test_on_devices;
use quadriga_snn::{Device, HandlerKind, Network, Simulation};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::run;

const BORDERS: [u32; 4] = [5, 5, 45, 60];

fn group(index: u32) -> usize {
    BORDERS.iter().filter(|&&border| border <= index).count()
}

fn per_group(indices: &[u32]) -> [usize; 5] {
    std::array::from_fn(|wanted| indices.iter().filter(|&&index| group(index) == wanted).count())
}

fn handled(inputs: [Vec<Vec<u32>>; 2], device: &Device) -> Simulation {
    let (mut network, steps) = (Network::new(5), inputs[0].len() as u64);
    network.add_population("unused", "lif", 1);
    [network.add_input("x", 80).spikes, _] = inputs.clone();
    [_, network.add_input("y", 300).spikes] = inputs;
    network.add_handler("k", HandlerKind::KWta { k: 3 }, &["x"]);
    network.add_handler("each", HandlerKind::KWtaPerGroup { k: 2, borders: BORDERS.into() }, &["x"]);
    network.add_handler("groups", HandlerKind::GroupWta { k: 2, borders: BORDERS.into() }, &["x"]);
    network.add_handler("union", HandlerKind::Union, &["x", "y"]);
    network.record.spikes = Some(["k", "each", "groups", "union"].map(String::from).into());
    run(&network, device, steps + 1)
}

fn each_handler_keeps_what_it_should_a_step_later(device: &Device) {
    let mut rng = StdRng::seed_from_u64(1);
    let mut spikes = |size: u32| -> Vec<Vec<u32>> {
        (0..40)
            .map(|step| (0..size).filter(|_| rng.random_bool(f64::from(step % 8) / 20.0)).collect())
            .collect()
    };
    let (x, y) = (spikes(80), spikes(300));
    let simulation = handled([x.clone(), y.clone()], device);
    for (step, (x, y)) in (1..).zip(x.iter().zip(y)) {
        let output = |name| simulation.recording().spikes(name).unwrap().during(step..=step);
        assert!(
            ["k", "each", "groups"].iter().all(|name| output(name).iter().all(|index| x.contains(index)))
        );
        assert_eq!(output("k").len(), x.len().min(3));
        assert_eq!(per_group(output("each")), per_group(x).map(|count| count.min(2)));

        let (mut kept, mut sent) = (per_group(output("groups")), per_group(x));
        assert!(kept.iter().zip(sent).all(|(&kept, sent)| kept == 0 || kept == sent));
        kept.sort();
        sent.sort();
        assert_eq!(kept, [0, 0, 0, sent[3], sent[4]]);

        let union: std::collections::BTreeSet<_> = x.iter().copied().chain(y).collect();
        assert!(union.iter().eq(output("union")));
    }
}

test_on_devices!(each_handler_keeps_what_it_should_a_step_later);

#[test]
fn winners_and_ties_are_drawn_fairly() {
    let candidates = [0, 1, 6, 7, 50, 51, 70, 71];
    let simulation = handled([vec![candidates.into(); 8000], Vec::new()], &Device::Cpu);
    for (name, expected) in [("k", 3000), ("groups", 4000)] {
        let counts = &simulation.recording().spikes(name).unwrap().counts;
        assert!(
            candidates.iter().all(|&index| counts[index as usize].abs_diff(expected) < 180),
            "{counts:?}"
        );
    }
}
