//! `quadriga spectrometer ring`, and `run` on rings, with readers and writers in processes of their own.

use std::io::Write;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::program::Sandbox;

/// A ring that no other test has. It is destroyed when dropped, which also ends whoever waits at it.
struct Ring<'a> {
    sandbox: &'a Sandbox,
    key: String,
}

impl<'a> Ring<'a> {
    /// `options` are those of `ring create`.
    fn new(sandbox: &'a Sandbox, options: &str) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let fresh =
            |_| (std::process::id() << 8).wrapping_add(4 * COUNT.fetch_add(1, Ordering::Relaxed)) & 0xff_fffc;
        let creates = |key: &String| {
            sandbox
                .command(&format!("spectrometer ring create -k {key} {options}"))
                .output()
                .unwrap()
                .status
                .success()
        };
        let key = (0..20).map(fresh).map(|low| format!("62{low:06x}")).find(creates);
        Self { sandbox, key: key.expect("a free key") }
    }

    /// The command line of `ring ACTION` on this ring.
    fn line(&self, action: &str) -> String {
        format!("spectrometer ring {action} --key {}", self.key)
    }

    fn spawn(&self, action: &str) -> Child {
        spawn(self.sandbox, &self.line(action))
    }

    /// Waits until the value at `pointer` in the status is `value`.
    #[track_caller]
    fn reaches(&self, pointer: &str, value: impl Into<Value>) {
        let (value, deadline) = (value.into(), Instant::now() + Duration::from_secs(60));
        while self.sandbox.json(&self.line("status")).pointer(pointer) != Some(&value) {
            assert!(Instant::now() < deadline, "{pointer} never became {value}");
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Waits until the reader has given back `blocks` blocks in all.
    #[track_caller]
    fn is_read_to(&self, blocks: u64) {
        self.reaches("/readers/0/block", blocks);
        self.reaches("/readers/0/blocks_waiting", 0);
    }
}

impl Drop for Ring<'_> {
    fn drop(&mut self) {
        let _ = self.sandbox.command(&self.line("destroy")).output();
    }
}

fn spawn(sandbox: &Sandbox, line: &str) -> Child {
    sandbox.command(line).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Sends Ctrl-C.
fn interrupt(child: &Child) {
    let command = format!("kill -INT {}", child.id());
    assert!(std::process::Command::new("sh").args(["-c", &command]).status().unwrap().success());
}

#[track_caller]
fn assert_ends(child: Child, status: i32, words: &str) {
    let output = child.wait_with_output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(status) && message.contains(words), "{}: {message}", output.status);
}

fn recording(name: &str, data_bytes: usize) -> Vec<u8> {
    let mut bytes = format!("HDR_SIZE 4096\nSOURCE {name}\nOBS_OFFSET 0\n").into_bytes();
    bytes.resize(4096, 0);
    bytes.extend((0..data_bytes).map(|i| (i % 251) as u8));
    bytes
}

#[track_caller]
fn assert_carries(sandbox: &Sandbox, ring: &Ring, data_bytes: usize) {
    sandbox.write("in.dada", recording("whole", data_bytes));
    let writer = ring.spawn("fill in.dada");
    assert_eq!(sandbox.json(&ring.line("drain -o out.dada"))["bytes"], data_bytes);
    assert_ends(writer, 0, "");
    assert!(sandbox.read("out.dada") == sandbox.read("in.dada"));
}

#[test]
fn files_of_any_length_pass_through_one_ring() {
    let sandbox = Sandbox::new();
    let ring = Ring::new(&sandbox, "-b 10000 -n 3 -a 8192");
    for data_bytes in [0, 1, 10_000, 30_000, 123_456] {
        assert_carries(&sandbox, &ring, data_bytes);
    }
    sandbox.write("in.dada", recording("short", 15_000));
    sandbox.run(&ring.line("fill in.dada --repeat 2 --blocks-per-second 100"));
    assert_eq!(sandbox.json(&ring.line("drain -o out.dada"))["bytes"], 30_000);
}

#[test]
fn a_killed_writer_ends_the_read_and_leaves_the_ring_usable() {
    let sandbox = Sandbox::new();
    let ring = Ring::new(&sandbox, "-b 1000 -n 4");
    let (reader, mut writer) = (ring.spawn("drain -o cut.dada"), ring.spawn("fill -"));
    writer.stdin.as_mut().unwrap().write_all(&recording("cut", 2500)).unwrap();
    ring.is_read_to(2);
    writer.kill().unwrap();
    assert_ends(reader, 1, "died");
    writer.wait().unwrap();
    assert!(sandbox.read("cut.dada.partial") == recording("cut", 2000));
    assert_carries(&sandbox, &ring, 9999);
}

#[test]
fn the_next_writer_does_not_continue_the_observation_of_one_killed_at_a_full_ring() {
    let sandbox = Sandbox::new();
    let ring = Ring::new(&sandbox, "-b 1000 -n 2");
    sandbox.write("cut.dada", recording("cut", 5000));
    sandbox.write("next.dada", recording("next", 4321));
    let mut writer = ring.spawn("fill cut.dada");
    ring.reaches("/readers/0/blocks_waiting", 2);
    writer.kill().and_then(|()| writer.wait()).unwrap();
    let writer = ring.spawn("fill next.dada");
    ring.reaches("/readers/0/headers_waiting", 2);
    assert_ends(ring.spawn("drain -o first.dada"), 1, "died");
    sandbox.run(&ring.line("drain -o second.dada"));
    assert_ends(writer, 0, "");
    assert!(sandbox.read("first.dada.partial") == recording("cut", 2000));
    assert!(sandbox.read("second.dada") == recording("next", 4321));
}

#[test]
fn a_reader_takes_over_from_one_interrupted_and_one_killed() {
    let sandbox = Sandbox::new();
    let ring = Ring::new(&sandbox, "-b 1000 -n 4");
    let (whole, mut writer) = (recording("long", 5500), ring.spawn("fill -"));
    let mut input = writer.stdin.take().unwrap();
    let mut feed = |bytes: &[u8], blocks: u64| {
        input.write_all(bytes).unwrap();
        ring.is_read_to(blocks);
    };
    let first = ring.spawn("drain -o first.dada");
    feed(&whole[..6096], 2);
    interrupt(&first);
    assert_ends(first, 0, "interrupted");
    let mut second = ring.spawn("drain -o second.dada");
    feed(&whole[6096..7096], 3);
    second.kill().and_then(|()| second.wait()).unwrap();
    input.write_all(&whole[7096..]).unwrap();
    drop(input);
    sandbox.run(&ring.line("drain -o third.dada"));
    assert_ends(writer, 0, "");

    let parts = ["first.dada", "second.dada.partial", "third.dada"].map(|name| sandbox.read(name));
    assert!(parts.iter().flat_map(|part| &part[4096..]).eq(&whole[4096..]));
    let header = String::from_utf8_lossy(&parts[2][..4096]);
    assert!(header.lines().any(|line| line.split_whitespace().eq(["OBS_OFFSET", "3000"])), "{header}");
}

#[test]
fn ctrl_c_ends_a_writer_that_has_no_reader() {
    let sandbox = Sandbox::new();
    let ring = Ring::new(&sandbox, "-b 1000 -n 2");
    sandbox.write("long.dada", recording("long", 5000));
    let writer = ring.spawn("fill long.dada");
    ring.reaches("/readers/0/blocks_waiting", 2);
    interrupt(&writer);
    assert_ends(writer, 1, "interrupted");
    assert_ends(ring.spawn("drain -o cut.dada"), 1, "2000 bytes");
    assert_carries(&sandbox, &ring, 4000);
}

#[test]
fn bad_input_is_refused_before_anything_is_written() {
    let sandbox = Sandbox::new();
    let ring = Ring::new(&sandbox, "-b 1000");
    sandbox.write("in.dada", recording("other\nBLOCK_BYTES 2000", 2000));
    sandbox.write("text.dada", "no header");
    sandbox.refuses(&ring.line("fill in.dada"), &["in.dada", "BLOCK_BYTES", "2000", "1000"]);
    sandbox.refuses(&ring.line("fill text.dada"), &["text.dada"]);
    sandbox.refuses(&ring.line("create"), &[&ring.key, "in use"]);
    sandbox.refuses("spectrometer ring status -k xyz", &["hexadecimal"]);
    assert_eq!(sandbox.json(&ring.line("status"))["readers"][0]["headers_waiting"], 0);
    sandbox.run(&ring.line("destroy"));
    for action in ["fill in.dada", "drain -o out.dada", "status", "destroy"] {
        sandbox.refuses(&ring.line(action), &["no ring", &ring.key]);
    }
}

/// Four heaps and their side-channel words.
const BLOCK_BYTES: usize = 4 * (4096 + 8);
const RECORD_BYTES: usize = 8 * 33 + 16;
/// A record takes one and a half blocks.
const RUN: &str = "spectrometer run -n 64 -a 384 --device cpu";

/// Writes `in.dada` with that many blocks, and gives the records that it makes as a file.
fn simulate(sandbox: &Sandbox, blocks: usize) -> Vec<u8> {
    sandbox.run(&format!(
        "spectrometer simulate -o in.dada --blocks {blocks} --block-samples 16384 --diode-frequency 2e5"
    ));
    sandbox.run(&format!("{RUN} in.dada -o expected.dada"));
    sandbox.read("expected.dada")
}

#[test]
fn spectra_from_ring_to_ring_equal_those_from_file_to_file() {
    let sandbox = Sandbox::new();
    let expected = simulate(&sandbox, 7);
    let input = Ring::new(&sandbox, &format!("-b {BLOCK_BYTES} -n 2"));
    let output = Ring::new(&sandbox, &format!("-b {} -n 1", 2 * RECORD_BYTES));
    for _ in 0..2 {
        let run = spawn(&sandbox, &format!("{RUN} -i {} --output_type dada -o {}", input.key, output.key));
        let writer = input.spawn("fill in.dada");
        sandbox.run(&output.line("drain -o out.dada"));
        assert_ends(writer, 0, "");
        assert_ends(run, 0, "real-time factor");
        assert!(sandbox.read("out.dada") == expected);
    }
}

#[test]
fn ctrl_c_and_a_dead_writer_end_a_run_with_its_records_kept() {
    let sandbox = Sandbox::new();
    let expected = simulate(&sandbox, 2);
    let ring = Ring::new(&sandbox, &format!("-b {BLOCK_BYTES}"));
    let run = |output: &str| spawn(&sandbox, &format!("{RUN} -i {} -o {output}", ring.key));
    let (first, mut writer) = (run("first.dada"), ring.spawn("fill -"));
    let mut feed = |bytes: &[u8], blocks: u64| {
        writer.stdin.as_mut().unwrap().write_all(bytes).unwrap();
        ring.is_read_to(blocks);
    };
    feed(&sandbox.read("in.dada"), 2);
    interrupt(&first);
    assert_ends(first, 0, "");
    assert!(sandbox.read("first.dada") == expected);

    let second = run("second.dada");
    feed(&sandbox.read("in.dada")[4096..], 4);
    writer.kill().and_then(|()| writer.wait()).unwrap();
    assert_ends(second, 1, "writer died");
    assert!(sandbox.read("second.dada")[4096..] == expected[4096..]);

    sandbox.run(&ring.line("fill in.dada"));
    assert_ends(run("third.dada"), 0, "");
    assert!(sandbox.read("third.dada") == expected);
}

#[test]
fn ctrl_c_ends_a_run_whose_output_ring_nobody_reads() {
    let sandbox = Sandbox::new();
    let expected = simulate(&sandbox, 6);
    let ring = Ring::new(&sandbox, &format!("-b {RECORD_BYTES} -n 2"));
    let run = spawn(&sandbox, &format!("{RUN} in.dada --output_type dada -o {}", ring.key));
    ring.reaches("/readers/0/blocks_waiting", 2);
    interrupt(&run);
    assert_ends(run, 1, "interrupted");
    assert_ends(ring.spawn("drain -o out.dada"), 1, "died");
    assert!(sandbox.read("out.dada.partial") == expected[..4096 + 2 * RECORD_BYTES]);
}

#[test]
fn a_refused_run_leaves_the_observation_for_the_next() {
    let sandbox = Sandbox::new();
    let expected = simulate(&sandbox, 3);
    let (input, output) = (Ring::new(&sandbox, &format!("-b {BLOCK_BYTES}")), Ring::new(&sandbox, "-b 1000"));
    sandbox.run(&input.line("fill in.dada"));
    let run = format!("{RUN} -i {}", input.key);
    sandbox.refuses(&format!("{run} -o out.dada -b 12"), &["NBIT"]);
    sandbox.refuses(&format!("{run} --output_type dada -o {}", output.key), &["whole records", "280"]);
    sandbox.run(&output.line("destroy"));
    sandbox.refuses(&format!("{run} --output_type dada -o {}", output.key), &["no ring", &output.key]);
    sandbox.refuses(&format!("{RUN} -i {} -o out.dada", output.key), &["no ring", &output.key]);
    sandbox.run(&format!("{run} -o out.dada"));
    assert!(sandbox.read("out.dada") == expected);
}
