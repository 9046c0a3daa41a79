//! Reading the first image of a one-band TIFF of any numeric type, a piece at a time.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use rayon::prelude::*;
use tiff::decoder::{ChunkType, Decoder, DecodingResult, Limits};
use tiff::tags::{ByteOrder, Tag};
use tiff::{ColorType, TiffError, TiffResult};

use super::Transform;
use super::grey::Grey;
use crate::{Error, Result};

/// The most bytes in one decoded strip or tile.
const LARGEST_CHUNK: usize = 2 << 30;
/// Values in a piece of an uncompressed strip, which may be the whole image.
const PIECE: usize = 1 << 15;

pub(super) struct GeoTiff<'a> {
    path: &'a Path,
    decoder: Decoder<BufReader<Grey>>,
    pub width: u32,
    pub height: u32,
    pub no_data: Option<f64>,
    pub transform: Option<Transform>,
}

/// Whole rows of a strip or a tile.
pub(super) struct Piece<'a> {
    pub x: u32,
    pub y: u32,
    pub width: usize,
    pub values: &'a [f64],
}

impl Piece<'_> {
    pub fn rows(&self) -> impl Iterator<Item = (u32, &[f64])> {
        (self.y..).zip(self.values.chunks_exact(self.width))
    }
}

fn describe(path: &Path, error: TiffError) -> Error {
    match error {
        TiffError::IoError(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
            Error::input(path, "the TIFF file is empty or cut off")
        }
        TiffError::IoError(error) => quadriga_common::FileError::reading(path)(error).into(),
        error => Error::input(path, format!("not a usable TIFF file: {error}")),
    }
}

fn decoder(path: &Path) -> TiffResult<Decoder<BufReader<Grey>>> {
    let mut limits = Limits::default();
    (limits.decoding_buffer_size, limits.intermediate_buffer_size) = (LARGEST_CHUNK, LARGEST_CHUNK);
    Ok(Decoder::new(BufReader::with_capacity(1 << 16, Grey::open(path)?))?.with_limits(limits))
}

impl<'a> GeoTiff<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let mut image = Self::read_header(path).map_err(|error| describe(path, error))?;
        match image.decoder.colortype().map_err(|error| describe(path, error))? {
            ColorType::Gray(1 | 8 | 16 | 32 | 64) => Ok(image),
            other => Err(Error::input(
                path,
                format!("a map has one band of 1, 8, 16, 32 or 64 bits, and this is {other:?}"),
            )),
        }
    }

    fn read_header(path: &'a Path) -> TiffResult<Self> {
        let mut decoder = decoder(path)?;
        let (width, height) = decoder.dimensions()?;
        let no_data = decoder.find_tag(Tag::GdalNodata)?.map(|tag| tag.into_string()).transpose()?;
        let mut no_data = no_data.and_then(|text| text.trim().parse::<f64>().ok());
        if is_float(&mut decoder, 32)? {
            // The extremes are often written with six digits.
            let is_extreme = |value: f64| (value.abs() / f64::from(f32::MAX) - 1.0).abs() < 1e-5;
            no_data = no_data.map(|value| {
                f64::from(if is_extreme(value) { f32::MAX.copysign(value as f32) } else { value as f32 })
            });
        }
        let transform = transform(&mut decoder)?;
        Ok(Self { path, decoder, width, height, no_data, transform })
    }

    /// Folds every piece of the image into one of several accumulators, in parallel and in order.
    pub fn fold<A: Default + Send>(mut self, visit: impl Fn(&mut A, Piece) + Sync) -> Result<Vec<A>> {
        let path = self.path;
        let mut fold = || {
            // GDAL leaves out a strip or tile that has no data, or only zeros.
            let is_tiled = self.decoder.get_chunk_type() == ChunkType::Tile;
            let sizes = self.decoder.get_tag_u64_vec(if is_tiled {
                Tag::TileByteCounts
            } else {
                Tag::StripByteCounts
            })?;
            let blank = self.no_data.unwrap_or(0.0);
            let plain = self.plain_strips()?.filter(|_| !sizes.contains(&0));
            let (chunk_width, chunk_height) = self.decoder.chunk_dimensions();
            let chunk_height = chunk_height.min(self.height).max(1);
            let (width, across) = (self.width, self.width.div_ceil(chunk_width.max(1)));
            let units = if plain.is_some() {
                self.height
            } else {
                across.saturating_mul(self.height.div_ceil(chunk_height))
            };
            let share = units.div_ceil(rayon::current_num_threads() as u32).max(1);
            let is_bitmap = self.decoder.colortype()? == ColorType::Gray(1);
            let read_share = |first: u32| {
                let (mut sum, last) = (A::default(), units.min(first.saturating_add(share)));
                if let Some(strips) = &plain {
                    read_plain(path, strips, chunk_height, width, first..last, |piece| {
                        visit(&mut sum, piece)
                    })?;
                    return Ok(sum);
                }
                let mut decoder = decoder(path)?;
                for chunk in first..last {
                    let (width, rows) = decoder.chunk_data_dimensions(chunk);
                    let (x, y, width) =
                        (chunk % across * chunk_width, chunk / across * chunk_height, width as usize);
                    if sizes.get(chunk as usize) == Some(&0) {
                        let values = &vec![blank; width];
                        (y..y + rows).for_each(|y| visit(&mut sum, Piece { x, y, width, values }));
                    } else {
                        visit(
                            &mut sum,
                            Piece {
                                x,
                                y,
                                width,
                                values: &widen(decoder.read_chunk(chunk)?, is_bitmap.then_some(width)),
                            },
                        );
                    }
                }
                Ok(sum)
            };
            (0..units.div_ceil(share))
                .into_par_iter()
                .map(|part| read_share(part * share))
                .collect::<TiffResult<_>>()
        };
        fold().map_err(|error| describe(path, error))
    }

    /// The offsets of the strips, if they hold doubles just as this machine does.
    fn plain_strips(&mut self) -> TiffResult<Option<Vec<u64>>> {
        let decoder = &mut self.decoder;
        let is_plain = decoder.get_chunk_type() == ChunkType::Strip
            && decoder.byte_order() == ByteOrder::native()
            && is_float(decoder, 64)?
            && decoder.find_tag_unsigned::<u16>(Tag::Compression)?.unwrap_or(1) == 1
            && decoder.find_tag_unsigned::<u16>(Tag::Predictor)?.unwrap_or(1) == 1;
        is_plain.then(|| decoder.get_tag_u64_vec(Tag::StripOffsets)).transpose()
    }
}

