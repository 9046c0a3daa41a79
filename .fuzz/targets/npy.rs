//! NumPy's `.npy` files.
#![no_main]

use quadriga_common::npy;
use quadriga_fuzz::{accepted, target};

fn seeds() -> Vec<Vec<u8>> {
    let array = |dtype: &str, order: &str, shape: &str| {
        let header = format!("{{'descr': '{dtype}', 'fortran_order': {order}, 'shape': {shape}, }}\n");
        [npy::MAGIC, &[1, 0, header.len() as u8, 0], header.as_bytes(), &[1; 48]].concat()
    };
    vec![
        array("<f4", "False", "(3, 4)"),
        array(">i8", "True", "(1, 2, 3)"),
        array("|b1", "False", "(48,)"),
        array("<f2", "True", "()"),
    ]
}

fn attempt(bytes: &[u8]) -> Option<()> {
    let array = accepted(|| npy::read_from(bytes, bytes.len() as u64))?;
    let len: usize = if array.shape.contains(&0) { 0 } else { array.shape.iter().product() };
    assert!(array.clone().into_vec::<f32>().ok().is_none_or(|values| values.len() == len));
    assert_eq!(array.into_vec::<u32>().ok()?.len(), len);
    Some(())
}

target!(seeds, attempt);
