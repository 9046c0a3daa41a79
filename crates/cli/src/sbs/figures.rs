//! The plots of training and inference.

use quadriga_common::Progress;
use quadriga_sbs::{Classifier, Epoch, Images, Inference, Predictions};

use crate::Result;
use crate::plot::{Axis, Colours, Image, Panel};

/// The most classes whose confusion matrix is shown.
pub const MOST_CLASSES: usize = 1000;

fn percent(label: &str) -> Axis {
    Axis::new(format!("{label} (%)"))
}

/// Loss and accuracy by epoch.
pub fn training(history: &[Epoch]) -> [Panel; 2] {
    let points = |value: fn(&Epoch) -> Option<f64>| -> Vec<_> {
        history.iter().filter_map(|epoch| Some((f64::from(epoch.number), value(epoch)?))).collect()
    };
    let curve =
        |panel: Panel, name, points: Vec<_>| if points.is_empty() { panel } else { panel.line(name, points) };
    let panel = |title, y| Panel::new(title, Axis::new("epoch").whole(), y);
    let loss = curve(panel("Loss", Axis::new("mean loss of an image")), "", points(|epoch| Some(epoch.loss)));
    let accuracy = panel("Accuracy", percent("right"));
    let accuracy = curve(accuracy, "training", points(|epoch| Some(100.0 * epoch.train_accuracy)));
    [loss, curve(accuracy, "test", points(|epoch| Some(100.0 * epoch.test_accuracy?)))]
}

pub fn confusion(predictions: &Predictions, labels: &[u32]) -> Result<Panel> {
    let (columns, end) = (predictions.classes, predictions.classes as f64 - 0.5);
    // An image's first row is at the bottom.
    let counts = predictions.confusion(labels)?;
    let values = counts.chunks(columns).rev().flatten().map(|&count| count as f64).collect();
    let (x, y) = (Axis::new("predicted class").range(-0.5, end), Axis::new("true class").range(end, -0.5));
    let image = Image { columns, values, colours: Colours::Scale(Axis::new("images")) };
    Ok(Panel::new("Confusion matrix", x.whole(), y.whole()).image(image))
}

/// How many images each class got.
pub fn classes(predictions: &Predictions) -> Panel {
    let mut counts = vec![0.0; predictions.classes];
    predictions.labels().into_iter().for_each(|label| counts[label as usize] += 1.0);
    let bars = counts.into_iter().enumerate().map(|(class, count)| (class as f64, count));
    Panel::new("Predictions", Axis::new("class").whole(), Axis::new("images")).bars("", 0.8, bars)
}

/// Half of `spikes`, a quarter and so on, from the fewest up.
pub fn fewer(spikes: usize) -> impl Iterator<Item = usize> {
    (1..=6).rev().map(move |halvings| spikes >> halvings).filter(|&spikes| spikes > 0)
}

/// The accuracy with each of [`fewer`] spikes in every layer.
pub fn accuracy_with_fewer(
    classifier: &mut Classifier,
    (images, labels): (&Images, &[u32]),
    inference: Inference,
    spikes: usize,
    progress: Progress,
) -> Result<Vec<(usize, f64)>> {
    let mut accuracy = |spikes| {
        let inference = Inference { spikes: Some(spikes), ..inference };
        Ok((spikes, classifier.classify(&images.tensor(), inference, progress)?.accuracy(labels)?))
    };
    fewer(spikes).map(&mut accuracy).collect()
}

pub fn accuracy_by_spikes(curve: &[(usize, f64)]) -> Panel {
    let points = curve.iter().map(|&(spikes, accuracy)| (spikes as f64, 100.0 * accuracy));
    Panel::new(
        "Accuracy against spikes",
        Axis::new("spikes per population").log(),
        percent("right").range(0.0, 102.0),
    )
    .line("", points)
}
