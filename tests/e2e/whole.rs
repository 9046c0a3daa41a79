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
    Sandbox::new().fails("demo --device cuda:999", 1, &["error: "]);
}

#[test]
fn a_folder_that_cannot_be_made_is_bad_input() {
    let sandbox = Sandbox::new();
    sandbox.write("file", "");
    sandbox.refuses("demo --device cpu --out file", &["cannot write file"]);
    sandbox.refuses("demo --device cpu --out file/below", &["cannot write file/below"]);
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_cannot_be_printed_is_an_error() {
    use std::process::Stdio;

    let full_disk = || Stdio::from(std::fs::File::create("/dev/full").unwrap());
    let closed_pipe = || {
        // Unlike a pipe, this is closed even while a process that another test starts holds a copy.
        let (socket, _peer) = std::os::unix::net::UnixStream::pair().unwrap();
        socket.shutdown(std::net::Shutdown::Write).unwrap();
        Stdio::from(std::os::fd::OwnedFd::from(socket))
    };
    let sandbox = Sandbox::new();
    for line in ["--help", "--version", "devices", "devices --json", "bench --list"] {
        for (stdout, cause) in [(full_disk(), "No space"), (closed_pipe(), "Broken pipe")] {
            let output = sandbox.command(line).stdout(stdout).output().unwrap();
            let message = String::from_utf8_lossy(&output.stderr);
            assert_eq!(output.status.code(), Some(1), "{line}: {message}");
            assert!(message.contains("standard output") && message.contains(cause), "{line}: {message}");
        }
    }
}

#[test]
#[cfg(unix)]
fn a_report_past_the_size_limit_leaves_the_earlier_one() {
    let sandbox = Sandbox::new();
    sandbox.write("report.html", "earlier");
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", "ulimit -f 0; exec \"$0\" demo --device cpu --out ."]);
    let output = shell.arg(sandbox.command("").get_program()).current_dir(sandbox.path("")).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("report.html: File too large"));
    assert_eq!(
        (sandbox.files(), sandbox.read("report.html")),
        (vec!["report.html".into()], b"earlier".into())
    );
}

#[test]
fn the_demo_writes_one_page_with_a_plot_for_each_engine() {
    let sandbox = Sandbox::new();
    let found = sandbox.json("demo --device cpu --out new/folder");
    let page = String::from_utf8(sandbox.read(found["report"].as_str().unwrap())).unwrap();
    let built = [
        cfg!(feature = "snn"),
        cfg!(feature = "sbs"),
        cfg!(feature = "spectrometer"),
        cfg!(feature = "coalescence"),
    ];
    let engines = built.into_iter().filter(|&is_built| is_built).count();
    assert_eq!(found["engines"].as_array().unwrap().len(), engines);
    assert_eq!(page.matches("<svg").count(), engines);
    assert_eq!(page.matches("href=\"").count(), page.matches("href=\"data:").count());
}

#[test]
#[cfg(target_os = "linux")]
fn threads_that_cannot_start_are_an_error() {
    // No system has room for a stack of this size.
    let output =
        Sandbox::new().command("devices").env("RUST_MIN_STACK", (1u64 << 60).to_string()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("ask for fewer with --threads"));
}
