//! `quadriga devices`.

use quadriga_device::{Gpu, GpuInfo};
use serde_json::{Value, json};

use crate::session::start_threads;
use crate::{Result, Session};

pub fn run(session: &Session) -> Result<()> {
    start_threads(None)?;
    let threads = rayon::current_num_threads();
    let (gpus, problem) = match Gpu::list() {
        Ok(gpus) if gpus.is_empty() => (gpus, Some("the NVIDIA driver sees no GPU".to_owned())),
        Ok(gpus) => (gpus, None),
        Err(error) => (Vec::new(), Some(error.to_string())),
    };
    let (gpus, mut lines): (Vec<_>, Vec<_>) = gpus.iter().map(describe).unzip();
    lines.insert(0, format!("cpu     {threads} threads"));
    lines.extend(problem.iter().map(|problem| format!("no GPU is usable: {problem}")));
    session
        .report(json!({ "cpu": { "threads": threads }, "gpus": gpus, "problem": problem }), lines.join("\n"))
}

fn describe(gpu: &GpuInfo) -> (Value, String) {
    let GpuInfo { ordinal, name, compute_capability: (major, minor), limits } = gpu;
    let device = format!("cuda:{}", ordinal.unwrap_or_default());
    let problem = gpu.check_usable().err().map(|error| error.to_string());
    let line = match &problem {
        Some(problem) => format!("{device:7} not usable: {problem}"),
        None => format!(
            "{device:7} {name}: compute capability {major}.{minor}, {} multiprocessors, {:.1} GB",
            limits.multiprocessors,
            limits.memory_bytes as f64 / 1e9
        ),
    };
    let json = json!({
        "device": device,
        "name": name,
        "compute_capability": format!("{major}.{minor}"),
        "multiprocessors": limits.multiprocessors,
        "shared_bytes_per_block": limits.shared_per_block,
        "l2_bytes": limits.l2_bytes,
        "memory_bytes": limits.memory_bytes,
        "problem": problem,
    });
    (json, line)
}
