//! Refusing a network that would not fit, before anything large is made.

use quadriga_device::Device;
use quadriga_snn_kernels::layout::{Extent, Layout, NONE};
use quadriga_snn_kernels::memory::TILE;
use quadriga_snn_kernels::plasticity::SYNAPSE_WORDS;

use super::Plan;
use super::background::Background;
use super::wired::{Form, Wired};
use crate::error::{ensure, require_host};
use crate::network::resolve::find_field;
use crate::{Error, Network, Result, Rule};

/// What the host holds at the peak for a synapse that it lists.
const LISTED_BYTES: f64 = 64.0;
/// The words in an arena, whose addresses must leave room to add to them.
const ARENA_WORDS: usize = 1 << 31;

/// Refuses a network whose lists would not fit on the host.
pub fn check_lists(network: &Network, listed: impl Fn(usize) -> bool) -> Result<()> {
    let mut bytes = 0.0;
    let all = network.projections.iter().enumerate();
    for (_, projection) in all.filter(|&(i, projection)| listed(i) || !projection.is_generated()) {
        bytes += LISTED_BYTES * network.expected_synapses(projection)?;
        require_host(bytes, projection.place())?;
    }
    Ok(())
}

/// About what a placed network needs in all its partitions.
pub struct Size {
    /// The words of the arenas.
    words: f64,
    pub entries: f64,
    /// The entries that the host makes.
    listed: f64,
}

impl Size {
    pub fn new(network: &Network, plan: &Plan, wired: &[Wired], drives: &[Background]) -> Result<Self> {
        let rings = f64::from(plan.layout.partitions) * f64::from(plan.layout.mail_end());
        let mut words = rings + drives.iter().map(Background::words).sum::<f64>();
        for placed in &plan.populations {
            let Extent { size, fill, .. } = placed.shape.extent;
            words += f64::from(size.div_ceil(fill)) * f64::from(TILE * placed.model.state_words);
        }
        let mut sampled = 0.0;
        for probe in &network.record.state {
            let population = network.population(&probe.population)?;
            let field = find_field(&population.model_info()?.fields, &probe.field, &probe.population)?;
            let neurons = probe.neurons.as_ref().map_or(population.size as usize, Vec::len);
            sampled += neurons as f64 * f64::from(field.ty.words());
        }
        ensure!(sampled < 1e9, "record.state", "it is too large: one sample takes over 4 GB");
        // An address and a place for each, the sample, and the recording's index.
        words += 4.0 * sampled;

        let due = if plan.layout.has(Layout::TRACE) { f64::from(plan.layout.slots) / 16.0 } else { 0.0 };
        let (mut entries, mut listed) = (0.0, 0.0);
        for wired in wired {
            let (count, rule) = (wired.count(), wired.projection.rule);
            let forces = plan.populations[wired.post].shape.forced != NONE && rule == Rule::Static;
            let own = count * (wired.senders.len() + usize::from(forces)) as f64;
            entries += own;
            let Form::Listed(lists) = &wired.form else { continue };
            listed += own;
            if rule != Rule::Static {
                words += count * (f64::from(SYNAPSE_WORDS) + due);
            }
            if rule == Rule::Additive {
                for field in ["tau_plus", "tau_minus"] {
                    let steps = network.synapse_values(wired.projection, &lists.pairs, field)?;
                    words += (0..lists.pairs.len()).map(|i| 2.0 * f64::from(steps.f32(i)) + 2.0).sum::<f64>();
                }
                words += 2.0 * own;
            }
        }
        ensure!(
            entries < 4.29e9,
            "the network",
            "it is too large: it has {entries:.3e} synapses, and 4.29e9 fit"
        );
        Ok(Self { words, entries, listed })
    }

    /// Whether an even share of it can be addressed in a partition.
    pub fn check_share(&self, plan: &Plan) -> Result<()> {
        check_arena((self.words / f64::from(plan.layout.partitions) * 1.25) as usize)
    }

    /// Whether the device and the host have the memory.
    pub fn check_memory(&self, plan: &Plan, device: &Device) -> Result<()> {
        let (arenas, rows) = (4.0 * self.words, 8.0 * self.entries + 8.0 * plan.rows() as f64);
        let (listed, counts) = (16.0 * self.listed, 8.0 * f64::from(plan.sources.emitters()));
        // Two outboxes for each partition, and two windows of the log.
        let emitters = f64::from(plan.layout.partitions) * f64::from(plan.emitters);
        let spikes = 16.0 * f64::from(plan.layout.window) * (emitters + f64::from(plan.sources.emitters()));
        let Device::Gpu(gpu) = device else {
            return require_host(2.0 * arenas + rows + listed + counts, "the network");
        };
        // The lists are gone before the arenas come.
        let (needs, free) = ((rows + listed.max(arenas + spikes)) as u64, gpu.free_memory()?);
        if needs > free {
            return Err(Error::TooLargeForGpu { needs, free, gpu: gpu.to_string() });
        }
        require_host(arenas + listed + counts, "the network")
    }
}

pub fn check_arena(words: usize) -> Result<()> {
    ensure!(words < ARENA_WORDS, "the network", "it is too large: a partition needs over 8 GB for its state");
    Ok(())
}
