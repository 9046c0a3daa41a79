//! Whole configurations: reporters, pauses, parts and ranks.

use std::fs;
use std::ops::ControlFlow;
use std::path::Path;

use quadriga_coalescence::config::{Config, Replay, Reporters};
use quadriga_coalescence::study::{self, Alone, Cluster, Report, Request, Study};
use quadriga_coalescence::*;
use quadriga_common::Update;

use crate::cases::assert_refused;

const BASE: &str = "speciation: 0.02, rng: Seed(7), scenario: AlmostInfinite(sample: Circle(radius: 9), dispersal: Normal(sigma: 1.5))";
const FILES: [&str; 4] = ["events.csv", "speciation.csv", "turnover.csv", "coverage.csv"];
pub const REPORTERS: &str = r#"reporters: [Plugin(reporters: [Counter(), Csv(output: "events.csv"), GlobalSpeciation(output: "speciation.csv"),
    GlobalTurnover(output: "turnover.csv"), GlobalCoverage(output: "coverage.csv")])]"#;
pub const LOG: &str = r#"log: EventLog(directory: "log", capacity: 500)"#;

pub fn labelled(folder: &Path) -> Request {
    Request {
        labelled: u64::MAX,
        resume_file: folder.join("resume.ron"),
        part_file: folder.join("{}.part"),
        ..Request::default()
    }
}

pub fn config(folder: &Path, keys: &[&str]) -> Config {
    Config::parse(&format!("({BASE}, {})", keys.join(", ")), folder).unwrap()
}

pub fn run_on(cluster: &dyn Cluster, config: Config, request: Request, progress: Progress) -> Result<Report> {
    Study::new(config, request, cluster, &|_| {})?.run(&mut Engine::new(&Device::Cpu)?, progress)
}

pub fn run(folder: &Path, keys: &[&str]) -> Report {
    run_on(&Alone, config(folder, keys), labelled(folder), Progress::NONE).unwrap()
}

fn resume(folder: &Path, report: Report) -> Result<Report> {
    run_on(&Alone, Config::read(&report.resume_file.unwrap())?, labelled(folder), Progress::NONE)
}

