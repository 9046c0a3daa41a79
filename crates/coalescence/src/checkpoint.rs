//! The state of a paused run, as a value that can be stored.

use quadriga_coalescence_kernels::auto::{Draw, Step, Walk, Window};
use quadriga_coalescence_kernels::lineage::{Lineage, Tally};
use quadriga_coalescence_kernels::world::{PLANE, TERRAIN};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::job::{Job, Method, Run};
use crate::landscape::Landscape;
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
        } else if !is_sound(job, run, &state) {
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

fn is_sound(job: &Job, run: &Run, state: &State) -> bool {
    const MOST_STEPS: u64 = 1 << 62;
    let (len, landscape) = (job.individuals(), &job.model.landscape);
    let is_in_order = matches!(job.method, Method::Skipping) || state.live.is_sorted_by(|a, b| a.id < b.id);
    let is_a_time = matches!(job.method, Method::Windows) || state.clock <= f64::INFINITY.to_bits();
    let mut is_live = vec![false; len];
    let mut is_new =
        |id: u32| is_live.get_mut(id as usize).is_some_and(|seen| !std::mem::replace(seen, true));
    let is_placed = |place: u64| landscape.place(landscape.slot(place)) == Some(place);
    let steps = |steps: u64, lineage: &Lineage| steps.saturating_add(lineage.step);
    let counted = if matches!(job.method, Method::Levels(_)) { &[] } else { &state.live[..] };
    is_in_order
        && is_a_time
        && state.tally.species <= len as u64
        && counted.iter().fold(state.tally.steps, steps) < MOST_STEPS
        && state.parents.len() == len
        && [0, len].contains(&state.endings.len())
        && (0..).zip(&state.parents).all(|(id, &parent)| parent <= id)
        && state.live.iter().all(|lineage| {
            is_new(lineage.id)
                && lineage.run == 0
                && is_placed(lineage.place)
                && is_up_to_date(job, run, *lineage, state.clock)
        })
}

/// Whether a lineage has had its events before `clock`.
fn is_up_to_date(job: &Job, run: &Run, lineage: Lineage, clock: u64) -> bool {
    fn waits<const FAMILY: u32>(landscape: &Landscape, run: &Run, mut lineage: Lineage, end: u64) -> bool {
        let walk = Walk::<_, FAMILY> { world: &landscape.world, tables: landscape, rates: &run.rates };
        let Lineage { id, step, time: start, .. } = lineage;
        walk.step(&Window { start, end }, &mut lineage, 0, step, &Draw::new(run.rates.key, id, step)).1
            == Step::Waiting
    }
    let landscape = &*job.model.landscape;
    match job.method {
        Method::Levels(bins) => {
            lineage.step <= 1 << 62 && (lineage.step + 2) as f64 * bins.delta_t >= f64::from_bits(clock)
        }
        _ if lineage.time > clock => false,
        Method::Skipping => true,
        Method::Windows if clock >= 1 << 63 => false,
        Method::Windows if landscape.family() == TERRAIN => waits::<TERRAIN>(landscape, run, lineage, clock),
        // Off terrain, the time of an event does not depend on the family.
        Method::Windows => waits::<PLANE>(landscape, run, lineage, clock),
    }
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

#[cfg(test)]
mod tests {
    use crate::state::State;
    use crate::{Algorithm, Control, Device, Engine, Model, Options, Parameters, Sampling, Scenario};

    #[test]
    fn a_state_that_no_run_leaves_is_refused() {
        let model = Model::new(Scenario::NonSpatial { area: (4, 4), deme: 4 }, &Sampling::ALL).unwrap();
        let faults: [fn(&mut State); 5] = [
            |state| state.clock += 1 << 56,
            |state| state.live[0].step = u64::MAX,
            |state| state.live[0].place = 64,
            |state| state.live[1].id = state.live[0].id,
            |state| state.parents[0] = 1,
        ];
        for algorithm in [Algorithm::Auto, Algorithm::INDEPENDENT] {
            let run = |control| {
                let options = Options { algorithm, ..Options::default() };
                Engine::new(&Device::Cpu)?.run_with(&model, &Parameters::new(0.01, 1), &options, control)
            };
            let paused =
                run(Control { pause_before: Some(5.0), ..Control::default() }).unwrap().checkpoint.unwrap();
            for fault in faults {
                let mut checkpoint = paused.clone();
                fault(&mut checkpoint.state);
                let error = run(Control { resume: Some(checkpoint), ..Control::default() }).unwrap_err();
                assert!(error.to_string().contains("damaged"), "{error}");
            }
        }
    }
}
