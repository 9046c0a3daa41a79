//! `quadriga spectrometer`.

use std::io::Write;
use std::process::{Command, Stdio};

use quadriga_common::npy::Npz;

use crate::program::Sandbox;

const HEADER: usize = 4096;
/// Four blocks of 16 heaps, with the diode switching every 2.5 heaps or so.
const SIMULATE: &str =
    "spectrometer simulate -o in.dada --blocks 4 --block-samples 65536 --diode-frequency 150000";
const BLOCK: usize = 16 * 4104;
const RUN: &str = "spectrometer run -n 1024 -a 96";
const RECORD: usize = 8 * 513 + 16;

fn simulated() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run(SIMULATE);
    sandbox
}

fn floats(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()
}

fn counts(record: &[u8]) -> [u64; 2] {
    [16, 8].map(|back| u64::from_le_bytes(record[record.len() - back..][..8].try_into().unwrap()))
}

fn peak(spectrum: &[f32]) -> (usize, f32) {
    spectrum.iter().copied().enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap()
}

/// `file` with `old` replaced in its header.
fn edited(file: &[u8], old: &str, new: &str) -> Vec<u8> {
    let header = String::from_utf8_lossy(&file[..HEADER])
        .split_inclusive('\n')
        .map(|line| match line.starts_with(old) {
            true => format!("{new}\n"),
            false => line.to_owned(),
        })
        .collect::<String>();
    let mut header = header.into_bytes();
    header.resize(HEADER, 0);
    [&header, &file[HEADER..]].concat()
}

#[test]
fn a_simulated_stream_shows_its_tone_and_its_diode() {
    let sandbox = simulated();
    let report = sandbox.json(&format!("{RUN} in.dada -o out.dada --plot plot.svg --diode-temperature 5"));
    assert_eq!(
        (&report["records"], &report["heaps"], &report["leftover_bytes"]),
        (&3.into(), &64.into(), &0.into())
    );
    let out = sandbox.read("out.dada");
    assert_eq!(out.len(), HEADER + 3 * RECORD);
    let header = String::from_utf8_lossy(&out[..HEADER]);
    for line in
        ["NBIT                     8\n", "nchannels                513\n", "full_stokes_output       no\n"]
    {
        assert!(header.contains(line), "{line} is not in {header}");
    }
    let record = &out[HEADER..][..RECORD];
    let (values, [off, on]) = (floats(&record[..RECORD - 16]), counts(record));
    assert_eq!((off + on, peak(&values[..513]).0), (96 * 1024, 128));
    let mean = |spectrum: &[f32], samples| spectrum[200..400].iter().sum::<f32>() / 200.0 / samples as f32;
    assert!(
        (mean(&values, off) / 256.0 - 1.0).abs() < 0.04
            && (mean(&values[513..], on) / 256.0 - 1.2).abs() < 0.04
    );
    let plot = String::from_utf8(sandbox.read("plot.svg")).unwrap();
    assert!(
        ["diode on", "Gate 1 less gate 0", "System temperature", "Waterfall"]
            .iter()
            .all(|text| plot.contains(text))
    );
}

#[test]
fn upstreams_spelling_and_its_older_layout_work() {
    let sandbox = simulated();
    sandbox.run(&format!("{RUN} in.dada -o new.dada"));
    let upstream = "spectrometer run in.dada --fft_length=1024 --naccumulate 96 --nbits 8 --nsidechannelitems 1 \
        --selected_sidechannel 0 --selected_bit 0 --speadheap_size 4096 --output_type file --log_level debug \
        --input_polarizations Single --output_format Power --input_level 16 --output_level 8 --record-layout v2019";
    sandbox.run(&format!("{upstream} --output_bit_depth 8 --output_key old.dada"));
    let (new, old) = (sandbox.read("new.dada"), sandbox.read("old.dada"));
    assert_eq!(old.len(), HEADER + 3 * (2 * 513 + 16));
    let [off, on] = counts(&new);
    assert_eq!((counts(&old), old[HEADER + 128] as i8), ([on, off], 127));
}

#[test]
fn clamped_values_are_counted_in_every_format() {
    let sandbox = simulated();
    let eight = format!("{RUN} in.dada --output-bit-depth 8 --output-level 8");
    let counts = ["dada", "fil", "npz"].map(|format| {
        sandbox.json(&format!("{eight} --input-level 16 -o out.{format}"))["clamped_values"].as_u64().unwrap()
    });
    let out = sandbox.read("out.dada");
    let levels = out[HEADER..].chunks(2 * 513 + 16).flat_map(|record| &record[..2 * 513]);
    assert_eq!(counts, [levels.filter(|level| [127, 128].contains(level)).count() as u64; 3]);
    assert!(counts[0] >= 6, "the tone is in both gates of each record");
    let output = sandbox.run(&format!("{eight} --input-level 1 -o out.dada"));
    assert!(String::from_utf8_lossy(&output.stdout).contains("3078 of 3078 values were clamped"));
    assert!(String::from_utf8_lossy(&output.stderr).contains("--input_level"));
}

