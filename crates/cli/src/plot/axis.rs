//! An axis: its label, its range and its ticks.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

#[derive(Clone)]
pub struct Axis {
    pub(super) label: String,
    log: bool,
    whole: bool,
    range: Option<(f64, f64)>,
}

impl Axis {
    /// A linear axis that fits its data.
    pub fn new(label: impl Into<String>) -> Self {
        Self { label: super::label(&label.into()), log: false, whole: false, range: None }
    }

    pub fn log(self) -> Self {
        Self { log: true, ..self }
    }

    /// With ticks at whole numbers only.
    pub fn whole(self) -> Self {
        Self { whole: true, ..self }
    }

    /// From `start` at the left or bottom to `end`, which may be the lesser.
    pub fn range(self, start: f64, end: f64) -> Self {
        Self { range: Some((start, end)), ..self }
    }

    pub(super) fn shows(&self, value: f64) -> bool {
        value.is_finite() && (value > 0.0 || !self.log)
    }

    /// Fixes the range: the one given, or that of `values` with a `margin` as a fraction of it.
    pub(super) fn fit(&self, values: impl Iterator<Item = f64>, margin: f64) -> Scale {
        let mut scale = Scale { log: self.log, whole: self.whole, start: 0.0, end: 1.0 };
        let given = self.range.filter(|&(start, end)| self.shows(start) && self.shows(end));
        let found = || {
            let values = values.filter(|&value| self.shows(value)).map(|value| scale.warp(value));
            let (low, high) =
                values.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
            let room = (high - low) * margin;
            Some((if low == 0.0 && !self.log { low } else { low - room }, high + room))
        };
        let (start, end) = given
            .map(|(start, end)| (scale.warp(start), scale.warp(end)))
            .or_else(found)
            .unwrap_or((0.0, 1.0));
        let room = if (end - start).abs() > start.abs() * 1e-12 { 0.0 } else { start.abs().max(1.0) / 2.0 };
        (scale.start, scale.end) = (start - room, end + room);
        scale
    }
}

/// An axis with its range fixed. The ends are logarithms if the axis is logarithmic.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    log: bool,
    whole: bool,
    start: f64,
    end: f64,
}

impl Scale {
    fn warp(&self, value: f64) -> f64 {
        if self.log { value.log10() } else { value }
    }

    /// How far along the axis `value` is: 0 at its start, 1 at its end.
    pub fn fraction(&self, value: f64) -> f64 {
        (self.warp(value) - self.start) / (self.end - self.start)
    }

    /// The inverse of [`Self::fraction`].
    pub fn value(&self, fraction: f64) -> f64 {
        let warped = self.start + fraction * (self.end - self.start);
        if self.log { 10f64.powf(warped) } else { warped }
    }

    fn holds(&self, value: f64) -> bool {
        (-1e-9..=1.0 + 1e-9).contains(&self.fraction(value))
    }
}

/// Multiples of 1, 2 or 5 times a power of ten: at most `most` of them from `a` to `b`.
fn round_numbers(a: f64, b: f64, most: usize, least_step: f64) -> impl Iterator<Item = f64> {
    let rough = (b - a).abs() / most as f64;
    let power = 10f64.powf(rough.log10().floor());
    let step =
        [1.0, 2.0, 5.0].map(|m| m * power).into_iter().find(|&step| step >= rough).unwrap_or(10.0 * power);
    let step = step.max(least_step);
    let first = (a.min(b) / step).floor();
    (0..=most + 1).map(move |i| (first + i as f64) * step)
}

impl Ranged for Scale {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (from, to): (i32, i32)) -> i32 {
        from + (self.fraction(*value).clamp(0.0, 1.0) * f64::from(to - from)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let (most, decades) = (hint.max_num_points(), (self.end - self.start).abs());
        let powers = || round_numbers(self.start, self.end, most, 1.0).map(|exponent| 10f64.powf(exponent));
        let ticks: Vec<f64> = if most == 0 {
            Vec::new()
        } else if self.log && decades >= 2.5 {
            powers().collect()
        } else if self.log && decades >= 1.0 {
            powers().flat_map(|power| [power, 2.0 * power, 5.0 * power]).collect()
        } else {
            round_numbers(self.value(0.0), self.value(1.0), most, f64::from(self.whole)).collect()
        };
        ticks.into_iter().filter(|&tick| self.holds(tick)).collect()
    }

    fn range(&self) -> Range<f64> {
        self.value(0.0)..self.value(1.0)
    }
}

impl ValueFormatter<f64> for Scale {
    fn format(value: &f64) -> String {
        // Twelve digits drop the error of multiplying a step.
        let value: f64 = format!("{value:.11e}").parse().unwrap_or(*value) + 0.0;
        let (plain, scientific) = (value.to_string(), format!("{value:e}"));
        if plain.len() <= 6.max(scientific.len()) { plain } else { scientific }
    }
}
