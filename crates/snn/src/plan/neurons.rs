//! Writing each population's state and constants, and the tables that lead to them.

use std::ops::Range;

use quadriga_snn_kernels::gpu::FullOnChip;
use quadriga_snn_kernels::layout::{Layout, Run, Shape, Table, padded};
use quadriga_snn_kernels::memory::{Column, Host, Memory, TILE, varied_row};
use quadriga_snn_kernels::plasticity::Learner;
use quadriga_snn_kernels::record::{FieldType, MAX_WORDS, Record, Sink};
use simt::Kernel;

use super::{Image, Placed, Plan};
use crate::network::fields::{Words, read_bits};
use crate::network::resolve::{Resolved, find_field};
use crate::network::{Field, ModelInfo, Population};
use crate::{Error, Network, Result};

pub(super) fn write_bits(to: &mut (impl Sink + ?Sized), ty: FieldType, at: u32, bits: u64) {
    if ty.words() == 2 { to.set_long(at, bits) } else { to.set_word(at, bits as u32) }
}

/// A population's constants, worked out for one neuron at a time.
pub struct Constants<'a> {
    network: &'a Network,
    population: &'a Population,
    model: &'static ModelInfo,
    /// The parameters that are the same for all.
    shared: Words,
    /// The others.
    each: Vec<(&'static Field, Resolved)>,
    /// A bit for each word of each constant that is not the same for all neurons.
    pub varied: u64,
}

impl<'a> Constants<'a> {
    /// Checks every neuron's parameters.
    pub fn new(network: &'a Network, population: &'a Population) -> Result<Self> {
        let (model, mut shared, mut each) = (population.model_info()?, [0; MAX_WORDS], Vec::new());
        for field in model.fields.iter().filter(|field| !field.is_state) {
            match network.neuron_values(population, field)? {
                Resolved::Shared(bits) => write_bits(&mut shared[..], field.ty, field.at, bits),
                values => each.push((field, values)),
            }
        }
        let mut new = Self { network, population, model, shared, each, varied: 0 };
        let mut first = None;
        for index in 0..if new.each.is_empty() { population.size.min(1) } else { population.size } {
            let words = new.of(index)?;
            let first = first.get_or_insert(words);
            for slot in &model.constants {
                if read_bits(&words[..], slot.ty, slot.at) != read_bits(&first[..], slot.ty, slot.at) {
                    new.varied |= ((1 << slot.ty.words()) - 1) << slot.at;
                }
            }
        }
        Ok(new)
    }

    fn of(&self, index: u32) -> Result<Words> {
        let mut parameters = self.shared;
        for (field, values) in &self.each {
            write_bits(&mut parameters[..], field.ty, field.at, values.bits(index as usize));
        }
        (self.model.prepare)(&parameters, &self.network.setting()).map_err(|invalid| {
            let own = self.each.iter().any(|(field, _)| field.name == invalid.field);
            let neuron = if own { format!(", neuron {index}") } else { String::new() };
            Error::invalid(
                format!("{}, field {:?}{neuron}", self.population.place(), invalid.field),
                invalid.rule,
            )
        })
    }

    /// Writes them to the words of [`Placed::constants_range`].
    pub fn fill(&self, placed: &Placed, partition: usize, words: &mut [u32]) {
        if words.is_empty() {
            return;
        }
        let (model, shape, of) =
            (self.model, &placed.shape, |index| self.of(index).expect("all were checked"));
        let len = model.constant_words() as usize;
        words[..len].copy_from_slice(&of(0)[..len]);
        let own = placed.first_state[partition] - placed.first_constant[partition] + model.state_words * TILE;
        for (index, seat) in placed.neurons_in(partition).take_while(|_| shape.varied != 0) {
            let rows = Host::new(words).skip(own + seat.tile * shape.state_step);
            let (mut column, constants) = (Column { rows, lane: seat.lane }, of(index));
            for slot in &model.constants {
                if let Some(row) = varied_row(shape.varied, slot.at) {
                    write_bits(&mut column, slot.ty, row, read_bits(&constants[..], slot.ty, slot.at));
                }
            }
        }
    }
}