fn replay(folder: &Path, pattern: &str, mode: &str) -> Result<study::Merged> {
    let config =
        Replay::parse(&format!(r#"(log: EventLog(segments: ["{pattern}"]), mode: {mode})"#), folder)?;
    study::replay(&config, &|_| {}, Progress::NONE)
}

pub fn files(folder: &Path) -> Vec<String> {
    FILES.iter().map(|name| fs::read_to_string(folder.join(name)).unwrap()).collect()
}

pub fn essence(report: &Report) -> Vec<(u64, f64, &[u32])> {
    report.runs.iter().map(|run| (run.summary.richness, run.summary.last_time, &run.species[..])).collect()
}

#[test]
fn the_reporters_agree_with_each_other() {
    let folder = tempfile::tempdir().unwrap();
    let report = run(folder.path(), &[REPORTERS]);
    let (counts, richness) = (report.counts.unwrap(), report.runs[0].summary.richness);
    let rows: Vec<_> = files(folder.path()).iter().map(|text| text.lines().count() as u64 - 1).collect();
    assert_eq!(rows, [counts.events, richness, counts.events, counts.events - richness]);
    assert_eq!((counts.individuals, counts.speciations), (report.runs[0].species.len() as u64, richness));

    let distinct = files(folder.path());
    let duplicated = run(folder.path(), &[REPORTERS, "algorithm: Independent(dedup_cache: None)"]);
    assert_eq!((essence(&duplicated), &files(folder.path())[1..]), (essence(&report), &distinct[1..]));
    assert_eq!(files(folder.path())[0].lines().count() as u64 - 1, duplicated.counts.unwrap().raw_events);
    assert!(duplicated.counts.unwrap().raw_events > 2 * counts.events);
}

#[test]
fn a_resumed_study_writes_the_unbroken_ones_files() {
    let cancel =
        |update: Update| if update.done > 10 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    let log = |folder: &Path| {
        (0..).map_while(|segment| fs::read(folder.join(format!("log/{segment}"))).ok()).collect::<Vec<_>>()
    };
    for algorithm in ["algorithm: Independent()", "algorithm: Independent(dedup_cache: None)"] {
        let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let [whole, broken] = [0, 1].map(|at| folders[at].path());
        let unbroken = run(whole, &[algorithm, REPORTERS, LOG]);
        let keys = [
            algorithm,
            REPORTERS,
            LOG,
            r#"pause: Pause(before: 70.5, config: "next.ron", destiny: List, mode: Resume)"#,
        ];
        let cancelled =
            run_on(&Alone, config(broken, &keys), labelled(broken), Progress::new(&cancel)).unwrap();
        assert!(cancelled.is_cancelled);
        let paused = resume(broken, cancelled).unwrap();
        assert_eq!((paused.is_cancelled, paused.runs[0].summary.last_time), (false, 70.5));
        // Resuming twice from one checkpoint repeats nothing.
        for _ in 0..2 {
            let resumed = resume(broken, paused.clone()).unwrap();
            assert_eq!((essence(&resumed), resumed.counts), (essence(&unbroken), unbroken.counts));
            assert!(files(broken) == files(whole) && log(broken) == log(whole));
        }

        fs::write(broken.join(FILES[0]), "other").unwrap();
        assert!(resume(broken, paused.clone()).unwrap_err().to_string().contains(FILES[0]));
        let checkpoint = broken.join("next.ron.checkpoint");
        fs::write(&checkpoint, &fs::read(&checkpoint).unwrap()[..900]).unwrap();
        assert!(resume(broken, paused).unwrap_err().to_string().contains("cut off"));
    }
}

#[test]
fn cancelled_replicates_go_on_where_they_were() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, cancel) =
        (
            folder.path(),
            |update: Update| {
                if update.done > 1000 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            },
        );
    let (config, request) = (
        config(folder, &["speciation_rates: [0.1]"]),
        Request { replicates: 4, sigma: vec![1.0, 2.0], ..labelled(folder) },
    );
    let unbroken = run_on(&Alone, config.clone(), request.clone(), Progress::NONE).unwrap();
    let cancelled = run_on(&Alone, config, request, Progress::new(&cancel)).unwrap();
    assert!(cancelled.is_cancelled && (1..16).contains(&cancelled.runs.len()) && unbroken.runs.len() == 16);
    assert_eq!(resume(folder, cancelled).unwrap(), unbroken);
}

#[test]
fn runs_that_finished_without_labels_are_repeated_for_them() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, cancel) =
        (
            folder.path(),
            |update: Update| {
                if update.done > 600 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            },
        );
    let (config, request) = (
        config(folder, &["speciation_rates: [0.1]"]),
        Request { replicates: 5, labelled: 0, ..labelled(folder) },
    );
    let cancelled = run_on(&Alone, config, request, Progress::new(&cancel)).unwrap();
    assert!(!cancelled.runs.is_empty());
    assert!(resume(folder, cancelled).unwrap().runs.iter().all(|run| run.species.len() == 253));
}

#[test]
fn isolated_parts_merge_into_the_whole() {
    for cut in ["IsolatedIndividuals", "IsolatedLandscape"] {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        let (whole, expected) = (run(folder, &[REPORTERS]), files(folder));
        let part = |rank| {
            let algorithm = format!(
                "algorithm: Independent(parallelism_mode: {cut}(partition: Partition(rank: {rank}, size: 3)))"
            );
            run(folder, &[&algorithm, LOG]).part_file.unwrap()
        };
        let parts = [2, 0, 1].map(part);
        let merge = |parts| study::merge(parts, &Reporters::default(), &|_| {}, Progress::NONE);
        let merged = merge(&parts).unwrap();
        assert!(
            merged
                .table
                .as_ref()
                .unwrap()
                .individuals()
                .iter()
                .map(|row| row.2)
                .eq(whole.runs[0].species.iter().copied())
        );
        assert!(merge(&parts[..2]).unwrap_err().to_string().contains("part 1 of 3 is missing"));

        FILES.iter().for_each(|name| fs::remove_file(folder.join(name)).unwrap());
        let replay = Replay::parse(
            &format!(r#"(log: EventLog(segments: ["log/**/*"]), mode: Strict, {REPORTERS})"#),
            folder,
        )
        .unwrap();
        let replayed = study::replay(&replay, &|_| {}, Progress::NONE).unwrap();
        assert_eq!(
            (replayed.table, replayed.counts, merged.richness),
            (merged.table, whole.counts, whole.runs[0].summary.richness)
        );
        assert!(files(folder) == expected);
    }
}

#[test]
fn replay_refuses_logs_that_are_not_one_whole_run() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let part = |rank, seed| {
        let mode = format!("IsolatedLandscape(partition: Partition(rank: {rank}, size: 2))");
        let config = config(folder, &[&format!("algorithm: Independent(parallelism_mode: {mode})"), LOG]);
        run_on(&Alone, config, Request { seed: Some(seed), ..labelled(folder) }, Progress::NONE).unwrap()
    };
    part(0, 1);
    assert_refused(replay(folder, "log/**/*", "Strict"), &["part 1 of 2 is missing"]);
    part(1, 2);
    assert_refused(replay(folder, "log/**/*", "Strict"), &["log/0/0", "log/1/0", "different runs"]);
    replay(folder, "log/**/*", "WarnOnly").unwrap();
}

