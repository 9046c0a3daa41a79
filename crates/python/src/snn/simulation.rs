//! A network on a device, and what it records.

use std::path::PathBuf;
use std::sync::Mutex;

use numpy::{PyArray1, PyReadonlyArrayDyn};
use pyo3::prelude::*;
use quadriga_snn::benchmarks::mnist;
use quadriga_snn::network::Drive;
use quadriga_snn::{Checkpoint, Recording, Simulation};

use super::network::{SnnNetwork, from_pairs};
use super::{from_column, input, unknown, values};
use crate::arrays::slice;
use crate::convert::{Object, array, pickle, to_plain, unpickle};
use crate::devices::open;
use crate::error::{Error, Result};
use crate::work::{detached, exclusive, watched};

#[pyclass(module = "quadriga._native")]
pub struct SnnSimulation(Mutex<Simulation>);

impl SnnSimulation {
    fn inner(&mut self) -> &mut Simulation {
        exclusive(&mut self.0)
    }

    fn detached<T: Send>(
        &mut self,
        py: Python<'_>,
        job: impl FnOnce(&mut Simulation) -> quadriga_snn::Result<T> + Send,
    ) -> Result<T> {
        detached(py, || job(self.inner()))
    }
}

#[pymethods]
impl SnnSimulation {
    #[new]
    fn new(py: Python<'_>, network: &SnnNetwork, device: &str, partitions: Option<u32>) -> Result<Self> {
        detached(py, || {
            let (network, device) = (network.0.clone(), open(device)?);
            Ok::<_, Error>(Self(Mutex::new(match partitions {
                Some(partitions) => Simulation::with_partitions(network, &device, partitions),
                None => Simulation::new(network, &device),
            }?)))
        })
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf, device: &str) -> Result<Self> {
        detached(py, || {
            Ok::<_, Error>(Self(Simulation::resume(Checkpoint::load(path)?, &open(device)?)?.into()))
        })
    }

    #[staticmethod]
    fn unpickle(py: Python<'_>, state: &[u8], device: &str) -> Result<Self> {
        detached(py, || Ok::<_, Error>(Self(Simulation::resume(unpickle(state)?, &open(device)?)?.into())))
    }

    fn pickle(&mut self, py: Python<'_>) -> Result<Vec<u8>> {
        pickle(&self.detached(py, |simulation| simulation.checkpoint())?)
    }

    fn save(&mut self, py: Python<'_>, path: PathBuf) -> Result<()> {
        self.detached(py, |simulation| simulation.checkpoint()?.save(path))
    }

    fn write_json(&mut self, py: Python<'_>, path: PathBuf) -> Result<()> {
        self.detached(py, |simulation| simulation.write_json(path))
    }

    fn steps(&mut self) -> u64 {
        self.inner().steps()
    }

    /// The steps that the description asks for.
    fn planned_steps(&mut self) -> u64 {
        self.inner().description().steps
    }

    fn device(&mut self) -> String {
        self.inner().device().to_string()
    }

    fn summary(&mut self) -> (u64, u32, u32, bool, bool, usize, u64) {
        let found = self.inner().summary();
        (
            found.synapses,
            found.partitions,
            found.window,
            found.on_chip,
            found.queued,
            found.wide_sums,
            found.bytes,
        )
    }

    fn run(&mut self, steps: u64, progress: &Object) -> Result<()> {
        watched(progress, |progress| self.inner().run_with(steps, progress))
    }

    fn recording(&mut self, take: bool) -> SnnRecording {
        SnnRecording(if take { self.inner().take_recording() } else { self.inner().recording().clone() })
    }

