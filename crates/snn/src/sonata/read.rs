//! From a folder to a network.

use std::collections::HashSet;
use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use quadriga_common::{FileError, read_text};

use super::config::{self, Config, Extras, MAX_TEXT};
use super::hdf5::{Outcome, Source};
use super::locate;
use super::types::{DYNAMIC_FIELDS, EDGES, FIELDS, Kind, NODES, Side, Type};
use crate::network::{Field, FieldType, Number, Params, Population, Projection};
use crate::{Column, Connector, Error, Network, Result, Values};

/// Reads a SONATA folder, or any path that [`locate`] knows as one, and checks the network.
///
/// A source that is no population becomes a silent input, as large as its projections need.
pub fn load(path: impl AsRef<Path>) -> Result<Network> {
    let path = path.as_ref();
    path.metadata().map_err(FileError::reading(path))?;
    let absent =
        || Error::file(path, format!("not a SONATA folder of KNP's: it has no network/{}", NODES.file));
    let folder = &locate(path).ok_or_else(absent)?;
    let config = Config::read(folder)?;
    let extras = &config.extras;
    let mut network = Network::default();
    read_side(folder, &NODES, &config, |group| {
        if network.populations.is_empty() {
            // KNP has no use for it either.
            network.name = extras.name(&group.source.file.attr_string("network_uid").unwrap_or_default());
        }
        group.population(extras).map(|population| network.populations.push(population))
    })?;
    read_side(folder, &EDGES, &config, |group| {
        group.projection(extras).map(|projection| network.projections.push(projection))
    })?;
    let mut inputs: IndexMap<_, _> =
        extras.inputs.iter().map(|(uuid, &size)| (extras.name(uuid), size)).collect();
    add_implied_inputs(&network.populations, &network.projections, &mut inputs);
    for (name, size) in inputs {
        network.add_input(&name, size);
    }
    network.check().map_err(|error| Error::file(path, error))?;
    Ok(network)
}

/// Adds the sources that are no populations, or makes them as large as their synapses need.
fn add_implied_inputs(
    populations: &[Population],
    projections: &[Projection],
    inputs: &mut IndexMap<String, u32>,
) {
    let populations: HashSet<_> = populations.iter().map(|population| &population.name).collect();
    for projection in projections.iter().filter(|projection| !populations.contains(&projection.pre)) {
        let size = inputs.entry(projection.pre.clone()).or_default();
        *size = implied_size(&projection.source).max(*size);
    }
}

/// The least size of a source that has these indices.
pub(super) fn implied_size(indices: &[u32]) -> u32 {
    indices.iter().max().map_or(0, |last| last.saturating_add(1))
}

/// Calls `each` with every population or projection: those that `config` lists, then any others.
fn read_side(
    folder: &Path,
    side: &Side,
    config: &Config,
    mut each: impl FnMut(Group) -> Outcome<()>,
) -> Result<()> {
    let table = &folder.join(side.types_file);
    let table = if table.exists() { read_text(table, MAX_TEXT)? } else { String::new() };
    let path = &folder.join(side.file);
    let mut read = || -> Outcome<()> {
        let source = &Source::open(path)?;
        let present: IndexSet<_> =
            source.file.root_group().group(&side.root())?.link_names()?.into_iter().collect();
        let mut checked = HashSet::new();
        for uuid in config.order(side).chain(&present).collect::<IndexSet<_>>() {
            if !present.contains(uuid) {
                return Err(format!("it lacks {}/{uuid}, which {} lists", side.root(), config::FILE).into());
            }
            let group = Group::open(source, side, uuid)?;
            // KNP writes a row for each group, so once for each type is all that there is time for.
            if checked.insert(group.ty.id) {
                group.check_rows(&table, side)?;
            }
            group.check_columns(&table, side)?;
            each(group)?;
        }
        Ok(())
    };
    read().map_err(|cause| Error::file(path, cause))
}

