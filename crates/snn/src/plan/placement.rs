//! Dealing neurons out to partitions, and giving each its cells in the ring.

use quadriga_device::Device;
use quadriga_snn_kernels::impact::OFFSET_BITS;
use quadriga_snn_kernels::layout::{Deal, Extent, Header, Layout, MAX_WINDOW, NONE, Seat, Shape, Sum};
use quadriga_snn_kernels::memory::TILE;

use super::handlers::PlacedHandler;
use super::pace::Pace;
use super::wired::{BLOCKING, Form, Wired};
use super::{Plan, Precision, Sources};
use crate::error::ensure;
use crate::network::ModelInfo;
use crate::{Network, Result, Rule, Semantics};

/// A plastic synapse, in static ones.
pub const PLASTIC_COST: f64 = 16.0;
/// Up to this many lean updates a window, one GPU block is faster than an exchange between several.
const ONE_BLOCK_UPDATES: f64 = 2500.0;
/// The same for synapses.
const ONE_BLOCK_SYNAPSES: f64 = 1e6;
/// The lean updates a window that make another CPU thread worth its exchange.
pub const THREAD_UPDATES: f64 = 8000.0;
/// The synapses whose usual traffic takes as long as a lean update.
pub const SYNAPSES_PER_UPDATE: f64 = 500.0;
/// From this in-degree, a population too small for all blocks is spread in partly filled tiles.
const SPREAD_DEGREE: f64 = 256.0;
/// The tiles in a block up to which they are made smaller still.
const SPREAD_TILES: u32 = 12;

/// A GPU block has a thread to hear from each.
pub const MOST_PARTITIONS: u32 = 512;

/// Where a population is.
pub struct Placed {
    pub model: &'static ModelInfo,
    pub deal: Deal,
    pub shape: Shape,
    /// For each partition, its first cell.
    pub first_cell: Vec<u32>,
    /// For each partition, its first cell in the mail ring.
    pub first_mail: Vec<u32>,
    /// For each partition, the address of its shared constants.
    pub first_constant: Vec<u32>,
    /// For each partition, the address of its first tile's state.
    pub first_state: Vec<u32>,
    /// For each partition, the address of its first neuron's table of plastic synapses.
    pub first_incoming: Vec<u32>,
}

impl Placed {
    pub fn seat(&self, index: u32) -> Seat {
        self.deal.seat(index, self.first_cell.len() as u32)
    }

    /// The index of its first neuron in `partition`, and the number of its tiles there.
    pub fn tiles_in(&self, partition: usize) -> (u32, u32) {
        let (partitions, Extent { size, fill, .. }) = (self.first_cell.len() as u32, self.shape.extent);
        let first = (partition as u32 + partitions - self.deal.first) % partitions;
        (first * fill, size.div_ceil(fill).saturating_sub(first).div_ceil(partitions))
    }

    /// The index and the seat of each of its neurons in `partition`.
    pub fn neurons_in(&self, partition: usize) -> impl Iterator<Item = (u32, Seat)> + use<> {
        let ((first, tiles), extent) = (self.tiles_in(partition), self.shape.extent);
        (0..tiles).flat_map(move |tile| {
            let index = first + tile * extent.index_step;
            let seat = move |lane| (index + lane, Seat { partition: partition as u32, tile, lane });
            (0..extent.neurons_from(index)).map(seat)
        })
    }

    /// The first cell of the tile of `seat`.
    pub fn cells(&self, seat: Seat) -> u32 {
        self.first_cell[seat.partition as usize] + seat.tile * self.shape.extent.cell_step
    }

    /// The cell of the mail ring that says whether the neuron at `seat` has mail. Its mailboxes follow, a row apart.
    pub fn mail(&self, seat: Seat) -> u32 {
        self.first_mail[seat.partition as usize] + seat.tile * self.shape.mail_step + seat.lane
    }

    /// The address of the state of the tile of `seat`.
    pub fn state(&self, seat: Seat) -> u32 {
        self.first_state[seat.partition as usize] + seat.tile * self.shape.state_step
    }

    pub fn sums(&self) -> [Sum; 4] {
        [self.shape.excitatory, self.shape.inhibitory, self.shape.conductance, self.shape.dopamine]
    }
}

