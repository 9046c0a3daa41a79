//! The flags of `quadriga spectrometer run`: psrdada_cpp's, in either spelling, and our own.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use quadriga_spectrometer::input::Options;
use quadriga_spectrometer::output::Encoding;
use quadriga_spectrometer::{Detection, Fill, Levels};

use crate::Result;
use crate::plot::PlotFile;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum OutputType {
    /// A file, whose format follows from its name
    File,
    /// A psrdada ring
    Dada,
    /// Nothing: for timing
    Profile,
}

#[derive(Clone, Copy, ValueEnum)]
enum Polarisations {
    #[value(name = "Single", alias = "1")]
    Single = 1,
    #[value(name = "Dual", alias = "2")]
    Dual = 2,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// A power spectrum for each polarisation
    #[value(name = "Power")]
    Power,
    /// I, Q, U and V
    #[value(name = "Stokes")]
    Stokes,
}

#[derive(Clone, Copy, ValueEnum)]
enum FillName {
    /// The gate's mean in the block before
    Lagged,
    /// The block's mean, over both gates
    Block,
    /// Zero
    Zero,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum BitDepth {
    #[value(name = "8")]
    Eight,
    #[value(name = "32")]
    Float,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum RecordLayout {
    /// Gate 0's count before gate 1's
    V2020,
    /// Gate 1's count before gate 0's
    V2019,
}

#[derive(Clone, Copy, PartialEq, PartialOrd, ValueEnum)]
pub enum LogLevel {
    Debug,
    Info,
    #[value(alias = "warn")]
    Warning,
    Error,
}

#[derive(Args)]
pub struct Flags {
    /// DADA files, read as one stream; `-` is standard input. Without any, a ring is read
    #[arg(value_name = "FILE", conflicts_with = "input_key")]
    pub inputs: Vec<PathBuf>,
    /// The hexadecimal key of the ring to read [default: dada]
    #[arg(short, long, alias = "input_key", value_name = "KEY")]
    pub input_key: Option<String>,
    /// The file to write (.fil is SIGPROC, .npz NumPy, any other DADA), or a ring's key
    #[arg(short, long, aliases = ["output_key", "output"], value_name = "FILE|KEY")]
    pub output_key: Option<PathBuf>,
    /// Where records go
    #[arg(long, alias = "output_type", ignore_case = true, default_value = "file", value_name = "TYPE")]
    pub output_type: OutputType,
    /// Plot both gates, their difference and a waterfall, as .png or .svg
    #[arg(long, value_name = "FILE")]
    pub plot: Option<PlotFile>,
    /// `warning` and `error` silence the status line and the notes on the input
    #[arg(long, alias = "log_level", ignore_case = true, default_value = "info", value_name = "LEVEL")]
    pub log_level: LogLevel,

    /// Samples in a frame: even, and a power of two from 16 to 2^26 for a GPU
    #[arg(short = 'n', long, alias = "fft_length", value_name = "N", help_heading = "Spectra")]
    fft_length: usize,
    /// Frames summed into a record
    #[arg(short = 'a', long, value_name = "A", help_heading = "Spectra")]
    naccumulate: u64,
    /// What to make of each gate
    #[arg(short = 'f', long, alias = "output_format", ignore_case = true, default_value = "Power")]
    #[arg(value_name = "FORMAT", help_heading = "Spectra")]
    output_format: Format,
    /// What stands in for the samples that a gate does not keep
    #[arg(long, ignore_case = true, default_value = "lagged", help_heading = "Spectra")]
    fill: FillName,
    /// The noise diode's temperature: adds the system temperature to the plot and the .npz
    #[arg(long, aliases = ["diode_temperature", "tcal", "t-cal"], value_name = "KELVIN", help_heading = "Spectra")]
    pub diode_temperature: Option<f64>,

    /// Bytes in a block of a gated file: the size of the ring's blocks [default: BLOCK_BYTES; else plain]
    #[arg(long, alias = "block_bytes", value_name = "BYTES", help_heading = "Input layout")]
    block_bytes: Option<usize>,
    /// Bits in a sample: 8, 10 or 12 [default: NBIT]
    #[arg(short = 'b', long, value_name = "BITS", help_heading = "Input layout")]
    nbits: Option<u32>,
    /// Polarisations [default: NPOL; else Single]
    #[arg(short = 'p', long, alias = "input_polarizations", ignore_case = true)]
    #[arg(value_name = "COUNT", help_heading = "Input layout")]
    input_polarizations: Option<Polarisations>,
    /// Bytes in a heap [default: HEAP_SIZE or HEAP_NBYTES; else 4096]
    #[arg(long, alias = "speadheap_size", value_name = "BYTES", help_heading = "Input layout")]
    speadheap_size: Option<usize>,
    /// Side-channel words for each heap [default: 1]
    #[arg(short = 's', long, value_name = "COUNT", help_heading = "Input layout")]
    nsidechannelitems: Option<usize>,
    /// The word that holds the gate [default: 0]
    #[arg(
        short = 'e',
        long,
        alias = "selected_sidechannel",
        value_name = "WORD",
        help_heading = "Input layout"
    )]
    selected_sidechannel: Option<usize>,
    /// The bit that is the gate [default: 0]
    #[arg(short = 'B', long, alias = "selected_bit", value_name = "BIT", help_heading = "Input layout")]
    selected_bit: Option<u32>,

    /// Bits in an output value
    #[arg(
        long,
        alias = "output_bit_depth",
        default_value = "32",
        value_name = "BITS",
        help_heading = "Output layout"
    )]
    output_bit_depth: BitDepth,
    /// For 8-bit output: the standard deviation of the samples
    #[arg(
        long,
        alias = "input_level",
        default_value = "100",
        value_name = "LEVEL",
        help_heading = "Output layout"
    )]
    input_level: f64,
    /// For 8-bit output: the standard deviation wanted of the result
    #[arg(
        long,
        alias = "output_level",
        default_value = "100",
        value_name = "LEVEL",
        help_heading = "Output layout"
    )]
    output_level: f64,
    /// Which version of psrdada_cpp the records follow
    #[arg(long, aliases = ["record_layout", "layout"], ignore_case = true, default_value = "v2020")]
    #[arg(value_name = "VERSION", help_heading = "Output layout")]
    record_layout: RecordLayout,
}

impl Flags {
    pub fn options(&self) -> Options {
        Options {
            fft_length: self.fft_length,
            accumulate: self.naccumulate,
            fill: match self.fill {
                FillName::Lagged => Fill::Lagged,
                FillName::Block => Fill::Block,
                FillName::Zero => Fill::Zero,
            },
            detection: match self.output_format {
                Format::Power => Detection::Power,
                Format::Stokes => Detection::Stokes,
            },
            bits: self.nbits,
            polarisations: self.input_polarizations.map(|count| count as usize),
            block_bytes: self.block_bytes,
            heap_bytes: self.speadheap_size,
            side_channels: self.nsidechannelitems,
            selected_side_channel: self.selected_sidechannel,
            selected_bit: self.selected_bit,
        }
    }

    pub fn encoding(&self) -> Result<Encoding> {
        let levels = (self.output_bit_depth == BitDepth::Eight)
            .then(|| Levels::new(self.input_level, self.output_level));
        Ok(Encoding { levels: levels.transpose()?, v2019: self.record_layout == RecordLayout::V2019 })
    }
}