/// A constant that varied in the `previous` plan keeps its rows, since it may well be written again.
pub(super) fn write(
    network: &Network,
    plan: &mut Plan,
    image: &mut Image,
    previous: Option<&Plan>,
) -> Result<()> {
    let mut runs = vec![Vec::new(); image.hot.len()];
    for (i, (population, placed)) in network.populations.iter().zip(&mut plan.populations).enumerate() {
        if population.size == 0 {
            continue;
        }
        let (model, constants) = (placed.model, Constants::new(network, population)?);
        let varied = constants.varied | previous.map_or(0, |plan| plan.populations[i].shape.varied);
        plan.lean &= varied == 0;
        let shape =
            Shape { varied, state_step: (model.state_words + varied.count_ones()) * TILE, ..placed.shape };
        placed.shape = shape;
        for (partition, hot) in image.hot.iter_mut().enumerate() {
            let (index, tiles) = placed.tiles_in(partition);
            if tiles == 0 {
                continue;
            }
            let at = hot.push(&shape);
            hot.grow(model.constant_words() as usize);
            hot.align(TILE as usize);
            let state = hot.grow(tiles as usize * shape.state_step as usize);
            (placed.first_constant[partition], placed.first_state[partition]) =
                (at + padded::<Shape>(), state);
            constants.fill(placed, partition, &mut hot[placed.first_constant[partition] as usize..]);
            let (cell, mail) = (placed.first_cell[partition], placed.first_mail[partition]);
            let incoming = placed.first_incoming[partition];
            runs[partition]
                .push((Run { model: model.id, shape: at, state, cell, index, tiles, incoming, mail }, shape));
        }
        for field in model.fields.iter().filter(|field| field.is_state) {
            let values = network.neuron_values(population, field)?;
            for (partition, hot) in image.hot.iter_mut().enumerate() {
                let tiles = &mut hot[placed.first_state[partition] as usize..];
                placed.write_state(partition, tiles, field, &values);
            }
        }
    }
    if !plan.lean || plan.layout.has(Layout::TRACE) {
        plan.threads = plan.threads.min(FullOnChip::MAX_THREADS);
    }
    for ((hot, header), runs) in image.hot.iter_mut().zip(&mut plan.headers).zip(runs) {
        let neurons: u32 = runs.iter().map(|(run, shape)| run.tiles * shape.extent.fill).sum();
        header.runs = hot.table(&split(runs, plan.threads / TILE));
        if plan.layout.has(Layout::LEARNERS) {
            header.queue = hot.grow(neurons as usize * Learner::WORDS as usize);
        }
    }
    write_probes(network, plan, image)
}

impl Placed {
    /// The words of its tiles in `partition`.
    pub fn state_range(&self, partition: usize) -> Range<u32> {
        let first = self.first_state[partition];
        first..first + self.tiles_in(partition).1 * self.shape.state_step
    }

    /// The words in `partition` from its shared constants to the last that a neuron has of its own.
    pub fn constants_range(&self, partition: usize) -> Range<u32> {
        let tiles = self.state_range(partition);
        self.first_constant[partition]..if self.shape.varied == 0 { tiles.start } else { tiles.end }
    }

    /// Sets a state field of its neurons in `partition`, whose tiles start `tiles`.
    pub fn write_state(&self, partition: usize, tiles: &mut [u32], field: &Field, values: &Resolved) {
        let tiles = Host::new(tiles);
        for (index, seat) in self.neurons_in(partition) {
            let mut column = Column { rows: tiles.skip(seat.tile * self.shape.state_step), lane: seat.lane };
            write_bits(&mut column, field.ty, field.at, values.bits(index as usize));
        }
    }
}

/// Cuts runs as short as they can be while there is a warp for each.
fn split(runs: Vec<(Run, Shape)>, warps: u32) -> Vec<Run> {
    let count = |length: u32| runs.iter().map(|(run, _)| run.tiles.div_ceil(length)).sum::<u32>();
    let even = count(1).div_ceil(warps).max(1);
    let length = (even..2 * even).find(|&length| count(length) <= warps).unwrap_or(even);
    let mut pieces = Vec::new();
    for (mut run, shape) in runs {
        while run.tiles > 0 {
            let tiles = run.tiles.min(length);
            pieces.push(Run { tiles, ..run });
            run = (0..tiles).fold(run, |run, _| run.next(&shape));
        }
    }
    pieces
}

/// A sample has the words of each probe's field, for each of its neurons in turn.
fn write_probes(network: &Network, plan: &mut Plan, image: &mut Image) -> Result<()> {
    let (mut words, mut every, mut pairs) = (0u32, 0, vec![Vec::new(); image.hot.len()]);
    for probe in &network.record.state {
        let placed = &plan.populations[network.population_index(&probe.population)?];
        let field = find_field(&placed.model.fields, &probe.field, &probe.population)?;
        for index in probe.indices(placed.shape.extent.size) {
            let (seat, width) = (placed.seat(index), field.ty.words());
            for word in 0..width {
                let address = placed.state(seat) + field.at * TILE + seat.lane * width + word;
                pairs[seat.partition as usize].extend([address, words]);
                words += 1;
            }
        }
        let mut other = probe.every;
        while other != 0 {
            (every, other) = (other, every % other);
        }
    }
    (plan.layout.sample_words, plan.layout.sample_every) = (words, every);
    for ((cold, header), pairs) in image.cold.iter_mut().zip(&mut plan.headers).zip(pairs) {
        header.probes = Table { at: cold.extend(&pairs), len: pairs.len() as u32 / 2 };
    }
    Ok(())
}
