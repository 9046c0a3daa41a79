//! `simt` means the same on the emulator and on a GPU, and launches are checked.

use quadriga_conformance::{Atomics, AwaitFlag, ExactMaths, Exchanges, HandOver, Rotate, exact_maths};
use quadriga_device::{Error, Gpu, Launch, Ptx, test_on_gpus};
use simt::{Kernel, rng};

use crate::PTX;

test_on_gpus!(
    maths_has_the_hosts_bits,
    lanes_exchange_values,
    atomics_lose_nothing,
    a_grid_barrier_orders_all_blocks,
    a_named_barrier_hands_data_over,
    a_wait_that_nobody_answers_ends,
    launches_past_a_limit_are_refused,
);

fn run<K: Kernel>(gpu: &Gpu, launch: Launch, args: K::Args) -> Result<(), Error> {
    gpu.synchronize()?;
    // SAFETY: each test sizes its buffers for its launch.
    unsafe { gpu.stream()?.launch(&gpu.function::<K>(&PTX)?, launch, args) }?;
    gpu.synchronize()
}

fn random_words(len: u32) -> Vec<u32> {
    (0..len).map(|i| rng::philox(1, [i, 0, 0, 0])[0]).collect()
}

fn maths_has_the_hosts_bits(gpu: &Gpu) {
    let mut out = gpu.alloc(64 * 256).unwrap();
    run::<ExactMaths>(gpu, Launch::new(64, 256), (out.ptr_mut(),)).unwrap();
    for (i, got) in (0..).zip(gpu.stream().unwrap().download(&out).unwrap()) {
        assert_eq!(got, exact_maths(i), "thread {i}");
    }
}

fn lanes_exchange_values(gpu: &Gpu) {
    let (stream, values) = (gpu.stream().unwrap(), random_words(96));
    let (input, mut out) = (stream.upload(&values).unwrap(), gpu.alloc(96).unwrap());
    run::<Exchanges>(gpu, Launch::new(1, 96).shared(12), (input.ptr(), out.ptr_mut())).unwrap();
    let sum = |values: &[u32]| values.iter().fold(0u32, |sum, &value| sum.wrapping_add(value));
    for (i, got) in stream.download(&out).unwrap().into_iter().enumerate() {
        let (warp, lane) = (&values[i / 32 * 32..][..32], i % 32);
        let lanes =
            |test: &dyn Fn(u32) -> bool| (0..32).map(|lane| u32::from(test(warp[lane])) << lane).sum();
        let expected = [
            warp[5],
            warp[lane ^ 3],
            warp[lane.checked_sub(2).unwrap_or(lane)],
            *warp.get(lane + 7).unwrap_or(&warp[lane]),
            lanes(&|value| value & 1 == 1),
            lanes(&|value| value % 3 == warp[lane] % 3),
            sum(warp),
            values.iter().map(|value| value & 1).sum(),
            sum(&values[..i]),
            sum(&values),
        ];
        assert_eq!(got, expected, "thread {i}");
    }
}

fn atomics_lose_nothing(gpu: &Gpu) {
    let stream = gpu.stream().unwrap();
    let values: Vec<i16> = random_words(5 * 100).into_iter().map(|word| word as i16).collect();
    let (input, mut totals) = (stream.upload(&values).unwrap(), stream.zeros(6).unwrap());
    run::<Atomics>(gpu, Launch::new(5, 100).shared(4), (input.ptr(), totals.ptr_mut())).unwrap();
    let wide = || values.iter().map(|&value| i64::from(value));
    let expected =
        [wide().sum(), wide().min().unwrap(), wide().max().unwrap(), wide().fold(0, |a, b| a ^ b), 1, 1];
    assert_eq!(stream.download(&totals).unwrap(), expected);
}

fn a_grid_barrier_orders_all_blocks(gpu: &Gpu) {
    let (stream, blocks) = (gpu.stream().unwrap(), gpu.limits().multiprocessors * 2);
    let mut expected = random_words(blocks * 64);
    let (mut ring, mut arrivals) = (stream.upload(&expected).unwrap(), stream.zeros(1).unwrap());
    run::<Rotate>(gpu, Launch::new(blocks, 64).cooperative(), (ring.ptr_mut(), 70, arrivals.ptr_mut()))
        .unwrap();
    expected.rotate_left(70);
    assert_eq!(stream.download(&ring).unwrap(), expected);
}

fn a_named_barrier_hands_data_over(gpu: &Gpu) {
    let mut out = gpu.pinned(32).unwrap();
    run::<HandOver>(gpu, Launch::new(1, 64).shared(128), (out.ptr_mut(),)).unwrap();
    assert_eq!(*out, Vec::from_iter(100..132));
}

fn a_wait_that_nobody_answers_ends(gpu: &Gpu) {
    let stream = gpu.stream().unwrap();
    for flag in [1, 0] {
        let mut words = stream.upload(&[flag, 9]).unwrap();
        run::<AwaitFlag>(gpu, Launch::new(1, 32), (words.ptr_mut(),)).unwrap();
        assert_eq!(stream.download(&words).unwrap(), [flag, flag]);
    }
}

fn launches_past_a_limit_are_refused(gpu: &Gpu) {
    let resident = gpu.function::<Rotate>(&PTX).unwrap().resident_blocks(256, 0).unwrap();
    for launch in [
        Launch::new(1, 257),
        Launch::new(1, 0),
        Launch::new(1, 32).shared(gpu.limits().shared_per_block + 1),
        Launch::new(resident + 1, 256).cooperative(),
    ] {
        let refusal = run::<Rotate>(gpu, launch, (simt::PtrMut::NULL, 0, simt::PtrMut::NULL));
        assert!(matches!(refusal, Err(Error::BadLaunch { kernel: "run_rotate", .. })), "{launch:?}");
    }
    let most = Launch::new(1, 32).shared(gpu.limits().shared_per_block);
    run::<Rotate>(gpu, most, (simt::PtrMut::NULL, 0, simt::PtrMut::NULL)).unwrap();
    static NO_PTX: Ptx = Ptx(&[]);
    assert!(matches!(gpu.function::<Rotate>(&NO_PTX), Err(Error::MissingKernel { .. })));
}

/// Together they have more threads than Linux lets a process have stacks.
#[test]
fn emulators_side_by_side_take_turns_with_the_stacks() {
    let rotate = |seed| {
        let gpu = Gpu::emulated(seed);
        let (stream, mut expected) = (gpu.stream().unwrap(), random_words(12 * 256));
        let (mut ring, mut arrivals) = (stream.upload(&expected).unwrap(), stream.zeros(1).unwrap());
        run::<Rotate>(&gpu, Launch::new(12, 256).cooperative(), (ring.ptr_mut(), 2, arrivals.ptr_mut()))
            .unwrap();
        expected.rotate_left(2);
        assert_eq!(stream.download(&ring).unwrap(), expected);
    };
    std::thread::scope(|scope| (0..16).for_each(|seed| drop(scope.spawn(move || rotate(seed)))));
}
