//! One numbering for everything that spikes: populations, then handlers, then inputs.

use std::collections::HashMap;
use std::ops::Range;

use crate::Network;

/// The source numbers of a network's populations, handlers and inputs.
#[derive(Clone)]
pub struct Sources {
    /// The first number of each, in order, and then the end.
    starts: Vec<u32>,
    positions: HashMap<String, usize>,
    emitting: usize,
}

impl Sources {
    pub fn new(network: &Network) -> Self {
        let populations = network.populations.iter().map(|population| (&population.name, population.size));
        let size = |name| network.source_size(name).unwrap_or(0);
        let handlers = network.handlers.iter().map(|handler| (&handler.name, size(&handler.name)));
        let inputs = network.inputs.iter().map(|input| (&input.name, input.size));
        let (mut starts, mut positions) = (vec![0], HashMap::new());
        for (position, (name, size)) in populations.chain(handlers).chain(inputs).enumerate() {
            starts.push(starts[position] + size);
            positions.insert(name.clone(), position);
        }
        Self { starts, positions, emitting: network.populations.len() + network.handlers.len() }
    }

    /// The number of sources.
    pub fn count(&self) -> u32 {
        self.starts[self.starts.len() - 1]
    }

    /// The number of those that are not inputs.
    pub fn emitters(&self) -> u32 {
        self.starts[self.emitting]
    }

    /// The position of a checked name among populations, handlers and inputs.
    pub fn position(&self, name: &str) -> usize {
        self.positions[name]
    }

    /// The numbers of a checked name.
    pub fn of(&self, name: &str) -> Range<u32> {
        self.at(self.position(name))
    }

    /// The numbers of the population, handler or input at `position`.
    pub fn at(&self, position: usize) -> Range<u32> {
        self.starts[position]..self.starts[position + 1]
    }

    /// The position that `source` belongs to, and its index there.
    pub fn locate(&self, source: u32) -> (usize, u32) {
        let position = self.starts.partition_point(|&start| start <= source) - 1;
        (position, source - self.starts[position])
    }
}
