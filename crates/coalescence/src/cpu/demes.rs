//! The cells of a landscape as [`super::skipping`] sees them: a map's own, or a raster's under a very narrow kernel.

use quadriga_coalescence_kernels::world::Cell;
use simt::rng::uniform_f64;

use crate::landscape::{Landscape, Layout};

/// A cell: its number on a map, and its row above its column on a raster, or beyond it.
pub(super) type Site = u64;

pub(super) struct Demes<'a> {
    landscape: &'a Landscape,
    /// On a raster, the chance that a jump goes one cell up an axis. None goes two.
    step: Option<f64>,
}

fn site(x: u32, y: u32) -> Site {
    u64::from(y) << 32 | u64::from(x)
}

fn column_and_row(site: Site) -> (u32, u32) {
    (site as u32, (site >> 32) as u32)
}

impl<'a> Demes<'a> {
    pub fn new(landscape: &'a Landscape, sigma: f64) -> Self {
        let step = matches!(landscape.layout, Layout::Raster)
            .then(|| libm::erfc(0.5 / (sigma * std::f64::consts::SQRT_2)) / 2.0);
        Self { landscape, step }
    }

    /// The cells of the map or the raster itself.
    pub fn count(&self) -> usize {
        self.landscape.slots_before.len() - 1
    }

    pub fn is_unbounded(&self) -> bool {
        self.landscape.world.grid.outside != 0
    }

    /// The number of a cell, unless it is beyond the edges.
    #[inline(always)]
    pub fn index(&self, site: Site) -> Option<usize> {
        let (grid, (x, y)) = (&self.landscape.world.grid, column_and_row(site));
        match self.step {
            None => Some(site as usize),
            Some(_) => (x < grid.width && y < grid.height).then(|| (y * grid.width + x) as usize),
        }
    }

    #[inline(always)]
    pub fn site(&self, index: usize) -> Site {
        let width = self.landscape.world.grid.width;
        if self.step.is_some() { site(index as u32 % width, index as u32 / width) } else { index as Site }
    }

    pub fn of_place(&self, place: u64) -> Site {
        let (x, y, _) =
            self.landscape.world.grid.unpack(if self.step.is_some() { place } else { return place >> 32 });
        site(x, y)
    }

    pub fn place(&self, site: Site, i: u32) -> u64 {
        let (x, y) = column_and_row(site);
        if self.step.is_some() { self.landscape.world.grid.pack(x, y, i) } else { site << 32 | u64::from(i) }
    }

    #[inline(always)]
    pub fn cell(&self, site: Site) -> Cell {
        let Some(step) = self.step else { return self.landscape.cells[site as usize] };
        let (deme, away) =
            (self.deme(site), self.around(site, step).iter().map(|(_, weight)| weight).sum::<f64>());
        let leave = away / (away + (1.0 - 2.0 * step).powi(2) * f64::from(deme));
        Cell { turnover: self.landscape.world.turnover, leave, deme, ..Cell::default() }
    }

    /// Where a departure from a cell leads.
    #[inline(always)]
    pub fn neighbour(&self, site: Site, bits: u64) -> Site {
        let Some(step) = self.step else {
            let cell = &self.landscape.cells[site as usize];
            return if cell.links == 0 { site } else { cell.neighbour(self.landscape, bits).into() };
        };
        let around = self.around(site, step);
        let (mut left, mut target) =
            (uniform_f64(bits) * around.iter().map(|(_, weight)| weight).sum::<f64>(), site);
        for (cell, weight) in around.into_iter().filter(|&(_, weight)| weight > 0.0) {
            target = if left >= 0.0 { cell } else { target };
            left -= weight;
        }
        // Beyond infinite edges the plane wraps sooner than a coordinate does.
        self.of_place(self.place(target, 0))
    }

    /// The individuals in a cell of a raster, or beyond it.
    #[inline(always)]
    fn deme(&self, site: Site) -> u32 {
        self.index(site).map_or(self.landscape.world.grid.outside, |at| self.landscape.words[at])
    }

    /// The cells that touch one of a raster, with their weights.
    #[inline(always)]
    fn around(&self, own: Site, step: f64) -> [(Site, f64); 8] {
        let ((x, y), chance) = (column_and_row(own), |by: i32| if by == 0 { 1.0 - 2.0 * step } else { step });
        [(-1, -1), (0, -1), (1, -1), (-1, 0), (1, 0), (-1, 1), (0, 1), (1, 1)].map(|(dx, dy)| {
            let other = site(x.wrapping_add_signed(dx), y.wrapping_add_signed(dy));
            (other, chance(dy) * chance(dx) * f64::from(self.deme(other)))
        })
    }
}
