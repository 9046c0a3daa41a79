//! From the description to values: defaults filled in, distributions drawn, connectors run.

use std::collections::HashSet;

use quadriga_snn_kernels::connect::Wiring;
use quadriga_snn_kernels::model::Setting;
use quadriga_snn_kernels::random::Sampler;
use rayon::prelude::*;

use super::lookup::List;
use super::{Column, Connector, Field, FieldType, ModelInfo, Network, Number, Population, Projection};
use super::{Semantics, Values};
use crate::error::{ensure, require_host};
use crate::{Error, Result};

/// The synapses of a projection, in its order.
#[derive(Clone, Debug, Default)]
pub struct Pairs {
    /// Each one's index in the source.
    pub source: Vec<u32>,
    /// Each one's index in the target.
    pub target: Vec<u32>,
    /// What names each one when fields are drawn; empty where its index does.
    ids: Vec<[u32; 2]>,
}

impl Pairs {
    /// The number of synapses.
    pub fn len(&self) -> usize {
        self.source.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.source.is_empty()
    }
}

/// A field's checked values, in its own type, kept as small as they were given.
#[derive(Clone)]
pub(crate) enum Resolved {
    Shared(u64),
    Each(Column),
    Random(Sampler),
}

impl Resolved {
    /// Draws the values if they are random. `ids` names the elements, unless their index does.
    fn drawn(self, ty: FieldType, len: usize, ids: &[[u32; 2]]) -> Self {
        let Self::Random(sampler) = self else { return self };
        let draw = |i| sampler.draw(ids.get(i).copied().unwrap_or([i as u32, 0]));
        let draws: Vec<f32> = (0..len).into_par_iter().with_min_len(1 << 14).map(draw).collect();
        if ty == FieldType::F32 {
            return Self::Each(draws.into());
        }
        let bits = draws.into_iter().map(|draw| Number::from(draw).bits(ty).expect("both ends were checked"));
        Self::Each(Column::from_bits(ty, bits))
    }

    /// The bits of value `i`, once drawn.
    #[inline]
    pub fn bits(&self, i: usize) -> u64 {
        match self {
            Self::Shared(bits) => *bits,
            Self::Each(column) => column.bits(i),
            Self::Random(_) => unreachable!("the values are drawn first"),
        }
    }

    /// Value `i` of an `f32` field.
    #[inline]
    pub fn f32(&self, i: usize) -> f32 {
        f32::from_bits(self.bits(i) as u32)
    }

    /// The least and the greatest value that there can be.
    pub fn range(&self, ty: FieldType) -> (f64, f64) {
        match self {
            Self::Shared(_) => self.clone().column(ty, 1).range(),
            Self::Each(column) => column.range(),
            Self::Random(sampler) => {
                (sampler.rounded(sampler.min).into(), sampler.rounded(sampler.max).into())
            }
        }
    }

    fn column(self, ty: FieldType, len: usize) -> Column {
        match self {
            Self::Each(column) => column,
            _ => Column::from_bits(ty, (0..len).map(|i| self.bits(i))),
        }
    }
}

/// The field of that name, or an error that lists the names.
pub(crate) fn find_field<'a>(fields: &'a [Field], name: &str, place: &str) -> Result<&'a Field> {
    fields.iter().find(|field| field.name == name).ok_or_else(|| {
        let known: Vec<_> = fields.iter().map(|field| field.name).collect();
        Error::invalid(place, format!("unknown field {name:?}; the fields are {}", known.join(", ")))
    })
}

impl Population {
    /// Its model.
    pub fn model_info(&self) -> Result<&'static ModelInfo> {
        ModelInfo::named(&self.model).ok_or_else(|| {
            let known: Vec<_> = ModelInfo::all().iter().map(|model| model.name).collect();
            let cause = format!("unknown model {:?}; the models are {}", self.model, known.join(", "));
            Error::invalid(self.place(), cause)
        })
    }

    pub(crate) fn place(&self) -> String {
        format!("population {:?}", self.name)
    }
}

impl Projection {
    pub(crate) fn place(&self) -> String {
        format!("projection {:?}", self.name)
    }
}

