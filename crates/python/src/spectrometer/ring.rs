//! Making, feeding and emptying psrdada rings.

use pyo3::prelude::*;
use quadriga_spectrometer::input::LiveRing;
use quadriga_spectrometer::ring::{self, End, Next, Shape, Writer};

use super::Bytes;
use crate::arrays::slice;
use crate::convert::{Object, array};
use crate::error::{Error, Result};
use crate::work::{Watch, detached};

/// Blocks, their bytes, a header's bytes, and readers.
type Sizes = (usize, usize, usize, usize);
/// Whether it is connected, the blocks and headers that wait for it, and the block that it is at.
type Reader = (bool, usize, usize, u64);

#[pyfunction]
pub fn ring_create(py: Python<'_>, key: &str, sizes: Sizes) -> Result<()> {
    let (blocks, block_bytes, header_bytes, readers) = sizes;
    detached(py, || ring::create(key.parse()?, Shape { blocks, block_bytes, header_bytes, readers }))
}

#[pyfunction]
pub fn ring_destroy(key: &str) -> Result<()> {
    Ok(ring::destroy(key.parse()?)?)
}

/// Its sizes, whether it has a writer and an observation, the blocks written, and its readers.
#[pyfunction]
pub fn ring_status(key: &str) -> Result<(Sizes, bool, bool, u64, Vec<Reader>)> {
    let status = ring::status(key.parse()?)?;
    let Shape { blocks, block_bytes, header_bytes, readers } = status.shape;
    let places = status
        .readers
        .iter()
        .map(|place| (place.is_connected, place.blocks_waiting, place.headers_waiting, place.block));
    let sizes = (blocks, block_bytes, header_bytes, readers);
    Ok((sizes, status.has_writer, status.is_observing, status.blocks_written, places.collect()))
}

/// Writes one observation from an iterable of byte arrays.
#[pyfunction]
pub fn ring_write(key: &str, header: &[u8], pieces: &Object) -> Result<()> {
    let py = pieces.py();
    let watch = Watch::silent();
    let mut writer = Writer::open(key.parse()?, watch.stop.clone())?;
    watch.run(py, true, |_| writer.begin(header))?;
    for piece in pieces.try_iter()? {
        let piece: Bytes = piece?.extract()?;
        let bytes = slice(&piece)?;
        watch.run(py, true, |_| writer.write(bytes))?;
        py.check_signals()?;
    }
    Ok(writer.finish()?)
}

/// Reads one observation: its header, its data, and whether its writer died.
#[pyfunction]
pub fn ring_read<'py>(py: Python<'py>, key: &str) -> Result<(Vec<u8>, Object<'py>, bool)> {
    let watch = Watch::silent();
    let (header, data, end) = watch.run(py, true, |_| {
        let mut ring = LiveRing::open(key.parse()?, watch.stop.clone())?;
        let (header, mut data) = (ring.header()?.to_bytes(), Vec::new());
        loop {
            match ring.next_block()? {
                Next::Block(block) => data.extend_from_slice(block),
                Next::End(end) => return Ok::<_, Error>((header, data, end)),
            }
        }
    })?;
    Ok((header, array(py, data), end == End::WriterDied))
}
