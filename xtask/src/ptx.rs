//! Turns what rustc emits into the PTX that is committed.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use regex_lite::{Captures, Regex};

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

/// Checks the text, gives each entry its launch bounds, and drops all that would differ between
/// two builds of the same kernels.
pub fn finish(emitted: &str) -> Result<String> {
    ensure!(emitted.contains(".entry "), "it has no entry: no `kernel!` names this module");
    if let Some(found) = regex(r"\.extern\s+\.func\s+(?:\([^)]*\)\s*)?([\w$]+)").captures(emitted) {
        bail!("it calls {}, which does not exist on the GPU", &found[1]);
    }
    let mut text = String::from("// Written by `cargo xtask build-kernels` from the Rust in kernels-rs.\n");
    for line in apply_launch_bounds(emitted)?.lines() {
        let code = line.split_once("//").map_or(line, |(code, _comment)| code).trim_end();
        if !code.is_empty() {
            text.extend([code, "\n"]);
        }
    }
    Ok(renumber_symbols(&text))
}

/// Moves the comment that `simt::kernel!` leaves in each entry's body into directives before it.
fn apply_launch_bounds(emitted: &str) -> Result<String> {
    let marker = regex(r"// launch_bounds (\d+) (\d+)");
    let mut parts = emitted.split(".entry ");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for entry in parts {
        let (signature, body) = entry.split_once("\n{").context("an entry has no body")?;
        let bounds = marker.captures(body).context("an entry was not declared with `simt::kernel!`")?;
        text += &format!(".entry {signature}\n.maxntid {}\n", &bounds[1]);
        if &bounds[2] != "0" {
            text += &format!(".minnctapersm {}\n", &bounds[2]);
        }
        text.extend(["{", body]);
    }
    Ok(text)
}

/// Mangled names hold a hash of their crate's version, so they are replaced in order of appearance.
fn renumber_symbols(text: &str) -> String {
    let mut numbers = HashMap::new();
    let symbol = regex(r"\b((?:_R|_ZN|anon_\$_|alloc_)[\w$]+?)(_param_\d+)?([^\w$])");
    let replace = |found: &Captures| {
        let next = numbers.len();
        let number = *numbers.entry(found[1].to_owned()).or_insert(next);
        format!("symbol_{number}{}{}", found.get(2).map_or("", |suffix| suffix.as_str()), &found[3])
    };
    symbol.replace_all(text, replace).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn emitted(hash: &str) -> String {
        format!(
            ".global .b8 anon_$_{hash}_$_0[4];\n.func _RNv{hash}4step(.param .b32 _RNv{hash}4step_param_0)\n{{\n}}\n\
             // .globl run\n.visible .entry run(\n)\n{{\n\t// launch_bounds 256 2\n\tcall _RNv{hash}4step;\n}}\n"
        )
    }

    #[test]
    fn a_version_bump_changes_nothing() {
        let text = finish(&emitted("1a2b")).unwrap();
        assert_eq!(text, finish(&emitted("ffff")).unwrap());
        assert!(
            text.contains(".func symbol_1(.param .b32 symbol_1_param_0)") && text.contains("call symbol_1;")
        );
    }

    #[test]
    fn launch_bounds_become_directives() {
        assert!(
            finish(&emitted("0")).unwrap().contains(".entry run(\n)\n.maxntid 256\n.minnctapersm 2\n{\n")
        );
    }

    #[test]
    fn a_file_without_an_entry_is_an_error() {
        assert!(finish(".version 7.8\n").unwrap_err().to_string().contains("no entry"));
    }

    #[test]
    fn an_unresolved_function_is_an_error() {
        let text = format!(".extern .func  (.param .b32 func_retval0) memcmp\n(\n);\n{}", emitted("0"));
        assert!(finish(&text).unwrap_err().to_string().contains("calls memcmp"));
    }
}
