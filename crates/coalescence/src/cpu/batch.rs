//! Many runs side by side.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use rayon::prelude::*;

use super::advance;
use crate::job::{Job, Run};
use crate::state::State;
use crate::{Outcome, Result};

/// How long the workers go on before the caller gets a say.
const SLICE: Duration = Duration::from_millis(250);
/// A sample above this keeps every core busy alone.
const LARGE: usize = 1 << 19;

/// Finishes the runs, from the given states or else from the start.
///
/// `watch` gets the lineages that have ended. If it says no, only the runs before the first unfinished one are returned.
pub(crate) fn batch(
    job: &Job,
    runs: &[Run],
    states: Vec<State>,
    watch: &mut dyn FnMut(u64) -> bool,
) -> Result<Vec<Outcome>> {
    let mut outcomes: Vec<Option<Outcome>> = vec![None; runs.len()];
    let is_large = states.is_empty() && job.individuals() > LARGE;
    let mut states = states.into_iter();
    let queue =
        Mutex::new(runs.iter().zip(&mut outcomes).map(|(run, outcome)| (run, outcome, states.next())));
    let mut workers: Vec<_> =
        (0..if is_large { 1 } else { rayon::current_num_threads() }).map(|_| (None, 0)).collect();
    loop {
        let deadline = Instant::now() + SLICE;
        workers.par_iter_mut().with_max_len(1).try_for_each(|(current, finished)| -> Result<()> {
            while let Some((run, outcome, state)) = current.take().or_else(|| queue.lock().ok()?.next()) {
                let mut state = state.unwrap_or_else(|| State::new(job, run));
                // Starting again costs a large run its buffers, so it gets longer.
                let deadline = deadline + SLICE * (state.live.len() / LARGE).min(8) as u32;
                advance(job, run, &mut state, None, &mut |_| Instant::now() < deadline)?;
                if !state.live.is_empty() {
                    *current = Some((run, outcome, Some(state)));
                    break;
                }
                *outcome = Some(Outcome::new(job, run, state));
                *finished += 1;
                if Instant::now() >= deadline {
                    break;
                }
            }
            Ok(())
        })?;
        let finished: usize = workers.iter().map(|worker| worker.1).sum();
        let under_way = workers.iter().filter_map(|worker| worker.0.as_ref()?.2.as_ref());
        let ended = finished * job.individuals()
            + under_way.map(|state| job.individuals() - state.live.len()).sum::<usize>();
        if !watch(ended as u64) || finished == runs.len() {
            break;
        }
    }
    drop((workers, queue));
    Ok(outcomes.into_iter().map_while(|outcome| outcome).collect())
}
