//! TIFF files, written here byte by byte from the specification.

use quadriga_coalescence::*;

use crate::cases::assert_refused;

#[derive(Clone)]
enum Field {
    Longs(Vec<u32>),
    Shorts(Vec<u16>),
    Doubles(Vec<f64>),
    Text(&'static str),
}
use Field::*;

const WIDTH: u16 = 256;
const LENGTH: u16 = 257;
const BITS: u16 = 258;
const COMPRESSION: u16 = 259;
const ORIENTATION: u16 = 274;
const ROWS_PER_STRIP: u16 = 278;
const PREDICTOR: u16 = 317;
const TILE_WIDTH: u16 = 322;
const TILE_LENGTH: u16 = 323;
const FORMAT: u16 = 339;
const SCALE: u16 = 33550;
const TIEPOINT: u16 = 33922;
const NO_DATA: u16 = 42113;

#[derive(Clone, Default)]
struct Tiff {
    is_big_endian: bool,
    is_big: bool,
    fields: std::collections::BTreeMap<u16, Field>,
    /// An empty one is left out, as GDAL does.
    chunks: Vec<Vec<u8>>,
}

impl Tiff {
    fn new(width: u32, length: u32, bits: u32, chunks: Vec<Vec<u8>>) -> Self {
        Self { chunks, ..Self::default() }
            .long(WIDTH, width)
            .long(LENGTH, length)
            .long(BITS, bits)
            .short(262, 1)
    }

    fn with(mut self, tag: u16, field: Field) -> Self {
        self.fields.insert(tag, field);
        self
    }

    fn long(self, tag: u16, value: u32) -> Self {
        self.with(tag, Longs(vec![value]))
    }

    fn short(self, tag: u16, value: u16) -> Self {
        self.with(tag, Shorts(vec![value]))
    }

    fn number(&self, value: u64, len: usize) -> Vec<u8> {
        if self.is_big_endian {
            value.to_be_bytes()[8 - len..].into()
        } else {
            value.to_le_bytes()[..len].into()
        }
    }

    fn bytes(&self) -> Vec<u8> {
        let word = if self.is_big { 8 } else { 4 };
        let mut file = vec![0; 2 * word];
        let mut place = |bytes: &[u8]| {
            file.extend(bytes);
            if bytes.is_empty() { 0 } else { (file.len() - bytes.len()) as u32 }
        };
        let [offsets, sizes] = if self.fields.contains_key(&TILE_WIDTH) { [324, 325] } else { [273, 279] };
        let whole = self
            .clone()
            .with(offsets, Longs(self.chunks.iter().map(|chunk| place(chunk)).collect()))
            .with(sizes, Longs(self.chunks.iter().map(|chunk| chunk.len() as u32).collect()));
        let mut directory = self.number(whole.fields.len() as u64, if self.is_big { 8 } else { 2 });
        for (&tag, field) in &whole.fields {
            let (kind, len, values): (_, _, Vec<u64>) = match field {
                Text(text) => (2, 1, text.bytes().chain([0]).map(u64::from).collect()),
                Shorts(values) => (3, 2, values.iter().map(|&value| value.into()).collect()),
                Longs(values) => (4, 4, values.iter().map(|&value| value.into()).collect()),
                Doubles(values) => (12, 8, values.iter().map(|value| value.to_bits()).collect()),
            };
            let mut value: Vec<u8> = values.iter().flat_map(|&value| self.number(value, len)).collect();
            if value.len() > word {
                value = self.number(place(&value).into(), word);
            }
            value.resize(word, 0);
            let count = self.number(values.len() as u64, word);
            directory.extend([self.number(tag.into(), 2), self.number(kind, 2), count, value].concat());
        }
        directory.extend(vec![0; word]);
        let start = self.number(place(&directory).into(), word);
        let version = if self.is_big { &[43, 8, 0][..] } else { &[42] };
        let mut header = if self.is_big_endian { b"MM" } else { b"II" }.to_vec();
        header.extend(version.iter().flat_map(|&value| self.number(value, 2)).chain(start));
        file[..2 * word].copy_from_slice(&header);
        file
    }

    fn load<T>(&self, read: fn(std::path::PathBuf) -> Result<T>) -> Result<T> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("map.tif"), self.bytes()).unwrap();
        read(folder.path().join("map.tif"))
    }

    fn read(&self) -> Result<Raster> {
        self.load(Raster::read)
    }
}