/// Deals it out to the `wanted` partitions or else the best number, but to the `least` that hold it.
pub(super) fn place(
    network: &Network,
    sources: Sources,
    precision: Precision,
    wired: &[Wired],
    (device, wanted, least): (&Device, Option<u32>, u32),
) -> Result<Plan> {
    let models =
        network.populations.iter().map(|population| population.model_info()).collect::<Result<Vec<_>>>()?;
    let mut layout = timing(network, wired, &models);
    let lean = models.iter().all(|model| model.lean)
        && network.handlers.is_empty()
        && network.record.state.is_empty()
        && wired.iter().all(|wired| matches!(wired.projection.rule, Rule::Static | Rule::Trace))
        && precision.formats.iter().flatten().flatten().all(|format| !format.wide);

    let mut incoming = vec![Vec::new(); models.len()];
    wired.iter().for_each(|wired| incoming[wired.post].push(wired));
    let cost = |wired: &Wired| {
        wired.count() * if wired.projection.rule == Rule::Static { 1.0 } else { PLASTIC_COST }
    };
    let sizes = || network.populations.iter().map(|population| population.size);
    let updates = sizes().zip(&models).map(|(size, model)| f64::from(size) * model.cost());
    let (updates, synapses) = (updates.sum::<f64>(), wired.iter().map(cost).sum::<f64>());
    let window = f64::from(layout.window);
    let (most, best) = match device {
        Device::Cpu => {
            let work = (updates + wired.iter().map(Wired::count).sum::<f64>() / SYNAPSES_PER_UPDATE) * window;
            (least.max(rayon::current_num_threads() as u32), (work / THREAD_UPDATES) as u32)
        }
        Device::Gpu(gpu) => {
            let alone = updates * window <= ONE_BLOCK_UPDATES && synapses <= ONE_BLOCK_SYNAPSES;
            (gpu.limits().multiprocessors.min(MOST_PARTITIONS), if alone { 1 } else { u32::MAX })
        }
    };
    let partitions =
        wanted.unwrap_or(best).max(least).min(most).min((1 << 31) / sources.count().max(1)).max(1);
    let spread = |tiles_each: u32| {
        let fill = |(size, incoming): (u32, &Vec<&Wired>)| {
            let degree = incoming.iter().map(|wired| cost(wired)).sum::<f64>() / f64::from(size);
            let spread = matches!(device, Device::Gpu(_)) && partitions > 1 && degree >= SPREAD_DEGREE;
            if spread { 1 << (size / partitions / tiles_each).clamp(1, TILE).ilog2() } else { TILE }
        };
        let fills: Vec<u32> = sizes().zip(&incoming).map(fill).collect();
        let tiles: u32 = sizes().zip(&fills).map(|(size, fill)| size.div_ceil(*fill)).sum();
        (fills, tiles)
    };
    // Smaller tiles even out the blocks' loads, and cost nothing while each has a warp to itself.
    let finer = [4, 2].into_iter().map(spread).find(|(_, tiles)| *tiles <= SPREAD_TILES * partitions);
    let (fills, tiles) = finer.unwrap_or_else(|| spread(1));
    let partitions = partitions.min(tiles).max(1);
    layout.partitions = partitions;

    let (mut populations, mut first) = (Vec::new(), 0);
    for (i, population) in network.populations.iter().enumerate() {
        let (size, fill) = (population.size, fills[i]);
        let mut shape = rows(&incoming[i], models[i], size, &precision.formats[i]);
        shape.extent = Extent { size, fill, index_step: fill * partitions, ..shape.extent };
        shape.training_scale = libm::scalbnf(1.0, precision.training[i]);
        shape.source = sources.of(&population.name).start;
        shape.key = network.key(&population.place(), "steps");
        let (deal, zeros) = (Deal { fill_shift: fill.ilog2(), first }, || vec![0; partitions as usize]);
        let model = models[i];
        populations.push(Placed {
            model,
            deal,
            shape,
            first_cell: zeros(),
            first_mail: zeros(),
            first_constant: zeros(),
            first_state: zeros(),
            first_incoming: zeros(),
        });
        first = (first + size.div_ceil(fill)) % partitions;
    }

    let busy = (tiles.div_ceil(partitions) * TILE).max((synapses / f64::from(partitions) / 32.0) as u32);
    let threads = match device {
        Device::Cpu => TILE,
        Device::Gpu(_) => busy.max(partitions).clamp(64, 1024).next_power_of_two(),
    };
    let pace = Pace::new(network, &sources, wired, &populations);
    if matches!(device, Device::Gpu(_)) {
        layout.window = layout.window.min(pace.longest_window());
    }
    Ok(Plan {
        layout,
        pace,
        sources,
        precision,
        populations,
        handlers: Vec::new(),
        drives: Vec::new(),
        plastic: Vec::new(),
        ranks: Vec::new(),
        headers: vec![Header::default(); partitions as usize],
        lean,
        threads,
        synapses: wired.iter().map(Wired::count).sum(),
        emitters: 0,
        entries: 0.0,
    })
}