/// A population or a projection in its file.
struct Group<'a> {
    source: &'a Source,
    uuid: &'a str,
    path: String,
    len: usize,
    ty: &'static Type,
    /// Each field's dataset: the group that it is in, and its name.
    datasets: Vec<(String, String)>,
}

impl<'a> Group<'a> {
    fn open(source: &'a Source, side: &Side, uuid: &'a str) -> Outcome<Self> {
        let (path, element) = (format!("{}/{uuid}", side.root()), side.element);
        let listing = |group: &str| source.file.root_group().group(group)?.link_names();
        let mut datasets = Vec::new();
        for name in listing(&format!("{path}/{FIELDS}"))? {
            if format!("{FIELDS}/{name}") == DYNAMIC_FIELDS {
                let group = format!("{path}/{DYNAMIC_FIELDS}");
                datasets.extend(listing(&group)?.into_iter().map(|name| (group.clone(), name)));
            } else {
                datasets.push((format!("{path}/{FIELDS}"), name));
            }
        }

        // All lengths are held against each other before the first is believed.
        let ids = &format!("{path}/{element}_type_id");
        let len = source.len(ids, None)?;
        if len > side.most.into() {
            return Err(format!("{ids}: {len} values are over the limit of {}", side.most).into());
        }
        for (group, name) in &datasets {
            source.len(&format!("{group}/{name}"), Some(len as usize))?;
        }
        let ids = source.column(ids, None)?;
        let (len, first) = (ids.len(), ids.iter().next());
        if let Some(other) = ids.iter().find(|&id| Some(id) != first) {
            return Err(format!("{path} mixes the {element}_type_id {} with {other}", ids.get(0)).into());
        }
        // An empty group has no id to read, so its datasets must tell.
        let fits = |ty: &&Type| match first {
            Some(id) => id.to_f64() == f64::from(ty.id),
            None => datasets.iter().all(|(_, name)| field_of(ty, name).is_some()),
        };
        let Some(ty) = side.types.iter().find(fits) else {
            let known: Vec<_> = side.types.iter().map(|ty| format!("{} ({})", ty.id, ty.knp_name)).collect();
            let id = first.map_or("none".into(), |id| id.to_string());
            return Err(format!(
                "{path}: unknown model, {element}_type_id {id}; the models are {}",
                known.join(", ")
            )
            .into());
        };

        // SONATA at large may order or split fields by these; KNP never does.
        let present = listing(&path)?;
        for (suffix, step) in [("id", 1), ("group_index", 1), ("group_id", 0)] {
            let name = format!("{element}_{suffix}");
            if present.contains(&name) {
                let column = source.column(&format!("{path}/{name}"), Some(len))?;
                if let Some(i) = (0..len).find(|&i| column.get(i) != Number::Int(i as i128 * step)) {
                    let (found, wanted) = (column.get(i), i as i128 * step);
                    return Err(
                        format!("{path}/{name}[{i}] is {found}, where KNP's layout has {wanted}").into()
                    );
                }
            }
        }
        Ok(Self { source, uuid, path, len, ty, datasets })
    }

    /// Refuses a types file that gives our type's id to another model, or a file of parameters.
    fn check_rows(&self, table: &str, side: &Side) -> Outcome<()> {
        let (id, ours, path, file) = (self.ty.id.to_string(), self.ty.knp_name, &self.path, side.types_file);
        for row in table.lines().map(str::trim).filter(|row| cells(row).next() == Some(&id)) {
            if !cells(row).any(|cell| cell == ours) {
                return Err(format!("{path}: unknown model: {file} has {row:?}, where KNP has {ours}").into());
            }
            if let Some(parameters) = cells(row).find(|cell| cell.ends_with(".json")) {
                return Err(
                    format!("{path}: {file} names {parameters}, but only datasets give values").into()
                );
            }
        }
        Ok(())
    }

