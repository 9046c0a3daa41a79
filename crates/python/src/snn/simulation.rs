//! A network on a device, and what it records.

use std::path::PathBuf;

use numpy::{PyArray1, PyReadonlyArrayDyn};
use pyo3::prelude::*;
use quadriga_snn::benchmarks::mnist;
use quadriga_snn::network::Drive;
use quadriga_snn::{Checkpoint, Device, Network, Recording, Simulation};

use super::network::{SnnNetwork, from_pairs};
use super::placed::Placed;
use super::{from_column, input, unknown, values};
use crate::arrays::slice;
use crate::convert::{Object, array, to_plain};
use crate::devices::open;
use crate::error::{Error, Result};
use crate::exclusive::{Exclusive, Guard};
use crate::fork::PerProcess;
use crate::pickle;
use crate::work::{detached, watched};

/// The fields of Python's `Layout`.
type Layout = (u64, u32, u32, bool, bool, usize, u64, u32);

#[pyclass(module = "quadriga._native", frozen)]
pub struct SnnSimulation(Exclusive<Placed>);

impl SnnSimulation {
    fn of(placed: Placed) -> Self {
        Self(Exclusive::new("Simulation", placed))
    }

    fn resumed(checkpoint: Checkpoint, device: &str) -> Result<Self> {
        let building = |checkpoint: &Checkpoint| checkpoint.network().core_seconds(0);
        Placed::build(device, checkpoint, building, Simulation::resume).map(Self::of)
    }

    /// In a forked process one with threads is built again, since it would wait for its parent's.
    fn inner(&self, py: Python<'_>) -> Result<Guard<'_, Placed>> {
        let mut guard = self.0.get()?;
        if guard.is_inherited() {
            let (trial, old) = (guard.trial, &mut guard.simulation);
            let device = open(&old.device().to_string())?;
            if old.summary().partitions > 1 {
                let simulation = detached(py, move || Simulation::resume(old.checkpoint()?, &device))?;
                *guard = PerProcess::new(Placed { simulation, trial });
            }
        }
        Ok(guard)
    }

    fn detached<T: Send>(
        &self,
        py: Python<'_>,
        job: impl FnOnce(&mut Simulation) -> quadriga_snn::Result<T> + Send,
    ) -> Result<T> {
        let simulation = &mut self.inner(py)?.simulation;
        detached(py, || job(simulation))
    }
}

#[pymethods]
impl SnnSimulation {
    /// `steps` are those that it will take, if they are known.
    #[new]
    fn new(
        py: Python<'_>,
        network: &Bound<'_, SnnNetwork>,
        device: &str,
        partitions: Option<u32>,
        steps: Option<u64>,
    ) -> Result<Self> {
        // Copied with the GIL held, so that other threads may change theirs during the build.
        let network = network.try_borrow().map_err(PyErr::from)?.0.clone();
        let foreseen = |network: &Network| network.core_seconds(steps.unwrap_or(network.steps));
        let build = |network, device: &Device| match partitions {
            Some(partitions) => Simulation::with_partitions(network, device, partitions),
            None => Simulation::new(network, device),
        };
        detached(py, || Placed::build(device, network, foreseen, build)).map(Self::of)
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf, device: &str) -> Result<Self> {
        detached(py, || Self::resumed(Checkpoint::load(path)?, device))
    }

    #[staticmethod]
    fn unpickle(py: Python<'_>, state: &[u8], device: &str) -> Result<Self> {
        detached(py, || Self::resumed(pickle::read(state)?, device))
    }

    /// Its state, and the device to go on on. Whoever unpickles it may have another GPU, or none.
    fn pickle(&self, py: Python<'_>) -> Result<(Vec<u8>, &'static str)> {
        let checkpoint = self.detached(py, |simulation| simulation.checkpoint())?;
        let state = detached(py, || pickle::write(&checkpoint))?;
        let placed = self.0.get()?;
        let is_for_cpu = placed.trial.is_none() && matches!(placed.simulation.device(), Device::Cpu);
        Ok((state, if is_for_cpu { "cpu" } else { "auto" }))
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> Result<()> {
        self.detached(py, |simulation| simulation.checkpoint()?.save(path))
    }

    fn move_to(&self, py: Python<'_>, device: &str) -> Result<()> {
        let placed: &mut Placed = &mut *self.inner(py)?;
        detached(py, || Ok::<_, Error>(placed.simulation.move_to(&open(device)?)?))?;
        placed.trial = None;
        Ok(())
    }

    fn write_json(&self, py: Python<'_>, path: PathBuf) -> Result<()> {
        self.detached(py, |simulation| simulation.write_json(path))
    }

    fn steps(&self) -> Result<u64> {
        Ok(self.0.get()?.simulation.steps())
    }

    /// The steps that the description asks for.
    fn planned_steps(&self) -> Result<u64> {
        Ok(self.0.get()?.simulation.description().steps)
    }

    fn device(&self) -> Result<String> {
        Ok(self.0.get()?.simulation.device().to_string())
    }

    fn summary(&self) -> Result<Layout> {
        let found = self.0.get()?.simulation.summary();
        Ok((
            found.synapses,
            found.partitions,
            found.window,
            found.on_chip,
            found.queued,
            found.wide_sums,
            found.bytes,
            found.builds,
        ))
    }

    fn run(&self, steps: u64, progress: &Object) -> Result<()> {
        let placed: &mut Placed = &mut *self.inner(progress.py())?;
        watched(progress, |progress| placed.run(steps, progress))
    }

    fn recording(&self, take: bool) -> Result<SnnRecording> {
        let simulation = &mut self.0.get()?.simulation;
        Ok(SnnRecording(if take { simulation.take_recording() } else { simulation.recording().clone() }))
    }

    fn fired<'py>(&self, py: Python<'py>, name: &str) -> Result<Object<'py>> {
        Ok(array(py, self.0.get()?.simulation.fired(name)?))
    }

