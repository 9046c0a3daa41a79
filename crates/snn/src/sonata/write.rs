//! From a network to a folder.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;

use indexmap::IndexMap;
use quadriga_common::write_file;
use rust_hdf5::{H5File, H5Group, VarLenUnicode};

use super::config::{self, Config, Extras};
use super::folder;
use super::hdf5::{Outcome, set_flag, write_column, write_list};
use super::read::{implied_size, is_default};
use super::types::{DYNAMIC_FIELDS, EDGES, FIELDS, Kind, NODES, Side, Type};
use crate::error::require_host;
use crate::network::{Params, Population, Projection};
use crate::{Column, Error, Network, Result};

/// About the most memory that a projection takes while it is listed and written.
const BYTES_PER_SYNAPSE: f64 = 40.0;

/// Writes a SONATA folder, whole or not at all. It is an error if the network has any [`losses`].
///
/// A folder holds a network and no run of it: the inputs' spikes, the steps, the semantics and what
/// to record are not saved. Connectors and distributions are saved as what they draw.
pub fn save(network: &Network, folder: impl AsRef<Path>) -> Result<()> {
    let losses = losses(network)?;
    if !losses.is_empty() {
        return Err(Error::invalid("SONATA cannot hold", losses.join("; ")));
    }
    write(network, folder.as_ref())
}

/// As [`save`], but leaves out the [`losses`], and returns them.
pub fn save_lossy(network: &Network, folder: impl AsRef<Path>) -> Result<Vec<String>> {
    let losses = losses(network)?;
    write(network, folder.as_ref()).map(|()| losses)
}

/// The parts of a network that SONATA cannot hold: fields that KNP does not save and that are not at
/// their defaults, handlers, drives, and empty populations and projections, on which KNP's loader
/// crashes. A model or a rule that KNP cannot load is an error.
pub fn losses(network: &Network) -> Result<Vec<String>> {
    // First, as mending anything else that the check finds would be in vain.
    network.populations.iter().try_for_each(|population| neuron_type(population).map(drop))?;
    network.projections.iter().try_for_each(|projection| synapse_type(projection).map(drop))?;
    network.check()?;
    let mut losses = Vec::new();
    for population in &network.populations {
        let (ty, place) = (neuron_type(population)?, population.place());
        losses.extend(lost_fields(ty, &place, &population.params, |field| {
            network.neuron_column(population, field)
        })?);
        losses.extend((population.size == 0).then(|| format!("{place}, which has no neurons")));
    }
    for projection in &network.projections {
        let (ty, place) = (synapse_type(projection)?, projection.place());
        require_host(network.expected_synapses(projection)? * BYTES_PER_SYNAPSE, &place)?;
        let pairs = network.pairs(projection)?;
        let column = |field: &str| network.synapse_column(projection, &pairs, field);
        losses.extend(lost_fields(ty, &place, &projection.params, column)?);
        losses.extend(pairs.is_empty().then(|| format!("{place}, which has no synapses")));
    }
    losses.extend(
        network.handlers.iter().map(|handler| format!("handler {:?}, which becomes an input", handler.name)),
    );
    losses.extend(network.drives.iter().map(|drive| format!("the drive of {:?}", drive.target)));
    Ok(losses)
}

fn lost_fields(
    ty: &Type,
    place: &str,
    given: &Params,
    column: impl Fn(&str) -> Result<Column>,
) -> Result<Option<String>> {
    let mut lost = Vec::new();
    for field in ty.fields() {
        if ty.group(field.name).is_none()
            && given.contains_key(field.name)
            && !is_default(&column(field.name)?, field)
        {
            lost.push(field.name);
        }
    }
    Ok((!lost.is_empty()).then(|| format!("{} of {place}", lost.join(", "))))
}

fn neuron_type(population: &Population) -> Result<&'static Type> {
    let model = population.model_info()?.name;
    NODES.types.iter().find(|ty| ty.kind == Kind::Neuron(model)).ok_or_else(|| {
        let cause = format!(
            "SONATA cannot hold the model {model}, only KNP's: blifat, altai, lif and the two resource models"
        );
        Error::invalid(population.place(), cause)
    })
}

fn synapse_type(projection: &Projection) -> Result<&'static Type> {
    EDGES.types.iter().find(|ty| ty.kind == Kind::Synapse(projection.rule)).ok_or_else(|| {
        let rule = format!("{:?}", projection.rule).to_lowercase();
        Error::invalid(
            projection.place(),
            format!("SONATA cannot hold the {rule} rule, only static and resource"),
        )
    })
}

fn write(network: &Network, folder: &Path) -> Result<()> {
    folder::write(folder, |staging| {
        let mut saver = Saver::new(network);
        let mut write_side = |side: &Side,
                              fill: fn(&mut Saver, &H5File, &H5Group) -> Outcome<Saved>|
         -> Result<_> {
            let mut write = || -> Outcome<_> {
                let file = H5File::options().no_locking().create(staging.join(side.file))?;
                let root = file.create_group(&side.root()).map_err(Into::into);
                // Closed whatever happened, since the library prints what fails as it is dropped.
                let (saved, closed) = (root.and_then(|root| fill(&mut saver, &file, &root)), file.close());
                let saved = saved?;
                closed?;
                std::fs::File::open(staging.join(side.file))?.sync_all()?;
                Ok(saved)
            };
            let saved = write().map_err(|cause| Error::write(folder, cause))?;
            let table = side.types_table(|ty| saved.iter().any(|(_, used)| used.id == ty.id));
            write_file(&staging.join(side.types_file), |file| file.write_all(table.as_bytes()))?;
            Ok(saved.into_iter().map(|(uuid, _)| uuid).collect())
        };
        let populations = write_side(&NODES, |saver, file, root| saver.populations(file, root))?;
        let projections = write_side(&EDGES, |saver, _, root| saver.projections(root))?;
        let config = Config::new(populations, projections, saver.extras());
        Ok(write_file(&staging.join(config::FILE), |file| Ok(serde_json::to_writer_pretty(file, &config)?))?)
    })
}

