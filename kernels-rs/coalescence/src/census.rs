//! Kernels around a run: starting the lineages, adding up tallies and labelling the species.

use bytemuck::{Pod, Zeroable};
use simt::{Ptr, PtrMut, grid, warp};

use crate::lineage::{Ending, Lineage, Rates, Tally};
use crate::world::{DeviceTables, World};
use crate::{BLOCK, NONE};

/// Consecutive individuals of the sample in consecutive places, up to the next span.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Span {
    /// The first individual.
    pub first: u64,
    /// Its place.
    pub place: u64,
}

/// The landscape and the replicates.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Setting {
    /// The landscape.
    pub world: World,
    /// Its arrays.
    pub tables: DeviceTables,
    /// The parameters of each replicate.
    pub rates: Ptr<Rates>,
}

/// What a batch leaves behind. Individual `id` of replicate `run` is at `run * individuals + id`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Forest {
    /// The individual that each one's lineage merged into, or its own id.
    pub parents: PtrMut<u32>,
    /// How each one's lineage ended, unless null.
    pub endings: PtrMut<Ending>,
    /// Copies of the tally of each replicate, which warps take in turn so that their atomics do not queue.
    pub tallies: PtrMut<Tally>,
    /// Individuals in each replicate.
    pub individuals: u64,
    /// How many copies there are: a power of two.
    pub copies: u32,
    /// Tallies from one copy to the next.
    pub stride: u32,
}

impl Forest {
    /// Records that a lineage ended in `parent`, which is its own id at a speciation.
    #[inline(always)]
    pub fn end(&self, lineage: &Lineage, parent: u32, ending: Ending) {
        let at = (u64::from(lineage.run) * self.individuals) as usize + lineage.id as usize;
        if parent != lineage.id {
            self.parents.store(at, parent);
        }
        if !self.endings.is_null() {
            self.endings.store(at, ending);
        }
    }

    /// Adds to the tallies, for a whole warp at once. A lane with nothing to add gives the replicate [`NONE`].
    #[inline(always)]
    pub fn count(&self, run: u32, tally: Tally) {
        let common = warp::reduce(run, warp::SIZE, u32::min);
        if common == NONE {
            return;
        }
        let together =
            warp::reduce(if run == common { tally } else { Tally::default() }, warp::SIZE, Tally::join);
        if warp::lane() == 0 {
            self.add(common, together);
        }
        if run != common && run != NONE {
            self.add(run, tally);
        }
    }

    #[inline(always)]
    fn add(&self, run: u32, tally: Tally) {
        let copy = (grid::thread() / warp::SIZE as usize) as u32 & (self.copies - 1);
        let fields = self.tallies.add((copy * self.stride + run) as usize).cast::<u64>();
        if tally.species != 0 {
            fields.atomic_add(0, tally.species);
        }
        fields.atomic_add(1, tally.steps);
        fields.atomic_max(2, tally.last);
    }
}

/// Gives each lane that `wants` one a different position from a counter, with one atomic a warp.
#[inline(always)]
pub fn reserve(counter: PtrMut<u32>, wants: bool) -> u32 {
    let wanting = warp::ballot(wants);
    let first =
        if warp::lane() == 0 && wanting != 0 { counter.atomic_add(0, wanting.count_ones()) } else { 0 };
    warp::shuffle(first, 0).wrapping_add((wanting & warp::lanes_below()).count_ones())
}

#[inline(always)]
fn start(spans: Ptr<Span>, span_count: u32, forest: Forest, lineages: PtrMut<Lineage>, len: u32) {
    let individuals = (forest.individuals as u32).max(1);
    for i in grid::stride(len as usize) {
        let (run, id) = (i as u32 / individuals, i as u32 % individuals);
        let (mut low, mut high) = (0, span_count as usize);
        while high - low > 1 {
            let middle = (low + high) / 2;
            if spans.load_read_only(middle).first <= u64::from(id) {
                low = middle;
            } else {
                high = middle;
            }
        }
        let span = spans.load_read_only(low);
        lineages.store(
            i,
            Lineage { place: span.place + (u64::from(id) - span.first), time: 0, step: 0, id, run },
        );
        forest.parents.store(i, id);
    }
}

#[inline(always)]
fn mark_roots(forest: Forest, roots: PtrMut<u32>, len: u32) {
    let individuals = (forest.individuals as u32).max(1);
    for i in grid::stride(len as usize) {
        roots.store(i, u32::from(forest.parents.load(i) == i as u32 % individuals));
    }
}

#[inline(always)]
fn label(forest: Forest, roots_before: Ptr<u32>, species: PtrMut<u32>, len: u32) {
    let individuals = (forest.individuals as u32).max(1);
    for i in grid::stride(len as usize) {
        let mut root = i as u32 % individuals;
        let first = i - root as usize;
        loop {
            let parent = forest.parents.load_read_only(first + root as usize);
            if parent == root {
                break;
            }
            root = parent;
        }
        species.store(
            i,
            roots_before.load_read_only(first + root as usize) - roots_before.load_read_only(first),
        );
    }
}

simt::kernel! {
    /// Starts a lineage for each individual of each replicate.
    #[launch(module = "census", max_threads = BLOCK)]
    pub Start = fn coalescence_start(spans: Ptr<Span>, span_count: u32, forest: Forest, lineages: PtrMut<Lineage>, len: u32) {
        start(spans, span_count, forest, lineages, len)
    }

    /// Writes 1 for the first individual of each species, and 0 for the others.
    #[launch(module = "census", max_threads = BLOCK)]
    pub MarkRoots = fn coalescence_mark_roots(forest: Forest, roots: PtrMut<u32>, len: u32) {
        mark_roots(forest, roots, len)
    }

    /// Numbers the species of each replicate in the order of their first individuals.
    #[launch(module = "census", max_threads = BLOCK)]
    pub Label = fn coalescence_label(forest: Forest, roots_before: Ptr<u32>, species: PtrMut<u32>, len: u32) {
        label(forest, roots_before, species, len)
    }
}
