//! Gathers the program and the tests in a folder that runs on a GPU host without cargo.

use std::path::Path;

use anyhow::{Context, Result};
use cargo_metadata::{Message, Metadata};
use xshell::{Shell, cmd};

const PROGRAM: &str = "quadriga-cli";

const SCRIPT_HEAD: &str = r#"#!/bin/sh
# Runs each packed test binary with the given arguments; with none, runs the tests that need a GPU.
# RUNNER goes before each binary, as in RUNNER='compute-sanitizer --error-exitcode 1'.
[ $# -gt 0 ] || set -- --ignored cuda --skip external
here=$(cd "$(dirname "$0")" && pwd)
export QUADRIGA_PROGRAM="$here/quadriga"
status=0
"#;

pub fn pack(shell: &Shell, workspace: &Metadata, crates: &[String], out: &Path) -> Result<()> {
    let out = shell.create_dir(out)?;
    let program = workspace.packages.iter().find(|package| *package.name == PROGRAM).context(PROGRAM)?;
    let engines: Vec<&str> =
        crates.iter().map(|name| &**name).filter(|name| program.features.contains_key(*name)).collect();
    let (mut features, mut packages) = (Vec::new(), vec!["--workspace".to_owned()]);
    if !crates.is_empty() {
        features = vec!["--no-default-features".to_owned(), format!("--features={}", engines.join(","))];
        packages = crates.iter().map(|name| format!("--package=quadriga-{name}")).collect();
    }
    cmd!(shell, "cargo build --release --package {PROGRAM} {features...}").run()?;
    let built = workspace.target_directory.join("release/quadriga");
    cmd!(shell, "strip {built} -o {out}/quadriga").quiet().run()?;

    let mut script = SCRIPT_HEAD.to_owned();
    let messages =
        cmd!(shell, "cargo test --no-run --tests --message-format json-render-diagnostics {packages...}")
            .read()?;
    for message in Message::parse_stream(messages.as_bytes()) {
        let Message::CompilerArtifact(artifact) = message? else { continue };
        let Some(built) = artifact.executable.filter(|_| artifact.profile.test) else { continue };
        if !cmd!(shell, "{built} --list --ignored").read()?.contains(": test") {
            continue;
        }
        // Cargo runs a test in its package's folder, where it finds its data.
        let source = artifact.manifest_path.parent().context("a manifest lies in a folder")?;
        let folder = source.strip_prefix(&workspace.workspace_root)?;
        let (home, name) = (shell.create_dir(out.join(folder).join("tests"))?, artifact.target.name);
        cmd!(shell, "strip {built} -o {home}/{name}").quiet().run()?;
        if source.join("tests/data").exists() {
            cmd!(shell, "cp -R {source}/tests/data {home}").quiet().run()?;
        }
        script += &format!("(cd \"$here/{folder}\" && $RUNNER tests/{name} \"$@\") || status=1\n");
    }
    shell.write_file(out.join("test.sh"), script + "exit $status\n")?;
    println!("Copy {} to the GPU host; there, run `sh test.sh` and `./quadriga bench`.", out.display());
    Ok(())
}
