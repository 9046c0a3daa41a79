//! The commands and options that span all engines.

use crate::program::Sandbox;

#[test]
fn devices_lists_a_gpu_or_says_why_not() {
    let found = Sandbox::new().json("devices --threads 3");
    assert_eq!(found["cpu"]["threads"], 3);
    assert_eq!(found["gpus"].as_array().unwrap().is_empty(), found["problem"].is_string());
}

#[test]
fn bad_options_exit_with_2() {
    let sandbox = Sandbox::new();
    sandbox.refuses("devices --device tpu", &["tpu", "cuda:N"]);
    sandbox.refuses("devices --threads 0", &["--threads"]);
    sandbox.refuses("bench nothing/", &["nothing/", "--list"]);
}

#[test]
fn a_gpu_that_is_asked_for_and_absent_is_an_error() {
    Sandbox::new().fails("bench --device cuda:999", 1, &["error: "]);
}
