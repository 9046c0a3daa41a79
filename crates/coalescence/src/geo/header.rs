//! What the first directory of a TIFF says, checked against the file before any of it is believed.

use std::io::BufReader;
use std::path::Path;

use quadriga_common::FileError;
use tiff::decoder::{ChunkType, Limits};
use tiff::tags::{ByteOrder, Tag};
use tiff::{ColorType, TiffError};

use super::Transform;
use super::grey::Grey;
use super::samples::SampleType;
use crate::Error;

/// The most bytes in a strip or a tile that has to be decoded whole.
const LARGEST_CHUNK: u64 = 2 << 30;
/// None of the compressions that are read gets more bytes than this out of one.
const BEST_RATIO: u64 = 4096;
const UNCOMPRESSED: u16 = 1;

pub(super) type Decoder = tiff::decoder::Decoder<BufReader<Grey>>;

/// What is wrong with a file, before it is said which.
pub(super) enum Fault {
    Decoder(TiffError),
    Invalid(String),
}

impl<E: Into<TiffError>> From<E> for Fault {
    fn from(error: E) -> Self {
        Self::Decoder(error.into())
    }
}

impl Fault {
    pub fn in_file(self, path: &Path) -> Error {
        use std::io::ErrorKind::{InvalidData, InvalidInput, UnexpectedEof};
        match self {
            Self::Decoder(TiffError::IoError(error)) => match error.kind() {
                UnexpectedEof => Error::input(path, "the TIFF file is empty or cut off"),
                InvalidData | InvalidInput => {
                    Error::input(path, format!("the TIFF file is damaged: {error}"))
                }
                _ => FileError::reading(path)(error).into(),
            },
            Self::Decoder(error) => Error::input(path, format!("not a usable TIFF file: {error}")),
            Self::Invalid(reason) => Error::input(path, reason),
        }
    }
}

/// A strip or a tile, without its padding.
#[derive(Clone, Copy)]
pub(super) struct Chunk {
    pub x: u32,
    pub y: u32,
    pub width: u32,
    pub height: u32,
    /// Where it starts in the file. GDAL leaves out one that has no data, or only zeros.
    pub offset: Option<u64>,
}

pub(super) struct Header {
    pub width: u32,
    pub height: u32,
    pub no_data: Option<f64>,
    pub transform: Option<Transform>,
    pub sample: SampleType,
    pub chunks: Vec<Chunk>,
    /// Whether the chunks are strips that hold the values as they are.
    pub is_plain: bool,
    pub is_native_endian: bool,
    pub file_bytes: u64,
}

pub(super) fn decoder(path: &Path) -> Result<Decoder, Fault> {
    let mut limits = Limits::default();
    // It is held against the compressed bytes of a chunk, which are never in memory at once.
    limits.intermediate_buffer_size = usize::MAX;
    Ok(Decoder::new(BufReader::with_capacity(1 << 16, Grey::open(path)?))?.with_limits(limits))
}

fn invalid<T>(reason: impl ToString) -> Result<T, Fault> {
    Err(Fault::Invalid(reason.to_string()))
}

/// A tag whose default is 1.
fn setting(decoder: &mut Decoder, tag: Tag) -> Result<u16, Fault> {
    Ok(decoder.find_tag_unsigned_vec(tag)?.and_then(|values| values.first().copied()).unwrap_or(1))
}

impl Header {
    pub fn read(path: &Path) -> Result<Self, Fault> {
        let decoder = &mut decoder(path)?;
        let ((width, height), sample) = (decoder.dimensions()?, sample_type(decoder)?);
        let (compression, transform) = (compression(decoder)?, transform(decoder)?);
        if setting(decoder, Tag::FillOrder)? != 1 {
            return invalid("its FillOrder has the bits of each byte reversed, which is not read");
        }
        // A position is that of the rows as they are stored, whichever way up they are shown.
        if let (orientation @ 2.., None) = (setting(decoder, Tag::Orientation)?, transform) {
            return invalid(format!(
                "its Orientation is {orientation}, which some programs apply and others ignore: save it with the first row at the top"
            ));
        }
        let is_plain = decoder.get_chunk_type() == ChunkType::Strip
            && compression == UNCOMPRESSED
            && setting(decoder, Tag::Predictor)? == 1;
        let mut header = Self {
            width,
            height,
            no_data: no_data(decoder)?.map(|value| sample.nearest(value)),
            transform,
            sample,
            chunks: vec![],
            is_plain,
            is_native_endian: decoder.byte_order() == ByteOrder::native(),
            file_bytes: path.metadata()?.len(),
        };
        header.find_chunks(decoder, compression != UNCOMPRESSED)?;
        Ok(header)
    }

