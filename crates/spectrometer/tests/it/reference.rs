//! The stored cases, from file to records.

use quadriga_device::{Device, test_on_devices};
use quadriga_spectrometer::input::{Options, Recording};
use quadriga_spectrometer::{Config, Counts, Detection, Fill, Levels};
use serde_json::Value;

use crate::oracle;
use crate::support::{Records, assert_close, run};

const CASES: [&str; 6] =
    ["b8_basic", "b8_multiblock", "b8_stokes", "b10_sidechannels", "b12_lost", "b12_zero_short"];

struct Case {
    config: Config,
    data: Vec<u8>,
    expected: Records<f64>,
}

fn read(case: &str, file: &str) -> Vec<u8> {
    std::fs::read(format!("tests/data/{case}/{file}")).unwrap()
}

fn load(name: &str) -> Case {
    let case: Value = serde_json::from_slice(&read(name, "case.json")).unwrap();
    let number = |key: &str| case["params"][key].as_u64().unwrap() as usize;
    let options = Options {
        fft_length: number("fft_length"),
        accumulate: number("naccumulate") as u64,
        fill: match case["params"]["fill"].as_str().unwrap() {
            "block" => Fill::Block,
            "zero" => Fill::Zero,
            _ => Fill::Lagged,
        },
        detection: if number("npol") == 2 { Detection::Stokes } else { Detection::Power },
        block_bytes: Some(number("block_bytes")),
        side_channels: Some(number("nsidechannels")),
        selected_side_channel: Some(number("selected_sidechannel")),
        selected_bit: Some(number("selected_bit") as u32),
        ..Options::default()
    };
    let mut recording = Recording::open(&[format!("tests/data/{name}/input.dada")]).unwrap();
    let config = options.resolve(recording.header()).unwrap();
    let mut data = Vec::new();
    std::io::copy(&mut recording, &mut data).unwrap();
    let values: Vec<f64> =
        read(name, "spectra.f64").as_chunks().0.iter().copied().map(f64::from_le_bytes).collect();
    let record = |(i, values): (usize, &[f64])| {
        let pair = |key: &str| [0, 1].map(|gate| case["expected"][key][i][gate].as_u64().unwrap());
        let frames = case["expected"]["frames"][i].as_u64().unwrap();
        (
            Counts {
                index: i as u64,
                frames,
                samples: pair("samples"),
                saturated_heaps: pair("saturated_heaps"),
            },
            values.to_vec(),
        )
    };
    Case { config, data, expected: values.chunks(config.record_len()).enumerate().map(record).collect() }
}

fn every_case_agrees(device: &Device) {
    for Case { config, data, expected } in CASES.map(load) {
        assert_close(&config, &run(&config, device, &data), &expected);
    }
}

fn eight_bit_output_agrees(device: &Device) {
    let Case { config, data, .. } = load("b8_basic");
    let (levels, expected) = (Levels::new(22.0, 8.0).unwrap(), read("b8_basic", "spectra.i8"));
    let mut got = Vec::new();
    for (counts, values) in run(&config, device, &data) {
        for (spectrum, samples) in values.chunks(config.channels()).zip(counts.samples) {
            got.extend(spectrum.iter().copied().map(levels.quantiser(&config, samples)));
        }
    }
    assert_eq!(got.len(), expected.len());
    assert!(got.iter().zip(expected).all(|(got, want)| got.abs_diff(want as i8) <= 1));
}

test_on_devices!(every_case_agrees, eight_bit_output_agrees);

#[test]
fn the_oracle_agrees_with_every_case() {
    for Case { config, data, expected } in CASES.map(load) {
        let narrow = |(counts, values): (Counts, Vec<f64>)| {
            (counts, values.iter().map(|&value| value as f32).collect())
        };
        assert_close(&config, &oracle::records(&config, &data).into_iter().map(narrow).collect(), &expected);
    }
}