#[test]
fn a_name_stays_text_in_every_output() {
    let sandbox = simulated();
    let line = "SOURCE =<script>\"a\" & 'b'\x1b\u{e9} # NPOL 2";
    sandbox.write("in.dada", edited(&sandbox.read("in.dada"), "SOURCE", line));
    sandbox.run(&format!("{RUN} in.dada -o out.dada --plot plot.svg"));
    sandbox.run(&format!("{RUN} in.dada -o out.fil"));
    let text = |name| String::from_utf8_lossy(&sandbox.read(name)).into_owned();
    assert!(text("out.dada").contains(&format!("\n{line}\n")));
    assert!(text("out.gate0.fil").contains("source_name\x14\0\0\0=<script>\"a\" & 'b'  \x0c"));
    let plot = text("plot.svg");
    assert!(plot.contains("=&lt;script&gt;") && !plot.contains("<script") && !plot.contains('\x1b'));
}

#[test]
fn files_in_sequence_and_standard_input_are_one_stream() {
    let sandbox = simulated();
    sandbox.run(&format!("{RUN} in.dada -o whole.dada"));
    let (file, cut) = (sandbox.read("in.dada"), BLOCK + 1234);
    sandbox.write("a.dada", &file[..HEADER + cut]);
    let second = [&file[..HEADER], &file[HEADER + cut..], &[0; 77]].concat();
    sandbox.write("b.dada", edited(&second, "OBS_OFFSET", &format!("OBS_OFFSET {cut}")));
    let output = sandbox.run(&format!("{RUN} a.dada b.dada -o parts.dada"));
    assert!(String::from_utf8_lossy(&output.stderr).contains("77 bytes were left over"));
    assert_eq!(sandbox.read("parts.dada"), sandbox.read("whole.dada"));
    sandbox.refuses(&format!("{RUN} b.dada a.dada -o out.dada"), &["a.dada", "OBS_OFFSET", "out of order"]);

    let mut child = sandbox
        .command(&format!("{RUN} - -o piped.dada -q --device cpu"))
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(&file).unwrap();
    assert!(child.wait().unwrap().success());
    assert_eq!(sandbox.read("piped.dada"), sandbox.read("whole.dada"));
}

#[test]
fn a_file_that_starts_inside_a_block_is_read_from_the_next() {
    let sandbox = simulated();
    let file = sandbox.read("in.dada");
    for (name, cut) in [("inside", 1234), ("edge", BLOCK)] {
        let later = [&file[..HEADER], &file[HEADER + cut..]].concat();
        sandbox.write(name, edited(&later, "OBS_OFFSET", &format!("OBS_OFFSET {cut}")));
        sandbox.run(&format!("{RUN} {name} -o {name}.fil"));
    }
    assert_eq!(sandbox.read("inside.gate1.fil"), sandbox.read("edge.gate1.fil"));
}

