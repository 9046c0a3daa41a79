//! Updating a block's neurons: a warp for each run of tiles, a thread for each neuron.

use crate::tier::Tier;
use core::marker::PhantomData;

use simt::warp;

use super::exchange::Exchange;
use super::run::Block;
use super::scratch::{Counter, by_warp};
use crate::layout::{Clock, Layout, Run, Shape, Spike, Table, padded, wrapped};
use crate::memory::{Column, Memory, TILE, Varied};
use crate::model::{Context, Model, is_lean};
use crate::models::{Visitor, dispatch};
use crate::plasticity::{Incoming, Learner};
use crate::record::Record;

/// Some steps of all the block's neurons.
pub struct Update<'a, T: Tier, H> {
    pub partition: &'a Block<'a, H>,
    pub exchange: &'a Exchange<'a>,
    pub learners: &'a Counter<2>,
    pub clock: &'a Clock,
    pub steps: u32,
    pub tier: PhantomData<T>,
}

impl<T: Tier, H: Memory> Update<'_, T, H> {
    #[inline(always)]
    pub fn all(&self, runs: &Table) {
        for i in by_warp(warp::index(), runs.len) {
            let run: Run = self.partition.hot.record(runs.address::<Run>(i));
            dispatch(run.model, (self, run));
        }
    }
}

impl<T: Tier, H: Memory> Visitor for (&Update<'_, T, H>, Run) {
    type Output = ();

    #[inline(always)]
    fn visit<M: Model>(self) {
        if const { !T::ALL && !is_lean::<M>() } {
            return;
        }
        let (Update { partition, exchange, learners, clock, steps, .. }, mut run) = self;
        let (hot, layout, lane) = (partition.hot, partition.layout, warp::lane());
        let shape: Shape = hot.record(run.shape);
        let shared = hot.skip(run.shape + padded::<Shape>());
        let mut constants: M::Constants = shared.record(0);
        while run.tiles > 0 && lane < shape.extent.neurons_from(run.index) {
            let mut column = Column { rows: hot.skip(run.state), lane };
            if T::ALL && shape.varied != 0 {
                // Read again, or the compiler works out every row's place before the loop, for all populations.
                let varied = Shape::varied_in(hot.skip(run.shape));
                let own = Column { rows: column.rows.skip(M::State::WORDS * TILE), lane };
                constants = Record::read(&Varied { shared, own, varied }, 0);
            }
            let mut state = M::State::read(&column, 0);
            let (index, knp) = (run.index + lane, layout.has(Layout::KNP));
            let mut context = Context { step: clock.step(), knp, key: shape.key, index };
            // A bit for each step in which it spikes.
            let (mut spikes, mut bit, mut slot_start) = (0u32, 1, clock.slot * layout.slot_words);
            loop {
                let cells = hot.skip(slot_start + run.cell);
                if shape.has_mail::<M>() {
                    let mail = hot.skip(layout.mail(context.step, run.mail));
                    shape.take_blocking(mail, lane, |weight| M::block(&mut state, weight));
                }
                let impacts = shape.take_impacts::<M, T>(cells, lane);
                spikes |= if M::step(&mut state, &constants, &impacts, &context) { bit } else { 0 };
                bit *= 2;
                if bit == 1 << steps {
                    break;
                }
                context.step += 1;
                slot_start = wrapped(slot_start + layout.slot_words, layout.ring_words);
            }
            state.write(&mut column, 0);
            // Where there is learning, this is a single step.
            let spiked = spikes != 0;
            if T::LEARNS
                && (spiked && (M::LEARNS || shape.traced) || M::wants_training(&state, &constants, &context))
            {
                let (incoming, details) =
                    (run.incoming + lane * Incoming::WORDS, Learner::details::<M>(lane, spiked));
                let learner = Learner { incoming, shape: run.shape, state: run.state, details };
                hot.set_record(partition.header().queue + learners.claim(1) * Learner::WORDS, &learner);
            }
            while spikes != 0 {
                exchange.emit(Spike::new(shape.source + index, clock.done + spikes.trailing_zeros()));
                spikes &= spikes - 1;
            }
            run = run.next(&shape);
        }
    }
}
