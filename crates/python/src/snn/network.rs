//! The description of a network.

use std::path::PathBuf;

use numpy::PyReadonlyArrayDyn;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use quadriga_snn::benchmarks::{self, mnist};
use quadriga_snn::network::{Drive, Population};
use quadriga_snn::{Network, Pairs, sonata};

use super::{from_column, input, params, unknown, values};
use crate::arrays::slice;
use crate::convert::{Object, array, from_plain, to_plain};
use crate::error::{Result, check_room};
use crate::pickle;
use crate::work::{computed, detached};

#[pyclass(module = "quadriga._native", eq)]
#[derive(PartialEq)]
pub struct SnnNetwork(pub Network);

pub fn from_pairs(py: Python<'_>, pairs: Pairs) -> (Object<'_>, Object<'_>) {
    (array(py, pairs.source), array(py, pairs.target))
}

macro_rules! settings {
    ($($name:ident),*) => {
        fn get<'py>(py: Python<'py>, network: &Network, name: &str) -> Result<Object<'py>> {
            match name {
                $(stringify!($name) => to_plain(py, &network.$name),)*
                _ => Err(unknown(name, "setting")),
            }
        }

        fn set(network: &mut Network, name: &str, value: &Object) -> Result<()> {
            match name {
                $(stringify!($name) => network.$name = from_plain(name, value)?,)*
                _ => return Err(unknown(name, "setting")),
            }
            Ok(())
        }
    };
}
settings!(name, description, semantics, seed, dt, steps, stop_learning_at);

#[pymethods]
impl SnnNetwork {
    #[new]
    fn new(py: Python<'_>, state: Option<&[u8]>) -> Result<Self> {
        state.map_or(Ok(Network::default()), |state| detached(py, || pickle::read(state))).map(Self)
    }

    fn __getnewargs__(&self, py: Python<'_>) -> Result<(Vec<u8>,)> {
        Ok((detached(py, || pickle::write(&self.0))?,))
    }

    fn copy(&self) -> Self {
        Self(self.0.clone())
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> Result<Self> {
        detached(py, || Network::load(path)).map(Self)
    }

    #[staticmethod]
    fn from_json(py: Python<'_>, text: &str) -> Result<Self> {
        detached(py, || Network::from_json(text)).map(Self)
    }

    #[staticmethod]
    fn benchmark(name: &str, seed: u64, neurons: u32) -> Result<Self> {
        Ok(Self(match name {
            "cuba" => benchmarks::cuba(seed),
            "coba" => benchmarks::coba(seed),
            "brunel" => benchmarks::brunel(seed),
            "brunel_stdp" => benchmarks::brunel_stdp(seed),
            "balanced" => benchmarks::balanced(neurons, seed),
            "microcircuit" => benchmarks::microcircuit(seed),
            _ => return Err(unknown(name, "benchmark")),
        }))
    }

    #[staticmethod]
    fn mnist(pixels: PyReadonlyArrayDyn<f32>, labels: &[u8], semantics: &Object, seed: u64) -> Result<Self> {
        Ok(Self(mnist::network(slice(&pixels)?.to_vec(), labels, from_plain("semantics", semantics)?, seed)))
    }

    fn to_json(&self, py: Python<'_>) -> Result<String> {
        computed(py, || self.0.to_json())
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> Result<()> {
        detached(py, || self.0.save(path))
    }

    fn save_sonata(&self, py: Python<'_>, folder: PathBuf, lossy: bool) -> Result<Vec<String>> {
        detached(py, || match lossy {
            true => sonata::save_lossy(&self.0, folder),
            false => sonata::save(&self.0, folder).map(|()| Vec::new()),
        })
    }

    fn check(&self, py: Python<'_>) -> Result<()> {
        detached(py, || self.0.check())
    }

    fn get<'py>(&self, py: Python<'py>, name: &str) -> Result<Object<'py>> {
        get(py, &self.0, name)
    }

    fn set(&mut self, name: &str, value: &Object) -> Result<()> {
        set(&mut self.0, name, value)
    }

    fn inputs(&self) -> Vec<(&str, u32)> {
        self.0.inputs.iter().map(|input| (&*input.name, input.size)).collect()
    }

    fn populations(&self) -> Vec<(&str, u32)> {
        self.0.populations.iter().map(|population| (&*population.name, population.size)).collect()
    }

