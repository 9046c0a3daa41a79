//! Runs on the host's cores.

mod batch;
mod demes;
mod join;
mod levels;
#[cfg(test)]
mod rule;
mod skipping;
mod tenants;
mod windows;

pub(crate) use batch::batch;
use quadriga_coalescence_kernels::world::{MIXED, NORMAL, PLANE, TERRAIN};

use crate::Result;
use crate::events::Sieve;
use crate::job::{Job, Method, Run};
use crate::state::State;

/// Bytes that an individual takes at the peak, roughly.
pub(crate) const BYTES: u64 = 160;

/// Is told how many lineages are left, and says whether to go on.
pub(crate) type Watch<'a> = &'a mut dyn FnMut(usize) -> bool;

/// Runs until no lineage is left, the job's stop is reached or `watch` says no.
pub(crate) fn advance(
    job: &Job,
    run: &Run,
    state: &mut State,
    sieve: Option<&mut Sieve>,
    watch: Watch,
) -> Result<()> {
    match (&job.method, job.model.landscape.family()) {
        (Method::Skipping, _) => {
            vectorised(
                #[inline(always)]
                || skipping::advance(job, run, state, watch),
            );
            Ok(())
        }
        (Method::Windows, MIXED) => windows::advance::<MIXED>(job, run, state, watch),
        (Method::Windows, NORMAL) => windows::advance::<NORMAL>(job, run, state, watch),
        (Method::Windows, PLANE) => windows::advance::<PLANE>(job, run, state, watch),
        (Method::Windows, _) => windows::advance::<TERRAIN>(job, run, state, watch),
        (Method::Levels(clock), MIXED) => levels::advance::<MIXED>(job, clock, run, state, sieve, watch),
        (Method::Levels(clock), NORMAL) => levels::advance::<NORMAL>(job, clock, run, state, sieve, watch),
        (Method::Levels(clock), PLANE) => levels::advance::<PLANE>(job, clock, run, state, sieve, watch),
        (Method::Levels(clock), _) => levels::advance::<TERRAIN>(job, clock, run, state, sieve, watch),
    }
}

/// How many tasks are worth cutting some steps of work into.
fn tasks(steps: f64) -> usize {
    let threads = rayon::current_num_threads();
    ((steps / 4096.0) as usize).clamp(1, if threads == 1 { 1 } else { 3 * threads })
}

/// Runs a closure, which must be marked `#[inline(always)]`, with the best vector and FMA instructions of this CPU.
///
/// The bound matters: a closure that is not taken as `FnOnce` gets a shim, which is compiled without them.
pub(crate) fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(work)
}

/// Cuts `all` into consecutive parts of the given lengths.
fn split<T>(mut all: &mut [T], lengths: impl IntoIterator<Item = usize>) -> Vec<&mut [T]> {
    lengths.into_iter().map(|len| all.split_off_mut(..len.min(all.len())).unwrap_or_default()).collect()
}
