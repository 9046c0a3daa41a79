//! Configurations in rustcoalescence's RON: running them, replaying logs and joining parts.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use quadriga_coalescence::Engine;
use quadriga_coalescence::config::{Config, Replay, Reporters};
use quadriga_coalescence::study::{Alone, Merged, Request, Study, merge, replay};

use super::model::CoalescenceModel;
use super::{from_slots, from_timeline, row, with_engine};
use crate::convert::{Object, array, to_plain};
use crate::error::{Error, Result};
use crate::work::{detached, lock, watched};

/// The file at `path`, or else `text`, whose paths start from the folder `path`.
pub fn config(path: &Path, text: Option<&str>) -> quadriga_coalescence::Result<Config> {
    text.map_or_else(|| Config::read(path), |text| Config::parse(text, path))
}

/// The text of a configuration file.
#[pyfunction]
pub fn coalescence_text(py: Python<'_>, path: PathBuf) -> Result<String> {
    detached(py, || quadriga_common::read_text(&path, quadriga_common::host_memory()))
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Asked {
    seed: Option<u64>,
    replicates: u64,
    speciation: Vec<f64>,
    sigma: Vec<f64>,
    species: bool,
    timeline: bool,
    resume_file: Option<PathBuf>,
    part_file: Option<PathBuf>,
}

#[pyfunction]
pub fn coalescence_study<'py>(
    path: PathBuf,
    text: Option<&str>,
    asked: Asked,
    device: &str,
    progress: &Object<'py>,
) -> Result<Bound<'py, PyDict>> {
    let Asked { seed, replicates, speciation, sigma, species, timeline, resume_file, part_file } = asked;
    let labelled = if species { u64::MAX } else { 0 };
    let (py, notes, mut left_behind) = (progress.py(), Mutex::new(Vec::new()), None);
    let ended = watched(progress, |progress| {
        let (config, say) = (config(&path, text)?, |line: &str| lock(&notes).push(line.to_owned()));
        let beside = Request::beside(&config);
        let resume_file = resume_file.unwrap_or(beside.resume_file);
        let part_file = part_file.unwrap_or(beside.part_file);
        let request =
            Request { seed, replicates, speciation, sigma, labelled, timeline, resume_file, part_file };
        let study = Study::new(config, request, &Alone, &say)?;
        let (model, saving, mut study) = (study.model().clone(), study.gpu_saving(), Some(study));
        let run = |engine: &mut Engine| {
            study.iter().try_for_each(|study| study.check_room(engine))?;
            let run = |study: Study| study.run(engine, progress);
            study.take().map(run).transpose()
        };
        let report = with_engine(device, || saving, run)?;
        let report = report.ok_or_else(|| Error::new("the GPU ran out of memory during the study", false))?;
        left_behind.clone_from(&report.resume_file);
        Ok::<_, Error>((model, report))
    });
    let (model, report) = ended.map_err(|error| match left_behind {
        Some(path) => error.noted(py, format!("go on with quadriga.coalescence.run({path:?})")),
        None => error,
    })?;
    let found = PyDict::new(py);
    found.set_item("model", CoalescenceModel(model))?;
    found.set_item(
        "rows",
        report.runs.into_iter().map(|run| row(py, run.summary, run.species)).collect::<Vec<_>>(),
    )?;
    found.set_item("counts", to_plain(py, &report.counts)?)?;
    found.set_item("timeline", report.timeline.map(|curve| from_timeline(py, curve)))?;
    found.set_item("resume_file", report.resume_file)?;
    found.set_item("part_file", report.part_file)?;
    found.set_item("notes", &*lock(&notes))?;
    Ok(found)
}

/// The fields of Python's `Merged`.
fn from_merged<'py>(py: Python<'py>, merged: Merged, notes: &[String]) -> Result<Bound<'py, PyDict>> {
    let (found, rows) = (PyDict::new(py), merged.table.as_ref().map(|table| table.individuals()));
    found.set_item("richness", merged.richness)?;
    found.set_item("references", rows.map(|rows| array(py, rows.iter().map(|row| row.0).collect())))?;
    found.set_item("slots", rows.map(|rows| from_slots(py, rows.iter().map(|row| row.1))).transpose()?)?;
    found.set_item("species", rows.map(|rows| array(py, rows.iter().map(|row| row.2).collect())))?;
    found.set_item("frame", to_plain(py, &merged.frame)?)?;
    found.set_item("counts", to_plain(py, &merged.counts)?)?;
    found.set_item("notes", notes)?;
    Ok(found)
}

#[pyfunction]
pub fn coalescence_replay<'py>(
    path: PathBuf,
    text: Option<&str>,
    progress: &Object<'py>,
) -> Result<Bound<'py, PyDict>> {
    let notes = Mutex::new(Vec::new());
    let merged = watched(progress, |progress| {
        let config = text.map_or_else(|| Replay::read(&path), |text| Replay::parse(text, &path))?;
        replay(&config, &|line| lock(&notes).push(line.to_owned()), progress)
    })?;
    from_merged(progress.py(), merged, &lock(&notes))
}

#[pyfunction]
pub fn coalescence_merge<'py>(
    paths: Vec<PathBuf>,
    reporters: &str,
    progress: &Object<'py>,
) -> Result<Bound<'py, PyDict>> {
    let notes = Mutex::new(Vec::new());
    let say = |line: &str| lock(&notes).push(line.to_owned());
    let merged = watched(progress, |progress| {
        merge(&paths, &Reporters::parse(reporters, Path::new(""))?, &say, progress)
    })?;
    from_merged(progress.py(), merged, &lock(&notes))
}
