//! The plot of a run: both gates, their difference, the system temperature and a waterfall.

use quadriga_spectrometer::input::{Band, Clock, Header};
use quadriga_spectrometer::output::{Summary, system_temperature};

use crate::plot::{Axis, Colours, Figure, Image, Panel};

/// Longer spectra are averaged down to this many points, or a few more.
const POINTS: usize = 16_384;

fn decibels(power: f64) -> f64 {
    if power > 0.0 { 10.0 * power.log10() } else { f64::NAN }
}

/// A channel in which the gates barely differ has a wild temperature, so the axis follows the bulk.
fn temperature_panel(x: Axis, curves: Vec<(&str, Vec<(f64, f64)>)>) -> Panel {
    let points = curves.iter().flat_map(|(_, points)| points);
    let mut kelvins: Vec<f64> =
        points.map(|point| point.1).filter(|kelvin| kelvin.is_finite() && *kelvin > 0.0).collect();
    kelvins.sort_by(f64::total_cmp);
    let top = kelvins.get(kelvins.len() * 9 / 10).map_or(1.0, |kelvin| 2.0 * kelvin);
    let panel = Panel::new("System temperature", x, Axis::new("kelvin").range(0.0, top));
    curves.into_iter().fold(panel, |panel, (name, points)| {
        panel.line(name, points.into_iter().map(|(x, kelvin)| (x, kelvin.clamp(0.0, top))))
    })
}

/// Where the header gives no frequencies or times, the axes count channels and records.
pub fn figure(summary: &Summary, header: &Header, diode_kelvin: Option<f64>) -> Figure {
    let config = summary.config();
    let (band, label) = match Band::new(header, config) {
        Ok(band) => (band, "frequency (MHz)"),
        Err(_) => (Band { first_mhz: 0.0, step_mhz: 1.0 }, "channel"),
    };
    let first = summary.first_channel();
    let width = ((config.channels() - first) / POINTS).max(1);
    let [start, end] = [first, config.channels()].map(|channel| band.frequency(channel as f64 - 0.5));
    let x = || Axis::new(label).range(start, end);
    let curve = |values: Vec<f64>| {
        let centre = |point: usize| band.frequency((first + point * width) as f64 + (width - 1) as f64 / 2.0);
        (0..).map(centre).zip(values).collect::<Vec<_>>()
    };
    let averaged = |power, gate| {
        let channels: Vec<f64> = summary.mean(power, gate).skip(first).collect();
        channels.chunks_exact(width).map(|group| group.iter().sum::<f64>() / width as f64).collect::<Vec<_>>()
    };

    let source = header.get("SOURCE").map(|source| format!(" of {source}")).unwrap_or_default();
    let averaging = if width > 1 { format!(", {width} channels to a point") } else { String::new() };
    let mut spectra =
        Panel::new(format!("Mean spectrum{source}{averaging}"), x(), Axis::new("power per sample (dB)"));
    let mut difference = Panel::new("Gate 1 less gate 0", x(), Axis::new("power per sample"));
    let mut temperatures = Vec::new();
    for (power, &product) in config.products().iter().enumerate().take(config.powers()) {
        let product = if config.polarisations == 1 { "" } else { product };
        let (off, on) = (averaged(power, 0), averaged(power, 1));
        let each = |combine: &dyn Fn(f64, f64) -> f64| {
            curve(off.iter().zip(&on).map(|(&off, &on)| combine(off, on)).collect())
        };
        if !config.is_gated() {
            spectra = spectra.line(product, each(&|off, _| decibels(off)));
            continue;
        }
        spectra = spectra.line(format!("{product} gate 0 (diode off)").trim(), each(&|off, _| decibels(off)));
        spectra = spectra.line(format!("{product} gate 1 (diode on)").trim(), each(&|_, on| decibels(on)));
        difference = difference.line(product, each(&|off, on| on - off));
        if let Some(kelvin) = diode_kelvin {
            temperatures.push((product, each(&|off, on| system_temperature(kelvin, off, on))));
        }
    }

    let waterfall = summary.waterfall();
    let records = waterfall.frames.max(1) as f64 / config.accumulate as f64;
    let time = match Clock::new(header, config).map(|clock| records * clock.record_seconds) {
        Ok(seconds) if seconds < 1.0 => Axis::new("time (ms)").range(0.0, 1e3 * seconds),
        Ok(seconds) => Axis::new("time (s)").range(0.0, seconds),
        Err(_) => Axis::new("record").range(0.0, records),
    };
    let values = waterfall.values.into_iter().map(decibels).collect();
    let image = Image {
        columns: waterfall.columns,
        values,
        colours: Colours::Scale(Axis::new("power per sample (dB)")),
    };

    let mut figure = Figure::default().row(300, [spectra]);
    if config.is_gated() {
        figure = figure.row(
            250,
            [difference].into_iter().chain(diode_kelvin.map(|_| temperature_panel(x(), temperatures))),
        );
    }
    figure.row(300, [Panel::new("Waterfall", x(), time).image(image)])
}
