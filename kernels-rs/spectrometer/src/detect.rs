//! Squaring and summing spectra in registers.

use simt::math::fma;
use simt::{PtrMut, unroll, warp};

use crate::butterfly::{Points, reverse};
use crate::tile::Tile;

/// A thread's running sums of `|X|^2`, and for Stokes of `|Y|^2` and both parts of `X conj Y`.
pub(crate) struct Detector<const STOKES: bool>([[f32; 32]; 4]);

impl<const STOKES: bool> Detector<STOKES> {
    #[inline(always)]
    pub fn new() -> Self {
        Self([[0.0; 32]; 4])
    }

    /// For Stokes, the first polarisation waits in shared memory for the `second`.
    #[inline(always)]
    pub fn add(&mut self, tile: Tile, points: &Points, second: bool) {
        let [xx, yy, re, im] = &mut self.0;
        if STOKES && second {
            unroll!(for pair in 0..16 {
                let held = tile.held().load(32 * pair as u32);
                unroll!(for half in 0..2 {
                    let i = 2 * pair + half;
                    let (x, y) = (held[half], points[i]);
                    yy[i] = fma(y.re, y.re, fma(y.im, y.im, yy[i]));
                    re[i] = fma(x.re, y.re, fma(x.im, y.im, re[i]));
                    im[i] = fma(x.im, y.re, fma(-x.re, y.im, im[i]));
                });
            });
            return;
        }
        unroll!(for i in 0..32 {
            xx[i] = fma(points[i].re, points[i].re, fma(points[i].im, points[i].im, xx[i]));
        });
        if STOKES {
            unroll!(for pair in 0..16 {
                tile.held().store(32 * pair as u32, [points[2 * pair], points[2 * pair + 1]]);
            });
        }
    }

    /// Writes the warp's 1024 sums to `row` of each plane, or adds them to it, and starts again.
    #[inline(always)]
    pub fn flush(&mut self, row: PtrMut<f32>, plane_len: usize, add: bool) {
        unroll!(for plane in 0..4 {
            if STOKES || plane == 0 {
                let first = row.add(plane * plane_len + warp::lane() as usize);
                let sums = core::mem::replace(&mut self.0[plane], [0.0; 32]);
                if add {
                    // No other thread adds here; an atomic needs no register for the old value.
                    unroll!(for i in 0..32 {
                        first.atomic_add(32 * reverse(i as u32, 5) as usize, sums[i]);
                    });
                } else {
                    unroll!(for i in 0..32 {
                        first.store(32 * reverse(i as u32, 5) as usize, sums[i]);
                    });
                }
            }
        });
    }
}
