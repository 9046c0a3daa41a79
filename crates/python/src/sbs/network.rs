//! Whole networks: their weights, inference and training.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;

use numpy::{PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;
use quadriga_sbs::formats::{read_weights, write_weights};
use quadriga_sbs::{
    Architecture, Classifier, Images, Inference, Network, Predictions, Spikes, Stage, Tensor, Trainer,
};

use super::files::dataset;
use super::{Floats, Labels};
use crate::arrays::{Input, Memory, Space, slice};
use crate::convert::{Object, from_plain, shaped, to_plain};
use crate::devices::open;
use crate::error::{Error, Result};
use crate::work::{detached, exclusive, watched};

#[pyclass(module = "quadriga._native", frozen)]
pub struct SbsNetwork(Network);

#[pymethods]
impl SbsNetwork {
    #[new]
    fn new(architecture: &Object, weights: HashMap<usize, Floats>) -> Result<Self> {
        let architecture: Architecture = from_plain("architecture", architecture)?;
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
        Ok(Self(Network::new(architecture, |number, _| Ok(values.remove(&number).unwrap_or_default()))?))
    }

    #[staticmethod]
    fn random(architecture: &Object, range: [f32; 2], seed: u64) -> Result<Self> {
        Ok(Self(Network::random_in(from_plain("architecture", architecture)?, range, seed)?))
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

#[pyclass(module = "quadriga._native")]
pub struct SbsClassifier {
    classifier: Mutex<Classifier>,
    #[pyo3(get)]
    device: String,
}

#[pymethods]
impl SbsClassifier {
    #[new]
    fn new(py: Python<'_>, network: &SbsNetwork, device: &str) -> Result<Self> {
        detached(py, || {
            let device = open(device)?;
            let classifier = Classifier::new(&device, &network.0)?.into();
            Ok::<_, Error>(Self { classifier, device: device.to_string() })
        })
    }

    fn classify<'py>(
        &mut self,
        space: &Object<'py>,
        images: &Object<'py>,
        inference: (u64, u32, Option<usize>),
        progress: &Object<'py>,
    ) -> Result<Object<'py>> {
        let (space, input, (seed, first_image, spikes)) =
            (Space::new(space)?, Input::new(images)?, inference);
        let (memory, tensor, shape) = (input.memory(&space)?, input.tensor(&space)?, input.shape());
        let (ready, classifier) = (space.ready(), exclusive(&mut self.classifier));
        let Predictions { classes, scores } = watched(progress, |progress| {
            let copy;
            let tensor = match memory {
                Memory::Device(_) => ready().map(|_| tensor)?,
                Memory::Host(values) => match Images::in_place(values, shape) {
                    Some(tensor) => tensor,
                    None => {
                        copy = Images::arranged(values.to_vec(), shape)?;
                        copy.tensor()
                    }
                },
            };
            Ok::<_, Error>(classifier.classify(&tensor, Inference { seed, first_image, spikes }, progress)?)
        })?;
        shaped(images.py(), scores, &[shape[0], classes])
    }
}

#[pyclass(module = "quadriga._native")]
pub struct SbsTrainer {
    trainer: Mutex<Trainer>,
    #[pyo3(get)]
    device: String,
}

impl SbsTrainer {
    fn inner(&mut self) -> &mut Trainer {
        exclusive(&mut self.trainer)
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
        let (py, settings) = (settings.py(), from_plain("settings", settings)?);
        let (train, test) = (dataset(&train)?, test.as_ref().map(dataset).transpose()?);
        detached(py, || {
            let device = open(device)?;
            let trainer = Trainer::new(&device, &network.0, &train, test.as_ref(), settings)?.into();
            Ok::<_, Error>(Self { trainer, device: device.to_string() })
        })
    }

    fn epoch(&mut self, progress: &Object) -> Result<()> {
        watched(progress, |progress| self.inner().epoch(progress)).map(drop)
    }

    fn batch(
        &mut self,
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
        detached(py, || self.inner().batch(start..stop, &given))
    }

    fn augmented<'py>(&mut self, py: Python<'py>, start: usize, stop: usize) -> Result<Object<'py>> {
        Ok(crate::convert::array(py, detached(py, || self.inner().augmented(start..stop))?))
    }

    fn gradient_scales(&mut self, py: Python<'_>) -> Result<Vec<f32>> {
        detached(py, || self.inner().gradient_scales())
    }

    fn history<'py>(&mut self, py: Python<'py>) -> Result<Object<'py>> {
        to_plain(py, &self.inner().history())
    }

    fn network(&mut self, py: Python<'_>) -> Result<SbsNetwork> {
        detached(py, || self.inner().network()).map(SbsNetwork)
    }

    fn save(&mut self, py: Python<'_>, path: PathBuf) -> Result<()> {
        detached(py, || self.inner().save(&path))
    }

    fn resume(&mut self, py: Python<'_>, path: PathBuf) -> Result<()> {
        detached(py, || self.inner().resume(&path))
    }
}
