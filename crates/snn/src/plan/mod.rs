//! Planning: from a description to the memory of each partition.
//!
//! The plan depends on the device only through how neurons are dealt out. The scale of each sum,
//! the order of blocking impacts and every random key follow from the description alone, which is
//! why all devices give one result.

mod arena;
mod background;
mod entries;
mod neurons;
mod placement;
mod plastic;
mod precision;
pub mod readback;
mod sources;
mod wired;

pub use arena::{Arena, Kind};
pub use placement::{Placed, require_host};
pub use precision::{ADDITIVE_HORIZON, Precision};
use quadriga_device::Device;
use quadriga_snn_kernels::generate::{Generator, Listed};
use quadriga_snn_kernels::layout::{Header, Layout};
pub use readback::InFlight;
pub use sources::Sources;

use self::background::{Background, PlacedHandler};
use self::entries::Entries;
use self::plastic::Seats;
use self::wired::Wired;
use crate::error::ensure;
use crate::{Network, Result};

/// Where everything of a network is.
pub struct Plan {
    pub layout: Layout,
    pub sources: Sources,
    pub precision: Precision,
    pub populations: Vec<Placed>,
    handlers: Vec<PlacedHandler>,
    /// For each projection with a rule, where its synapses are.
    plastic: Vec<Option<Seats>>,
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
    pub listed: Vec<Listed>,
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
}

impl Plan {
    /// Plans a checked network, on `partitions` if that is given and the device has as many.
    pub fn new(
        network: &Network,
        device: &Device,
        partitions: Option<u32>,
        inherited: Inherited,
    ) -> Result<(Self, Image)> {
        let sources = Sources::new(network);
        placement::check_description_size(network)?;
        let wire = |projection| Wired::new(network, &sources, projection);
        let wired = network.projections.iter().map(wire).collect::<Result<Vec<_>>>()?;
        let drives = Background::all(network)?;
        let precision = match inherited.in_flight {
            Some(in_flight) if inherited.keep_precision => in_flight.precision.clone(),
            in_flight => Precision::new(network, &wired, &drives, in_flight)?,
        };
        let mut plan = placement::place(network, sources, precision, &wired, (device, partitions))?;
        let handlers = background::place_handlers(network, &plan);
        placement::size_ring(&mut plan, handlers)?;
        placement::check_size(&mut plan, &wired, &drives, device)?;

        let count = plan.layout.partitions as usize;
        let hot_words = plan.layout.mail_end();
        let mut image = Image {
            hot: (0..count).map(|_| Arena::zeroed(hot_words)).collect(),
            // Address 0 is left unused, so that it can stand for none.
            cold: (0..count).map(|_| Arena::zeroed(4)).collect(),
            listed: Vec::new(),
            generators: Vec::new(),
        };
        plan.lean &= drives.iter().all(Background::is_shared);
        let cursors = plastic::make_room(&mut plan, &mut image, &wired);
        neurons::write(network, &mut plan, &mut image)?;
        background::write_drives(&mut plan, &mut image, &drives);
        let mut entries = Entries::new(&plan);
        background::write_handlers(network, &mut plan, &mut image, &mut entries);
        entries.add_projections(network, &mut plan, &mut image, &wired, cursors)?;
        image.listed = entries.listed;
        for (hot, header) in image.hot.iter_mut().zip(&plan.headers) {
            hot.put(plan.layout.ring_words, header);
        }
        let largest = image.hot.iter().chain(&image.cold).map(|arena| arena.len()).max().unwrap_or(0);
        ensure!(
            largest < 1 << 31,
            "the network",
            "it is too large: a partition needs over 8 GB for its state"
        );
        if let Some(in_flight) = inherited.in_flight {
            in_flight.restore(&plan, &mut image, inherited.step)?;
        }
        Ok((plan, image))
    }

    /// The number of rows of entries.
    pub fn rows(&self) -> usize {
        self.sources.count() as usize * self.layout.partitions as usize
    }
}