    fn fired<'py>(&mut self, py: Python<'py>, name: &str) -> Result<Object<'py>> {
        Ok(array(py, self.inner().fired(name)?))
    }

    fn send(&mut self, input: &str, indices: PyReadonlyArrayDyn<u32>) -> Result<()> {
        let (py, indices) = (indices.py(), slice(&indices)?);
        self.detached(py, |simulation| simulation.send(input, indices))
    }

    fn input_size(&mut self, name: &str) -> Result<u32> {
        self.inner().description().source_size(name).ok_or_else(|| unknown(name, "input"))
    }

    fn set_input(&mut self, plain: &Object, pixels: Option<PyReadonlyArrayDyn<f32>>) -> Result<()> {
        let input = input(plain, pixels)?;
        self.detached(plain.py(), |simulation| simulation.set_input(input))
    }

    fn network(&mut self, py: Python<'_>) -> Result<SnnNetwork> {
        self.detached(py, |simulation| simulation.network()).map(SnnNetwork)
    }

    fn neuron_values<'py>(&mut self, py: Python<'py>, name: &str, field: &str) -> Result<Object<'py>> {
        Ok(from_column(py, self.detached(py, |simulation| simulation.neuron_values(name, field))?))
    }

    fn synapse_values<'py>(&mut self, py: Python<'py>, name: &str, field: &str) -> Result<Object<'py>> {
        Ok(from_column(py, self.detached(py, |simulation| simulation.synapse_values(name, field))?))
    }

    fn pairs<'py>(&mut self, py: Python<'py>, name: &str) -> Result<(Object<'py>, Object<'py>)> {
        Ok(from_pairs(py, self.detached(py, |simulation| simulation.pairs(name))?))
    }

    fn set_neuron_values(&mut self, name: &str, field: &str, object: &Object) -> Result<()> {
        let values = values(field, object)?;
        self.detached(object.py(), |simulation| simulation.set_neuron_values(name, field, values))
    }

    fn set_synapse_values(&mut self, name: &str, field: &str, object: &Object) -> Result<()> {
        let values = values(field, object)?;
        self.detached(object.py(), |simulation| simulation.set_synapse_values(name, field, values))
    }

    fn set_drive(&mut self, index: usize, rate: Option<Object>, weight: &Object) -> Result<()> {
        let old = self.inner().description().drives.get(index).cloned();
        let old = old.ok_or_else(|| Error::value(format_args!("there is no drive {index}")))?;
        let rate = rate.map(|rate| values("rate", &rate)).transpose()?;
        let drive = Drive { rate, weight: values("weight", weight)?, ..old };
        self.detached(weight.py(), |simulation| simulation.set_drive(index, drive))
    }

    fn check_finite(&mut self, py: Python<'_>) -> Result<()> {
        self.detached(py, |simulation| simulation.check_finite())
    }

    fn set_learning(&mut self, py: Python<'_>, on: bool, projection: Option<&str>) -> Result<()> {
        self.detached(py, |simulation| match projection {
            Some(projection) => simulation.set_locked(projection, !on),
            None => simulation.set_learning(on),
        })
    }

    fn mismatch(&mut self, py: Python<'_>, other: &mut Self) -> Result<Option<String>> {
        Ok(self.detached(py, |simulation| simulation.compare(other.inner()))?.mismatch)
    }
}

#[pyclass(module = "quadriga._native", frozen, eq)]
#[derive(PartialEq)]
pub struct SnnRecording(Recording);

fn copied<'py, T: numpy::Element>(py: Python<'py>, values: &[T]) -> Object<'py> {
    PyArray1::from_slice(py, values).into_any()
}

#[pymethods]
impl SnnRecording {
    #[new]
    fn new(state: &[u8]) -> Result<Self> {
        unpickle(state).map(Self)
    }

    fn __getnewargs__(&self) -> Result<(Vec<u8>,)> {
        Ok((pickle(&self.0)?,))
    }

    /// The first step, the step after the last, and the length of one.
    fn span(&self) -> (u64, u64, f64) {
        (self.0.steps.start, self.0.steps.end, self.0.dt)
    }

    fn names<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        to_plain(py, &self.0.spikes.iter().map(|spikes| &spikes.name).collect::<Vec<_>>())
    }

    fn rate(&self, name: &str) -> Result<f64> {
        Ok(self.0.rate(name)?)
    }

    /// Whether they are kept; then their steps, neurons and counts.
    fn spikes<'py>(&self, py: Python<'py>, name: &str) -> Result<(bool, [Object<'py>; 3])> {
        let spikes = self.0.spikes(name)?;
        Ok((
            spikes.kept,
            [copied(py, &spikes.steps), copied(py, &spikes.neurons), copied(py, &spikes.counts)],
        ))
    }

    /// Each one's population and field; then its neurons, steps and values.
    fn traces<'py>(&self, py: Python<'py>) -> Vec<(&str, &str, [Object<'py>; 3])> {
        let arrays = self.0.traces.iter().map(|trace| {
            let arrays =
                [copied(py, &trace.neurons), copied(py, &trace.steps), from_column(py, trace.values())];
            (&*trace.population, &*trace.field, arrays)
        });
        arrays.collect()
    }

    fn write_csv(&self, py: Python<'_>, path: PathBuf) -> Result<()> {
        detached(py, || self.0.write_csv(path))
    }

    fn write_npz(&self, py: Python<'_>, path: PathBuf) -> Result<()> {
        detached(py, || self.0.write_npz(path))
    }

    fn mnist_accuracy(&self, first: usize, labels: &[u8]) -> Result<f64> {
        Ok(mnist::accuracy(&self.0, first, labels)?)
    }
}
