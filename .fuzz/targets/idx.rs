//! Images and labels: IDX or `.npy`, gzipped or not.
#![no_main]

use quadriga_common::npy;
use quadriga_fuzz::{accepted, file, scratch, target};
use quadriga_sbs::formats::{read_images, read_labels};

fn seeds() -> Vec<Vec<u8>> {
    let images = [&[0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 2, 0, 0, 0, 3][..], &[7; 12]].concat();
    let labels = vec![0, 0, 0x0B, 1, 0, 0, 0, 2, 0, 1, 0, 2];
    // One stored block, whose checksum is left for the fuzzer to find.
    let gzipped = [&[0x1F, 0x8B, 8, 0, 0, 0, 0, 0, 0, 3, 1, 12, 0, !12, !0][..], &labels, &[0; 8]].concat();
    npy::write(&scratch("seed.npy"), &[1, 2, 2, 3], &[0.5f32; 12]).unwrap();
    vec![images, labels, gzipped, std::fs::read(scratch("seed.npy")).unwrap()]
}

fn attempt(bytes: &[u8]) -> Option<()> {
    let path = file("data", bytes);
    accepted(|| read_labels(&path));
    let images = accepted(|| read_images(&path))?;
    assert_eq!(images.values().len(), images.shape().iter().product::<usize>());
    Some(())
}

target!(seeds, attempt);
