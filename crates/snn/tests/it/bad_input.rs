//! Each fault gets an error that names its place, before anything runs.

use quadriga_snn::{Device, Network, Simulation};
use serde_json::{Value, json};

fn good() -> Value {
    json!({
        "inputs": [{ "name": "x", "size": 2, "spikes": [[0], [1]] }],
        "populations": [{ "name": "n", "model": "lif_delta", "size": 3, "params": { "threshold": 1 } }],
        "handlers": [{ "name": "h", "kind": "union", "sources": ["n"] }],
        "projections": [{ "name": "p", "pre": "x", "post": "n", "source": [0, 1], "target": [2, 2], "params": {} }],
        "drives": [{ "target": "n", "rate": 10, "weight": 1 }],
        "record": { "state": [{ "population": "n", "field": "potential" }] },
    })
}

fn build(network: &Value) -> quadriga_snn::Result<Simulation> {
    Simulation::new(Network::from_json(&network.to_string())?, &Device::Cpu)
}

#[test]
fn faults_in_a_network_are_named() {
    build(&good()).unwrap();
    let generated =
        |connector: Value| json!({ "name": "p", "pre": "x", "post": "n", "connector": connector });
    let cases = [
        ("/projections/0/params/delay", json!([1, 0]), "projection \"p\", field \"delay\": a delay of 0"),
        ("/projections/0/params/delay", json!(1.5), "1.5 is not a whole number"),
        ("/projections/0/params/delay", json!(4e9), "over the limit"),
        ("/projections/0/params/delay", json!({ "normal": { "mean": 3, "sd": 2 } }), "set min and max"),
        ("/projections/0/params/weight", json!([1]), "the list has 1 values, not 2"),
        ("/projections/0/params/weight", json!([1, 1e39]), "at index 1, 1e39 is not a finite"),
        ("/projections/0/params/weight", json!("heavy"), "projections[0].params.weight"),
        (
            "/projections/0/params/weight",
            json!({ "uniform": { "min": 2, "max": 1 } }),
            "min 2 is above max 1",
        ),
        ("/projections/0/params/weight", json!(1e30), "64 bits cannot hold"),
        ("/projections/0/params/wieght", json!(1), "unknown field \"wieght\"; the fields are weight"),
        ("/projections/0/params/output_type", json!(3), "lif_delta neurons take output_type [0, 1], not 3"),
        ("/projections/0/target", json!([0, 3]), "target[1] is 3, but \"n\" has size 3"),
        ("/projections/0/source", json!([0]), "source has 1 indices and target has 2"),
        ("/projections/0/source", json!([0, -1]), "projections[0].source[1]"),
        ("/projections/0/pre", json!("y"), "pre \"y\" is no input"),
        ("/projections/0/post", json!("x"), "post \"x\" is no population"),
        ("/projections/0/rule", json!("hebb"), "unknown variant `hebb`"),
        ("/projections/0/connector", json!("all_to_all"), "a connector or lists, not both"),
        ("/projections/0", generated(json!("aligned")), "one size to divide the other"),
        ("/projections/0", generated(json!({ "fixed_probability": 2 })), "not from 0 to 1"),
        ("/projections/0", generated(json!({ "fixed_total": 1u64 << 40 })), "too many"),
        ("/populations/0/model", json!("hh"), "unknown model \"hh\"; the models are"),
        ("/populations/0/size", json!(4_000_000_000u32), "over 134217728 neurons"),
        ("/populations/0/name", json!("x"), "have this name"),
        (
            "/populations/0/params/tau_membrane",
            json!([1, 0, 1]),
            "\"tau_membrane\", neuron 1: must be above 0",
        ),
        ("/populations/0/colour", json!(1), "unknown field `colour`"),
        ("/inputs/0/spikes", json!([[], [2]]), "input \"x\": spikes[1][0] is 2"),
        ("/handlers/0/sources", json!(["h"]), "\"h\" is no input, population or earlier handler"),
        ("/drives/0/rate", json!(-1), "the rate -1 is negative"),
        ("/record/state/0/field", json!("threshold"), "is a parameter"),
        ("/record/spikes", json!(["x"]), "\"x\" is no population or handler"),
        ("/dt", json!(0), "dt: 0 is not"),
        ("/schema", json!("quadriga-snn/9"), "is neither"),
    ];
    for (pointer, value, expected) in cases {
        let (mut network, (parent, key)) = (good(), pointer.rsplit_once('/').unwrap());
        let parent = network.pointer_mut(parent).unwrap();
        *if parent.is_array() { &mut parent[0] } else { &mut parent[key] } = value;
        let error = build(&network).err().unwrap_or_else(|| panic!("{pointer} was accepted"));
        assert!(error.is_bad_input() && error.to_string().contains(expected), "{pointer}: {error}");
    }
}

