//! Planning: from a description to the memory of each partition.
//!
//! The plan depends on the device only through how neurons are dealt out. The scale of each sum,
//! the order of blocking impacts and every random key follow from the description alone, which is
//! why all devices give one result.

mod arena;
mod background;
mod demand;
mod entries;
mod handlers;
mod in_flight;
mod neurons;
pub mod pace;
pub mod placement;
mod plastic;
mod precision;
mod readback;
mod rewrite;
mod size;
mod sources;
#[cfg(test)]
mod tests;
mod wired;

use std::ops::Range;

pub use arena::{Arena, Kind};
pub use demand::ADDITIVE_HORIZON;
pub use in_flight::InFlight;
pub use placement::Placed;
pub use precision::Precision;
use quadriga_device::Device;
use quadriga_snn_kernels::generate::Generator;
use quadriga_snn_kernels::layout::{Header, Layout};
pub use rewrite::Rewrite;
pub use sources::Sources;

use self::background::{Background, PlacedDrive};
use self::entries::Entries;
use self::handlers::PlacedHandler;
use self::pace::Pace;
use self::placement::MOST_PARTITIONS;
use self::plastic::Seats;
use self::size::Size;
use self::wired::Wired;
use crate::{Network, Result};

/// Where everything of a network is.
pub struct Plan {
    pub layout: Layout,
    pub pace: Pace,
    pub sources: Sources,
    pub precision: Precision,
    pub populations: Vec<Placed>,
    handlers: Vec<PlacedHandler>,
    drives: Vec<PlacedDrive>,
    /// For each projection with a rule, where its synapses are.
    plastic: Vec<Option<Seats>>,
    /// For each listed projection whose entries hold weights, the rank of each synapse's in its row.
    ranks: Vec<Option<Vec<u32>>>,
    pub headers: Vec<Header>,
    /// Whether it needs nothing, trace STDP aside, that the lean tier lacks.
    pub lean: bool,
    /// The threads of a GPU block.
    pub threads: u32,
    /// The number of synapses: on average, where that is random.
    pub synapses: f64,
    /// About how many entries they have.
    pub entries: f64,
    /// The most neurons and handler indices in one partition.
    pub emitters: u32,
}

/// What an engine starts from.
pub struct Image {
    pub hot: Vec<Arena>,
    pub cold: Vec<Arena>,
    /// What the host lists of each partition's rows.
    pub entries: Vec<Entries>,
    /// Each with the index of its target population.
    pub generators: Vec<(Generator, usize)>,
}

/// What a plan takes over from the one before it.
#[derive(Clone, Copy, Default)]
pub struct Inherited<'a> {
    pub step: u64,
    pub in_flight: Option<&'a InFlight>,
    /// Whether the scales of the sums stay those of `in_flight`.
    pub keep_precision: bool,
    /// The plan whose room for drives and parameters stays, so that it need be found only once.
    pub previous: Option<&'a Plan>,
}

impl Plan {
    /// Plans a checked network, on `partitions` if that is given and the device has as many.
    pub fn new(
        network: &Network,
        device: &Device,
        partitions: Option<u32>,
        inherited: Inherited,
    ) -> Result<(Self, Image)> {
        let (mut plan, wired, drives) = Self::outline(network, device, partitions, inherited)?;
        let all = 0..plan.layout.partitions;
        let mut image = Image {
            hot: all.clone().map(|_| Arena::zeroed(plan.layout.mail_end())).collect(),
            // Address 0 is left unused, so that it can stand for none.
            cold: all.clone().map(|_| Arena::zeroed(4)).collect(),
            entries: all.map(|partition| Entries::new(&plan, partition)).collect(),
            generators: Vec::new(),
        };
        plan.lean &= drives.iter().all(|drive| !drive.room.each);
        let desks = plastic::make_room(&mut plan, &mut image, &wired);
        neurons::write(network, &mut plan, &mut image, inherited.previous)?;
        background::write_drives(&mut plan, &mut image, &drives);
        handlers::write_handlers(network, &mut plan, &mut image);
        entries::write_projections(network, &mut plan, &mut image, &wired, desks)?;
        for (hot, header) in image.hot.iter_mut().zip(&plan.headers) {
            hot.put(plan.layout.ring_words, header);
        }
        image.hot.iter().chain(&image.cold).try_for_each(|arena| size::check_arena(arena.len()))?;
        if let Some(in_flight) = inherited.in_flight {
            in_flight.restore(&plan, &mut image, inherited.step)?;
        }
        Ok((plan, image))
    }

    /// All that is decided before any arena is made: formats, partitions and rings, and that they fit.
    fn outline<'a>(
        network: &'a Network,
        device: &Device,
        partitions: Option<u32>,
        inherited: Inherited,
    ) -> Result<(Self, Vec<Wired<'a>>, Vec<Background>)> {
        let sources = Sources::new(network);
        let listed = |i| inherited.in_flight.is_some_and(|old| old.precision.listed.contains(&i));
        size::check_lists(network, listed)?;
        let wire = |(i, projection)| Wired::new(network, &sources, projection, listed(i));
        let wired = network.projections.iter().enumerate().map(wire).collect::<Result<Vec<_>>>()?;
        let mut drives = Background::all(network)?;
        for (drive, old) in drives.iter_mut().zip(inherited.previous.iter().flat_map(|plan| &plan.drives)) {
            drive.room = drive.room.or(old.room);
        }
        let precision = match inherited.in_flight {
            Some(InFlight { precision, .. }) if inherited.keep_precision => {
                precision.check(network, &wired, &drives)?;
                precision.clone()
            }
            in_flight => Precision::new(network, &wired, &drives, in_flight)?,
        };
        // A network that overflows a partition's addresses gets more of them than speed or the threads ask for.
        let mut least = 1;
        loop {
            let asked = (device, partitions, least);
            let mut plan = placement::place(network, sources.clone(), precision.clone(), &wired, asked)?;
            let handlers = handlers::place_handlers(network, &plan);
            let sized = placement::size_ring(&mut plan, handlers)
                .and_then(|()| Size::new(network, &plan, &wired, &drives))
                .and_then(|size| size.check_share(&plan).map(|()| size));
            if sized.is_err() && (least..MOST_PARTITIONS).contains(&plan.layout.partitions) {
                least = 2 * plan.layout.partitions;
                continue;
            }
            let size = sized?;
            size.check_memory(&plan, device)?;
            plan.entries = size.entries;
            return Ok((plan, wired, drives));
        }
    }

    /// A range of words for each partition.
    fn each_partition(&self, range: impl Fn(usize) -> Range<u32>) -> Vec<Range<u32>> {
        (0..self.headers.len()).map(range).collect()
    }

    /// The number of rows of entries.
    pub fn rows(&self) -> usize {
        self.sources.count() as usize * self.layout.partitions as usize
    }
}
