//! The host code of `docs/writing-kernels.md`.

use std::num::NonZeroU16;

use quadriga_device::{Gpu, Launch, Ptx, Result};
use quadriga_tutorial::{Histogram, bin_of};

static PTX: Ptx = Ptx(include!("../ptx/index.rs"));

fn histogram(gpu: &Gpu, values: &[f32], bins: NonZeroU16) -> Result<Vec<u32>> {
    let (stream, bins) = (gpu.stream()?, u32::from(bins.get()));
    let values = stream.upload(values)?;
    let mut counts = stream.zeros(bins as usize)?;
    let kernel = gpu.function::<Histogram>(&PTX)?;
    let shape = Launch::striding(gpu, values.len(), 256).shared(4 * bins);
    // SAFETY: the lengths are the buffers' own, and `bin_of` stays below `bins`.
    unsafe { stream.launch(&kernel, shape, (values.ptr(), values.len(), counts.ptr_mut(), bins)) }?;
    stream.download(&counts)
}

fn counts_as_the_cpu_does(gpu: &Gpu) {
    let random = (0..5000).map(|i| simt::rng::uniform(simt::rng::philox(42, [i, 0, 0, 0])[0]));
    let values: Vec<f32> = random.chain([-1.0, 7.0, f32::NAN]).collect();
    let mut expected = vec![0; 10];
    for &value in &values {
        expected[bin_of(value, 10) as usize] += 1;
    }
    assert_eq!(histogram(gpu, &values, NonZeroU16::new(10).unwrap()), Ok(expected));
}

quadriga_device::test_on_gpus!(counts_as_the_cpu_does);

#[test]
fn the_guide_shows_this_code() {
    let code =
        [include_str!("../Cargo.toml"), include_str!("../src/lib.rs"), include_str!("tutorial.rs")].concat();
    let blocks = include_str!("../../../docs/writing-kernels.md").split("```");
    let shown: Vec<_> =
        blocks.filter_map(|block| block.strip_prefix("rust\n").or(block.strip_prefix("toml\n"))).collect();
    assert!(!shown.is_empty());
    for block in shown {
        assert!(code.contains(block), "the guide has code that is not compiled:\n{block}");
    }
}