#[test]
#[cfg(unix)]
fn an_interrupt_or_a_kill_at_a_silent_pipe_keeps_the_records_and_the_earlier_file() {
    let sandbox = simulated();
    for (signal, name, status) in
        [("INT", "a.dada", Some(1)), ("KILL", "b.dada", None), ("KILL", "c.npz", None)]
    {
        sandbox.write(name, "earlier");
        let mut child = sandbox
            .command(&format!("{RUN} - -o {name} -q --device cpu"))
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        let mut pipe = child.stdin.take().unwrap();
        pipe.write_all(&sandbox.read("in.dada")).unwrap();
        let partial = sandbox.path(&format!("{name}.partial"));
        let kept = || std::fs::metadata(&partial).map_or(0, |found| found.len() as usize);
        while kept() < HEADER + 2 * RECORD {
            assert!(child.try_wait().unwrap().is_none());
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        Command::new("sh").args(["-c", &format!("kill -{signal} {}", child.id())]).status().unwrap();
        assert_eq!((child.wait().unwrap().code(), kept()), (status, HEADER + 2 * RECORD));
        assert_eq!(sandbox.read(name), b"earlier");
    }
}

#[test]
fn an_archive_has_the_records_their_axes_and_the_system_temperature() {
    let sandbox = simulated();
    sandbox.run(&format!("{RUN} in.dada -o out.dada"));
    sandbox.run(&format!("{RUN} in.dada -o out.npz --diode-temperature 5"));
    assert_eq!(sandbox.files(), ["in.dada", "out.dada", "out.npz"]);
    let (dada, mut npz) = (sandbox.read("out.dada"), Npz::open(&sandbox.path("out.npz")).unwrap());
    let spectra: Vec<f32> =
        dada[HEADER..].chunks(RECORD).flat_map(|record| floats(&record[..RECORD - 16])).collect();
    assert_eq!(npz.values::<f32>("spectra").unwrap(), (vec![3, 1, 2, 513], spectra));
    assert_eq!(npz.values::<u64>("counts").unwrap().1[4..], counts(&dada));
    assert_eq!(npz.values::<u64>("frames").unwrap().1, [96, 96, 64]);
    assert_eq!(npz.values::<f64>("frequency_mhz").unwrap().1[128], 400.0);
    assert_eq!(npz.values::<f64>("time_mjd").unwrap().1[0], 58_849.0);
    assert!((npz.values::<f64>("time_s").unwrap().1[1] / (96.0 * 1024.0 / 3.2e9) - 1.0).abs() < 1e-12);
    let mut temperatures = npz.values::<f64>("system_temperature_k").unwrap().1;
    temperatures.sort_by(|a, b| a.recip().total_cmp(&b.recip()));
    assert!((temperatures[256] - 25.0).abs() < 3.0, "{}", temperatures[256]);
}

#[test]
fn filterbanks_run_from_the_highest_frequency_and_are_divided_by_their_counts() {
    let sandbox = simulated();
    sandbox.write("in.dada", edited(&sandbox.read("in.dada"), "INSTRUMENT", "DEC -00:30:15.5"));
    sandbox.run(&format!("{RUN} in.dada -o out.dada"));
    sandbox.run(&format!("{RUN} in.dada -o out.fil"));
    let (dada, fil) = (sandbox.read("out.dada"), sandbox.read("out.gate1.fil"));
    let after = |key: &str| {
        &fil[fil.windows(key.len()).position(|text| text == key.as_bytes()).unwrap() + key.len()..]
    };
    let numbers = ["fch1", "foff", "tstart", "src_dej"]
        .map(|key| f64::from_le_bytes(after(key)[..8].try_into().unwrap()));
    assert_eq!(numbers, [1600.0, -3.125, 58_849.0, -3015.5]);
    let (values, record) = (floats(after("HEADER_END")), &dada[HEADER..][..RECORD]);
    let (channel, power) = peak(&values[..513]);
    assert_eq!((values.len(), 1600.0 - 3.125 * channel as f64), (3 * 513, 400.0));
    assert!((power * counts(record)[1] as f32 / floats(record)[513 + 128] - 1.0).abs() < 1e-6);
}

#[test]
fn auto_says_why_a_length_runs_on_the_cpu() {
    let sandbox = simulated();
    sandbox.write("plain.dada", edited(&sandbox.read("in.dada"), "BLOCK_BYTES", ""));
    let notes = String::from_utf8(sandbox.run("spectrometer run plain.dada -n 1000 -a 4 -o out.dada").stderr)
        .unwrap();
    assert!(
        ["plain recording", "not a power of two", "656 bytes were left over"]
            .iter()
            .all(|text| notes.contains(text)),
        "{notes}"
    );
}

#[test]
fn bad_input_names_the_file_and_the_cause() {
    let sandbox = simulated();
    let file = sandbox.read("in.dada");
    sandbox.run(&format!("{RUN} in.dada -o spectra.dada"));
    sandbox.write("short.dada", &file[..HEADER + BLOCK - 1]);
    sandbox.write("next.dada.partial", &file);
    sandbox.write("empty.dada", "");
    sandbox.write("cut.dada", &file[..100]);
    sandbox.write("table.dada", "a,b\n1,2\n");
    sandbox.write("nofreq.dada", edited(&file, "FREQ", ""));
    sandbox.write("nobits.dada", edited(&file, "NBIT", ""));
    for (arguments, words) in [
        ("absent.dada -o out.dada", &["absent.dada", "cannot read"][..]),
        ("empty.dada -o out.dada", &["empty.dada", "is empty"]),
        ("cut.dada -o out.dada", &["cut.dada", "cut off"]),
        ("table.dada -o out.dada", &["table.dada", "not a DADA file"]),
        ("spectra.dada -o out.dada", &["spectra.dada", "not a stream of voltages"]),
        ("nobits.dada -o out.dada", &["nobits.dada", "NBIT"]),
        ("nofreq.dada -o out.fil", &["nofreq.dada", "FREQ"]),
        ("nofreq.dada -o out.npz", &["nofreq.dada", "FREQ"]),
        ("in.dada nofreq.dada -o out.dada", &["nofreq.dada", "not one stream"]),
        ("in.dada -o out.dada -b 12", &["in.dada", "contradicts"]),
        ("in.dada -o out.dada -e 1", &["in.dada", "selected_sidechannel"]),
        ("in.dada -o out.dada -f Stokes", &["in.dada", "two polarisations"]),
        ("in.dada -o out.dada --output-bit-depth 8 --input-level nan", &["input_level"]),
        ("in.dada -o out.npz --diode-temperature 0", &["diode"]),
        ("in.dada -o ./in.dada", &["replace an input"]),
        ("in.dada", &["-o"]),
        ("in.dada ./in.dada -o out.dada", &["in.dada", "named twice"]),
        ("short.dada -o spectra.dada", &["short.dada", "one whole block"]),
        ("next.dada.partial -o next.dada", &["replace an input"]),
        ("in.dada -o out.png", &["--plot"]),
    ] {
        sandbox.refuses(&format!("{RUN} {arguments}"), words);
    }
    sandbox.refuses("spectrometer run in.dada -n 1000 -a 1 -o out.dada", &["in.dada", "does not divide"]);
    sandbox.refuses("spectrometer simulate -o out.dada --lost nan", &["lost"]);
}

/// Runs a `script` in which `$0` is the program.
#[cfg(unix)]
fn in_shell(sandbox: &Sandbox, script: &str) -> std::process::Output {
    let program = sandbox.command("").get_program().to_owned();
    Command::new("sh").args(["-c", script]).arg(program).current_dir(sandbox.path("")).output().unwrap()
}

/// Runs `arguments` where files end at `sectors` times 512 bytes, as they do on a full disk. Gives the message.
#[cfg(unix)]
fn run_out_of_room(sandbox: &Sandbox, sectors: u32, arguments: &str) -> String {
    let output = in_shell(sandbox, &format!("ulimit -f {sectors}; exec \"$0\" {RUN} in.dada {arguments}"));
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
#[cfg(unix)]
fn a_full_disk_leaves_whole_records_and_the_earlier_file() {
    let sandbox = simulated();
    sandbox.run(&format!("{RUN} in.dada -o whole.dada"));
    let whole = sandbox.read("whole.dada");
    // An archive is larger than its records, so in the last case only that does not fit.
    for (name, sectors, records) in [("out.dada", 28, 2), ("early.npz", 28, 2), ("late.npz", 33, 3)] {
        sandbox.write(name, "earlier");
        let message = run_out_of_room(&sandbox, sectors, &format!("-o {name}"));
        assert!(message.contains(&format!("records are in {name}.partial")), "{message}");
        assert_eq!(sandbox.read(&format!("{name}.partial")), whole[..HEADER + records * RECORD]);
        assert_eq!(sandbox.read(name), b"earlier");
    }
    assert!(
        run_out_of_room(&sandbox, 10, "-o out.fil")
            .contains("2 finished records are in out.gate0.fil.partial")
    );
    assert_eq!(sandbox.read("out.gate0.fil.partial").len(), sandbox.read("out.gate1.fil.partial").len());
}

#[test]
#[cfg(target_os = "linux")]
fn a_failed_write_takes_nothing_from_a_file_that_was_open_already() {
    let sandbox = simulated();
    sandbox.write("log", [7; 6000]);
    run_out_of_room(&sandbox, 12, "-o /dev/fd/3 3>>log");
    assert!(sandbox.read("log").starts_with(&[7; 6000]));
}

#[test]
#[cfg(target_os = "linux")]
fn sizes_beyond_the_hosts_memory_are_refused() {
    let sandbox = simulated();
    let file = sandbox.read("in.dada");
    sandbox.write("plain.dada", edited(&file, "BLOCK_BYTES", ""));
    sandbox.write("wide.dada", edited(&file, "BLOCK_BYTES", "BLOCK_BYTES 3999999999"));
    for (name, length) in [("plain", 1 << 28), ("wide", 1024)] {
        let run = format!("spectrometer run - -n {length} -a 1 --plot out.png --device cpu --threads 2");
        let script = format!("ulimit -v 2000000; exec \"$0\" {run} < {name}.dada");
        let output = in_shell(&sandbox, &script);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && message.contains("bytes of memory"), "{message}");
    }
}

#[test]
#[cfg(unix)]
fn a_closed_pipe_is_an_error_that_names_it() {
    let sandbox = simulated();
    assert!(Command::new("mkfifo").arg(sandbox.path("pipe")).status().unwrap().success());
    let path = sandbox.path("pipe");
    let reader = std::thread::spawn(|| drop(std::fs::File::open(path).unwrap()));
    // More than a pipe holds.
    sandbox.fails("spectrometer run in.dada -n 1024 -a 1 -o pipe", 1, &["pipe", "cannot write"]);
    reader.join().unwrap();
}

#[test]
#[ignore = "needs baseband and blimpy, in the Python that QUADRIGA_PEER_PYTHON names"]
fn external_recordings_agree_with_baseband_and_open_in_blimpy() {
    Sandbox::new().python(include_str!("spectrometer_peers.py"));
}
