//! Whole networks: their weights, inference and training.

use std::collections::HashMap;
use std::path::PathBuf;

use numpy::{PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;
use quadriga_sbs::formats::{read_weights, write_weights};
use quadriga_sbs::{
    Architecture, Classifier, DeviceChoice, Images, Inference, Network, Predictions, Settings, Spikes, Stage,
    Tensor, Trainer,
};

use super::files::dataset;
use super::{Floats, Labels};
use crate::arrays::{Input, Memory, Space, slice};
use crate::convert::{Object, from_plain, shaped, to_plain};
use crate::devices::{Idle, open, open_for};
use crate::error::{Error, Result};
use crate::exclusive::Exclusive;
use crate::work::{detached, watched};

#[pyclass(module = "quadriga._native", frozen)]
pub struct SbsNetwork(Network);

#[pymethods]
impl SbsNetwork {
    #[new]
    fn new(architecture: &Object, weights: HashMap<usize, Floats>) -> Result<Self> {
        let (py, architecture) =
            (architecture.py(), from_plain::<Architecture>("architecture", architecture)?);
        let mut values = HashMap::new();
        for (&number, array) in &weights {
            let Some(Stage::Layer(layer, _)) = architecture.stages.get(number) else {
                return Err(Error::value(format_args!("stage {number} is no layer, and takes no weights")));
            };
            let (shape, wanted) = (array.shape(), layer.weights_shape());
            if shape != wanted {
                let cause = format!("layer {number}: weights has the shape {shape:?}, but needs {wanted:?}");
                return Err(Error::value(cause));
            }
            values.insert(number, slice(array)?.to_vec());
        }
        detached(py, || {
            Network::new(architecture, |number, _| Ok(values.remove(&number).unwrap_or_default()))
        })
        .map(Self)
    }

    #[staticmethod]
    fn random(architecture: &Object, range: [f32; 2], seed: u64) -> Result<Self> {
        let (py, architecture) = (architecture.py(), from_plain("architecture", architecture)?);
        detached(py, || Network::random_in(architecture, range, seed)).map(Self)
    }

    #[staticmethod]
    fn load(architecture: &Object, folder: PathBuf) -> Result<Self> {
        let (py, architecture) = (architecture.py(), from_plain("architecture", architecture)?);
        detached(py, || read_weights(architecture, &folder)).map(Self)
    }

    fn save(&self, py: Python<'_>, folder: PathBuf, epoch: u32) -> Result<()> {
        detached(py, || write_weights(&self.0, &folder, epoch))
    }

    fn weights<'py>(&self, py: Python<'py>) -> Result<Vec<(usize, Object<'py>)>> {
        let stages = self.0.architecture().stages.iter().zip(self.0.weights()).enumerate();
        let layers = stages.filter_map(|(number, (stage, weights))| match stage {
            Stage::Layer(layer, _) => Some((number, layer.weights_shape(), weights)),
            _ => None,
        });
        layers.map(|(number, shape, weights)| Ok((number, shaped(py, weights.clone(), &shape)?))).collect()
    }
}

#[pyfunction]
pub fn sbs_classes(architecture: &Object, image: [usize; 3]) -> Result<usize> {
    Ok(from_plain::<Architecture>("architecture", architecture)?.classes(image)?)
}

/// The accuracy and the confusion matrix of `[images, classes]` scores.
#[pyfunction]
pub fn sbs_score<'py>(scores: Floats<'py>, labels: Labels<'py>) -> Result<(f64, Object<'py>)> {
    let &[_, classes @ (1..)] = scores.shape() else { return Err(Error::value("scores needs two axes")) };
    let (predictions, labels) = (Predictions { classes, scores: slice(&scores)?.to_vec() }, slice(&labels)?);
    Ok((predictions.accuracy(labels)?, shaped(scores.py(), predictions.confusion(labels)?, &[classes; 2])?))
}

#[pyclass(module = "quadriga._native", frozen)]
pub struct SbsClassifier {
    network: Network,
    idle: Idle<Classifier>,
    /// The one that was asked for by name, or `auto`.
    #[pyo3(get)]
    device: String,
}

#[pymethods]
impl SbsClassifier {
    #[new]
    fn new(py: Python<'_>, network: &SbsNetwork, device: &str) -> Result<Self> {
        let (network, idle) = (network.0.clone(), Idle::new());
        if device.parse::<DeviceChoice>()? == DeviceChoice::Auto {
            return Ok(Self { network, idle, device: "auto".into() });
        }
        detached(py, || {
            let device = open(device)?;
            idle.with(&device, || Ok(Classifier::new(&device, &network)?), |_| Ok(()))?;
            Ok::<_, Error>(Self { network, idle, device: device.to_string() })
        })
    }

