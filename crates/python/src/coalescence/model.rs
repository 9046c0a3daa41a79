//! A model, and its runs.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyDict;
use quadriga_coalescence::{
    Algorithm, Checkpoint, Control, Cut, Interest, Keep, Model, Options, Outcome, Parameters, Partition,
    Protracted, Sink, Timeline,
};

use super::events::{Listener, from_events};
use super::scenario::{sampling, scenario};
use super::study::config;
use super::{Row, from_slots, from_timeline, row, with_engine};
use crate::convert::{Object, array, choice, to_plain};
use crate::error::{Error, Result};
use crate::pickle;
use crate::work::{Watch, computed, detached, watched};

#[pyclass(module = "quadriga._native", frozen)]
pub struct CoalescenceModel(pub Model);

/// The speciation rate, the seed, and what replaces the kernel's width.
type Point = (f64, u64, Option<f64>);
/// The least and the greatest time of a speciation.
type Bounds = Option<(f64, Option<f64>)>;

fn parameters((speciation, seed, sigma): Point, bounds: Bounds) -> Parameters {
    let protracted = bounds.map(|(min, max)| Protracted { min_speciation_gen: min, max_speciation_gen: max });
    Parameters { speciation, seed, sigma, protracted }
}

fn options((algorithm, delta_t, keep): (String, f64, String)) -> Result<Options> {
    let algorithms = [("auto", Algorithm::Auto), ("independent", Algorithm::Independent { delta_t })];
    let keeps = [("richness", Keep::Richness), ("species", Keep::Species), ("genealogy", Keep::Genealogy)];
    Ok(Options {
        algorithm: choice("algorithm", &algorithm, &algorithms)?,
        keep: choice("keep", &keep, &keeps)?,
    })
}

