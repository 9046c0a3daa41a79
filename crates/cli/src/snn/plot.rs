//! A spike raster over the populations' rates.

use quadriga_snn::Recording;

use crate::plot::{Axis, Figure, Panel};

/// About how many dots a raster can show before it is a smear. Beyond that it shows some of the neurons.
const DOTS: usize = 40_000;
const BINS: u64 = 250;

pub fn raster(recording: &Recording, title: &str) -> Figure {
    let (steps, dt) = (&recording.steps, recording.dt);
    let kept: Vec<_> =
        recording.spikes.iter().filter(|spikes| spikes.kept && !spikes.counts.is_empty()).collect();
    let one_in = kept.iter().map(|spikes| spikes.steps.len()).sum::<usize>().div_ceil(DOTS).max(1);
    let shown = |size: usize| size.div_ceil(one_in);
    let rows: usize = kept.iter().map(|spikes| shown(spikes.counts.len())).sum();
    let time =
        || Axis::new("time (ms)").range(steps.start as f64 * dt, steps.end.max(steps.start + 1) as f64 * dt);
    let neurons = if one_in > 1 {
        format!("neuron (the first 1/{one_in} of each population)")
    } else {
        "neuron".into()
    };
    let mut raster =
        Panel::new(title, time(), Axis::new(neurons).whole().range(-0.5, rows.max(1) as f64 - 0.5));
    let width = (steps.end - steps.start).div_ceil(BINS).max(1);
    let bin = format!("Mean rate, in bins of {} ms", (width as f64 * dt) as f32);
    let (mut rates, mut first) = (Panel::new(bin, time(), Axis::new("rate (Hz)")), 0);
    for spikes in kept {
        let size = spikes.counts.len();
        let all = spikes.steps.iter().zip(&spikes.neurons).map(|(&step, &index)| (step, index as usize));
        let dots = all.filter(|&(_, index)| index < shown(size));
        raster = raster.dots("", dots.map(|(step, index)| (step as f64 * dt, (first + index) as f64)));
        first += shown(size);
        let bins = steps.clone().step_by(width as usize).map(|start| {
            let end = steps.end.min(start + width);
            let neuron_seconds = size as f64 * (end - start) as f64 * dt / 1000.0;
            ((start + end) as f64 / 2.0 * dt, spikes.during(start..end).len() as f64 / neuron_seconds)
        });
        let mean = recording.rate_of(spikes);
        rates = rates.line(&format!("{} ({mean:.2} Hz)", spikes.name), bins);
    }
    Figure::default().row(400, [raster]).row(260, [rates])
}