    fn find_chunks(&mut self, decoder: &mut Decoder, is_compressed: bool) -> Result<(), Fault> {
        let (kind, offsets, sizes) = match decoder.get_chunk_type() {
            ChunkType::Strip => ("strip", Tag::StripOffsets, Tag::StripByteCounts),
            ChunkType::Tile => ("tile", Tag::TileOffsets, Tag::TileByteCounts),
        };
        let extents = decoder.get_tag_u64_vec(offsets)?.into_iter().zip(decoder.get_tag_u64_vec(sizes)?);
        let (across, down) = decoder.chunk_dimensions();
        let (columns, rows) =
            ((0..self.width).step_by(across as usize), (0..self.height).step_by(down as usize));
        let corners = rows.flat_map(|y| columns.clone().map(move |x| (x, y)));
        for (number, ((x, y), (offset, size))) in corners.zip(extents).enumerate() {
            let (width, height) = (across.min(self.width - x), down.min(self.height - y));
            let is_there = size != 0 || offset != 0 && !is_compressed;
            self.chunks.push(Chunk { x, y, width, height, offset: is_there.then_some(offset) });
            if !is_there {
                continue;
            }
            let bytes = self.sample.bytes(across).saturating_mul(height.into());
            // Some writers give no size for what is not compressed.
            let size = if size == 0 { bytes } else { size };
            if bytes > size.saturating_mul(if is_compressed { BEST_RATIO } else { 1 }) {
                return invalid(format!(
                    "the TIFF file is damaged: the {size} bytes of {kind} {number} cannot hold {across} x {height} values"
                ));
            }
            if offset.saturating_add(if is_compressed { size } else { bytes }) > self.file_bytes {
                return invalid(format!("the TIFF file is cut off: {kind} {number} ends after it"));
            }
            if bytes > LARGEST_CHUNK && !self.is_plain {
                return invalid(format!(
                    "{kind} {number} holds {bytes} bytes, and the limit is {LARGEST_CHUNK}: save it with smaller ones"
                ));
            }
        }
        Ok(())
    }
}

fn sample_type(decoder: &mut Decoder) -> Result<SampleType, Fault> {
    let ColorType::Gray(bits) = decoder.colortype()? else {
        let bands = setting(decoder, Tag::SamplesPerPixel)?;
        return invalid(format!("a map has one band, and this has {bands}"));
    };
    let format = setting(decoder, Tag::SampleFormat)?;
    SampleType::new(format, bits).map_or_else(
        || invalid(format!("values of {bits} bits in SampleFormat {format} are not read: save it as 8, 16, 32 or 64-bit numbers")),
        Ok,
    )
}

fn compression(decoder: &mut Decoder) -> Result<u16, Fault> {
    let name = match setting(decoder, Tag::Compression)? {
        known @ (UNCOMPRESSED | 5 | 8 | 32773 | 32946) => return Ok(known),
        2..=4 => "CCITT".to_owned(),
        6 | 7 => "JPEG".to_owned(),
        34887 => "LERC".to_owned(),
        34925 => "LZMA".to_owned(),
        50000 => "ZSTD".to_owned(),
        other => other.to_string(),
    };
    invalid(format!(
        "its compression, {name}, is not read: convert it with `gdal_translate -co COMPRESS=DEFLATE`"
    ))
}

fn no_data(decoder: &mut Decoder) -> Result<Option<f64>, Fault> {
    let text = decoder.find_tag(Tag::GdalNodata)?.map(|tag| tag.into_string()).transpose()?;
    let Some(text) = text.as_deref().map(str::trim).filter(|text| !text.is_empty()) else { return Ok(None) };
    // Writers on Windows and in many locales have left these forms, all of which GDAL reads.
    let unsigned = text.trim_start_matches('-');
    let value = match unsigned {
        _ if unsigned.starts_with("1.#INF") => {
            Ok(if text == unsigned { f64::INFINITY } else { -f64::INFINITY })
        }
        _ if unsigned.starts_with("1.#") => Ok(f64::NAN),
        // The greatest double, rounded up to fifteen digits, is no double.
        _ if unsigned.starts_with(|first: char| first.is_ascii_digit()) => {
            text.replace(',', ".").parse().map(|value: f64| value.clamp(f64::MIN, f64::MAX))
        }
        _ => text.parse(),
    };
    value.map(Some).or_else(|_| invalid(format!("its no-data value, {text:.40?}, is not a number")))
}

fn transform(decoder: &mut Decoder) -> Result<Option<Transform>, Fault> {
    const RASTER_TYPE_KEY: u16 = 1025;
    const PIXEL_IS_POINT: u16 = 2;
    let keys = decoder.find_tag_unsigned_vec::<u16>(Tag::GeoKeyDirectoryTag)?.unwrap_or_default();
    let is_point = keys.chunks_exact(4).any(|key| key == [RASTER_TYPE_KEY, 0, 1, PIXEL_IS_POINT]);
    let mut doubles = |tag| {
        Ok::<_, Fault>(decoder.find_tag(tag)?.and_then(|value| value.into_f64_vec().ok()).unwrap_or_default())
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
    let origin = if is_point { transform.at(-0.5, -0.5) } else { transform.origin };
    // Cells without a size are how some writers say that there is no position.
    let area = transform.column[0] * transform.row[1] - transform.column[1] * transform.row[0];
    Ok((area.is_normal() && origin.iter().all(|at| at.is_finite()))
        .then_some(Transform { origin, ..transform }))
}
