//! Everything that training goes on from, in one `.npz` file.

use std::path::Path;

use quadriga_common::npy::{Npz, NpzWriter};
use serde::{Deserialize, Serialize};

use super::{Course, Settings, Trainer};
use crate::error::{Error, Result, in_range};
use crate::network::{Architecture, Stage};
use crate::tensor::Tensor;

const VERSION: u32 = 1;

/// The array `run`, as JSON.
#[derive(Serialize, Deserialize)]
struct Run {
    architecture: Architecture,
    settings: Settings,
    fingerprint: u32,
    course: Course,
    pending: usize,
}

impl Run {
    fn read(file: &mut Npz) -> Result<Self> {
        let version = file.values::<u32>("version")?.1;
        if version != [VERSION] {
            return Err(Error::setting(
                "version",
                format!("it is {version:?}, and this program reads {VERSION}"),
            ));
        }
        let run: Self =
            serde_json::from_slice(&file.values("run")?.1).map_err(|error| Error::setting("run", error))?;
        run.settings.check()?;
        in_range("run.pending", run.pending, 0..=u32::MAX as usize)?;
        in_range("run.course.batches", run.course.batches, 0..=1 << 53)?;
        in_range("run.course.updates", run.course.updates, 0..=1 << 53)?;
        in_range("run.course.rate", run.course.rate.value, 0.0..=run.settings.learning_rate)?;
        Ok(run)
    }
}

impl Trainer {
    /// The settings that a checkpoint was made with.
    pub fn settings_of(checkpoint: &Path) -> Result<Settings> {
        Run::read(&mut Npz::open(checkpoint)?)
            .map(|run| run.settings)
            .map_err(|error| error.in_file(checkpoint))
    }

    /// The number and the shape of the weights of each stage that has any.
    fn layers(&self) -> Vec<(usize, [usize; 2])> {
        let shape = |(number, stage): (usize, &Stage)| match stage {
            Stage::Layer(layer, _) => Some((number, layer.weights_shape())),
            _ => None,
        };
        self.pass.architecture.stages.iter().enumerate().filter_map(shape).collect()
    }

    /// Writes a checkpoint, whole or not at all.
    pub fn save(&self, path: &Path) -> Result<()> {
        self.check_whole()?;
        let run = Run {
            architecture: self.pass.architecture.clone(),
            settings: self.settings,
            fingerprint: self.fingerprint,
            course: self.course.clone(),
            pending: self.pending,
        };
        let run = serde_json::to_vec(&run).expect("plain data");
        let (backend, mut file) = (&self.pass.engine.backend, NpzWriter::create(path)?);
        file.add("version", &[], &[VERSION])?;
        file.add("run", &[run.len()], &run)?;
        for (number, shape @ [inputs, neurons]) in self.layers() {
            let (learner, len) = (&self.learners[number], inputs * neurons);
            file.add(&format!("weights_{number}"), &shape, &self.pass.weights[number].read(backend, len)?)?;
            file.add(&format!("gradient_{number}"), &shape, &learner.gradient.read(backend, len)?)?;
            let moments = learner.moments.read(backend, len)?;
            file.add(&format!("moments_{number}"), &[inputs, neurons, 2], moments.as_flattened())?;
            file.add(&format!("scale_{number}"), &[], &learner.scale.read(backend, 1)?)?;
        }
        Ok(file.finish()?)
    }

    /// Goes back, or on, to a checkpoint of the same architecture, settings and training set. On
    /// the same device the run then equals one that never stopped.
    pub fn resume(&mut self, path: &Path) -> Result<()> {
        self.restore(&mut Npz::open(path)?).map_err(|error| error.in_file(path))
    }

    fn restore(&mut self, file: &mut Npz) -> Result<()> {
        let run = Run::read(file)?;
        let [theirs, ours] = [run.settings, self.settings].map(|settings| serde_json::json!(settings));
        let mut fields = theirs.as_object().into_iter().flatten();
        let setting = fields
            .find(|&(name, value)| *value != ours[name])
            .map(|(name, value)| format!("{name} = {value}"));
        let differences = [
            (run.architecture != self.pass.architecture, "another network"),
            (setting.is_some(), setting.as_deref().unwrap_or_default()),
            (run.fingerprint != self.fingerprint, "another training set"),
        ];
        if let Some((_, difference)) = differences.iter().find(|(differs, _)| *differs) {
            return Err(Error::setting("run", format!("it was made with {difference}")));
        }

        self.is_torn = true;
        for (number, shape @ [inputs, neurons]) in self.layers() {
            let mut read = |name: &'static str, expected: &[usize]| -> Result<Vec<f32>> {
                let (shape, values) = file.values::<f32>(&format!("{name}_{number}"))?;
                Tensor::host(&values, &shape)
                    .require(name, expected)
                    .map_err(|error| error.in_layer(number))?;
                match values.iter().position(|value| !value.is_finite() || name == "weights" && *value < 0.0)
                {
                    Some(bad) => Err(Error::element(name, &shape, bad, "is out of range").in_layer(number)),
                    None => Ok(values),
                }
            };
            let (backend, learner) = (&self.pass.engine.backend, &mut self.learners[number]);
            self.pass.weights[number].write(backend, &read("weights", &shape)?)?;
            learner.gradient.write(backend, &read("gradient", &shape)?)?;
            learner.moments.write(backend, read("moments", &[inputs, neurons, 2])?.as_chunks().0)?;
            learner.scale.write(backend, &read("scale", &[])?)?;
        }
        (self.course, self.pending, self.is_torn) = (run.course, run.pending, false);
        Ok(())
    }
}