    fn send(&self, input: &str, indices: PyReadonlyArrayDyn<u32>) -> Result<()> {
        let (py, indices) = (indices.py(), slice(&indices)?);
        self.detached(py, |simulation| simulation.send(input, indices))
    }

    fn input_size(&self, name: &str) -> Result<u32> {
        self.0.get()?.simulation.description().source_size(name).ok_or_else(|| unknown(name, "input"))
    }

    fn set_input(&self, plain: &Object, pixels: Option<PyReadonlyArrayDyn<f32>>) -> Result<()> {
        let input = input(plain, pixels)?;
        self.detached(plain.py(), |simulation| simulation.set_input(input))
    }

    fn network(&self, py: Python<'_>) -> Result<SnnNetwork> {
        self.detached(py, |simulation| simulation.network()).map(SnnNetwork)
    }

    fn neuron_values<'py>(&self, py: Python<'py>, name: &str, field: &str) -> Result<Object<'py>> {
        Ok(from_column(py, self.detached(py, |simulation| simulation.neuron_values(name, field))?))
    }

    fn synapse_values<'py>(&self, py: Python<'py>, name: &str, field: &str) -> Result<Object<'py>> {
        Ok(from_column(py, self.detached(py, |simulation| simulation.synapse_values(name, field))?))
    }

    fn pairs<'py>(&self, py: Python<'py>, name: &str) -> Result<(Object<'py>, Object<'py>)> {
        Ok(from_pairs(py, self.detached(py, |simulation| simulation.pairs(name))?))
    }

    fn set_neuron_values(&self, name: &str, field: &str, object: &Object) -> Result<()> {
        let values = values(field, object)?;
        self.detached(object.py(), |simulation| simulation.set_neuron_values(name, field, values))
    }

    fn set_synapse_values(&self, name: &str, field: &str, object: &Object) -> Result<()> {
        let values = values(field, object)?;
        self.detached(object.py(), |simulation| simulation.set_synapse_values(name, field, values))
    }

    /// What is `None` stays as it is.
    fn set_drive(
        &self,
        py: Python<'_>,
        index: usize,
        rate: Option<Object>,
        weight: Option<Object>,
    ) -> Result<()> {
        let old = self.0.get()?.simulation.description().drives.get(index).cloned();
        let old = old.ok_or_else(|| Error::value(format_args!("there is no drive {index}")))?;
        let rate = rate.map(|rate| values("rate", &rate)).transpose()?.or(old.rate);
        let weight = weight.map_or(Ok(old.weight), |weight| values("weight", &weight))?;
        self.detached(py, |simulation| simulation.set_drive(index, Drive { rate, weight, ..old }))
    }

    fn check_finite(&self, py: Python<'_>) -> Result<()> {
        self.detached(py, |simulation| simulation.check_finite())
    }

    fn set_learning(&self, py: Python<'_>, on: bool, projection: Option<&str>) -> Result<()> {
        self.detached(py, |simulation| match projection {
            Some(projection) => simulation.set_locked(projection, !on),
            None => simulation.set_learning(on),
        })
    }

    fn mismatch(&self, py: Python<'_>, other: &Self) -> Result<Option<String>> {
        let other = &mut other.inner(py)?.simulation;
        Ok(self.detached(py, move |simulation| simulation.compare(other))?.mismatch)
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
    fn new(py: Python<'_>, state: &[u8]) -> Result<Self> {
        detached(py, || pickle::read(state)).map(Self)
    }

    fn __getnewargs__(&self, py: Python<'_>) -> Result<(Vec<u8>,)> {
        Ok((detached(py, || pickle::write(&self.0))?,))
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

    fn mnist_accuracy(&self, first: u32, labels: &[u8]) -> Result<f64> {
        Ok(mnist::accuracy(&self.0, first as usize, labels)?)
    }
}
