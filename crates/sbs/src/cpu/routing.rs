//! Whole-layer spikes on the CPU. In the kernel each population goes through all of its image's
//! draws and keeps its own. Here an image's are drawn once, and handed to those that they concern.

use std::cell::RefCell;
use std::slice;

use quadriga_sbs_kernels::map::spikes::Trains;
use quadriga_sbs_kernels::window::Geometry;
use rayon::prelude::*;

use super::{Host, raw};
use crate::window::Sizes;

/// The most spikes that are kept.
const MOST_SPIKES: usize = 1 << 24;

/// The whole train of each population of each image.
pub(crate) struct SortedTrains {
    trains: Vec<Vec<Vec<i32>>>,
    written: usize,
}

impl SortedTrains {
    /// How many images there is room for; perhaps none.
    pub fn most_images(geometry: &Geometry, draws: usize) -> usize {
        MOST_SPIKES / (draws * geometry.positions().min(geometry.taps.get() as usize)).max(1)
    }

    /// # Safety
    /// The sampler's pointers are to host arrays, and it draws for `images` whole images.
    pub unsafe fn new(map: &Trains, images: usize) -> Self {
        let Trains { sampler, geometry, draws, .. } = *map;
        let sort = |image| {
            let (site, trains) =
                (sampler.site(Host, image), RefCell::new(vec![Vec::new(); geometry.positions()]));
            let quad = |quad| sampler.quad(Host, &site, quad, |cell| sampler.cell_entry(Host, &site, cell));
            for draw in (0..).flat_map(quad).take(if site.silent { 0 } else { draws as usize }) {
                let (channel, pixel) = geometry.pixels.split(sampler.finish(draw));
                geometry.sum_over(pixel, |position, tap| {
                    trains.borrow_mut()[position as usize]
                        .push((channel * geometry.taps.get() + tap).cast_signed());
                    0.0
                });
            }
            trains.into_inner()
        };
        Self { trains: (0..images as u32).into_par_iter().map(sort).collect(), written: 0 }
    }

    /// Does what `map` does, and tells whether any train goes on. A cursor only shows whether its own does.
    ///
    /// # Safety
    /// The map's pointers are to host arrays of the lengths that it documents.
    pub unsafe fn write_next(&mut self, map: &Trains) -> bool {
        let Trains { geometry, spikes, cursors, slots, draws, .. } = *map;
        let (positions, slots, first) = (geometry.positions(), slots as usize, self.written);
        let populations = self.trains.len() * positions;
        // SAFETY: the caller's promise.
        let (spikes, cursors) = unsafe {
            (
                slice::from_raw_parts_mut(raw(spikes.as_const()), populations * slots),
                slice::from_raw_parts_mut(raw(cursors.as_const()), populations),
            )
        };
        let images = spikes.par_chunks_mut(slots * positions).zip(&self.trains);
        images.with_min_len((1_usize << 16).div_ceil(slots * positions)).for_each(|(spikes, trains)| {
            spikes.fill(-1);
            for (position, train) in trains.iter().enumerate() {
                let places = spikes[position..].iter_mut().step_by(positions);
                places.zip(train.iter().skip(first)).for_each(|(place, &spike)| *place = spike);
            }
        });
        self.written += slots;
        for (cursor, train) in cursors.iter_mut().zip(self.trains.iter().flatten()) {
            *cursor = if train.len() > self.written { 0 } else { draws };
        }
        cursors.iter().any(|&cursor| cursor < draws)
    }
}