impl Network {
    /// The population of that name.
    pub fn population(&self, name: &str) -> Result<&Population> {
        Ok(&self.populations[self.population_index(name)?])
    }

    /// The projection of that name.
    pub fn projection(&self, name: &str) -> Result<&Projection> {
        Ok(&self.projections[self.projection_index(name)?])
    }

    pub(crate) fn population_index(&self, name: &str) -> Result<usize> {
        let index =
            self.lookup.find(List::Populations, &self.populations, |population| &population.name, name);
        index.ok_or_else(|| Error::invalid(format!("{name:?}"), "no population has this name"))
    }

    pub(crate) fn projection_index(&self, name: &str) -> Result<usize> {
        let index =
            self.lookup.find(List::Projections, &self.projections, |projection| &projection.name, name);
        index.ok_or_else(|| Error::invalid(format!("{name:?}"), "no projection has this name"))
    }

    /// The list that has the source of that name, and its position there.
    pub(super) fn locate_source(&self, name: &str) -> Option<(List, usize)> {
        // All are asked what they remember first, so that no list is searched for another's name.
        [false, true].into_iter().find_map(|search| {
            let lookup = &self.lookup;
            (lookup.ask(search, List::Populations, &self.populations, |population| &population.name, name))
                .or_else(|| lookup.ask(search, List::Inputs, &self.inputs, |input| &input.name, name))
                .or_else(|| lookup.ask(search, List::Handlers, &self.handlers, |handler| &handler.name, name))
        })
    }

    /// The size of the input, population or handler of that name.
    pub fn source_size(&self, name: &str) -> Option<u32> {
        // A handler is as large as the largest input or population that it hears, through others or not.
        let (mut waiting, mut seen, mut size) = (vec![self.locate_source(name)?], HashSet::new(), 0);
        while let Some((list, i)) = waiting.pop() {
            match list {
                List::Populations => size = self.populations[i].size.max(size),
                List::Inputs => size = self.inputs[i].size.max(size),
                _ if seen.insert(i) => waiting
                    .extend(self.handlers[i].sources.iter().filter_map(|name| self.locate_source(name))),
                _ => {}
            }
        }
        Some(size)
    }

    /// The value of a field for each neuron of a population, in the field's type.
    pub fn neuron_column(&self, population: &Population, field: &str) -> Result<Column> {
        let field = find_field(&population.model_info()?.fields, field, &population.place())?;
        require_host(12.0 * f64::from(population.size), population.place())?;
        Ok(self.neuron_values(population, field)?.column(field.ty, population.size as usize))
    }

    /// The synapses of a projection.
    pub fn pairs(&self, projection: &Projection) -> Result<Pairs> {
        let wiring = self.wiring(projection)?;
        if projection.connector == Connector::List {
            let (source, target) = (projection.source.clone(), projection.target.clone());
            return Ok(Pairs { source, target, ids: Vec::new() });
        }
        const BATCH: u64 = 1 << 14;
        let count = projection.connector.expected(wiring.sources, wiring.targets);
        // Each item of these is one synapse, which can go straight to its place.
        if ![Wiring::PROBABILITY, Wiring::ALL_BUT_SELF].contains(&wiring.kind) {
            require_host(8.0 * count, projection.place())?;
            let ends = |item| {
                let mut ends = (0, 0);
                wiring.pairs(item, |pair| ends = (pair.source, pair.target));
                ends
            };
            let items = (0..wiring.items as u32).into_par_iter().with_min_len(BATCH as usize);
            let (source, target) = items.map(ends).unzip();
            return Ok(Pairs { source, target, ids: Vec::new() });
        }
        require_host(32.0 * count, projection.place())?;
        let batch = |batch: u64| {
            let mut pairs = Pairs::default();
            for item in batch * BATCH..((batch + 1) * BATCH).min(wiring.items) {
                wiring.pairs(item as u32, |pair| {
                    pairs.source.push(pair.source);
                    pairs.target.push(pair.target);
                    pairs.ids.push(pair.id);
                });
            }
            pairs
        };
        let mut pairs = Pairs::default();
        for part in (0..wiring.items.div_ceil(BATCH)).into_par_iter().map(batch).collect::<Vec<_>>() {
            pairs.source.extend(part.source);
            pairs.target.extend(part.target);
            pairs.ids.extend(part.ids);
        }
        Ok(pairs)
    }

