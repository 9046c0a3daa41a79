//! Neutral-biodiversity coalescence.

mod community;
mod events;
mod model;
mod scenario;
mod study;

use pyo3::prelude::*;
use quadriga_coalescence::{Device, DeviceChoice, Engine, Error, LineageCount, Slot, Summary};

use crate::add_functions;
use crate::convert::{Object, array, shaped};
use crate::devices::{Idle, choice, open_for_call};
use crate::error::Result;

pub fn add_to(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<model::CoalescenceModel>()?;
    module.add_class::<community::CoalescenceCommunity>()?;
    add_functions!(module: scenario::coalescence_raster, scenario::coalescence_matrix, study::coalescence_text);
    add_functions!(module: study::coalescence_study, study::coalescence_replay, study::coalescence_merge);
    Ok(())
}

/// Runs `job`. If `auto` chose a GPU that is too small for it, it runs again on the CPU.
fn with_engine<T>(
    name: &str,
    core_seconds: impl FnOnce() -> f64,
    mut job: impl FnMut(&mut Engine) -> quadriga_coalescence::Result<T>,
) -> Result<T> {
    static ENGINES: Idle<Engine> = Idle::new();
    let mut is_too_large = false;
    let mut run_on = |device: &Device, is_too_large: &mut bool| {
        let note = |error: &Error| *is_too_large = matches!(error, Error::TooLarge { memory: "GPU", .. });
        ENGINES.with(device, || Ok(Engine::new(device)?), |engine| Ok(job(engine).inspect_err(note)?))
    };
    let result = run_on(&open_for_call(name, core_seconds)?, &mut is_too_large);
    if is_too_large && choice(name)? == DeviceChoice::Auto {
        return run_on(&Device::Cpu, &mut is_too_large);
    }
    result
}

/// The first fields of Python's `Outcome`, in order.
type Row<'py> = (f64, u64, Option<f64>, u64, u64, f64, bool, u64, Option<Object<'py>>);

fn row(py: Python<'_>, summary: Summary, species: Vec<u32>) -> Row<'_> {
    let Summary { parameters, finished, richness, steps, last_time, lineages_left } = summary;
    let species = (!species.is_empty()).then(|| array(py, species));
    let (speciation, seed, sigma) = (parameters.speciation, parameters.seed, parameters.sigma);
    (speciation, seed, sigma, richness, steps, last_time, finished, lineages_left, species)
}

/// A row of x, y and i for each.
fn from_slots(py: Python<'_>, slots: impl IntoIterator<Item = Slot>) -> Result<Object<'_>> {
    let values: Vec<u32> = slots.into_iter().flat_map(|Slot { x, y, i }| [x, y, i]).collect();
    let shape = [values.len() / 3, 3];
    shaped(py, values, &shape)
}

fn to_slots(values: &[u32]) -> impl Iterator<Item = Slot> {
    values.as_chunks().0.iter().map(|&[x, y, i]| Slot { x, y, i })
}

/// The times, and the lineages left after each.
fn from_timeline(py: Python<'_>, curve: Vec<LineageCount>) -> [Object<'_>; 2] {
    let (times, lineages) = curve.into_iter().map(|point| (point.time, point.lineages)).unzip();
    [array(py, times), array::<u64>(py, lineages)]
}