#[test]
fn every_layout_gives_the_same_values() {
    const SIDE: u32 = 21;
    let value = |x: u32, y: u32| (x * 7 + y * 13) % 16;
    let expected: Vec<_> = (0..SIDE * SIDE).map(|cell| f64::from(value(cell % SIDE, cell / SIDE))).collect();
    let types = [(1, 4), (1, 8), (2, 16), (1, 32), (2, 64), (3, 32), (3, 64)];
    for ((format, bits), flags) in types.into_iter().flat_map(|kind| (0..32).map(move |flags| (kind, flags)))
    {
        let [is_big_endian, is_big, is_tiled, is_packed, is_predicted] =
            [1, 2, 4, 8, 16].map(|bit| flags & bit != 0);
        if bits == 4 && is_predicted {
            continue;
        }
        let mut tiff =
            Tiff { is_big_endian, is_big, ..Tiff::new(SIDE, SIDE, bits, vec![]) }.short(FORMAT, format);
        let (across, down, len) =
            if is_tiled { (16, 16, bits as usize / 8) } else { (SIDE, 8, bits as usize / 8) };
        let row = |tiff: &Tiff, x: u32, y: u32| -> Vec<u8> {
            let words = (x..x + across).map(|x| match (format, bits) {
                (3, 32) => u64::from((value(x, y) as f32).to_bits()),
                (3, _) => f64::from(value(x, y)).to_bits(),
                _ => value(x, y).into(),
            });
            let words: Vec<_> = words.collect();
            match (bits, is_predicted, format) {
                (4, ..) => {
                    words.chunks(2).map(|pair| (pair[0] << 4 | pair.get(1).unwrap_or(&0)) as u8).collect()
                }
                (_, true, 3) => {
                    let planes = (0..len)
                        .rev()
                        .flat_map(|byte| words.iter().map(move |word| (word >> (8 * byte)) as u8));
                    planes
                        .scan(0, |last, byte| Some(byte.wrapping_sub(std::mem::replace(last, byte))))
                        .collect()
                }
                _ => (0..words.len())
                    .map(|at| words[at].wrapping_sub(if is_predicted && at > 0 { words[at - 1] } else { 0 }))
                    .flat_map(|word| tiff.number(word, len))
                    .collect(),
            }
        };
        let literal = |bytes: Vec<u8>| {
            bytes.chunks(100).flat_map(|run| [&[run.len() as u8 - 1], run].concat()).collect()
        };
        for (x, y) in
            (0..SIDE).step_by(down).flat_map(|y| (0..SIDE).step_by(across as usize).map(move |x| (x, y)))
        {
            let rows = (y..y + down as u32).filter(|&y| is_tiled || y < SIDE).map(|y| row(&tiff, x, y));
            let chunk = rows.flat_map(|row| if is_packed { literal(row) } else { row }).collect();
            tiff.chunks.push(chunk);
        }
        let tiff = if is_tiled {
            tiff.long(TILE_WIDTH, 16).long(TILE_LENGTH, 16)
        } else {
            tiff.long(ROWS_PER_STRIP, 8)
        }
        .short(COMPRESSION, if is_packed { 32773 } else { 1 })
        .short(PREDICTOR, if is_predicted { format.max(2) } else { 1 });
        assert_eq!(tiff.read().unwrap().values(), expected, "format {format}, {bits} bits, flags {flags}");
        let weights = tiff.load(Matrix::read).unwrap();
        let found = weights.entries().iter().map(|&(y, x, weight)| ((y * SIDE + x) as usize, weight));
        assert!(found.eq(expected.iter().copied().enumerate().filter(|cell| cell.1 != 0.0)));
    }
}

#[test]
fn a_position_is_that_of_the_outer_corner() {
    let one = || Tiff::new(1, 1, 8, vec![vec![1]]);
    let tied = |size| {
        one()
            .with(SCALE, Doubles(vec![size, 20.0, 0.0]))
            .with(TIEPOINT, Doubles(vec![1.0, 2.0, 0.0, 110.0, 460.0, 0.0]))
    };
    let position = |tiff: Tiff| tiff.read().unwrap().transform;
    let north_up = Transform { origin: [100.0, 500.0], column: [10.0, 0.0], row: [0.0, -20.0] };
    assert_eq!(position(tied(10.0).short(ORIENTATION, 4)), Some(north_up));
    let as_points = tied(10.0).with(34735, Shorts(vec![1, 1, 0, 1, 1025, 0, 1, 2]));
    assert_eq!(position(as_points), Some(Transform { origin: [95.0, 510.0], ..north_up }));
    let turned = [[1.0, 2.0, 0.0, 7.0], [3.0, 4.0, 0.0, 8.0], [0.0; 4], [0.0, 0.0, 0.0, 1.0]].concat();
    assert_eq!(position(one().with(34264, Doubles(turned))).unwrap().at(1.0, 10.0), [28.0, 51.0]);
    assert_eq!([position(tied(0.0)), position(tied(f64::NAN))], [None; 2]);
}

