//! `Auto` on maps and rasters whose dispersals nearly all stay in their cell.
//!
//! Slots of a cell are interchangeable, so it is enough to know who is in each cell. One with `k`
//! lineages then changes only by a speciation, a departure, or a dispersal that hits one of the
//! other `k - 1`, and the events between are never drawn.

use quadriga_coalescence_kernels::lineage::{Ending, Lineage, Tally};
use quadriga_coalescence_kernels::world::Cell;
use simt::math::mul_hi_u64;
use simt::rng::{exponential, philox, uniform_f64};

use super::Watch;
use super::demes::Demes;
use super::tenants::Tenants;
use crate::job::{Job, Run};
use crate::state::State;

/// Events between two looks at the watch.
const STRIDE: u64 = 1 << 16;
/// Events after which the last lineage is not followed any further.
const RETIREMENT: u64 = 1 << 12;

/// The chances that an event of one of a cell's `k` lineages is a departure, and that it changes anything.
fn chances(cell: &Cell, k: usize, nu: f64) -> (f64, f64) {
    let departure = (1.0 - nu) * cell.leave;
    (
        departure,
        nu + departure + (1.0 - nu) * (1.0 - cell.leave) * k.saturating_sub(1) as f64 / f64::from(cell.deme),
    )
}

#[inline(always)]
pub(super) fn advance(job: &Job, run: &Run, state: &mut State, watch: Watch) {
    let (demes, rates) = (Demes::new(&job.model.landscape, run.rates.spread), &run.rates);
    let (mut tenants, mut left) = (Tenants::new(&demes, job.individuals()), state.live.len());
    state.live.drain(..).for_each(|lineage| tenants.admit(demes.of_place(lineage.place), lineage.id));
    let rate_of = |cell: Cell, nu: f64| move |k: usize| k as f64 * cell.turnover * chances(&cell, k, nu).1;
    // Protracted speciation has three rates in turn. This one holds until `change`.
    let (mut nu, mut change) = (0.0, 0);

    while left > 0 {
        if state.clock >= change {
            let phases = [(0.0, rates.earliest), (run.parameters.speciation, rates.latest)];
            (nu, change) = phases.into_iter().find(|phase| state.clock < phase.1).unwrap_or((1.0, u64::MAX));
            for site in tenants.occupied().map(|(site, _)| site).collect::<Vec<_>>() {
                tenants.change(site, |_| (), rate_of(demes.cell(site), nu));
            }
        }
        let step = state.tally.steps;
        let draw = |block| {
            let [a, b, c, d] =
                philox(run.rates.key, [step as u32, (step >> 32) as u32, block, 0]).map(u64::from);
            (a << 32 | b, c << 32 | d)
        };
        let ((wait_and_who, which_cell), (what, whither)) = (draw(0), draw(1));
        let retires = left == 1 && step >= RETIREMENT && rates.lone_gap > 0.0;
        let rate =
            if retires { nu * job.model.landscape.world.turnover / rates.lone_gap } else { tenants.total() };
        let wait = (f64::from(exponential(wait_and_who as u32)) / rate).min(f64::MAX);
        let time = (f64::from_bits(state.clock) + wait).next_up().to_bits().min(change);
        if time >= job.stop {
            break;
        }
        (state.clock, state.tally.steps) = (time, step + 1);
        if time == change {
            continue;
        }

        let at = tenants.find(uniform_f64(which_cell));
        let cell = demes.cell(at);
        let take = |ids: &mut Vec<u32>| {
            (ids.len(), ids.swap_remove(mul_hi_u64(wait_and_who, ids.len() as u64) as usize))
        };
        let (k, id) = tenants.change(at, take, rate_of(cell, nu));
        let (departure, any) = chances(&cell, k, nu);
        let what = uniform_f64(what) * any;
        // The lineage that it hits, as its cell and its position there.
        let (target, cell, position) = if what < nu || retires {
            state.end(id, id, Ending { time, ..Ending::default() });
            state.tally = state.tally.join(Tally { species: 1, steps: 0, last: time });
            left -= 1;
            continue;
        } else if what < nu + departure || k == 1 {
            let target = demes.neighbour(at, whither);
            let cell = demes.cell(target);
            (target, cell, mul_hi_u64(draw(2).0, cell.deme.into()))
        } else {
            (at, cell, mul_hi_u64(whither, k as u64 - 1))
        };
        let arrive = |ids: &mut Vec<u32>| match ids.get_mut(position as usize) {
            Some(other) => {
                let higher = id.max(*other);
                *other = id.min(*other);
                state.end(higher, *other, Ending { time, ..Ending::default() });
                left -= 1;
            }
            None => ids.push(id),
        };
        tenants.change(target, arrive, rate_of(cell, nu));
        if step % STRIDE == STRIDE - 1 && !watch(left) {
            break;
        }
    }
    for (cell, ids) in tenants.occupied() {
        state.live.extend((0..).zip(ids).map(|(i, &id)| Lineage {
            place: demes.place(cell, i),
            time: state.clock,
            step: 0,
            id,
            run: 0,
        }));
    }
}
