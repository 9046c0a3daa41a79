//! The numeric types of a TIFF, and their values as doubles.

use half::f16;

/// How one value is stored.
#[derive(Clone, Copy)]
pub(super) struct SampleType {
    pub bits: u8,
    is_float: bool,
    widen: fn(&[u8], &mut [f64]),
}

macro_rules! from_bytes {
    ($type:ty) => {
        |bytes, values| each(bytes, values, |word| <$type>::from_ne_bytes(word) as f64)
    };
}

fn each<const N: usize>(bytes: &[u8], values: &mut [f64], convert: impl Fn([u8; N]) -> f64) {
    values.iter_mut().zip(bytes.as_chunks().0).for_each(|(value, &word)| *value = convert(word));
}

fn packed<const BITS: usize>(bytes: &[u8], values: &mut [f64]) {
    for (bit, value) in (0..).step_by(BITS).zip(values) {
        *value = (bytes[bit / 8] << (bit % 8) >> (8 - BITS)).into();
    }
}

impl SampleType {
    /// From the tags `SampleFormat` and `BitsPerSample`.
    pub fn new(format: u16, bits: u8) -> Option<Self> {
        const UNSIGNED: u16 = 1;
        const SIGNED: u16 = 2;
        const FLOAT: u16 = 3;
        /// The specification has readers take this as unsigned.
        const UNDEFINED: u16 = 4;
        let widen: fn(&[u8], &mut [f64]) = match (format, bits) {
            (UNSIGNED | UNDEFINED, 1) => packed::<1>,
            (UNSIGNED | UNDEFINED, 2) => packed::<2>,
            (UNSIGNED | UNDEFINED, 4) => packed::<4>,
            (UNSIGNED | UNDEFINED, 8) => from_bytes!(u8),
            (UNSIGNED | UNDEFINED, 16) => from_bytes!(u16),
            (UNSIGNED | UNDEFINED, 32) => from_bytes!(u32),
            (UNSIGNED | UNDEFINED, 64) => from_bytes!(u64),
            (SIGNED, 8) => from_bytes!(i8),
            (SIGNED, 16) => from_bytes!(i16),
            (SIGNED, 32) => from_bytes!(i32),
            (SIGNED, 64) => from_bytes!(i64),
            (FLOAT, 16) => |bytes, values| each(bytes, values, |word| f16::from_ne_bytes(word).into()),
            (FLOAT, 32) => from_bytes!(f32),
            (FLOAT, 64) => |bytes, values| each(bytes, values, f64::from_ne_bytes),
            _ => return None,
        };
        Some(Self { bits, is_float: format == FLOAT, widen })
    }

    /// The bytes of a row of `width` values.
    pub fn bytes(self, width: u32) -> u64 {
        (u64::from(width) * u64::from(self.bits)).div_ceil(8)
    }

    /// The values in `bytes`, which are in this machine's order. `room` has the length of the result.
    pub fn values<'a>(self, bytes: &'a [u8], room: &'a mut [f64]) -> &'a [f64] {
        match bytemuck::try_cast_slice(bytes) {
            Ok(doubles) if self.is_float && self.bits == 64 => doubles,
            _ => {
                (self.widen)(bytes, room);
                room
            }
        }
    }

    /// The stored value that a decimal no-data value stands for.
    pub fn nearest(self, value: f64) -> f64 {
        // The extremes are often written with too few digits to come back as they were.
        let snapped = |most: f64| {
            if is_near(value.abs(), most) { most.copysign(value) } else { value }
        };
        match (self.is_float, self.bits) {
            (true, 16) => f16::from_f64(value).into(),
            (true, 32) => (snapped(f32::MAX.into()) as f32).into(),
            (true, _) => snapped(f64::MAX),
            (false, _) => value,
        }
    }
}

fn is_near(value: f64, extreme: f64) -> bool {
    (value / extreme - 1.0).abs() < 1e-5
}

/// Whether a stored value is the no-data value. ArcGIS's lies just short of its type's extreme.
pub fn is_no_data(value: f64, no_data: f64) -> bool {
    let is_extreme = [f32::MAX.into(), f64::MAX].contains(&no_data.abs());
    value == no_data || value.is_nan() && no_data.is_nan() || is_extreme && is_near(value, no_data)
}
