//! The emulator catches faulty kernels, whatever the seed.

use quadriga_conformance::{LONE_LANE, NO_BARRIER, PAST_GLOBAL, PAST_SHARED, Reverse};
use quadriga_device::{Error, Gpu, Launch, Result};

use crate::PTX;

fn reverse(seed: u64, flaw: u32) -> Result<Vec<u32>> {
    let gpu = Gpu::emulated(seed);
    let stream = gpu.stream()?;
    let mut data = stream.upload(&Vec::from_iter(0..64))?;
    let launch = Launch::new(1, 64).shared(64 * 4);
    // SAFETY: the emulator checks every access.
    unsafe { stream.launch(&gpu.function::<Reverse>(&PTX)?, launch, (data.ptr_mut(), flaw)) }?;
    stream.download(&data)
}

fn assert_caught(flaw: u32, cause: &str) {
    for seed in 0..20 {
        let Err(Error::KernelFault { fault, .. }) = reverse(seed, flaw) else {
            panic!("seed {seed} missed it")
        };
        assert!(fault.contains(cause) && fault.contains("conformance"), "{fault}");
    }
}

#[test]
fn the_sound_kernel_passes() {
    for seed in 0..20 {
        assert_eq!(reverse(seed, 0).unwrap(), Vec::from_iter((0..64).rev()));
    }
}

#[test]
fn a_missing_barrier_is_caught() {
    assert_caught(NO_BARRIER, "races with thread");
}

#[test]
fn a_read_past_shared_memory_is_caught() {
    assert_caught(PAST_SHARED, "shared read of 4 bytes out of bounds (offset 256 of 256)");
}

#[test]
fn a_write_past_a_buffer_is_caught() {
    assert_caught(PAST_GLOBAL, "global write of 4 bytes out of bounds (offset 256 of a buffer of 256)");
}

#[test]
fn a_deadlock_is_caught() {
    assert_caught(LONE_LANE, "deadlock");
}

#[test]
#[should_panic(expected = "outside a launch")]
fn kernel_memory_is_out_of_reach_outside_a_launch() {
    simt::Ptr::<u32>::from_address(8).load(0);
}
