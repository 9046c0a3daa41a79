//! Updating a run of tiles, each as a few vectors.

use quadriga_snn_kernels::impact::takes;
use quadriga_snn_kernels::layout::{Clock, Layout, NONE, Run, Shape, Spike, Sum, padded};
use quadriga_snn_kernels::memory::{Host, TILE};
use quadriga_snn_kernels::model::{Context, Impacts, Model, OutputType, Real, is_lean};
use quadriga_snn_kernels::models::Visitor;
use quadriga_snn_kernels::plasticity::{Incoming, Learner};
use quadriga_snn_kernels::record::{MAX_WORDS, Record, Sink, Source};

use super::vectorised;

const LANES: usize = TILE as usize;

/// Some steps of one run.
pub struct Update<'a> {
    pub layout: &'a Layout,
    pub hot: &'a mut [u32],
    pub run: Run,
    pub clock: &'a Clock,
    pub steps: u32,
    pub spikes: &'a mut Vec<Spike>,
    pub learners: &'a mut Vec<Learner>,
}

/// A neuron's column of a tile. Unlike `memory::Column` it borrows the rows, which tells the
/// vectoriser that nothing else touches them.
struct Lane<R>(R, usize);

impl<R: AsRef<[u32]>> Source for Lane<R> {
    #[inline(always)]
    fn word(&self, at: u32) -> u32 {
        self.0.as_ref()[at as usize * LANES + self.1]
    }

    #[inline(always)]
    fn long(&self, at: u32) -> u64 {
        let at = at as usize * LANES + 2 * self.1;
        bytemuck::pod_read_unaligned(bytemuck::cast_slice(&self.0.as_ref()[at..at + 2]))
    }
}

impl Sink for Lane<&mut [u32]> {
    #[inline(always)]
    fn set_word(&mut self, at: u32, value: u32) {
        self.0[at as usize * LANES + self.1] = value;
    }

    #[inline(always)]
    fn set_long(&mut self, at: u32, value: u64) {
        let at = at as usize * LANES + 2 * self.1;
        bytemuck::cast_slice_mut(&mut self.0[at..at + 2]).copy_from_slice(&value.to_ne_bytes());
    }
}

/// A neuron's column whose 32-bit fields are in a copy of their rows. Among rows of both widths
/// the compiler cannot see that none overlap, and would check every pair for each tile.
struct Parted<'a> {
    longs: Lane<&'a mut [u32]>,
    words: Lane<&'a mut [u32]>,
}

impl Source for Parted<'_> {
    #[inline(always)]
    fn word(&self, at: u32) -> u32 {
        self.words.word(at)
    }

    #[inline(always)]
    fn long(&self, at: u32) -> u64 {
        self.longs.long(at)
    }
}

impl Sink for Parted<'_> {
    #[inline(always)]
    fn set_word(&mut self, at: u32, value: u32) {
        self.words.set_word(at, value)
    }

    #[inline(always)]
    fn set_long(&mut self, at: u32, value: u64) {
        self.longs.set_long(at, value)
    }
}

/// Copies the row of each 32-bit field that is written to it.
struct CopyRows<'a> {
    from: &'a [u32],
    to: &'a mut [u32],
}

impl Sink for CopyRows<'_> {
    #[inline(always)]
    fn set_word(&mut self, at: u32, _: u32) {
        let row = at as usize * LANES;
        self.to[row..row + LANES].copy_from_slice(&self.from[row..row + LANES]);
    }

    #[inline(always)]
    fn set_long(&mut self, _: u32, _: u64) {}
}

/// One sum of a tile, in whichever of the two it has; the other stays 0. The usual kind is
/// converted in the model's own loop, which is vectorised where a loop of its own is not.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Taken<R> {
    narrow: [u32; LANES],
    wide: [R; LANES],
}

impl<R: Real> Taken<R> {
    #[inline(always)]
    fn of(&self, sum: &Sum, lane: usize) -> R {
        sum.narrow::<R>(self.narrow[lane]) + self.wide[lane]
    }
}

/// Where the lanes of a tile get their constants.
trait Constants<C> {
    /// Moves to the tile whose own rows of constants these are.
    fn enter(&mut self, rows: &[u32]);
    fn of(&self, lane: usize) -> C;
}

