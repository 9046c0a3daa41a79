//! What a study came to, as JSON and in words.

use std::path::PathBuf;

use quadriga_coalescence::study::Report;
use quadriga_coalescence::{Algorithm, LineageCount, Summary};
use quadriga_device::Device;
use serde_json::{Value, json};

/// Points of the lineages-through-time curve in the JSON, about.
const TIMELINE_POINTS: f64 = 500.0;

pub fn describe(report: &Report, individuals: u64, algorithm: Algorithm, device: &Device) -> Value {
    let column = |field: fn(&Summary) -> Value| {
        Value::Array(report.runs.iter().map(|run| field(&run.summary)).collect())
    };
    let mut json = json!({
        "individuals": individuals,
        "richness": column(|run| run.richness.into()),
        "seed": column(|run| run.parameters.seed.into()),
        "speciation": column(|run| run.parameters.speciation.into()),
        "steps": column(|run| run.steps.into()),
        "last_time": column(|run| run.last_time.into()),
        "lineages_left": column(|run| run.lineages_left.into()),
        "finished": report.resume_file.is_none(),
        "algorithm": if algorithm == Algorithm::Auto { "Auto" } else { "Independent" },
        "device": device.to_string(),
    });
    let name = |path: &PathBuf| json!(path.to_string_lossy());
    let extras = [
        (
            "sigma",
            report
                .runs
                .iter()
                .any(|run| run.summary.parameters.sigma.is_some())
                .then(|| column(|run| run.parameters.sigma.into())),
        ),
        ("counts", report.counts.map(|counts| json!(counts))),
        ("timeline", report.timeline.as_deref().map(|curve| json!(thinned(curve)))),
        ("resume_file", report.resume_file.as_ref().map(name)),
        ("part_file", report.part_file.as_ref().map(name)),
    ];
    extras
        .into_iter()
        .filter_map(|(key, value)| Some((key, value?)))
        .for_each(|(key, value)| json[key] = value);
    json
}

/// The points at which the count has fallen by a constant factor, and the last.
fn thinned(curve: &[LineageCount]) -> Vec<LineageCount> {
    let (factor, mut next) = ((curve.len() as f64).powf(-1.0 / TIMELINE_POINTS), f64::INFINITY);
    let is_due = |&(at, point): &(usize, &LineageCount)| {
        let is_due = point.lineages as f64 <= next || at + 1 == curve.len();
        next = if is_due { point.lineages as f64 * factor } else { next };
        is_due
    };
    curve.iter().enumerate().filter(is_due).map(|(_, point)| *point).collect()
}

pub fn summarise(report: &Report, individuals: u64) -> String {
    let mut lines = vec![];
    if let [run] = &report.runs[..] {
        let Summary { richness, steps, last_time, lineages_left, finished, .. } = run.summary;
        lines.push(format!(
            "{richness} species among {individuals} individuals, in {steps} steps up to time {last_time:.6}"
        ));
        lines.extend((!finished).then(|| format!("paused with {lineages_left} lineages left")));
    } else {
        lines.push(format!("{individuals} individuals"));
        let point = |summary: &Summary| (summary.parameters.speciation, summary.parameters.sigma);
        let mut summaries: Vec<_> = report.runs.iter().map(|run| &run.summary).collect();
        summaries.sort_by(|a, b| point(a).partial_cmp(&point(b)).unwrap_or(std::cmp::Ordering::Equal));
        for alike in summaries.chunk_by(|a, b| point(a) == point(b)) {
            let ((speciation, sigma), runs) = (point(alike[0]), alike.len() as f64);
            let mean = alike.iter().map(|run| run.richness as f64).sum::<f64>() / runs;
            let deviation = (alike.iter().map(|run| (run.richness as f64 - mean).powi(2)).sum::<f64>()
                / (runs - 1.0))
                .sqrt();
            let sigma = sigma.map_or(String::new(), |sigma| format!(", sigma {sigma}"));
            let richness = if runs == 1.0 {
                format!("{mean} species")
            } else {
                format!("{mean:.2} species on average over {runs} runs, standard deviation {deviation:.2}")
            };
            lines.push(format!("speciation {speciation}{sigma}: {richness}"));
        }
    }
    if let Some(curve) = &report.timeline {
        let halvings = std::iter::successors(Some(individuals / 2), |&left| (left > 0).then_some(left / 2));
        let points = halvings.filter_map(|left| curve.get((individuals - left) as usize));
        lines.extend(points.map(|point| format!("{} lineages at time {:.6}", point.lineages, point.time)));
    }
    lines.extend(report.resume_file.iter().map(|path| format!("{} resumes it", path.display())));
    lines.extend(report.part_file.iter().map(|path| format!("this part is saved in {}", path.display())));
    lines.join("\n")
}
