//! DADA recordings, through to each output format.
#![no_main]

use quadriga_common::Progress;
use quadriga_fuzz::{accepted, choose, file, scratch, target};
use quadriga_snn::Device;
use quadriga_spectrometer::input::{Options, Recording};
use quadriga_spectrometer::output::{self, Description, Encoding};
use quadriga_spectrometer::{Spectrometer, run_recording};

const OUTPUTS: [&str; 3] = ["out.dada", "out.fil", "out.npz"];

fn seeds() -> Vec<Vec<u8>> {
    let common = "HDR_SIZE 384\nSOURCE a # b\nTELESCOPE Effelsberg\nRA 12:00:01.5\nDEC -01:02:03\nFREQ 800.0\n\
                  BW -1600\nNCHAN 1\nOBS_OFFSET 0\nUTC_START 2020-02-08-12:26:28\n";
    let kinds = [
        "NBIT 8\nNPOL 1\nHEAP_SIZE 32\nBLOCK_BYTES 80\nTSAMP 0.0003125\nMJD_START 58887.5\n",
        "NBIT 12\nNPOL 2\nHEAP_SIZE 24\nBLOCK_BYTES 64\nSYNC_TIME 1581164788\nSAMPLE_CLOCK 3.2e9\nSAMPLE_CLOCK_START 0\n",
        "NBIT 8\nNPOL 2\nNDIM 2\nTSAMP 1\n",
    ];
    let recording = |output: u8, kind: &str| {
        let mut bytes = [&[output], common.as_bytes(), kind.as_bytes()].concat();
        bytes.resize(1 + 384, 0);
        bytes.extend((0..320u16).map(|at| (at % 3) as u8));
        bytes
    };
    (0..OUTPUTS.len() as u8).flat_map(|output| kinds.map(|kind| recording(output, kind))).collect()
}

fn attempt(bytes: &[u8]) -> Option<()> {
    let (name, bytes) = choose(&OUTPUTS, bytes)?;
    let mut recording = accepted(|| Recording::open(&[file("in.dada", bytes)]))?;
    let config =
        accepted(|| recording.start(&Options { fft_length: 16, accumulate: 2, ..Options::default() }))?;
    let header = recording.header().clone();
    let description =
        Description { header: &header, config: &config, encoding: Encoding::default(), diode_kelvin: None };
    accepted(|| {
        let mut spectrometer = Spectrometer::new(config, &Device::Cpu)?;
        let mut output = output::create(&scratch(name), description)?;
        let ending = run_recording(&mut recording, &mut spectrometer, &mut [&mut *output], Progress::NONE);
        output.finish().and(ending.map(drop))
    })
}

target!(seeds, attempt);