#[test]
fn no_data_matches_what_is_stored() {
    let (single, double) =
        (|value: f32| value.to_le_bytes().to_vec(), |value: f64| value.to_le_bytes().to_vec());
    for (text, stored) in [
        ("-3.40282e+38", single(f32::MIN)),
        ("-3.40282306073709653e+38", single(f32::from_bits(0xFF7F_FFFD))),
        ("-3.40282e+38", single(-3.40282e38)),
        ("-9999,9", single(-9999.9)),
        ("-1.#INF", single(f32::NEG_INFINITY)),
        ("-inf", double(f64::NEG_INFINITY)),
        ("-1.79769313486232e+308", double(f64::MIN)),
        ("1.79769e+308 ", double(f64::MAX)),
    ] {
        let tiff = Tiff::new(1, 2, 8 * stored.len() as u32, vec![stored, vec![]]).long(ROWS_PER_STRIP, 1);
        let raster = tiff.short(FORMAT, 3).with(NO_DATA, Text(text)).read().unwrap();
        assert_eq!(raster.values(), [raster.no_data.unwrap(); 2], "{text}");
    }
}

#[test]
fn what_cannot_be_read_rightly_is_named() {
    let small = || Tiff::new(2, 2, 8, vec![vec![1; 4]]);
    let vast = || Tiff::new(1 << 15, 1 << 15, 8, vec![vec![1; 4]]);
    for (tiff, word) in [
        (small().short(ORIENTATION, 4), "Orientation"),
        (small().short(266, 2), "FillOrder"),
        (small().short(277, 2), "has 2"),
        (small().short(COMPRESSION, 50000), "ZSTD"),
        (small().short(COMPRESSION, 8), "damaged"),
        (small().short(FORMAT, 3).short(PREDICTOR, 3), "8 bits"),
        (small().with(NO_DATA, Text("none")), "no-data"),
        (small().long(TILE_WIDTH, u32::MAX).long(TILE_LENGTH, 16).short(COMPRESSION, 5), "cannot hold"),
        (vast(), "cannot hold"),
        (vast().short(COMPRESSION, 8), "cannot hold"),
        (Tiff::new(u32::MAX, u32::MAX, 64, vec![vec![]]), "4294967295 x 4294967295"),
    ] {
        assert_refused(tiff.read(), &["map.tif", word]);
        assert_refused(tiff.load(Matrix::read), &["map.tif", word]);
    }
}

#[test]
fn a_vast_raster_that_stores_nothing_is_refused() {
    assert_refused(Tiff::new(117_440_516, 4, 8, vec![vec![]]).read(), &["map.tif", "stores 0 of"]);
}

#[test]
fn a_matrix_takes_no_time_over_what_is_left_out() {
    assert_eq!(Tiff::new(1 << 18, 1 << 18, 64, vec![vec![]]).load(Matrix::read).unwrap().entries(), []);
}

#[test]
fn a_tag_cannot_claim_more_than_the_file() {
    let (file, mut bytes) =
        (tempfile::NamedTempFile::new().unwrap(), Tiff::new(1, 1, 8, vec![vec![1]]).bytes());
    // The count of the last entry, which comes before its value and the link to the next directory.
    let count = bytes.len() - 12;
    bytes[count..count + 4].copy_from_slice(&8_000_000u32.to_le_bytes());
    std::fs::write(&file, bytes).unwrap();
    assert_refused(Raster::read(&file), &["tag 279 claims 8000000"]);
}

#[test]
fn a_big_tiff_with_an_entry_of_unknown_type_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut bytes = Tiff { is_big: true, ..Tiff::new(1, 1, 8, vec![vec![1]]) }.bytes();
    // The type of the last entry, which comes before its count, its value and the link to the next directory.
    let kind = bytes.len() - 26;
    bytes[kind] = 15;
    std::fs::write(&file, bytes).unwrap();
    assert_refused(Raster::read(&file), &["tag 279 has the unknown type 15"]);
}
