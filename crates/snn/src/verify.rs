//! Holding one simulation against another: a GPU's against the CPU's.

use crate::network::Number;
use crate::{Result, Simulation, Values};

/// How two simulations of one network differ. They should not at all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Comparison {
    /// The steps that both recordings cover.
    pub steps: u64,
    /// The spikes in the first.
    pub spikes: u64,
    /// The state fields of neurons and synapses that were compared, each for all its elements.
    pub fields: usize,
    /// The largest difference in any of them.
    pub largest_difference: f64,
    /// The first place that differs, in words.
    pub mismatch: Option<String>,
}

impl Simulation {
    /// Compares every recorded spike, count and sample, and the whole present state, with another's.
    pub fn compare(&self, other: &Self) -> Result<Comparison> {
        let (ours, theirs) = (self.recording(), other.recording());
        let mut found = Comparison { steps: ours.steps.end - ours.steps.start, ..Comparison::default() };
        for (a, b) in ours.spikes.iter().zip(&theirs.spikes) {
            found.spikes += a.total();
            if a != b && found.mismatch.is_none() {
                let step = ours.steps.clone().find(|&step| a.during(step..=step) != b.during(step..=step));
                let when = step.map_or(String::new(), |step| format!(" at step {step}"));
                found.mismatch = Some(format!("the spikes of {:?}{when}", a.name));
            }
        }
        if ours != theirs {
            found.mismatch.get_or_insert("the recordings".into());
        }
        let state = |simulation| {
            Ok::<_, crate::Error>([Self::neuron_state(simulation)?, simulation.plastic_state()?].concat())
        };
        for ((name, ours), (_, theirs)) in state(self)?.into_iter().zip(state(other)?) {
            for ((field, a), (_, b)) in ours.into_iter().zip(theirs) {
                let difference = match (&a, &b) {
                    (Values::Each(a), Values::Each(b)) if a.len() == b.len() => {
                        a.iter().zip(b.iter()).map(|(a, b)| distance(a, b)).fold(0.0, f64::max)
                    }
                    _ if a == b => 0.0,
                    _ => f64::INFINITY,
                };
                found.fields += 1;
                found.largest_difference = found.largest_difference.max(difference);
                if difference > 0.0 {
                    found.mismatch.get_or_insert_with(|| format!("{field} of {name:?}"));
                }
            }
        }
        Ok(found)
    }
}

fn distance(a: Number, b: Number) -> f64 {
    match (a, b) {
        (Number::Int(a), Number::Int(b)) => a.abs_diff(b) as f64,
        _ => match (a.to_f64(), b.to_f64()) {
            (a, b) if a == b || (a.is_nan() && b.is_nan()) => 0.0,
            (a, b) if a.is_nan() || b.is_nan() => f64::INFINITY,
            (a, b) => (a - b).abs(),
        },
    }
}
