//! Paints what would be too many shapes for an SVG: images and dense dots.

use plotters::prelude::{HSLColor, RGBColor, ViridisRGB};
use plotters::style::Color;

use super::axis::Scale;
use super::{Colours, Image};

pub(super) struct Raster {
    width: usize,
    height: usize,
    pub pixels: Vec<u8>,
}

impl Raster {
    pub fn new((width, height): (u32, u32)) -> Self {
        let (width, height) = (width as usize, height as usize);
        Self { width, height, pixels: vec![255; width * height * 3] }
    }

    /// `y` counts up from the bottom.
    fn set(&mut self, x: usize, y: usize, (r, g, b): (u8, u8, u8)) {
        if x < self.width && y < self.height {
            self.pixels[((self.height - 1 - y) * self.width + x) * 3..][..3].copy_from_slice(&[r, g, b]);
        }
    }

    /// `crowd` counts the dots of all series, so that all have one size.
    pub fn dots(
        &mut self,
        points: &[(f64, f64)],
        crowd: usize,
        (x_scale, y_scale): (Scale, Scale),
        colour: RGBColor,
    ) {
        let side = if crowd * 8 > self.width * self.height { 1 } else { 2 };
        for &(x, y) in points {
            let (x, y) = (x_scale.fraction(x), y_scale.fraction(y));
            if (0.0..=1.0).contains(&x) && (0.0..=1.0).contains(&y) {
                let pixel = |fraction: f64, pixels: usize| {
                    ((fraction * pixels as f64) as usize).min(pixels.saturating_sub(1))
                };
                let (x, y) = (pixel(x, self.width), pixel(y, self.height));
                (0..side * side)
                    .for_each(|corner| self.set(x + corner % side, y + corner / side, colour.rgb()));
            }
        }
    }

    pub fn image(&mut self, image: &Image, scale: Scale) {
        let Some(rows @ 1..) = image.values.len().checked_div(image.columns) else { return };
        let cells = |pixel: usize, pixels: usize, cells: usize| {
            let first = pixel * cells / pixels;
            first..((pixel + 1) * cells / pixels).max(first + 1)
        };
        for y in 0..self.height {
            for x in 0..self.width {
                let (rows, columns) = (cells(y, self.height, rows), cells(x, self.width, image.columns));
                let values = rows.flat_map(|row| &image.values[row * image.columns..][columns.clone()]);
                let mut values = values.filter(|value| value.is_finite());
                let colour = match image.colours {
                    Colours::Categories => values.next().map(|&category| category_colour(category as u64)),
                    Colours::Scale(_) => {
                        let (sum, count) =
                            values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
                        let fraction = scale.fraction(sum / count);
                        (!fraction.is_nan()).then(|| ViridisRGB::get_color(fraction.clamp(0.0, 1.0)).rgb())
                    }
                };
                if let Some(colour) = colour {
                    self.set(x, y, colour);
                }
            }
        }
    }
}

/// Multiples of irrational numbers spread neighbouring categories far apart.
fn category_colour(category: u64) -> (u8, u8, u8) {
    let spread = |step: u64| category.wrapping_mul(step) as f64 / 2f64.powi(64);
    let lightness = 0.35 + 0.35 * spread(0x6A09_E667_F3BC_C909);
    HSLColor(spread(0x9E37_79B9_7F4A_7C15), 0.65, lightness).rgb()
}