    /// The value of a field for each of a projection's [`Self::pairs`], in the field's type.
    pub fn synapse_column(&self, projection: &Projection, pairs: &Pairs, field: &str) -> Result<Column> {
        let ty = find_field(projection.rule.fields(), field, &projection.place())?.ty;
        Ok(self.synapse_values(projection, pairs, field)?.column(ty, pairs.len()))
    }

    /// The number of a projection's synapses: on average, where that is random.
    pub(crate) fn expected_synapses(&self, projection: &Projection) -> Result<f64> {
        let wiring = self.wiring(projection)?;
        Ok(projection.connector.expected(wiring.sources, wiring.targets) + projection.source.len() as f64)
    }

    pub(crate) fn setting(&self) -> Setting {
        Setting { dt: self.dt, knp: self.semantics == Semantics::Knp }
    }

    /// The random key of one purpose at one place. It follows names, so that adding or moving a
    /// part of the network leaves the draws of the others alone.
    pub(crate) fn key(&self, place: &str, purpose: &str) -> u64 {
        let bytes = place.bytes().chain([0xff]).chain(purpose.bytes());
        bytes.fold(self.seed, |key, byte| {
            let [low, high, ..] = simt::rng::philox(key, [byte.into(), 0, 0, 0]);
            u64::from(high) << 32 | u64::from(low)
        })
    }

    pub(crate) fn wiring(&self, projection: &Projection) -> Result<Wiring> {
        let (place, pre, post) = (projection.place(), &projection.pre, &projection.post);
        let Some(sources) = self.source_size(pre) else {
            return Err(Error::invalid(place, format!("pre {pre:?} is no input, population or handler")));
        };
        let Ok(population) = self.population(post) else {
            return Err(Error::invalid(place, format!("post {post:?} is no population")));
        };
        let wiring = projection.connector.wiring(sources, population.size, self.key(&place, "connector"));
        wiring.map_err(|cause| Error::invalid(place, cause))
    }

    /// Checks `values` for `field` of the `len` elements at `place`, and draws nothing yet.
    pub(crate) fn resolve(
        &self,
        place: &str,
        field: &Field,
        values: Option<&Values>,
        len: usize,
    ) -> Result<Resolved> {
        let at = || format!("{place}, field {:?}", field.name);
        let resolved = match values.unwrap_or(&Values::Shared(field.default)) {
            Values::Shared(number) => number.bits(field.ty).map(Resolved::Shared),
            Values::Each(column) => {
                ensure!(column.len() == len, at(), "the list has {} values, not {len}", column.len());
                column.cast(field.ty).map(Resolved::Each)
            }
            Values::Random(law) => law.sampler(field.ty, self.key(place, field.name)).map(Resolved::Random),
            Values::Steps(_) => Err("expected numbers, not lists".into()),
        };
        resolved.map_err(|cause| Error::invalid(at(), cause))
    }

    /// As [`Self::resolve`], with the values drawn.
    pub(crate) fn draw(
        &self,
        place: &str,
        field: &Field,
        values: Option<&Values>,
        len: usize,
    ) -> Result<Resolved> {
        Ok(self.resolve(place, field, values, len)?.drawn(field.ty, len, &[]))
    }

    pub(crate) fn neuron_values(&self, population: &Population, field: &Field) -> Result<Resolved> {
        self.draw(&population.place(), field, population.params.get(field.name), population.size as usize)
    }

    pub(crate) fn synapse_values(
        &self,
        projection: &Projection,
        pairs: &Pairs,
        field: &str,
    ) -> Result<Resolved> {
        let place = projection.place();
        let field = find_field(projection.rule.fields(), field, &place)?;
        let resolved = self.resolve(&place, field, projection.params.get(field.name), pairs.len())?;
        Ok(resolved.drawn(field.ty, pairs.len(), &pairs.ids))
    }
}