struct Uniform<C>(C);

impl<C: Copy> Constants<C> for Uniform<C> {
    #[inline(always)]
    fn enter(&mut self, _: &[u32]) {}

    #[inline(always)]
    fn of(&self, _: usize) -> C {
        self.0
    }
}

/// A row for every word, of which those in `varied` are replaced for each tile.
struct Spread {
    rows: [u32; MAX_WORDS * LANES],
    varied: u64,
}

impl<C: Record> Constants<C> for Spread {
    #[inline(always)]
    fn enter(&mut self, rows: &[u32]) {
        for (word, row) in set_bits(self.varied).zip(rows.chunks_exact(LANES)) {
            self.rows[word as usize * LANES..][..LANES].copy_from_slice(row);
        }
    }

    #[inline(always)]
    fn of(&self, lane: usize) -> C {
        C::read(&Lane(&self.rows, lane), 0)
    }
}

/// The positions of the bits that are set.
#[inline(always)]
fn set_bits(mut mask: u64) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        let bit = (mask != 0).then(|| mask.trailing_zeros());
        mask &= mask.wrapping_sub(1);
        bit
    })
}

impl Visitor for Update<'_> {
    type Output = ();

    #[inline(always)]
    fn visit<M: Model>(self) {
        // A function for each model keeps each small enough to be optimised well.
        vectorised(
            #[inline(always)]
            || self.run::<M>(),
        )
    }
}

impl Update<'_> {
    #[inline(always)]
    fn run<M: Model>(self) {
        let shape = Shape::read(self.hot, self.run.shape);
        let shared = M::Constants::read(self.hot, self.run.shape + padded::<Shape>());
        if shape.varied == 0 {
            return self.tiles::<M>(&shape, &mut Uniform(shared));
        }
        let mut spread = Spread { rows: [0; MAX_WORDS * LANES], varied: shape.varied };
        for lane in 0..LANES {
            shared.write(&mut Lane(&mut spread.rows[..], lane), 0);
        }
        self.tiles::<M>(&shape, &mut spread)
    }

    #[inline(always)]
    fn tiles<M: Model>(self, shape: &Shape, constants: &mut impl Constants<M::Constants>) {
        let Self { layout, hot, mut run, clock, steps, spikes, learners } = self;
        let (ring, rest) = hot.split_at_mut(layout.mail_end() as usize);
        let mut sums = [Taken { narrow: [0; LANES], wide: [M::Real::default(); LANES] }; 4];
        let mut words = [0; MAX_WORDS * LANES];
        while run.tiles > 0 {
            let tile = &mut rest[(run.state - layout.mail_end()) as usize..][..shape.state_step as usize];
            let (state, own) = tile.split_at_mut(M::State::WORDS as usize * LANES);
            constants.enter(own);
            let present = u32::MAX >> (TILE - shape.extent.neurons_from(run.index));
            for offset in 0..steps {
                if shape.has_mail::<M>() {
                    let mail = layout.mail(clock.step() + u64::from(offset), run.mail);
                    take_mail::<M>(shape, &mut ring[mail as usize..], state);
                }
                let cells = &mut ring
                    [(layout.slot_after(clock.slot, offset) * layout.slot_words + run.cell) as usize..];
                let forced = take_all::<M>(shape, cells, &mut sums);
                let (step, knp) = (clock.step() + u64::from(offset), layout.has(Layout::KNP));
                let context = Context { step, knp, key: shape.key, index: run.index };
                let (spiked, eager) =
                    advance::<M>(state, &mut words, constants, (shape, &sums, forced), context);
                for lane in set_bits((spiked & present).into()) {
                    spikes.push(Spike::new(shape.source + run.index + lane, clock.done + offset));
                }
                let training = eager | if M::LEARNS || shape.traced { spiked } else { 0 };
                for lane in set_bits((training & present).into()) {
                    let (incoming, state) = (run.incoming + lane * Incoming::WORDS, run.state);
                    let details = Learner::details::<M>(lane, spiked >> lane & 1 != 0);
                    learners.push(Learner { incoming, shape: run.shape, state, details });
                }
            }
            run = run.next(shape);
        }
    }
}

