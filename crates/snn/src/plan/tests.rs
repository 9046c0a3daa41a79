//! Plans at full size, which need none of the memory that they describe.

use quadriga_device::{Gpu, Limits};

use super::pace::BUDGET;
use super::*;
use crate::benchmarks::{self, mnist};
use crate::{Connector, Semantics};

const H100: Limits = Limits {
    multiprocessors: 132,
    threads_per_multiprocessor: 2048,
    shared_per_block: 227 << 10,
    shared_per_multiprocessor: 228 << 10,
    l2_bytes: 50 << 20,
    memory_bytes: 80_000_000_000,
};

fn outline(network: &Network, limits: Limits) -> Result<Plan> {
    let device = Device::Gpu(Gpu::emulated_with(limits, 1));
    Ok(Plan::outline(network, &device, None, Inherited::default())?.0)
}

#[test]
fn the_standard_networks_fit_small_cards_or_say_that_they_do_not() {
    for network in [benchmarks::cuba(1), benchmarks::brunel(1), benchmarks::balanced(80_000, 1)] {
        assert_eq!(outline(&network, Limits::LAPTOP).unwrap().layout.partitions, 14);
    }
    for network in [benchmarks::microcircuit(1), benchmarks::balanced(800_000, 1)] {
        assert_eq!(outline(&network, Limits::T4).unwrap().layout.partitions, 40);
        assert!(outline(&network, Limits::LAPTOP).err().unwrap().is_out_of_gpu_memory());
    }
}

/// Each has its window, and about the steps and the spikes that an H100 gets through in a batch.
#[test]
fn the_bounds_on_a_batch_leave_the_standard_networks_alone() {
    let digits = mnist::network(Vec::new(), &[], Semantics::Knp, 1);
    for (network, window, steps, spikes) in [
        (benchmarks::microcircuit(1), 2, 3300, 82_000),
        (benchmarks::cuba(1), 2, 6800, 16_000),
        (benchmarks::coba(1), 9, 17_000, 120_000),
        (benchmarks::brunel(1), 15, 6300, 250_000),
        (benchmarks::brunel_stdp(1), 15, 1400, 52_000),
        (benchmarks::balanced(100_000, 1), 1, 1500, 85_000),
        (benchmarks::balanced(1_000_000, 1), 1, 190, 105_000),
        (digits, 1, 1600, 40_000),
    ] {
        let Plan { layout, pace, .. } = outline(&network, H100).unwrap();
        assert_eq!(layout.window, window);
        assert!(pace.most_steps() > 2 * steps && pace.most_spikes(steps) > 2 * spikes, "{steps}");
        assert!(pace.inputs.iter().all(|&work| work < 1000.0));
    }
}

#[test]
fn a_burst_in_a_dense_network_ends_its_batch_in_time() {
    let mut network = Network::new(1);
    network.add_population("n", "lif", 10_000);
    network.connect("n", "n", Connector::AllToAll).set("delay", 20);
    let Plan { layout, pace, .. } = outline(&network, Limits::LAPTOP).unwrap();
    let spikes = pace.most_spikes(pace.most_steps()) + 2 * layout.window * 10_000;
    assert!(f64::from(spikes) * 10_000.0 / 14.0 <= 3.0 * BUDGET, "{spikes}");
}

#[test]
fn a_ring_too_long_for_one_partition_gets_more() {
    let mut network = Network::new(1);
    network.add_population("n", "lif", 6000);
    network.connect("n", "n", Connector::OneToOne).set("weight", 1.0).set("delay", 100_000);
    let device = Device::Gpu(Gpu::emulated_with(H100, 1));
    let plan = Plan::outline(&network, &device, Some(1), Inherited::default()).unwrap().0;
    assert_eq!(plan.layout.partitions, 2);
    let on_cpu = |least| {
        let asked = (&Device::Cpu, Some(1), least);
        placement::place(&network, plan.sources.clone(), plan.precision.clone(), &[], asked).unwrap()
    };
    let one_thread = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    assert_eq!(one_thread.install(|| on_cpu(2).layout.partitions), 2);
}
