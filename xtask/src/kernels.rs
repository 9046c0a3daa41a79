//! Compiles each kernel crate's modules to PTX files, or checks the committed ones.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cargo_metadata::Metadata;
use serde::Deserialize;
use xshell::{Cmd, Shell, cmd};

use crate::{ptx, ptxas};

/// Jump threading can copy a barrier into both arms of a branch (rust-lang/rust#137086).
const RUSTFLAGS: &str = "-Ctarget-cpu=sm_70 -Ctarget-feature=+ptx78 -Zmir-enable-passes=-JumpThreading";

/// `[package.metadata.ptx]` of a kernel crate.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Manifest {
    /// The folder for its PTX, from the crate's own.
    out: PathBuf,
    modules: Vec<String>,
}

struct KernelCrate {
    package: String,
    folder: String,
    out: PathBuf,
    modules: Vec<String>,
}

fn kernel_crates(workspace: &Metadata) -> Result<Vec<KernelCrate>> {
    let mut crates = Vec::new();
    for package in &workspace.packages {
        let Some(manifest) = package.metadata.get("ptx") else { continue };
        let Manifest { out, modules } = Manifest::deserialize(manifest)
            .with_context(|| format!("package.metadata.ptx in {}", package.manifest_path))?;
        let folder = package.manifest_path.parent().context("a manifest lies in a folder")?;
        crates.push(KernelCrate {
            package: package.name.to_string(),
            folder: folder.file_name().unwrap_or_default().to_owned(),
            out: folder.as_std_path().join(out),
            modules,
        });
    }
    Ok(crates)
}

/// A cargo command for the GPU target. It has a target folder of its own, so that it neither waits
/// for a host build nor undoes one.
fn cargo_for_gpu<'a>(shell: &'a Shell, workspace: &Metadata, command: &str, package: &str) -> Cmd<'a> {
    let target = workspace.target_directory.join("kernels");
    cmd!(shell, "cargo {command} --quiet -p {package} --profile ptx --target nvptx64-nvidia-cuda")
        .args(["-Zbuild-std=core", "--target-dir", target.as_str()])
        .env("RUSTC_BOOTSTRAP", "1")
        .env("RUSTFLAGS", RUSTFLAGS)
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .env("CARGO_INCREMENTAL", "0")
}

/// Shows the compiler's output only on failure: on success it is a warning about `+ptx78`.
fn run(command: Cmd) -> Result<()> {
    let output = command.ignore_status().output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

fn require_rust_src(shell: &Shell) -> Result<()> {
    let sysroot = cmd!(shell, "rustc --print sysroot").read()?;
    ensure!(
        Path::new(&sysroot).join("lib/rustlib/src/rust/library/core").exists(),
        "compiling kernels needs the standard library's source: run `rustup component add rust-src`"
    );
    Ok(())
}

fn compile(shell: &Shell, workspace: &Metadata, kernels: &KernelCrate, module: &str) -> Result<String> {
    // Cargo does not write this again while the crate is unchanged, so it stays beside cargo's own state.
    let emitted = workspace.target_directory.join(format!("kernels/{}-{module}.s", kernels.folder));
    let select = format!("ptx_module=\"{module}\"");
    let rustc = ["--crate-type", "staticlib", "--", "--emit", &format!("asm={emitted}"), "--cfg", &select];
    run(cargo_for_gpu(shell, workspace, "rustc", &kernels.package).args(rustc))?;
    ptx::finish(&shell.read_file(emitted)?)
}

fn index(modules: &[String]) -> String {
    let lines: String =
        modules.iter().map(|name| format!("    ({name:?}, include_str!(\"{name}.ptx\")),\n")).collect();
    format!("// Written by `cargo xtask build-kernels`.\n&[\n{lines}]\n")
}

pub fn build(shell: &Shell, workspace: &Metadata, only: &[String], check: bool) -> Result<()> {
    require_rust_src(shell)?;
    let crates = kernel_crates(workspace)?;
    let names = |kernels: &KernelCrate, module: &str| {
        [kernels.folder.clone(), format!("{}/{module}", kernels.folder)]
    };
    for name in only {
        let known =
            crates.iter().any(|kernels| kernels.modules.iter().any(|m| names(kernels, m).contains(name)));
        ensure!(known, "kernels-rs has no kernel crate or module called {name}");
    }
    let assemble = ptxas::is_installed(shell);
    if !assemble {
        println!("ptxas is not on the PATH, so the PTX is not assembled");
    }
    let mut stale = Vec::new();
    // Makes `path` hold `text`, or not exist; with `check`, only notes that it does not.
    let mut settle = |path: PathBuf, text: Option<&str>| match text {
        _ if shell.read_file(&path).ok().as_deref() == text => Ok(()),
        _ if check => {
            stale.push(path.canonicalize().unwrap_or(path).display().to_string());
            Ok(())
        }
        Some(text) => shell.write_file(path, text),
        None => shell.remove_path(path),
    };
    for kernels in &crates {
        let wanted =
            |module: &&String| only.is_empty() || names(kernels, module).iter().any(|n| only.contains(n));
        if !kernels.modules.iter().any(|module| wanted(&module)) {
            continue;
        }
        for module in kernels.modules.iter().filter(wanted) {
            let name = format!("{}/{module}", kernels.folder);
            let text =
                compile(shell, workspace, kernels, module).with_context(|| format!("compiling {name}"))?;
            println!("{name}: {} KB", text.len().div_ceil(1024));
            if assemble {
                let scratch = workspace.target_directory.join("kernels").join(name.replace('/', "-"));
                ptxas::assemble(shell, &text, scratch.as_std_path())
                    .with_context(|| format!("assembling {name}"))?;
                if check {
                    ptxas::assemble_for_oldest(shell, scratch.as_std_path())?;
                }
            }
            settle(kernels.out.join(format!("{module}.ptx")), Some(&text))?;
        }
        settle(kernels.out.join("index.rs"), Some(&index(&kernels.modules)))?;
        for path in shell.read_dir(&kernels.out).unwrap_or_default() {
            let listed =
                kernels.modules.iter().any(|module| path.file_stem().is_some_and(|stem| stem == &**module));
            if path.extension().is_some_and(|extension| extension == "ptx") && !listed {
                settle(path, None)?;
            }
        }
    }
    ensure!(stale.is_empty(), "stale PTX; run `cargo xtask build-kernels`:\n  {}", stale.join("\n  "));
    Ok(())
}

pub fn clippy(shell: &Shell, workspace: &Metadata) -> Result<()> {
    require_rust_src(shell)?;
    for kernels in kernel_crates(workspace)? {
        run(cargo_for_gpu(shell, workspace, "clippy", &kernels.package).args(["--", "-D", "warnings"]))?;
    }
    Ok(())
}
