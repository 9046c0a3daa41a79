//! Spikes from outside: lists, KNP's two text forms, and images in a rate code.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::check::check_indices;
use super::whole;
use crate::error::{ensure, require_host};
use crate::{Error, Result};

/// A source of given spikes. It is silent in steps for which it has none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Input {
    /// Its name as a source.
    pub name: String,
    /// The number of channels.
    #[serde(deserialize_with = "whole::count")]
    pub size: u32,
    /// The step of the first list of `spikes`, and of the first image.
    #[serde(default, skip_serializing_if = "is_zero", deserialize_with = "whole::count")]
    pub start: u64,
    /// The indices that spike in each step. One that is repeated transmits again.
    #[serde(default)]
    pub spikes: Vec<Vec<u32>>,
    /// A file that [`Network::load`](super::Network::load) reads into `spikes`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<TextFile>,
    /// Images to turn into spikes, beside those of `spikes`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub images: Option<Images>,
}

fn is_zero(step: &u64) -> bool {
    *step == 0
}

/// A text file of spikes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TextFile {
    /// Its path, from the network file's folder.
    pub file: PathBuf,
    /// How it is read.
    #[serde(default)]
    pub form: TextForm,
}

/// KNP's two text forms. Commas and white space both part numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TextForm {
    /// A line of indices for each step; an empty line is a silent step.
    #[default]
    Indices,
    /// A value for each channel in each step, whatever the lines; one above this is a spike.
    ValuesAbove(f64),
}

/// Images in a rate code. In each active step a channel gains its pixel over `full_scale`, and at
/// 1 or more it spikes and loses 1. What is left carries over to the next image.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Images {
    /// A `.npy` file that [`Network::load`](super::Network::load) reads into `pixels`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<PathBuf>,
    /// The images, one after another, each with a pixel for each channel.
    #[serde(with = "crate::packed")]
    pub pixels: Vec<f32>,
    /// The pixel that spikes in every active step.
    pub full_scale: f32,
    /// Steps from one image to the next.
    pub steps_per_image: u32,
    /// How many of them, from the first, are active.
    pub active_steps: u32,
}

impl Default for Images {
    fn default() -> Self {
        Self { file: None, pixels: Vec::new(), full_scale: 255.0, steps_per_image: 15, active_steps: 10 }
    }
}

impl Input {
    /// A silent input.
    pub fn new(name: &str, size: u32) -> Self {
        Self { name: name.into(), size, start: 0, spikes: Vec::new(), text: None, images: None }
    }

    /// Replaces `spikes` with those in `text`.
    pub fn parse(&mut self, text: &str, form: TextForm) -> Result<()> {
        let (mut spikes, mut channel) = (Vec::<Vec<u32>>::new(), 0);
        let text = text.replace("\r\n", "\n");
        let lines = text.bytes().filter(|byte| b"\n\r".contains(byte)).count();
        require_host((lines * size_of::<Vec<u32>>() + 4 * text.len()) as f64, "the text")?;
        for (number, line) in (1..).zip(text.split_terminator(['\n', '\r'])) {
            let fault =
                |word, what| Error::invalid(format!("line {number}"), format!("{word:?} is not {what}"));
            let words = line.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty());
            let TextForm::ValuesAbove(threshold) = form else {
                let index = |word| parse_index(word).filter(|&index| index < self.size);
                let index =
                    |word| index(word).ok_or_else(|| fault(word, format!("an index below {}", self.size)));
                spikes.push(words.map(index).collect::<Result<_>>()?);
                continue;
            };
            for word in words {
                let value = word.parse::<f64>().ok().filter(|value| value.is_finite());
                let value = value.ok_or_else(|| fault(word, "a number".into()))?;
                if channel == 0 {
                    spikes.push(Vec::new());
                }
                if let Some(step) = spikes.last_mut().filter(|_| value > threshold) {
                    step.push(channel);
                }
                channel = (channel + 1) % self.size.max(1);
            }
        }
        ensure!(channel == 0, "the last step", "it has {channel} values, not {}", self.size);
        self.spikes = spikes;
        Ok(())
    }

    /// The most times that an index can spike in one step.
    pub(crate) fn repeats(&self) -> u32 {
        let listed = self.spikes.iter().map(|step| most_repeats(step)).max().unwrap_or(0);
        (listed + u32::from(self.images.is_some())).max(1)
    }

    pub(crate) fn place(&self) -> String {
        format!("input {:?}", self.name)
    }

    pub(crate) fn check(&self) -> Result<()> {
        let place = &self.place();
        let unread = self.text.is_some() || self.images.as_ref().is_some_and(|images| images.file.is_some());
        ensure!(!unread, place, "it names a file, which only loading a network file reads");
        if let Some(step) = self.spikes.iter().position(|step| step.iter().any(|&index| index >= self.size)) {
            check_indices(&self.spikes[step], self.size, place, &format!("spikes[{step}]"), &self.name)?;
        }
        let Some(images) = &self.images else { return Ok(()) };
        let (len, full) = (images.pixels.len(), images.full_scale);
        ensure!(
            len.is_multiple_of(self.size as usize),
            place,
            "{len} pixels are not images of {}",
            self.size
        );
        ensure!(full.is_finite() && full > 0.0, place, "full_scale must be above 0");
        let fits = (1..=images.steps_per_image).contains(&images.active_steps);
        ensure!(fits, place, "active_steps must be from 1 to steps_per_image");
        match images.pixels.iter().position(|pixel| !(0.0..=full).contains(pixel)) {
            Some(i) => {
                Err(Error::invalid(place, format!("pixel {i} is {}, not from 0 to {full}", images.pixels[i])))
            }
            None => Ok(()),
        }
    }
}

/// An index, also as NumPy's `savetxt` writes it: `3.000000000000000000e+00`.
fn parse_index(word: &str) -> Option<u32> {
    let as_real = || word.parse().ok().filter(|&real| f64::from(real as u32) == real);
    word.parse().ok().or_else(|| as_real().map(|real: f64| real as u32))
}

/// The most times that one index is in `indices`.
pub(crate) fn most_repeats(indices: &[u32]) -> u32 {
    if indices.is_sorted_by(|a, b| a < b) {
        return u32::from(!indices.is_empty());
    }
    let mut sorted = indices.to_vec();
    sorted.sort_unstable();
    sorted.chunk_by(|a, b| a == b).map(|run| run.len() as u32).max().unwrap_or(0)
}
