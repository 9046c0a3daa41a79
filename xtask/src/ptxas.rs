//! Assembles PTX as the driver will, to find errors and spills without a GPU.

use std::path::Path;

use anyhow::{Result, ensure};
use regex_lite::Regex;
use xshell::{Shell, cmd};

pub fn is_installed(shell: &Shell) -> bool {
    cmd!(shell, "ptxas --version").read().is_ok()
}

/// Assembles what [`assemble`] left for Turing too, the oldest GPU that current toolkits know.
pub fn assemble_for_oldest(shell: &Shell, scratch: &Path) -> Result<()> {
    let (source, cubin) = (scratch.with_extension("ptx"), scratch.with_extension("sm_75"));
    Ok(cmd!(shell, "ptxas -O0 -arch=sm_75 {source} -o {cubin}").quiet().run()?)
}

/// Prints each kernel's registers and spills on an H100. Leaves `scratch`.cubin for `nvdisasm`.
pub fn assemble(shell: &Shell, ptx: &str, scratch: &Path) -> Result<()> {
    let (source, cubin) = (scratch.with_extension("ptx"), scratch.with_extension("cubin"));
    let saved_report = scratch.with_extension("report");
    if shell.read_file(&source).ok().as_deref() != Some(ptx) || !saved_report.exists() {
        shell.remove_path(&saved_report)?;
        shell.write_file(&source, ptx)?;
        let output = cmd!(shell, "ptxas -v -arch=sm_90 {source} -o {cubin}").ignore_status().output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        shell.write_file(&saved_report, output.stderr)?;
    }
    let usage = Regex::new(
        r"(?s)entry function '(\w+)'.*?(\d+) bytes stack frame, (\d+) bytes spill stores.*?Used (\d+) registers",
    )?;
    for kernel in usage.captures_iter(&shell.read_file(&saved_report)?) {
        let [name, stack, spills, registers] = kernel.extract().1;
        println!(
            "  {name:40} {registers:>3} registers, {spills:>4} bytes spilled, {stack:>4} bytes of stack"
        );
    }
    Ok(())
}
