//! Habitat from octaves of two-dimensional OpenSimplex noise that wraps on the torus.

use bytemuck::{Pod, Zeroable};
use simt::math::floor_f64;

use crate::world::Tables;

const SQUISH: f64 = 0.366_025_403_784_439;
const STRETCH: f64 = -0.211_324_865_405_187;
const SIDE: f64 = (1u64 << 32) as f64;

/// How far from an isolated cell habitat is sought.
const FARTHEST: i32 = 1024;

/// Entries of the permutation.
pub const PERMUTATION: u32 = 256;

/// The noise field. The words of the tables are its permutation, and then a bit for each known cell.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Noise {
    /// The frequency of the first octave.
    pub frequency: f64,
    /// Each octave's amplitude over that of the one before.
    pub persistence: f64,
    /// A cell is habitat where the noise is at most this.
    pub threshold: f64,
    /// How many octaves there are.
    pub octaves: u64,
    /// The first of the cells whose habitat has been worked out beforehand.
    pub known_origin: [u32; 2],
    /// Their columns, a multiple of 32, and their rows.
    pub known_size: [u32; 2],
}

impl Noise {
    /// The noise at a cell.
    #[inline(always)]
    pub fn at(&self, tables: impl Tables, x: u32, y: u32) -> f64 {
        let (mut sum, mut weight, mut amplitude, mut frequency) = (0.0, 0.0, 1.0, self.frequency);
        for _ in 0..self.octaves {
            let period = floor_f64(SIDE * frequency + 0.5);
            let step = period * (1.0 / SIDE);
            sum += amplitude * simplex(tables, f64::from(x) * step, f64::from(y) * step, period);
            weight += amplitude;
            amplitude *= self.persistence;
            frequency *= 2.0;
        }
        sum / weight
    }

    /// The square of the distance from the centre of a cell to the edge of the nearest other habitat, if any is near.
    #[inline(always)]
    pub fn square_to_habitat(&self, tables: impl Tables, x: u32, y: u32) -> Option<f64> {
        let gap = |offset: i32| (f64::from(offset.abs()) - 0.5).max(0.0);
        let (mut least, mut ring) = (f64::INFINITY, 1);
        while gap(ring) * gap(ring) < least && ring <= FARTHEST {
            for at in 0..8 * ring {
                let along = at / 4 - ring;
                let (dx, dy) = if at & 1 == 0 { (along, ring) } else { (ring, -along) };
                let (dx, dy) = if at & 2 == 0 { (dx, dy) } else { (-dx, -dy) };
                if self.is_habitat(tables, x.wrapping_add_signed(dx), y.wrapping_add_signed(dy)) {
                    least = least.min(gap(dx) * gap(dx) + gap(dy) * gap(dy));
                }
            }
            ring += 1;
        }
        (gap(ring) * gap(ring) >= least).then_some(least)
    }

    /// Whether a cell is habitat.
    #[inline(always)]
    pub fn is_habitat(&self, tables: impl Tables, x: u32, y: u32) -> bool {
        let (column, row) = (x.wrapping_sub(self.known_origin[0]), y.wrapping_sub(self.known_origin[1]));
        if column < self.known_size[0] && row < self.known_size[1] {
            return tables.word(PERMUTATION + row * (self.known_size[0] / 32) + column / 32) >> (column % 32)
                & 1
                != 0;
        }
        self.threshold == f64::INFINITY || self.at(tables, x, y) <= self.threshold
    }
}

#[inline(always)]
fn simplex(tables: impl Tables, x: f64, y: f64, period: f64) -> f64 {
    let shear = |x: f64, y: f64, by: f64| (x + by * (x + y), y + by * (x + y));
    let (x, y) = shear(x, y, SQUISH);
    let (zx, zy) = shear(x, y, STRETCH);
    let (gx, gy) = (floor_f64(zx), floor_f64(zy));
    let (ex, ey) = (zx - gx, zy - gy);
    let corner = shear(gx, gy, SQUISH);
    let (ox, oy) = (x - corner.0, y - corner.1);

    // The lattice coordinate is at most one period out of range.
    let wrapped = |g: f64| {
        let g = if g < 0.0 { g + period } else { g };
        (if g >= period { g - period } else { g }) as u64 as u32
    };
    let vertex = |vx: f64, vy: f64| {
        let (dx, dy) = (ox - vx - SQUISH * (vx + vy), oy - vy - SQUISH * (vx + vy));
        let reach = (2.0 - (dx * dx + dy * dy)).max(0.0);
        let row = tables.word(wrapped(gx + vx) & 255);
        let gradient = tables.word(row.wrapping_add(wrapped(gy + vy)) & 255) >> 1;
        let (sx, sy) = if gradient & 1 == 0 { (5.0, 2.0) } else { (2.0, 5.0) };
        let sx = if gradient & 2 == 0 { sx } else { -sx };
        let sy = if gradient & 4 == 0 { sy } else { -sy };
        (reach * reach) * (reach * reach) * (sx * dx + sy * dy)
    };

    let b = if ex + ey <= 1.0 { 0.0 } else { 1.0 };
    let c = 1.0 + b - (ex + ey);
    let far = match (c > ex || c > ey, ex > ey) {
        (true, true) => (b + 1.0, b - 1.0),
        (true, false) => (b - 1.0, b + 1.0),
        (false, _) => (1.0 - b, 1.0 - b),
    };
    (vertex(1.0, 0.0) + vertex(0.0, 1.0) + (vertex(b, b) + vertex(far.0, far.1))) / 47.0
}
