//! What a GPU must bear: repeats, company, small cards and too little memory.

use quadriga_coalescence::*;
use quadriga_device::testing::{assert_from_two_threads, assert_repeats, smaller_cards};
use quadriga_device::{Gpu, Limits};

use crate::cases::*;

/// All but the count of work.
type Essence = (Summary, Vec<u32>);

fn run(device: Device, model: &Model, options: &Options) -> Result<Essence> {
    let outcome = Engine::new(&device)?.run(model, &Parameters::new(0.05, 11), options)?;
    Ok((Summary { steps: 0, ..outcome.summary }, outcome.species))
}

/// Calls `check` for each algorithm on each family of kernels, with the CPU's result and a way to run on a card.
fn for_each_case(gpu: &Gpu, check: impl Fn(&Essence, &(dyn Fn(&Gpu) -> Essence + Sync))) {
    for (kind, algorithm) in [0, 2, 4, 9].into_iter().flat_map(|kind| BOTH.map(|algorithm| (kind, algorithm)))
    {
        let model = assorted(kind, if gpu.is_emulated() { 6 } else { 200 });
        let options = Options { algorithm, keep: Keep::Species };
        let expected = run(Device::Cpu, &model, &options).unwrap();
        check(&expected, &|gpu| run(Device::Gpu(gpu.clone()), &model, &options).unwrap());
    }
}

fn repeats_agree(gpu: &Gpu) {
    for_each_case(gpu, |expected, run| assert_repeats(gpu, expected, || run(gpu)));
}

fn two_threads_share_a_card(gpu: &Gpu) {
    for_each_case(gpu, |expected, run| assert_from_two_threads(gpu, expected, || run(gpu)));
}

fn lesser_cards_agree(gpu: &Gpu) {
    for_each_case(gpu, |expected, run| {
        smaller_cards(gpu).iter().for_each(|card| assert_eq!(&run(card), expected))
    });
}

fn the_memory_that_a_refusal_names_is_enough(gpu: &Gpu) {
    // An engine's own scratch grows with the card's multiprocessors.
    let little = if gpu.is_emulated() { 200_000 } else { 2 << 20 };
    let card = |memory_bytes| Device::Gpu(gpu.with_limits(Limits { memory_bytes, ..*gpu.limits() }));
    let model = assorted(2, if gpu.is_emulated() { 30 } else { 1000 });
    for (algorithm, keep) in
        BOTH.into_iter().flat_map(|algorithm| [(algorithm, Keep::Species), (algorithm, Keep::Genealogy)])
    {
        let options = Options { algorithm, keep };
        let refusal = run(card(little), &model, &options);
        let Err(Error::TooLarge { wanted, available, memory: "GPU", .. }) = refusal else {
            panic!("{refusal:?}")
        };
        let found = run(card(little + wanted - available), &model, &options).unwrap();
        assert!(found == run(Device::Cpu, &model, &options).unwrap(), "{options:?}");
    }
}

fn an_engine_outlives_a_lack_of_memory(gpu: &Gpu) {
    let card = gpu.with_limits(Limits { memory_bytes: 64 << 20, ..*gpu.limits() });
    let (mut engine, model) = (Engine::new(&Device::Gpu(card.clone())).unwrap(), assorted(0, 6));
    let mut species =
        || Ok::<_, Error>(engine.run(&model, &Parameters::new(0.05, 11), &Options::default())?.species);
    let other_job = card.alloc::<u8>(card.free_memory().unwrap() as usize - 4096).unwrap();
    assert_refused(species(), &["GPU memory"]);
    drop(other_job);
    assert_eq!(species().unwrap(), run(Device::Cpu, &model, &Options::default()).unwrap().1);
}

quadriga_device::test_on_gpus!(
    repeats_agree,
    two_threads_share_a_card,
    lesser_cards_agree,
    the_memory_that_a_refusal_names_is_enough,
    an_engine_outlives_a_lack_of_memory
);
