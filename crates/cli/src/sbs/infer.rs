//! `quadriga sbs infer`.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Args;
use quadriga_common::npy::{self, NpzWriter};
use quadriga_common::{OutputFile, check_not_an_input, write_file};
use quadriga_sbs::formats::{Split, find_split, find_weights, read_dataset, read_images, read_weights};
use quadriga_sbs::{Architecture, Classifier, Dataset, Images, Inference, MOST_SLOTS, Predictions};
use serde_json::json;

use super::figures;
use super::setup::{Choice, note_weights};
use crate::plot::{Figure, PlotFile};
use crate::{Failure, Result, Session};

#[derive(Args)]
pub struct Command {
    /// The folder with Weight_L0_S*.npy and the rest; of several epochs, the latest is read
    #[arg(long, value_name = "DIR")]
    weights: PathBuf,
    /// IDX or .npy, gzipped or not [default: the test set of the configuration's data_path]
    #[arg(long, value_name = "FILE")]
    images: Option<PathBuf>,
    /// Their true classes, for the accuracy
    #[arg(long, value_name = "FILE", requires = "images")]
    labels: Option<PathBuf>,
    #[command(flatten)]
    network: Choice,
    /// Spikes for every layer, instead of the network's own numbers
    #[arg(long, value_name = "T", value_parser = clap::value_parser!(u64).range(1..=MOST_SLOTS as u64))]
    spikes: Option<u64>,
    /// Classify only the first N images
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// Fixes the spikes
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Write the predictions: .csv or .npz for classes and scores, .npy for classes
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Draw the confusion matrix and the accuracy against the number of spikes (.svg or .png)
    #[arg(long, value_name = "FILE")]
    plot: Option<PlotFile>,
}

type Writer = fn(&Path, &Predictions) -> Result<()>;

fn writer(path: &Path) -> Result<Writer> {
    let writer: Writer =
        match path.extension().map(|ending| ending.to_string_lossy().to_lowercase()).as_deref() {
            Some("csv") => write_csv,
            Some("npz") => write_npz,
            Some("npy") => |path, predictions| {
                let labels = predictions.labels();
                Ok(npy::write(path, &[labels.len()], &labels)?)
            },
            _ => {
                return Err(Failure::bad_input(format!(
                    "{}: the name must end in .csv, .npz or .npy",
                    path.display()
                )));
            }
        };
    OutputFile::check(path)?;
    Ok(writer)
}

fn write_npz(path: &Path, predictions: &Predictions) -> Result<()> {
    let (mut file, labels) = (NpzWriter::create(path)?, predictions.labels());
    file.add("predictions", &[labels.len()], &labels)?;
    file.add("scores", &[labels.len(), predictions.classes], &predictions.scores)?;
    Ok(file.finish()?)
}

fn write_csv(path: &Path, predictions: &Predictions) -> Result<()> {
    Ok(write_file(path, |file| {
        write!(file, "image,prediction")?;
        (0..predictions.classes).try_for_each(|class| write!(file, ",score_{class}"))?;
        let rows = predictions.labels().into_iter().zip(predictions.scores.chunks(predictions.classes));
        for (image, (label, scores)) in rows.enumerate() {
            write!(file, "\n{image},{label}")?;
            scores.iter().try_for_each(|score| write!(file, ",{score:e}"))?;
        }
        writeln!(file)
    })?)
}

impl Command {
    fn read_data(
        &self,
        architecture: &Architecture,
        data_path: Option<&Path>,
    ) -> Result<(Images, Option<Vec<u32>>)> {
        let (path, label_file) = match (&self.images, data_path) {
            (Some(images), _) => (images.clone(), self.labels.clone()),
            (None, Some(folder)) => {
                find_split(folder, Split::Test).map(|[images, labels]| (images, Some(labels)))?
            }
            (None, None) => return Err(Failure::bad_input("give --images, or a --config with a data_path")),
        };
        let (mut images, mut labels) = if let Some(labels) = &label_file {
            let Dataset { images, labels } =
                read_dataset(&path, labels, |shape| architecture.classes(shape))?;
            (images, Some(labels))
        } else {
            (read_images(&path)?, None)
        };
        architecture.classes(images.image_shape()).map_err(|error| error.in_file(&path))?;
        if let Some(out) = &self.out {
            let weights = find_weights(architecture, &self.weights)?.into_iter().flatten();
            check_not_an_input(out, weights.chain([path]).chain(label_file))?;
        }
        images.truncate(self.limit.map_or(usize::MAX, NonZeroUsize::get));
        labels.iter_mut().for_each(|labels| labels.truncate(images.count()));
        Ok((images, labels))
    }
}

pub fn run(command: Command, session: &Session) -> Result<()> {
    let out = command.out.as_deref().map(|path| writer(path).map(|write| (path, write))).transpose()?;
    let config = command.network.read()?;
    let (images, labels) = command.read_data(&config.architecture, config.data_path.as_deref())?;
    note_weights(&config.architecture, &command.weights, session)?;
    let network = read_weights(config.architecture, &command.weights)?;
    let (architecture, count) = (network.architecture(), images.count());
    let inference =
        Inference { seed: command.seed, first_image: 0, spikes: command.spikes.map(|t| t as usize) };
    let spikes = inference.spikes.unwrap_or(architecture.most_spikes());
    let draws_curve = command.plot.is_some() && labels.is_some() && architecture.most_spikes() > 0;
    let passes = figures::fewer(spikes).filter(|_| draws_curve).map(Some).chain([inference.spikes]);
    let work = passes.map(|spikes| architecture.with_spikes(spikes).core_seconds(images.shape()));
    let device = session.device_for(work.sum::<quadriga_sbs::Result<f64>>()?)?;

    let start = Instant::now();
    let mut classifier = Classifier::new(&device, &network)?;
    let predictions =
        session.with_progress(|progress| classifier.classify(&images.tensor(), inference, progress))?;
    let seconds = start.elapsed().as_secs_f64();
    if let Some((path, write)) = out {
        write(path, &predictions)?;
    }
    let mut json =
        json!({ "device": device.to_string(), "images": count, "spikes": spikes, "seconds": seconds });
    json["accuracy"] = json!(null);
    let mut summary = format!("classified {count} images in {seconds:.2} s");
    let mut panels = vec![figures::classes(&predictions)];
    if let Some(labels) = &labels {
        let accuracy = predictions.accuracy(labels)?;
        json["accuracy"] = json!(accuracy);
        summary += &format!("; accuracy {:.2}%", 100.0 * accuracy);
        if predictions.classes <= figures::MOST_CLASSES {
            json["confusion"] = predictions.confusion(labels)?.chunks(predictions.classes).collect();
            panels = vec![figures::confusion(&predictions, labels)?];
        }
        if draws_curve {
            let mut curve = session.with_progress(|progress| {
                figures::accuracy_with_fewer(&mut classifier, (&images, labels), inference, spikes, progress)
            })?;
            curve.push((spikes, accuracy));
            json["accuracy_by_spikes"] = curve
                .iter()
                .map(|(spikes, accuracy)| json!({ "spikes": spikes, "accuracy": accuracy }))
                .collect();
            panels.push(figures::accuracy_by_spikes(&curve));
        }
    } else if out.is_none() {
        let classes: Vec<String> = predictions.labels().iter().map(u32::to_string).collect();
        summary += &format!(":\n{}", classes.join(" "));
    }
    if let Some(plot) = &command.plot {
        Figure::default().row(420, panels).save(plot)?;
    }
    json["predictions"] = predictions.labels().into();
    session.report(json, summary)
}
