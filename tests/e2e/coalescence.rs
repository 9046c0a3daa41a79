//! `quadriga coalescence`, end to end.

use std::io::{BufRead, BufReader};
use std::process::{Command, Output, Stdio};

use quadriga_common::npy::Npz;
use serde_json::{Value, json};

use crate::program::Sandbox;

const DISC: &str = "scenario: AlmostInfinite(sample: Circle(radius: 30), dispersal: Normal(sigma: 2.0))";

fn configure(sandbox: &Sandbox, name: &str, keys: &str) {
    sandbox.write(name, format!("(speciation: 0.01, rng: Seed(200001), {DISC}, {keys})"));
}

fn run(sandbox: &Sandbox, arguments: &str) -> Value {
    sandbox.json(&format!("coalescence run {arguments} --device cpu"))
}

fn plugin(reporters: &str) -> String {
    format!(r#"reporters: [Plugin(library: "libnecsim_plugins_common.so", reporters: [{reporters}])]"#)
}

#[test]
fn replicates_give_rustcoalescences_richness() {
    let sandbox = Sandbox::new();
    sandbox.write("a.ron", format!("\u{feff}(speciation: 0.01,\r\n\r\n rng: Seed(200001), // why not\r\n {DISC}, algorithm: Independent())\r\n"));
    let result = run(&sandbox, "a.ron --replicates 4");
    assert_eq!((&result["individuals"], &result["richness"]), (&json!(2821), &json!([202, 216, 213, 209])));
    assert_eq!(run(&sandbox, "a.ron --seed 200003")["richness"], json!([213]));

    let inline = format!("(speciation: 0.01, rng: Seed(200002), {DISC}, algorithm: CUDA(delta_t: 2.0))");
    let output = sandbox.command("coalescence run").arg(inline).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).starts_with("216 species among 2821 individuals"));
}

#[test]
fn the_run_says_what_it_chose() {
    let sandbox = Sandbox::new();
    let notes = |keys: &str| {
        sandbox.write("a.ron", format!("(speciation: 0.1, {DISC}, {keys})"));
        String::from_utf8(sandbox.run("coalescence run a.ron").stderr).unwrap()
    };
    assert!(notes("rng: Seed(1), algorithm: Gillespie()").contains("Auto for Gillespie"));
    assert!(notes("rng: Entropy").contains("the seed from entropy is"));
    let counted = notes(&format!(
        "rng: Seed(1), {}",
        plugin("Counter(), Biodiversity(), Execution(), Metacommunity(metacommunity: Finite(5), seed: 1)")
    ));
    assert!(
        [
            "Independent, since events",
            "Individuals: 2821",
            "biodiversity of",
            "Loading took",
            "to 5 ancestors"
        ]
        .iter()
        .all(|note| counted.contains(note)),
        "{counted}"
    );
}

#[test]
fn results_come_as_arrays_patterns_and_a_plot() {
    let sandbox = Sandbox::new();
    configure(&sandbox, "a.ron", "");
    let result = run(
        &sandbox,
        "a.ron --speciation 0.01,0.1 --sigma 1,2 -o a.npz --patterns --fragment 0,0,61,61 --plot a.svg",
    );
    assert_eq!(
        (&result["speciation"], &result["sigma"]),
        (&json!([0.01, 0.01, 0.1, 0.1]), &json!([1.0, 2.0, 1.0, 2.0]))
    );
    assert_eq!(result["richness"][1], run(&sandbox, "a.ron --seed 200002")["richness"][0]);
    assert_eq!(result["patterns"][3]["fragments"]["gamma"], result["richness"][3]);
    let (shape, species) = Npz::open(&sandbox.path("a.npz")).unwrap().values::<u32>("species").unwrap();
    assert_eq!(
        (shape, json!(species[..2821].iter().max().unwrap() + 1)),
        (vec![4, 2821], result["richness"][0].clone())
    );
    assert!(String::from_utf8(sandbox.read("a.svg")).unwrap().contains("Species abundance"));
    assert_eq!(run(&sandbox, "a.ron --timeline")["timeline"][0], json!({ "time": 0.0, "lineages": 2821 }));
}