#[test]
fn the_log_of_a_bare_list_follows_that_of_its_pause() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let (algorithm, pause) = ("algorithm: Independent()", r#"pause: Pause(before: 9.0, config: "next.ron")"#);
    run(folder, &[algorithm, LOG, pause]);
    let text = fs::read_to_string(folder.join("next.ron"))
        .unwrap()
        .replace("checkpoint:", "//")
        .replace(r#""log""#, r#""log2""#);
    run_on(&Alone, Config::parse(&text, folder).unwrap(), labelled(folder), Progress::NONE).unwrap();
    let richness = run(folder, &[algorithm]).runs[0].summary.richness;
    assert_eq!(replay(folder, "log*/*", "Strict").unwrap().richness, richness);
}

#[test]
fn an_interrupted_study_replaces_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, cancel) = (folder.path(), |_: Update| ControlFlow::Break(()));
    let (unbroken, expected) = (run(folder, &[REPORTERS]), files(folder));
    let interrupt = |seed| {
        let request = Request { seed: Some(seed), resume_file: folder.join("a{}.ron"), ..labelled(folder) };
        run_on(&Alone, config(folder, &[REPORTERS]), request, Progress::new(&cancel)).unwrap()
    };
    let (first, second) = (interrupt(7), interrupt(8));
    assert_eq!(
        [&first.resume_file, &second.resume_file],
        [&Some(folder.join("a.ron")), &Some(folder.join("a.2.ron"))]
    );
    assert!(files(folder) == expected);

    resume(folder, second).unwrap();
    assert!(files(folder) != expected && !folder.join("events.csv.partial").exists());
    assert_eq!(essence(&resume(folder, first).unwrap()), essence(&unbroken));
    assert!(files(folder) == expected);
}

#[test]
fn further_rates_are_checked_at_every_point_of_a_sweep() {
    let folder = tempfile::tempdir().unwrap();
    let request = Request { speciation: vec![0.01, 0.5], ..labelled(folder.path()) };
    let study = Study::new(config(folder.path(), &["speciation_rates: [0.1]"]), request, &Alone, &|_| {});
    assert_refused(study.map(drop), &["speciation_rates", "0.5"]);
}

#[test]
fn a_checkpoint_that_is_resumed_again_drops_what_was_logged_after_it() {
    let [again, once] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let pause = |before: f64, name: &str| format!(r#"pause: Pause(before: {before:?}, config: "{name}")"#);
    let paused = run(again.path(), &[LOG, &pause(4.0, "first.ron")]);
    let text = fs::read_to_string(paused.resume_file.as_ref().unwrap()).unwrap();
    resume(again.path(), paused).unwrap();
    let text = text.replacen("pause: None", &pause(8.0, "second.ron"), 1);
    run_on(&Alone, Config::parse(&text, again.path()).unwrap(), labelled(again.path()), Progress::NONE)
        .unwrap();
    run(once.path(), &[LOG, &pause(8.0, "only.ron")]);
    let [again, once] = [&again, &once].map(|folder| replay(folder.path(), "log/*", "Strict").unwrap());
    assert_eq!(again, once);
}
