//! Runs a Spike-by-Spike layer in buffers and on a stream that `cust` owns, without a copy.
//!
//! In this folder, `cargo run --release --example lend`. If `cust` does not find CUDA, set
//! `CUDA_LIBRARY_PATH` to a folder with `lib64/libcuda.so` and `include/cuda.h`.

use cust::memory::{AsyncCopyDestination, DeviceBuffer, LockedBuffer};
use cust::prelude::{SliceExt, Stream, StreamFlags};
use quadriga_device::{Device, Gpu};
use quadriga_sbs::{Dataset, Draw, Engine, Layer, Tensor, TensorMut};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (layer, images) = (Layer::spiking(1, 32, 5, 400), Dataset::patterns(64, 24, 10, 1).images);
    let weights = layer.random_weights([0.0, 1.0], 1, 0)?;
    let (weights_shape, h_shape) = (layer.weights_shape(), layer.output_shape(images.shape())?);
    let h_len = h_shape.iter().product();

    // Both libraries use the primary context of GPU 0.
    let _context = cust::quick_init()?;
    let gpu = Gpu::open(0)?;
    let stream = Stream::new(StreamFlags::NON_BLOCKING, None)?;
    let (their_weights, their_h) = (weights.as_slice().as_dbuf()?, DeviceBuffer::<f32>::zeroed(h_len)?);
    let mut their_images = DeviceBuffer::<f32>::zeroed(images.values().len())?;
    let pinned = LockedBuffer::from_slice(images.values())?;
    gpu.synchronize()?;
    // SAFETY: both outlive the copy, for which the engine's call waits.
    unsafe { their_images.async_copy_from(&pinned, &stream) }?;

    let address = |buffer: &DeviceBuffer<f32>| buffer.as_device_ptr().as_raw();
    // SAFETY: the stream and the buffers outlive the engine and its call. The one write that may not
    // have finished is on that stream, and `cust` touches nothing until the call has returned.
    let (mut engine, input, lent_weights, h) = unsafe {
        (
            Engine::on_stream(gpu.borrow_stream(stream.as_inner() as usize))?,
            Tensor::device(gpu.borrow(address(&their_images), their_images.len())?, &images.shape()),
            Tensor::device(gpu.borrow(address(&their_weights), weights.len())?, &weights_shape),
            TensorMut::device(gpu.borrow_mut(address(&their_h), h_len)?, &h_shape),
        )
    };
    engine.forward(&layer, &input, &lent_weights, Draw::default(), h)?;

    let mut expected = vec![0.0; h_len];
    let (weights, h) = (Tensor::host(&weights, &weights_shape), TensorMut::host(&mut expected, &h_shape));
    Engine::new(&Device::Gpu(gpu))?.forward(&layer, &images.tensor(), &weights, Draw::default(), h)?;
    assert!(their_h.as_host_vec()? == expected, "the results differ");
    println!("{h_len} values in cust's buffer equal those of the same call on host memory");
    Ok(())
}
