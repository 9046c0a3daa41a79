//! Headers as recorders write them and people edit them.

use std::path::Path;

use proptest::prelude::*;
use quadriga_spectrometer::input::{Band, Clock, Header, Options};
use quadriga_spectrometer::{Config, Layout};

fn padded(text: &str, size: usize) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize(size, 0);
    bytes
}

fn read(bytes: &[u8]) -> Result<Header, String> {
    Header::read(Path::new("in.dada"), &mut &*bytes)
        .map(|(header, _)| header)
        .map_err(|error| error.to_string())
}

fn resolve(text: &str, options: Options) -> Result<Config, String> {
    Options { fft_length: 16, accumulate: 1, ..options }
        .resolve(&read(&padded(text, 4096))?)
        .map_err(|error| error.to_string())
}

#[test]
fn oddities_read_as_a_clean_header() {
    let text =
        "\u{feff}NBIT\t 8.0# bits\r\n\r\n  NPOL 2 \rNPOL 1\nnpol 3\n#NDIM 2\nNCHAN unset\nSOURCE a b  # c";
    let config = resolve(text, Options::default()).unwrap();
    assert_eq!((config.bits, config.polarisations, config.layout), (8, 2, Layout::Real));
    assert_eq!(read(&padded(text, 4096)).unwrap().get("SOURCE").unwrap(), "a b");
}

#[test]
fn the_data_start_at_hdr_size() {
    for size in [512, 4096, 16384] {
        let text = format!("HDR_SIZE {size}\n{}NBIT 8\n", "# filler\n".repeat(size / 16));
        let bytes = [padded(&text, size), vec![7; 5000]].concat();
        let mut rest = &bytes[..];
        let (header, start) = Header::read(Path::new("in.dada"), &mut rest).unwrap();
        assert_eq!((header.get("NBIT").unwrap(), [&start, rest].concat()), ("8".into(), vec![7; 5000]));
    }
}

#[test]
fn a_broken_header_names_the_file_and_the_cause() {
    for (bytes, cause) in [
        (Vec::new(), "empty"),
        (b"\x89PNG\r\n".repeat(1000), "not a DADA file"),
        (b"HDR_SIZE 4096\nNBIT 8\n".to_vec(), "cut off after 21"),
        (b"NBIT 8\n".repeat(1000), "no end"),
        (padded("HDR_SIZE 99999999999\n", 4096), "over the limit"),
        (padded("HDR_SIZE 4\n", 4096), "ends before"),
        (padded("HDR_SIZE -1\n", 4096), "not a whole number"),
    ] {
        let message = read(&bytes).unwrap_err();
        assert!(message.starts_with("in.dada: ") && message.contains(cause), "{message}");
    }
}

#[test]
fn settings_that_cannot_hold_are_refused() {
    let none = Options::default();
    let block = |bytes| Options { block_bytes: Some(bytes), ..none };
    for (text, options, cause) in [
        ("HDR_SIZE 4096", none, "no NBIT"),
        ("NBIT 8", Options { bits: Some(12), ..none }, "contradicts the header's NBIT 8"),
        ("NBIT 8\nNPOL 2", Options { polarisations: Some(1), ..none }, "NPOL 2"),
        ("NBIT 8\nHEAP_NBYTES 64", Options { heap_bytes: Some(32), ..none }, "HEAP_NBYTES 64"),
        ("NBIT 8\nBLOCK_BYTES 4104", block(8208), "BLOCK_BYTES 4104"),
        ("NBIT 8\nSCI_LIST 2", none, "--block-bytes"),
        ("NBIT 8", Options { selected_bit: Some(0), ..none }, "--block-bytes"),
        ("NBIT 8\nNCHAN 4", none, "channelised"),
        ("NBIT 8\nNPOL=2", none, "\"NPOL=2\" but no NPOL"),
        ("NBIT 8\nndim 2", none, "no NDIM"),
        ("NBIT 8\nNPOL 2\nORDER SPT", none, "ORDER is SPT"),
        ("NBIT 2", none, "8, 10 or 12"),
        ("NBIT 8\nNDIM 2", block(4104), "NDIM"),
        ("NBIT 8", block(4103), "cannot hold one heap"),
        ("NBIT 12", block(4104), "whole number of 12-bit"),
        ("NBIT 8\nNPOL 2", block(3 * 4104), "3 heaps"),
        ("NBIT 8\nHEAP_SIZE 24", block(32), "does not divide the 24"),
        ("NBIT 8", Options { selected_side_channel: Some(1), ..block(4104) }, "selected_sidechannel is 1"),
        ("NBIT 8", Options { selected_bit: Some(63), ..block(4104) }, "0 to 62"),
        ("NBIT 8", Options { side_channels: Some(0), ..block(4104) }, "at least one"),
        ("NBIT 8", block(usize::MAX), "over the limit"),
    ] {
        let message = resolve(text, options).unwrap_err();
        assert!(message.starts_with("in.dada: ") && message.contains(cause), "{message}");
    }
}

