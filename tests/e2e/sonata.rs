//! `quadriga snn convert`, and `snn run` on a SONATA folder.

use serde_json::{Value, json};

use crate::program::Sandbox;

/// Two neurons that excite each other, the first starting above its threshold.
fn network() -> Value {
    json!({
        "steps": 6,
        "populations": [{"name": "cells", "model": "lif", "size": 2, "params": {"potential": [2, 0]}}],
        "projections": [{"pre": "cells", "post": "cells", "connector": "all_but_self", "params": {"weight": 1.5, "delay": 2}}],
    })
}

#[test]
fn a_network_runs_alike_as_a_file_as_a_folder_and_as_a_file_again() {
    let sandbox = Sandbox::new();
    sandbox.write("net.json", network().to_string());
    assert_eq!(sandbox.json("snn convert net.json saved")["run_settings_left_out"], json!(["steps"]));
    sandbox.refuses("snn convert net.json ./net.json", &["replace an input"]);
    sandbox.run("snn convert saved/config.json back.json");
    for input in ["net.json", "saved", "saved/network", "back.json"] {
        sandbox.run(&format!("snn run {input} --steps 6 -o out.json"));
        let result: Value = serde_json::from_slice(&sandbox.read("out.json")).unwrap();
        assert_eq!(result["spikes"]["cells"], json!([[0], [], [1], [], [0], []]), "{input}");
    }
}

#[test]
fn what_sonata_cannot_hold_is_named() {
    let sandbox = Sandbox::new();
    let mut network = network();
    network["populations"][0]["params"]["potential_reset_value"] = json!(-1);
    sandbox.write("net.json", network.to_string());
    sandbox.refuses("snn convert net.json saved", &["net.json", "potential_reset_value", "cells", "--lossy"]);
    let lost = &sandbox.json("snn convert net.json saved --lossy")["lost"];
    assert_eq!(*lost, json!(["potential_reset_value of population \"cells\""]));

    network["populations"][0] = json!({"name": "cells", "model": "izhikevich", "size": 2});
    sandbox.write("net.json", network.to_string());
    sandbox.refuses("snn convert net.json other --lossy", &["net.json", "izhikevich"]);
}

#[test]
fn a_damaged_folder_and_one_of_another_kind_are_bad_input() {
    let sandbox = Sandbox::new();
    sandbox.write("net.json", network().to_string());
    sandbox.run("snn convert net.json saved");
    sandbox.write("saved/network/projections.h5", &sandbox.read("saved/network/projections.h5")[..500]);
    sandbox.refuses("snn convert saved back.json", &["projections.h5", "damaged"]);
    sandbox.refuses("snn run . -o out.json", &["not a SONATA folder"]);
}

#[test]
fn a_folder_takes_its_spikes_from_text_files() {
    let sandbox = Sandbox::new();
    let network = json!({
        "inputs": [{"name": "eye", "size": 2}, {"name": "ear", "size": 1}],
        "populations": [{"name": "cells", "model": "lif", "size": 2}],
        "projections": [{"pre": "eye", "post": "cells", "connector": "one_to_one", "params": {"weight": 2}}],
    });
    sandbox.write("net.json", network.to_string());
    sandbox.run("snn convert net.json saved");
    // KNP does not save an input's size, so an index with no synapse is no fault.
    sandbox.write("spikes.txt", "1\n0,7\n\n");
    sandbox.run("snn run saved --input eye=spikes.txt -o out.json");
    let result: Value = serde_json::from_slice(&sandbox.read("out.json")).unwrap();
    assert_eq!(result["spikes"]["cells"], json!([[], [1], [0]]));
    sandbox.refuses("snn run net.json --input eye=spikes.txt", &["spikes.txt", "line 2", "7"]);
    sandbox.refuses("snn run saved --input spikes.txt", &["NAME=FILE", "eye", "ear"]);
}
