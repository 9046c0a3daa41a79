//! The emulated GPU, macros that run one test body on each device, and the checks that every
//! engine's GPU path must pass.

use std::fmt::Debug;
use std::sync::Barrier;

use crate::backend::emulator::Emulator;
use crate::{Gpu, GpuInfo, Limits};

impl Limits {
    /// The emulator's usual card. Its odd number of multiprocessors catches plans that halve it.
    pub const EMULATED: Self = Self {
        multiprocessors: 3,
        threads_per_multiprocessor: 1024,
        shared_per_block: 96 << 10,
        shared_per_multiprocessor: 96 << 10,
        l2_bytes: 4 << 20,
        memory_bytes: 4 << 30,
    };
}

impl Gpu {
    /// A GPU emulated on the host. `seed` fixes the order in which its threads run.
    pub fn emulated(seed: u64) -> Self {
        Self::emulated_with(Limits::EMULATED, seed)
    }

    /// An emulated GPU with other limits. Keep to 8 multiprocessors or fewer: every resident
    /// thread of a cooperative launch needs a stack.
    pub fn emulated_with(limits: Limits, seed: u64) -> Self {
        let info =
            GpuInfo { ordinal: None, name: "host emulator".to_owned(), compute_capability: (7, 0), limits };
        Self::new(Box::new(Emulator::new(limits, seed)), info)
    }

    /// Whether it is the emulator, on which a test should do less.
    pub fn is_emulated(&self) -> bool {
        self.info().ordinal.is_none()
    }
}

/// Checks that `job` gives `expected` 100 times over. The emulator does it twice: it orders the
/// threads differently at each launch.
#[track_caller]
pub fn assert_repeats<T: PartialEq + Debug>(gpu: &Gpu, expected: &T, mut job: impl FnMut() -> T) {
    for repeat in 0..if gpu.is_emulated() { 2 } else { 100 } {
        assert_eq!(&job(), expected, "repeat {repeat}");
    }
}

/// Checks that `job` gives `expected` in two threads that share `gpu`, 20 times in each, or once
/// on the emulator.
pub fn assert_from_two_threads<T: PartialEq + Debug + Sync>(
    gpu: &Gpu,
    expected: &T,
    job: impl Fn() -> T + Sync,
) {
    let start = Barrier::new(2);
    let run = || {
        start.wait();
        for repeat in 0..if gpu.is_emulated() { 1 } else { 20 } {
            assert_eq!(&job(), expected, "repeat {repeat} beside another thread");
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(run);
        run()
    })
}

/// `gpu` held to the limits of a T4, and to those of a small laptop card.
pub fn smaller_cards(gpu: &Gpu) -> [Gpu; 2] {
    [Limits::T4, Limits::LAPTOP].map(|limits| gpu.with_limits(limits))
}

/// For each named `fn(&Device)`, makes the tests `NAME::cpu`, `NAME::emulator` and `NAME::cuda`.
/// The last is ignored unless tests are run with `--ignored`, and then fails without a GPU.
#[macro_export]
macro_rules! test_on_devices {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn cpu() {
                super::$name(&$crate::Device::Cpu)
            }

            $crate::test_on_gpus!(@tests |gpu| super::$name(&$crate::Device::Gpu(gpu)));
        }
    )+};
}

/// For each named `fn(&Gpu)`, makes the tests `NAME::emulator` and `NAME::cuda`, as
/// [`test_on_devices!`] does.
#[macro_export]
macro_rules! test_on_gpus {
    (@tests |$gpu:ident| $body:expr) => {
        #[test]
        fn emulator() {
            let $gpu = $crate::Gpu::emulated(1);
            $body
        }

        #[test]
        #[ignore = "needs a GPU"]
        fn cuda() {
            let $gpu = $crate::Gpu::open(0).expect("a GPU");
            $body
        }
    };
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            $crate::test_on_gpus!(@tests |gpu| super::$name(&gpu));
        }
    )+};
}
