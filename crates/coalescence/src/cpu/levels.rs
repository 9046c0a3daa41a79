//! `Independent` on the host.

use quadriga_coalescence_kernels::independent::kernels::{conclude, identity};
use quadriga_coalescence_kernels::independent::{Clock, Event, SPECIATED, Turn, Walk};
use quadriga_coalescence_kernels::lineage::Lineage;
use rayon::prelude::*;

use super::{Watch, tasks, vectorised};
use crate::Result;
use crate::events::Sieve;
use crate::job::{Job, Run};
use crate::landscape::Landscape;
use crate::pace::Levels;
use crate::state::State;

/// Events in a round, unless there are more lineages than that.
const EVENTS: usize = 1 << 20;

pub(super) fn advance<const FAMILY: u32>(
    job: &Job,
    clock: &Clock,
    run: &Run,
    state: &mut State,
    mut sieve: Option<&mut Sieve>,
    watch: Watch,
) -> Result<()> {
    let landscape = &*job.model.landscape;
    let levels = Levels::new(job, clock, &[*run], Sieve::share(sieve.as_deref(), run.parameters.speciation));
    let interest = sieve.as_ref().map(|sieve| sieve.interest);
    let is_wanted =
        |event: &Event| interest.is_some_and(|interest| interest.dispersals || event.speciation != 0);
    while !state.live.is_empty() && state.clock < job.stop {
        let len = state.live.len();
        let level = levels.next(state.clock, len, EVENTS.max(len) as f64)?;
        let walk =
            Walk::<_, FAMILY> { world: &landscape.world, tables: landscape, rates: &run.rates, clock, level };
        let bins = (f64::from_bits(level) - f64::from_bits(state.clock)) / clock.delta_t;
        let shares =
            state.live.par_chunks_mut(len.div_ceil(tasks(4.0 * len as f64 * (1.0 + bins)))).map(|lineages| {
                vectorised(
                    #[inline(always)]
                    || walk_all(&walk, lineages, is_wanted),
                )
            });
        let (steps, events): (Vec<u64>, Vec<Vec<Event>>) = shares.collect::<Result<_>>()?;
        state.tally.steps += steps.iter().sum::<u64>();
        if let Some(sieve) = &mut sieve {
            let mut events = events.concat();
            events.par_sort_unstable_by_key(|event| event.time);
            sieve.push_round(job.model, &mut events)?;
        }
        requeue(state, interest.is_some_and(|interest| interest.duplicates));
        state.clock = level;
        if !watch(state.live.len()) {
            break;
        }
    }
    Ok(())
}

#[inline(always)]
fn walk_all<const FAMILY: u32>(
    walk: &Walk<&Landscape, FAMILY>,
    lineages: &mut [Lineage],
    is_wanted: impl Fn(&Event) -> bool,
) -> Result<(u64, Vec<Event>)> {
    let (mut steps, mut events) = (0, vec![]);
    for lineage in lineages {
        while lineage.step != SPECIATED {
            match walk.turn(lineage) {
                Turn::Empty => {}
                Turn::Waiting => break,
                Turn::Event(event) => {
                    steps += 1;
                    if is_wanted(&event) {
                        events.push(event);
                    }
                }
                Turn::Stranded => return Err(walk.tables.stranded(lineage.place)),
            }
        }
    }
    Ok((steps, events))
}

fn requeue(state: &mut State, duplicates: bool) {
    let mut live = std::mem::take(&mut state.live);
    live.par_sort_unstable_by(|a, b| {
        a.time.cmp(&b.time).then_with(|| (identity(a), a.id).cmp(&(identity(b), b.id)))
    });
    let mut first = None;
    live.retain(|lineage| {
        let least = first.filter(|first| identity(first) == identity(lineage)).unwrap_or(*lineage);
        first = Some(least);
        let (ending, tally, goes_on) = conclude(lineage, least.id, duplicates);
        if let Some(ending) = ending {
            state.end(lineage.id, least.id, ending);
        }
        state.tally = state.tally.join(tally);
        goes_on
    });
    state.live = live;
}
