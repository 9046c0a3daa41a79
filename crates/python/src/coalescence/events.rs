//! The events of `Independent`, kept for the outcome or handed to Python in batches.

use pyo3::prelude::*;
use quadriga_coalescence::{Event, Interest, Sink, Timeline};

use super::from_slots;
use crate::convert::{Object, array};
use crate::error::Result;
use crate::work::Watch;

/// Events in one call of the function that takes them.
const BATCH: usize = 1 << 16;

pub struct Listener<'a> {
    /// Which events are wanted, if any.
    pub wanted: Option<Interest>,
    /// Those that have not been handed over.
    pub events: Vec<Event>,
    pub function: Option<Py<PyAny>>,
    pub timeline: Option<Timeline>,
    pub watch: &'a Watch,
}

impl Listener<'_> {
    pub fn is_needed(&self) -> bool {
        self.wanted.is_some() || self.timeline.is_some()
    }

    /// Hands the events to the function, if there is one.
    pub fn flush(&mut self) {
        if let Some(function) = self.function.as_ref().filter(|_| !self.events.is_empty()) {
            self.watch.call(|py| function.call1(py, (from_events(py, &self.events)?,)).map(drop));
            self.events.clear();
        }
    }

    fn keep(&mut self, event: &Event) {
        if self.wanted.is_some_and(|wanted| wanted.dispersals || event.target.is_none()) {
            self.events.push(*event);
            if self.events.len() == BATCH {
                self.flush();
            }
        }
    }
}

impl Sink for Listener<'_> {
    fn interest(&self) -> Interest {
        let wanted = self.wanted.unwrap_or_default();
        Interest { dispersals: wanted.dispersals || self.timeline.is_some(), ..wanted }
    }

    fn event(&mut self, event: &Event) -> quadriga_coalescence::Result<()> {
        self.keep(event);
        self.timeline.as_mut().map_or(Ok(()), |timeline| timeline.event(event))
    }

    fn coalescence(&mut self, event: &Event, parent: u64) -> quadriga_coalescence::Result<()> {
        self.timeline.as_mut().map_or(Ok(()), |timeline| timeline.coalescence(event, parent))
    }

    fn duplicate(&mut self, event: &Event) -> quadriga_coalescence::Result<()> {
        self.keep(event);
        Ok(())
    }
}

/// The fields of Python's `Events`, in order.
pub fn from_events<'py>(py: Python<'py>, events: &[Event]) -> Result<[Object<'py>; 6]> {
    Ok([
        array(py, events.iter().map(|event| event.time).collect()),
        array(py, events.iter().map(|event| event.prior_time).collect()),
        array(py, events.iter().map(|event| event.reference).collect()),
        from_slots(py, events.iter().map(|event| event.origin))?,
        from_slots(py, events.iter().map(|event| event.target.unwrap_or(event.origin)))?,
        array(py, events.iter().map(|event| event.target.is_none()).collect()),
    ])
}