    /// The scores, and the device that found them.
    fn classify<'py>(
        &self,
        space: &Object<'py>,
        images: &Object<'py>,
        inference: (u64, u32, Option<usize>),
        progress: &Object<'py>,
    ) -> Result<(Object<'py>, String)> {
        let (space, input, (seed, first_image, spikes)) =
            (Space::new(space)?, Input::new(images)?, inference);
        let (memory, tensor, shape) = (input.memory(&space)?, input.tensor(&space)?, input.shape());
        let (ready, inference) = (space.ready(), Inference { seed, first_image, spikes });
        let (Predictions { classes, scores }, device) = watched(progress, |progress| {
            let copy;
            let tensor = match memory {
                Memory::Device(_) => tensor,
                Memory::Host(values) => match Images::in_place(values, shape) {
                    Some(tensor) => tensor,
                    None => {
                        copy = Images::arranged(values.to_vec(), shape)?;
                        copy.tensor()
                    }
                },
            };
            // Images that have no estimate are refused by `classify`.
            let estimate = |shape| self.network.architecture().with_spikes(spikes).core_seconds(shape).ok();
            let device = ready(tensor.shape().try_into().ok().and_then(estimate).unwrap_or(0.0))?;
            let create = || Ok(Classifier::new(&device, &self.network)?);
            let found =
                self.idle.with(&device, create, |idle| Ok(idle.classify(&tensor, inference, progress)?))?;
            Ok::<_, Error>((found, device.to_string()))
        })?;
        Ok((shaped(images.py(), scores, &[shape[0], classes])?, device))
    }
}

/// What `auto` expects of a trainer.
const USUAL_EPOCHS: f64 = 20.0;

#[pyclass(module = "quadriga._native", frozen)]
pub struct SbsTrainer {
    trainer: Exclusive<Trainer>,
    #[pyo3(get)]
    device: String,
}

impl SbsTrainer {
    fn detached<T: Send>(
        &self,
        py: Python<'_>,
        job: impl FnOnce(&mut Trainer) -> quadriga_sbs::Result<T> + Send,
    ) -> Result<T> {
        let trainer: &mut Trainer = &mut *self.trainer.get()?;
        detached(py, || job(trainer))
    }
}

#[pymethods]
impl SbsTrainer {
    #[new]
    fn new(
        network: &SbsNetwork,
        train: (Floats, Labels),
        test: Option<(Floats, Labels)>,
        settings: &Object,
        device: &str,
    ) -> Result<Self> {
        let (py, settings) = (settings.py(), from_plain::<Settings>("settings", settings)?);
        let (train, test) = (dataset(&train)?, test.as_ref().map(dataset).transpose()?);
        detached(py, || {
            let epoch = network.0.architecture().training_core_seconds(train.images.shape(), &settings);
            let device = open_for(device, || USUAL_EPOCHS * epoch.unwrap_or(0.0))?;
            let trainer = Trainer::new(&device, &network.0, &train, test.as_ref(), settings)?;
            Ok::<_, Error>(Self { trainer: Exclusive::new("Trainer", trainer), device: device.to_string() })
        })
    }

    fn epoch(&self, progress: &Object) -> Result<()> {
        let trainer: &mut Trainer = &mut *self.trainer.get()?;
        watched(progress, |progress| trainer.epoch(progress)).map(drop)
    }

    fn batch(
        &self,
        py: Python<'_>,
        start: usize,
        stop: usize,
        spikes: Vec<Option<PyReadonlyArrayDyn<i64>>>,
    ) -> Result<f64> {
        let mut given = Vec::new();
        for stage in &spikes {
            let tensor =
                stage.as_ref().map(|array| slice(array).map(|values| Tensor::host(values, array.shape())));
            given.push(tensor.transpose()?.map(Spikes::I64));
        }
        self.detached(py, |trainer| trainer.batch(start..stop, &given))
    }

    fn augmented<'py>(&self, py: Python<'py>, start: usize, stop: usize) -> Result<Object<'py>> {
        Ok(crate::convert::array(py, self.detached(py, |trainer| trainer.augmented(start..stop))?))
    }

    fn gradient_scales(&self, py: Python<'_>) -> Result<Vec<f32>> {
        self.detached(py, |trainer| trainer.gradient_scales())
    }

    fn history<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        let history = self.trainer.get()?.history().to_vec();
        to_plain(py, &history)
    }

    fn network(&self, py: Python<'_>) -> Result<SbsNetwork> {
        self.detached(py, |trainer| trainer.network()).map(SbsNetwork)
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> Result<()> {
        self.detached(py, |trainer| trainer.save(&path))
    }

    fn resume(&self, py: Python<'_>, path: PathBuf) -> Result<()> {
        self.detached(py, |trainer| trainer.resume(&path))
    }
}
