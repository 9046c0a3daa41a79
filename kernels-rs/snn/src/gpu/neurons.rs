//! Updating a block's neurons: a warp for each run of tiles, a thread for each neuron.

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
pub struct Update<'a, const FULL: bool, H> {
    pub partition: &'a Block<'a, H>,
    pub exchange: &'a Exchange<'a>,
    pub learners: &'a Counter<2>,
    pub clock: &'a Clock,
    pub steps: u32,
}

impl<const FULL: bool, H: Memory> Update<'_, FULL, H> {
    #[inline(always)]
    pub fn all(&self, runs: &Table) {
        for i in by_warp(warp::index(), runs.len) {
            let run: Run = self.partition.hot.record(runs.address::<Run>(i));
            dispatch(run.model, (self, run));
        }
    }
}

impl<const FULL: bool, H: Memory> Visitor for (&Update<'_, FULL, H>, Run) {
    type Output = ();

    #[inline(always)]
    fn visit<M: Model>(self) {
        if const { !FULL && !is_lean::<M>() } {
            return;
        }
        let (Update { partition, exchange, learners, clock, steps }, mut run) = self;
        let (hot, layout, lane) = (partition.hot, partition.layout, warp::lane());
        let shape: Shape = hot.record(run.shape);
        let shared = hot.skip(run.shape + padded::<Shape>());
        let mut constants: M::Constants = shared.record(0);
        while run.tiles > 0 && lane < shape.extent.neurons_from(run.index) {
            let mut column = Column { rows: hot.skip(run.state), lane };
            if shape.varied != 0 {
                let own = Column { rows: column.rows.skip(M::State::WORDS * TILE), lane };
                constants = Record::read(&Varied { shared, own, varied: shape.varied }, 0);
            }
            let mut state = M::State::read(&column, 0);
            let (mut slot_start, mut done) = (clock.slot * layout.slot_words, clock.done);
            loop {
                let (index, step) = (run.index + lane, clock.start + u64::from(done));
                let context = Context { step, knp: layout.has(Layout::KNP), key: shape.key, index };
                let cells = hot.skip(slot_start + run.cell);
                shape.take_blocking::<M>(cells, lane, |weight| M::block(&mut state, weight));
                let spiked = M::step(&mut state, &constants, &shape.take_impacts::<M>(cells, lane), &context);
                if spiked {
                    exchange.emit(Spike::new(shape.source + index, done));
                }
                if FULL
                    && (spiked && (M::LEARNS || shape.traced)
                        || M::wants_training(&state, &constants, &context))
                {
                    let (incoming, details) =
                        (run.incoming + lane * Incoming::WORDS, Learner::details::<M>(lane, spiked));
                    let learner = Learner { incoming, shape: run.shape, state: run.state, details };
                    hot.set_record(partition.header().queue + learners.claim(1) * Learner::WORDS, &learner);
                }
                done += 1;
                if done == clock.done + steps {
                    break;
                }
                slot_start = wrapped(slot_start + layout.slot_words, layout.ring_words);
            }
            state.write(&mut column, 0);
            run = run.next(&shape);
        }
    }
}
