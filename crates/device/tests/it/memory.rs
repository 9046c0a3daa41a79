//! Buffers, views, copies, streams and the choice of device.

use std::ptr::NonNull;

use quadriga_device::{Device, DeviceChoice, Error, Gpu, Limits, test_on_gpus};

test_on_gpus!(
    views_reach_their_part_only,
    wrong_lengths_and_gpus_are_errors,
    too_little_memory_says_how_much,
    events_order_pinned_copies_across_streams,
    foreign_memory_is_borrowed_in_place,
);

fn views_reach_their_part_only(gpu: &Gpu) {
    let stream = gpu.stream().unwrap();
    let mut buffer = stream.zeros::<u16>(8).unwrap();
    stream.write(buffer.slice_mut(1..=2), &[7, 8]).unwrap();
    stream.fill_bytes(buffer.slice_mut(3..4), 1).unwrap();
    let (front, back) = buffer.view_mut().split_at(4);
    stream.copy(back, &front).unwrap();
    assert_eq!(stream.download(&buffer).unwrap(), [0, 7, 8, 257, 0, 7, 8, 257]);
    assert_eq!(stream.download(buffer.slice(..2).cast::<u32>()).unwrap(), [7 << 16]);
    assert!(stream.download(&stream.zeros::<f32>(0).unwrap()).unwrap().is_empty());
}

fn wrong_lengths_and_gpus_are_errors(gpu: &Gpu) {
    let stream = gpu.stream().unwrap();
    let mut buffer = gpu.alloc::<u8>(3).unwrap();
    assert_eq!(stream.write(&mut buffer, &[1, 2]), Err(Error::LengthMismatch { expected: 3, actual: 2 }));
    let elsewhere = Gpu::emulated(0).alloc::<u8>(3).unwrap();
    assert!(matches!(stream.download(&elsewhere), Err(Error::NotOnThisGpu(_))));
}

fn too_little_memory_says_how_much(gpu: &Gpu) {
    let all = gpu.limits().memory_bytes;
    let _held = gpu.alloc::<u8>(1000).unwrap();
    let Err(Error::OutOfMemory { wanted, free }) = gpu.alloc::<u8>(all as usize) else { panic!("it fitted") };
    assert!(wanted == all && free < all && free > 0);
    assert!(matches!(gpu.alloc::<u64>(usize::MAX), Err(Error::OutOfMemory { .. })));
    let small = gpu.with_limits(Limits { memory_bytes: 4096, ..Limits::T4 });
    assert_eq!(small.free_memory(), Ok(4096));
    assert!(gpu.alloc::<u8>(4097).is_ok() && small.alloc::<u8>(4097).is_err());
    let filling = small.alloc::<u8>(4096).unwrap();
    assert_eq!(small.alloc::<u8>(1).err(), Some(Error::OutOfMemory { wanted: 1, free: 0 }));
    drop(filling);
    assert_eq!(small.allocated_memory(), 0);
}

fn events_order_pinned_copies_across_streams(gpu: &Gpu) {
    let (up, down, len) = (gpu.stream().unwrap(), gpu.stream().unwrap(), 1 << 22);
    let mut source = Vec::from_iter(0..len as u32);
    let (mut buffer, mut back) = (gpu.alloc(len).unwrap(), gpu.pinned::<u32>(len).unwrap());
    let start = up.record().unwrap();
    // SAFETY: both arrays outlive the registration and are left alone until `end` has happened.
    let end = unsafe {
        let _registered = gpu.register(NonNull::from(&mut source[..]).cast(), len * 4).unwrap();
        up.write_async(&mut buffer, &source).unwrap();
        down.wait(&up.record().unwrap()).unwrap();
        down.read_async(&buffer, &mut back).unwrap();
        down.record().unwrap()
    };
    assert!(!end.since(&start).unwrap().is_zero() && end.is_done().unwrap());
    assert!(*back == source);
}

fn foreign_memory_is_borrowed_in_place(gpu: &Gpu) {
    let stream = gpu.stream().unwrap();
    let owner = stream.zeros::<u32>(4).unwrap();
    let (address, on_host) = (owner.ptr().address(), [0u32; 4]);
    // SAFETY: `owner` and `stream` outlive all that is done with them here.
    unsafe {
        let lent = gpu.borrow_stream(stream.handle());
        lent.write(gpu.borrow_mut::<u32>(address + 4, 2).unwrap(), &[5, 6]).unwrap();
        assert!(matches!(gpu.borrow::<u32>(address + 1, 1), Err(Error::Misaligned { .. })));
        assert!(matches!(gpu.borrow::<u32>(on_host.as_ptr() as u64, 4), Err(Error::NotOnThisGpu(_))));
    }
    assert_eq!(stream.download(&owner).unwrap(), [0, 5, 6, 0]);
}

#[test]
fn devices_are_named_as_users_type_them() {
    assert_eq!("auto".parse(), Ok(DeviceChoice::Auto));
    assert_eq!("CPU".parse(), Ok(DeviceChoice::Cpu));
    assert_eq!("cuda".parse(), Ok(DeviceChoice::Cuda(0)));
    assert_eq!("cuda:3".parse(), Ok(DeviceChoice::Cuda(3)));
    assert_eq!("cuda:x".parse::<DeviceChoice>(), Err(Error::UnknownDevice("cuda:x".to_owned())));
}

#[test]
fn a_gpu_that_is_not_there_is_an_error_but_auto_is_not() {
    assert!(matches!(
        DeviceChoice::Cuda(999).open(),
        Err(Error::NoDriver | Error::NoSuchGpu { ordinal: 999, .. })
    ));
    assert_eq!(matches!(DeviceChoice::Auto.open().unwrap(), Device::Gpu(_)), Gpu::first().is_ok());
}