const TABLES: &str = r#"IndividualSpeciesFeather(output: "i.feather"), LocationSpeciesFeather(output: "l.feather"),
    IndividualSpeciesSQLite(output: "s.sqlite", table: "a \"b\"; --")"#;

#[test]
fn a_paused_run_ends_with_the_unbroken_ones_tables() {
    let (whole, broken) = (Sandbox::new(), Sandbox::new());
    configure(&whole, "a.ron", &plugin(TABLES));
    configure(
        &broken,
        "a.ron",
        &format!(
            r#"pause: Pause(before: 9.0, config: "b.ron", destiny: List, mode: Resume), {}"#,
            plugin(TABLES)
        ),
    );
    let (expected, paused) = (run(&whole, "a.ron"), run(&broken, "a.ron"));
    assert_eq!((&paused["finished"], &paused["last_time"]), (&json!(false), &json!([9.0])));
    assert_ne!(broken.read("i.feather"), whole.read("i.feather"));
    let text = String::from_utf8(broken.read("b.ron")).unwrap();
    broken.write("edited.ron", text.replacen("time: 9.0", "time: 9.5", 1));
    broken.refuses("coalescence run edited.ron", &["checkpoint", "sample has been changed"]);
    assert_eq!(run(&broken, "b.ron"), expected);
    assert!(["i.feather", "l.feather"].iter().all(|name| broken.read(name) == whole.read(name)));
}

#[test]
#[ignore = "needs pyarrow, in the Python that QUADRIGA_PEER_PYTHON names"]
fn external_tools_read_the_tables() {
    let sandbox = Sandbox::new();
    configure(&sandbox, "a.ron", &format!("algorithm: Independent(), {}", plugin(TABLES)));
    run(&sandbox, "a.ron");
    let script = r#"
import sqlite3, pyarrow.feather as feather
people, places = feather.read_table("i.feather"), feather.read_table("l.feather")
assert [f"{f.name} {f.type}" for f in people.schema] == ["id uint64", "x uint32", "y uint32", "i uint32", "parent uint64", "species fixed_size_binary[24]"]
assert places.column_names == ["x", "y", "species", "count"] and sum(places["count"].to_pylist()) == 2821
rows = sqlite3.connect("s.sqlite").execute('SELECT id, parent, species FROM "a ""b""; --"').fetchall()
assert {i % 2**64: s for i, _, s in rows} == {r["id"]: r["species"].hex() for r in people.to_pylist()}
assert sum(parent is None for _, parent, _ in rows) == len(set(places["species"].to_pylist())) == 202
"#;
    sandbox.python(script);
}

