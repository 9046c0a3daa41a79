//! The emulated GPU, and macros that run one test body on each device.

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
