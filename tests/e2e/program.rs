//! Runs the program in a folder of its own.

use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;

pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn files(&self) -> Vec<String> {
        let entries = std::fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().display().to_string()).collect();
        names.sort();
        names
    }

    /// The program with the words of `line`. `QUADRIGA_PROGRAM` names it where tests were packed.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(
            std::env::var_os("QUADRIGA_PROGRAM").unwrap_or(env!("CARGO_BIN_EXE_quadriga").into()),
        );
        command.args(line.split_whitespace()).current_dir(self.0.path());
        command
    }

    /// Runs a script that must succeed, in the Python that has other projects' readers. Its
    /// argument is the program.
    #[track_caller]
    pub fn python(&self, script: &str) {
        let mut python = Command::new(std::env::var_os("QUADRIGA_PEER_PYTHON").unwrap_or("python3".into()));
        python.args(["-c", script]).arg(self.command("").get_program()).current_dir(self.0.path());
        let output = python.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub fn run(&self, line: &str) -> Output {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        output
    }

    /// Runs a command that must succeed, with `--json`.
    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_slice(&self.run(&format!("{line} --json")).stdout).unwrap()
    }

    /// Runs a command that must exit with `status`, say each of `words`, and leave no new file.
    #[track_caller]
    pub fn fails(&self, line: &str, status: i32, words: &[&str]) {
        let before = self.files();
        let output = self.command(line).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{line}: {message}");
        assert!(words.iter().all(|word| message.contains(word)), "{line}: expected {words:?} in {message}");
        assert_eq!(self.files(), before, "{line} left a file");
    }

    /// Runs a command whose input is bad.
    #[track_caller]
    pub fn refuses(&self, line: &str, words: &[&str]) {
        self.fails(line, 2, words);
    }
}
