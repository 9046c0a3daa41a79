//! A model, and its runs.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use quadriga_coalescence::{
    Algorithm, Checkpoint, Control, Cut, Event, Interest, Keep, Model, Options, Outcome, Parameters,
    Partition, Protracted, Sink, Timeline,
};

use super::scenario::{sampling, scenario};
use super::study::config;
use super::{Row, from_slots, from_timeline, row, with_engine};
use crate::convert::{Object, VERSION, array, body, choice, to_plain};
use crate::error::{Error, Result};
use crate::work::{detached, watched};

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
    postcard::to_extend(checkpoint, VERSION.to_vec()).map_err(|error| Error::new(error, false))
}

fn read_checkpoint(state: &[u8]) -> Result<Checkpoint> {
    postcard::from_bytes(body(state)?).map_err(|_| Error::value("the checkpoint is damaged"))
}

/// What is wanted of the events of `Independent`.
struct Listener {
    events: Option<Vec<Event>>,
    dispersals: bool,
    timeline: Option<Timeline>,
}

impl Sink for Listener {
    fn interest(&self) -> Interest {
        Interest { dispersals: self.dispersals || self.timeline.is_some(), duplicates: false }
    }

    fn event(&mut self, event: &Event) -> quadriga_coalescence::Result<()> {
        if let Some(events) = self.events.as_mut().filter(|_| self.dispersals || event.target.is_none()) {
            events.push(*event);
        }
        self.timeline.as_mut().map_or(Ok(()), |timeline| timeline.event(event))
    }

    fn coalescence(&mut self, event: &Event, parent: u64) -> quadriga_coalescence::Result<()> {
        self.timeline.as_mut().map_or(Ok(()), |timeline| timeline.coalescence(event, parent))
    }
}

/// The fields of Python's `Events`, in order.
fn from_events<'py>(py: Python<'py>, events: &[Event]) -> Result<[Object<'py>; 6]> {
    Ok([
        array(py, events.iter().map(|event| event.time).collect()),
        array(py, events.iter().map(|event| event.prior_time).collect()),
        array(py, events.iter().map(|event| event.reference).collect()),
        from_slots(py, events.iter().map(|event| event.origin))?,
        from_slots(py, events.iter().map(|event| event.target.unwrap_or(event.origin)))?,
        array(py, events.iter().map(|event| event.target.is_none()).collect()),
    ])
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

    fn references<'py>(&self, py: Python<'py>) -> Object<'py> {
        array(py, self.0.references().collect())
    }

    fn frame<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        to_plain(py, &self.0.frame())
    }

    /// `control` is the time to pause before, a checkpoint, and whether events include dispersals if
    /// any are wanted. Gives the outcome's row, and those of its other fields that it has.
    fn run<'py>(
        &self,
        point: Point,
        bounds: Bounds,
        how: (String, f64, String),
        control: (Option<f64>, Option<Vec<u8>>, Option<bool>),
        device: &str,
        progress: &Object<'py>,
    ) -> Result<(Row<'py>, Bound<'py, PyDict>)> {
        let (py, options, (pause_before, resume, dispersals)) = (progress.py(), options(how)?, control);
        let resume = resume.as_deref().map(read_checkpoint).transpose()?;
        let is_whole = resume.is_none() && pause_before.is_none();
        let has_timeline =
            is_whole && options.keep == Keep::Genealogy && options.algorithm != Algorithm::Auto;
        let mut listener = Listener {
            events: dispersals.map(|_| Vec::new()),
            dispersals: dispersals == Some(true),
            timeline: has_timeline.then(|| Timeline::new(self.0.individuals())),
        };
        let outcome = watched(progress, |progress| {
            let sink = (dispersals.is_some() || has_timeline).then_some(&mut listener as &mut dyn Sink);
            let control = Control { pause_before, resume, sink, progress };
            with_engine(device, |engine| {
                engine.run_with(&self.0, &parameters(point, bounds), &options, control)
            })
        })?;

        let Outcome { summary, species, genealogy, lineages, checkpoint } = outcome;
        let more = PyDict::new(py);
        if let Some(genealogy) = genealogy {
            more.set_item("parents", array(py, genealogy.parents().to_vec()))?;
            let timeline = listener.timeline.or_else(|| genealogy.timeline());
            more.set_item("timeline", timeline.map(|timeline| from_timeline(py, timeline.curve())))?;
        }
        if let Some(events) = listener.events {
            more.set_item("events", from_events(py, &events)?)?;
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
            with_engine(device, |engine| engine.batch(&self.0, &runs, &options, progress))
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
            with_engine(device, |engine| engine.rates(&self.0, &lowest, &rates, progress))
        })?;
        Ok(rows(progress.py(), outcomes))
    }
}