/// Hands a tile's blocking impacts to its neurons.
#[inline(always)]
fn take_mail<M: Model>(shape: &Shape, mail: &mut [u32], state: &mut [u32]) {
    for lane in set_bits(not_zero(&mail[..LANES]).into()) {
        let mut column = Lane(&mut *state, lane as usize);
        let mut neuron = M::State::read(&column, 0);
        shape.take_blocking(Host::new(mail), lane, |weight| M::block(&mut neuron, weight));
        neuron.write(&mut column, 0);
    }
}

/// Empties a tile's cells into `sums`. Gives the lanes that are forced.
#[inline(always)]
fn take_all<M: Model>(shape: &Shape, cells: &mut [u32], sums: &mut [Taken<M::Real>; 4]) -> u32 {
    let [excitatory, inhibitory, conductance, dopamine] = sums;
    take::<M>(OutputType::Excitatory, &shape.excitatory, cells, excitatory);
    take::<M>(OutputType::InhibitoryCurrent, &shape.inhibitory, cells, inhibitory);
    take::<M>(OutputType::InhibitoryConductance, &shape.conductance, cells, conductance);
    take::<M>(OutputType::Dopamine, &shape.dopamine, cells, dopamine);
    if !M::LEARNS || shape.forced == NONE {
        return 0;
    }
    let row = &mut cells[shape.forced as usize..][..LANES];
    let forced = not_zero(row);
    row.fill(0);
    forced
}

#[inline(always)]
fn not_zero(row: &[u32]) -> u32 {
    let mut mask = 0;
    for (lane, &cell) in row.iter().enumerate() {
        mask |= u32::from(cell != 0) << lane;
    }
    mask
}

#[inline(always)]
fn take<M: Model>(output: OutputType, sum: &Sum, cells: &mut [u32], into: &mut Taken<M::Real>) {
    if !takes::<M>(output) || sum.unit == 0.0 {
        return;
    }
    if sum.is_wide() {
        let rows = &mut cells[sum.row as usize..][..2 * LANES];
        into.wide = std::array::from_fn(|lane| sum.wide(Lane(&*rows, lane).long(0)));
        rows.fill(0);
    } else {
        let row = &mut cells[sum.row as usize..][..LANES];
        into.narrow.copy_from_slice(row);
        row.fill(0);
    }
}

/// One step of a tile. Gives the lanes that spiked, and those that want training anyway. `words` is
/// room for the rows that [`Parted`] keeps apart.
#[inline(always)]
fn advance<M: Model>(
    rows: &mut [u32],
    words: &mut [u32; MAX_WORDS * LANES],
    constants: &impl Constants<M::Constants>,
    (shape, sums, forced): (&Shape, &[Taken<M::Real>; 4], u32),
    first: Context,
) -> (u32, u32) {
    let rows = &mut rows[..M::State::WORDS as usize * LANES];
    let (mut spiked, mut eager, parted) = (0, 0, const { !is_lean::<M>() });
    if parted {
        M::State::default().write(&mut CopyRows { from: rows, to: words }, 0);
    }

    for lane in 0..LANES {
        let impacts = Impacts {
            excitatory: sums[0].of(&shape.excitatory, lane),
            inhibitory: sums[1].of(&shape.inhibitory, lane),
            conductance: sums[2].of(&shape.conductance, lane),
            dopamine: sums[3].of(&shape.dopamine, lane),
            forced: forced >> lane & 1 != 0,
        };
        let (context, own) = (Context { index: first.index + lane as u32, ..first }, constants.of(lane));
        let mut column = Parted { longs: Lane(&mut *rows, lane), words: Lane(&mut words[..], lane) };
        let mut state = if parted { M::State::read(&column, 0) } else { M::State::read(&column.longs, 0) };
        spiked |= u32::from(M::step(&mut state, &own, &impacts, &context)) << lane;
        eager |= u32::from(M::wants_training(&state, &own, &context)) << lane;
        if parted { state.write(&mut column, 0) } else { state.write(&mut column.longs, 0) }
    }
    if parted {
        M::State::default().write(&mut CopyRows { from: words, to: rows }, 0);
    }
    (spiked, eager)
}
