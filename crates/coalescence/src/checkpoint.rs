//! The state of a paused run, as a value that can be stored.

use quadriga_coalescence_kernels::lineage::Tally;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::job::{Job, Method, Run};
use crate::state::State;
use crate::stored::Bytes;
use crate::{Error, Parameters, Result};

/// All that a paused run needs to go on, on any device, as if it had never stopped.
#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint {
    origin: Origin,
    pub(crate) state: State,
}

/// What a checkpoint only fits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Origin {
    model: u32,
    parameters: Parameters,
    method: (u8, f64),
}

impl Origin {
    fn new(job: &Job, run: &Run) -> Self {
        let method = match job.method {
            Method::Windows => (0, 0.0),
            Method::Skipping => (1, 0.0),
            Method::Levels(clock) => (2, clock.delta_t),
        };
        Self { model: job.model.fingerprint(), parameters: run.parameters, method }
    }
}

impl Checkpoint {
    pub(crate) fn new(job: &Job, run: &Run, state: State) -> Self {
        Self { origin: Origin::new(job, run), state }
    }

    /// The parameters of the run that it resumes.
    pub fn parameters(&self) -> Parameters {
        self.origin.parameters
    }

    pub(crate) fn has_genealogy(&self) -> bool {
        !self.state.endings.is_empty()
    }

    /// The state, once it is known to belong to this run and to keep the kernels within their buffers.
    pub(crate) fn open(self, job: &Job, run: &Run) -> Result<State> {
        let (expected, mut state) = (Origin::new(job, run), self.state);
        let fault = if self.origin.model != expected.model {
            "it was made with another scenario or sample"
        } else if self.origin.parameters != expected.parameters {
            "it was made with another seed or speciation"
        } else if self.origin.method != expected.method {
            "it was made with another algorithm or delta_t"
        } else if job.keeps_endings() && state.endings.is_empty() {
            "it was made without the genealogy that is now asked for"
        } else if !is_sound(job, &state) {
            "it is damaged"
        } else {
            if !job.keeps_endings() {
                state.endings = vec![];
            }
            return Ok(state);
        };
        Err(Error::invalid("checkpoint", fault))
    }
}

fn is_sound(job: &Job, state: &State) -> bool {
    let (len, landscape) = (job.individuals(), &job.model.landscape);
    let is_in_order = matches!(job.method, Method::Skipping) || state.live.is_sorted_by(|a, b| a.id < b.id);
    let is_past = |time| matches!(job.method, Method::Levels(_)) || time <= state.clock;
    let is_a_time = matches!(job.method, Method::Windows) || state.clock <= f64::INFINITY.to_bits();
    let mut is_live = vec![false; len];
    let mut is_new =
        |id: u32| is_live.get_mut(id as usize).is_some_and(|seen| !std::mem::replace(seen, true));
    is_in_order
        && is_a_time
        && state.tally.species <= len as u64
        && state.parents.len() == len
        && [0, len].contains(&state.endings.len())
        && (0..).zip(&state.parents).all(|(id, &parent)| parent <= id)
        && state.live.iter().all(|lineage| {
            let is_placed = landscape.place(landscape.slot(lineage.place)) == Some(lineage.place);
            is_new(lineage.id) && lineage.run == 0 && is_placed && is_past(lineage.time)
        })
}

#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    origin: Origin,
    counts: [u64; 4],
    #[serde(borrow)]
    arrays: [Bytes<'a>; 3],
}

impl Serialize for Checkpoint {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let State { clock, live, parents, endings, tally } = &self.state;
        let arrays = [Bytes::of(live), Bytes::of(parents), Bytes::of(endings)];
        Stored { origin: self.origin, counts: [*clock, tally.species, tally.steps, tally.last], arrays }
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Checkpoint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let Stored { origin, counts: [clock, species, steps, last], arrays: [live, parents, endings] } =
            Stored::deserialize(deserializer)?;
        let tally = Tally { species, steps, last };
        Ok(Self {
            origin,
            state: State {
                clock,
                live: live.to_vec(),
                parents: parents.to_vec(),
                endings: endings.to_vec(),
                tally,
            },
        })
    }
}
