//! Studies that ranks share, with threads for the ranks.

use std::fs;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};

use quadriga_coalescence::config::Config;
use quadriga_coalescence::study::{Cluster, Report, Request};
use quadriga_coalescence::*;
use quadriga_common::Update;

use crate::study::{LOG, REPORTERS, config, essence, files, labelled, run, run_on};

type Line = (Sender<Vec<u8>>, Mutex<Receiver<Vec<u8>>>);

/// Rank 0 has a line to each of the others. One that fails hangs up, which fails the rest.
struct Rank {
    rank: u32,
    size: u32,
    lines: Vec<Line>,
}

impl Rank {
    fn send(&self, message: &[u8]) {
        self.lines.iter().for_each(|line| line.0.send(message.to_vec()).unwrap());
    }

    fn receive(&self) -> Vec<Vec<u8>> {
        self.lines.iter().map(|line| line.1.lock().unwrap().recv().unwrap()).collect()
    }
}

impl Cluster for Rank {
    fn rank(&self) -> u32 {
        self.rank
    }

    fn size(&self) -> u32 {
        self.size
    }

    fn gather(&self, message: Vec<u8>) -> Vec<Vec<u8>> {
        if self.rank == 0 {
            return [vec![message], self.receive()].concat();
        }
        self.send(&message);
        vec![]
    }

    fn broadcast(&self, value: u64) -> u64 {
        if self.rank == 0 {
            self.send(&value.to_le_bytes());
            return value;
        }
        u64::from_le_bytes(self.receive()[0][..].try_into().unwrap())
    }
}

/// Rank 0's report. A rank for which `stops` holds is cancelled at its first update.
fn on_ranks(size: u32, config: &Config, request: &Request, stops: fn(u32) -> bool) -> Report {
    let run = |rank: Rank| {
        let number = rank.rank;
        let watch =
            move |_: Update| if stops(number) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
        run_on(&rank, config.clone(), request.clone(), Progress::new(&watch)).unwrap()
    };
    std::thread::scope(|scope| {
        let start = |rank| {
            let (up, down) = (channel(), channel());
            scope.spawn(move || run(Rank { rank, size, lines: vec![(up.0, down.1.into())] }));
            (down.0, up.1.into())
        };
        run(Rank { rank: 0, size, lines: (1..size).map(start).collect() })
    })
}

fn resumed(report: &Report) -> Config {
    Config::read(report.resume_file.as_ref().unwrap()).unwrap()
}

#[test]
fn three_ranks_give_what_one_gives() {
    for (keys, replicates) in [(&[REPORTERS, LOG][..], 1), (&["algorithm: CUDA()"], 1), (&[], 1), (&[], 7)] {
        let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let [alone, shared] = [(1, folders[0].path()), (3, folders[1].path())].map(|(size, folder)| {
            on_ranks(size, &config(folder, keys), &Request { replicates, ..labelled(folder) }, |_| false)
        });
        assert_eq!((essence(&shared), shared.counts), (essence(&alone), alone.counts));
        assert!(keys.len() < 2 || files(folders[0].path()) == files(folders[1].path()));
    }
}

#[test]
fn a_shared_run_pauses_as_one_rank_does_and_resumes_on_any_number() {
    const PAUSE: &str = r#"pause: Pause(before: 70.5, config: "next.ron")"#;
    let listed = |folder: &Path| fs::read_to_string(folder.join("next.ron")).unwrap();
    for algorithm in ["algorithm: Independent()", "algorithm: Independent(dedup_cache: None)"] {
        let folders = [(); 3].map(|()| tempfile::tempdir().unwrap());
        let [whole, single, shared] = [0, 1, 2].map(|at| folders[at].path());
        let (keys, request) = ([algorithm, REPORTERS, LOG, PAUSE], labelled(shared));
        let (unbroken, expected) = (run(whole, &keys[..3]), run(single, &keys));

        let cancelled = on_ranks(3, &config(shared, &keys), &request, |rank| rank != 1);
        assert!(cancelled.is_cancelled && !shared.join("events.csv").exists());
        let paused = on_ranks(2, &resumed(&cancelled), &request, |_| false);
        assert_eq!((essence(&paused), paused.counts), (essence(&expected), expected.counts));
        assert!(listed(shared) == listed(single) && files(shared) == files(single));

        for size in [1, 4] {
            let ended = on_ranks(size, &resumed(&paused), &request, |_| false);
            assert_eq!((essence(&ended), ended.counts), (essence(&unbroken), unbroken.counts));
            assert!(ended.resume_file.is_none() && files(shared) == files(whole));
        }
    }
}

#[test]
fn species_can_be_asked_for_only_when_a_run_is_resumed() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, keys) = (folder.path(), ["algorithm: Independent()"]);
    let unbroken = run(folder, &keys);
    // With one rank at first, the run is not shared out later either.
    for size in [1, 3] {
        let request = Request { labelled: 0, ..labelled(folder) };
        let cancelled = on_ranks(size, &config(folder, &keys), &request, |rank| rank == 0);
        assert_eq!(
            essence(&on_ranks(2, &resumed(&cancelled), &labelled(folder), |_| false)),
            essence(&unbroken)
        );
    }
}
