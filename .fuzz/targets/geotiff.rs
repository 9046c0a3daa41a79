//! TIFF and GeoTIFF, as a raster and as a dispersal matrix.
#![no_main]

use std::io::Cursor;

use quadriga_coalescence::{Matrix, Raster};
use quadriga_fuzz::{accepted, file, target};
use tiff::encoder::{Compression, DeflateLevel, TiffEncoder, colortype};
use tiff::tags::Tag;

macro_rules! image {
    ($new:ident, $kind:ident, $value:expr, $compression:expr) => {{
        let mut bytes = Cursor::new(vec![]);
        let mut encoder = TiffEncoder::$new(&mut bytes).unwrap().with_compression($compression);
        let mut image = encoder.new_image::<colortype::$kind>(4, 4).unwrap();
        image.rows_per_strip(3).unwrap();
        let tags = image.encoder();
        tags.write_tag(Tag::GdalNodata, "-4.5").unwrap();
        tags.write_tag(Tag::ModelPixelScaleTag, &[10.0, 20.0, 0.0][..]).unwrap();
        tags.write_tag(Tag::ModelTiepointTag, &[0.0, 0.0, 0.0, 100.0, 500.0, 0.0][..]).unwrap();
        tags.write_tag(Tag::GeoKeyDirectoryTag, &[1u16, 1, 0, 1, 1025, 0, 1, 2][..]).unwrap();
        image.write_data(&[$value; 16]).unwrap();
        bytes.into_inner()
    }};
}

fn tiled() -> Vec<u8> {
    let mut bytes = Cursor::new(vec![]);
    let mut encoder = TiffEncoder::new(&mut bytes).unwrap();
    let mut directory = encoder.image_directory().unwrap();
    let offset = directory.write_data(&[1u8; 256][..]).unwrap() as u32;
    let sides = [(Tag::ImageWidth, 3), (Tag::ImageLength, 3), (Tag::TileWidth, 16), (Tag::TileLength, 16)];
    for (tag, value) in sides.into_iter().chain([(Tag::TileOffsets, offset), (Tag::TileByteCounts, 256)]) {
        directory.write_tag(tag, value).unwrap();
    }
    for (tag, value) in [(Tag::BitsPerSample, 8u16), (Tag::PhotometricInterpretation, 3), (Tag::Predictor, 2)]
    {
        directory.write_tag(tag, value).unwrap();
    }
    directory.write_tag(Tag::ModelTransformationTag, &[1.0; 16][..]).unwrap();
    directory.finish().unwrap();
    bytes.into_inner()
}

fn seeds() -> Vec<Vec<u8>> {
    vec![
        image!(new, Gray8, 1, Compression::Packbits),
        image!(new, GrayI16, 2, Compression::Lzw),
        image!(new, Gray32Float, 0.5, Compression::Uncompressed),
        image!(new_big, Gray64Float, 0.5, Compression::Deflate(DeflateLevel::Fast)),
        tiled(),
    ]
}

fn attempt(bytes: &[u8]) -> Option<()> {
    let path = file("map.tif", bytes);
    accepted(|| Matrix::read(&path));
    let raster = accepted(|| Raster::read(&path))?;
    assert_eq!(raster.values().len(), raster.size().0 as usize * raster.size().1 as usize);
    Some(())
}

target!(seeds, attempt);
