//! Reading the first image of a one-band TIFF of any numeric type, a piece of a row at a time.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use rayon::prelude::*;

use super::header::{Fault, Header, decoder};
use crate::Result;

/// The most values in a piece. A multiple of eight, so that each piece starts on a byte.
const PIECE: u32 = 1 << 15;

pub(super) struct GeoTiff<'a> {
    path: &'a Path,
    pub header: Header,
}

/// Neighbouring values of one row.
pub(super) struct Piece<'a> {
    pub x: u32,
    pub y: u32,
    pub values: &'a [f64],
}

/// The first column and the width of each piece of a row.
fn pieces(width: u32) -> impl Iterator<Item = (u32, u32)> {
    (0..width).step_by(PIECE as usize).map(move |x| (x, PIECE.min(width - x)))
}

impl<'a> GeoTiff<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        Ok(Self { path, header: Header::read(path).map_err(|fault| fault.in_file(path))? })
    }

    /// Folds the pieces into one of several accumulators, in parallel and in order. Chunks that the file leaves out have none.
    pub fn fold<A: Default + Send>(&self, visit: impl Fn(&mut A, Piece) + Sync) -> Result<Vec<A>> {
        let units = if self.header.is_plain { self.header.height } else { self.header.chunks.len() as u32 };
        let share = units.div_ceil(rayon::current_num_threads() as u32).max(1);
        let read_share = |part: u32| {
            let (mut sum, units) =
                (A::default(), part * share..units.min((part * share).saturating_add(share)));
            let visit = |piece: Piece| visit(&mut sum, piece);
            if self.header.is_plain { self.read_rows(units, visit) } else { self.decode_chunks(units, visit) }
                .map(|()| sum)
        };
        let sums = (0..units.div_ceil(share)).into_par_iter().map(read_share);
        sums.collect::<std::result::Result<_, _>>().map_err(|fault| fault.in_file(self.path))
    }

    /// The decoder reads a strip whole, and writers put an uncompressed gigabyte into one.
    fn read_rows(&self, rows: Range<u32>, mut visit: impl FnMut(Piece)) -> std::result::Result<(), Fault> {
        let Header { width, sample, ref chunks, is_native_endian, .. } = self.header;
        let mut file = BufReader::new(File::open(self.path)?);
        let [mut buffer, mut room] = [(); 2].map(|()| vec![0.0f64; PIECE.min(width) as usize]);
        for strip in chunks {
            let rows = rows.start.max(strip.y)..rows.end.min(strip.y + strip.height);
            let Some(offset) = strip.offset.filter(|_| !rows.is_empty()) else { continue };
            file.seek(SeekFrom::Start(offset + u64::from(rows.start - strip.y) * sample.bytes(width)))?;
            for (y, (x, len)) in rows.flat_map(|y| pieces(width).map(move |piece| (y, piece))) {
                let bytes = &mut bytemuck::cast_slice_mut(&mut buffer)[..sample.bytes(len) as usize];
                file.read_exact(bytes)?;
                if !is_native_endian {
                    bytes.chunks_exact_mut(sample.bytes(1) as usize).for_each(<[u8]>::reverse);
                }
                visit(Piece { x, y, values: sample.values(bytes, &mut room[..len as usize]) });
            }
        }
        Ok(())
    }

    fn decode_chunks(
        &self,
        numbers: Range<u32>,
        mut visit: impl FnMut(Piece),
    ) -> std::result::Result<(), Fault> {
        let Header { width, sample, ref chunks, .. } = self.header;
        let (mut decoder, mut room) = (decoder(self.path)?, vec![0.0; PIECE.min(width) as usize]);
        let mut buffer: Vec<u8> = vec![];
        for (number, chunk) in numbers.map(|number| (number, chunks[number as usize])) {
            if chunk.offset.is_none() {
                continue;
            }
            let row_bytes = sample.bytes(chunk.width) as usize;
            let len = row_bytes * chunk.height as usize;
            if buffer.len() < len {
                let too_large =
                    |()| Fault::Invalid(format!("there is no memory for a strip or tile of {len} bytes"));
                buffer = bytemuck::try_zeroed_vec(len).map_err(too_large)?;
            }
            decoder.read_chunk_bytes(number, &mut buffer[..len])?;
            for (row, y) in buffer[..len].chunks_exact(row_bytes).zip(chunk.y..chunk.y + chunk.height) {
                for (x, len) in pieces(chunk.width) {
                    let bytes = &row[sample.bytes(x) as usize..][..sample.bytes(len) as usize];
                    visit(Piece {
                        x: chunk.x + x,
                        y,
                        values: sample.values(bytes, &mut room[..len as usize]),
                    });
                }
            }
        }
        Ok(())
    }
}
