//! Where records go: DADA, SIGPROC filterbank and NumPy files, a ring, and a summary for plots.

mod dada;
mod npz;
mod ring;
mod sigproc;
mod streamed;
mod summary;

use std::path::{Path, PathBuf};

pub use dada::Encoding;
use quadriga_common::{OutputFile, check_not_an_input};
pub use ring::to_ring;
pub use summary::{Summary, Waterfall, system_temperature};

use crate::config::Config;
use crate::error::{Result, require};
use crate::input::Header;
use crate::record::Record;

/// Something that takes a stream's records.
pub trait Output: Send {
    /// Takes the next record.
    fn write(&mut self, record: &Record<'_>) -> Result<()>;

    /// How many of the values so far did not fit 8 bits.
    fn clamped_values(&self) -> u64 {
        0
    }

    /// Passes on what it holds back, so that it outlives the process.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// Ends the stream well, and names the files made: none without a record. Files that are dropped
    /// without this keep their records as `NAME.partial`.
    fn finish(self: Box<Self>) -> Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }
}

/// What an output needs to know of its stream.
#[derive(Clone, Copy, Debug)]
pub struct Description<'a> {
    /// The input's header.
    pub header: &'a Header,
    /// The spectrometer's settings.
    pub config: &'a Config,
    /// How records are stored.
    pub encoding: Encoding,
    /// The noise diode's temperature in kelvin, for the system temperature.
    pub diode_kelvin: Option<f64>,
}

impl Description<'_> {
    /// Checks that the encoding and the diode suit the settings.
    pub fn check(&self) -> Result<()> {
        let Self { config, encoding, .. } = self;
        require!(
            encoding.levels.is_none() || !config.is_stokes(),
            "8-bit output is for power spectra, not Stokes"
        );
        require!(
            !encoding.v2019 || config.polarisations == 1,
            "the v2019 record layout holds one polarisation, not two"
        );
        if let Some(kelvin) = self.diode_kelvin {
            require!(
                kelvin.is_finite() && kelvin > 0.0,
                "the diode's temperature must be a positive number, not {kelvin}"
            );
            require!(
                config.is_gated(),
                "a system temperature needs gated data, and these are plain: give --block-bytes"
            );
        }
        Ok(())
    }
}

fn has_extension(path: &Path, format: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(format))
}

/// Checks that [`create`] could write `path`, and would neither replace nor move one of `inputs`.
pub fn check_path(path: &Path, inputs: &[impl AsRef<Path>]) -> Result<()> {
    require!(
        !has_extension(path, "png") && !has_extension(path, "svg"),
        "{} names a picture, which --plot makes; records go to .dada, .fil or .npz",
        path.display()
    );
    let gates = has_extension(path, "fil").then(|| sigproc::of_gates(path));
    for path in gates.iter().flatten().map(PathBuf::as_path).chain([path]) {
        check_not_an_input(path, inputs)?;
        check_not_an_input(&path.with_added_extension("partial"), inputs)?;
    }
    Ok(OutputFile::check(path)?)
}

/// Starts the file at `path`: SIGPROC for `.fil`, NumPy for `.npz`, and otherwise DADA. If the header
/// lacks what the format needs, nothing is made.
pub fn create(path: &Path, description: Description<'_>) -> Result<Box<dyn Output>> {
    description.check()?;
    let is = |format| has_extension(path, format);
    require!(
        !description.encoding.v2019 || !(is("fil") || is("npz")),
        "the v2019 record layout is for DADA output, not for {}",
        path.display()
    );
    Ok(if is("fil") {
        Box::new(sigproc::Filterbanks::create(path, description)?)
    } else if is("npz") {
        Box::new(npz::Archive::create(path, description)?)
    } else {
        Box::new(dada::DadaFile::create(path, description)?)
    })
}