    fn projections(&self) -> Vec<(&str, (&str, &str))> {
        self.0.projections.iter().map(|joined| (&*joined.name, (&*joined.pre, &*joined.post))).collect()
    }

    fn add_input(&mut self, plain: &Object, pixels: Option<PyReadonlyArrayDyn<f32>>) -> Result<()> {
        self.0.inputs.push(input(plain, pixels)?);
        Ok(())
    }

    fn add_population(&mut self, plain: &Object, fields: &Bound<'_, PyDict>) -> Result<()> {
        let population = Population { params: params(fields)?, ..from_plain("population", plain)? };
        population.model_info()?;
        self.0.populations.push(population);
        Ok(())
    }

    fn add_handler(&mut self, plain: &Object) -> Result<()> {
        self.0.handlers.push(from_plain("handler", plain)?);
        Ok(())
    }

    fn record_spikes(&mut self, names: Vec<String>) {
        self.0.record.spikes = Some(names);
    }

    fn record_state(&mut self, plain: &Object) -> Result<()> {
        self.0.record.state.push(from_plain("probe", plain)?);
        Ok(())
    }

    fn add_drive(
        &mut self,
        target: String,
        rate: Option<Object>,
        weight: &Object,
        output_type: u8,
    ) -> Result<()> {
        let (rate, weight) = (rate.map(|rate| values("rate", &rate)).transpose()?, values("weight", weight)?);
        self.0.drives.push(Drive { target, rate, weight, output_type });
        Ok(())
    }

    /// Adds a projection as a network file has it, but with its arrays apart, and gives its name.
    fn connect(
        &mut self,
        plain: &Object,
        pairs: Option<[PyReadonlyArrayDyn<u32>; 2]>,
        fields: &Bound<'_, PyDict>,
    ) -> Result<String> {
        let mut given: quadriga_snn::network::Projection = from_plain("projection", plain)?;
        given.params = params(fields)?;
        if let Some([source, target]) = &pairs {
            (given.source, given.target) = (slice(source)?.to_vec(), slice(target)?.to_vec());
        }
        let added = self.0.connect(&given.pre, &given.post, given.connector);
        if given.name.is_empty() {
            given.name = added.name.clone();
        }
        *added = given;
        Ok(added.name.clone())
    }

    fn set_neurons(&mut self, name: &str, fields: &Bound<'_, PyDict>) -> Result<()> {
        let found = self.0.populations.iter_mut().find(|population| population.name == name);
        found.ok_or_else(|| unknown(name, "population"))?.params.extend(params(fields)?);
        Ok(())
    }

    fn set_synapses(&mut self, name: &str, fields: &Bound<'_, PyDict>) -> Result<()> {
        let found = self.0.projections.iter_mut().find(|projection| projection.name == name);
        found.ok_or_else(|| unknown(name, "projection"))?.params.extend(params(fields)?);
        Ok(())
    }

    fn neuron_values<'py>(&self, py: Python<'py>, name: &str, field: &str) -> Result<Object<'py>> {
        let column = self.checked(py, |network| network.neuron_column(network.population(name)?, field))?;
        Ok(from_column(py, column))
    }

    fn pairs<'py>(&self, py: Python<'py>, name: &str) -> Result<(Object<'py>, Object<'py>)> {
        Ok(from_pairs(py, self.checked(py, |network| network.pairs(network.projection(name)?))?))
    }

    fn synapse_values<'py>(&self, py: Python<'py>, name: &str, field: &str) -> Result<Object<'py>> {
        let column = self.checked(py, |network| {
            let projection = network.projection(name)?;
            network.synapse_column(projection, &network.pairs(projection)?, field)
        })?;
        Ok(from_column(py, column))
    }
}

impl SnnNetwork {
    fn checked<T: Send>(
        &self,
        py: Python<'_>,
        read: impl FnOnce(&Network) -> quadriga_snn::Result<T> + Send,
    ) -> Result<T> {
        detached(py, || self.0.check().and_then(|()| read(&self.0)))
    }
}

#[pyfunction]
pub fn snn_generated_digits(py: Python<'_>, count: usize, seed: u64) -> Result<(Object<'_>, Object<'_>)> {
    check_room("images", &[count, 28, 28], 4)?;
    let (pixels, labels) = computed(py, || mnist::generated(count, seed))?;
    Ok((array(py, pixels), array(py, labels)))
}
