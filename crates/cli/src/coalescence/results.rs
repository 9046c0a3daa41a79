//! What can be made of each individual's species: arrays, patterns and a plot.

use std::path::{Path, PathBuf};

use clap::Args;
use quadriga_coalescence::{Community, Fragment, Frame, Slot};
use quadriga_common::OutputFile;
use quadriga_common::npy::NpzWriter;
use serde_json::{Value, json};

use crate::plot::PlotFile;
use crate::{Failure, Result};

#[derive(Args)]
pub struct Results {
    /// Write each individual's slot, and its species in each run, as NumPy arrays
    #[arg(long, short, value_name = "FILE.npz")]
    output: Option<PathBuf>,
    /// Add each run's abundances, octaves, species-area curve and distance decay to the JSON
    #[arg(long)]
    patterns: bool,
    /// A rectangle of cells, counted from the corner of the map or the sample, for alpha, beta and gamma; repeat it
    #[arg(long = "fragment", value_name = "X,Y,WIDTH,HEIGHT", value_parser = fragment)]
    fragments: Vec<Fragment>,
    /// Draw the first run's species map, abundance distribution and species-area curve, as .png or .svg
    #[arg(long, value_name = "FILE")]
    plot: Option<PlotFile>,
}

/// Who was sampled.
pub struct Individuals {
    pub frame: Frame,
    pub references: Vec<u64>,
    pub slots: Vec<Slot>,
}

fn fragment(text: &str) -> std::result::Result<Fragment, String> {
    match text
        .split(',')
        .map(|number| number.trim().parse())
        .collect::<std::result::Result<Vec<_>, _>>()
        .as_deref()
    {
        Ok(&[x, y, width, height]) => Ok(Fragment { x, y, width, height }),
        _ => Err("expected four whole numbers, X,Y,WIDTH,HEIGHT".to_owned()),
    }
}

impl Results {
    /// How many runs, from the first, need their species.
    pub fn labelled_runs(&self) -> u64 {
        if self.output.is_some() || self.is_analysed() { u64::MAX } else { self.plot.is_some().into() }
    }

    /// The files that it writes.
    pub fn paths(&self) -> Vec<&Path> {
        self.output.as_deref().into_iter().chain(self.plot.as_ref().map(PlotFile::path)).collect()
    }

    fn is_analysed(&self) -> bool {
        self.patterns || !self.fragments.is_empty()
    }

    /// Fails now for what would fail after the run.
    pub fn check(&self, frame: Option<Frame>) -> Result<()> {
        if let Some(path) = &self.output {
            if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npz")) {
                return Err(Failure::bad_input(format!(
                    "{}: the name of --output must end in .npz",
                    path.display()
                )));
            }
            OutputFile::check(path)?;
        }
        Ok(self
            .fragments
            .iter()
            .try_for_each(|fragment| frame.map_or(Ok(()), |frame| frame.check_holds(fragment)))?)
    }

    /// Writes the files, and adds the patterns to the report.
    pub fn write(
        &self,
        individuals: &Individuals,
        runs: &[&[u32]],
        json: &mut Value,
        summary: &mut String,
    ) -> Result<()> {
        if let Some(path) = &self.output {
            write_arrays(path, individuals, runs)?;
        }
        let mut patterns = vec![];
        for (run, species) in
            runs.iter().enumerate().take(if self.is_analysed() { runs.len() } else { self.plot.iter().len() })
        {
            let community = Community::new(individuals.frame, individuals.slots.iter().copied(), species)?;
            if let (Some(plot), 0) = (&self.plot, run) {
                super::figure::community(&community).save(plot)?;
            }
            let mut found = json!({});
            if self.patterns {
                let (area, decay) = (community.species_area(), community.distance_decay());
                found = json!({ "abundances": community.abundances(), "octaves": community.octaves(), "species_area": area, "distance_decay": decay });
                *summary += &format!("\nspecies by octave of abundance: {:?}", community.octaves());
            }
            if !self.fragments.is_empty() {
                let diversity = community.diversity(&self.fragments)?;
                *summary += &format!(
                    "\nalpha {:.2}, beta {:.3}, gamma {}",
                    diversity.alpha, diversity.beta, diversity.gamma
                );
                found["fragments"] = json!(diversity);
            }
            patterns.push(found);
        }
        if self.is_analysed() {
            json["patterns"] = patterns.into();
        }
        Ok(())
    }
}

fn write_arrays(
    path: &Path,
    Individuals { frame, references, slots }: &Individuals,
    runs: &[&[u32]],
) -> Result<()> {
    let (mut file, shape) = (NpzWriter::create(path)?, [slots.len()]);
    file.add("species", &[runs.len(), slots.len()], &runs.concat())?;
    file.add("reference", &shape, references)?;
    for (axis, name) in ["x", "y", "i"].into_iter().enumerate() {
        file.add(name, &shape, &slots.iter().map(|slot| [slot.x, slot.y, slot.i][axis]).collect::<Vec<_>>())?;
    }
    if let Some(transform) = frame.transform {
        // Cells left of a raster, or above it, count down from 2^32.
        let centre =
            |slot: &Slot| transform.at(f64::from(slot.x as i32) + 0.5, f64::from(slot.y as i32) + 0.5);
        for (axis, name) in ["map_x", "map_y"].into_iter().enumerate() {
            file.add(name, &shape, &slots.iter().map(|slot| centre(slot)[axis]).collect::<Vec<_>>())?;
        }
    }
    Ok(file.finish()?)
}