#[test]
fn a_value_that_is_not_finite_is_named() {
    let mut network = Network::from_json(&good().to_string()).unwrap();
    network.drives[0].rate = Some(f64::NAN.into());
    assert!(network.check().unwrap_err().to_string().contains("field \"rate\": NaN is not finite"));
}

#[test]
fn empty_parts_are_no_fault() {
    let mut network = good();
    network["populations"]
        .as_array_mut()
        .unwrap()
        .push(json!({ "name": "none", "model": "blifat", "size": 0 }));
    network["projections"] = json!([
        { "pre": "none", "post": "n", "connector": "all_to_all", "rule": "trace" },
        { "pre": "n", "post": "none", "connector": "all_to_all", "params": { "weight": 0.5 } },
        { "pre": "x", "post": "n", "connector": { "fixed_probability": 0 }, "params": { "weight": 0.5, "output_type": 1 } },
        { "pre": "x", "post": "n", "source": [0, 0], "target": [0, 0], "params": { "weight": [1, 0], "output_type": [0, 1] } },
        { "pre": "x", "post": "n", "rule": "resource", "params": { "weight": [] } },
    ]);
    let mut simulation = build(&network).unwrap();
    simulation.run(3).unwrap();
    assert_eq!(Simulation::resume(simulation.checkpoint().unwrap(), &Device::Cpu).unwrap().steps(), 3);
}

#[test]
fn counts_may_be_written_as_reals() {
    let counts = |one: Value, three: Value| {
        let mut network = good();
        network["projections"][0] =
            json!({ "pre": "x", "post": "n", "connector": { "fixed_in_degree": three } });
        for pointer in ["/populations/0/size", "/inputs/0/size"] {
            *network.pointer_mut(pointer).unwrap() = three.clone();
        }
        (network["inputs"][0]["start"], network["record"]["state"][0]["every"]) = (one.clone(), one.clone());
        (network["stop_learning_at"], network["steps"]) = (one, three);
        Network::from_json(&network.to_string())
    };
    assert_eq!(counts(json!(1.0), json!(3.0)).unwrap(), counts(json!(1), json!(3)).unwrap());
    assert!(counts(json!(1), json!(2.5)).unwrap_err().to_string().contains("2.5 is not a whole number"));
}

#[test]
fn what_a_short_file_claims_is_refused_before_it_is_made() {
    let probes = vec![json!({ "population": "n", "field": "potential" }); 20];
    let additive =
        json!({ "pre": "n", "post": "n", "rule": "additive", "connector": { "fixed_total": 1u64 << 31 } });
    for (key, value) in [("record", json!({ "state": probes })), ("projections", json!([additive]))] {
        let mut network =
            json!({ "semantics": "knp", "populations": [{ "name": "n", "model": "lif", "size": 1 << 27 }] });
        network[key] = value;
        let gpu = Device::Gpu(quadriga_device::Gpu::emulated(1));
        // A host with over 137 GB would list them, and only then find the GPU too small.
        if key == "record" || quadriga_common::host_memory() < 1 << 37 {
            let error =
                Simulation::new(Network::from_json(&network.to_string()).unwrap(), &gpu).err().unwrap();
            assert!(error.is_bad_input() && error.to_string().contains("too large"), "{error}");
        }
    }
}
