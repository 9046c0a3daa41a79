//! The demes of a density raster, and the largest of them by tile.

use quadriga_coalescence_kernels::raster::{Grid, Reach};
use quadriga_coalescence_kernels::world;

use super::{Landscape, Layout, running_sums};
use crate::error::Range;
use crate::{Edges, Error, Kernel, Raster, Result};

pub(super) fn build(density: &Raster, deme: f64, kernel: Kernel, edges: Edges) -> Result<Landscape> {
    const KEY: &str = "scenario.density";
    let deme = Range::Positive.check("scenario.deme", deme)?;
    let individuals = |cell| match density.get(cell).unwrap_or(0.0) {
        value if value >= 0.0 && (value * deme).round() <= f64::from(u32::MAX) => {
            Ok((value * deme).round() as u32)
        }
        value => Err(Error::invalid(
            KEY,
            format!(
                "{} has the density {value}, which is not 0 to 2^32 - 1 individuals",
                density.name_cell(cell)
            ),
        )),
    };
    let mut landscape = Landscape::bare(Layout::Raster, Some(kernel))?;
    landscape.words = (0..density.values().len()).map(individuals).collect::<Result<_>>()?;
    landscape.slots_before = running_sums(landscape.words.iter().copied());
    landscape.transform = density.transform;

    let inside = landscape.words.iter().copied().max().filter(|&fullest| fullest > 0);
    let outside = if edges == Edges::Infinite { (deme.round() as u32).max(1) } else { 0 };
    let fullest =
        inside.ok_or_else(|| Error::invalid(KEY, "no cell has an individual; raise deme"))?.max(outside);
    let deme_bits = u32::BITS - (fullest - 1).leading_zeros();
    let ((width, height), side_bits) = (density.size(), (u64::BITS - deme_bits) / 2);
    if u64::from(width.max(height)) > 1 << (side_bits - 2) {
        return Err(Error::invalid(
            KEY,
            format!(
                "with {fullest} individuals in a cell, a side has at most {} cells",
                1u64 << (side_bits - 2)
            ),
        ));
    }
    landscape.world.grid = Grid { width, height, outside, fullest, deme_bits, side_bits };
    landscape.world.terrain = world::RASTER;
    add_tiles(&mut landscape);
    Ok(landscape)
}

/// The binary logarithms of the tiles' sides. A jump within reach of the largest does not wrap around.
fn tile_bits(grid: &Grid) -> std::ops::Range<u32> {
    1..grid.side_bits - 2
}

fn tiles(grid: &Grid, bits: u32) -> (usize, usize) {
    (grid.width.div_ceil(1 << bits) as usize, grid.height.div_ceil(1 << bits) as usize)
}

/// Appends to the demes, for each size of tile, the largest deme in each tile and the eight around it.
fn add_tiles(landscape: &mut Landscape) {
    let (grid, mut finer) = (landscape.world.grid, landscape.words.clone());
    for bits in tile_bits(&grid) {
        let ((across, down), finer_across) = (tiles(&grid, bits), tiles(&grid, bits - 1).0);
        let mut own = vec![0; across * down];
        for (y, row) in finer.chunks(finer_across).enumerate() {
            for (largest, pair) in own[y / 2 * across..].iter_mut().zip(row.chunks(2)) {
                *largest = pair.iter().copied().fold(*largest, u32::max);
            }
        }
        let around = |at: usize, len: usize| at.saturating_sub(1)..len.min(at + 2);
        let largest = |x, y| {
            around(y, down).flat_map(|y| &own[y * across..][around(x, across)]).copied().fold(0, u32::max)
        };
        landscape.words.extend((0..down).flat_map(|y| (0..across).map(move |x| largest(x, y))));
        finer = own;
    }
}

impl Landscape {
    /// The smallest tiles that a kernel of this width leaves so seldom that the largest deme costs few rejections.
    pub fn reach(&self, spread: f64) -> Reach {
        let (grid, shape) = (&self.world.grid, &self.world.shape);
        let cells = grid.width * grid.height;
        let mean = self.slots_before[cells as usize] as f64 / f64::from(cells);
        let usual = if grid.outside == 0 { mean.max(1.0) } else { grid.outside.into() };
        let mut table = cells;
        for bits in tile_bits(grid) {
            let side = f64::from(1u32 << bits);
            let beyond = (1.0 - shape.uniform_chance) * shape.chance_beyond(side * side, spread);
            if side > shape.cutoff && beyond * f64::from(grid.fullest) <= usual / 8.0 {
                return Reach { beyond, bits, table };
            }
            let (across, down) = tiles(grid, bits);
            table += (across * down) as u32;
        }
        Reach::default()
    }
}