/// The part of the layout that delays and rules decide.
fn timing(network: &Network, wired: &[Wired], models: &[&ModelInfo]) -> Layout {
    let has = |rule| wired.iter().any(|wired| wired.projection.rule == rule);
    let delays = wired.iter().filter_map(|wired| {
        let ((min, max), lag) = (wired.delays()?, models[wired.post].lag);
        // A trace synapse acts on arrival, however late its target does.
        Some((if wired.projection.rule == Rule::Trace { min } else { min + lag }, max + lag))
    });
    let delays: Vec<_> = delays.collect();
    // These act on a spike in the step that sends it.
    let at_once = has(Rule::Resource) || has(Rule::Additive) || !network.handlers.is_empty();
    let window = if at_once { 1 } else { delays.iter().map(|delays| delays.0).fold(MAX_WINDOW, u32::min) };
    let flags = [
        (Layout::KNP, network.semantics == Semantics::Knp),
        (Layout::TRACE, has(Rule::Trace)),
        (Layout::ADDITIVE, has(Rule::Additive)),
        (Layout::LEARNERS, has(Rule::Trace) || models.iter().any(|model| model.learns)),
    ];
    let blocking = wired.iter().filter(|wired| wired.has_output(BLOCKING));
    let mail_delay =
        blocking.filter_map(|wired| Some(wired.delays()?.1 + models[wired.post].lag)).fold(1, u32::max);
    Layout {
        mail_slots: mail_delay.next_power_of_two(),
        slots: delays.iter().map(|delays| delays.1).fold(window, u32::max),
        window,
        flags: flags.iter().map(|&(flag, set)| flag * u32::from(set)).sum(),
        ..Layout::default()
    }
}

/// A shape with the rows of cells that a population needs.
fn rows(
    incoming: &[&Wired],
    model: &ModelInfo,
    size: u32,
    formats: &[Option<super::precision::Format>; 4],
) -> Shape {
    let mut cells = 0u32;
    let mut take = |rows: u32| {
        let first = cells;
        cells = cells.saturating_add(rows.saturating_mul(TILE));
        first
    };
    let [excitatory, inhibitory, conductance, dopamine] = formats
        .map(|format| format.map_or(Sum::default(), |format| format.sum(take(1 + u32::from(format.wide)))));
    let with_rule = |rule| incoming.iter().filter(move |wired| wired.projection.rule == rule);
    let forced =
        if model.learns && with_rule(Rule::Static).any(|wired| wired.has_output(0)) { take(1) } else { NONE };
    let mut blockers = Vec::new();
    for wired in incoming.iter().filter(|wired| wired.has_output(BLOCKING)) {
        if let Form::Listed(lists) = &wired.form {
            blockers.resize(size as usize, 0);
            let blocking = (0..lists.pairs.len()).filter(|&i| lists.output.bits(i) as usize == BLOCKING);
            blocking.for_each(|i| blockers[lists.pairs.target[i] as usize] += 1);
        }
    }
    let mailboxes = blockers.into_iter().max().unwrap_or(0);
    let mail_step = if mailboxes > 0 { TILE.saturating_mul(1 + mailboxes) } else { 0 };
    let additive_rows = 2 * with_rule(Rule::Additive).count() as u32;
    let additive = take(additive_rows);
    Shape {
        extent: Extent { cell_step: cells, ..Extent::default() },
        excitatory,
        inhibitory,
        conductance,
        dopamine,
        forced,
        mail_step,
        traced: with_rule(Rule::Trace).next().is_some(),
        additive,
        additive_rows,
        ..Shape::default()
    }
}

/// Gives populations and handlers their cells.
pub(super) fn size_ring(plan: &mut Plan, mut handlers: Vec<PlacedHandler>) -> Result<()> {
    let (mut widest, mut widest_mail) = (u64::from(TILE), 0);
    for partition in 0..plan.layout.partitions as usize {
        let (mut cells, mut mail, mut emitters) = (0u64, 0u64, 0);
        for placed in &mut plan.populations {
            let tiles = placed.tiles_in(partition).1;
            (placed.first_cell[partition], placed.first_mail[partition]) = (cells as u32, mail as u32);
            cells += u64::from(tiles) * u64::from(placed.shape.extent.cell_step);
            mail += u64::from(tiles) * u64::from(placed.shape.mail_step);
            emitters += tiles * placed.shape.extent.fill;
        }
        for handler in handlers.iter_mut().filter(|handler| handler.partition as usize == partition) {
            handler.cell = mail as u32;
            mail += u64::from(handler.size.next_multiple_of(TILE));
            emitters += handler.size;
        }
        (widest, widest_mail, plan.emitters) =
            (widest.max(cells), widest_mail.max(mail), plan.emitters.max(emitters));
    }
    let layout = &mut plan.layout;
    for (slots, cells, what) in
        [(layout.slots, widest, "impacts"), (layout.mail_slots, widest_mail, "blocking impacts")]
    {
        let words = cells.saturating_mul(slots.into());
        ensure!(
            words < 1 << OFFSET_BITS,
            "the network",
            "it is too large: delays of up to {slots} steps need {:.1} GB for the {what} in flight in each of {} \
             partitions, and the limit is 2 GB",
            words as f64 * 4e-9,
            layout.partitions
        );
    }
    (layout.slot_words, layout.ring_words) = (widest as u32, widest as u32 * layout.slots);
    (layout.mail_words, plan.handlers) = (widest_mail as u32, handlers);
    Ok(())
}
