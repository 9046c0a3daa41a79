//! The events of the independent algorithm, in time order.

use quadriga_coalescence_kernels::independent;

use crate::{Model, Result, Slot};

/// A death and birth in a slot that holds a lineage.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Event {
    /// When it happened.
    pub time: f64,
    /// When the lineage had its event before, or started.
    pub prior_time: f64,
    /// The least reference among the individuals that descend from the lineage.
    pub reference: u64,
    /// Where it happened.
    pub origin: Slot,
    /// The parent's slot, or `None` at a speciation.
    pub target: Option<Slot>,
}

/// Which events a sink takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interest {
    /// Dispersals as well as speciations.
    pub dispersals: bool,
    /// A copy of an event for every individual that it is ancestral to, as with `dedup_cache: None`.
    pub duplicates: bool,
}

/// Receives events in time order. What it receives does not depend on the device or on tuning.
pub trait Sink {
    /// Which events it takes: by default every distinct one.
    fn interest(&self) -> Interest {
        Interest { dispersals: true, duplicates: false }
    }

    /// A distinct event, as seen by the lineage that has been in the slot longest.
    fn event(&mut self, event: &Event) -> Result<()>;

    /// The last event again, as seen by a lineage that came later, at its `prior_time`, and so coalesced with `parent`.
    fn coalescence(&mut self, event: &Event, parent: u64) -> Result<()> {
        let _ = (event, parent);
        Ok(())
    }

    /// The last event again, for each further individual; only if [`Interest::duplicates`] is set.
    fn duplicate(&mut self, event: &Event) -> Result<()> {
        self.event(event)
    }
}

impl Sink for Vec<Event> {
    fn event(&mut self, event: &Event) -> Result<()> {
        self.push(*event);
        Ok(())
    }
}

/// A sink, and perhaps a second one that takes no duplicates.
pub(crate) struct Both<'a, A, B>(pub &'a mut A, pub Option<&'a mut B>);

impl<A: Sink, B: Sink> Sink for Both<'_, A, B> {
    fn interest(&self) -> Interest {
        let first = self.0.interest();
        Interest { dispersals: first.dispersals || self.1.is_some(), ..first }
    }

    fn event(&mut self, event: &Event) -> Result<()> {
        self.0.event(event)?;
        self.1.as_mut().map_or(Ok(()), |second| second.event(event))
    }

    fn coalescence(&mut self, event: &Event, parent: u64) -> Result<()> {
        self.0.coalescence(event, parent)?;
        self.1.as_mut().map_or(Ok(()), |second| second.coalescence(event, parent))
    }

    fn duplicate(&mut self, event: &Event) -> Result<()> {
        self.0.duplicate(event)
    }
}

/// Tells distinct events from their copies, given all in the order of time, origin, target, prior time and reference.
pub(crate) struct Sieve<'a> {
    pub sink: &'a mut dyn Sink,
    pub interest: Interest,
    /// The last distinct event, and the prior time of its last copy.
    last: Option<(Event, f64)>,
}

impl<'a> Sieve<'a> {
    pub fn new(sink: &'a mut dyn Sink) -> Self {
        Self { interest: sink.interest(), sink, last: None }
    }

    pub fn push(&mut self, event: &Event) -> Result<()> {
        match &mut self.last {
            Some((first, prior))
                if (first.time, first.origin, first.target) == (event.time, event.origin, event.target) =>
            {
                if std::mem::replace(prior, event.prior_time) != event.prior_time {
                    self.sink.coalescence(event, first.reference)?;
                }
                if self.interest.duplicates { self.sink.duplicate(event) } else { Ok(()) }
            }
            _ => {
                self.last = Some((*event, event.prior_time));
                self.sink.event(event)
            }
        }
    }

    /// Takes a round's events, sorted by time alone.
    pub fn push_round(&mut self, model: &Model, events: &mut [independent::Event]) -> Result<()> {
        for simultaneous in events.chunk_by_mut(|a, b| a.time == b.time) {
            simultaneous.sort_unstable_by_key(|event| {
                (event.origin, event.speciation == 0, event.target, event.prior, event.id)
            });
            for event in simultaneous {
                self.push(&Event {
                    time: f64::from_bits(event.time),
                    prior_time: f64::from_bits(event.prior),
                    reference: model.reference(event.id),
                    origin: model.landscape.slot(event.origin),
                    target: (event.speciation == 0).then(|| model.landscape.slot(event.target)),
                })?;
            }
        }
        Ok(())
    }

    /// The share of all events that is reported.
    pub fn share(sieve: Option<&Self>, speciation: f64) -> f64 {
        sieve.map_or(0.0, |sieve| if sieve.interest.dispersals { 1.0 } else { speciation })
    }
}
