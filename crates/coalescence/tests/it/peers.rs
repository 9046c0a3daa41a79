//! What rustcoalescence and pycoalescence gave.

use std::path::{Path, PathBuf};

use quadriga_coalescence::*;
use quadriga_device::Gpu;
use serde_json::Value;

use crate::cases::{BOTH, Estimate, model, model_in, raster, richness, test_on_hardware};

fn cases(program: &str) -> Vec<Value> {
    let all: Value =
        serde_json::from_slice(&std::fs::read(format!("tests/data/{program}.json")).unwrap()).unwrap();
    all["cases"].as_array().unwrap().clone()
}

fn reference() -> PathBuf {
    Path::new(&std::env::var_os("QUADRIGA_REFERENCE").expect("QUADRIGA_REFERENCE")).join("coalescence")
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

struct Trace(String);

impl Sink for Trace {
    fn interest(&self) -> Interest {
        Interest { dispersals: true, duplicates: true }
    }

    fn event(
        &mut self,
        &Event { reference, time, origin: Slot { x, y, i }, target, .. }: &Event,
    ) -> Result<()> {
        self.0 += &format!("{reference},{time},{x},{y},{i},{}\n", if target.is_some() { 'd' } else { 's' });
        Ok(())
    }
}

fn small_traces_match_event_for_event(device: &Device) {
    let noise = "WrappingNoise(seed: 42, coverage: 0.5, scale: 0.07, persistence: 0.5, octaves: 2, \
                 sample: Rectangle(origin: (x: 1000, y: 2000), width: 24, height: 4), sigma: 2.0)";
    for (name, speciation, percentage, scenario, species) in [
        ("non_spatial", 0.1, 0.5, "NonSpatial(area: (3, 2), deme: 4)", 5),
        ("gaussian", 0.1, 1.0, "AlmostInfinite(sample: Circle(radius: 2), dispersal: Normal(sigma: 1.0))", 5),
        (
            "clark2dt",
            0.1,
            1.0,
            "AlmostInfinite(sample: Circle(radius: 2), dispersal: Clark2Dt(shape_u: 4.0, tail_p: 1.5))",
            9,
        ),
        ("wrapping_noise", 0.2, 1.0, noise, 32),
    ] {
        let mut trace = Trace("reference,time,x,y,index,type\n".to_owned());
        let (options, control) = (
            Options { algorithm: Algorithm::INDEPENDENT, keep: Keep::Richness },
            Control { sink: Some(&mut trace), ..Control::default() },
        );
        let outcome = Engine::new(device)
            .unwrap()
            .run_with(&model(scenario, percentage), &Parameters::new(speciation, 42), &options, control)
            .unwrap();
        assert_eq!(
            trace.0,
            std::fs::read_to_string(format!("tests/data/trace_{name}.csv")).unwrap(),
            "{name}"
        );
        assert_eq!(outcome.summary.richness, species, "{name}");
    }
}

/// `folder` holds the maps; without it, the cases that need none are taken.
fn rustcoalescence(device: &Device, folder: Option<&Path>) {
    for case in cases("rustcoalescence") {
        let (name, scenario) = (case["name"].as_str().unwrap(), case["scenario"].as_str().unwrap());
        if scenario.contains(".tif") != folder.is_some() {
            continue;
        }
        let model = model_in(folder.unwrap_or(Path::new("")), scenario, number(&case["sample_percentage"]));
        assert_eq!(case["individuals"], model.individuals(), "{name}");

        let (speciation, theirs) = (number(&case["speciation"]), &case["algorithms"]["Independent"]);
        let is_bit_compatible = folder.is_none() && name != "spatially_implicit";
        if is_bit_compatible {
            let runs: Vec<_> =
                Parameters::new(speciation, theirs["first_seed"].as_u64().unwrap()).replicates(10).collect();
            let options = Options { algorithm: Algorithm::INDEPENDENT, keep: Keep::Richness };
            let outcomes =
                Engine::new(device).unwrap().batch(&model, &runs, &options, Progress::NONE).unwrap();
            assert_eq!(
                theirs["richness_first_10_seeds"],
                Value::from_iter(outcomes.iter().map(|outcome| outcome.summary.richness)),
                "{name}"
            );
        }

        let pooled = &case["richness"];
        let expected = case["analytic_mean"]
            .as_f64()
            .map_or(Estimate(number(&pooled["mean"]), number(&pooled["se"])), |mean| Estimate(mean, 0.0));
        let runs = (1.2 * (400.0 * number(&pooled["sd"]) / expected.0).powi(2)) as u64;
        // Where it gives the peer's very species, the CPU is spared the statistics of `Independent`.
        for algorithm in
            BOTH.into_iter().take(if is_bit_compatible && matches!(device, Device::Cpu) { 1 } else { 2 })
        {
            richness(device, &model, Parameters::new(speciation, 1), algorithm, runs)
                .assert_is(expected, (name, algorithm));
        }
    }
}

fn pycoalescence(device: &Device, case: &Value, density: Raster, edges: Edges, runs: u64) {
    let (deme, sigma) = (number(&case["parameters"]["deme"]), number(&case["parameters"]["sigma"]));
    let model = Model::new(
        Scenario::Raster { density, deme, dispersal: Kernel::Normal { sigma }, edges },
        &Sampling::ALL,
    )
    .unwrap();
    assert_eq!(case["individuals"], model.individuals());
    let results = case["results"].as_array().unwrap();
    let rates: Vec<_> = results.iter().map(|result| number(&result["speciation"])).collect();
    let mut engine = Engine::new(device).unwrap();
    let runs: Vec<_> = Parameters::new(rates[0], 1)
        .replicates(runs)
        .map(|run| engine.rates(&model, &run, &rates, Progress::NONE).unwrap())
        .collect();
    for (at, result) in results.iter().enumerate() {
        Estimate::of(runs.iter().map(|run| run[at].summary.richness))
            .assert_is(Estimate(number(&result["mean"]), number(&result["se"])), result);
    }
}

fn rustcoalescence_agrees(device: &Device) {
    rustcoalescence(device, None);
}

fn pycoalescence_agrees(device: &Device) {
    pycoalescence(device, &cases("pycoalescence")[0], raster(48, 48, |_, _| 1.0), Edges::Infinite, 700);
}

fn maps_agree(device: &Device) {
    rustcoalescence(device, Some(&reference()));
    let density = Raster::read(reference().join("maps/sa_fine.tif")).unwrap();
    assert_eq!(density.transform.map(|transform| transform.origin[0]), Some(-78.375));
    pycoalescence(device, &cases("pycoalescence")[1], density, Edges::Closed, 1600);
}

#[test]
#[ignore = "needs the peers' maps"]
fn external_maps_agree() {
    maps_agree(&Device::Cpu);
}

#[test]
#[ignore = "needs the peers' maps and a GPU"]
fn external_maps_agree_cuda() {
    maps_agree(&Device::Gpu(Gpu::open(0).unwrap()));
}

quadriga_device::test_on_devices!(small_traces_match_event_for_event);
test_on_hardware!(rustcoalescence_agrees, pycoalescence_agrees);