#[test]
fn a_signal_leaves_a_checkpoint() {
    let sandbox = Sandbox::new();
    configure(&sandbox, "whole.ron", &plugin(r#"Csv(output: "whole.csv")"#));
    configure(&sandbox, "a.ron", &plugin(r#"Csv(output: "a.csv"), Verbose()"#));
    let mut command = sandbox.command("coalescence run a.ron --device cpu");
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    // Signals are caught before the first event, and the run cannot end while its events fill the pipe.
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    lines.find(|line| line.contains("disperses")).unwrap();
    signal(child.id());
    assert!(lines.last().unwrap().contains("a.resume.ron"));
    assert_eq!((child.wait().unwrap().code(), sandbox.path("a.csv").exists()), (Some(1), false));
    assert_eq!(run(&sandbox, "a.resume.ron --quiet")["richness"], run(&sandbox, "whole.ron")["richness"]);
    assert_eq!(sandbox.read("a.csv"), sandbox.read("whole.csv"));
}

fn signal(process: u32) {
    assert!(Command::new("sh").args(["-c", &format!("kill -TERM {process}")]).status().unwrap().success());
}

#[test]
fn parts_merge_and_logs_replay() {
    let sandbox = Sandbox::new();
    for rank in 0..2 {
        let mode = format!("IsolatedIndividuals(partition: Partition(rank: {rank}, size: 2))");
        configure(
            &sandbox,
            "a.ron",
            &format!(r#"algorithm: Independent(parallelism_mode: {mode}), log: EventLog(directory: "log")"#),
        );
        run(&sandbox, "a.ron");
    }
    sandbox.write("replay.ron", r#"(log: EventLog(segments: ["log/**/*"]), reporters: [])"#);
    for command in ["merge a.0-of-2.part a.1-of-2.part --plot a.png", "replay replay.ron"] {
        let result = sandbox.json(&format!("coalescence {command}"));
        assert_eq!((&result["individuals"], &result["richness"]), (&json!(2821), &json!([202])));
    }
    sandbox.write(
        "over.ron",
        format!(r#"(log: EventLog(segments: ["log/**/*"]), {})"#, plugin(r#"Csv(output: "log/0/0")"#)),
    );
    sandbox.refuses("coalescence replay over.ron", &["log/0/0", "replace an input"]);
    std::fs::rename(sandbox.path("log/1/0"), sandbox.path("log/1/1")).unwrap();
    sandbox.refuses("coalescence replay replay.ron", &["log/1/0", "left out"]);
    sandbox.refuses("coalescence merge a.0-of-2.part", &["part 1 of 2 is missing"]);
    sandbox.refuses("coalescence merge a.ron", &["a.ron", "not a Quadriga coalescence part"]);
    sandbox.refuses("coalescence run a.ron", &["log.directory", "not empty"]);
}

#[test]
fn bad_input_is_refused_before_anything_runs() {
    let sandbox = Sandbox::new();
    let csv = plugin(r#"Csv(output: "a.csv")"#);
    sandbox.write("map.tif", "II*\0");
    for (text, words) in [
        (String::new(), &["a.ron", "empty"][..]),
        ("(speciation: 0.1, scenario: NonSp".to_owned(), &["a.ron", "scenario"]),
        (r#"{"speciation": 0.1}"#.to_owned(), &["a.ron", "line 1"]),
        (format!("(speciation: NaN, rng: Seed(1), {DISC}, {csv})"), &["a.ron", "speciation", "NaN"]),
        (format!("(speciation: 0.1, {DISC}, {csv})"), &["a.ron", "rng"]),
        (
            format!("(speciation: 0.1, rng: Seed(1), algorithm: Independent(delta_t: 0), {DISC}, {csv})"),
            &["a.ron", "delta_t"],
        ),
        (
            format!(
                r#"(speciation: 0.1, rng: Seed(1), scenario: SpatiallyExplicit(habitat: "map.tif", dispersal: "map.tif"), {csv})"#
            ),
            &["map.tif", "cut off"],
        ),
    ] {
        sandbox.write("a.ron", text);
        sandbox.refuses("coalescence run a.ron", words);
    }
    for keys in
        [plugin(r#"Csv(output: "a.ron")"#), r#"pause: Pause(before: 1.0, config: "a.ron")"#.to_owned()]
    {
        configure(&sandbox, "a.ron", &keys);
        sandbox.refuses("coalescence run a.ron", &["a.ron", "replace an input"]);
    }
    configure(&sandbox, "a.ron", &plugin(r#"Csv(output: "a.npz")"#));
    sandbox.refuses("coalescence run a.ron -o a.npz", &["a.npz", "two outputs"]);
    configure(&sandbox, "a.ron", &csv);
    sandbox.refuses("coalescence run a.ron --speciation 1e-300", &["speciation", "too small"]);
    sandbox.refuses("coalescence run a.ron --replicates 2", &["reporters", "single run"]);
    sandbox.refuses("coalescence run a.ron --speciation 1.5", &["speciation", "1.5"]);
    sandbox.refuses("coalescence run a.ron --fragment 0,0,99,1", &["fragment"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_failed_write_is_an_error() {
    let sandbox = Sandbox::new();
    for (output, status) in [("/dev/full", 1), ("absent/a.csv", 2)] {
        configure(&sandbox, "a.ron", &plugin(&format!(r#"Csv(output: "{output}")"#)));
        sandbox.fails("coalescence run a.ron", status, &["cannot write", output]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_leaves_the_earlier_files() {
    let pause = r#"pause: Pause(before: 0.5, config: "b.ron")"#.to_owned();
    let part = "algorithm: Independent(parallelism_mode: IsolatedLandscape(partition: (rank: 0, size: 1)))";
    // Blocks of 512 bytes. The pause's checkpoint would fit, but its list does not.
    for (keys, arguments, blocks, outputs) in [
        (plugin(r#"Csv(output: "out")"#), "", 16, &["out"][..]),
        (plugin(r#"IndividualSpeciesFeather(output: "out")"#), "", 16, &["out"]),
        (plugin(r#"IndividualSpeciesSQLite(output: "out")"#), "", 16, &["out"]),
        (part.to_owned(), "--part-file out", 16, &["out"]),
        (String::new(), "-o a.npz", 16, &["a.npz"]),
        (pause, "", 250, &["b.ron", "b.ron.checkpoint"]),
    ] {
        let sandbox = Sandbox::new();
        configure(&sandbox, "a.ron", &keys);
        run(&sandbox, &format!("a.ron {arguments}"));
        let contents = || outputs.iter().map(|name| sandbox.read(name)).collect::<Vec<_>>();
        let (earlier, limit) = (contents(), format!(r#"ulimit -f {blocks}; exec "$0" "$@""#));
        let program = sandbox.command(&format!("coalescence run a.ron --device cpu --seed 2 {arguments}"));
        let output = launched(Command::new("sh").args(["-c", &limit]), &program);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && message.contains(outputs[0]), "{keys}: {output:?}");
        assert!(contents() == earlier, "{keys}");
    }
}

/// Runs `program` through a launcher that takes it as its last arguments.
fn launched(launcher: &mut Command, program: &Command) -> Output {
    let launcher = launcher.arg(program.get_program()).args(program.get_args());
    launcher.current_dir(program.get_current_dir().unwrap()).output().unwrap()
}

#[cfg(feature = "mpi")]
fn on_ranks(sandbox: &Sandbox, ranks: u32, arguments: &str) -> Value {
    let mut mpirun = Command::new("mpirun");
    mpirun.args(["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", &ranks.to_string()]);
    // Open MPI's defaults need rights that a container lacks, spin on a busy machine, and share a folder between jobs.
    let folder = sandbox.path("");
    for (key, value) in [
        ("btl", "self,vader"),
        ("pml", "ob1"),
        ("btl_vader_single_copy_mechanism", "none"),
        ("mpi_yield_when_idle", "1"),
        ("orte_tmpdir_base", folder.to_str().unwrap()),
    ] {
        mpirun.args(["--mca", key, value]);
    }
    let program = sandbox.command(&format!("coalescence run --json --device cpu --threads 1 {arguments}"));
    let output = launched(&mut mpirun, &program);
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
#[cfg(feature = "mpi")]
fn one_two_and_three_ranks_agree() {
    let with_events = format!(
        r#"algorithm: Independent(), partitioning: MPI(), log: EventLog(directory: "log"), {}"#,
        plugin(r#"Csv(output: "a.csv")"#)
    );
    let essence = |sandbox: &Sandbox, result: Value| {
        (result["richness"].clone(), result["patterns"].clone(), std::fs::read(sandbox.path("a.csv")).ok())
    };
    let [single, _] = [(&*with_events, ""), ("", "--replicates 5")].map(|(keys, arguments)| {
        let [one, two, three] = [1, 2, 3].map(|ranks| {
            let sandbox = Sandbox::new();
            configure(&sandbox, "a.ron", keys);
            essence(&sandbox, on_ranks(&sandbox, ranks, &format!("a.ron --patterns {arguments}")))
        });
        assert!(one == two && one == three && one.2.is_some() == arguments.is_empty());
        one
    });

    let sandbox = Sandbox::new();
    configure(&sandbox, "a.ron", &format!(r#"{with_events}, pause: Pause(before: 9.0, config: "b.ron")"#));
    assert_eq!(on_ranks(&sandbox, 3, "a.ron")["finished"], false);
    assert!(essence(&sandbox, on_ranks(&sandbox, 2, "b.ron --patterns")) == single);
}
