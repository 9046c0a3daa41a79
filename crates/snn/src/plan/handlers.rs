//! Planning handlers.

use quadriga_snn_kernels::handler::Contest;
use quadriga_snn_kernels::impact::{POST, place};

use super::{Image, Plan};
use crate::{HandlerKind, Network};

/// Where a handler's cells are.
pub struct PlacedHandler {
    pub partition: u32,
    pub cell: u32,
    pub size: u32,
}

/// Handlers go to the partitions from the last down, which have the fewest tiles.
pub(super) fn place_handlers(network: &Network, plan: &Plan) -> Vec<PlacedHandler> {
    let partitions = (0..plan.layout.partitions).rev().cycle();
    let sizes = network.handlers.iter().map(|handler| plan.sources.of(&handler.name).len() as u32);
    sizes.zip(partitions).map(|(size, partition)| PlacedHandler { partition, cell: 0, size }).collect()
}

pub(super) fn write_handlers(network: &Network, plan: &mut Plan, image: &mut Image) {
    /// The indices of a union that one warp passes on.
    const UNION_SPAN: usize = 256;
    let mut contests = vec![Vec::new(); image.hot.len()];
    for (handler, &PlacedHandler { partition, cell, size }) in network.handlers.iter().zip(&plan.handlers) {
        for (index, source) in handler.sources.iter().flat_map(|name| (0..).zip(plan.sources.of(name))) {
            image.entries[partition as usize].count(source, place(&plan.layout, POST, cell + index, 1));
        }
        let (k, inner) = match &handler.kind {
            HandlerKind::KWta { k } => (*k, Vec::new()),
            HandlerKind::KWtaPerGroup { k, borders } | HandlerKind::GroupWta { k, borders } => {
                (*k, borders.clone())
            }
            HandlerKind::Union => (u32::MAX, (0..size).step_by(UNION_SPAN).collect()),
        };
        let mut borders: Vec<u32> =
            [0].into_iter().chain(inner).chain([size]).map(|at| at.min(size)).collect();
        borders.dedup();
        let (source, key) = (plan.sources.of(&handler.name).start, network.key(&handler.name, "winners"));
        let whole = Contest { from: 0, to: size, cell, source, k, groups: 0, key, borders: 0 };
        let contests = &mut contests[partition as usize];
        if let HandlerKind::GroupWta { .. } = handler.kind {
            let groups = borders.len() as u32 - 1;
            borders.resize(2 * borders.len(), 0);
            contests.push(Contest {
                groups,
                borders: image.cold[partition as usize].extend(&borders),
                ..whole
            });
        } else {
            contests.extend(borders.windows(2).map(|pair| Contest { from: pair[0], to: pair[1], ..whole }));
        }
    }
    for ((hot, header), contests) in image.hot.iter_mut().zip(&mut plan.headers).zip(contests) {
        header.contests = hot.table(&contests);
    }
}
