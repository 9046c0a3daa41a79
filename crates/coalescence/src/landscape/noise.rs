//! The permutation and the threshold of a noise field.

use quadriga_coalescence_kernels::independent::output;
use quadriga_coalescence_kernels::{noise, world};
use rayon::prelude::*;

use super::Landscape;
use crate::error::Range;
use crate::{Error, Noise, Region, Result};

const PROBES: usize = 1 << 16;
/// The most cells whose habitat is worked out beforehand.
const MOST_KNOWN: u128 = 1 << 31;

pub(super) fn fill(landscape: &mut Landscape, settings: &Noise, sample: Region, sigma: f64) -> Result<()> {
    if !(1..=64).contains(&settings.octaves) {
        return Err(Error::invalid("scenario.octaves", format!("{} is not in 1 to 64", settings.octaves)));
    }
    let mut field = noise::Noise {
        frequency: Range::PositiveUnit.check("scenario.scale", settings.scale)?
            * std::f64::consts::FRAC_1_PI
            * 3.0,
        persistence: Range::PositiveUnit.check("scenario.persistence", settings.persistence)?,
        threshold: if settings.coverage == 0.0 { f64::NEG_INFINITY } else { f64::INFINITY },
        octaves: settings.octaves,
        ..noise::Noise::default()
    };
    landscape.words = permutation(settings.seed);
    if settings.coverage > 0.0 && settings.coverage < 1.0 {
        let points = (1..PROBES as u64 + 1).into_par_iter().map(|n| output(settings.seed as u64, n));
        let mut probes: Vec<f64> =
            points.map(|point| field.at(&*landscape, point as u32, (point >> 32) as u32)).collect();
        field.threshold =
            *probes.select_nth_unstable_by((PROBES as f64 * settings.coverage) as usize, f64::total_cmp).1;
        field = survey(landscape, field, sample, sigma);
    }
    landscape.world.noise = field;
    landscape.world.terrain = world::NOISE;
    Ok(())
}

/// Works out the habitat in and around the sample, where lineages take most of their steps.
fn survey(landscape: &mut Landscape, field: noise::Noise, sample: Region, sigma: f64) -> noise::Noise {
    let (origin, width, height) = sample.bounds();
    let margin = width.min(height) / 8 + (40.0 * sigma).min(128.0) as u64;
    let (width, height) = ((width + 2 * margin).next_multiple_of(32), height + 2 * margin);
    if u128::from(width) * u128::from(height) > MOST_KNOWN {
        return field;
    }
    let ([x, y], across) = ([origin.x, origin.y].map(|at| at.wrapping_sub(margin as u32)), width as u32 / 32);
    let word = |at: u32| {
        let (x, y) = (x.wrapping_add(at % across * 32), y.wrapping_add(at / across));
        crate::cpu::vectorised(
            #[inline(always)]
            || {
                let mut bits = 0;
                for bit in 0..32 {
                    bits |= u32::from(field.is_habitat(&*landscape, x.wrapping_add(bit), y)) << bit;
                }
                bits
            },
        )
    };
    let words: Vec<u32> = (0..across * height as u32).into_par_iter().map(word).collect();
    landscape.words.extend(words);
    noise::Noise { known_origin: [x, y], known_size: [width as u32, height as u32], ..field }
}

fn permutation(seed: i64) -> Vec<u32> {
    let state = i128::from(seed) * 6_364_136_223_846_793_005 + 1_442_695_040_888_963_407;
    let mut order: Vec<u32> = (0..2048).collect();
    for i in (0..order.len()).rev() {
        order.swap(i, (state + 31).rem_euclid(i as i128 + 1) as usize);
    }
    order.truncate(noise::PERMUTATION as usize);
    order
}
