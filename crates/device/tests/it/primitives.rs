//! Scan, compaction and sort against the standard library.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use quadriga_device::primitives::Primitives;
use quadriga_device::testing::{assert_from_two_threads, assert_repeats, smaller_cards};
use quadriga_device::{Error, Gpu, Limits, Result, test_on_gpus};

test_on_gpus!(
    sums_wrap,
    compaction_lists_set_flags,
    sorting_is_stable,
    small_jobs_repeat_on_every_card,
    running_out_of_memory_is_an_error
);

/// Runs `check` on random keys: none, about a tile, and enough for several tiles a block.
fn for_keys(gpu: &Gpu, check: impl Fn(&[u64], u32)) {
    let many = gpu.limits().multiprocessors as usize * 10_000;
    let config =
        Config { cases: 2, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    for lengths in [0..1, 1..40, 2047..2050, many..many + 3000] {
        let result =
            TestRunner::new(config.clone()).run(&(lengths, any::<u64>(), 0..50u32), |(len, seed, knob)| {
                let key = |i| bytemuck::cast::<_, [u64; 2]>(simt::rng::philox(seed, [i, 0, 0, 0]))[0];
                check(&Vec::from_iter((0..len as u32).map(key)), knob);
                Ok(())
            });
        result.unwrap();
    }
}

fn sums_wrap(gpu: &Gpu) {
    let stream = gpu.stream().unwrap();
    for_keys(gpu, |keys, _| {
        let mut expected = vec![0u64];
        keys.iter().for_each(|&key| expected.push(key.wrapping_add(expected[expected.len() - 1])));
        let low = |values: &[u64]| Vec::from_iter(values.iter().map(|&value| value as u32));
        let mut primitives = Primitives::new(gpu).unwrap();
        let (mut wide, mut narrow) = (stream.upload(keys).unwrap(), stream.upload(&low(keys)).unwrap());
        let total = stream.download(primitives.exclusive_sum(&stream, &mut wide).unwrap()).unwrap();
        assert!([stream.download(&wide).unwrap(), total].concat() == expected);
        let total = stream.download(primitives.exclusive_sum(&stream, &mut narrow).unwrap()).unwrap();
        assert!([stream.download(&narrow).unwrap(), total].concat() == low(&expected));
    });
}

fn compaction_lists_set_flags(gpu: &Gpu) {
    let stream = gpu.stream().unwrap();
    for_keys(gpu, |keys, knob| {
        let flags = Vec::from_iter(keys.iter().map(|key| (key % 50).saturating_sub(knob.into()) as u8));
        let (mut primitives, mut indices) = (Primitives::new(gpu).unwrap(), gpu.alloc(keys.len()).unwrap());
        let count = primitives.compact(&stream, &stream.upload(&flags).unwrap(), &mut indices).unwrap();
        let count = stream.download(count).unwrap()[0] as usize;
        let expected = Vec::from_iter((0..flags.len() as u32).filter(|&i| flags[i as usize] != 0));
        assert!(stream.download(indices.slice(..count)).unwrap() == expected);
    });
}

fn sorting_is_stable(gpu: &Gpu) {
    let stream = gpu.stream().unwrap();
    for_keys(gpu, |keys, knob| {
        let (len, width) = (keys.len(), if keys.len() < 40 { 64 - knob } else { 3 + knob % 12 });
        let mut order = Vec::from_iter(0..len as u32);
        let mut pairs = (stream.upload(keys).unwrap(), stream.upload(&order).unwrap());
        let mut spare = (gpu.alloc(len).unwrap(), gpu.alloc(len).unwrap());
        let (lent, spare) =
            ((pairs.0.view_mut(), pairs.1.view_mut()), (spare.0.view_mut(), spare.1.view_mut()));
        Primitives::new(gpu).unwrap().sort_pairs(&stream, lent, spare, knob..knob + width).unwrap();
        order.sort_by_key(|&i| keys[i as usize] >> knob << (64 - width));
        assert!(stream.download(&pairs.1).unwrap() == order);
        assert!(stream.download(&pairs.0).unwrap().into_iter().eq(order.iter().map(|&i| keys[i as usize])));
    });
}

/// Three tiles of keys, with many equal ones.
fn crowded_keys() -> Vec<u64> {
    (0..5000).map(|i| u64::from(simt::rng::philox(7, [i, 0, 0, 0])[0] % 200)).collect()
}

/// Launches every kernel: the order of the sorted keys, their sums, and the places of the odd ones.
fn use_all(gpu: &Gpu, keys: &[u64]) -> Result<(Vec<u32>, Vec<u64>, Vec<u32>)> {
    let (stream, mut primitives, len) = (gpu.stream()?, Primitives::new(gpu)?, keys.len());
    let (mut sorted, mut order) = (stream.upload(keys)?, stream.upload(&Vec::from_iter(0..len as u32))?);
    let (mut spare, mut places) = (gpu.alloc(len)?, gpu.alloc(len)?);
    let pairs = (sorted.view_mut(), order.view_mut());
    primitives.sort_pairs(&stream, pairs, (spare.view_mut(), places.view_mut()), 0..8)?;
    primitives.exclusive_sum(&stream, &mut sorted)?;
    let flags = stream.upload(&Vec::from_iter(keys.iter().map(|key| (key % 2) as u8)))?;
    let count = stream.download(primitives.compact(&stream, &flags, &mut places)?)?[0] as usize;
    // Sorting so few keys sums its table in one block.
    primitives.exclusive_sum(&stream, &mut stream.zeros::<u32>(len)?)?;
    Ok((stream.download(&order)?, stream.download(&sorted)?, stream.download(places.slice(..count))?))
}

fn small_jobs_repeat_on_every_card(gpu: &Gpu) {
    let keys = crowded_keys();
    let mut order = Vec::from_iter(0..keys.len() as u32);
    let odd = order.iter().copied().filter(|&i| keys[i as usize] % 2 == 1).collect();
    order.sort_by_key(|&i| keys[i as usize]);
    let sums =
        order.iter().scan(0, |sum, &i| Some(std::mem::replace(sum, *sum + keys[i as usize]))).collect();
    let expected = Ok((order, sums, odd));
    assert_repeats(gpu, &expected, || use_all(gpu, &keys));
    assert_from_two_threads(gpu, &expected, || use_all(gpu, &keys));
    smaller_cards(gpu).iter().for_each(|card| assert_eq!(use_all(card, &keys), expected));
}

fn running_out_of_memory_is_an_error(gpu: &Gpu) {
    for memory_bytes in [0, 20_000, 100_000] {
        let card = gpu.with_limits(Limits { memory_bytes, ..Limits::LAPTOP });
        assert!(matches!(use_all(&card, &crowded_keys()), Err(Error::OutOfMemory { .. })));
        assert_eq!(card.allocated_memory(), 0);
    }
}