fn rows(py: Python<'_>, outcomes: Vec<Outcome>) -> Vec<Row<'_>> {
    outcomes.into_iter().map(|outcome| row(py, outcome.summary, outcome.species)).collect()
}

/// Not as CBOR, whose reader cannot lend a checkpoint the bytes that it borrows.
fn write_checkpoint(checkpoint: &Checkpoint) -> Result<Vec<u8>> {
    postcard::to_extend(checkpoint, pickle::heading()).map_err(|error| Error::new(error, false))
}

fn read_checkpoint(state: &[u8]) -> Result<Checkpoint> {
    postcard::from_bytes(pickle::body(state)?).map_err(pickle::damaged)
}

/// What a single run is to do beside its work.
#[derive(FromPyObject)]
struct Controls(
    /// The time to pause before.
    Option<f64>,
    /// The checkpoint to go on from.
    Option<PyBackedBytes>,
    /// Which events are wanted.
    Option<String>,
    /// The function that takes them.
    Option<Py<PyAny>>,
);

fn interest(events: &str) -> Result<Interest> {
    let kinds = [("speciations", [false, false]), ("all", [true, false]), ("duplicates", [true, true])];
    choice("events", events, &kinds).map(|[dispersals, duplicates]| Interest { dispersals, duplicates })
}

#[pymethods]
impl CoalescenceModel {
    #[new]
    fn new(landscape: &Object, sample: &Object) -> Result<Self> {
        let (py, landscape, sample) = (landscape.py(), scenario(landscape)?, sampling(sample)?);
        detached(py, || Model::new(landscape, &sample)).map(Self)
    }

    #[staticmethod]
    fn from_config(py: Python<'_>, path: PathBuf, text: Option<&str>) -> Result<Self> {
        detached(py, || config(&path, text)?.model()).map(Self)
    }

    fn resampled(&self, sample: &Object) -> Result<Self> {
        let (py, sample) = (sample.py(), sampling(sample)?);
        detached(py, || self.0.resampled(&sample)).map(Self)
    }

    fn part(&self, py: Python<'_>, rank: u32, size: u32, cut: &str) -> Result<Self> {
        let cut = choice("cut", cut, &[("individuals", Cut::Individuals), ("landscape", Cut::Landscape)])?;
        detached(py, || self.0.part(Partition { rank, size }, cut)).map(Self)
    }

    fn individuals(&self) -> u64 {
        self.0.individuals()
    }

    fn slots<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        from_slots(py, self.0.slots())
    }

    fn references<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        Ok(array(py, computed(py, || self.0.references().collect())?))
    }

    fn fingerprint(&self, py: Python<'_>) -> Result<u32> {
        computed(py, || self.0.fingerprint())
    }

    fn frame<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        to_plain(py, &self.0.frame())
    }

    /// Gives the outcome's row, and those of its other fields that it has.
    fn run<'py>(
        &self,
        point: Point,
        bounds: Bounds,
        how: (String, f64, String),
        controls: Controls,
        device: &str,
        progress: &Object<'py>,
    ) -> Result<(Row<'py>, Bound<'py, PyDict>)> {
        let (py, options, parameters) = (progress.py(), options(how)?, parameters(point, bounds));
        let (Controls(pause_before, resume, events, function), watch) = (controls, Watch::new(progress)?);
        let resume = resume.as_deref().map(read_checkpoint).transpose()?;
        let is_whole = resume.is_none() && pause_before.is_none();
        let has_timeline =
            is_whole && options.keep == Keep::Genealogy && options.algorithm != Algorithm::Auto;
        let mut listener = Listener {
            wanted: events.as_deref().map(interest).transpose()?,
            events: Vec::new(),
            function,
            timeline: has_timeline.then(|| Timeline::new(self.0.individuals())),
            watch: &watch,
        };
        let outcome = watch.run(py, false, |progress| {
            let saving = || self.0.gpu_saving(&[parameters], &options);
            let outcome = with_engine(device, saving, |engine| {
                let sink = listener.is_needed().then_some(&mut listener as &mut dyn Sink);
                let control = Control { pause_before, resume: resume.clone(), sink, progress };
                engine.run_with(&self.0, &parameters, &options, control)
            });
            listener.flush();
            outcome
        })?;

        let Outcome { summary, species, genealogy, lineages, checkpoint } = outcome;
        let more = PyDict::new(py);
        if let Some(genealogy) = genealogy {
            more.set_item("parents", array(py, genealogy.parents().to_vec()))?;
            let heard = listener.timeline;
            let curve = computed(py, || heard.or_else(|| genealogy.timeline()).map(Timeline::curve))?;
            more.set_item("timeline", curve.map(|curve| from_timeline(py, curve)))?;
        }
        if listener.wanted.is_some() && listener.function.is_none() {
            more.set_item("events", from_events(py, &listener.events)?)?;
        }
        if let Some(checkpoint) = checkpoint {
            let references = array(py, lineages.iter().map(|lineage| lineage.reference).collect());
            let times = array(py, lineages.iter().map(|lineage| lineage.time).collect());
            more.set_item(
                "lineages",
                [references, times, from_slots(py, lineages.iter().map(|left| left.slot))?],
            )?;
            more.set_item("checkpoint", write_checkpoint(&checkpoint)?)?;
        }
        Ok((row(py, summary, species), more))
    }

    fn batch<'py>(
        &self,
        points: Vec<Point>,
        bounds: Bounds,
        how: (String, f64, String),
        device: &str,
        progress: &Object<'py>,
    ) -> Result<Vec<Row<'py>>> {
        let runs: Vec<_> = points.into_iter().map(|point| parameters(point, bounds)).collect();
        let options = options(how)?;
        let outcomes = watched(progress, |progress| {
            with_engine(
                device,
                || self.0.gpu_saving(&runs, &options),
                |engine| engine.batch(&self.0, &runs, &options, progress),
            )
        })?;
        Ok(rows(progress.py(), outcomes))
    }

    fn rates<'py>(
        &self,
        point: Point,
        bounds: Bounds,
        rates: Vec<f64>,
        device: &str,
        progress: &Object<'py>,
    ) -> Result<Vec<Row<'py>>> {
        let lowest = parameters(point, bounds);
        let outcomes = watched(progress, |progress| {
            let saving = || self.0.gpu_saving(&[lowest], &Options::default());
            with_engine(device, saving, |engine| engine.rates(&self.0, &lowest, &rates, progress))
        })?;
        Ok(rows(progress.py(), outcomes))
    }
}