/// The groups of one file, in the network's order.
type Saved = Vec<(String, &'static Type)>;

struct Saver<'a> {
    network: &'a Network,
    extras: Extras,
    /// The UUID of each population, input and handler.
    sources: HashMap<&'a str, String>,
    /// The inputs that a reader would infer from the projections so far.
    implied_inputs: IndexMap<String, u32>,
}

fn is_uuid(name: &str) -> bool {
    name.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && name.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}

impl<'a> Saver<'a> {
    fn new(network: &'a Network) -> Self {
        let mut saver = Self {
            network,
            extras: Extras::default(),
            sources: HashMap::new(),
            implied_inputs: IndexMap::new(),
        };
        let populations = network.populations.iter().map(|population| population.name.as_str());
        for (index, name) in populations.chain(saver.inputs()).enumerate() {
            let uuid = saver.uuid("source", index, name);
            saver.sources.insert(name, uuid);
        }
        saver
    }

    fn inputs(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let inputs = self.network.inputs.iter().map(|input| input.name.as_str());
        inputs.chain(self.network.handlers.iter().map(|handler| handler.name.as_str()))
    }

    /// `name` if it is a UUID, or else one that follows from it. That starts with `index`, because
    /// KNP loads groups in the order of their names.
    fn uuid(&mut self, kind: &str, index: usize, name: &str) -> String {
        if is_uuid(name) {
            return name.into();
        }
        let hash = self.network.key(name, kind);
        let uuid = format!("{index:08x}-{:04x}-8000-8000-{:012x}", hash >> 48, hash & ((1 << 48) - 1));
        self.extras.names.insert(uuid.clone(), name.into());
        uuid
    }

    fn populations(&mut self, file: &H5File, root: &H5Group) -> Outcome<Saved> {
        let (network, mut saved) = (self.network, Saved::new());
        file.set_attr_string("network_uid", &self.uuid("network", 0, &network.name))?;
        for population in network.populations.iter().filter(|population| population.size > 0) {
            let (uuid, ty) = (&self.sources[population.name.as_str()], neuron_type(population)?);
            let group = root.create_group(uuid)?;
            let indices: Vec<u64> = (0..population.size.into()).collect();
            write_list(&group, "node_id", &indices)?;
            write_list(&group, "node_group_index", &indices)?;
            write_list(&group, "node_group_id", &vec![0u64; indices.len()])?;
            write_list(&group, "node_type_id", &vec![ty.id as u64; indices.len()])?;
            write_fields(&group, ty, |field| network.neuron_column(population, field))?;
            saved.push((uuid.clone(), ty));
        }
        Ok(saved)
    }

    fn projections(&mut self, root: &H5Group) -> Outcome<Saved> {
        let (network, mut saved) = (self.network, Saved::new());
        for (index, projection) in network.projections.iter().enumerate() {
            let (ty, pairs) = (synapse_type(projection)?, network.pairs(projection)?);
            if pairs.is_empty() {
                continue;
            }
            let uuid = self.uuid("projection", index, &projection.name);
            let group = root.create_group(&uuid)?;
            set_flag(&group, "is_locked", projection.locked)?;
            let ends = [
                ("source_node_id", &projection.pre, &pairs.source),
                ("target_node_id", &projection.post, &pairs.target),
            ];
            for (dataset, name, indices) in ends {
                let dataset = write_list(
                    &group,
                    dataset,
                    &indices.iter().map(|&index| u64::from(index)).collect::<Vec<_>>(),
                )?;
                let attribute = dataset.new_attr::<VarLenUnicode>().shape(()).create("node_population")?;
                attribute.write_string(&self.sources[name.as_str()])?;
            }
            write_list(&group, "edge_group_index", &(0..pairs.len() as u64).collect::<Vec<_>>())?;
            write_list(&group, "edge_group_id", &vec![0i32; pairs.len()])?;
            write_list(&group, "edge_type_id", &vec![ty.id; pairs.len()])?;
            write_fields(&group, ty, |field| network.synapse_column(projection, &pairs, field))?;
            if network.population(&projection.pre).is_err() {
                let size =
                    self.implied_inputs.entry(self.sources[projection.pre.as_str()].clone()).or_default();
                *size = implied_size(&pairs.source).max(*size);
            }
            saved.push((uuid, ty));
        }
        Ok(saved)
    }

    fn extras(mut self) -> Extras {
        let sized = |name| (self.sources[name].clone(), self.network.source_size(name).unwrap_or(0));
        let inputs: IndexMap<_, _> = self.inputs().map(sized).collect();
        if !inputs.iter().eq(&self.implied_inputs) {
            self.extras.inputs = inputs;
        }
        self.extras
    }
}

fn write_fields(group: &H5Group, ty: &Type, column: impl Fn(&str) -> Result<Column>) -> Outcome<()> {
    group.create_group(FIELDS)?;
    if matches!(ty.kind, Kind::Neuron(_)) {
        group.create_group(DYNAMIC_FIELDS)?;
    }
    for field in ty.fields() {
        if let Some(place) = ty.group(field.name) {
            write_column(&group.group(place)?, &ty.dataset(field.name), &column(field.name)?)?;
        }
    }
    Ok(())
}