fn is_float(decoder: &mut Decoder<BufReader<Grey>>, bits: u8) -> TiffResult<bool> {
    let format = decoder.find_tag_unsigned_vec::<u16>(Tag::SampleFormat)?;
    Ok(format.is_some_and(|format| format == [3]) && decoder.colortype()? == ColorType::Gray(bits))
}

/// The decoder reads a strip whole, and writers put an uncompressed gigabyte into one.
fn read_plain(
    path: &Path,
    strips: &[u64],
    strip_rows: u32,
    width: u32,
    rows: std::ops::Range<u32>,
    mut visit: impl FnMut(Piece),
) -> TiffResult<()> {
    let (mut file, mut buffer) = (File::open(path)?, vec![0.0; PIECE]);
    for y in rows {
        let strip = strips
            .get((y / strip_rows) as usize)
            .ok_or(std::io::Error::from(std::io::ErrorKind::UnexpectedEof))?;
        file.seek(SeekFrom::Start(strip.saturating_add(u64::from(y % strip_rows) * u64::from(width) * 8)))?;
        for x in (0..width).step_by(PIECE) {
            let values = &mut buffer[..PIECE.min((width - x) as usize)];
            file.read_exact(bytemuck::cast_slice_mut(values))?;
            visit(Piece { x, y, width: values.len(), values });
        }
    }
    Ok(())
}

fn widen(chunk: DecodingResult, bitmap_width: Option<usize>) -> Vec<f64> {
    fn all<T: Into<f64>>(values: Vec<T>) -> Vec<f64> {
        values.into_iter().map(Into::into).collect()
    }
    match (chunk, bitmap_width) {
        (DecodingResult::U8(bytes), Some(width)) => bytes
            .chunks_exact(width.div_ceil(8))
            .flat_map(|row| (0..width).map(|x| f64::from(row[x / 8] >> (7 - x % 8) & 1)))
            .collect(),
        (DecodingResult::U8(values), _) => all(values),
        (DecodingResult::U16(values), _) => all(values),
        (DecodingResult::U32(values), _) => all(values),
        (DecodingResult::I8(values), _) => all(values),
        (DecodingResult::I16(values), _) => all(values),
        (DecodingResult::I32(values), _) => all(values),
        (DecodingResult::F16(values), _) => all(values),
        (DecodingResult::F32(values), _) => all(values),
        (DecodingResult::F64(values), _) => values,
        (DecodingResult::U64(values), _) => values.into_iter().map(|value| value as f64).collect(),
        (DecodingResult::I64(values), _) => values.into_iter().map(|value| value as f64).collect(),
    }
}

fn transform(decoder: &mut Decoder<BufReader<Grey>>) -> TiffResult<Option<Transform>> {
    const RASTER_TYPE_KEY: u16 = 1025;
    const PIXEL_IS_POINT: u16 = 2;
    let keys = decoder.find_tag_unsigned_vec::<u16>(Tag::GeoKeyDirectoryTag)?.unwrap_or_default();
    let is_point = keys.chunks_exact(4).any(|key| key == [RASTER_TYPE_KEY, 0, 1, PIXEL_IS_POINT]);
    let mut doubles = |tag| {
        Ok::<_, TiffError>(
            decoder.find_tag(tag)?.and_then(|value| value.into_f64_vec().ok()).unwrap_or_default(),
        )
    };
    let (matrix, scale, tie) = (
        doubles(Tag::ModelTransformationTag)?,
        doubles(Tag::ModelPixelScaleTag)?,
        doubles(Tag::ModelTiepointTag)?,
    );
    let transform = match (&matrix[..], &scale[..], &tie[..]) {
        (&[a, b, _, x, c, d, _, y, ..], _, _) => Transform { origin: [x, y], column: [a, c], row: [b, d] },
        (_, &[dx, dy, ..], &[i, j, _, x, y, ..]) => {
            Transform { origin: [x - i * dx, y + j * dy], column: [dx, 0.0], row: [0.0, -dy] }
        }
        _ => return Ok(None),
    };
    Ok(Some(if is_point { Transform { origin: transform.at(-0.5, -0.5), ..transform } } else { transform }))
}
