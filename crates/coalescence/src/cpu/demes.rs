//! The cells of a landscape as [`super::skipping`] sees them: a map's own, or a raster's under a very narrow kernel.

use quadriga_coalescence_kernels::world::Cell;
use simt::rng::uniform_f64;

use crate::landscape::{Landscape, Layout};

pub(super) struct Demes<'a> {
    landscape: &'a Landscape,
    /// On a raster, the chance that a jump goes one cell up an axis. None goes two.
    step: Option<f64>,
}

impl<'a> Demes<'a> {
    pub fn new(landscape: &'a Landscape, sigma: f64) -> Self {
        let step = matches!(landscape.layout, Layout::Raster)
            .then(|| libm::erfc(0.5 / (sigma * std::f64::consts::SQRT_2)) / 2.0);
        Self { landscape, step }
    }

    pub fn count(&self) -> usize {
        self.landscape.slots_before.len() - 1
    }

    pub fn of_place(&self, place: u64) -> usize {
        let grid = &self.landscape.world.grid;
        let (x, y, _) = grid.unpack(if self.step.is_some() { place } else { return (place >> 32) as usize });
        (y * grid.width + x) as usize
    }

    pub fn place(&self, at: usize, i: u32) -> u64 {
        let grid = &self.landscape.world.grid;
        if self.step.is_some() {
            grid.pack(at as u32 % grid.width, at as u32 / grid.width, i)
        } else {
            (at as u64) << 32 | u64::from(i)
        }
    }

    #[inline(always)]
    pub fn cell(&self, at: usize) -> Cell {
        let Some(step) = self.step else { return self.landscape.cells[at] };
        let (deme, away) =
            (self.landscape.words[at], self.around(at, step).map(|(_, weight)| weight).sum::<f64>());
        let leave = away / (away + (1.0 - 2.0 * step).powi(2) * f64::from(deme));
        Cell { turnover: self.landscape.world.turnover, leave, deme, ..Cell::default() }
    }

    /// Where a departure from a cell leads.
    #[inline(always)]
    pub fn neighbour(&self, at: usize, bits: u64) -> usize {
        let Some(step) = self.step else {
            let cell = &self.landscape.cells[at];
            return if cell.links == 0 { at } else { cell.neighbour(self.landscape, bits) as usize };
        };
        let mut left = uniform_f64(bits) * self.around(at, step).map(|(_, weight)| weight).sum::<f64>();
        let mut target = at;
        for (cell, weight) in self.around(at, step).filter(|&(_, weight)| weight > 0.0) {
            target = if left >= 0.0 { cell } else { target };
            left -= weight;
        }
        target
    }

    /// The cells that touch one of a raster, with their weights.
    fn around(&self, at: usize, step: f64) -> impl Iterator<Item = (usize, f64)> {
        let (width, height) =
            (self.landscape.world.grid.width as usize, self.landscape.world.grid.height as usize);
        let axis = move |own: usize, len: usize| {
            (own.saturating_sub(1)..len.min(own + 2))
                .map(move |to| (to, if to == own { 1.0 - 2.0 * step } else { step }))
        };
        let block = axis(at / width, height).flat_map(move |(y, down)| {
            axis(at % width, width).map(move |(x, across)| (y * width + x, down * across))
        });
        block
            .filter(move |&(cell, _)| cell != at)
            .map(|(cell, chance)| (cell, chance * f64::from(self.landscape.words[cell])))
    }
}