    /// In SONATA at large a field without a dataset inherits its column of the types file, while
    /// KNP gives it the default. Either could be meant.
    fn check_columns(&self, table: &str, side: &Side) -> Outcome<()> {
        let is_absent = |column: &&str| self.datasets.iter().all(|(_, name)| name != column);
        let columns = table.trim_start().lines().take(1).flat_map(cells);
        match columns.filter(|column| field_of(self.ty, column).is_some()).find(is_absent) {
            Some(column) => {
                let (path, file) = (&self.path, side.types_file);
                Err(format!("{path}: {column} is a column of {file}, but only datasets give values").into())
            }
            None => Ok(()),
        }
    }

    fn column(&self, path: &str, ty: FieldType) -> Outcome<Column> {
        Ok(self.source.column(path, Some(self.len))?.cast(ty).map_err(|cause| format!("{path}: {cause}"))?)
    }

    /// A field that is the same for all becomes one value, or none if that is its default.
    fn params(&self) -> Outcome<Params> {
        let (mut params, mut seen) = (Params::new(), HashSet::new());
        for (group, name) in &self.datasets {
            let path = &format!("{group}/{name}");
            let field = field_of(self.ty, name)
                .ok_or_else(|| format!("{path} is no field of {}", self.ty.knp_name))?;
            if !seen.insert(name) {
                return Err(format!("{}: the field {name} is there twice", self.path).into());
            }
            let column = self.column(path, field.ty)?;
            if self.len > 0 && !column.is_uniform() {
                params.insert(field.name.into(), Values::Each(column));
            } else if !is_default(&column, field) {
                params.insert(field.name.into(), Values::Shared(column.get(0)));
            }
        }
        Ok(params)
    }

    fn population(&self, extras: &Extras) -> Outcome<Population> {
        let Kind::Neuron(model) = self.ty.kind else { unreachable!("nodes have neuron types") };
        let size = self.len.try_into().map_err(|_| format!("{} has too many neurons", self.path))?;
        Ok(Population { name: extras.name(self.uuid), model: model.into(), size, params: self.params()? })
    }

    fn projection(&self, extras: &Extras) -> Outcome<Projection> {
        let Kind::Synapse(rule) = self.ty.kind else { unreachable!("edges have synapse types") };
        let end = |end: &str| -> Outcome<_> {
            let path = &format!("{}/{end}_node_id", self.path);
            let Column::U32(indices) = self.column(path, FieldType::U32)? else {
                unreachable!("it was cast")
            };
            let uuid =
                self.source.file.dataset(path)?.attr("node_population").and_then(|uuid| uuid.read_string());
            Ok((
                extras.name(&uuid.map_err(|cause| format!("{path}, attribute node_population: {cause}"))?),
                indices,
            ))
        };
        let ((pre, source), (post, target)) = (end("source")?, end("target")?);
        let locked =
            self.is_locked().map_err(|cause| format!("{}, attribute is_locked: {cause}", self.path))?;
        let (name, connector, params) = (extras.name(self.uuid), Connector::List, self.params()?);
        Ok(Projection {
            name,
            pre,
            post,
            rule,
            locked,
            connector,
            source,
            target,
            stdp_sources: [].into(),
            params,
        })
    }

    fn is_locked(&self) -> Outcome<bool> {
        let group = self.source.file.root_group().group(&self.path)?;
        if !group.attr_names()?.iter().any(|name| name == "is_locked") {
            return Ok(true);
        }
        match group.attr("is_locked")?.read_numeric_as::<i64>()?[..] {
            [flag @ (0 | 1)] => Ok(flag == 1),
            ref other => Err(format!("{other:?} is not true or false").into()),
        }
    }
}

/// The cells of a row of a types file.
fn cells(row: &str) -> impl Iterator<Item = &str> {
    row.split_whitespace().map(|cell| cell.trim_matches('"'))
}

fn field_of(ty: &Type, dataset: &str) -> Option<&'static Field> {
    ty.fields().iter().find(|field| ty.dataset(field.name) == dataset)
}

/// Whether every value is the field's default, to the bit.
pub(super) fn is_default(column: &Column, field: &Field) -> bool {
    let Ok(default) = field.default.bits(field.ty) else { return false };
    (0..column.len()).all(|i| column.bits(i) == default)
}