#[test]
fn the_start_comes_from_any_of_its_keys_and_the_offset() {
    for (keys, seconds) in [
        ("UTC_START 2020-01-01-00:00:01.25", 1.25),
        ("UTC_START unset\nMJD_START 58849.5", 43_200.0),
        ("SYNC_TIME 1577836800\nSAMPLE_CLOCK 1e6\nSAMPLE_CLOCK_START 2500000", 2.5),
        (
            "UTC_START 2020-01-01-00:00:02\nSYNC_TIME 1577836800\nSAMPLE_CLOCK 1e6\nSAMPLE_CLOCK_START 2500000",
            2.5,
        ),
        ("MJD_START 58849\nNPOL 2\nNDIM 2\nOBS_OFFSET 8000000", 2.0),
        ("MJD_START 58849\nBLOCK_BYTES 4200\nOBS_OFFSET 4200000", 4.096),
    ] {
        let text = format!("NBIT 8\nTSAMP 1\n{keys}");
        let (header, config) =
            (read(&padded(&text, 4096)).unwrap(), resolve(&text, Options::default()).unwrap());
        let start = Clock::new(&header, &config).unwrap().start_mjd(&header, &config).unwrap();
        assert!(((start - 58_849.0) * 86_400.0 - seconds).abs() < 2e-6, "{keys}: {start}");
    }
}

#[test]
fn channels_span_the_band_in_either_sideband() {
    for (keys, first, last) in
        [("BW 400", 1200.0, 1600.0), ("BW -400", 1600.0, 1200.0), ("BW 16\nNDIM 2", 1392.0, 1407.0)]
    {
        let text = format!("NBIT 8\nFREQ 1400\n{keys}");
        let config = resolve(&text, Options::default()).unwrap();
        let band = Band::new(&read(&padded(&text, 4096)).unwrap(), &config).unwrap();
        assert_eq!((band.frequency(0.0), band.frequency((config.channels() - 1) as f64)), (first, last));
    }
}

#[test]
fn a_full_header_grows_to_take_new_keys() {
    let text = format!("HDR_SIZE 4096\nfft_length 2\n{}", "# filler\n".repeat(450));
    let written = read(&padded(&text, 4096)).unwrap().with_keys(&[("fft_length", "16".into())]);
    let header = read(&written).unwrap();
    assert_eq!((written.len(), header.size(), header.get("fft_length").unwrap()), (8192, 8192, "16".into()));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_header_panics(lines in prop::collection::vec((
        "HDR_SIZE|NBIT|NPOL|NDIM|HEAP_SIZE|BLOCK_BYTES|OBS_OFFSET|TSAMP|UTC_START",
        "[0-9]{1,2}|[0-9]{0,21}|-1|1e400|nan|8|2|4104|\\PC{0,5}",
    ), 0..8)) {
        let text: String = lines.iter().map(|(key, value)| format!("{key} {value}\n")).collect();
        if let (Ok(header), Ok(config)) = (read(&padded(&text, 4096)), resolve(&text, Options::default())) {
            prop_assert!(config.block_samples() > 0);
            let _ = Clock::new(&header, &config).and_then(|clock| clock.start_mjd(&header, &config));
        }
    }
}
